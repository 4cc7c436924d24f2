// Turns an error into an HTTP status and an application/problem+json body.
import { STATUS_CODES } from 'node:http';
import { type ErrorKind, SiltError, unlessFull } from '../base/errors.ts';
import { PartlyCommitted } from '../lake/jobs/partly-committed.ts';

const STATUS: Record<ErrorKind, number> = {
  invalid: 400,
  denied: 403,
  missing: 404,
  conflict: 409,
  limit: 413,
  rejected: 422,
  damaged: 500,
  transient: 503,
};

function statusOf(error: SiltError, hasKey: boolean): number {
  if (error.code === 'unauthorized') return 401;
  // Clients and proxies repeat a 5xx by themselves, which without a key could write the same rows twice.
  const mayHaveWritten = error.code === 'commit_unknown' || error instanceof PartlyCommitted;
  return mayHaveWritten && !hasKey ? STATUS.conflict : STATUS[error.kind];
}

/**
 * An error as RFC 9457 has it. Nothing of an unforeseen one is shown to the caller.
 * `request` shows whether the caller sent an idempotency key, and so can safely repeat it.
 */
export function problem(cause: unknown, request?: Request): Response {
  const error = unlessFull('the scratch folder', cause);
  const known = error instanceof SiltError ? error : undefined;
  const status = known ? statusOf(known, request?.headers.has('idempotency-key') ?? false) : 500;
  const body = {
    type: 'about:blank',
    title: STATUS_CODES[status],
    status,
    code: known?.code ?? 'internal_error',
    detail: known?.message ?? "Something unforeseen went wrong. The server's log has the cause.",
  };
  const headers = new Headers({ 'content-type': 'application/problem+json' });
  if (status === 401) headers.set('www-authenticate', 'Bearer');
  if (status === 503) headers.set('retry-after', '1');
  return new Response(JSON.stringify(body), { status, headers });
}
