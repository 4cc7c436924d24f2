// Decides whether a query reads so much of one table that tasks should take it in pieces.
import { present, sum } from '../../base/collections.ts';
import { type Limits, MIB } from '../../base/limits.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { type Relation, typeSql } from '../../engine/types.ts';
import type { JobOptions } from '../../jobs/job.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import type { Read } from '../../table/scan/attached-reads.ts';
import type { Scan } from '../../table/scan/scan.ts';
import type { LiveTable, Resolved } from '../../table/table.ts';
import type { Binding, Wanted } from '../bindings.ts';
import { is, type Token } from '../parse/tokens.ts';
import type { Expanded, BoundView } from '../views.ts';
import { type SplitQuery, splitQuery } from './split-query.ts';

/** Every task reads the other tables whole, so together they may be no larger than this. */
const SMALL_TABLES_BYTES = 512 * MIB;
/** A query that may stop early fetches no more than this before it looks. */
const FIRST_FETCH_BYTES = 32 * MIB;

/** Who would run the tasks. This process gains nothing by splitting what it can read in place. */
export type Splits = 'here' | 'in a job';

export function splitsUnder({ driver }: JobOptions): Splits {
  return driver ? 'in a job' : 'here';
}

/** A query that has left the rows of its large table unread, and how tasks get them. */
export interface LargeQuery extends SplitQuery {
  /** The table at the version that is read, under the name that the query gives it. */
  source: LiveTable;
  name: string[];
  wanted: Wanted;
  /** About so many bytes of it are wanted. */
  bytes: number;
  /** They are this share of its files. */
  share: number;
  /** If set, tasks give the query this select list over the table's rows and their POSITION. */
  withPositions?: string;
  /** Its other tables, views and macros. */
  reads: Read[];
  /** All the tables and views that it has resolved, also behind barriers. */
  resolved: Resolved[];
}

/** One table of a query, as far as it has been read. */
export interface Scanned {
  binding: Binding;
  wanted: Wanted;
  rows: Scan;
  /** Reads the rows that were left unread. */
  readAll(): Promise<void>;
}

function largeBytes({ latest }: LiveTable, { jobBytes, cacheBytes }: Limits, splits: Splits): number {
  // The other half of the disk is for the small tables, and for other queries.
  const room = isReadInPlace(latest.store) ? Number.POSITIVE_INFINITY : cacheBytes / 2;
  return splits === 'here' ? room : Math.min(room, jobBytes);
}

/** A scan of this table leaves its rows unread past this size. */
export function unreadPast(
  version: LiveTable,
  limits: Limits,
  splits: Splits,
  { tokens, limit }: { tokens: readonly Token[]; limit?: number },
): number {
  const has = (...words: string[]): boolean => tokens.some((token) => is(token, ...words));
  const mayStop =
    (has('LIMIT') || limit !== undefined) && !has('ORDER', 'GROUP') && !isReadInPlace(version.latest.store);
  return Math.min(
    largeBytes(version, limits, splits),
    mayStop ? FIRST_FETCH_BYTES : Number.POSITIVE_INFINITY,
  );
}

interface Bound extends Pick<Expanded, 'macros'> {
  query: Relation;
  tables: Scanned[];
  named: BoundView[];
  splits: Splits;
  limit?: number;
}

/** Reads all the tables but the largest, and splits the query. A string says why that table must be read whole too. */
export async function largeQuery(
  session: Session,
  { query, tables, named, macros, splits, limit }: Bound,
): Promise<Omit<LargeQuery, 'resolved'> | string | undefined> {
  const sizeOf = ({ rows }: Scanned): number => rows.unreadBytes ?? 0;
  const [large, ...others] = tables.toSorted((a, b) => sizeOf(b) - sizeOf(a)) as [Scanned, ...Scanned[]];
  if (sum(others.map(sizeOf)) > SMALL_TABLES_BYTES) return 'a second large table';
  const columns = others.flatMap(({ rows }) => rows.columns);
  if (columns.some(({ type }) => typeSql(type).includes(' COLLATE '))) return 'a collation';
  const { binding, wanted, rows } = large;
  const views = named.filter(({ isMacro }) => !isMacro);
  const split = await splitQuery({ session, query, large: { ...binding, rows }, views, macros, limit });
  if (typeof split === 'string') return split;
  const [source, bytes] = [present(binding.version), sizeOf(large)];
  if (split.enoughRows === undefined && bytes <= largeBytes(source, session.limits, splits)) return undefined;
  for (const other of others) await other.readAll();
  const nameOf = ({ schema, table }: Binding | BoundView): string[] => [schema, table].map(identifier);
  return {
    ...split,
    source,
    bytes,
    share: (bytes * 3) / rows.inputBytes,
    wanted,
    name: nameOf(binding),
    reads: [
      ...others.map((other) => ({
        name: nameOf(other.binding),
        sql: other.rows.sql,
        columns: other.rows.columns,
      })),
      // It stands in for the large table while the views over it are made.
      { name: nameOf(binding), sql: rows.sql, columns: [], isView: true },
      ...named.map((view) => ({ ...view, name: nameOf(view), columns: [], isView: true })),
    ],
  };
}
