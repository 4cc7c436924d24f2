import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SiltError, shown } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { FolderStore } from './folder-store.ts';
import type { ObjectStore } from './object-store.ts';
import { parseS3Url } from './s3-url.ts';

/** Opens a location for a lake on this machine: a folder, or a bucket with the user's own credentials. */
export function localElsewhere(runtime: Runtime): (url: string) => Promise<ObjectStore> {
  let inS3: Promise<(url: string) => Promise<ObjectStore>> | undefined;
  return async (url) => {
    const s3 = parseS3Url(url);
    if (s3) {
      inS3 ??= import('./aws-storage.ts').then(
        ({ awsStorage }) => awsStorage({ lakeBucket: s3.bucket }, runtime).elsewhere,
      );
      return (await inS3)(url);
    }
    const path = url.startsWith('file:') ? fileURLToPath(url) : url;
    if (/^[a-z][a-z0-9]+:/i.test(path) && !isAbsolute(path))
      throw new SiltError('unsupported', `A location is a folder or s3://bucket/prefix, not ${shown(url)}.`);
    return new FolderStore(path, runtime);
  };
}
