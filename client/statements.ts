// What a client and its connections share: sending SQL, following its job, and reading its rows.
import { randomUUID } from 'node:crypto';
import { type HttpFormat, MEDIA_TYPES } from '../lib/formats/output/media-types.ts';
import { exactJson } from '../lib/formats/output/json-lines.ts';
import { messageOf } from '../lib/base/errors.ts';
import type { Row } from '../lib/engine/values.ts';
import type { ResultColumn } from '../lib/formats/output/result.ts';
import type { JobState } from '../lib/lake/jobs/job-state.ts';
import type { Parameters } from '../lib/query/parse/parameters.ts';
import { RequestError, type RequestErrorCode } from './errors.ts';
import { readPages } from './pages.ts';
import { type ApiRequest, pause, type Transport } from './transport.ts';
import { rowDecoder } from './values.ts';

const MAX_POLL_MS = 2000;

export interface StatementRequestOptions {
  /** A list for `?` and `$1`, or an object for `$name`. */
  params?: Parameters;
  /** Runs one query in Athena, in Athena's dialect. */
  engine?: 'athena';
  /** Refuses any statement that writes. On AWS, `grantRead` allows only such calls. */
  readOnly?: boolean;
  /** With `readOnly`, keeps only the first so many rows. */
  limit?: number;
  /** One is made for each call. Give your own to make the call safe to repeat from another process. */
  idempotencyKey?: string;
  signal?: AbortSignal;
  /** This is told of the job each time that it is found running. */
  onJob?(job: JobState): void;
}

export interface RowSet<R = Row> {
  columns: ResultColumn[];
  rows: R[];
}

export type Reader<T> = (response: Response) => T | Promise<T>;

/** A job goes on with the statements, or else `value` is what was read of their rows. */
export type FirstAnswer<T> = { job: JobState } | { value: T };

/** JSON would turn these into other values, and nobody would be told. */
function assertSendable(value: unknown): void {
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer)
    throw new Error('A parameter cannot be binary. Pass it as base64, and write from_base64(?).');
  if (typeof value === 'number' && !Number.isFinite(value))
    throw new Error(`A parameter cannot be ${value}. Pass it as a string, and write ?::DOUBLE.`);
  if (typeof value !== 'object' || value === null) return;
  for (const inner of value instanceof Map || value instanceof Set ? value.values() : Object.values(value))
    assertSendable(inner);
}

export function statementRequest(
  format: HttpFormat,
  sql: string,
  { params, engine, readOnly, limit, idempotencyKey = randomUUID() }: StatementRequestOptions,
  connection?: string,
): ApiRequest {
  if (limit !== undefined && !readOnly)
    throw new RequestError('invalid_argument', 'limit goes with readOnly. Write LIMIT in the query instead.');
  try {
    assertSendable(params);
    return {
      method: 'POST',
      headers: { accept: MEDIA_TYPES[format][0], 'content-type': 'application/json' },
      body: exactJson({ sql, params, ...(engine && { engine }), ...(connection && { connection }) }),
      ...(readOnly ? { path: '/v1/query', query: { limit } } : { path: '/v1/sql', idempotencyKey }),
    };
  } catch (cause) {
    throw new RequestError('invalid_argument', messageOf(cause), { cause });
  }
}

export function firstAnswer<T>(read: Reader<T>): Reader<FirstAnswer<T>> {
  return async (response) =>
    response.status === 202 ? { job: (await response.json()) as JobState } : { value: await read(response) };
}

export function cancelJob(transport: Transport, { id }: JobState): Promise<JobState> {
  return transport.json({ method: 'POST', path: `/v1/jobs/${id}/cancel` });
}

function jobFailure({ id, error, committed = [] }: JobState): RequestError {
  if (error) return new RequestError(error.code as RequestErrorCode, error.detail);
  const kept = committed.map(({ table, version }) => `version ${version} of ${table}`).join(', ');
  return new RequestError('cancelled', `The job ${id} was cancelled, and committed ${kept || 'nothing'}.`);
}

/** Follows a job to its end, and reads its rows. `signal` cancels the job, whose last commit may still win. */
export async function followJob<T>(
  transport: Transport,
  started: JobState,
  { idempotencyKey }: ApiRequest,
  { signal, onJob }: StatementRequestOptions,
  read: Reader<T>,
): Promise<T> {
  const path = `/v1/jobs/${started.id}`;
  let job = started;
  try {
    for (let pauseMs = 50; job.status === 'running'; pauseMs = Math.min(pauseMs * 1.5, MAX_POLL_MS)) {
      onJob?.(job);
      await pause(pauseMs, job.isCancelling ? undefined : signal);
      job = await (signal?.aborted && !job.isCancelling
        ? cancelJob(transport, job)
        : transport.json<JobState>({ method: 'GET', path }));
    }
    if (job.status !== 'succeeded') throw jobFailure(job);
    const rows = {
      method: 'GET',
      path: `${path}/rows`,
      idempotencyKey,
      signal: signal?.aborted ? undefined : signal,
    } as const;
    return await transport.send(rows, read);
  } catch (error) {
    if (error instanceof RequestError) error.idempotencyKey = idempotencyKey;
    throw error;
  }
}

export async function readRowSet<R>(response: Response): Promise<RowSet<R>> {
  const result: RowSet<R> = { columns: [], rows: [] };
  let decode: ((line: string) => R) | undefined;
  for await (const { columns, lines } of readPages(response)) {
    decode ??= rowDecoder<R>((result.columns = columns));
    for (const line of lines) result.rows.push(decode(line));
  }
  return result;
}

export abstract class SqlCalls {
  protected readonly transport: Transport;

  constructor(transport: Transport) {
    this.transport = transport;
  }

  /** Runs one or more statements, and returns the last result. */
  sql<R = Row>(sql: string, options: StatementRequestOptions = {}): Promise<RowSet<R>> {
    return this.run('json', sql, options, readRowSet<R>);
  }

  /** Yields the same rows as they arrive, in flat memory. Leaving the loop hangs up on the rest. */
  async *stream<R = Row>(sql: string, options: StatementRequestOptions = {}): AsyncGenerator<R> {
    const response = await this.sqlAs('json', sql, options);
    let decode: ((line: string) => R) | undefined;
    try {
      for await (const { columns, lines } of readPages(response)) {
        decode ??= rowDecoder<R>(columns);
        for (const line of lines) {
          options.signal?.throwIfAborted();
          yield decode(line);
        }
      }
    } catch (cause) {
      throw this.transport.failure(cause, { signal: options.signal });
    }
  }

  /** Gives the same rows as the body of a response, in a format. Read the body, or cancel it. */
  sqlAs(format: HttpFormat, sql: string, options: StatementRequestOptions = {}): Promise<Response> {
    return this.run(format, sql, options, (response) => response);
  }

  protected abstract run<T>(
    format: HttpFormat,
    sql: string,
    options: StatementRequestOptions,
    read: Reader<T>,
  ): Promise<T>;
}
