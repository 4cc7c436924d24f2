// Parses the statements that make, restore and drop tables and views.
import { SiltError } from '../../base/errors.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Configuration } from '../../protocol/actions.ts';
import type { StructField } from '../../protocol/schema/schema.ts';
import { type VersionExpression, tagIn } from '../../query/parse/time-travel.ts';
import { depthChange, is, type Token } from '../../query/parse/tokens.ts';
import type { IfPresent } from '../../table/schema/create.ts';
import type { Constraint } from '../../table/schema/expressions.ts';
import { parseColumn, parseColumnPaths, parseConstraint } from './clauses/columns.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { parseProperties } from './clauses/properties.ts';

export interface CreateTable extends IfPresent {
  kind: 'createTable';
  name: TableName;
  fields?: StructField[];
  constraints: Constraint[];
  /** Spark lets PARTITIONED BY name a column, or define one. */
  partitions: (string | StructField)[];
  clusterBy?: string[][];
  configuration: Configuration;
  description?: string;
  query?: Token[];
  /** The query gives the table's own rows, whose identities and loads stay. No statement can say this. */
  isRewrite?: boolean;
}

export interface CloneTable extends IfPresent {
  kind: 'cloneTable';
  name: TableName;
  source: TableName;
  isShallow: boolean;
  bound?: VersionExpression;
  configuration: Configuration;
}

export interface CreateLike extends IfPresent {
  kind: 'createLike';
  name: TableName;
  source: TableName;
  configuration: Configuration;
}

export interface CreateView extends IfPresent {
  kind: 'createView';
  name: TableName;
  query: Token[];
  names?: string[];
  comment?: string;
}

export type ViewStatement = CreateView | { kind: 'dropView'; name: TableName; ifExists: boolean };

export type TableStatement =
  | CreateTable
  | { kind: 'registerTable'; name: TableName; location: string; ifNotExists: boolean }
  | CloneTable
  | CreateLike
  | { kind: 'restoreTable'; name: TableName; bound: VersionExpression }
  | { kind: 'dropTable'; name: TableName; ifExists: boolean }
  | { kind: 'undropTable'; name: TableName };

export function parseIfPresent(cursor: Cursor, replaces: boolean): IfPresent {
  const ifNotExists = cursor.take('IF', 'NOT', 'EXISTS');
  if (replaces && ifNotExists)
    throw new SiltError('invalid_sql', 'Write OR REPLACE or IF NOT EXISTS, not both.');
  return { replaces, ifNotExists };
}

export function parseDropped(cursor: Cursor): { name: TableName; ifExists: boolean } {
  return { ifExists: cursor.ifExists(), name: cursor.tableName() };
}

/** Parses `VERSION AS OF 3` or `AS OF VERSION 3`, and the same for TIMESTAMP. */
export function parseBound(cursor: Cursor): VersionExpression | undefined {
  cursor.take('FOR');
  const unit = (['VERSION', 'TIMESTAMP'] as const).find(
    (word) => cursor.take(word, 'AS', 'OF') || cursor.take('AS', 'OF', word),
  );
  if (!unit) return undefined;
  const what = unit === 'VERSION' ? 'a version or tag' : 'a time';
  const expression = cursor.until(what, 'TBLPROPERTIES', 'LOCATION');
  if (tagIn({ unit, expression }) === undefined) cursor.asExpression(expression);
  return { unit, expression };
}

function parseClone(cursor: Cursor, name: TableName, ifPresent: IfPresent): TableStatement {
  const isShallow = cursor.take('SHALLOW');
  if (!isShallow) cursor.take('DEEP');
  cursor.expect('CLONE');
  const [source, bound] = [cursor.tableName(), parseBound(cursor)];
  const configuration = cursor.take('TBLPROPERTIES') ? parseProperties(cursor) : {};
  return { kind: 'cloneTable', name, source, isShallow, bound, ...ifPresent, configuration };
}

function parseLike(cursor: Cursor, name: TableName, ifPresent: IfPresent): CreateLike {
  const source = cursor.tableName();
  cursor.take('USING', 'DELTA');
  const configuration = cursor.take('TBLPROPERTIES') ? parseProperties(cursor) : {};
  return { kind: 'createLike', name, source, ...ifPresent, configuration };
}

function parseCreate(cursor: Cursor, replaces: boolean): TableStatement {
  const [ifPresent, name] = [parseIfPresent(cursor, replaces), cursor.tableName()];
  if (is(cursor.peek(), 'SHALLOW', 'DEEP', 'CLONE')) return parseClone(cursor, name, ifPresent);
  if (cursor.take('LIKE')) return parseLike(cursor, name, ifPresent);
  const clauses = { constraints: [], partitions: [], configuration: {} };
  const create: CreateTable = { kind: 'createTable', name, ...ifPresent, ...clauses };
  let location: string | undefined;
  const column = (): StructField => parseColumn(cursor, cursor.name('a column name'), create.constraints);
  const element = (): StructField[] => {
    const constraint = parseConstraint(cursor);
    if (constraint) create.constraints.push(constraint);
    return constraint ? [] : [column()];
  };
  if (cursor.sees('(')) create.fields = cursor.list(element).flat();
  if (create.fields?.length === 0) throw new SiltError('invalid_schema', 'The column list has no column.');
  for (;;) {
    if (cursor.take('PARTITIONED', 'BY')) {
      create.partitions = cursor.list(() =>
        is(cursor.peek(1), ',', ')') ? cursor.name('a column name') : column(),
      );
    } else if (cursor.take('CLUSTER', 'BY')) create.clusterBy = parseColumnPaths(cursor);
    else if (cursor.take('TBLPROPERTIES')) create.configuration = parseProperties(cursor);
    else if (cursor.take('LOCATION')) location = cursor.text('a folder or URL');
    else if (cursor.take('COMMENT')) create.description = cursor.text('a comment');
    else if (!cursor.take('USING', 'DELTA')) break;
  }
  if (cursor.take('AS')) create.query = cursor.query();
  else if (cursor.peek())
    throw cursor.unexpected('PARTITIONED BY, CLUSTER BY, TBLPROPERTIES, COMMENT, LOCATION or AS');
  if (location === undefined) return create;
  const { fields, query, description, clusterBy, partitions, configuration, ifNotExists } = create;
  const defined =
    fields ?? query ?? description ?? clusterBy ?? partitions[0] ?? Object.keys(configuration)[0];
  if (!replaces && defined === undefined) return { kind: 'registerTable', name, location, ifNotExists };
  throw new SiltError(
    'unsupported',
    "LOCATION registers a table that exists, as it is. Write just CREATE TABLE name LOCATION '…'.",
  );
}

function parseView(cursor: Cursor, replaces: boolean): CreateView {
  const [ifPresent, name] = [parseIfPresent(cursor, replaces), cursor.tableName()];
  const [names, comment] = [cursor.sees('(') ? cursor.columnNames() : undefined, cursor.comment()];
  cursor.expect('AS');
  const query = cursor.query();
  let depth = 0;
  if (query.some((token) => (depth += depthChange(token)) < 0))
    throw new SiltError('invalid_sql', "The view's query closes a bracket that it did not open.");
  return { kind: 'createView', name, ...ifPresent, query, names, comment };
}

export const TABLES: Grammar<TableStatement | ViewStatement> = {
  'CREATE TABLE': (cursor) => parseCreate(cursor, false),
  'CREATE OR REPLACE TABLE': (cursor) => parseCreate(cursor, true),
  'CREATE VIEW': (cursor) => parseView(cursor, false),
  'CREATE OR REPLACE VIEW': (cursor) => parseView(cursor, true),
  'DROP TABLE': (cursor) => ({ kind: 'dropTable', ...parseDropped(cursor) }),
  'DROP VIEW': (cursor) => ({ kind: 'dropView', ...parseDropped(cursor) }),
  'UNDROP TABLE': (cursor) => ({ kind: 'undropTable', name: cursor.tableName() }),
  RESTORE(cursor) {
    cursor.take('TABLE');
    const name = cursor.tableName();
    cursor.take('TO');
    const bound = parseBound(cursor);
    if (!bound) throw cursor.unexpected('VERSION AS OF or TIMESTAMP AS OF');
    return { kind: 'restoreTable', name, bound };
  },
};
