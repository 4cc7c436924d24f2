import { appendFileSync, cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { sha256 } from '../../../lib/base/hash.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { FolderStore } from '../../../lib/storage/folder/folder-store.ts';
import { hurriedRuntime, intercepted, memoryStore, overtakenBy } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

const file = (...ids: (number | string)[]) => `id,name\n${ids.map((id) => `${id},x\n`).join('')}`;
const IDS = 'SELECT id FROM t ORDER BY id';
const statuses = async (t: ReturnType<typeof testLake>) =>
  (await t.lake.files.loads()).rows.map(({ status }) => status);

test('the same bytes again are a duplicate, and leave the receipt as it was', async () => {
  const t = testLake();
  const receipt = await t.load('t/a.csv', file(1));
  expect(receipt).toMatchObject({
    file: 't/a.csv',
    table: 'main.t',
    sha256: sha256(file(1)),
    version: 0,
    rows: 1,
  });
  expect(await t.drop('t/a.csv', file(1))).toEqual({ ...receipt, status: 'duplicate' });
  expect((await t.lake.files.loads()).rows).toEqual([receipt]);
  expect(await t.lake.files.sweep()).toEqual({ receipts: [], failures: [] });
});

test('files that arrive together share a commit, and the bad ones add nothing to it', async () => {
  const t = testLake();
  const files = Object.fromEntries(
    [...Array(40).keys()].map((id) => [`t/${String(id).padStart(2, '0')}.csv`, file(id, id + 100)]),
  );
  const receipts = await t.dropAll({
    ...files,
    't/07.csv': 'id,name,extra\nseven,x,1\n',
    't/30.csv': `${file(1)}1,2,3\n`,
  });
  expect(receipts.filter(({ status }) => status === 'rejected').map((receipt) => receipt.file)).toEqual([
    't/07.csv',
    't/30.csv',
  ]);
  expect(receipts.filter(({ version, rows }) => version === 0 && rows === 2)).toHaveLength(38);
  expect([await t.types(), await t.column('SELECT count(*) FROM t')]).toEqual([
    { id: 'long', name: 'string' },
    [76],
  ]);
});

test('each rejected content of a path is kept, and loads once a setting allows', async () => {
  const t = testLake();
  await t.load('t/a.csv', file(1));
  for (const id of [2, 3]) expect(await t.rejection('t/a.csv', file(id))).toContain('silt.ingest.mode');
  expect(await toArray(t.stores.quarantine.list(''))).toHaveLength(4);
  await t.set('mode', 'append');
  await t.lake.files.retry();
  expect([await t.column(IDS), await toArray(t.stores.quarantine.list(''))]).toEqual([[1, 2, 3], []]);
});

test('a corrected file supersedes its rejection, which no retry then loads', async () => {
  const t = testLake();
  await t.load('t/a.csv', file(1));
  await t.rejection('t/b.csv', file(2, 'N/A'));
  await t.load('t/b.csv', file(2, 3));
  expect([await statuses(t), await t.lake.files.retry()]).toEqual([
    ['committed', 'superseded', 'committed'],
    [],
  ]);
});

test('after DROP no sweep brings a load back, but UNDROP or a fresh upload does', async () => {
  const t = testLake();
  await t.load('t/a.csv', file(1));
  await t.drop('t/a.csv', file(1));
  await t.lake.sql('DROP TABLE t');
  await t.lake.files.sweep();
  expect([await statuses(t), await t.rows('SHOW TABLES')]).toEqual([['removed'], []]);
  await t.lake.sql('UNDROP TABLE t');
  expect(await t.drop('t/a.csv', file(1))).toMatchObject({ status: 'duplicate' });
  await t.lake.sql('DROP TABLE t');
  await t.send('t/a.csv', file(1));
  expect([await statuses(t), await t.column(IDS)]).toEqual([['removed', 'committed'], [1]]);
});

test('ingest shares receipts with landing, unless it is forced or given another name', async () => {
  const t = testLake();
  const paths = writeFiles(temporaryFolder(), { 'a.csv': file(1) });
  await t.load('t/a.csv', file(1));
  expect(await t.lake.files.ingest('main.T', paths)).toMatchObject([{ status: 'duplicate' }]);
  expect(await t.lake.files.ingest('t', paths, { as: 'b.csv' })).toMatchObject([
    { file: 't/b.csv', status: 'committed' },
  ]);
  await t.lake.files.ingest('t', paths, { force: true });
  expect(await t.column(IDS)).toEqual([1, 1, 1]);
});

test('a grown file never doubles its first rows', async () => {
  const t = testLake();
  await t.set('mode', 'append');
  await t.load('t/a.csv', file(1));
  await t.load('t/a.csv', file(1, 2));
  expect([await t.column(IDS), await statuses(t)]).toEqual([
    [1, 2],
    ['superseded', 'committed'],
  ]);
});

test("the spellings of a table's folder share their receipts", async () => {
  const t = testLake();
  await t.load('main.T/a.csv', file(1));
  expect(await t.lake.files.ingest('t', writeFiles(temporaryFolder(), { 'a.csv': file(1) }))).toMatchObject([
    { status: 'duplicate' },
  ]);
});

test('a sweep of a restored copy of the lake brings no dropped table back', async () => {
  const t = testLake();
  await t.load('t/a.csv', file(1));
  await t.lake.sql('DROP TABLE t');
  const copy = testLake();
  cpSync(t.folder, copy.folder, { recursive: true, preserveTimestamps: true });
  await copy.lake.files.sweep();
  expect(await copy.rows('SHOW TABLES')).toEqual([]);
});

test('a file whose path names no table gets a receipt that says so', async () => {
  expect(await testLake().rejection('!!!/a.csv', file(1))).toContain('gives no table name');
});

test('a delivery that another overtakes with the same file is a duplicate', async () => {
  const other = testLake({ store: memoryStore() });
  await other.load('t/first.csv', file(0));
  const t = testLake({ store: overtakenBy(other.store, () => other.lake.files.sweep()) });
  expect(await t.dropAll({ 't/a.csv': file(1) })).toEqual([]);
  expect([await t.column(IDS), await statuses(t)]).toEqual([
    [0, 1],
    ['committed', 'committed'],
  ]);
});

test('a file that grows while it is read is not loaded in part', async () => {
  const folder = temporaryFolder();
  const [path] = writeFiles(folder, { 'landing/t/a.csv': file(1) });
  let hasGrown = false;
  const store = intercepted(new FolderStore(folder, systemRuntime), (method, _, carryOut) => {
    if (method === 'create' && !hasGrown) appendFileSync(path!, '2,x\n');
    hasGrown ||= method === 'create';
    return carryOut();
  });
  const t = testLake({ store });
  expect([(await t.lake.files.sweep()).receipts, await statuses(t)]).toEqual([[], []]);
  await t.lake.files.sweep();
  expect(await t.column(IDS)).toEqual([1, 2]);
});

test('an open receipt whose log entries are gone stops the load', async () => {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t TBLPROPERTIES ('delta.checkpointInterval' = 2)");
  await t.rejection('t/a.csv', '1,2\n');
  await t.load('t/b.csv', file(1));
  await t.load('t/c.csv', file(2));
  await t.lake.close();
  rmSync(join(t.logFolder('t'), '00000000000000000001.json'));
  expect(await testLake({ folder: t.folder }).rejection('t/a.csv', file(3))).toMatch(
    /version 1 is gone.*--force/,
  );
});

test('racing deliveries that crash at any step leave every row once', async () => {
  const crash = fc.record({ after: fc.nat(12), isCarriedOut: fc.boolean() });
  const property = fc.asyncProperty(fc.array(crash, { minLength: 3, maxLength: 3 }), async (crashes) => {
    const survivor = testLake({ store: memoryStore() });
    for (const id of [1, 2, 3]) await survivor.stores.landing.put(`t/${id}.csv`, Buffer.from(file(id)));
    const doomed = crashes.map(({ after, isCarriedOut }) => {
      let writes = 0;
      const store = intercepted(survivor.store, async (method, _, carryOut) => {
        const isWrite = /create|swap|put|delete/.test(method);
        if (writes <= after && (!isWrite || writes++ < after)) return carryOut();
        if (isWrite && writes++ === after + 1 && isCarriedOut) await carryOut();
        throw new Error('crashed');
      });
      return testLake({ store, runtime: hurriedRuntime() });
    });
    await Promise.all(doomed.map(({ lake }) => lake.files.sweep()));
    await survivor.lake.files.sweep();
    expect([await survivor.column(IDS), await statuses(survivor)]).toEqual([
      [1, 2, 3],
      Array(3).fill('committed'),
    ]);
  });
  await fc.assert(property, { seed: 2, numRuns: 15 });
});
