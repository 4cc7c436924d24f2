import { GetTablesCommand, GlueClient } from '@aws-sdk/client-glue';
import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { CreateBucketCommand, GetObjectCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { AssumeRoleCommand, STSClient } from '@aws-sdk/client-sts';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { openLake } from '../../lib/lake/index.ts';
import { avroOf, zipOf } from '../../test/support/containers.ts';
import { recordedCalls, takeRefusals } from '../calls.ts';
import { apiOf, deploy, type Deployment } from '../deploy.ts';
import { bodyOf, config, emulator, s3 } from './lake.ts';

const Bucket = 'partner-exports';
const FOLDER = `sales/${Bucket}/orders/`;
const put = (Key: string, Body: string | Uint8Array) => s3.send(new PutObjectCommand({ Bucket, Key, Body }));

let deployed: Deployment;

beforeAll(async () => {
  await s3.send(new CreateBucketCommand({ Bucket }));
  await put('orders/old.csv', 'id\n1\n');
  deployed = await deploy(emulator, {}, 'npx tsx localstack/own-app.ts');
}, 400_000);

test("an added bucket's files load once each, by its events and by its sweep, in any format", async () => {
  const api = apiOf(deployed);
  const ids = async () => {
    const body = JSON.stringify({ sql: 'SELECT list(id ORDER BY id) AS ids FROM sales' });
    const answer = await api('/v1/query', { method: 'POST', body });
    return ((await answer.json()) as { rows?: { ids: number[] }[] }).rows?.[0]?.ids;
  };
  const sweep = async () => {
    const { Payload } = await new LambdaClient(config).send(
      new InvokeCommand({
        FunctionName: deployed.functions.sweep,
        Payload: JSON.stringify({ folder: FOLDER }),
      }),
    );
    return JSON.parse(Payload!.transformToString());
  };
  const patiently = { timeout: 120_000, interval: 1000 };

  await put('private/other.csv', 'id\n99\n');
  await put('orders/new one.xml', '<orders><order id="2"/></orders>');
  await put('orders/new.zip', zipOf({ 'a.csv': 'id\n3\n', 'b.csv': 'id\n4\n' }));
  await put('orders/new.avro', avroOf({ id: 'long' }, [{ id: 5 }], 'snappy'));
  await expect.poll(ids, patiently).toEqual([2, 3, 4, 5]);

  expect(await sweep()).toEqual({ found: 1 });
  await expect.poll(ids, patiently).toEqual([1, 2, 3, 4, 5]);
  await expect.poll(sweep, patiently).toEqual({ found: 0 });
  const { rows } = await bodyOf(api('/v1/tables/sales/loads'));
  expect(rows).toContainEqual(expect.objectContaining({ file: `${FOLDER}new one.xml`, status: 'committed' }));

  const lake = await openLake(`aws:${deployed.stackName}`);
  onTestFinished(() => lake.close());
  expect(await lake.files.landing.head(`${FOLDER}old.csv`)).toMatchObject({ size: 5 });
}, 400_000);

async function credentialsOf(role: string) {
  const { Credentials } = await new STSClient(config).send(
    new AssumeRoleCommand({ RoleArn: `arn:aws:iam::000000000000:role/${role}`, RoleSessionName: 'test' }),
  );
  const { AccessKeyId = '', SecretAccessKey = '', SessionToken } = Credentials!;
  return { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: SessionToken };
}

const s3Of = async (role: string) =>
  new S3Client({ ...config, forcePathStyle: true, credentials: await credentialsOf(role) });

async function send(role: string, path: string, sql: string, stage = '$default') {
  const apiUrl = deployed.apiUrl.replace('$default', () => stage);
  const api = apiOf({ ...deployed, apiUrl }, await credentialsOf(role));
  return api(path, { method: 'POST', body: JSON.stringify({ sql }) });
}

async function libraryOf(role: string) {
  const setCredentials = (given: { accessKeyId: string; secretAccessKey: string; sessionToken?: string }) => {
    vi.stubEnv('AWS_ACCESS_KEY_ID', given.accessKeyId);
    vi.stubEnv('AWS_SECRET_ACCESS_KEY', given.secretAccessKey);
    vi.stubEnv('AWS_SESSION_TOKEN', given.sessionToken);
  };
  setCredentials(await credentialsOf(role));
  const lake = await openLake(`aws:${deployed.stackName}`);
  onTestFinished(() => lake.close().finally(() => setCredentials(config.credentials)));
  return lake;
}

/** The calls that were refused since the last look, as `role action`. */
const refusals = () => [...new Set(takeRefusals(emulator).map(({ role, action }) => `${role} ${action}`))];

describe.runIf(emulator.enforcesIam)('the holder of a grant makes only calls that it allows', () => {
  test('grantWrite, grantDrop and grantCommit', async () => {
    await bodyOf(send('writer', '/v1/sql', 'CREATE TABLE granted (id INT, day STRING) PARTITIONED BY (day)'));
    const file = { Bucket: deployed.landingBucket, Key: 'granted/a.csv', Body: 'id,day\n1,mon\n' };
    await (await s3Of('dropper')).send(new PutObjectCommand(file));
    const lake = await libraryOf('committer');
    await expect.poll(async () => (await lake.sql('FROM granted')).rows).toHaveLength(1);
    await lake.sql(`INSERT INTO granted VALUES (2, 'tue'), (3, 'tue'); PURGE FROM granted WHERE id = 3;
      OPTIMIZE granted; VACUUM granted; CREATE USER app FOR IAM 'arn:aws:iam::000000000000:role/caller';
      GRANT SELECT ON granted TO app`);
    await (await lake.as('app')).sql('FROM granted');
    await lake.table('granted').dataset();
    await lake.settled();
    expect(refusals()).toEqual([]);
  });

  test("a commit to a registered table has been followed by the time of the function's answer", async () => {
    const owner = await openLake(`s3://${Bucket}/gold`);
    await owner.sql(
      "CREATE TABLE t (id INT) TBLPROPERTIES ('delta.checkpointInterval' = '1', 'silt.maintain' = 'true')",
    );
    await owner.close();
    const register = `CREATE TABLE gold LOCATION 's3://${Bucket}/gold/tables/main/t'`;
    await bodyOf(send('writer', '/v1/sql', `${register}; INSERT INTO gold VALUES (1)`));
    const { Body } = await s3.send(
      new GetObjectCommand({ Bucket, Key: 'gold/tables/main/t/_delta_log/_last_checkpoint' }),
    );
    expect(JSON.parse(await Body!.transformToString())).toMatchObject({ version: 1 });
  });

  test('grantRead, with the copies of a dataset', async () => {
    await bodyOf(send('reader', '/v1/query', 'FROM granted'));
    const lake = await libraryOf('reader');
    expect((await lake.sql('FROM gold')).rows).toEqual([{ id: 1 }]);
    expect((await lake.sql('FROM information_schema.audit')).rows).not.toEqual([]);
    const { files } = await lake.table('granted').dataset();
    expect(files.map(({ url }) => url.includes('/results/callers/'))).toEqual([true, true]);
    expect((await fetch(files[0]!.url)).status).toBe(200);
    expect(refusals()).toEqual([]);
  });

  test('grantCall and grantAthena', async () => {
    await (await send('caller', '/v1/query', 'FROM granted', 'users')).text();
    const glue = new GlueClient({ ...config, credentials: await credentialsOf('analyst') });
    const { TableList } = await glue.send(new GetTablesCommand({ DatabaseName: 'added__main' }));
    expect(TableList!.map(({ Name }) => Name)).toContain('granted');
    const Key = `tables/main/sales/_delta_log/${'0'.repeat(20)}.json`;
    await (await s3Of('analyst')).send(new GetObjectCommand({ Bucket: deployed.lakeBucket, Key }));
    expect(refusals()).toEqual([]);
  });

  test('each role is on the record, and so is a call beyond its grant', async () => {
    const roles = [...new Set(recordedCalls(emulator).map(({ role }) => role))];
    const functions = ['ApiRead', 'ApiWrite', 'IngestLoad', 'IngestSweep', 'AfterCommit', 'Guard'];
    for (const name of ['dropper', 'caller', 'reader', 'analyst', 'writer', 'committer', ...functions])
      expect(roles).toContainEqual(expect.stringContaining(name));

    const planted = { Bucket: deployed.lakeBucket, Key: 'results/copies/planted', Body: '' };
    await expect((await s3Of('reader')).send(new PutObjectCommand(planted))).rejects.toThrow(
      'not authorized',
    );
    expect((await send('caller', '/v1/query', 'FROM granted')).status).toBe(403);
    expect(refusals()).toEqual(['reader s3:PutObject', 'caller execute-api:Invoke']);
  });
});
