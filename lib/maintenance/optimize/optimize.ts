// OPTIMIZE: the same rows in better files. It changes no data, so it conflicts only where its own files are removed.
import { present, sum } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import type { JobOptions, OrHandedOver } from '../../jobs/job.ts';
import { packTasks, runJob } from '../../jobs/run.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { assertWritable } from '../../protocol/features.ts';
import { amended } from '../../table/commit/change.ts';
import { clusteringOf, orderColumns } from '../../table/schema/order-columns.ts';
import { latestOf, mustExist, type Table } from '../../table/table.ts';
import { transact, wasVacuumed, type Written } from '../../table/commit/transact.ts';
import { bloomTagOf } from '../../table/write/bloom-filters.ts';
import { type Binder, inPartitions } from '../condition.ts';
import {
  changeAt,
  discardGroups,
  layoutOf,
  OPTIMIZE,
  type OptimizePlan,
  rewriteGroups,
  type Rewritten,
} from './job.ts';
import { filesToOptimize, optimizeGroups, type RewriteThresholds } from './plan.ts';
import { liveFiles } from '../../log/file-list.ts';
import { smallFileBytes, wantsSmallFiles } from '../../table/write/small-files.ts';
import { maintenanceSettingsOf } from '../settings.ts';

/** What a file weighs in a task besides its bytes, for the requests that it takes. */
const FILE_OVERHEAD_BYTES = 64 * 1024;

export interface OptimizeOptions extends JobOptions {
  zOrderBy?: string[][];
  /** Narrows the files to some partitions. */
  where?: { text: string; bind: Binder };
  /** Set by the planner. `packsOnly` leaves a clustered table's order for later. */
  auto?: RewriteThresholds & { packsOnly: boolean };
}

export const NOTHING_OPTIMIZED = {
  numAddedFiles: 0,
  numRemovedFiles: 0,
  numAddedBytes: 0,
  numRemovedBytes: 0,
  numDeletionVectorsRemoved: 0,
};

const weightOf = (files: readonly Add[]): number => sum(files.map(({ size }) => size + FILE_OVERHEAD_BYTES));

/** A derived table stays in the small files that a refresh writes, unless it is put in order. */
async function targetBytesOf(table: Table, base: Snapshot, options: OptimizeOptions): Promise<number> {
  const { targetFileBytes } = maintenanceSettingsOf(table, base.metadata.configuration);
  if (!wantsSmallFiles(base) || clusteringOf(base).length > 0 || options.zOrderBy?.length)
    return targetFileBytes;
  return table.engine.withSession(options.signal, async (session) => {
    const { bytes } = await session.row<{ bytes: number }>(
      `SELECT coalesce(sum(size), 0)::DOUBLE AS bytes FROM ${await liveFiles(session, base)}`,
    );
    return smallFileBytes(bytes);
  });
}

async function planAt(
  table: Table,
  base: Snapshot,
  options: OptimizeOptions,
): Promise<[OptimizePlan, Add[][]]> {
  const { zOrderBy = [], where, auto, signal } = options;
  assertWritable(table.name, base);
  const clusterBy = auto?.packsOnly ? [] : clusteringOf(base);
  if (clusterBy.length > 0 && zOrderBy.length > 0)
    throw new SiltError(
      'invalid_sql',
      `${table.name} is clustered, so OPTIMIZE orders it by itself. Leave out ZORDER BY, or change its CLUSTER BY.`,
    );
  const shape = {
    columns: orderColumns(
      base,
      [...zOrderBy, ...clusterBy],
      zOrderBy.length > 0 ? 'ZORDER BY' : 'CLUSTER BY',
    ),
    targetBytes: await targetBytesOf(table, base, options),
    cubeBytes: Math.min(2 * table.limits.taskBytes, table.limits.cacheBytes / 2),
    bloomTag: auto ? undefined : bloomTagOf(base),
  };
  const names = (paths: string[][]): string => JSON.stringify(paths.map((path) => path.join('.')));
  const parameters = {
    predicate: JSON.stringify(where ? [where.text] : []),
    zOrderBy: names(zOrderBy),
    clusterBy: names(clusterBy),
    auto: String(auto !== undefined),
  };
  const files = await table.engine.withSession(signal, (session) =>
    filesToOptimize(session, base, shape, auto),
  );
  return [
    {
      version: base.version,
      tableId: base.metadata.id,
      layout: layoutOf(base),
      shape,
      isClustering: clusterBy.length > 0,
      parameters,
    },
    optimizeGroups(where ? await inPartitions(table, base, files, where.bind, signal) : files, shape, auto),
  ];
}

async function planNewest(table: Table, options: OptimizeOptions): ReturnType<typeof planAt> {
  const base = mustExist(table, await latestOf(table));
  return planAt(table, base, options).catch(async (error: unknown) => {
    if (!(await wasVacuumed(table, base, error))) throw error;
    return planNewest(table, options);
  });
}

/** Plans and rewrites inside the write's own tries, which take the lease after a few losses. */
function optimizeInTurn(table: Table, options: OptimizeOptions): Promise<Written> {
  return transact(table, options, async (latest, commit) => {
    const base = mustExist(table, latest);
    const [plan, groups] = await planAt(table, base, options);
    if (groups.length === 0) return { version: base.version, rows: 0 };
    const done = await rewriteGroups(table, base, plan, groups, options.signal);
    return table.engine.withSession(options.signal, async (session) => {
      const change = present(await changeAt(session, base, plan, done));
      const discard = (): Promise<void> => discardGroups(table, done);
      return commit(
        session,
        amended(change, () => ({ discard })),
      );
    });
  });
}

export function optimize(table: Table, options: OptimizeOptions): Promise<OrHandedOver<Written>> {
  return runJob<{ table: Table }, OptimizePlan, Add[][], Rewritten[], Written>(
    OPTIMIZE,
    { table },
    options,
    async ({ losses }) => {
      const [plan, groups] = await planNewest(table, options);
      const bytes = sum(groups.map(weightOf));
      if (groups.length === 0)
        return { outcome: await transact(table, options, async () => ({ version: plan.version, rows: 0 })) };
      // Without the lease, writers that keep changing its files would starve it.
      if (losses > 0 && bytes <= table.limits.jobBytes)
        return { outcome: await optimizeInTurn(table, options) };
      return { plan, tasks: packTasks(groups, weightOf, table.limits.taskBytes), bytes };
    },
  );
}
