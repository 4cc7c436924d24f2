import { expect, test } from 'vitest';
import { qualified } from '../../../lib/catalog/names.ts';
import { tableForFile } from '../../../lib/ingest/landing/default-table.ts';
import { isIgnored } from '../../../lib/ingest/landing/landing-path.ts';

test.each([
  ['orders/2026/a.csv', 'main.orders'],
  ['bronze.orders/a.csv', 'bronze.orders'],
  ['Sales Orders/a.csv', 'main.sales_orders'],
  ['Orders.CSV.gz', 'main.orders'],
  ['orders_2026-12-30.csv', 'main.orders'],
  ['orders-20261230T101500Z.snappy.parquet', 'main.orders'],
  ['orders.parquet.snappy', 'main.orders'],
  ['orders.csv.gz.gz', 'main.orders'],
  ['orders.log.2.gz', 'main.orders'],
  ['orders.log-20261230', 'main.orders'],
  ['orders.2026-12-30', 'main.orders'],
  ['orders 30.12.2026.csv', 'main.orders'],
  ['orders.2026-12.json', 'main.orders'],
  ['bronze.orders_20261230.csv', 'bronze.orders'],
  ['store_12_20261230.csv', 'main.store_12'],
  ['sp500-2000.csv', 'main.sp500_2000'],
  ['2026-12-30.csv', 'main.2026_12_30'],
  ['売上/a.csv', 'main.売上'],
])('%s goes to %s', (file, table) => expect(qualified(tableForFile(file))).toBe(table));

test.each([
  't/',
  't/_SUCCESS',
  't/.a.csv',
  't/_temporary/0/a.csv',
  't/~$a.xlsx',
  't/a.csv.PART',
  't/a.crdownload',
  't/a.crc',
])('%s is ignored', (file) => expect(isIgnored(file)).toBe(true));

test.each(['t/_day=1/a.csv', 't/a_.csv', 't/tmp.csv'])('%s is not ignored', (file) =>
  expect(isIgnored(file)).toBe(false),
);
