// The rows of files whose values are all plainly spelled, which need no conversion.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { isHasteEnough } from '../../formats/convert/convert-text.ts';
import { checkerOf } from '../../formats/text/plain-text.ts';
import { hastyFor } from '../../formats/convert/reading.ts';
import type { TypedColumn } from '../../formats/source.ts';
import type { StructField } from '../../protocol/schema.ts';
import type { InputRows } from '../../table/write/filled-columns.ts';
import { ROW_NUMBER } from '../../table/write/rules.ts';
import { columnSql, type Conversion, rowGuards, seenIn, tableRows } from './convert.ts';
import { dataFields } from '../place/lineage.ts';
import type { FilePlan } from '../schema/plan.ts';

export interface PlainRows extends InputRows {
  /** Whether these are the files' rows: as far as their starts show, or for certain. */
  holds(extent: 'start' | 'all'): Promise<boolean>;
}

/** A CSV column that is spelled otherwise is still converted from text. JSON has typed readers only for whole records. */
function typedColumns(group: readonly FilePlan[], { fields }: Conversion): Map<StructField, TypedColumn> {
  const { columns, readings } = present(group[0]);
  const typed = new Map<StructField, TypedColumn>();
  for (const field of dataFields(fields)) {
    const { name, type } = field;
    const column = columns.get(name.toLowerCase());
    if (column?.origin === 'key') typed.set(field, { header: column.header, index: typed.size, type });
    if (column?.origin !== 'cell') continue;
    const place = {
      path: [name],
      reading: present(readings.get(name.toLowerCase())),
      row: 'NULL',
      isHasty: true,
    };
    if (isHasteEnough(type, hastyFor(place, seenIn(group, name)))) typed.set(field, { ...column, type });
  }
  return typed;
}

export function plainRows(group: readonly FilePlan[], conversion: Conversion): PlainRows | undefined {
  const first = present(group[0]);
  const { fields, settings } = conversion;
  const { source } = first.input;
  const isJson = source.format === 'json';
  if (settings.nullValues.length > 0 || (isJson && settings.timeZone !== 'UTC')) return undefined;
  const typed = typedColumns(group, conversion);
  const reader = source.plainly?.([...typed.values()]);
  if (!reader) return undefined;
  const values = fields.map((field) => {
    const column = typed.get(field);
    return column ? `c${column.index}` : columnSql(group, field, conversion, 'NULL');
  });
  const paths = group.map(({ input }) => input.source.path);
  const rows = `SELECT *, NULL AS ${ROW_NUMBER} FROM (${reader.read(paths)})`;
  const isPlain = checkerOf(reader.grammar);
  return {
    ...tableRows(first, fields, values, rows, isJson ? [] : rowGuards(first, 'NULL')),
    holds: async (extent) => (await inParallel(paths, (path) => isPlain(path, extent), 4)).every(Boolean),
  };
}
