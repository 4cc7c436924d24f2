// Parses the statements on streaming tables and materialized views.
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { TableName } from '../../catalog/names.ts';
import type { ColumnComment } from '../../pipelines/define/column-comments.ts';
import type { CreateDerived } from '../../pipelines/define/create.ts';
import {
  type ChangeRules,
  type ColumnChoice,
  DELETES,
  type Derivation,
  type Expectation,
} from '../../pipelines/derivation.ts';
import { extractStreams } from '../../pipelines/sources.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { inserted, is, textOf, type Token } from '../../query/parse/tokens.ts';
import { parseColumnPaths } from './clauses/columns.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { parseProperties } from './clauses/properties.ts';
import { parseDropped, parseIfPresent } from './tables.ts';

export type PipelineStatement =
  | ({ kind: 'createDerived'; name: TableName } & CreateDerived)
  | { kind: 'dropDerived'; name: TableName; ifExists: boolean; derivedAs: Derivation['kind'] }
  | { kind: 'refresh'; name: TableName; isFull: boolean };

function parseCondition(cursor: Cursor): string {
  return textOf(cursor.bound(cursor.expression('a condition')));
}

function parseColumnComment(cursor: Cursor): ColumnComment {
  const path = cursor.columnPath();
  if (!cursor.take('COMMENT'))
    throw cursor.unexpected('COMMENT (the columns come from the query: name and CAST them there)');
  return { path, comment: cursor.text('a comment') };
}

function parseExpectation(cursor: Cursor): Expectation {
  const name = cursor.name('the name of an expectation');
  cursor.expect('EXPECT');
  cursor.expect('(');
  const condition = parseCondition(cursor);
  cursor.expect(')');
  if (!cursor.take('ON', 'VIOLATION')) return { name, condition, action: 'count' };
  if (cursor.take('DROP', 'ROW')) return { name, condition, action: 'drop' };
  if (cursor.take('FAIL', 'UPDATE')) return { name, condition, action: 'fail' };
  throw cursor.unexpected('DROP ROW or FAIL UPDATE');
}

function parseNames(cursor: Cursor): string[] {
  if (cursor.sees('STRUCT', '(')) cursor.take('STRUCT');
  return cursor.sees('(') ? cursor.columnNames() : [cursor.name('a column name')];
}

function parseChosen(cursor: Cursor): ColumnChoice {
  const isExcept = cursor.take('*');
  if (isExcept && !cursor.take('EXCEPT')) return { names: [], isExcept };
  const names = parseNames(cursor);
  while (cursor.take(',')) names.push(cursor.name('a column name'));
  return { names, isExcept };
}

/** A late event is placed by the sequence of the rows that are there, so one that is left out stays under another name. */
function keptColumns(
  { names, isExcept }: ColumnChoice,
  sequence: string[],
): { columns: string[]; sequenceBy: string[] } {
  const listed = names.map(identifier).join(', ');
  const columns = [isExcept ? `*${listed && ` EXCLUDE (${listed})`}` : listed];
  const sequenceBy = sequence.map((name) => {
    if (names.some((other) => sameName(other, name)) !== isExcept) return name;
    columns.push(`${identifier(name)} AS ${identifier(`__SEQUENCE_${name}`)}`);
    return `__SEQUENCE_${name}`;
  });
  return { columns, sequenceBy };
}

/** IGNORE and TRACK may be columns' names, so they end the condition only where they begin their clauses. */
function parseDeleteCondition(cursor: Cursor): string {
  const ends = ['STORED', 'SEQUENCE', 'COLUMNS'];
  const tokens: Token[] = [];
  for (let next = cursor.peek(); next && !is(next, ...ends); next = cursor.peek()) {
    if (cursor.sees('IGNORE', 'NULL') || cursor.sees('TRACK', 'HISTORY')) break;
    if (cursor.take('IGNORE') || cursor.take('TRACK')) tokens.push(next);
    else tokens.push(...cursor.until('a condition', ...ends, 'IGNORE', 'TRACK'));
  }
  if (tokens.length === 0) throw cursor.unexpected('a condition');
  return textOf(cursor.bound(cursor.asExpression(tokens)));
}

function parseChanges(cursor: Cursor): Pick<Derivation, 'sql' | 'changes'> {
  const from = cursor.until('STREAM(table)', 'KEYS');
  cursor.asQuery(extractStreams([inserted('FROM', 'word'), ...from], 'streaming table').tokens);
  cursor.expect('KEYS');
  const changes: ChangeRules = { keys: parseNames(cursor), sequenceBy: [], keepsHistory: false };
  let isDelete = 'false';
  let chosen: ColumnChoice = { names: [], isExcept: true };
  while (cursor.peek()) {
    if (cursor.take('SEQUENCE', 'BY')) changes.sequenceBy = parseNames(cursor);
    else if (cursor.take('APPLY', 'AS', 'DELETE', 'WHEN')) isDelete = parseDeleteCondition(cursor);
    else if (cursor.take('COLUMNS')) chosen = parseChosen(cursor);
    else if (cursor.take('IGNORE', 'NULL', 'UPDATES')) changes.ignoresNulls = true;
    else if (cursor.take('TRACK', 'HISTORY', 'ON')) changes.tracked = parseChosen(cursor);
    else if (cursor.take('STORED', 'AS', 'SCD', 'TYPE')) {
      if (!['1', '2'].includes(cursor.constant()?.text ?? '')) throw cursor.unexpected('1 or 2');
      changes.keepsHistory = cursor.integer('1 or 2') === 2;
    } else
      throw cursor.unexpected(
        'SEQUENCE BY, IGNORE NULL UPDATES, APPLY AS DELETE WHEN, COLUMNS, STORED AS SCD TYPE or TRACK HISTORY ON',
      );
  }
  if (changes.sequenceBy.length === 0)
    throw cursor.unexpected('SEQUENCE BY, and the column that says which change is newer');
  if (changes.tracked && !changes.keepsHistory)
    throw new SiltError(
      'invalid_sql',
      'TRACK HISTORY ON needs a table that keeps history. Add STORED AS SCD TYPE 2.',
    );
  const { columns, sequenceBy } = keptColumns(chosen, changes.sequenceBy);
  return {
    sql: `SELECT ${columns.join(', ')}, (${isDelete}) IS TRUE AS ${identifier(DELETES)} FROM ${textOf(cursor.bound(from))}`,
    changes: { ...changes, sequenceBy },
  };
}

function parseCreate(
  cursor: Cursor,
  kind: Derivation['kind'],
  or?: 'REPLACE' | 'REFRESH',
): PipelineStatement {
  // CREATE OR REFRESH never replaces a streaming table.
  const replaces = or === 'REPLACE' || (or === 'REFRESH' && kind === 'materialized view');
  const options: Omit<CreateDerived, 'derivation'> = {
    ...parseIfPresent(cursor, replaces),
    refreshes: or === 'REFRESH',
  };
  const name = cursor.tableName();
  const listed = cursor.sees('(')
    ? cursor.list(() => (cursor.take('CONSTRAINT') ? parseExpectation(cursor) : parseColumnComment(cursor)))
    : [];
  const expectations = listed.filter((one) => 'condition' in one);
  if (expectations.length < listed.length) options.columnComments = listed.filter((one) => 'path' in one);
  if (new Set(expectations.map((expectation) => expectation.name.toLowerCase())).size < expectations.length)
    throw new SiltError('invalid_sql', 'Two expectations have one name.');
  while (!cursor.take('AS')) {
    if (cursor.take('PARTITIONED', 'BY')) options.partitionColumns = cursor.columnNames();
    else if (cursor.take('CLUSTER', 'BY')) options.clusterBy = parseColumnPaths(cursor);
    else if (cursor.take('TBLPROPERTIES')) options.configuration = parseProperties(cursor);
    else if (cursor.take('COMMENT')) options.description = cursor.text('a comment');
    else throw cursor.unexpected('PARTITIONED BY, CLUSTER BY, TBLPROPERTIES, COMMENT or AS');
  }
  const create = { kind: 'createDerived', name, ...options } as const;
  if (kind === 'streaming table' && cursor.take('CHANGES', 'FROM'))
    return { ...create, derivation: { kind, expectations, ...parseChanges(cursor) } };
  const query = cursor.restOfQuery();
  cursor.asQuery(extractStreams(query, kind).tokens);
  return { ...create, derivation: { kind, expectations, sql: textOf(cursor.bound(query)) } };
}

function grammarOf(kind: Derivation['kind']): Grammar<PipelineStatement> {
  const words = kind.toUpperCase();
  return {
    [`CREATE ${words}`]: (cursor) => parseCreate(cursor, kind),
    [`CREATE OR REPLACE ${words}`]: (cursor) => parseCreate(cursor, kind, 'REPLACE'),
    [`CREATE OR REFRESH ${words}`]: (cursor) => parseCreate(cursor, kind, 'REFRESH'),
    [`DROP ${words}`]: (cursor) => ({ kind: 'dropDerived', derivedAs: kind, ...parseDropped(cursor) }),
  };
}

export const PIPELINES: Grammar<PipelineStatement> = {
  ...grammarOf('streaming table'),
  ...grammarOf('materialized view'),
  REFRESH(cursor) {
    if (!cursor.take('MATERIALIZED', 'VIEW') && !cursor.take('STREAMING', 'TABLE')) cursor.take('TABLE');
    return { kind: 'refresh', name: cursor.tableName(), isFull: cursor.take('FULL') };
  },
};
