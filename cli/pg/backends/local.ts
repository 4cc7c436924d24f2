import { ignoring } from '../../../lib/base/errors.ts';
import { DEFAULT_SCHEMA } from '../../../lib/catalog/names.ts';
import type { Connection } from '../../../lib/lake/connections/connection.ts';
import type { Lake } from '../../../lib/lake/lake.ts';
import type { TransactionStatus } from '../../../lib/sql/connection/connection-state.ts';
import type { Rows } from '../values/rows.ts';
import { spool } from '../values/spool.ts';
import { type Backend, type BackendCall, isSamePassword, type SignIn } from './backend.ts';

async function runOn(connection: Connection, sql: string, call: BackendCall): Promise<Rows> {
  const { params, signal, writes, isDescribed } = call;
  const options = { params, signal, readOnly: !writes, limit: isDescribed ? 0 : undefined };
  const { rows } = await connection.run(sql, options, async (session, relation) => ({
    rows: await spool(session, relation),
  }));
  return rows;
}

class LocalBackend implements Backend {
  readonly recheckMs: number;
  readonly assertSignedIn: () => Promise<unknown>;
  readonly #lake: Lake;
  #connection: Connection | undefined;

  constructor(lake: Lake, assertSignedIn: () => Promise<unknown>) {
    this.#lake = lake;
    this.assertSignedIn = assertSignedIn;
    this.recheckMs = lake.user ? 0 : Infinity;
  }

  get status(): TransactionStatus {
    return this.#connection?.status ?? 'idle';
  }

  get schema(): string {
    return this.#connection?.schema ?? DEFAULT_SCHEMA;
  }

  run(sql: string, call: BackendCall = {}): Promise<Rows> {
    if (!call.isApart) return runOn((this.#connection ??= this.#lake.connect()), sql, call);
    const apart = this.#lake.connect();
    return runOn(apart, sql, call).finally(() => apart.close());
  }

  async reset(): Promise<void> {
    const connection = this.#connection;
    this.#connection = undefined;
    await connection?.close();
  }
}

/** Takes the owner's password, or a user's token. */
export function localSignIn(lake: Lake, ownerPassword: string): SignIn {
  return async (password) => {
    if (isSamePassword(password, ownerPassword)) return new LocalBackend(lake, () => Promise.resolve());
    const own = await lake.authenticate(password).catch(ignoring('unauthorized'));
    return own && new LocalBackend(own, () => lake.authenticate(password));
  };
}
