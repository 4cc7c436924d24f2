import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { temporaryFolder, testLake, writeFiles } from '../support/lake.ts';

async function team(setup = '', options?: Parameters<typeof testLake>[0]) {
  const t = testLake(options);
  await t.lake.sql(
    `CREATE TABLE t AS SELECT 1 AS a; CREATE USER ana; CREATE USER bo; ${setup}; CREATE ROLE unused`,
  );
  return { ...t, ana: await t.lake.as('ana'), bo: await t.lake.as('bo') };
}

const codeOf = (call: Promise<unknown>) =>
  call.then(
    () => 'ok',
    (error) => error.code ?? error,
  );
const outcomes = async (lake: Pick<Lake, 'sql'>, ...scripts: string[]) => {
  const codes = [];
  for (const sql of scripts) codes.push(await codeOf(lake.sql(sql)));
  return codes.join(' ').replaceAll('access_denied', 'denied').replaceAll('table_not_found', 'hidden');
};

test('each privilege allows what the manual says, and the history names the user', async () => {
  const { lake, ana, rows } = await team('CREATE ROLE r; GRANT r TO ana');
  const tried = () =>
    outcomes(
      ana,
      'FROM t',
      'INSERT INTO t VALUES (2)',
      'INSERT INTO t FROM t',
      'DELETE FROM t WHERE a = 2',
      'OPTIMIZE t',
      "COMMENT ON TABLE t IS 'c'",
      'PURGE FROM t WHERE a = 9',
      'CREATE TABLE u (a INT)',
    );
  await lake.sql('GRANT SELECT ON TABLE t TO r');
  expect(await tried()).toBe('ok denied denied denied denied denied denied denied');
  await lake.sql('REVOKE SELECT ON TABLE t FROM r; GRANT MODIFY ON t TO ana');
  expect(await tried()).toBe('hidden ok hidden denied denied denied denied denied');
  expect(await codeOf(ana.table('t').append([{ a: 3 }]))).toBe('ok');
  expect(await codeOf(ana.table('t').upsert([{ a: 3 }], { key: 'a' }))).toBe('access_denied');
  await lake.sql('GRANT SELECT ON SCHEMA main TO r');
  expect(await tried()).toBe('ok ok ok ok ok denied denied denied');
  expect((await ana.sql('SHOW GRANTS')).rows).toEqual([
    { grantee: 'ana', privilege: 'MODIFY', type: 'TABLE', name: 'main.t' },
    { grantee: 'r', privilege: 'SELECT', type: 'SCHEMA', name: 'main' },
  ]);
  expect(new Set((await rows('DESCRIBE HISTORY t')).slice(0, -1).map(({ userName }) => userName))).toEqual(
    new Set(['ana']),
  );
  await lake.sql('DROP ROLE r; GRANT ALL ON t TO ana');
  expect(await tried()).toBe('ok ok ok ok ok ok ok denied');
  await lake.sql('REVOKE MODIFY ON t FROM ana');
  expect(await outcomes(ana, 'FROM t', 'DROP TABLE t')).toBe('ok denied');
});

test('ALL on a schema lets a user build there, from what they may read', async () => {
  const location = testLake();
  await location.lake.sql('CREATE TABLE far AS SELECT 1 AS a');
  const { ana, bo, column } =
    await team(`CREATE SCHEMA lab; GRANT ALL ON SCHEMA lab TO ana, bo; GRANT SELECT ON t TO ana;
    CREATE TABLE lab.far LOCATION '${join(location.folder, 'tables/main/far')}'`);
  const builds = [
    'TABLE lab.a AS FROM t',
    'TABLE lab.b SHALLOW CLONE t',
    'TABLE lab.c DEEP CLONE t',
    'TABLE lab.d LIKE t',
    'VIEW lab.e AS FROM t',
    'MATERIALIZED VIEW lab.f AS FROM t',
    'TEMP TABLE g AS FROM t',
  ].map((one) => `CREATE ${one}`);
  expect(await outcomes(bo, ...builds)).toBe(builds.map(() => 'hidden').join(' '));
  expect(await outcomes(ana, ...builds)).toBe(builds.map(() => 'ok').join(' '));
  expect(
    await outcomes(
      ana,
      'ALTER TABLE lab.a RENAME TO z',
      'ALTER TABLE lab.z RENAME TO main.z',
      'DROP TABLE lab.z; UNDROP TABLE lab.z',
      'DROP VIEW lab.e',
      'BEGIN; CREATE TABLE lab.y (a INT); INSERT INTO lab.y FROM t; COMMIT',
      'FROM lab.far',
      'DROP TABLE lab.far',
      'ALTER TABLE lab.far RENAME TO near',
    ),
  ).toBe('ok denied ok ok ok ok denied denied');
  expect(await column('FROM lab.y')).toEqual([1]);
});

test('a grant follows a rename, and passes to no later table, schema or user of the same name', async () => {
  const { lake, ana } = await team('CREATE SCHEMA s; GRANT SELECT ON SCHEMA s TO ana; GRANT ALL ON t TO ana');
  await lake.sql(
    'ALTER TABLE t RENAME TO u; CREATE TABLE t (a INT); DROP SCHEMA s; CREATE TABLE s.t (a INT)',
  );
  expect(await outcomes(ana, 'FROM u', 'FROM t', 'FROM s.t', 'DROP TABLE u', 'CREATE TABLE u (a INT)')).toBe(
    'ok hidden hidden ok denied',
  );
  expect(await codeOf(ana.table('u').append([{ a: 1 }]))).toBe('access_denied');
  await lake.sql('CREATE TABLE u (a INT); GRANT SELECT ON t TO ana');
  expect(await outcomes(ana, 'FROM u', 'FROM t')).toBe('hidden ok');
  await lake.sql('DROP USER ana; CREATE USER ana; GRANT SELECT ON u TO ana');
  expect(await outcomes(ana, 'FROM u')).toBe('hidden');
  expect(await outcomes(await lake.as('ana'), 'FROM u', 'FROM t')).toBe('ok hidden');
});

test("another process's revocation holds in an open transaction, a stream and a job's stored result", async () => {
  const { ana, folder, column } = await team('GRANT SELECT, MODIFY ON t TO ana');
  const [reader, writer, stream] = [ana.connect(), ana.connect(), ana.table('t').stream()];
  await reader.sql('BEGIN; FROM t');
  await writer.sql('BEGIN; INSERT INTO t VALUES (2)');
  await stream.next();
  const started = await ana.jobs.sql('json', 'FROM t');
  const { id, result } = await ana.jobs.wait('job' in started ? started.job.id : '');
  expect(result).toBeDefined();
  await testLake({ folder }).lake.sql('REVOKE ALL ON t FROM ana');
  expect(await codeOf(reader.sql('FROM t'))).toBe('table_not_found');
  expect(await codeOf(writer.sql('COMMIT'))).toBe('table_not_found');
  expect(await codeOf(stream.next())).toBe('table_not_found');
  expect([(await ana.jobs.get(id)).result, await codeOf(ana.jobs.rowsOf(id))]).toEqual([
    undefined,
    'access_denied',
  ]);
  expect(await column('FROM t')).toEqual([1]);
});

test('a job that has planned its tasks commits nothing after a revocation', async () => {
  const runs: any[] = [];
  const { lake, ana, column } = await team('INSERT INTO t VALUES (2); GRANT SELECT, MODIFY ON t TO ana', {
    limits: { taskBytes: 1, jobBytes: 1 },
    startJob: async (job) => void runs.push(job),
  });
  await ana.jobs.sql('json', 'UPDATE t SET a = a + 10');
  const [job] = runs;
  let step = await lake.jobs.worker.step(job);
  while (step.status === 'again') step = await lake.jobs.worker.step(job);
  expect(step.tasks.length).toBeGreaterThan(0);
  for (const task of step.tasks) await lake.jobs.worker.runTask({ ...job, stage: step.stage, task });
  await lake.sql('REVOKE MODIFY ON t FROM ana');
  await lake.jobs.worker.step(job);
  expect(await ana.jobs.get(job.id)).toMatchObject({ status: 'failed', error: { code: 'access_denied' } });
  expect(await column('FROM t ORDER BY a')).toEqual([1, 2]);
});

test("one user never gets another's job, connection, schedule or the answer to their idempotency key", async () => {
  const { lake, ana, bo, column } = await team('GRANT SELECT, MODIFY ON t TO ana, bo');
  const idempotencyKey = 'same';
  for (const user of [ana, bo, ana]) {
    await user.table('t').append([{ a: 2 }], { idempotencyKey });
    const started = await user.jobs.sql('json', 'INSERT INTO t VALUES (3)', { idempotencyKey });
    await user.jobs.wait('job' in started ? started.job.id : '');
  }
  expect(await column('FROM t ORDER BY a')).toEqual([1, 2, 2, 3, 3]);
  const [own, ...more] = await ana.jobs.list();
  expect([own?.userName, more, (await lake.jobs.list()).length]).toEqual(['ana', [], 2]);
  expect(await codeOf(bo.jobs.rowsOf(own!.id))).toBe('not_found');
  const { id } = await ana.connections.create({});
  expect(await codeOf(bo.connections.get(id, { userName: 'ana' }))).toBe('connection_not_found');
  const create = "CREATE OR REPLACE SCHEDULE s EVERY '1 hour' AS SELECT 1";
  expect(await outcomes(ana, create, 'RUN SCHEDULE s')).toBe('ok ok');
  expect(await outcomes(bo, create, 'RUN SCHEDULE s', 'DROP SCHEDULE s')).toBe('denied not_found not_found');
});

test("a user's file gets into landing only for a table that they may load, wherever a route takes it", async () => {
  const { ana, lake, column } = await team(
    "CREATE TABLE other (a INT); CREATE ROUTE 't/x*' TO other; GRANT MODIFY ON t TO ana",
  );
  const [good = '', routed = ''] = writeFiles(temporaryFolder(), { 'a.csv': 'a\n2\n', 'x.csv': 'a\n3\n' });
  expect(await ana.files.ingest('t', [good])).toMatchObject([{ status: 'committed' }]);
  for (const refused of [
    () => ana.files.ingest('t', [routed]),
    () => ana.files.drop('other', [good]),
    () => ana.transfers.receive('t', 'x.csv', Buffer.from('a\n3\n')),
  ])
    await expect(refused()).rejects.toMatchObject({ code: 'access_denied' });
  await ana.transfers.receive('t', 'b.csv', Buffer.from('a\n4\n'));
  await lake.files.sweep();
  expect([await column('SELECT a FROM t ORDER BY a'), await column('SELECT a FROM other')]).toEqual([
    [1, 2, 4],
    [],
  ]);
  expect((await lake.table('t').history(2)).rows.map(({ userName }) => userName)).toEqual(['ana', 'ana']);
});

test('what a user may read tells nothing of the tables around it', async () => {
  const { lake, ana } = await team(`CREATE TABLE secret_source AS SELECT 1 AS a, '1' AS secret_column;
    CREATE MATERIALIZED VIEW m AS SELECT a, secret_column::INT AS b FROM secret_source;
    CREATE MACRO secret_schema.bump(x) AS x + 1;
    CREATE TABLE plain AS SELECT 5 AS a; CREATE VIEW w AS SELECT secret_schema.bump(a) AS a FROM plain;
    GRANT SELECT ON plain TO ana; GRANT SELECT ON w TO ana;
    CREATE VIEW v AS SELECT secret_schema.bump(a) AS a FROM secret_source WHERE secret_column <> 'secret';
    CREATE TABLE c AS SELECT a FROM secret_source; DELETE FROM c WHERE a NOT IN (SELECT a FROM secret_source) OR a = 1;
    CREATE TABLE secret_empty (a INT); CREATE TABLE k SHALLOW CLONE secret_empty;
    CREATE MATERIALIZED VIEW secret_follower AS FROM t; CREATE TABLE secret_clone SHALLOW CLONE t;
    CREATE TEST secret_test ON t AS FROM secret_source;
    INSERT INTO secret_source VALUES (2, 'secret value');
    GRANT SELECT ON m TO ana; GRANT SELECT ON v TO ana; GRANT SELECT ON c TO ana; GRANT SELECT ON k TO ana; GRANT ALL ON t TO ana`);
  await lake.pipelines.settled();
  await lake.tests.settled();
  const answers: unknown[] = [await ana.status.problems(), await ana.pipelines.lineage()];
  expect(answers[0]).toMatchObject([{ kind: 'failed_refresh', table: 'main.m' }]);
  const statements = [
    'SHOW VIEWS',
    'FROM information_schema.views',
    'SHOW TESTS',
    'RUN TESTS',
    'DELETE FROM t',
    'PURGE FROM t WHERE a = 1',
    'PURGE FROM t WHERE a = 1 CASCADE',
    'VACUUM t',
  ];
  for (const name of ['m', 'v', 'w', 'c', 'k', 't']) {
    answers.push(await ana.table(name).lineage());
    for (const start of [
      'FROM',
      'DESCRIBE EXTENDED',
      'DESCRIBE DETAIL',
      'DESCRIBE HISTORY',
      'SHOW CREATE TABLE',
      'SHOW TBLPROPERTIES',
    ])
      statements.push(`${start} ${name}`);
  }
  for (const sql of statements) answers.push([sql, await ana.sql(sql).then(({ rows }) => rows, String)]);
  for (const answer of answers)
    expect
      .soft(JSON.stringify(answer, (_, value) => (typeof value === 'bigint' ? 0 : value)))
      .not.toMatch(/secret/);
  expect(await outcomes(ana, 'PURGE FROM t WHERE a = 1 CASCADE')).toBe('denied');
  expect((await ana.sql('FROM v UNION ALL FROM w ORDER BY a')).rows).toEqual([{ a: 2 }, { a: 3 }, { a: 6 }]);
  expect((await lake.sql('FROM secret_clone')).rows).toEqual([{ a: 1 }]);
  await lake.sql('GRANT SELECT ON secret_source TO ana');
  expect(await ana.table('m').describe()).toMatchObject({
    query: expect.stringContaining('secret_source'),
    refreshError: expect.stringContaining('secret value'),
  });
});

test('an apply shows a new token once, stores it nowhere, and takes away what leaves the files', async () => {
  const { lake, rows } = testLake();
  const base =
    "CREATE TABLE s.t (a INT); CREATE USER ana; CREATE ROLE r; CREATE USER etl FOR IAM 'arn:aws:iam::123456789012:role/etl';";
  const sql = `${base} GRANT r TO ana, etl; GRANT SELECT, ALL ON s.t TO r; GRANT MODIFY ON SCHEMA s TO etl`;
  const app = createApp(lake, { onError: () => undefined });
  const apply = async (text: string): Promise<any> =>
    (
      await app.request('/v1/definitions/apply', {
        method: 'POST',
        body: JSON.stringify({ files: { 'a.sql': text } }),
      })
    ).json();
  const tokens = (await apply(sql)).changes.flatMap(({ token }: any) => token ?? []);
  expect(tokens).toHaveLength(1);
  expect(await outcomes(await lake.authenticate(tokens[0]), 'FROM s.t')).toBe('ok');
  const dump = await lake.definitions.dump();
  expect(JSON.stringify([dump, await lake.jobs.get((await lake.jobs.list())[0]!.id)])).not.toContain(
    tokens[0],
  );
  expect([
    (await apply(sql)).changes,
    (await lake.definitions.plan(dump.files, { name: 'dump' })).changes,
  ]).toEqual([[], []]);
  await apply(`${base} GRANT ALL ON s.t TO r`);
  expect(await rows('SHOW GRANTS')).toEqual([{ grantee: 'r', privilege: 'ALL', type: 'TABLE', name: 's.t' }]);
  expect(await rows('SHOW ROLES')).toEqual([{ name: 'r', members: [] }]);
});

test("on AWS, the users' stage gives a role's session its SQL grants and an unknown caller none", async () => {
  const { lake, rows } = await team(
    "CREATE USER etl FOR IAM 'arn:aws:iam::123456789012:role/jobs/etl'; GRANT MODIFY ON t TO etl",
    { limits: { requestTimeMs: 60_000 } },
  );
  const handler = (await import('../../functions/http.ts')).httpHandler({}, lake);
  const status = async (stage: string, role: string, sql: string, path = '/v1/sql') => {
    const rawPath = stage === 'users' ? `/users${path}` : path;
    const userArn = `arn:aws:sts::123456789012:assumed-role/${role}/session`;
    const requestContext = {
      stage,
      domainName: 'localhost',
      http: { method: 'POST', path: rawPath },
      authorizer: { iam: { userArn } },
    };
    const event = {
      version: '2.0',
      rawPath,
      rawQueryString: '',
      headers: { host: 'localhost' },
      body: JSON.stringify({ sql }),
      requestContext,
    };
    return (await handler(event as any, {} as any)).statusCode;
  };
  expect(await status('users', 'etl', 'INSERT INTO t VALUES (2)')).toBe(200);
  expect((await rows('DESCRIBE HISTORY t'))[0].userName).toBe('etl');
  expect(await status('users', 'etl', 'FROM t')).toBe(404);
  expect(await status('users', 'other', 'INSERT INTO t VALUES (2)')).toBe(404);
  expect(await status('users', 'other', 'SHOW USERS', '/../v1/sql')).toBe(403);
  expect([
    await status('$default', 'etl', 'FROM t'),
    await status('$default', 'other', 'SHOW USERS'),
  ]).toEqual([200, 200]);
});
