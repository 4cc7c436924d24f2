// Partition values between their columns and the strings in the log, in SQL.
import { literal } from '../base/quote.ts';
import type { Definition } from '../protocol/features.ts';
import {
  type DataType,
  decimalOf,
  findField,
  isFloating,
  isInteger,
  type StructField,
} from '../protocol/schema/schema.ts';
import { sqlOf } from './sql-types.ts';

export function partitionFields({ schema, metadata }: Definition): StructField[] {
  return metadata.partitionColumns.flatMap((name) => findField(schema, name) ?? []);
}

export function serializePartitionValue(value: string, type: DataType): string {
  if (type === 'timestamp') return `strftime(make_timestamp(epoch_us(${value})), '%Y-%m-%dT%H:%M:%S.%fZ')`;
  if (type === 'timestamp_ntz') return `strftime(${value}, '%Y-%m-%d %H:%M:%S.%f')`;
  if (type === 'binary') return `decode(${value})`;
  if (isFloating(type))
    return `CASE WHEN isnan(${value}) THEN 'NaN' ELSE replace(${value}::VARCHAR, 'inf', 'Infinity') END`;
  return decimalOf(type) ? `regexp_replace(${value}::VARCHAR, '^(-?)\\.', '\\10.')` : `${value}::VARCHAR`;
}

/** A column's value from the `partitionValues` of an add action. The protocol reads an empty string as null. */
export function partitionValue({ name, type }: StructField): string {
  const text = `nullif(partitionValues[${literal(name)}], '')`;
  if (type === 'binary') return `encode(${text})`;
  if (!isInteger(type) && !decimalOf(type)) return `${text}::${sqlOf(type)}`;
  // DuckDB's cast would round a fraction, and take `1_0` or `0x1`.
  const printed = `TRY_CAST(${text} AS ${sqlOf(type)})::VARCHAR`;
  return `(CASE WHEN ${printed} = ${text} THEN ${text}
    WHEN regexp_full_match(${text}, '[-+.eE\\d]+') AND ${printed}::DOUBLE = TRY_CAST(${text} AS DOUBLE) THEN ${text}
    ELSE ${text} || ', a partition value in the log' END)::${sqlOf(type)}`;
}
