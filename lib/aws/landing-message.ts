import type { LandingObject } from '../ingest/landing/landing.ts';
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

export function tasksOf(body: string): LandingTask[] {
  const message = JSON.parse(body) as { siltlake?: LandingTask };
  return message.siltlake ? [message.siltlake] : createdObjects(message).map((object) => ({ object }));
}
