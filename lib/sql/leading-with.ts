// A WITH before INSERT, MERGE, UPDATE or DELETE. Their parts are run one by one, so each query among them gets a copy.
import { inserted, is, isQuery, skipGroup, type Token } from '../query/tokens.ts';

/** The tokens up to the statement's own first word. None where it starts with that, or is a query. */
export function leadingWith(tokens: readonly Token[]): Token[] {
  if (!is(tokens[0], 'WITH')) return [];
  for (let at = 1; at < tokens.length && !is(tokens[at], 'SELECT', 'FROM'); at = skipGroup(tokens, at))
    if (is(tokens[at - 1], ')') && is(tokens[at], 'INSERT', 'MERGE', 'UPDATE', 'DELETE'))
      return tokens.slice(0, at);
  return [];
}

export function queryUnder(head: readonly Token[], query: Token[]): Token[] {
  if (head.length === 0) return query;
  const body = is(query[0], 'WITH')
    ? [inserted('FROM', 'word'), inserted('(', 'symbol'), ...query, inserted(')', 'symbol')]
    : query;
  return [...structuredClone(head), ...body];
}

export function subqueriesUnder(head: readonly Token[], expression: Token[]): Token[] {
  if (head.length === 0) return expression;
  const tokens: Token[] = [];
  for (let at = 0; at < expression.length;) {
    const end = skipGroup(expression, at);
    const inner = is(expression[at], '(') ? expression.slice(at + 1, end - 1) : [];
    tokens.push(...expression.slice(at, ++at));
    if (!isQuery(inner)) continue;
    tokens.push(...queryUnder(head, inner));
    at = end - 1;
  }
  return tokens;
}
