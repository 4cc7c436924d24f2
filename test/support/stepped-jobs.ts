import { stringify } from 'lossless-json';
import { expect } from 'vitest';
import { hasCode } from '../../lib/base/errors.ts';
import type { JobRun } from '../../lib/jobs/records.ts';
import { testLake } from './lake.ts';

/** A lake whose stored jobs run only when the test says so, as under a state machine. */
export function steppedLake(setup: Parameters<typeof testLake>[0]) {
  const started: JobRun[] = [];
  const t = testLake({ ...setup, startJob: async ({ id, run }) => void started.push({ id, run }) });
  const { worker } = t.lake.jobs;
  /**
   * Runs the newest job to its end, with the first task of each round twice at once. `afterRound` hears each round's
   * number. The result has the job's last state, and how many tasks each round had.
   */
  async function finish(afterRound?: (round: number, id: string) => unknown) {
    const job = started.at(-1)!;
    const rounds: number[] = [];
    for (let steps = 0; ; steps++) {
      expect(steps).toBeLessThan(100);
      const { status, stage, tasks } = await worker.step(job);
      if (status === 'ended') return { job: JSON.parse(stringify(await t.lake.jobs.get(job.id))!), rounds };
      if (status !== 'tasks') continue;
      const run = (task: number) => worker.runTask({ ...job, stage, task });
      const runOrRetry = (task: number) =>
        run(task).catch((error: unknown) =>
          hasCode(error, 'storage_failed') ? run(task) : Promise.reject(error),
        );
      await Promise.all([tasks[0]!, ...tasks].map(runOrRetry));
      rounds.push(tasks.length);
      await afterRound?.(rounds.length, job.id);
    }
  }
  return { ...t, started, finish };
}
