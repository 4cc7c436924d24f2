import { execFileSync } from 'node:child_process';
import { text as textOf } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';
import copy from 'pg-copy-streams';
import { describe, expect, test } from 'vitest';
import { int32, message } from '../../cli/pg/messages.ts';
import { testLake } from '../support/lake.ts';
import { bind, execute, parse, PASSWORD, startup, SYNC } from './messages.ts';
import { local, overApi, serve } from './server.ts';

const ENDLESS = 'SELECT sum(hash(range)) AS n FROM range(100000000000000)';

async function shop() {
  const { lake } = testLake();
  await lake.sql(
    "CREATE TABLE t (id BIGINT NOT NULL, name STRING); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL)",
  );
  return lake;
}

describe.each([
  ['in a folder', local],
  ['behind its API', overApi],
])('a lake %s', (_, signInTo) => {
  test('answers each statement with its tag, and with the status of the transaction', async () => {
    const lake = await shop();
    const wire = await (await serve(signInTo(lake))).bare();
    expect(
      await wire.query("BEGIN; INSERT INTO t VALUES (4, 'd'); UPDATE t SET name = 'x' WHERE id > 2"),
    ).toEqual(['C BEGIN', 'C INSERT 0 1', 'C UPDATE 2', 'Z T']);
    expect((await lake.sql('FROM t')).rows).toHaveLength(3);
    expect(await wire.query('COMMIT; DELETE FROM t WHERE id < 4; FROM t')).toEqual([
      'C COMMIT',
      'C DELETE 3',
      'T id:20,name:25',
      'D 4|x',
      'C SELECT 1',
      'Z I',
    ]);
    expect(await wire.query('CREATE TABLE u AS FROM t; DROP TABLE u; ;')).toEqual([
      'C SELECT 1',
      'C DROP TABLE',
      'Z I',
    ]);
    expect(await wire.query('')).toEqual(['I', 'Z I']);
    // The lake never hears of this error, and must not commit all the same.
    expect(await wire.query('BEGIN; DELETE FROM t; SET nothing = 1; SELECT 1')).toEqual([
      'C BEGIN',
      'C DELETE 1',
      'E 42704',
      'Z E',
    ]);
    expect(await wire.query('SELECT 1')).toEqual(['E 25P02', 'Z E']);
    expect(await wire.query('COMMIT')).toEqual(['C ROLLBACK', 'Z I']);
    expect((await lake.sql('FROM t')).rows).toEqual([{ id: 4n, name: 'x' }]);
  });

  test('describes a statement without running it, and suspends a portal at its limit', async () => {
    const wire = await (await serve(signInTo(await shop()))).bare();
    const describeIt = message('D', 'Sq');
    expect(await wire.send(parse('', 'DELETE FROM t WHERE id = $1'), message('D', 'S'), SYNC)).toEqual([
      '1',
      't 20',
      'n',
      'Z I',
    ]);
    const sql = 'SELECT id, name FROM t WHERE id >= $1::int ORDER BY id LIMIT $2';
    expect(await wire.send(parse('q', sql), describeIt, SYNC)).toEqual([
      '1',
      't 23,20',
      'T id:20,name:25',
      'Z I',
    ]);
    const values = [Buffer.from('1'), Buffer.from('9')];
    expect(await wire.send(bind('p', 'q', values), execute('p', 2), execute('p', 2), SYNC)).toEqual([
      '2',
      'D 1|a',
      'D 2|b',
      's',
      'D 3|',
      'C SELECT 1',
      'Z I',
    ]);
    expect(await wire.send(execute('p'), parse('', 'SELECT 1'), SYNC)).toEqual(['E 34000', 'Z I']);
    await wire.query('CREATE OR REPLACE TABLE t AS SELECT 1.5 AS id, true AS name, 1 AS more');
    expect(await wire.send(parse('all', 'FROM t'), message('D', 'Sall'), SYNC)).toContain(
      'T id:1700,name:16,more:23',
    );
    await wire.query('ALTER TABLE t ADD COLUMN last INT');
    expect(await wire.send(bind('', 'all'), execute(''), SYNC)).toEqual(['2', 'E 0A000', 'Z I']);
  });

  test('cancels a running statement only for the right key', async () => {
    const server = await serve(signInTo(await shop()));
    const wire = await server.bare();
    await wire.query('BEGIN');
    let answer: string[] | undefined;
    void wire.query(ENDLESS).then((answers) => (answer = answers));
    await server.cancel([wire.key[0]!, wire.key[1]! ^ 1]);
    expect(await (await server.bare()).query('SELECT 1 AS n')).toContain('D 1');
    expect(answer).toBeUndefined();
    await expect
      .poll(() => server.cancel(wire.key).then(() => answer), { timeout: 30_000 })
      .toEqual(['E 57014', 'Z E']);
    expect(
      await wire.query(`ROLLBACK; SET search_path = nowhere, public; SET statement_timeout = '300ms'`),
    ).toEqual(['C ROLLBACK', 'C SET', 'C SET', 'Z I']);
    expect(await wire.query(ENDLESS)).toEqual(['E 57014', 'Z I']);
  });

  test('gives errors their SQLSTATE', async () => {
    const server = await serve(signInTo(await shop()));
    const [wire, other] = [await server.bare(), await server.bare()];
    for (const [sql, state] of Object.entries({
      'FROM nowhere': '42P01',
      'SELECT nothing FROM t': '42703',
      'SELECT nothing(1)': '42883',
      'SELEC 1': '42601',
      "SELECT 'x'::INT": '22P02',
      'CREATE TABLE t (a INT)': '42P07',
      'INSERT INTO t VALUES (NULL, NULL)': '23502',
      "FROM read_csv('x')": '42501',
      'COPY t FROM STDIN': '0A000',
      "SET TIME ZONE 'Asia/Tokyo'": '0A000',
      'BEGIN READ ONLY; DELETE FROM t': '25006',
    }))
      expect([sql, (await wire.query(sql)).at(-2)]).toEqual([sql, `E ${state}`]);
    await wire.query("ROLLBACK; BEGIN; UPDATE t SET name = 'mine'");
    await other.query("UPDATE t SET name = 'theirs'");
    expect(await wire.query('COMMIT')).toEqual(['E 40001', 'Z I']);
  });
});

test('a write whose answer is lost on the way from the API happens once', async () => {
  const lake = await shop();
  let losses = 0;
  const signIn = overApi(lake, (call) => async (url, init) => {
    const response = await call(url, init);
    return url.pathname === '/v1/sql' && losses++ === 0 ? new Response('', { status: 504 }) : response;
  });
  expect(await (await (await serve(signIn)).bare()).query('INSERT INTO t FROM t')).toEqual([
    'C INSERT 0 3',
    'Z I',
  ]);
  expect([losses, (await lake.sql('FROM t')).rows.length]).toEqual([2, 6]);
});

test('a write that the API makes a job of is waited for, and can be cancelled', async () => {
  const { lake } = testLake({ limits: { requestTimeMs: 1 } });
  const wire = await (await serve(overApi(lake))).bare();
  expect(await wire.query('CREATE TABLE t AS FROM range(5)')).toEqual(['C SELECT 5', 'Z I']);
  expect(await lake.jobs.list()).toHaveLength(1);
  expect(await wire.query(`SET statement_timeout = 300; CREATE TABLE u AS ${ENDLESS}`)).toEqual([
    'C SET',
    'E 57014',
    'Z I',
  ]);
});

test('parameters stay values, with every digit', async () => {
  const client = await (await serve(local(await shop()))).client();
  const [hostile, wide] = ["'; DROP TABLE t; -- $2", '-1234567890123456789.0123456789012345678'];
  expect(
    await client.lists('SELECT $1, $2::numeric, $3', [hostile, wide, Buffer.from([0, 92, 255])]),
  ).toEqual([[hostile, wide, Buffer.from([0, 92, 255])]]);
  expect(await client.lists(`SELECT '${wide}'::numeric, '\\x0001'::bytea`)).toEqual([
    [wide, Buffer.from([0, 1])],
  ]);
  expect(await client.lists('SELECT id FROM lake.main.t WHERE id = ANY($1) ORDER BY id', [[1, 3]])).toEqual([
    ['1'],
    ['3'],
  ]);
  expect(await client.lists('SELECT id FROM t WHERE id = ANY($1)', [[]])).toEqual([]);
  await expect(client.query('SELECT $1::int', [1.5])).rejects.toMatchObject({ code: '22P02' });
  expect(await client.lists('SELECT count(*) FROM t VERSION AS OF $1', [0])).toEqual([['0']]);
});

test('a cursor gives a result of many batches in order, and ends with its transaction unless it is held', async () => {
  const client = await (await serve(local(await shop()))).client();
  await client.query(`BEGIN; DECLARE c CURSOR FOR SELECT range::INT, repeat('x', CASE range WHEN 5 THEN 900000 ELSE 9 END) FROM range(90000);
    DECLARE held CURSOR WITH HOLD FOR SELECT id FROM t ORDER BY id; MOVE 2 IN c`);
  const rows = [];
  for (let batch; (batch = await client.lists('FETCH FORWARD 25000 FROM c')).length > 0;) rows.push(...batch);
  expect([rows.length, rows.every(([n], index) => n === index + 2), rows[3]![1].length]).toEqual([
    89_998,
    true,
    900_000,
  ]);
  await client.query('COMMIT');
  await expect(client.query('FETCH c')).rejects.toMatchObject({ code: '34000' });
  expect(await client.lists('FETCH ALL held')).toEqual([['1'], ['2'], ['3']]);
});

test('COPY writes text and CSV as PostgreSQL does', async () => {
  const client = await (await serve(local(await shop()))).client();
  const copied = (options: string) =>
    textOf(
      client.query(copy.to(`COPY (SELECT E'a\\t"b,\\\\' AS x, '' AS y, NULL AS z) TO STDOUT ${options}`)),
    );
  expect(await copied('')).toBe('a\\t"b,\\\\\t\t\\N\n');
  expect(await copied('WITH CSV HEADER')).toBe('x,y,z\n"a\t""b,\\","",\n');
  expect(await copied("(FORMAT csv, DELIMITER ';', NULL 'none', HEADER false)")).toBe('"a\t""b,\\";;none\n');
});

test('settings follow transactions, and a savepoint never pretends to undo a write', async () => {
  const lake = await shop();
  await lake.sql('CREATE TABLE sales.t AS SELECT 7 AS id');
  const client = await (await serve(local(lake))).client({ options: '-c search_path=sales' });
  const seen = () =>
    client.lists("SELECT current_schema(), current_setting('application_name'), max(id)::INT FROM t");
  await client.query(
    "BEGIN; SET search_path TO main; SET application_name = 'Mine'; SAVEPOINT s; ROLLBACK TO s",
  );
  expect(await seen()).toEqual([['main', 'Mine', 3]]);
  await expect(client.query('DELETE FROM t; ROLLBACK TO s')).rejects.toMatchObject({ code: '0A000' });
  await client.query('ROLLBACK');
  expect(await seen()).toEqual([['sales', '', 7]]);
  await client.query('CREATE TEMP TABLE t AS SELECT 0 AS id; DISCARD ALL');
  expect(await seen()).toEqual([['sales', '', 7]]);
});

test("a token has its user's rights, which a revocation ends at the next statement, an open cursor's too", async () => {
  const lake = await shop();
  const server = await serve(local(lake));
  const owner = await server.client();
  const { token } = (await owner.query('CREATE USER ana')).rows[0];
  await owner.query('GRANT SELECT ON TABLE t TO ana');
  const ana = await server.bare(token);
  expect(await ana.query('DECLARE c CURSOR WITH HOLD FOR SELECT id FROM t ORDER BY id; FETCH c')).toContain(
    'D 1',
  );
  expect(await ana.query('DELETE FROM t')).toEqual(['E 42501', 'Z I']);
  await owner.query('REVOKE SELECT ON TABLE t FROM ana');
  for (const sql of ['FROM t', 'FETCH c', 'COPY t TO STDOUT'])
    expect(await ana.query(sql)).toEqual([expect.stringMatching(/^E 42(501|P01)/), 'Z I']);
  await owner.query('ALTER USER ana ROTATE TOKEN');
  expect(await ana.query('SELECT 1')).toEqual(['E 28000', 'closed']);
  await expect(server.client({ password: token })).rejects.toMatchObject({ code: '28P01' });
});

test('a client that breaks a limit or stalls is dropped, and the others go on', async () => {
  const server = await serve(local(await shop()), { maxConnections: 2, stallMs: 1000 });
  const idle = await server.bare();
  const greet = async (...messages: Buffer[]) => (await server.stranger()).send(...messages);
  expect(await greet(startup(), message('p', ''))).toEqual(['R', 'E 28P01', 'closed']);
  expect(await greet(startup(), message('Q', 'FROM t'))).toEqual(['R', 'E 08P01', 'closed']);
  expect(await greet(startup('other'), message('p', PASSWORD))).toEqual(['R', 'E 3D000', 'closed']);
  expect(await greet(Buffer.from('GET / HTTP/1.1\r\n'))).toEqual(['E 54000', 'closed']);
  expect(await (await server.bare()).send(Buffer.from('Q'), int32(2 ** 30))).toEqual(['E 54000', 'closed']);
  const halfway = await server.bare();
  expect(await Promise.all([greet(), halfway.send(Buffer.from('Q'), int32(99))])).toEqual([
    ['closed'],
    ['closed'],
  ]);

  // It takes the last place, and gives it up only if the server waits for it instead of buffering its rows.
  const deaf = await server.bare();
  deaf.socket
    .removeAllListeners('data')
    .pause()
    .write(message('Q', "SELECT repeat('x', 1000) FROM range(50000)"));
  await expect(server.client()).rejects.toMatchObject({ code: '53300' });
  await expect.poll(() => server.client().then(Boolean, () => false), { timeout: 30_000 }).toBe(true);
  expect(await idle.send(message('B', 'cut short'), SYNC)).toEqual(['E 08P01', 'Z I']);
  expect(await idle.query('SELECT count(*) AS n FROM t')).toContain('D 3');
});

test('TLS is served with a certificate, and no other address than loopback is served without one', async () => {
  const lake = await shop();
  await expect(serve(local(lake), { host: '0.0.0.0' })).rejects.toThrow('--tls-cert');
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-keyout', '-'];
  const pem = execFileSync(
    'openssl',
    [
      'req',
      '-x509',
      '-nodes',
      ...key,
      '-subj',
      '/CN=t',
      '-addext',
      'subjectAltName=DNS:localhost,IP:127.0.0.1',
    ],
    { stdio: 'pipe' },
  );
  // This spelling of 127.0.0.1 is not known to be loopback, so the server must treat it as any other address.
  const server = await serve(local(lake), {
    host: '127.1',
    tls: createSecureContext({ key: pem, cert: pem }),
  });
  await expect(server.client()).rejects.toMatchObject({ code: '28000' });
  const client = await server.client({ ssl: { ca: pem } });
  expect(await client.lists('FROM range(100000)')).toHaveLength(100_000);
  expect(await (await server.stranger()).send(int32(8), int32(80_877_103), startup())).toEqual([
    'E 08P01',
    'closed',
  ]);
});
