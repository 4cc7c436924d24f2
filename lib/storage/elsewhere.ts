// Opens the store of an external table, whose folder or bucket lies outside the lake.
import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SiltError, shown } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { type CloudPlace, parseCloudUrl } from './cloud-url.ts';
import { FolderStore } from './folder/folder-store.ts';
import { parseWebHdfsUrl } from './hdfs/webhdfs-url.ts';
import type { ObjectStore } from './object-store.ts';
import { prefixed } from './prefixed.ts';
import { parseS3Url } from './s3/s3-url.ts';

async function openBucket(place: CloudPlace, runtime: Runtime): Promise<ObjectStore> {
  const { BucketStore } = await import('./bucket-store.ts');
  if ('bucket' in place) {
    const { GcsBucket } = await import('./gcs/gcs-bucket.ts');
    return new BucketStore(new GcsBucket(place.bucket), runtime);
  }
  const [{ AzureBucket }, { azureAccount }] = await Promise.all([
    import('./azure/azure-bucket.ts'),
    import('./azure/azure-account.ts'),
  ]);
  return new BucketStore(new AzureBucket(await azureAccount(place), place.container), runtime);
}

/** Opens a location for a lake that runs on this machine: a folder, or a bucket with the user's own credentials. */
export function localElsewhere(runtime: Runtime): (url: string) => Promise<ObjectStore> {
  let inS3: Promise<(url: string) => Promise<ObjectStore>> | undefined;
  // A bucket's client keeps its connections and its token.
  const buckets = new Map<string, ObjectStore>();
  return async (url) => {
    const s3 = parseS3Url(url);
    if (s3) {
      inS3 ??= import('./s3/aws-storage.ts').then(
        ({ awsStorage }) => awsStorage({ lakeBucket: s3.bucket }, runtime).elsewhere,
      );
      return (await inS3)(url);
    }
    const hdfs = parseWebHdfsUrl(url);
    if (hdfs) return (await import('./hdfs/webhdfs-store.ts')).webHdfsStore(hdfs, runtime);
    const place = parseCloudUrl(url);
    if (place) {
      const name = JSON.stringify({ ...place, prefix: undefined });
      const bucket = buckets.get(name) ?? (await openBucket(place, runtime));
      buckets.set(name, bucket);
      return place.prefix ? prefixed(bucket, place.prefix) : bucket;
    }
    const path = url.startsWith('file:') ? fileURLToPath(url) : url;
    if (/^[a-z][a-z0-9]+:/i.test(path) && !isAbsolute(path))
      throw new SiltError(
        'unsupported',
        `A location is a folder, or a URL with s3://, gs://, az://, abfss:// or webhdfs://, not ${shown(url)}.`,
      );
    return new FolderStore(path, runtime);
  };
}
