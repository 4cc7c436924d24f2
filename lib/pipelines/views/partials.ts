// Splits a grouped query in two: partial aggregates, which two sets of rows can add up, and the result from those.
import { present } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Column, type Relation, typeSql, VOLATILE } from '../../engine/types.ts';
import { unionOf } from '../../table/rows/partial-edit.ts';
import {
  aggregateNames,
  type Node,
  nodesIn,
  type QueryNode,
  queryText,
  treeOf,
} from '../../query/parse/query-tree.ts';

/** For each partial aggregate, how two of its values make one. */
const COMBINED_BY: Record<string, string> = {
  count_star: 'sum',
  count: 'sum',
  sum: 'sum',
  min: 'min',
  max: 'max',
};
const AVERAGES = ['avg', 'mean'];
/** The types in which a sum loses nothing. A count is a BIGINT, which no sum is. */
const EXACT = /^(BIGINT|HUGEINT|DECIMAL.*)$/;
export const IS_INEXACT = '"silt is inexact"';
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
}

function isSupported(node: Node): boolean {
  const name = node.class === 'FUNCTION' ? (node.function_name?.toLowerCase() ?? '') : '';
  return (
    (Object.hasOwn(COMBINED_BY, name) || AVERAGES.includes(name)) &&
    !node.distinct &&
    !node.export_state &&
    (node.arguments?.length ?? 0) <= 1
  );
}

function call(name: string, like: Node): Node {
  return { ...like, alias: '', function_name: name, qualified_name: { path: [name] } };
}

/** Undefined unless the query is one SELECT over grouped count, sum, avg, min and max. */
export async function splitQuery(session: Session, query: QueryNode): Promise<Split | undefined> {
  const aggregates = await aggregateNames(session);
  const isAggregate = (node: Node): boolean => aggregates.has(node.function_name?.toLowerCase() ?? '');
  if (query.type !== 'SELECT_NODE' || query.qualify || query.sample || query.group_sets.length > 1)
    return undefined;
  if (
    query.modifiers.some(({ type }) => type !== 'ORDER_MODIFIER') ||
    nodesIn(query).some((node) => node.class === 'COLLATE')
  )
    return undefined;
  const outputs = nodesIn([query.select_list, query.group_expressions, query.having]);
  const isOdd = (node: Node): boolean =>
    ['WINDOW', 'SUBQUERY', 'STAR'].includes(node.class ?? '') ||
    node.function_name === 'unnest' ||
    VOLATILE.test(node.function_name ?? '') ||
    (isAggregate(node) && !isSupported(node));
  if (outputs.some(isOdd) || !(outputs.some(isAggregate) || query.group_sets.length > 0)) return undefined;
  const isTotal = (node: Node): boolean => nodesIn(node).some(isAggregate);
  const totals = [...query.select_list.filter(isTotal), ...(query.having ? [query.having] : [])];
  if (nodesIn(totals, isAggregate).some((node) => node.class === 'COLUMN_REF')) return undefined;

  const shape = present(await treeOf(session, `SELECT count(*), a / b FROM ${identifier(PARTIALS)}`));
  const [count, quotient] = shape.select_list as [Node, Node];
  // Each item keeps its place, for GROUP BY 1.
  const columns = [
    ...query.select_list.map((item) => (isTotal(item) ? count : item)),
    ...query.group_expressions.filter((group) => group.class !== 'CONSTANT'),
  ];
  const column = (index: number): Node => ({
    class: 'COLUMN_REF',
    type: 'COLUMN_REF',
    alias: '',
    column_names: [`c${index}`],
  });
  const partial = (name: string, like: Node): Node => column(columns.push(call(name, like)) - 1);
  const overPartials = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map(overPartials);
    const node = value as Node;
    if (!isAggregate(node))
      return Object.fromEntries(Object.entries(node).map(([key, child]) => [key, overPartials(child)]));
    const name = present(node.function_name).toLowerCase();
    if (!AVERAGES.includes(name)) return partial(name, node);
    return {
      ...quotient,
      arguments: ['sum', 'count'].map((part) => ({ name: '', expression: partial(part, node) })),
    };
  };
  const result = {
    ...shape,
    select_list: query.select_list.map((item, index) =>
      isTotal(item) ? (overPartials(item) as Node) : column(index),
    ),
    where_clause: overPartials(query.having),
  };
  const tree = { ...query, select_list: columns, having: null, modifiers: [] };
  const hasGroups =
    query.group_expressions.length > 0 ||
    nodesIn(columns.filter((node) => !isAggregate(node))).some((node) => node.class === 'COLUMN_REF');
  return {
    partials: await queryText(session, tree),
    tree,
    rowCount: hasGroups && columns.includes(count) ? columns.indexOf(count) : undefined,
    combiners: columns.map((node) =>
      isAggregate(node) ? COMBINED_BY[present(node.function_name)] : undefined,
    ),
    result: await queryText(session, result),
  };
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

/**
 * The same, less the partials in `taken`, and with a further column IS_INEXACT.
 * Where that is true, the group's values cannot be had by subtraction, and those given mean nothing.
 */
export function subtracted(
  split: Split,
  columns: readonly Column[],
  parts: string[],
  taken: string[],
): Relation {
  const { combiners, rowCount } = split;
  const doubts = rowCount === undefined ? ['bool_or(isTaken)'] : [];
  const values = columns.map(({ type }, index) => {
    const [name, combiner, sqlType] = [`signed.c${index}`, combiners[index], typeSql(type)];
    if (!combiner) return name;
    const [kept, gone] = [
      `${combiner}(${name}) FILTER (NOT isTaken)`,
      `${combiner}(${name}) FILTER (isTaken)`,
    ];
    const isExact = combiner === 'sum' && EXACT.test(sqlType);
    if (combiner !== 'sum') doubts.push(`${gone} ${combiner === 'min' ? '<=' : '>='} ${kept}`);
    else if (!isExact) doubts.push(`${gone} IS NOT NULL`);
    // A sum that comes to zero may be of no values at all, and so null.
    else if (sqlType !== 'BIGINT') doubts.push(`${gone} = ${kept}`);
    return `(${isExact ? `${kept} - coalesce(${gone}, 0)` : kept})::${sqlType} AS c${index}`;
  });
  const signed = (queries: string[], isTaken: boolean): string =>
    `SELECT *, ${isTaken} AS isTaken FROM ${byPosition({ sql: unionOf(queries), columns: [...columns] })}`;
  const rows = `SELECT ${values.join(', ')}, (${['false', ...doubts].join(' OR ')}) IS TRUE AS ${IS_INEXACT}
    FROM (${signed(parts, false)} UNION ALL ${signed(taken, true)}) AS signed GROUP BY ALL`;
  return {
    sql: rowCount === undefined ? rows : `FROM (${rows}) WHERE c${rowCount} <> 0`,
    columns: columns.map(({ type }, index) => ({ name: `c${index}`, type })),
  };
}
