// Splits a grouped query in two: partial aggregates, which two sets of rows can add up, and the result from those.
import { isDeepStrictEqual } from 'node:util';
import { present } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Column, type Relation, typeSql, VOLATILE } from '../../engine/types.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { unionOf } from '../../table/rows/partial-edit.ts';
import {
  aggregateNames,
  type Node,
  nodesIn,
  type QueryNode,
  queryText,
  treeOf,
} from '../parse/query-tree.ts';

/** For each partial aggregate, how two of its values make one. */
const COMBINED_BY: Record<string, string> = {
  count_star: 'sum',
  count: 'sum',
  sum: 'sum',
  min: 'min',
  max: 'max',
};
/** A materialized view cannot subtract these, so only a job splits them. */
const ALSO_COMBINED_BY: Record<string, string> = {
  count_if: 'sum',
  countif: 'sum',
  bool_and: 'bool_and',
  bool_or: 'bool_or',
  bit_and: 'bit_and',
  bit_or: 'bit_or',
  bit_xor: 'bit_xor',
};
const AVERAGES = ['avg', 'mean'];
/** The name under which `result` reads the partials, whose columns are `c0`, `c1`… */
export const PARTIALS = 'silt partials';

export interface Split {
  partials: string;
  /** The parse tree of `partials`. */
  tree: QueryNode;
  /** The column of `partials` that counts a group's rows, if the query has groups and any such column. */
  rowCount?: number;
  /** For each column of `partials`, the aggregate that combines it. A group's own columns have none. */
  combiners: (string | undefined)[];
  result: string;
  /** `result` reads each of these from a further column, `a0`, `a1`… The minimum is there for its type. */
  averages: { sum: number; count: number; min: number; isQuotient: boolean }[];
}

type NodeTest = (node: Node) => boolean;

const functionOf = (node: Node): string =>
  (node.class === 'FUNCTION' && node.function_name?.toLowerCase()) || '';

export async function aggregateTest(session: Session): Promise<NodeTest> {
  const aggregates = await aggregateNames(session);
  return (node) => aggregates.has(functionOf(node));
}

/** Whether partial values of this aggregate make the whole one, in whatever order they come. */
export function isSplittable(node: Node): boolean {
  const name = functionOf(node);
  return (
    (Object.hasOwn({ ...COMBINED_BY, ...ALSO_COMBINED_BY }, name) || AVERAGES.includes(name)) &&
    !node.distinct &&
    !node.export_state &&
    (node.arguments?.length ?? 0) <= 1
  );
}

export function partialsColumn(name: string): Node {
  return { class: 'COLUMN_REF', type: 'COLUMN_REF', alias: '', column_names: [PARTIALS, name] };
}

/** A copy of a tree, with another node wherever `replace` gives one. */
function replaced<T>(value: T, replace: (node: Node) => Node | undefined): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => replaced(item, replace)) as T;
  const children = (): [string, unknown][] =>
    Object.entries(value).map(([key, child]) => [key, replaced(child, replace)]);
  return (replace(value as Node) ?? Object.fromEntries(children())) as T;
}

/** A copy of ORDER BY, DISTINCT ON and LIMIT, with what the first two go by replaced. */
export function withSortKeys(modifiers: readonly Node[], replace: (key: Node) => Node): Node[] {
  return modifiers.map((modifier) => ({
    ...modifier,
    orders: (modifier.orders as { expression: Node }[] | undefined)?.map((order) => ({
      ...order,
      expression: replace(order.expression),
    })),
    distinct_on_targets: (modifier.distinct_on_targets as Node[] | undefined)?.map(replace),
  }));
}

/** Whether a sort key is `ALL` or a number, which mean the same over any select list of that shape. */
export function isPositional(key: Node): boolean {
  const isAll = key.class === 'STAR' && !key.expr;
  return isAll || key.class === 'CONSTANT';
}

/** Gives NaN for any other expression. */
export function wholeNumber(node: unknown): number {
  const { kind, text } = ((node as Node | null)?.literal ?? {}) as { kind?: string; text?: string };
  return kind === 'INTEGER' ? Number(text) : Number.NaN;
}

export function bareName({ class: kind, column_names: names = [] }: Node): string | undefined {
  return kind === 'COLUMN_REF' && names.length === 1 ? names[0] : undefined;
}

const hasColumn = (value: unknown): boolean => nodesIn(value).some((node) => node.class === 'COLUMN_REF');

function obstacleToPartials(query: QueryNode, isAggregate: NodeTest): string | undefined {
  if (query.sample) return 'a sample';
  if (query.group_sets.length > 1) return 'GROUPING SETS, ROLLUP or CUBE';
  const keys: Node[] = [];
  withSortKeys(query.modifiers, (key) => (isPositional(key) || keys.push(key), key));
  for (const node of nodesIn([
    query.select_list,
    query.group_expressions,
    query.having,
    query.qualify,
    keys,
  ])) {
    const name = functionOf(node);
    if (node.class === 'SUBQUERY') return 'a subquery beside its aggregates';
    if (node.class === 'STAR') return '* or COLUMNS beside its aggregates';
    if (node.class === 'POSITIONAL_REFERENCE') return 'a column by its number';
    if (name === 'unnest' || VOLATILE.test(name)) return `${name} beside its aggregates`;
    if (isAggregate(node) && !isSplittable(node))
      return `the aggregate ${name}${node.distinct ? '(DISTINCT …)' : ''}`;
  }
  return undefined;
}

/** Writes out the aliases of the select list that an expression uses outside its aggregates. */
function aliasExpander(query: QueryNode, isAggregate: NodeTest): (expression: Node, before?: number) => Node {
  const { select_list: items, group_expressions: groups } = query;
  const isKey = (item: Node, index: number): boolean =>
    query.aggregate_handling === 'STANDARD_HANDLING'
      ? groups.some(
          (group) =>
            wholeNumber(group) === index + 1 || bareName(group)?.toLowerCase() === item.alias?.toLowerCase(),
        )
      : !nodesIn(item).some(isAggregate);
  const isGrouped = (name: string, item: Node): boolean =>
    nodesIn([groups, items.filter((other, index) => other !== item && isKey(other, index))]).some(
      ({ column_names: names }) => names !== undefined && sameName(names.at(-1) ?? '', name),
    );
  const expand = (expression: Node, before = items.length): Node =>
    replaced(expression, (node) => {
      if (isAggregate(node) || node.class === 'LAMBDA') return node;
      const name = bareName(node);
      const at = items.slice(0, before).findLastIndex(({ alias }) => !!name && sameName(alias ?? '', name));
      const item = items[at];
      // A name that the groups use may be a column's, which only DuckDB can tell.
      return item && !isGrouped(present(name), item) ? { ...expand(item, at), alias: node.alias } : undefined;
    });
  return expand;
}

/** The same for two spellings of one expression. A column goes by its last name. */
function spellingOf(expression: Node): string {
  return JSON.stringify(expression, (key, value) => {
    if (key === 'alias' || key.startsWith('query_location')) return undefined;
    return key === 'column_names' ? (value as string[]).at(-1)?.toLowerCase() : value;
  });
}

/**
 * One process computes an expression over the GROUP BY keys, such as `k::INT`, only for the groups that HAVING keeps.
 * So a job computes it in the result, where it cannot fail for a group that is left out.
 */
function groupKeys({ select_list: items, group_expressions: groups }: QueryNode): {
  isKey: NodeTest;
  isOverKeys: NodeTest;
  isDeferred(item: Node, index: number): boolean;
} {
  const keys = new Set(
    groups
      .map((group) => items[wholeNumber(group) - 1] ?? group)
      .filter(hasColumn)
      .map(spellingOf),
  );
  const isKey: NodeTest = (node) => node.class !== undefined && keys.has(spellingOf(node));
  const isOverKeys: NodeTest = (expression) =>
    hasColumn(expression) &&
    !nodesIn(expression).some((node) => node.class === 'LAMBDA') &&
    !hasColumn(replaced(expression, (node) => (isKey(node) ? ({ class: 'CONSTANT' } as Node) : undefined)));
  const isDeferred = (item: Node, index: number): boolean => {
    const hasAlias: NodeTest = (node) => !!item.alias && sameName(bareName(node) ?? '', item.alias);
    // In `k::INT AS k … GROUP BY k`, the key is the column and not the alias.
    const isNamed = nodesIn(groups).some(hasAlias) && !nodesIn(item).some(hasAlias);
    return (
      !isNamed &&
      !groups.some((group) => wholeNumber(group) === index + 1) &&
      !isKey(item) &&
      isOverKeys(item)
    );
  };
  return { isKey, isOverKeys, isDeferred };
}

/** Where DuckDB can share an average's sum or count with another aggregate, it divides those as doubles. */
function isQuotient(average: Node, calls: readonly Node[]): boolean {
  const shares = (call: Node): boolean =>
    ['sum', 'count'].includes(functionOf(call)) && isDeepStrictEqual(call.arguments, average.arguments);
  return !average.filter && calls.some((call) => !call.filter && shares(call));
}

async function split(session: Session, query: QueryNode, isForJob: boolean): Promise<Split> {
  const isAggregate = await aggregateTest(session);
  const isTotal: NodeTest = (value) =>
    nodesIn(value).some((node) => isAggregate(node) || node.class === 'WINDOW');
  const expand = aliasExpander(query, isAggregate);
  const items = query.select_list.map((item, index) =>
    isTotal(item) || isForJob ? expand(item, index) : item,
  );
  const shape = present(await treeOf(session, `SELECT count(*), a / b, 1 FROM ${identifier(PARTIALS)}`));
  const [count, quotient, one] = shape.select_list as [Node, Node, Node];
  const { isKey, isOverKeys, isDeferred } = groupKeys(query);
  const isInResult = items.map((item, index) => isTotal(item) || (isForJob && isDeferred(item, index)));
  // Each item keeps its place, for GROUP BY 1.
  const columns = [
    ...query.select_list.map((item, index) =>
      isInResult[index] ? count : isForJob ? present(items[index]) : item,
    ),
    // A job keeps a constant key, since with it no rows make no group.
    ...query.group_expressions.filter((group) =>
      isForJob ? Number.isNaN(wholeNumber(group)) : group.class !== 'CONSTANT',
    ),
  ];
  const column = (node: Node): number => columns.push({ ...node, alias: '' }) - 1;
  const partial = (name: string, like: Node): number =>
    column({ ...like, function_name: name, qualified_name: { path: [name] } });
  const read = (index: number): Node => partialsColumn(`c${index}`);
  const averages: Split['averages'] = [];
  const calls = nodesIn([query.select_list, query.having, query.qualify, query.modifiers]).filter(
    isAggregate,
  );
  let hasMoreKeys = false;
  const overPartials = (expression: Node): Node =>
    replaced(expression, (node) => {
      if (node.class !== undefined && !isTotal(node)) {
        if (isForJob && isOverKeys(node))
          return replaced(node, (inner) => (isKey(inner) ? read(column(inner)) : undefined));
        // It has one value for each group, or else the partials do not bind.
        hasMoreKeys ||= hasColumn(node);
        return hasColumn(node) ? read(column(node)) : node;
      }
      if (!isAggregate(node)) return undefined;
      if (!AVERAGES.includes(functionOf(node))) return read(partial(functionOf(node), node));
      const parts = { sum: partial('sum', node), count: partial('count', node) };
      if (isForJob)
        return partialsColumn(
          `a${averages.push({ ...parts, min: partial('min', node), isQuotient: isQuotient(node, calls) }) - 1}`,
        );
      const operands = [parts.sum, parts.count].map((index) => ({ name: '', expression: read(index) }));
      return { ...quotient, arguments: operands };
    });
  const position = (index: number): Node => ({ ...one, literal: { kind: 'INTEGER', text: `${index + 1}` } });
  const sortKey = (key: Node): Node => {
    const name = bareName(key);
    const at = items.findLastIndex(({ alias }) => !!name && sameName(alias ?? '', name));
    return isPositional(key) ? key : at >= 0 ? position(at) : overPartials(expand(key));
  };
  const condition = (node: unknown): Node | null => (node ? overPartials(expand(node as Node)) : null);
  const result = {
    ...shape,
    select_list: items.map((item, index) => (isInResult[index] ? overPartials(item) : read(index))),
    where_clause: condition(query.having),
    qualify: condition(query.qualify),
    modifiers: isForJob ? withSortKeys(query.modifiers, sortKey) : [],
  };
  const tree: QueryNode = { ...query, select_list: columns, having: null, qualify: null, modifiers: [] };
  if (hasMoreKeys && query.aggregate_handling !== 'STANDARD_HANDLING') {
    // GROUP BY ALL would group by the further columns too.
    const keys = items.flatMap((item, index) => (!isTotal(item) && hasColumn(item) ? [position(index)] : []));
    tree.aggregate_handling = 'STANDARD_HANDLING';
    [tree.group_expressions, tree.group_sets] = [keys, keys.length > 0 ? [[...keys.keys()]] : []];
  }
  const hasGroups =
    query.group_expressions.length > 0 || hasColumn(columns.filter((node) => !isAggregate(node)));
  return {
    partials: await queryText(session, tree),
    tree,
    rowCount: hasGroups && columns.includes(count) ? columns.indexOf(count) : undefined,
    combiners: columns.map((node) => ({ ...COMBINED_BY, ...ALSO_COMBINED_BY })[functionOf(node)]),
    result: await queryText(session, result),
    averages,
  };
}

/** Splits a SELECT that groups or aggregates, with all its clauses, or names what stands in the way. */
export async function splitGrouped(session: Session, query: QueryNode): Promise<Split | string> {
  return obstacleToPartials(query, await aggregateTest(session)) ?? split(session, query, true);
}

/** Undefined unless a view can follow changes to it: one SELECT over grouped count, sum, avg, min and max. */
export async function splitView(session: Session, query: QueryNode): Promise<Split | undefined> {
  const isAggregate = await aggregateTest(session);
  if (query.type !== 'SELECT_NODE' || query.qualify) return undefined;
  const unordered = { ...query, modifiers: query.modifiers.filter(({ type }) => type !== 'ORDER_MODIFIER') };
  if (unordered.modifiers.length > 0 || obstacleToPartials(unordered, isAggregate)) return undefined;
  const outputs = nodesIn([query.select_list, query.group_expressions, query.having]);
  const totals = [...query.select_list.filter((item) => nodesIn(item).some(isAggregate)), query.having];
  const isOdd =
    nodesIn(query).some((node) => node.class === 'COLLATE') ||
    outputs.some((node) => node.class === 'WINDOW' || Object.hasOwn(ALSO_COMBINED_BY, functionOf(node))) ||
    nodesIn(totals, isAggregate).some((node) => node.class === 'COLUMN_REF');
  const isGrouped = outputs.some(isAggregate) || query.group_sets.length > 0;
  return isGrouped && !isOdd ? split(session, unordered, false) : undefined;
}

/** One row for each group, from several sets of partials with these columns. */
export function combined({ combiners }: Split, columns: readonly Column[], parts: string[]): Relation {
  const values = columns.map(
    ({ type }, index) =>
      `${combiners[index] ? `${combiners[index]}(c${index})::${typeSql(type)}` : `c${index}`} AS c${index}`,
  );
  const rows = byPosition({ sql: unionOf(parts), columns: [...columns] });
  return {
    sql: `SELECT ${values.join(', ')} FROM ${rows} GROUP BY ALL`,
    columns: columns.map(({ type }, index) => ({ name: `c${index}`, type })),
  };
}
