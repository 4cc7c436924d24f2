// Which of the rows with one key stays: the highest in sequence, and of those the last uploaded.
import { groupBy, sum } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { setting } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { columnName, findField, IDENTITY_STEP, type StructType } from '../../protocol/schema/schema.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { scanTable } from '../../table/scan/scan.ts';
import type { Table } from '../../table/table.ts';
import type { StagedFile } from '../../table/write/write.ts';
import { toSqlType } from '../../values/sql-types.ts';
import { jsonObject, jsonText } from '../../values/value-text.ts';
import {
  dataFields,
  hasLineage,
  isLineage,
  type RowOrigin,
  originOf,
  rowsFrom,
  SOURCE_FILE,
} from './lineage.ts';

const RANK = '"silt rank"';

export interface Keyed {
  key: readonly string[];
  sequenceBy: readonly string[];
  /** For each upload among the rows, oldest first, its files. Absent where they are all one upload. */
  uploads?: string[][];
  /** Loads in the table that were uploaded after some of those, after how many, and the columns that they lacked. */
  later?: { origin: RowOrigin; after: number; lacks?: readonly string[] }[];
  /** Columns in which a row that is there already keeps its values. */
  kept?: readonly string[];
  /** More such columns, for the rows of some files. */
  keptBy?: { files: string[]; kept: readonly string[] }[];
  /** No two of the rows have one key. */
  isUnique?: boolean;
}

/** The columns as the table spells them. A setting may name one by its header. */
export function spelled(schema: StructType, names: readonly string[]): string[] {
  return names.map((name) => {
    const found = findField(schema, name) ?? findField(schema, columnName(name, 0));
    if (found) return found.name;
    throw new SiltError('column_mismatch', `There is no column ${shown(name)} to match or order rows by.`);
  });
}

function ranked(rows: string, { uploads = [] }: Keyed): string {
  if (uploads.length < 2) return `SELECT *, 0 AS ${RANK} FROM (${rows})`;
  const ranks = uploads.flatMap((files, rank) => files.map(() => rank));
  return `SELECT staged.*, ${RANK} FROM (${rows}) AS staged
    JOIN (SELECT unnest(${literal(uploads.flat())}) AS file, unnest(${literal(ranks)}) AS ${RANK}) AS ranks ON staged.${SOURCE_FILE} = ranks.file`;
}

interface Repeats extends Pick<Keyed, 'isUnique'> {
  /** By their place in `uploads`, those with two rows that tie on key and sequence, and differ. */
  ties: Map<number, SiltError>;
}

export async function repeatsIn(
  session: Session,
  table: Table,
  definition: Definition,
  files: readonly StagedFile[],
  keyed: Keyed,
): Promise<Repeats> {
  const { sql } = await stagedRows(session, table, definition, files);
  return repeatsAmong(session, definition.schema, sql, keyed);
}

export async function repeatsAmong(
  session: Session,
  schema: StructType,
  rows: string,
  keyed: Keyed,
): Promise<Repeats> {
  const names = spelled(schema, [...keyed.key, ...keyed.sequenceBy]);
  const fields = schema.fields.filter(({ name }) => names.includes(name));
  const tie = [RANK, ...fields.map(({ name }) => identifier(name))].join(', ');
  const values = dataFields(schema.fields)
    .filter(({ name, metadata }) => names.includes(name) || !(IDENTITY_STEP in metadata))
    .map(({ name }) => identifier(name));
  const example = jsonObject(
    fields.map(({ name, type }) => [name, jsonText(identifier(name), toSqlType(type))]),
  );
  const repeats = (columns: string): Promise<boolean> =>
    session.hasRows(`SELECT ${columns} FROM (${ranked(rows, keyed)}) GROUP BY ALL HAVING count(*) > 1`);
  // Most files repeat no key, which their key columns alone can show.
  if (!(await repeats(spelled(schema, keyed.key).map(identifier).join(', '))))
    return { ties: new Map(), isUnique: true };
  if (!(await repeats(tie))) return { ties: new Map() };
  const ties = await session.rows<{ rank: number; example: string }>(`
    SELECT ${RANK}::INTEGER AS rank, min(${example}) AS example FROM (
      SELECT ${tie} FROM (SELECT DISTINCT ${RANK}, ${values.join(', ')} FROM (${ranked(rows, keyed)}))
      GROUP BY ALL HAVING count(*) > 1) GROUP BY ${RANK}`);
  const remedy =
    keyed.sequenceBy.length > 0
      ? 'Mend one of them, or add a column to the key or to silt.ingest.sequenceBy.'
      : worded`Mend one of them, add a column to the key, or name the column that says which is newer with ${setting('sequenceBy', 'updated_at')}.`;
  const faultOf = (key: string): SiltError =>
    new SiltError('bad_file', worded`Two rows have ${key} and differ, so neither is the newer. ${remedy}`);
  return { ties: new Map(ties.map(({ rank, example: key }) => [rank, faultOf(key)])) };
}

/** The columns that keep their values, given those that each file lacks. */
export function keptColumns(
  lacks: readonly { file: string; omitted: readonly string[] }[],
): Pick<Keyed, 'kept' | 'keptBy'> {
  const groups = [...groupBy(lacks, ({ omitted }) => JSON.stringify(omitted)).values()].map((group) => ({
    files: group.map(({ file }) => file),
    kept: group[0]?.omitted ?? [],
  }));
  return groups.length > 1 ? { keptBy: groups } : { kept: groups[0]?.kept };
}

/** Whether files that lack different columns cannot share a commit: one row would need values from two of them. */
export async function mixesColumns(
  session: Session,
  table: Table,
  { definition, files }: { definition: Definition; files: readonly StagedFile[] },
  { key, keptBy }: Keyed,
): Promise<boolean> {
  if (!keptBy) return false;
  const { sql } = await stagedRows(session, table, definition, files);
  const [names, shapes] = [
    keptBy.flatMap((group) => group.files),
    keptBy.flatMap((group, shape) => group.files.map(() => shape)),
  ];
  const mixed = await session.rows(`SELECT 1 FROM (${sql}) AS staged
    JOIN (SELECT unnest(${literal(names)}) AS file, unnest(${literal(shapes)}) AS shape) AS shapes ON staged.${SOURCE_FILE} = shapes.file
    GROUP BY ${spelled(definition.schema, key)
      .map((name) => `staged.${identifier(name)}`)
      .join(', ')}
    HAVING min(shapes.shape) < max(shapes.shape) LIMIT 1`);
  return mixed.length > 0;
}

/** One row for each key. A null in the sequence is lowest. */
export function newestRows(schema: StructType, rows: string, keyed: Keyed): string {
  if (keyed.isUnique) return rows;
  const key = spelled(schema, keyed.key).map(identifier);
  const order = [...spelled(schema, keyed.sequenceBy).map(identifier), RANK].map(
    (name) => `${name} DESC NULLS LAST`,
  );
  return `SELECT * EXCLUDE (${RANK}) FROM (${ranked(rows, keyed)})
    QUALIFY row_number() OVER (PARTITION BY ${key.join(', ')} ORDER BY ${order.join(', ')}) = 1`;
}

function isFromLaterUpload(schema: StructType, { uploads = [], later = [] }: Keyed): string {
  if (later.length === 0) return 'false';
  // Without lineage, any row may be.
  if (!hasLineage(schema)) return 'true';
  // For a row in the table, how many of the files were uploaded before it.
  const counts = [...groupBy(later, ({ after }) => String(after))].map(([after, group]) => {
    const { condition } = rowsFrom(
      schema,
      group.map(({ origin }) => origin),
      'target',
    );
    const count = sum(uploads.slice(0, Number(after)).map((upload) => upload.length));
    return `CASE WHEN ${condition} THEN ${count} ELSE 0 END`;
  });
  return `(coalesce(list_position(${literal(uploads.flat())}, source.${SOURCE_FILE}), 1) <= greatest(${counts.join(', ')}))`;
}

/** SQL over `target` and `source`: whether the row in the table gives way. */
export function givesWay(schema: StructType, keyed: Keyed): { condition: string; columns: string[] } {
  const columns = spelled(schema, keyed.sequenceBy);
  const condition = columns.map(identifier).reduceRight(
    (onTie, name) => `CASE WHEN source.${name} IS NOT DISTINCT FROM target.${name} THEN ${onTie}
      ELSE coalesce(source.${name} > target.${name}, target.${name} IS NULL) END`,
    `NOT ${isFromLaterUpload(schema, keyed)}`,
  );
  const lineage = keyed.later?.length ? schema.fields.filter(isLineage).map(({ name }) => name) : [];
  return { condition, columns: [...columns, ...lineage] };
}

/** Whether every row of a load is still in the table as it came. */
export async function isWhole(session: Session, base: Snapshot, entry: ReceiptEntry): Promise<boolean> {
  if (!hasLineage(base.schema)) return entry.version === base.version;
  const { condition, filter, columns } = rowsFrom(base.schema, [originOf(entry)], 'loaded');
  const { sql } = await scanTable(session, base, { filter, columns });
  return (await session.countRows(`FROM (${sql}) AS loaded WHERE ${condition}`)) === entry.rows;
}
