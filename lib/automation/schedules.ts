// Stores schedules. Each is one document with its latest runs, so a run cannot begin for one that was dropped.
import { toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { ignoring, SiltError } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { JobRecord } from '../jobs/records.ts';
import { isUnreadableDocument, StoredDocument } from '../storage/document.ts';
import type { WriteOptions } from '../table/commit/transact.ts';
import { type NamedSql, newNamedSql, type IfExists, takesName } from './definition.ts';
import { checkTiming, dueAfter, isSameTiming, type Timing } from './timing.ts';

const FOLDER = '.silt/schedules/';

/** It holds no error message, since one can quote a row, and PURGE does not look here. */
export interface ScheduleRun {
  /** This is the `run` of its job's record. */
  run: string;
  /** This is the id of the definition that ran. */
  definition: string;
  /** A run by RUN SCHEDULE has no due time. */
  dueMs?: number;
  /** It also stands for the due times from this one on, which were missed. */
  missedFromMs?: number;
  /** This identifies the RUN SCHEDULE that asked for it. */
  request?: string;
  startedMs: number;
  endedMs?: number;
  /** It is `unknown` if its job's record was gone before its end was copied here. */
  status: JobRecord['status'] | 'unknown';
  errorCode?: string;
  /** Someone has taken its failure out of the status. */
  isDismissed?: boolean;
}

export interface Schedule extends NamedSql {
  timing: Timing;
  /** Intervals are counted from this time. */
  anchorMs: number;
  /** No due time up to this one is still to run. */
  handledMs: number;
  /** The oldest comes first. */
  runs: ScheduleRun[];
}

export function scheduleDocument({ storage }: Resolver, name: string): StoredDocument<Schedule> {
  return new StoredDocument(
    storage.tables,
    FOLDER + name,
    `Run DROP SCHEDULE ${name}, and create it again.`,
    ({ sql, timing, handledMs, runs }) =>
      typeof sql === 'string' &&
      timing instanceof Object &&
      Number.isFinite(handledMs) &&
      Array.isArray(runs),
  );
}

function noSchedule(name: string): SiltError {
  return new SiltError('not_found', `There is no schedule ${name}. SHOW SCHEDULES lists them.`);
}

export async function readSchedule(resolver: Resolver, name: string): Promise<Schedule> {
  const schedule = await scheduleDocument(resolver, name).read();
  if (schedule && resolver.owns(schedule.creator)) return schedule;
  throw noSchedule(name);
}

/** Lists the schedules by name. With `onUnreadable`, one that is damaged hides no other. */
export async function listSchedules(
  resolver: Resolver,
  onUnreadable?: (name: string, error: SiltError) => void,
): Promise<Schedule[]> {
  const found = await inParallel(await toArray(resolver.storage.tables.list(FOLDER)), ({ key }) => {
    const name = key.slice(FOLDER.length);
    return scheduleDocument(resolver, name)
      .read()
      .catch((error: unknown) => {
        if (resolver.user && isUnreadableDocument(error)) return;
        if (!onUnreadable || !isUnreadableDocument(error)) throw error;
        onUnreadable(name, error);
      });
  });
  return found.filter((schedule) => schedule !== undefined).filter(({ creator }) => resolver.owns(creator));
}

/** Gives the first due time that has not run. It lies in the past while the schedule is behind. */
export function nextDue({ timing, anchorMs, handledMs }: Schedule): number | undefined {
  return dueAfter(timing, anchorMs, handledMs);
}

/** A replacement keeps the history and, unless its timing differs, the due times. */
export async function createSchedule(
  resolver: Resolver,
  { timing, ifExists, ...given }: Pick<Schedule, 'name' | 'sql' | 'timing'> & { ifExists: IfExists },
  options: WriteOptions,
): Promise<Schedule> {
  const fresh = newNamedSql(resolver, given, options);
  checkTiming(timing, fresh.createdMs);
  let schedule: Schedule = {
    ...fresh,
    timing,
    anchorMs: fresh.createdMs,
    handledMs: fresh.createdMs,
    runs: [],
  };
  const first = schedule;
  await scheduleDocument(resolver, fresh.name).update(resolver.services, (earlier) => {
    if (earlier && !resolver.owns(earlier.creator))
      throw new SiltError(
        'access_denied',
        `The name ${fresh.name} cannot be used for a schedule. Choose another.`,
      );
    schedule = earlier ?? first;
    if (!takesName(fresh, earlier, ifExists, `The schedule ${fresh.name}`)) return undefined;
    const { anchorMs, handledMs } = isSameTiming(schedule.timing, timing) ? schedule : first;
    schedule = { ...first, anchorMs, handledMs, runs: schedule.runs };
    return schedule;
  });
  return schedule;
}

/** Tells whether there was such a schedule. A run that is under way goes on to its end. */
export async function dropSchedule(resolver: Resolver, name: string, ifExists: boolean): Promise<boolean> {
  const { storage, user } = resolver;
  // The owner can drop one that is damaged.
  const found = user
    ? readSchedule(resolver, name).catch(ignoring('not_found'))
    : storage.tables.head(FOLDER + name);
  const exists = (await found) !== undefined;
  if (exists) await storage.tables.delete([FOLDER + name]);
  else if (!ifExists) throw noSchedule(name);
  return exists;
}
