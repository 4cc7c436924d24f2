// Finds the queries inside a query, and the aggregates in them that belong to the query around them.
import { present } from '../../base/collections.ts';
import { hasCode, messageOf } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { type Node, nodesIn, type QueryNode, queryText, treeOf } from '../parse/query-tree.ts';
import { aggregateTest } from './partials.ts';

export const OUTER_AGGREGATE = 'an aggregate of its own rows inside a subquery';

export const queriesIn = (value: unknown): QueryNode[] =>
  nodesIn(value).filter((node) => node.cte_map) as QueryNode[];

/** A query and the subqueries that it reads rows from, outermost first, each with the WITH clauses that it can see. */
export function candidatesIn(
  node: QueryNode,
  outer: QueryNode['cte_map']['map'],
): { node: QueryNode; whole: QueryNode }[] {
  const own = node.cte_map.map;
  const inFrom = (table: Node | undefined): QueryNode[] =>
    table?.type === 'JOIN'
      ? [...inFrom(table.left), ...inFrom(table.right)]
      : table?.type === 'SUBQUERY'
        ? queriesIn(table.subquery).slice(0, 1)
        : [];
  const branches =
    node.type === 'SET_OPERATION_NODE' ? ((node.children ?? [node.left, node.right]) as QueryNode[]) : [];
  return [
    { node, whole: { ...node, cte_map: { map: [...outer, ...own] } } },
    ...[...inFrom(node.from_table), ...branches].flatMap((inner) => candidatesIn(inner, [...outer, ...own])),
    ...own.flatMap(({ value }, index) =>
      candidatesIn(present(queriesIn(value)[0]), [...outer, ...own.slice(0, index)]),
    ),
  ];
}

const isSubquery = (node: Node): boolean => node.class === 'SUBQUERY';

/**
 * In `SELECT (SELECT sum(x)) FROM t`, the sum is over the rows of `t`. Only DuckDB can tell whose column `x` is, and it
 * refuses such a subquery in a WHERE clause. The session must have the query's tables.
 */
export async function hasOuterAggregate(session: Session, query: QueryNode): Promise<boolean> {
  const isAggregate = await aggregateTest(session);
  for (const { node, whole } of candidatesIn(query, [])) {
    const subqueries = nodesIn([node.select_list, node.modifiers], isSubquery).filter(isSubquery);
    for (const subquery of subqueries.filter((one) => nodesIn(one).some(isAggregate))) {
      const isNull = present(await treeOf(session, 'SELECT 1 WHERE 1 IS NULL')).where_clause as Node;
      const filtered = { ...whole, where_clause: { ...isNull, children: [subquery] } };
      try {
        await session.relation(await queryText(session, filtered));
      } catch (error) {
        if (!hasCode(error, 'query_failed', 'invalid_sql')) throw error;
        if (messageOf(error).includes('WHERE clause cannot contain aggregates')) return true;
      }
    }
  }
  return false;
}
