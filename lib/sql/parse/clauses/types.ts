// Parses types, in Spark's spelling or DuckDB's.
import { present } from '../../../base/collections.ts';
import { SiltError } from '../../../base/errors.ts';
import { limitExceeded } from '../../../base/limits.ts';
import { INFERRED, UNTYPED } from '../../../protocol/schema/field-metadata.ts';
import {
  arrayOf,
  type DataType,
  mapOf,
  MAX_PRECISION,
  type PrimitiveType,
  struct,
  type StructField,
} from '../../../protocol/schema/schema.ts';
import { inserted, is, type Token } from '../../../query/parse/tokens.ts';
import type { Cursor } from '../cursor.ts';

const MAX_DEPTH = 100;
const DECIMALS = ['DECIMAL', 'NUMERIC', 'DEC'];

const SPELLINGS: Partial<Record<PrimitiveType, string>> = {
  string: 'STRING VARCHAR TEXT CHAR CHARACTER BPCHAR NVARCHAR UUID JSON',
  long: 'BIGINT LONG INT8 INT64 UINTEGER',
  integer: 'INT INTEGER INT4 INT32 SIGNED USMALLINT',
  short: 'SMALLINT SHORT INT2 INT16 UTINYINT',
  byte: 'TINYINT BYTE INT1',
  float: 'FLOAT REAL FLOAT4',
  double: 'DOUBLE FLOAT8',
  'decimal(20,0)': 'UBIGINT',
  'decimal(38,0)': 'HUGEINT',
  boolean: 'BOOLEAN BOOL LOGICAL',
  binary: 'BINARY BLOB BYTEA VARBINARY',
  variant: 'VARIANT',
  date: 'DATE',
  timestamp: 'TIMESTAMP TIMESTAMPTZ TIMESTAMP_LTZ DATETIME',
  timestamp_ntz: 'TIMESTAMP_NTZ',
};

function parseDecimal(cursor: Cursor): PrimitiveType {
  const [precision = 10, scale = 0] = cursor.sees('(')
    ? cursor.list(() => cursor.integer('a number of digits'))
    : [];
  if (precision >= 1 && precision <= MAX_PRECISION && scale <= precision)
    return `decimal(${precision},${scale})`;
  throw new SiltError(
    'invalid_schema',
    `DECIMAL(${precision},${scale}) is no type: it takes 1 to ${MAX_PRECISION} digits, and a scale of at most that.`,
  );
}

function primitiveNamed(token: Token | undefined): PrimitiveType | undefined {
  return (Object.keys(SPELLINGS) as PrimitiveType[]).find((type) =>
    is(token, ...present(SPELLINGS[type]).split(' ')),
  );
}

export function startsType(token: Token | undefined): boolean {
  return is(token, ...DECIMALS, 'STRUCT', 'ARRAY', 'MAP') || primitiveNamed(token) !== undefined;
}

function parsePrimitive(cursor: Cursor, name: string): PrimitiveType {
  if (DECIMALS.includes(name)) return parseDecimal(cursor);
  const type = primitiveNamed(inserted(name, 'word'));
  if (!type)
    throw new SiltError(
      'invalid_schema',
      `Delta has no type ${name}. Use STRING, BIGINT, DOUBLE, DECIMAL, BOOLEAN, DATE or TIMESTAMP, for example.`,
    );
  if (type === 'double') cursor.take('PRECISION');
  if (type === 'string') cursor.take('VARYING');
  if (type === 'string' && cursor.sees('(')) cursor.list(() => cursor.integer('a length'));
  if (type !== 'timestamp') return type;
  cursor.take('WITH', 'TIME', 'ZONE');
  return cursor.take('WITHOUT', 'TIME', 'ZONE') ? 'timestamp_ntz' : type;
}

export function parseType(cursor: Cursor, depth = 0): DataType {
  if (depth > MAX_DEPTH) throw limitExceeded('The depth of nesting', MAX_DEPTH, 'Flatten the type.');
  const name = cursor.name('a type').toUpperCase();
  const inner = <T>(item: () => T): T[] =>
    cursor.sees('(') ? cursor.list(item) : cursor.list(item, '<', '>');
  let type: DataType;
  if (name === 'STRUCT') {
    type = struct(inner(() => parseField(cursor, depth + 1)));
  } else if (name === 'ARRAY' || name === 'MAP') {
    const [first, second, ...more] = inner(() => parseType(cursor, depth + 1));
    if (!first || more.length > 0 || (name === 'MAP') !== (second !== undefined))
      throw cursor.unexpected('ARRAY<type> or MAP<key, value>');
    type = second ? mapOf(first, second) : arrayOf(first);
  } else {
    type = parsePrimitive(cursor, name);
  }
  for (let level = depth; level <= MAX_DEPTH && cursor.take('[', ']'); level++) type = arrayOf(type);
  return type;
}

/** Parses the word after a type that leaves it to the files: INFERRED may widen, and UNTYPED takes its first value's type. */
export function parseOrigin(cursor: Cursor, type: DataType): StructField['metadata'] {
  if (cursor.take('INFERRED')) return { [INFERRED]: true };
  if (!cursor.take('UNTYPED')) return {};
  if (type === 'string' || (typeof type !== 'string' && type.type !== 'struct'))
    return { [INFERRED]: true, [UNTYPED]: true };
  throw new SiltError('invalid_schema', 'A column with no type yet is written STRING UNTYPED.');
}

function parseField(cursor: Cursor, depth: number): StructField {
  const name = cursor.name('a column name');
  cursor.take(':');
  const type = parseType(cursor, depth);
  const field: StructField = { name, type, nullable: true, metadata: parseOrigin(cursor, type) };
  for (;;) {
    if (cursor.take('NOT', 'NULL')) field.nullable = false;
    else if (cursor.take('COMMENT')) field.metadata.comment = cursor.text('a comment');
    else if (!cursor.take('NULL')) break;
  }
  return field;
}
