import { identifier } from '../../lib/base/quote.ts';
import type { JobState } from '../../lib/lake/jobs/job-state.ts';
import { ApiError, ask, isCode, send, type Sending, withQuery } from './client.ts';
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

/** The server refuses any statement here that writes. A large query goes on as a job, which `signal` cancels. */
export async function sendQuery(
  sql: string,
  { limit, versions = {}, ...sending }: Querying,
): Promise<Response> {
  const response = await send(withQuery('/v1/query', { limit }), {
    ...sending,
    method: 'POST',
    json: { sql, versions },
  });
  if (response.status !== 202) return response;
  let job = (await response.json()) as JobState;
  while (job.status === 'running') {
    await new Promise((resolve) => setTimeout(resolve, JOB_POLL_MS));
    if (sending.signal?.aborted) await send(`/v1/jobs/${job.id}/cancel`, { method: 'POST' });
    job = await ask<JobState>(`/v1/jobs/${job.id}`, { signal: sending.signal });
  }
  if (job.status === 'succeeded') return send(`/v1/jobs/${job.id}/rows`, sending);
  throw new ApiError(job.error?.code ?? 'cancelled', job.error?.detail ?? 'The query was cancelled.');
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

interface Running {
  maxRows?: number;
  onJob?: (job: JobState) => void;
  /** Asks the server to stop. The call then fails with `cancelled`, unless its last commit came first. */
  stop?: AbortSignal;
}

/** Sends statements under a connection that serves only to stop them. Closing it works even before they arrive. */
async function sendStoppable(sql: string, idempotencyKey: string, stop: AbortSignal): Promise<Response> {
  const { id } = await ask<{ id: string }>('/v1/connections', { method: 'POST' });
  // If this fails, the statements go on to their end, and the connection expires.
  const close = (): void =>
    void send(`/v1/connections/${id}/close`, { method: 'POST' }).catch(() => undefined);
  stop.addEventListener('abort', close);
  try {
    if (stop.aborted) throw stopped();
    return await send('/v1/sql', { method: 'POST', json: { sql, stopWith: id }, idempotencyKey });
  } catch (error) {
    throw stop.aborted && isCode(error, 'connection_not_found') ? stopped() : error;
  } finally {
    stop.removeEventListener('abort', close);
    close();
  }
}

function stopped(): JobError {
  return new JobError('cancelled', 'It was cancelled. What it had committed stays.');
}

/** Runs any statements, and follows them if they go on as a job. A repeat with the same key applies nothing twice. */
export async function runStatement(
  sql: string,
  idempotencyKey: string,
  { maxRows = 1000, onJob, stop }: Running = {},
): Promise<Result> {
  const response = await (stop
    ? sendStoppable(sql, idempotencyKey, stop)
    : send('/v1/sql', { method: 'POST', json: { sql }, idempotencyKey }));
  if (response.status !== 202) return readResult(response, maxRows);
  let job = (await response.json()) as JobState;
  while (job.status === 'running') {
    onJob?.(job);
    await new Promise((resolve) => setTimeout(resolve, JOB_POLL_MS));
    job = await (stop?.aborted && !job.isCancelling
      ? ask<JobState>(`/v1/jobs/${job.id}/cancel`, { method: 'POST' })
      : ask<JobState>(`/v1/jobs/${job.id}`));
  }
  if (job.status === 'succeeded') return readResult(await send(`/v1/jobs/${job.id}/rows`), maxRows);
  throw job.error ? new JobError(job.error.code, job.error.detail) : stopped();
}
