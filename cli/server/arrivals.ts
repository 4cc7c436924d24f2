// Queues the files that the landing watcher reports, and loads each once it has stopped changing.
import { setTimeout as sleep } from 'node:timers/promises';
import { present } from '../../lib/base/collections.ts';
import { inParallel } from '../../lib/base/concurrency.ts';
import { hasCode, messageOf } from '../../lib/base/errors.ts';
import { isPassedOver } from '../../lib/ingest/landing/landing-path.ts';
import type { LandingObject } from '../../lib/ingest/landing/landing.ts';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { Router } from '../../lib/ingest/routing/routes.ts';
import { STILL_MS } from '../../lib/ingest/landing/unfinished.ts';
import type { LakeFiles } from '../../lib/lake/lake-files.ts';
import type { ObjectInfo } from '../../lib/storage/object-store.ts';
import { describeReceipts } from '../receipts.ts';

/** A file that has not changed for this long is delivered. */
const SETTLE_MS = 350;
const BURST_GAP_MS = 50;
/** A burst that never ends is loaded in parts. */
const MAX_WAIT_MS = 5000;
const MAX_RETRY_DELAY_MS = 60_000;

interface Queue {
  keys: Set<string>;
  lastNewsMs: number;
  done: Promise<void>;
}

/** Gathers landing files into batches. Each table has its own queue, so that a slow load holds up no other table. */
export class Arrivals {
  readonly #files: LakeFiles;
  readonly #signal: AbortSignal;
  readonly #log: (line: string) => void;
  readonly #queues = new Map<string, Queue>();
  /** By key, the ETag that has been dealt with. It saves all sweeps but the first from listing the receipts. */
  readonly #handled = new Map<string, string>();
  readonly #swept = new Set<string>();
  /** The new folders whose files have not all been queued yet. */
  readonly #newFolders = new Set<{ prefix: string }>();
  /** The files whose end has looked unfinished at each delivery since `sinceMs`. */
  readonly #unfinished = new Map<string, { sinceMs: number; timer: NodeJS.Timeout }>();
  /** Copies that are looked at again, since their originals may yet go. */
  readonly #watched = new Map<string, AbortController>();
  /** As of the last sweep or batch. It only sorts files into queues: each load reads the routes again. */
  #router = new Router();

  constructor(files: LakeFiles, signal: AbortSignal, log: (line: string) => void) {
    this.#files = files;
    this.#signal = signal;
    this.#log = log;
  }

  notice(key: string): void {
    this.#swept.delete(key);
    this.#enqueue(key);
  }

  noticeGone(key: string): void {
    if (isPassedOver(key)) return;
    this.#files.departures.noteGone(key);
    this.#handled.delete(key);
    for (const pause of this.#watched.values()) pause.abort();
  }

  noticeFolderGone(prefix: string): void {
    for (const key of this.#handled.keys()) if (key.startsWith(prefix)) this.noticeGone(key);
  }

  noticeListing(keys: Iterable<string>): void {
    this.#files.departures.noteListing(keys);
  }

  async #watch(key: string, pauseMs: number): Promise<void> {
    if (this.#watched.has(key)) return;
    const pause = new AbortController();
    this.#watched.set(key, pause);
    await sleep(pauseMs, undefined, { signal: pause.signal, ref: false }).catch(() => undefined);
    this.#watched.delete(key);
    this.#enqueue(key);
  }

  #enqueue(key: string): void {
    if (isPassedOver(key) || this.#signal.aborted) return;
    const table = this.#router.destinationOf(key);
    const waiting = this.#queues.get(table);
    const queue = waiting ?? { keys: new Set(), lastNewsMs: 0, done: Promise.resolve() };
    queue.keys.add(key);
    queue.lastNewsMs = Date.now();
    if (waiting) return;
    this.#queues.set(table, queue);
    queue.done = this.#work(table, queue);
  }

  /** Files can come into a new folder before it is watched. */
  async noticeFolder(prefix: string): Promise<void> {
    const folder = { prefix };
    this.#newFolders.add(folder);
    try {
      await this.#pause(BURST_GAP_MS * 2);
      for await (const { key, etag } of this.#files.landing.list(prefix))
        if (this.#handled.get(key) !== etag) this.notice(key);
    } finally {
      this.#newFolders.delete(folder);
    }
  }

  /** Notices what no event announced. */
  async sweep(): Promise<void> {
    this.#router = await this.#files.router();
    const listed = new Set<string>();
    const changed: ObjectInfo[] = [];
    for await (const object of this.#files.landing.list('')) {
      if (this.#signal.aborted) return;
      listed.add(object.key);
      if (this.#handled.get(object.key) !== object.etag) changed.push(object);
    }
    for (const key of this.#handled.keys()) if (!listed.has(key)) this.#handled.delete(key);
    this.noticeListing(listed);
    const unhandled = new Set<string>();
    for await (const batch of this.#files.unhandled(changed, this.#signal)) {
      if (this.#signal.aborted) return;
      for (const { key } of batch) unhandled.add(key);
    }
    for (const { key, etag } of changed) {
      if (!unhandled.has(key)) this.#handled.set(key, etag);
      else if (
        this.#handled.get(key) !== etag &&
        !this.#queues.get(this.#router.destinationOf(key))?.keys.has(key)
      ) {
        this.#swept.add(key);
        this.#enqueue(key);
      }
    }
    await this.#files.sweepRejections(listed);
  }

  async idle(): Promise<void> {
    await Promise.all([...this.#queues.values()].map(({ done }) => done));
  }

  async #work(table: string, queue: Queue): Promise<void> {
    for (let failures = 0; queue.keys.size > 0 && !this.#signal.aborted;) {
      let objects: LandingObject[] = [];
      try {
        objects = (await this.#settled(queue)).map((object) => ({
          ...object,
          isSwept: this.#swept.has(object.key),
          writer:
            Date.now() - (this.#unfinished.get(object.key)?.sinceMs ?? Infinity) > STILL_MS
              ? 'slow'
              : undefined,
        }));
        const {
          receipts,
          failures: [failure],
          watched = [],
          unfinished = [],
        } = await this.#files.land(objects, { signal: this.#signal });
        const waits = new Map(unfinished.map(({ file, waitMs }) => [file, waitMs]));
        const isTold = ({ file, status }: FileReceipt): boolean =>
          status === 'pending' && waits.has(file) && this.#unfinished.has(file);
        describeReceipts(receipts.filter((receipt) => !isTold(receipt))).forEach(this.#log);
        for (const { file, pauseMs } of watched) void this.#watch(file, pauseMs);
        if (failure) throw failure.error;
        for (const { key, etag } of objects) {
          this.#lookAgain(key, waits.get(key));
          if (waits.has(key)) continue;
          this.#handled.set(key, etag);
          this.#swept.delete(key);
        }
        this.#router = await this.#files.router();
        failures = 0;
      } catch (error) {
        if (hasCode(error, 'cancelled')) break;
        const delayMs = Math.min(1000 * 2 ** failures++, MAX_RETRY_DELAY_MS);
        this.#log(`waiting    ${table}: ${messageOf(error)} Trying again in ${delayMs / 1000} s.`);
        for (const { key } of objects) queue.keys.add(key);
        await this.#pause(delayMs);
      }
    }
    this.#queues.delete(table);
  }

  /** Comes back to an unfinished file after `waitMs`. With none, the file is finished or gone. */
  #lookAgain(key: string, waitMs: number | undefined): void {
    const { sinceMs = Date.now(), timer } = this.#unfinished.get(key) ?? {};
    clearTimeout(timer);
    if (waitMs === undefined) this.#unfinished.delete(key);
    else this.#unfinished.set(key, { sinceMs, timer: setTimeout(() => this.#enqueue(key), waitMs).unref() });
  }

  /** Waits for a quiet moment, and takes the files that did not change during it off the queue. */
  async #settled(queue: Queue): Promise<ObjectInfo[]> {
    const look = (keys: string[]): Promise<(ObjectInfo | undefined)[]> =>
      inParallel(keys, (key) => this.#files.landing.head(key));
    const giveUpMs = Date.now() + MAX_WAIT_MS;
    const isOverdue = (): boolean => Date.now() >= giveUpMs || this.#signal.aborted;
    const mayGrow = (keys: string[]): boolean =>
      queue.keys.size > keys.length ||
      [...this.#newFolders].some(({ prefix }) => keys.some((key) => key.startsWith(prefix)));
    let keys: string[];
    let before: (ObjectInfo | undefined)[];
    do {
      while (Date.now() - queue.lastNewsMs < BURST_GAP_MS && !isOverdue()) await this.#pause(BURST_GAP_MS);
      keys = [...queue.keys];
      before = await look(keys);
      // In a process that was held up, one timer would fire before the events that came meanwhile are read.
      await this.#pause(SETTLE_MS - BURST_GAP_MS);
      await this.#pause(BURST_GAP_MS);
    } while (mayGrow(keys) && !isOverdue());

    for (const key of keys) queue.keys.delete(key);
    return (await look(keys)).flatMap((object, index) => {
      if (!object) this.#lookAgain(present(keys[index]), undefined);
      if (object?.etag === before[index]?.etag) return object ?? [];
      if (object) queue.keys.add(object.key);
      return [];
    });
  }

  async #pause(durationMs: number): Promise<void> {
    await sleep(durationMs, undefined, { signal: this.#signal }).catch(() => undefined);
  }
}
