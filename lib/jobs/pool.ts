// Runs stored jobs in this process, by the same steps as the state machine in infra/functions/jobs.ts.
import pLimit from 'p-limit';
import { inParallel } from '../base/concurrency.ts';
import { messageOf, SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { readHeartbeats, SILENCE_MS } from './activity.ts';
import type { JobRecord, JobRecords, JobRun } from './records.ts';
import type { JobWorker } from './worker.ts';

/** The engine uses every core for one task; a second fills the time that the first spends on files. */
const CONCURRENCY = 2;
const TRIES = 4;
const RETRY_MS = 250;
const MAX_RESUMES = 3;

export class JobPool {
  readonly #worker: JobWorker;
  readonly #records: JobRecords;
  readonly #runtime: Runtime;
  readonly #onWarning: (message: string) => void;
  readonly #isHeldUp: () => Promise<boolean>;
  readonly #slots = pLimit(CONCURRENCY);
  readonly #running = new Map<string, Promise<void>>();
  readonly #stopping = new AbortController();

  /** `isHeldUp` says whether work that has a slot may be waiting for another job, as it does for a rename's. */
  constructor(
    worker: JobWorker,
    records: JobRecords,
    runtime: Runtime,
    onWarning: (message: string) => void,
    isHeldUp: () => Promise<boolean>,
  ) {
    this.#worker = worker;
    this.#records = records;
    this.#runtime = runtime;
    this.#onWarning = onWarning;
    this.#isHeldUp = isHeldUp;
  }

  get isStopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** Resolves when the job has ended or the pool has stopped. It never rejects. */
  run({ id, run }: JobRun): Promise<void> {
    const running =
      this.#running.get(id + run) ??
      this.#drive({ id, run })
        .catch((error: unknown) => this.#onWarning(`The job ${id} has stopped: ${messageOf(error)}`))
        .finally(() => this.#running.delete(id + run));
    this.#running.set(id + run, running);
    return running;
  }

  /** Takes up what an earlier process left running, unless that job seems to be what killed it. */
  async resume(): Promise<void> {
    for (const job of await this.#records.list()) if (job.status === 'running') await this.#resume(job);
  }

  /** Takes up a running job if nothing has worked on it for a while, as when its process was killed. */
  async adopt(job: JobRecord): Promise<void> {
    const nowMs = this.#runtime.now();
    if (this.isStopped || this.#running.has(job.id + job.run) || nowMs - job.updatedMs < SILENCE_MS) return;
    const heartbeats = await readHeartbeats(this.#records.work(job));
    if (heartbeats.every(({ expiresMs }) => expiresMs <= nowMs)) await this.#resume(job);
  }

  /** Stops the work, and leaves the jobs' records as they are for `resume`. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#running.values());
  }

  async #resume(job: JobRecord): Promise<void> {
    const { resumes = 0 } = job;
    if (resumes >= MAX_RESUMES) {
      const detail = `The server died ${resumes + 1} times during this job. If memory ran out, lower SILT_LIMIT_QUERY_MEMORY_BYTES.`;
      await this.#worker.fail(job, { code: 'job_failed', detail });
    } else {
      await this.#records.updateRunning(job, () => ({ resumes: resumes + 1 }));
      void this.run(job);
    }
  }

  async #drive(job: JobRun): Promise<void> {
    const { signal } = this.#stopping;
    try {
      for (;;) {
        const { status, stage, tasks } = await this.#retried(() => this.#worker.step(job, signal));
        if (status === 'ended') return;
        const run = (task: number): Promise<void> =>
          this.#retried(() => this.#worker.runTask({ ...job, stage, task }, signal));
        await inParallel(tasks, run, CONCURRENCY);
      }
    } catch (error) {
      if (signal.aborted)
        await this.#records.update(job, ({ resumes }) => (resumes ? { resumes: 0 } : undefined));
      else
        await this.#worker.fail(job, {
          code: error instanceof SiltError ? error.code : 'job_failed',
          detail: messageOf(error),
        });
    }
  }

  /** The job that others wait for must not queue behind them, so meanwhile no work queues. */
  async #inSlot<T>(work: () => Promise<T>): Promise<T> {
    const isFull = this.#slots.activeCount + this.#slots.pendingCount >= CONCURRENCY;
    return isFull && (await this.#isHeldUp()) ? work() : this.#slots(work);
  }

  async #retried<T>(work: () => Promise<T>): Promise<T> {
    const { signal } = this.#stopping;
    for (let tries = 1; ; tries++) {
      try {
        return await this.#inSlot(() => (signal.throwIfAborted(), work()));
      } catch (error) {
        if (tries === TRIES || signal.aborted) throw error;
        await this.#runtime.sleep(RETRY_MS * 2 ** (tries - 1));
      }
    }
  }
}
