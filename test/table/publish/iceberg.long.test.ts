import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parquetMetadata } from 'hyparquet';
import { expect, test } from 'vitest';
import { agingLake, NO_RETENTION } from '../../support/aging.ts';
import { hurriedRuntime, intercepted, memoryStore } from '../../support/faults.ts';
import { commitActions, INLINE_VECTOR, upgrade } from '../../support/foreign.ts';
import { icebergReader, ON } from '../../support/iceberg.ts';
import { temporaryFolder, testLake } from '../../support/lake.ts';
import { PEOPLE, PURGE, SECRET } from '../../support/purging.ts';

const CREATE = `CREATE TABLE t TBLPROPERTIES (${ON}) AS SELECT 1 AS id`;
const FOLDERS = { schema: 'main', table: 't' };

function published(setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  const problems = async () =>
    (await t.lake.status.problems()).map(({ kind, detail }) => `${kind}: ${detail}`);
  const addOf = (version: number, table = 't') => t.actions(version, table).find(({ add }) => add).add;
  return { ...t, ...icebergReader(t), problems, addOf };
}

test('each version is a snapshot, also where its commit was missed, and a repeat writes nothing', async () => {
  const t = published({ hasCommitEvents: true, runtime: hurriedRuntime() });
  await t.lake.sql(`${CREATE}; INSERT INTO t VALUES (2), (3)`);
  await t.lake.afterCommit(FOLDERS, 1);
  await t.lake.sql(
    'DELETE FROM t WHERE id = 2; ALTER TABLE t CREATE TAG one AS OF VERSION 1; RESTORE t TO VERSION AS OF 1',
  );
  await expect(t.lake.iceberg.load('t')).rejects.toMatchObject({ code: 'not_ready' });
  expect(await t.lake.outside.republish()).toEqual([]);
  expect(await t.versions()).toEqual([0, 1, 2, 3, 4]);
  expect([await t.ids('t', 10 ** 15), await t.ids('t', 2), await t.ids()]).toEqual([[1], [1, 3], [1, 2, 3]]);
  const { refs, snapshots } = await t.metadata();
  expect(refs).toEqual({
    one: { 'snapshot-id': 1, type: 'tag' },
    main: { 'snapshot-id': 4, type: 'branch' },
  });
  expect(snapshots.at(-1).summary).toMatchObject({ 'total-records': '3', 'total-data-files': '2' });
  const before = await t.stored();
  await t.lake.afterCommit(FOLDERS, 2);
  expect(await t.stored()).toEqual(before);
});

test('a publisher that is overtaken, by a later version or by a vacuum, leaves the newest version whole', async () => {
  const store = memoryStore();
  const fast = published({ store, hasCommitEvents: true });
  const rivals: (() => Promise<unknown>)[] = [];
  const held = intercepted(store, async (method, key, carryOut) => {
    if (method === 'swap' && key.endsWith('pointer.json')) await rivals.shift()?.();
    return carryOut();
  });
  const slow = testLake({ store: held, hasCommitEvents: true });
  await fast.lake.sql(CREATE);
  await fast.lake.afterCommit(FOLDERS, 0);
  for (const [id, rival] of [
    [2, 'INSERT INTO t VALUES (20)'],
    [3, 'VACUUM t'],
  ] as const) {
    await fast.lake.sql(`INSERT INTO t VALUES (${id})`);
    rivals.push(() => fast.lake.sql(rival).then(() => fast.lake.outside.republish()));
    await slow.lake.outside.republish();
    expect(rivals).toEqual([]);
    expect(await fast.ids()).toEqual(await fast.column('SELECT id FROM t ORDER BY id'));
  }
});

test('a commit to a table of many files reads and writes little, and small manifests are merged', async () => {
  const store = memoryStore();
  const requests: string[] = [];
  const counted = intercepted(store, (method, key, carryOut) => {
    if (/\.(avro|parquet)$/.test(key) && !key.includes('_delta_log'))
      requests.push(`${method} ${/m0|snap\b|parquet/.exec(key)![0]}`);
    return carryOut();
  });
  const t = published({ store, hasCommitEvents: true });
  const publisher = testLake({ store: counted, hasCommitEvents: true });
  const publish = async (sql: string) => {
    await t.lake.sql(sql);
    requests.length = 0;
    expect(await publisher.lake.outside.republish()).toEqual([]);
    return requests.toSorted();
  };
  await publish(
    `CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES (${ON}) AS SELECT n AS id, n AS p FROM range(70) AS numbers(n)`,
  );
  const [{ manifest_path: big }] = await t.manifests();
  expect(await publish('INSERT INTO t VALUES (70, 70)')).toEqual([
    'get snap',
    'getRange parquet',
    'put m0',
    'put snap',
  ]);
  expect(await publish('DELETE FROM t WHERE p = 70')).toEqual(['get m0', 'get snap', 'put m0', 'put snap']);
  await publish(Array.from({ length: 20 }, (_, n) => `INSERT INTO t VALUES (${100 + n}, -1)`).join(';'));
  const manifests = await t.manifests();
  expect(manifests.map(({ manifest_path }) => manifest_path)).toContain(big);
  expect(manifests.length).toBeLessThan(9);
  expect(await t.ids()).toEqual(await t.column('SELECT id FROM t ORDER BY id'));
});

test('after a long gap only the last versions get snapshots, and no time leads into the gap', async () => {
  const t = published({ hasCommitEvents: true });
  await t.lake.sql(CREATE);
  await t.lake.afterCommit(FOLDERS, 0);
  await t.lake.sql('INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 1');
  for (let count = 0; count < 101; count++) commitActions(t, [{ commitInfo: { operation: 'NOTHING' } }]);
  await t.lake.sql('FROM t').then(() => t.lake.outside.republish());
  expect((await t.versions()).slice(0, 3)).toEqual([0, 4, 5]);
  expect((await t.metadata())['snapshot-log'][0]['snapshot-id']).toBe(4);
  expect(await t.ids()).toEqual([2]);
});

test("another engine's add of a live file, with no statistics, takes its place", async () => {
  const t = published();
  await t.lake.sql(`${CREATE}; INSERT INTO t VALUES (2)`);
  expect((await t.files()).map(({ lower_bounds }) => lower_bounds[0].value.readInt32LE())).toEqual([1, 2]);
  commitActions(t, [{ add: { ...t.addOf(0), stats: undefined } }]);
  expect(await t.ids()).toEqual([1, 2]);
  expect((await t.files()).at(-1)).toMatchObject({ record_count: 1, lower_bounds: [] });
});

test.each([
  [`CREATE TABLE u (id INT, p DOUBLE) PARTITIONED BY (p) TBLPROPERTIES (${ON})`, /partitioned by a DOUBLE/],
  [`CREATE TABLE u (v VARIANT) TBLPROPERTIES (${ON})`, /column "?'?v.* holds the type variant/],
  [`${CREATE}; ALTER TABLE t ADD COLUMN v VARIANT`, /holds the type variant/],
  [`${CREATE}; ALTER TABLE t SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')`, /set either/],
  [
    `CREATE TABLE t TBLPROPERTIES ('delta.enableDeletionVectors' = 'true') AS FROM range(99); DELETE FROM t WHERE range = 1;
     ALTER TABLE t SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'false', ${ON})`,
    /deletion vectors hide/,
  ],
  [
    `CREATE TABLE t TBLPROPERTIES ('delta.enableTypeWidening' = 'true') AS SELECT 1 AS id;
     ALTER TABLE t ALTER COLUMN id TYPE DOUBLE; ALTER TABLE t SET TBLPROPERTIES (${ON})`,
    /holds int values for a column of the type double. Write the files anew/,
  ],
])('what readers would get wrong is refused: %s', async (sql, why) => {
  await expect(testLake().lake.sql(sql)).rejects.toMatchObject({
    code: 'unsupported_feature',
    message: expect.stringMatching(why),
  });
});

test('a registered table is refused', async () => {
  const [other, t] = [testLake(), testLake()];
  await other.lake.sql('CREATE TABLE t (id INT)');
  await t.lake.sql(`CREATE TABLE t LOCATION '${join(other.folder, 'tables/main/t')}'`);
  await expect(t.lake.sql(`ALTER TABLE t SET TBLPROPERTIES (${ON})`)).rejects.toThrow('outside the lake');
});

test("another engine's deletion vector takes the table out of the catalog until it is gone", async () => {
  const t = published();
  await t.lake.sql(`CREATE TABLE t TBLPROPERTIES (${ON}) AS FROM range(30)`);
  expect(await t.lake.iceberg.tables()).toEqual(['main.t']);
  upgrade(t, { readers: ['deletionVectors'], configuration: { 'delta.enableDeletionVectors': 'true' } });
  const add = t.addOf(0);
  commitActions(t, [
    { remove: { path: add.path, dataChange: true } },
    { add: { ...add, deletionVector: INLINE_VECTOR } },
  ]);
  expect(await t.problems()).toEqual([
    expect.stringMatching(/^unpublished_table: main.t is not published as Iceberg: .*deletion vectors/),
  ]);
  expect(await t.lake.iceberg.tables()).toEqual([]);
  await expect(t.lake.iceberg.load('t')).rejects.toMatchObject({ code: 'table_not_found' });
  await t.lake.sql(`ALTER TABLE t CREATE TAG meanwhile; INSERT INTO t VALUES (30)`);
  expect(await t.lake.iceberg.tables()).toEqual([]);

  await t.lake.sql(`ALTER TABLE t SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'false'); OPTIMIZE t`);
  expect(await t.ids()).toEqual(await t.column('FROM t ORDER BY 1'));
  expect(await t.versions()).toEqual([0, 6]);
  expect(await t.problems()).toEqual([]);
});

test('new files of a mapped table have an id for every part, and a file that lacks one is not published', async () => {
  const t = published();
  await t.lake.sql(`CREATE TABLE t TBLPROPERTIES ('delta.columnMapping.mode' = 'name') AS
    SELECT 1 AS id, [[1]] AS list, MAP {'a': {b: [1]}} AS map`);
  const folder = join(t.folder, 'tables/main/t');
  const { schema } = parquetMetadata(new Uint8Array(readFileSync(join(folder, t.addOf(0).path))).buffer);
  const ids = schema
    .slice(1)
    .flatMap(({ field_id, repetition_type }) => (repetition_type === 'REPEATED' ? [] : [field_id]));
  expect(new Set(ids.filter(Number.isInteger)).size).toBe(9);

  // As in Spark's files, and in those of Siltlake 0.1.0, the list's element has no id.
  await t.lake.sql(`ALTER TABLE t SET TBLPROPERTIES (${ON})`);
  const { parquetWriteBuffer } = await import('hyparquet-writer');
  const name = schema[2]!.name;
  const lacking = [
    { name: 'root', num_children: 1 },
    { name, field_id: 2, converted_type: 'LIST', repetition_type: 'OPTIONAL', num_children: 1 },
    { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
    { name: 'element', type: 'INT32', repetition_type: 'OPTIONAL' },
  ];
  const bytes = new Uint8Array(
    parquetWriteBuffer({ schema: lacking, columnData: [{ name, data: [[1]] }] } as any),
  );
  await t.store.put('tables/main/t/theirs.parquet', bytes);
  commitActions(t, [
    { add: { ...t.addOf(0), path: 'theirs.parquet', size: bytes.length, stats: undefined, tags: undefined } },
  ]);
  expect(await t.problems()).toEqual([expect.stringContaining('theirs.parquet lacks some field ids')]);
  await t.lake.sql('ALTER TABLE t DROP COLUMN list');
  expect(await t.problems()).toEqual([]);
});

test('vacuum drops the snapshots that it lets go, and the files that only they needed', async () => {
  const aging = agingLake();
  const t = { ...aging, ...icebergReader(aging) };
  await t.lake.sql(
    `${CREATE}; ALTER TABLE t CREATE TAG first AS OF VERSION 0; INSERT OVERWRITE t VALUES (2); INSERT OVERWRITE t VALUES (3)`,
  );
  await t.settle();
  t.pass(10);
  await t.lake.sql('VACUUM t');
  const versions = await t.versions();
  expect(versions.slice(0, 2)).toEqual([0, 3]);
  expect([await t.ids('t', 10 ** 15), await t.ids()]).toEqual([[1], [3]]);
  expect((await t.stored()).filter((key) => key.includes('snap-'))).toHaveLength(versions.length);
  await t.lake.sql(`ALTER TABLE t UNSET TBLPROPERTIES ('silt.iceberg')`);
  await expect(t.lake.iceberg.load('t')).rejects.toMatchObject({ code: 'table_not_found' });
  await t.lake.sql('VACUUM t');
  expect(await t.stored()).toEqual(['tables/main/t/_iceberg/pointer.json']);
});

test.each(['on', 'off', 'overtaking'])(
  'PURGE leaves no bound or partition of an erased value (%s)',
  async (how) => {
    const [store, runtime] = [memoryStore(), hurriedRuntime()];
    const t = published({ store, runtime, hasCommitEvents: true });
    const places = async () => {
      const avro = (await t.stored()).filter((key) => key.endsWith('-m0.avro'));
      const entries = (await Promise.all(avro.map((key) => t.records(`/${key}`)))).flat();
      return entries.filter(({ data_file }) =>
        data_file.upper_bounds.some(({ value }: any) => value.includes(SECRET)),
      );
    };
    await t.lake.sql(`CREATE TABLE t TBLPROPERTIES (${ON}) AS ${PEOPLE}`);
    if (how === 'overtaking') {
      let purge: Promise<unknown> | undefined;
      const held = intercepted(store, async (method, key, carryOut) => {
        if (method === 'put' && key.endsWith('-m0.avro')) await (purge ??= t.lake.sql(PURGE));
        return carryOut();
      });
      await testLake({ store: held, runtime, hasCommitEvents: true }).lake.outside.republish();
      expect(purge).toBeDefined();
    } else {
      await t.lake.outside.republish();
      expect(await places()).toHaveLength(1);
      if (how === 'off') await t.lake.sql(`ALTER TABLE t UNSET TBLPROPERTIES ('silt.iceberg')`);
      await t.lake.sql(PURGE);
    }
    expect(await places()).toEqual([]);
    if (how !== 'off') expect([await t.ids(), (await t.versions()).length]).toEqual([[1, 3], 1]);
  },
);

test('it follows a rename, a clone of the renamed table, a drop, and a new table of the name', async () => {
  const t = published({ runtime: hurriedRuntime() });
  await t.lake.sql(
    `${CREATE}; INSERT INTO t VALUES (2); CREATE TABLE c SHALLOW CLONE t; INSERT INTO c VALUES (3)`,
  );
  expect(await t.ids('c')).toEqual([1, 2, 3]);
  await t.lake.sql('ALTER TABLE t RENAME TO u');
  expect(await t.lake.iceberg.tables()).toEqual(['main.c', 'main.u']);
  expect([await t.ids('u'), await t.ids('c')]).toEqual([
    [1, 2],
    [1, 2, 3],
  ]);
  expect(await t.ids('u', 10 ** 15)).toEqual([1]);
  expect(await t.stored('t')).toEqual([]);

  const { 'table-uuid': uuid } = await t.metadata('c');
  await t.lake.sql('DROP TABLE c');
  expect(await t.lake.iceberg.tables()).toEqual(['main.u']);
  await t.lake.sql('UNDROP TABLE c');
  expect(await t.ids('c')).toEqual([1, 2, 3]);
  await t.lake.sql(`DROP TABLE c; CREATE TABLE c TBLPROPERTIES (${ON}) AS SELECT 9 AS other`);
  expect([await t.ids('c'), (await t.versions('c')).length]).toEqual([[9], 1]);
  expect((await t.metadata('c'))['table-uuid']).not.toBe(uuid);
});

test('the history begins again where Iceberg cannot follow a change of type or of partitions', async () => {
  const t = published();
  await t.lake.sql(
    `${CREATE}; BEGIN; INSERT INTO t VALUES (2); INSERT INTO t VALUES (3); COMMIT; ALTER TABLE t ALTER COLUMN id TYPE BIGINT`,
  );
  expect(await t.versions()).toEqual([0, 1, 2]);
  await t.lake.sql('ALTER TABLE t ALTER COLUMN id TYPE DOUBLE');
  expect([await t.versions(), await t.ids()]).toEqual([[3], [1, 2, 3]]);
  await t.lake.sql(
    `CREATE OR REPLACE TABLE t PARTITIONED BY (p) TBLPROPERTIES (${ON}) AS SELECT 4::DOUBLE AS id, 'a' AS p`,
  );
  expect([await t.versions(), (await t.files())[0].partition.p]).toEqual([[4], 'a']);
});

test('a copy of the lake, and metadata that has lost a file, are published anew', async () => {
  const t = published();
  await t.lake.sql(`CREATE TABLE t TBLPROPERTIES (${ON}, ${NO_RETENTION}) AS SELECT 1 AS id`);
  await t.metadata();
  const folder = temporaryFolder();
  cpSync(t.folder, folder, { recursive: true });
  expect((await published({ folder }).files())[0].file_path).toContain(`file://${folder}/`);
  for (const [lost, sql] of [
    ['snap-', 'VACUUM t'],
    ['snap-', 'INSERT INTO t VALUES (2)'],
    ['.metadata.json', 'FROM t'],
  ] as const) {
    for (const key of await t.stored()) if (key.includes(lost)) rmSync(join(t.folder, key));
    await t.lake.sql(sql);
    expect(await t.ids()).toEqual(await t.column('FROM t ORDER BY 1'));
  }
});

test('a user sees only the tables that they may read', async () => {
  const t = published();
  await t.lake.sql(
    `${CREATE}; CREATE TABLE secret TBLPROPERTIES (${ON}) AS SELECT 1 AS id; CREATE USER ann; GRANT SELECT ON t TO ann`,
  );
  const ann = await t.lake.as('ann');
  expect(await ann.iceberg.tables()).toEqual(['main.t']);
  expect(await ann.iceberg.load('t')).toEqual(await t.lake.iceberg.load('t'));
  await expect(ann.iceberg.load('secret')).rejects.toThrow('The table main.secret does not exist.');
});

test('a first publisher whose own manifest is vacuumed leaves the table to one that has overtaken it', async () => {
  const store = memoryStore();
  const other = testLake({ store, hasCommitEvents: true });
  await other.lake.sql(`CREATE TABLE t TBLPROPERTIES (${ON}) AS SELECT 1 AS id;
    INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 1`);
  const name = { schema: 'main', table: 't' };
  let isVacuumed = false;
  const paused = intercepted(store, async (method, key, carryOut) => {
    if (isVacuumed || method !== 'get' || !key.endsWith('-m0.avro')) return carryOut();
    isVacuumed = true;
    await other.lake.afterCommit(name, 2);
    await store.delete([key]);
    return carryOut();
  });
  await testLake({ store: paused, hasCommitEvents: true }).lake.afterCommit(name, 2);
  const { metadata } = await other.lake.iceberg.load('t');
  expect([isVacuumed, JSON.parse(metadata)['last-sequence-number']]).toEqual([true, 3]);
});
