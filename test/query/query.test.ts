import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { temporaryFolder, testLake, writeFiles } from '../support/lake.ts';

async function lakeWithTables(setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  await t.lake.sql(
    `CREATE TABLE t AS SELECT 1 AS id, 'a' AS k; INSERT INTO t VALUES (2, 'b'); CREATE TABLE bronze.u AS SELECT 2 AS id`,
  );
  return t;
}

test("DuckDB's queries run over the lake's tables", async () => {
  const t = await lakeWithTables();
  const cases: [string, unknown[]][] = [
    ['SELECT main.t.id FROM MAIN.T JOIN `bronze`."U" USING (id)', [2]],
    ['WITH t AS (SELECT id + 10 AS id FROM t) SELECT id FROM t ORDER BY id DESC', [12, 11]],
    [
      'WITH RECURSIVE r(n) AS (SELECT max(id) FROM t UNION ALL SELECT n + 1 FROM r WHERE n < 3) FROM r',
      [2, 3],
    ],
    [
      "SELECT id FROM t -- ; DROP TABLE t\n WHERE k <> ';' /* VERSION AS OF 0 */ QUALIFY row_number() OVER (ORDER BY id) = 2;",
      [2],
    ],
    ['PIVOT t ON k USING sum(id)', [1]],
    ['SELECT b FROM (PIVOT t ON k USING sum(id))', [2]],
    ["FROM t PIVOT (sum(id) FOR k IN ('b'))", [2]],
    ['SUMMARIZE t', ['id', 'k']],
    ['DESCRIBE SELECT id AS n FROM t', ['n']],
    ['SELECT n FROM t, range(id) r(n) ORDER BY n', [0, 0, 1]],
    ["SELECT (TIMESTAMPTZ '2026-01-01 00:00:00')::VARCHAR", ['2026-01-01 00:00:00+00']],
    ['SELECT t.id FROM t VERSION AS OF 0', [1]],
    [
      'SELECT count(*) FROM main.t VERSION AS OF 2 - 2 old, t AS new VERSION AS OF 1, t WHERE old.id = 1',
      [4],
    ],
    ['SELECT id FROM t TIMESTAMP AS OF now() + INTERVAL 1 DAY EXCEPT SELECT id FROM t VERSION AS OF 0', [2]],
  ];
  for (const [sql, column] of cases) expect(await t.column(sql), sql).toEqual(column);
});

test('parameters stay values', async () => {
  const { lake } = await lakeWithTables();
  const text = "'; DROP TABLE t; --\0";
  expect(
    (await lake.sql('SELECT ? AS a, 1-? AS b, ?::VARCHAR AS c', { params: [text, -1, 2n ** 70n] })).rows,
  ).toEqual([{ a: text, b: 2, c: String(2n ** 70n) }]);
  expect(
    (await lake.sql('SELECT k FROM t VERSION AS OF $v WHERE id IN $ids', { params: { v: 0, ids: [1, 2] } }))
      .rows,
  ).toEqual([{ k: 'a' }]);
  await expect(lake.sql('SELECT $2', { params: [1] })).rejects.toThrow('$2 has no value');
});

test('errors name what is wrong', async () => {
  const { lake } = await lakeWithTables();
  const cases = [
    ['FROM nope', 'table_not_found', 'main.nope'],
    ['FROM t VERSION AS OF 9', 'version_not_found', 'newest is 1'],
    ['FROM t VERSION AS OF 0.5', 'invalid_sql', 'whole number'],
    ["FROM t TIMESTAMP AS OF 'soon'", 'invalid_sql', '"soon"'],
    ['SELECT nme FROM t', 'query_failed', 'nme'],
    ['SELECT FROM WHERE', 'invalid_sql', 'syntax error'],
    [' ; ', 'invalid_sql', 'no statement'],
  ];
  for (const [sql, code, text] of cases)
    await expect(lake.sql(sql!), sql).rejects.toMatchObject({
      code,
      message: expect.stringContaining(text!),
    });
});

test('a query reaches nothing but tables', async () => {
  const { lake, folder, column } = await lakeWithTables();
  const [outside] = writeFiles(temporaryFolder(), { 'secret.csv': 'a\nsecret\n' });
  const inside = join(folder, 'tables/main/t/_delta_log/00000000000000000000.json');
  for (const sql of [
    `FROM '${inside}'`,
    `FROM read_text('${inside}')`,
    `SELECT (SELECT 1 FROM read_csv('${outside}'))`,
    `WITH "${inside}" AS (FROM "${inside}") SELECT 1`,
    `FROM t VERSION AS OF (SELECT size FROM read_text('${inside}'))`,
    `PIVOT read_text('${inside}') ON size`,
    `FROM query('SELECT 1')`,
    `SELECT ('FROM ''${inside}''').json_serialize_plan()`,
    `SELECT current_setting('allowed_directories')`,
    'FROM duckdb_tables',
    'WITH "duc\u212adb_tables" AS (SELECT 1) FROM duckdb_tables',
    'FROM memory.main.silt_cached_1',
    'WITH x AS (INSERT INTO t VALUES (3) RETURNING id) FROM x',
    `COPY t TO '${folder}/tables/out.csv'`,
    `INSERT INTO t SELECT size, content FROM read_text('${inside}')`,
    'SET enable_external_access = true',
    "ATTACH ':memory:' AS x",
    'INSTALL httpfs',
  ]) {
    await expect(lake.sql(sql), sql).rejects.toMatchObject({
      code: expect.stringMatching(/forbidden_sql|unsupported|invalid_name|table_not_found/),
    });
  }
  for (const where of ['true) UNION (FROM t', 'id IN (FROM bronze.u)', 'true; DROP TABLE t']) {
    await expect(lake.table('t').read({ where }), where).rejects.toThrow('one expression');
  }
  expect(await column('SELECT count(*) FROM t')).toEqual([2]);
});

test('a table that is copied in is found whatever its case, also in a lake with an odd or linked path', async () => {
  const source = await lakeWithTables();
  const parent = temporaryFolder();
  cpSync(join(source.folder, 'tables/main/t'), join(parent, "it's [a]*=1/tables/main/Sales-2026"), {
    recursive: true,
  });
  symlinkSync(join(parent, "it's [a]*=1"), join(parent, 'link'));
  for (const name of ["it's [a]*=1", 'link']) {
    expect(
      await testLake({ folder: join(parent, name) }).column(
        'SELECT count(*) FROM sales_2026, "sales-2026" other',
      ),
    ).toEqual([4]);
  }
});

describe('limits', () => {
  const FOREVER = 'SELECT sum(hash(range)) FROM range(1000000000000)';

  test('time', async () => {
    await expect(testLake({ limits: { queryTimeMs: 200 } }).lake.sql(FOREVER)).rejects.toThrow(
      'time limit of 0.2 s',
    );
  });

  test('memory, after which the lake goes on', async () => {
    const t = testLake({ limits: { queryMemoryBytes: 64 << 20 } });
    await expect(t.lake.sql('SELECT len(list(range::VARCHAR)) FROM range(100000000)')).rejects.toThrow(
      'memory limit of 64 MiB',
    );
    expect(await t.column('SELECT 1')).toEqual([1]);
  });

  test('statement size', async () => {
    await expect(testLake().lake.sql(`SELECT '${'x'.repeat(1 << 20)}'`)).rejects.toMatchObject({
      code: 'limit_exceeded',
    });
  });

  test("the caller's signal", async () => {
    await expect(testLake().lake.sql(FOREVER, { signal: AbortSignal.timeout(100) })).rejects.toMatchObject({
      code: 'cancelled',
    });
  });
});

test("a struct's fields are read by name, whatever their order in a file", async () => {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t AS SELECT {'a': 1, 'b': 2} AS s, [{'a': 3, 'b': 4}] AS l");
  const { metaData } = t.actions(0).find((action) => action.metaData);
  const schemaString = metaData.schemaString.replace(
    /"name":"([ab])"/g,
    (_: string, name: string) => `"name":"${name === 'a' ? 'b' : 'a'}"`,
  );
  writeFiles(t.logFolder('t'), {
    '00000000000000000001.json': JSON.stringify({ metaData: { ...metaData, schemaString } }),
  });
  expect(await t.rows('SELECT s.a, l[1].b AS b FROM t WHERE s.a = 1')).toEqual([{ a: 1, b: 4 }]);
  expect(await t.rows('SELECT item.a FROM (SELECT unnest(l) AS item FROM t)')).toEqual([{ a: 3 }]);
});

test("columns named as DuckDB's own are the user's, in one file or in several", async () => {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t PARTITIONED BY (p) AS SELECT 7 AS file_index, 8 AS file_row_number, 'f' AS filename, 9 AS s1, 'a' AS p",
  );
  const row = { file_index: 7, file_row_number: 8, filename: 'f', s1: 9, p: 'a' };
  expect(await t.rows('FROM t')).toEqual([row]);
  expect(await t.rows('INSERT INTO t FROM t; FROM t')).toEqual([row, row]);
});

test('a column may be called __proto__', async () => {
  const { rows } = await testLake().lake.sql("SELECT {'a': 1} AS __proto__, 2 AS constructor");
  expect(Object.entries(rows[0]!)).toEqual([
    ['__proto__', { a: 1 }],
    ['constructor', 2],
  ]);
});

test('a field of a struct may be called __proto__', async () => {
  const { rows } = await testLake().lake.sql(
    "SELECT [{'__proto__': {'__proto__': 1}, 'b': NULL}, NULL] AS a",
  );
  expect(JSON.stringify(rows)).toBe('[{"a":[{"__proto__":{"__proto__":1},"b":null},null]}]');
});

test('a query may have many calls inside each other', async () => {
  const { column } = testLake();
  const nested = `${'replace('.repeat(60)}'a'${", 'a', 'b')".repeat(60)}`;
  expect(await column(`SELECT 1; SELECT ${nested} AS text`)).toEqual(['b']);
});

test('a value that DuckDB did not expect to fail on is a plain error', async () => {
  await expect(testLake().lake.sql('SELECT make_timestamp(-9223372036854775808)::VARCHAR')).rejects.toThrow(
    /^Invalid Input Error: Date out of range/,
  );
});

test('a parameter that is nested too deep is refused by name', async () => {
  const { lake } = testLake();
  for (const [open, close] of [
    ['[', ']'],
    ['{"a":', '}'],
  ] as const) {
    const params = [JSON.parse(`${open.repeat(5000)}1${close.repeat(5000)}`)];
    await expect(lake.sql('SELECT ?', { params })).rejects.toMatchObject({ code: 'limit_exceeded' });
  }
});
