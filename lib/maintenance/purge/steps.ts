// The two halves of a purge: its commit, and the deleting that follows.
import { groupBy, present, sum } from '../../base/collections.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { JobOptions, OrHandedOver } from '../../jobs/job.ts';
import { runJob, packTasks } from '../../jobs/run.ts';
import { horizonOf, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { PUBLISHERS } from '../../table/publish/publishers.ts';
import { withoutProperties, withSchema } from '../../table/schema/definition.ts';
import type { Table } from '../../table/table.ts';
import { TAG_PREFIX } from '../../table/versions/tags.ts';
import type { CommitChange, Written } from '../../table/commit/transact.ts';
import { discardFiles } from '../../table/write/uploads.ts';
import { pastOf } from './past-files.ts';
import { copiedFrom } from './copies.ts';
import { withOriginsMarked } from './field-origins.ts';
import { withoutFields } from './fields.ts';
import { deleteLeftovers } from './leftovers.ts';
import { endingHistory, sealPurge } from './seal.ts';
import type { Rounds } from './rounds.ts';
import type { Traces } from './traces.ts';
import { trackingFields } from '../optimize/row-ids.ts';
import { maintenanceSettingsOf } from '../settings.ts';
import { despiteCleanup } from '../vacuum/despite-cleanup.ts';
import { deletionOf, survey, VACUUM, type Vacuumed } from '../vacuum/vacuum.ts';

const MAX_GROUP_FILES = 1000;

function purgeGroups(table: Table, base: Snapshot, files: readonly Add[]): Add[][] {
  const bytes = maintenanceSettingsOf(table, base.metadata.configuration).targetFileBytes;
  return [...groupBy(files, ({ partitionValues }) => JSON.stringify(partitionValues)).values()].flatMap(
    (partition) => packTasks(partition, ({ size }) => Math.max(size, bytes / MAX_GROUP_FILES), bytes),
  );
}

/** How many live rows of these files match. */
export async function countPurged(
  table: Table,
  rounds: Rounds,
  base: Snapshot,
  files: Add[],
): Promise<number> {
  const results = await rounds.run(base, { kind: 'count' }, files, (left) => purgeGroups(table, base, left));
  return sum(results.map(({ rows = 0 }) => rows));
}

/** `beforeCommit` runs once the files have been rewritten, after which nothing is handed to tasks. */
export async function commitPurge(
  table: Table,
  rounds: Rounds,
  base: Snapshot,
  traces: Traces,
  {
    commit,
    beforeCommit,
    signal,
  }: { commit: CommitChange; beforeCommit(): Promise<void>; signal?: AbortSignal },
): Promise<Written | undefined> {
  const written: Add[] = [];
  const discard = (): Promise<void> => discardFiles(table, written);
  // The marks are stored, since the history that they were read from is about to end.
  const marked = await withOriginsMarked(table, base);
  const schema = traces.fields.length > 0 ? withoutFields(marked, traces.fields) : marked;
  const sources = [...(await copiedFrom(table, base)).values()];
  let [adds, rows]: [Add[], number] = [[], 0];
  try {
    const cut = (left: Add[]): Add[][] => purgeGroups(table, base, left);
    const results = await rounds.run(base, { kind: 'rewrite', schema }, traces.live, cut, written);
    adds = results.flatMap((result) => result.adds ?? []);
    rows = sum(results.map((result) => result.rows ?? 0));
    await beforeCommit();
    // The search may have taken hours, and a job beside it has been copying rows.
    traces.uncommitted = (await rounds.withCondition(base, pastOf)).uncommitted;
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
  { userName, driver, answers }: JobOptions,
): Promise<OrHandedOver<Vacuumed>> {
  const { log, engine, runtime } = table;
  // Past the commit it is too late to cancel, or to leave the work to a job that has yet to be stored.
  const options = { userName, driver: answers && driver };
  const answer = await runJob(VACUUM, { table }, options, async () => {
    await sealPurge(table, options);
    const latest = present(await log.latest());
    const version = purgedAt(latest);
    await deleteLeftovers(resolver, table, latest);
    const expiry = { horizon: version, logCut: version, cutoffMs: runtime.now() };
    const unneeded = await despiteCleanup(table, () =>
      engine.withSession(undefined, (session) => survey(session, resolver, table, expiry, uncommitted)),
    );
    // The survey has gone by any vacuum or purge that came meanwhile, and whose publishers may not have run yet.
    const newest = present(await log.latest());
    if (horizonOf(newest) > horizonOf(latest))
      for (const publisher of PUBLISHERS) await publisher.beforeVacuum?.(table, newest);
    return { ...deletionOf(table, unneeded, startMs), access: {}, outlastsCancel: true };
  });
  await engine.withSession(undefined, (session) => session.dropCopies());
  return answer;
}
