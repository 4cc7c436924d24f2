import { readFile, writeFile } from 'node:fs/promises';
import { compareText } from '../../lib/base/collections.ts';
import { SiltError } from '../../lib/base/errors.ts';
import type { Runtime } from '../../lib/base/runtime.ts';
import type { ObjectInfo, ObjectStore, StoredObject } from '../../lib/storage/object-store.ts';

export class MemoryStore implements ObjectStore {
  readonly #objects = new Map<string, StoredObject>();
  readonly #runtime: Runtime;
  readonly #name: string;
  #writes = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#name = runtime.uuid();
  }

  url(key: string): string {
    return `memory://${this.#name}/${key}`;
  }

  async head(key: string): Promise<ObjectInfo | undefined> {
    const object = this.#objects.get(key);
    return object && infoOf(object);
  }

  async get(key: string): Promise<StoredObject | undefined> {
    const object = this.#objects.get(key);
    return object && { ...object, bytes: Buffer.from(object.bytes) };
  }

  async getRange(key: string, start: number, end: number): Promise<Buffer> {
    const object = this.#objects.get(key);
    if (!object) throw new SiltError('not_found', `${this.url(key)} does not exist.`);
    return Buffer.from(object.bytes.subarray(start, end));
  }

  async download(key: string, path: string): Promise<boolean> {
    const object = this.#objects.get(key);
    if (object) await writeFile(path, object.bytes);
    return object !== undefined;
  }

  async *list(prefix: string, startAfter = ''): AsyncIterable<ObjectInfo> {
    yield* [...this.#objects.values()]
      .filter(({ key }) => key.startsWith(prefix) && key > startAfter)
      .map(infoOf)
      .toSorted((a, b) => compareText(a.key, b.key));
  }

  async listFolders(prefix: string): Promise<string[]> {
    const folders = [...this.#objects.keys()]
      .filter((key) => key.startsWith(prefix) && key.includes('/', prefix.length))
      .map((key) => key.slice(prefix.length, key.indexOf('/', prefix.length)));
    return [...new Set(folders)].toSorted();
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    this.#write(key, bytes);
  }

  async putFrom(key: string, path: string): Promise<ObjectInfo> {
    return infoOf(this.#write(key, await readFile(path)));
  }

  async createFrom(key: string, path: string): Promise<boolean> {
    return (await this.create(key, await readFile(path))) !== undefined;
  }

  async create(key: string, bytes: Uint8Array): Promise<StoredObject | undefined> {
    return this.#objects.has(key) ? undefined : this.#write(key, bytes);
  }

  async swap({ key, etag }: StoredObject, bytes: Uint8Array): Promise<StoredObject | undefined> {
    return this.#objects.get(key)?.etag === etag ? this.#write(key, bytes) : undefined;
  }

  async delete(keys: readonly string[]): Promise<void> {
    for (const key of keys) this.#objects.delete(key);
  }

  #write(key: string, bytes: Uint8Array): StoredObject {
    const info = { key, size: bytes.length, modifiedMs: this.#runtime.now(), etag: String(++this.#writes) };
    this.#objects.set(key, { ...info, bytes: Buffer.from(bytes) });
    return { ...info, bytes: Buffer.from(bytes) };
  }
}

function infoOf({ key, size, modifiedMs, etag }: ObjectInfo): ObjectInfo {
  return { key, size, modifiedMs, etag };
}
