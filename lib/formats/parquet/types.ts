import type { SchemaElement } from 'hyparquet';
import { DAY_MS } from '../../base/limits.ts';
import { type DataType, decimalOf, type PrimitiveType } from '../../protocol/schema/schema.ts';

/** How the types that JavaScript writes are stored. */
export const PARQUET_TYPES: Partial<Record<PrimitiveType, Omit<SchemaElement, 'name'>>> = {
  string: { type: 'BYTE_ARRAY', converted_type: 'UTF8' },
  long: { type: 'INT64' },
  integer: { type: 'INT32' },
  short: { type: 'INT32', converted_type: 'INT_16' },
  byte: { type: 'INT32', converted_type: 'INT_8' },
  float: { type: 'FLOAT' },
  double: { type: 'DOUBLE' },
  boolean: { type: 'BOOLEAN' },
  date: { type: 'INT32', converted_type: 'DATE' },
  // Without the logical type, DuckDB takes these for local times, and converts each through its calendar.
  timestamp: {
    type: 'INT64',
    converted_type: 'TIMESTAMP_MICROS',
    logical_type: { type: 'TIMESTAMP', isAdjustedToUTC: true, unit: 'MICROS' },
  },
};

/** As SQL prints a stored value: a date's days, a timestamp's microseconds or a decimal's unscaled digits. */
export function boundText(value: string | number | bigint | boolean, type: DataType): string {
  if (type === 'date') return new Date(Number(value) * DAY_MS).toISOString().slice(0, 10);
  const scale = decimalOf(type)?.scale;
  if (scale) {
    const digits = String(value)
      .replace('-', '')
      .padStart(scale + 1, '0');
    return `${Number(value) < 0 ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
  }
  if (type !== 'timestamp' && type !== 'timestamp_ntz') return String(value);
  const micros = ((BigInt(value) % 1_000_000n) + 1_000_000n) % 1_000_000n;
  const seconds = new Date(Number((BigInt(value) - micros) / 1000n)).toISOString().slice(0, 19);
  return `${seconds.replace('T', ' ')}.${String(micros).padStart(6, '0')}`;
}
