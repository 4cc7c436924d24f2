// Writes a table's checkpoint when one is due.
import { dueCheckpoint, writeCheckpoint } from '../log/checkpoint.ts';
import { checkpointName, commitName, LOG_FOLDER } from '../protocol/log-files.ts';
import { isEnabled, MAINTAIN, renameIdOf } from '../protocol/properties/properties.ts';
import { isAboutLostFiles } from '../table/commit/transact.ts';
import { isKept } from '../table/versions/kept-versions.ts';
import type { Table } from '../table/table.ts';

/** An external table is maintained only if its owner has set the property. */
export function isOursToKeep({ location, log }: Table): boolean {
  return location === undefined || isEnabled(log.held?.metadata.configuration ?? {}, MAINTAIN);
}

/** Writes the checkpoint that is due, if one is, and returns its version. */
export async function writeDueCheckpoint(table: Table): Promise<number | undefined> {
  const { log, engine, runtime } = table;
  const latest = await log.latest({ withNewestCheckpoint: true });
  // A rename writes the checkpoints of the logs that it has marked.
  const isOurs = latest && isOursToKeep(table) && renameIdOf(latest.metadata) === undefined;
  const version = isOurs ? dueCheckpoint(latest) : undefined;
  if (!latest || version === undefined) return undefined;
  const entry = latest.segment.commits.find((commit) => commit.version === version);
  const isOvertaken = async (isWritten: boolean): Promise<boolean> => {
    const found = await log.store.head(LOG_FOLDER + commitName(version));
    // Where a rename has replaced the entry, a checkpoint that was there already is the new table's.
    if (found) return isWritten && found.etag !== (entry?.etag ?? found.etag);
    return !isKept((await log.latest()) ?? latest, version);
  };
  try {
    const snapshot = await log.at(version, latest);
    const isWritten = await engine.withSession(undefined, (session) =>
      writeCheckpoint(session, snapshot, runtime.now()),
    );
    if (!(await isOvertaken(isWritten))) return version;
  } catch (error) {
    if (!(await isOvertaken(false))) {
      // Once another process has written this checkpoint, cleanup may take the entries before it.
      const now = isAboutLostFiles(error) ? await log.latest({ withNewestCheckpoint: true }) : undefined;
      if ((now?.segment.checkpoint?.version ?? -1) < version) throw error;
      return undefined;
    }
  }
  // After a purge it may hold statistics of what was erased, and after a rename it may lie in another table's log.
  await log.store.delete([LOG_FOLDER + checkpointName(version)]);
  return undefined;
}
