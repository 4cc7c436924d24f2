// Cuts a statement into its clauses. Queries and expressions are left for DuckDB to parse.
import { SiltError, shown } from '../base/errors.ts';
import type { Configuration } from '../protocol/actions.ts';
import { is, textOf, type Token } from '../query/tokens.ts';
import { Cursor } from './cursor.ts';
import { parseField } from './parse-type.ts';
import { propertyKey, validProperties } from './properties.ts';
import type { CreateTable, Insert, Statement } from './statement.ts';

const QUERY_STARTS = [
  'SELECT',
  'WITH',
  'FROM',
  'VALUES',
  '(',
  'TABLE',
  'SUMMARIZE',
  'PIVOT',
  'UNPIVOT',
  'PIVOT_WIDER',
  'PIVOT_LONGER',
];

function parseProperties(cursor: Cursor): Configuration {
  const pair = (): [string, string] => {
    const key = cursor.text('a property name');
    cursor.takeSymbol('=');
    return [key, cursor.text('a value')];
  };
  return validProperties(cursor.list(pair));
}

function parseQuery(cursor: Cursor): Token[] {
  if (!is(cursor.peek(), ...QUERY_STARTS)) throw cursor.unexpected('a query');
  return cursor.rest();
}

function parseCreate(cursor: Cursor): CreateTable {
  const ifNotExists = cursor.take('IF', 'NOT', 'EXISTS');
  const create: CreateTable = {
    kind: 'create',
    name: cursor.tableName(),
    ifNotExists,
    partitions: [],
    configuration: {},
  };
  if (cursor.sees('(')) create.fields = cursor.list(() => parseField(cursor));
  for (;;) {
    if (cursor.take('PARTITIONED', 'BY')) {
      create.partitions = cursor.list(() =>
        is(cursor.peek(1), ',', ')') ? cursor.name('a column name') : parseField(cursor),
      );
    } else if (cursor.take('TBLPROPERTIES')) create.configuration = parseProperties(cursor);
    else if (cursor.take('LOCATION')) create.location = cursor.text('a folder or URL');
    else if (cursor.take('COMMENT')) create.description = cursor.text('a comment');
    else if (!cursor.take('USING', 'DELTA')) break;
  }
  if (cursor.take('AS')) create.query = parseQuery(cursor);
  else if (cursor.peek()) throw cursor.unexpected('PARTITIONED BY, TBLPROPERTIES, COMMENT, LOCATION or AS');
  const { location, fields, query, partitions, configuration, description } = create;
  if (
    location !== undefined &&
    (fields ?? query ?? description ?? partitions[0] ?? Object.keys(configuration)[0]) !== undefined
  ) {
    throw new SiltError(
      'unsupported',
      "LOCATION registers a table that exists, as it is. Write just CREATE TABLE name LOCATION '…'.",
    );
  }
  return create;
}

function parseInsert(cursor: Cursor): Insert {
  const mode = cursor.take('OVERWRITE') ? 'overwrite' : 'append';
  if (!cursor.take('INTO') && mode === 'append') throw cursor.unexpected('INTO or OVERWRITE');
  cursor.take('TABLE');
  const name = cursor.tableName();
  const hasList = cursor.sees('(') && !is(cursor.peek(1), ...QUERY_STARTS);
  const columns = hasList
    ? cursor.list(() => cursor.name('a column name'))
    : cursor.take('BY', 'NAME')
      ? 'byName'
      : undefined;
  return { kind: 'insert', name, mode, columns, query: parseQuery(cursor) };
}

function parseAlter(cursor: Cursor): Statement {
  const name = cursor.tableName();
  if (cursor.take('SET', 'TBLPROPERTIES'))
    return { kind: 'alterProperties', name, set: parseProperties(cursor), unset: [] };
  if (!cursor.take('UNSET', 'TBLPROPERTIES'))
    throw cursor.unexpected('SET TBLPROPERTIES or UNSET TBLPROPERTIES');
  cursor.take('IF', 'EXISTS');
  return {
    kind: 'alterProperties',
    name,
    set: {},
    unset: cursor.list(() => propertyKey(cursor.text('a property name'))),
  };
}

function parseDescribe(cursor: Cursor, tokens: readonly Token[]): Statement {
  // A table may itself be named `history` or `detail`.
  const takeWord = (word: string): boolean =>
    cursor.peek(1) !== undefined && !is(cursor.peek(1), '.') && cursor.take(word);
  if (takeWord('HISTORY')) {
    return {
      kind: 'describeHistory',
      name: cursor.tableName(),
      limit: cursor.take('LIMIT') ? cursor.integer('a number of versions') : undefined,
    };
  }
  if (takeWord('DETAIL')) return { kind: 'describeDetail', name: cursor.tableName() };
  const isQuery =
    !takeWord('TABLE') && (is(cursor.peek(), ...QUERY_STARTS) || tokens.some((token) => is(token, 'OF')));
  if (!isQuery) return { kind: 'describe', name: cursor.tableName() };
  cursor.rest();
  return { kind: 'query', query: [...tokens] };
}

function parseClauses(cursor: Cursor, tokens: readonly Token[]): Statement {
  if (is(cursor.peek(), ...QUERY_STARTS)) return { kind: 'query', query: cursor.rest() };
  if (cursor.take('CREATE', 'TABLE')) return parseCreate(cursor);
  if (cursor.take('INSERT')) return parseInsert(cursor);
  if (cursor.take('ALTER', 'TABLE')) return parseAlter(cursor);
  if (cursor.take('DROP', 'TABLE'))
    return { kind: 'drop', ifExists: cursor.take('IF', 'EXISTS'), name: cursor.tableName() };
  if (cursor.take('UNDROP', 'TABLE')) return { kind: 'undrop', name: cursor.tableName() };
  if (cursor.take('SHOW', 'TBLPROPERTIES')) return { kind: 'showProperties', name: cursor.tableName() };
  if (cursor.take('SHOW', 'TABLES')) {
    return {
      kind: 'showTables',
      schema: cursor.take('IN') || cursor.take('FROM') ? cursor.name('a schema') : undefined,
    };
  }
  if (cursor.take('DESCRIBE') || cursor.take('DESC')) return parseDescribe(cursor, tokens);
  throw new SiltError(
    'unsupported',
    `${shown(textOf(tokens.slice(0, 4)))} does not start a statement that Siltlake runs. It runs queries, CREATE TABLE, INSERT, ` +
      'ALTER TABLE … SET TBLPROPERTIES, DROP TABLE, UNDROP TABLE, SHOW TABLES and DESCRIBE.',
  );
}

export function parseStatement(tokens: readonly Token[]): Statement {
  const cursor = new Cursor(tokens);
  const statement = parseClauses(cursor, tokens);
  cursor.expectEnd();
  return statement;
}
