// Sends one request to the API: with credentials, again where that is safe, and on to a large result.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../lib/base/errors.ts';
import { aborted, errorOf, RequestError } from './errors.ts';
import {
  type AwsCredentials,
  type AwsSigning,
  defaultCredentials,
  gatewayRegion,
  signRequest,
} from './signing.ts';

const FIRST_PAUSE_MS = 100;
const MAX_PAUSE_MS = 5000;
/** A request can hold its connection for five minutes, and a dead server for 30 s more. */
const MAX_BUSY_MS = 330_000;

export interface ClientOptions {
  /** Where the API is: what `silt start` prints, or a stack's `ApiUrl` output. */
  url: string;
  /** A user's token, or the server's. */
  token?: string;
  /** Requests to an API Gateway address are signed without this. Give `region` for a domain of your own. */
  aws?: { region?: string; credentials?: AwsCredentials | (() => Promise<AwsCredentials>) };
  /** How often a request is tried; 5 by default. */
  maxAttempts?: number;
  fetch?: (url: URL, init: RequestInit) => Promise<Response>;
}

export interface ApiRequest {
  method: 'GET' | 'POST' | 'PUT';
  path: string;
  query?: Record<string, string | number | undefined>;
  headers?: Record<string, string>;
  body?: Blob | string;
  idempotencyKey?: string;
  signal?: AbortSignal;
  /** The request goes here instead. Such a URL is its own proof, and gets no credentials. */
  signedUrl?: string;
  /** Says whether to send it again after this error. By default, `isPassing` does. */
  mayRepeat?(error: RequestError): boolean;
  /** This sees each of the API's own answers, also an error or a redirect. */
  onAnswer?(response: Response): void;
}

/** Whether the same request may well succeed later. */
export function isPassing({ code, status }: RequestError): boolean {
  if (code !== 'unreachable') return status === 503;
  return status === undefined || status === 429 || status >= 500;
}

function signingFor(url: URL, { token, aws }: ClientOptions): AwsSigning | undefined {
  if (token !== undefined && aws) throw new RequestError('invalid_argument', 'Give token or aws, not both.');
  const region = aws?.region ?? gatewayRegion(url);
  if (aws && region === undefined)
    throw new RequestError('invalid_argument', `${url.host} names no region. Give aws.region.`);
  if (token !== undefined || region === undefined) return undefined;
  const given = aws?.credentials ?? defaultCredentials();
  const credentials = async (): Promise<AwsCredentials> => (typeof given === 'function' ? given() : given);
  return {
    region,
    credentials: () =>
      credentials().catch((cause: unknown) => {
        throw new RequestError('unauthorized', `There are no AWS credentials: ${messageOf(cause)}`, {
          cause,
        });
      }),
  };
}

/** Waits, or stops early when `signal` is set off. */
export function pause(durationMs: number, signal?: AbortSignal): Promise<void> {
  return sleep(durationMs, undefined, { signal }).catch(() => undefined);
}

/** A random share of a time that doubles with each attempt, so that clients do not come back together. */
export function backoffMs(attempt: number): number {
  return Math.random() * Math.min(MAX_PAUSE_MS, FIRST_PAUSE_MS * 2 ** attempt);
}

export class Transport {
  readonly #base: URL;
  readonly #token: string | undefined;
  readonly #signing: AwsSigning | undefined;
  readonly #maxAttempts: number;
  readonly #fetch: NonNullable<ClientOptions['fetch']>;

  constructor(options: ClientOptions) {
    const { url, token, maxAttempts = 5 } = options;
    if (!/^https?:\/\/[^@]*$/.test(url) || !URL.canParse(url))
      throw new RequestError('invalid_argument', 'url must be like http://127.0.0.1:4800, with no password.');
    // An empty token must not pass for none, which a local server takes for its owner.
    if (token !== undefined && !/^[!-~]([ -~]*[!-~])?$/.test(token))
      throw new RequestError('invalid_argument', 'The token is empty, or has a character that no token has.');
    if (!Number.isInteger(maxAttempts) || maxAttempts < 1)
      throw new RequestError('invalid_argument', 'maxAttempts must be a whole number of 1 or more.');
    this.#base = new URL(url);
    this.#token = token;
    this.#signing = signingFor(this.#base, options);
    this.#maxAttempts = maxAttempts;
    this.#fetch = options.fetch ?? ((to, init) => fetch(to, init));
  }

  /** `read` is part of the attempt, so an answer that breaks off in it is asked for again. */
  async send<T>(request: ApiRequest, read: (response: Response) => T | Promise<T>): Promise<T> {
    const { signal, idempotencyKey, mayRepeat = isPassing } = request;
    if (idempotencyKey !== undefined && !/^[!-~]([ -~]{0,253}[!-~])?$/.test(idempotencyKey))
      throw new RequestError('invalid_argument', 'An idempotency key has 1 to 255 ASCII characters.');
    if (signal?.aborted) throw aborted(signal, false);
    const busyUntilMs = Date.now() + MAX_BUSY_MS;
    for (let attempt = 1; ; attempt++) {
      let retryAfterMs = 0;
      try {
        if (signal?.aborted) throw signal.reason;
        const response = await this.#exchange(request);
        if (response.ok) return await read(response);
        retryAfterMs = Math.min(MAX_PAUSE_MS, Number(response.headers.get('retry-after')) * 1000 || 0);
        throw await errorOf(response, this.#base.host);
      } catch (cause) {
        const error = this.failure(cause, request);
        const hasTime =
          error.code === 'connection_busy' ? Date.now() < busyUntilMs : attempt < this.#maxAttempts;
        if (signal?.aborted || !hasTime || !mayRepeat(error)) throw error;
      }
      await pause(retryAfterMs + backoffMs(attempt), signal);
    }
  }

  json<T>(request: ApiRequest): Promise<T> {
    return this.send(request, (response) => response.json() as Promise<T>);
  }

  /** Gives whatever went wrong with a request, or with reading its answer, as the error that callers see. */
  failure(
    cause: unknown,
    { signal, idempotencyKey }: Pick<ApiRequest, 'signal' | 'idempotencyKey'>,
  ): RequestError {
    const reason = messageOf((cause as Error | undefined)?.cause ?? cause);
    let error: RequestError;
    if (signal?.aborted) error = aborted(signal, idempotencyKey !== undefined);
    else if (cause instanceof RequestError) error = cause;
    else
      error = new RequestError('unreachable', `No answer came from ${this.#base.host} (${reason}).`, {
        cause,
      });
    error.idempotencyKey = idempotencyKey;
    return error;
  }

  async #exchange(request: ApiRequest): Promise<Response> {
    const { method, body, signal, signedUrl } = request;
    const { url, headers } = signedUrl
      ? { url: new URL(signedUrl), headers: undefined }
      : await this.#addressed(request);
    // Under any other setting, fetch would keep a copy of a whole upload in memory.
    const redirects = method === 'PUT' ? ({ redirect: 'error', window: null } as const) : {};
    const response = await this.#fetch(url, {
      method,
      headers,
      body,
      signal,
      redirect: 'manual',
      ...redirects,
    });
    request.onAnswer?.(response);
    const location = response.status === 303 && response.headers.get('location');
    if (!location) return response;
    await response.body?.cancel();
    return this.#fetch(new URL(location, url), { signal });
  }

  async #addressed(request: ApiRequest): Promise<{ url: URL; headers: Headers }> {
    const { method, path, query = {}, body, idempotencyKey } = request;
    if (!path.startsWith('/v1/')) throw new RequestError('invalid_argument', 'A path starts with /v1/.');
    const url = new URL(this.#base.origin + this.#base.pathname.replace(/\/+$/, '') + path);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const headers = new Headers(request.headers);
    if (idempotencyKey !== undefined) headers.set('idempotency-key', idempotencyKey);
    if (this.#token !== undefined) headers.set('authorization', `Bearer ${this.#token}`);
    if (!this.#signing) return { url, headers };
    return signRequest(this.#signing, url, {
      method,
      headers,
      body: body instanceof Blob ? await body.arrayBuffer() : body,
    });
  }
}
