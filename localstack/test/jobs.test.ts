import { setTimeout } from 'node:timers/promises';
import { DeleteObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import {
  DescribeExecutionCommand,
  DescribeMapRunCommand,
  ListExecutionsCommand,
  ListMapRunsCommand,
  SFNClient,
  StartExecutionCommand,
} from '@aws-sdk/client-sfn';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { openLake } from '../../lib/lake/open.ts';
import {
  bodyOf,
  column,
  config,
  get,
  ingestIsIdle,
  keysUnder,
  lake,
  lowerLimits,
  post,
  s3,
  statuses,
  upload,
} from './lake.ts';

const sfn = new SFNClient(config);
const slowly = <T>(look: () => T) => expect.poll(look, { timeout: 240_000 });

beforeAll(async () => {
  const limits = { SILT_LIMIT_JOB_BYTES: '1', SILT_LIMIT_TASK_BYTES: '70000' };
  const undo = await Promise.all(['write', 'maintain'].map((service) => lowerLimits(service, limits)));
  return () => Promise.all(undo.map((restore) => restore()));
});

async function directly() {
  const opened = await openLake(`aws:${lake.stackName}`);
  onTestFinished(() => opened.close());
  return opened;
}

const mapRunsOf = async (executionArn?: string) =>
  (await sfn.send(new ListMapRunsCommand({ executionArn }))).mapRuns!;

/** How many tasks each round of an execution ran. */
async function roundsOf(executionArn?: string) {
  const runs = await Promise.all(
    (await mapRunsOf(executionArn)).map(({ mapRunArn }) =>
      sfn.send(new DescribeMapRunCommand({ mapRunArn })),
    ),
  );
  return runs.map(({ itemCounts }) => itemCounts!.succeeded!);
}

/** Rows in four partitions, each with a file of some 40 kB. */
const rowsFrom = (first: number) =>
  `SELECT range % 4 AS p, range AS id, md5(range::VARCHAR) AS filler FROM range(${first}, ${first + 4000})`;

test('the schedule compacts and vacuums in several tasks while files land, past a broken table', async () => {
  const direct = await directly();
  await direct.sql(`
    CREATE TABLE a_kept PARTITIONED BY (p)
      TBLPROPERTIES ('silt.maintain.minFiles' = '2', 'delta.deletedFileRetentionDuration' = 'interval 0 hours') AS ${rowsFrom(0)};
    INSERT INTO a_kept ${rowsFrom(4000)}`);
  const small = (await keysUnder('tables/main/a_kept/')).filter((key) => key.startsWith('p='));
  // A checkpoint sets off no event.
  const broken = {
    Bucket: lake.lakeBucket,
    Key: 'tables/main/a_broken/_delta_log/00000000000000000000.checkpoint.parquet',
  };
  await s3.send(new PutObjectCommand({ ...broken, Body: 'no checkpoint' }));
  onTestFinished(() => s3.send(new DeleteObjectCommand(broken)).then(() => undefined));

  // The input is the timer's.
  const { executionArn } = await sfn.send(
    new StartExecutionCommand({ stateMachineArn: lake.stateMachine, input: '{}' }),
  );
  const status = async () => (await sfn.send(new DescribeExecutionCommand({ executionArn }))).status;
  let count = 8000;
  for (; (await status()) === 'RUNNING'; await setTimeout(2000))
    await upload(`a_kept/${count}.csv`, `p,id,filler\n${count % 4},${count++},x\n`);
  await ingestIsIdle();

  expect(await status()).toBe('SUCCEEDED');
  expect(await column(`SELECT [count(*), count(DISTINCT id), max(id) + 1] FROM a_kept`)).toEqual([
    [count, count, count],
  ]);
  expect(await direct.check('a_kept')).toMatchObject([{ faults: [] }]);
  expect((await keysUnder('tables/main/a_kept/')).filter((key) => small.includes(key))).toEqual([]);

  const jobs = Object.fromEntries((await direct.jobs.list()).map((job) => [job.summary, job]));
  expect(jobs['Maintain main.a_broken']?.status).toBe('failed');
  await direct.jobs.cancel(jobs['Maintain main.a_broken']!.id);
  expect((await direct.jobs.get(jobs['Maintain main.a_kept']!.id)).result).toMatchObject([
    { action: 'optimize', outcome: 'done' },
    { action: 'checkpoint' },
    { action: 'vacuum', outcome: 'done' },
  ]);
  const { executions } = await sfn.send(
    new ListExecutionsCommand({ mapRunArn: (await mapRunsOf(executionArn))[0]!.mapRunArn }),
  );
  const children = await Promise.all(
    executions!.map((child) => sfn.send(new DescribeExecutionCommand({ executionArn: child.executionArn }))),
  );
  const rounds = await roundsOf(children.find(({ input }) => input!.includes('a_kept'))!.executionArn);
  expect(rounds.filter((tasks) => tasks > 1).length).toBeGreaterThanOrEqual(2);
});

test('a big statement answers 202, and commits once through the state machine', async () => {
  await (await directly()).sql(`CREATE TABLE edited PARTITIONED BY (p) AS ${rowsFrom(0)}`);
  const send = () =>
    post('/v1/sql', JSON.stringify({ sql: 'UPDATE edited SET id = id + 1000000' }), {
      'idempotency-key': 'big',
    });
  const answer = await send();
  expect(answer.status).toBe(202);
  const { id } = await bodyOf(send());
  expect(answer.headers.get('location')).toBe(`/v1/jobs/${id}`);
  await slowly(async () => (await get(`/v1/jobs/${id}`)).status).not.toBe('running');
  expect(await get(`/v1/jobs/${id}`)).toMatchObject({
    result: { rows: [{ version: 1, num_affected_rows: 4000 }] },
  });
  expect(await column('SELECT [min(id), max(id), count(*)] FROM edited')).toEqual([
    [1_000_000, 1_003_999, 4000],
  ]);
  const { executions } = await sfn.send(new ListExecutionsCommand({ stateMachineArn: lake.stateMachine }));
  const own = executions!.filter(({ name }) => name!.startsWith(id));
  expect(await Promise.all(own.map(({ executionArn }) => roundsOf(executionArn)))).toEqual([[4]]);
  expect(await keysUnder(`tables/.silt/jobs/files/${id}/`)).toEqual([expect.stringContaining('/output/')]);
});

test('a file too large for one function is split, whether it lands or is backfilled', async () => {
  const limits = { SILT_LIMIT_WHOLE_FILE_BYTES: '100000' };
  const undo = await Promise.all(['ingest', 'maintain'].map((service) => lowerLimits(service, limits)));
  onTestFinished(() => Promise.all(undo.map((restore) => restore())).then(() => undefined));
  const lines = Array.from({ length: 3000 }, (_, id) => `${id},"${'x'.repeat(15)}\n${'y'.repeat(15)}"\n`);
  const Body = `id,note\n${lines.join('')}`;
  await upload('cut/landed.csv', Body);
  await s3.send(new PutObjectCommand({ Bucket: lake.lakeBucket, Key: 'tables/.archive/old.csv', Body }));
  const { jobs } = await directly();
  const backfill = await jobs.backfill('refilled', `s3://${lake.lakeBucket}/tables/.archive/`);
  expect(await jobs.wait(backfill.id)).toMatchObject({ result: { files: 1, pending: 1 } });

  for (const [table, file] of Object.entries({ cut: 'cut/landed.csv', refilled: 'refilled/old.csv' })) {
    await slowly(() => statuses(table)).toEqual({ [file]: 'committed' });
    expect(await column(`SELECT [count(*), count(DISTINCT id), count(DISTINCT note)] FROM ${table}`)).toEqual(
      [[3000, 3000, 1]],
    );
    const { version, numFiles } = await get(`/v1/tables/${table}`);
    expect([version, numFiles > 1]).toEqual([0, true]);
  }
});
