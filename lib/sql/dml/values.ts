// Types the cells of VALUES. DuckDB gives all of a column's cells one type, which rounds some, respells others
// and refuses yet others. Here each reaches the table's own conversion as it would in a row by itself.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { scalar, type SqlType, typeSql } from '../../engine/types.ts';
import { convertTyped } from '../../formats/convert/convert-typed.ts';
import { PLAIN_READING } from '../../formats/convert/reading.ts';
import {
  DEFAULT,
  findField,
  struct,
  type StructField,
  type StructType,
} from '../../protocol/schema/schema.ts';
import {
  bracketed,
  inserted,
  is,
  isPlainNumber,
  joined,
  skipGroup,
  splitAtCommas,
  textOf,
  type Token,
} from '../../query/parse/tokens.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import { translateSpark } from '../../values/spark-expression.ts';
import { assertStorable, sqlOf } from '../../values/sql-types.ts';

/** Follows each cell whose type only DuckDB can tell, so that the list binds until that is known. */
const TYPE_PENDING = inserted('::VARCHAR');
const TEXT = scalar('VARCHAR');

export interface Values {
  /** This is the WITH clause before the list, if there is one. */
  head: Token[];
  tokens: Token[];
  /** These are the table's columns, one for each of the list's. */
  targets: string[];
}

function isDefault(cell: Token[] | undefined): boolean {
  return cell?.length === 1 && is(cell[0], 'DEFAULT');
}

function defaultOf(column: StructField | undefined): Token[] {
  if (!column || !isFilled(column)) return [inserted('NULL')];
  if (DEFAULT in column.metadata)
    return [
      inserted(`(${translateSpark(String(column.metadata[DEFAULT]), struct([]))})::${sqlOf(column.type)}`),
    ];
  throw new SiltError(
    'invalid_sql',
    `The table fills in the column ${column.name}. Leave it out, or write DEFAULT for it in every row.`,
  );
}

/** Most cells are plain constants, whose text converts as they do. */
function asText(cell: Token[], column: StructField | undefined): Token[] {
  const text = textOf(cell).toLowerCase();
  if (cell.length === 1 && (text.startsWith("'") || text === 'null')) return cell;
  const isPlain = text === 'true' || text === 'false' || isPlainNumber(cell);
  const takesText = typeof column?.type === 'string' && column.type !== 'binary' && column.type !== 'variant';
  return [...bracketed(cell), isPlain && takesText ? inserted('::VARCHAR') : TYPE_PENDING];
}

function cellsOf(values: Token[]): Token[][][] {
  return splitAtCommas(values.slice(1)).map((row) => splitAtCommas(row.slice(1, -1)));
}

/** Takes the brackets off a query, and cuts it before the VALUES that follows its WITH clause. */
function splitHead(query: Token[]): [head: Token[], body: Token[]] {
  if (is(query[0], '(') && skipGroup(query, 0) === query.length) return splitHead(query.slice(1, -1));
  for (let at = 0; is(query[0], 'WITH') && at < query.length; at = skipGroup(query, at)) {
    if (is(query[at], 'SELECT', 'FROM')) break;
    if (is(query[at], 'VALUES') && is(query[at - 1], ')')) return [query.slice(0, at), query.slice(at)];
  }
  return [[], query];
}

/** Prepares the list for binding. It gives undefined where the query is anything but a plain VALUES. */
export function valuesFor(
  whole: Token[],
  schema: StructType,
  targetsOf: (count: number) => string[],
): Values | undefined {
  const [head, query] = splitHead(whole);
  const items = is(query[0], 'VALUES') ? splitAtCommas(query.slice(1)) : [];
  if (items.length === 0 || !items.every((row) => is(row[0], '(') && skipGroup(row, 0) === row.length))
    return undefined;
  const rows = cellsOf(query);
  const targets = targetsOf(present(rows[0]).length);
  const columns = targets.map((name) => findField(schema, name));
  // A column that is DEFAULT throughout is left out, so that the table fills it. A row needs one cell, though.
  const isLeftOut = targets.map((_, index) =>
    rows.every((cells) => cells.length === targets.length && isDefault(cells[index])),
  );
  if (!isLeftOut.includes(false))
    isLeftOut[columns.findIndex((column) => !column || !isFilled(column) || DEFAULT in column.metadata)] =
      false;
  const rewritten = rows.map((cells) =>
    cells.flatMap((written, index) => {
      if (isLeftOut[index]) return [];
      const cell = isDefault(written) ? defaultOf(columns[index]) : written;
      return [rows.length > 1 ? asText(cell, columns[index]) : cell];
    }),
  );
  return {
    head,
    tokens: [inserted('VALUES', 'word'), ...joined(rewritten.map((cells) => bracketed(joined(cells))))],
    targets: targets.filter((_, index) => !isLeftOut[index]),
  };
}

/** Makes a query for a bound list. The cells of each type travel in a column of their own until they are converted. */
async function convertedCells(
  session: Session,
  { head, tokens, targets }: Values,
  schema: StructType,
): Promise<string> {
  const rows = cellsOf(tokens).map((cells) =>
    cells.map((cell) => {
      const isPending = cell.at(-1) === TYPE_PENDING;
      return { isPending, sql: textOf(isPending ? cell.slice(0, -1) : cell) };
    }),
  );
  const pending = [...new Set(rows.flat().flatMap(({ isPending, sql }) => (isPending ? [sql] : [])))];
  const { columns } = await session.relation(`${textOf(head)} SELECT ${pending.join(', ')}`);
  const types = new Map(pending.map((sql, index) => [sql, present(columns[index]).type]));

  const lanes = new Map<string, { name: string; index: number; type: SqlType; cells: string[] }>();
  for (const [row, cells] of rows.entries())
    for (const [index, { sql }] of cells.entries()) {
      const type = types.get(sql) ?? TEXT;
      const key = `${index} ${typeSql(type)}`;
      const lane = lanes.get(key) ?? { name: `c${lanes.size}`, index, type, cells: [] };
      lanes.set(key, lane);
      lane.cells[row] = sql;
    }
  const all = [...lanes.values()];
  const values = present(rows[0]).map((_, index) => {
    const column = findField(schema, targets[index] ?? '');
    // A column that the table lacks is refused when the rows are staged.
    if (!column) return 'NULL';
    const place = { path: [column.name], reading: PLAIN_READING, row: 'NULL' };
    const own = all.filter((lane) => lane.index === index);
    for (const { type } of own) assertStorable(column.name, type);
    return `coalesce(${own.map(({ name, type }) => convertTyped(name, type, column.type, place)).join(', ')})`;
  });
  const list = rows.map((_, row) => `(${all.map(({ cells }) => cells[row] ?? 'NULL').join(', ')})`);
  return `SELECT ${values.join(', ')} FROM (VALUES ${list.join(', ')}) AS cells(${all.map(({ name }) => name).join(', ')})`;
}

/** Gives the text to run in place of a bound query that holds the list, or undefined if that can run as it is. */
export async function withTypedCells(
  session: Session,
  bound: Token[],
  values: Values | undefined,
  schema: StructType,
): Promise<string | undefined> {
  if (!values?.tokens.includes(TYPE_PENDING)) return undefined;
  const start = bound.indexOf(present(values.tokens[0]));
  const end = bound.indexOf(present(values.tokens.at(-1))) + 1;
  const head = values.head[0] ? bound.slice(bound.indexOf(values.head[0]), start) : [];
  const cells = await convertedCells(session, { ...values, head, tokens: bound.slice(start, end) }, schema);
  return textOf([...bound.slice(0, start), inserted(cells), ...bound.slice(end)]);
}
