// Tells whether two texts are the same SQL but for case, spacing and comments.
import { isDeepStrictEqual } from 'node:util';
import { SiltError } from '../../base/errors.ts';
import { DEFAULT_SCHEMA } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { folded } from '../check.ts';
import { bindQuery } from '../query.ts';
import { bracketed, inserted, is, nameOf, splitStatements, type Token, tokenize } from './tokens.ts';

/** In quotes these are names, and without them they are not. */
const KEYWORDS =
  /^(null|true|false|all|distinct|default|user|localtime(stamp)?|current_\w+|session_user|asc|desc|not|isnull|notnull|interval|left|right|full|inner|cross|natural|semi|anti|asof|positional|years?|months?|weeks?|days?|hours?|minutes?|seconds?)$/;
/** These can turn the name of a column into a value. */
const NAME_READERS = /^(json|\w*to_json|unpivot|pivot\w*|alias|typeof|variant|columns|struct_keys)$/;

/** Leaves `main.` out before a table's name, unless a WITH clause could give the bare name another meaning. */
function withoutDefaultSchema(tokens: readonly Token[]): Token[] {
  const nameAt = (at: number): string => folded(nameOf(tokens[at]) ?? '');
  const ownNames = new Set(
    tokens.flatMap((_, at) =>
      is(tokens[at - 1], 'WITH', 'RECURSIVE', ',') && is(tokens[at + 1], 'AS', '(') ? nameAt(at) : [],
    ),
  );
  const startsAt = (at: number): boolean =>
    nameAt(at) === DEFAULT_SCHEMA &&
    is(tokens[at + 1], '.') &&
    !ownNames.has(nameAt(at + 2)) &&
    (is(tokens[at - 1], 'FROM', 'JOIN', 'STREAM') ||
      (is(tokens[at - 1], '(') && is(tokens[at - 2], 'STREAM')));
  return tokens.filter((_, at) => !startsAt(at) && !startsAt(at - 1));
}

function foldedTokens(written: readonly Token[]): string[] {
  const tokens = withoutDefaultSchema(written);
  const readsNames = tokens.some((token) => NAME_READERS.test(folded(nameOf(token) ?? '')));
  return tokens.flatMap((token, at) => {
    const name = nameOf(token);
    if (token.kind === 'symbol') return Array.from(token.text);
    if (name === undefined) return token.kind === 'number' ? folded(token.text) : token.text;
    const [before, after] = [tokens[at - 1], tokens[at + 1]];
    const isAlias = is(before, 'AS') && !is(after, '(') && !is(token, 'JSON', 'VARIANT');
    const keepsCase = is(after, ':=', ':') || (readsNames && isAlias);
    const isQuotedKeyword = token.kind === 'quoted' && !is(before, '.') && KEYWORDS.test(folded(name));
    return `${isQuotedKeyword ? 'quoted' : 'word'} ${keepsCase ? name : folded(name)}`;
  });
}

function aliasesIn(tokens: readonly Token[]): unknown[] {
  const isAlias = (at: number): boolean =>
    is(tokens[at - 1], 'AS') && (is(tokens[at + 1], ',', 'FROM') || !tokens[at + 1]);
  return tokens.filter((_, at) => isAlias(at)).map(nameOf);
}

function tokensOfEach({ services }: Resolver, ...texts: string[]): Promise<Token[][]> {
  return services.engine.withLockedSession(undefined, async (session) => {
    const all: Token[][] = [];
    for (const text of texts) all.push(await tokenize(session, text));
    return all;
  });
}

/** Compares SQL that gives no column its name, such as a condition. */
export async function sameExpression(resolver: Resolver, a: string, b: string): Promise<boolean> {
  if (a === b) return true;
  const [first, second] = (await tokensOfEach(resolver, a, b)).map(foldedTokens);
  return isDeepStrictEqual(first, second);
}

/** A script may make columns, so the case of each alias counts. */
export async function sameScript(resolver: Resolver, a: string, b: string): Promise<boolean> {
  if (a === b) return true;
  const [first, second] = (await tokensOfEach(resolver, a, b)).map((tokens) =>
    splitStatements(tokens).map((statement) => [foldedTokens(statement), aliasesIn(statement)]),
  );
  return isDeepStrictEqual(first, second);
}

/** Gives the names and types of a query's columns. If it cannot be bound just now, its aliases stand for them. */
async function outputOf(resolver: Resolver, query: Token[]): Promise<unknown> {
  const empty = [inserted('FROM', 'word'), ...bracketed(query), inserted('LIMIT 0')];
  try {
    return await resolver.services.engine.withLockedSession(
      undefined,
      async (session) => (await bindQuery(session, resolver, empty)).columns,
    );
  } catch (error) {
    if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
    return aliasesIn(query);
  }
}

/** In a query, the case of an output column's name counts too. `asPlain` takes out what only its caller knows. */
export async function sameQuery(
  resolver: Resolver,
  a: string,
  b: string,
  asPlain = (query: Token[]): Token[] => query,
): Promise<boolean> {
  if (a === b) return true;
  const [first = [], second = []] = await tokensOfEach(resolver, a, b);
  if (!isDeepStrictEqual(foldedTokens(first), foldedTokens(second))) return false;
  const names = (query: Token[]): unknown[] => query.flatMap((token) => nameOf(token) ?? []);
  if (isDeepStrictEqual(names(first), names(second))) return true;
  return isDeepStrictEqual(
    await outputOf(resolver, asPlain(first)),
    await outputOf(resolver, asPlain(second)),
  );
}
