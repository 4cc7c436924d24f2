import { expect, test } from 'vitest';
import { Recent } from '../../../lib/base/recent.ts';
import { plansAlike } from '../../../lib/query/plan/plans-alike.ts';
import { bareDuckDB } from '../../support/duckdb.ts';
import { testLake } from '../../support/lake.ts';

/** Two files, so that a query is planned to choose among them. */
async function twoFiles() {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t AS SELECT 1 AS a, 'x' AS b; INSERT INTO t VALUES (2, 'y')");
  return t;
}

test('a repeated query skips the same files, and sees new ones', async () => {
  const t = await twoFiles();
  const run = async () => {
    const { rows, stats } = await t.lake.sql('SELECT b FROM t WHERE a = 2 ORDER BY b');
    return [rows.map(({ b }) => b).join(), stats.filesSkipped];
  };
  expect([await run(), await run()]).toEqual([
    ['y', 1],
    ['y', 1],
  ]);
  await t.lake.sql("INSERT INTO t VALUES (2, 'z')");
  expect(await run()).toEqual(['y,z', 1]);
});

test('a repeated query follows changes to its tables, views and macros', async () => {
  const t = await twoFiles();
  await t.lake.sql('CREATE MACRO wanted() AS 1; CREATE VIEW v AS FROM t WHERE a = wanted()');
  const after = async (change: string) => {
    await t.lake.sql(change);
    return t.text('FROM v', 'jsonl').then((text) => text.trim());
  };
  expect(await after('SELECT 1')).toBe('{"a":1,"b":"x"}');
  expect(await after('CREATE OR REPLACE MACRO wanted() AS 2')).toBe('{"a":2,"b":"y"}');
  expect(await after('CREATE OR REPLACE VIEW v AS FROM t WHERE a < wanted()')).toBe('{"a":1,"b":"x"}');
  expect(await after('ALTER TABLE t ADD COLUMN c INT')).toBe('{"a":1,"b":"x","c":null}');
  expect(await after("CREATE OR REPLACE TABLE t AS SELECT DATE '2026-01-02' AS b, 0 AS a")).toBe(
    '{"b":"2026-01-02","a":0}',
  );
  await expect(after('DROP TABLE t')).rejects.toMatchObject({ code: 'table_not_found' });
});

test('the same text means another table under another schema, or once a temporary table has its name', async () => {
  const t = await twoFiles();
  await t.lake.sql(
    "CREATE SCHEMA other; CREATE TABLE other.t AS SELECT 'c' AS c, 2 AS a; INSERT INTO other.t VALUES ('d', 3)",
  );
  const after = (statements: string) => t.rows(`${statements}; FROM t WHERE a = 2`);
  expect(await after('USE main')).toEqual([{ a: 2, b: 'y' }]);
  expect(await after('USE other')).toEqual([{ c: 'c', a: 2 }]);
  expect(await after('CREATE TEMP TABLE t AS SELECT 2.0 AS a')).toEqual([{ a: 2 }]);
});

test('a repeated query that reads the clock, even through a view, chooses its files anew', async () => {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t AS SELECT TIMESTAMPTZ '2000-01-01' AS at_time; INSERT INTO t FROM t; CREATE VIEW past AS FROM t WHERE at_time <= now()",
  );
  expect(await t.column('SELECT count(*) FROM past')).toEqual([2]);
  await t.lake.sql('INSERT INTO t SELECT now()');
  expect(await t.column('SELECT count(*) FROM past')).toEqual([3]);
});

test('a repeated PIVOT finds the columns of new rows', async () => {
  const t = await twoFiles();
  const pivot = () => t.rows('PIVOT t ON b USING max(a)');
  expect(await pivot()).toEqual([{ x: 1, y: 2 }]);
  await t.lake.sql("INSERT INTO t VALUES (3, 'z')");
  expect(await pivot()).toEqual([{ x: 1, y: 2, z: 3 }]);
});

test('every function that DuckDB holds constant only within a query is known, and each macro over one', async () => {
  const duckdb = await (await bareDuckDB()).connect();
  const functions = (
    await duckdb.runAndReadAll('SELECT function_name, stability, macro_definition FROM duckdb_functions()')
  ).getRowsJS() as string[][];
  const changing = functions.filter(
    ([, stability, body]) => stability === 'CONSISTENT_WITHIN_QUERY' || !plansAlike(body ?? ''),
  );
  expect(changing.length).toBeGreaterThan(10);
  // These give a fixed name, or cannot be called.
  const harmless = /^(user|pg_get_.*|get_block_size)$/;
  expect(changing.map(([name]) => name!).filter((name) => plansAlike(name) && !harmless.test(name))).toEqual(
    [],
  );
});

test('what is remembered stays within its room, and the least recently used goes first', () => {
  const recent = new Recent<string>(8);
  for (const key of 'abcdefgh') recent.set(key, key);
  recent.get('a');
  recent.set('i', 'i');
  recent.set('too long', 'x');
  expect(['a', 'b', 'c', 'i', 'too long'].map((key) => recent.get(key))).toEqual([
    'a',
    undefined,
    'c',
    'i',
    undefined,
  ]);
});
