// Delta's types and DuckDB's, each in terms of the other.
import { assertLambdaDepth } from '../base/limits.ts';
import { shown, SiltError } from '../base/errors.ts';
import { identifier, literal } from '../base/quote.ts';
import { scalar, type SqlType, typeSql } from '../engine/types.ts';
import {
  arrayOf,
  type DataType,
  decimalOf,
  field,
  mapOf,
  type PrimitiveType,
  struct,
} from '../protocol/schema/schema.ts';

export const INSTANT = 'TIMESTAMP WITH TIME ZONE';

const SQL_NAMES: Partial<Record<PrimitiveType, string>> = {
  string: 'VARCHAR',
  long: 'BIGINT',
  integer: 'INTEGER',
  short: 'SMALLINT',
  byte: 'TINYINT',
  float: 'FLOAT',
  double: 'DOUBLE',
  boolean: 'BOOLEAN',
  binary: 'BLOB',
  date: 'DATE',
  timestamp: INSTANT,
  timestamp_ntz: 'TIMESTAMP',
  variant: 'VARIANT',
};

/** Where Delta lacks a type, the nearest one that holds its values. */
const DELTA_NAMES: Record<string, PrimitiveType> = {
  ...Object.fromEntries(Object.entries(SQL_NAMES).map(([delta, sql]) => [sql, delta])),
  UTINYINT: 'short',
  USMALLINT: 'integer',
  UINTEGER: 'long',
  UBIGINT: 'decimal(20,0)',
  HUGEINT: 'decimal(38,0)',
  UHUGEINT: 'decimal(38,0)',
  BIGNUM: 'decimal(38,0)',
  TIMESTAMP_S: 'timestamp_ntz',
  TIMESTAMP_MS: 'timestamp_ntz',
  TIMESTAMP_NS: 'timestamp_ntz',
  TIMESTAMPTZ_NS: 'timestamp',
  NULL: 'void',
};

export function toSqlType(type: DataType): SqlType {
  if (typeof type === 'string') {
    const decimal = decimalOf(type);
    const name = decimal
      ? `DECIMAL(${decimal.precision},${decimal.scale})`
      : SQL_NAMES[type === 'void' ? 'string' : type];
    if (name) return scalar(name);
    throw new SiltError('unsupported_feature', `Siltlake does not know the column type ${type}.`);
  }
  if (type.type === 'array') return { kind: 'list', element: toSqlType(type.elementType) };
  if (type.type === 'map')
    return { kind: 'map', key: toSqlType(type.keyType), value: toSqlType(type.valueType) };
  return {
    kind: 'struct',
    fields: type.fields.map(({ name, type: child }) => ({ name, type: toSqlType(child) })),
  };
}

export function sqlOf(type: DataType): string {
  return typeSql(toSqlType(type));
}

/** Times, intervals, UUIDs, enums and the like become text. */
export function toDeltaType(type: SqlType): DataType {
  if (type.kind === 'list') return arrayOf(toDeltaType(type.element));
  if (type.kind === 'map') return mapOf(toDeltaType(type.key), toDeltaType(type.value));
  if (type.kind === 'struct')
    return struct(type.fields.map(({ name, type: child }) => field(name, toDeltaType(child))));
  if (type.name.startsWith('DECIMAL(')) return type.name.toLowerCase() as PrimitiveType;
  return DELTA_NAMES[type.name] ?? 'string';
}

function holdsInterval(type: SqlType): boolean {
  if (type.kind === 'scalar') return type.name === 'INTERVAL';
  if (type.kind === 'struct') return type.fields.some((child) => holdsInterval(child.type));
  return (type.kind === 'list' ? [type.element] : [type.key, type.value]).some(holdsInterval);
}

/** Refuses a value of a statement that would be stored as text, and so stop comparing as it did. */
export function assertStorable(column: string, type: SqlType): void {
  if (!holdsInterval(type)) return;
  throw new SiltError(
    'type_mismatch',
    `The value for the column ${shown(column)} holds an INTERVAL, which Delta cannot store; as text, 9 days would sort after 10 days. Store its seconds with epoch(…), or its text with CAST(… AS VARCHAR).`,
  );
}

/** A field of a struct value. The fields of `ROW(…)` have only positions. */
export function member(value: string, name: string, index: number): string {
  return `struct_extract(${value}, ${literal(name === '' ? index + 1 : name)})`;
}

export function packed(unlessNull: string, members: [name: string, value: string][]): string {
  const fields = members.map(([name, value]) => `${identifier(name)} := ${value}`);
  return `CASE WHEN ${unlessNull} IS NOT NULL THEN struct_pack(${fields.join(', ')}) END`;
}

export function mapEntries(
  map: string,
  name: string,
  key: (key: string) => string,
  value: (value: string) => string,
): string {
  const entry = `{'key': ${key(`${name}.key`)}, 'value': ${value(`${name}.value`)}}`;
  return `map_from_entries(list_transform(map_entries(${map}), lambda ${name}: ${entry}))`;
}

/** Rewrites the scalars inside `value`, visiting them in schema order. Untouched parts stay as they are. */
export function mapLeaves(
  value: string,
  type: SqlType,
  leaf: (value: string, typeName: string) => string,
  depth = 0,
): string {
  if (type.kind === 'scalar') return leaf(value, type.name);
  const name = `leaf_${depth}`;
  let isChanged = false;
  const child = (inner: string, innerType: SqlType): string => {
    const mapped = mapLeaves(inner, innerType, leaf, type.kind === 'struct' ? depth : depth + 1);
    isChanged ||= mapped !== inner;
    return mapped;
  };
  let mapped: string;
  if (type.kind === 'list') mapped = `list_transform(${value}, lambda ${name}: ${child(name, type.element)})`;
  else if (type.kind === 'map')
    mapped = mapEntries(
      value,
      name,
      (key) => child(key, type.key),
      (item) => child(item, type.value),
    );
  else
    mapped = packed(
      value,
      type.fields.map((inner, index) => [
        inner.name || `_${index + 1}`,
        child(member(value, inner.name, index), inner.type),
      ]),
    );
  if (isChanged && type.kind !== 'struct') assertLambdaDepth(depth);
  return isChanged ? mapped : value;
}
