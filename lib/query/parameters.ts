import { isLosslessNumber } from 'lossless-json';
import { SiltError } from '../base/errors.ts';
import { identifier, literal } from '../base/quote.ts';
import { inserted, is, located, type Token } from './tokens.ts';

/** A list for `?` and `$1`, or an object for `$name`. */
export type Parameters = readonly unknown[] | Readonly<Record<string, unknown>>;

/** As a constant it would be a wide decimal, and a product of a few would overflow. */
const LONG_FRACTION = /\.\d{10}/;

function valueSql(value: unknown): string {
  if (typeof value === 'number' && LONG_FRACTION.test(String(value))) return `(${value}::DOUBLE)`;
  if (isLosslessNumber(value))
    return String(Number(value.value)) === value.value ? valueSql(Number(value.value)) : `(${value.value})`;
  if (value instanceof Date) return `(${literal(value.toISOString())}::TIMESTAMPTZ)`;
  if (value instanceof Uint8Array) return `from_base64(${literal(Buffer.from(value).toString('base64'))})`;
  if (Array.isArray(value)) return `[${value.map(valueSql).join(', ')}]`;
  if (typeof value === 'object' && value !== null) {
    return `struct_pack(${Object.entries(value)
      .map(([name, inner]) => `${identifier(name)} := ${valueSql(inner)}`)
      .join(', ')})`;
  }
  if (typeof value === 'function' || typeof value === 'symbol')
    throw new SiltError('invalid_argument', `A ${typeof value} cannot be a parameter.`);
  return literal(value as string | number | bigint | boolean | null | undefined);
}

/** Puts each parameter's value in as a constant, so that the planner can skip files by it. */
export function bindParameters(tokens: readonly Token[], parameters: Parameters = []): Token[] {
  const bound: Token[] = [];
  let positional = 0;
  for (let at = 0; at < tokens.length; at++) {
    const [token, next] = [tokens[at] as Token, tokens[at + 1]];
    const isNamed =
      is(token, '$') && next && !next.isSpaced && (next.kind === 'word' || next.kind === 'number');
    if (!isNamed && !is(token, '?')) {
      // What follows a constant must not run into it.
      bound.push(is(tokens[at - 1], '?') ? { ...token, isSpaced: true } : token);
      continue;
    }
    const name = isNamed ? (tokens[++at]?.text ?? '') : String(++positional);
    const key = Array.isArray(parameters) ? String(Number(name) - 1) : name;
    if (!Object.hasOwn(parameters, key))
      throw located(
        new SiltError('invalid_argument', `The parameter $${name} has no value. Pass it in params.`),
        token,
      );
    bound.push({ ...inserted(valueSql((parameters as Record<string, unknown>)[key])), place: token.place });
  }
  return bound;
}
