// Creates, drops, lists and runs schedules.
import {
  createSchedule,
  dropSchedule,
  listSchedules,
  nextDue,
  readSchedule,
} from '../../automation/schedules.ts';
import { timingSql } from '../../automation/timing.ts';
import { type ErrorCode, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { HANDED_OVER } from '../../jobs/job.ts';
import type { EndedRun } from '../../table/table.ts';
import { changedRow, type Commands, defining, reading, writing } from '../command.ts';
import type { ScheduleStatement } from '../parse/automation.ts';
import { assertWholeTransactions } from '../parse/connection.ts';
import type { ParsedStatement } from '../parse/statement.ts';

/** The module that runs scripts hands these in, since it imports this one. */
interface ScriptParser<Parsed extends ParsedStatement> {
  parseScript(resolver: Resolver, sql: string, parameters: undefined): Promise<Parsed[]>;
  isSecret(parsed: Parsed): boolean;
}

function timestamp(ms: number | undefined): string | null {
  return ms === undefined ? null : new Date(ms).toISOString();
}

function failureOf(name: string, { status, error }: EndedRun): SiltError {
  const ending =
    status === 'unknown' ? 'left no record of its end' : status === 'failed' ? status : 'was cancelled';
  const message = `The run of the schedule ${name} ${ending}${error ? `: ${error.detail}` : '.'}`;
  const original = error && new SiltError(error.code as ErrorCode, message);
  // The run has had its retries, and some of its statements may have committed.
  return original && original.kind !== 'transient' ? original : new SiltError('job_failed', message);
}

export function scheduleCommands<Parsed extends ParsedStatement>({
  parseScript,
  isSecret,
}: ScriptParser<Parsed>): Commands<ScheduleStatement> {
  const checkScript = async (resolver: Resolver, name: string, sql: string): Promise<void> => {
    const statements = await parseScript(resolver, sql, undefined).catch((cause: unknown) => {
      if (!(cause instanceof SiltError)) throw cause;
      throw new SiltError(cause.code, `In the script of the schedule ${name}: ${cause.message}`, { cause });
    });
    assertWholeTransactions(statements);
    if (statements.some(isSecret))
      throw new SiltError('unsupported', 'A schedule cannot make a token, since no one would see it.');
    if (statements.some(({ statement }) => statement.kind === 'runSchedule'))
      throw new SiltError(
        'unsupported',
        'A schedule cannot hold RUN SCHEDULE, since two could wait for each other. Put the statements in one script.',
      );
  };
  return {
    createSchedule: defining(async ({ schedule: name, sql, timing, ifExists }, resolver, options) => {
      await checkScript(resolver, name, sql);
      const schedule = await createSchedule(resolver, { name, sql, timing, ifExists }, options);
      await resolver.services.automation.onScheduleCreated(name);
      return {
        columns: { name: 'string', next_run: 'timestamp' },
        rows: [{ name, next_run: timestamp(nextDue(schedule)) }],
      };
    }),
    dropSchedule: defining(async ({ schedule, ifExists }, resolver) =>
      changedRow(await dropSchedule(resolver, schedule, ifExists)),
    ),
    runSchedule: writing(async ({ schedule: name }, resolver, options) => {
      // The scheduler knows every schedule, and a user only their own.
      if (resolver.user) await readSchedule(resolver, name);
      const run = await resolver.services.automation.runSchedule(name, options);
      if (run === HANDED_OVER) return run;
      const { status, job, startedMs, endedMs } = run;
      if (status !== 'succeeded') throw failureOf(name, run);
      return {
        columns: {
          name: 'string',
          status: 'string',
          started_at: 'timestamp',
          ended_at: 'timestamp',
          job: 'string',
        },
        rows: [{ name, status, started_at: timestamp(startedMs), ended_at: timestamp(endedMs), job }],
      };
    }),
    showScheduleRuns: reading(async ({ schedule: name }, resolver) => ({
      columns: {
        due_at: 'timestamp',
        started_at: 'timestamp',
        ended_at: 'timestamp',
        status: 'string',
        error_code: 'string',
        missed_from: 'timestamp',
      },
      rows: (await readSchedule(resolver, name)).runs.toReversed().map((run) => ({
        due_at: timestamp(run.dueMs),
        started_at: timestamp(run.startedMs),
        ended_at: timestamp(run.endedMs),
        status: run.status,
        error_code: run.errorCode,
        missed_from: timestamp(run.missedFromMs),
      })),
    })),
    showSchedules: reading(async (_, resolver) => ({
      columns: {
        name: 'string',
        schedule: 'string',
        next_run: 'timestamp',
        last_run: 'timestamp',
        last_status: 'string',
        created_by: 'string',
        sql: 'string',
      },
      rows: (await listSchedules(resolver)).map((schedule) => ({
        name: schedule.name,
        schedule: timingSql(schedule.timing),
        next_run: timestamp(nextDue(schedule)),
        last_run: timestamp(schedule.runs.at(-1)?.startedMs),
        last_status: schedule.runs.at(-1)?.status,
        created_by: schedule.createdBy,
        sql: schedule.sql,
      })),
    })),
  };
}
