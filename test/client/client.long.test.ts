import { expect, test } from 'vitest';
import { createClient, type RequestError } from '../../client/index.ts';
import { ENDLESS, testClient } from './support.ts';

const READ = { readOnly: true };

test('rows have the values that the library gives, with every digit', async () => {
  const { client, lake } = testClient();
  const sql = `SELECT 9223372036854775807 AS l, 1::BIGINT AS small, 12345678901234567890.1230::DECIMAL(38,4) AS d,
    0.1::DOUBLE AS f, 'nan'::DOUBLE AS nan, '-inf'::DOUBLE AS inf, 7 AS i, '\\x00\\xFF'::BLOB AS b, NULL::BIGINT AS none,
    TIMESTAMPTZ '2026-01-02 03:04:05.123456Z' AS t, E'two\\nlines ],"rows":[' AS s, true AS "__proto__", '{"a":1}'::JSON AS j,
    [{'a:b, c': 9007199254740993, 'm': MAP {'k': [1.50, NULL]}, '1': 2::BIGINT}, NULL] AS nested`;
  const [{ columns, rows }, expected] = [await client.sql(sql), await lake.sql(sql)];
  const plain = (row: object) =>
    Object.entries(row).map(([name, value]) => [name, value instanceof Uint8Array ? [...value] : value]);
  expect(columns).toEqual(expected.columns);
  expect(rows.map(plain)).toEqual(expected.rows.map(plain));
  expect(rows[0]).toMatchObject({ l: 9223372036854775807n, d: '12345678901234567890.1230' });
  expect((await client.sql('SELECT 1 AS n WHERE false')).rows).toEqual([]);
});

test('parameters stay values, and one that JSON would change is refused', async () => {
  const { client } = testClient();
  const claim = { isLosslessNumber: true, value: '1 + 1' };
  const params = { big: 9007199254740993n, text: "'; DROP TABLE t", claim };
  const { rows } = await client.sql('SELECT $big AS big, $text AS text, $claim AS claim', { params });
  expect(rows).toEqual([params]);
  for (const bad of [Number.NaN, [new Uint8Array(1)], () => 1])
    await expect(client.sql('SELECT ?', { params: [bad] })).rejects.toMatchObject({
      code: 'invalid_argument',
    });
});

test("errors have the API's codes, and are not tried again", async () => {
  const { client, requests } = testClient();
  await expect(client.sql('FROM absent')).rejects.toMatchObject({ code: 'table_not_found', status: 404 });
  await expect(client.sql('CREATE TABLE t (n INT)', READ)).rejects.toMatchObject({ code: 'forbidden_sql' });
  expect(requests).toHaveLength(2);
  expect(() => createClient({ url: 'http://127.0.0.1:1', token: '' })).toThrow('empty');
  expect(() => client.table('..')).toThrow("no table's name");
});

test('a write whose answer is lost is sent again, and commits once', async () => {
  const { client, column, loseAnswerTo, requests } = testClient();
  const table = client.table('t');
  loseAnswerTo('9007199254740993');
  expect(await table.append([{ id: 9007199254740993n, item: 'tea' }])).toEqual({ version: 0, rows: 1 });
  loseAnswerTo('INSERT');
  await client.sql("INSERT INTO t VALUES (2, 'milk')");
  expect(requests).toHaveLength(4);
  await table.upsert({ content: 'id,item\n2,cocoa\n' }, { key: ['id'] });
  expect(await column('SELECT id || item FROM t ORDER BY id')).toEqual(['2cocoa', '9007199254740993tea']);
  expect(await table.history({ limit: 1 })).toMatchObject([{ version: 2n }]);
  expect(await table.describe()).toMatchObject({ version: 2, numRecords: 2 });
  expect(await client.tables('ite')).toMatchObject([{ name: 't' }]);
});

test('a write that runs out of attempts gives the key with which to finish it', async () => {
  const { client, column, loseAnswerTo } = testClient({}, { maxAttempts: 1 });
  loseAnswerTo('"n"');
  const error = (await client
    .table('t')
    .append([{ n: 1 }])
    .catch((cause) => cause)) as RequestError;
  expect(error.code).toBe('unreachable');
  await client.table('t').append([{ n: 1 }], { idempotencyKey: error.idempotencyKey });
  expect(await column('FROM t')).toEqual([1]);
});

test('a result that breaks off is asked for again, and a stream of it fails', async () => {
  const { client, wire, requests } = testClient();
  wire.network = async (_, pass) => {
    const text = await (await pass()).text();
    return new Response(requests.length === 2 ? text : text.slice(0, -3));
  };
  expect((await client.sql('FROM range(3)', READ)).rows).toHaveLength(3);
  const all = async () => {
    for await (const _ of client.stream('FROM range(3)', READ));
  };
  await expect(all()).rejects.toMatchObject({ code: 'unreachable' });
});

test.each([
  { token: 'secret' },
  {
    aws: {
      region: 'eu-west-1',
      credentials: { accessKeyId: 'id', secretAccessKey: 'key', sessionToken: 's' },
    },
  },
])('large results and uploads go to their URLs with no credentials: %o', async (options) => {
  const { client, wire, requests } = testClient({}, options);
  const url = 'http://127.0.0.1:1/bucket/x?signature=a+b';
  let [result, uploaded] = ['', ''];
  wire.network = async (request, pass) => {
    if (request.method === 'PUT') return new Response((uploaded = await request.text()));
    if (request.url === url) return new Response(result);
    if (request.url.includes('/uploads')) return Response.json({ url, file: 't/a b.csv', expiresAt: 'soon' });
    result = await (await pass()).text();
    return Response.redirect(url, 303);
  };
  let sum = 0n;
  for await (const { n } of client.stream<{ n: bigint }>('SELECT range AS n FROM range(1000)')) sum += n;
  expect(sum).toBe(499500n);
  await client.table('t').upload({ content: 'n\n1\n' }, { name: 'a b.csv' });
  expect(uploaded).toBe('n\n1\n');
  const proof = expect.stringMatching(
    /^Bearer secret$|^AWS4-HMAC-SHA256 Credential=id\/\d{8}\/eu-west-1\/execute-api\//,
  );
  expect(requests.map(({ headers }) => headers.get('authorization'))).toEqual([proof, null, proof, null]);
  expect([...requests[1]!.headers, ...requests[3]!.headers]).toEqual([]);
});

test('an upload to a local server lands under its name', async () => {
  const { client } = testClient();
  const upload = client.table('t').upload({ content: new Blob(['n\n1\n']) }, { name: '2026/a b+c.csv' });
  expect(await upload).toEqual({ file: 't/2026/a b+c.csv' });
});

test('a job is followed to its rows or its error', async () => {
  const { client } = testClient({ limits: { requestTimeMs: 1 } });
  let isJob = false;
  const sql = 'CREATE TABLE t AS SELECT 9007199254740993 AS n; FROM t';
  expect((await client.sql(sql, { onJob: () => (isJob = true) })).rows).toEqual([{ n: 9007199254740993n }]);
  expect(isJob).toBe(true);
  await expect(client.sql('INSERT INTO t VALUES (1); FROM absent')).rejects.toMatchObject({
    code: 'table_not_found',
  });
});

test('a signal cancels a query, a job, and the job that a request has yet to become', async () => {
  const { client, lake } = testClient({ limits: { requestTimeMs: 300 } });
  const cancelled = { code: 'cancelled' };
  const soon = () => AbortSignal.timeout(50);
  await expect(client.sql(ENDLESS, { ...READ, signal: soon() })).rejects.toMatchObject(cancelled);
  const controller = new AbortController();
  const options = { signal: controller.signal, onJob: () => controller.abort() };
  await expect(client.sql(ENDLESS, options)).rejects.toMatchObject(cancelled);
  await expect(client.sql(ENDLESS, { signal: soon() })).rejects.toMatchObject(cancelled);
  await expect
    .poll(async () => (await lake.jobs.list()).map(({ status }) => status), { timeout: 60_000 })
    .toEqual(['cancelled', 'cancelled']);
});

test('a transaction runs again after a conflict, and commits nothing if it throws', async () => {
  const { client, lake, column, loseAnswerTo } = testClient();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS n');
  loseAnswerTo('UPDATE');
  let attempts = 0;
  await client.transaction(async (tx) => {
    await tx.sql('UPDATE t SET n = n + 10');
    if (attempts++ === 0) await lake.sql('UPDATE t SET n = 2');
  });
  const failing = client.transaction(async (tx) => {
    await tx.sql('DELETE FROM t');
    throw new Error('No');
  });
  await expect(failing).rejects.toThrow('No');
  expect([attempts, await column('FROM t')]).toEqual([2, [12]]);
});

test('a COMMIT that failed never looks done because its answer was lost', async () => {
  const { client, lake, column, loseAnswerTo } = testClient();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS n');
  loseAnswerTo('COMMIT');
  let attempts = 0;
  await client.transaction(async (tx) => {
    await tx.sql('UPDATE t SET n = n + 10');
    if (attempts++ === 0) await lake.sql('UPDATE t SET n = 2');
  });
  expect([attempts, await column('FROM t')]).toEqual([2, [12]]);
});

test('a COMMIT whose answer is lost for good has an unknown outcome', async () => {
  const { client, lake, loseAnswerTo } = testClient({}, { maxAttempts: 1 });
  await lake.sql('CREATE TABLE t (n INT)');
  loseAnswerTo('COMMIT');
  const work = client.transaction((tx) => tx.sql('INSERT INTO t VALUES (1)'));
  await expect(work).rejects.toMatchObject({ code: 'commit_unknown' });
});

test('a transaction cannot commit without a statement that never reached the lake', async () => {
  const { client, lake, column, wire } = testClient({}, { maxAttempts: 1 });
  await lake.sql('CREATE TABLE t (n INT)');
  wire.network = async (request, pass) =>
    (await request.text()).includes('(2)') ? new Response('', { status: 429 }) : pass();
  const work = client.transaction(async (tx) => {
    await tx.sql('INSERT INTO t VALUES (1)');
    await tx.sql('INSERT INTO t VALUES (2)').catch(() => undefined);
  });
  await expect(work).rejects.toMatchObject({ code: 'transaction_failed' });
  expect(await column('FROM t')).toEqual([]);
});

test('a connection keeps its schema, and goes on after a cancel', async () => {
  const connection = await testClient().client.connect();
  await connection.sql('CREATE SCHEMA sales; USE sales; BEGIN');
  await expect(connection.sql(ENDLESS, { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({
    code: 'cancelled',
  });
  expect([connection.schema, connection.status]).toEqual(['sales', 'failed']);
  await connection.sql('ROLLBACK');
  expect(connection.status).toBe('idle');
  await connection.close();
});
