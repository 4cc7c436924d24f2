import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

const file = (id: number | string) => `id,name\n${id},x\n`;
const NOTHING = { receipts: [], failures: [] };

async function expectNothingToLoad({ lake }: ReturnType<typeof testLake>) {
  expect((await toArray(lake.files.unannounced())).flat()).toEqual([]);
  expect(await lake.files.sweep()).toEqual(NOTHING);
}

test('routes are created, listed, replaced and dropped', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE ROUTE 'dms/{table}/**' TO 'raw.{table}'; CREATE ROUTE 'acme/orders*' TO orders`);
  await expect(t.lake.sql(`CREATE ROUTE 'acme/orders*' TO other`)).rejects.toThrow('already leads to orders');
  await expect(t.lake.sql(`DROP ROUTE 'acme/*'`)).rejects.toThrow('no route');
  await expect(t.lake.sql(`DROP ROUTE 'acme/orders*'`, { readOnly: true })).rejects.toThrow('Only reading');
  await t.lake.sql(`CREATE ROUTE IF NOT EXISTS 'acme/orders*' TO other; DROP ROUTE IF EXISTS 'acme/*'`);
  expect(await t.rows('SHOW ROUTES')).toEqual([
    { pattern: 'acme/orders*', table: 'orders' },
    { pattern: 'dms/{table}/**', table: 'raw.{table}' },
  ]);
  await t.lake.sql(`CREATE OR REPLACE ROUTE 'acme/orders*' TO sales.orders; DROP ROUTE 'dms/{table}/**'`);
  expect(await t.rows('SHOW ROUTES')).toEqual([{ pattern: 'acme/orders*', table: 'sales.orders' }]);
});

test('routes that are created at once are all kept', async () => {
  const t = testLake();
  await Promise.all([1, 2, 3, 4, 5].map((id) => t.lake.sql(`CREATE ROUTE 'p${id}/*' TO t`)));
  expect(await t.rows('SHOW ROUTES')).toHaveLength(5);
});

test("partners' files of one name are different files, and share a commit", async () => {
  const t = testLake();
  await t.lake.sql(`CREATE ROUTE '*/orders*' TO t`);
  const receipts = await t.dropAll({
    'acme/orders.csv': file(1),
    'Acme!/orders.csv': file(4),
    'globex/orders.csv': file(2),
    't/orders.csv': file(3),
  });
  expect(receipts.map(({ status, version }) => [status, version])).toEqual(
    receipts.map(() => ['committed', 0]),
  );
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2, 3, 4]);
  expect(await t.drop('main.T/orders.csv', file(3))).toMatchObject({ status: 'duplicate' });
  const paths = writeFiles(temporaryFolder(), { 'orders.csv': file(2) });
  expect(await t.lake.files.ingest('globex', paths)).toMatchObject([
    { status: 'duplicate', table: 'main.t' },
  ]);
  await expectNothingToLoad(t);
});

test("Firehose's folders give their columns", async () => {
  const t = testLake();
  await t.lake.sql(`CREATE ROUTE 'year=*/**' TO t`);
  await t.load('year=2026/month=12/clicks-1-2026-12-30-23-59-01-ab', '{"id":1}{"id":2}');
  expect(await t.data()).toEqual([1, 2].map((id) => ({ id, year: 2026, month: 12 })));
});

test('no change of routes loads an old file again, even in a copy of the lake', async () => {
  const t = testLake();
  const changes = [
    `CREATE ROUTE 'acme/*' TO a`,
    `CREATE OR REPLACE ROUTE 'acme/*' TO b`,
    `CREATE ROUTE 'acme/*.csv' TO c`,
    `DROP ROUTE 'acme/*.csv'; DROP ROUTE 'acme/*'`,
  ];
  for (const [index, change] of changes.entries()) {
    await t.load(`acme/${index}.csv`, file(index));
    await t.lake.sql(change);
    await expectNothingToLoad(t);
  }
  const folder = temporaryFolder();
  cpSync(t.folder, folder, { recursive: true });
  const copy = testLake({ folder });
  expect((await copy.lake.files.sweep()).receipts.map(({ status }) => status)).toEqual(
    changes.map(() => 'duplicate'),
  );
  await expectNothingToLoad(copy);
  expect(
    (await copy.lake.files.loads()).rows.map((receipt) => `${receipt.file} ${receipt.table}`).toSorted(),
  ).toEqual(['acme/0.csv main.acme', 'acme/1.csv main.a', 'acme/2.csv main.b', 'acme/3.csv main.c']);
});

test("a fresh upload and a retry follow today's routes", async () => {
  const t = testLake();
  await t.load('acme/orders.csv', file(1));
  await t.rejection('acme/stock.csv', 'sku,count\na,1\n');
  await t.rejection('--/stock.csv', 'sku,count\nb,2\n');
  await t.lake.sql(`CREATE ROUTE '*/{table}.csv' TO '{table}'; DROP TABLE acme`);
  await expectNothingToLoad(t);
  await t.lake.files.retry();
  expect(await t.column('SELECT sku FROM stock ORDER BY sku')).toEqual(['a', 'b']);
  expect((await t.lake.files.loads({ status: 'rejected' })).rows).toEqual([]);
  expect(await toArray(t.stores.quarantine.list(''))).toEqual([]);
  await t.lake.transfers.receive('acme', 'orders.csv', Buffer.from(file(1)));
  expect((await t.lake.files.sweep()).receipts).toMatchObject([
    { table: 'main.orders', status: 'committed' },
  ]);
  await expectNothingToLoad(t);
});

test('routes that cannot be read stop files, and misplace none', async () => {
  const t = testLake();
  await t.stores.tables.put('.silt/routes', Buffer.from('{"rou'));
  await expect(t.drop('acme/a.csv', file(1))).rejects.toThrow('no file can be placed');
  await t.stores.tables.put('.silt/routes', Buffer.from('{"format":2,"routes":[],"retired":[]}'));
  await expect(t.drop('acme/a.csv', file(1))).rejects.toThrow('from a newer Siltlake');
  expect(await t.rows('SHOW TABLES')).toEqual([]);
});
