// How far a table's retention lets its horizon rise, and the commit that raises it.
import { SiltError, ignoring } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { versionAt } from '../../log/history.ts';
import { HORIZON, horizonOf, mark, purgedAt } from '../../log/horizon.ts';
import { completeCheckpoints, listLog } from '../../log/segment.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { assertWritable } from '../../protocol/features.ts';
import { deletedFileRetentionMs, logRetentionMs } from '../../protocol/properties/properties.ts';
import type { Change } from '../../table/commit/change.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { transact, type WriteOptions } from '../../table/commit/transact.ts';
import { entriesFrom, loggedFiles } from './named-files.ts';
import { maintenanceSettingsOf } from '../settings.ts';

const HOUR_MS = 3_600_000;

export interface Expiry {
  horizon: number;
  /** The log before this version can go. */
  logCut: number;
  /** Files that were removed until then have expired. */
  cutoffMs: number;
}

export interface Retention {
  /** The table's own retention by default, and never less. */
  retainMs?: number;
  /** Versions older than this time are treated as if they were written then. */
  sinceMs?: number;
}

function retentionOf({ name, metadata }: Snapshot, askedMs: number | undefined): number {
  const ownMs = deletedFileRetentionMs(metadata.configuration);
  if (askedMs === undefined || askedMs >= ownMs) return askedMs ?? ownMs;
  throw new SiltError(
    'invalid_argument',
    `${name} keeps removed files for ${Number((ownMs / HOUR_MS).toFixed(4))} hours, and its readers may count on that. To keep less, first lower its property delta.deletedFileRetentionDuration.`,
  );
}

/** The version that was the newest at that time, or -1. A dropped predecessor's versions count. */
async function currentAt({ log }: Table, latest: Snapshot, timeMs: number): Promise<number> {
  return (await versionAt(log, latest, timeMs, 0).catch(ignoring('version_not_found'))) ?? -1;
}

export async function expiryOf(
  session: Session,
  table: Table,
  latest: Snapshot,
  { retainMs, sinceMs = 0 }: Retention,
): Promise<Expiry> {
  assertWritable(table.name, latest);
  const { configuration } = latest.metadata;
  const nowMs = table.runtime.now();
  const cutoffFor = (keptMs: number): number => (nowMs - keptMs < sinceMs ? 0 : nowMs - keptMs);
  const cutoffMs = cutoffFor(retentionOf(latest, retainMs));
  const committed = horizonOf(latest);
  const expired = await currentAt(table, latest, cutoffMs);
  const entries =
    expired > committed ? await entriesFrom({ ...latest, version: expired }, committed + 1) : [];
  const { removal } = await session.row<{ removal: number | null }>(
    `SELECT max(version)::DOUBLE AS removal FROM ${await loggedFiles(session, latest, entries)} WHERE kind = 'remove'`,
  );
  const horizon = Math.max(committed, removal ?? 0);

  const settings = maintenanceSettingsOf(table, configuration);
  const logCutoffMs = cutoffFor(Math.max(logRetentionMs(configuration), retainMs ?? 0));
  let limit = settings.cleansLog ? await currentAt(table, latest, logCutoffMs) : -1;
  // The log alone is no reason to commit to a table that has been idle since its last vacuum.
  if (
    horizon === committed &&
    (await table.log.readCommit(latest.version))?.commitInfo?.operation === 'VACUUM'
  )
    limit = Math.min(limit, committed);
  const files = limit > 0 ? await listLog(latest.store, 0) : [];
  const oldest = files.find(({ kind }) => kind === 'commit')?.version ?? limit;
  const cut =
    completeCheckpoints(files).findLast(
      ({ version }) => version <= limit && (version > oldest || version <= committed),
    )?.version ?? 0;
  return { horizon: Math.max(horizon, cut), logCut: Math.max(cut, purgedAt(latest)), cutoffMs };
}

function horizonChange({ runtime }: Table, latest: Snapshot, horizon: number, retainMs?: number): Change {
  return {
    operation: 'VACUUM',
    parameters: {
      oldestKeptVersion: String(horizon),
      retentionMillis: String(retentionOf(latest, retainMs)),
    },
    definition: latest,
    actions: [mark(HORIZON, horizon, runtime.now())],
  };
}

/** Commits the version after `version`, so that no paused writer can. False means that another writer was first. */
export async function takeNextVersion(
  session: Session,
  table: Table,
  version: number,
  { userName }: WriteOptions,
): Promise<boolean> {
  const taken = await transact(table, { userName }, (base, commit) => {
    const latest = base ?? mustExist(table, base);
    return commit(session, horizonChange(table, latest, horizonOf(latest)));
  });
  return taken.version === version + 1;
}

/** Commits the horizon where it has risen. From then on, nothing below it can be restored, tagged or cloned. */
export async function raiseHorizon(
  table: Table,
  { signal, userName }: WriteOptions,
  retention: Retention = {},
  beforeRise?: (latest: Snapshot, horizon: number) => Promise<void>,
): Promise<Expiry> {
  let expiry: Expiry = { horizon: 0, logCut: 0, cutoffMs: 0 };
  await transact(table, { userName }, (base, commit) =>
    table.engine.withSession(signal, async (session) => {
      const latest = base ?? mustExist(table, base);
      expiry = await expiryOf(session, table, latest, retention);
      if (expiry.horizon > horizonOf(latest)) await beforeRise?.(latest, expiry.horizon);
      const change = horizonChange(table, latest, expiry.horizon, retention.retainMs);
      return commit(session, { ...change, isEmpty: expiry.horizon === horizonOf(latest) });
    }),
  );
  return expiry;
}
