// The tasks of an OPTIMIZE, and its commit.
import { present, sum } from '../../base/collections.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { JobKind } from '../../jobs/job.ts';
import { liveFiles } from '../../log/file-list.ts';
import { horizonOf, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import type { Change } from '../../table/commit/change.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { logicalFileId } from '../../table/rows/partial-edit.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { transact, type Written } from '../../table/commit/transact.ts';
import { discardFiles, storeFiles } from '../../table/write/uploads.ts';
import { PROVIDER, type FileShape, tagsFor } from './plan.ts';
import { rewriteFiles } from './rewrite.ts';
import { trackingFields } from './row-ids.ts';

export interface OptimizePlan {
  version: number;
  tableId: string;
  layout: string;
  shape: FileShape;
  isClustering: boolean;
  parameters: Record<string, string>;
}

export interface Rewritten {
  removes: Add[];
  adds: Add[];
}

export const layoutOf = ({ metadata }: Snapshot): string =>
  JSON.stringify([
    metadata.schemaString,
    metadata.partitionColumns,
    metadata.configuration['delta.enableRowTracking'],
  ]);

export function discardGroups(table: Table, groups: readonly Rewritten[]): Promise<void> {
  return discardFiles(
    table,
    groups.flatMap(({ adds }) => adds),
  );
}

export async function rewriteGroups(
  table: Table,
  base: Snapshot,
  plan: OptimizePlan,
  groups: Add[][],
  signal?: AbortSignal,
): Promise<Rewritten[]> {
  const { shape, version, isClustering } = plan;
  const done: Rewritten[] = [];
  const rewrite = async (session: Session, removes: Add[]): Promise<void> => {
    const files = await rewriteFiles(session, base, removes, shape);
    const adds = (await storeFiles(table, files)).map((add) => ({
      ...add,
      tags: { ...add.tags, ...tagsFor(shape, version, removes) },
      clusteringProvider: isClustering ? PROVIDER : undefined,
    }));
    done.push({ removes, adds });
  };
  try {
    for (const group of groups)
      await table.engine.withBackgroundSession(signal, (session) => rewrite(session, group));
    return done;
  } catch (error) {
    await discardGroups(table, done);
    throw error;
  }
}

/** The groups whose files are all still live. Undefined where none is, or the table is no longer what was planned for. */
export async function changeAt(
  session: Session,
  latest: Snapshot,
  plan: OptimizePlan,
  groups: Rewritten[],
): Promise<Change | undefined> {
  if (
    latest.metadata.id !== plan.tableId ||
    layoutOf(latest) !== plan.layout ||
    purgedAt(latest) > plan.version
  )
    return undefined;
  const paths = literal(groups.flatMap(({ removes }) => removes.map(({ path }) => path)));
  const files = `SELECT * REPLACE (NULL AS stats) FROM ${await liveFiles(session, latest)} WHERE path IN (SELECT unnest(${paths}))`;
  const live =
    latest.version === plan.version ? undefined : new Set((await addsOf(session, files)).map(logicalFileId));
  const holding = groups.filter(({ removes }) =>
    removes.every((file) => live?.has(logicalFileId(file)) ?? true),
  );
  if (holding.length === 0) return undefined;
  const [adds, removes] = [holding.flatMap((group) => group.adds), holding.flatMap((group) => group.removes)];
  return {
    operation: 'OPTIMIZE',
    parameters: plan.parameters,
    definition: latest,
    adds,
    removes,
    dataChange: false,
    keepsRowIds: trackingFields(latest).length > 0,
    metrics: {
      numAddedFiles: adds.length,
      numRemovedFiles: removes.length,
      numAddedBytes: sum(adds.map(({ size }) => size)),
      numRemovedBytes: sum(removes.map(({ size }) => size)),
      numDeletionVectorsRemoved: removes.filter(({ deletionVector }) => deletionVector).length,
    },
    catchUp: (later) => changeAt(session, later, plan, holding),
  };
}

export const OPTIMIZE: JobKind<{ table: Table }, OptimizePlan, Add[][], Rewritten[], Written> = {
  name: 'optimize',
  async runTask({ tables: { table }, plan, options }, groups) {
    // The files say all but the schema, so any version with the planned one will do.
    const latest = mustExist(table, await table.log.latest());
    if (layoutOf(latest) !== plan.layout) return [];
    const done = await rewriteGroups(table, latest, plan, groups, options.signal).catch(
      async (error: unknown) => {
        // A vacuum or purge may have taken its files. Those groups would not have been committed.
        const isUnread = hasCode(error, 'damaged_table', 'query_failed', 'not_found');
        if (isUnread && horizonOf(present(await table.log.latest())) > plan.version) return [];
        throw error;
      },
    );
    // A purge deletes only the uploads that it saw, and these may hold its rows.
    if (purgedAt(present(await table.log.latest())) <= plan.version) return done;
    await discardGroups(table, done);
    return [];
  },
  async finish({ tables: { table }, plan, options }, results) {
    const lost = new SiltError('commit_timeout', 'The files that were rewritten have changed.');
    return transact(table, options, (latest, commit) =>
      table.engine.withSession(options.signal, async (session) => {
        const change = await changeAt(session, mustExist(table, latest), plan, results.flat());
        if (!change) throw lost;
        return commit(session, change);
      }),
    ).catch((error: unknown) => {
      if (error !== lost) throw error;
      return undefined;
    });
  },
  discard: ({ tables: { table } }, results) => discardGroups(table, results.flat()),
};
