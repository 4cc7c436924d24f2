// The buckets and lock table of a lake on AWS. Only such a lake loads this file, and with it the SDK.
import { SiltError, shown } from '../../base/errors.ts';
import { parseS3Url } from './s3-url.ts';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import type { Runtime } from '../../base/runtime.ts';
import { type AddedLanding, withAddedLandings } from '../added-landing.ts';
import { BucketClients } from './bucket-clients.ts';
import { DynamoLock } from './dynamo-lock.ts';
import { webHdfsStore } from '../hdfs/webhdfs-store.ts';
import { parseWebHdfsUrl } from '../hdfs/webhdfs-url.ts';
import { type LakeStorage, storesIn } from '../lake-storage.ts';
import { prefixed } from '../prefixed.ts';
import { S3Store } from './s3-store.ts';

const RESULTS = 'results/';

export interface AwsLocation {
  lakeBucket: string;
  /** Empty, or ending in `/`. */
  prefix?: string;
  /** Without a landing bucket, landing is a folder of the lake bucket. */
  landingBucket?: string;
  addedLandings?: AddedLanding[];
  lockTable?: string;
  lockScheme?: string;
  sharingUrl?: string;
  isInFunction?: boolean;
  /** The caller's `aws:userid`. Their copies of data files are kept apart, so that a reader cannot plant one for others. */
  callerId?: string;
}

/** The SDK sets no time limit of its own, so a dead connection would hold a commit for ever. */
export function clientSettings(): {
  region: string | undefined;
  maxAttempts: number;
  requestHandler: { connectionTimeout: number; socketTimeout: number };
} {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  // The AWS command line reads the second name too.
  const region = process.env.AWS_REGION ?? process.env.AWS_DEFAULT_REGION;
  return { region, maxAttempts: 5, requestHandler: { connectionTimeout: 10_000, socketTimeout: 30_000 } };
}

export function s3Settings(): ReturnType<typeof clientSettings> & { forcePathStyle: boolean } {
  return {
    ...clientSettings(),
    forcePathStyle: Boolean(process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL),
  };
}

export function awsStorage(
  {
    lakeBucket,
    prefix = '',
    landingBucket,
    addedLandings = [],
    lockTable,
    lockScheme = 's3',
    sharingUrl,
    isInFunction,
    callerId,
  }: AwsLocation,
  runtime: Runtime,
): LakeStorage {
  const clients = new BucketClients(s3Settings());
  const bucket = new S3Store(clients.sender(lakeBucket), lakeBucket, { runtime });
  const stores = storesIn(prefix ? prefixed(bucket, prefix) : bucket, async (url) => {
    const hdfs = parseWebHdfsUrl(url);
    if (hdfs) return webHdfsStore(hdfs, runtime, isInFunction);
    const place = parseS3Url(url);
    if (!place)
      throw new SiltError(
        'invalid_argument',
        `A location of a lake on AWS is s3://bucket/prefix or webhdfs://host:port/path, not ${shown(url)}.`,
      );
    const store = new S3Store(clients.sender(place.bucket), place.bucket, { runtime });
    return place.prefix ? prefixed(store, place.prefix) : store;
  });
  const landing = (key: string): { Bucket: string; Key: string } =>
    landingBucket
      ? { Bucket: landingBucket, Key: key }
      : { Bucket: lakeBucket, Key: `${prefix}landing/${key}` };
  const versioned = (name: string): S3Store =>
    new S3Store(clients.sender(name), name, { runtime, listsVersions: true });
  return {
    ...stores,
    copies: callerId ? prefixed(bucket, `${prefix}${RESULTS}callers/${callerId}/`) : stores.copies,
    sharingUrl,
    landing: landingBucket
      ? withAddedLandings(versioned(landingBucket), addedLandings, versioned)
      : stores.landing,
    lock: lockTable
      ? new DynamoLock(new DynamoDBClient(clientSettings()), lockTable, lockScheme, runtime)
      : undefined,
    signer: {
      results: prefixed(bucket, prefix + RESULTS),
      resultUrl: (key, contentType, expiresIn) =>
        getSignedUrl(
          clients.signer(lakeBucket),
          new GetObjectCommand({
            Bucket: lakeBucket,
            Key: prefix + RESULTS + key,
            ResponseContentType: contentType,
          }),
          { expiresIn },
        ),
      objectUrl(url, expiresIn) {
        const [, Bucket = '', Key] = /^s3:\/\/([^/]+)\/(.*)$/s.exec(url) ?? [];
        return getSignedUrl(clients.signer(Bucket), new GetObjectCommand({ Bucket, Key }), { expiresIn });
      },
      uploadUrl: (key, expiresIn) =>
        getSignedUrl(clients.signer(landing(key).Bucket), new PutObjectCommand(landing(key)), { expiresIn }),
    },
  };
}
