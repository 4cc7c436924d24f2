import { rm } from 'node:fs/promises';
import { messageOf, SiltError } from '../base/errors.ts';
import { GrowingFile } from '../base/growing-file.ts';
import { formatBytes } from '../base/limits.ts';
import { type Logged, quickFault } from '../storage/folder/file-identity.ts';
import { OddFooter } from '../storage/parquet-footer.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';
import { type Pin, PinnedCache } from './pinned-cache.ts';
import type { Scratch } from './scratch.ts';
import { type Fetcher, SparseParquet, type WantedRows } from './sparse-parquet.ts';
import pLimit from 'p-limit';

/** Up to this size one request for the whole file beats one for the footer and more for columns. */
export const WHOLE_FILE_BYTES = 128 * 1024;
/** What a copy of some row groups takes on the disk before any of their pages is fetched, roughly. */
const PART_BYTES = 16 * 1024;

/** `etag` is needed where the key can come to hold other bytes. */
export interface WantedFile
  extends Pick<ObjectInfo, 'key' | 'size' | 'versionId'>, Partial<Pick<ObjectInfo, 'etag'>> {
  /** The top-level columns to read from a Parquet file. With none given, all of the file is wanted. */
  columns?: readonly string[];
  /** The copy may then lack other rows. */
  rows?: WantedRows;
  checksum?: Logged['checksum'];
  /** Is given the copy as its download starts, if it is this call that starts one. */
  onDownload?: (copy: GrowingFile) => void;
}

/** Copies of objects for DuckDB, which reads only local files. Eviction takes whole files that no session holds. */
export class FileCache {
  readonly #copies: PinnedCache<{ path: string }>;
  readonly #scratch: Scratch;
  readonly #capacityBytes: number;
  readonly #clearedFor = new Set<string>();
  readonly #limit = pLimit(32);
  /** Counts the downloads that met another object than was asked for, so that no such copy is found under its ETag later. */
  #replacements = 0;

  constructor(scratch: Scratch, capacityBytes: number) {
    this.#scratch = scratch;
    this.#capacityBytes = capacityBytes;
    this.#copies = new PinnedCache(capacityBytes, ({ path }) => rm(path, { force: true }));
  }

  async pin(
    store: ObjectStore,
    file: WantedFile,
    onFetch: (bytes: number) => void,
  ): Promise<Pin<{ path: string }>> {
    const { key, size, etag = '', versionId = '' } = file;
    const columns = size > WHOLE_FILE_BYTES ? file.columns : undefined;
    const identity = [etag, etag && this.#replacements, versionId];
    const name = [store.url(key), size, ...identity, columns ? 'sparse' : 'whole'].join('\n');
    const fetcherFor = (entry: string): Fetcher => ({
      reserve: async (bytes) => {
        onFetch(bytes);
        if ((await this.#copies.grow(entry, bytes)) || !file.columns) return;
        throw new SiltError(
          'query_too_large',
          `The files to read need more than the ${formatBytes(this.#capacityBytes)} of cache. Filter on more, select fewer columns, or raise SILT_LIMIT_CACHE_BYTES.`,
        );
      },
      count: onFetch,
      limit: this.#limit,
    });
    let entry = name;
    let pin = await this.#copies.pin(name, 0, () =>
      this.#create(store, file, columns !== undefined, fetcherFor(name)),
    );
    try {
      const whole = pin.value;
      if (!(whole instanceof SparseParquet) || !columns) return pin;
      const groups = file.rows && (await whole.groupsFor(columns, file.rows, fetcherFor(name)));
      const partName = `${name}\n${groups?.join()}`;
      const part = groups && (await this.#pinPart(partName, whole, groups));
      if (part) {
        const outer = pin;
        [pin, entry] = [part, partName];
        await outer.release();
      }
      await (part?.value ?? whole).fill(columns, fetcherFor(entry));
      return pin;
    } catch (error) {
      await pin.release();
      throw error;
    }
  }

  /** Deletes the copies that no session holds. Given a reason, it does so only the first time. */
  async clear(reason?: string): Promise<void> {
    if (reason !== undefined && this.#clearedFor.has(reason)) return;
    if (reason !== undefined) this.#clearedFor.add(reason);
    await this.#copies.clear();
  }

  /** Undefined where the file's footer cannot be cut down to some row groups. */
  #pinPart(name: string, whole: SparseParquet, groups: number[]): Promise<Pin<SparseParquet> | undefined> {
    const pinning = this.#copies.pin(name, PART_BYTES, () => whole.withOnly(groups, this.#scratch.newPath()));
    return (pinning as Promise<Pin<SparseParquet>>).catch((error: unknown) => {
      if (!(error instanceof OddFooter)) throw error;
      return undefined;
    });
  }

  async #download(store: ObjectStore, file: WantedFile, path: string): Promise<void> {
    const copy = new GrowingFile(path);
    let tries = 0;
    file.onDownload?.(copy);
    try {
      const isThere = await store.download(file.key, path, file.versionId, {
        begin: ({ etag }) => {
          if (++tries > 1) copy.end({ error: new Error('The download started over.') });
          if (file.etag && !file.versionId && etag !== file.etag) this.#replacements++;
        },
        grewTo: (bytes) => copy.grewTo(bytes),
      });
      if (!isThere) throw new SiltError('not_found', `${store.url(file.key)} does not exist.`);
      copy.end('whole');
    } catch (error) {
      copy.end({ error });
      throw error;
    }
  }

  async #create(
    store: ObjectStore,
    file: WantedFile,
    isSparse: boolean,
    fetcher: Fetcher,
  ): Promise<{ path: string }> {
    const path = this.#scratch.newPath();
    try {
      if (isSparse) return await SparseParquet.create(path, store, file, fetcher);
      await fetcher.reserve(file.size);
      await this.#download(store, file, path);
      const fault = file.columns && quickFault(path, file);
      if (fault) throw new SiltError('damaged_table', `The data file ${store.url(file.key)} ${fault}.`);
      return { path };
    } catch (cause) {
      await rm(path, { force: true });
      if (!isSparse || cause instanceof SiltError || (cause instanceof Error && 'syscall' in cause))
        throw cause;
      throw new SiltError(
        'damaged_table',
        `The data file ${store.url(file.key)} cannot be read: ${messageOf(cause)}.`,
        { cause },
      );
    }
  }
}
