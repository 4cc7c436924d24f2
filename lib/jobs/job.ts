// The interfaces that an operation implements to run as a job. Plans, tasks, results and outcomes must survive JSON.
import type { Limits } from '../base/limits.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Engine } from '../engine/engine.ts';
import type { CommitGuard } from '../log/commit-guard.ts';
import type { ObjectStore } from '../storage/object-store.ts';

/** A stored plan is never finished later than this, so vacuum must spare uncommitted files for longer. */
export const PLAN_LIFETIME_MS = 12 * 3_600_000;

/** As much of a table as a job needs, to run and to find it again in another process. */
export interface JobTable {
  name: string;
  location?: string;
  engine: Engine;
  runtime: Runtime;
  limits: Limits;
  guard?: CommitGuard;
}

/** The table that a job changes, and any others by their roles. */
export type JobTables = { table: JobTable } & Record<string, JobTable>;

export interface JobOptions {
  signal?: AbortSignal;
  userName?: string;
  /** Always set for a stored job: a commit made under it happens once. */
  request?: { key: string; sha256: string };
  /** Told what share of the tasks is done, from 0 to 1. */
  onProgress?: (fraction: number) => void;
  /** Takes over the jobs that are big. Without it, all run in this process. */
  driver?: JobDriver;
  /** Where a job leaves rows for the request that started it. A stored job's lasts until that job ends. */
  answers?: ObjectStore;
}

export type JobCommitOptions = Pick<JobOptions, 'signal' | 'userName' | 'request' | 'answers'> & {
  plannedMs?: number;
};

export interface Planning {
  /** How many earlier plans lost to a conflict. */
  losses: number;
  /** A scratch path. The file written there reaches every task, and `finish`, under this name. */
  attach(name: string): string;
}

export interface Planned<Plan, Task> {
  plan: Plan;
  tasks: Task[];
  /** What all the tasks will read. Past `limits.jobBytes` the job is big. */
  bytes: number;
  /** The tables that planning has found, by their roles. */
  tables?: Record<string, JobTable>;
  /** What the job's user must go on being allowed, by role. By default that is to write `table` and read the others. */
  access?: Record<string, 'read' | 'insert' | 'write' | 'create'>;
  /** It reads with the rights of this user, who has created the derived table, whoever the job's user is. */
  readsAs?: { id: string; name: string };
  /** The names or ids of the tables whose rows the plan or its files may hold. A purge of one retires a stored plan. */
  holdsRowsOf?: string[];
  /** Whether one of those was purged while the plan was being made, too early for the purge to find it. */
  isOutdated?(): Promise<boolean>;
  /** What `finish` stores besides data files of `table`: files of these side tables, and caches under these keys. */
  alsoWrites?: { tables: string[]; caches?: string[] };
  /** The first tasks may give all that is needed, as `JobKind.suffices` tells. */
  mayEndEarly?: boolean;
  /** It completes a commit that has been made, so a cancel waits for the end of its statement. */
  outlastsCancel?: boolean;
}

/** Makes a plan from the newest version, or answers at once where there is nothing to do. */
export type Planner<Plan, Task, Outcome> = (
  planning: Planning,
) => Promise<Planned<Plan, Task> | { outcome: Outcome }>;

export interface Job<Tables, Plan> {
  tables: Tables;
  plan: Plan;
  options: JobCommitOptions;
  /** The local path of an attachment. */
  attachment(name: string): Promise<string>;
  /** Where tasks leave files for `finish`. They go with the plan. */
  parts: ObjectStore;
}

export interface JobKind<
  Tables extends JobTables = JobTables,
  Plan = unknown,
  Task = unknown,
  Result = unknown,
  Outcome = unknown,
> {
  name: string;
  /** How many tasks one process runs at a time. One by default, since the engine uses every core. */
  concurrency?: number;
  /** May run twice, or die: each attempt writes under fresh names, and one result is kept. */
  runTask(job: Job<Tables, Plan>, task: Task): Promise<Result>;
  /**
   * Makes the one commit, from the results in the tasks' order. Undefined asks for a new plan.
   * It may run twice, so it commits under `job.options`, and never deletes what the tasks wrote.
   */
  finish(job: Job<Tables, Plan>, results: Result[]): Promise<Outcome | undefined>;
  /**
   * What `finish` does with the data files that are stored in the folder of `table`: it commits them, or leaves that
   * to the job's request. If the plan has `holdsRowsOf`, the uncommitted ones are deleted when it is retired.
   */
  uploads?: 'committed' | 'passed on';
  /** Whether `finish` needs no more than these results of the first tasks. */
  suffices?(plan: Plan, results: Result[]): boolean;
  /** Deletes the files of results that are sure never to be committed. */
  discard?(job: Job<Tables, Plan>, results: Result[]): Promise<void>;
}

/** A plan on its way to running. */
export interface PreparedJob extends Planned<unknown, unknown> {
  kind: JobKind;
  tables: JobTables;
  options: JobCommitOptions;
  /** Scratch paths by name. */
  attachments: Map<string, string>;
}

/** One call of `runJob`, in a request that is run again from its start after each big job. */
export interface JobSlot {
  /** This is the outcome that an earlier pass stored, if there is one. */
  outcome?: unknown;
  losses: number;
  /** Takes a big plan, whose tasks then run elsewhere. */
  handOver(prepared: PreparedJob): Promise<void>;
  remember(outcome: unknown): void;
}

export type JobDriver = (kind: JobKind, tables: JobTables) => JobSlot;

/**
 * The answer of work that will go on in a later step of a stored job. Each caller does no more and passes it up,
 * until it reaches the owner of the `JobDriver`.
 */
export const HANDED_OVER = Symbol('handed over');
export type OrHandedOver<T> = T | typeof HANDED_OVER;

/** For a caller that passed no driver, and so cannot be answered with `HANDED_OVER`. */
export function ranHere<T>(answer: OrHandedOver<T>): T {
  if (answer === HANDED_OVER) throw new Error('Work was handed over, though it had no driver.');
  return answer;
}

/** Stops work at its first big plan, which a stored job will make again. */
export const declining: JobDriver = () => ({
  losses: 0,
  handOver: () => Promise.resolve(),
  remember: () => undefined,
});
