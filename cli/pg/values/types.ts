// PostgreSQL's types, and which one stands for each of the lake's.
import type { Column, SqlType } from '../../../lib/engine/types.ts';
import { decimalOf, type PrimitiveType } from '../../../lib/protocol/schema/schema.ts';
import { INSTANT, toDeltaType, toSqlType } from '../../../lib/values/sql-types.ts';

/** Each type's oid, the oid of an array of it, and its size in bytes, which is -1 if that varies. */
const TYPES = {
  bool: [16, 1000, 1],
  bytea: [17, 1001, -1],
  char: [18, 1002, 1],
  name: [19, 1003, 64],
  int8: [20, 1016, 8],
  int2: [21, 1005, 2],
  int4: [23, 1007, 4],
  text: [25, 1009, -1],
  oid: [26, 1028, 4],
  json: [114, 199, -1],
  float4: [700, 1021, 4],
  float8: [701, 1022, 8],
  bpchar: [1042, 1014, -1],
  varchar: [1043, 1015, -1],
  date: [1082, 1182, 4],
  time: [1083, 1183, 8],
  timestamp: [1114, 1115, 8],
  timestamptz: [1184, 1185, 8],
  interval: [1186, 1187, 16],
  numeric: [1700, 1231, -1],
  uuid: [2950, 2951, 16],
  jsonb: [3802, 3807, -1],
} as const;

export type PgScalar = keyof typeof TYPES;

export interface PgType {
  scalar: PgScalar;
  isArray: boolean;
}

export interface PgColumn {
  name: string;
  oid: number;
  size: number;
  /** It holds a numeric's precision and scale, and is otherwise -1. */
  modifier: number;
}

const BY_OID = new Map<number, PgType>(
  (Object.keys(TYPES) as PgScalar[]).flatMap((scalar) => [
    [TYPES[scalar][0], { scalar, isArray: false }],
    [TYPES[scalar][1], { scalar, isArray: true }],
  ]),
);

export function typeWithOid(oid: number): PgType | undefined {
  return BY_OID.get(oid);
}

export function oidOf({ scalar, isArray }: PgType): number {
  return TYPES[scalar][isArray ? 1 : 0];
}

const BY_SQL_NAME: Record<string, PgScalar> = {
  BOOLEAN: 'bool',
  BLOB: 'bytea',
  TINYINT: 'int2',
  UTINYINT: 'int2',
  SMALLINT: 'int2',
  USMALLINT: 'int4',
  INTEGER: 'int4',
  UINTEGER: 'int8',
  BIGINT: 'int8',
  UBIGINT: 'numeric',
  HUGEINT: 'numeric',
  UHUGEINT: 'numeric',
  BIGNUM: 'numeric',
  FLOAT: 'float4',
  DOUBLE: 'float8',
  DATE: 'date',
  TIME: 'time',
  TIMESTAMP: 'timestamp',
  TIMESTAMP_S: 'timestamp',
  TIMESTAMP_MS: 'timestamp',
  [INSTANT]: 'timestamptz',
  INTERVAL: 'interval',
  UUID: 'uuid',
  JSON: 'json',
  VARIANT: 'json',
};

/** What PostgreSQL's types cannot hold exactly, such as nanoseconds or ragged lists, travels as text or JSON. */
export function pgTypeOf(type: SqlType): PgType {
  if (type.kind === 'scalar')
    return {
      scalar: type.name.startsWith('DECIMAL(') ? 'numeric' : (BY_SQL_NAME[type.name] ?? 'text'),
      isArray: false,
    };
  const element = type.kind === 'list' ? pgTypeOf(type.element) : undefined;
  return element && !element.isArray && element.scalar !== 'json'
    ? { ...element, isArray: true }
    : { scalar: 'json', isArray: false };
}

export function pgColumn({ name, type }: Column): PgColumn {
  const pgType = pgTypeOf(type);
  const decimal = type.kind === 'scalar' && type.name.startsWith('DECIMAL(') && decimalOf(toDeltaType(type));
  return {
    name,
    oid: oidOf(pgType),
    size: pgType.isArray ? -1 : TYPES[pgType.scalar][2],
    modifier: decimal ? (decimal.precision << 16) + decimal.scale + 4 : -1,
  };
}

/** Gives the type for one that the lake lists by Delta's name, such as `array<long>`. */
export function pgTypeNamed(deltaName: string): PgType {
  const [, element, plain] = /^(?:array<([\w(,)]+)>|([\w(,)]+))$/.exec(deltaName) ?? [];
  const name = element ?? plain;
  if (name === undefined) return { scalar: 'json', isArray: false };
  try {
    const leaf = toSqlType(name as PrimitiveType);
    return pgTypeOf(element ? { kind: 'list', element: leaf } : leaf);
  } catch {
    // Another engine's table may have a type that the lake cannot read, and must not spoil a listing.
    return { scalar: 'text', isArray: false };
  }
}

/** Spells that type for PostgreSQL's CREATE TABLE. */
export function pgTypeName(deltaName: string): string {
  const { scalar, isArray } = pgTypeNamed(deltaName);
  const digits = scalar === 'numeric' ? (/\(\d+,\d+\)/.exec(deltaName)?.[0] ?? '') : '';
  return `${scalar}${digits}${isArray ? '[]' : ''}`;
}

export function textColumn(name: string): PgColumn {
  return pgColumn({ name, type: toSqlType('string') });
}

export function isNumberOid(oid = 0): boolean {
  const type = typeWithOid(oid);
  return type?.isArray === false && /^(int\d|float|numeric)/.test(type.scalar);
}
