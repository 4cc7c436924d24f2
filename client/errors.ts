// What a failed call throws, and how an answer becomes that.
import { type ErrorCode, SiltError } from '../lib/base/errors.ts';

/** The API's codes, and `unreachable` for a request that got no answer from the lake. */
export type RequestErrorCode = ErrorCode | 'internal_error' | 'unreachable';

/** `code` is stable, and `message` is for people. */
export class RequestError extends Error {
  override readonly name = 'RequestError';
  readonly code: RequestErrorCode;
  /** The HTTP status, if there was an answer. */
  readonly status: number | undefined;
  /** The key that a write was sent with. Sending the write again with this key commits nothing twice. */
  idempotencyKey: string | undefined;

  constructor(code: RequestErrorCode, message: string, options: ErrorOptions & { status?: number } = {}) {
    super(message, options);
    this.code = code;
    this.status = options.status;
  }
}

export function isProblem(response: Response): boolean {
  return response.headers.get('content-type')?.startsWith('application/problem+json') ?? false;
}

/** The gateway and S3 word their own refusals, not as problem+json. */
export async function refusal(response: Response, speaker = 'AWS'): Promise<SiltError> {
  const text = await response.text();
  const said =
    /"message" ?: ?"([^"]*)"|<Message>([^<]*)</i.exec(text)?.slice(1).join('') ?? response.statusText;
  const answer = `${speaker} answered ${response.status} (${said}).`;
  if (response.status === 401) return new SiltError('unauthorized', `${answer} Check your credentials.`);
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

export async function errorOf(response: Response, host: string): Promise<RequestError> {
  const { status } = response;
  if (isProblem(response)) {
    const { code, detail } = (await response.json()) as { code: RequestErrorCode; detail: string };
    return new RequestError(code, detail, { status });
  }
  const { code, message } = await refusal(response, host);
  return new RequestError(code === 'storage_failed' ? 'unreachable' : code, message, { status });
}

export function aborted(signal: AbortSignal, mayWrite: boolean): RequestError {
  const message = mayWrite
    ? 'Cancelled. The write may commit all the same; repeat it with its idempotency key to be sure that it does.'
    : 'Cancelled.';
  return new RequestError('cancelled', message, { cause: signal.reason });
}
