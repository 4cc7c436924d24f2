import { identifier } from '../../lib/base/quote.ts';
import type { JobState } from '../../lib/lake/jobs/job-state.ts';
import { ApiError, ask, send, type Sending, withQuery } from './client.ts';
import { readResult, type Result, type Versions } from './result.ts';

const JOB_POLL_MS = 700;

export function quoted(table: string): string {
  return table.split('.').map(identifier).join('.');
}

interface Querying extends Sending {
  limit?: number;
  /** Those of an earlier result, to read the same data again. */
  versions?: Versions;
}

/** The server refuses any statement here that writes. */
export function sendQuery(sql: string, { limit, versions = {}, ...sending }: Querying): Promise<Response> {
  return send(withQuery('/v1/query', { limit }), { ...sending, method: 'POST', json: { sql, versions } });
}

export async function runQuery(sql: string, maxRows: number, querying: Querying): Promise<Result> {
  return readResult(await sendQuery(sql, { ...querying, limit: maxRows + 1 }), maxRows);
}

/** How a job ended, as opposed to a failure to ask about it. */
class JobError extends ApiError {}

/** False where a write that ended in this error may have been applied. `mayHaveStarted` is by an earlier request. */
export function isOutcomeKnown(error: unknown, mayHaveStarted: boolean): boolean {
  if (error instanceof JobError) return !['commit_unknown', 'job_failed'].includes(error.code);
  const status = error instanceof ApiError ? error.status : undefined;
  // A request that was not let in says nothing of those before it.
  if (status === 401 || status === 403) return !mayHaveStarted;
  return status !== undefined && status < 500;
}

/** `randomUUID` is missing from a page that came over plain HTTP. */
export function newIdempotencyKey(): string {
  return `console-${crypto.getRandomValues(new Uint32Array(4)).join('-')}`;
}

/** Runs any statements, and follows them if they go on as a job. A repeat with the same key applies nothing twice. */
export async function runStatement(
  sql: string,
  idempotencyKey: string,
  maxRows = 1000,
  onJob?: (job: JobState) => void,
): Promise<Result> {
  const response = await send('/v1/sql', { method: 'POST', json: { sql }, idempotencyKey });
  if (response.status !== 202) return readResult(response, maxRows);
  let job = (await response.json()) as JobState;
  while (job.status === 'running') {
    onJob?.(job);
    await new Promise((resolve) => setTimeout(resolve, JOB_POLL_MS));
    job = await ask<JobState>(`/v1/jobs/${job.id}`);
  }
  if (job.status === 'succeeded') return readResult(await send(`/v1/jobs/${job.id}/rows`), maxRows);
  const { code = 'cancelled', detail = 'The job was cancelled. What it had committed stays.' } =
    job.error ?? {};
  throw new JobError(code, detail);
}
