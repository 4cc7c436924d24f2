// Tells whether a derived table's new definition gives other rows than its old one.
import { identifier } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { sameExpression, sameQuery } from '../../query/parse/same-sql.ts';
import { inserted, type Token } from '../../query/parse/tokens.ts';
import type { ChangeRules, Derivation, Expectation } from '../derivation.ts';
import { extractStreams } from '../sources.ts';

/** Gives the query with each `STREAM(t)` as the plain table, which has the same columns. */
function withoutStreams(query: Token[], kind: Derivation['kind']): Token[] {
  const { tokens, uses } = extractStreams(query, kind);
  return tokens.map((token) => {
    const name = uses.find(({ schema }) => token.text.startsWith(`${identifier(schema)}.`))?.name;
    return name ? inserted(`${identifier(name.schema)}.${identifier(name.table)}`, 'quoted') : token;
  });
}

function rulesText(rules: ChangeRules | undefined): string {
  return JSON.stringify(
    rules ? [rules.keys, rules.sequenceBy, rules.keepsHistory, !!rules.ignoresNulls, rules.tracked] : [],
  );
}

async function sameExpectations(
  resolver: Resolver,
  held: Expectation[],
  wanted: Expectation[],
): Promise<boolean> {
  for (const [at, { name, action, condition }] of wanted.entries()) {
    const other = held[at];
    if (other?.action !== action || !sameName(other.name, name)) return false;
    if (!(await sameExpression(resolver, other.condition, condition))) return false;
  }
  return held.length === wanted.length;
}

/** `counts` means that only the expectations which count rows differ, and so the table's rows can stay. */
export async function derivationChange(
  resolver: Resolver,
  held: Derivation,
  wanted: Derivation,
): Promise<'none' | 'counts' | 'rows'> {
  const filtering = ({ expectations }: Derivation): Expectation[] =>
    expectations.filter(({ action }) => action !== 'count');
  const givesSameRows =
    held.kind === wanted.kind &&
    sameName(rulesText(held.changes), rulesText(wanted.changes)) &&
    (await sameExpectations(resolver, filtering(held), filtering(wanted))) &&
    (await sameQuery(resolver, held.sql, wanted.sql, (query) => withoutStreams(query, held.kind)));
  if (!givesSameRows) return 'rows';
  return (await sameExpectations(resolver, held.expectations, wanted.expectations)) ? 'none' : 'counts';
}
