// What a purge does to one set of data files, in its own process or in a job's task.
import { inParallel } from '../../base/concurrency.ts';
import { identifier } from '../../base/quote.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { DROPPED_AT } from '../../protocol/properties/properties.ts';
import { findField, type StructType } from '../../protocol/schema/schema.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { targetRows } from '../../table/rows/target.ts';
import { POSITION, scan } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import { withoutProperties } from '../../table/schema/definition.ts';
import { storeFiles } from '../../table/write/uploads.ts';
import { countRows, rewriteFiles } from '../optimize/rewrite.ts';
import { hasValue, type NestedField } from './fields.ts';
import { unlessUnreadable } from './past-files.ts';

const SOURCE_FILE = '_source_file';
export const MAX_CLUES = 10_000;

export type FileWork =
  /** With `mayBeUnreadable`, a file that cannot be read is a finding and not a fault. */
  | { kind: 'find'; mayBeUnreadable?: boolean }
  /** Looks for values of these fields in the rows that match, in the other rows, or in a tagged version's. */
  | { kind: 'fields'; fields: NestedField[]; rows: 'erased' | 'kept' | { version: number } }
  | { kind: 'count' }
  | { kind: 'rewrite'; schema: StructType };

export interface FileResult {
  /** The paths of the files with a match, and of those that could not be read. */
  holding?: string[];
  unreadable?: string[];
  /** What the matching rows tell of the landing files that they came from. */
  sourceFiles?: string[];
  clues?: string[][];
  /** The places, among those that were asked about, of the fields that have a value. */
  fields?: number[];
  /** How many live rows match. */
  rows?: number;
  adds?: Add[];
}

/** Runs `work` in a session of its own, in which the purge's condition can be evaluated. */
export type WithCondition = <T>(work: (editing: Editing, condition: string) => Promise<T>) => Promise<T>;

/** A dropped table keeps its columns, and its files are searched like any other's. */
export function asLive(snapshot: Snapshot): Snapshot {
  return { ...snapshot, ...withoutProperties(snapshot, [DROPPED_AT]) };
}

async function find(editing: Editing, condition: string, files: Add[]): Promise<FileResult> {
  const { session, base, edit } = editing;
  const columns = edit.findColumns ?? base.schema.fields.map(({ name }) => name);
  const source = findField(base.schema, SOURCE_FILE)?.name;
  const telling = columns.filter(
    (name) => name !== source && typeof findField(base.schema, name)?.type === 'string',
  );
  const whole = files.map((file, position) => ({ ...file, deletionVector: undefined, position }));
  const hits = await session.temporary(`
    SELECT DISTINCT (${POSITION} >> 32)::INTEGER AS file, ${source ? identifier(source) : 'NULL'}::VARCHAR AS source,
      [${telling.map((name) => `${identifier(name)}::VARCHAR`).join(', ')}]::VARCHAR[] AS clue
    FROM ${await targetRows(editing, whole, source ? [...columns, source] : columns)} WHERE (${condition})`);
  const distinct = async <T>(value: string, limit = ''): Promise<T[]> =>
    (
      await session.rows<{ value: T }>(
        `SELECT DISTINCT ${value} AS value FROM ${hits} WHERE value IS NOT NULL ${limit}`,
      )
    ).map((row) => row.value);
  const positions = new Set(await distinct<number>('file'));
  return {
    holding: files.filter((_, position) => positions.has(position)).map(({ path }) => path),
    sourceFiles: await distinct<string>('source'),
    clues: await distinct<string[]>("list_filter(clue, lambda text: text <> '')", `LIMIT ${MAX_CLUES}`),
  };
}

/** Halves its way to the files that cannot be read. */
async function findOrUnreadable(withCondition: WithCondition, files: Add[]): Promise<FileResult> {
  const found = await withCondition((...bound) => find(...bound, files)).catch(unlessUnreadable);
  if (found !== true) return found;
  if (files.length === 1) return { unreadable: files.map(({ path }) => path) };
  const middle = files.length >> 1;
  const halves = await inParallel(
    [files.slice(0, middle), files.slice(middle)],
    (half) => findOrUnreadable(withCondition, half),
    1,
  );
  return {
    holding: halves.flatMap(({ holding = [] }) => holding),
    unreadable: halves.flatMap(({ unreadable = [] }) => unreadable),
    sourceFiles: halves.flatMap(({ sourceFiles = [] }) => sourceFiles),
    clues: halves.flatMap(({ clues = [] }) => clues).slice(0, MAX_CLUES),
  };
}

async function fieldsWithValues(
  { session, table, base, edit }: Editing,
  condition: string,
  files: Add[],
  { fields, rows }: Extract<FileWork, { kind: 'fields' }>,
): Promise<FileResult> {
  const snapshot = typeof rows === 'object' ? await table.log.at(rows.version, base) : base;
  const where = typeof rows === 'object' ? 'true' : `(${condition})${rows === 'kept' ? ' IS NOT TRUE' : ''}`;
  const columns = edit.findColumns && [
    ...edit.findColumns,
    ...fields.flatMap(({ path }) => path.slice(0, 1)),
  ];
  const { sql } = await scan(session, snapshot, files, { filter: ANY_ROW, columns });
  const tests = fields.map(({ path }, index) => `bool_or(${hasValue(snapshot.schema, path)}) AS f${index}`);
  const found = await session.row<Record<string, boolean | null>>(
    `SELECT ${tests.join(', ')} FROM (${sql}) AS ${identifier(edit.alias)} WHERE ${where}`,
  );
  return { fields: [...fields.keys()].filter((index) => found[`f${index}`]) };
}

export function workOn(withCondition: WithCondition, work: FileWork, files: Add[]): Promise<FileResult> {
  if (work.kind === 'find')
    return work.mayBeUnreadable
      ? findOrUnreadable(withCondition, files)
      : withCondition((...bound) => find(...bound, files));
  if (work.kind === 'fields')
    return withCondition((...bound) => fieldsWithValues(...bound, files, work)).catch((error: unknown) => {
      if (work.rows !== 'erased') throw error;
      unlessUnreadable(error);
      return { fields: work.fields.flatMap(({ isTyped }, index) => (isTyped ? index : [])) };
    });
  return withCondition(async ({ session, table, base, edit }, condition) => {
    const without = { alias: edit.alias, condition };
    const rows = await countRows(session, base, files, without);
    if (work.kind === 'count') return { rows };
    const staged = await rewriteFiles(session, base, files, { without, schema: work.schema });
    return { rows, adds: await storeFiles(table, staged) };
  });
}
