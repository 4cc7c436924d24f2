// Splits SQL just far enough to tell where statements end and who should answer each. It runs before the lake is
// asked, which may be far away, and on text in PostgreSQL's dialect. Whoever runs a statement parses it afresh.
import { PgError } from './errors.ts';

export interface Lexeme {
  kind: 'word' | 'quoted' | 'string' | 'parameter' | 'other';
  /** A word is in lower case. A quoted name or a plain string is without its quotes. */
  value: string;
  start: number;
  end: number;
}

export interface SqlText {
  sql: string;
  lexemes: Lexeme[];
}

const NEXT =
  /(\s+|--[^\n\r]*)|(\/\*)|([eE]?'|["`]|\$(?:[a-zA-Z_\u0080-\uffff][\w\u0080-\uffff]*)?\$)|(\$\d+)|([a-zA-Z_\u0080-\uffff][\w$\u0080-\uffff]*)|::|\d+|[^]/y;

function neverClosed(): PgError {
  return new PgError('42601', 'A quote or comment is never closed.');
}

function commentEnd(sql: string, from: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1; depth > 0;) {
    const mark = marks.exec(sql);
    if (!mark) throw neverClosed();
    depth += mark[0] === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}

function quoteEnd(sql: string, from: number, opening: string): number {
  if (opening.startsWith('$')) {
    const at = sql.indexOf(opening, from);
    if (at < 0) throw neverClosed();
    return at + opening.length;
  }
  const [quote, hasEscapes] = [opening.at(-1), opening.length > 1];
  for (let at = from; at < sql.length; at++) {
    if ((hasEscapes && sql[at] === '\\') || (sql[at] === quote && sql[at + 1] === quote)) at++;
    else if (sql[at] === quote) return at + 1;
  }
  throw neverClosed();
}

export function lex(sql: string): SqlText {
  const lexemes: Lexeme[] = [];
  for (let start = 0, end = 0; start < sql.length; start = end) {
    NEXT.lastIndex = start;
    const [text = '', space, comment, opening, parameter, word] = NEXT.exec(sql) ?? [];
    end = start + text.length;
    if (comment) end = commentEnd(sql, end);
    else if (opening) {
      end = quoteEnd(sql, end, opening);
      const closing = opening.startsWith('$') ? opening : opening.slice(-1);
      const value = sql
        .slice(start + opening.length, end - closing.length)
        .replaceAll(closing + closing, closing);
      lexemes.push({ kind: /["`]/.test(opening) ? 'quoted' : 'string', value, start, end });
    } else if (!space)
      lexemes.push({
        kind: word ? 'word' : parameter ? 'parameter' : 'other',
        value: text.toLowerCase(),
        start,
        end,
      });
  }
  return { sql, lexemes };
}

/** Tells whether this is one of these keywords or symbols, given in lower case. */
export function isMark(lexeme: Lexeme | undefined, ...values: string[]): boolean {
  return (lexeme?.kind === 'word' || lexeme?.kind === 'other') && values.includes(lexeme.value);
}

export function nameIn(lexeme: Lexeme | undefined): string | undefined {
  return lexeme?.kind === 'word' || lexeme?.kind === 'quoted' ? lexeme.value : undefined;
}

/** The part from one lexeme up to another, as a text of its own. */
export function partOf({ sql, lexemes }: SqlText, from: number, to = lexemes.length): SqlText {
  const own = lexemes.slice(from, to);
  const offset = own[0]?.start ?? 0;
  return {
    sql: sql.slice(offset, own.at(-1)?.end ?? 0),
    lexemes: own.map((lexeme) => ({ ...lexeme, start: lexeme.start - offset, end: lexeme.end - offset })),
  };
}

export function statementsIn(sql: string): SqlText[] {
  const text = lex(sql);
  const ends = [
    ...text.lexemes.flatMap((lexeme, at) => (isMark(lexeme, ';') ? [at] : [])),
    text.lexemes.length,
  ];
  return ends
    .map((end, index) => partOf(text, (ends[index - 1] ?? -1) + 1, end))
    .filter(({ lexemes }) => lexemes.length > 0);
}

/** This text takes the place of `count` lexemes. */
export interface Edit {
  text: string;
  count: number;
}

export function edited({ sql, lexemes }: SqlText, editAt: (at: number) => Edit | undefined): string {
  let [result, copied] = ['', 0];
  for (let at = 0; at < lexemes.length; at++) {
    const edit = editAt(at);
    if (!edit) continue;
    result += sql.slice(copied, lexemes[at]?.start) + edit.text;
    at += edit.count - 1;
    copied = lexemes[at]?.end ?? sql.length;
  }
  return result + sql.slice(copied);
}

/** How many brackets are open after each lexeme. */
export function depthsOf(lexemes: Lexeme[]): number[] {
  let depth = 0;
  return lexemes.map(
    (lexeme) => (depth += Number(isMark(lexeme, '(', '[', '{')) - Number(isMark(lexeme, ')', ']', '}'))),
  );
}
