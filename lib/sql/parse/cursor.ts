// A cursor reads a statement's tokens from left to right.
import { shown, SiltError } from '../../base/errors.ts';
import { type TableName, tableName } from '../../catalog/names.ts';
import { bindParameters, type Parameters } from '../../query/parse/parameters.ts';
import { expressionQuery } from '../../query/parse/syntax.ts';
import {
  bracketed,
  depthChange,
  inserted,
  is,
  isQuery,
  isTimeZoneAt,
  nameOf,
  QUERY_STARTS,
  skipGroup,
  stringOf,
  textOf,
  type Token,
} from '../../query/parse/tokens.ts';

const MAX_DIGITS = 15;

/** A grammar maps the first words of each statement in a family, in upper case, to what parses the rest. */
export type Grammar<Statement> = Record<string, (cursor: Cursor) => Statement>;

/** Finds the WITH before an INSERT, MERGE, UPDATE or DELETE. Their parts run one by one, so each query gets a copy. */
function leadingWith(tokens: readonly Token[]): Token[] {
  if (!is(tokens[0], 'WITH')) return [];
  for (let at = 1; at < tokens.length && !is(tokens[at], 'SELECT', 'FROM'); at = skipGroup(tokens, at))
    if (is(tokens[at - 1], ')') && is(tokens[at], 'INSERT', 'MERGE', 'UPDATE', 'DELETE'))
      return tokens.slice(0, at);
  return [];
}

export class Cursor {
  readonly #tokens: Token[];
  #at = 0;
  #isStuck = false;
  readonly #head: Token[];
  readonly #parameters: Parameters | undefined;
  /** These parts are left for DuckDB to parse, each as a whole query. */
  readonly queries: Token[][] = [];
  /** Each table name outside those starts with one of these. */
  readonly names: Token[] = [];

  constructor(tokens: readonly Token[], parameters?: Parameters) {
    this.#head = leadingWith(tokens);
    this.#tokens = tokens.slice(this.#head.length);
    this.#parameters = parameters;
    if (this.#head.length > 0) this.queries.push([...this.#head, inserted('SELECT 1')]);
  }

  peek(ahead = 0): Token | undefined {
    return this.#tokens[this.#at + ahead];
  }

  /** Tells whether these keywords or symbols come next, in this order. */
  sees(...words: string[]): boolean {
    return words.every((word, ahead) => is(this.peek(ahead), word));
  }

  take(...words: string[]): boolean {
    const isThere = this.sees(...words);
    if (isThere) this.#at += words.length;
    return isThere;
  }

  /** Takes one character, which the tokenizer may have joined to the next, as in `>>`. */
  takeSymbol(symbol: string): boolean {
    const token = this.peek();
    if (token?.kind !== 'symbol' || token.text === symbol || !token.text.startsWith(symbol))
      return this.take(symbol);
    this.#tokens[this.#at] = { ...token, text: token.text.slice(1) };
    return true;
  }

  expect(...words: string[]): void {
    if (!(words.length === 1 ? this.takeSymbol(words.join()) : this.take(...words)))
      throw this.unexpected(words.join(' '));
  }

  expectEnd(): void {
    if (this.peek()) throw this.unexpected('the end of the statement');
  }

  /** An error is blamed on the token that was unexpected, or else on the last one that was read. */
  get culprit(): Token | undefined {
    return (this.#isStuck ? this.peek() : undefined) ?? this.#tokens[Math.max(0, this.#at - 1)];
  }

  unexpected(expected: string): SiltError {
    this.#isStuck = true;
    const rest = textOf(this.#tokens.slice(this.#at, this.#at + 8));
    return new SiltError(
      'invalid_sql',
      `Expected ${expected}, but found ${rest ? shown(rest) : 'the end of the statement'}.`,
    );
  }

  name(what: string): string {
    const name = nameOf(this.peek());
    if (name === undefined) throw this.unexpected(what);
    this.#at++;
    return name;
  }

  dottedName(what: string): string[] {
    const parts = [this.name(what)];
    while (this.take('.')) parts.push(this.name(what));
    return parts;
  }

  tableParts(what = 'a table name'): string[] {
    const first = this.peek();
    if (first) this.names.push(first);
    return this.dottedName(what);
  }

  tableName(): TableName {
    return tableName(this.tableParts());
  }

  /** Puts in each parameter's value, for a clause whose content is checked or stored as text. */
  bound(tokens: Token[]): Token[] {
    return bindParameters(tokens, this.#parameters);
  }

  /** Gives the next token, or its value if it is a parameter. */
  constant(): Token | undefined {
    return this.bound(this.#tokens.slice(this.#at, this.#at + 1))[0];
  }

  ifExists(): boolean {
    return this.take('IF', 'EXISTS');
  }

  comment(): string | undefined {
    return this.take('COMMENT') ? this.text('a comment') : undefined;
  }

  columnNames(): string[] {
    return this.list(() => this.name('a column name'));
  }

  columnPath(): string[] {
    return this.dottedName('a column name');
  }

  integer(what: string): number {
    const text = this.constant()?.text ?? '';
    const isDigits = text !== '' && Array.from(text).every((digit) => digit >= '0' && digit <= '9');
    if (!isDigits || text.length > MAX_DIGITS) throw this.unexpected(what);
    this.#at++;
    return Number(text);
  }

  /** Reads a string, or a name or number that stands for one. */
  text(what: string): string {
    const token = this.constant();
    const content = stringOf(token);
    if (is(token, 'NULL') && !is(this.peek(1), '.'))
      throw this.unexpected(`${what} (NULL is none, unless it is in quotes)`);
    if (content === undefined && token?.kind !== 'number')
      return this.take('-') ? `-${this.text(what)}` : this.dottedName(what).join('.');
    this.#at++;
    return content ?? token?.text ?? '';
  }

  /** Reads items between brackets, separated by commas. */
  list<T>(item: () => T, open = '(', close = ')'): T[] {
    this.expect(open);
    const items = [item()];
    while (this.takeSymbol(',') && !this.sees(close)) items.push(item());
    this.expect(close);
    return items;
  }

  /** Reads all up to one of `ends`, outside brackets and CASE. */
  until(what: string, ...ends: string[]): Token[] {
    const start = this.#at;
    for (let depth = 0; this.peek(); this.#at++) {
      const token = this.peek();
      const continues =
        is(this.#tokens[this.#at - 1], '.', 'DISTINCT') || isTimeZoneAt(this.#tokens, this.#at);
      const word = continues ? undefined : token;
      if (depth === 0 && (is(word, ...ends) || depthChange(token) < 0)) break;
      depth += depthChange(token) + Number(is(word, 'CASE')) - Number(is(word, 'END'));
      if (depth < 0) break;
    }
    if (this.#at === start) throw this.unexpected(what);
    return this.#subqueriesWithHead(this.#tokens.slice(start, this.#at));
  }

  expression(what: string, ...ends: string[]): Token[] {
    return this.asExpression(this.until(what, ...ends));
  }

  asExpression(tokens: Token[]): Token[] {
    this.queries.push(expressionQuery(tokens));
    return tokens;
  }

  asQuery(tokens: Token[]): Token[] {
    this.queries.push(tokens);
    return tokens;
  }

  /** Reads the rest of the statement, which must start as a query does. */
  restOfQuery(): Token[] {
    if (!is(this.peek(), ...QUERY_STARTS)) throw this.unexpected('a query');
    return this.withHead(this.rest());
  }

  query(): Token[] {
    return this.asQuery(this.restOfQuery());
  }

  withHead(query: Token[]): Token[] {
    if (this.#head.length === 0) return query;
    const body = is(query[0], 'WITH') ? [inserted('FROM', 'word'), ...bracketed(query)] : query;
    return [...structuredClone(this.#head), ...body];
  }

  #subqueriesWithHead(expression: Token[]): Token[] {
    if (this.#head.length === 0) return expression;
    const tokens: Token[] = [];
    for (let at = 0; at < expression.length;) {
      const end = skipGroup(expression, at);
      const inner = is(expression[at], '(') ? expression.slice(at + 1, end - 1) : [];
      tokens.push(...expression.slice(at, ++at));
      if (!isQuery(inner)) continue;
      tokens.push(...this.withHead(inner));
      at = end - 1;
    }
    return tokens;
  }

  rest(): Token[] {
    const start = this.#at;
    this.#at = this.#tokens.length;
    return this.#tokens.slice(start);
  }
}
