import { sum } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import { hasFeature } from '../../protocol/features.ts';
import { allFields, sameName, type StructField } from '../../protocol/schema/schema.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import { partitionFields, partitionValue } from '../../values/partition-values.ts';
import { sqlOf, toSqlType } from '../../values/sql-types.ts';
import { fromStored } from '../../values/stored-values.ts';
import { chooseFiles, type Chosen, type KnownFile, knownFiles } from './chosen-files.ts';
import { asFiles } from '../commit/file-actions.ts';
import { columnBytes } from './fetch-size.ts';
import { type ReadLayout, layoutsOf } from './file-layouts.ts';
import type { QueryRows } from '../write/insert.ts';
import { localPaths } from './local-paths.ts';
import { lookupsOf } from './lookups.ts';
import { loadMasks } from './row-masks.ts';
import { ANY_ROW, filesMatching, type Filter } from './skipping.ts';
import { liveFiles } from '../../log/file-list.ts';

/** Where a row is: its file's position in the high 32 bits, and its number in that file in the low ones. */
export const POSITION = '"silt position"';

export interface Scan extends QueryRows {
  filesRead: number;
  filesSkipped: number;
  /** This is set where it has no rows yet, since about so many bytes were wanted. */
  unreadBytes?: number;
}

type ScanCounts = Pick<Scan, 'inputBytes' | 'filesRead' | 'filesSkipped'>;

export function totalOf(scans: readonly Scan[]): ScanCounts {
  const total = (count: keyof ScanCounts): number => sum(scans.map((rows) => rows[count]));
  return {
    inputBytes: total('inputBytes'),
    filesRead: total('filesRead'),
    filesSkipped: total('filesSkipped'),
  };
}

export interface ScanOptions {
  filter: Filter;
  /** The others are null. By default all are read. */
  columns?: readonly string[];
  /** `files` has a column `onlyVector`. Where it is set, only the rows in that deletion vector are read. */
  hasOnlyVectors?: boolean;
  /** Each file has a `position`, and the rows get POSITION after their own. */
  hasPositions?: boolean;
  /** The planner must know its size, which takes a look at each file's footer. */
  isJoined?: boolean;
  /** If the columns take more bytes than this, the scan only says how many. */
  unreadPast?: number;
}

/** A column of the table, and where its values come from. */
interface Output {
  field: StructField;
  twin: StructField;
  source: 'nothing' | 'partition' | 'file';
}

function outputsOf(snapshot: Snapshot, columns: readonly string[] | undefined): Output[] {
  const twins = physical(snapshot).schema.fields;
  const partitions = partitionFields(snapshot);
  return snapshot.schema.fields.map((field, index) => {
    const isRead = field.type !== 'void' && (columns?.includes(field.name) ?? true);
    return {
      field,
      twin: twins[index] ?? field,
      source: !isRead ? 'nothing' : partitions.includes(field) ? 'partition' : 'file',
    };
  });
}

function selectList(
  outputs: Output[],
  valueOf: (output: Output, index: number) => string | undefined,
): string {
  return outputs
    .map(
      (output, index) =>
        `${valueOf(output, index) ?? `NULL::${sqlOf(output.field.type)}`} AS ${identifier(output.field.name)}`,
    )
    .join(', ');
}

async function rowConditions(
  session: Session,
  snapshot: Snapshot,
  { files: { lists, names } }: ReadLayout,
): Promise<string[]> {
  const conditions: string[] = [];
  const hasAny = async (list: string): Promise<boolean> =>
    names.includes(list) &&
    (await session.row<{ any: boolean }>(`SELECT list_count(${lists}.${list}) > 0 AS "any"`)).any;
  if (await hasAny('vectors'))
    conditions.push(`NOT ${await loadMasks(session, snapshot, `${lists}.vectors`)}`);
  if (await hasAny('onlyVectors')) {
    const isUnset = `list_transform(${lists}.onlyVectors, lambda vector: vector IS NULL)[file_index::BIGINT + 1]`;
    conditions.push(`(${isUnset} OR ${await loadMasks(session, snapshot, `${lists}.onlyVectors`)})`);
  }
  return conditions;
}

async function layoutRows(
  session: Session,
  snapshot: Snapshot,
  outputs: Output[],
  layout: ReadLayout,
  filter: Filter,
): Promise<string> {
  const { files, columns, nameInFile } = layout;
  const read: { name: string; type: StructField['type']; stored: string }[] = [];
  const select = selectList(outputs, ({ field, twin, source }, index) => {
    if (source === 'partition') return `(${files.lists}.p${index})[file_index::BIGINT + 1]`;
    const position =
      source === 'file' ? columns.findIndex(({ name }) => sameName(name, nameInFile(twin) ?? '')) : -1;
    const column = columns[position];
    if (!column) return undefined;
    read.push({ name: field.name, type: field.type, stored: column.name });
    // Given a stated schema, DuckDB picks a field that it reads by itself by position, not by name. So it must read all of them.
    const value =
      allFields(field.type).length > 0
        ? `(CASE WHEN s${position} IS NOT NULL THEN s${position} END)`
        : `s${position}`;
    return fromStored(value, column.type, [field.type, twin.type], nameInFile);
  });
  const conditions = await rowConditions(session, snapshot, layout);
  const position = files.names.includes('positions')
    ? `, (${files.lists}.positions)[file_index::BIGINT + 1] + file_row_number AS ${POSITION}`
    : '';
  // DuckDB itself uses the bloom filters of a file that it reads in place.
  const lookups = isReadInPlace(snapshot.store) ? [] : await lookupsOf(session, filter, read);
  const rows = { lookups, isNumbered: conditions.length > 0 || position !== '' };
  const paths = await localPaths(
    session,
    snapshot,
    files,
    read.map(({ stored }) => stored),
    rows,
  );
  return `SELECT ${select}${position} FROM ${layout.reader(paths)} WHERE ${conditions.join(' AND ') || 'true'}`;
}

export function noRows(snapshot: Snapshot): Scan {
  const outputs = outputsOf(snapshot, []);
  return {
    sql: `SELECT ${selectList(outputs, () => undefined)} WHERE false`,
    columns: outputs.map(({ field }) => ({ name: field.name, type: toSqlType(field.type) })),
    inputBytes: 0,
    filesRead: 0,
    filesSkipped: 0,
  };
}

async function chosenFor(
  session: Session,
  snapshot: Snapshot,
  files: string | readonly KnownFile[],
  wanted: ScanOptions,
  outputs: Output[],
): Promise<Chosen> {
  const partitions = outputs.flatMap(({ twin, source }, index) =>
    source === 'partition' ? [[`p${index}`, partitionValue(twin)]] : [],
  );
  const isKnown = typeof files !== 'string' && wanted.filter === ANY_ROW && partitions.length === 0;
  const known = isKnown ? await knownFiles(session, snapshot, files, wanted.hasPositions) : undefined;
  if (known) return known;
  const from = typeof files === 'string' ? files : asFiles(files, { position: 'BIGINT' });
  return chooseFiles(session, snapshot, filesMatching(snapshot, from, wanted.filter), {
    ...Object.fromEntries(partitions),
    // A change feed reaches back to before the feature was dropped.
    ...((hasFeature(snapshot.protocol, 'deletionVectors') || wanted.hasOnlyVectors) && {
      vectors: 'CASE WHEN deletionVector.storageType IS NOT NULL THEN deletionVector END',
    }),
    ...(wanted.hasOnlyVectors && { onlyVectors: 'onlyVector' }),
    ...(wanted.hasPositions && { positions: 'position::BIGINT << 32' }),
  });
}

/** The rows of a version, from the files and row groups that may pass the filter. `files` is its `liveFiles`, or some of them. */
export async function scan(
  session: Session,
  snapshot: Snapshot,
  files: string | readonly KnownFile[],
  wanted: ScanOptions = { filter: ANY_ROW },
): Promise<Scan> {
  const outputs = outputsOf(snapshot, wanted.columns);
  const chosen = await chosenFor(session, snapshot, files, wanted, outputs);
  const stored = outputs.filter(({ source }) => source === 'file').map(({ twin }) => twin);
  const counts = { inputBytes: chosen.bytes * 3, filesRead: chosen.count, filesSkipped: chosen.skipped };
  const { unreadPast = Number.POSITIVE_INFINITY } = wanted;
  if (chosen.bytes > unreadPast) {
    const sizes = await session.rows<{ url: string; size: number }>(
      `SELECT unnest(${chosen.lists}.urls) AS url, unnest(${chosen.lists}.sizes)::DOUBLE AS size`,
    );
    const unreadBytes = await columnBytes(
      snapshot,
      sizes,
      stored.map(({ name }) => name),
    );
    if (unreadBytes > unreadPast) return { ...noRows(snapshot), ...counts, unreadBytes };
  }
  const parts: string[] = [];
  for (const layout of chosen.count > 0
    ? await layoutsOf(session, snapshot, chosen, stored, wanted.isJoined)
    : []) {
    parts.push(await layoutRows(session, snapshot, outputs, layout, wanted.filter));
  }
  return {
    ...noRows(snapshot),
    ...(parts.length > 0 && { sql: parts.join(' UNION ALL ') }),
    ...counts,
  };
}

/** Scans all of a snapshot's files. */
export async function scanTable(session: Session, snapshot: Snapshot, options?: ScanOptions): Promise<Scan> {
  return scan(session, snapshot, await liveFiles(session, snapshot), options);
}
