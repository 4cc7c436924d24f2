// A stack is destroyed, and others try to take its place. It deploys many times, and so is not in CI.
import { GetTableCommand, GlueClient } from '@aws-sdk/client-glue';
import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { PutObjectCommand } from '@aws-sdk/client-s3';
import { expect, test } from 'vitest';
import { apiOf, deploy, type Deployment, destroy } from '../deploy.ts';
import { bodyOf, config, emulator, lake, load, s3 } from '../test/lake.ts';

const IMPORT = ['--import-existing-resources'];

const call = (stack: Deployment, service: string) =>
  new LambdaClient(config).send(new InvokeCommand({ FunctionName: stack.functions[service], Payload: '{}' }));

async function ids(stack: Deployment) {
  const body = JSON.stringify({ sql: 'SELECT id FROM kept ORDER BY id' });
  return (await bodyOf(apiOf(stack)('/v1/query', { method: 'POST', body }))).rows.map(({ id }: any) => id);
}

async function glueEntry() {
  const entry = { DatabaseName: 'siltlake__main', Name: 'kept' };
  return (await new GlueClient(config).send(new GetTableCommand(entry))).Table!.StorageDescriptor!;
}

test('a new stack adopts a lake only if told to, only once it is free, and keeps it', async () => {
  const put = (Key: string, Body: string) =>
    s3.send(new PutObjectCommand({ Bucket: lake.landingBucket, Key, Body }));
  const adopt = [lake.lakeBucket, lake.landingBucket, lake.lockTable].join(',');
  const adopting = (context: Record<string, string>) =>
    deploy(emulator, { adopt, lockScheme: 's3a', ...context }, undefined, IMPORT);
  await load('kept/1.csv', 'id\n1\n');
  await call(lake, 'watch');
  const entry = await glueEntry();
  await expect(adopting({ stage: 'early' })).rejects.toThrow(/already exists in stack/);

  await destroy(emulator);
  await put('kept/2.csv', 'id\n2\n');
  const stranger = await deploy(emulator);
  await call(stranger, 'watch');
  expect(await glueEntry()).toEqual(entry);
  await destroy(emulator);

  const swapped = [lake.landingBucket, lake.lakeBucket, lake.lockTable].join(',');
  await expect(adopting({ stage: 'swapped', adopt: swapped })).rejects.toThrow(/is not the bucket of a lake/);
  await destroy(emulator, { stage: 'swapped' });

  const heir = await adopting({});
  expect([heir.lakeBucket, await ids(heir)]).toEqual([lake.lakeBucket, [1]]);
  await call(heir, 'sweep');
  await put('kept/3.csv', 'id,name\n3,x\n');
  await expect.poll(() => ids(heir)).toEqual([1, 2, 3]);
  await expect.poll(async () => (await glueEntry()).Columns).toContainEqual({ Name: 'name', Type: 'string' });

  await expect(deploy(emulator)).rejects.toThrow(/has the lock scheme s3a/);
  await expect(deploy(emulator, { lockScheme: 's3a' })).rejects.toThrow(/Give adopt with those names again/);
  expect(await ids(heir)).toEqual([1, 2, 3]);
}, 1_800_000);
