// Reads from DuckDB's plan which rows and columns a query wants of each table.
import { parse } from 'lossless-json';
import type { Session } from '../../engine/session.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import {
  type Expression,
  fromExpression,
  fromTableFilter,
  type Leaf,
  type PlanType,
  type TableFilter,
} from './plan-filters.ts';

interface ColumnIndex {
  index: string;
  index_type: string;
  child_indexes?: ColumnIndex[];
}

interface LimitValue {
  type: string;
  constant_integer?: string;
}

interface Operator {
  type: string;
  children?: Operator[];
  expressions?: Expression[];
  function_data?: { schema?: string; table?: string };
  names?: string[];
  returned_types?: PlanType[];
  column_indexes?: ColumnIndex[];
  projection_ids?: string[];
  table_filters?: { filters?: { key: string; value: TableFilter }[] };
  table_filters_by_projection?: boolean;
  limit_val?: LimitValue;
  offset_val?: LimitValue;
}

/** This is one read of one table. */
export interface PlannedScan {
  schema: string;
  table: string;
  filter: Filter;
  columns: string[];
  /** No more than so many of the table's first rows are read. */
  limit?: number;
}

/** Tells what the scan's nth column is. DuckDB may have it give one field of a struct. */
function leafOf(get: Operator, position: number): Leaf | undefined {
  let column = get.column_indexes?.[position];
  const name = get.names?.[Number(column?.index)];
  let type = get.returned_types?.[Number(column?.index)];
  if (name === undefined) return undefined;
  const path = [name];
  const isExtracted = column?.index_type === 'PUSHDOWN_EXTRACT';
  while (isExtracted && column?.child_indexes) {
    if (column.child_indexes.length !== 1) return undefined;
    column = column.child_indexes[0];
    const child = type?.type_info?.child_types?.[Number(column?.index)];
    if (!child) return undefined;
    path.push(child.first);
    type = child.second;
  }
  return type && { path, type };
}

/** Tells how many rows an operator takes from its child, where `own` are taken from it. */
function limitBelow(
  { type, limit_val: limit, offset_val: offset }: Operator,
  own?: number,
): number | undefined {
  if (type === 'LOGICAL_PROJECTION') return own;
  const isConstant =
    limit?.type === 'CONSTANT_VALUE' && ['UNSET', 'CONSTANT_VALUE'].includes(offset?.type ?? '');
  if (type !== 'LOGICAL_LIMIT' || !isConstant) return undefined;
  const rows = Number(limit.constant_integer) + Number(offset?.constant_integer ?? 0);
  return Number.isSafeInteger(rows) ? rows : undefined;
}

function scansOf(operator: Operator, parent: Operator | undefined, limit?: number): PlannedScan[] {
  const { schema, table } = operator.function_data ?? {};
  if (operator.type !== 'LOGICAL_GET' || schema === undefined || table === undefined) {
    return (operator.children ?? []).flatMap((child) =>
      scansOf(child, operator, limitBelow(operator, limit)),
    );
  }
  const pushed = operator.table_filters_by_projection ? (operator.table_filters?.filters ?? []) : [];
  const above = parent?.type === 'LOGICAL_FILTER' ? (parent.expressions ?? []) : [];
  const output = (index: number): Leaf | undefined =>
    leafOf(operator, Number(operator.projection_ids?.[index] ?? index));
  const filters = [
    ...pushed.map(({ key, value }) => fromTableFilter(value, leafOf(operator, Number(key)))),
    ...above.map((expression) => fromExpression(expression, output)),
  ];
  const columns = (operator.column_indexes ?? []).flatMap(
    ({ index }) => operator.names?.[Number(index)] ?? [],
  );
  const isFiltered = (operator.table_filters?.filters?.length ?? 0) > 0;
  return [{ schema, table, filter: { op: 'and', filters }, columns, limit: isFiltered ? undefined : limit }];
}

/** Plans a query over empty stand-in tables. It gives undefined where DuckDB gives no plan. */
export async function planScans(session: Session, sql: string): Promise<PlannedScan[] | undefined> {
  const text = await session.plan(sql);
  let plans: Operator[] | undefined;
  try {
    ({ plans } = parse(text, undefined, (digits) => digits) as { plans?: Operator[] });
  } catch {
    // An infinite constant is written as a bare word, which is not JSON.
  }
  return plans?.flatMap((plan) => scansOf(plan, undefined));
}
