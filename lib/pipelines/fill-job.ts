// A first fill or a rebuild from a large table, as a job.
import { stat } from 'node:fs/promises';
import { present } from '../base/collections.ts';
import { SiltError } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import type { Column } from '../engine/types.ts';
import type { Planning } from '../jobs/job.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Action } from '../protocol/actions.ts';
import { gathered, type SplitJob, savePart } from '../query/split/tasks.ts';
import { type PlannedWrite, planWrite, type WritePlan, writeKind } from '../query/split/write-job.ts';
import type { Withdrawn } from '../table/commit/transact.ts';
import { live } from '../table/table.ts';
import { type QueryRows, stageRows } from '../table/write/insert.ts';
import { namedAndTyped, saveRows } from '../table/write/saved-rows.ts';
import { writeSide } from '../table/write/side-table.ts';
import { smallFileBytes, wantsSmallFiles } from '../table/write/small-files.ts';
import { originActions, sideSources } from './changes/side-writes.ts';
import type { Derivation } from './derivation.ts';
import { hiddenFailure } from './disclosure.ts';
import { DROPPED, verdictsOn } from './expectations.ts';
import { noteFailure } from './failures.ts';
import {
  type Fill,
  INPUT_BYTES_PER_STORED,
  type RefreshChange,
  type Refreshing,
  SPLIT_INPUT_BYTES,
} from './refreshing.ts';
import { keepsRows, positionActions } from './step.ts';
import { rowsFromPartials } from './views/materialized-view.ts';

interface Details extends Pick<Fill, 'partials'> {
  derivation: Derivation;
  /** It does not make or replace its table. */
  isRefresh: boolean;
  /** Whoever asked may not know its query, or the rows that it reads. */
  hidesErrors?: boolean;
  /** The table of dropped rows: its columns, the positions that it gets, and its version when the plan was made. */
  dropped?: { columns: Column[]; actions: Action[]; version?: number; sources?: string[] };
}

export type PlannedFill = PlannedWrite<Details>;

/** Keeps a view's partials for its next refresh, and gives its rows. */
async function viewRows(
  session: Session,
  { tables, plan }: SplitJob<WritePlan<Details>>,
  rows: QueryRows,
): Promise<QueryRows> {
  const { partials } = plan.details;
  if (!partials) return rows;
  const path = session.newPath();
  await saveRows(session, rows, path);
  const inputBytes = (await stat(path)).size * INPUT_BYTES_PER_STORED;
  await tables.table.log.store.createFrom(partials.key, path);
  return {
    sql: rowsFromPartials(partials, rows.columns, path, inputBytes),
    columns: partials.columns,
    inputBytes,
  };
}

export const FILL = writeKind<Details>('fill', {
  async onError(error, { tables: { table }, plan: { details, change } }) {
    if (!(error instanceof SiltError) || error.code === 'cancelled') return undefined;
    // A stored job ends here, and never returns to the refresh that planned it.
    if (details.isRefresh && error.kind !== 'transient')
      await noteFailure(table, change.definition.metadata.id, error).catch(() => undefined);
    return details.hidesErrors ? hiddenFailure(error) : undefined;
  },
  async stage(session, job, given) {
    const { name } = job.tables.table;
    const {
      change: { definition },
      details,
      bytes,
      writesInTasks,
    } = job.plan;
    const { rows, metrics, dropped } = await verdictsOn(
      session,
      name,
      details.derivation,
      await viewRows(session, job, given),
    );
    const isSplit =
      rows.inputBytes > SPLIT_INPUT_BYTES &&
      wantsSmallFiles(definition) &&
      definition.metadata.partitionColumns.length === 0 &&
      (writesInTasks || details.partials !== undefined);
    const fileBytes = smallFileBytes(writesInTasks ? bytes : rows.inputBytes / INPUT_BYTES_PER_STORED);
    const files = await stageRows(session, name, definition, rows, isSplit ? fileBytes : undefined);
    return { files, definition, metrics, setAside: dropped && (await savePart(session, job, dropped)) };
  },
  async beforeCommit(session, { tables, plan, parts }, setAside) {
    const { dropped } = plan.details;
    if (!dropped) return true;
    const { columns, actions, version, sources } = dropped;
    const { sql } = await gathered(session, parts, setAside, { columns });
    // A refresh that has come further since the plan would find its dropped rows gone.
    const isAhead = (held: Snapshot | undefined): boolean =>
      held?.version !== version &&
      actions.some(
        ({ txn }) =>
          txn && (held?.txns.get(txn.appId)?.version ?? -1) > Math.max(txn.version, -1) && txn.version >= 0,
      );
    let isDue = true;
    await writeSide(session, await tables.table.beside(DROPPED), {
      ownerId: plan.change.definition.metadata.id,
      rows: { sql: `SELECT ${namedAndTyped(columns)} FROM (${sql})`, columns },
      replaces: true,
      actions,
      sources,
      isAlwaysWritten: plan.details.derivation.kind === 'materialized view',
      isDue: (held) => (isDue = !isAhead(held)),
    });
    return isDue;
  },
});

/** `holder` is the newest version in the table's folder, and `change` the commit that is to follow it. */
export async function planFill(
  refreshing: Refreshing,
  holder: Snapshot | undefined,
  { fill, ...change }: RefreshChange,
  planning: Planning,
  hidesErrors = false,
): Promise<Withdrawn<PlannedFill>> {
  const { session, resolver, table, base, id, derivation, sources, step } = refreshing;
  const { query, partials } = present(fill);
  const columns = partials?.columns ?? query.columns;
  // Trying no rows refuses a bad expectation or column before any task runs.
  const nulls = `SELECT ${namedAndTyped(columns)} FROM (SELECT ${columns.map((_, at) => `NULL AS c${at}`).join(', ')}) LIMIT 0`;
  const tried = await verdictsOn(session, table.name, derivation, { sql: nulls, columns, inputBytes: 0 });
  await stageRows(session, table.name, change.definition, tried.rows);
  const details: Details = { derivation, isRefresh: base !== undefined, partials, hidesErrors };
  if (tried.dropped) {
    const side = await (await table.beside(DROPPED)).log.latest();
    const own = await originActions(refreshing, tried.dropped);
    const actions = positionActions(side, id, step, sources, table.runtime.now(), own);
    const read = sideSources(refreshing);
    details.dropped = { columns: tried.dropped.columns, actions, version: side?.version, sources: read };
  }
  // Refreshes go on meanwhile. The rebuild replaces their rows and positions together, and a further one catches up.
  const held = live(holder);
  const isStrict = !held || keepsRows(held);
  // The owner cannot lose the right to read the sources, and whoever asks for the refresh does not need it.
  const reader = resolver.user && resolver;
  const write = { base: holder, query, change, details, isStrict, reader };
  const { withdrawn } = await planWrite(session, { ...write, access: base ? 'write' : 'create' }, planning);
  const alsoWrites = {
    tables: details.dropped ? [table.name + DROPPED] : [],
    caches: partials && [partials.key],
  };
  return { withdrawn: { ...withdrawn, alsoWrites, readsAs: resolver.user } };
}
