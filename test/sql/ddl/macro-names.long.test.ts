import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test("a view is rebuilt when a macro that hid Spark's function is dropped", async () => {
  const { lake, column } = testLake();
  await lake.sql(`
    CREATE TABLE t AS SELECT 1 AS n; CREATE MACRO nvl(a, b) AS 1000;
    CREATE MATERIALIZED VIEW m AS SELECT sum(nvl(n, 0))::INT AS total FROM t;
    DROP MACRO nvl`);
  expect(await column('FROM m')).toEqual([1]);
  await lake.sql('INSERT INTO t VALUES (2); REFRESH m');
  expect(await column('FROM m')).toEqual([3]);
});

test('a view adds new rows to what the replaced macro gives for the old ones', async () => {
  const { lake, column } = testLake();
  await lake.sql(`
    CREATE TABLE t AS SELECT 1 AS n; CREATE MACRO f(x) AS x;
    CREATE MATERIALIZED VIEW m AS SELECT sum(f(n))::INT AS total FROM t;
    CREATE OR REPLACE MACRO f(x) AS x * 100; INSERT INTO t VALUES (2); REFRESH m`);
  expect(await column('FROM m')).toEqual([300]);
});

test("under USE, x.f() never calls main's macro in place of the schema's own", async () => {
  const { lake, column } = testLake();
  await lake.sql('CREATE MACRO f(x) AS 1; CREATE MACRO a.f(x) AS 2; CREATE MACRO g(x) AS 3');
  for (const call of ['n.f()', '(n + 1).f()'])
    await expect(lake.sql(`USE a; SELECT ${call} FROM range(1) AS r(n)`)).rejects.toThrow('Write f(x)');
  expect(await column('USE a; SELECT [main.f(n), a.f(n), f(n), n.g()] FROM range(1) AS r(n)')).toEqual([
    [1, 2, 2, 3],
  ]);
});
