// The state and helpers that both kinds of derived table use while a refresh builds its commit.
import { sum } from '../base/collections.ts';
import { MIB } from '../base/limits.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Session } from '../engine/session.ts';
import type { Column, Relation } from '../engine/types.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Definition } from '../protocol/features.ts';
import { withNestedFieldsOf } from '../protocol/schema/field-paths.ts';
import type { StructType } from '../protocol/schema/schema.ts';
import { bindQuery, type Query, type QueryOptions } from '../query/query.ts';
import type { LargeQuery, Splits } from '../query/split/large-table.ts';
import type { Token } from '../query/parse/tokens.ts';
import { type Change, writeChange, type WriteMode } from '../table/commit/change.ts';
import type { Withdrawn } from '../table/commit/transact.ts';
import { type QueryRows, stageRows } from '../table/write/insert.ts';
import { onlyGrew } from '../table/feed/new-commits.ts';
import { smallFileBytes, wantsSmallFiles } from '../table/write/small-files.ts';
import { schemaFor, withoutIds } from '../table/write/side-table.ts';
import type { LiveTable, Table } from '../table/table.ts';
import type { Derivation } from './derivation.ts';
import type { Sources } from './sources.ts';
import { keepsRows, type Occasion, type RefreshStep } from './step.ts';

export const SPLIT_INPUT_BYTES = 12 * MIB;
/** A scan counts this many bytes of input for each that is stored. */
export const INPUT_BYTES_PER_STORED = 3;

export interface Refreshing {
  session: Session;
  resolver: Resolver;
  table: Table;
  /** Undefined while the table is being made or replaced. */
  base: Snapshot | undefined;
  /** The id that the table has, or will have. */
  id: string;
  derivation: Derivation;
  sources: Sources;
  step: Exclude<RefreshStep, { mode: 'none' }>;
  /** Computes a materialized view whole, without trying partial aggregates. */
  isWhole?: boolean;
  /** If this is set, a query of a large table is left to a job. */
  splits?: Splits;
  /** The table's definition with these columns. */
  define(schema: StructType): Definition;
}

/** The query whose rows a job is to write. */
export interface Fill {
  query: Relation & { large: LargeQuery };
  /** This is set where those rows are a view's partial aggregates, which are kept under `key`. */
  partials?: { key: string; result: string; columns: Column[]; groups: number[] };
}

/** A change, and what to do once it is committed. */
export interface RefreshChange extends Change {
  after?(): Promise<void>;
  /** Why a step that was to be incremental read its tables whole. */
  recomputedFor?: string;
  /** It has no rows yet, since a job must work those out. */
  fill?: Fill;
}

/** What a step returns when it finds that it must start over, in a new session and in this way. */
export type StartOver = Withdrawn<{ rebuildFor?: string; until?: Occasion['until']; isWhole?: boolean }>;

export function rebuildFor(reason: string): StartOver {
  return { withdrawn: { rebuildFor: reason } };
}

/** What a query is to read, where that is not its own text over each table's newest version. */
export interface QueryInputs extends Pick<QueryOptions, 'extras' | 'instead'> {
  tokens?: Token[];
  tables?: LiveTable[];
}

export function bindSources(
  { session, resolver, sources, splits }: Refreshing,
  { tokens = sources.tokens, tables = sources.tables, ...options }: QueryInputs = {},
): Promise<Query> {
  return bindQuery(session, resolver.pinning(tables), tokens, { ...options, splits, calls: sources.calls });
}

/** The definition for a query's rows. Rows that are there already must read the same under it. */
export function definitionFor({ base, step, define }: Refreshing, rows: Relation): Definition | StartOver {
  const own = schemaFor(rows);
  // A purge may have dropped a nested field from the source, which the rows that are kept here still have.
  const isKeeping = base && step.mode === 'incremental' && keepsRows(base);
  const schema = isKeeping ? withNestedFieldsOf(own, withoutIds(base.schema)) : own;
  if (base && step.mode === 'incremental' && !onlyGrew(withoutIds(base.schema), schema))
    return rebuildFor('the columns of its query changed');
  return define(schema);
}

/** The change of a rebuild, which a job will give its rows. */
export function leftToJob(definition: Definition, fill: Fill): RefreshChange {
  return { ...writeChange(definition, [], 'overwrite'), fill };
}

/** Writes the rows after those that the table has, or in their place. */
export async function writtenRows(
  { session, table }: Refreshing,
  definition: Definition,
  rows: QueryRows,
  mode: WriteMode,
  { keepsOrder = false } = {},
): Promise<Change> {
  // Splitting gives up the order of the rows, which a small table keeps.
  const isSplit =
    mode === 'overwrite' &&
    rows.inputBytes > SPLIT_INPUT_BYTES &&
    wantsSmallFiles(definition) &&
    definition.metadata.partitionColumns.length === 0 &&
    !keepsOrder;
  const fileBytes = isSplit ? smallFileBytes(rows.inputBytes / INPUT_BYTES_PER_STORED) : undefined;
  const files = await stageRows(session, table.name, definition, rows, fileBytes);
  return {
    ...writeChange(definition, files, mode),
    metrics: { numOutputRows: sum(files.map((file) => file.rows)) },
  };
}
