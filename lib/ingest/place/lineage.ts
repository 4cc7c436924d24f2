// The two columns that say which load a row came from.
import { type ErrorCode, SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { TimeSpan } from '../../protocol/actions.ts';
import { physicalPath } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import {
  field,
  findField,
  sameName,
  type StructField,
  type StructType,
} from '../../protocol/schema/schema.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import { partFoldersOf } from '../landing/landing-path.ts';

export const SOURCE_FILE = '_source_file';
export const INGESTED_AT = '_ingested_at';

export const LINEAGE_FIELDS: StructField[] = [field(SOURCE_FILE, 'string'), field(INGESTED_AT, 'timestamp')];

export function isLineage({ name, type }: StructField): boolean {
  return LINEAGE_FIELDS.some((lineage) => sameName(lineage.name, name) && lineage.type === type);
}

export function dataFields(fields: readonly StructField[]): StructField[] {
  return fields.filter((candidate) => !isLineage(candidate));
}

export function hasLineage({ fields }: StructType): boolean {
  return fields.filter(isLineage).length === LINEAGE_FIELDS.length;
}

export function needsLineage(what: string, code: ErrorCode): SiltError {
  return new SiltError(
    code,
    `${what}, but the table does not record which file a row came from. For later files, add the columns ${SOURCE_FILE} STRING and ${INGESTED_AT} TIMESTAMP; take these rows out with DELETE.`,
  );
}

/** A column that is dropped and added again is empty, and has another physical name. */
export function tracedBy(definition: Definition): string | undefined {
  if (!hasLineage(definition.schema)) return undefined;
  const names = LINEAGE_FIELDS.flatMap(({ name }) => physicalPath(definition, [name])).join();
  return sameName(names, `${SOURCE_FILE},${INGESTED_AT}`) ? undefined : names;
}

export function lacksTrace(entry: ReceiptEntry, latest: Definition | undefined): boolean {
  const isErased = latest !== undefined && !entry.isMerged && entry.tracedBy !== tracedBy(latest);
  return (entry.isUntraced === true || isErased) && entry.rows !== 0;
}

/** For a table that has the columns now, and lacked them when these rows came. */
export function cameUntraced(what: string, remedy: string, code: ErrorCode): SiltError {
  return new SiltError(
    code,
    `${what}, but they came before the table had its present ${SOURCE_FILE} and ${INGESTED_AT}, which record the file that a row came from. Take them out with DELETE${remedy}.`,
  );
}

export function ingestedAt(ms: number): string {
  return `make_timestamptz(${literal(ms * 1000)})`;
}

/** The rows of a file, or of a marker's folder: those of one load, or with no time those of any. */
export interface RowOrigin {
  file: string;
  isFolder?: boolean;
  ingestedMs?: number;
  /** For a file that has grown, the times of its earlier rows. */
  earlierMs?: readonly TimeSpan[];
  /** The commit of that load. */
  version?: number;
  /** For a file that has been moved, its rows under its former paths. */
  formerly?: readonly RowOrigin[];
}

/** The rows that a load's own commit added. */
export function lastOriginOf({ file = '', parts, ingestedMs, version, loadedAs }: ReceiptEntry): RowOrigin {
  return { file: loadedAs?.file ?? file, isFolder: parts !== undefined, ingestedMs, version };
}

/** All the rows that a load answers for. */
export function originOf(entry: ReceiptEntry): RowOrigin {
  return { ...lastOriginOf(entry), earlierMs: entry.growth?.earlierMs, formerly: entry.formerly };
}

export interface RowsFrom {
  /** SQL over `alias`, which is never null. */
  condition: string;
  filter: Filter;
  columns: string[];
}

export function rowsFrom(schema: StructType, origins: readonly RowOrigin[], alias?: string): RowsFrom {
  const columns = LINEAGE_FIELDS.map(({ name }) => findField(schema, name)?.name ?? name);
  const [fileColumn = '', timeColumn = ''] = columns;
  const prefix = alias === undefined ? '' : `${alias}.`;
  const [file, time] = [prefix + identifier(fileColumn), prefix + identifier(timeColumn)];
  const path = [fileColumn];
  const files = origins.flatMap((origin) => (origin.isFolder ? [] : [origin, ...(origin.formerly ?? [])]));
  const folders = origins.flatMap(({ file: marker, isFolder, ingestedMs }) =>
    isFolder ? partFoldersOf(marker).map((folder) => ({ folder, ingestedMs })) : [],
  );
  const among = (value: string, texts: string[]): string[] =>
    texts.length > 0 ? [`${value} IN (${texts.map(literal).join(', ')})`] : [];
  const conditions = [
    ...among(
      file,
      files.flatMap((origin) => (origin.ingestedMs === undefined ? [origin.file] : [])),
    ),
    ...among(
      `concat(epoch_ms(${time}), ' ', ${file})`,
      files.flatMap((origin) =>
        origin.ingestedMs === undefined ? [] : [`${origin.ingestedMs} ${origin.file}`],
      ),
    ),
    ...files.flatMap(({ file: name, earlierMs = [] }) =>
      earlierMs.map(
        ([from, to]) =>
          `${file} = ${literal(name)} AND ${time} BETWEEN ${ingestedAt(from)} AND ${ingestedAt(to)}`,
      ),
    ),
    ...folders.map(
      ({ folder, ingestedMs }) =>
        `starts_with(${file}, ${literal(folder)}) AND ${ingestedMs === undefined ? 'true' : `${time} = ${ingestedAt(ingestedMs)}`}`,
    ),
  ];
  // '0' is the character after '/'.
  const filters = folders.map(({ folder }): Filter => ({
    op: 'and',
    filters: [
      { op: '>=', path, values: [literal(folder)] },
      { op: '<', path, values: [literal(`${folder.slice(0, -1)}0`)] },
    ],
  }));
  if (files.length > 0) filters.push({ op: '=', path, values: files.map((origin) => literal(origin.file)) });
  return {
    condition: `coalesce(${conditions.join(' OR ') || 'false'}, false)`,
    filter: { op: 'or', filters },
    columns,
  };
}
