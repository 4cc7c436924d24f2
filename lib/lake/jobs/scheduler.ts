// Starts the runs of schedules. Any number of processes may do so at once.
//
// All the runs of a schedule share one job record, which holds one run at a time, so they never overlap. A job first
// claims its due time in the schedule's document, so none runs twice.
import { requestId } from '../../automation/definition.ts';
import { endRun, giveUpRun } from '../../automation/schedule-history.ts';
import {
  listSchedules,
  nextDue,
  readSchedule,
  type Schedule,
  scheduleDocument,
} from '../../automation/schedules.ts';
import { dueAfter, newestDue } from '../../automation/timing.ts';
import { cancelled, ignoring } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver } from '../../jobs/job.ts';
import type { JobRecord, JobRecords, JobRun, ScheduleOccasion } from '../../jobs/records.ts';
import type { ScheduleTimer } from '../../jobs/state-machine.ts';
import type { EndedRun } from '../../table/table.ts';
import { scriptHash } from '../script.ts';
import { jobIdFor, type SqlRequest } from './sql-job.ts';

/**
 * Timers are set this far ahead, which is a little more than the time between two calls of `setTimers`. A longer wait
 * would hold up the deletion of a stack.
 */
const TIMER_HORIZON_MS = 20 * 60_000;
/** A schedule that is behind is woken at multiples of this, so that its timers have the same names and merge. */
const RETRY_MS = 30_000;
/** A job that waits for a run gives up its worker this often, since the run may need that worker. */
const JOB_WAIT_MS = 10_000;
const MAX_POLL_MS = 500;

export interface SchedulerParts {
  records: JobRecords;
  start(job: JobRun): Promise<void>;
  /** Sees to it that something works on a job that is running. */
  revive(record: JobRecord): Promise<void>;
  cancel(job: JobRun): Promise<void>;
  /** Has `wake` called at a later time. Without it, a server calls `tick`. */
  startTimer?: (timer: ScheduleTimer) => Promise<void>;
}

type OnFault = (name: string, error: unknown) => void;

export function scheduleJobId(name: string): string {
  return jobIdFor('schedule', name);
}

export class Scheduler {
  readonly #resolver: Resolver;
  readonly #parts: SchedulerParts;

  constructor(resolver: Resolver, parts: SchedulerParts) {
    this.#resolver = resolver;
    this.#parts = parts;
  }

  /** Starts every run that is due, and gives the next due time. One schedule's fault holds up no other. */
  async tick(onFault: OnFault): Promise<number | undefined> {
    const nowMs = this.#now();
    const dueTimes: number[] = [];
    for (const schedule of await listSchedules(this.#resolver, onFault)) {
      try {
        await this.#startIfDue(schedule, nowMs);
        const dueMs = dueAfter(schedule.timing, schedule.anchorMs, nowMs);
        if (dueMs !== undefined) dueTimes.push(dueMs);
      } catch (error) {
        onFault(schedule.name, error);
      }
    }
    return dueTimes.length > 0 ? Math.min(...dueTimes) : undefined;
  }

  /** Sets a timer for each schedule that is due soon. It writes nothing to the lake. */
  async setTimers(onFault: OnFault): Promise<void> {
    for (const schedule of await listSchedules(this.#resolver, onFault))
      await this.setTimer(schedule).catch((error: unknown) => onFault(schedule.name, error));
  }

  async setTimer(schedule: Schedule, nowMs = this.#now()): Promise<void> {
    const dueMs = nextDue(schedule);
    if (dueMs === undefined || dueMs > nowMs + TIMER_HORIZON_MS) return;
    const atMs = dueMs > nowMs ? dueMs : (Math.floor(nowMs / RETRY_MS) + 1) * RETRY_MS;
    await this.#parts.startTimer?.({ schedule: schedule.name, definition: schedule.id, atMs });
  }

  /** Does what a timer was set for, and sets the next one. */
  async wake(name: string, atMs: number): Promise<void> {
    // If this clock is behind the timer's, the next timer would be the one that has just fired.
    const nowMs = Math.max(this.#now(), atMs);
    const schedule = await scheduleDocument(this.#resolver, name).read();
    if (!schedule) return;
    const handledMs = await this.#startIfDue(schedule, nowMs);
    await this.setTimer({ ...schedule, handledMs }, nowMs);
  }

  /** Runs a schedule once, after any run that is under way, and waits. A repeat of the request finds the same run. */
  async runNow(name: string, options: JobOptions): Promise<OrHandedOver<EndedRun>> {
    const { signal, driver } = options;
    const [request, job, startMs] = [requestId(this.#resolver, options), scheduleJobId(name), this.#now()];
    for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.25, MAX_POLL_MS)) {
      const record = await this.#parts.records.get(job);
      const own = record?.schedule?.request === request ? record : undefined;
      if (own && own.status !== 'running' && (own.schedule?.hasBegun || own.status !== 'succeeded')) {
        await endRun(this.#resolver, own);
        return {
          job,
          status: own.status,
          startedMs: own.createdMs,
          endedMs: own.updatedMs,
          error: own.error,
        };
      }
      if (signal?.aborted) {
        // Under a driver, the request goes on as a job, which will wait for the same run.
        if (own && !driver) await this.#parts.cancel(own);
        throw cancelled();
      }
      if (own?.status === 'running') await this.#parts.revive(own);
      else {
        const { schedule, isBusy } = await this.#settle(await readSchedule(this.#resolver, name));
        const earlier = schedule.runs.find((run) => run.request === request);
        if (earlier && earlier.status !== 'running') return { ...earlier, job, status: earlier.status };
        if (!isBusy) await this.#open(schedule, { request });
      }
      if (driver && this.#now() - startMs >= JOB_WAIT_MS) return HANDED_OVER;
      await this.#resolver.services.runtime.sleep(pauseMs);
    }
  }

  #now(): number {
    return this.#resolver.services.runtime.now();
  }

  /** Gives the time up to which the schedule's due times have a run. One run stands for all that were missed. */
  async #startIfDue(seen: Schedule, nowMs: number): Promise<number> {
    const isDue = (nextDue(seen) ?? Infinity) <= nowMs;
    if (!isDue && seen.runs.at(-1)?.status !== 'running') return seen.handledMs;
    const settled = await this.#settle(seen).catch(ignoring('not_found'));
    if (!settled) return nowMs;
    const { schedule, isBusy } = settled;
    const firstMs = nextDue(schedule);
    if (isBusy || firstMs === undefined || firstMs > nowMs) return schedule.handledMs;
    const dueMs = newestDue(schedule.timing, schedule.anchorMs, firstMs, nowMs);
    const record = await this.#open(schedule, { dueMs, missedFromMs: firstMs < dueMs ? firstMs : undefined });
    return record.schedule?.dueMs === dueMs ? dueMs : schedule.handledMs;
  }

  /** Brings the history up to date with the job's record, which the next run will overwrite. */
  async #settle(seen: Schedule): Promise<{ schedule: Schedule; isBusy: boolean }> {
    const record = await this.#parts.records.get(scheduleJobId(seen.name));
    if (record?.status === 'running') await this.#parts.revive(record);
    else if (record) await endRun(this.#resolver, record);
    for (const { run, status } of seen.runs)
      if (status === 'running' && run !== record?.run) await giveUpRun(this.#resolver, seen.name, run);
    return { schedule: await readSchedule(this.#resolver, seen.name), isBusy: record?.status === 'running' };
  }

  /** Gives the job's record, which is another run's if that one came first. */
  async #open(
    { name, id, sql, createdBy, creator }: Schedule,
    occasion: Pick<ScheduleOccasion, 'dueMs' | 'missedFromMs' | 'request'>,
  ): Promise<JobRecord> {
    const run = this.#resolver.services.runtime.uuid();
    const key = { key: `job ${run}`, sha256: scriptHash(sql, undefined) };
    const request: SqlRequest = { kind: 'sql', sql, format: 'json', request: key };
    const record = await this.#parts.records.open(
      {
        id: scheduleJobId(name),
        run,
        summary: `Schedule ${name}`,
        position: 0,
        userName: createdBy,
        user: creator,
        request,
        schedule: { name, definition: id, ...occasion },
      },
      ({ schedule: last }) =>
        last?.hasBegun === true &&
        last.definition === id &&
        last.dueMs === occasion.dueMs &&
        last.request === occasion.request,
    );
    if (record.run === run) await this.#parts.start(record);
    return record;
  }
}
