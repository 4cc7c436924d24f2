// Runs the steps and tasks of a stored job. Each of them may run twice, or die at any point.
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { cancelled, hasCode, SiltError } from '../base/errors.ts';
import type { CommitGuard } from '../log/commit-guard.ts';
import { isolationAdvice } from '../protocol/conflicts.ts';
import { Activity } from './activity.ts';
import { cancelJob, endCancelled } from './cancel.ts';
import { type Job, type JobKind, type JobTables, PLAN_LIFETIME_MS } from './job.ts';
import { runPass } from './pass.ts';
import { type JobRecord, type JobRun, mustStop, type Stage } from './records.ts';
import { StoredPlan } from './stored-plan.ts';
import { advance, dropPlan, fail, failUnlessTransient, isStill, type JobError } from './transitions.ts';
import type { WorkerParts } from './worker-parts.ts';

/** The numbers of a round's tasks, and a result for each, must fit in Step Functions' 256 KiB. */
const TASKS_PER_ROUND = 1000;
/** Where a few tasks may be enough, the first round has this many, and each later one as many as are done. */
const FIRST_ROUND = 4;
const MAX_LOSSES = 10;

export interface JobStep {
  status: 'again' | 'tasks' | 'ended';
  stage: string;
  tasks: number[];
}

export interface TaskRef extends JobRun {
  stage: string;
  task: number;
}

type PlanWork<T> = (kind: JobKind, job: Job<JobTables, unknown>) => Promise<T>;

const AGAIN: JobStep = { status: 'again', stage: '', tasks: [] };
const ENDED: JobStep = { ...AGAIN, status: 'ended' };

export class JobWorker {
  readonly #parts: WorkerParts;

  constructor(parts: WorkerParts) {
    this.#parts = parts;
  }

  /** Moves a job on, and says what it needs next. It throws only what is worth another try. */
  async step(job: JobRun, signal?: AbortSignal): Promise<JobStep> {
    const seen = await this.#parts.records.running(job);
    if (!seen) return ENDED;
    if (mustStop(seen)) return (await endCancelled(this.#parts, job, signal)) ? ENDED : AGAIN;
    const step = await this.#asActivity(job, signal, async (record, activity) => {
      if (record.stage) return this.#settle(record, record.stage, activity);
      return (await runPass(this.#parts, record, activity)) ? ENDED : AGAIN;
    });
    return step ?? AGAIN;
  }

  async runTask({ stage: stageId, task, ...job }: TaskRef, signal?: AbortSignal): Promise<void> {
    const seen = await this.#parts.records.running(job);
    const stage = seen?.stage;
    if (!seen || stage?.id !== stageId || mustStop(seen)) return;
    const stored = this.#stored(job, stage);
    if ((await stored.isDone(task)) || (await this.#isRetired(stage))) return;
    await this.#asActivity(job, signal, async (record, activity) => {
      if (record.stage?.id !== stageId) return;
      await this.#within(record, stage, activity, async (kind, context) => {
        const result = await kind.runTask(context, await stored.task(task));
        if ((await this.#isRetired(stage)) || (await stored.losesTo(task, result)))
          await kind.discard?.(context, [result]).catch(() => undefined);
      });
    });
  }

  cancel(job: JobRun): Promise<void> {
    return cancelJob(this.#parts, job);
  }

  fail(job: JobRun, error: JobError): Promise<void> {
    return fail(this.#parts, job, error);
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
      await failUnlessTransient(this.#parts, record, error);
      return undefined;
    } finally {
      signal?.removeEventListener('abort', activity.interrupt);
      await activity.end();
    }
  }

  #stored(job: JobRun, { id }: Pick<Stage, 'id'>): StoredPlan {
    return new StoredPlan(this.#parts.records.work(job), id);
  }

  /** Whether the plan can commit nothing more. */
  async #isRetired({ id, hasLedger }: Stage): Promise<boolean> {
    return !!hasLedger && this.#parts.records.ledgers.isClosed(id);
  }

  /** Lets a log entry go only if the job's user still has the rights, and the plan's ledger has taken it. */
  #guardOf(record: JobRecord, stage: Stage, { guard }: Activity): CommitGuard {
    if (!stage.hasLedger) return guard;
    return async (commit) => {
      await this.#parts.assertAllowed?.(record, stage);
      const onOutcome = await guard(commit);
      try {
        if (await this.#parts.records.ledgers.addCommit(stage.id, commit)) return onOutcome;
        throw cancelled();
      } catch (error) {
        onOutcome(false);
        throw error;
      }
    };
  }

  /** Runs `work` on the stored plan. Undefined means that the plan was retired meanwhile. */
  async #within<T>(
    record: JobRecord,
    stage: Stage,
    activity: Activity,
    work: PlanWork<T>,
  ): Promise<T | undefined> {
    try {
      return await this.#withPlan(record, stage, activity, work);
    } catch (error) {
      // Whoever retired it has deleted what the work was reading, or has kept it from committing.
      if (await this.#isRetired(stage)) return undefined;
      throw error;
    } finally {
      // Work that outlasted its plan must leave nothing behind, since that may hold rows.
      const isCurrent = (await this.#parts.records.running(record))?.stage?.id === stage.id;
      if (!isCurrent || (await this.#isRetired(stage))) await dropPlan(this.#parts, record, stage);
    }
  }

  async #withPlan<T>(record: JobRecord, stage: Stage, activity: Activity, work: PlanWork<T>): Promise<T> {
    const { kinds, open } = this.#parts;
    const guard = this.#guardOf(record, stage, activity);
    const kind = kinds(guard).find(({ name }) => name === stage.kind);
    if (!kind)
      throw new SiltError('unsupported', `This Siltlake has no job of the kind ${stage.kind}. Upgrade.`);
    await this.#parts.assertAllowed?.(record, stage);
    const opened = await inParallel(Object.entries(stage.tables), async ([role, table]) => [
      role,
      await open(table, { guard, signal: activity.signal }, stage.hasLedger ? stage.id : undefined),
    ]);
    const tables = Object.fromEntries(opened) as JobTables;
    const stored = this.#stored(record, stage);
    const plan = await stored.plan();
    const answers = this.#parts.records.answers(record);
    const options = {
      signal: activity.signal,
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
    const isUsable = isFresh && !(await this.#isRetired(stage));
    const done = await stored.done();
    const missing = [...Array(stage.tasks).keys()].filter((task) => !done.has(task));
    const [count = stage.tasks] = missing;
    const suffices = (): Promise<boolean | undefined> =>
      this.#within(record, stage, activity, async (kind, { plan }) =>
        kind.suffices?.(plan, await stored.results(count)),
      );
    if (isUsable && missing.length > 0 && !(stage.mayEndEarly && (await suffices()))) {
      const round = Math.min(TASKS_PER_ROUND, stage.mayEndEarly ? Math.max(FIRST_ROUND, count) : stage.tasks);
      return { status: 'tasks', stage: stage.id, tasks: missing.slice(0, round) };
    }

    const finish: PlanWork<unknown> = async (kind, job) => {
      const results = await stored.results(count);
      const mayGoOn = kind.uploads !== 'passed on' || (await this.#parts.records.ledgers.passOn(stage.id));
      return mayGoOn ? kind.finish(job, results) : undefined;
    };
    // Undefined asks for a new plan.
    const outcome = isUsable ? await this.#within(record, stage, activity, finish) : undefined;
    const losses = (record.slots[stage.slot]?.losses ?? 0) + Number(outcome === undefined);
    if (losses >= MAX_LOSSES) {
      const { name } = present(stage.tables.table);
      const advice = stage.kind === 'editRows' ? ` ${isolationAdvice(name)}` : '';
      const detail = `Other writers changed ${name} under each of ${losses} plans. Try again when it is quieter.${advice}`;
      await fail(this.#parts, record, { code: 'commit_timeout', detail }, isStill(record));
    } else if (
      await advance(this.#parts, record, {
        stage: undefined,
        slots: { ...record.slots, [stage.slot]: { outcome, losses } },
      })
    ) {
      await dropPlan(this.#parts, record, stage);
    }
    return AGAIN;
  }
}
