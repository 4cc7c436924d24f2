// Has DuckDB parse the queries and expressions of a script, before any statement of it runs.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { type FunctionCall, judge, parseTrees, type ParseTree } from '../check.ts';
import { withPivotLists } from './pivot.ts';
import { extractFeeds } from './table-changes.ts';
import { extractTravels, tagIn } from './time-travel.ts';
import { inserted, is, isQuery, located, nameOf, QUERY_STARTS, textOf, type Token } from './tokens.ts';

/** Makes a query that parses just when `tokens` are one expression. In bare brackets, `a, b` would pass as a row. */
export function expressionQuery(tokens: Token[]): Token[] {
  return isQuery(tokens) ? tokens : [inserted('SELECT CAST('), ...tokens, inserted('AS INTEGER)')];
}

function locating<T>(query: Token[], work: () => T): T {
  try {
    return work();
  } catch (error) {
    const first = query.find(({ place }) => place);
    throw located(error, first);
  }
}

/** Gives the query without the clauses that DuckDB does not know, and then a query for each value in those. */
function inDuckDBSyntax(query: Token[]): Token[][] {
  const { tokens: withoutFeeds, feeds } = extractFeeds(query, 0);
  const { tokens, travels } = extractTravels(withoutFeeds, 0);
  const values = [
    ...feeds.flatMap(({ bounds }) => bounds),
    ...travels.filter((travel) => tagIn(travel) === undefined).map(({ expression }) => expression),
  ];
  return [withPivotLists(tokens), ...values.map(expressionQuery)];
}

/** DuckDB's positions count the bytes of the text that it was given, which is not the script. */
function indexAt(query: readonly Token[], position: number): number {
  let end = 0;
  return query.findIndex(({ text, isSpaced }, index) => {
    end += Buffer.byteLength(text) + Number(isSpaced && index > 0);
    return end > position;
  });
}

/** Names DuckDB's spelling, where a query that cannot be parsed has syntax that only Spark has. */
function sparkHint(query: readonly Token[]): string {
  const hints = query.map((token, at) => {
    const [next, afterNext] = [query[at + 1], query[at + 2]];
    if (is(token, 'LATERAL') && is(next, 'VIEW'))
      return 'LATERAL VIEW, write FROM t, explode(items) AS x(item)';
    if (is(token, 'RLIKE', 'REGEXP') && !is(next, '('))
      return `${token.text}, write regexp_like(text, pattern)`;
    if (!is(next, '(') || is(query[at - 1], 'AS', '::') || is(afterNext, 'SELECT', 'FROM', 'WITH'))
      return undefined;
    if (is(token, 'ARRAY')) return 'array(1, 2), write [1, 2]';
    return is(token, 'STRUCT') ? "struct(a, b), write {'a': a, 'b': b}" : undefined;
  });
  const hint = hints.find((one) => one !== undefined);
  return hint ? `. For Spark's ${hint}.` : '';
}

function syntaxError(query: Token[], { position, error_message: message }: ParseTree): unknown {
  const at = indexAt(query, Number(position ?? 0));
  const last = query.findLastIndex(({ place }) => place);
  const isPastEnd = at < 0 || at > last;
  const token = isPastEnd ? query[last] : query.slice(at).find(({ place }) => place);
  const fault = isPastEnd ? `syntax error: more must follow ${shown(token?.text ?? '')}` : message;
  return located(
    new SiltError('invalid_sql', `The SQL cannot be parsed: ${fault}${sparkHint(query)}`),
    token,
  );
}

/** Refuses the first query that cannot be parsed or is forbidden, and names its place in the script. */
export async function checkSyntax(session: Session, written: readonly Token[][]): Promise<void> {
  const queries = written.flatMap((query) => locating(query, () => inDuckDBSyntax(query)));
  const trees = await parseTrees(session, queries.map(textOf));
  for (const [index, query] of queries.entries()) {
    const tree = present(trees[index]);
    if (tree.error_type === 'parser') throw syntaxError(query, tree);
    locating(query, () => judge(tree, textOf(query)));
  }
}

/** DuckDB gives no position for the name in `TABLE t` or `SUMMARIZE t`, but does once FROM stands before it. */
function withFrom(query: readonly Token[]): Token[] {
  const from = inserted('FROM', 'word');
  return query.flatMap((token, at) => {
    const [previous, next] = [query[at - 1], query[at + 1]];
    if (nameOf(next) === undefined && next?.kind !== 'string') return token;
    if (is(token, 'TABLE') && !is(previous, '.', 'AS')) return from;
    const describes = is(token, 'SUMMARIZE', 'DESCRIBE', 'DESC', 'SHOW') && (at === 0 || is(previous, '('));
    return describes && !is(next, ...QUERY_STARTS) ? [token, from] : token;
  });
}

/** Gives the first token of each table name in these queries, and of each call that names no schema. `dotted` are the other calls. */
export async function namesIn(
  session: Session,
  written: readonly Token[][],
): Promise<{ tables: Token[]; calls: Token[]; dotted: FunctionCall[] }> {
  const queries = written.flatMap(inDuckDBSyntax).map(withFrom);
  const trees = await parseTrees(session, queries.map(textOf));
  const found = queries.map((query, index) => {
    const { tablePositions, calls } = judge(present(trees[index]), textOf(query));
    const tokenAt = (position: number): Token | undefined => {
      const at = indexAt(query, position);
      // In `alias: t`, the position is the alias's.
      return query[at >= 0 && is(query[at + 1], ':') ? at + 2 : at];
    };
    return {
      tables: tablePositions.map((position) => present(tokenAt(position))),
      calls: calls.flatMap(({ qualifier, position }) => (qualifier ? [] : (tokenAt(position) ?? []))),
      dotted: calls.filter(({ qualifier }) => qualifier),
    };
  });
  return {
    tables: found.flatMap(({ tables }) => tables),
    calls: found.flatMap(({ calls }) => calls),
    dotted: found.flatMap(({ dotted }) => dotted),
  };
}
