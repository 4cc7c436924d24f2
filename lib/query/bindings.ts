// Binds each table name in a query to a version, and to a scan of it.
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { TableName } from '../catalog/names.ts';
import type { Session } from '../engine/session.ts';
import { liveFiles } from '../log/file-list.ts';
import { versionFrom } from '../log/history.ts';
import { type Snapshot, versionName } from '../log/snapshot.ts';
import type { StructField } from '../protocol/schema/schema.ts';
import { isReadInPlace } from '../storage/folder-or-bucket.ts';
import { changesBetween } from '../table/feed/changes.ts';
import { loneFileOf } from '../table/scan/lone-file.ts';
import { type Scan, scan, type ScanOptions } from '../table/scan/scan.ts';
import { ANY_ROW } from '../table/scan/skipping.ts';
import { type LiveTable, mustExist, snapshotAt, type Table, versionOf } from '../table/table.ts';
import type { Feed } from './parse/table-changes.ts';
import { evaluateBound, type Travel } from './parse/time-travel.ts';

export interface Wanted extends ScanOptions {
  /** The query reads no more than so many of the first rows. */
  limit?: number;
}

export interface Binding {
  /** The schema and the table are as the query spells them. */
  schema: string;
  table: string;
  fields: StructField[];
  /** This is set where it reads the table's newest version. */
  current?: Table;
  /** The history of a write names what was read by this text. */
  source?: string | string[];
  /** This is set where its rows are those of a version's files, and so can be taken in pieces. */
  version?: LiveTable;
  /** Its scan gains nothing from knowing what is wanted. */
  isWhole?: boolean;
  /** This is set for a view behind a barrier. It has a query for its columns in place of `fields`, and hidden tables. */
  behind?: { noRows: string; reads: Table[] };
  scan(wanted: Wanted): Promise<Scan>;
}

/** This is one way in which a query names a table: plainly, at a version, or as a change feed. */
export interface TableUse {
  /** This is the schema and the table as the query spells them, once versions and feeds have been cut out. */
  path: string[];
  name: TableName;
  travel?: Travel;
  feed?: Feed;
}

type Source = Omit<Binding, 'schema' | 'table'>;

/** The oldest files that are sure to hold so many rows, or all if none is given. */
function firstFiles(files: string, rows: number | undefined): string {
  if (rows === undefined) return files;
  const count = "try((stats ->> 'numRecords')::BIGINT) - coalesce(deletionVector.cardinality, 0)";
  const before = `sum(${count}) OVER (ORDER BY modificationTime, path ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW)`;
  return `(FROM ${files} QUALIFY coalesce(${before}, 0) < ${rows})`;
}

async function bindVersion(
  session: Session,
  table: Table,
  latest: Snapshot,
  travel: Travel | undefined,
): Promise<Source> {
  const snapshot = await snapshotAt(table, latest, travel && (await evaluateBound(session, travel)));
  const files = await liveFiles(session, snapshot);
  const lone = await loneFileOf(session, snapshot, files);
  // In place, DuckDB itself stops reading at a LIMIT.
  const isCheap = ({ unreadPast = Number.POSITIVE_INFINITY }: Wanted): boolean =>
    isReadInPlace(snapshot.store) && !Number.isFinite(unreadPast);
  return {
    fields: snapshot.schema.fields,
    current: travel ? undefined : table,
    source: table.sources?.() ?? versionName(snapshot),
    version: table.sources ? undefined : { table, latest: snapshot },
    isWhole: lone !== undefined,
    scan: (wanted) =>
      lone
        ? scan(session, snapshot, [lone], { ...wanted, filter: ANY_ROW })
        : scan(session, snapshot, isCheap(wanted) ? files : firstFiles(files, wanted.limit), wanted),
  };
}

export async function bindFeed(
  session: Session,
  table: Table,
  latest: Snapshot,
  bounds: Feed['bounds'],
): Promise<Source> {
  const versions: number[] = [];
  for (const [index, expression] of bounds.entries()) {
    const bound = await evaluateBound(session, { expression });
    versions.push(
      await ('timestampMs' in bound && index === 0
        ? versionFrom(table.log, latest, bound.timestampMs)
        : versionOf(table, latest, bound)),
    );
  }
  const changes = await changesBetween(session, table, latest, present(versions[0]), versions[1]);
  return {
    fields: changes.snapshot.schema.fields,
    current: table,
    source: `${table.name}@${versions[0]}..${changes.snapshot.version}`,
    scan: changes.scan,
  };
}

/** This is what a query is to read where it names this table. */
export type Substitute = { table: Table; reader: Source };

/** `resolver` pins what it reads, so a query sees one version of each table, however often it names it. */
export async function bindTables(
  session: Session,
  resolver: Resolver,
  uses: readonly TableUse[],
  instead: Substitute | undefined,
): Promise<Binding[]> {
  const found = await inParallel(uses, async (use) => ({ ...use, ...(await resolver.read(use.name)) }));
  const bindings: Binding[] = [];
  for (const { path, travel, feed, table, latest } of found) {
    const snapshot = mustExist(table, latest);
    const source =
      instead?.table.name === table.name
        ? instead.reader
        : await (feed
            ? bindFeed(session, table, snapshot, feed.bounds)
            : bindVersion(session, table, snapshot, travel));
    bindings.push({ schema: present(path[0]), table: present(path[1]), ...source });
  }
  return bindings;
}
