// Partition values between their columns and the strings in the log, in SQL.
import { literal } from '../base/quote.ts';
import { sqlOf } from './sql-types.ts';
import type { Definition } from '../protocol/features.ts';
import { type DataType, decimalOf, findField, isFloating, type StructField } from '../protocol/schema.ts';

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
  return type === 'binary' ? `encode(${text})` : `${text}::${sqlOf(type)}`;
}
