// Finds the rows of a derived table that must go, and takes them out of only the files that hold them.
import { present, sum } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Relation } from '../../engine/types.ts';
import { packTasks } from '../../jobs/run.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import type { Change } from '../../table/commit/change.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { editFiles } from '../../table/rows/apply.ts';
import type { RowEdit } from '../../table/rows/edit.ts';
import { assertEditable, editRows, inSets } from '../../table/rows/editor.ts';
import type { PartialEdit } from '../../table/rows/partial-edit.ts';
import { type NumberedFile, stagedRows } from '../../table/rows/target.ts';
import { POSITION, scan } from '../../table/scan/scan.ts';
import { ANY_ROW, filesMatching, type Filter } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import { type QueryRows, stageQuery, stageRows } from '../../table/write/insert.ts';
import { hasOrigins, ORIGIN_FIELDS, withOrigins } from '../../table/write/origins.ts';
import { smallFileBytes, smallFileBytesNear, wantsSmallFiles } from '../../table/write/small-files.ts';
import { discardFiles } from '../../table/write/uploads.ts';
import type { StagedFile } from '../../table/write/write.ts';
import { comparable, difference } from './row-values.ts';
import { isPrintable, valueCondition } from './value-condition.ts';

/** Each column by which files are skipped adds a join to the query that lists them. */
const MAX_SKIPPING_COLUMNS = 8;
const MAX_LISTED_VALUES = 1000;
const MAX_COPIED_APART = 8;

/** A table at one version, and the definition that it is about to get. */
export interface TakeOutTarget {
  session: Session;
  table: Table;
  base: Snapshot;
  definition: Definition;
}

export interface Found {
  files: NumberedFile[];
  /** A table with the POSITION of each row among `files`. Empty text where there was nothing to look for. */
  rows: string;
  /** False if some rows may be there and were not found. */
  isComplete: boolean;
}

const NOTHING: Found = { files: [], rows: '', isComplete: true };

/** Runs `select` on the files that may pass the filter, a set at a time, and holds what it gives. */
async function search(
  { session }: TakeOutTarget,
  snapshot: Snapshot,
  { filter, columns }: { filter: Filter; columns: string[] },
  select: (rows: string) => string,
  shape: string[],
): Promise<Pick<Found, 'files' | 'rows'>> {
  const matching = filesMatching(snapshot, await liveFiles(session, snapshot), filter);
  const adds = await addsOf(session, `FROM (${matching}) WHERE isWanted ORDER BY modificationTime, path`);
  const files = adds.map((add, position) => ({ ...add, position }));
  const rows = await session.temporary(
    `SELECT ${[POSITION, ...shape].map((name) => `0::BIGINT AS ${name}`).join(', ')} WHERE false`,
  );
  for (const set of inSets(session, files))
    await session.step(async () => {
      const wanted = { filter: ANY_ROW, columns, hasPositions: true, isJoined: true };
      const { sql } = await scan(session, snapshot, set, wanted);
      await session.run(`INSERT INTO ${rows} ${select(`(${sql})`)}`);
    });
  return { files, rows };
}

/** One row of the table for each of `wanted`, with the same values in the columns that those have. */
export async function findByValue(target: TakeOutTarget, wanted: Relation): Promise<Found> {
  const { session, table, base, definition } = target;
  if (!(await session.hasRows(wanted.sql))) return NOTHING;
  const names = wanted.columns.map(({ name }) => name);
  // Writing them and reading them back gives the values as the table stores them.
  const { files: staged } = await stageQuery(
    session,
    table.name,
    definition,
    { ...wanted, inputBytes: 0 },
    names,
  );
  const count = sum(staged.map(({ rows }) => rows));
  const stored = await stagedRows(session, table, definition, staged);
  const columns = stored.columns.filter(({ name }) => names.includes(name));
  const keys = columns.flatMap(({ name, type }) =>
    comparable(`held.${identifier(name)}`, type).map((sql, index) => ({
      sql,
      type,
      column: index === 0 && type.kind === 'scalar' && type.name !== 'VARIANT' ? name : undefined,
    })),
  );
  const distinct = await session.temporary(`
    SELECT *, row_number() OVER () AS id FROM (
      SELECT ${keys.map(({ sql }, index) => `${sql} AS k${index}`).join(', ')}, count(*) AS copies
      FROM (${stored.sql}) AS held GROUP BY ALL)`);
  const ofEach = (value: (key: string) => string): string =>
    `[${keys.map((_, index) => value(`k${index}`)).join(', ')}]`;
  const { areFilled, variety } = await session.row<{ areFilled: boolean[]; variety: number[] }>(`
    SELECT ${ofEach((key) => `count(${key}) = count(*)`)} AS areFilled,
      ${ofEach((key) => `count(DISTINCT ${key})::DOUBLE`)} AS variety FROM ${distinct}`);
  // The column with the most values is likely an id. Testing that alone spares decoding most of the others.
  const [best] = keys
    .flatMap((key, index) => (key.column !== undefined && isPrintable(key.type) ? [{ ...key, index }] : []))
    .toSorted((a, b) => present(variety[b.index]) - present(variety[a.index]));
  const narrowing = best
    ? await valueCondition(session, best.sql, {
        query: `FROM ${distinct}`,
        column: `k${best.index}`,
        type: best.type,
        maxListed: MAX_LISTED_VALUES,
      })
    : 'true';
  const filters = keys.flatMap(({ column }, index): Filter[] =>
    column !== undefined && areFilled[index]
      ? [{ op: 'among', path: [column], query: `SELECT k${index} FROM ${distinct}` }]
      : [],
  );
  // Only an equality lets DuckDB skip row groups.
  const on = keys.map(
    ({ sql }, index) => `${sql} ${areFilled[index] ? '=' : 'IS NOT DISTINCT FROM'} wanted.k${index}`,
  );
  const equal = await search(
    target,
    { ...base, ...definition },
    { filter: { op: 'and', filters: filters.slice(0, MAX_SKIPPING_COLUMNS) }, columns: names },
    (rows) =>
      `SELECT ${POSITION}, wanted.id, wanted.copies FROM ${rows} AS held JOIN ${distinct} AS wanted ON ${on.join(' AND ')} WHERE ${narrowing}`,
    ['id', 'copies'],
  );
  const rows = await session.temporary(
    `SELECT ${POSITION} FROM ${equal.rows} QUALIFY row_number() OVER (PARTITION BY id ORDER BY ${POSITION} DESC) <= copies`,
  );
  return { files: equal.files, rows, isComplete: (await session.countRows(`FROM ${rows}`)) === count };
}

/**
 * The rows that came from some source rows. `gone` is a table of each one's `hash`, and how many `copies` of it went.
 * Of equal source rows, those that `before` found count first, and then the newest.
 */
export async function findByOrigin(target: TakeOutTarget, gone: string, before?: Found): Promise<Found> {
  const { session, base } = target;
  if (!(await session.hasRows(`FROM ${gone}`))) return NOTHING;
  const columns = ORIGIN_FIELDS.map(({ name }) => name);
  const [hash] = columns.map(identifier);
  const { files, rows: all } = await search(
    target,
    withOrigins(base),
    { filter: ANY_ROW, columns },
    // The same pass finds the rows that have no origin.
    (rows) =>
      `SELECT ${POSITION}, ${columns.map(identifier).join(', ')} FROM ${rows}
      WHERE coalesce(${hash}, 0) IN (SELECT hash FROM ${gone} UNION ALL SELECT 0)`,
    ['hash', 'version', 'place'],
  );
  const earlier = before?.rows
    ? `UNION ALL SELECT DISTINCT NULL, hash, version, place FROM ${before.rows}`
    : '';
  const rows = await session.temporary(`
    SELECT ${POSITION}, hash, version, place FROM (
      SELECT *, bool_or(${POSITION} IS NULL) OVER (PARTITION BY hash, version, place) AS isTaken
      FROM (FROM ${all} ${earlier}) JOIN ${gone} USING (hash))
    QUALIFY dense_rank() OVER (PARTITION BY hash ORDER BY isTaken DESC, version DESC, place DESC) <= copies
      AND ${POSITION} IS NOT NULL`);
  return { files, rows, isComplete: !(await session.hasRows(`FROM ${all} WHERE hash IS NULL`)) };
}

/** Cuts the files into the sets that are edited together, so that the table's files keep about their size. */
function setsToEdit(
  { table, base }: TakeOutTarget,
  files: NumberedFile[],
): { sets: NumberedFile[][]; fileBytes?: number } {
  const sets = inSets(table, files) as NumberedFile[][];
  const sizes = files.map(({ size }) => size);
  if (isEnabled(base.metadata.configuration, 'delta.enableDeletionVectors')) return { sets };
  // Many files are copied together and split again, which takes every core, but mixes their rows.
  if (files.length > MAX_COPIED_APART && wantsSmallFiles(base) && base.metadata.partitionColumns.length === 0)
    return { sets, fileBytes: smallFileBytesNear(sum(sizes) / files.length) };
  const most = sizes.reduce((a, b) => Math.max(a, b), smallFileBytes(0));
  return { sets: sets.flatMap((set) => packTasks(set, ({ size }) => size, most)) };
}

/** A change that takes out the rows that were found, and adds the staged files. */
export async function takenOut(
  target: TakeOutTarget,
  found: Found,
  staged: readonly StagedFile[],
): Promise<Change> {
  const { session, table, base, definition } = target;
  const touched =
    found.files.length === 0
      ? []
      : await session.rows<{ file: number }>(
          `SELECT DISTINCT (${POSITION} >> 32)::INTEGER AS file FROM ${found.rows} ORDER BY file`,
        );
  const edit: RowEdit = {
    operation: 'DELETE',
    definition: hasOrigins(base) ? withOrigins(definition) : definition,
    alias: 'target',
    clauses: [],
    filter: ANY_ROW,
    findColumns: [],
    isRefresh: true,
  };
  const given: PartialEdit[] = [];
  const discard = (): Promise<void> =>
    discardFiles(
      table,
      given.flatMap(({ stored }) => stored),
    );
  const files = touched.map(({ file }) => present(found.files[file]));
  try {
    const { sets, fileBytes } = setsToEdit(target, files);
    for (const set of sets) {
      // An edit numbers the files of each set from zero.
      const numbers = set.map(({ position }, index) => `(${position}, ${index})`);
      const positions = `SELECT (own::BIGINT << 32) + (${POSITION} & 4294967295) AS ${POSITION}
        FROM ${found.rows} JOIN (VALUES ${numbers.join(', ')}) AS files(file, own) ON file = ${POSITION} >> 32`;
      const deleting = { session, table, base, edit: { ...edit, clauses: [{}], fileBytes } };
      assertEditable(deleting);
      given.push(await editFiles(deleting, set, positions));
    }
    const change = await editRows(
      { session, table, base, edit },
      { files: staged, given, candidates: files, readsTable: true },
    );
    return {
      ...change,
      definition,
      isEmpty: false,
      async discard() {
        await Promise.all([discard(), change.discard?.()]);
      },
    };
  } catch (error) {
    await discard();
    throw error;
  }
}

/** A change that writes only what differs between `before`, which are rows of the table, and `after`. */
export async function patched(
  target: TakeOutTarget,
  before: string,
  after: QueryRows,
): Promise<Change | undefined> {
  const { session, table, definition } = target;
  const { removed, added } = await difference(session, before, after);
  const found = await findByValue(target, removed);
  if (!found.isComplete) return undefined;
  return takenOut(target, found, await stageRows(session, table.name, definition, added));
}
