// What is known of each stored job. A record changes only by compare-and-swap.
import { compareText, toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { retrySwap } from '../storage/document.ts';
import { deleteAll } from '../storage/folder-or-bucket.ts';
import { type ObjectStore, putOver, type StoredObject } from '../storage/object-store.ts';
import { prefixed } from '../storage/prefixed.ts';
import { Ledgers } from './ledger.ts';
import { QUERY_JOB_PREFIX } from './query-prefix.ts';
import { type JobCommitOptions, PLAN_LIFETIME_MS, type PreparedJob } from './job.ts';

const FORMAT = 1;
const RECORDS = 'records/';
const RECORD_LIFETIME_MS = 7 * 24 * 3_600_000;
/** A running job writes its record at each step. */
const ABANDONED_MS = 2 * PLAN_LIFETIME_MS;

export const JOB_STATUSES = ['running', 'succeeded', 'failed', 'cancelled'] as const;

/** One run of a job. Only the newest run may change its record. */
export interface JobRun {
  id: string;
  run: string;
}

/** A stored plan whose tasks are under way. */
export interface Stage extends Pick<PreparedJob, 'access' | 'readsAs' | 'mayEndEarly'> {
  id: string;
  slot: string;
  kind: string;
  tables: Record<string, { name: string; location?: string }>;
  tasks: number;
  request: JobCommitOptions['request'];
  plannedMs: number;
  hasLedger?: boolean;
}

/** The last version that a job committed to a table. */
export interface JobCommit {
  table: string;
  version: number;
}

export function newestOfEach(commits: readonly JobCommit[]): JobCommit[] {
  const oldestFirst = commits.toSorted((a, b) => a.version - b.version);
  return [...new Map(oldestFirst.map(({ table, version }) => [table, { table, version }])).values()];
}

/** Whether a cancel is to stop the job's work now. */
export function mustStop({ isCancelling, outlastsCancel }: JobRecord): boolean {
  return !!isCancelling && !outlastsCancel;
}

/** Why a schedule's job runs: for a due time, or for a RUN SCHEDULE. */
export interface ScheduleOccasion {
  name: string;
  definition: string;
  dueMs?: number;
  missedFromMs?: number;
  request?: string;
  /** The schedule's history has this run, so it goes on whatever becomes of the schedule. */
  hasBegun?: boolean;
}

export interface JobRecord extends JobRun {
  format: number;
  /** What it does, with none of the caller's values. */
  summary: string;
  status: (typeof JOB_STATUSES)[number];
  createdMs: number;
  updatedMs: number;
  userName?: string;
  /** It runs with this user's present rights, or with none the owner's. */
  user?: { id: string; name: string };
  /** What to do. It may hold the caller's values, so it is dropped at the end. */
  request?: unknown;
  schedule?: ScheduleOccasion;
  /** Which part of the request is under way, such as a script's statement. */
  position: number;
  /** The calls of `runJob` in that part. */
  slots: Record<string, { outcome?: unknown; losses: number }>;
  stage?: Stage;
  /** Counts how often a server has resumed the job since the last clean shutdown. */
  resumes?: number;
  /** It was asked to stop, and is `running` until its workers have. */
  isCancelling?: boolean;
  /** The part that is under way must run to its end, even so. */
  outlastsCancel?: boolean;
  /** It has failed, and someone has taken that out of the lake's status. */
  isDismissed?: boolean;
  /** Kept while it runs, and afterwards only if it was cancelled. */
  committed?: JobCommit[];
  result?: unknown;
  error?: { code: string; detail: string };
}

export type NewJob = Pick<
  JobRecord,
  'id' | 'run' | 'summary' | 'request' | 'position' | 'userName' | 'user' | 'committed' | 'schedule'
>;
export type Ending = Pick<JobRecord, 'status' | 'result' | 'error' | 'committed'>;
/** Hears of each run that this process ends, with the request that its record has just lost. It must not throw. */
type OnEnd = (ended: JobRecord, request: unknown) => Promise<void>;
type RecordChange = (record: JobRecord) => Partial<JobRecord> | undefined;

/** Such a job can only read. On AWS, the function that answers queries may store these records and no others. */
export function isQueryJob({ id }: Pick<JobRun, 'id'>): boolean {
  return id.startsWith(QUERY_JOB_PREFIX);
}

function isJobId(text: string): boolean {
  return /^[0-9a-fq][0-9a-f]{31}$/.test(text);
}

function jsonOf(bytes: Buffer): Partial<JobRecord> | undefined {
  try {
    return JSON.parse(bytes.toString()) as Partial<JobRecord>;
  } catch {
    return undefined;
  }
}

function isWhole(record: Partial<JobRecord> | undefined): record is JobRecord {
  return (
    record?.format === FORMAT &&
    JOB_STATUSES.some((status) => status === record.status) &&
    [record.run, record.summary].every((text) => typeof text === 'string') &&
    [record.createdMs, record.updatedMs].every(
      (ms) => typeof ms === 'number' && !Number.isNaN(new Date(ms).getTime()),
    ) &&
    record.slots instanceof Object
  );
}

export class JobRecords {
  readonly ledgers: Ledgers;
  readonly #store: ObjectStore;
  readonly #runtime: Runtime;
  readonly #onEnd: OnEnd | undefined;

  constructor(tables: ObjectStore, runtime: Runtime, onEnd?: OnEnd) {
    this.ledgers = new Ledgers(tables, runtime);
    this.#onEnd = onEnd;
    this.#store = prefixed(tables, '.silt/jobs/');
    this.#runtime = runtime;
  }

  /** Where a run keeps its plans until it ends. */
  work({ id, run }: JobRun): ObjectStore {
    return prefixed(this.#store, `files/${id}/${run}/work/`);
  }

  /** Where a run keeps the rows that its jobs have worked out, until its request has read them. */
  answers(job: JobRun): ObjectStore {
    return prefixed(this.work(job), 'answers/');
  }

  /** Where a run keeps its answer for as long as its record. */
  output({ id, run }: JobRun): ObjectStore {
    return prefixed(this.#store, `files/${id}/${run}/output/`);
  }

  async get(id: string): Promise<JobRecord | undefined> {
    const stored = isJobId(id) ? await this.#store.get(RECORDS + id) : undefined;
    return stored && this.#parse(stored);
  }

  /** The record, if this run is still to go on. */
  async running(job: JobRun): Promise<JobRecord | undefined> {
    const record = await this.get(job.id);
    return record?.run === job.run && record.status === 'running' ? record : undefined;
  }

  /** Oldest first. */
  async list(): Promise<JobRecord[]> {
    const objects = await toArray(this.#store.list(RECORDS));
    const records = await inParallel(objects, async ({ key }) => {
      const stored = isJobId(key.slice(RECORDS.length)) ? await this.#store.get(key) : undefined;
      return stored && this.#read(stored);
    });
    return records
      .filter((record) => record !== undefined)
      .toSorted((a, b) => a.createdMs - b.createdMs || compareText(a.id, b.id));
  }

  /** Starts a run, unless one is under way or `keeps` the last. Returns the record either way. */
  open(job: NewJob, keeps: (ended: JobRecord) => boolean = () => false): Promise<JobRecord> {
    return retrySwap({ runtime: this.#runtime }, `the job ${job.id}`, async () => {
      const stored = await this.#store.get(RECORDS + job.id);
      const last = stored && this.#parse(stored);
      if (last && (last.status === 'running' || last.run === job.run || keeps(last))) return last;
      const nowMs = this.#runtime.now();
      const record: JobRecord = {
        ...job,
        format: FORMAT,
        status: 'running',
        createdMs: nowMs,
        updatedMs: nowMs,
        slots: {},
      };
      const bytes = Buffer.from(JSON.stringify(record));
      if (!(await putOver(this.#store, RECORDS + job.id, stored, bytes))) return false;
      if (last) await deleteAll(prefixed(this.#store, `files/${last.id}/${last.run}/`));
      return record;
    });
  }

  /** Applies `change` to the newest record of this run. Undefined means that nothing was changed. */
  update(job: JobRun, change: RecordChange): Promise<JobRecord | undefined> {
    return retrySwap({ runtime: this.#runtime }, `the job ${job.id}`, async () => {
      const stored = await this.#store.get(RECORDS + job.id);
      const record = stored && this.#parse(stored);
      const changed = record?.run === job.run ? change(record) : undefined;
      if (!stored || !record || !changed) return undefined;
      const next = { ...record, ...changed, updatedMs: this.#runtime.now() };
      return (await this.#store.swap(stored, Buffer.from(JSON.stringify(next)))) ? next : false;
    });
  }

  updateRunning(job: JobRun, change: RecordChange): Promise<JobRecord | undefined> {
    return this.update(job, (record) => (record.status === 'running' ? change(record) : undefined));
  }

  /** Ends a run. Undefined means that it had already ended, or that `holds` rejected the newest record. `tidy` gets any plan that was under way. */
  async end(
    job: JobRun,
    ending: Ending,
    holds: (record: JobRecord) => boolean = () => true,
    tidy?: (stage: Stage) => Promise<void>,
  ): Promise<JobRecord | undefined> {
    const dropped = { request: undefined, stage: undefined, slots: {}, isCancelling: undefined };
    let request: unknown;
    let stage: Stage | undefined;
    const ended = await this.updateRunning(job, (record) => {
      ({ request, stage } = record);
      return holds(record) ? { committed: undefined, ...ending, ...dropped } : undefined;
    });
    if (!ended) return undefined;
    await this.#onEnd?.(ended, request);
    if (stage) await tidy?.(stage);
    await deleteAll(this.work(job));
    return ended;
  }

  /** Deletes the jobs that ended long ago, or all that have ended. Their results and errors can quote rows. */
  async forget(olderThanMs = RECORD_LIFETIME_MS): Promise<void> {
    const cutoffMs = this.#runtime.now() - olderThanMs;
    const old = (await this.list()).filter(
      ({ format, status, updatedMs }) => format === FORMAT && status !== 'running' && updatedMs <= cutoffMs,
    );
    await inParallel(old, (job) => this.remove(job));
  }

  /** Deletes a run's files, and the job's record unless a newer run has it. */
  async remove({ id, run }: JobRun): Promise<void> {
    await deleteAll(prefixed(this.#store, `files/${id}/${run}/`));
    if ((await this.get(id))?.run !== run) return;
    await deleteAll(prefixed(this.#store, `files/${id}/`));
    await this.#store.delete([RECORDS + id]);
  }

  /** Reads a record in order to change it, and so refuses one that a newer Siltlake wrote. */
  #parse(stored: StoredObject): JobRecord {
    const record = this.#read(stored);
    if (record.format === FORMAT) return record;
    throw new SiltError('unsupported', `The job ${record.id} is from a newer Siltlake. Upgrade.`);
  }

  /** A record that cannot be read is a failed job, which can be listed, dismissed and started again like any other. */
  #read({ key, bytes, modifiedMs }: StoredObject): JobRecord {
    const id = key.slice(RECORDS.length);
    const record = jsonOf(bytes);
    if (!isWhole(record) || record.id !== id) {
      const format = Math.max(FORMAT, Number(record?.format) || 0);
      const error =
        format > FORMAT
          ? { code: 'unsupported', detail: 'Its record is from a newer Siltlake. Upgrade.' }
          : {
              code: 'job_failed',
              detail: `Its record, ${this.#store.url(key)}, cannot be read. The tables' history shows what it committed.`,
            };
      const times = { createdMs: modifiedMs, updatedMs: modifiedMs };
      return {
        format,
        id,
        run: 'unknown',
        summary: 'An unknown job',
        status: 'failed',
        ...times,
        position: 0,
        slots: {},
        error,
      };
    }
    if (isQueryJob(record)) delete record.schedule;
    if (record.status !== 'running' || this.#runtime.now() - record.updatedMs < ABANDONED_MS) return record;
    const detail = 'Nothing has worked on this job for a day, so it was given up. Start it again.';
    return {
      ...record,
      status: 'failed',
      stage: undefined,
      isCancelling: undefined,
      error: { code: 'job_failed', detail },
    };
  }
}
