import { readdirSync, rmSync, truncateSync, writeFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';

test("CREATE TABLE takes Spark's and DuckDB's type names, and the oldest protocol", async () => {
  const t = testLake();
  const created =
    await t.rows(`CREATE TABLE t (a LONG NOT NULL COMMENT 'it''s the key', b VARCHAR(5), c DOUBLE PRECISION, d NUMERIC(10, 2), e TIMESTAMP,
    f ARRAY<MAP<STRING,ARRAY<INT>>>, g STRUCT(x BLOB, y BOOL[]), \`h.i\` STRUCT<z:DATE>) USING DELTA PARTITIONED BY (B) COMMENT 'all sorts' TBLPROPERTIES (owner = 'me')`);
  expect(created).toEqual([{ version: 0 }]);
  expect(Object.values(await t.types())).toEqual([
    'long',
    'string',
    'double',
    'decimal(10,2)',
    'timestamp',
    'array<map<string,array<integer>>>',
    'struct<x:binary,y:array<boolean>>',
    'struct<z:date>',
  ]);
  expect((await t.rows('DESCRIBE t'))[0]).toEqual({
    col_name: 'a',
    data_type: 'long',
    nullable: false,
    comment: "it's the key",
  });
  expect(await t.rows('DESCRIBE DETAIL t')).toMatchObject([
    {
      description: 'all sorts',
      partitionColumns: ['b'],
      properties: { owner: 'me' },
      numFiles: 0,
      minReaderVersion: 1,
      minWriterVersion: 2,
    },
  ]);
});

test('INSERT goes by position, by list or by name, and answers with its counts', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id INT, day DATE, s STRUCT<a: DOUBLE, b: STRING>[])');
  expect(await t.rows("INSERT INTO t VALUES (1, '2026-01-02', [{'b': 'x', 'a': 0.1}])")).toEqual([
    { version: 1, num_affected_rows: 1, num_inserted_rows: 1 },
  ]);
  await t.lake.sql(
    "INSERT INTO t (s, ID) VALUES ([(2, 'y')], 2.0); INSERT INTO t BY NAME SELECT sum(id) AS id FROM t",
  );
  expect(await t.data()).toEqual([
    { id: 1, day: '2026-01-02', s: [{ a: 0.1, b: 'x' }] },
    { id: 2, day: null, s: [{ a: 2, b: 'y' }] },
    { id: 3, day: null, s: null },
  ]);
  await t.lake.sql('INSERT OVERWRITE TABLE t (id) SELECT id FROM t WHERE id = 2');
  expect([
    await t.column('SELECT id FROM t'),
    await t.column('SELECT count(*) FROM t VERSION AS OF 3'),
  ]).toEqual([[2], [3]]);
});

test('a refused statement says why, and commits nothing', async () => {
  const t = testLake({ limits: { partitionsPerWrite: 5 } });
  await t.lake.sql(
    "CREATE TABLE t (id INT NOT NULL, p STRING, s STRUCT<a: INT NOT NULL, b: INT>) PARTITIONED BY (p) TBLPROPERTIES ('delta.appendOnly' = TRUE)",
  );
  const cases = [
    ['INSERT INTO t (id) VALUES (1.7)', 'type_mismatch', '"1.7" does not fit column "id"'],
    ["INSERT INTO t (id) VALUES ('1.7')", 'type_mismatch', '"1.7"'],
    ['INSERT INTO t (id) VALUES (3000000000)', 'type_mismatch', '3000000000'],
    ["INSERT INTO t (id, s) VALUES (1, {'a': 1, 'c': 2})", 'type_mismatch', 'no field "c"'],
    ["INSERT INTO t (p) VALUES ('x')", 'constraint_violated', '"p":"x"'],
    ["INSERT INTO t (id, s) VALUES (1, {'b': 2})", 'constraint_violated', '"s.a" is NOT NULL'],
    ["INSERT INTO t (id, p) VALUES (1, '')", 'constraint_violated', 'empty string'],
    ['INSERT INTO t (id, p) SELECT range, range FROM range(6)', 'limit_exceeded', 'partitions'],
    ['INSERT INTO t VALUES (1)', 'column_mismatch', '1 values for the 3 columns'],
    ['INSERT INTO t (x) VALUES (1)', 'column_mismatch', 'no column "x"'],
    ['INSERT OVERWRITE t (id) VALUES (1)', 'append_only', 'delta.appendOnly'],
    ['INSERT INTO t (id) VALUES (1); SELEC 1', 'unsupported', 'SELEC'],
    ['CREATE TABLE T (a INT)', 'table_exists', 'main.t'],
    ['CREATE TABLE u (a INT, A INT)', 'invalid_schema', 'ignore case'],
    ['CREATE TABLE u AS SELECT count(*)', 'invalid_schema', 'with AS'],
    ['CREATE TABLE u (a INT) PARTITIONED BY (b)', 'invalid_schema', 'no such column'],
    ['CREATE TABLE u (a INTERVAL)', 'invalid_schema', 'INTERVAL'],
    ['CREATE TABLE u (a INT', 'invalid_sql', 'Expected )'],
    ['CREATE TABLE "../u" (a INT)', 'invalid_name', 'not a table name'],
    [
      "ALTER TABLE t SET TBLPROPERTIES ('silt.ingest.dateFromat' = 'DMY')",
      'invalid_property',
      'silt.ingest.dateFormat',
    ],
    [
      "ALTER TABLE t SET TBLPROPERTIES ('silt.ingest.timeZone' = 'Mars/Base')",
      'invalid_property',
      'Europe/Oslo',
    ],
    ["ALTER TABLE t SET TBLPROPERTIES ('silt.droppedAtVersion' = 1)", 'invalid_property', 'droppedAtVersion'],
    ['UNDROP TABLE t', 'table_exists', 'not dropped'],
  ];
  for (const [sql, code, text] of cases)
    await expect(t.lake.sql(sql!), sql).rejects.toMatchObject({
      code,
      message: expect.stringContaining(text!),
    });
  expect(await t.rows('SHOW TABLES')).toMatchObject([{ name: 't', version: 0 }]);
});

test('partition values come back unchanged', async () => {
  const t = testLake();
  const texts = [
    'a b',
    'a+b',
    '%20',
    'a/b',
    '..',
    'k=v',
    '10:30',
    '[*]',
    '李',
    '__HIVE_DEFAULT_PARTITION__',
    'x'.repeat(400),
    null,
  ];
  await t.lake.sql(
    'CREATE TABLE t (id INT, p STRING, d DECIMAL(10,2), ts TIMESTAMP) PARTITIONED BY (p, d, ts)',
  );
  await t.lake.table('t').append(texts.map((p, id) => ({ id, p, d: 1.5, ts: new Date(-500) })));
  expect(await t.column('SELECT p FROM t ORDER BY id')).toEqual(texts);
  expect(t.actions(1)[1].add.partitionValues).toMatchObject({ d: '1.50', ts: '1969-12-31T23:59:59.500000Z' });
  await t.lake.sql('INSERT OVERWRITE t (id) VALUES (0)');
  const paths = (version: number, kind: string) =>
    new Set(t.actions(version).flatMap((action) => action[kind]?.path ?? []));
  expect(paths(2, 'remove')).toEqual(paths(1, 'add'));
});

test('statistics keep every digit of a long, and bound long decimals, long strings and fine times', async () => {
  const t = testLake();
  await t.lake
    .sql(`CREATE TABLE t AS SELECT 9223372036854775807 AS n, 99999999999999999999999999999999.999999 AS d,
    -1234567890123456.78 AS e, 1.50::DECIMAL(38,20) AS f, repeat('a', 31) || '😀!' AS s, TIMESTAMPTZ '2026-01-01 00:00:00.000001' AS ts`);
  expect(t.actions(0).at(-1).add.stats).toContain(
    '"d":99999999999999900000000000000000.000000,"e":-1234567890123460.00',
  );
  expect(t.actions(0).at(-1).add.stats).toContain(
    `"maxValues":{"n":9223372036854775807,"e":-1234567890123450.00,"f":1.50000000000000000000,"s":"${'a'.repeat(30)}b","ts":"2026-01-01T00:00:00.001Z"}`,
  );
});

test('a new table continues the log of a dropped one, with a history of its own', async () => {
  const t = testLake();
  await t.lake.sql(
    'CREATE TABLE t AS SELECT 1 AS id; DROP TABLE t; DROP TABLE IF EXISTS t; DROP TABLE IF EXISTS never',
  );
  await expect(t.lake.sql('FROM t')).rejects.toThrow('UNDROP TABLE main.t');
  await t.lake.sql(
    "CREATE TABLE IF NOT EXISTS t AS SELECT 'x' AS name; CREATE TABLE IF NOT EXISTS t (other INT)",
  );
  expect([await t.data(), await t.column('DESCRIBE HISTORY t')]).toEqual([[{ name: 'x' }], [2]]);
  await expect(t.lake.sql('FROM t VERSION AS OF 0')).rejects.toThrow('history starts at version 2');
});

test.each([
  ['missing', (path: string) => rmSync(path), /is missing/],
  ['cut off', (path: string) => truncateSync(path, 100), /has 100 bytes/],
  [
    'overwritten',
    (path: string) => writeFileSync(path, Buffer.alloc(statSync(path).size)),
    /does not hold the bytes/,
  ],
])('a data file that is %s fails queries, and check names it', async (_, damage, message) => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t AS SELECT 1 AS id; INSERT INTO t VALUES (2)');
  expect(await t.lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
  const name = readdirSync(join(t.folder, 'tables/main/t')).find((entry) => entry.endsWith('.parquet'))!;
  damage(join(t.folder, 'tables/main/t', name));
  await expect(t.lake.sql('FROM t')).rejects.toMatchObject({
    code: 'damaged_table',
    message: expect.stringContaining(name),
  });
  expect((await t.lake.check())[0]?.faults).toEqual([expect.stringMatching(message)]);
});

test('each cell of VALUES is converted by itself', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (n BIGINT, ts TIMESTAMP, s STRING, l INT[]);
    INSERT INTO t VALUES (9007199254740993, '2026-01-01', 'x', [1, 2]), (2e0, to_timestamp(0), 7, NULL)`);
  expect(await t.text('FROM t', 'csv')).toBe(
    'n,ts,s,l\n9007199254740993,2026-01-01T00:00:00Z,x,"[1,2]"\n2,1970-01-01T00:00:00Z,7,\n',
  );
});
