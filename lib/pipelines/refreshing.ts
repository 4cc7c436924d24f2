// The state and helpers that both kinds of derived table use while a refresh builds its commit.
import { sum } from '../base/collections.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Session } from '../engine/session.ts';
import type { Relation } from '../engine/types.ts';
import { liveFiles } from '../log/file-list.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Definition } from '../protocol/features.ts';
import { withNestedFieldsOf } from '../protocol/field-paths.ts';
import type { StructType } from '../protocol/schema.ts';
import type { Binding } from '../query/bindings.ts';
import { bindQuery, type Query } from '../query/query.ts';
import { type Change, writeChange, type WriteMode } from '../table/commit/change.ts';
import type { Withdrawn } from '../table/commit/transact.ts';
import { type QueryRows, stageQuery } from '../table/write/insert.ts';
import { appendedRows, onlyGrew } from '../table/feed/new-commits.ts';
import { scan } from '../table/scan/scan.ts';
import { schemaFor, withoutIds } from '../table/write/side-table.ts';
import type { LiveTable, Table } from '../table/table.ts';
import type { Derivation } from './derivation.ts';
import type { Sources } from './sources.ts';
import { keepsRows, type Occasion, type RefreshStep } from './step.ts';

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
  /** The table's definition with these columns. */
  define(schema: StructType): Definition;
}

/** A change, and what to do once it is committed. */
export interface RefreshChange extends Change {
  after?(): Promise<void>;
}

/** What a step returns when it finds that it must start over, in a new session and in this way. */
export type StartOver = Withdrawn<{ rebuildFor?: string; until?: Occasion['until']; isWhole?: boolean }>;

export function rebuildFor(reason: string): StartOver {
  return { withdrawn: { rebuildFor: reason } };
}

/** A full step reads each source's newest version. An incremental one reads one source's new rows, and no other stream's. */
export async function bindSources(
  { session, resolver, sources, step }: Refreshing,
  tokens = sources.tokens,
): Promise<Query> {
  const readerOf = async ({ table, latest }: LiveTable): Promise<Pick<Binding, 'fields' | 'scan'>> => {
    if (step.mode === 'full') {
      const files = await liveFiles(session, latest);
      return { fields: latest.schema.fields, scan: (wanted) => scan(session, latest, files, wanted) };
    }
    const hasNewCommits = table === step.source.table;
    const snapshot = hasNewCommits ? await table.log.at(step.newCommits.to, latest) : latest;
    return {
      fields: snapshot.schema.fields,
      scan: (wanted) => appendedRows(session, snapshot, hasNewCommits ? step.newCommits.appends : [], wanted),
    };
  };
  const extras: Binding[] = [];
  for (const stream of sources.streams) {
    const reader = await readerOf(stream);
    extras.push(...stream.names.map((name) => ({ ...name, ...reader })));
  }
  const instead =
    extras.length === 0 && step.mode === 'incremental'
      ? { table: step.source.table, reader: await readerOf(step.source) }
      : undefined;
  return bindQuery(session, resolver.pinning(sources.tables), tokens, {
    extras,
    instead,
    calls: sources.calls,
  });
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

/** Writes the rows after those that the table has, or in their place. */
export async function writtenRows(
  { session, table }: Refreshing,
  definition: Definition,
  rows: QueryRows,
  mode: WriteMode,
): Promise<Change> {
  const { files } = await stageQuery(
    session,
    table.name,
    definition,
    rows,
    rows.columns.map(({ name }) => name),
  );
  return {
    ...writeChange(definition, files, mode),
    metrics: { numOutputRows: sum(files.map((file) => file.rows)) },
  };
}
