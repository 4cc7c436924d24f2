import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { testLake } from '../support/lake.ts';

function testApi() {
  const t = testLake();
  const app = createApp(t.lake, { onError: expect.unreachable });
  const get = async (path: string): Promise<any> => (await app.request(path)).json();
  const post = async (path: string, body?: object): Promise<any> =>
    (await app.request(path, { method: 'POST', body: JSON.stringify(body) })).json();
  return { ...t, get, post };
}

test('a rejection shows lake-wide until a retry loads the file', async () => {
  const { get, post, dropAll, lake } = testApi();
  await dropAll({ 'zoo/a.csv': 'id\n1\n' });
  await dropAll({ 'days/a.csv': 'day\n03/04/2026\n' });
  expect((await get('/v1/loads')).rows).toMatchObject([{ file: 'zoo/a.csv' }, { status: 'rejected' }]);
  expect((await get('/v1/loads?limit=1')).rows).toMatchObject([{ file: 'days/a.csv' }]);
  expect((await get('/v1/loads?limit=0')).rows).toEqual([]);
  expect((await get('/v1/status')).rows).toMatchObject([{ kind: 'rejected_file', table: 'main.days' }]);
  await lake.sql("CREATE TABLE days TBLPROPERTIES ('silt.ingest.dateFormat' = 'DMY')");
  expect((await post('/v1/tables/days/retry')).rows).toMatchObject([{ status: 'committed', rows: 1 }]);
  expect((await post('/v1/tables/days/retry')).rows).toEqual([]);
  expect((await get('/v1/status')).rows).toEqual([]);
});

test('a destination follows the names of files, and the routes', async () => {
  const { get, lake } = testApi();
  await lake.sql("CREATE ROUTE 'acme/*' TO raw.orders");
  const tableOf = async (file: string) => (await get(`/v1/destination?file=${file}`)).table;
  expect(await Promise.all(['Sales 2026-12-01.csv', 'acme/a.csv', '---.csv'].map(tableOf))).toEqual([
    'main.sales',
    'raw.orders',
    null,
  ]);
});

test('health counts files by size, and tells of maintenance', async () => {
  const { get, lake } = testApi();
  await lake.sql(`CREATE TABLE t TBLPROPERTIES ('delta.enableDeletionVectors' = 'true') AS SELECT '' AS text FROM range(0);
    INSERT INTO t SELECT md5(range::VARCHAR) FROM range(10000); INSERT INTO t VALUES ('a'); INSERT INTO t VALUES ('b');
    DELETE FROM t WHERE text = md5('7')`);
  const { fileSizes, ...health } = await get('/v1/tables/t/health');
  expect(fileSizes.map(({ numFiles }: any) => numFiles)).toEqual([2, 1, 0, 0, 0, 0, 0]);
  expect(fileSizes[0].sizeInBytes + fileSizes[1].sizeInBytes).toBe((await get('/v1/tables/t')).sizeInBytes);
  expect(health).toMatchObject({ version: 4, numDeletedRows: 1 });
  const steps = await lake.maintenance.run('t');
  expect((await get('/v1/tables/t/health')).maintenance).toContainEqual(steps.at(-1));
});

test("the lake's lineage has every derived table and clone", async () => {
  const { get, lake } = testApi();
  await lake.sql(`CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b SHALLOW CLONE a; CREATE VIEW v AS FROM a;
    CREATE STREAMING TABLE c (CONSTRAINT big EXPECT (id > 1)) AS FROM STREAM(a)`);
  expect(await get('/v1/lineage')).toMatchObject({
    edges: [
      { from: 'main.a', to: 'main.b', kind: 'clone' },
      { from: 'main.a', to: 'main.c', kind: 'stream' },
    ],
    states: { 'main.c': { behind: [], expectations: { big: 1 } } },
  });
});

test("a query's limit keeps its first rows, in order and under their names", async () => {
  const sql = 'SELECT range AS n, -range AS n FROM range(300000) ORDER BY 1 DESC -- the end';
  expect((await testApi().post('/v1/query?limit=2', { sql })).rows).toEqual([
    { n: 299_999, n_1: -299_999 },
    { n: 299_998, n_1: -299_998 },
  ]);
});

test('a job that is dismissed stays failed, and leaves the status', async () => {
  const { get, post, lake } = testApi();
  await lake.jobs.sql('json', 'DELETE FROM absent');
  await expect
    .poll(async () => (await get('/v1/jobs')).jobs, { timeout: 30_000 })
    .toMatchObject([{ status: 'failed' }]);
  const [{ id }] = (await get('/v1/jobs')).jobs;
  expect((await get('/v1/status')).rows).toHaveLength(1);
  for (const verb of ['dismiss', 'cancel'])
    expect(await post(`/v1/jobs/${id}/${verb}`)).toMatchObject({
      status: 'failed',
      isDismissed: true,
      error: { code: 'table_not_found' },
    });
  expect((await get('/v1/status')).rows).toEqual([]);
});

test("a column's statistics are exact, or else absent", async () => {
  const { get, lake } = testApi();
  const figures = async () =>
    Object.fromEntries(
      (await get('/v1/tables/t/statistics')).columns.map(({ name, nulls, min, max, distinct }: any) => [
        name,
        [nulls, min, max, distinct],
      ]),
    );
  const unknown = [null, null, null, null];
  await lake.sql(`CREATE TABLE t (id BIGINT, note STRING, tags ARRAY<INT>, day DATE) PARTITIONED BY (day)
    TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name')`);
  expect((await figures()).id).toEqual(unknown);
  await lake.sql(`INSERT INTO t VALUES (9007199254740993, repeat('z', 99), [1], '2026-01-02'), (NULL, 'a', NULL, NULL);
    INSERT INTO t SELECT range, NULL, NULL, '2026-01-01' FROM range(-3, 97); ALTER TABLE t RENAME COLUMN id TO n`);
  expect(await figures()).toEqual({
    n: ['1', '-3', '9007199254740993', null],
    note: ['100', null, null, null],
    tags: unknown,
    day: ['1', '2026-01-01', '2026-01-02', '2'],
  });
  await lake.sql("ALTER TABLE t ADD COLUMNS (late INT); INSERT INTO t (late, day) VALUES (5, '2026-01-03')");
  expect((await figures()).late).toEqual(unknown);
  // The file's bounds still take in the row that its deletion vector hides.
  await lake.sql('DELETE FROM t WHERE n = -3');
  expect((await figures()).n).toEqual(unknown);
});

test('a script with a connection to stop it does not run on that, nor once it is closed', async () => {
  const { post, lake } = testApi();
  await lake.sql('CREATE TABLE t (n INT)');
  const { id } = await post('/v1/connections');
  const run = (sql: string, more = {}) => post('/v1/sql', { sql, stopWith: id, ...more });
  expect(await run('BEGIN; INSERT INTO t VALUES (1)')).toMatchObject({ code: 'invalid_sql' });
  expect(await run('INSERT INTO t VALUES (1)', { connection: id })).toMatchObject({
    code: 'invalid_argument',
  });
  await run('INSERT INTO t VALUES (2)');
  await post(`/v1/connections/${id}/close`);
  expect(await run('INSERT INTO t VALUES (3)')).toMatchObject({ code: 'connection_not_found' });
  expect((await lake.sql('FROM t')).rows).toEqual([{ n: 2 }]);
});
