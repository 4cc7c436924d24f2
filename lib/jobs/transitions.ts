// How a worker moves a job's record on, though others may be working on the same job.
import { SiltError } from '../base/errors.ts';
import type { JobRecord, JobRun, Stage } from './records.ts';
import { StoredPlan } from './stored-plan.ts';
import type { WorkerParts } from './worker-parts.ts';

export type JobError = NonNullable<JobRecord['error']>;

/** Whether no other process has moved the job on since it was `seen`. */
export function isStill(seen: JobRecord): (record: JobRecord) => boolean {
  const state = ({ status, position, slots, stage }: JobRecord): string =>
    JSON.stringify([status, position, slots, stage?.id]);
  return (record) => state(record) === state(seen);
}

/** Undefined means that another process has moved the job on first. */
export function advance(
  { records }: WorkerParts,
  seen: JobRecord,
  change: Partial<JobRecord>,
): Promise<JobRecord | undefined> {
  return records.update(seen, (record) => (isStill(seen)(record) ? change : undefined));
}

/** Deletes a plan that the job is done with, and the files that it has not committed. */
export async function dropPlan(
  { records, retire }: WorkerParts,
  job: JobRun,
  { id, hasLedger }: Pick<Stage, 'id' | 'hasLedger'>,
): Promise<void> {
  // If this fails the ledger stays, and a purge or the ledger's expiry does the rest.
  if (hasLedger) await retire(id).catch(() => undefined);
  await new StoredPlan(records.work(job), id).delete();
}

export async function fail(
  parts: WorkerParts,
  job: JobRun,
  error: JobError,
  holds?: (record: JobRecord) => boolean,
): Promise<void> {
  const ended = await parts.records.end(job, { status: 'failed', error }, holds, (stage) =>
    dropPlan(parts, job, stage),
  );
  if (ended) parts.onFailure(ended);
}

/** Fails the job, unless the error is worth another try. Then it is thrown again. */
export async function failUnlessTransient(
  parts: WorkerParts,
  seen: JobRecord,
  error: unknown,
): Promise<void> {
  if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
  const { code, message } = (seen.stage && (await parts.placeError?.(seen, error))) ?? error;
  await fail(parts, seen, { code, detail: message }, isStill(seen));
}
