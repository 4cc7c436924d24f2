// Parses ALTER TABLE … RENAME TO and ALTER VIEW … RENAME TO.
import { tableName, type TableName } from '../../catalog/names.ts';
import type { Cursor, Grammar } from './cursor.ts';

export interface RenameStatement {
  kind: 'rename';
  name: TableName;
  to: TableName;
  ifExists: boolean;
  isView: boolean;
}

/** Parses from RENAME TO on. As in Spark and PostgreSQL, a new name with no schema stays in the old one's. */
export function parseRename(
  cursor: Cursor,
  name: TableName,
  { ifExists = false, isView = false } = {},
): RenameStatement {
  cursor.expect('RENAME');
  cursor.expect('TO');
  const parts = cursor.dottedName('the new name');
  return {
    kind: 'rename',
    name,
    to: tableName(parts.length === 1 ? [name.schema, ...parts] : parts),
    ifExists,
    isView,
  };
}

function renaming(isView: boolean): (cursor: Cursor) => RenameStatement {
  return (cursor) => {
    const ifExists = cursor.ifExists();
    return parseRename(cursor, cursor.tableName(), { ifExists, isView });
  };
}

export const RENAME: Grammar<RenameStatement> = {
  'ALTER TABLE IF EXISTS': (cursor) => parseRename(cursor, cursor.tableName(), { ifExists: true }),
  'ALTER VIEW': renaming(true),
  'ALTER MATERIALIZED VIEW': renaming(false),
  'ALTER STREAMING TABLE': renaming(false),
};
