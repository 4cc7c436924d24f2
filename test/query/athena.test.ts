import { join } from 'node:path';
import {
  AthenaClient,
  GetQueryExecutionCommand,
  GetQueryResultsCommand,
  StartQueryExecutionCommand,
  StopQueryExecutionCommand,
} from '@aws-sdk/client-athena';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, onTestFinished, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import type { Limits } from '../../lib/base/limits.ts';
import { temporaryFolder, testLake, writeFiles } from '../support/lake.ts';

const ATHENA = { engine: 'athena' } as const;

/** Every query gives this result once `athena.status` says so. A column is `name:type:precision:scale`. */
function lakeWithAthena(columns = ['n:bigint'], csv = '"n"\n"7"\n', limits: Partial<Limits> = {}) {
  const folder = temporaryFolder();
  writeFiles(folder, { 'result.csv': csv });
  const athena = { status: { State: 'SUCCEEDED' } as object, started: [] as any[], stopped: [] as string[] };
  const mock = mockClient(AthenaClient);
  onTestFinished(() => mock.restore());
  mock.on(StartQueryExecutionCommand).callsFake(async (input) => {
    athena.started.push(input);
    return { QueryExecutionId: input.ClientRequestToken };
  });
  mock
    .on(StopQueryExecutionCommand)
    .callsFake(async ({ QueryExecutionId }) => athena.stopped.push(QueryExecutionId));
  mock.on(GetQueryExecutionCommand).callsFake(async () => ({
    QueryExecution: {
      QueryExecutionId: 'q1',
      Status: athena.status,
      Statistics: { DataScannedInBytes: 12_345 },
      ResultConfiguration: { OutputLocation: join(folder, 'result.csv') },
    },
  }));
  const ColumnInfo = columns
    .map((column) => column.split(':'))
    .map(([Name, Type, precision = 0, scale = 0]) => ({ Name, Type, Precision: +precision, Scale: +scale }));
  mock.on(GetQueryResultsCommand).resolves({ ResultSet: { ResultSetMetadata: { ColumnInfo } } });
  const t = testLake({ gluePrefix: 'silt__', athenaWorkGroup: 'Silt', limits });
  const app = createApp(t.lake, { onError: (error) => expect.unreachable(String(error)) });
  const post = async (path: string, body: object, headers = {}) =>
    app.request(path, { method: 'POST', headers, body: JSON.stringify({ ...ATHENA, ...body }) });
  return { ...t, athena, app, post };
}

test("Athena's values come back with their types and every digit", async () => {
  const { post } = lakeWithAthena(
    'id:bigint,id:decimal:38:2,ok:boolean,x:double,s:varchar,b:varbinary,day:date,t:timestamp:6,z:timestamp with time zone:3,fine:timestamp:9,list:array'.split(
      ',',
    ),
    `"id","id","ok","x","s","b","day","t","z","fine","list"
"9223372036854775807","123456789012345678901234567890123456.78","true","1.0E-7","a ""b"",\r
c","31 32 ff","2026-12-31","2026-12-31 23:59:59.123456","2026-07-01 12:00:00.500 America/New_York","2026-12-31 00:00:00.123456789","[a, b]"
,,,,"","",,,"2026-07-01 12:00:00.000 -03:30",,
,,,,,,,,"2026-07-01 12:00:00.000 UTC",,
`,
  );
  const answer = await post('/v1/query', { sql: 'SELECT 1' }, { accept: 'application/x-ndjson' });
  expect(answer.headers.get('silt-bytes-scanned')).toBe('12345');
  const [first, ...others] = (await answer.text()).trimEnd().split('\n');
  expect(first).toContain('{"id":9223372036854775807,"id_1":');
  expect(first).toContain('123456789012345678901234567890123456.78');
  expect(JSON.parse(first!)).toMatchObject({
    ok: true,
    x: 1e-7,
    s: 'a "b",\r\nc',
    b: 'MTL/',
    day: '2026-12-31',
    t: '2026-12-31T23:59:59.123456',
    z: expect.stringMatching(/^2026-07-01T16:00:00\.50*Z$/),
    fine: '2026-12-31 00:00:00.123456789',
    list: '[a, b]',
  });
  expect(others.map((line) => JSON.parse(line))).toMatchObject([
    { id: null, s: '', b: '', z: expect.stringMatching(/T15:30:00/) },
    { id: null, s: null, b: null, z: expect.stringMatching(/T12:00:00/) },
  ]);
});

test.each([
  ['"s"\n\n""\n\n\n', [null, '', null, null]],
  ['"s"\n', []],
])('a result of one column keeps its NULL rows: %j', async (csv, expected) => {
  const { rows, stats } = await lakeWithAthena(['s:varchar'], csv).lake.sql('SELECT 1', ATHENA);
  expect([rows.map(({ s }) => s), stats.bytesScanned]).toEqual([expected, 12_345]);
});

test('only a query reaches Athena, with its parameters as constants', async () => {
  const { lake, athena } = lakeWithAthena();
  for (const sql of ["UNLOAD (SELECT 1) TO 's3://b/audit/'", 'EXPLAIN ANALYZE INSERT INTO t VALUES 1', ''])
    await expect(lake.sql(sql, ATHENA)).rejects.toMatchObject({ code: 'forbidden_sql' });
  await expect(
    lake.sql('SELECT ?', { ...ATHENA, params: [{ isLosslessNumber: true, value: 'x()' }] }),
  ).rejects.toThrow(/a string, a finite number/);
  // Athena's comments do not nest, so it would run the DROP.
  await lake.sql('--\n/* /* */ DROP TABLE t -- 😀 */ select ?, ?, ?', {
    ...ATHENA,
    params: ["it's", 1.5, null],
  });
  expect(athena.started).toMatchObject([
    {
      QueryString: `\n${' '.repeat(30)}select ?, ?, ?`,
      ExecutionParameters: ["'it''s'", '1.5', 'null'],
      WorkGroup: 'Silt',
      QueryExecutionContext: { Database: 'silt__main' },
    },
  ]);
});

test('a user, a connection and a lake in a folder are refused', async () => {
  const { lake, athena, post } = lakeWithAthena();
  await lake.sql('CREATE USER ana; GRANT ALL ON SCHEMA main TO ana');
  const ana = await lake.as('ana');
  await expect(ana.sql('SELECT 1', ATHENA)).rejects.toThrow(/owner alone/);
  await expect(ana.jobs.sql('json', 'SELECT 1', ATHENA)).rejects.toThrow(/owner alone/);
  await expect(lake.connect().sql('SELECT 1', ATHENA)).rejects.toThrow(/cannot run on a connection/);
  const { id } = await lake.connections.create({});
  for (const path of ['/v1/query', '/v1/sql'])
    expect(await (await post(path, { sql: 'SELECT 1', connection: id })).text()).toMatch(/on a connection/);
  await expect(testLake().lake.sql('SELECT 1', ATHENA)).rejects.toThrow(/aws:<stack>/);
  expect(athena.started).toEqual([]);
});

test("Athena's failure is passed on, and a query that is cancelled or too slow is stopped", async () => {
  const { lake, athena } = lakeWithAthena(undefined, undefined, { queryTimeMs: 250 });
  athena.status = { State: 'FAILED', AthenaError: { ErrorCategory: 2, ErrorMessage: 'COLUMN_NOT_FOUND: x' } };
  await expect(lake.sql('SELECT x', ATHENA)).rejects.toMatchObject({
    code: 'query_failed',
    message: "Athena's query q1 failed: COLUMN_NOT_FOUND: x",
  });
  athena.status = { State: 'RUNNING' };
  const stop = new AbortController();
  const running = lake.sql('SELECT 1', { ...ATHENA, signal: stop.signal }).catch(({ code }) => code);
  await expect.poll(() => athena.started, { interval: 5 }).toHaveLength(2);
  stop.abort();
  expect(await running).toBe('cancelled');
  await expect(lake.sql('SELECT 1', ATHENA)).rejects.toThrow(/time limit/);
  expect(athena.stopped).toEqual(athena.started.slice(1).map((input) => input.ClientRequestToken));
});

test('a slow query goes on as a job, which joins its execution and can stop it', async () => {
  const { lake, athena, app, post } = lakeWithAthena(undefined, undefined, { requestTimeMs: 1 });
  athena.status = { State: 'RUNNING' };
  const start = async (key: string): Promise<any> =>
    (await post('/v1/sql', { sql: 'SELECT 7' }, { 'idempotency-key': key })).json();
  const tokens = () => [...new Set(athena.started.map((input) => input.ClientRequestToken))];
  const doomed = await start('a');
  await expect.poll(() => athena.started).toHaveLength(2);
  expect(await lake.jobs.cancel(doomed.id)).toMatchObject({ status: 'cancelled' });
  expect(athena.stopped).toEqual(tokens());

  const [job, again] = [await start('b'), await start('b')];
  athena.status = { State: 'SUCCEEDED' };
  expect([again.id, (await lake.jobs.wait(job.id)).status, tokens().length]).toEqual([
    job.id,
    'succeeded',
    2,
  ]);
  const rows = await app.request(`/v1/jobs/${job.id}/rows`);
  expect(rows.headers.get('silt-bytes-scanned')).toBe('12345');
  expect(await rows.json()).toMatchObject({ bytesScanned: 12_345, rows: [{ n: 7 }] });
});
