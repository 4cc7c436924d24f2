// Runs a query in Athena, and hands its rows to a sink as if the query had run here.
import { cancelled, SiltError } from '../base/errors.ts';
import { formatBytes } from '../base/limits.ts';
import { DEFAULT_SCHEMA } from '../catalog/names.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { AthenaExecution, AthenaResult } from '../query/athena/execution.ts';
import { athenaRowsSql } from '../query/athena/rows.ts';
import { athenaParameters, athenaQueryText } from '../query/athena/statement.ts';
import type { Sink, WithStats } from '../sql/run.ts';
import type { SqlOptions } from './script.ts';

const MAX_POLL_MS = 1000;

export interface AthenaOptions extends Pick<SqlOptions, 'params' | 'signal' | 'versions'> {
  /** A table's name with no database is looked for in this schema's. */
  schema?: string;
  /** A second start with this token joins the first. */
  token?: string;
}

export async function startInAthena(
  resolver: Resolver,
  sql: string,
  { params, signal, versions, schema = DEFAULT_SCHEMA, token }: AthenaOptions,
): Promise<AthenaExecution> {
  // Athena knows nothing of grants, and reads every table.
  resolver.assertOwner('Athena');
  const { engine, runtime, gluePrefix, athenaWorkGroup: workGroup } = resolver.services;
  if (workGroup === undefined)
    throw new SiltError('unsupported', 'Athena reads only a lake that is deployed. Open it as aws:<stack>.');
  if (versions)
    throw new SiltError('invalid_argument', 'Athena reads the newest versions. Leave out versions.');
  const request = {
    sql: await engine.withSession(signal, (session) => athenaQueryText(session, sql)),
    parameters: athenaParameters(params),
    workGroup,
    database: `${gluePrefix}${schema}`,
    token: token ?? runtime.uuid(),
  };
  return (await import('../query/athena/execution.ts')).AthenaExecution.start(request);
}

/** Gives undefined if the query is still running after `patienceMs`. A signal stops it. */
export async function waitForAthena(
  { services: { runtime } }: Resolver,
  execution: AthenaExecution,
  patienceMs: number,
  signal: AbortSignal | undefined,
): Promise<AthenaResult | undefined> {
  const deadlineMs = runtime.now() + patienceMs;
  for (let pauseMs = 100; !signal?.aborted; pauseMs = Math.min(pauseMs * 1.5, MAX_POLL_MS)) {
    const result = await execution.result();
    if (result || runtime.now() >= deadlineMs) return result;
    await runtime.sleep(pauseMs);
  }
  await execution.stop();
  throw cancelled();
}

export async function sinkAthenaResult<T>(
  { services: { engine, limits }, storage }: Resolver,
  { location, columns, bytesScanned }: AthenaResult,
  signal: AbortSignal | undefined,
  sink: Sink<T>,
): Promise<WithStats<T>> {
  const slash = location.lastIndexOf('/');
  const [store, key] = [await storage.elsewhere(location.slice(0, slash)), location.slice(slash + 1)];
  const size = (await store.head(key))?.size ?? 0;
  if (size > limits.cacheBytes)
    throw new SiltError(
      'query_too_large',
      `Athena's result has ${formatBytes(size)}, and there is room for ${formatBytes(limits.cacheBytes)}. It is kept for a day at ${location}.`,
    );
  const rows = await engine.withSession(signal, async (session) => {
    const path = session.newPath();
    if (!(await store.download(key, path)))
      throw new SiltError('not_found', `Athena's result ${location} is gone. Run the query again.`);
    return sink(session, { ...(await session.relation(athenaRowsSql(path, columns))), bytesScanned });
  });
  return { ...rows, stats: { filesRead: 0, filesSkipped: 0, bytesFetched: size, bytesScanned } };
}

/** A query that outlasts the lake's time limit is stopped, since Athena would go on charging for it. */
export async function runInAthena<T>(
  resolver: Resolver,
  sql: string,
  options: AthenaOptions,
  sink: Sink<T>,
): Promise<WithStats<T>> {
  const { queryTimeMs } = resolver.services.limits;
  const execution = await startInAthena(resolver, sql, options);
  const result = await waitForAthena(resolver, execution, queryTimeMs, options.signal);
  if (result) return sinkAthenaResult(resolver, result, options.signal, sink);
  await execution.stop();
  throw new SiltError(
    'query_too_large',
    `Athena ran past the time limit of ${queryTimeMs / 1000} s, and was stopped. Send the query to /v1/sql, or run it with silt sql, where SILT_LIMIT_QUERY_TIME_MS sets the limit.`,
  );
}
