// Every request goes to the page's own origin.
const TOKEN_KEY = 'silt.token';
export const USER_TOKEN_PREFIX = 'siltu_';

export class ApiError extends Error {
  readonly code: string;
  /** Absent where it is not the answer to a request. */
  readonly status: number | undefined;

  constructor(code: string, message: string, status?: number) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

export function isCode(error: unknown, code: string): boolean {
  return error instanceof ApiError && error.code === code;
}

export function hasToken(): boolean {
  return storedToken() !== null;
}

export function forgetToken(): void {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN_KEY);
}

/** It lasts as long as the tab. */
export function setToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/** The token that `silt console` prints ends with that command, so other tabs may have it too. A user's does not end. */
export function takeTokenFromAddress(): void {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (token === undefined) return;
  forgetToken();
  (token.startsWith(USER_TOKEN_PREFIX) ? sessionStorage : localStorage).setItem(TOKEN_KEY, token);
  history.replaceState(null, '', location.pathname + location.search);
}

function storedToken(): string | null {
  return sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);
}

function authorization(token = storedToken()): Record<string, string> {
  return token ? { authorization: `Bearer ${token}` } : {};
}

function unreachable(): ApiError {
  return new ApiError('unreachable', 'The server does not answer. Is silt still running?');
}

function refusal(status: number, body: string): ApiError {
  try {
    const { code, detail } = JSON.parse(body) as { code?: string; detail?: string };
    if (code && detail) return new ApiError(code, detail, status);
  } catch {
    // Something in front of the server answered.
  }
  return new ApiError('internal_error', `The server answered with status ${status}.`);
}

type Query = Record<string, string | number | undefined>;

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const pairs = given.map(([name, value = '']) => `${name}=${encodeURIComponent(value)}`);
  return pairs.length > 0 ? `${path}?${pairs.join('&')}` : path;
}

export function tablePath(table: string, rest = '', query: Query = {}): string {
  return withQuery(`/v1/tables/${encodeURIComponent(table)}${rest}`, query);
}

export interface Sending {
  method?: 'POST';
  json?: object;
  /** A file's bytes, in the place of JSON. */
  content?: Blob;
  accept?: string;
  idempotencyKey?: string;
  signal?: AbortSignal;
  /** Sent in place of the stored one. */
  token?: string;
}

export async function send(
  path: string,
  { method, json, content, accept, idempotencyKey, signal, token }: Sending = {},
): Promise<Response> {
  const response = await fetch(path, {
    method,
    signal,
    body: content ?? (json && JSON.stringify(json)),
    headers: {
      accept: accept ?? 'application/json',
      ...(json && { 'content-type': 'application/json' }),
      ...(content && { 'content-type': 'application/octet-stream' }),
      ...(idempotencyKey && { 'idempotency-key': idempotencyKey }),
      ...authorization(token),
    },
  }).catch((error: unknown) => {
    throw signal?.aborted ? error : unreachable();
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

/** For what the lake says of itself. A table's rows go through `readResult`, which keeps every digit. */
export async function ask<T>(path: string, sending?: Sending): Promise<T> {
  return (await (await send(path, sending)).json()) as T;
}

export async function list<T>(path: string, sending?: Sending): Promise<T[]> {
  return (await ask<{ rows: T[] }>(path, sending)).rows;
}

/** `fetch` cannot tell how far an upload has come. */
export function put(path: string, file: File, onProgress: (fraction: number) => void): Promise<void> {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open('PUT', path);
    for (const [name, value] of Object.entries(authorization())) request.setRequestHeader(name, value);
    request.upload.addEventListener('progress', ({ loaded, total }) =>
      onProgress(total ? loaded / total : 1),
    );
    request.addEventListener('error', () => reject(unreachable()));
    request.addEventListener('load', () =>
      request.status === 200 ? resolve() : reject(refusal(request.status, request.responseText)),
    );
    request.send(file);
  });
}
