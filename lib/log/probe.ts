// Finds the end of a bucket's log by asking for four names, which costs a third of one listing.
// It serves reading only: a commit always lists the log before it claims a version.
import { allSettled } from '../base/concurrency.ts';
import type { Runtime } from '../base/runtime.ts';
import { commitName, LOG_FOLDER } from '../protocol/log-files.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';
import { pauseMs } from './paused-writer.ts';
import { lastCheckpointHint, type LogFile, type Segment } from './segment.ts';

/** Shows that the log ends with `segment`, or with the entry `next`. Undefined means that it must be listed. */
export async function probeLog(
  store: ObjectStore,
  runtime: Runtime,
  { version, checkpoint }: Segment,
  anchor: LogFile,
): Promise<{ next?: StoredObject } | undefined> {
  if (!checkpoint) return undefined;
  const startMs = runtime.now();
  const [known, next, later, newestCheckpoint] = await allSettled([
    store.head(anchor.key),
    store.get(LOG_FOLDER + commitName(version + 1)),
    store.head(LOG_FOLDER + commitName(version + 2)),
    lastCheckpointHint(store),
  ]);
  // Log cleanup deletes in any order, so a missing entry may be a gap. But it first sees to it that the hint names
  // no checkpoint that will go, and then waits. So a quick probe that meets a gap also finds the hint changed.
  const mayBeGap = newestCheckpoint !== checkpoint.version || runtime.now() - startMs > pauseMs(store);
  return known?.etag !== anchor.etag || later || mayBeGap ? undefined : { next };
}
