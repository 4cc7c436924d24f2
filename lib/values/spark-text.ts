// The text of a stored expression, which is Spark SQL: how it is compared, and how a statement spells it.
import { literal } from '../base/quote.ts';
import type { DataType } from '../protocol/schema/schema.ts';
import { sparkTypeName, TOKEN } from './spark-expression.ts';

const STRING = /^['"]./s;

function asStandard(token: string): string {
  return STRING.test(token) ? literal(token.slice(1, -1).replace(/\\([\\'"])/g, '$1')) : token;
}

/** Spells the expression's strings as standard SQL does. */
export function standardText(source: string): string {
  return source.replace(TOKEN, (whole, token: string) => whole.slice(0, -token.length) + asStandard(token));
}

function foldedTokens(source: string): string[] {
  return [...source.matchAll(TOKEN)].map(([, token = '']) =>
    STRING.test(token) ? asStandard(token) : token.replace(/^`(.*)`$/s, '$1').toLowerCase(),
  );
}

/** Gives what is inside `CAST(… AS type)`, if that is all of the expression. */
function insideCast(tokens: string[], type: DataType): string[] | undefined {
  if (typeof type !== 'string') return undefined;
  const end = foldedTokens(`AS ${sparkTypeName(type)})`);
  const inner = tokens.slice(2, -end.length);
  let depth = 0;
  const isWhole = inner.every((token) => (depth += Number(token === '(') - Number(token === ')')) >= 0);
  const isCast = tokens[0] === 'cast' && tokens[1] === '(' && tokens.slice(-end.length).join() === end.join();
  return isCast && isWhole ? inner : undefined;
}

export function isCastTo(source: string, type: DataType): boolean {
  return insideCast(foldedTokens(source), type) !== undefined;
}

/** Two expressions have one key if they differ only in case, spacing, quotes, or a cast to their column's `type`. */
export function expressionKey(source: string, type?: DataType): string {
  let tokens = foldedTokens(source);
  for (let inner; type && (inner = insideCast(tokens, type));) tokens = inner;
  return tokens.join(' ');
}
