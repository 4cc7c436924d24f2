import { SiltError } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Engine } from '../engine/engine.ts';
import type { CommitGuard } from '../log/commit-guard.ts';
import type { DeltaLog } from '../log/delta-log.ts';
import { versionAt } from '../log/history.ts';
import type { Publisher } from '../log/publisher.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { assertReadable } from '../protocol/features.ts';
import { firstVersion, isDropped } from '../protocol/properties.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isRefusal } from '../storage/refusal.ts';
import { assertKept } from './versions/kept-versions.ts';
import { taggedVersion } from './versions/tags.ts';

/** What every table of a lake works with. */
export interface Services {
  engine: Engine;
  runtime: Runtime;
  limits: Limits;
  publisher: Publisher;
  /** Who commits, unless a write says otherwise. */
  userName?: string;
  /** On a deployed lake, what the names of its Glue databases start with. */
  gluePrefix?: string;
  /** Must not throw, and is not waited for. */
  onCommit(table: Table, version: number): void;
}

/** A place for a table. It may hold none yet, or a dropped one. */
export interface Table extends Services {
  /** `schema.table` */
  name: string;
  log: DeltaLog;
  /** The lake keeps its notes on the table here. For any but an external table, it is the table's own folder. */
  home: ObjectStore;
  /** Set where it lives outside the lake. */
  location?: string;
  /** Set where the name is a view's, and so no table can be here. */
  view?: View;
  /** Set in a listing where the note that says what the name stands for cannot be read. */
  fault?: SiltError;
  /** Set where it is reached from work that can be stopped, such as a job. */
  guard?: CommitGuard;
  /** Throws `name_changed` if a view or a registered table has the name, which a table created here would hide. */
  assertNameIsFree(): Promise<void>;
  /** The table whose name is this one's with `suffix`, or the place for it. */
  beside(suffix: string): Promise<Table>;
}

/** This is what a name stands for: a view if `table.view` is set, a table if `latest` is live, and else nothing. */
export interface Resolved {
  table: Table;
  latest: Snapshot | undefined;
}

export interface LiveTable extends Resolved {
  latest: Snapshot;
}

export interface View {
  sql: string;
  /** Given in place of the query's own. */
  names?: string[];
  /** As they were when it was made, for searching. */
  columns: string[];
  comment?: string;
  id: string;
  /** How often it was replaced. */
  version: number;
  modifiedMs: number;
}

export function assertNoView({ name, view }: Table): void {
  if (!view) return;
  throw new SiltError(
    'unsupported',
    `${name} is a view: it can be queried, but has no rows or versions of its own. Name a table that it reads, or DROP VIEW it.`,
  );
}

export type AsOf = { version: number } | { timestampMs: number } | { tag: string };

/** The snapshot, unless there is no table or it was dropped. */
export function live(snapshot: Snapshot | undefined): Snapshot | undefined {
  return snapshot && !isDropped(snapshot.metadata) ? snapshot : undefined;
}

/** The newest version. A table that lives elsewhere must be there, and open to us. */
export async function latestOf({ name, log, location, fault }: Table): Promise<Snapshot | undefined> {
  if (fault) throw fault;
  if (location === undefined) return log.latest();
  const latest = await log.latest().catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    throw new SiltError(
      'location_unreachable',
      `${name} at ${location} is out of reach. Check the bucket's name, and that the stack was given it with allowLocation. ${error.message}`,
      { cause: error },
    );
  });
  if (live(latest)) return latest;
  throw new SiltError(
    'location_unreachable',
    `There is no Delta table at ${location} for ${name}. LOCATION names the folder that holds its _delta_log; if that has moved, DROP the name and register it again.`,
  );
}

export function mustExist(table: Table, snapshot: Snapshot | undefined): Snapshot {
  const found = live(snapshot);
  if (found) return found;
  assertNoView(table);
  const remedy = snapshot
    ? `It was dropped; UNDROP TABLE ${table.name} brings it back.`
    : 'SHOW TABLES lists the tables.';
  throw new SiltError('table_not_found', `The table ${table.name} does not exist. ${remedy}`);
}

export async function versionOf(table: Table, latest: Snapshot, asOf: AsOf): Promise<number> {
  if ('tag' in asOf) return taggedVersion(table.name, latest.metadata, asOf.tag);
  return 'version' in asOf ? asOf.version : versionAt(table.log, latest, asOf.timestampMs);
}

/** The version to read, seen from `latest`. */
export async function snapshotAt(table: Table, latest: Snapshot, asOf: AsOf | undefined): Promise<Snapshot> {
  const version = asOf ? await versionOf(table, latest, asOf) : latest.version;
  const first = firstVersion(latest.metadata);
  if (version < first) {
    throw new SiltError(
      'version_not_found',
      `${table.name} has no version ${version}; its history starts at version ${first}.`,
    );
  }
  assertKept(latest, version);
  const snapshot = await table.log.at(version, latest);
  assertReadable(table.name, snapshot);
  return snapshot;
}

/** For going back to a version, which the commit of a DROP is not. */
export function undropped(snapshot: Snapshot): Snapshot {
  if (live(snapshot)) return snapshot;
  throw new SiltError(
    'version_not_found',
    `${snapshot.name} was dropped at version ${snapshot.version}. Choose another one.`,
  );
}
