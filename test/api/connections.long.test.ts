import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { toArray } from '../../lib/base/collections.ts';
import { agingLake } from '../support/aging.ts';
import { intercepted, isLogEntry } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

/** Two servers on one bucket take turns at the requests, as Lambda's instances may. */
async function connected(
  intercept: Parameters<typeof intercepted>[1] = (_method, _key, carryOut) => carryOut(),
) {
  const made = agingLake();
  const other = testLake({ store: intercepted(made.store, intercept), runtime: made.runtime });
  const apps = [made, other].map(({ lake }) =>
    createApp(lake, { callerOf: ({ req }) => req.header('caller') ?? 'ada', onError: () => undefined }),
  );
  let turn = 0;
  const post = async (path: string, body?: object, headers: Record<string, string> = {}) => {
    const app = apps[Number(headers.server ?? turn++ % 2)]!;
    const response = await app.request(path, { method: 'POST', headers, body: JSON.stringify(body) });
    const [transaction, schema] = ['silt-transaction', 'silt-schema'].map((name) =>
      response.headers.get(name),
    );
    return { ...((await response.json()) as any), http: response.status, transaction, schema };
  };
  await made.lake.sql('CREATE TABLE s.t AS SELECT 1 AS n');
  const { id } = await post('/v1/connections');
  const sql = (text: string, headers?: Record<string, string>, path = '/v1/sql') =>
    post(path, { sql: text, connection: id }, headers);
  return { ...made, id, post, sql, values: () => made.column('FROM s.t ORDER BY n') };
}

test('a schema, temporary names and a transaction last from request to request, on any server', async () => {
  const { sql, post, id, values, store, rows } = await connected();
  expect(await sql('USE s')).toMatchObject({ transaction: 'idle', schema: 's' });
  await sql('INSERT INTO t VALUES (2)');
  await sql('CREATE TEMP TABLE more AS SELECT n + 2 AS n FROM t');
  await sql('BEGIN');
  await sql('INSERT INTO t FROM more');
  await sql('DELETE FROM t WHERE n IN (1, 3)');
  expect(await sql('FROM t ORDER BY n', {}, '/v1/query')).toMatchObject({
    rows: [{ n: 2 }, { n: 4 }],
    transaction: 'open',
  });
  expect(await values()).toEqual([1, 2]);
  expect(await sql('COMMIT')).toMatchObject({ rows: [{ version: 2 }], transaction: 'idle' });
  expect(await values()).toEqual([2, 4]);
  expect((await rows('DESCRIBE HISTORY s.t'))[0]).toMatchObject({
    operation: 'TRANSACTION',
    userName: 'ada',
  });
  await post(`/v1/connections/${id}/close`);
  expect(await sql('SELECT 1')).toMatchObject({ http: 404, code: 'connection_not_found' });
  for (const prefix of ['connections/', 'tables/.silt/temporary/'])
    expect(await toArray(store.list(prefix))).toEqual([]);
});

test('an error tells the status of the transaction, and a conflict has a code of its own', async () => {
  const { sql, lake, values } = await connected();
  await sql('BEGIN; DELETE FROM s.t');
  expect(await sql('COMMIT', {}, '/v1/query')).toMatchObject({
    code: 'forbidden_sql',
    transaction: 'failed',
  });
  expect(await sql('SELECT 1')).toMatchObject({
    http: 409,
    code: 'transaction_failed',
    transaction: 'failed',
  });
  await sql('ROLLBACK; BEGIN; DELETE FROM s.t');
  await lake.sql('INSERT INTO s.t VALUES (2)');
  expect(await sql('COMMIT')).toMatchObject({
    http: 409,
    code: 'serialization_failure',
    transaction: 'idle',
  });
  expect(await values()).toEqual([1, 2]);
});

test('a request that is repeated with its key does nothing twice, in a transaction or after it', async () => {
  const { sql, values } = await connected();
  const keyed = (text: string) => sql(text, { 'idempotency-key': text });
  for (const text of ['BEGIN', 'INSERT INTO s.t VALUES (2)', 'COMMIT'])
    expect(await keyed(text)).toEqual(await keyed(text));
  await keyed('INSERT INTO s.t VALUES (2)');
  expect(await values()).toEqual([1, 2]);
});

test.each(['COMMIT', 'INSERT INTO s.t VALUES (3); COMMIT'])(
  'a repeat of %s fails as the first try did, until the transaction is run again',
  async (text) => {
    const { sql, lake, values } = await connected();
    const commit = () => sql(text, { 'idempotency-key': 'commit' });
    await sql('BEGIN; DELETE FROM s.t');
    await lake.sql('INSERT INTO s.t VALUES (2)');
    const first = await commit();
    expect(first).toMatchObject({ code: 'serialization_failure', transaction: 'idle' });
    expect(await commit()).toEqual(first);
    expect(await values()).toEqual([1, 2]);
    await sql('BEGIN; DELETE FROM s.t');
    expect(await commit()).toMatchObject({ rows: [{ version: 2 }] });
    expect(await commit()).toMatchObject({ rows: [{ version: 2 }] });
    expect(await values()).toEqual(text === 'COMMIT' ? [] : [3]);
  },
);

test('the COMMIT of a failed transaction fails however often it is repeated', async () => {
  const { sql } = await connected();
  await sql('BEGIN; DELETE FROM s.t; FROM nothing');
  for (const _ of [1, 2])
    expect(await sql('COMMIT', { 'idempotency-key': 'commit' })).toMatchObject({
      code: 'transaction_failed',
    });
});

test('a connection stores no value of a row, since no purge would find it', async () => {
  const { sql, lake, store } = await connected();
  await lake.sql(`CREATE TABLE people AS SELECT 'ann@example.com' AS email;
    CREATE TEST nobody ON people AS FROM people`);
  const tested = await sql('RUN TESTS', { 'idempotency-key': 'tests' });
  expect(JSON.stringify(tested)).toContain('ann@example.com');
  expect(await sql('RUN TESTS', { 'idempotency-key': 'tests' })).toEqual(tested);
  expect((await sql('BEGIN; SELECT email::INT FROM people')).detail).toContain('ann@example.com');
  const [record] = await toArray(store.list('connections/'));
  expect((await store.get(record!.key))!.bytes.toString()).not.toContain('ann@example.com');
  expect((await sql('SELECT 1')).detail).toBe(
    'The transaction has failed. A statement ended in query_failed. End it with ROLLBACK.',
  );
});

test('a connection is only for its caller, and expires', async () => {
  const { sql, post, id, pass, lake, store } = await connected();
  expect(await sql('SELECT 1', { caller: 'eve' })).toMatchObject({ http: 404 });
  expect(await post(`/v1/connections/${id}/close`, {}, { caller: 'eve' })).toMatchObject({ http: 404 });
  expect(await sql('SELECT 1')).toMatchObject({ http: 200 });
  pass(1.1);
  expect(await sql('SELECT 1')).toMatchObject({ http: 404 });
  await lake.maintenance.run('s.t');
  expect(await toArray(store.list('connections/'))).toEqual([]);
});

test('a connection takes one request at a time, and another can cancel it', async () => {
  const { sql, post, id, store } = await connected();
  const running = sql('SELECT sum(hash(range)) FROM range(1_000_000_000_000)');
  const record = async () =>
    (await store.get((await toArray(store.list('connections/')))[0]!.key))!.bytes.toString();
  await expect.poll(record).toContain('holder');
  expect(await sql('SELECT 1')).toMatchObject({ code: 'connection_busy' });
  await post(`/v1/connections/${id}/cancel`);
  expect(await running).toMatchObject({ code: 'cancelled' });
  expect(await sql('SELECT 1 AS n')).toMatchObject({ rows: [{ n: 1 }] });
});

test('a COMMIT whose server died is neither repeated nor stripped of its files', async () => {
  let isDead = false;
  const { sql, pass, values, post, id } = await connected(async (method, key, carryOut) => {
    if (isDead) throw new Error('The server is gone.');
    isDead = isLogEntry(method, key);
    return carryOut();
  });
  await sql('BEGIN; INSERT INTO s.t VALUES (2)');
  expect(await sql('COMMIT', { server: '1' })).toMatchObject({ http: 500 });
  pass(0.01);
  expect(await sql('COMMIT', { server: '0' })).toMatchObject({
    detail: expect.stringContaining('broke off'),
  });
  await post(`/v1/connections/${id}/close`, {}, { server: '0' });
  expect(await values()).toEqual([1, 2]);
});
