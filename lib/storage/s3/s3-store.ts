import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import {
  CopyObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  type GetObjectCommandOutput,
  HeadObjectCommand,
  type HeadObjectCommandOutput,
  ListObjectsV2Command,
  type ListObjectsV2CommandOutput,
  ListObjectVersionsCommand,
  type ListObjectVersionsCommandOutput,
  type ObjectVersion,
  PutObjectCommand,
  type S3Client,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { SiltError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import { type Runtime, systemRuntime } from '../../base/runtime.ts';
import { awsFailure, hasErrorName, httpStatusOf } from './aws-failure.ts';
import {
  type Bucket,
  type Identity,
  pages,
  type UploadPart,
  type Send,
  type Verdict,
  type Write,
} from '../bucket.ts';
import { BucketStore } from '../bucket-store.ts';
import type { ObjectInfo } from '../object-store.ts';

const PART_BYTES = 8 * MIB;
const MAX_PARTS = 10_000;

export interface S3StoreOptions {
  /** Lists with each object's version, which needs s3:ListBucketVersions. */
  listsVersions?: boolean;
  runtime?: Runtime;
}

/** An event's ETag comes without the quotes, and an object from before versioning has the version `null`. */
export function s3Identity(etag = '', versionId?: string): Identity {
  return { etag: `"${etag.replaceAll('"', '')}"`, ...(versionId && versionId !== 'null' && { versionId }) };
}

function infoOf(key: string, output: HeadObjectCommandOutput | GetObjectCommandOutput): ObjectInfo {
  return {
    key,
    size: output.ContentLength ?? 0,
    modifiedMs: output.LastModified?.getTime() ?? 0,
    ...s3Identity(output.ETag, output.VersionId),
  };
}

/** A server that keeps real folders, such as SeaweedFS, answers for one as for an empty object with no ETag. */
function isFolder({ ContentLength, ETag = '' }: HeadObjectCommandOutput | GetObjectCommandOutput): boolean {
  return ContentLength === 0 && ETag.replaceAll('"', '') === '';
}

function listedInfo({ Key = '', Size = 0, LastModified, ETag, VersionId }: ObjectVersion): ObjectInfo {
  return { key: Key, size: Size, modifiedMs: LastModified?.getTime() ?? 0, ...s3Identity(ETag, VersionId) };
}

/** Its SDK repeats requests itself, so a conditional write can be refused because of its own first try. */
class S3Bucket implements Bucket {
  readonly hasOwnTimeouts = true;
  readonly keysPerDelete = 1000;
  readonly failure = awsFailure;
  readonly #client: S3Client;
  readonly #name: string;
  readonly #listsVersions: boolean;

  constructor(client: S3Client, name: string, listsVersions: boolean) {
    this.#client = client;
    this.#name = name;
    this.#listsVersions = listsVersions;
  }

  url(key: string): string {
    return `s3://${this.#name}/${key}`;
  }

  verdictOf(error: unknown): Verdict {
    const status = httpStatusOf(error);
    // A missing bucket is a 404 too, and must not pass for an empty one.
    if (status === 404 && !hasErrorName(error, 'NoSuchBucket', 'NoSuchUpload')) return 'absent';
    // A 409 says that nobody has won yet, so the write starts again.
    return status === 409 ? 'busy' : status === 412 ? 'unmet' : 'failed';
  }

  async head(key: string): Promise<ObjectInfo | undefined> {
    const output = await this.#client.send(new HeadObjectCommand(this.#at(key)));
    return isFolder(output) ? undefined : infoOf(key, output);
  }

  async open(
    key: string,
    { range, versionId }: UploadPart,
  ): Promise<{ info: ObjectInfo; body: Readable } | undefined> {
    const Range = range && `bytes=${range.start}-${range.end - 1}`;
    const output = await this.#client.send(
      new GetObjectCommand({ ...this.#at(key), VersionId: versionId, Range }),
    );
    const body = output.Body as Readable;
    if (!isFolder(output)) return { info: infoOf(key, output), body };
    body.resume();
    return undefined;
  }

  async write(key: string, { content, expected }: Write): Promise<Identity> {
    const target = {
      ...this.#at(key),
      ...(expected === null ? { IfNoneMatch: '*' } : expected && { IfMatch: expected }),
    };
    if ('bytes' in content) {
      const { ETag, VersionId } = await this.#client.send(
        new PutObjectCommand({ ...target, Body: content.bytes }),
      );
      return s3Identity(ETag, VersionId);
    }
    const partSize = Math.max(PART_BYTES, Math.ceil(content.size / MAX_PARTS));
    const file = createReadStream(content.path, { highWaterMark: MIB });
    try {
      const params = { ...target, Body: file };
      const { ETag, VersionId } = await new Upload({ client: this.#client, partSize, params }).done();
      return s3Identity(ETag, VersionId);
    } finally {
      file.destroy();
    }
  }

  async copy(from: string, to: string): Promise<boolean> {
    const CopySource = [this.#name, ...from.split('/')].map(encodeURIComponent).join('/');
    try {
      await this.#client.send(new CopyObjectCommand({ ...this.#at(to), CopySource }));
      return true;
    } catch (error) {
      // S3 refuses a source of over 5 GB with the first, and SeaweedFS an absent one with the second.
      if (hasErrorName(error, 'InvalidRequest', 'InvalidArgument')) return false;
      throw error;
    }
  }

  async *list(prefix: string, startAfter: string | undefined, send: Send): AsyncIterable<ObjectInfo> {
    if (this.#listsVersions) {
      for await (const version of this.#versions(prefix, startAfter, send))
        if (version.IsLatest) yield listedInfo(version);
    } else {
      for await (const { Contents = [] } of this.#pages(prefix, { StartAfter: startAfter }, send))
        for (const { Key, Size, LastModified, ETag } of Contents)
          yield listedInfo({ Key, Size, LastModified, ETag });
    }
  }

  async *prefixes(prefix: string, send: Send): AsyncIterable<string> {
    for await (const { CommonPrefixes = [] } of this.#pages(prefix, { Delimiter: '/' }, send))
      yield* CommonPrefixes.map(({ Prefix = '' }) => Prefix);
  }

  async versionsAfter(key: string, versionId: string, send: Send): Promise<string[]> {
    const later: string[] = [];
    for await (const { Key, VersionId = '' } of this.#versions(key, undefined, send)) {
      if (Key !== key || VersionId === versionId) break;
      later.push(VersionId);
    }
    return later;
  }

  async deletedMs(key: string, send: Send): Promise<number | undefined> {
    // A key comes before all that start with it, and its newest version or delete marker comes first.
    const input = { Bucket: this.#name, Prefix: key, MaxKeys: 1 };
    const { DeleteMarkers = [] } = await send(() => this.#client.send(new ListObjectVersionsCommand(input)));
    return DeleteMarkers.find(({ Key, IsLatest }) => Key === key && IsLatest)?.LastModified?.getTime();
  }

  async delete(keys: readonly string[]): Promise<void> {
    const Delete = { Objects: keys.map((key) => ({ Key: key })), Quiet: true };
    // S3 reports the keys that it failed on inside a 200.
    const { Errors = [] } = await this.#client.send(new DeleteObjectsCommand({ Bucket: this.#name, Delete }));
    const [first] = Errors;
    if (first)
      throw new SiltError(
        'storage_failed',
        `${Errors.length} objects were not deleted, such as ${this.url(first.Key ?? '')} (${first.Code}).`,
      );
  }

  #at(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#name, Key: key };
  }

  #pages(
    prefix: string,
    options: { StartAfter?: string; Delimiter?: string },
    send: Send,
  ): AsyncIterable<ListObjectsV2CommandOutput> {
    const input = { Bucket: this.#name, Prefix: prefix, ...options };
    return pages<ListObjectsV2CommandOutput, string>(
      send,
      (token) => this.#client.send(new ListObjectsV2Command({ ...input, ContinuationToken: token })),
      (page) => (page.IsTruncated ? page.NextContinuationToken : undefined),
    );
  }

  /** Lists versions in key order, with each key's newest first. */
  async *#versions(
    prefix: string,
    startAfter: string | undefined,
    send: Send,
  ): AsyncGenerator<ObjectVersion> {
    const input = { Bucket: this.#name, Prefix: prefix, KeyMarker: startAfter };
    const listing = pages<ListObjectVersionsCommandOutput, object>(
      send,
      (markers) => this.#client.send(new ListObjectVersionsCommand({ ...input, ...markers })),
      (page) =>
        page.IsTruncated
          ? { KeyMarker: page.NextKeyMarker, VersionIdMarker: page.NextVersionIdMarker }
          : undefined,
    );
    for await (const { Versions = [] } of listing) yield* Versions;
  }
}

export class S3Store extends BucketStore {
  constructor(
    client: S3Client,
    bucket: string,
    { listsVersions = false, runtime = systemRuntime }: S3StoreOptions = {},
  ) {
    super(new S3Bucket(client, bucket, listsVersions), runtime);
  }
}
