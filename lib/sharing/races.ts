// A request for files holds no lock, so a purge, a vacuum or a rename can delete files while it runs.
import { stat } from 'node:fs/promises';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, hasErrno, SiltError } from '../base/errors.ts';
import { horizonOf, purgedAt } from '../log/horizon.ts';
import { renameIdOf } from '../protocol/properties/properties.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { live, type LiveTable, type Resolved } from '../table/table.ts';

function overtaken(cause?: unknown): SiltError {
  return new SiltError(
    'not_ready',
    'A purge, vacuum or rename deleted files while these were being made ready. Send the request again.',
    { cause },
  );
}

async function assertNotPurged({ table, latest }: Resolved): Promise<void> {
  if (!latest) return;
  const now = await table.log.latest();
  if (now && purgedAt(now) > purgedAt(latest)) throw overtaken();
}

/**
 * Stores a local file with rows of `sources` as a copy, unless one is there, and gives the stored size.
 * A purge commits and then deletes all copies. This stores and then looks for a purge, so one of the two deletes it.
 */
export async function storeCopy(
  store: ObjectStore,
  key: string,
  path: string,
  sources: readonly Resolved[],
): Promise<number> {
  const isOurs = await store.createFrom(key, path).catch((error: unknown) => {
    // The purge of any table removes the whole folder of copies, with what is half written in it.
    throw hasErrno(error, 'ENOENT', 'EEXIST') ? overtaken(error) : error;
  });
  if (!isOurs) {
    const theirs = await store.head(key);
    if (!theirs) throw overtaken();
    return theirs.size;
  }
  try {
    await inParallel(sources, assertNotPurged);
  } catch (error) {
    await store.delete([key]);
    throw error;
  }
  return (await stat(path)).size;
}

/** Runs work that reads a table's files. One that is missing is no damage if the table has let it go meanwhile. */
export async function unlessOvertaken<T>({ table, latest }: LiveTable, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!hasCode(error, 'damaged_table', 'not_found', 'query_failed') && !hasErrno(error, 'ENOENT'))
      throw error;
    const now = live(await table.log.latest());
    const keepsItsFiles =
      now?.metadata.id === latest.metadata.id &&
      horizonOf(now) === horizonOf(latest) &&
      renameIdOf(now.metadata) === undefined;
    throw keepsItsFiles ? error : overtaken(error);
  }
}
