// DELETE, UPDATE, MERGE, upserts and rewrites are all one edit. It is plain data, so that a job can store it.
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { SqlType } from '../../engine/types.ts';
import type { Definition } from '../../protocol/features.ts';
import type { Filter } from '../scan/skipping.ts';

/** The temporary table that holds a merge's source, with its rows numbered in SOURCE_ROW. */
export const SOURCE = '"silt source"';
export const SOURCE_ROW = '"silt source row"';
/** Which clause acts on a row. */
export const CLAUSE = '"silt clause"';

export interface Assignment {
  /** A column, then any fields inside it, as the schema spells them. */
  path: string[];
  /** Absent for DEFAULT. */
  value?: { sql: string; type: SqlType };
}

export interface Clause {
  condition?: string;
  /** Absent where the row is deleted. */
  set?: Assignment[];
}

export interface EditSource {
  alias: string;
  on: string;
  rows: number;
  matched: Clause[];
  notMatched: Clause[];
  /** Its rows were staged for this table, so they have their identities. */
  isStaged?: boolean;
}

export interface RowEdit {
  operation: string;
  parameters?: Record<string, string>;
  /** The table as it will be. */
  definition: Definition;
  /** What the edit's SQL calls the table. */
  alias: string;
  source?: EditSource;
  /** For the rows that no source row matches: with no source, all of them. */
  clauses: Clause[];
  /** Every row that a clause or the source could match passes this. */
  filter: Filter;
  /** The table's columns that conditions use, and that assigned values use. By default, all. */
  findColumns?: readonly string[];
  valueColumns?: readonly string[];
  /**
   * Rewrites every file, for a definition under which they cannot be read. It gives SQL over an old row's
   * columns for any new column that is not just the old one of its name, converted exactly.
   */
  rewrite?: Record<string, string>;
  /** Added to the error of a value that does not fit its column. */
  mismatchAdvice?: string;
  /** For a table with no partitions: the size at which a batch's rows go on in another file. */
  fileBytes?: number;
  /** As in `Change`. */
  sources?: string[];
  isRefresh?: boolean;
}

/** SQL for the number of the first clause whose condition holds, or null. */
export function firstClause(clauses: readonly Clause[], offset = 0): string {
  const cases = clauses.map(({ condition = 'true' }, index) => `WHEN (${condition}) THEN ${offset + index}`);
  return `(${cases.length > 0 ? `CASE ${cases.join(' ')} END` : 'NULL'})::INTEGER`;
}

/** The clauses that act on the table's rows, in the order of their numbers. */
export function targetClauses({ source, clauses }: RowEdit): Clause[] {
  return [...(source?.matched ?? []), ...clauses];
}

/** Holds a source for an edit, and returns how many rows it has. It is worked out once, whatever the edit reads it for. */
export async function holdSource(session: Session, sql: string, order = ''): Promise<number> {
  const { Count: rows } = await session.row<{ Count: bigint }>(
    `CREATE OR REPLACE TEMP TABLE ${SOURCE} AS SELECT *, row_number() OVER (${order}) - 1 AS ${SOURCE_ROW} FROM (${sql}\n)`,
  );
  return Number(rows);
}

export interface MatchKey {
  /** A column of the table, or a field inside one. */
  path: string[];
  /** SQL over the source's columns. */
  value: string;
  matchesNull: boolean;
}

/** Columns that the table and the source both have, in which null matches null. */
export function sharedKeys(names: readonly string[]): MatchKey[] {
  return names.map((name) => ({ path: [name], value: identifier(name), matchesNull: true }));
}

/** The rows that have one of the source's values in this part of the key. It is just an `among` where no null matches. */
export async function filterOnKey(
  session: Session,
  { path, value, matchesNull }: MatchKey,
  source = SOURCE,
): Promise<Filter> {
  const among: Filter = { op: 'among', path, query: `SELECT ${value} FROM ${source}` };
  const hasNull = matchesNull && (await session.hasRows(`FROM ${source} WHERE ${value} IS NULL`));
  return hasNull ? { op: 'or', filters: [among, { op: 'isNull', path }] } : among;
}

/** The rows whose key the source has. */
export async function keyFilter(
  session: Session,
  keys: readonly MatchKey[],
  source = SOURCE,
): Promise<Filter> {
  const filters: Filter[] = [];
  for (const key of keys) filters.push(await filterOnKey(session, key, source));
  return { op: 'and', filters };
}
