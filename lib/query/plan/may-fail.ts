// Tells from DuckDB's plans whether some row could make a query fail. Whatever is not listed here may.
import type { Session } from '../../engine/session.ts';
import { type Node, nodesIn } from '../parse/query-tree.ts';
import type { PlanType } from './plan-filters.ts';

interface PlanNode extends Node {
  expression_class?: string;
  return_type?: PlanType;
  qname?: { path: string[] };
  function_data?: { try_cast?: boolean };
  join_type?: string;
  children?: PlanNode[];
}

const words = (text: string): Set<string> => new Set(text.split(/\s+/));

const OPERATORS = words(`PROJECTION FILTER GET DUMMY_SCAN EXPRESSION_GET CHUNK_GET EMPTY_RESULT UNION EXCEPT
  INTERSECT DISTINCT ORDER_BY TOP_N LIMIT WINDOW AGGREGATE_AND_GROUP_BY CROSS_PRODUCT COMPARISON_JOIN ANY_JOIN
  DELIM_JOIN DELIM_GET MATERIALIZED_CTE CTE_REF`);
const PLAIN_EXPRESSIONS =
  words(`BOUND_REF VALUE_CONSTANT CASE_EXPR CONJUNCTION_AND CONJUNCTION_OR OPERATOR_NOT
  OPERATOR_IS_NULL OPERATOR_IS_NOT_NULL OPERATOR_COALESCE WINDOW_ROW_NUMBER WINDOW_RANK WINDOW_RANK_DENSE`);
const FUNCTIONS =
  words(`lower upper lcase ucase trim ltrim rtrim length len || concat concat_ws replace split_part
  md5 sha1 sha256 hash ~~ !~~ ~~* !~~* prefix suffix starts_with ends_with contains list_contains nfc_normalize
  struct_extract struct_pack greatest least constant_or_null year month day
  count count_star first last any_value bool_and bool_or`);
const WHOLE_NUMBERS = ['TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'HUGEINT'];

function castHolds(from: PlanType | undefined, to: PlanType | undefined): boolean {
  if (!from || !to) return false;
  if (from.id === 'NULL' || JSON.stringify(from) === JSON.stringify(to)) return true;
  // A cast to JSON parses its text, and the earliest timestamps have no text.
  if (to.id === 'VARCHAR') return !to.type_info?.alias && !JSON.stringify(from).includes('TIMESTAMP');
  const size = WHOLE_NUMBERS.indexOf(from.id);
  if (to.id === 'DOUBLE') return size >= 0 || from.id === 'FLOAT' || from.id === 'DECIMAL';
  return size >= 0 && WHOLE_NUMBERS.indexOf(to.id) >= size;
}

/** A sum has 38 digits, which no table of such values can fill. */
function hasRoomForSum(type: PlanType | undefined): boolean {
  if (type?.id === 'DECIMAL') return Number(type.type_info?.width) <= 20;
  return ['TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'DOUBLE'].includes(type?.id ?? '');
}

/** The functions that cut a text refuse a length or position of more than 32 bits. */
function areSmallConstants(expressions: PlanNode[]): boolean {
  const isLarge = ({ value }: Node): boolean => typeof value === 'number' && Math.abs(value) >= 2 ** 31;
  return !readsRows(expressions) && !nodesIn(expressions).some(isLarge);
}

function expressionHolds({ type = '', qname, children = [], ...node }: PlanNode): boolean {
  const [name = '', input] = [qname?.path.at(-1), children[0]?.return_type];
  if (type === 'OPERATOR_CAST') return node.function_data?.try_cast || castHolds(input, node.return_type);
  if (type === 'OPERATOR_TRY' || type.startsWith('COMPARE_') || PLAIN_EXPRESSIONS.has(type)) return true;
  if (type !== 'BOUND_FUNCTION' && type !== 'BOUND_AGGREGATE') return false;
  if (name === 'sum' || name === 'avg') return hasRoomForSum(input);
  // A second argument asks for so many values, and may be out of range.
  if (name === 'min' || name === 'max') return children.length === 1;
  if (['left', 'right', 'substr', 'substring'].includes(name)) return areSmallConstants(children.slice(1));
  return FUNCTIONS.has(name);
}

function stepHolds(node: PlanNode): boolean {
  const { type = '', qname, join_type: join } = node;
  if (node.expression_class) return expressionHolds(node);
  // A LIMIT that is computed may be negative, and a subquery that stands for one value may have two.
  if (type === 'EXPRESSION_VALUE' || join === 'SINGLE') return false;
  if (type === 'LOGICAL_GET') return qname?.path.at(-1) === 'seq_scan';
  // A constant's `type` is its SQL type, which is an object.
  const isOperator = typeof type === 'string' && type.startsWith('LOGICAL_');
  return !isOperator || OPERATORS.has(type.slice('LOGICAL_'.length));
}

function readsRows(expressions: unknown): boolean {
  return nodesIn(expressions).some(({ type }) => type === 'BOUND_REF');
}

async function stepsOf(session: Session, sql: string, optimize: boolean): Promise<PlanNode[] | undefined> {
  const text = await session.plan(sql, { optimize });
  try {
    const { plans } = JSON.parse(text) as { plans?: unknown };
    return plans === undefined ? undefined : nodesIn(plans, ({ type }) => type === 'OPERATOR_TRY');
  } catch {
    // An infinite constant is written as a bare word, which is not JSON.
    return undefined;
  }
}

/** The session must have empty stand-ins for the query's tables. */
export async function mayFail(session: Session, sql: string): Promise<boolean> {
  // The optimizer can move a cast into a scan, out of sight. So what is done to rows is judged before it runs.
  const written = await stepsOf(session, sql, false);
  const onRows = written?.filter((node) => !node.expression_class || readsRows(node));
  // It then computes the constants, and leaves only those that fail, which a row could reach through a CASE.
  return !onRows?.every(stepHolds) || !(await stepsOf(session, sql, true))?.every(stepHolds);
}
