import type { LandingObject } from '../ingest/landing/landing.ts';
import { type AddedLanding, addedPath } from '../storage/added-landing.ts';
import { createdObjects } from './s3-events.ts';
import type { Outgoing } from './work-queue.ts';

/** One object to load. It comes from S3's notification, from a sweep, or back from an invocation that could not finish it. */
export interface LandingTask {
  object: LandingObject;
  /** Counts the transient faults that the task has met. */
  faults?: number;
  /** It is not to share a commit, having been in a batch that was too much. */
  isAlone?: boolean;
  /** Its attempts that ended in a transient fault, and so do not count as crashes. */
  survived?: string[];
}

export function taskMessage(
  { object, faults, isAlone, survived }: LandingTask,
  delaySeconds?: number,
): Outgoing {
  return { body: JSON.stringify({ siltlake: { object, faults, isAlone, survived } }), delaySeconds };
}

/** The buckets whose events reach the ingest queue. */
export interface LandingBuckets {
  own: string;
  added: readonly AddedLanding[];
}

/** None for a key outside the added folders, as when a bucket's owner sends all of its events. */
function landingPaths({ own, added }: LandingBuckets, bucket: string | undefined, key: string): string[] {
  if (bucket === undefined || bucket === own) return [key];
  return added
    .filter((one) => one.bucket === bucket && key.startsWith(one.prefix))
    .map((one) => addedPath(one, key));
}

export function tasksOf(body: string, buckets: LandingBuckets): LandingTask[] {
  const message = JSON.parse(body) as { siltlake?: LandingTask };
  if (message.siltlake) return [message.siltlake];
  return createdObjects(message).flatMap(({ bucket, ...object }) =>
    landingPaths(buckets, bucket, object.key).map((key) => ({ object: { ...object, key } })),
  );
}
