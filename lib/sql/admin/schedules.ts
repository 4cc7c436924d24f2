// Creates, drops, lists and runs schedules.
import { createSchedule, dropSchedule, listSchedules, nextDue } from '../../automation/schedules.ts';
import { timingSql } from '../../automation/timing.ts';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { type Commands, reading, writing } from '../command.ts';
import type { ScheduleStatement } from '../parse/automation.ts';
import type { ParsedStatement } from '../parse/statement.ts';

/** The module that runs scripts hands these in, since it imports this one. */
interface ScriptParser<Parsed extends ParsedStatement> {
  parseScript(resolver: Resolver, sql: string, parameters: undefined): Promise<Parsed[]>;
  isSecret(parsed: Parsed): boolean;
}

function timestamp(ms: number | undefined): string | null {
  return ms === undefined ? null : new Date(ms).toISOString();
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
    if (statements.some(isSecret))
      throw new SiltError('unsupported', 'A schedule cannot make a token, since no one would see it.');
  };
  return {
    createSchedule: writing(async ({ schedule: name, sql, timing, ifExists }, resolver, options) => {
      await checkScript(resolver, name, sql);
      const schedule = await createSchedule(resolver, { name, sql, timing, ifExists }, options);
      return {
        columns: { name: 'string', next_run: 'timestamp' },
        rows: [{ name, next_run: timestamp(nextDue(schedule)) }],
      };
    }),
    dropSchedule: writing(async ({ schedule, ifExists }, resolver) => ({
      columns: { changed: 'boolean' },
      rows: [{ changed: await dropSchedule(resolver, schedule, ifExists) }],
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
