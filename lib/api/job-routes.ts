import { stringify } from 'lossless-json';
import * as z from 'zod';
import { SiltError } from '../base/errors.ts';
import { JOB_STATUSES } from '../jobs/records.ts';
import type { JobState } from '../lake/jobs/job-state.ts';
import { NO_QUERY } from './fields.ts';
import { type HttpRoute, route } from './route.ts';

export const JOB = z.object({
  id: z.string(),
  summary: z.string(),
  schedule: z.string().optional().describe('The schedule that it is a run of.'),
  status: z.enum(JOB_STATUSES),
  isCancelling: z.boolean().optional().describe('It was asked to stop, and has not yet.'),
  isDismissed: z.boolean().optional().describe('It has failed, and is no longer in the status.'),
  createdAt: z.string(),
  updatedAt: z.string(),
  userName: z.string().optional(),
  progress: z.object({ done: z.int(), total: z.int() }).optional().describe('The tasks under way.'),
  result: z.unknown().optional().describe('For SQL, its rows, if they are JSON of up to 1 MiB.'),
  committed: z
    .array(z.object({ table: z.string(), version: z.int() }))
    .optional()
    .describe('For a cancelled job, the last version that it committed to each table.'),
  error: z.object({ code: z.string(), detail: z.string() }).optional(),
});

export function jobResponse(job: JobState, status: 200 | 202): Response {
  const headers = new Headers({ 'content-type': 'application/json' });
  if (status === 202) headers.set('location', `/v1/jobs/${job.id}`);
  if (job.status === 'running') headers.set('retry-after', '1');
  return new Response(stringify(job), { status, headers });
}

export const JOB_ROUTES: HttpRoute[] = [
  route({
    method: 'get',
    path: '/v1/jobs',
    id: 'listJobs',
    right: 'user',
    summary: "The last week's jobs, oldest first and without their results",
    query: NO_QUERY,
    answer: z.object({ jobs: z.array(JOB) }),
    handle: async ({ lake }) => Response.json({ jobs: await lake.jobs.list() }),
  }),
  route({
    method: 'post',
    path: '/v1/jobs/{id}/cancel',
    id: 'cancelJob',
    right: 'user',
    summary: 'Stops a running job, or dismisses a failed one',
    query: NO_QUERY,
    answer: JOB,
    writes: true,
    handle: async ({ lake, context }) =>
      jobResponse(await lake.jobs.cancel(context.req.param('id') ?? ''), 200),
  }),
  route({
    method: 'post',
    path: '/v1/jobs/{id}/dismiss',
    id: 'dismissJob',
    right: 'user',
    summary: "Takes a job's failure out of the status, and refuses a job that is running",
    query: NO_QUERY,
    answer: JOB,
    writes: true,
    handle: async ({ lake, context }) =>
      jobResponse(await lake.jobs.dismiss(context.req.param('id') ?? ''), 200),
  }),
  route({
    method: 'get',
    path: '/v1/jobs/{id}',
    id: 'getJob',
    right: 'user',
    summary: "A job's progress, and its result or error",
    query: NO_QUERY,
    answer: JOB,
    handle: async ({ lake, context }) => jobResponse(await lake.jobs.get(context.req.param('id') ?? ''), 200),
  }),
  route({
    method: 'get',
    path: '/v1/jobs/{id}/rows',
    id: 'readJobRows',
    right: 'user',
    summary: "The rows that a job's SQL ended with, in the format that its request accepted",
    query: NO_QUERY,
    answer: 'rows',
    async handle({ lake, context, send }) {
      const rows = await lake.jobs.rowsOf(context.req.param('id') ?? '');
      if (rows.format !== 'cells') return send(rows, rows.format);
      await rows.discard();
      throw new SiltError('not_found', 'These rows were made for a terminal. Run the SQL with --format.');
    },
  }),
];
