import { expect, test } from 'vitest';
import { Router } from '../../../lib/ingest/routing/routes.ts';

const routerOf = (...pairs: [string, string][]) =>
  new Router({ routes: pairs.map(([pattern, table]) => ({ pattern, table })), retired: [] });

test.each([
  ['acme/orders*', 'orders', 'acme/orders_1.csv', 'main.orders'],
  ['acme/orders*', 'orders', 'ACME/Orders.CSV', 'main.orders'],
  ['acme/orders*', 'orders', 'acme/customers.csv', 'main.acme'],
  ['acme/orders*', 'orders', 'x/acme/orders.csv', 'main.x'],
  ['acme/orders', 'orders', 'acme/orders/2026/a.csv', 'main.orders'],
  ['acme/orders/', 'orders', 'acme/orders_old/a.csv', 'main.acme'],
  ['*/orders.csv', 'orders', 'acme/in/orders.csv', 'main.acme'],
  ['**/orders.csv', 'orders', 'acme/in/orders.csv', 'main.orders'],
  ['a (1)+/o?.csv', 'orders', 'a (1)+/o7.csv', 'main.orders'],
  ['a/o.csv', 'orders', 'a/oxcsv', 'main.a'],
  ['{acme,globex}/orders*', 'orders', 'globex/orders.csv', 'main.orders'],
  ['dms/public/{table}/**', 'raw.{table}', 'dms/public/Order Items/LOAD00000001.csv', 'raw.order_items'],
  ['dms/{schema}/{table}/**', '{schema}.{table}', 'dms/hr/a.b/2026/12/1.csv', 'hr.a_b'],
  ['dms/{schema}/{table}/**', '{schema}.{table}', 'dms/temp/t/1.csv', ''],
  ['sftp/{partner}/{table}', '{partner}_{table}', 'sftp/acme/stock_2026-12-30.csv.gz', 'main.acme_stock'],
  ['sftp/*/{table}.csv', '{table}', 'sftp/acme/stock-20261230.csv', 'main.stock'],
  ['sftp/*/{table}_*.csv', '{table}', 'sftp/acme/order_items_17.csv', 'main.order_items'],
  [
    '????/??/??/??/{table}-?-????-*',
    '{table}',
    '2026/12/30/23/web-clicks-1-2026-12-30-23-59-01-ab',
    'main.web_clicks',
  ],
])('%s TO %s sends %s to "%s"', (pattern, table, file, expected) => {
  expect(routerOf([pattern, table]).destinationOf(file)).toBe(expected);
});

test('the route that spells out most wins, and then the oldest', () => {
  const router = routerOf(['dms/{table}/**', '{table}'], ['dms/a*/**', 'first'], ['dms/*b/**', 'second']);
  expect(['dms/ab/1', 'dms/bb/1', 'dms/c/1'].map((file) => router.destinationOf(file))).toEqual([
    'main.first',
    'main.second',
    'main.c',
  ]);
});

test.each([
  ['', 't', 'no path under landing/'],
  ['s3://bucket/a/*', 't', 'no path under landing/'],
  ['/a/*', 't', 'no path under landing/'],
  ['a/{table', 't', 'brace'],
  ['a/{}', 't', 'Write a capture as {table}'],
  ['{a}/{a}', 't', 'two captures'],
  ['a/*', '{table}', 'captures no {table}'],
  ['a/*', 'a.b.c', 'Write a name'],
  ['a/*', '--', 'not a table name'],
  ['*a*a*a*a*a*a*b', 't', 'more than 6'],
])('%j TO %s is refused', (pattern, table, message) => {
  expect(() => routerOf([pattern, table])).toThrow(message);
});
