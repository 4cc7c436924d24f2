// DuckDB gives no parse tree for a PIVOT that finds its own columns.
import { depthChange, inserted, is, type Token } from './tokens.ts';

/** Gives each such PIVOT a made-up list. The query then names the same tables and functions, and can be checked. */
export function withPivotLists(tokens: readonly Token[]): Token[] {
  const filled: Token[] = [];
  const open: { depth: number; isInOn: boolean; hasList: boolean }[] = [];
  let depth = 0;
  for (const [at, token] of [...tokens, inserted(')', 'symbol')].entries()) {
    const pivot = open.at(-1);
    if (pivot?.depth === depth) {
      const isEnd =
        depthChange(token) < 0 ||
        is(token, 'USING', 'GROUP', 'ORDER', 'LIMIT', 'UNION', 'EXCEPT', 'INTERSECT');
      if (pivot.isInOn && (isEnd || is(token, ','))) {
        if (!pivot.hasList) filled.push(inserted("IN ('')"));
        pivot.hasList = false;
      }
      pivot.hasList ||= pivot.isInOn && is(token, 'IN');
      pivot.isInOn ||= is(token, 'ON');
      if (isEnd) open.pop();
    }
    const startsQuery = at === 0 || is(tokens[at - 1], '(') || !is(tokens[at + 1], '(');
    if (is(token, 'PIVOT', 'PIVOT_WIDER') && startsQuery) open.push({ depth, isInOn: false, hasList: false });
    depth += depthChange(token);
    filled.push(token);
  }
  return filled.slice(0, -1);
}
