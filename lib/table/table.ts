import { SiltError } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Engine } from '../engine/engine.ts';
import type { JobOptions, OrHandedOver } from '../jobs/job.ts';
import type { CommitGuard } from '../log/commit-guard.ts';
import type { DeltaLog } from '../log/delta-log.ts';
import { versionAt } from '../log/history.ts';
import type { LogStore } from '../log/log-store.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { assertReadable } from '../protocol/features.ts';
import { firstVersion, isDropped, RENAMED_TO } from '../protocol/properties/properties.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isWebHdfsUrl } from '../storage/hdfs/webhdfs-url.ts';
import { isRefusal } from '../storage/refusal.ts';
import { assertKept } from './versions/kept-versions.ts';
import { taggedVersion } from './versions/tags.ts';

/** It holds no value from the test's rows. */
export interface TestFailure {
  name: string;
  table: string;
  version: number;
  /** This is absent if the test could not run. */
  failingRows?: number;
  /** No one is waiting for this result, and the one before it was different. */
  isNews: boolean;
}

export interface EndedRun {
  job: string;
  status: 'succeeded' | 'failed' | 'cancelled' | 'unknown';
  startedMs: number;
  endedMs?: number;
  error?: { code: string; detail: string };
}

/** The statements on schedules and data tests need these from the lake, which runs the jobs. */
export interface Automation {
  runSchedule(name: string, options: JobOptions): Promise<OrHandedOver<EndedRun>>;
  onScheduleCreated(name: string): Promise<void>;
  onTestCreated(table: LiveTable): Promise<void>;
  onTestFailure(failure: TestFailure): void;
}

/** It holds only names, since PURGE cannot reach the audit trail. */
export interface AuditEvent {
  user: string;
  action: string;
  outcome: 'allowed' | 'refused';
  table?: string;
  /** The table was read through this view, with the rights of its creator. */
  view?: string;
  version?: number;
}

export interface Audit {
  /** The event is stored a moment later. */
  record(event: AuditEvent): void;
  /** Settles when all that has been recorded is stored, or has been reported in a warning. */
  flush(): Promise<void>;
}

/** Every table of a lake works with these. */
export interface Services {
  engine: Engine;
  runtime: Runtime;
  limits: Limits;
  logStore: LogStore;
  /** Commits carry this name, unless a write gives another. */
  userName?: string;
  /** On a deployed lake, the names of its Glue databases start with this. */
  gluePrefix?: string;
  athenaWorkGroup?: string;
  automation: Automation;
  audit: Audit;
  /** This is called after each commit. It must not throw, and nothing waits for it. */
  onCommit(table: Table, version: number): void;
}

/** This is a handle on a table's folder, which may hold no table yet, or a dropped one. The resolver hands them out. */
export interface Table extends Services {
  /** The name has the form `schema.table`. */
  name: string;
  log: DeltaLog;
  /** The lake keeps its notes on the table here. For any but an external table, it is the table's own folder. */
  home: ObjectStore;
  /** This is the URL of an external table, which lives outside the lake. */
  location?: string;
  /** This is set where the name is a view's, and so no table can be here. */
  view?: View;
  /** This is set where a rename has marked the document of a view or a registered table. */
  renameId?: string;
  /** A listing sets this where it cannot read the document that says what the name stands for. */
  fault?: SiltError;
  /** A temporary table has no history to point to, so it names the versions that its own rows came from. */
  sources?(): string[];
  /** This is set where the table is reached from work that can be stopped, such as a job. */
  guard?: CommitGuard;
  /** This is set for the work of a job's plan. It goes into the names of data files, so that strays can be found. */
  planId?: string;
  /** This is set on the empty place that stands in for what the user may not see. */
  isHidden?: boolean;
  /** This is set for a user. It throws if the name has since passed to a table that they may not write. */
  assertAllowed?(base: Snapshot | undefined): void;
  /** Throws `name_changed` if a view or a registered table has the name, which a table created here would hide. */
  assertNameIsFree(): Promise<void>;
  /** Resolves this table's name with `suffix` added, which is where its side tables are. */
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
  /** These column names replace the query's own. */
  names?: string[];
  /** These are the columns as they were when the view was made. They serve only for searching. */
  columns: string[];
  comment?: string;
  id: string;
  /** It runs with this user's present rights, or with none the lake's owner's. */
  creator?: { id: string; name: string };
  /** This counts how often the view was replaced. */
  version: number;
  modifiedMs: number;
  /** This is set while a rename uses the name. */
  renameId?: string;
}

export function assertNoView({ name, view }: Table): void {
  if (!view) return;
  throw new SiltError(
    'unsupported',
    `${name} is a view: it can be queried, but has no rows or versions of its own. Name a table that it reads, or DROP VIEW it.`,
  );
}

export type AsOf = { version: number } | { timestampMs: number } | { tag: string };

/** Gives the snapshot back, unless there is no table or it was dropped. */
export function live(snapshot: Snapshot | undefined): Snapshot | undefined {
  return snapshot && !isDropped(snapshot.metadata) ? snapshot : undefined;
}

/** Reads the newest version. An external table must exist, and be open to us. */
export async function latestOf({ name, log, location, fault }: Table): Promise<Snapshot | undefined> {
  if (fault) throw fault;
  if (location === undefined) return log.latest();
  const latest = await log.latest().catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    const advice = isWebHdfsUrl(location)
      ? 'Check that it names the active NameNode, and that HADOOP_USER_NAME or SILT_HDFS_TOKEN may read it.'
      : "Check the bucket's name, and that the stack was given it with allowLocation.";
    throw new SiltError(
      'location_unreachable',
      `${name} at ${location} is out of reach. ${advice} ${error.message}`,
      { cause: error },
    );
  });
  if (live(latest)) return latest;
  throw new SiltError(
    'location_unreachable',
    `There is no Delta table at ${location} for ${name}. LOCATION names the folder that holds its _delta_log; if that has moved, DROP the name and register it again.`,
  );
}

/** Throws if the log is one that a renamed table has left behind. */
export function assertNotRenamed(snapshot: Snapshot | undefined): void {
  const name = snapshot?.metadata.configuration[RENAMED_TO];
  if (!snapshot || name === undefined) return;
  throw new SiltError(
    'table_not_found',
    `The table ${snapshot.name} does not exist. It was renamed to ${name}.`,
  );
}

export function mustExist(table: Table, snapshot: Snapshot | undefined): Snapshot {
  const found = live(snapshot);
  if (found) return found;
  assertNoView(table);
  assertNotRenamed(snapshot);
  const remedy = snapshot
    ? `It was dropped; UNDROP TABLE ${table.name} brings it back.`
    : 'SHOW TABLES lists the tables.';
  throw new SiltError('table_not_found', `The table ${table.name} does not exist. ${remedy}`);
}

export async function versionOf(table: Table, latest: Snapshot, asOf: AsOf): Promise<number> {
  if ('tag' in asOf) return taggedVersion(table.name, latest.metadata, asOf.tag);
  return 'version' in asOf ? asOf.version : versionAt(table.log, latest, asOf.timestampMs);
}

/** Reads the version that `asOf` names, with tags and times looked up from `latest`. */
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

/** Refuses the version that a DROP made, since nothing can go back to it. */
export function undropped(snapshot: Snapshot): Snapshot {
  if (live(snapshot)) return snapshot;
  throw new SiltError(
    'version_not_found',
    `${snapshot.name} was dropped at version ${snapshot.version}. Choose another one.`,
  );
}
