// The deployed lake, as the tests reach it.
import { setTimeout } from 'node:timers/promises';
import {
  GetFunctionConfigurationCommand,
  InvokeCommand,
  LambdaClient,
  UpdateFunctionConfigurationCommand,
} from '@aws-sdk/client-lambda';
import {
  GetBucketNotificationConfigurationCommand,
  type NotificationConfiguration,
  PutBucketNotificationConfigurationCommand,
  paginateListObjectsV2,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { SNSClient, SubscribeCommand } from '@aws-sdk/client-sns';
import {
  CreateQueueCommand,
  GetQueueAttributesCommand,
  ReceiveMessageCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import { expect, inject, vi } from 'vitest';
import { apiOf } from '../deploy.ts';
import { clientConfig, environmentFor } from '../emulator.ts';

export const emulator = inject('emulator');
export const lake = inject('deployment');

// The library finds its endpoint and credentials in the environment.
const environment = environmentFor(emulator);
for (const name of Object.keys({ ...process.env, ...environment })) vi.stubEnv(name, environment[name]);

export const config = clientConfig(emulator.url);
export const s3 = new S3Client({ ...config, forcePathStyle: true });
export const sqs = new SQSClient(config);
export const api = apiOf(lake);

export const post = (path: string, body: string, headers: Record<string, string> = {}) =>
  api(path, { method: 'POST', body, headers });

/** The body of an answer that must be a success. */
export async function bodyOf(answer: Promise<Response>): Promise<any> {
  const response = await answer;
  const text = await response.text();
  if (!response.ok) throw new Error(`${response.status}: ${text}`);
  return JSON.parse(text);
}

export const get = (path: string) => bodyOf(api(path));

/** The first column of a query's result. */
export async function column(sql: string) {
  const { rows } = await bodyOf(post('/v1/query', JSON.stringify({ sql })));
  return rows.map((row: object) => Object.values(row)[0]);
}

export const upload = (Key: string, Body: string | Uint8Array) =>
  s3.send(new PutObjectCommand({ Bucket: lake.landingBucket, Key, Body }));

export async function statuses(table: string) {
  const { rows } = await get(`/v1/tables/${table}/loads`);
  return Object.fromEntries(rows.map(({ file, status }: any) => [file, status]));
}

/** Uploads a file that must load, and waits for it. */
export async function load(key: string, content: string) {
  await upload(key, content);
  await expect.poll(() => statuses(key.split('/')[0]!)).toMatchObject({ [key]: 'committed' });
}

export async function keysUnder(Prefix: string) {
  const keys: string[] = [];
  for await (const { Contents = [] } of paginateListObjectsV2(
    { client: s3 },
    { Bucket: lake.lakeBucket, Prefix },
  )) {
    keys.push(...Contents.map(({ Key }) => Key!.slice(Prefix.length)));
  }
  return keys;
}

export async function invoke(service: string, event: object) {
  const { FunctionError, Payload } = await new LambdaClient(config).send(
    new InvokeCommand({ FunctionName: lake.functions[service], Payload: JSON.stringify(event) }),
  );
  if (FunctionError) throw new Error(Payload!.transformToString());
  return JSON.parse(Payload!.transformToString());
}

/** Returns what puts the function's own limits back. */
export async function lowerLimits(service: string, limits: Record<string, string>) {
  const lambda = new LambdaClient(config);
  const FunctionName = lake.functions[service];
  const { Environment } = await lambda.send(new GetFunctionConfigurationCommand({ FunctionName }));
  const set = (Variables: Record<string, string> | undefined) =>
    lambda.send(new UpdateFunctionConfigurationCommand({ FunctionName, Environment: { Variables } }));
  await set({ ...Environment?.Variables, ...limits });
  return () => set(Environment?.Variables);
}

/** Waiting, in flight or delayed. */
async function messagesIn(QueueUrl: string) {
  const { Attributes = {} } = await sqs.send(
    new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }),
  );
  const counts = Object.entries(Attributes).filter(([name]) =>
    name.startsWith('ApproximateNumberOfMessages'),
  );
  return counts.reduce((sum, [, count]) => sum + Number(count), 0);
}

/** Waits until ingest has dealt with every message, and given up on none. */
export async function ingestIsIdle() {
  await expect.poll(() => messagesIn(lake.ingestQueueUrl)).toBe(0);
  expect(await Promise.all(lake.deadLetterQueueUrls.map(messagesIn))).toEqual([0, 0]);
}

/** Uploads files with the bucket's notifications off, and returns the events that S3 would have sent. */
export async function uploadUnannounced(...files: [key: string, content: string][]) {
  const Bucket = lake.landingBucket;
  const notify = (NotificationConfiguration: NotificationConfiguration) =>
    s3.send(new PutBucketNotificationConfigurationCommand({ Bucket, NotificationConfiguration }));
  const { QueueConfigurations } = await s3.send(new GetBucketNotificationConfigurationCommand({ Bucket }));
  await notify({});
  const events: string[] = [];
  try {
    for (const [key, content] of files) {
      const { ETag, VersionId } = await upload(key, content);
      const object = { key, size: content.length, eTag: JSON.parse(ETag!), versionId: VersionId };
      const record = {
        eventSource: 'aws:s3',
        eventName: 'ObjectCreated:Put',
        eventTime: new Date().toISOString(),
        s3: { bucket: { name: Bucket }, object },
      };
      events.push(JSON.stringify({ Records: [record] }));
    }
  } finally {
    // The emulator looks at the configuration in a thread, after it has answered the upload.
    await setTimeout(500);
    await notify({ QueueConfigurations });
  }
  return events;
}

/** Subscribes a queue to the digests, and returns a function that gives all that has arrived. */
export async function watchAlerts(QueueName = 'alerts') {
  const arn = lake.digestTopic.replace(':sns:', ':sqs:').replace(/[^:]+$/, QueueName);
  const Statement = {
    Effect: 'Allow',
    Principal: { Service: 'sns.amazonaws.com' },
    Action: 'sqs:SendMessage',
    Resource: arn,
  };
  const Policy = JSON.stringify({ Version: '2012-10-17', Statement: [Statement] });
  const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName, Attributes: { Policy } }));
  await new SNSClient(config).send(
    new SubscribeCommand({ TopicArn: lake.digestTopic, Protocol: 'sqs', Endpoint: arn }),
  );
  const alerts: unknown[] = [];
  return async () => {
    const { Messages = [] } = await sqs.send(
      new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10 }),
    );
    alerts.push(...Messages.map(({ Body }) => JSON.parse(Body!)));
    return alerts;
  };
}
