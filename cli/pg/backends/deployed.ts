// Runs statements through a deployed lake's API. Results come as Parquet, which a DuckDB in this process reads.
import type { LakeClient } from '../../../client/client.ts';
import type { ClientConnection } from '../../../client/connection.ts';
import { RequestError } from '../../../client/errors.ts';
import { SiltError } from '../../../lib/base/errors.ts';
import { fileListLiteral } from '../../../lib/base/quote.ts';
import { DEFAULT_SCHEMA } from '../../../lib/catalog/names.ts';
import type { Engine } from '../../../lib/engine/engine.ts';
import type { TransactionStatus } from '../../../lib/sql/connection/connection-state.ts';
import type { Rows } from '../values/rows.ts';
import { spool } from '../values/spool.ts';
import { type Backend, type BackendCall, isSamePassword, type SignIn } from './backend.ts';

function asSiltError(cause: unknown, writes: boolean | undefined): unknown {
  if (!(cause instanceof RequestError)) return cause;
  const { code, message } = cause;
  if (code !== 'unreachable')
    return new SiltError(code === 'internal_error' ? 'engine_failed' : code, message, { cause });
  return writes
    ? new SiltError('commit_unknown', `It is not known whether the statement went through. ${message}`, {
        cause,
      })
    : new SiltError('storage_failed', message, { cause });
}

class DeployedBackend implements Backend {
  /** Each check is a request, and a client may fetch a few rows at a time. */
  readonly recheckMs = 5000;
  readonly #client: LakeClient;
  readonly #engine: Engine;
  /** It is opened by the first statement that needs it, since a plain query is quicker without. */
  #connection: ClientConnection | undefined;

  constructor(client: LakeClient, engine: Engine) {
    this.#client = client;
    this.#engine = engine;
  }

  get status(): TransactionStatus {
    return this.#connection?.status ?? 'idle';
  }

  get schema(): string {
    return this.#connection?.schema ?? DEFAULT_SCHEMA;
  }

  /** The server's own password does not change, and IAM checks each request. */
  assertSignedIn(): Promise<void> {
    return Promise.resolve();
  }

  async run(sql: string, call: BackendCall = {}): Promise<Rows> {
    const { body } = await this.#send(sql, call).catch((cause: unknown) => {
      throw asSiltError(cause, call.writes);
    });
    // A write has gone through by now, so it must not seem to have been cancelled.
    return this.#engine.withSession(call.writes ? undefined : call.signal, async (session) => {
      const file = fileListLiteral([await session.newFile(body ?? '')]);
      return spool(session, await session.relation(`FROM read_parquet(${file})`));
    });
  }

  async reset(): Promise<void> {
    const connection = this.#connection;
    this.#connection = undefined;
    // One that cannot be closed expires by itself.
    await connection?.close().catch(() => undefined);
  }

  async #send(sql: string, call: BackendCall): Promise<Response> {
    const { params, signal, writes, isDescribed, changesConnection, isApart } = call;
    if (writes || changesConnection) this.#connection ??= await this.#client.connect();
    const calls = (isApart ? undefined : this.#connection) ?? this.#client;
    const limit = isDescribed && !writes ? 0 : undefined;
    return calls.sqlAs('parquet', sql, { params, signal, readOnly: !writes, limit });
  }
}

export function deployedSignIn(client: LakeClient, engine: Engine, password: string): SignIn {
  return (given) =>
    Promise.resolve(isSamePassword(given, password) ? new DeployedBackend(client, engine) : undefined);
}
