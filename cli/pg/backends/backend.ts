// What one client's statements run on: a connection to a lake in this process, or to a deployed one.
import { timingSafeEqual } from 'node:crypto';
import { sha256 } from '../../../lib/base/hash.ts';
import type { TransactionStatus } from '../../../lib/sql/connection/connection-state.ts';
import type { Rows } from '../values/rows.ts';

export interface BackendCall {
  params?: unknown[];
  signal?: AbortSignal;
  /** Without this, the lake refuses a statement that writes. */
  writes?: boolean;
  /** Only its columns are wanted. */
  isDescribed?: boolean;
  /** It leaves a schema or a transaction for later statements. */
  changesConnection?: boolean;
  /** It runs apart from the connection, and so outside its transaction. */
  isApart?: boolean;
}

export interface Backend {
  readonly status: TransactionStatus;
  readonly schema: string;
  /** An open cursor's rights are checked again when it is read after this long. */
  readonly recheckMs: number;
  /** Throws `unauthorized` if the password is no longer good. */
  assertSignedIn(): Promise<unknown>;
  run(sql: string, call?: BackendCall): Promise<Rows>;
  /** Rolls back, and drops the temporary names. A later statement starts a new connection. */
  reset(): Promise<void>;
}

/** Gives a backend with the rights of this password, or undefined if it is wrong. */
export type SignIn = (password: string) => Promise<Backend | undefined>;

export function isSamePassword(given: string, wanted: string): boolean {
  return timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(wanted)));
}
