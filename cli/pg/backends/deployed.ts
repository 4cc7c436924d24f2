// Runs statements through a deployed lake's API. Results come as Parquet, which a DuckDB in this process reads.
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { cancelled, type ErrorCode, hasCode, messageOf, SiltError } from '../../../lib/base/errors.ts';
import { fileListLiteral } from '../../../lib/base/quote.ts';
import { DEFAULT_SCHEMA } from '../../../lib/catalog/names.ts';
import type { Engine } from '../../../lib/engine/engine.ts';
import type { TransactionStatus } from '../../../lib/sql/connection/connection-state.ts';
import type { Rows } from '../values/rows.ts';
import { spool } from '../values/spool.ts';
import { type Backend, type BackendCall, isSamePassword, type SignIn } from './backend.ts';

/** Sends a request to the API as one identity, and follows a redirect to a large result. */
export type CallApi = (path: string, init: RequestInit) => Response | Promise<Response>;

interface Job {
  id: string;
  status: string;
  error?: { code: ErrorCode; detail: string };
}

const PAUSE_MS = 500;
const MAX_RETRIES = 3;
/** The gateway gives up on a request after 30 s, while its function may go on for this long. */
const BUSY_MS = 330_000;

class DeployedBackend implements Backend {
  status: TransactionStatus = 'idle';
  schema = DEFAULT_SCHEMA;
  /** Each check is a request, and a client may fetch a few rows at a time. */
  readonly recheckMs = 5000;
  readonly #callApi: CallApi;
  readonly #engine: Engine;
  /** It is opened by the first statement that needs it, since a plain query is quicker without. */
  #connection: string | undefined;

  constructor(callApi: CallApi, engine: Engine) {
    this.#callApi = callApi;
    this.#engine = engine;
  }

  /** The server's own password does not change, and IAM checks each request. */
  assertSignedIn(): Promise<void> {
    return Promise.resolve();
  }

  async run(sql: string, call: BackendCall = {}): Promise<Rows> {
    const { params, signal, writes, isDescribed, changesConnection, isApart } = call;
    if (writes || changesConnection)
      this.#connection ??= (await this.#json<{ id: string }>('POST', '/v1/connections')).id;
    const connection = isApart ? undefined : this.#connection;
    // On a connection the request is left to end, since its answer tells what became of the statement.
    const cancel = (): void =>
      void this.#json('POST', `/v1/connections/${connection}/cancel`).catch(() => undefined);
    if (connection) signal?.addEventListener('abort', cancel);
    const answer = await this.#request(writes ? '/v1/sql' : `/v1/query${isDescribed ? '?limit=0' : ''}`, {
      method: 'POST',
      headers: {
        accept: 'application/vnd.apache.parquet',
        'content-type': 'application/json',
        'idempotency-key': randomUUID(),
      },
      body: JSON.stringify({ sql, params, connection }),
      signal: connection ? undefined : signal,
    }).finally(() => signal?.removeEventListener('abort', cancel));
    const { body } =
      answer.status === 202 ? await this.#rowsOfJob((await answer.json()) as Job, signal) : answer;
    // A write has gone through by now, so it must not seem to have been cancelled.
    return this.#engine.withSession(writes ? undefined : signal, async (session) => {
      const file = fileListLiteral([await session.newFile(body ?? '')]);
      return spool(session, await session.relation(`FROM read_parquet(${file})`));
    });
  }

  async reset(): Promise<void> {
    const connection = this.#connection;
    [this.#connection, this.status, this.schema] = [undefined, 'idle', DEFAULT_SCHEMA];
    // One that cannot be closed, as under grantRead, expires by itself.
    if (connection) await this.#json('POST', `/v1/connections/${connection}/close`).catch(() => undefined);
  }

  async #rowsOfJob(started: Job, signal: AbortSignal | undefined): Promise<Response> {
    const path = `/v1/jobs/${started.id}`;
    let job = started;
    while (job.status === 'running') {
      await setTimeout(PAUSE_MS);
      job = await (signal?.aborted
        ? this.#json<Job>('POST', `${path}/cancel`)
        : this.#json<Job>('GET', path));
    }
    if (job.status === 'cancelled') throw cancelled();
    if (job.error) throw new SiltError(job.error.code, job.error.detail);
    return this.#request(`${path}/rows`, {});
  }

  async #json<T>(method: string, path: string): Promise<T> {
    return (await (await this.#request(path, { method })).json()) as T;
  }

  /** Repeats a request whose answer was lost. Its idempotency key keeps a write from happening twice. */
  async #request(path: string, init: RequestInit): Promise<Response> {
    const startMs = Date.now();
    for (let retries = 0; ; await setTimeout(PAUSE_MS)) {
      try {
        return await this.#once(path, init);
      } catch (cause) {
        if (init.signal?.aborted) throw cancelled();
        const isBusy = hasCode(cause, 'connection_busy');
        if (!isBusy && !hasCode(cause, 'storage_failed')) throw cause;
        if (isBusy ? Date.now() - startMs < BUSY_MS : retries++ < MAX_RETRIES) continue;
        if (path !== '/v1/sql') throw cause;
        throw new SiltError(
          'commit_unknown',
          `It is not known whether the statement went through. ${messageOf(cause)}`,
        );
      }
    }
  }

  async #once(path: string, init: RequestInit): Promise<Response> {
    const response = await this.#callApi(path, init);
    const [status, schema] = [response.headers.get('silt-transaction'), response.headers.get('silt-schema')];
    if (status && schema)
      [this.status, this.schema] = [status as TransactionStatus, decodeURIComponent(schema)];
    if (response.ok) return response;
    const { code, detail } = (await response.json()) as {
      code: ErrorCode | 'internal_error';
      detail: string;
    };
    throw new SiltError(code === 'internal_error' ? 'engine_failed' : code, detail);
  }
}

export function deployedSignIn(callApi: CallApi, engine: Engine, password: string): SignIn {
  return (given) =>
    Promise.resolve(isSamePassword(given, password) ? new DeployedBackend(callApi, engine) : undefined);
}
