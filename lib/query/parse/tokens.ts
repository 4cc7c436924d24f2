import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import { formatBytes, limitExceeded } from '../../base/limits.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';

export interface Token {
  kind: 'word' | 'quoted' | 'string' | 'number' | 'symbol' | 'parameter';
  /** The text is as written, except that a name in backticks is in double quotes, and the third `?` is `$3`. */
  text: string;
  /** Space or a comment stood before it. */
  isSpaced: boolean;
  /** It starts here in the text, counted from 1. A token that Siltlake put in has no place. */
  place?: { line: number; column: number };
}

export const QUERY_STARTS =
  'SELECT WITH FROM VALUES ( TABLE SUMMARIZE PIVOT UNPIVOT PIVOT_WIDER PIVOT_LONGER'.split(' ');

const LINE_FEED = 0x0a;
/**
 * `sql_tokenize` also matches its text against the grammar, to tell tables from columns. That takes twice as long for
 * each call inside another, and cannot be interrupted. Text that starts with this fails the match at once.
 */
const NO_STATEMENT = ') ';

/** Gives the place of each byte offset, asked for in rising order. */
function placesIn(bytes: Buffer): (offset: number) => Token['place'] {
  let [at, line, column] = [0, 1, 1];
  return (offset) => {
    for (const byte of bytes.subarray(at, offset)) {
      if (byte === LINE_FEED) [line, column] = [line + 1, 1];
      // Of a character's bytes in UTF-8, all but the first start with the bits 10.
      else if (byte >> 6 !== 0b10) column++;
    }
    at = offset;
    return { line, column };
  };
}

/** Puts the token's place before the error's message. */
export function located(cause: unknown, token: Pick<Token, 'place'> | undefined): unknown {
  if (!(cause instanceof SiltError) || !token?.place) return cause;
  const { line, column } = token.place;
  return new SiltError(cause.code, `At line ${line}, column ${column}: ${cause.message}`, { cause });
}

/** This is a token as DuckDB gives it, at a byte offset. */
interface Lexeme {
  start: number;
  type: string;
  text: string;
}

function kindOf({ type, text }: Lexeme): Token['kind'] {
  const first = text.charAt(0).toLowerCase();
  if (type === 'STRING_LITERAL') return 'string';
  if (first === '"' || first === '`') return 'quoted';
  // DuckDB takes the dot between two names for a number, and all that is not ASCII for a letter.
  if (type === 'NUMBER_LITERAL' && text !== '.') return 'number';
  return (first >= 'a' && first <= 'z') || first === '_' || first > '~' ? 'word' : 'symbol';
}

/** Splits SQL with DuckDB's own tokenizer, so that both agree on where strings and comments end. */
export async function tokenize(session: Session, sql: string): Promise<Token[]> {
  const { statementBytes } = session.limits;
  const bytes = Buffer.from(sql);
  if (bytes.length > statementBytes)
    throw limitExceeded('The SQL text', formatBytes(statementBytes), 'Load many rows from a file instead.');
  if (sql.includes('\0')) throw new SiltError('invalid_sql', 'The SQL text holds a NUL character.');
  const found = await session.constantRows<Lexeme>(
    `SELECT start::INTEGER - ${NO_STATEMENT.length} AS start, type, text
      FROM sql_tokenize(${literal(`${NO_STATEMENT}${sql}\n;`)}) AS tokens(start, type, text) OFFSET 1`,
  );
  const placeOf = placesIn(bytes);
  // The tokenizer lets a quote or comment run to the end of the text, where it takes in the added semicolon.
  const last = present(found.findLast(({ text }) => text !== ''));
  if (last.start < bytes.length) {
    const error = new SiltError(
      'invalid_sql',
      `The quote or comment ${shown(last.text.slice(0, -2))} is never closed.`,
    );
    throw located(error, { place: placeOf(last.start) });
  }
  const tokens: Token[] = [];
  let [end, positional, isAfterCall] = [0, 0, false];
  for (const [at, lexeme] of found.entries()) {
    const { start, type, text } = lexeme;
    if (type === 'COMMENT' || start >= bytes.length) continue;
    const [kind, previous] = [kindOf(lexeme), tokens.at(-1)];
    // Nothing must run into a parameter's value, or into a name whose brackets were dropped.
    const isSpaced = start > end || found[at - 1]?.text === '?' || (isAfterCall && kind !== 'symbol');
    const spelled = text.startsWith('`') ? identifier(text.slice(1, -1).replaceAll('``', '`')) : text;
    const token: Token = { kind, text: spelled, isSpaced, place: placeOf(start) };
    end = start + Buffer.byteLength(text);
    // Spark's users write current_timestamp(), which DuckDB knows only without the brackets.
    isAfterCall = is(token, ')') && is(previous, '(') && is(tokens.at(-2), 'CURRENT_TIMESTAMP');
    if (isAfterCall) tokens.pop();
    else if (is(token, '?')) tokens.push({ ...token, kind: 'parameter', text: `$${++positional}` });
    else if (is(previous, '$') && !isSpaced && (kind === 'word' || kind === 'number'))
      Object.assign(present(previous), { kind: 'parameter', text: `$${text}` });
    else tokens.push(token);
  }
  return tokens;
}

/** Makes a token for SQL that Siltlake puts in. */
export function inserted(text: string, kind: Token['kind'] = 'string'): Token {
  return { kind, text, isSpaced: true };
}

export function bracketed(tokens: readonly Token[]): Token[] {
  return [inserted('(', 'symbol'), ...tokens, inserted(')', 'symbol')];
}

export function joined(items: Token[][], by = ','): Token[] {
  return items.flatMap((item, index) => (index > 0 ? [inserted(by, 'symbol'), ...item] : item));
}

export function textOf(tokens: readonly Token[]): string {
  return tokens.map(({ text, isSpaced }, index) => (isSpaced && index > 0 ? ` ${text}` : text)).join('');
}

/** Tells whether the token is one of these keywords or symbols, given in upper case. */
export function is(token: Token | undefined, ...texts: string[]): boolean {
  return (token?.kind === 'word' || token?.kind === 'symbol') && texts.includes(token.text.toUpperCase());
}

export function nameOf(token: Token | undefined): string | undefined {
  if (token?.kind === 'quoted') return token.text.slice(1, -1).replaceAll('""', '"');
  return token?.kind === 'word' ? token.text : undefined;
}

/** Gives the content of a plain string constant. */
export function stringOf(token: Token | undefined): string | undefined {
  const text = token?.kind === 'string' ? token.text : '';
  return text.startsWith("'") && text.endsWith("'") ? text.slice(1, -1).replaceAll("''", "'") : undefined;
}

/** Tells whether the tokens are just digits, perhaps with a minus sign and a point. */
export function isPlainNumber(tokens: readonly Token[]): boolean {
  const text = textOf(tokens);
  return (
    Array.from(text).every((character) => '-.0123456789'.includes(character)) && !Number.isNaN(Number(text))
  );
}

/** Tells whether the end of a type's name, WITH or WITHOUT TIME ZONE, starts here. */
export function isTimeZoneAt(tokens: readonly Token[], at: number): boolean {
  return is(tokens[at], 'WITH', 'WITHOUT') && is(tokens[at + 1], 'TIME') && is(tokens[at + 2], 'ZONE');
}

/** Tells how a token changes the depth of brackets. */
export function depthChange(token: Token | undefined): number {
  return Number(is(token, '(', '[', '{')) - Number(is(token, ')', ']', '}'));
}

/** Gives the index after the token at `start`, or after the whole bracket that it opens. */
export function skipGroup(tokens: readonly Token[], start: number): number {
  let [at, depth] = [start, 0];
  do depth += depthChange(tokens[at++]);
  while (depth > 0 && at < tokens.length);
  return at;
}

export function isQuery(tokens: readonly Token[]): boolean {
  for (let at = 0; at < tokens.length; at = skipGroup(tokens, at))
    if (is(tokens[at], 'SELECT', 'UNION', 'INTERSECT')) return true;
  return is(tokens[0], 'WITH', 'FROM', 'VALUES', 'TABLE', 'PIVOT', 'UNPIVOT');
}

export function splitStatements(tokens: readonly Token[]): Token[][] {
  const statements: Token[][] = [[]];
  for (const token of tokens) {
    if (is(token, ';')) statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements.filter((statement) => statement.length > 0);
}

export function splitAtCommas(tokens: readonly Token[]): Token[][] {
  const items: Token[][] = [[]];
  for (let at = 0, end = 0; at < tokens.length; at = end) {
    end = skipGroup(tokens, at);
    if (is(tokens[at], ',')) items.push([]);
    else items.at(-1)?.push(...tokens.slice(at, end));
  }
  return items.filter((item) => item.length > 0);
}
