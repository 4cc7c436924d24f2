// Parses INSERT, DELETE, UPDATE and MERGE.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { tableName, type TableName } from '../../catalog/names.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { endOfValue } from '../../query/parse/time-travel.ts';
import {
  inserted,
  is,
  isQuery,
  nameOf,
  QUERY_STARTS,
  skipGroup,
  type Token,
} from '../../query/parse/tokens.ts';
import type { WriteMode } from '../../table/commit/change.ts';
import type { Cursor, Grammar } from './cursor.ts';

export interface Insert {
  kind: 'insert';
  name: TableName;
  mode: WriteMode;
  columns?: string[] | 'byName';
  /** A PARTITION clause gives these values to every row. */
  fixed: { name: string; value: Token[] }[];
  replaceWhere?: Token[];
  query: Token[];
}

export interface SetItem {
  /** The path is as written, so it may start with the table's alias. */
  path: string[];
  /** This is absent for DEFAULT. */
  value?: Token[];
  /** This is the value as it was written, where the source has worked it out already. */
  written?: Token[];
}

export interface RowClause {
  kind: 'matched' | 'notMatched' | 'bySource';
  condition?: Token[];
  /** This is absent where the row is deleted. A list with no paths fills the columns in order. */
  set?: SetItem[] | { allBut: string[] };
}

export interface RowStatement {
  operation: string;
  name: TableName;
  alias: string;
  merge?: { query: Token[]; alias: string; on: Token[]; evolves: boolean };
  /** Several tables follow FROM or USING. `head` is the statement's WITH. */
  join?: { head: Token[]; from: Token[]; where: Token[] };
  clauses: RowClause[];
}

export type EditStatement = RowStatement & ({ kind: 'delete' } | { kind: 'update' } | { kind: 'merge' });

function parsePartition(cursor: Cursor, mode: WriteMode): Insert['fixed'] {
  if (!cursor.take('PARTITION')) return [];
  const item = (): Insert['fixed'] => {
    const name = cursor.name('a column name');
    if (cursor.takeSymbol('=')) return [{ name, value: cursor.expression('a value', ',') }];
    if (mode === 'append') return [];
    throw new SiltError(
      'unsupported',
      `PARTITION gives ${name} no value, so it is unclear which rows are to go. Give it one, or use INSERT INTO … REPLACE WHERE.`,
    );
  };
  return cursor.list(item).flat();
}

function parseInsert(cursor: Cursor): Insert {
  const mode = cursor.take('OVERWRITE') ? 'overwrite' : 'append';
  if (!cursor.take('INTO') && mode === 'append') throw cursor.unexpected('INTO or OVERWRITE');
  cursor.take('TABLE');
  const [name, fixed] = [cursor.tableName(), parsePartition(cursor, mode)];
  const hasList = cursor.sees('(') && !is(cursor.peek(1), ...QUERY_STARTS);
  const columns = hasList ? cursor.columnNames() : cursor.take('BY', 'NAME') ? 'byName' : undefined;
  const target = { kind: 'insert', name, mode, fixed, columns } as const;
  if (mode === 'overwrite' || !cursor.take('REPLACE', 'WHERE')) return { ...target, query: cursor.query() };
  const replaceWhere = cursor.until('a condition', 'SELECT', 'WITH', 'FROM', 'VALUES', 'TABLE');
  if (cursor.peek())
    return { ...target, replaceWhere: cursor.asExpression(replaceWhere), query: cursor.query() };
  // A query in brackets has been taken for the end of the condition.
  const start = replaceWhere.findIndex(
    (token, at) => is(token, '(') && skipGroup(replaceWhere, at) === replaceWhere.length,
  );
  if (start < 1) throw cursor.unexpected('a query');
  return {
    ...target,
    replaceWhere: cursor.asExpression(replaceWhere.slice(0, start)),
    query: cursor.asQuery(replaceWhere.slice(start)),
  };
}

export function parseTarget(cursor: Cursor, ...followers: string[]): Pick<RowStatement, 'name' | 'alias'> {
  const parts = cursor.tableParts();
  const name = tableName(parts);
  const hasAlias =
    cursor.take('AS') || (nameOf(cursor.peek()) !== undefined && !is(cursor.peek(), ...followers));
  return { name, alias: hasAlias ? cursor.name('an alias') : present(parts.at(-1)) };
}

function parseValue(cursor: Cursor, ...ends: string[]): Token[] | undefined {
  const tokens = cursor.until('a value', ',', ...ends);
  return tokens.length === 1 && is(tokens[0], 'DEFAULT') ? undefined : cursor.asExpression(tokens);
}

function parseSet(cursor: Cursor, ...ends: string[]): SetItem[] {
  const items: SetItem[] = [];
  do {
    const path = cursor.columnPath();
    cursor.expect('=');
    items.push({ path, value: parseValue(cursor, ...ends) });
  } while (cursor.take(','));
  return items;
}

/** Here `<=>` is Spark's equality, in which null matches null, and not DuckDB's distance between vectors. */
function parseCondition(cursor: Cursor, end: string): Token[] {
  return cursor.asExpression(
    cursor
      .until('a condition', end)
      .map((token) =>
        is(token, '<=>') ? { ...token, text: ' IS NOT DISTINCT FROM ', isSpaced: true } : token,
      ),
  );
}

function parseStar(cursor: Cursor): { allBut: string[] } {
  return { allBut: cursor.take('EXCEPT') ? cursor.columnNames() : [] };
}

function parseInsertAction(cursor: Cursor): RowClause['set'] {
  if (cursor.takeSymbol('*')) return parseStar(cursor);
  const paths = cursor.sees('(') ? cursor.list(() => cursor.columnPath()) : undefined;
  cursor.expect('VALUES');
  const values = cursor.list(() => parseValue(cursor));
  if (paths && paths.length !== values.length)
    throw new SiltError(
      'column_mismatch',
      `INSERT names ${paths.length} columns, but gives ${values.length} values.`,
    );
  return values.map((value, index) => ({ path: paths?.[index] ?? [], value }));
}

function parseClause(cursor: Cursor): RowClause {
  const isNot = cursor.take('NOT');
  cursor.expect('MATCHED');
  const kind = !isNot ? 'matched' : cursor.take('BY', 'SOURCE') ? 'bySource' : 'notMatched';
  if (kind === 'notMatched') cursor.take('BY', 'TARGET');
  const condition = cursor.take('AND') ? parseCondition(cursor, 'THEN') : undefined;
  cursor.expect('THEN');
  if (kind === 'notMatched') {
    cursor.expect('INSERT');
    return { kind, condition, set: parseInsertAction(cursor) };
  }
  if (cursor.take('DELETE')) return { kind, condition };
  if (!cursor.take('UPDATE', 'SET')) throw cursor.unexpected('UPDATE SET or DELETE');
  return {
    kind,
    condition,
    set: kind === 'matched' && cursor.takeSymbol('*') ? parseStar(cursor) : parseSet(cursor, 'WHEN'),
  };
}

function queryFrom(cursor: Cursor, from: Token[]): Token[] {
  const spaced = from.map((token, at) => ({ ...token, isSpaced: token.isSpaced || at === 0 }));
  return cursor.asQuery(cursor.withHead([inserted('FROM', 'word'), ...spaced]));
}

/** The source is whatever may follow FROM. Its alias, or else its own name, is how the clauses call it. */
function sourceOf(cursor: Cursor, item: Token[], targetAlias: string): { query: Token[]; alias: string } {
  let last: Token | undefined;
  for (let at = 0; at < item.length; at = skipGroup(item, at)) {
    const isTravel =
      is(item[at], 'VERSION', 'TIMESTAMP', 'FOR') &&
      item.slice(at + 1, at + 4).some((token) => is(token, 'OF'));
    if (isTravel) at = endOfValue(item, item.findIndex((token, index) => index > at && is(token, 'OF')) + 1);
    if (nameOf(item[at]) !== undefined) last = item[at];
  }
  const alias = nameOf(last) ?? 'silt source';
  if (sameName(alias, targetAlias))
    throw new SiltError(
      'invalid_sql',
      `The table and the source are both called ${alias}. Give one an alias.`,
    );
  return { query: queryFrom(cursor, item), alias };
}

function parseMerge(cursor: Cursor): EditStatement {
  const evolves = cursor.take('WITH', 'SCHEMA', 'EVOLUTION');
  cursor.expect('INTO');
  const target = parseTarget(cursor, 'USING');
  cursor.expect('USING');
  const source = sourceOf(cursor, cursor.until('a table or query', 'ON'), target.alias);
  cursor.expect('ON');
  const on = parseCondition(cursor, 'WHEN');
  const clauses: RowClause[] = [];
  do {
    cursor.expect('WHEN');
    const clause = parseClause(cursor);
    if (clauses.some(({ kind, condition }) => kind === clause.kind && !condition))
      throw new SiltError(
        'invalid_sql',
        'Of several WHEN clauses of one kind, only the last may go without AND: no row would get past it.',
      );
    clauses.push(clause);
  } while (cursor.peek());
  return { kind: 'merge', operation: 'MERGE', ...target, merge: { ...source, on, evolves }, clauses };
}

function isJoin(from: Token[]): boolean {
  for (let at = 0; at < from.length; at = skipGroup(from, at))
    if (is(from[at], ',', 'JOIN', 'LATERAL')) return true;
  const inner = is(from[0], '(') && skipGroup(from, 0) === from.length ? from.slice(1, -1) : [];
  return inner.length > 0 && !isQuery(inner) && isJoin(inner);
}

/** Parses the end of a DELETE or UPDATE. Other tables may follow `keyword`, and then it runs as a MERGE does. */
function parseWhere(
  cursor: Cursor,
  keyword: 'USING' | 'FROM',
  alias: string,
  set?: SetItem[],
): Pick<RowStatement, 'merge' | 'join' | 'clauses'> {
  const from =
    cursor.take(keyword) && cursor.until('a table or query', 'WHERE', 'RETURNING', 'LIMIT', 'ORDER');
  const condition = cursor.take('WHERE')
    ? cursor.expression('a condition', 'RETURNING', 'LIMIT', 'ORDER')
    : undefined;
  if (!from) return { clauses: [{ kind: 'bySource', condition, set }] };
  const on = condition ?? [inserted('true', 'word')];
  const clauses: RowClause[] = [{ kind: 'matched', set }];
  if (!isJoin(from)) return { merge: { ...sourceOf(cursor, from, alias), on, evolves: false }, clauses };
  queryFrom(cursor, from);
  return { join: { head: cursor.withHead([]), from, where: on }, clauses };
}

export const ROWS: Grammar<Insert | EditStatement> = {
  INSERT: parseInsert,
  MERGE: parseMerge,
  'DELETE FROM'(cursor) {
    const target = parseTarget(cursor, 'WHERE', 'USING');
    return { kind: 'delete', operation: 'DELETE', ...target, ...parseWhere(cursor, 'USING', target.alias) };
  },
  TRUNCATE(cursor) {
    cursor.take('TABLE');
    const name = cursor.tableName();
    return { kind: 'delete', operation: 'DELETE', name, alias: name.table, clauses: [{ kind: 'bySource' }] };
  },
  UPDATE(cursor) {
    const target = parseTarget(cursor, 'SET');
    cursor.expect('SET');
    const set = parseSet(cursor, 'WHERE', 'FROM');
    return {
      kind: 'update',
      operation: 'UPDATE',
      ...target,
      ...parseWhere(cursor, 'FROM', target.alias, set),
    };
  },
};
