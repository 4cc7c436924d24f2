// Turns a statement and its bound values into SQL and parameters for the lake. No value enters the SQL text.
import { shown } from '../../../lib/base/errors.ts';
import { MAX_PRECISION } from '../../../lib/protocol/schema/schema.ts';
import { PgError } from '../errors.ts';
import { type Edit, edited, isMark, type Lexeme, type SqlText } from '../lexer.ts';
import { utf8 } from '../messages.ts';
import { arrayItems, binaryReader, tooManyDigits } from './binary.ts';
import { oidOf, type PgScalar, type PgType, typeWithOid } from './types.ts';

export interface BoundValue {
  /** This is 0 where the client named no type. */
  oid: number;
  bytes: Buffer | null;
  isBinary: boolean;
}

type Texts = string | null | (string | null)[];

interface LakeValue {
  value: Texts;
  cast: string | undefined;
}

/** A value of any other type stays a bare string, which takes the type of what it meets. */
const SQL_TYPES: Partial<Record<PgScalar, string>> = {
  bool: 'BOOLEAN',
  bytea: 'BLOB',
  int2: 'SMALLINT',
  int4: 'INTEGER',
  int8: 'BIGINT',
  oid: 'BIGINT',
  float4: 'FLOAT',
  float8: 'DOUBLE',
  date: 'DATE',
  time: 'TIME',
  timestamp: 'TIMESTAMP',
  timestamptz: 'TIMESTAMPTZ',
  interval: 'INTERVAL',
  uuid: 'UUID',
};

const CAST_NAMES = new Map<string, PgScalar>([
  ...(Object.entries(SQL_TYPES).flatMap(([scalar, name]) => [
    [name.toLowerCase(), scalar],
    [scalar, scalar],
  ]) as [string, PgScalar][]),
  ['bigint', 'int8'],
  ['int', 'int4'],
  ['real', 'float4'],
  ['numeric', 'numeric'],
  ['decimal', 'numeric'],
  ['text', 'text'],
  ['varchar', 'text'],
]);

/** The type in a `::type` after the lexeme at `at`. */
function castAfter(lexemes: Lexeme[], at: number): PgType | undefined {
  const scalar = isMark(lexemes[at + 1], '::') ? CAST_NAMES.get(lexemes[at + 2]?.value ?? '') : undefined;
  // A precision or a zone may follow, which this does not read.
  if (scalar === undefined || isMark(lexemes[at + 3], '(', 'with', 'without')) return undefined;
  return { scalar, isArray: isMark(lexemes[at + 3], '[') };
}

const MAX_PARAMETERS = 65_535;

/** Completes the types that the client named with those that a cast or a LIMIT shows. The rest stay 0. */
export function parameterOids({ lexemes }: SqlText, named: readonly number[]): number[] {
  const oids = [...named];
  for (const [at, { kind, value }] of lexemes.entries()) {
    if (kind !== 'parameter') continue;
    const index = Number(value.slice(1)) - 1;
    if (index < 0 || index >= MAX_PARAMETERS) throw new PgError('42P02', `There is no parameter ${value}.`);
    const isCount = isMark(lexemes[at - 1], 'limit', 'offset');
    const type = castAfter(lexemes, at) ?? (isCount ? { scalar: 'int8', isArray: false } : undefined);
    oids[index] ||= type ? oidOf(type) : 0;
  }
  return Array.from(oids, (oid) => oid ?? 0);
}

/** Tells whether a value came with no type, and is spelled in a way that the lake reads only once it has one. */
export function needsType({ oid, bytes, isBinary }: BoundValue): boolean {
  return (
    oid === 0 &&
    !isBinary &&
    /^(\{|\\x|\d+-\d\d-\d\d.*([+-][\d:]+|Z|BC)$)/.test(bytes?.toString('latin1', 0, 64) ?? '')
  );
}

/** DuckDB's plain DECIMAL has three digits after the point, so each value gets a type that holds all of its own. */
function decimalType(texts: (string | null)[]): string {
  let [whole, scale] = [1, 0];
  for (const text of texts) {
    const [found, before = '', after = '', exponent = 0] =
      /^[+-]?(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i.exec(text?.trim() ?? '') ?? [];
    if (found === undefined) return 'DOUBLE';
    whole = Math.max(whole, before.length + Number(exponent));
    scale = Math.max(scale, after.length - Number(exponent));
  }
  const isFraction = texts.every((text) => /^[+-]?0?\.\d*$/.test(text ?? '.'));
  if (whole + scale - Number(isFraction) > MAX_PRECISION) throw tooManyDigits();
  return `DECIMAL(${Math.min(whole + scale, MAX_PRECISION)},${scale})`;
}

const TIMESTAMP = /^(\d+-\d\d-\d\d)([T ][\d:.]+)?( ?[+-][\d:]+|Z)?( BC)?$/;

/** Respells what DuckDB would misread or refuse. */
function respelled(text: string, scalar: PgScalar): string {
  // DuckDB would round it.
  if (scalar.startsWith('int') && scalar !== 'interval' && !/^\s*[+-]?\d+\s*$/.test(text))
    throw new PgError('22P02', `${shown(text)} is not an integer.`);
  if (scalar === 'date' || scalar.startsWith('timestamp')) {
    const [, day, time = '', zone = '', era] = TIMESTAMP.exec(text) ?? [];
    // As in PostgreSQL, a type with no zone ignores one. Drivers add their machine's.
    const rest = scalar === 'date' ? '' : scalar === 'timestamp' ? time : time + (time && zone.trim());
    return day === undefined ? text : `${day}${era ? ' (BC)' : ''}${rest.replace('T', ' ')}`;
  }
  if (scalar !== 'bytea') return text;
  if (!/^\\x[\da-f]*$/i.test(text) || text.length % 2 === 1)
    throw new PgError('22P02', 'Write a bytea as \\x and then two hexadecimal digits for each byte.');
  return text.slice(2).replace(/../g, '\\x$&');
}

function lakeValue({ oid, bytes, isBinary }: BoundValue): LakeValue {
  // node-postgres sends a Buffer so.
  const ownOid = oid === 0 && isBinary ? oidOf({ scalar: 'bytea', isArray: false }) : oid;
  const text = bytes && (isBinary ? binaryReader(ownOid)(bytes) : utf8(bytes));
  const { scalar, isArray } = typeWithOid(ownOid) ?? { scalar: 'text', isArray: false };
  const items = (isArray && text !== null ? arrayItems(text) : [text]).map(
    (item) => item && respelled(item, scalar),
  );
  const cast = scalar === 'numeric' ? decimalType(items) : SQL_TYPES[scalar];
  if (isArray) return { value: text === null ? null : items, cast: `${cast ?? 'VARCHAR'}[]` };
  return { value: items[0] ?? null, cast };
}

/** In `= ANY($1)`, a value with no type is an array whose items take the type of what they are compared with. */
function untypedListAt(lexemes: Lexeme[], at: number, values: LakeValue[]): (string | null)[] | undefined {
  if (!isMark(lexemes[at], '=') || !isMark(lexemes[at + 1], 'any') || isMark(lexemes[at - 1], '<', '>', '!'))
    return undefined;
  const [open, parameter, close] = lexemes.slice(at + 2, at + 5);
  if (!isMark(open, '(') || parameter?.kind !== 'parameter' || !isMark(close, ')')) return undefined;
  const { value, cast } = values[Number(parameter.value.slice(1)) - 1] ?? {};
  return cast === undefined && typeof value === 'string' ? arrayItems(value) : undefined;
}

/** `editAt` makes further changes to the text in the same pass. */
export function forLake(
  text: SqlText,
  bound: readonly BoundValue[],
  editAt: (at: number) => Edit | undefined,
): { sql: string; params: Texts[] } {
  const { lexemes } = text;
  const values = bound.map(lakeValue);
  const sql = edited(text, (at) => {
    const { kind, value } = lexemes[at] as Lexeme;
    const items = untypedListAt(lexemes, at, values);
    if (items) {
      const names = items.map((item) => `$${values.push({ value: item, cast: undefined })}`);
      return { text: names.length > 0 ? ` IN (${names.join(', ')})` : '= ANY([])', count: 5 };
    }
    if (kind !== 'string' && kind !== 'parameter') return editAt(at);
    const written = castAfter(lexemes, at);
    const count = written?.isArray ? 5 : 3;
    if (kind === 'string') {
      // Drivers that write values into the text spell them so.
      if (written?.scalar === 'bytea' && !written.isArray && /^\\x[\da-f]*$/i.test(value))
        return { text: `from_hex('${value.slice(2)}')`, count };
      if (written?.scalar === 'numeric' && !written.isArray && /^[\d.e+-]+$/i.test(value))
        return { text: `'${value}'::${decimalType([value])}`, count };
      return undefined;
    }
    const { cast } = values[Number(value.slice(1)) - 1] ?? {};
    // Time travel takes only a constant.
    if (cast === undefined || isMark(lexemes[at - 1], 'of')) return undefined;
    const isRepeated = written?.scalar === 'numeric' && cast.startsWith('DECIMAL');
    return { text: `(${value}::${cast})`, count: isRepeated ? count : 1 };
  });
  return { sql, params: values.map(({ value }) => value) };
}

/** Values with which a statement can be described before it has its own. Time travel takes no null. */
export function standIns({ lexemes }: SqlText, oids: readonly number[]): BoundValue[] {
  const values: BoundValue[] = oids.map((oid) => ({ oid, bytes: null, isBinary: false }));
  for (const [at, { kind, value }] of lexemes.entries()) {
    const own = kind === 'parameter' && isMark(lexemes[at - 1], 'of') && values[Number(value.slice(1)) - 1];
    if (own) own.bytes = Buffer.from(isMark(lexemes[at - 3], 'timestamp') ? new Date().toISOString() : '0');
  }
  return values;
}
