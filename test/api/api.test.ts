import { gzipSync } from 'node:zlib';
import { tableFromIPC } from 'apache-arrow';
import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { localGuard } from '../../lib/api/local-guard.ts';
import { testLake } from '../support/lake.ts';

function testApi(token?: string, setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  const errors: unknown[] = [];
  const app = createApp(t.lake, { guard: localGuard(token), onError: (error) => errors.push(error) });
  const send = async (path: string, body?: string | Uint8Array, headers: Record<string, string> = {}) =>
    app.request(path, {
      method: body === undefined ? 'GET' : 'POST',
      body,
      headers: { host: 'localhost:4800', ...headers },
    });
  const json = async (...args: Parameters<typeof send>): Promise<any> => (await send(...args)).json();
  return { ...t, app, send, json, errors };
}

test('a body in any format writes, and reads go to any version', async () => {
  const { json } = testApi();
  expect(await json('/v1/tables/t/rows', 'id,name\n1,a\n')).toEqual({ version: 0, rows: 1 });
  await json('/v1/tables/t/rows', gzipSync('[{"id":2},{"id":3}]'), { 'content-type': 'application/json' });
  expect(await json('/v1/tables/main.t/rows?mode=overwrite', '{"id":4}')).toEqual({ version: 2, rows: 1 });
  expect(await json('/v1/tables/t/rows?version=1&columns=id&where=id>1&limit=1')).toEqual({
    columns: [{ name: 'id', type: 'long' }],
    rows: [{ id: 2 }],
  });
  const history = (await json('/v1/tables/t/history')).rows;
  expect((await json(`/v1/tables/t/rows?timestamp=${history[2].timestamp}`)).rows).toEqual([
    { id: 1, name: 'a' },
  ]);
  expect(await json('/v1/tables/t')).toMatchObject({
    version: 2,
    numRecords: 1,
    columns: [{ name: 'id' }, { name: 'name' }],
  });
});

test('Accept chooses the format', async () => {
  const { send, json } = testApi();
  const query = (accept: string) =>
    send('/v1/query', '{"sql":"SELECT ? AS n","params":[9007199254740993]}', { accept });
  expect(await (await query('application/x-ndjson')).text()).toBe('{"n":9007199254740993}\n');
  expect(await (await query('text/html, text/csv;q=0.5')).text()).toBe('n\n9007199254740993\n');
  expect(
    tableFromIPC(await (await query('application/vnd.apache.arrow.stream')).arrayBuffer()).get(0)?.n,
  ).toBe(9007199254740993n);
  expect(
    await json(
      '/v1/tables/t/rows',
      new Uint8Array(await (await query('application/vnd.apache.parquet')).arrayBuffer()),
    ),
  ).toMatchObject({ rows: 1 });
});

test('the catalog is searched, and receipts are filtered', async () => {
  const { json, dropAll, lake } = testApi();
  await lake.sql("CREATE TABLE bronze.u (id INT COMMENT 'Customer number')");
  await dropAll({ 't/a.csv': 'id\n1\n', 't/b.csv': 'id\nx\n', 'v/a.pdf': '' });
  expect((await json('/v1/tables?q=customer')).rows).toMatchObject([{ schema: 'bronze', name: 'u' }]);
  expect((await json('/v1/tables/t/loads?status=rejected')).rows).toMatchObject([{ file: 't/b.csv' }]);
  expect((await json('/v1/tables/t/loads?file=a.csv')).rows).toMatchObject([{ status: 'committed' }]);
  expect((await json('/v1/tables/v/loads')).rows).toMatchObject([{ status: 'rejected' }]);
});

test.each([
  ['/v1/tables/t/rows', '{"id":1}', '{"id":2}'],
  ['/v1/sql', '{"sql":"INSERT INTO t VALUES (1)"}', '{"sql":"CREATE TABLE u (id INT)"}'],
])('%s honours Idempotency-Key, also in a race', async (path, body, other) => {
  const { json, lake, column } = testApi();
  await lake.sql('CREATE TABLE t (id INT)');
  const key = { 'idempotency-key': 'batch 7' };
  const answers = await Promise.all([1, 2, 3, 4].map(() => json(path, body, key)));
  await lake.sql('INSERT INTO t VALUES (5)');
  for (const answer of answers) expect(answer).toEqual(await json(path, body, key));
  expect(await json(path, other, key)).toMatchObject({ status: 422, code: 'key_reused' });
  expect(await column('SELECT id FROM t')).toEqual([1, 5]);
});

test('errors are problem+json with a stable code', async () => {
  const { send, lake, errors } = testApi(undefined, { limits: { fileBytes: 1000 } });
  await lake.sql('CREATE TABLE t (id INT)');
  const cases: [string, string | undefined, number, string][] = [
    ['/v1/nope', undefined, 404, 'not_found'],
    ['/v1/tables/nope/rows', undefined, 404, 'table_not_found'],
    ['/v1/tables/nope/loads', undefined, 404, 'table_not_found'],
    ['/v1/tables/t/rows?version=7', undefined, 404, 'version_not_found'],
    ['/v1/tables/t/rows?verison=0', undefined, 400, 'invalid_argument'],
    ['/v1/tables/t/rows?limit=-1', undefined, 400, 'invalid_argument'],
    ['/v1/tables/t/rows?columns=id" FROM x --', undefined, 400, 'query_failed'],
    ['/v1/tables/..%2F..%2Fx/rows', '{"id":1}', 400, 'invalid_name'],
    ['/v1/tables/t/rows', '{"id":"x"}', 422, 'type_mismatch'],
    ['/v1/tables/t/rows', '{"id":1,"x":2}', 422, 'column_mismatch'],
    ['/v1/tables/t/rows?mode=overwrite', '', 422, 'bad_file'],
    ['/v1/tables/t/rows', ' '.repeat(2000), 413, 'limit_exceeded'],
    ['/v1/query', 'SELECT 1', 400, 'invalid_argument'],
    ['/v1/query', '{"sql":"SELECT 1; DROP TABLE t"}', 400, 'forbidden_sql'],
    ['/v1/sql', '{"sql":"CREATE TABLE t (id INT)"}', 409, 'table_exists'],
  ];
  for (const [path, body, status, code] of cases) {
    const response = await send(path, body);
    expect(
      [response.status, response.headers.get('content-type'), await response.json()],
      path,
    ).toMatchObject([status, 'application/problem+json', { status, code }]);
  }
  expect(errors).toEqual([]);
});

test.each([
  [{ host: 'rebound.example:4800' }, 403],
  [{ host: 'localhost.example' }, 403],
  [{ origin: 'https://page.example' }, 403],
  [{ origin: 'http://localhost:3000' }, 403],
  [{ origin: 'null' }, 403],
  [{ 'sec-fetch-site': 'cross-site' }, 403],
  [{ origin: 'http://localhost:4800', 'sec-fetch-site': 'same-origin' }, 200],
  [{ host: '[::1]:4800' }, 200],
])('a request with %j gets %i', async (headers, status) => {
  expect((await testApi().send('/v1/sql', '{"sql":"SHOW TABLES"}', headers)).status).toBe(status);
});

test('with a token, every request needs it', async () => {
  const { send } = testApi('a-long-enough-secret');
  const statusWith = async (authorization: string) =>
    (await send('/v1/tables', undefined, { host: 'lake.example', authorization })).status;
  expect([
    await statusWith(''),
    await statusWith('Bearer wrong'),
    await statusWith('Bearer a-long-enough-secret'),
  ]).toEqual([401, 401, 200]);
});

test('the OpenAPI document describes the routes that answer', async () => {
  const { json, send, lake, errors } = testApi();
  await lake.sql('CREATE TABLE t (id INT)');
  const { paths } = await json('/v1/openapi.json');
  expect(paths['/v1/tables/{table}/rows'].get.parameters.map(({ name }: any) => name)).toEqual([
    'table',
    'columns',
    'where',
    'limit',
    'version',
    'timestamp',
    'versions',
  ]);
  for (const path of Object.keys(paths).filter((one) => !one.includes('{id}') && paths[one].get)) {
    const { status } = await send(path.replace('{table}', 't').replace(/destination$/, '$&?file=a'));
    // A 500 shows nothing of its cause to the caller.
    expect({ status, errors }, path).toEqual({ status: 200, errors: [] });
  }
});

test('an upload URL of a local lake takes one file into landing', async () => {
  const { json, app, lake, column } = testApi();
  const { url, method, file } = await json('/v1/tables/t/uploads?name=2026/a%20b.csv', '');
  const put = async (body: string) =>
    (await app.request(url, { method, body, headers: { host: 'localhost' } })).status;
  expect([file, await put('id\n1\n'), await put('id\n1\n'), await put('id\n2\n')]).toEqual([
    't/2026/a b.csv',
    200,
    200,
    200,
  ]);
  expect((await lake.files.sweep()).receipts).toMatchObject([{ status: 'rejected', code: 'changed_file' }]);
  expect(await column('SELECT id FROM t')).toEqual([1]);
  for (const name of ['../a.csv', '_a.csv'])
    expect(await json(`/v1/tables/t/uploads?name=${name}`, '')).toMatchObject({ code: 'invalid_name' });
});

test('an upload may be larger than one process loads whole, up to the limit on files', async () => {
  const { json, app } = testApi(undefined, { limits: { wholeFileBytes: 10, fileBytes: 100 } });
  const { url, method } = await json('/v1/tables/t/uploads?name=a.csv', '');
  const put = async (bytes: number) =>
    (await app.request(url, { method, body: 'x'.repeat(bytes), headers: { host: 'localhost' } })).status;
  expect([await put(100), await put(101)]).toEqual([200, 413]);
});

test('the change feed says which version to go on from', async () => {
  const { json, send, lake } = testApi();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS id; INSERT INTO t VALUES (2)');
  expect(await json('/v1/tables/t/changes?to=0')).toMatchObject({
    next: 1,
    rows: [{ id: 1, _change_type: 'insert', _commit_version: 0 }],
  });
  expect(await json('/v1/tables/t/changes?from=2')).toMatchObject({ next: 2, rows: [] });
  expect(
    (await send('/v1/tables/t/changes?from=1', undefined, { accept: 'text/csv' })).headers.get(
      'silt-next-version',
    ),
  ).toBe('2');
});

test('rows are upserted by a key, once for each Idempotency-Key', async () => {
  const { json } = testApi();
  const upsert = (body: string, headers = {}) =>
    json('/v1/tables/t/rows?mode=upsert&key=id,part', body, headers);
  expect(await upsert('id,part,v\n1,,a\n2,,a\n', { 'idempotency-key': 'k' })).toEqual({
    version: 0,
    rows: 2,
  });
  expect(await upsert('{"id":1,"part":null,"v":"b"}')).toEqual({ version: 1, rows: 1 });
  expect(await upsert('id,part,v\n1,,a\n2,,a\n', { 'idempotency-key': 'k' })).toEqual({
    version: 0,
    rows: 2,
  });
  expect((await json('/v1/tables/t/rows?where=id=1')).rows).toEqual([{ id: 1, part: null, v: 'b' }]);
  expect(await upsert('id,v\n1,c\n')).toMatchObject({ code: 'column_mismatch' });
  for (const query of ['key=id', 'mode=upsert'])
    expect(await json(`/v1/tables/t/rows?${query}`, 'id\n1\n')).toMatchObject({ status: 400 });
});

test('a file is unloaded', async () => {
  const { json, dropAll, data } = testApi();
  await dropAll({ 't/a b.csv': 'id\n1\n', 't/c.csv': 'id\n2\n' });
  expect(await json('/v1/tables/t/unload?file=a%20b.csv', '')).toMatchObject({
    version: 1,
    rows: 1,
    receipts: [{ status: 'removed' }],
  });
  expect([await data(), await json('/v1/tables/t/unload?file=d.csv', '')]).toMatchObject([
    [{ id: 2 }],
    { status: 404 },
  ]);
});
