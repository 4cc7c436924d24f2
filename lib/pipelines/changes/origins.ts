// Rewrites a streaming query so that each row that it gives also says which source row it came from.
import { present } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Column } from '../../engine/types.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { type Node, nodesIn, type QueryNode, queryText, treeOf } from '../../query/parse/query-tree.ts';
import { ORIGIN_COLUMNS } from '../../table/write/origins.ts';
import { STREAM_SCHEMA } from '../sources.ts';
import { rowHash } from './row-values.ts';

/** The hash of a row of the source with this id, as the origins store it. */
export function originHash(columns: readonly Column[], sourceId: string): string {
  return `(${rowHash(columns, sourceId)} >> 1)::BIGINT`;
}

/** A select list for ORIGIN_COLUMNS. `position` is SQL that tells the rows of one refresh apart. */
export function originValues(
  columns: readonly Column[],
  sourceId: string,
  version: number,
  position: string,
): string {
  return [originHash(columns, sourceId), `${version}::BIGINT`, `${position}::BIGINT`]
    .map((value, index) => `${value} AS ${identifier(present(ORIGIN_COLUMNS[index]))}`)
    .join(', ');
}

interface Scope {
  /** The names of the common table expressions that have origins. */
  carriers: string[];
  /** Says that the query would give other values if its tables had more columns. */
  refuse(): void;
}

/** The name under which a FROM clause has origins, if it has them. It may be empty. */
function carrierIn(table: Node, scope: Scope): string | undefined {
  if (table.type === 'JOIN')
    return carrierIn(present(table.left), scope) ?? carrierIn(present(table.right), scope);
  if (table.type === 'SUBQUERY')
    return carry((table.subquery as { node: QueryNode }).node, scope) ? table.alias : undefined;
  if (table.type === 'PIVOT') {
    const inner = carrierIn(table.source as Node, scope);
    if (inner === undefined) return undefined;
    hideOrigins(table.pivots, inner, scope);
    return table.alias;
  }
  const path = table.type === 'BASE_TABLE' ? (table.qualified_name?.path ?? []) : [];
  const isCarrier = path[0]?.startsWith(STREAM_SCHEMA) ?? false;
  const isNamed = path.length === 1 && scope.carriers.some((name) => sameName(name, path.join()));
  return isCarrier || isNamed ? table.alias || path.at(-1) : undefined;
}

/** Keeps the origins out of each `*` in these expressions. */
function hideOrigins(expressions: unknown, carrier: string, scope: Scope): void {
  const own = nodesIn(expressions, (node) => node.cte_map !== undefined);
  for (const node of nodesIn(expressions)) {
    const { class: kind, column_names: names = [], relation_name: of } = node;
    const isWholeRow = kind === 'COLUMN_REF' && names.length === 1 && sameName(names.join(), carrier);
    if (isWholeRow || kind === 'POSITIONAL_REFERENCE') scope.refuse();
    if (kind !== 'STAR' || !(of ? sameName(of as string, carrier) : own.includes(node))) continue;
    if (node.expr) scope.refuse();
    node.exclude_list = [...(node.exclude_list as string[]), ...ORIGIN_COLUMNS];
  }
}

/** Adds the origins as the query's last columns, if it reads a stream. */
function carry(query: QueryNode, outer: Scope): boolean {
  let scope = outer;
  for (const { key, value } of query.cte_map.map) {
    const body = nodesIn(value).find((node) => node.cte_map) as QueryNode;
    const others = scope.carriers.filter((name) => !sameName(name, key));
    scope = { ...scope, carriers: carry(body, scope) ? [...others, key] : others };
  }
  if (query.type !== 'SELECT_NODE') {
    const branches = (query.children ?? [query.left, query.right]) as (QueryNode | undefined)[];
    return branches.map((branch) => !!branch && carry(branch, scope)).includes(true);
  }
  const carrier = carrierIn(query.from_table, scope);
  if (carrier === undefined) return false;
  // What a join's condition or a lateral subquery says of the stream counts too.
  const joined = (table: Node): unknown[] =>
    table.type === 'JOIN'
      ? [table.condition, ...joined(present(table.left)), ...joined(present(table.right))]
      : [table.function, table.type === 'SUBQUERY' && table.alias !== carrier ? table.subquery : undefined];
  hideOrigins([query.select_list, query.where_clause, joined(query.from_table)], carrier, scope);
  query.select_list.push(
    ...ORIGIN_COLUMNS.map((name) => ({
      class: 'COLUMN_REF',
      type: 'COLUMN_REF',
      alias: '',
      column_names: [name],
    })),
  );
  return true;
}

/** The query for streams that have ORIGIN_COLUMNS after their own. Undefined if it cannot pass them on. */
export async function carryingOrigins(session: Session, sql: string): Promise<string | undefined> {
  const query = await treeOf(session, sql);
  const nodes = nodesIn(query);
  const hasAny = (list: unknown): boolean => Array.isArray(list) && list.length > 0;
  // A union by name may put the origins before other columns, where anything that goes by position would take them.
  let isRefused =
    nodes.some((node) => node.setop_type === 'UNION_BY_NAME') &&
    nodes.some(
      (node) => node.setop_type === 'UNION' || hasAny(node.column_name_alias) || hasAny(node.aliases),
    );
  const isCarried = !!query && carry(query, { carriers: [], refuse: () => void (isRefused = true) });
  return isCarried && !isRefused ? queryText(session, query) : undefined;
}
