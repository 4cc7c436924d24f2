// A bad row is only text, so a purge's condition cannot be run on it. It is erased unless its text rules it out:
// the condition needs some column to hold one of certain values, and the text has none of them.
import { present, batchesOf } from '../../base/collections.ts';
import { ignoring } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { findPath } from '../../protocol/schema/field-paths.ts';
import { findField, isInteger, sameName, type StructField } from '../../protocol/schema/schema.ts';
import { type Node, nodesIn, type QueryNode, queryText, treeOf } from '../../query/parse/query-tree.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import type { Binder } from '../condition.ts';

const COLUMNS = ['file', 'column_name', 'reason', 'text'];
/** A regular expression has a limit on its size. */
const VALUES_PER_PATTERN = 100;
/** Functions of a text whose result the search finds all the same. */
const RESPELLINGS = ['lower', 'lcase', 'upper', 'ucase', 'trim', 'ltrim', 'rtrim'];
/** LIKE and ILIKE, as the parser names them. */
const LIKES = ['~~', '~~*'];
/** Bytes that are not text, such as Avro or gzip, may hold anything. */
const IS_OPAQUE = String.raw`text IS NULL OR starts_with(text, 'base64:') OR regexp_matches(text, '[\x00\x{FFFD}]')`;
/** A row also takes values from the `name=value` folders of its file. */
const ROW_TEXT = `concat_ws(' ', text, array_to_string(regexp_extract_all(file, '=[^/]*'), ' '))`;

export function isBadRowsTable({ schema }: Snapshot): boolean {
  return [...COLUMNS, 'sha256', 'quarantined_at'].every((name) => findField(schema, name));
}

/** A pattern for a text in each way that CSV, JSON or a path may escape it. */
function textPattern(text: string): string {
  return Array.from(text, (character) => {
    if (/[a-z\d]/i.test(character)) return character;
    const escapes = [character, character.toLowerCase(), character.toUpperCase()].flatMap((form) => [
      form
        .split('')
        .map((unit) => String.raw`\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
        .join(''),
      Buffer.from(form).toString('hex').replace(/../g, '%$&'),
    ]);
    const plain = String.raw`[\\"]?\x{${present(character.codePointAt(0)).toString(16)}}`;
    return `(?:${[plain, ...new Set(escapes), ...(character < ' ' ? [String.raw`\\[a-z]`] : [])].join('|')})`;
  }).join('');
}

/** A pattern for a whole number, with any leading zeros and any marks between its thousands. */
function numberPattern(number: string): string {
  return `0*${number.replace('-', '').replace(/\B(?=(\d{3})+$)/g, String.raw`\D?`)}`;
}

function hasAny(text: string, patterns: readonly string[], edge: string): string {
  const tests = ['false'];
  for (const batch of batchesOf(patterns, VALUES_PER_PATTERN)) {
    const some = batch.join('|');
    tests.push(`regexp_matches(${text}, ${literal(`(?i)(?:^|${edge})(?:${some})(?:${edge}|$)`)})`);
  }
  return `(${tests.join(' OR ')})`;
}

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

/** The values of a query's one column, as text. Undefined where it needs the row that it is compared with. */
async function valuesOf(session: Session, query: QueryNode): Promise<string[] | undefined> {
  const sql = `SELECT DISTINCT value::VARCHAR AS value FROM (${await queryText(session, query)}) AS compared(value) WHERE value IS NOT NULL`;
  const rows = await session.rows<{ value: string }>(sql).catch(ignoring('query_failed'));
  return rows?.map(({ value }) => value);
}

/** SQL for whether a bad row may have one of these values in a field. */
function mayHold({ name, type }: StructField, values: string[], isPart = false): string {
  if (type === 'string') {
    if (values.includes('')) return 'true';
    const text = name === '_source_file' ? 'file' : ROW_TEXT;
    return hasAny(text, values.map(textPattern), isPart ? '' : String.raw`[^a-z\d]|\\[a-z]`);
  }
  if (!values.every((value) => /^-?\d+$/.test(value))) return 'true';
  // Where this is the value that was bad, nobody knows what number it stands for.
  const isUnread = `lower(column_name) = ${literal(name.toLowerCase())}`;
  const withExponent = String.raw`regexp_matches(text, '(?i)\b\d+(\.\d+)?e\+?\d+\b')`;
  return `(${isUnread} OR ${withExponent} OR ${hasAny(ROW_TEXT, values.map(numberPattern), String.raw`\D`)})`;
}

async function mayMeet(editing: Editing, select: QueryNode, node: Node): Promise<string> {
  const { session } = editing;
  const { type, children = [], left, right } = node;
  if (node.class === 'CONJUNCTION') {
    const parts: string[] = [];
    for (const child of children) parts.push(await mayMeet(editing, select, child));
    return `(${parts.join(type === 'CONJUNCTION_AND' ? ' AND ' : ' OR ')})`;
  }
  if (type === 'SUBQUERY' && node.subquery_type === 'ANY' && node.comparison_type === 'COMPARE_EQUAL') {
    const field = spelledField(editing, node.child as Node);
    const values = field && (await valuesOf(session, (node.subquery as { node: QueryNode }).node));
    return values ? mayHold(field, values) : 'true';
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
  if (!field || nodesIn(others).some((inner) => inner.class === 'COLLATE')) return 'true';
  const list = present((await treeOf(session, 'SELECT unnest(list_value())'))?.select_list[0]);
  present(list.arguments?.[0]).expression.arguments = others.map((other) => ({
    name: '',
    expression: present(other),
  }));
  const values = await valuesOf(session, { ...select, select_list: [list] });
  if (!values) return 'true';
  if (!isLike) return mayHold(field, values);
  const pieces = values.flatMap((pattern) => pattern.split(/[%_]/));
  return `(${['true', ...pieces.map((piece) => mayHold(field, [piece], true))].join(' AND ')})`;
}

/** A condition on the table's bad rows, which holds for each one that could meet `condition` once it was mended. */
export async function badRowsCondition(editing: Editing, condition: string): Promise<string> {
  const select = await treeOf(editing.session, `SELECT (${condition})`);
  return select
    ? `${IS_OPAQUE} OR ${await mayMeet(editing, select, present(select.select_list[0]))}`
    : 'true';
}

/** A row whose reason quotes an erased field's name goes too. */
export function badRowsBinder(mayMatch: string, quotedFields: readonly string[]): Binder {
  const condition = [mayMatch, ...quotedFields.map((text) => `contains(reason, ${literal(text)})`)].join(
    ' OR ',
  );
  return async (_session, _table, { protocol, metadata, schema }) => ({
    operation: 'PURGE',
    definition: { protocol, metadata, schema },
    alias: 'bad',
    clauses: [{ condition }],
    filter: ANY_ROW,
    findColumns: COLUMNS,
  });
}

/** The landing files that such bad rows came in. A stream's record and a request's body are no files. */
export function filesOfBadRows(
  { engine }: Table,
  latest: Snapshot,
  condition: string,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  return engine.withSession(signal, async (session) => {
    const { sql } = await scanTable(session, latest);
    const rows = await session.rows<{ file: string }>(
      `SELECT DISTINCT file FROM (${sql}) WHERE (${condition}) AND NOT regexp_matches(file, '^(/|kafka:|kinesis:|$)')`,
    );
    return rows.map(({ file }) => file);
  });
}
