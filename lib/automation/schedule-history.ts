// Keeps a schedule's runs in its document. Entering a run there is what claims its due time.
import type { Resolver } from '../catalog/resolver.ts';
import type { JobRecord, JobRecords } from '../jobs/records.ts';
import { type Schedule, scheduleDocument, type ScheduleRun } from './schedules.ts';

const KEPT_RUNS = 100;

/** Gives the schedule with the job's run in it, unless another run has dealt with that due time or request. */
function withRun(
  schedule: Schedule,
  { run, createdMs, schedule: occasion }: JobRecord,
): Schedule | undefined {
  if (schedule.runs.some((one) => one.run === run)) return schedule;
  if (!occasion) return undefined;
  const { definition, dueMs, missedFromMs, request } = occasion;
  const isTaken =
    dueMs === undefined ? schedule.runs.some((one) => one.request === request) : dueMs <= schedule.handledMs;
  if (isTaken) return undefined;
  const entry: ScheduleRun = {
    run,
    definition,
    dueMs,
    missedFromMs,
    request,
    startedMs: createdMs,
    status: 'running',
  };
  return {
    ...schedule,
    handledMs: dueMs ?? schedule.handledMs,
    runs: [...schedule.runs, entry].slice(-KEPT_RUNS),
  };
}

/** Tells whether a job may run its script. A schedule's job may not if its due time has run, or the schedule is gone. */
export async function beginRun(resolver: Resolver, records: JobRecords, record: JobRecord): Promise<boolean> {
  const { schedule: occasion } = record;
  if (!occasion || occasion.hasBegun) return true;
  const begun = await scheduleDocument(resolver, occasion.name).update(
    resolver.services,
    (schedule) => schedule && withRun(schedule, record),
  );
  if (begun) await records.updateRunning(record, () => ({ schedule: { ...occasion, hasBegun: true } }));
  return begun !== undefined;
}

function withEnding(schedule: Schedule, run: string, ending: Partial<ScheduleRun>): Schedule | undefined {
  const entry = schedule.runs.find((one) => one.run === run && one.status === 'running');
  return (
    entry && { ...schedule, runs: schedule.runs.with(schedule.runs.indexOf(entry), { ...entry, ...ending }) }
  );
}

/** Copies how a job ended into its schedule's history. It can be repeated. */
export async function endRun(resolver: Resolver, record: JobRecord): Promise<void> {
  const { schedule: occasion, run, status, updatedMs: endedMs, error } = record;
  if (!occasion) return;
  await scheduleDocument(resolver, occasion.name).update(resolver.services, (stored) => {
    // A job that failed or was cancelled before it began has used up its due time all the same.
    const schedule =
      stored && !occasion.hasBegun && status !== 'succeeded' ? withRun(stored, record) : stored;
    return schedule && withEnding(schedule, run, { status, endedMs, errorCode: error?.code });
  });
}

/** Ends the history's entry of a run whose job has no record any more. */
export async function giveUpRun(resolver: Resolver, name: string, run: string): Promise<void> {
  await scheduleDocument(resolver, name).update(
    resolver.services,
    (schedule) => schedule && withEnding(schedule, run, { status: 'unknown' }),
  );
}

export async function dismissRun(resolver: Resolver, { schedule: occasion, run }: JobRecord): Promise<void> {
  if (!occasion) return;
  await scheduleDocument(resolver, occasion.name).update(
    resolver.services,
    (schedule) =>
      schedule && {
        ...schedule,
        runs: schedule.runs.map((one) => (one.run === run ? { ...one, isDismissed: true } : one)),
      },
  );
}

/** Gives the last run that succeeded or failed, if it failed under the present definition and was not dismissed. */
export function standingFailure({ id, runs }: Schedule): ScheduleRun | undefined {
  const last = runs.findLast(({ status }) => status === 'failed' || status === 'succeeded');
  return last?.status === 'failed' && last.definition === id && !last.isDismissed ? last : undefined;
}
