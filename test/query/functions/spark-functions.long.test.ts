// Spark judges the values, in test/interop/spark/functions.ts.
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test("Spark's functions work in changes of rows, views, macros and derived tables", async () => {
  const t = testLake();
  await t.lake
    .sql(`CREATE TABLE t AS SELECT '01/31/2024' AS day, '{"n": 1}' AS doc, [1, 2] AS items, NULL::INT AS n;
    CREATE MACRO month_of(x) AS date_format(to_date(x, 'MM/dd/yyyy'), 'yyyy-MM');
    CREATE VIEW gold.v AS SELECT date_format(to_date(day, 'MM/dd/yyyy'), 'MMM') AS name, month_of(day) AS month FROM t;
    UPDATE t SET n = nvl(n, size(items)) WHERE get_json_object(doc, '$.n') = '1';
    CREATE STREAMING TABLE s AS SELECT explode(items) AS item FROM STREAM(t);
    CREATE MATERIALIZED VIEW counts AS SELECT month_of(day) AS month, nvl(sum(n), 0) AS n FROM t GROUP BY ALL;
    CREATE MATERIALIZED VIEW lists AS SELECT sort_array(collect_list(n)) AS ns, count(*) AS c FROM t;
    INSERT INTO t VALUES (from_unixtime(1704067200, 'MM/dd/yyyy'), NULL, [3], datediff('2024-01-08', '2024-01-01'));
    REFRESH s; REFRESH counts; REFRESH lists`);
  expect(await t.rows('SELECT DISTINCT * FROM gold.v')).toEqual([{ name: 'Jan', month: '2024-01' }]);
  expect(await t.column('FROM s ORDER BY item')).toEqual([1, 2, 3]);
  expect(await t.rows('FROM counts')).toEqual([{ month: '2024-01', n: 9 }]);
  expect(await t.column('FROM lists')).toEqual([[2, 7]]);
  await expect(
    t.lake.sql('CREATE STREAMING TABLE bad AS SELECT collect_set(n) AS ns FROM STREAM(t)'),
  ).rejects.toThrow('an aggregate');
});

test("a name that DuckDB has keeps its meaning, and the lake's own macro comes before Spark's function", async () => {
  const t = testLake();
  expect(
    await t.rows(`SELECT datediff('day', DATE '2024-01-01', DATE '2024-01-03') AS a, datediff(DATE '2024-01-01', '2024-01-03') AS b,
      to_timestamp(1.5) AS c, to_timestamp('60') AS d, to_timestamp('2024-01-01') AS e, concat('a', NULL) AS f`),
  ).toEqual([
    {
      a: 2,
      b: -2,
      c: '1970-01-01T00:00:01.5Z',
      d: '1970-01-01T00:01:00Z',
      e: '2024-01-01T00:00:00Z',
      f: 'a',
    },
  ]);
  expect(await t.column('CREATE MACRO size(x) AS 7; SELECT size([1])')).toEqual([7]);
});

test('files are skipped by a date that a pattern gives, which may be a parameter', async () => {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t AS SELECT DATE '2024-01-01' AS day; INSERT INTO t VALUES ('2024-02-01')");
  const { rows, stats } = await t.lake.sql("FROM t WHERE day = to_date('01.02.2024', ?)", {
    params: ['dd.MM.yyyy'],
  });
  expect([rows, stats]).toMatchObject([[{ day: '2024-02-01' }], { filesSkipped: 1 }]);
});

test("what cannot be exact is refused, with DuckDB's spelling", async () => {
  const t = testLake();
  for (const [expression, spelling] of Object.entries({
    "date_format(now(), 'YYYY-ww')": 'strftime',
    "date_format(now(), 'yyyy' || '')": 'strftime',
    "to_date('1/2/24', 'M/d/yy')": 'strptime',
    "to_date('2024-1-5', 'yyyy-MM-dd')": 'strptime',
    "to_date('2024/01/05')": 'CAST',
    "to_timestamp('2024-01-05 24:00:00')": 'CAST',
    "get_json_object('[1]', '$[*]')": '->>',
    "get_json_object('[1e10]', '$[0]')": '->>',
    "get_json_object('[1] and more', '$[0]')": '->>',
    "get_json_object('{''a'': 1}', '$.a')": '->>',
    'explode([1]), explode([2])': 'unnest',
    'collect_list(DISTINCT 1)': 'list(x)',
    'collect_list(1) FILTER (WHERE true)': 'list(x)',
    "substring_index('aaa', 'aa', 1)": 'split_part',
    "rlike('a', '(?=a)')": 'regexp_matches',
    'array(1, 2)': '[1, 2]',
    'item FROM t LATERAL VIEW explode(items) x AS item': 'FROM t, explode(items)',
    'percentile_approx(1, 0.5)': 'approx_quantile',
  }))
    await expect(t.lake.sql(`SELECT ${expression}`), expression).rejects.toThrow(spelling);
});
