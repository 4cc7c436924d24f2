import { createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { addAbortSignal, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { toArray, batchesOf } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { messageOf, SiltError } from '../base/errors.ts';
import { MIB } from '../base/limits.ts';
import type { Runtime } from '../base/runtime.ts';
import {
  type Bucket,
  type UploadBody,
  type UploadPart,
  type Send,
  sizeOf,
  type Watch,
  type Write,
} from './bucket.ts';
import type { DownloadWatcher, ObjectInfo, ObjectStore, StoredObject } from './object-store.ts';
import { NoAnswer, sendRequest } from './requests.ts';

async function* chunksOf(body: Readable, size: number, watch: Watch): AsyncGenerator<Buffer> {
  let received = 0;
  try {
    for await (const chunk of addAbortSignal(watch.signal, body) as AsyncIterable<Buffer>) {
      watch.progress();
      received += chunk.length;
      yield chunk;
    }
  } catch (cause) {
    throw new NoAnswer(messageOf(cause), { cause });
  }
  if (received < size) throw new NoAnswer(`the answer ended after ${received} of ${size} bytes`);
}

async function joined(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  return Buffer.concat(await toArray(chunks));
}

async function fileAt(path: string): Promise<UploadBody> {
  return { path, size: (await stat(path)).size };
}

/** A bucket of any cloud, as a store. */
export class BucketStore implements ObjectStore {
  readonly #bucket: Bucket;
  readonly #runtime: Runtime;

  constructor(bucket: Bucket, runtime: Runtime) {
    this.#bucket = bucket;
    this.#runtime = runtime;
  }

  url(key: string): string {
    return this.#bucket.url(key);
  }

  async head(key: string): Promise<ObjectInfo | undefined> {
    const found = await this.#ifThere(key, (watch) => this.#bucket.head(key, watch));
    delete found?.writeId;
    return found;
  }

  get(key: string): Promise<StoredObject | undefined> {
    return this.#read(key, {}, async (chunks, info) => ({ ...info, bytes: await joined(chunks) }));
  }

  async getRange(key: string, start: number, end: number, versionId?: string): Promise<Buffer> {
    const bytes = await this.#read(key, { range: { start, end }, versionId }, joined);
    if (!bytes) throw new SiltError('not_found', `${this.url(key)} does not exist.`);
    // HTTP lets a server ignore a range, and a caller would take the whole object for its part.
    if (bytes.length > end - start)
      throw new SiltError('unsupported', `The store ignored a byte range of ${this.url(key)}.`);
    return bytes;
  }

  async download(key: string, path: string, versionId?: string, watcher?: DownloadWatcher): Promise<boolean> {
    const save = async (chunks: AsyncIterable<Buffer>, object: ObjectInfo): Promise<boolean> => {
      watcher?.begin(object);
      const file = createWriteStream(path, { highWaterMark: MIB });
      async function* reported(): AsyncGenerator<Buffer> {
        for await (const chunk of chunks) {
          watcher?.grewTo(file.bytesWritten);
          yield chunk;
        }
      }
      await pipeline(reported, file);
      return true;
    };
    return (await this.#read(key, { versionId }, save)) ?? false;
  }

  list(prefix: string, startAfter?: string): AsyncIterable<ObjectInfo> {
    return this.#bucket.list(prefix, startAfter || undefined, this.#sender(prefix));
  }

  async versionsAfter(key: string, versionId: string): Promise<string[]> {
    return (await this.#bucket.versionsAfter?.(key, versionId, this.#sender(key))) ?? [];
  }

  async deletedMs(key: string): Promise<number | undefined> {
    return this.#bucket.deletedMs?.(key, this.#sender(key));
  }

  async listFolders(prefix: string): Promise<string[]> {
    const prefixes = await toArray(this.#bucket.prefixes(prefix, this.#sender(prefix)));
    return [...new Set(prefixes)].map((folder) => folder.slice(prefix.length, -1)).toSorted();
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    await this.#write(key, { bytes });
  }

  async putFrom(key: string, path: string): Promise<ObjectInfo> {
    return (await this.#write(key, await fileAt(path))) as ObjectInfo;
  }

  async create(key: string, bytes: Uint8Array): Promise<StoredObject | undefined> {
    const info = await this.#write(key, { bytes }, null);
    return info && { ...info, bytes: Buffer.from(bytes) };
  }

  async createFrom(key: string, path: string): Promise<boolean> {
    return (await this.#write(key, await fileAt(path), null)) !== undefined;
  }

  async swap({ key, etag }: StoredObject, bytes: Uint8Array): Promise<StoredObject | undefined> {
    const info = await this.#write(key, { bytes }, etag);
    return info && { ...info, bytes: Buffer.from(bytes) };
  }

  async copy(from: string, to: string, beforeWrite?: () => Promise<void>): Promise<boolean> {
    // A bucket reads and writes in one request.
    if (beforeWrite) return false;
    return (await this.#ifThere(from, async () => (await this.#bucket.copy?.(from, to)) ?? false)) ?? true;
  }

  async delete(keys: readonly string[]): Promise<void> {
    const step = this.#bucket.keysPerDelete;
    await inParallel(
      batchesOf(keys, step),
      (batch) => this.#ifThere(batch[0] ?? '', (watch) => this.#bucket.delete(batch, watch)),
      // S3 counts each key of a batch against its rate.
      step > 1 ? 1 : undefined,
    );
  }

  /** Undefined means that the condition failed. */
  async #write(
    key: string,
    content: UploadBody,
    expected?: Write['expected'],
  ): Promise<ObjectInfo | undefined> {
    const write = { content, expected, writeId: this.#runtime.uuid() };
    const { answer, isRepeat } = await sendRequest(
      this.#bucket,
      this.#runtime,
      key,
      (watch) => this.#bucket.write(key, write, watch),
      ...(expected === undefined ? [] : (['unmet'] as const)),
      ...(expected ? (['absent'] as const) : []),
    );
    if (answer) return { key, size: sizeOf(content), modifiedMs: this.#runtime.now(), ...answer };
    if (!isRepeat) return undefined;
    // The object that failed the condition may be our own earlier attempt.
    const standing = await this.#ifThere(key, (watch) => this.#bucket.head(key, watch));
    if (standing?.writeId === write.writeId) {
      delete standing.writeId;
      return standing;
    }
    // Ours may have landed and then been overwritten. To report a lost race could make the caller do its work twice.
    throw new SiltError(
      'storage_failed',
      `A write to ${this.url(key)} got no answer, and another writer has been there since. Try again.`,
    );
  }

  #read<T>(
    key: string,
    part: UploadPart,
    take: (chunks: AsyncIterable<Buffer>, info: ObjectInfo) => Promise<T>,
  ): Promise<T | undefined> {
    return this.#ifThere(key, async (watch) => {
      const opened = await this.#bucket.open(key, part, watch);
      return opened && take(chunksOf(opened.body, opened.info.size, watch), opened.info);
    });
  }

  async #ifThere<T>(key: string, request: (watch: Watch) => Promise<T>): Promise<T | undefined> {
    return (await sendRequest(this.#bucket, this.#runtime, key, request, 'absent')).answer;
  }

  #sender(key: string): Send {
    return async <T>(request: (watch: Watch) => Promise<T>) =>
      (await sendRequest(this.#bucket, this.#runtime, key, request)).answer as T;
  }
}
