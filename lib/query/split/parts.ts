// Writes the SQL of one SELECT that takes a large table in pieces: what each task runs, and what joins their rows.
import { present } from '../../base/collections.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { type Column, type Relation, typeSql } from '../../engine/types.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { type Node, type QueryNode, queryText, treeOf } from '../parse/query-tree.ts';
import {
  bareName,
  combined,
  isPositional,
  PARTIALS,
  partialsColumn,
  splitGrouped,
  wholeNumber,
  withSortKeys,
} from './partials.ts';

/** `reduce` and `merge` read the rows of all the parts under this name, as `c0`, `c1`… */
export const PARTS = `main.${identifier('silt parts')}`;

export interface QueryParts {
  /** What a task runs over its files. */
  part: Relation;
  /** Makes fewer rows of several parts, in the same columns. */
  reduce?: string;
  /** Gives the result. With none, that is the parts' rows as they are. */
  merge?: string;
  /** `merge` only sorts, which a table does not need. */
  onlySorts?: boolean;
  /** Once the first parts have this many rows, the others are not needed. */
  enoughRows?: number;
}

const overParts = (sql: string, rows = `FROM ${PARTS}`): string =>
  `WITH ${identifier(PARTIALS)} AS (${rows}) ${sql}`;

/** By itself, DuckDB averages whole numbers and decimals in more digits than SQL can, so it is handed its own state. */
function averageSql(type: string, sum: string, count: string, isQuotient: boolean): string | undefined {
  const isExact =
    ['TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'HUGEINT'].includes(type) || type.startsWith('DECIMAL');
  if (!isExact && !['DOUBLE', 'FLOAT'].includes(type)) return undefined;
  if (isQuotient || !isExact) return `${sum} / ${count}`;
  const state = `{'count': ${count}::UBIGINT, 'value': replace(coalesce(${sum}, 0)::VARCHAR, '.', '')::HUGEINT}`;
  return `finalize(to_aggregate_state(${state}, 'avg', [${literal(type === 'TINYINT' ? 'SMALLINT' : type)}]))`;
}

/** A string names what stands in the way, here and in `rowParts`. */
export async function groupedParts(session: Session, query: QueryNode): Promise<QueryParts | string> {
  const split = await splitGrouped(session, query);
  if (typeof split === 'string') return split;
  const part = await session.relation(split.partials);
  const values = ['*'];
  for (const [index, { sum, count, min, isQuotient }] of split.averages.entries()) {
    const type = typeSql(present(part.columns[min]).type);
    const average = averageSql(type, `c${sum}`, `c${count}`, isQuotient);
    if (!average) return `an average of ${type}`;
    values.push(`${average} AS a${index}`);
  }
  const reduce = combined(split, part.columns, [`FROM ${PARTS}`]).sql;
  return { part, reduce, merge: overParts(split.result, `SELECT ${values.join(', ')} FROM (${reduce})`) };
}

/** How many of the first rows a LIMIT and its OFFSET need, where both are plain numbers. */
function rowsNeeded(limit: Node | undefined): number | undefined {
  const rows = wholeNumber(limit?.limit) + (limit?.offset ? wholeNumber(limit.offset) : 0);
  return limit?.limit_type !== 'PERCENTAGE' && Number.isSafeInteger(rows) ? rows : undefined;
}

/** For a query that takes its rows one by one, but for its DISTINCT, ORDER BY and LIMIT. `columns` are its own. */
export async function rowParts(
  session: Session,
  query: QueryNode,
  columns: readonly Column[],
): Promise<QueryParts | string> {
  const modifier = (type: string): Node | undefined => query.modifiers.find((one) => one.type === type);
  const [distinct, order, limit] = ['DISTINCT', 'ORDER', 'LIMIT'].map((word) => modifier(`${word}_MODIFIER`));
  const hidden: Node[] = [];
  let isAmbiguous = false;
  const modifiers = withSortKeys(query.modifiers, (key) => {
    if (isPositional(key)) return key;
    const named = [...columns.keys()].filter((at) => sameName(columns[at]?.name ?? '', bareName(key) ?? ''));
    isAmbiguous ||= named.length > 1 || key.class === 'STAR' || key.class === 'POSITIONAL_REFERENCE';
    return partialsColumn(`c${named[0] ?? columns.length + hidden.push(key) - 1}`);
  });
  const isSimple = hidden.length === 0;
  if (isAmbiguous || (!isSimple && query.type !== 'SELECT_NODE')) return 'this ORDER BY';
  const outputs = columns.map((_, index) => `c${index}`).join(', ');
  const shape = present(await treeOf(session, `SELECT ${outputs} FROM ${identifier(PARTIALS)} LIMIT 0`));
  const rows = rowsNeeded(limit);
  const firstRows =
    rows === undefined ? [] : present(await treeOf(session, `SELECT 1 LIMIT ${rows}`)).modifiers;
  // With further columns, ALL and DISTINCT would mean something else, so such a part is not cut down.
  const isCut = isSimple || !distinct;
  const cut = (all: Node[]): Node[] =>
    isCut ? [...all.filter((one) => one.type !== 'LIMIT_MODIFIER'), ...firstRows] : [];
  const selected = isSimple ? {} : { select_list: [...query.select_list, ...hidden] };
  const part = await session.relation(
    await queryText(session, { ...query, ...selected, modifiers: cut(query.modifiers) }),
  );
  if (query.modifiers.length === 0) return { part };
  const everything = present(await treeOf(session, `SELECT * FROM ${identifier(PARTIALS)}`));
  const reduces = isCut && (distinct !== undefined || rows !== undefined);
  return {
    part,
    reduce: reduces
      ? overParts(await queryText(session, { ...everything, modifiers: cut(modifiers) }))
      : undefined,
    merge: overParts(await queryText(session, { ...shape, modifiers })),
    onlySorts: !distinct && !limit,
    enoughRows: distinct || order ? undefined : rows,
  };
}
