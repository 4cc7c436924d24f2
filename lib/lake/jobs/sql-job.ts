// Runs a SQL script in the caller's process first, and as a stored job if it proves large or slow.
import { writeFile } from 'node:fs/promises';
import { parse, stringify } from 'lossless-json';
import { present } from '../../base/collections.ts';
import { cancelled, hasCode, SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import { type ReadVersion, ReadVersions } from '../../catalog/read-versions.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { ResultFormat } from '../../formats/output/result-file.ts';
import type { ResultColumn } from '../../formats/output/result.ts';
import { Interrupter } from '../../jobs/interrupter.ts';
import { declining, HANDED_OVER, type JobOptions, type OrHandedOver, ranHere } from '../../jobs/job.ts';
import {
  isQueryJob,
  type JobCommit,
  type JobRecord,
  type JobRecords,
  newestOfEach,
  type NewJob,
} from '../../jobs/records.ts';
import { QUERY_JOB_PREFIX } from '../../jobs/query-prefix.ts';
import type { Pass } from '../../jobs/worker-parts.ts';
import type { CommitGuard } from '../../log/commit-guard.ts';
import type { Parameters } from '../../query/parse/parameters.ts';
import { failedAt, runScript } from '../../sql/connection/run-script.ts';
import { isSecret, parseScript } from '../../sql/run.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import { PartlyCommitted } from './partly-committed.ts';
import { fileSink, type FormattedResult, limited } from '../results.ts';
import { admitScript, onlyReading, type SqlOptions } from '../script.ts';
import { asCreator } from '../../catalog/rights/creator.ts';

export interface SqlRequest {
  kind: 'sql';
  sql: string;
  /** As JSON text, which keeps every digit. */
  params?: string;
  format: ResultFormat;
  /** The script starts in this schema. */
  schema?: string;
  /** The idempotency key is the caller's, or else the job's own. Either way each statement commits once. */
  request: JobOptions['request'];
  limit?: number;
  versions?: Record<string, ReadVersion>;
}

/** The last statement's rows, in the job's output. */
export interface StoredRows {
  key: string;
  format: ResultFormat;
  columns: ResultColumn[];
  size: number;
  bytesScanned?: number;
  /** The job's user held these, and gets the rows only while that is so. */
  grants?: string[];
}

export interface SqlJobOptions extends Pick<
  SqlOptions,
  'params' | 'idempotencyKey' | 'userName' | 'engine' | 'readOnly' | 'limit' | 'versions' | 'signal'
> {
  /** How long to try it here. With none, it becomes a job at once. Infinity leaves that to its size. */
  patienceMs?: number;
  /** The script starts in this schema. */
  schema?: string;
  /** This stops the script while it runs here, and no job follows. */
  cancelled?: AbortSignal;
  /** A job of the same SQL that is running does for this one too. */
  joinsRunning?: boolean;
}

/** The commits that only prepare for a statement's work, which can still be handed to a job after them. */
const PREPARATIONS = new Set(['VACUUM', 'CLONE SOURCE']);

export function storedParameters(params: SqlRequest['params']): Parameters | undefined {
  return params === undefined ? undefined : (parse(params) as Parameters);
}

export function jobIdFor(...parts: string[]): string {
  return sha256(JSON.stringify(parts)).slice(0, 32);
}

/** Runs a script here, unless it is big or slow. What is left of it is then a job, perhaps one that exists. */
export async function tryScript(
  resolver: Resolver,
  records: JobRecords,
  format: ResultFormat,
  sql: string,
  { patienceMs = 0, schema, cancelled: asked, joinsRunning, ...options }: SqlJobOptions,
): Promise<{ rows: FormattedResult } | { job: NewJob }> {
  const { engine, runtime } = resolver.services;
  const { params, readOnly, limit, versions, userName: label = resolver.userName } = options;
  const { user } = resolver;
  const userName = user?.name ?? label;
  const interrupter = new Interrupter(({ operation }) => !PREPARATIONS.has(operation));
  const { signal } = interrupter;
  const patience = Number.isFinite(patienceMs)
    ? AbortSignal.timeout(Math.min(patienceMs, 2 ** 31 - 1))
    : undefined;
  // A script that writes goes on when its caller hangs up, and a query does not.
  const stops = [asked, readOnly && options.signal].filter((one) => one instanceof AbortSignal);
  const { statements, request } = await admitScript(resolver, sql, options);
  if (statements.some(isSecret)) {
    if (patienceMs === 0)
      throw new SiltError(
        'unsupported',
        "A job's result is stored, and a token must not be. Run this statement without --job.",
      );
    const rows = await runScript(
      resolver,
      statements,
      { userName, request, schema },
      fileSink(engine, format),
    );
    return { rows: ranHere(rows) };
  }
  const run = runtime.uuid();
  const own = request ? jobIdFor('sql', request.key) : jobIdFor(joinsRunning ? sql : run);
  const id = readOnly ? QUERY_JOB_PREFIX + own.slice(1) : own;
  const earlier = request && (await records.get(id));
  // Its hash goes into the log, where that of the SQL would let values that a PURGE erases be guessed.
  const jobRequest = request ?? { key: `job ${run}`, sha256: sha256(run) };
  let position = 0;
  let committed: JobCommit[] | undefined;
  if (patienceMs > 0 && earlier?.status !== 'running' && earlier?.status !== 'succeeded') {
    const mayStart = async (index: number): Promise<boolean> => {
      position = index;
      interrupter.release();
      return !signal.aborted;
    };
    const causes = patience ? [patience, ...stops] : stops;
    const interrupt = (): void => interrupter.interrupt();
    for (const cause of causes) cause.addEventListener('abort', interrupt);
    if (causes.some(({ aborted }) => aborted)) interrupt();
    try {
      // A job that takes over finds by the key a schedule's run, a rename that has begun, or the tables that a purge has dealt with.
      const needsKey = statements.some(({ statement }) =>
        ['runSchedule', 'rename', 'purge'].includes(statement.kind),
      );
      const running = {
        userName,
        request: needsKey ? jobRequest : request,
        signal,
        mayStart,
        // A folder has room for any query, so one that only reads need not wait for a job.
        driver: readOnly && isReadInPlace(resolver.storage.tables) ? undefined : declining,
        limit,
        versions,
        schema,
        jobKey: jobRequest.key,
      };
      const guard: CommitGuard = async (commit) => {
        const onOutcome = interrupter.admit(commit);
        return (hasWon) => {
          if (hasWon) committed = newestOfEach([...(committed ?? []), commit]);
          onOutcome(hasWon);
        };
      };
      const guarded = resolver.forRequest({ guard });
      const rows = await runScript(guarded, statements, running, limited(fileSink(engine, format), limit));
      if (rows !== HANDED_OVER) return { rows };
    } catch (error) {
      // A statement that has committed is not interrupted, so the job can start with this one.
      if (!signal.aborted || !hasCode(error, 'cancelled')) {
        const hasWritten = statements.slice(0, position).some(({ writes }) => writes);
        const isPassing = error instanceof SiltError && error.kind === 'transient';
        throw hasWritten && isPassing
          ? new PartlyCommitted(error.code, error.message, { cause: error })
          : error;
      }
    } finally {
      // Node never frees a signal from `AbortSignal.any` while it has a listener, and a caller's may be one.
      for (const cause of causes) cause.removeEventListener('abort', interrupt);
    }
  }
  if (stops.some(({ aborted }) => aborted)) throw cancelled();
  const stored: SqlRequest = {
    kind: 'sql',
    sql,
    params: stringify(params),
    format,
    schema,
    request: jobRequest,
    limit,
    versions: versions?.toJSON(),
  };
  const { summary } = present(statements[position]);
  return { job: { id, run, userName, user, position, summary, committed, request: stored } };
}

export async function performScript(
  resolver: Resolver,
  records: JobRecords,
  record: JobRecord,
  { driver, signal, mayStart }: Pass,
): Promise<OrHandedOver<StoredRows>> {
  const { engine } = resolver.services;
  const { sql, params, format, schema, request, limit, versions } = record.request as SqlRequest;
  const { userName, position: firstStatement } = record;
  const statements = await parseScript(resolver, sql, storedParameters(params));
  if (isQueryJob(record) && statements.some(({ writes }) => writes)) throw onlyReading();
  const options = {
    limit,
    versions: versions && new ReadVersions(versions),
    userName,
    request,
    signal,
    driver,
    firstStatement,
    mayStart,
    schema,
    answers: records.answers(record),
  };
  const asker = resolver.actingAs(record.user);
  const grants = (await asker.rights())?.held;
  const run = (user: Resolver): Promise<OrHandedOver<FormattedResult>> =>
    runScript(user, statements, options, limited(fileSink(engine, format), limit));
  const { schedule } = record;
  const rows = await (schedule
    ? asCreator(resolver, record.user, `The schedule ${schedule.name}`, run)
    : run(asker));
  if (rows === HANDED_OVER) return rows;
  return { ...(await storeRows(resolver, records, record, rows, format)), grants };
}

/** A task knows nothing of its script, so this adds which statement has failed, as one process would. */
export async function placeInScript(
  resolver: Resolver,
  { request, position }: JobRecord,
  error: SiltError,
): Promise<SiltError> {
  const { kind, sql, params } = request as SqlRequest;
  if (kind !== 'sql' || position === 0) return error;
  const statements = await parseScript(resolver, sql, storedParameters(params));
  return failedAt(present(statements[position]), position, error);
}

export async function storeRows(
  { services: { engine, runtime } }: Resolver,
  records: JobRecords,
  record: JobRecord,
  rows: FormattedResult,
  format: ResultFormat,
): Promise<StoredRows> {
  const key = runtime.uuid();
  await engine.scratch.withPath(async (path) => {
    await writeFile(path, rows.read());
    await records.output(record).createFrom(key, path);
  });
  return { key, format, columns: rows.columns, size: rows.size, bytesScanned: rows.stats.bytesScanned };
}
