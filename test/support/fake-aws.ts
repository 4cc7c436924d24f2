// S3 and DynamoDB behind the real SDK clients, as far as a lake uses them.
import { Readable } from 'node:stream';
import { DynamoDBClient, PutItemCommand, QueryCommand } from '@aws-sdk/client-dynamodb';
import {
  CopyObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { mockClient } from 'aws-sdk-client-mock';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { DynamoLock } from '../../lib/storage/s3/dynamo-lock.ts';
import { S3Store } from '../../lib/storage/s3/s3-store.ts';
import { hurriedRuntime } from './faults.ts';

/** Small, so that every listing of note is paged. */
const PAGE_KEYS = 3;
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

export const OFFLINE = {
  region: 'us-east-1',
  endpoint: 'http://127.0.0.1:1',
  credentials: { accessKeyId: 'test', secretAccessKey: 'test' },
};

export function awsError(name: string, httpStatusCode: number, more = {}) {
  return Object.assign(new Error(name), { name, $metadata: { httpStatusCode }, ...more });
}

/** Sees each request as `Command key`, and decides whether and when to carry it out. */
export type Tap = (request: string, carryOut: () => any) => any;

export class FakeAws {
  readonly objects = new Map<string, { bytes: Buffer; ETag: string }>();
  readonly items = new Map<string, any>();
  #writes = 0;

  /** One process's view. */
  connect(tap: Tap = (_, carryOut) => carryOut()) {
    const [s3, dynamo] = [new S3Client(OFFLINE), new DynamoDBClient(OFFLINE)];
    const [s3Mock, dynamoMock] = [mockClient(s3), mockClient(dynamo)];
    const via = (name: (input: any) => string, handle: (input: any) => any) => async (input: any) =>
      tap(name(input), () => handle(input));
    s3Mock.on(PutObjectCommand).callsFake(
      via(
        ({ Key }) => `Put ${Key}`,
        (input) => this.#put(input),
      ),
    );
    s3Mock.on(CopyObjectCommand).callsFake(
      via(
        ({ Key }) => `Copy ${Key}`,
        ({ Key, CopySource }) => {
          const source = this.objects.get(decodeURIComponent(CopySource.slice(CopySource.indexOf('/') + 1)));
          if (!source) throw awsError('NoSuchKey', 404);
          return this.#put({ Key, Body: source.bytes });
        },
      ),
    );
    s3Mock.on(GetObjectCommand).callsFake(
      via(
        ({ Key }) => `Get ${Key}`,
        (input) => this.#get(input),
      ),
    );
    s3Mock.on(HeadObjectCommand).callsFake(
      via(
        ({ Key }) => `Head ${Key}`,
        (input) => this.#get(input),
      ),
    );
    s3Mock.on(ListObjectsV2Command).callsFake(
      via(
        ({ Prefix }) => `List ${Prefix}`,
        (input) => this.#list(input),
      ),
    );
    s3Mock.on(DeleteObjectsCommand).callsFake(
      via(
        (input) => `Delete ${input.Delete.Objects[0].Key}`,
        (input) => this.#delete(input),
      ),
    );
    dynamoMock.on(QueryCommand).callsFake(
      via(
        () => 'Query',
        (input) => this.#query(input),
      ),
    );
    dynamoMock.on(PutItemCommand).callsFake(
      via(
        ({ Item }) => (Item.complete.S === 'true' ? 'Complete' : 'Claim'),
        (input) => this.#putItem(input),
      ),
    );
    const runtime = hurriedRuntime();
    return {
      store: new S3Store(s3, 'lake', { runtime }),
      lock: new DynamoLock(dynamo, 'locks', 's3a', systemRuntime),
      runtime,
    };
  }

  #put({ Key, Body, IfNoneMatch, IfMatch }: any) {
    const old = this.objects.get(Key);
    if (IfMatch && !old) throw awsError('NoSuchKey', 404);
    if ((IfNoneMatch && old) || (IfMatch && IfMatch !== old?.ETag)) throw awsError('PreconditionFailed', 412);
    const ETag = `"${++this.#writes}"`;
    this.objects.set(Key, { bytes: Buffer.from(Body), ETag });
    return { ETag };
  }

  #get({ Key, Range = '0-Infinity' }: any) {
    const object = this.objects.get(Key);
    if (!object) throw awsError('NoSuchKey', 404);
    const [start, last] = Range.replace('bytes=', '').split('-').map(Number);
    const bytes = object.bytes.subarray(start, last + 1);
    return { ETag: object.ETag, ContentLength: bytes.length, Body: Readable.from([bytes]) };
  }

  #list({ Prefix, StartAfter = '', ContinuationToken = StartAfter, Delimiter }: any) {
    const grouped = (key: string) =>
      Delimiter && key.includes('/', Prefix.length) ? key.slice(0, key.indexOf('/', Prefix.length) + 1) : key;
    const names = [...new Set([...this.objects.keys()].filter((key) => key.startsWith(Prefix)).map(grouped))]
      .filter((key) => key > ContinuationToken)
      .toSorted();
    const page = names.slice(0, PAGE_KEYS);
    return {
      Contents: page
        .filter((key) => this.objects.has(key))
        .map((Key) => ({
          Key,
          Size: this.objects.get(Key)!.bytes.length,
          ETag: this.objects.get(Key)!.ETag,
        })),
      CommonPrefixes: page.filter((key) => !this.objects.has(key)).map((key) => ({ Prefix: key })),
      IsTruncated: names.length > PAGE_KEYS,
      NextContinuationToken: page.at(-1),
    };
  }

  #delete({ Delete }: any) {
    for (const { Key } of Delete.Objects) this.objects.delete(Key);
    return {};
  }

  #query({ ExpressionAttributeValues }: any) {
    const keys = [...this.items.keys()]
      .filter((key) => key.startsWith(`${ExpressionAttributeValues[':path'].S} `))
      .toSorted();
    return { Items: keys.slice(-1).map((key) => this.items.get(key)) };
  }

  #putItem({ Item, ConditionExpression }: any) {
    const key = `${Item.tablePath.S} ${Item.fileName.S}`;
    if (ConditionExpression && this.items.has(key))
      throw awsError('ConditionalCheckFailedException', 400, { Item: this.items.get(key) });
    this.items.set(key, Item);
    return {};
  }
}
