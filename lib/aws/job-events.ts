// What the state machine of infra/functions/job-states.ts asks of the maintain function.
import { compareText } from '../base/collections.ts';
import type { Runtime } from '../base/runtime.ts';
import type { JobRun } from '../jobs/records.ts';
import type { LakeJobs } from '../lake/jobs/lake-jobs.ts';

/** Even with names of the greatest length, a page fits in Step Functions' 256 KiB. */
const TABLES_PER_PAGE = 250;

/** A Catch in the state machine passes this on. */
interface Failure {
  Error?: string;
  Cause?: string;
}

export type JobEvent =
  | { action: 'tables'; after: string }
  | { action: 'open'; table: string; run: string }
  | { action: 'wake'; schedule: string; at: string }
  | { action: 'step'; job: JobRun }
  | { action: 'task'; job: JobRun; stage: string; task: number }
  | { action: 'fail'; job: JobRun; failure: Failure };

/** The cause is the function's error as JSON, if the function was reached. */
function detailOf({ Error: name = 'Error', Cause: cause = '' }: Failure): string {
  let message = cause;
  try {
    message = (JSON.parse(cause) as { errorMessage?: string }).errorMessage ?? cause;
  } catch {
    // It is plain text.
  }
  if (name === 'SiltError') return `It was tried four times. ${message}`;
  return `It failed four times (${name}: ${message.slice(0, 500)}). Read the maintain function's log; if memory ran out, raise memorySize.`;
}

export async function jobEvent(jobs: LakeJobs, runtime: Runtime, event: JobEvent): Promise<unknown> {
  switch (event.action) {
    case 'tables': {
      if (event.after === '') await jobs.expire();
      const rest = (await jobs.maintainedTables()).filter((name) => name > event.after).toSorted(compareText);
      const tables = rest.slice(0, TABLES_PER_PAGE);
      return { tables, run: runtime.uuid(), next: rest.length > tables.length ? tables.at(-1) : '' };
    }
    case 'open':
      return jobs.openMaintenance(event.table, event.run);
    case 'wake':
      return jobs.scheduler.wake(event.schedule, Date.parse(event.at));
    case 'step':
      return jobs.worker.step(event.job);
    case 'task':
      return jobs.worker.runTask({ ...event.job, stage: event.stage, task: event.task });
    case 'fail':
      return jobs.worker.fail(event.job, { code: 'job_failed', detail: detailOf(event.failure) });
  }
}
