// INSERT … REPLACE WHERE as a job. Some tasks take out the old rows, as a DELETE's do. If the query is large, others
// write its rows, as an INSERT's do. The finish commits both as one edit.
import { present, sum } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Column } from '../../engine/types.ts';
import type { JobKind, Planned, Planning } from '../../jobs/job.ts';
import { undoingUnlessCommitted } from '../../log/commit-guard.ts';
import type { Add } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import { recordsOf } from '../../table/commit/file-actions.ts';
import type { Written } from '../../table/commit/transact.ts';
import { dropsWholeFiles } from '../../table/rows/drop-files.ts';
import { firstClause } from '../../table/rows/edit.ts';
import { inSets } from '../../table/rows/editor.ts';
import { type BoundRowEdit, EDIT_ROWS, type EditPlan, planEdit, tablesOfEdit } from '../../table/rows/job.ts';
import {
  addChanges,
  type Editing,
  makePartialEdit,
  numberedColumns,
  type PartialEdit,
  writesChanges,
} from '../../table/rows/partial-edit.ts';
import { restoreReads } from '../../table/scan/attached-reads.ts';
import type { KnownFile } from '../../table/scan/chosen-files.ts';
import { markOf } from '../../table/scan/read-tables.ts';
import { type Scan, scan } from '../../table/scan/scan.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { explained, stageQuery } from '../../table/write/insert.ts';
import { savedRows, saveRows } from '../../table/write/saved-rows.ts';
import { discardFiles, storeFiles } from '../../table/write/uploads.ts';
import { type StagedFiles, writeFiles } from '../../table/write/write.ts';
import { isOutdated, mergedRows, type Part, type SplitJob, type SplitTables, withPlan } from './tasks.ts';
import { type PlannedWrite, type Targets, WRITE_QUERY, type WritePlan } from './write-job.ts';

/** The attachments of the edit are named apart from those of the query. */
const EDIT = 'edit-';
const ROWS = 'rows';

interface Plan {
  edit: EditPlan;
  marks: Record<string, string>;
  /** The new rows come from a large query, or else are attached. */
  rows: { write: WritePlan<Targets> } | { columns: Column[]; inputBytes: number };
}

type Task = { replaced: Add[] } | { read: KnownFile[] };
/** Null is the result of a task whose plan is out of date. */
type Result = { partial?: PartialEdit; part?: Part } | null;
type ReplaceJob = SplitJob<Plan>;
export type PlannedReplace = Planned<Plan, Task>;

/** A new row outside the condition would not be replaced when the statement is run again. */
export async function assertReplaceable({ session, table, edit }: Editing, rows: string): Promise<void> {
  const [stray] = await session.shownRows(
    `FROM (${rows}) AS ${identifier(edit.alias)} WHERE ${firstClause(edit.clauses)} IS NULL`,
  );
  if (stray)
    throw new SiltError(
      'constraint_violated',
      `Nothing was written to ${table.name}: REPLACE WHERE does not hold for the new row ${stray}. Widen the condition, or filter the query by it.`,
    );
}

function editJob(job: ReplaceJob): SplitJob<EditPlan> {
  return { ...job, plan: job.plan.edit, attachment: (name) => job.attachment(EDIT + name) };
}

/** Checks new rows that have been stored, and makes them a part of the edit. */
function insertsOf(job: ReplaceJob, adds: Add[]): Promise<PartialEdit> {
  const { table } = job.tables;
  const { edit, version } = job.plan.edit;
  return table.engine.withLockedSession(job.options.signal, async (session) => {
    const base = await table.log.at(version, mustExist(table, await table.log.latest()));
    session.reach(base.store);
    await restoreReads(session, editJob(job));
    const editing = { session, table, base, edit };
    return makePartialEdit(editing, async (partial) => {
      Object.assign(partial, {
        adds,
        stored: [...adds],
        inserted: sum(adds.map((add) => present(recordsOf(add)))),
      });
      if (adds.length === 0) return;
      const { sql, inputBytes } = await scan(session, { ...base, ...edit.definition }, adds);
      await assertReplaceable(editing, sql);
      // Whole files go with no change files, and a commit's change files must tell all of it or nothing.
      if (writesChanges(edit) && !(await dropsWholeFiles(editing)))
        await addChanges(editing, partial, [`SELECT *, 'insert' FROM (${sql})`], inputBytes);
    });
  });
}

/** Stores the new rows that no task has. Undefined means that the plan is out of date. */
async function lastRows(
  job: ReplaceJob,
  parts: Part[],
): Promise<{ adds: Add[]; definition: Definition } | undefined> {
  const { table } = job.tables;
  const { rows } = job.plan;
  const { definition } = job.plan.edit.edit;
  const store = async (staged: StagedFiles): ReturnType<typeof lastRows> => ({
    adds: await storeFiles(table, staged.files),
    definition: staged.definition,
  });
  if ('columns' in rows)
    return table.engine.withSession(job.options.signal, async (session) => {
      const saved = `FROM (${savedRows(rows.columns, await job.attachment(ROWS))}) AS saved(${numberedColumns(definition.schema)})`;
      return store({ definition, files: await writeFiles(session, definition, saved, rows.inputBytes) });
    });
  if (rows.write.writesInTasks) return { adds: [], definition };
  const query = { ...job, plan: rows.write };
  return withPlan(query, async (session: Session) => {
    const merged = await mergedRows(session, query, parts);
    return store(await stageQuery(session, table.name, definition, merged, rows.write.details.targets));
  }).catch((error: unknown) => {
    throw explained(error, table.name);
  });
}

export const REPLACE_WHERE: JobKind<SplitTables, Plan, Task, Result, Written> = {
  name: 'replaceWhere',
  async runTask(job, task) {
    if (await isOutdated(job)) return null;
    if ('replaced' in task) return { partial: await EDIT_ROWS.runTask(editJob(job), task.replaced) };
    const { rows } = job.plan;
    const written =
      'write' in rows ? await WRITE_QUERY.runTask({ ...job, plan: rows.write }, task.read) : null;
    if (!written?.adds) return written && { part: written.part };
    const partial = await insertsOf(job, written.adds);
    if (!(await isOutdated(job))) return { partial };
    // A purge may have come too early to see them.
    await discardFiles(job.tables.table, partial.stored);
    return null;
  },
  async finish(job, results) {
    if (results.includes(null) || (await isOutdated(job))) return undefined;
    const last = await lastRows(
      job,
      results.flatMap((result) => result?.part ?? []),
    );
    if (!last) return undefined;
    const own = await insertsOf(job, last.adds);
    const partials = [...results.flatMap((result) => result?.partial ?? []), own];
    const { edit } = job.plan;
    const plan = { ...edit, edit: { ...edit.edit, definition: last.definition } };
    const discardOwn = (): Promise<void> => discardFiles(job.tables.table, own.stored);
    const commit = async (table: Table): Promise<Written | undefined> =>
      (await isOutdated(job))
        ? undefined
        : EDIT_ROWS.finish({ ...editJob(job), tables: { table }, plan }, partials);
    const written = await undoingUnlessCommitted(job.tables.table, commit, discardOwn);
    if (!written) await discardOwn();
    return written;
  },
  uploads: 'committed',
  discard: ({ tables }, results) =>
    discardFiles(
      tables.table,
      results.flatMap((result) => result?.partial?.stored ?? []),
    ),
};

/** `rows` are the new rows: the plan of a large query, or a scan of those that have been staged. */
export async function planReplace(
  editing: Editing,
  bound: BoundRowEdit,
  replaced: Add[],
  rows: PlannedWrite<Targets> | Scan,
  { losses, attach }: Planning,
): Promise<PlannedReplace> {
  const { session, table, base } = editing;
  const edit = await planEdit(editing, bound, { losses, attach: (name) => attach(EDIT + name) });
  const marks = { table: markOf(base) };
  const tasks = inSets(table, replaced).map((files) => ({ replaced: files }));
  const bytes = sum(replaced.map(({ size }) => size));
  const read = await tablesOfEdit(editing, bound);
  if (!('plan' in rows)) {
    await saveRows(session, rows, attach(ROWS));
    return {
      plan: { edit, marks, rows: { columns: rows.columns, inputBytes: rows.inputBytes } },
      tasks,
      bytes,
      ...read,
    };
  }
  return {
    plan: { edit, marks: { ...rows.plan.marks, ...marks }, rows: { write: rows.plan } },
    tasks: [...rows.tasks.map((files) => ({ read: files })), ...tasks],
    bytes: bytes + rows.bytes,
    tables: { ...read.tables, ...rows.tables },
    access: { ...read.access, ...rows.access },
    holdsRowsOf: [...read.holdsRowsOf, ...(rows.holdsRowsOf ?? [])],
    isOutdated: async () => (await read.isOutdated()) || !!(await rows.isOutdated?.()),
  };
}
