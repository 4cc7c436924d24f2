import * as z from 'zod';
import { type ErrorCode, SiltError } from '../base/errors.ts';
import { NO_QUERY } from './fields.ts';
import { JOB, jobResponse } from './job-routes.ts';
import { type HttpRoute, route } from './route.ts';
import type { PlanResult } from '../sql/definitions/apply.ts';

const FILES = z
  .record(z.string(), z.string())
  .describe('The text of each .sql file, by its path in the folder.');
const NOTES = z.array(z.string());

const DEFINITIONS = z.strictObject({
  files: FILES,
  name: z.string().min(1).optional().describe('The lake remembers the files by this. By default, `default`.'),
  variables: z.record(z.string(), z.string()).optional(),
  allowLoss: z.boolean().optional().describe('Lets an apply drop tables and columns.'),
});

const PLAN = z.object({
  changes: z.array(
    z.object({
      action: z.enum(['create', 'alter', 'rebuild', 'drop']),
      kind: z.string(),
      name: z.string(),
      detail: z.string().nullable(),
      loss: z.string().nullable().describe('What it loses, if anything.'),
      rows: z.int().nullable().describe('The size of the table that it rebuilds or takes from.'),
      bytes: z.int().nullable(),
      sourceBytes: z.int().nullable().describe('The size of the tables that a derived table is filled from.'),
      token: z.string().optional().describe('That of a user whom the apply made. It is shown only here.'),
    }),
  ),
  notes: NOTES,
});

export const DEFINITION_ROUTES: HttpRoute[] = [
  route({
    method: 'get',
    path: '/v1/definitions',
    id: 'dumpDefinitions',
    right: 'owner',
    summary: "The lake's definitions, as .sql files",
    query: NO_QUERY,
    answer: z.object({ files: FILES, notes: NOTES }),
    handle: async ({ lake, options }) => Response.json(await lake.definitions.dump(undefined, options)),
  }),
  route({
    method: 'post',
    path: '/v1/definitions/plan',
    id: 'planDefinitions',
    right: 'owner',
    summary: 'What would make the lake match these files',
    query: NO_QUERY,
    body: DEFINITIONS,
    answer: PLAN,
    handle: async ({ lake, body: { files, ...settings }, options }) =>
      Response.json(await lake.definitions.plan(files, { ...settings, ...options })),
  }),
  route({
    method: 'post',
    path: '/v1/definitions/apply',
    id: 'applyDefinitions',
    right: 'owner',
    summary: 'Makes the lake match these files',
    query: NO_QUERY,
    body: DEFINITIONS,
    answer: PLAN,
    accepted: JOB,
    writes: true,
    async handle({ lake, body: { files, name = 'default', ...settings }, options: { signal, userName } }) {
      const patience = AbortSignal.timeout(lake.limits.requestTimeMs);
      // A mistake in the files is the caller's to see, and must not become a failed job that raises an alarm.
      const options = { ...settings, name, signal, userName };
      const { changes } = await lake.definitions.check(files, options);
      if (changes.length === 0) return Response.json(await lake.definitions.apply(files, options));
      const { id } = await lake.jobs.apply({ files, name, ...settings }, userName);
      const job = await lake.jobs.wait(id, { signal: patience });
      if (job.error) throw new SiltError(job.error.code as ErrorCode, job.error.detail);
      if (job.status !== 'succeeded') return jobResponse(job, 202);
      return Response.json(await lake.definitions.withTokens(job.result as PlanResult));
    },
  }),
];
