import { present } from '../base/collections.ts';
import { shown, SiltError } from '../base/errors.ts';
import { formatBytes, limitExceeded } from '../base/limits.ts';
import { identifier, literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';

export interface Token {
  kind: 'word' | 'quoted' | 'string' | 'number' | 'symbol';
  /** As written, except that a name in backticks is in double quotes. */
  text: string;
  /** Space or a comment stood before it. */
  isSpaced: boolean;
  /** Where it starts in the text, both counted from 1. One that Siltlake put in has no place. */
  place?: { line: number; column: number };
}

const LINE_FEED = 0x0a;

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

/** The error with the token's place before its message. */
export function located(cause: unknown, token: Pick<Token, 'place'> | undefined): unknown {
  if (!(cause instanceof SiltError) || !token?.place) return cause;
  const { line, column } = token.place;
  return new SiltError(cause.code, `At line ${line}, column ${column}: ${cause.message}`, { cause });
}

function kindOf(type: string, text: string): Token['kind'] {
  if (type === 'STRING_LITERAL') return 'string';
  if (/^["`]/.test(text)) return 'quoted';
  if (/^\.?\d/.test(text)) return 'number';
  return /^[\p{L}_]/u.test(text) ? 'word' : 'symbol';
}

/** Splits SQL with DuckDB's own tokenizer, so that both agree on where strings and comments end. */
export async function tokenize(session: Session, sql: string): Promise<Token[]> {
  const { statementBytes } = session.limits;
  const bytes = Buffer.from(sql);
  if (bytes.length > statementBytes)
    throw limitExceeded('The SQL text', formatBytes(statementBytes), 'Load many rows from a file instead.');
  if (sql.includes('\0')) throw new SiltError('invalid_sql', 'The SQL text holds a NUL character.');
  const found = await session.rows<{ start: number; type: string; text: string }>(
    `SELECT start::INTEGER AS start, type, text FROM sql_tokenize(${literal(`${sql}\n;`)}) AS tokens(start, type, text)`,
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
  let end = 0;
  const tokens = found.flatMap(({ start, type, text }) => {
    if (type === 'COMMENT' || start >= bytes.length) return [];
    const isSpaced = start > end;
    end = start + Buffer.byteLength(text);
    const spelled = /^`.*`$/s.test(text) ? identifier(text.slice(1, -1).replaceAll('``', '`')) : text;
    return [{ kind: kindOf(type, text), text: spelled, isSpaced, place: placeOf(start) }];
  });
  // Spark's users write current_timestamp(), which DuckDB knows only without the brackets.
  const opensCall = (at: number): boolean =>
    is(tokens[at - 1], 'CURRENT_TIMESTAMP') && is(tokens[at], '(') && is(tokens[at + 1], ')');
  return tokens.flatMap((token, at) => {
    if (opensCall(at) || opensCall(at - 1)) return [];
    return opensCall(at - 2) && token.kind !== 'symbol' ? { ...token, isSpaced: true } : token;
  });
}

/** A token for SQL that Siltlake puts in. */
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

/** Whether the token is one of these keywords or symbols, given in upper case. */
export function is(token: Token | undefined, ...texts: string[]): boolean {
  return (token?.kind === 'word' || token?.kind === 'symbol') && texts.includes(token.text.toUpperCase());
}

export function nameOf(token: Token | undefined): string | undefined {
  if (token?.kind === 'quoted') return token.text.slice(1, -1).replaceAll('""', '"');
  return token?.kind === 'word' ? token.text : undefined;
}

/** How a token changes the depth of brackets. */
export function depthChange(token: Token | undefined): number {
  return Number(is(token, '(', '[', '{')) - Number(is(token, ')', ']', '}'));
}

/** The index after the token at `start`, or after the whole bracket that it opens. */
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
