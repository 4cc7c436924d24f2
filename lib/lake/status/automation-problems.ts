// Finds the schedules and data tests that have failed.
import {
  type DataTest,
  type TestedTable,
  testedTables,
  type TestResult,
} from '../../automation/data-tests.ts';
import { failureText, replayTest, rowText } from '../../automation/run-tests.ts';
import { standingFailure } from '../../automation/schedule-history.ts';
import { listSchedules } from '../../automation/schedules.ts';
import { messageOf, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { JobRecords } from '../../jobs/records.ts';
import { scheduleJobId } from '../jobs/scheduler.ts';
import type { Problem } from './problem.ts';

const SHOWN_ROWS = 5;
const SHOWN_CHARACTERS = 500;
/** Reading the rows of all failed tests may take this long. The rest are listed without their rows. */
const REPLAY_MS = 10_000;

export async function failedSchedules(resolver: Resolver): Promise<Problem[]> {
  const records = new JobRecords(resolver.storage.tables, resolver.services.runtime);
  const problems: Problem[] = [];
  const schedules = await listSchedules(resolver, (subject, { message: detail }) =>
    problems.push({ kind: 'unreadable_settings', subject, table: null, since: null, detail }),
  );
  for (const schedule of schedules) {
    const { name } = schedule;
    const failure = standingFailure(schedule);
    if (!failure) continue;
    const record = await records.get(scheduleJobId(name));
    const reason =
      (record?.run === failure.run && record.error?.detail) || `Its error was ${failure.errorCode}.`;
    problems.push({
      kind: 'failed_schedule',
      subject: name,
      table: null,
      since: new Date(failure.endedMs ?? failure.startedMs).toISOString(),
      detail: `The schedule ${name} failed: ${reason} Try it again with RUN SCHEDULE ${name}.`,
    });
  }
  return problems;
}

/** Gives a test's first rows or its error, or nothing where those versions cannot be read, as after a PURGE. */
async function evidenceOf(
  resolver: Resolver,
  tested: TestedTable,
  test: DataTest,
  result: TestResult,
  signal: AbortSignal,
): Promise<string[]> {
  const found = await replayTest(resolver, tested, test, result, { signal, shownRows: SHOWN_ROWS }).catch(
    (error: unknown) => {
      if (!(error instanceof SiltError)) throw error;
    },
  );
  if (found?.status !== result.status) return [];
  if (found.error !== undefined) return [found.error];
  return found.rows
    .map(rowText)
    .map((text) =>
      text.length > SHOWN_CHARACTERS
        ? `${text.slice(0, SHOWN_CHARACTERS).replace(/[\uD800-\uDBFF]$/, '')}…`
        : text,
    );
}

export async function failedTests(resolver: Resolver): Promise<Problem[]> {
  const problems: Problem[] = [];
  const signal = AbortSignal.timeout(REPLAY_MS);
  const tables = await testedTables(resolver, (table, error) =>
    problems.push({ kind: 'unreadable_table', subject: table, table, since: null, detail: messageOf(error) }),
  );
  for (const tested of tables) {
    const table = tested.table.name;
    for (const test of tested.tests) {
      const { name, result } = test;
      if (!result || result.status === 'passed') continue;
      const evidence = await evidenceOf(resolver, tested, test, result, signal);
      problems.push({
        kind: 'failed_test',
        subject: name,
        table,
        since: new Date(result.sinceMs).toISOString(),
        detail: [
          failureText({ ...result, name, table }),
          ...evidence,
          `Run it again with silt test ${table}.`,
        ].join(' '),
      });
    }
  }
  return problems;
}
