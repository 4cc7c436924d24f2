// Log cleanup frees the names of old entries. A writer that slept between its look at the log and its
// write may so have won a version that the table left behind long ago.
import { SiltError } from '../base/errors.ts';
import { commitName, LOG_FOLDER } from '../protocol/log-files.ts';
import { isRemote } from '../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { completeCheckpoints, listLog } from './segment.ts';

/** No entry is sent this long after its write began, since vacuum may take its files from two days on. */
export const LATEST_PUBLISH_MS = 36 * 3_600_000;

export function tooLate(name: string): SiltError {
  return new SiltError(
    'commit_timeout',
    `This write to ${name} began over ${LATEST_PUBLISH_MS / 3_600_000} hours ago, and a vacuum may have taken its files. Nothing was written; try again.`,
  );
}

/** A write that took longer than this may have been overtaken by a cleanup, which waits twice as long. */
export function pauseMs(store: ObjectStore): number {
  return isRemote(store) ? 1000 : 100;
}

/** Throws unless the entry after `previous`, just published, is part of the table's history. */
export async function confirmPublished(
  { name, store }: { name: string; store: ObjectStore },
  previous: { version: number; etag?: string },
): Promise<void> {
  const version = previous.version + 1;
  const files = await listLog(store, Math.max(0, previous.version));
  // Only the log before a checkpoint is ever cleaned.
  if (!completeCheckpoints(files).some((checkpoint) => checkpoint.version > version)) return;
  const entries = files.filter(({ kind }) => kind === 'commit');
  const own = entries.find((entry) => entry.version === version);
  const next = entries.find((entry) => entry.version > version);
  const follows = entries.some(({ version: at, etag }) => at === previous.version && etag === previous.etag);
  // A bucket deletes a batch in any order, but its times are those of publishing.
  const precedes = own && next?.version === version + 1 && own.modifiedMs <= next.modifiedMs;
  if (isRemote(store) || previous.etag === undefined ? precedes : follows) return;
  await store.delete([LOG_FOLDER + commitName(version)]);
  throw new SiltError(
    'commit_unknown',
    `This process paused while it committed version ${version} of ${name}, and that part of the log was cleaned meanwhile, so the write may or may not be in the table. Look before you repeat a write that has no key.`,
  );
}
