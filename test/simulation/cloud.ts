// The bucket and the lock table, and a process's way to them.
import { readFileSync, writeFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { toArray } from '../../lib/base/collections.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import type { Claim, CommitLock } from '../../lib/storage/commit-lock.ts';
import { MemoryStore } from '../support/memory-store.ts';
import type { ObjectStore, StoredObject } from '../../lib/storage/object-store.ts';
import type { Process } from './process.ts';
import type { Random } from './random.ts';
import { DAY, type Scheduler, SECOND } from './scheduler.ts';

/** Hears of each change in the bucket, before anyone else can see it. */
export interface Observer {
  written(object: StoredObject): Promise<void>;
  deleted(keys: string[]): void;
}

export class Cloud {
  readonly bucket: MemoryStore;
  readonly #scheduler: Scheduler;
  readonly #random: Random;
  readonly #observer: Observer;
  readonly #pageSize: number;
  readonly #claims = new Map<string, Map<string, Claim>>();

  constructor(scheduler: Scheduler, random: Random, observer: Observer) {
    this.#scheduler = scheduler;
    this.#random = random;
    this.#observer = observer;
    this.#pageSize = random.pick([7, 1000, 1000]);
    // S3 gives times in whole seconds.
    const now = () => scheduler.nowMs - (scheduler.nowMs % SECOND);
    this.bucket = new MemoryStore({ ...systemRuntime, now, uuid: () => 'lake' });
  }

  storeFor(process: Process): ObjectStore {
    const { bucket } = this;
    const pageSize = this.#pageSize;
    const read = <T>(what: string, carryOut: () => Promise<T>) => process.request(what, 'read', carryOut);
    const write = (method: string, key: string, bytes: Uint8Array, carryOut: () => Promise<unknown>) => {
      const isEntry = /\/\d{20}\.json$/.test(key);
      const effect = isEntry ? 'deciding' : method === 'put' ? 'write' : 'conditional';
      // With the checksum, runs that have the same trace have stored the same bytes.
      return process.request(`${method} ${key} ${crc32(bytes).toString(16)}`, effect, async () => {
        const before = await bucket.head(key);
        await carryOut();
        const object = await bucket.get(key);
        if (object && object.etag !== before?.etag) return this.#observer.written(object).then(() => object);
        this.#scheduler.count(isEntry ? 'lost race for a version' : 'lost compare-and-swap');
        this.#scheduler.trace('  refused');
        return undefined;
      });
    };
    const put = (key: string, bytes: Uint8Array) => write('put', key, bytes, () => bucket.put(key, bytes));
    const create = (key: string, bytes: Uint8Array) =>
      write('create', key, bytes, () => bucket.create(key, bytes));
    const get = (key: string) => read(`get ${key}`, () => bucket.get(key));
    return {
      url: (key) => bucket.url(key),
      head: (key) => read(`head ${key}`, () => bucket.head(key)),
      get,
      getRange: (key, start, end) =>
        read(`get ${key} ${start}-${end}`, () => bucket.getRange(key, start, end)),
      async download(key, path) {
        const object = await get(key);
        if (object) writeFileSync(path, object.bytes);
        return object !== undefined;
      },
      // Each page is a request of its own, so a listing is no snapshot.
      async *list(prefix, startAfter = '') {
        for (let last: string | undefined = startAfter; last !== undefined;) {
          const after: string = last;
          const rest = await read(`list ${prefix} ${after.slice(prefix.length)}`, () =>
            toArray(bucket.list(prefix, after)),
          );
          yield* rest.slice(0, pageSize);
          last = rest.length > pageSize ? rest[pageSize - 1]!.key : undefined;
        }
      },
      listFolders: (prefix) => read(`list folders ${prefix}`, () => bucket.listFolders(prefix)),
      put: (key, bytes) => put(key, bytes).then(() => undefined),
      putFrom: async (key, path) => (await put(key, readFileSync(path)))!,
      create,
      createFrom: async (key, path) => (await create(key, readFileSync(path))) !== undefined,
      swap: (previous, bytes) => write('swap', previous.key, bytes, () => bucket.swap(previous, bytes)),
      // A batch is deleted in any order, and not at once.
      delete: async (keys) => {
        const shuffled = this.#random.shuffled(keys);
        for (const part of [shuffled.splice(this.#random.below(keys.length)), shuffled])
          if (part.length > 0)
            await process.request(`delete ${part.join(' ')}`, 'write', () => this.#delete(part));
      },
    };
  }

  lockFor(process: Process): CommitLock {
    const claimsOf = (table: string) =>
      this.#claims.get(table) ?? this.#claims.set(table, new Map()).get(table)!;
    return {
      newest: (table) =>
        process.request(`newest claim ${table}`, 'read', async () =>
          claimsOf(table).get([...claimsOf(table).keys()].toSorted().at(-1) ?? ''),
        ),
      claim: (table, claim) =>
        process.request(`claim ${table} ${claim.tempPath}`, 'deciding', async () => {
          const standing = claimsOf(table).get(claim.fileName) ?? claim;
          if (standing !== claim) this.#scheduler.count('lost race for a claim');
          claimsOf(table).set(claim.fileName, standing);
          return standing;
        }),
      complete: (table, claim) =>
        process.request(`complete ${table} ${claim.tempPath}`, 'write', async () => {
          const complete = { ...claim, isComplete: true };
          claimsOf(table).set(claim.fileName, complete);
          // DynamoDB deletes expired items when it likes, and in no order.
          this.#scheduler.after(DAY + this.#random.scale(SECOND, 2 * DAY), () => {
            if (claimsOf(table).get(claim.fileName) !== complete) return;
            claimsOf(table).delete(claim.fileName);
            this.#scheduler.count('expired lock entry');
          });
        }),
      describe: (table) => `the claims of ${table}`,
    };
  }

  async #delete(keys: string[]): Promise<void> {
    await this.bucket.delete(keys);
    this.#observer.deleted(keys);
  }
}
