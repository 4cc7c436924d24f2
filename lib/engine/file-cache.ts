import { rm } from 'node:fs/promises';
import { SiltError } from '../base/errors.ts';
import { MIB } from '../base/limits.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { type Pin, PinnedCache } from './pinned-cache.ts';
import type { Scratch } from './scratch.ts';

const CAPACITY_BYTES = 1024 * MIB;

export interface WantedFile {
  key: string;
  size: number;
  /** Needed where the key can come to hold other bytes. */
  etag?: string;
}

/** Copies of objects for DuckDB, which reads only local files. */
export class FileCache {
  readonly #copies = new PinnedCache<string>(CAPACITY_BYTES, (path) => rm(path, { force: true }));
  readonly #scratch: Scratch;

  constructor(scratch: Scratch) {
    this.#scratch = scratch;
  }

  pin(
    store: ObjectStore,
    { key, size, etag = '' }: WantedFile,
    onFetched: (bytes: number) => void,
  ): Promise<Pin<string>> {
    return this.#copies.pin(`${store.url(key)}\n${etag}`, size, async () => {
      const path = this.#scratch.newPath();
      if (!(await store.download(key, path)))
        throw new SiltError('not_found', `${store.url(key)} does not exist.`);
      onFetched(size);
      return path;
    });
  }
}
