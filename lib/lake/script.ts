// Admits a script before it runs: parses it, and ties its idempotency key to it if it writes.
import { stringify } from 'lossless-json';
import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { JobOptions } from '../jobs/job.ts';
import type { Parameters } from '../query/parse/parameters.ts';
import type { ReadVersions } from '../catalog/read-versions.ts';
import { claimRequestKey } from '../receipts/request-key.ts';
import type { ConnectionState } from '../sql/connection/connection-state.ts';
import { assertWholeTransactions } from '../sql/parse/connection.ts';
import { type Parsed, parseScript } from '../sql/run.ts';
import { keyReused } from '../table/commit/transact.ts';
import type { CallOptions } from './results.ts';

export interface SqlOptions extends CallOptions {
  params?: Parameters;
  /** Runs one query in Athena, in Athena's dialect. It takes a deployed lake, and its owner's rights. */
  engine?: 'athena';
  /** Refuses any statement that writes. */
  readOnly?: boolean;
  /** Keeps only the first so many rows of the result. */
  limit?: number;
  /** With `readOnly`, queries read these versions. A JSON result lists them. */
  versions?: ReadVersions;
  /** A repeat with this key commits nothing again. */
  idempotencyKey?: string;
  /** False reads every file, to show that skipping changes no answer. */
  skipsFiles?: boolean;
  /** This is told what share of a statement's tasks is done, from 0 to 1. */
  onProgress?: (fraction: number) => void;
}

export function scriptHash(sql: string, params: Parameters | undefined): string {
  return sha256(stringify([sql, params]) ?? '');
}

export function onlyReading(): SiltError {
  return new SiltError(
    'forbidden_sql',
    'Only reading is allowed here. Send a statement that writes to /v1/sql.',
  );
}

export async function admitScript(
  resolver: Resolver,
  sql: string,
  { params, readOnly, engine, idempotencyKey: key }: SqlOptions,
  connection?: ConnectionState,
): Promise<{ statements: Parsed[]; request: JobOptions['request'] }> {
  if (engine !== undefined)
    throw new SiltError(
      'invalid_argument',
      "The only engine to name is 'athena', which cannot run on a connection.",
    );
  const statements = await parseScript(resolver, sql, params);
  if (!connection) assertWholeTransactions(statements);
  const commits = statements.some(({ statement }) => statement.kind === 'commit');
  const writes =
    statements.some((statement) => statement.writes) ||
    (commits && connection?.transaction?.state.written !== undefined);
  if (writes && readOnly) throw onlyReading();
  // A BEGIN or COMMIT that is repeated must find its answer too.
  const isKeyed = writes || (connection !== undefined && !readOnly);
  const request =
    isKeyed && key !== undefined ? { key: resolver.ownKey(key), sha256: scriptHash(sql, params) } : undefined;
  if (request && !(await claimRequestKey(resolver.storage.tables, request))) throw keyReused();
  return { statements, request };
}
