// Stores data tests. A table's tests are one document, found by the table's id. So they follow it to a new name,
// go when it is dropped, and come back with UNDROP.
import { compareText, toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { ignoring, SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { TableName } from '../catalog/names.ts';
import type { ReadVersion } from '../catalog/read-versions.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { StoredDocument } from '../storage/document.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { WriteOptions } from '../table/commit/transact.ts';
import { latestOf, live, type LiveTable, type Table } from '../table/table.ts';
import { type NamedSql, newNamedSql, type IfExists, takesName } from './definition.ts';

const FOLDER = '.silt/tests/';

/** It holds no row and no error message, which can quote one, since PURGE does not look here. */
export interface TestResult {
  status: 'passed' | 'failed' | 'error';
  failingRows?: number;
  errorCode?: string;
  /** This is the version of the test's own table. */
  version: number;
  /** These are the versions of all that it read, by which its rows can be read again. */
  versions: Record<string, ReadVersion>;
  checkedMs: number;
  durationMs: number;
  /** Its runs have had this status since this time. */
  sinceMs: number;
}

export interface DataTest extends NamedSql {
  /** The query knows its table by this name. A rename changes both. */
  table: string;
  result?: TestResult;
}

export interface TestedTable extends LiveTable {
  tests: DataTest[];
}

function keyOf({ latest }: LiveTable): string {
  return FOLDER + sha256(latest.metadata.id).slice(0, 32);
}

function documentAt(store: ObjectStore, key: string, table: string): StoredDocument<{ tests: DataTest[] }> {
  const remedy = `Delete it, and create the tests of ${table} again.`;
  return new StoredDocument(store, key, remedy, ({ tests }) => Array.isArray(tests));
}

function testsDocument({ storage }: Resolver, table: LiveTable): StoredDocument<{ tests: DataTest[] }> {
  return documentAt(storage.tables, keyOf(table), table.table.name);
}

async function withTests(resolver: Resolver, table: LiveTable): Promise<TestedTable> {
  const tests = (await testsDocument(resolver, table).read())?.tests ?? [];
  // Another's test reads with their rights, so its SQL and its failing rows are not this user's to see.
  return { ...table, tests: tests.filter(({ creator }) => resolver.owns(creator)) };
}

/** Gives a table's tests with its newest version, if it has any. A table with none costs one request. */
export async function testsOf(
  resolver: Resolver,
  table: Table,
  version = Infinity,
): Promise<TestedTable | undefined> {
  // What is held shows the table's id, if it is as new as the commit in question.
  const held = (table.log.held?.version ?? -1) >= version ? live(table.log.held) : undefined;
  const presumed = held && (await withTests(resolver, { table, latest: held }));
  if (presumed?.tests.length === 0) return undefined;
  const latest = live(await table.log.latest());
  if (!latest) return undefined;
  const isSame = presumed && latest.metadata.id === presumed.latest.metadata.id;
  const tested = isSame ? { ...presumed, latest } : await withTests(resolver, { table, latest });
  return tested.tests.length > 0 ? tested : undefined;
}

/** Applies `change` to a table's newest tests. Tells whether it gave any to store. */
export async function changeTests(
  resolver: Resolver,
  table: LiveTable,
  change: (tests: DataTest[]) => DataTest[] | undefined,
): Promise<boolean> {
  const written = await testsDocument(resolver, table).update(resolver.services, (stored) => {
    const tests = change(stored?.tests ?? []);
    return tests && { tests: tests.toSorted((a, b) => compareText(a.name, b.name)) };
  });
  return written !== undefined;
}

/** Lists the tables that have tests. A table that cannot be read hides no other. */
export async function testedTables(
  resolver: Resolver,
  onUnreadable: (table: string, error: unknown) => void,
): Promise<TestedTable[]> {
  const keys = new Set((await toArray(resolver.storage.tables.list(FOLDER))).map(({ key }) => key));
  if (keys.size === 0) return [];
  const found = await inParallel(await resolver.all(), async (table) => {
    try {
      const latest = live(await latestOf(table));
      return latest && keys.has(keyOf({ table, latest }))
        ? [await withTests(resolver, { table, latest })]
        : [];
    } catch (error) {
      onUnreadable(table.name, error);
      return [];
    }
  });
  return found
    .flat()
    .filter(({ tests }) => tests.length > 0)
    .toSorted((a, b) => compareText(a.table.name, b.table.name));
}

/** Tells whether any stored test is on a table of this name, for a table whose id cannot be read. */
async function hasTestsByName({ storage }: Resolver, name: string): Promise<boolean> {
  const documents = await inParallel(await toArray(storage.tables.list(FOLDER)), ({ key }) =>
    documentAt(storage.tables, key, 'its table').read(),
  );
  return documents.some((document) => document?.tests.some(({ table }) => table === name));
}

/** Lists the tests of one table, or of all. A table that cannot be read is an error only if it has tests. */
export async function listTests(resolver: Resolver, name?: TableName | string): Promise<TestedTable[]> {
  if (name !== undefined) return [await withTests(resolver, await resolver.readTable(name))];
  const faults = new Map<string, unknown>();
  const tested = await testedTables(resolver, (table, error) => faults.set(table, error));
  for (const [table, error] of faults) if (await hasTestsByName(resolver, table)) throw error;
  return tested;
}

export function createTest(
  resolver: Resolver,
  table: LiveTable,
  { ifExists, ...given }: Pick<DataTest, 'name' | 'sql'> & { ifExists: IfExists },
  options: WriteOptions,
): Promise<boolean> {
  const fresh: DataTest = { ...newNamedSql(resolver, given, options), table: table.table.name };
  return changeTests(resolver, table, (tests) => {
    const earlier = tests.find(({ name }) => name === fresh.name);
    if (earlier && !resolver.owns(earlier.creator))
      throw new SiltError(
        'access_denied',
        `The name ${fresh.name} cannot be used for a test on ${fresh.table}. Choose another.`,
      );
    if (!takesName(fresh, earlier, ifExists, `The test ${fresh.name} on ${fresh.table}`)) return undefined;
    return [...tests.filter((test) => test !== earlier), fresh];
  });
}

/** Tells whether there was such a test. Its table need be named only if several have a test of that name. */
export async function dropTest(
  resolver: Resolver,
  { name, table, ifExists }: { name: string; table?: TableName; ifExists: boolean },
): Promise<boolean> {
  const holders = (await listTests(resolver, table).catch(ifExists ? ignoring('table_not_found') : undefined))
    ?.filter(({ tests }) => tests.some((test) => test.name === name))
    .map((holder) => holder.table.name);
  const [holder, ...others] = holders ?? [];
  if (others.length > 0)
    throw new SiltError(
      'invalid_argument',
      `Each of ${holders?.join(', ')} has a test ${name}. Say which: DROP TEST ${name} ON ${holder}.`,
    );
  if (holder === undefined && ifExists) return false;
  if (holder === undefined)
    throw new SiltError('not_found', `There is no test ${name}. SHOW TESTS lists them.`);
  return changeTests(resolver, await resolver.readTable(holder, 'alter'), (tests) =>
    tests.filter((test) => test.name !== name),
  );
}
