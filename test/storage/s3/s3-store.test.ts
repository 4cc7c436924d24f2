import { join } from 'node:path';
import { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  ListObjectVersionsCommand,
  S3Client,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { S3Store } from '../../../lib/storage/s3/s3-store.ts';
import { awsError, FakeAws, OFFLINE } from '../../support/fake-aws.ts';
import { temporaryFolder, writeFiles } from '../../support/lake.ts';
import { storeContract } from '../contract.ts';

storeContract('S3, mocked', () => new FakeAws().connect().store);

function mocked(options = {}) {
  const client = new S3Client(OFFLINE);
  return { s3: mockClient(client), store: new S3Store(client, 'bucket', options) };
}

test('deletes go a thousand at a time, and a failure inside a 200 is an error', async () => {
  const { s3, store } = mocked();
  s3.on(DeleteObjectsCommand)
    .resolvesOnce({})
    .resolves({ Errors: [{ Key: '1001', Code: 'InternalError' }] });
  await expect(store.delete([...Array(1500).keys()].map(String))).rejects.toThrow(
    's3://bucket/1001 (InternalError)',
  );
  expect(
    s3.commandCalls(DeleteObjectsCommand).map(({ args }) => args[0].input.Delete?.Objects?.length),
  ).toEqual([1000, 500]);
});

test('a range of a version is asked for as such, and the whole object is no answer to it', async () => {
  const { s3, store } = mocked();
  s3.on(GetObjectCommand, { VersionId: 'v1', Range: 'bytes=0-1' }).resolves({
    Body: Readable.from([Buffer.from('whole')]) as any,
  });
  await expect(store.getRange('a', 0, 2, 'v1')).rejects.toThrow('ignored a byte range');
});

test('a large file goes up in parts, and starts again after a 409', async () => {
  const { s3, store } = mocked();
  s3.on(CreateMultipartUploadCommand).resolves({ UploadId: 'id' });
  s3.on(UploadPartCommand).resolves({ ETag: 'part' });
  s3.on(AbortMultipartUploadCommand).resolves({});
  s3.on(CompleteMultipartUploadCommand).rejectsOnce(awsError('ConditionalRequestConflict', 409)).resolves({});
  expect(
    await store.createFrom('k', writeFiles(temporaryFolder(), { large: Buffer.alloc(9 << 20) })[0]!),
  ).toBe(true);
  expect(s3.commandCalls(UploadPartCommand)).toHaveLength(4);
  expect(s3.commandCalls(CompleteMultipartUploadCommand, { IfNoneMatch: '*' })).toHaveLength(2);
});

test.each([
  ['NoSuchBucket', 404],
  ['AccessDenied', 403],
  ['SlowDown', 503],
])('%s is a failure, not an absent object', async (name, status) => {
  const { s3, store } = mocked();
  s3.on(GetObjectCommand).rejects(awsError(name, status));
  await expect(store.get('k')).rejects.toMatchObject({
    code: 'storage_failed',
    message: expect.stringContaining(name),
  });
});

test('a versioned bucket is listed by its latest versions, and read by version', async () => {
  const { s3, store } = mocked({ listsVersions: true });
  s3.on(ListObjectVersionsCommand).resolves({
    Versions: [{ Key: 'a', VersionId: 'new', IsLatest: true }],
    IsTruncated: true,
    NextKeyMarker: 'a',
    NextVersionIdMarker: 'new',
  });
  s3.on(ListObjectVersionsCommand, { VersionIdMarker: 'new' }).resolves({
    Versions: [
      { Key: 'a', VersionId: 'old' },
      { Key: 'b', VersionId: 'null', IsLatest: true },
    ],
  });
  expect((await toArray(store.list(''))).map(({ key, versionId }) => [key, versionId])).toEqual([
    ['a', 'new'],
    ['b', undefined],
  ]);
  expect([await store.versionsAfter('a', 'old'), await store.versionsAfter('a', 'new')]).toEqual([
    ['new'],
    [],
  ]);
  const DeleteMarkers = [{ Key: 'gone.csv', IsLatest: true, LastModified: new Date(7000) }];
  s3.on(ListObjectVersionsCommand, { MaxKeys: 1 }).resolves({ DeleteMarkers });
  expect([await store.deletedMs('gone.csv'), await store.deletedMs('gone')]).toEqual([7000, undefined]);
  s3.on(GetObjectCommand, { VersionId: 'old' }).rejects(awsError('NoSuchVersion', 404));
  expect(await store.download('a', join(temporaryFolder(), 'a'), 'old')).toBe(false);
});
