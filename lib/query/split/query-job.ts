// A large query as a job: each task saves its part, and the finish merges those into one file of the result.
import { present, sum } from '../../base/collections.ts';
import { ReadVersions, type ReadVersion } from '../../catalog/read-versions.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import type { Column } from '../../engine/types.ts';
import {
  HANDED_OVER,
  type JobKind,
  type JobOptions,
  type OrHandedOver,
  type Planner,
} from '../../jobs/job.ts';
import { runJob, withScratchStore } from '../../jobs/run.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { KnownFile } from '../../table/scan/chosen-files.ts';
import type { Table } from '../../table/table.ts';
import { savedRows } from '../../table/write/saved-rows.ts';
import type { Query } from '../query.ts';
import {
  fetchPart,
  hasEnough,
  LARGE,
  mergedRows,
  type Part,
  partRows,
  planSplit,
  savePart,
  type SplitPlan,
  type SplitTables,
  withPlan,
} from './tasks.ts';

type Counts = Pick<Query, 'filesRead' | 'filesSkipped'> & { bytesFetched: number };

interface Plan extends SplitPlan {
  counts: Counts;
  versions?: Record<string, ReadVersion>;
  /** It has only the first tasks, in the hope that those give enough rows. */
  isProbe: boolean;
}

interface Answer extends Pick<Plan, 'counts' | 'versions'> {
  part: Part;
  columns: Column[];
}

/** Null is the result of a task whose plan is out of date. */
type Result = (Part & Omit<Counts, 'filesSkipped'>) | null;
type Outcome = Answer | 'needs more files' | 'is not split';

export const QUERY: JobKind<SplitTables, Plan, KnownFile[], Result, Outcome> = {
  name: 'query',
  async runTask(job, files) {
    const result = await withPlan(job, async (session) => {
      const part = await savePart(session, job, await partRows(session, job, files));
      return { ...part, filesRead: files.length, bytesFetched: session.bytesFetched };
    });
    return result ?? null;
  },
  suffices: hasEnough,
  async finish(job, results) {
    const { plan, options } = job;
    const parts = results.filter((result) => result !== null);
    if (parts.length < results.length) return undefined;
    if (plan.isProbe && !hasEnough(plan, parts)) return 'needs more files';
    const total = (count: 'filesRead' | 'bytesFetched'): number =>
      plan.counts[count] + sum(parts.map((part) => part[count]));
    return withPlan(job, async (session) => ({
      part: await savePart(session, job, await mergedRows(session, job, parts), present(options.answers)),
      columns: plan.columns,
      versions: plan.versions,
      counts: { ...plan.counts, filesRead: total('filesRead'), bytesFetched: total('bytesFetched') },
    }));
  },
};

interface LargeQueryRun<T> {
  resolver: Resolver;
  /** The large table, as a first binding has found it. */
  table: Table;
  bind(session: Session): Promise<Query>;
  /** Takes the result while its session is open. */
  take(session: Session, rows: Pick<Query, 'sql' | 'columns' | 'versions'> & Counts): Promise<T>;
}

/** Undefined means that the query must be bound again, since its tables have changed. */
export function runLargeQuery<T>(
  { resolver, table, bind, take }: LargeQueryRun<T>,
  options: JobOptions,
): Promise<OrHandedOver<T | undefined>> {
  const { engine, limits } = table;
  const planner =
    (mayProbe: boolean): Planner<Plan, KnownFile[], Outcome> =>
    (planning) =>
      engine.withLockedSession(options.signal, async (session) => {
        const query = await bind(session);
        if (!query.large) return { outcome: 'is not split' };
        const { plan, tasks, tables, ...rest } = await planSplit(
          session,
          query.large,
          query,
          resolver,
          planning,
        );
        const mayEndEarly = plan.enoughRows !== undefined;
        // The first files are tried here, so that a look at a few rows does not become a stored job.
        const isProbe =
          mayProbe && mayEndEarly && options.driver !== undefined && plan.bytes > limits.jobBytes;
        const first = tasks.slice(0, Math.max(1, Math.floor((tasks.length * limits.jobBytes) / plan.bytes)));
        const { filesSkipped, filesRead, versions } = query;
        const counts = {
          filesSkipped,
          filesRead: filesRead - tasks.flat().length,
          bytesFetched: session.bytesFetched,
        };
        return {
          ...rest,
          ...(isProbe ? { tasks: first, bytes: 0 } : { tasks }),
          mayEndEarly,
          tables: { ...tables, table: present(tables[LARGE]) },
          plan: { ...plan, counts, isProbe, versions: versions?.toJSON() },
        };
      });
  const run = async (answers: ObjectStore): Promise<OrHandedOver<T | undefined>> => {
    // Nothing is committed, so the request's key has nothing to guard.
    const own = { ...options, answers, request: undefined };
    let outcome = await runJob(QUERY, { table }, own, planner(true));
    if (outcome === 'needs more files') outcome = await runJob(QUERY, { table }, own, planner(false));
    if (typeof outcome !== 'object') return outcome === HANDED_OVER ? outcome : undefined;
    const { part, columns, counts, versions } = outcome;
    return engine.withLockedSession(options.signal, async (session) => {
      // A purge deletes it.
      const path = await fetchPart(session, answers, part);
      if (path === undefined) return undefined;
      return take(session, {
        ...counts,
        sql: savedRows(columns, path),
        columns,
        versions: versions && new ReadVersions(versions),
      });
    });
  };
  return options.answers ? run(options.answers) : withScratchStore(table, run);
}
