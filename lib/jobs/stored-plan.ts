import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import type { Scratch } from '../engine/scratch.ts';
import { isReadInPlace, deleteAll } from '../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { prefixed } from '../storage/prefixed.ts';
import type { PreparedJob } from './job.ts';

const RESULTS = 'results/';

const bytesOf = (value: unknown): Buffer => Buffer.from(JSON.stringify({ value }));
const attachmentKey = (name: string): string => `attachments/${Buffer.from(name).toString('hex')}`;

/** Another process has moved the job on, and the next look at its record will show that. */
function gone(): SiltError {
  return new SiltError('storage_failed', "A part of the job's stored plan is missing.");
}

/** A plan, its tasks and their results in the lake. No key ends in `.json`, which would set off an event. */
export class StoredPlan {
  readonly parts: ObjectStore;
  readonly #store: ObjectStore;

  constructor(work: ObjectStore, id: string) {
    this.#store = prefixed(work, `${id}/`);
    this.parts = prefixed(this.#store, 'parts/');
  }

  async save({ plan, tasks, attachments }: PreparedJob): Promise<void> {
    await this.#store.put('plan', bytesOf(plan));
    await inParallel(tasks.entries(), ([index, task]) => this.#store.put(`tasks/${index}`, bytesOf(task)));
    for (const [name, path] of attachments)
      if (existsSync(path)) await this.#store.createFrom(attachmentKey(name), path);
  }

  plan(): Promise<unknown> {
    return this.#read('plan');
  }

  task(index: number): Promise<unknown> {
    return this.#read(`tasks/${index}`);
  }

  async done(): Promise<Set<number>> {
    const results = await toArray(this.#store.list(RESULTS));
    return new Set(results.map(({ key }) => Number(key.slice(RESULTS.length))));
  }

  async isDone(index: number): Promise<boolean> {
    return (await this.#store.head(RESULTS + index)) !== undefined;
  }

  /** True only if it is sure that another attempt's result is the one that counts. */
  async losesTo(index: number, result: unknown): Promise<boolean> {
    const bytes = bytesOf(result);
    if (await this.#store.create(RESULTS + index, bytes)) return false;
    // A request that was sent twice finds its own write.
    return (await this.#store.get(RESULTS + index))?.bytes.equals(bytes) === false;
  }

  /** Those of the first so many tasks. */
  results(count: number): Promise<unknown[]> {
    return inParallel(Array(count).keys(), (index) => this.#read(RESULTS + index));
  }

  /** Fetches each attachment when `work` first asks for it, and removes the copies afterwards. */
  async withAttachments<T>(
    scratch: Scratch,
    work: (attachment: (name: string) => Promise<string>) => Promise<T>,
  ): Promise<T> {
    const copies = new Map<string, Promise<string>>();
    const paths: string[] = [];
    const fetch = async (key: string): Promise<string> => {
      const path = scratch.newPath();
      paths.push(path);
      if (!(await this.#store.download(key, path))) throw gone();
      return path;
    };
    try {
      return await work(async (name) => {
        const key = attachmentKey(name);
        if (isReadInPlace(this.#store)) return this.#store.url(key);
        const copy = copies.get(key) ?? fetch(key);
        copies.set(key, copy);
        return copy;
      });
    } finally {
      await inParallel(paths, (path) => rm(path, { force: true }));
    }
  }

  delete(): Promise<void> {
    return deleteAll(this.#store);
  }

  async #read(key: string): Promise<unknown> {
    const stored = await this.#store.get(key);
    if (!stored) throw gone();
    return (JSON.parse(stored.bytes.toString()) as { value: unknown }).value;
  }
}
