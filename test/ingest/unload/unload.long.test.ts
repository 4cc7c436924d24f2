import { expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { intercepted } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

type TestLake = ReturnType<typeof testLake>;
const file = (...ids: (number | string)[]) => `id,name\n${ids.map((id) => `${id},x\n`).join('')}`;
const ids = (t: TestLake) => t.column('SELECT id FROM t ORDER BY id');
const statuses = async (t: TestLake) => (await t.lake.files.loads()).rows.map(({ status }) => status);

test("an unloaded file's neighbours stay, a restart does not bring it back, and a fresh upload does", async () => {
  const t = testLake();
  await t.dropAll({ 't/a.csv': file(1), 't/2026/b.csv': file(2, 3), 't/c.csv': file(4) });
  expect(await t.lake.files.unload('t', 'b.csv')).toMatchObject({
    version: 1,
    rows: 2,
    receipts: [{ status: 'removed' }],
  });
  expect(await t.lake.files.unload('t', 't/2026/b.csv')).toMatchObject({ version: 1, rows: 0 });
  const restarted = testLake({ folder: t.folder });
  expect([(await restarted.lake.files.sweep()).receipts, await ids(restarted)]).toEqual([[], [1, 4]]);
  await restarted.send('t/2026/b.csv', file(2, 3));
  expect(await ids(t)).toEqual([1, 2, 3, 4]);
});

test('no repeated event brings an unloaded file back, though the unload died after its commit', async () => {
  const { store, upload } = versionedStore();
  const t = testLake({ store });
  const events = [
    await upload('t/a.csv', file(1)),
    await upload('t/a.csv', file(1)),
    await upload('t/a.csv', file(1)),
  ];
  await t.lake.files.land(events);
  let swaps = 0;
  const dying = intercepted(store, (method, _, carryOut) =>
    method === 'swap' && swaps++ > 0 ? Promise.reject(new Error('crashed')) : carryOut(),
  );
  await testLake({ store: dying }).lake.files.unload('t', 'a.csv');
  await t.lake.files.land(events);
  expect([await ids(t), await statuses(t)]).toEqual([[], ['removed']]);
});

test('a rejection is dismissed, and leaves the earlier rows', async () => {
  const t = testLake();
  await t.load('t/a.csv', file(1));
  await t.rejection('t/a.csv', file(2));
  expect(await t.lake.files.unload('t', 'a.csv')).toMatchObject({ version: 0, rows: 0 });
  await t.lake.files.sweep();
  expect([await ids(t), await statuses(t), await t.lake.files.retry()]).toEqual([
    [1],
    ['committed', 'removed'],
    [],
  ]);
  expect(await toArray(t.stores.quarantine.list(''))).toEqual([]);
});

test('one of several loads under a name goes by its version, once for each key', async () => {
  const t = testLake();
  await t.set('mode', 'append');
  for (const id of [1, 2, 3]) await t.load('t/a.csv', file(id));
  await t.lake.files.unload('t', 'a.csv', { version: 3 });
  expect(await ids(t)).toEqual([1, 3]);
  await t.lake.files.unload('t', 'a.csv', { idempotencyKey: 'k' });
  await t.load('t/a.csv', file(4));
  expect(await t.lake.files.unload('t', 'a.csv', { idempotencyKey: 'k' })).toMatchObject({
    version: 6,
    rows: 2,
  });
  expect(await ids(t)).toEqual([4]);
});

test('a name that fits no file or several, and a table without lineage, are refused', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE u (id BIGINT, name STRING)');
  await t.dropAll({ 't/1/a.csv': file(1), 't/2/a.csv': file(2), 'u/a.csv': file(1) });
  await expect(t.lake.files.unload('t', 'a.csv')).rejects.toThrow('whole path');
  await expect(t.lake.files.unload('t', 'b.csv')).rejects.toMatchObject({ code: 'not_found' });
  await expect(t.lake.files.unload('u', 'a.csv')).rejects.toThrow('DELETE');
});

test('RESTORE removes later loads, revives those that were replaced or unloaded, and can be undone', async () => {
  const t = testLake();
  await t.set('mode', 'replace');
  await t.dropAll({ 't/a.csv': file(1), 't/b.csv': file(2) });
  await t.load('t/a.csv', file(3));
  await t.lake.files.unload('t', 'b.csv');
  await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 2');
  await testLake({ folder: t.folder }).lake.files.sweep();
  expect([await ids(t), await statuses(t)]).toEqual([
    [1, 2],
    ['committed', 'committed', 'removed'],
  ]);
  expect(await t.drop('t/b.csv', file(2))).toMatchObject({ status: 'duplicate' });
  await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 4');
  expect(await statuses(t)).toEqual(['superseded', 'removed', 'committed']);
  await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 5; DROP TABLE t; UNDROP TABLE t');
  expect(await statuses(t)).toEqual(['committed', 'committed', 'removed']);
  await t.send('t/a.csv', file(3));
  expect(await ids(t)).toEqual([2, 3]);
});

test('rows that RESTORE brings back are not doubled, though their load is too old to be listed', async () => {
  const t = testLake();
  const { version } = await t.load('t/a.csv', file(1));
  // As if 200 further uploads had come, each superseded unread.
  const { key } = (await toArray(t.stores.tables.list('main/t/_silt/receipts/')))[0]!;
  const receipt = JSON.parse((await t.stores.tables.get(key))!.bytes.toString());
  for (let n = 0; n < 200; n++)
    receipt.entries.push({ sha256: `${n}`, size: 99, status: 'superseded', at: '' });
  await t.stores.tables.put(key, Buffer.from(JSON.stringify(receipt)));
  await t.load('t/a.csv', file(1, 2));
  await t.lake.sql(`RESTORE TABLE t TO VERSION AS OF ${version}`);
  expect(await t.rejection('t/a.csv', file(1, 2, 3))).toMatch(/RESTORE.*replace/);
  await t.set('mode', 'replace');
  await t.lake.files.retry();
  expect(await ids(t)).toEqual([1, 2, 3]);
});

test("a table that is rebuilt from itself keeps its loads, so its files' rows are not doubled", async () => {
  const t = testLake();
  await t.load('t/a.csv', file(1));
  await t.lake.sql('CREATE OR REPLACE TABLE t PARTITIONED BY (name) AS SELECT * FROM t');
  await t.load('t/a.csv', file(1, 2));
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2]);
});

test('RESTORE brings back the snapshot before a wrong one, and CREATE OR REPLACE removes every load', async () => {
  const t = testLake();
  await t.set('mode', 'snapshot');
  for (const id of [1, 2, 3]) await t.load(`t/${id}.csv`, file(id));
  await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 3');
  expect(await statuses(t)).toEqual(['superseded', 'committed', 'removed']);
  await t.lake.sql('CREATE OR REPLACE TABLE t (id BIGINT, name STRING)');
  expect(await statuses(t)).toEqual(['removed', 'removed', 'removed']);
});
