// Decides whether a query can run a piece at a time: its result for two batches of rows must be the union of each one's.
import type { Session } from '../../engine/session.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { aggregateNames, type Node, nodesIn, type QueryNode } from '../parse/query-tree.ts';

interface Scope {
  aggregates: ReadonlySet<string>;
  /** What messages call the table that comes in pieces. */
  noun: string;
  /** Whether a table's path names what comes in pieces. */
  isPieces(path: string[]): boolean;
  /** Records `what` as an obstacle if `isWrong` is truthy. Only the first obstacle is reported. */
  refuseIf(isWrong: unknown, what: string): void;
}

function mentions(value: unknown, { isPieces }: Scope): boolean {
  return nodesIn(value).some(
    ({ type, qualified_name: name }) => type === 'BASE_TABLE' && isPieces(name?.path ?? []),
  );
}

function inJoin(join: Node, scope: Scope): boolean {
  const [left, right] = [inTable(join.left as Node, scope), inTable(join.right as Node, scope)];
  scope.refuseIf(left && right, `a join of two ${scope.noun}s`);
  scope.refuseIf(mentions(join.condition, scope), `a ${scope.noun} in a subquery`);
  const keeps = left ? ['INNER', 'LEFT', 'SEMI', 'ANTI'] : join.ref_type === 'ASOF' ? [] : ['INNER', 'RIGHT'];
  scope.refuseIf(
    (left || right) && (join.ref_type === 'POSITIONAL' || !keeps.includes(String(join.join_type))),
    `a join whose rows depend on all of the ${scope.noun}`,
  );
  return left || right;
}

function inTable(table: Node, scope: Scope): boolean {
  if (!mentions(table, scope)) return false;
  scope.refuseIf(table.sample, 'a sample');
  if (table.type === 'BASE_TABLE') return true;
  if (table.type === 'JOIN') return inJoin(table, scope);
  if (table.type === 'SUBQUERY') return inQuery((table.subquery as { node: QueryNode }).node, scope);
  scope.refuseIf(table.type !== 'PIVOT', `a ${scope.noun} in a subquery`);
  scope.refuseIf((table.aggregates as Node[] | undefined)?.length, 'a PIVOT');
  return table.type !== 'PIVOT' || inTable(table.source as Node, scope);
}

function inQuery(query: QueryNode, outer: Scope): boolean {
  let scope = outer;
  for (const { key, value } of query.cte_map.map) {
    const before = scope;
    const body = nodesIn(value).find((node) => node.cte_map) as QueryNode;
    const isPieces = inQuery(body, before);
    scope = {
      ...before,
      isPieces: (path) =>
        path.length === 1 && sameName(path.join(), key) ? isPieces : before.isPieces(path),
    };
  }
  const { cte_map: _, from_table: from, ...rest } = query;
  if (!mentions([from, rest], scope)) return false;
  for (const { type = '' } of query.modifiers)
    scope.refuseIf(type !== 'ORDER_MODIFIER', type.startsWith('DISTINCT') ? 'DISTINCT' : 'LIMIT');
  if (query.type !== 'SELECT_NODE') {
    const isUnionAll =
      query.type === 'SET_OPERATION_NODE' && query.setop_all && String(query.setop_type).startsWith('UNION');
    scope.refuseIf(!isUnionAll, 'a set operation other than UNION ALL');
    const branches = (query.children ?? [query.left, query.right]) as QueryNode[];
    scope.refuseIf(
      isUnionAll && !branches.every((branch) => inQuery(branch, scope)),
      `a UNION ALL with a side that is no ${scope.noun}`,
    );
    return true;
  }
  scope.refuseIf(mentions(rest, scope), `a ${scope.noun} in a subquery`);
  scope.refuseIf(query.sample, 'a sample');
  scope.refuseIf(
    query.group_sets.length > 0 || query.having || query.aggregate_handling !== 'STANDARD_HANDLING',
    'an aggregate',
  );
  for (const node of nodesIn(rest, ({ cte_map: isQuery }) => isQuery !== undefined)) {
    scope.refuseIf(node.class === 'WINDOW', 'a window');
    scope.refuseIf(scope.aggregates.has(node.function_name?.toLowerCase() ?? ''), 'an aggregate');
  }
  return inTable(from, scope);
}

/** What keeps the query from being run on the pieces one by one, such as `an aggregate`. */
export async function obstacleIn(
  session: Session,
  query: QueryNode | undefined,
  isPieces: Scope['isPieces'],
  { aggregatingMacros = [], noun = 'stream' }: { aggregatingMacros?: readonly string[]; noun?: string } = {},
): Promise<string | undefined> {
  if (!query) return 'a PIVOT';
  let obstacle: string | undefined;
  const refuseIf = (isWrong: unknown, what: string): void => {
    if (isWrong) obstacle ??= what;
  };
  const aggregates = new Set([...(await aggregateNames(session)), ...aggregatingMacros]);
  const readsPieces = inQuery(query, { aggregates, noun, isPieces, refuseIf });
  return obstacle ?? (readsPieces ? undefined : `a ${noun} that it does not read`);
}
