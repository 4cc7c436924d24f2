import { join } from 'node:path';
import { DynamoDBClient, ScanCommand } from '@aws-sdk/client-dynamodb';
import { CreateDatabaseCommand, GetDatabasesCommand, GlueClient } from '@aws-sdk/client-glue';
import {
  LambdaClient,
  ListEventSourceMappingsCommand,
  UpdateEventSourceMappingCommand,
} from '@aws-sdk/client-lambda';
import { ListObjectVersionsCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { ListExecutionsCommand, ListMapRunsCommand, SFNClient } from '@aws-sdk/client-sfn';
import { AwsClient } from 'aws4fetch';
import { expect, onTestFinished, test } from 'vitest';
import { launch, type Launched, SILT } from '../../test/support/cli.ts';
import { config, emulator, ingestIsIdle, keysUnder, lake, s3 } from './lake.ts';

const glue = new GlueClient(config);

function doctor(args: string[], env = process.env) {
  const preload = ['--require', join(import.meta.dirname, '../localhost-names.cjs')];
  return launch(process.execPath, [...preload, SILT, 'doctor', '--lake', `aws:${lake.stackName}`, ...args], {
    env,
  });
}

async function reportOf({ ended }: Launched) {
  const { status, stdout } = await ended;
  for (const secret of [lake.lakeBucket, lake.landingBucket, '000000000000', 'X-Amz-', 'http:'])
    expect(stdout).not.toContain(secret);
  const { rows } = JSON.parse(stdout);
  return { status, checks: Object.fromEntries(rows.map((row: any) => [row.check, row])) };
}

/** Names all that the lake keeps anywhere. The audit trail only ever grows, and is left out. */
async function everything() {
  const { Versions = [], DeleteMarkers = [] } = await s3.send(
    new ListObjectVersionsCommand({ Bucket: lake.landingBucket }),
  );
  const { DatabaseList = [] } = await glue.send(new GetDatabasesCommand({}));
  const { Items = [] } = await new DynamoDBClient(config).send(
    new ScanCommand({ TableName: lake.lockTable }),
  );
  return [
    ...(await keysUnder('')).filter((key) => !key.startsWith('audit/')),
    ...[...Versions, ...DeleteMarkers].map(({ Key, VersionId }) => `landing ${Key} ${VersionId}`),
    ...DatabaseList.map(({ Name }) => `glue ${Name}`),
    ...Items.map(({ tablePath, fileName }) => `claim ${tablePath?.S} ${fileName?.S}`),
  ].toSorted();
}

/** What earlier test files have set off must be over, or it would pass for the doctor's. */
async function everythingAtRest() {
  await ingestIsIdle();
  return everything();
}

const put = (Key: string, Body: string) =>
  s3.send(new PutObjectCommand({ Bucket: lake.lakeBucket, Key, Body }));

test("a healthy stack passes, and keeps nothing of the run or of a killed one, but all that is its users'", async () => {
  await put('results/theirs/result.json', '{"rows":[]}');
  const before = await everythingAtRest();
  const killed = 'silt_doctor_1700000000_0123456789ab';
  await put(`tables/${killed}/trial/part-0.parquet`, 'left');
  await glue.send(new CreateDatabaseCommand({ DatabaseInput: { Name: `siltlake__${killed}` } }));

  const { status, checks } = await reportOf(doctor(['--format', 'json']));
  const notOk = Object.values(checks).filter((row) => row.status !== 'ok' && row.check !== 'email');
  expect([status, notOk]).toEqual([0, []]);
  expect(Object.keys(checks)).toEqual(
    expect.arrayContaining([
      'quotas',
      'email',
      'drop',
      'post',
      'upload',
      'query',
      'large-result',
      'job',
      'athena',
    ]),
  );
  expect(checks.query.detail).toContain('4 rows');
  expect(checks.cleanup.detail).toContain('1 earlier one');
  expect(await everythingAtRest()).toEqual(before);

  // Its job went through the Distributed Map, as a big one would.
  const sfn = new SFNClient(config);
  const { executions = [] } = await sfn.send(
    new ListExecutionsCommand({ stateMachineArn: lake.stateMachine }),
  );
  const { executionArn } = executions.toSorted((a, b) => +b.startDate! - +a.startDate!)[0]!;
  expect((await sfn.send(new ListMapRunsCommand({ executionArn }))).mapRuns).toHaveLength(1);
});

test('broken parts are named with their remedies, and Ctrl-C leaves nothing either', async () => {
  const before = await everythingAtRest();
  const lambda = new LambdaClient(config);
  const { EventSourceMappings } = await lambda.send(
    new ListEventSourceMappingsCommand({ FunctionName: lake.functions.ingest }),
  );
  const enable = (Enabled: boolean) =>
    lambda.send(new UpdateEventSourceMappingCommand({ UUID: EventSourceMappings![0]!.UUID, Enabled }));
  await enable(false);
  onTestFinished(() => enable(true).then(() => undefined));

  const running = doctor(['--timeout', '15']);
  // The file is in landing by now, and the POST is under way.
  await expect
    .poll(() => running.output.stdout, { interval: 20, timeout: 120_000 })
    .toMatch(/^failed +drop/m);
  running.child.kill('SIGINT');
  const { status, stdout } = await running.ended;
  expect(status).toBe(1);
  expect(stdout).toMatch(
    /^failed +triggers .* ingest function is Disabled\.\n +To mend: .*Enable the trigger/m,
  );
  expect(stdout).toMatch(/^failed +drop .* nothing has loaded it\.\n +To mend: .*ingest function's log/m);
  expect(stdout).toMatch(/^skipped +athena +Interrupted\.\nok +cleanup/m);
  expect(await everything()).toEqual(before);

  // The event of the deleted file is still in the queue.
  await enable(true);
  expect(await everythingAtRest()).toEqual(before);
});

test.runIf(emulator.enforcesIam)(
  'a caller who could not clean up is told so, and writes nothing',
  async () => {
    const client = new AwsClient({ ...config.credentials, region: config.region, service: 'iam' });
    const iam = async (Action: string, more = {}) => {
      const body = new URLSearchParams({
        Action,
        Version: '2010-05-08',
        UserName: 'ana',
        ...more,
      }).toString();
      const headers = { 'content-type': 'application/x-www-form-urlencoded' };
      return (await client.fetch(emulator.url, { method: 'POST', body, headers })).text();
    };
    const Statement = [
      { Effect: 'Allow', Action: '*', Resource: '*' },
      { Effect: 'Deny', Action: 'glue:DeleteDatabase', Resource: '*' },
    ];
    await iam('CreateUser');
    await iam('PutUserPolicy', {
      PolicyName: 'most',
      PolicyDocument: JSON.stringify({ Version: '2012-10-17', Statement }),
    });
    const key = await iam('CreateAccessKey');
    const [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY] = ['AccessKeyId', 'SecretAccessKey'].map(
      (name) => new RegExp(`<${name}>(.*?)<`).exec(key)![1],
    );

    const before = await everythingAtRest();
    const env = { ...process.env, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY };
    const { status, checks } = await reportOf(doctor(['--format', 'json'], env));
    expect([status, checks.api.status, checks.drop.status]).toEqual([1, 'ok', 'skipped']);
    expect(checks.permissions).toMatchObject({
      status: 'failed',
      detail: expect.stringContaining('glue:DeleteDatabase'),
      remedy: expect.stringContaining('administrator'),
    });
    expect(JSON.stringify(checks)).not.toContain('user/ana');
    expect(await everything()).toEqual(before);
  },
);
