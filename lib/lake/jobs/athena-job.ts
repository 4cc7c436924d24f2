// Waits a while for a query in Athena, and then leaves the wait to a stored job, which joins the same execution.
import { stringify } from 'lossless-json';
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { ResultFormat } from '../../formats/output/result-file.ts';
import type { JobRecord, JobRecords, NewJob } from '../../jobs/records.ts';
import { runInAthena, sinkAthenaResult, startInAthena, waitForAthena } from '../athena.ts';
import { fileSink, type FormattedResult } from '../results.ts';
import { scriptHash } from '../script.ts';
import {
  jobIdFor,
  type SqlJobOptions,
  type SqlRequest,
  storedParameters,
  type StoredRows,
  storeRows,
} from './sql-job.ts';

export interface AthenaJobRequest extends Pick<SqlRequest, 'sql' | 'params' | 'format' | 'schema'> {
  kind: 'athena';
  token: string;
}

export async function tryAthena(
  resolver: Resolver,
  format: ResultFormat,
  sql: string,
  { params, schema, idempotencyKey, patienceMs = 0, cancelled: signal, ...options }: SqlJobOptions,
): Promise<{ rows: FormattedResult } | { job: NewJob }> {
  const { engine, runtime } = resolver.services;
  const run = runtime.uuid();
  // A request that is sent again must not pay for a second scan.
  const token = sha256(JSON.stringify([idempotencyKey ?? run, schema, scriptHash(sql, params)]));
  const execution = await startInAthena(resolver, sql, { params, schema, token, signal });
  const result = patienceMs > 0 && (await waitForAthena(resolver, execution, patienceMs, signal));
  if (result) return { rows: await sinkAthenaResult(resolver, result, signal, fileSink(engine, format)) };
  const request: AthenaJobRequest = { kind: 'athena', sql, params: stringify(params), format, schema, token };
  const { userName = resolver.userName } = options;
  const id = jobIdFor('athena', token, format);
  return { job: { id, run, userName, position: 0, summary: 'A query in Athena', request } };
}

export async function performAthena(
  resolver: Resolver,
  records: JobRecords,
  record: JobRecord,
  signal: AbortSignal | undefined,
): Promise<StoredRows> {
  const { sql, params, format, schema, token } = record.request as AthenaJobRequest;
  const options = { params: storedParameters(params), schema, token, signal };
  const rows = await runInAthena(resolver, sql, options, fileSink(resolver.services.engine, format));
  return storeRows(resolver, records, record, rows, format);
}
