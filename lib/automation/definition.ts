// What schedules and data tests have in common: how a CREATE treats a name that is taken, and what it records.
import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { WriteOptions } from '../table/commit/transact.ts';
import type { User } from '../catalog/rights/users.ts';

export type IfExists = 'fail' | 'keep' | 'replace';

export interface NamedSql {
  name: string;
  /** Each CREATE gives a new id. The same statement, sent again under its idempotency key, gives the same one. */
  id: string;
  sql: string;
  createdMs: number;
  /** Its SQL runs under this name. */
  createdBy?: string;
  /** Its SQL runs with this user's rights, or with none the owner's. */
  creator?: User;
}

/** Names a request, so that a repeat of it under the same idempotency key can find what the first one did. */
export function requestId({ services }: Resolver, { request }: WriteOptions): string {
  return sha256(request?.key ?? services.runtime.uuid()).slice(0, 32);
}

export function newNamedSql(
  resolver: Resolver,
  { name, sql }: Pick<NamedSql, 'name' | 'sql'>,
  options: WriteOptions,
): NamedSql {
  const createdMs = resolver.services.runtime.now();
  return {
    name,
    id: requestId(resolver, options),
    sql,
    createdMs,
    createdBy: resolver.userName,
    creator: resolver.user,
  };
}

/** Tells whether `fresh` is to be stored, given what has its name. `what` names it in the error. */
export function takesName(
  fresh: NamedSql,
  earlier: NamedSql | undefined,
  ifExists: IfExists,
  what: string,
): boolean {
  if (!earlier) return true;
  if (earlier.id === fresh.id || ifExists === 'keep') return false;
  if (ifExists === 'replace') return true;
  throw new SiltError('table_exists', `${what} already exists. Use IF NOT EXISTS or OR REPLACE.`);
}
