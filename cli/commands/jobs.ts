import type { Command } from 'commander';
import { SiltError } from '../../lib/base/errors.ts';
import type { JobState } from '../../lib/lake/jobs/job-state.ts';
import { type Context, withExamples, withLake, withOutputOptions } from '../context.ts';
import { type OutputOptions, printResult } from '../output.ts';
import { withProgress } from '../progress.ts';
import { say } from '../terminal.ts';

interface JobsOptions extends OutputOptions {
  wait?: boolean;
  cancel?: boolean;
  dismiss?: boolean;
}

const COLUMNS = {
  id: 'string',
  summary: 'string',
  status: 'string',
  tasks: 'string',
  updatedAt: 'timestamp',
  error: 'string',
  committed: 'string',
} as const;

function watch({ lake, signal }: Context, { id, summary }: JobState): Promise<JobState> {
  return withProgress(summary, (onProgress) => lake.jobs.wait(id, { signal, onProgress }));
}

function commitsOf({ committed = [] }: JobState): string | undefined {
  return committed.map(({ table, version }) => `version ${version} of ${table}`).join(', ') || undefined;
}

/** Cancels a job, and waits until it has ended one way or another. */
async function stop({ lake }: Context, id: string): Promise<JobState> {
  const job = await lake.jobs.cancel(id);
  if (job.status !== 'running') return job;
  say('Waiting for the job to stop. A PURGE that has committed runs to its end first.');
  return lake.jobs.wait(id);
}

/** Follows a job that this command started, until it has succeeded. Ctrl-C cancels it. */
export async function seeThrough(context: Context, started: JobState): Promise<JobState> {
  say(`Job ${started.id}`);
  const watched = await watch(context, started);
  const job = watched.status === 'running' ? await stop(context, started.id) : watched;
  if (job.status === 'succeeded') return job;
  if (job.error) throw new SiltError('job_failed', job.error.detail);
  const commits = commitsOf(job);
  throw new SiltError(
    'cancelled',
    `The job was cancelled${commits ? `, after it had committed ${commits}` : ' before it changed a table'}.`,
  );
}

export function addJobsCommand(program: Command): void {
  const command = program
    .command('jobs')
    .description("list the last week's jobs, or follow or stop one")
    .argument('[id]', 'only this job')
    .option('--wait', 'draw its progress until it ends; exit 1 unless it succeeds')
    .option('--cancel', 'stop it')
    .option('--dismiss', 'take its failure out of silt status');
  withExamples(withOutputOptions(command), 'silt jobs', 'silt jobs ID --wait');
  command.action((id: string | undefined, options: JobsOptions) => {
    const { wait, cancel, dismiss } = options;
    if (id === undefined && (wait || cancel || dismiss)) command.error("error: give the job's id");
    return withLake(command, async (context) => {
      const { jobs } = context.lake;
      let job = id === undefined ? undefined : await jobs.get(id);
      if (job && dismiss) job = await jobs.dismiss(job.id);
      if (job && cancel) job = await stop(context, job.id);
      if (cancel && job?.status === 'succeeded') say('It was too late to cancel: the job has succeeded.');
      if (job && wait) job = await watch(context, job);
      const rows = (job ? [job] : await jobs.list()).map(({ progress, error, result: _, ...state }) => ({
        ...state,
        tasks: progress && `${progress.done}/${progress.total}`,
        error: error?.detail,
        committed: commitsOf(state),
      }));
      await printResult((format) => context.lake.listAs(format, { columns: COLUMNS, rows }), options);
      if (wait && job?.status !== 'succeeded') process.exitCode = 1;
    });
  });
}
