// A deployed lake's API on this machine. Whoever gets past the guard acts with the user's AWS credentials.
import { AwsV4Signer } from 'aws4fetch';
import type { Hono, MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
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

export interface Deployed {
  apiUrl: string;
  region: string;
  /** Asked for each request, since they expire. */
  credentials(): Promise<{ accessKeyId: string; secretAccessKey: string; sessionToken?: string }>;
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

/** The gateway and S3 word their own refusals, not as problem+json. */
async function refusal(response: Response): Promise<SiltError> {
  const text = await response.text();
  const said =
    /"message" ?: ?"([^"]*)"|<Message>([^<]*)</i.exec(text)?.slice(1).join('') ?? response.statusText;
  const answer = `AWS answered ${response.status} (${said}).`;
  if (response.status === 403)
    return new SiltError(
      'access_denied',
      `${answer} Your credentials have expired, or lack the lake's grantRead or grantWrite.`,
    );
  if (response.status === 404)
    return new SiltError('not_found', `${answer} /v1/openapi.json lists the routes.`);
  if (response.status === 413)
    return new SiltError('limit_exceeded', `${answer} Send a large file through /uploads.`);
  return new SiltError(
    'storage_failed',
    `${answer} A write may still go through, so look before you repeat it.`,
  );
}

async function relayed(response: Response): Promise<Response> {
  if (!response.ok && !response.headers.get('content-type')?.startsWith('application/problem+json'))
    throw await refusal(response);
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
  const { pathname, searchParams } = new URL(asked);
  // A signature spells a space %20, so the request must too.
  const query = searchParams.toString().replaceAll('+', '%20');
  const signed = await new AwsV4Signer({
    ...(await deployed.credentials()),
    ...init,
    url: `${deployed.apiUrl}${pathname}${query && `?${query}`}`,
    region: deployed.region,
    service: 'execute-api',
  }).sign();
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
