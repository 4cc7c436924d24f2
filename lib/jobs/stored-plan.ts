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
/**
 * Each of these objects is created once, by an attempt to finish the plan or by its revocation. Whichever comes first
 * decides, so the tasks' files are never both committed and deleted.
 */
const FINISH = { first: 'finish/first', repeat: 'finish/repeat' };
const STARTED = Buffer.from('started');
const REVOKED = Buffer.from('revoked');

type Upload = { path: string };

const bytesOf = (value: unknown, uploads?: Upload[]): Buffer =>
  Buffer.from(JSON.stringify({ value, uploads }));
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
  async losesTo(index: number, result: unknown, uploads?: readonly Upload[]): Promise<boolean> {
    const bytes = bytesOf(
      result,
      uploads?.map(({ path }) => ({ path })),
    );
    if (await this.#store.create(RESULTS + index, bytes)) return false;
    // A request that was sent twice finds its own write.
    return (await this.#store.get(RESULTS + index))?.bytes.equals(bytes) === false;
  }

  /** Those of the first so many tasks, or of these. */
  results(tasks: number | Iterable<number>): Promise<unknown[]> {
    return inParallel(typeof tasks === 'number' ? Array(tasks).keys() : tasks, (index) =>
      this.#read(RESULTS + index),
    );
  }

  /** The files that the finished tasks have stored in the table's folder. */
  async uploads(): Promise<Upload[]> {
    const results = await inParallel(await this.done(), (index) => this.#store.get(RESULTS + index));
    return results.flatMap(
      (result) => (result && (JSON.parse(result.bytes.toString()) as { uploads?: Upload[] }).uploads) ?? [],
    );
  }

  /**
   * Says which attempt to finish this is. Afterwards, as after `revoke`, check that the job's record still has this
   * plan: one that is being deleted has forgotten its attempts.
   */
  async startFinish(): Promise<keyof typeof FINISH | 'revoked'> {
    for (const attempt of ['first', 'repeat'] as const) {
      if (await this.#store.create(FINISH[attempt], STARTED)) return attempt;
      if (await this.isRevoked(attempt)) return 'revoked';
    }
    return 'repeat';
  }

  /** Keeps this attempt to finish, and any later one, from starting. False if it has started already. */
  async revoke(attempt: keyof typeof FINISH = 'first'): Promise<boolean> {
    return !!(await this.#store.create(FINISH[attempt], REVOKED)) || this.isRevoked(attempt);
  }

  async isRevoked(attempt: keyof typeof FINISH = 'first'): Promise<boolean> {
    return (await this.#store.get(FINISH[attempt]))?.bytes.equals(REVOKED) ?? false;
  }

  /** Deletes all of a revoked plan but the record of that. Even its tasks quote rows, in their files' statistics. */
  async deleteRevoked(): Promise<void> {
    const keys = (await toArray(this.#store.list(''))).map(({ key }) => key);
    await this.#store.delete(keys.filter((key) => key !== FINISH.first));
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

  /** Deletes the files that hold rows. The plan can then only find that it is out of date. */
  async deleteRows(): Promise<void> {
    await deleteAll(prefixed(this.#store, 'attachments/'));
    await deleteAll(this.parts);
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
