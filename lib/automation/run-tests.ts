// Runs data tests, and stores their results.
import { stringify } from 'lossless-json';
import { SiltError } from '../base/errors.ts';
import type { TableName } from '../catalog/names.ts';
import { ReadVersions } from '../catalog/read-versions.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { byPosition } from '../engine/types.ts';
import type { Row } from '../engine/values.ts';
import { type Listing, readRows } from '../formats/output/result.ts';
import { arrayOf } from '../protocol/schema/schema.ts';
import { bindQuery } from '../query/query.ts';
import { tokenize } from '../query/parse/tokens.ts';
import { type LiveTable, snapshotAt, type TestFailure } from '../table/table.ts';
import { changeTests, type DataTest, listTests, type TestedTable, type TestResult } from './data-tests.ts';
import { asCreator } from '../catalog/rights/creator.ts';

/** A run that someone asked for shows up to this many of a test's rows. */
const SHOWN_ROWS = 20;

export interface TestOutcome extends Pick<TestResult, 'status' | 'failingRows' | 'version'> {
  name: string;
  table: string;
  /** These are the first of its failing rows. */
  rows: Row[];
  /** This says why it could not run. */
  error?: string;
}

interface Reading {
  signal?: AbortSignal;
  shownRows: number;
}

type Found = Pick<TestOutcome, 'status' | 'failingRows' | 'rows' | 'error'> & Pick<TestResult, 'errorCode'>;

/** A fault of the test or its tables is a result. An outage or a cancel is thrown, so that the test stays due. */
async function evaluate(
  resolver: Resolver,
  { table, latest }: LiveTable,
  test: DataTest,
  versions: ReadVersions,
  { signal, shownRows }: Reading,
): Promise<Found> {
  // The two names differ where the table's folder was moved by hand, and the query must still read this table.
  const own = [table, { ...table, name: test.table }].map((named) => ({ table: named, latest }));
  const request = resolver.forRequest({ userName: test.createdBy }).pinning(own);
  try {
    return await asCreator(request, test.creator, `The test ${test.name}`, (reader) =>
      resolver.services.engine.withLockedSession(signal, async (session): Promise<Found> => {
        const query = await bindQuery(session, reader, await tokenize(session, test.sql), { versions });
        const { count } = await session.row<{ count: number }>(
          `SELECT count(*)::DOUBLE AS count FROM (${query.sql})`,
        );
        const first = { ...query, sql: `FROM ${byPosition(query)} LIMIT ${shownRows}` };
        const rows = count > 0 && shownRows > 0 ? (await readRows(session, first)).rows : [];
        return { status: count > 0 ? 'failed' : 'passed', failingRows: count, rows };
      }),
    );
  } catch (error) {
    if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
    return { status: 'error', errorCode: error.code, error: error.message, rows: [] };
  }
}

/** Runs one test on its table's `latest`. Of two runs that race, the result of the later version is kept. */
async function runTest(
  resolver: Resolver,
  tested: LiveTable,
  test: DataTest,
  reading: Reading,
): Promise<TestOutcome> {
  const { runtime, automation } = resolver.services;
  const [versions, checkedMs, { version }] = [new ReadVersions({}), runtime.now(), tested.latest];
  const { rows, error, errorCode, ...found } = await evaluate(resolver, tested, test, versions, reading);
  const { status } = found;
  const outcome = { name: test.name, table: tested.table.name, ...found, version };
  const isNews = test.result?.status !== status && reading.shownRows === 0;
  // The alarm comes first: once the result is stored, nothing would run the test again.
  if (status !== 'passed') automation.onTestFailure({ ...outcome, isNews });
  const durationMs = runtime.now() - checkedMs;
  const result = { ...found, errorCode, version, versions: versions.toJSON(), checkedMs, durationMs };
  await changeTests(resolver, tested, (tests) => {
    const stored = tests.find(({ id }) => id === test.id);
    if (!stored || (stored.result?.version ?? -1) > version) return undefined;
    const sinceMs = stored.result?.status === status ? stored.result.sinceMs : checkedMs;
    return tests.with(tests.indexOf(stored), { ...stored, result: { ...result, sinceMs } });
  });
  return { ...outcome, rows, error };
}

/** Runs the tests of one table or of all, whether or not anything has changed. */
export async function runTests(
  resolver: Resolver,
  table: TableName | string | undefined,
  signal: AbortSignal | undefined,
): Promise<TestOutcome[]> {
  const outcomes: TestOutcome[] = [];
  for (const tested of await listTests(resolver, table))
    for (const test of tested.tests)
      outcomes.push(await runTest(resolver, tested, test, { signal, shownRows: SHOWN_ROWS }));
  return outcomes;
}

/** Lists the tests that have seen neither this version of their table nor a later one. */
export function dueTests({ tests, latest }: TestedTable, version = latest.version): DataTest[] {
  return tests.filter(({ result }) => (result?.version ?? -1) < version);
}

export async function runDueTests(
  resolver: Resolver,
  tested: TestedTable,
  signal?: AbortSignal,
): Promise<void> {
  for (const test of dueTests(tested)) await runTest(resolver, tested, test, { signal, shownRows: 0 });
}

/** Runs a test again on the versions that gave its stored result, since its rows and its error are not stored. */
export async function replayTest(
  resolver: Resolver,
  { table, latest }: LiveTable,
  test: DataTest,
  { version, versions }: TestResult,
  reading: Reading,
): Promise<Pick<TestOutcome, 'status' | 'rows' | 'error'>> {
  const then = { table, latest: await snapshotAt(table, latest, { version }) };
  return evaluate(resolver, then, test, new ReadVersions(versions), reading);
}

/** Says that a test failed, with no value from its rows. */
export function failureText({ name, table, failingRows, version }: Omit<TestFailure, 'isNews'>): string {
  const rows = `${failingRows?.toLocaleString('en-US')} failing ${failingRows === 1 ? 'row' : 'rows'}`;
  return `The test ${name} ${failingRows === undefined ? 'could not run on' : `found ${rows} in`} version ${version} of ${table}.`;
}

export function rowText(row: Row): string {
  return stringify(row) ?? '';
}

export function outcomeListing(outcomes: readonly TestOutcome[]): Listing<object> {
  return {
    columns: {
      name: 'string',
      table: 'string',
      status: 'string',
      failing_rows: 'long',
      version: 'long',
      rows: arrayOf('string'),
      error: 'string',
    },
    rows: outcomes.map(({ failingRows, rows, ...outcome }) => ({
      ...outcome,
      failing_rows: failingRows,
      rows: rows.map(rowText),
    })),
  };
}
