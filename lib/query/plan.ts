// Reads from DuckDB's plan which rows and columns a query wants of each table.
import { parse } from 'lossless-json';
import type { Session } from '../engine/session.ts';
import type { Filter } from '../table/scan/skipping.ts';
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
}

/** This is one read of one table. */
export interface PlannedScan {
  schema: string;
  table: string;
  filter: Filter;
  columns: string[];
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

function scansOf(operator: Operator, parent: Operator | undefined): PlannedScan[] {
  const { schema, table } = operator.function_data ?? {};
  if (operator.type !== 'LOGICAL_GET' || schema === undefined || table === undefined) {
    return (operator.children ?? []).flatMap((child) => scansOf(child, operator));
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
  return [{ schema, table, filter: { op: 'and', filters }, columns }];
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
