// Upserts a split file, whose rows no one function can hold. It takes three rounds of tasks:
//
// 1. The file's rows, and the keys of the table's rows, are sorted into buckets by a hash of the key.
// 2. Each bucket keeps the newest row of each key. It stores the rows with new keys, and passes each of the others
//    to the sets of the table's files that have its key.
// 3. Each such set is edited as by any other upsert.
import { compareText, present, sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { type ErrorCode, SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Wording } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import type { Column } from '../../engine/types.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Add } from '../../protocol/actions.ts';
import { fetchPart } from '../../query/split/tasks.ts';
import { type Change, writeChange } from '../../table/commit/change.ts';
import { commitTimeout } from '../../table/commit/transact.ts';
import { editFiles } from '../../table/rows/apply.ts';
import type { RowEdit } from '../../table/rows/edit.ts';
import { assertEditable, editRows, filesToEdit, inSets } from '../../table/rows/editor.ts';
import { insertRows } from '../../table/rows/inserts.ts';
import {
  type Editing,
  logicalFileId,
  numberedColumns,
  type PartialEdit,
  writesChanges,
} from '../../table/rows/partial-edit.ts';
import { targetRows } from '../../table/rows/target.ts';
import { noRows, scan } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import { live, mustExist } from '../../table/table.ts';
import { savedRows, saveRows } from '../../table/write/saved-rows.ts';
import { discardFiles } from '../../table/write/uploads.ts';
import { writeFiles } from '../../table/write/write.ts';
import { toSqlType } from '../../values/sql-types.ts';
import type { StagedRows } from '../convert/stage.ts';
import { sameValues } from '../growth/earlier-rows.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';
import { type Placement, placedEdit } from '../place/placement.ts';
import { type Keyed, newestRows, repeatsAmong, spelled } from '../place/upsert.ts';
import { type RoundJob, roundKey, type RoundKind, roundKind } from './load-job.ts';
import { cannotBeSplitFor } from './split-file.ts';

/** The bucket or the set of files that a row goes to. */
const PLACE = '"silt place"';
/** The set of the table's files that has a key. */
const SET = 'silt set';

interface Plan extends Pick<StagedRows, 'definition' | 'rewrite'> {
  version: number;
  placement: Placement & { keyed: Keyed };
  buckets: number;
}

/** By bucket or by set, the key under which its rows are saved among the job's answers. */
type Parts = Record<number, string>;

interface Result {
  parts: Parts;
  partial?: PartialEdit;
  stored?: PartialEdit['stored'];
  /** How many keys a bucket has. */
  rows?: number;
  tie?: { code: ErrorCode; wording: Wording; message: string };
}

/** An edit that changes no row. It reads the table's files as the file will leave them. */
function idleEdit({ definition, rewrite }: Plan): RowEdit {
  return { operation: 'MERGE', definition, rewrite, alias: 'target', clauses: [], filter: ANY_ROW };
}

function columnsOf({ definition: { schema }, placement }: Plan): { all: Column[]; keys: Column[] } {
  const all = schema.fields.map(({ name, type }) => ({ name, type: toSqlType(type) }));
  const keys = spelled(schema, placement.keyed.key).map((key) =>
    present(all.find(({ name }) => name === key)),
  );
  return { all, keys };
}

const listOf = (columns: readonly Column[]): string => columns.map(({ name }) => identifier(name)).join(', ');
const withSet = (keys: Column[]): Column[] => [...keys, { name: SET, type: toSqlType('integer') }];

/** Saves the rows of each PLACE apart. */
async function scatter(
  session: Session,
  job: RoundJob<Plan>,
  rows: string,
  columns: Column[],
): Promise<Parts> {
  const sorted = await session.temporary(`FROM (${rows}) ORDER BY ${PLACE}`);
  const parts: Parts = {};
  const places = await session.rows<{ place: number }>(
    `SELECT DISTINCT ${PLACE}::INTEGER AS place FROM ${sorted}`,
  );
  for (const { place } of places) {
    const [path, key] = [session.newPath(), `rows/${job.tables.table.runtime.uuid()}`];
    await saveRows(
      session,
      { sql: `SELECT ${listOf(columns)} FROM ${sorted} WHERE ${PLACE} = ${place}`, columns },
      path,
    );
    await present(job.options.answers).createFrom(key, path);
    parts[place] = key;
  }
  return parts;
}

/** A query for saved rows, unless some are gone. */
async function gather(
  session: Session,
  job: RoundJob<Plan>,
  keys: string[],
  columns: Column[],
): Promise<string | undefined> {
  const paths = await inParallel(keys, (key) => fetchPart(session, present(job.options.answers), { key }));
  return paths.every((path) => path !== undefined) ? savedRows(columns, paths) : undefined;
}

function upsertRound<Task>(
  name: string,
  work: (editing: Editing, job: RoundJob<Plan>, task: Task) => Promise<Result | null>,
): RoundKind<Plan, Task, Result> {
  return roundKind<Plan, Task, Result>(name, async (job, task) => {
    const {
      tables: { table },
      plan,
    } = job;
    const latest = mustExist(table, await table.log.latest());
    if (purgedAt(latest) > plan.version) return null;
    const base = await table.log.at(plan.version, latest);
    const result = await table.engine.withSession(job.options.signal, (session) =>
      work({ session, table, base, edit: idleEdit(plan) }, job, task),
    );
    if (purgedAt(present(await table.log.latest())) <= plan.version)
      return result && { ...result, stored: result.partial?.stored };
    // A purge deletes only the uploads that it saw.
    await discardFiles(table, result?.partial?.stored ?? []);
    return null;
  });
}

/** `set` numbers a set of the table's files. Without it, the files hold the new rows. */
const SORT = upsertRound<{ files: Add[]; set?: number }>(
  'sortUpsert',
  async (editing, job, { files, set }) => {
    const { session, base } = editing;
    const { all, keys } = columnsOf(job.plan);
    const bucket = `hash(${listOf(keys)}) % ${job.plan.buckets} AS ${PLACE}`;
    if (set === undefined) {
      const { sql } = await scan(session, { ...base, ...job.plan.definition }, files);
      return { parts: await scatter(session, job, `SELECT *, ${bucket} FROM (${sql})`, all) };
    }
    const numbered = files.map((file, position) => ({ ...file, position }));
    const from = await targetRows(
      editing,
      numbered,
      keys.map(({ name }) => name),
    );
    const rows = `SELECT ${listOf(keys)}, ${set} AS ${identifier(SET)}, ${bucket} FROM ${from}`;
    return { parts: await scatter(session, job, rows, withSet(keys)) };
  },
);

const MATCH = upsertRound<{ rows: string[]; keys: string[] }>('matchUpsert', async (editing, job, task) => {
  const { session, edit } = editing;
  const { definition, placement } = job.plan;
  const { all, keys } = columnsOf(job.plan);
  const rows = await gather(session, job, task.rows, all);
  const held = task.keys.length > 0 ? await gather(session, job, task.keys, withSet(keys)) : '';
  if (rows === undefined || held === undefined) return null;
  const { ties, isUnique } = await repeatsAmong(session, definition.schema, rows, placement.keyed);
  const [tie] = ties.values();
  if (tie) return { parts: {}, tie: { code: tie.code, wording: tie.wording, message: tie.message } };

  const newest = await session.temporary(
    newestRows(definition.schema, rows, { ...placement.keyed, isUnique }),
  );
  const on = sameValues(
    keys.map(({ name }) => name),
    'newest',
    'held',
  ).join(' AND ');
  const join = (how: string): string =>
    `FROM ${newest} AS newest ${how} JOIN (SELECT DISTINCT * FROM (${held})) AS held ON ${on}`;
  const parts = held
    ? await scatter(session, job, `SELECT newest.*, held.${identifier(SET)} AS ${PLACE} ${join('')}`, all)
    : {};
  const fresh = `FROM (${held ? join('ANTI') : `FROM ${newest}`}) AS fresh(${numberedColumns(definition.schema)})`;
  const files = await writeFiles(session, definition, fresh, session.limits.taskBytes);
  const { definition: _, ...partial } = await insertRows(
    editing,
    files,
    '',
    writesChanges(edit) && !placement.replacesAll,
  );
  return { parts, partial, rows: await session.countRows(`FROM ${newest}`) };
});

/** The upsert of rows that are known to have a match, or of none. */
async function updating(editing: Editing, plan: Plan, rows: string | undefined): Promise<Editing> {
  const edit = await placedEdit(
    editing,
    plan,
    plan.placement,
    rows ?? noRows({ ...editing.base, ...plan.definition }).sql,
  );
  return { ...editing, edit: { ...edit, source: { ...present(edit.source), notMatched: [] } } };
}

const APPLY = upsertRound<{ files: Add[]; rows: string[] }>('applyUpsert', async (editing, job, task) => {
  const rows =
    task.rows.length > 0 ? await gather(editing.session, job, task.rows, columnsOf(job.plan).all) : '';
  if (rows === undefined) return null;
  return {
    parts: {},
    partial: await editFiles(await updating(editing, job.plan, rows || undefined), task.files),
  };
});

export const UPSERT_ROUNDS = [SORT, MATCH, APPLY];

/** The change that upserts the rows of `converted`, which are stored files in no commit. It throws a tie as the file's fault. */
export async function largeUpsert(
  { session, table, base: latest, job }: LoadAttempt,
  { definition: { protocol, metadata, schema }, rewrite }: StagedRows,
  converted: Add[],
  placement: Plan['placement'],
): Promise<Change> {
  const { replacesAll, replaces = [] } = placement;
  // The rows that a cut key has overwritten can be found only with all of the file at hand.
  if (replaces.some(({ version }) => version))
    throw cannotBeSplitFor(table, 'upserts in place of its earlier rows');
  const [base, pieces] = [present(live(latest)), inSets(table, converted)];
  const definition = { protocol, metadata, schema };
  const plan = { definition, rewrite, placement, version: base.version, buckets: 2 * pieces.length };
  const idle = { session, table, base, edit: idleEdit(plan) };
  const editing = replacesAll ? idle : await updating(idle, plan, undefined);
  assertEditable(editing);
  const candidates = replacesAll ? [] : await filesToEdit(idle);
  const sets = inSets(table, candidates);
  // Any other commit of rows may have brought one of the keys, so it starts the rounds anew.
  const state = [converted.map(logicalFileId), candidates.map(logicalFileId), placement];
  const round = async <Task>(kind: RoundKind<Plan, Task, Result>, tasks: Task[]): Promise<Result[]> => {
    const key = roundKey(base, kind.name, state, tasks);
    const [results] = tasks.length > 0 ? await present(job).results<Result>(key) : [[]];
    if (results) return results;
    await job?.handOver(kind, table, key, async () => ({ plan, tasks }));
    throw commitTimeout(table);
  };
  const partsFor = (results: Result[], place: number): string[] =>
    results.flatMap(({ parts }) => parts[place] ?? []);

  const sorted = await round(SORT, [
    ...pieces.map((files) => ({ files })),
    ...sets.map((files, set) => ({ files, set })),
  ]);
  const buckets = Array.from({ length: plan.buckets }, (_, bucket) => ({
    rows: partsFor(sorted.slice(0, pieces.length), bucket),
    keys: partsFor(sorted.slice(pieces.length), bucket),
  }));
  const matched = await round(
    MATCH,
    buckets.filter(({ rows }) => rows.length > 0),
  );
  const inserts = matched.flatMap(({ partial }) => partial ?? []);
  const [tie] = matched
    .flatMap((result) => result.tie ?? [])
    .toSorted((a, b) => compareText(a.message, b.message));
  if (tie) {
    await discardFiles(table, [...converted, ...inserts.flatMap(({ stored }) => stored)]);
    throw new SiltError(tie.code, tie.wording);
  }
  const rows = sum(matched.map((result) => result.rows ?? 0));
  if (replacesAll) {
    const adds = inserts.flatMap((partial) => partial.adds);
    return {
      ...writeChange(definition, [], 'overwrite'),
      adds,
      metrics: { numFiles: adds.length, numOutputRows: rows },
    };
  }

  const edits = sets.map((files, set) => ({ files, rows: partsFor(matched, set) }));
  const touched = edits.filter(
    (edit) => edit.rows.length > 0 || rewrite !== undefined || replaces.length > 0,
  );
  const applied = await round(APPLY, touched);
  const edit = { ...editing.edit, source: { ...present(editing.edit.source), rows } };
  return editRows(
    { ...editing, edit },
    {
      given: [...inserts, ...applied.flatMap(({ partial }) => partial ?? [])],
      candidates: touched.flatMap(({ files }) => files),
      readsTable: true,
    },
  );
}
