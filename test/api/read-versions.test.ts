import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { testLake } from '../support/lake.ts';

async function setUp() {
  const { lake } = testLake();
  const app = createApp(lake, { onError: (error) => expect.unreachable(String(error)) });
  const query = async (sql: string, versions?: object): Promise<any> =>
    (await app.request('/v1/query', { method: 'POST', body: JSON.stringify({ sql, versions }) })).json();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS n; CREATE VIEW v AS FROM t');
  return { lake, query };
}

test('a query reads the same rows again by the versions in its answer, through views and feeds too', async () => {
  const { lake, query } = await setUp();
  const sql = "FROM t UNION ALL FROM v UNION ALL SELECT n FROM table_changes('t', 0)";
  const first = await query(sql, {});
  expect(first.versions).toMatchObject({ 'main.t': { version: 0 }, 'main.v': {} });
  await lake.sql('INSERT INTO t VALUES (2)');
  expect(await query(sql, first.versions)).toEqual(first);
  expect((await query(sql, {})).rows).toHaveLength(6);
  expect(await query(sql)).not.toHaveProperty('versions');
  expect(await query('FROM t; SHOW TABLES', {})).not.toHaveProperty('versions');
});

test.each([
  'CREATE OR REPLACE VIEW v AS SELECT 5 AS n',
  'DROP VIEW v; CREATE TABLE v AS SELECT 5 AS n',
  'DROP TABLE t; CREATE TABLE t AS SELECT 5 AS n',
  'PURGE FROM t WHERE n = 1',
])('after %s, the earlier versions are refused', async (change) => {
  const { lake, query } = await setUp();
  const { versions } = await query('FROM v', {});
  await lake.sql(change);
  expect(await query('FROM v', versions)).toMatchObject({ code: 'version_not_found' });
});
