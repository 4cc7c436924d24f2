// Parses ALTER TABLE and COMMENT ON.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Configuration } from '../../protocol/actions.ts';
import type { DataType } from '../../protocol/schema/schema.ts';
import type { VersionExpression } from '../../query/parse/time-travel.ts';
import { is, type Token } from '../../query/parse/tokens.ts';
import type { NewColumn, ColumnPosition } from '../../table/schema/columns.ts';
import type { Constraint } from '../../table/schema/expressions.ts';
import { tagName } from '../../table/versions/tags.ts';
import { parseColumn, parseColumnPaths, parseConstraint, parseDefault } from './clauses/columns.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { parseProperties, propertyKey } from './clauses/properties.ts';
import { parseBound } from './tables.ts';
import { parseType, startsType } from './clauses/types.ts';
import { parseRename, RENAME, type RenameStatement } from './rename.ts';

type DroppedColumn = { path: string[]; ifExists: boolean };

type TableChange =
  | { kind: 'setProperties'; set: Configuration; unset: string[] }
  | { kind: 'clusterBy'; paths: string[][] }
  | { kind: 'addConstraint'; constraint: Constraint }
  | { kind: 'dropConstraint'; constraint: string; ifExists: boolean }
  | { kind: 'addColumns'; columns: (NewColumn & { ifNotExists: boolean })[]; constraints: Constraint[] }
  | { kind: 'dropColumns'; columns: DroppedColumn[] }
  | { kind: 'renameColumn'; path: string[]; to: string }
  | { kind: 'moveColumn'; path: string[]; position: NonNullable<ColumnPosition> }
  | { kind: 'setType'; path: string[]; type: DataType; using?: Token[] }
  | { kind: 'setComment'; path: string[]; comment?: string }
  | { kind: 'setNullable'; path: string[]; nullable: boolean }
  | { kind: 'setDefault'; path: string[]; expression?: string }
  | { kind: 'createTag'; tag: string; replaces: boolean; ifNotExists: boolean; bound?: VersionExpression }
  | { kind: 'dropTag'; tag: string; ifExists: boolean };

export type AlterStatement =
  | ({ name: TableName } & TableChange)
  | { kind: 'commentOnColumn'; parts: string[]; comment?: string };

function parsePosition(cursor: Cursor): ColumnPosition {
  if (cursor.take('FIRST')) return { first: true };
  return cursor.take('AFTER') ? { after: cursor.name('a column name') } : undefined;
}

/** Tells whether a comma was followed by another action, and not by a column that is named like one. */
function seesAction(cursor: Cursor): boolean {
  const next = cursor.peek(1);
  const isColumn = !next || is(next, ',', '.', ':') || (startsType(next) && !startsType(cursor.peek(2)));
  return !isColumn && is(cursor.peek(), 'ADD', 'DROP', 'ALTER', 'CHANGE', 'RENAME', 'SET', 'UNSET');
}

/** Parses the columns of an ADD or DROP. The verb and its `guard`, such as IF EXISTS, may come again after a comma. */
function parseColumns<T>(
  cursor: Cursor,
  verb: string,
  guard: string[],
  item: (isGuarded: boolean) => T,
): T[] {
  const items: T[] = [];
  for (;;) {
    if (!cursor.take('COLUMNS') && !cursor.take('COLUMN') && verb === 'DROP')
      throw cursor.unexpected('COLUMN, CONSTRAINT or TAG');
    const isGuarded = cursor.take(...guard);
    do {
      items.push(...(cursor.sees('(') ? cursor.list(() => item(isGuarded)) : [item(isGuarded)]));
      if (!cursor.takeSymbol(',')) return items;
    } while (!seesAction(cursor));
    if (!cursor.take(verb))
      throw cursor.unexpected(`${verb} (another kind of change takes a statement of its own)`);
  }
}

function parseAdd(cursor: Cursor): TableChange {
  const constraint = parseConstraint(cursor);
  if (constraint) return { kind: 'addConstraint', constraint };
  const constraints: Constraint[] = [];
  const columns = parseColumns(cursor, 'ADD', ['IF', 'NOT', 'EXISTS'], (ifNotExists) => {
    const further = parseConstraint(cursor);
    if (further) constraints.push(further);
    if (further) return [];
    const path = cursor.columnPath();
    const column = parseColumn(cursor, present(path.at(-1)), constraints);
    return [{ path, column, position: parsePosition(cursor), ifNotExists }];
  });
  return { kind: 'addColumns', columns: columns.flat(), constraints };
}

function parseDrop(cursor: Cursor): TableChange {
  if (cursor.take('TAG'))
    return { kind: 'dropTag', ifExists: cursor.ifExists(), tag: tagName(cursor.text('the name of a tag')) };
  if (cursor.take('CONSTRAINT')) {
    const ifExists = cursor.ifExists();
    return { kind: 'dropConstraint', ifExists, constraint: cursor.name('the name of a constraint') };
  }
  const column = (ifExists: boolean): DroppedColumn => ({ path: cursor.columnPath(), ifExists });
  return { kind: 'dropColumns', columns: parseColumns(cursor, 'DROP', ['IF', 'EXISTS'], column) };
}

function parseColumnChange(cursor: Cursor): TableChange {
  cursor.take('COLUMN');
  const path = cursor.columnPath();
  if (cursor.take('TYPE') || cursor.take('SET', 'DATA', 'TYPE') || cursor.take('SET', 'TYPE')) {
    const type = parseType(cursor);
    const using = cursor.take('USING') ? cursor.expression('an expression', ',') : undefined;
    return { kind: 'setType', path, type, using };
  }
  if (cursor.take('COMMENT')) return { kind: 'setComment', path, comment: cursor.text('a comment') };
  if (cursor.take('SET', 'NOT', 'NULL')) return { kind: 'setNullable', path, nullable: false };
  if (cursor.take('DROP', 'NOT', 'NULL')) return { kind: 'setNullable', path, nullable: true };
  if (cursor.take('SET', 'DEFAULT')) return { kind: 'setDefault', path, expression: parseDefault(cursor) };
  if (cursor.take('DROP', 'DEFAULT')) return { kind: 'setDefault', path };
  const position = parsePosition(cursor);
  if (position) return { kind: 'moveColumn', path, position };
  throw cursor.unexpected('TYPE, COMMENT, FIRST, AFTER, or SET or DROP with NOT NULL or DEFAULT');
}

function parseChange(cursor: Cursor): TableChange {
  if (cursor.take('SET', 'TBLPROPERTIES'))
    return { kind: 'setProperties', set: parseProperties(cursor), unset: [] };
  if (cursor.take('UNSET', 'TBLPROPERTIES')) {
    cursor.ifExists();
    const unset = cursor.list(() => propertyKey(cursor.text('a property name')));
    return { kind: 'setProperties', set: {}, unset };
  }
  if (cursor.take('CLUSTER', 'BY'))
    return { kind: 'clusterBy', paths: cursor.take('NONE') ? [] : parseColumnPaths(cursor) };
  if (cursor.take('ADD')) return parseAdd(cursor);
  if (cursor.take('DROP')) return parseDrop(cursor);
  if (cursor.take('ALTER') || cursor.take('CHANGE')) return parseColumnChange(cursor);
  if (cursor.take('CREATE')) {
    const replaces = cursor.take('OR', 'REPLACE');
    cursor.expect('TAG');
    const ifNotExists = cursor.take('IF', 'NOT', 'EXISTS');
    const tag = tagName(cursor.text('the name of a tag'));
    return { kind: 'createTag', replaces, ifNotExists, tag, bound: parseBound(cursor) };
  }
  if (!cursor.take('RENAME'))
    throw cursor.unexpected(
      'ADD, DROP, ALTER COLUMN, RENAME COLUMN, RENAME TO, SET or UNSET TBLPROPERTIES, CLUSTER BY or CREATE TAG',
    );
  cursor.take('COLUMN');
  const path = cursor.columnPath();
  cursor.expect('TO');
  return { kind: 'renameColumn', path, to: cursor.name('the new name') };
}

function parseComment(cursor: Cursor): string | undefined {
  cursor.expect('IS');
  return cursor.take('NULL') ? undefined : cursor.text('a comment');
}

export const ALTER: Grammar<AlterStatement | RenameStatement> = {
  ...RENAME,
  'ALTER TABLE'(cursor) {
    const name = cursor.tableName();
    return cursor.sees('RENAME', 'TO') ? parseRename(cursor, name) : { name, ...parseChange(cursor) };
  },
  'COMMENT ON TABLE'(cursor) {
    const [name, comment] = [cursor.tableName(), parseComment(cursor)];
    if (comment === undefined) return { kind: 'setProperties', name, set: {}, unset: ['comment'] };
    return { kind: 'setProperties', name, set: { comment } as Configuration, unset: [] };
  },
  'COMMENT ON COLUMN'(cursor) {
    const parts = cursor.dottedName('table.column');
    if (parts.length < 2) throw new SiltError('invalid_sql', 'Write COMMENT ON COLUMN table.column.');
    return { kind: 'commentOnColumn', parts, comment: parseComment(cursor) };
  },
};
