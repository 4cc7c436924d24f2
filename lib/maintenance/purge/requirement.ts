// Works out which values a row must have to meet a purge's condition, so that text can be ruled out without parsing it.
import { present } from '../../base/collections.ts';
import { ignoring } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { findPath } from '../../protocol/schema/field-paths.ts';
import { isInteger, sameName, type StructField } from '../../protocol/schema/schema.ts';
import { type Node, nodesIn, type QueryNode, queryText, treeOf } from '../../query/parse/query-tree.ts';
import { NO_REQUIREMENT, type Requirement } from '../../receipts/evidence.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { isFilled } from '../../table/write/filled-columns.ts';

/** Functions of a text whose result the search finds all the same. */
const RESPELLINGS = ['lower', 'lcase', 'upper', 'ucase', 'trim', 'ltrim', 'rtrim'];
/** LIKE and ILIKE, as the parser names them. */
const LIKES = ['~~', '~~*'];

/** The column or nested field that an expression is, if a file spells out its values as text or as whole numbers. */
function spelledField({ base: { schema }, edit }: Editing, node: Node | undefined): StructField | undefined {
  const [argument, other] = node?.arguments ?? [];
  const isRespelled = !other && RESPELLINGS.includes(node?.function_name?.toLowerCase() ?? '');
  const names = (isRespelled ? argument?.expression : node)?.column_names ?? [];
  const path = names.length > 1 && sameName(present(names[0]), edit.alias) ? names.slice(1) : names;
  const fields = findPath(schema, path) ?? [];
  const [column, type] = [fields[0], fields.at(-1)?.type];
  if (!column || !type || isFilled(column) || !(type === 'string' || isInteger(type))) return undefined;
  return { ...column, type };
}

/** The values of a query's one column, as text. Undefined where it needs the row that it is compared with, or gives over `maxValues`. */
async function valuesOf(
  session: Session,
  query: QueryNode,
  maxValues: number,
): Promise<string[] | undefined> {
  const sql = `SELECT DISTINCT value::VARCHAR AS value FROM (${await queryText(session, query)}) AS compared(value) WHERE value IS NOT NULL`;
  const limit = Number.isFinite(maxValues) ? ` LIMIT ${maxValues + 1}` : '';
  const rows = await session.rows<{ value: string }>(sql + limit).catch(ignoring('query_failed'));
  return rows && rows.length <= maxValues ? rows.map(({ value }) => value) : undefined;
}

function oneOf({ name, type }: StructField, values: string[] | undefined, isPart = false): Requirement {
  const isNumber = type !== 'string';
  const isSpelled = values?.every((value) => (isNumber ? /^-?\d+$/.test(value) : value !== ''));
  return values && isSpelled ? { op: 'oneOf', column: name, values, isNumber, isPart } : NO_REQUIREMENT;
}

/** A comparison with more than `maxValues` values requires nothing. */
export async function requirementOf(
  editing: Editing,
  condition: string,
  maxValues = Infinity,
): Promise<Requirement> {
  const { session } = editing;
  const select = await treeOf(session, `SELECT (${condition})`);
  const requiredBy = async (node: Node): Promise<Requirement> => {
    const { type, children = [], left, right } = node;
    if (node.class === 'CONJUNCTION') {
      const parts: Requirement[] = [];
      for (const child of children) parts.push(await requiredBy(child));
      return { op: type === 'CONJUNCTION_AND' ? 'and' : 'or', parts };
    }
    if (type === 'SUBQUERY' && node.subquery_type === 'ANY' && node.comparison_type === 'COMPARE_EQUAL') {
      const field = spelledField(editing, node.child as Node);
      const query = (node.subquery as { node: QueryNode }).node;
      return field ? oneOf(field, await valuesOf(session, query, maxValues)) : NO_REQUIREMENT;
    }
    const isLike = LIKES.includes(node.function_name ?? '');
    const sides = spelledField(editing, left) ? [left, right] : [right, left];
    const [compared, ...others] = isLike
      ? (node.arguments ?? []).map(({ expression }) => expression)
      : type === 'COMPARE_IN'
        ? children
        : type === 'COMPARE_EQUAL'
          ? sides
          : [];
    const field = spelledField(editing, compared);
    if (!field || nodesIn(others).some((inner) => inner.class === 'COLLATE')) return NO_REQUIREMENT;
    const list = present((await treeOf(session, 'SELECT unnest(list_value())'))?.select_list[0]);
    present(list.arguments?.[0]).expression.arguments = others.map((other) => ({
      name: '',
      expression: present(other),
    }));
    const values = await valuesOf(session, { ...present(select), select_list: [list] }, maxValues);
    if (!isLike || !values) return oneOf(field, values);
    const pieces = values.flatMap((pattern) => pattern.split(/[%_]/));
    return { op: 'and', parts: pieces.map((piece) => oneOf(field, [piece], true)) };
  };
  return select ? requiredBy(present(select.select_list[0])) : NO_REQUIREMENT;
}
