// Reads and writes DuckDB's parse tree of a query.
import { literal } from '../../base/quote.ts';
import { calledFunctions } from '../../engine/called-functions.ts';
import type { Session } from '../../engine/session.ts';

export interface Node {
  [key: string]: unknown;
  type?: string;
  class?: string;
  alias?: string;
  function_name?: string;
  column_names?: string[];
  left?: Node;
  right?: Node;
  children?: Node[];
  qualified_name?: { path: string[] };
  arguments?: { name: string; expression: Node }[];
}

export interface QueryNode extends Node {
  modifiers: Node[];
  cte_map: { map: { key: string; value: Node }[] };
  select_list: Node[];
  from_table: Node;
  group_expressions: Node[];
  group_sets: number[][];
  having: Node | null;
}

/** Gives undefined where DuckDB gives no tree, as for a PIVOT that finds its own columns. */
export async function treeOf(session: Session, sql: string): Promise<QueryNode | undefined> {
  const { tree } = await session.row<{ tree: string }>(`SELECT json_serialize_sql(${literal(sql)}) AS tree`);
  // Its 64-bit numbers are only places in the text.
  const { statements } = JSON.parse(tree, (key, value) =>
    key.startsWith('query_location') ? undefined : value,
  ) as { statements?: { node: QueryNode }[] };
  return statements?.[0]?.node;
}

export async function queryText(session: Session, node: QueryNode): Promise<string> {
  const tree = JSON.stringify({ error: false, statements: [{ node }] });
  return (await session.row<{ sql: string }>(`SELECT json_deserialize_sql(${literal(tree)}::JSON) AS sql`))
    .sql;
}

/** Lists every node at or below `value`, but for those below one that `isEnd` picks. */
export function nodesIn(value: unknown, isEnd: (node: Node) => boolean = () => false): Node[] {
  if (typeof value !== 'object' || value === null) return [];
  const node = value as Node;
  return [node, ...(isEnd(node) ? [] : Object.values(node).flatMap((child) => nodesIn(child, isEnd)))];
}

let aggregates: Set<string> | undefined;

/** Lists DuckDB's aggregates, and its macros over them. That takes a while, so the names are kept. */
export async function aggregateNames(session: Session): Promise<Set<string>> {
  if (aggregates) return aggregates;
  // A macro with a subquery does its own grouping.
  const found = await session.rows<{ name: string; calls: string[] | null }>(`
    SELECT DISTINCT function_name AS name, ${calledFunctions('macro_definition')} AS calls FROM duckdb_functions()
    WHERE internal AND (function_type = 'aggregate' OR function_type = 'macro' AND NOT contains(macro_definition, 'SELECT'))`);
  const names = new Set(found.filter(({ calls }) => calls === null).map(({ name }) => name));
  for (let size = 0; size !== names.size;) {
    size = names.size;
    for (const { name, calls } of found) if (calls?.some((called) => names.has(called))) names.add(name);
  }
  return (aggregates = names);
}
