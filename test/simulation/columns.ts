// What a table's columns must be, and what its rows then hold.
import { type Row, textOf } from './delta-reader.ts';

/** Each column's type in Delta's words, by its name. A row has no key for a column in which it is null. */
export type Columns = Record<string, string>;

export interface Content {
  rows: Row[];
  columns: Columns;
}

export const FIRST_COLUMNS: Columns = { id: 'long', part: 'long', n: 'long' };
/** The checker leaves these out. */
export const LINEAGE = ['_source_file', '_ingested_at'];

export const inFirstColumns = (rows: Row[]): Row[] => rows.map(({ id, part, n }) => ({ id, part, n }) as Row);

export const columnsText = (columns: Columns) =>
  Object.entries(columns)
    .map((column) => column.join(' '))
    .toSorted()
    .join(', ');

export const contentText = ({ rows, columns }: Content) => `(${columnsText(columns)}) ${textOf(rows)}`;

/** Gives a key another name, or with none drops it. */
export function renamed<T>(record: Record<string, T>, from: string, to?: string): Record<string, T> {
  const { [from]: value, ...rest } = record;
  return to === undefined || value === undefined ? rest : { ...rest, [to]: value };
}

/**
 * Adds rows that came in a file, a body or a stream. They may bring a column, widen one that a file brought, or use
 * the name that a column had before. `renames` is the property that lists those names.
 */
export function withLoaded(before: Content, added: Row[], renames = ''): Content {
  const present = new Map(renames.split(/,\s*/).map((entry) => entry.split(':') as [string, string]));
  const rows = added.map((row) =>
    Object.fromEntries(Object.entries(row).map(([name, value]) => [present.get(name) ?? name, value])),
  );
  const columns = { ...before.columns };
  for (const [name, value] of rows.flatMap((row) => Object.entries(row)))
    columns[name] = Number.isInteger(value) ? (columns[name] ?? 'long') : 'double';
  return { rows: [...before.rows, ...rows], columns };
}
