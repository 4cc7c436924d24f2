// Judges a user's query by its parse tree. The locked session is the second line of defence.
import { present } from '../base/collections.ts';
import { SiltError, shown } from '../base/errors.ts';
import { literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import { isBuiltIn } from './functions/built-in.ts';
import type { Node } from './parse/query-tree.ts';

const QUERY_NODES = ['SELECT_NODE', 'SET_OPERATION_NODE', 'RECURSIVE_CTE_NODE', 'CTE_NODE'];
const TABLE_FUNCTIONS = [
  'range',
  'generate_series',
  'unnest',
  'repeat',
  'repeat_row',
  'json_each',
  'json_tree',
  'pg_timezone_names',
];
/** These functions bind SQL from a string, or show the engine's own state. */
const FORBIDDEN_FUNCTIONS =
  /^(json_(de)?serialize_.*|duckdb_.*|pg_get_.*|current_(setting|query)|getvariable|get_block_size|write_log|sleep_ms|pg_sleep|nextval|setval|currval)$/;

interface CheckedNode extends Node {
  cte_map?: { map?: { key: string; value: unknown }[] };
  cte_name?: string;
  function?: Node;
}

/** This is one call of a function in a query. */
export interface FunctionCall {
  /** The name is in lower case. */
  name: string;
  /** This is what stands before the dot, in `x.f()`. */
  qualifier?: string;
  /** It is called after FROM. */
  isTable: boolean;
  node: Node;
  /** It starts at this byte of the query's text. */
  position: number;
}

export interface CheckedQuery {
  /** Each table is given as the query spells it. */
  tables: string[][];
  /** The name of each starts at this byte of the query's text. */
  tablePositions: number[];
  hasSubquery: boolean;
  /** A table function that DuckDB lacks is among these, and is allowed only if it proves to be a macro. */
  calls: FunctionCall[];
}

/** Folds a name as DuckDB does to compare it: only ASCII letters have a case. */
export function folded(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

function forbidden(what: string): SiltError {
  return new SiltError(
    'forbidden_sql',
    `${what} Queries can read the lake's tables and nothing else; to query a file, load it first.`,
  );
}

export function forbiddenTableFunction(name: string): SiltError {
  return forbidden(`The table function ${name} is not allowed.`);
}

export function isForbiddenFunction(name: string): boolean {
  return FORBIDDEN_FUNCTIONS.test(name);
}

function visitCall(node: Node, isTable: boolean, found: CheckedQuery): void {
  const name = folded(node.function_name ?? '');
  if (isTable && isBuiltIn(name) && !TABLE_FUNCTIONS.includes(name)) throw forbiddenTableFunction(name);
  if (isForbiddenFunction(name)) throw forbidden(`The function ${node.function_name} is not allowed.`);
  found.calls.push({
    name,
    qualifier: node.qualified_name?.path.at(-2),
    isTable,
    node,
    position: Number(node.query_location),
  });
}

function visitTable(node: Node, ctes: ReadonlySet<string>, found: CheckedQuery): void {
  const path = node.qualified_name?.path ?? [];
  const [name = '', ...rest] = path;
  // DuckDB would take such a name for a file.
  if (path.some((part) => /[./\\]/.test(part))) throw forbidden(`${shown(path.join('.'))} is not a table.`);
  if (rest.length === 0 && ctes.has(folded(name))) return;
  found.tables.push(path);
  found.tablePositions.push(Number(node.query_location));
}

function visit(value: unknown, outer: ReadonlySet<string>, found: CheckedQuery): void {
  if (typeof value !== 'object' || value === null) return;
  const node = value as CheckedNode;
  let ctes = outer;
  if (node.cte_map) {
    if (!QUERY_NODES.includes(String(node.type)))
      throw forbidden('A query cannot hold a statement that writes.');
    for (const { key, value: body } of node.cte_map.map ?? []) {
      visit(body, ctes, found);
      ctes = new Set([...ctes, folded(key)]);
    }
  }
  if (node.type === 'BASE_TABLE') {
    if (node.at_clause)
      throw new SiltError('invalid_sql', 'Write time travel as t VERSION AS OF 3, or t TIMESTAMP AS OF.');
    visitTable(node, ctes, found);
  }
  if (node.type === 'SHOW_REF' && !node.query)
    throw new SiltError('unsupported', 'Of SHOW and DESCRIBE, a query can hold only DESCRIBE SELECT.');
  if (node.type === 'TABLE_FUNCTION')
    visitCall({ ...node.function, query_location: node.query_location }, true, found);
  if (node.function_name !== undefined) visitCall(node, false, found);
  found.hasSubquery ||= node.class === 'SUBQUERY';
  for (const [key, child] of Object.entries(node)) {
    const isRecursion = node.type === 'RECURSIVE_CTE_NODE' && key === 'right';
    if (key !== 'cte_map')
      visit(child, isRecursion ? new Set([...ctes, folded(node.cte_name ?? '')]) : ctes, found);
  }
}

/** This is DuckDB's answer for one text: its statements, or an error. */
export interface ParseTree {
  statements?: unknown[];
  error_type?: string;
  error_message?: string;
  position?: string;
}

export async function parseTrees(session: Session, texts: readonly string[]): Promise<ParseTree[]> {
  if (texts.length === 0) return [];
  const rows = await session.constantRows<{ tree: string }>(
    `SELECT json_serialize_sql(unnest(${literal(texts)}), skip_null := true, skip_empty := true) AS tree`,
  );
  return rows.map(({ tree }) => JSON.parse(tree) as ParseTree);
}

/** Refuses all but one query over named tables. */
export function judge(tree: ParseTree, sql: string): CheckedQuery {
  const { error_type: errorType, error_message: message, statements = [] } = tree;
  if (errorType && errorType !== 'not implemented')
    throw new SiltError('invalid_sql', `The SQL cannot be parsed: ${message}`);
  if (statements.length !== 1) throw new SiltError('forbidden_sql', `${shown(sql)} is not a query.`);
  const found: CheckedQuery = { tables: [], tablePositions: [], hasSubquery: false, calls: [] };
  visit(statements[0], new Set(), found);
  return found;
}

export async function checkQuery(session: Session, sql: string): Promise<CheckedQuery> {
  return judge(present((await parseTrees(session, [sql]))[0]), sql);
}

/** Refuses all but an expression with no subquery. `what` names it in the error. */
export async function checkExpression(session: Session, sql: string, what: string): Promise<void> {
  const { hasSubquery, tables } = await checkQuery(session, `SELECT (${sql})`);
  if (hasSubquery || tables.length > 0)
    throw new SiltError('forbidden_sql', `${what} must be one expression, with no subquery.`);
}
