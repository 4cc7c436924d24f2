// How a cancel reaches whichever processes work on a job, and how it knows that they have stopped.
//
// Each step and task keeps a heartbeat in the lake, which names any log entry that it is about to send. A worker
// writes its heartbeat and then reads the job's record; a cancel writes the record and then reads the heartbeats.
// So either the worker sees the cancel, or the cancel sees the worker.
import pLimit from 'p-limit';
import { toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { cancelled, hasCode } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { CommitGuard, PendingCommit } from '../log/commit-guard.ts';
import { documentBytes, StoredDocument } from '../storage/document.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { Interrupter } from './interrupter.ts';
import {
  type JobCommit,
  type JobRecord,
  type JobRecords,
  type JobRun,
  mustStop,
  newestOfEach,
} from './records.ts';

const HEARTBEATS = 'heartbeats/';
const POLL_MS = 500;
const BEAT_MS = 3000;
/** A worker that has been silent for this long is taken for dead. Its entries are fenced off, in case it is not. */
export const SILENCE_MS = 10_000;

export interface Heartbeat {
  expiresMs: number;
  committed: JobCommit[];
  /** The entries whose outcome is not known. */
  pending: PendingCommit[];
}

/** One step or task of a job, while it runs in this process. */
export class Activity {
  // A purge that has committed must go on to delete the files that hold its rows.
  readonly #interrupter = new Interrupter(({ operation }) => operation === 'PURGE');
  readonly #records: JobRecords;
  readonly #runtime: Runtime;
  readonly #job: JobRun;
  readonly #key: string;
  readonly #inTurn = pLimit(1);
  readonly #pending = new Set<PendingCommit>();
  #committed: JobCommit[] = [];
  #beatAtMs = 0;
  #hasEnded = false;
  #stopPolling: (() => void) | undefined;

  constructor(records: JobRecords, runtime: Runtime, job: JobRun) {
    this.#records = records;
    this.#runtime = runtime;
    this.#job = job;
    this.#key = HEARTBEATS + runtime.uuid();
  }

  get signal(): AbortSignal {
    return this.#interrupter.signal;
  }

  readonly interrupt = (): void => this.#interrupter.interrupt();

  /** Returns the job's record as it stands once a cancel can see this worker, unless the job has ended. */
  async start(): Promise<JobRecord | undefined> {
    await this.#beat();
    this.#pollLater();
    return this.#look();
  }

  /** To be called between statements. It throws if no other may begin. */
  betweenStatements({ isCancelling }: JobRecord): void {
    if (isCancelling) this.interrupt();
    this.#interrupter.release();
    if (this.signal.aborted) throw cancelled();
  }

  readonly guard: CommitGuard = async (commit) => {
    this.#pending.add(commit);
    try {
      await this.#beat();
      if (!(await this.#look())) throw cancelled();
      const onOutcome = this.#interrupter.admit(commit);
      return (hasWon) => {
        if (hasWon) this.#committed = newestOfEach([...this.#committed, commit]);
        this.#pending.delete(commit);
        onOutcome(hasWon);
      };
    } catch (error) {
      this.#pending.delete(commit);
      throw error;
    }
  };

  /** It never throws: a heartbeat that is left behind expires, and tells a cancel all that it needs. */
  async end(): Promise<void> {
    this.#hasEnded = true;
    this.#stopPolling?.();
    await this.#inTurn(async () => {
      if (this.#committed.length > 0) {
        await this.#records.updateRunning(this.#job, ({ committed = [] }) => ({
          committed: newestOfEach([...committed, ...this.#committed]),
        }));
      }
      if (this.#pending.size > 0) await this.#write(0);
      else await this.#records.work(this.#job).delete([this.#key]);
    }).catch(() => undefined);
  }

  async #look(): Promise<JobRecord | undefined> {
    const record = await this.#records.running(this.#job);
    if (!record || mustStop(record)) this.interrupt();
    return record;
  }

  #pollLater(): void {
    if (this.#hasEnded) return;
    const poll = async (): Promise<void> => {
      if ((await this.#look()) && this.#runtime.now() - this.#beatAtMs >= BEAT_MS) await this.#beat();
    };
    // A poll that fails is made up for by the next, and no commit relies on one.
    this.#stopPolling = this.#runtime.defer(
      POLL_MS,
      () =>
        void poll()
          .catch(() => undefined)
          .then(() => this.#pollLater()),
    );
  }

  #beat(): Promise<void> {
    return this.#inTurn(async () => {
      this.#beatAtMs = this.#runtime.now();
      if (!this.#hasEnded) await this.#write(this.#beatAtMs + SILENCE_MS);
    });
  }

  async #write(expiresMs: number): Promise<void> {
    const heartbeat: Heartbeat = { expiresMs, committed: this.#committed, pending: [...this.#pending] };
    await this.#records.work(this.#job).put(this.#key, documentBytes(heartbeat));
  }
}

/** `work` is where the job keeps its plans. */
export async function readHeartbeats(work: ObjectStore): Promise<Heartbeat[]> {
  const found = await inParallel(await toArray(work.list(HEARTBEATS)), async ({ key }) => {
    const stored = await work.get(key);
    try {
      return stored ? [new StoredDocument<Heartbeat>(work, key, 'Delete it.').parse(stored)] : [];
    } catch (error) {
      if (!stored || !hasCode(error, 'damaged_table')) throw error;
      return [{ expiresMs: stored.modifiedMs + SILENCE_MS, committed: [], pending: [] }];
    }
  });
  return found.flat();
}
