// Parses the statements on schedules and data tests.
import type { IfExists } from '../../automation/definition.ts';
import type { Timing } from '../../automation/timing.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { TableName } from '../../catalog/names.ts';
import { stringOf, textOf, type Token } from '../../query/parse/tokens.ts';
import type { Cursor, Grammar } from './cursor.ts';

const MAX_NAME_BYTES = 128;

export type ScheduleStatement =
  | { kind: 'createSchedule'; schedule: string; timing: Timing; sql: string; ifExists: IfExists }
  | { kind: 'dropSchedule'; schedule: string; ifExists: boolean }
  | { kind: 'showSchedules' }
  | { kind: 'showScheduleRuns'; schedule: string }
  | { kind: 'runSchedule'; schedule: string };

export type TestStatement =
  | { kind: 'createTest'; test: string; table: TableName; query: Token[]; ifExists: IfExists }
  | { kind: 'dropTest'; test: string; table?: TableName; ifExists: boolean }
  | { kind: 'showTests'; table?: TableName }
  | { kind: 'runTests'; table?: TableName };

/** A schedule's name becomes a key in the store, so it holds nothing that a path would read as syntax. */
function parseName(cursor: Cursor, kind: 'schedule' | 'test'): string {
  const text = cursor.name(`the ${kind}'s name`);
  const name = text.normalize('NFC').toLowerCase();
  if (/^[\p{L}\p{M}\p{N}_-]+$/u.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  throw new SiltError(
    'invalid_name',
    `${shown(text)} cannot be the name of a ${kind}. Use up to ${MAX_NAME_BYTES} letters, digits, _ and -.`,
  );
}

function parseString(cursor: Cursor, what: string): string {
  if (stringOf(cursor.constant()) === undefined) throw cursor.unexpected(what);
  return cursor.text(what);
}

function parseTiming(cursor: Cursor): Timing {
  if (cursor.take('EVERY')) return { every: parseString(cursor, "an interval in quotes, such as '1 hour'") };
  if (!cursor.take('CRON')) throw cursor.unexpected('EVERY or CRON');
  const cron = parseString(cursor, "a cron pattern in quotes, such as '0 6 * * *'");
  if (!cursor.take('AT', 'TIME', 'ZONE')) return { cron };
  return { cron, timeZone: parseString(cursor, "a time zone in quotes, such as 'Europe/Berlin'") };
}

/** Reads one statement, or a script in `$$`, `$tag$` or single quotes. The command parses what is in it. */
function parseScriptText(cursor: Cursor): string {
  const first = cursor.constant();
  if (!first) throw cursor.unexpected('a statement, or a script between $$ and $$');
  if (first.kind !== 'string' || cursor.peek(1)) return textOf(cursor.bound(cursor.rest()));
  const script = stringOf(first) ?? /^(\$[^$]*\$)(.*)\1$/s.exec(first.text)?.[2];
  if (script === undefined) throw cursor.unexpected('a script between $$ and $$');
  cursor.rest();
  return script.trim();
}

function parseSchedule(cursor: Cursor, ifExists: IfExists): ScheduleStatement {
  const [schedule, timing] = [parseName(cursor, 'schedule'), parseTiming(cursor)];
  cursor.expect('AS');
  return { kind: 'createSchedule', schedule, timing, sql: parseScriptText(cursor), ifExists };
}

function parseTest(cursor: Cursor, ifExists: IfExists): TestStatement {
  const test = parseName(cursor, 'test');
  cursor.expect('ON');
  const table = cursor.tableName();
  cursor.expect('AS');
  return { kind: 'createTest', test, table, query: cursor.query(), ifExists };
}

function parseIfNotExists(cursor: Cursor): IfExists {
  return cursor.take('IF', 'NOT', 'EXISTS') ? 'keep' : 'fail';
}

function parseOn(cursor: Cursor): TableName | undefined {
  return cursor.take('ON') ? cursor.tableName() : undefined;
}

export const AUTOMATION: Grammar<ScheduleStatement | TestStatement> = {
  'CREATE SCHEDULE': (cursor) => parseSchedule(cursor, parseIfNotExists(cursor)),
  'CREATE OR REPLACE SCHEDULE': (cursor) => parseSchedule(cursor, 'replace'),
  'DROP SCHEDULE'(cursor) {
    return { kind: 'dropSchedule', ifExists: cursor.ifExists(), schedule: parseName(cursor, 'schedule') };
  },
  'SHOW SCHEDULES': () => ({ kind: 'showSchedules' }),
  'SHOW SCHEDULE HISTORY': (cursor) => ({
    kind: 'showScheduleRuns',
    schedule: parseName(cursor, 'schedule'),
  }),
  'RUN SCHEDULE': (cursor) => ({ kind: 'runSchedule', schedule: parseName(cursor, 'schedule') }),
  'CREATE TEST': (cursor) => parseTest(cursor, parseIfNotExists(cursor)),
  'CREATE OR REPLACE TEST': (cursor) => parseTest(cursor, 'replace'),
  'DROP TEST'(cursor) {
    const ifExists = cursor.ifExists();
    return { kind: 'dropTest', ifExists, test: parseName(cursor, 'test'), table: parseOn(cursor) };
  },
  'RUN TESTS': (cursor) => ({ kind: 'runTests', table: parseOn(cursor) }),
  'SHOW TESTS': (cursor) => ({ kind: 'showTests', table: parseOn(cursor) }),
};
