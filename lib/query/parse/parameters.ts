import { isLosslessNumber, isNumber } from 'lossless-json';
import { SiltError } from '../../base/errors.ts';
import { limitExceeded } from '../../base/limits.ts';
import { identifier, literal } from '../../base/quote.ts';
import { inserted, located, type Token } from './tokens.ts';

/** Parameters are a list for `?` and `$1`, or an object for `$name`. */
export type Parameters = readonly unknown[] | Readonly<Record<string, unknown>>;

/** As a constant, such a number would be a wide decimal, and a product of a few would overflow. */
const LONG_FRACTION = /\.\d{10}/;

const MAX_DEPTH = 100;

function valueSql(value: unknown, depth = 0): string {
  if (depth > MAX_DEPTH) throw limitExceeded("A parameter's depth of nesting", MAX_DEPTH, 'Pass it as text.');
  if (typeof value === 'number' && LONG_FRACTION.test(String(value))) return `(${value}::DOUBLE)`;
  // Any object can claim to be such a number, and its text would then be taken for SQL.
  if (isLosslessNumber(value) && typeof value.value === 'string' && isNumber(value.value))
    return String(Number(value.value)) === value.value ? valueSql(Number(value.value)) : `(${value.value})`;
  if (value instanceof Date) return `(${literal(value.toISOString())}::TIMESTAMPTZ)`;
  if (value instanceof Uint8Array) return `from_base64(${literal(Buffer.from(value).toString('base64'))})`;
  if (Array.isArray(value)) return `[${value.map((item) => valueSql(item, depth + 1)).join(', ')}]`;
  if (typeof value === 'object' && value !== null) {
    return `struct_pack(${Object.entries(value)
      .map(([name, inner]) => `${identifier(name)} := ${valueSql(inner, depth + 1)}`)
      .join(', ')})`;
  }
  if (typeof value === 'function' || typeof value === 'symbol')
    throw new SiltError('invalid_argument', `A ${typeof value} cannot be a parameter.`);
  return literal(value as string | number | bigint | boolean | null | undefined);
}

function constantFor(token: Token, parameters: Parameters): Token {
  const name = token.text.slice(1);
  const key = Array.isArray(parameters) ? String(Number(name) - 1) : name;
  if (Object.hasOwn(parameters, key))
    return { ...inserted(valueSql((parameters as Record<string, unknown>)[key])), place: token.place };
  throw located(
    new SiltError('invalid_argument', `The parameter $${name} has no value. Pass it in params.`),
    token,
  );
}

function isTokens(value: unknown): value is Token[] {
  return Array.isArray(value) && value[0]?.isSpaced !== undefined;
}

/** Copies a statement or other plain data with a constant for each parameter, so that files can be skipped by those. */
export function bindParameters<T>(data: T, parameters: Parameters = []): T {
  if (isTokens(data))
    return data.map((token) => (token.kind === 'parameter' ? constantFor(token, parameters) : token)) as T;
  if (typeof data !== 'object' || data === null) return data;
  if (Array.isArray(data)) return data.map((item) => bindParameters(item, parameters)) as T;
  return Object.fromEntries(
    Object.entries(data).map(([key, item]) => [key, bindParameters(item, parameters)]),
  ) as T;
}
