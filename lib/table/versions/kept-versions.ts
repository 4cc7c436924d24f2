// Which versions vacuum and purge have left readable.
import { SiltError } from '../../base/errors.ts';
import { HORIZON, horizonOf, mark, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action } from '../../protocol/actions.ts';
import { DROPPED_AT } from '../../protocol/properties/properties.ts';
import { type Tag, tagsOf } from './tags.ts';

/** A dropped table's tags hold for as long as UNDROP could bring them back. */
export function heldTags(latest: Snapshot, horizon = horizonOf(latest)): Tag[] {
  const droppedAt = Number(latest.metadata.configuration[DROPPED_AT] ?? Number.POSITIVE_INFINITY);
  return horizon < droppedAt ? tagsOf(latest.metadata) : [];
}

export function isKept(latest: Snapshot, version: number): boolean {
  return version >= horizonOf(latest) || heldTags(latest).some((tag) => tag.version === version);
}

/** Ends a sentence about a version that is not kept. */
export function whyGone(latest: Snapshot, version: number): string {
  const rest = `Versions from ${horizonOf(latest)} on are kept`;
  return Math.max(version, 0) < purgedAt(latest)
    ? `PURGE erased the history before version ${purgedAt(latest)}. ${rest}`
    : `it outlived its retention, and VACUUM has let it go. ${rest}. To keep versions longer, tag them, or raise delta.deletedFileRetentionDuration and delta.logRetentionDuration`;
}

export function assertKept(latest: Snapshot, version: number): void {
  if (isKept(latest, version)) return;
  throw new SiltError(
    'version_not_found',
    `Version ${version} of ${latest.name} can no longer be read: ${whyGone(latest, version)}.`,
  );
}

/**
 * For a commit on `base` that makes an old version needed again: a restore, a tag or a shallow clone.
 * The action conflicts with a vacuum's, so whichever comes second looks again.
 */
export function holdVersion(base: Snapshot, version: number, nowMs: number): Action {
  assertKept(base, version);
  return mark(HORIZON, horizonOf(base), nowMs);
}
