import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { CreateBucketCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { expect, onTestFinished, test } from 'vitest';
import { openLake } from '../../lib/lake/index.ts';
import { avroOf, zipOf } from '../../test/support/containers.ts';
import { apiOf, deploy } from '../deploy.ts';
import { bodyOf, config, emulator, s3 } from './lake.ts';

const Bucket = 'partner-exports';
const FOLDER = `sales/${Bucket}/orders/`;
const put = (Key: string, Body: string | Uint8Array) => s3.send(new PutObjectCommand({ Bucket, Key, Body }));

test("an added bucket's files load once each, by its events and by its sweep, in any format", async () => {
  await s3.send(new CreateBucketCommand({ Bucket }));
  await put('orders/old.csv', 'id\n1\n');
  const deployed = await deploy(emulator, {}, 'npx tsx localstack/added-landing-app.ts');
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
