// Runs the steps and tasks of a stored job, and cancels or fails it. Each of these may run twice, or die at any point.
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { CommitGuard, PendingCommit } from '../log/commit-guard.ts';
import { isolationAdvice } from '../protocol/conflicts.ts';
import { Activity, readHeartbeats, SILENCE_MS } from './activity.ts';
import {
  HANDED_OVER,
  type Job,
  type JobDriver,
  type JobKind,
  type JobTable,
  type JobTables,
  PLAN_LIFETIME_MS,
  type PreparedJob,
} from './job.ts';
import {
  type JobRecord,
  type JobRecords,
  type JobRun,
  mustStop,
  newestOfEach,
  type Stage,
} from './records.ts';
import { StoredPlan } from './stored-plan.ts';

/** The numbers of a round's tasks, and a result for each, must fit in Step Functions' 256 KiB. */
const TASKS_PER_ROUND = 1000;
/** Where a few tasks may be enough, the first round has this many, and each later one as many as are done. */
const FIRST_ROUND = 4;
const MAX_LOSSES = 10;
/** After this long a step starts no new part of its request, so that each part has most of a function's time. */
const STEP_MS = 30_000;
/** A cancel waits long enough to outlast a dead worker's heartbeat, and briefly enough for an HTTP request. */
const CANCEL_WAIT_MS = SILENCE_MS + 5000;

export interface JobStep {
  status: 'again' | 'tasks' | 'ended';
  stage: string;
  tasks: number[];
}

export interface TaskRef extends JobRun {
  stage: string;
  task: number;
}

/** One pass over a request, from its record's position. */
export interface Pass {
  driver: JobDriver;
  signal: AbortSignal;
  /** Every commit of the pass must go through this. */
  guard: CommitGuard;
  /** To be asked before each part of the request. False leaves that part to a later step. */
  mayStart(position: number): Promise<boolean>;
}

export interface WorkerParts {
  records: JobRecords;
  runtime: Runtime;
  kinds(guard: CommitGuard): readonly JobKind[];
  /** Throws unless the job's user, if it has one, may still do this stage's work. */
  assertAllowed?(record: Pick<JobRecord, 'id' | 'user'>, stage: Stage): Promise<void>;
  open(table: Stage['tables'][string], guard: CommitGuard): Promise<JobTable>;
  /** Makes sure that an entry cannot land later, and says whether it has landed. */
  fenceOff(commit: PendingCommit): Promise<boolean>;
  /** Does what a request asks, and returns its result or `HANDED_OVER`. A part that has committed must not commit again. */
  perform(record: JobRecord, pass: Pass): Promise<unknown>;
  onFailure(record: JobRecord): void;
}

const AGAIN: JobStep = { status: 'again', stage: '', tasks: [] };
const ENDED: JobStep = { ...AGAIN, status: 'ended' };

/** Whether no other process has moved the job on since it was `seen`. */
function isStill(seen: JobRecord): (record: JobRecord) => boolean {
  const state = ({ status, position, slots, stage }: JobRecord): string =>
    JSON.stringify([status, position, slots, stage?.id]);
  return (record) => state(record) === state(seen);
}

export class JobWorker {
  readonly #parts: WorkerParts;

  constructor(parts: WorkerParts) {
    this.#parts = parts;
  }

  /** Moves a job on, and says what it needs next. It throws only what is worth another try. */
  async step(job: JobRun, signal?: AbortSignal): Promise<JobStep> {
    const seen = await this.#parts.records.running(job);
    if (!seen) return ENDED;
    if (mustStop(seen)) return (await this.#endCancelled(job, signal)) ? ENDED : AGAIN;
    const step = await this.#asActivity(job, signal, async (record, activity) =>
      record.stage ? this.#settle(record, record.stage, activity) : this.#pass(record, activity),
    );
    return step ?? AGAIN;
  }

  async runTask({ stage: stageId, task, ...job }: TaskRef, signal?: AbortSignal): Promise<void> {
    const seen = await this.#parts.records.running(job);
    const stage = seen?.stage;
    if (!seen || stage?.id !== stageId || mustStop(seen)) return;
    const stored = this.#stored(job, stage);
    const isRevoked = async (): Promise<boolean> => !!stage.holdsRowsOf && stored.isRevoked();
    if ((await stored.isDone(task)) || (await isRevoked())) return;
    await this.#asActivity(job, signal, async (record, activity) => {
      if (record.stage?.id !== stageId) return;
      await this.#within(record, stage, activity, async (kind, context) => {
        const result = await kind.runTask(context, await stored.task(task));
        if ((await stored.losesTo(task, result, kind.uploadsOf?.(result))) || (await isRevoked()))
          await kind.discard?.(context, [result]).catch(() => undefined);
        // A slow second attempt must not leave its result behind, since that may quote rows.
        if ((await this.#parts.records.running(job))?.stage?.id !== stageId) await stored.delete();
      }).catch(async (error: unknown) => {
        // The purge that revoked the plan has deleted what the task was reading.
        if (!(await isRevoked())) throw error;
      });
    });
  }

  /** Asks a job to stop, and waits a while for that. If its workers take longer, its next step ends it. */
  async cancel(job: JobRun): Promise<void> {
    await this.#parts.records.updateRunning(job, () => ({ isCancelling: true }));
    await this.#endCancelled(job);
  }

  async fail(
    job: JobRun,
    error: NonNullable<JobRecord['error']>,
    holds?: (record: JobRecord) => boolean,
  ): Promise<void> {
    const ended = await this.#parts.records.end(job, { status: 'failed', error }, holds, (stage) =>
      this.#discardUnfinished(job, stage),
    );
    if (ended) this.#parts.onFailure(ended);
  }

  /** How many of the tasks under way are done. */
  async progress(record: JobRecord): Promise<{ done: number; total: number } | undefined> {
    const { stage } = record;
    return stage && { done: (await this.#stored(record, stage).done()).size, total: stage.tasks };
  }

  /** Runs `work` where a cancel can see and stop it. Undefined means that it did not come to its end. */
  async #asActivity<T>(
    job: JobRun,
    signal: AbortSignal | undefined,
    work: (record: JobRecord, activity: Activity) => Promise<T>,
  ): Promise<T | undefined> {
    const activity = new Activity(this.#parts.records, this.#parts.runtime, job);
    signal?.addEventListener('abort', activity.interrupt);
    if (signal?.aborted) activity.interrupt();
    let record: JobRecord | undefined;
    try {
      record = await activity.start();
      return record && !mustStop(record) ? await work(record, activity) : undefined;
    } catch (error) {
      if (!record) throw error;
      // The job was cancelled or has ended, as its next step will find.
      if (activity.signal.aborted && !signal?.aborted && hasCode(error, 'cancelled')) return undefined;
      await this.#failUnlessPassing(record, error);
      return undefined;
    } finally {
      signal?.removeEventListener('abort', activity.interrupt);
      await activity.end();
    }
  }

  /** Ends a job that was asked to stop, once nothing works on it and nothing of it can land. False if that is not yet so. */
  async #endCancelled(job: JobRun, signal?: AbortSignal): Promise<boolean> {
    const { records, runtime, fenceOff } = this.#parts;
    const deadlineMs = runtime.now() + CANCEL_WAIT_MS;
    let heartbeats = await readHeartbeats(records.work(job));
    for (let pauseMs = 20; heartbeats.some(({ expiresMs }) => expiresMs > runtime.now()); pauseMs *= 2) {
      if (runtime.now() >= deadlineMs || signal?.aborted) return false;
      await runtime.sleep(Math.min(pauseMs, 250));
      heartbeats = await readHeartbeats(records.work(job));
    }
    const record = await records.running(job);
    if (!record) return true;
    if (record.outlastsCancel) return false;
    const commits = [record, ...heartbeats].flatMap(({ committed = [] }) => committed);
    for (const commit of heartbeats.flatMap(({ pending }) => pending))
      if (await fenceOff(commit)) commits.push(commit);
    if (commits.length > 0 && (await this.#succeedsAnyway(record))) return true;
    await records.end(job, { status: 'cancelled', committed: newestOfEach(commits) }, undefined, (stage) =>
      this.#discardUnfinished(job, stage),
    );
    return true;
  }

  /** Where the tasks' commit won the race and was all that the request had left to do, the job has succeeded. */
  async #succeedsAnyway(record: JobRecord): Promise<boolean> {
    if (record.stage || Object.values(record.slots).every(({ outcome }) => outcome === undefined))
      return false;
    const stopped = new Activity(this.#parts.records, this.#parts.runtime, record);
    stopped.interrupt();
    try {
      return (await this.#pass(record, stopped)).status === 'ended';
    } catch (error) {
      if (hasCode(error, 'cancelled')) return false;
      throw error;
    } finally {
      await stopped.end();
    }
  }

  /** A plan that lacks a result when its job has ended was never finished, so its files are in no commit. */
  async #discardUnfinished(job: JobRun, stage: Stage): Promise<void> {
    const { guard } = new Activity(this.#parts.records, this.#parts.runtime, job);
    const kind = this.#parts.kinds(guard).find(({ name }) => name === stage.kind);
    if (!kind?.discardsIfStopped || stage.mayEndEarly) return;
    const done = await this.#stored(job, stage)
      .done()
      .catch(() => undefined);
    if (done && done.size < stage.tasks) await this.#discard(job, stage);
  }

  /** Deletes the files of a plan that is sure never to be committed. What it misses is left to vacuum. */
  async #discard({ id, run }: JobRun, stage: Stage): Promise<void> {
    const stopped = new Activity(this.#parts.records, this.#parts.runtime, { id, run });
    const stored = this.#stored({ id, run }, stage);
    await this.#within({ id, run }, stage, stopped, async (kind, context) =>
      kind.discard?.(context, await stored.results(await stored.done())),
    ).catch(() => undefined);
  }

  /** Undefined asks for a new plan. `count` is how many of the first tasks' results it gets. */
  async #finish(record: JobRecord, stage: Stage, activity: Activity, count: number): Promise<unknown> {
    const stored = this.#stored(record, stage);
    const finish = (): Promise<unknown> =>
      this.#within(record, stage, activity, async (kind, job) =>
        kind.finish(job, await stored.results(count)),
      );
    if (!stage.holdsRowsOf) return finish();
    const attempt = await stored.startFinish();
    if ((await this.#parts.records.running(record))?.stage?.id !== stage.id) {
      await stored.delete();
      return undefined;
    }
    const outcome = attempt === 'revoked' ? undefined : await finish();
    // Where a second attempt has started, that one may have committed the files.
    const isLost = attempt === 'first' && outcome === undefined && (await stored.revoke('repeat'));
    if (isLost || attempt === 'revoked') await this.#discard(record, stage);
    return outcome;
  }

  async #failUnlessPassing(seen: JobRecord, error: unknown): Promise<void> {
    if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
    await this.fail(seen, { code: error.code, detail: error.message }, isStill(seen));
  }

  #stored(job: JobRun, { id }: Pick<Stage, 'id'>): StoredPlan {
    return new StoredPlan(this.#parts.records.work(job), id);
  }

  #advance(seen: JobRecord, change: Partial<JobRecord>): Promise<JobRecord | undefined> {
    return this.#parts.records.update(seen, (record) => (isStill(seen)(record) ? change : undefined));
  }

  async #within<T>(
    record: JobRun & Pick<JobRecord, 'userName' | 'user'>,
    stage: Stage,
    { signal, guard }: Activity,
    work: (kind: JobKind, job: Job<JobTables, unknown>) => Promise<T>,
  ): Promise<T> {
    const { kinds, open } = this.#parts;
    const kind = kinds(guard).find(({ name }) => name === stage.kind);
    if (!kind)
      throw new SiltError('unsupported', `This Siltlake has no job of the kind ${stage.kind}. Upgrade.`);
    await this.#parts.assertAllowed?.(record, stage);
    const opened = await inParallel(Object.entries(stage.tables), async ([role, table]) => [
      role,
      await open(table, guard),
    ]);
    const tables = Object.fromEntries(opened) as JobTables;
    const stored = this.#stored(record, stage);
    const plan = await stored.plan();
    const answers = this.#parts.records.answers(record);
    const options = {
      signal,
      userName: record.userName,
      request: stage.request,
      plannedMs: stage.plannedMs,
      answers,
    };
    return stored.withAttachments(tables.table.engine.scratch, (attachment) =>
      work(kind, { tables, plan, options, attachment, parts: stored.parts }),
    );
  }

  /** Names the tasks that have no result yet, or else commits. */
  async #settle(record: JobRecord, stage: Stage, activity: Activity): Promise<JobStep> {
    const stored = this.#stored(record, stage);
    const isFresh = this.#parts.runtime.now() - stage.plannedMs < PLAN_LIFETIME_MS;
    const done = await stored.done();
    const missing = [...Array(stage.tasks).keys()].filter((task) => !done.has(task));
    const [count = stage.tasks] = missing;
    const suffices = (): Promise<boolean | undefined> =>
      this.#within(record, stage, activity, async (kind, { plan }) =>
        kind.suffices?.(plan, await stored.results(count)),
      );
    const isRevoked = !!stage.holdsRowsOf && (await stored.isRevoked());
    if (isFresh && !isRevoked && missing.length > 0 && !(stage.mayEndEarly && (await suffices()))) {
      const round = Math.min(TASKS_PER_ROUND, stage.mayEndEarly ? Math.max(FIRST_ROUND, count) : stage.tasks);
      return { status: 'tasks', stage: stage.id, tasks: missing.slice(0, round) };
    }

    const outcome = isFresh ? await this.#finish(record, stage, activity, count) : undefined;
    const losses = (record.slots[stage.slot]?.losses ?? 0) + Number(outcome === undefined);
    if (losses >= MAX_LOSSES) {
      const { name } = present(stage.tables.table);
      const advice = stage.kind === 'editRows' ? ` ${isolationAdvice(name)}` : '';
      const detail = `Other writers changed ${name} under each of ${losses} plans. Try again when it is quieter.${advice}`;
      await this.fail(record, { code: 'commit_timeout', detail }, isStill(record));
    } else if (
      await this.#advance(record, {
        stage: undefined,
        slots: { ...record.slots, [stage.slot]: { outcome, losses } },
      })
    ) {
      await stored.delete();
    }
    return AGAIN;
  }

  /** Runs the request to its end, or to its next big job. */
  async #pass(first: JobRecord, activity: Activity): Promise<JobStep> {
    const { signal, guard } = activity;
    let record = first;
    const { records, runtime, perform } = this.#parts;
    const startMs = runtime.now();
    let { position } = record;
    let slots = { ...record.slots };
    let calls: string[] = [];
    let stage: Stage | undefined;
    let outlastsCancel: boolean | undefined;
    const mayStart = async (next: number): Promise<boolean> => {
      if (next === position) return true;
      [position, slots, calls] = [next, {}, []];
      // The position is stored at once, so that a later attempt never repeats a part that has ended.
      const advanced = await this.#advance(record, { position, slots: {}, outlastsCancel: undefined });
      if (!advanced) return false;
      record = advanced;
      activity.betweenStatements(record);
      return runtime.now() - startMs <= STEP_MS;
    };
    const driver: JobDriver = (kind, tables) => {
      const call = `${kind.name} ${tables.table.name}`;
      const slot = `${call} ${calls.filter((earlier) => earlier === call).length}`;
      calls.push(call);
      const handOver = async (prepared: PreparedJob): Promise<void> => {
        const id = runtime.uuid();
        await this.#stored(record, { id }).save(prepared);
        const names = Object.entries(prepared.tables).map(([role, { name, location }]) => [
          role,
          { name, location },
        ]);
        const request = prepared.options.request ?? {
          key: `job ${record.id} ${record.run} ${position} ${slot}`,
          sha256: '',
        };
        ({ outlastsCancel } = prepared);
        stage = {
          id,
          slot,
          request,
          kind: kind.name,
          tables: Object.fromEntries(names),
          tasks: prepared.tasks.length,
          plannedMs: startMs,
          access: prepared.access,
          mayEndEarly: prepared.mayEndEarly,
          holdsRowsOf: prepared.holdsRowsOf,
        };
      };
      return {
        losses: 0,
        ...slots[slot],
        handOver,
        remember: (outcome) => (slots[slot] = { outcome, losses: 0 }),
      };
    };
    try {
      const result = await perform(record, { driver, signal, guard, mayStart });
      if (result !== HANDED_OVER) {
        await records.end(record, { status: 'succeeded', result });
        return ENDED;
      }
    } catch (error) {
      await this.#failUnlessPassing(record, error);
      return AGAIN;
    }
    await this.#advance(record, {
      position,
      slots,
      stage,
      outlastsCancel: outlastsCancel ?? record.outlastsCancel,
    });
    return AGAIN;
  }
}
