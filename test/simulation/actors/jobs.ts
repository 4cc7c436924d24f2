// Scripts that run as stored jobs, a step at a time on any machine, and are often cancelled.
import { hasCode } from '../../../lib/base/errors.ts';
import type { JobRun } from '../../../lib/jobs/records.ts';
import type { JobState } from '../../../lib/lake/jobs/job-state.ts';
import type { Attempt } from '../checker.ts';
import { Violation } from '../history.ts';
import { MINUTE, SECOND } from '../scheduler.ts';
import type { World } from '../world.ts';
import { insist } from './calls.ts';
import { deletion, updating } from './writers.ts';

/** What the state machine does on AWS. */
export async function driveJob(world: World, job: JobRun): Promise<void> {
  for (;;) {
    const { status, stage, tasks } = await insist(world, `step of ${job.id}`, (lake) =>
      lake.jobs.worker.step(job),
    );
    if (status === 'ended') return;
    await Promise.all(
      tasks.map((task) =>
        insist(world, `task ${task} of ${job.id}`, (lake) =>
          lake.jobs.worker.runTask({ ...job, stage, task }),
        ),
      ),
    );
  }
}

function judge({ checker, scheduler }: World, { status, error }: JobState, statements: Attempt[]): void {
  scheduler.count(`job ${status}`);
  if (status === 'succeeded') for (const statement of statements) checker.finished(statement);
  else if (status === 'cancelled')
    for (const statement of statements) statement.isRefused ||= statement.committed === undefined;
  // A machine that freezes for days in a step leaves its job to be given up, and minutes outlast a time limit.
  else if (
    !['job_failed', 'commit_timeout'].includes(error?.code ?? '') &&
    !error?.detail.includes('time limit')
  )
    throw new Violation(`A call failed for no good reason: a job ended with ${JSON.stringify(error)}.`);
}

export async function scriptJob(world: World): Promise<void> {
  const { checker, random, scheduler } = world;
  const userName = `job${world.serial()}`;
  const since = checker.history().newest.number;
  const parts = Object.entries({ UPDATE: updating(world), DELETE: deletion(world) });
  const statements = parts.map(([operation, { apply }]): Attempt => {
    const name = `${userName} ${operation}`;
    return { name, write: { name, apply, since } };
  });
  for (const statement of statements) checker.attempts.set(statement.name, statement);
  const script = parts.map(([, { what }]) => what).join('; ');
  const started = await insist(world, `${userName} ${script}`, (lake) =>
    lake.jobs.sql('json', script, { userName, idempotencyKey: userName }),
  );
  if (!('job' in started)) throw new Violation(`A call failed for no good reason: ${userName} is no job.`);
  let job: JobState | undefined = started.job;
  const { id } = job;
  // A purge deletes the records of the jobs that have ended.
  const unlessPurged = (error: unknown): undefined => {
    if (!hasCode(error, 'not_found') || checker.purges.size === 0) throw error;
  };
  if (random.chance(0.7)) {
    await scheduler.sleep(random.scale(50, 3 * SECOND));
    job = await insist(world, `cancel ${id}`, (lake) => lake.jobs.cancel(id).catch(unlessPurged));
  }
  for (let waitMs = SECOND; job?.status === 'running'; waitMs = Math.min(4 * waitMs, 600 * MINUTE)) {
    await scheduler.sleep(waitMs);
    job = await insist(world, `ask for ${id}`, (lake) => lake.jobs.get(id).catch(unlessPurged));
  }
  if (job) judge(world, job, statements);
}
