// Column names cannot repeat or differ only in case, but headers do. The second `name` becomes `name_1`, and each
// such column records its header, so that a later file's cells find it in any order.
import { columnName, type StructField } from '../../protocol/schema/schema.ts';
import { INFERRED, SPELLED_HEADER } from './field-marks.ts';
import type { InputColumn } from './input.ts';

function recordedHeader({ metadata }: StructField): string | undefined {
  return metadata[SPELLED_HEADER] as string | undefined;
}

function keyOf(header: string, index = 0): string {
  return columnName(header, index).toLowerCase();
}

/** Those of the headers' plain names, in lower case, that stand for more than one column in this file or the table. */
export function sharedNames(headers: readonly string[], fields: readonly StructField[]): Set<string> {
  const shared = new Set(
    fields.flatMap((field) => recordedHeader(field) ?? []).map((header) => keyOf(header)),
  );
  const seen = new Set<string>();
  for (const key of headers.map(keyOf)) (seen.has(key) ? shared : seen).add(key);
  return shared;
}

/** The column's name for each cell or key whose header does not give one by itself. */
export function nameRepeatedHeaders(
  columns: readonly InputColumn[],
  fields: readonly StructField[],
): Map<InputColumn, string> {
  const cells = columns.filter(({ origin }) => origin !== 'folder');
  const byName = new Map(fields.map((field) => [field.name.toLowerCase(), field]));
  const shared = sharedNames(
    cells.map(({ header }) => header),
    fields,
  );
  const names = new Map<InputColumn, string>();
  const taken = new Set<string>();
  const give = (cell: InputColumn, name: string): void => {
    names.set(cell, name);
    taken.add(name.toLowerCase());
  };
  const headerOf = (field: StructField): string => recordedHeader(field) ?? field.name;
  const keyIn = ({ header, index }: InputColumn): string => keyOf(header, index);
  const isFree = ({ name }: StructField): boolean => !taken.has(name.toLowerCase());
  const families = new Map(
    [...shared].map((key) => [key, fields.filter((field) => keyOf(headerOf(field)) === key)]),
  );

  // First each header takes a column that was spelled exactly as it is.
  for (const cell of cells) {
    const own = families.get(keyIn(cell))?.find((field) => isFree(field) && headerOf(field) === cell.header);
    if (own) give(cell, own.name);
  }
  const plainNames = new Set(cells.map(keyIn));
  for (const cell of cells) {
    const key = keyIn(cell);
    if (names.has(cell) || (!shared.has(key) && !taken.has(key))) continue;
    // Where case has never told the columns apart, their order does.
    const family = families.get(key) ?? [];
    const isByOrder = new Set(family.map(headerOf)).size === 1;
    const next = family.find((field) => isFree(field) && (isByOrder || field.name.toLowerCase() === key));
    const plain = columnName(cell.header, cell.index);
    const isOpen = (name: string): boolean => {
      const field = byName.get(name);
      // A column that was declared as `name_1` is meant for this. One that came from another header is not.
      const isAnothers = field && (recordedHeader(field) !== undefined || field.metadata[INFERRED] === true);
      return !taken.has(name) && !isAnothers && (name === key || !plainNames.has(name));
    };
    let name = next?.name ?? plain;
    if (!next) for (let suffix = 1; !isOpen(name.toLowerCase()); suffix++) name = `${plain}_${suffix}`;
    give(cell, name);
  }
  return names;
}
