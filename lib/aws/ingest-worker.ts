// One invocation of the ingest function. Only a death raises a message's receive count: work that is
// unfinished or met a passing fault goes back as a new message, far from the dead-letter queue.
import { groupBy, present } from '../base/collections.ts';
import { hasCode } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Landed } from '../ingest/landing/landing.ts';
import type { FileReceipt } from '../ingest/load/receipt-view.ts';
import { Router } from '../ingest/routing/routes.ts';
import { packTasks } from '../jobs/run.ts';
import type { LakeFiles } from '../lake/lake-files.ts';
import { HeldMessages } from './held-messages.ts';
import { type LandingBuckets, type LandingTask, taskMessage, tasksOf } from './landing-message.ts';
import type { Message, WorkQueue } from './work-queue.ts';

/** The waits before each new try after a fault. Past the last, the queue's own redrive takes over. */
const RETRY_DELAYS_SECONDS = [2, 10, 60, 300, 900, 900];
/** The batch itself may be the trouble, as when it fills the disk. */
const FAULTS_BEFORE_ALONE = 3;
/** Half of the queue's limit. Each death counts against every message that was held, not only the killer's. */
const RECEIVES_BEFORE_RENEWAL = 5;

export interface Invocation {
  files: LakeFiles;
  buckets: LandingBuckets;
  queue: WorkQueue;
  runtime: Runtime;
  /** How long it may work, leaving enough to hand back the rest. */
  budgetMs: number;
  /** The size of the files that may share the scratch disk. */
  batchBytes: number;
  onReceipts(receipts: FileReceipt[]): Promise<void>;
  onFault(error: unknown, files: string[]): void;
}

interface Task extends LandingTask {
  message: Message;
}

function hasRetries({ faults = 0 }: Task): boolean {
  return faults < RETRY_DELAYS_SECONDS.length;
}

/** Batches of one table that fit the disk, and then each suspect by itself. */
function batchesOf(tasks: Task[], batchBytes: number, router: Router): Task[][] {
  const together = tasks
    .filter(({ isAlone }) => !isAlone)
    .toSorted((a, b) => a.object.modifiedMs - b.object.modifiedMs);
  const batches = [...groupBy(together, ({ object }) => router.destinationOf(object.key)).values()].flatMap(
    (group) => packTasks(group, ({ object }) => object.size, batchBytes),
  );
  return [...batches, ...tasks.filter(({ isAlone }) => isAlone).map((task) => [task])];
}

class Worker {
  readonly #invocation: Invocation;
  readonly #held: HeldMessages;
  readonly #signal: AbortSignal;
  readonly #startMs: number;
  /** A message is finished when the last of its tasks is. */
  readonly #open = new Map<Message, number>();

  constructor(invocation: Invocation, held: HeldMessages) {
    this.#invocation = invocation;
    this.#held = held;
    this.#signal = AbortSignal.timeout(invocation.budgetMs);
    this.#startMs = invocation.runtime.now();
  }

  async run(): Promise<void> {
    const { files, runtime, budgetMs, batchBytes } = this.#invocation;
    await this.#held.gather(runtime);
    const tasks = this.#held.all.flatMap((message) => this.#parse(message));
    await this.#held.finish(this.#held.all.filter((message) => this.#open.get(message) === 0));
    const isWorn = (task: Task): boolean =>
      task.message.receiveCount >= RECEIVES_BEFORE_RENEWAL && hasRetries(task);
    await this.#handBack(
      tasks.filter(isWorn).map(({ faults = 0, ...task }) => ({ ...task, faults: faults + 1 })),
    );
    // Here the routes only shape the batches. Each load reads them again, and reports what fails.
    const router = tasks.length > 1 ? await files.router().catch(() => new Router()) : new Router();
    const batches = batchesOf(
      tasks.filter((task) => !isWorn(task)),
      batchBytes,
      router,
    );
    for (const [index, batch] of batches.entries()) {
      // What starts has at least half of an invocation, so that running out of time says something about it.
      if (index > 0 && runtime.now() - this.#startMs > budgetMs / 2)
        return this.#handBack(batches.slice(index).flat());
      await this.#held.deleteFinished();
      await this.#load(batch);
    }
  }

  #parse(message: Message): Task[] {
    try {
      const tasks = tasksOf(message.body, this.#invocation.buckets);
      this.#open.set(message, tasks.length);
      return tasks.map((task) => ({
        ...task,
        message,
        isAlone: task.isAlone === true || message.receiveCount > 1,
      }));
    } catch (error) {
      this.#invocation.onFault(error, []);
      return [];
    }
  }

  async #load(batch: Task[]): Promise<void> {
    const { files, runtime, onReceipts, onFault } = this.#invocation;
    const [first, options] = [present(batch[0]), { signal: this.#signal }];
    const attempt = { id: runtime.uuid(), survived: first.survived ?? [] };
    let landed: Landed;
    try {
      // With no retry left, no message could record that the task survived an attempt.
      landed = await (first.isAlone && hasRetries(first)
        ? files.landAlone(first.object, attempt, options)
        : files.land(
            batch.map(({ object }) => object),
            options,
          ));
    } catch (error) {
      if (hasCode(error, 'cancelled'))
        return this.#handBack(batch.filter(hasRetries).map((task) => ({ ...task, isAlone: true })));
      landed = { receipts: [], failures: [{ error, files: batch.map(({ object }) => object.key) }] };
    }
    await onReceipts(landed.receipts);
    const [failure] = landed.failures;
    if (!failure) return this.#finishOrWatch(batch, landed);
    onFault(failure.error, failure.files);
    await this.#handBack(
      batch.filter(hasRetries).map(({ faults = 0, ...task }) => ({
        ...task,
        survived: task.isAlone ? [...attempt.survived, attempt.id] : undefined,
        faults: faults + 1,
        isAlone: task.isAlone === true || faults + 1 >= FAULTS_BEFORE_ALONE,
      })),
      ({ faults = 1 }) => RETRY_DELAYS_SECONDS[faults - 1],
    );
  }

  /** No event tells of a deletion, so a copy comes back by itself to see whether its original has gone. */
  async #finishOrWatch(batch: Task[], { watched = [] }: Landed): Promise<void> {
    const pauses = new Map(watched.map(({ file, pauseMs }) => [file, Math.ceil(pauseMs / 1000)]));
    const isWatched = ({ object }: Task): boolean => pauses.has(object.key);
    await this.#finish(batch.filter((task) => !isWatched(task)));
    await this.#handBack(
      batch.filter(isWatched).map(({ object, message }) => ({ object, message })),
      ({ object }) => pauses.get(object.key),
    );
  }

  async #handBack(tasks: Task[], delayOf?: (task: Task) => number | undefined): Promise<void> {
    const { queue, onFault } = this.#invocation;
    if (tasks.length === 0) return;
    try {
      await queue.send(tasks.map((task) => taskMessage(task, delayOf?.(task))));
    } catch (error) {
      return onFault(
        error,
        tasks.map(({ object }) => object.key),
      );
    }
    await this.#finish(tasks);
  }

  async #finish(tasks: Task[]): Promise<void> {
    for (const { message } of tasks) this.#open.set(message, (this.#open.get(message) ?? 1) - 1);
    await this.#held.finish(
      [...new Set(tasks.map(({ message }) => message))].filter((message) => this.#open.get(message) === 0),
    );
  }
}

/** Loads the delivered messages and any others that are waiting. Returns the delivered ones that must come again. */
export async function ingestMessages(
  invocation: Invocation,
  delivered: readonly Message[],
): Promise<Message[]> {
  const held = new HeldMessages(invocation.queue, delivered);
  try {
    await new Worker(invocation, held).run();
    return held.all.filter((message) => delivered.includes(message));
  } finally {
    await held.release();
  }
}
