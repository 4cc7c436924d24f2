import { shown, SiltError } from '../base/errors.ts';
import { type TableName, tableName } from '../catalog/names.ts';
import { expressionQuery } from '../query/syntax.ts';
import { depthChange, is, nameOf, textOf, type Token } from '../query/tokens.ts';
import { subqueriesUnder } from './leading-with.ts';

/** Reads a statement's tokens from left to right. */
export class Cursor {
  readonly #tokens: Token[];
  #at = 0;
  #isStuck = false;
  /** The WITH clause that stood before the statement. */
  readonly head: readonly Token[];
  /** What was left for DuckDB to parse, each part as a whole query. */
  readonly queries: Token[][] = [];

  constructor(tokens: readonly Token[], head: readonly Token[] = []) {
    this.head = head;
    this.#tokens = [...tokens];
  }

  peek(ahead = 0): Token | undefined {
    return this.#tokens[this.#at + ahead];
  }

  /** Whether these keywords or symbols come next, in this order. */
  sees(...words: string[]): boolean {
    return words.every((word, ahead) => is(this.peek(ahead), word));
  }

  take(...words: string[]): boolean {
    const isThere = this.sees(...words);
    if (isThere) this.#at += words.length;
    return isThere;
  }

  /** The same for one character, which the tokenizer may have joined to the next, as in `>>`. */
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

  /** The token to blame for an error: the one that was unexpected, or else the last that was read. */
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

  tableName(): TableName {
    return tableName(this.dottedName('a table name'));
  }

  integer(what: string): number {
    const text = this.peek()?.text ?? '';
    if (!/^\d{1,15}$/.test(text)) throw this.unexpected(what);
    this.#at++;
    return Number(text);
  }

  /** A string, or a name or number that stands for one. */
  text(what: string): string {
    const token = this.peek();
    const content = /^'(.*)'$/s.exec(token?.text ?? '')?.[1];
    if (content === undefined && token?.kind !== 'number')
      return this.take('-') ? `-${this.text(what)}` : this.dottedName(what).join('.');
    this.#at++;
    return content?.replaceAll("''", "'") ?? token?.text ?? '';
  }

  /** Items between brackets, separated by commas. */
  list<T>(item: () => T, open = '(', close = ')'): T[] {
    this.expect(open);
    const items = [item()];
    while (this.takeSymbol(',') && !this.sees(close)) items.push(item());
    this.expect(close);
    return items;
  }

  /** All up to one of `ends`, outside brackets and CASE. */
  until(what: string, ...ends: string[]): Token[] {
    const start = this.#at;
    for (let depth = 0; this.peek(); this.#at++) {
      const token = this.peek();
      const word = is(this.#tokens[this.#at - 1], '.', 'DISTINCT') ? undefined : token;
      if (depth === 0 && (is(word, ...ends) || depthChange(token) < 0)) break;
      depth += depthChange(token) + Number(is(word, 'CASE')) - Number(is(word, 'END'));
      if (depth < 0) break;
    }
    if (this.#at === start) throw this.unexpected(what);
    return subqueriesUnder(this.head, this.#tokens.slice(start, this.#at));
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

  rest(): Token[] {
    const start = this.#at;
    this.#at = this.#tokens.length;
    return this.#tokens.slice(start);
  }
}
