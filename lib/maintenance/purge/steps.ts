// The two halves of a purge: its commit, and the deleting that follows.
import { groupBy, present } from '../../base/collections.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { packTasks } from '../../jobs/run.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { tidyFolder } from '../../storage/folder-or-bucket.ts';
import { withoutProperties, withSchema } from '../../table/schema/definition.ts';
import type { Table } from '../../table/table.ts';
import { TAG_PREFIX } from '../../table/versions/tags.ts';
import type { CommitChange, WriteOptions, Written } from '../../table/commit/transact.ts';
import { discardFiles, storeFiles } from '../../table/write/uploads.ts';
import { pastOf } from './past-files.ts';
import { copiedFrom } from './copies.ts';
import { withOriginsMarked } from './field-origins.ts';
import { withoutFields } from './fields.ts';
import { deleteLeftovers } from './leftovers.ts';
import { endingHistory, sealPurge } from './seal.ts';
import { Search, type Traces } from './traces.ts';
import { countRows, rewriteFiles } from '../optimize/rewrite.ts';
import { trackingFields } from '../optimize/row-ids.ts';
import { maintenanceSettingsOf } from '../settings.ts';
import { deleteFiles } from '../vacuum/table-folder.ts';
import { cutLog, survey } from '../vacuum/vacuum.ts';

const MAX_GROUP_FILES = 1000;

export function purgeGroups(table: Table, base: Snapshot, files: readonly Add[]): Add[][] {
  const bytes = maintenanceSettingsOf(table, base.metadata.configuration).targetFileBytes;
  return [...groupBy(files, ({ partitionValues }) => JSON.stringify(partitionValues)).values()].flatMap(
    (partition) => packTasks(partition, ({ size }) => Math.max(size, bytes / MAX_GROUP_FILES), bytes),
  );
}

export async function commitPurge(
  table: Table,
  search: Search,
  base: Snapshot,
  traces: Traces,
  commit: CommitChange,
  signal?: AbortSignal,
): Promise<Written | undefined> {
  const adds: Add[] = [];
  const discard = (): Promise<void> => discardFiles(table, adds);
  // The marks are stored, since the history that they were read from is about to end.
  const marked = await withOriginsMarked(table, base);
  const schema = traces.fields.length > 0 ? withoutFields(marked, traces.fields) : marked;
  const sources = [...(await copiedFrom(table, base)).values()];
  let rows = 0;
  try {
    for (const group of purgeGroups(table, base, traces.live)) {
      await search.withCondition(base, async ({ session, edit }, condition) => {
        const without = { alias: edit.alias, condition };
        rows += await countRows(session, base, group, without);
        adds.push(
          ...(await storeFiles(table, await rewriteFiles(session, base, group, { without, schema }))),
        );
      });
    }
    // The search may have taken hours, and a job beside it has been copying rows.
    traces.uncommitted = (await search.withCondition(base, pastOf)).uncommitted;
  } catch (error) {
    await discard();
    throw error;
  }
  const definition = withoutProperties(
    withSchema(base, schema, table.runtime.uuid),
    traces.tags.map((name) => TAG_PREFIX + name),
  );
  const ending = endingHistory(
    table,
    base,
    traces.live.length === 0 || base.metadata.partitionColumns.length === 0,
  );
  // Metadata, even unchanged, makes every writer in flight start over, so that its uploads can be deleted.
  const restart = traces.tags.length === 0 && schema === base.schema ? [{ metaData: base.metadata }] : [];
  const actions = [...restart, ...(ending.actions ?? [])];
  const change = {
    ...ending,
    actions,
    definition,
    adds,
    sources,
    removes: traces.live,
    isRefresh: true,
    keepsRowIds: trackingFields(base).length > 0,
    metrics: { numDeletedRows: rows },
    discard,
  };
  return table.engine.withSession(signal, (session) => commit(session, change, { rows }));
}

/** The log goes last, since it is what shows a purge to be unfinished. */
export async function deleteTraces(
  resolver: Resolver,
  table: Table,
  uncommitted: string[],
  startMs: number,
  options: WriteOptions,
): Promise<void> {
  const { log, engine, runtime } = table;
  await sealPurge(table, options);
  const latest = present(await log.latest());
  const version = purgedAt(latest);
  await deleteLeftovers(resolver, table, latest);
  await engine.withSession(undefined, async (session) => {
    const expiry = { horizon: version, logCut: version, cutoffMs: runtime.now() };
    const { files, cut } = await survey(session, resolver, table, expiry, uncommitted);
    await deleteFiles(
      log.store,
      files.map(({ key }) => key),
    );
    await tidyFolder(log.store, startMs);
    await cutLog(session, table, cut);
  });
  await engine.withSession(undefined, (session) => session.dropCopies());
}
