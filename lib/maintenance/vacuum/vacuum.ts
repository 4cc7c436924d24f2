// VACUUM: commit the horizon, then delete what nothing above it needs, then clean the log.
import { present, sum } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import type { JobKind, JobOptions, OrHandedOver, Planned } from '../../jobs/job.ts';
import { packTasks, runJob } from '../../jobs/run.ts';
import { writeCheckpoint } from '../../log/checkpoint.ts';
import { cleanLog, type Cut, expiredLogFiles } from '../../log/cleanup.ts';
import { decodedPath, tombstones } from '../../log/file-list.ts';
import { horizonOf, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { isDropped } from '../../protocol/properties/properties.ts';
import { settleExpiring } from '../../receipts/expiring.ts';
import { tidyFolder } from '../../storage/folder-or-bucket.ts';
import { PUBLISHERS } from '../../table/publish/publishers.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { borrowedFiles, cancelOverdueClones, pendingVersions, shallowClones } from './clones.ts';
import { despiteCleanup } from './despite-cleanup.ts';
import { firstSeenMs } from './first-seen.ts';
import { type Expiry, expiryOf, raiseHorizon, type Retention, takeNextVersion } from './horizon.ts';
import { assertIntact } from './intact.ts';
import { entriesFrom, loggedFiles, neededFiles, withVectors } from './named-files.ts';
import { deleteLeftovers, isPurgeUnfinished } from '../purge/leftovers.ts';
import { sealPurge } from '../purge/seal.ts';
import { maintenanceSettingsOf } from '../settings.ts';
import { deleteFiles, storedKeysOf, storedFiles } from './table-folder.ts';
import { assertNotRenaming } from '../../table/commit/renaming.ts';

/** A file that no entry names may belong to a commit in flight. This outlasts `LATEST_PUBLISH_MS` by 12 hours. */
const UNCOMMITTED_MS = 2 * 86_400_000;
/** A version this recent came after the last try of any such writer, whatever the clocks' skew. */
const RECENT_MS = 6 * 3_600_000;
/** Jobs are sized in bytes, so each deletion counts as this many. */
export const DELETE_BYTES = 16 * 1024;

export type VacuumOptions = JobOptions & Retention;

export interface Unneeded {
  key: string;
  size: number;
}

export interface Vacuumed {
  version: number;
  numDeletedFiles: number;
  numDeletedBytes: number;
  numDeletedLogFiles: number;
  oldestKeptVersion: number;
}

interface Plan {
  cut: Cut;
  bytes: number;
  uncommittedBeforeMs: number;
}

interface Survey {
  files: Unneeded[];
  cut: Cut;
  /** The newest version, where a paused writer could still commit some of the files as the next one. */
  openAfter?: number;
}

function uncommittedBefore({ runtime, limits }: Table, { cutoffMs }: Expiry): number {
  return Math.min(cutoffMs, runtime.now() - UNCOMMITTED_MS - limits.commitTimeMs);
}

/** What can go, once `expiry` is committed. `abandoned` are young files whose writers can no longer commit them. */
export async function survey(
  session: Session,
  resolver: Resolver,
  table: Table,
  expiry: Expiry,
  abandoned: readonly string[] = [],
  listed?: string,
): Promise<Survey> {
  const stored = listed ?? (await storedFiles(session, table.log.store));
  const latest = present(await table.log.latest({ withNewestCheckpoint: true }));
  // The files that a rename is copying here are in no commit yet.
  assertNotRenaming(latest);
  const horizon = Math.max(expiry.horizon, horizonOf(latest));
  const beforeMs = uncommittedBefore(table, expiry);
  // Only a young entry can show that a young file is committed.
  const entries = (await entriesFrom(latest, 0)).filter(
    ({ version, modifiedMs }) => version >= horizon || modifiedMs >= beforeMs,
  );
  const logged = await loggedFiles(session, latest, entries);
  const pinned = await pendingVersions(resolver, table, latest);
  const removed = await session.temporary(
    `SELECT path, deletionVector, deletionTimestamp FROM (${await tombstones(session, latest)})`,
  );
  const needed = await neededFiles(session, table, latest, {
    horizon,
    pinned,
    logged,
    recentlyRemoved: `(FROM ${removed} WHERE deletionTimestamp > ${literal(expiry.cutoffMs)})`,
  });
  const committed = await withVectors(
    session,
    `SELECT path, deletionVector FROM ${logged} UNION ALL SELECT path, deletionVector FROM ${removed}`,
  );
  const unneeded = session.newName('unneeded');
  const any = await session.rows(`
    CREATE TEMP TABLE ${unneeded} AS FROM ${stored} WHERE key NOT IN (${storedKeysOf(stored, needed)})
      AND (modifiedMs < ${literal(beforeMs)} OR key IN (SELECT unnest(${literal(abandoned)}::VARCHAR[])) OR key IN (SELECT ${decodedPath('path')} FROM (${committed})));
    FROM ${unneeded} LIMIT 1`);
  for (const { paths } of any.length > 0 ? await borrowedFiles(session, resolver, table) : [])
    await session.run(`DELETE FROM ${unneeded} WHERE key IN (${storedKeysOf(stored, paths)})`);
  const isIdle = (entries.at(-1)?.modifiedMs ?? 0) < table.runtime.now() - RECENT_MS;
  const unnamed = `FROM ${unneeded} WHERE key NOT IN (SELECT ${decodedPath('path')} FROM (${committed})) LIMIT 1`;
  return {
    openAfter:
      isIdle && any.length > 0 && (await session.rows(unnamed)).length > 0 ? latest.version : undefined,
    files: await session.rows<Unneeded>(`SELECT key, size FROM ${unneeded} ORDER BY key`),
    cut: {
      version: expiry.logCut,
      pinned: [...heldTags(latest, horizon), ...pinned].map(({ version }) => version),
    },
  };
}

/** Cleans the log up to a cut. The version of a purge gets its checkpoint first. */
async function cutLog(session: Session, table: Table, cut: Cut): Promise<number> {
  const { log, runtime } = table;
  const newest = async (): Promise<Snapshot> => present(await log.latest({ withNewestCheckpoint: true }));
  const before = await newest();
  if (cut.version === 0) return 0;
  if (cut.version === purgedAt(before) && (await isPurgeUnfinished(table, before)))
    await writeCheckpoint(session, await log.at(cut.version, before), runtime.now());
  const latest = await newest();
  return cleanLog(session, table, latest, cut, (entries) =>
    settleExpiring(log, runtime, latest.version, entries),
  );
}

export const VACUUM: JobKind<{ table: Table }, Plan, string[], number, Vacuumed> = {
  name: 'vacuum',
  async runTask({ tables: { table } }, keys) {
    await deleteFiles(table.log.store, keys);
    return keys.length;
  },
  async finish({ tables: { table }, plan, options }, counts) {
    const numDeletedLogFiles = await despiteCleanup(table, () =>
      table.engine.withSession(options.signal, (session) => cutLog(session, table, plan.cut)),
    );
    await tidyFolder(table.log.store, plan.uncommittedBeforeMs);
    const latest = present(await table.log.latest());
    return {
      version: latest.version,
      numDeletedFiles: sum(counts),
      numDeletedBytes: plan.bytes,
      numDeletedLogFiles,
      oldestKeptVersion: horizonOf(latest),
    };
  },
};

/** The job that deletes these files, and then cleans the log. */
export function deletionOf(
  table: Table,
  { files, cut }: Survey,
  uncommittedBeforeMs: number,
): Planned<Plan, string[]> {
  return {
    plan: { cut, bytes: sum(files.map(({ size }) => size)), uncommittedBeforeMs },
    tasks: packTasks(
      files.map(({ key }) => key),
      () => DELETE_BYTES,
      table.limits.taskBytes,
    ),
    bytes: files.length * DELETE_BYTES,
  };
}

/** Raises the horizon, and finds what can then go. */
async function expire(
  session: Session,
  resolver: Resolver,
  table: Table,
  options: VacuumOptions,
): Promise<{ expiry: Expiry; files: Unneeded[]; cut: Cut }> {
  const stored = await storedFiles(session, table.log.store);
  let isIntact = false;
  const expiry = await raiseHorizon(table, options, options, async (latest, horizon) => {
    if (!isIntact) await assertIntact(session, table, latest, horizon, stored);
    isIntact = true;
  });
  const own = present(await table.log.latest());
  if (await isPurgeUnfinished(table, own)) await deleteLeftovers(resolver, table, own);
  // A dropped clone holds its files until its own horizon rules out UNDROP.
  for (const { table: clone, latest } of await shallowClones(resolver, table))
    if (isDropped(latest.metadata) && !maintenanceSettingsOf(clone, latest.metadata.configuration).vacuumOff)
      await raiseHorizon(clone, options, { sinceMs: await firstSeenMs(resolver, clone, latest) });
  const { files, cut, openAfter } = await survey(session, resolver, table, expiry, [], stored);
  try {
    if (files.length > 0 && !isIntact) await assertIntact(session, table, own, horizonOf(own), stored);
  } catch (error) {
    if (horizonOf((await table.log.latest()) ?? own) === horizonOf(own)) throw error;
    // Another vacuum or a purge has overtaken this one.
    return { expiry, files: [], cut };
  }
  const isSafe = openAfter === undefined || (await takeNextVersion(session, table, openAfter, options));
  return { expiry, files: isSafe ? files : [], cut };
}

/** It works on a dropped table too, which is how that one's space is freed. */
export function vacuum(
  resolver: Resolver,
  table: Table,
  options: VacuumOptions,
): Promise<OrHandedOver<Vacuumed>> {
  return runJob(VACUUM, { table }, options, async () => {
    await table.logStore.finishClaims(table.log);
    await sealPurge(table, options);
    await cancelOverdueClones(resolver, table);
    const { expiry, files, cut } = await despiteCleanup(table, () =>
      table.engine.withSession(options.signal, (session) => expire(session, resolver, table, options)),
    );
    const latest = present(await table.log.latest());
    for (const publisher of PUBLISHERS) await publisher.beforeVacuum?.(table, latest);
    return deletionOf(table, { files, cut }, uncommittedBefore(table, expiry));
  });
}

/** What `vacuum` would delete, log files included. */
export async function vacuumable(
  resolver: Resolver,
  table: Table,
  options: VacuumOptions,
): Promise<Unneeded[]> {
  const latest = (await table.log.latest({ withNewestCheckpoint: true })) ?? mustExist(table, undefined);
  return table.engine.withSession(options.signal, async (session) => {
    const expiry = await expiryOf(session, table, latest, options);
    const { files, cut } = await survey(session, resolver, table, expiry);
    return [...files, ...(cut.version > 0 ? await expiredLogFiles(latest.store, cut) : [])];
  });
}
