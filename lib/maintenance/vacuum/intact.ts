// Checks a table before vacuum deletes anything: in a damaged table, a file that looks unneeded may be the last copy.
import { inParallel } from '../../base/concurrency.ts';
import type { Session } from '../../engine/session.ts';
import { decodedPath, liveFiles } from '../../log/file-list.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import { isAbsolute } from '../../table/scan/file-urls.ts';
import { checkpointFaults, entryFaults, lostEndFaults } from '../../table/check/log-faults.ts';
import type { Table } from '../../table/table.ts';
import { withVectors } from './named-files.ts';

/** How far a store's clock may be behind a writer's. */
const CLOCK_SLACK_MS = 900_000;

async function fileFaults(session: Session, latest: Snapshot, stored: string): Promise<string[]> {
  const live = await liveFiles(session, latest);
  const vectors = await withVectors(
    session,
    `SELECT NULL::VARCHAR AS path, deletionVector FROM ${live} WHERE deletionVector.storageType = 'u'`,
  );
  const doubtful = await session.rows<{ key: string; size: number | null }>(`
    SELECT key, size::DOUBLE AS size FROM (
      SELECT ${decodedPath('path')} AS key, size FROM (SELECT path, size FROM ${live} UNION ALL SELECT path, NULL FROM (${vectors}))
      WHERE NOT ${isAbsolute('path')}) AS logged
    ANTI JOIN (SELECT key AS storedKey, size AS storedSize FROM ${stored}) ON key = storedKey AND storedSize = coalesce(size, storedSize)`);
  // The listing is older than the version, and leaves out hidden names.
  const faults = await inParallel(doubtful, async ({ key, size }) => {
    const found = await latest.store.head(key);
    if (!found) return [`The file ${key} is missing.`];
    return found.size === (size ?? found.size)
      ? []
      : [`The file ${key} has ${found.size} bytes, but the log says ${size}.`];
  });
  return faults.flat();
}

/** Refuses to let the versions before `horizon` go, unless the rest stand without them. `stored` is from `storedFiles`. */
export async function assertIntact(
  session: Session,
  table: Table,
  latest: Snapshot,
  horizon: number,
  stored: string,
): Promise<void> {
  const committedMs = (await table.log.readCommit(latest.version))?.timestampMs ?? 0;
  const [fault] = [
    ...(await entryFaults(table, horizon)),
    ...(await checkpointFaults(table, latest.segment.checkpoint?.parts ?? [])),
    ...(await lostEndFaults(table, latest, committedMs - CLOCK_SLACK_MS)),
    ...(await fileFaults(session, latest, stored)),
  ];
  if (fault)
    throw damaged(
      table.name,
      `VACUUM deleted nothing, since older files may be needed to mend it. ${fault} silt check names each fault.`,
    );
}
