// Cancels a stored job. activity.ts tells how the cancel and the job's workers see each other.
import { hasCode } from '../base/errors.ts';
import { Activity, readHeartbeats, SILENCE_MS } from './activity.ts';
import { runPass } from './pass.ts';
import { type JobRecord, type JobRun, newestOfEach } from './records.ts';
import { dropPlan } from './transitions.ts';
import type { WorkerParts } from './worker-parts.ts';

/** A cancel waits long enough to outlast a dead worker's heartbeat, and briefly enough for an HTTP request. */
const CANCEL_WAIT_MS = SILENCE_MS + 5000;

/** Asks a job to stop, and waits a while for that. If its workers take longer, its next step ends it. */
export async function cancelJob(parts: WorkerParts, job: JobRun): Promise<void> {
  await parts.records.updateRunning(job, () => ({ isCancelling: true }));
  await endCancelled(parts, job);
}

/** Ends a job that was asked to stop, once nothing works on it and nothing of it can land. False if that is not yet so. */
export async function endCancelled(parts: WorkerParts, job: JobRun, signal?: AbortSignal): Promise<boolean> {
  const { records, runtime, fenceOff } = parts;
  const deadlineMs = runtime.now() + CANCEL_WAIT_MS;
  let heartbeats = await readHeartbeats(records.work(job));
  for (let pauseMs = 20; heartbeats.some(({ expiresMs }) => expiresMs > runtime.now()); pauseMs *= 2) {
    if (runtime.now() >= deadlineMs || signal?.aborted) return false;
    await runtime.sleep(Math.min(pauseMs, 250));
    heartbeats = await readHeartbeats(records.work(job));
  }
  const record = await records.running(job);
  if (!record) return true;
  if (record.outlastsCancel) return false;
  const commits = [record, ...heartbeats].flatMap(({ committed = [] }) => committed);
  for (const commit of heartbeats.flatMap(({ pending }) => pending))
    if (await fenceOff(commit)) commits.push(commit);
  if (commits.length > 0 && (await succeedsAnyway(parts, record))) return true;
  await records.end(job, { status: 'cancelled', committed: newestOfEach(commits) }, undefined, (stage) =>
    dropPlan(parts, job, stage),
  );
  return true;
}

/** Where the tasks' commit won the race and was all that the request had left to do, the job has succeeded. */
async function succeedsAnyway(parts: WorkerParts, record: JobRecord): Promise<boolean> {
  if (record.stage || Object.values(record.slots).every(({ outcome }) => outcome === undefined)) return false;
  const stopped = new Activity(parts.records, parts.runtime, record);
  stopped.interrupt();
  try {
    return await runPass(parts, record, stopped);
  } catch (error) {
    if (hasCode(error, 'cancelled')) return false;
    throw error;
  } finally {
    await stopped.end();
  }
}
