// The one query that turns files into the table's rows.
import { groupBy, present } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import { literal } from '../../base/quote.ts';
import {
  checkEntries,
  checkSpellings,
  convertCell,
  convertCheckedJson,
  convertJson,
} from '../../formats/convert/convert-json.ts';
import { convertText } from '../../formats/convert/convert-text.ts';
import { convertTyped } from '../../formats/convert/convert-typed.ts';
import { jsonEntries, valueAtAny } from '../../formats/json/json-sql.ts';
import { merge, type Observed } from '../../formats/observe/observed.ts';
import type { Source } from '../../formats/source.ts';
import { type CellConversion, convertAlike, FEW_COLUMNS } from '../../formats/convert/alike-columns.ts';
import { provisionalFor, type Place, PLAIN_READING } from '../../formats/convert/reading.ts';
import { type DataType, sameName, type StructField } from '../../protocol/schema/schema.ts';
import type { InputRows } from '../../table/write/filled-columns.ts';
import { ROW_NUMBER } from '../../table/write/rules.ts';
import { sqlOf } from '../../values/sql-types.ts';
import { isLineage, SOURCE_FILE } from '../place/lineage.ts';
import { folderNumber, jsonNullValues, withoutNullValues } from '../schema/observe.ts';
import type { FilePlan } from '../schema/plan.ts';
import type { IngestSettings } from '../settings.ts';

/** A file this large is written alone, which saves a pass to count its rows. */
const LARGE_FILE_BYTES = 32 * MIB;

/** A smaller file is quickly encoded together with its neighbours, and a larger one is split. */
const COPIED_BYTES = { least: 4 * MIB, most: 512 * MIB };

export function mayBeCopied({ isParquet = false, size }: Source): boolean {
  return isParquet && size >= COPIED_BYTES.least && size <= COPIED_BYTES.most;
}

export interface Conversion {
  fields: StructField[];
  settings: IngestSettings;
  ingestedAtMs: number;
  isProvisional: boolean;
  /** Set where the kernel has read the files. */
  parsed?: ParsedRows;
}

interface ParsedRows {
  /** A query with `file`, and each cell or key as `c<index>`. */
  sql: string;
  /** The indexes of those that have their column's type already, or are checked JSON for a nested one. The others are text, or JSON's text. */
  typed: ReadonlySet<number>;
}

/** Splits files into groups that one query can convert. */
export function groupFiles(files: readonly FilePlan[]): FilePlan[][] {
  const spelling = (_: string, value: unknown): unknown => (value instanceof Map ? [...value] : value);
  const keyOf = ({ input: { source }, columns, readings, padding }: FilePlan): string => {
    if (source.size > LARGE_FILE_BYTES || mayBeCopied(source)) return source.path;
    const origins = [...columns].map(([key, { origin, header, spellings, index, observed }]) => {
      const nestedKeys =
        origin === 'key' &&
        JSON.stringify(observed, (name, value) =>
          name === 'kinds' || name === 'numbers' ? undefined : spelling(name, value),
        );
      return JSON.stringify([
        key,
        origin,
        spellings ?? header,
        origin === 'key' ? nestedKeys : index,
        readings.get(key),
      ]);
    });
    return JSON.stringify([source.layout, origins.toSorted(), padding.length]);
  };
  return [...groupBy(files, keyOf).values()];
}

/** A value that is the same throughout each file of the group. */
function perFile(group: readonly FilePlan[], valueOf: (file: FilePlan) => string | null): string {
  const values = group.map(valueOf);
  return values.length === 1
    ? `${literal(values[0])}::VARCHAR`
    : `(${literal(values)}::VARCHAR[])[file::BIGINT + 1]`;
}

export function seenIn(group: readonly FilePlan[], name: string): Observed {
  return group.map((file) => present(file.columns.get(name.toLowerCase())).observed).reduce(merge);
}

function placeOf(group: readonly FilePlan[], name: string, row: string, isProvisional: boolean): Place {
  return { path: [name], reading: present(group[0]?.readings.get(name.toLowerCase())), row, isProvisional };
}

/** The kernel has only found where the value ends. A nested type's conversion parses it anyway, and any other must here. */
function parsedJson(text: string, type: DataType): string {
  return typeof type === 'string' ? valueAtAny(jsonEntries(`('{"v":' || ${text} || '}')`), ['v']) : text;
}

/** For a column that the files hold as text or as JSON. */
function cellConversion(
  group: readonly FilePlan[],
  field: StructField,
  { settings, isProvisional, parsed }: Conversion,
): CellConversion | undefined {
  const { name, type } = field;
  const { input, columns } = present(group[0]);
  const column = columns.get(name.toLowerCase());
  if (!column || column.origin === 'folder' || isLineage(field)) return undefined;
  if (parsed?.typed.has(column.index))
    return {
      name,
      cell: `c${column.index}`,
      convert: (cell) => (typeof type === 'string' ? cell : convertCheckedJson(cell, type)),
    };
  const seen = seenIn(group, name);
  const place = placeOf(group, name, 'NULL', isProvisional);
  if (column.origin === 'key') {
    const nulls = jsonNullValues(settings);
    const withoutNulls = (cell: string): string =>
      nulls.length > 0 ? `if(${cell}::VARCHAR IN ${literal(nulls)}, NULL, ${cell})` : cell;
    return {
      name,
      cell: parsed
        ? parsedJson(`c${column.index}`, type)
        : valueAtAny('entries', column.spellings ?? [column.header]),
      convert: (cell, at) => convertJson(withoutNulls(cell), type, seen, { ...place, ...at }),
    };
  }
  if (input.source.columns[column.index]?.type) return undefined;
  const own = typeof type === 'string' ? provisionalFor(place, seen) : { ...place, isProvisional: false };
  return {
    name,
    cell: `c${column.index}`,
    convert: (cell, at) => convertCell(withoutNullValues(cell, settings), type, { ...own, ...at }),
  };
}

export function columnSql(
  group: readonly FilePlan[],
  field: StructField,
  conversion: Conversion,
  row: string,
): string {
  const { name, type } = field;
  const { input, columns } = present(group[0]);
  if (isLineage(field)) {
    return sameName(name, SOURCE_FILE)
      ? perFile(group, (file) => file.input.file)
      : `make_timestamptz(${literal(conversion.ingestedAtMs * 1000)})`;
  }
  const column = columns.get(name.toLowerCase());
  if (!column) return `NULL::${sqlOf(type)}`;
  const own = cellConversion(group, field, conversion);
  if (own) return own.convert(own.cell, { path: [name], row });
  const place = placeOf(group, name, row, false);
  if (column.origin === 'cell')
    return convertTyped(`c${column.index}`, present(input.source.columns[column.index]?.type), type, place);
  const text = perFile(group, (file) => {
    const { value } = present(file.input.folderColumns[column.index]);
    return type === 'string' ? value : folderNumber(value);
  });
  return convertCell(text, type, place);
}

/** Conditions that hold, or raise a misfit, for each row as a whole. */
export function rowGuards({ input, padding, columns }: FilePlan, row: string): string[] {
  const place = { path: [], reading: PLAIN_READING, row };
  const guards = padding.map(
    ({ index }) =>
      `${convertText(`c${index}`, 'void', { ...place, path: [`column_${index + 1}`] })} IS DISTINCT FROM chr(0)`,
  );
  if (input.source.format !== 'json') return guards;
  const keys = input.columns.filter(({ origin }) => origin === 'key').map(({ header }) => header);
  const spellings = [...columns.values()].map((column) => column.spellings ?? []);
  return [
    ...guards,
    checkEntries('json', 'entries', keys, 'an object', place),
    ...checkSpellings('json', 'entries', spellings, place),
  ];
}

/** The files' rows with all that `columnSql` refers to. */
export function sourceRows(group: readonly FilePlan[], isNumbered: boolean): string {
  const { source } = present(group[0]).input;
  const own = [`${isNumbered ? 'row_number() OVER ()' : 'NULL'} AS ${ROW_NUMBER}`];
  if (source.format === 'json') own.push(`${jsonEntries('json')} AS entries`);
  return `SELECT *, ${own.join(', ')} FROM (${source.read(group.map((file) => file.input.source.path))})`;
}

export function omittedFrom({ columns }: FilePlan, fields: readonly StructField[]): string[] {
  return fields
    .filter((field) => !isLineage(field) && !columns.has(field.name.toLowerCase()))
    .map(({ name }) => name);
}

/** An input for `stageFiles`: a value for each field, over `rows`, which has ROW_NUMBER. */
function tableRows(
  first: FilePlan,
  fields: readonly StructField[],
  values: string[],
  rows: string,
  guards: string[],
): InputRows {
  const names = fields.map((_, index) => `c${index}`);
  return {
    sql: `FROM (SELECT ${values.map((value, index) => `${value} AS d${index}`).join(', ')}, ${ROW_NUMBER} FROM (${rows})
      WHERE ${guards.join(' AND ') || 'true'}) AS converted(${names.join(', ')})`,
    omitted: omittedFrom(first, fields),
  };
}

/** Numbering the rows takes away parallelism, so it is done only to place an error. */
export function convertedRows(
  group: readonly FilePlan[],
  conversion: Conversion,
  isNumbered = false,
): InputRows {
  const first = present(group[0]);
  const row = isNumbered ? ROW_NUMBER : 'NULL';
  const { fields, parsed } = conversion;
  const cells = fields.map((field) =>
    fields.length > FEW_COLUMNS ? cellConversion(group, field, conversion) : undefined,
  );
  const alike = convertAlike(
    cells.filter((cell) => cell !== undefined),
    row,
  );
  const values = fields.map((field, index) => {
    const cell = cells[index];
    return (cell && alike.values.get(cell)) ?? columnSql(group, field, conversion, row);
  });
  const rows = parsed
    ? `SELECT *, NULL AS ${ROW_NUMBER} FROM (${parsed.sql})`
    : sourceRows(group, isNumbered);
  const withLists = alike.lists.length > 0 ? `SELECT *, ${alike.lists.join(', ')} FROM (${rows})` : rows;
  // The kernel has checked each record's keys.
  const guards = parsed && first.input.source.format === 'json' ? [] : rowGuards(first, row);
  return tableRows(first, fields, values, withLists, guards);
}
