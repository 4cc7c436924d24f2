import { expect, test } from 'vitest';
import { isBuiltIn } from '../../../lib/query/functions/built-in.ts';
import { testLake } from '../../support/lake.ts';
import { DuckDBInstance } from '@duckdb/node-api';

async function withMacros(setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  await t.lake.sql(`CREATE TABLE t AS SELECT 1 AS id, 10 AS v; INSERT INTO t VALUES (2, 20);
    CREATE MACRO plus(a, b INTEGER := 1) AS a + b; CREATE MACRO util.twice(x) AS plus(x, b := x);
    CREATE MACRO above(n) AS TABLE FROM t WHERE id > n; CREATE MACRO total(x) AS sum(x);
    CREATE MACRO top() AS (SELECT max(id) FROM t)`);
  return t;
}

test('macros are stored in the lake, call each other, and read tables with files skipped', async () => {
  const t = testLake({ folder: (await withMacros()).folder });
  expect(
    await t.rows('SELECT PLUS(id), util.twice(v) AS d, v.plus(5) AS e, top() FROM t WHERE id = 1'),
  ).toEqual([{ 'plus(id)': 2, d: 20, e: 15, 'top()': 2 }]);
  const { rows, stats } = await t.lake.sql('SELECT v FROM above(1)');
  expect([rows, stats]).toMatchObject([[{ v: 20 }], { filesRead: 1, filesSkipped: 1 }]);
  await t.lake.sql('CREATE MACRO first_rows() AS TABLE FROM t VERSION AS OF 0');
  expect(await t.column('SELECT total(v) FROM first_rows()')).toEqual([10]);
  expect(await t.rows('SHOW MACROS IN util')).toEqual([
    { schema: 'util', name: 'twice', type: 'scalar', parameters: ['x'], sql: 'plus(x, b := x)' },
  ]);
});

test('macros work in views and in changes of rows', async () => {
  const t = await withMacros();
  await t.lake.sql(`CREATE VIEW gold.w AS SELECT util.twice(v) AS v FROM above(1);
    CREATE MACRO of_view() AS (SELECT v FROM gold.w);
    UPDATE t SET v = plus(v, of_view()) WHERE id < top(); INSERT INTO t VALUES (plus(2), util.twice(4));
    MERGE INTO t USING above(2) s ON t.id = plus(s.id, -1) WHEN MATCHED THEN DELETE`);
  expect(await t.column('SELECT [id, v] FROM t ORDER BY id')).toEqual([
    [1, 50],
    [3, 8],
  ]);
  expect(await t.column('FROM gold.w')).toEqual([16]);
});

test('a change of rows that runs as a job takes its macros along', async () => {
  const t = await withMacros({ limits: { jobBytes: 1, taskBytes: 1 } });
  const { job } = (await t.lake.jobs.sql('json', 'UPDATE t SET v = util.twice(v) + top()')) as any;
  expect(await t.lake.jobs.wait(job.id)).toMatchObject({ status: 'succeeded' });
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual([22, 42]);
});

test('derived tables call macros, and a materialized view follows one that is replaced', async () => {
  const t = await withMacros();
  await t.lake
    .sql(`CREATE STREAMING TABLE s (CONSTRAINT small EXPECT (util.twice(v) < 100) ON VIOLATION DROP ROW)
      AS SELECT plus(v) AS v FROM STREAM(t);
    CREATE MATERIALIZED VIEW grouped AS SELECT plus(sum(v)::INT) AS v FROM t;
    CREATE MATERIALIZED VIEW whole AS SELECT total(v) + max(top()) AS v FROM t;
    INSERT INTO t VALUES (3, 70); REFRESH s; REFRESH grouped; REFRESH whole`);
  expect(await t.column('FROM s UNION ALL FROM grouped UNION ALL FROM whole ORDER BY v')).toEqual([
    11, 21, 101, 103,
  ]);
  expect(await t.rows('DESCRIBE HISTORY grouped LIMIT 1')).toMatchObject([
    { operationParameters: { mode: 'incremental' } },
  ]);
  await t.lake.sql('CREATE OR REPLACE MACRO plus(a, b := 2) AS a + b');
  expect(await t.column('FROM grouped')).toEqual([102]);
  await t.lake.sql('CREATE MACRO outer_total(x) AS total(x) + 1');
  await expect(
    t.lake.sql('CREATE STREAMING TABLE bad AS SELECT outer_total(v) AS v FROM STREAM(t)'),
  ).rejects.toThrow('an aggregate');
});

test('a macro is no way round the check of a query, even one that was written into the store', async () => {
  const t = testLake();
  for (const rest of [
    '(p) AS TABLE FROM read_text(p)',
    '(q) AS TABLE FROM query(q)',
    '(n) AS TABLE FROM query_table(n)',
    "() AS TABLE FROM 'a.csv'",
    "() AS TABLE FROM delta_scan('a')",
    "() AS current_setting('threads')",
    "(a := current_setting('threads')) AS a",
    '() AS (SELECT count(*) FROM duckdb_settings())',
  ])
    await expect(t.lake.sql(`CREATE MACRO f${rest}`), rest).rejects.toMatchObject({ code: 'forbidden_sql' });
  const macro = { schema: 'main', name: 'f', parameters: [], isTable: true, sql: 'FROM duckdb_settings()' };
  await t.stores.tables.put('.silt/macros', Buffer.from(JSON.stringify({ format: 1, macros: [macro] })));
  await expect(t.lake.sql('FROM f()')).rejects.toMatchObject({ code: 'forbidden_sql' });
});

test('a macro with a built-in name, a circle or an unknown name in it is refused', async () => {
  const t = await withMacros();
  for (const name of [
    'sum',
    'read_csv',
    'ifnull',
    'coalesce',
    'date',
    'unnest',
    'nullif',
    'if',
    'try',
    'columns',
    'stream',
    'duckdb_x',
    '"a b"',
  ])
    expect([name, await t.lake.sql(`CREATE MACRO ${name}(a) AS a`).catch(({ code }) => code)]).toEqual([
      name,
      'invalid_name',
    ]);
  await expect(t.lake.sql('CREATE OR REPLACE MACRO plus(a, b) AS util.twice(a)')).rejects.toThrow(
    'cannot call itself',
  );
  await expect(t.lake.sql('CREATE MACRO f() AS TABLE FROM missing')).rejects.toMatchObject({
    code: 'table_not_found',
  });
  await expect(t.lake.sql('CREATE MACRO f(a) AS b')).rejects.toThrow('"b"');
  await expect(t.lake.sql('CREATE MACRO plus() AS 1')).rejects.toThrow('already exists');
  expect(await t.column('CREATE MACRO IF NOT EXISTS plus() AS 1; SELECT plus(1)')).toEqual([2]);
  await t.lake.sql('DROP MACRO plus; DROP MACRO IF EXISTS plus; DROP MACRO TABLE above');
  await expect(t.lake.sql('SELECT plus(1)')).rejects.toThrow('plus');
  await expect(t.lake.sql('DROP MACRO plus')).rejects.toMatchObject({ code: 'not_found' });
});

test("the list of built-in functions has all of DuckDB's", async () => {
  const instance = await DuckDBInstance.create(':memory:');
  const found = await (
    await instance.connect()
  ).runAndReadAll('SELECT DISTINCT lower(function_name) FROM duckdb_functions()');
  instance.closeSync();
  expect(
    found
      .getRows()
      .flat()
      .map(String)
      .filter((name) => !isBuiltIn(name)),
  ).toEqual([]);
});
