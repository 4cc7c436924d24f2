// A deployed lake's API on this machine. Whoever gets past the guard acts with the user's AWS credentials.
import type { Hono, MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { isProblem, refusal } from '../../client/errors.ts';
import { type AwsSigning, signRequest } from '../../client/signing.ts';
import { bareApp } from '../../lib/api/bare-app.ts';
import { problem } from '../../lib/api/problem.ts';
import { messageOf, SiltError } from '../../lib/base/errors.ts';
import { formatBytes, limitExceeded, MIB } from '../../lib/base/limits.ts';

/** What the gateway takes. A signature covers the body, so it is held whole. */
const MAX_BODY_BYTES = 10 * MIB;
const REQUEST_HEADERS = ['accept', 'content-type', 'idempotency-key'];
const RESPONSE_HEADERS = [
  'content-type',
  'location',
  'retry-after',
  'silt-next-version',
  'silt-transaction',
  'silt-schema',
];

export interface Deployed extends AwsSigning {
  apiUrl: string;
}

function picked(headers: Headers, names: string[]): Headers {
  return new Headers([...headers].filter(([name]) => names.includes(name)));
}

function reach(url: string | URL, init: RequestInit): Promise<Response> {
  return fetch(url, init).catch((error: Error) => {
    if (init.signal?.aborted) throw new SiltError('cancelled', 'The caller hung up.');
    const failure = `${new URL(url).host} could not be reached (${messageOf(error.cause ?? error)}).`;
    throw new SiltError('storage_failed', failure, { cause: error });
  });
}

async function relayed(response: Response): Promise<Response> {
  if (!response.ok && !isProblem(response)) throw await refusal(response);
  return new Response(response.body, {
    status: response.status,
    headers: picked(response.headers, RESPONSE_HEADERS),
  });
}

async function callApi(
  deployed: Deployed,
  asked: string,
  init: { method: string; headers?: Headers; body?: ArrayBuffer; signal: AbortSignal },
): Promise<Response> {
  const { pathname, search } = new URL(asked);
  const signed = await signRequest(deployed, new URL(deployed.apiUrl + pathname + search), init);
  return reach(signed.url, { ...init, headers: signed.headers, redirect: 'manual' });
}

export function signingProxy(
  deployed: Deployed,
  guard: MiddlewareHandler,
  onError: (error: unknown) => void,
): Hono {
  const app = bareApp();
  app.use(guard);

  // The buckets allow no cross-origin requests, so uploads and downloads pass through this proxy.
  app.put('/v1/tables/:table/uploads', async ({ req }) => {
    const { body, signal } = req.raw;
    const length = req.header('content-length');
    if (length === undefined)
      throw new SiltError('invalid_argument', 'An upload to S3 needs a Content-Length.');
    const granted = await callApi(deployed, req.url, { method: 'POST', signal });
    if (!granted.ok) return relayed(granted);
    const { url, file } = (await granted.json()) as { url: string; file: string };
    const headers = { 'content-length': length };
    // With redirects allowed, fetch would keep a copy of the whole body in memory.
    const stored = await reach(url, {
      method: 'PUT',
      headers,
      body,
      duplex: 'half',
      redirect: 'error',
      window: null,
      signal,
    });
    if (!stored.ok) throw await refusal(stored);
    return Response.json({ file });
  });
  const limit = bodyLimit({
    maxSize: MAX_BODY_BYTES,
    onError: () =>
      problem(limitExceeded('The body', formatBytes(MAX_BODY_BYTES), 'Send a large file through /uploads.')),
  });
  app.on(['GET', 'POST'], '/v1/*', limit, async ({ req }) => {
    const { method, signal } = req.raw;
    const body = method === 'POST' ? await req.arrayBuffer() : undefined;
    const headers = picked(req.raw.headers, REQUEST_HEADERS);
    const answer = await callApi(deployed, req.url, { method: body ? 'POST' : 'GET', headers, body, signal });
    const location = answer.status === 303 && answer.headers.get('location');
    return relayed(location ? await reach(location, { signal }) : answer);
  });

  return app.onError((error) => {
    if (!(error instanceof SiltError)) onError(error);
    return problem(error);
  });
}
