// DuckDB does not know `t VERSION AS OF 3`. The clause is cut out, and `t` moved to a schema of its own.
import { shown, SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import { type TableName, tableName } from '../../catalog/names.ts';
import type { Session } from '../../engine/session.ts';
import type { AsOf } from '../../table/table.ts';
import { TAG_NAME } from '../../table/versions/tags.ts';
import { checkExpression } from '../check.ts';
import { inserted, is, isTimeZoneAt, nameOf, skipGroup, textOf, type Token } from './tokens.ts';

const OPERATORS = ['+', '-', '*', '/', '//', '%', '||', '::'];
const UNITS = ['YEAR', 'MONTH', 'WEEK', 'DAY', 'HOUR', 'MINUTE', 'SECOND', 'MILLISECOND', 'MICROSECOND'];
const BEFORE_TABLE = ['FROM', 'JOIN', ',', '(', 'TABLE', 'SUMMARIZE', 'DESCRIBE', 'PIVOT', 'UNPIVOT', ':'];

/** This is a version as SQL names it. With no `unit`, a whole number is a version, a name a tag, and all else a time. */
export interface VersionExpression {
  unit?: 'VERSION' | 'TIMESTAMP';
  expression: Token[];
}

export interface VersionOptions {
  /** This is a version's number, or a tag. The default is the newest version. */
  version?: number | string;
  timestamp?: string;
}

export function boundOf({ version, timestamp }: VersionOptions): VersionExpression | undefined {
  if (version !== undefined && timestamp !== undefined)
    throw new SiltError('invalid_argument', 'Give version or timestamp, not both.');
  if (version === undefined && timestamp === undefined) return undefined;
  return {
    unit: version === undefined ? 'TIMESTAMP' : 'VERSION',
    expression: [inserted(literal(version ?? timestamp))],
  };
}

export interface Travel extends VersionExpression {
  /** This schema stands in for the table's own in the query. */
  schema: string;
  name: TableName;
}

/** Finds where the value after AS OF ends. An alias or keyword may follow it. */
export function endOfValue(tokens: readonly Token[], start: number): number {
  let at = start;
  for (;;) {
    while (is(tokens[at], '+', '-')) at++;
    if (is(tokens[at], 'INTERVAL')) {
      at = skipGroup(tokens, at + 1);
      if (UNITS.some((unit) => is(tokens[at], unit, `${unit}S`))) at++;
    } else if (isTimeZoneAt(tokens, at + 1)) {
      at += 4 + Number(tokens[at + 4]?.kind === 'string');
    } else {
      const takesMore =
        tokens[at]?.kind === 'word' && (is(tokens[at + 1], '(') || tokens[at + 1]?.kind === 'string');
      at = skipGroup(tokens, at + Number(takesMore));
    }
    if (!is(tokens[at], ...OPERATORS)) return at;
    at++;
  }
}

/** Takes the table's name, and any alias after it, off the end of `kept`. */
function popTable(kept: Token[]): { parts: string[]; alias: Token[] } {
  const start = kept.findLastIndex((token) => is(token, ...BEFORE_TABLE)) + 1;
  const tokens = kept.splice(start);
  const length = is(tokens[1], '.') ? 3 : 1;
  const parts = tokens
    .slice(0, length)
    .filter((token) => !is(token, '.'))
    .map(nameOf);
  if (start === 0 || tokens.length === 0 || tokens.length > length + 2 || parts.includes(undefined)) {
    throw new SiltError('invalid_sql', 'VERSION AS OF and TIMESTAMP AS OF must follow the name of a table.');
  }
  return { parts: parts as string[], alias: tokens.slice(length) };
}

/** Finds where the table's name starts, given the index of the word VERSION or TIMESTAMP in its clause. */
export function nameBeforeVersion(tokens: readonly Token[], at: number): number {
  return tokens.slice(0, at).findLastIndex((token) => is(token, ...BEFORE_TABLE, 'USING', 'DESC')) + 1;
}

/** `earlier` counts the travels that the same query has elsewhere. */
export function extractTravels(
  tokens: readonly Token[],
  earlier: number,
): { tokens: Token[]; travels: Travel[] } {
  const kept: Token[] = [];
  const travels: Travel[] = [];
  for (let at = 0; at < tokens.length; at++) {
    const token = tokens[at] as Token;
    if (!is(token, 'VERSION', 'TIMESTAMP') || !is(tokens[at + 1], 'AS') || !is(tokens[at + 2], 'OF')) {
      kept.push(token);
      continue;
    }
    if (is(kept.at(-1), 'FOR')) kept.pop();
    const { parts, alias } = popTable(kept);
    const name = tableName(parts);
    const end = endOfValue(tokens, at + 3);
    if (at + 3 === tokens.length) throw new SiltError('invalid_sql', 'A version or time must follow AS OF.');
    const schema = `${name.schema} as of ${earlier + travels.length + 1}`;
    travels.push({
      schema,
      name,
      unit: is(token, 'VERSION') ? 'VERSION' : 'TIMESTAMP',
      expression: tokens.slice(at + 3, end),
    });
    const standIn = inserted(`${identifier(schema)}.${identifier(parts.at(-1) ?? '')}`, 'quoted');
    kept.push({ ...standIn, place: token.place }, ...alias);
    at = end - 1;
  }
  return { tokens: kept, travels };
}

/** Gives the tag where one is written without quotes. It is then a name, and no expression. */
export function tagIn({ unit, expression }: VersionExpression): string | undefined {
  const name = (expression.length === 1 ? nameOf(expression[0]) : undefined) ?? textOf(expression);
  const isNull = expression.length === 1 && is(expression[0], 'NULL');
  return unit === 'VERSION' && TAG_NAME.test(name) && !isNull ? name : undefined;
}

export async function evaluateBound(session: Session, bound: VersionExpression): Promise<AsOf> {
  const [tag, unit, expression] = [tagIn(bound), bound.unit, textOf(bound.expression)];
  if (tag !== undefined) return { tag };
  const clause = unit ? `${unit} AS OF` : 'table_changes';
  await checkExpression(session, expression, `The value in ${clause}`);
  const { text, micros } = await session.row<{ text: string | null; micros: bigint | null }>(
    `SELECT text, try(epoch_us(text::TIMESTAMPTZ)) AS micros FROM (SELECT (${expression})::VARCHAR AS text)`,
  );
  if (unit !== 'TIMESTAMP' && /^\d{1,15}$/.test(text ?? '')) return { version: Number(text) };
  if (unit !== 'TIMESTAMP' && text !== null && TAG_NAME.test(text)) return { tag: text };
  if (unit !== 'VERSION' && micros !== null) return { timestampMs: Number(micros) / 1000 };
  const expected =
    unit === 'TIMESTAMP' ? "a time such as '2026-12-01 10:00'" : 'a whole number from 0, or a tag';
  throw new SiltError('invalid_sql', `${clause} needs ${expected}, not ${shown(text ?? 'NULL')}.`);
}
