import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { expect, test } from 'vitest';
import { decodeZ85 } from '../../lib/protocol/deletion-vectors.ts';
import { overtakenBy } from '../support/faults.ts';
import { commitActions, INLINE_VECTOR, upgrade } from '../support/foreign.ts';
import { testLake } from '../support/lake.ts';

const DELETED = 'SELECT range FROM range(40) WHERE range NOT IN (SELECT id FROM t) ORDER BY ALL';

async function withVector(deletionVector: object, isAddFirst = false) {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t TBLPROPERTIES ('delta.checkpointInterval' = 3) AS SELECT range AS id FROM range(40)",
  );
  upgrade(t, { readers: ['deletionVectors'] });
  const { add } = t.actions(0).at(-1);
  const actions = [
    { remove: { path: add.path, dataChange: true, deletionTimestamp: Date.now() } },
    { add: { ...add, deletionVector } },
  ];
  commitActions(t, isAddFirst ? actions.toReversed() : actions);
  return t;
}

test.each([false, true])(
  'a deletion vector holds through a checkpoint, the feed and an overwrite (add first: %s)',
  async (isAddFirst) => {
    const t = await withVector(INLINE_VECTOR, isAddFirst);
    await t.lake.table('t').append([{ id: 99 }]);
    await t.lake.close();
    const later = testLake({ folder: t.folder });
    expect(t.logNames()).toContain('00000000000000000003.checkpoint.parquet');
    expect(await later.column(DELETED)).toEqual([3, 4, 7, 11, 18, 29]);
    expect(
      await later.column("SELECT id FROM table_changes('t', 2, 2) WHERE _change_type = 'delete'"),
    ).toEqual([3, 4, 7, 11, 18, 29]);
    await later.lake.sql('INSERT OVERWRITE t VALUES (0)');
    expect(await later.column('FROM t')).toEqual([0]);
  },
);

test('a deletion vector that is damaged or gone is an error, never more rows', async () => {
  const t = await withVector({
    storageType: 'u',
    pathOrInlineDv: '0'.repeat(20),
    offset: 1,
    sizeInBytes: 40,
    cardinality: 6,
  });
  const path = join(t.folder, 'tables/main/t/deletion_vector_00000000-0000-0000-0000-000000000000.bin');
  const data = decodeZ85(INLINE_VECTOR.pathOrInlineDv);
  const file = Buffer.concat([Buffer.from([1, 0, 0, 0, 40]), data, Buffer.alloc(4)]);
  file.writeUInt32BE(crc32(data), 45);
  writeFileSync(path, file);
  expect([await t.column(DELETED), (await t.lake.check())[0]?.faults]).toEqual([[3, 4, 7, 11, 18, 29], []]);
  for (const damage of [
    () => writeFileSync(path, Buffer.from(file).fill(9, 40, 41)),
    () => writeFileSync(path, file.subarray(0, 30)),
    () => rmSync(path),
  ]) {
    damage();
    await expect(t.lake.sql('FROM t')).rejects.toMatchObject({ code: 'damaged_table' });
    expect((await t.lake.check())[0]?.faults.join()).toContain('deletion vector');
  }
});

test.each(['name', 'id'])(
  'under column mapping by %s, renamed and new columns read, write and skip',
  async (mode) => {
    const t = testLake();
    await t.lake.sql('CREATE TABLE t (a INT, p INT) PARTITIONED BY (p)');
    const mapped = (id: number) => ({
      'delta.columnMapping.id': id,
      'delta.columnMapping.physicalName': `col-${id}`,
    });
    const configuration = {
      'delta.columnMapping.mode': mode,
      'delta.columnMapping.maxColumnId': '2',
      'silt.ingest.newColumns': 'add',
    };
    upgrade(t, { readers: ['columnMapping'], configuration, fields: { a: mapped(1), p: mapped(2) } });
    await t.lake.sql('INSERT INTO t VALUES (1, 10)');
    await t.load('t/a.json', '{"a":2,"p":20,"s":[{"x":{"y":3}}]}');
    const { metaData } = t.actions(3).find((action) => action.metaData);
    commitActions(t, [
      {
        metaData: {
          ...metaData,
          schemaString: metaData.schemaString
            .replace('"name":"a"', '"name":"new a"')
            .replace('"name":"y"', '"name":"z"'),
        },
      },
    ]);
    expect(metaData.configuration['delta.columnMapping.maxColumnId']).toBe('5');
    expect(t.actions(2).at(-1).add).toMatchObject({
      partitionValues: { 'col-2': '10' },
      stats: expect.stringContaining('"minValues":{"col-1":1}'),
    });
    expect(await t.rows('FROM t ORDER BY p')).toEqual([
      { 'new a': 1, p: 10, s: null },
      { 'new a': 2, p: 20, s: [{ x: { z: 3 } }] },
    ]);
    expect((await t.lake.sql('FROM t WHERE "new a" = 2')).stats.filesSkipped).toBe(1);
  },
);

test('constraints, generated columns, defaults and identities hold on every path', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id BIGINT, ts TIMESTAMP, day DATE, state STRING)');
  upgrade(t, {
    writers: ['checkConstraints', 'generatedColumns', 'identityColumns', 'allowColumnDefaults'],
    configuration: { 'delta.constraints.known': "state IN ('new', 'done')" },
    fields: {
      id: {
        'delta.identity.start': 10,
        'delta.identity.step': -5,
        'delta.identity.allowExplicitInsert': false,
      },
      day: { 'delta.generationExpression': 'CAST(ts AS DATE)' },
      state: { CURRENT_DEFAULT: "'new'" },
    },
  });
  await t.lake.sql("INSERT INTO t (ts) VALUES ('2026-01-01 10:00'), ('2026-01-02 10:00')");
  await t.lake.table('t').append([{ ts: new Date('2026-01-03') }]);
  await t.dropAll({
    't/a.csv': 'ts,state\n2026-01-04,done\n',
    't/b.json': '{"ts":"2026-01-05","day":"2026-01-05"}',
  });
  expect(await t.text('SELECT id, day, state FROM t ORDER BY day', 'csv')).toBe(
    'id,day,state\n10,2026-01-01,new\n5,2026-01-02,new\n0,2026-01-03,new\n-5,2026-01-04,done\n-10,2026-01-05,new\n',
  );
  expect(await t.rejection('t/c.csv', 'ts,state\n2026-01-01,new\n2026-01-01,\n')).toMatch(
    /line 3: the constraint known .*"state":null/,
  );
  await expect(t.lake.sql("INSERT INTO t (ts, day) VALUES (now(), '1999-01-01')")).rejects.toThrow(
    'day = CAST(ts AS DATE)',
  );
  await expect(t.lake.table('t').append([{ id: 1 }])).rejects.toThrow('GENERATED ALWAYS');
});

test('racing writers get distinct row ids, their own versions, and rising in-commit timestamps', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id INT)');
  upgrade(t, {
    writers: ['domainMetadata', 'rowTracking', 'inCommitTimestamp'],
    configuration: { 'delta.enableInCommitTimestamps': 'true' },
  });
  const future = Date.now() + 3_600_000;
  const rival = async () => {
    commitActions(t, [{ commitInfo: { inCommitTimestamp: future } }]);
    await t.lake.sql('INSERT INTO t VALUES (1), (2)');
  };
  await testLake({ store: overtakenBy(t.store, rival) })
    .lake.table('t')
    .append([{ id: 3 }]);
  const summary = (version: number) => [
    t.actions(version)[0].commitInfo.inCommitTimestamp - future,
    t.actions(version).at(-1).add,
  ];
  expect([summary(3), summary(4)]).toMatchObject([
    [1, { baseRowId: 0, defaultRowCommitVersion: 3 }],
    [2, { baseRowId: 2, defaultRowCommitVersion: 4 }],
  ]);
});

test('a variant keeps its values, and refuses a number that it would round', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id INT, v VARIANT)');
  await t.lake.table('t').append([{ id: 1, v: { a: [1, 'x'], n: 9007199254740993n } }]);
  await t.lake.sql("INSERT INTO t VALUES (2, 'text'); INSERT INTO t (id) VALUES (3)");
  expect(await t.text('SELECT v FROM t ORDER BY id', 'jsonl')).toBe(
    '{"v":{"a":[1,"x"],"n":9007199254740993}}\n{"v":"text"}\n{"v":null}\n',
  );
  expect(await t.rejection('t/a.json', '{"v":{"x":0.12345678901234567891}}')).toContain('does not fit');
});

test("a float's logged bounds do not skip it once it is a double", async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t AS SELECT 0.7::FLOAT AS f');
  const { metaData } = t.actions(0).find((action) => action.metaData);
  const schemaString = metaData.schemaString
    .replace('"float"', '"double"')
    .replace('"metadata":{}', '"metadata":{"delta.typeChanges":[]}');
  commitActions(t, [{ metaData: { ...metaData, schemaString } }]);
  expect(await t.column('FROM t WHERE f < 0.7')).toEqual([Math.fround(0.7)]);
});

test("an apply does not partition a table anew whose variant holds JSON's null", async () => {
  const t = testLake();
  const table = 'CREATE TABLE t (id INT, v VARIANT)';
  await t.lake.definitions.apply({ 'a.sql': table });
  // This writer keeps JSON's null apart from a missing value, as Spark does.
  const columnData = [{ name: 'v', type: 'VARIANT' as const, data: [null] }];
  const bytes = Buffer.from(parquetWriteBuffer({ columnData }));
  writeFileSync(join(t.folder, 'tables/main/t/null.parquet'), bytes);
  const add = {
    path: 'null.parquet',
    partitionValues: {},
    size: bytes.length,
    modificationTime: 0,
    dataChange: true,
  };
  commitActions(t, [{ add }]);
  await expect(t.lake.definitions.apply({ 'a.sql': `${table} PARTITIONED BY (id)` })).rejects.toThrow(
    "JSON's null",
  );
});
