import { SiltError, shown } from '../base/errors.ts';

export { plainName } from '../base/plain-name.ts';

export const DEFAULT_SCHEMA = 'main';
const MAX_NAME_BYTES = 128;
/** DuckDB would take these schemas for its own. */
const RESERVED_SCHEMAS = /^(temp|system|memory|information_schema|pg_catalog)$/;

/** Both parts are in lower case. */
export interface TableName {
  schema: string;
  table: string;
}

export function qualified({ schema, table }: TableName): string {
  return `${schema}.${table}`;
}

/** Gives the name as one would type it, without the default schema. */
export function shortName(name: TableName): string {
  return name.schema === DEFAULT_SCHEMA ? name.table : qualified(name);
}

/** Each part becomes a folder, so none may hold what a path would read as syntax. */
export function tableName(parts: readonly string[]): TableName {
  const [table = '', schema = DEFAULT_SCHEMA, ...more] = parts
    .map((part) => part.normalize('NFC').toLowerCase())
    .toReversed();
  const isUnfit = (part: string): boolean =>
    !/^[^./\\\p{Cc}]+$/u.test(part) || Buffer.byteLength(part) > MAX_NAME_BYTES;
  if (more.length > 0 || isUnfit(schema) || isUnfit(table)) {
    throw new SiltError(
      'invalid_name',
      `${shown(parts.join('.'))} is not a table name. Write table or schema.table, each of up to ${MAX_NAME_BYTES} letters, digits and underscores.`,
    );
  }
  if (RESERVED_SCHEMAS.test(schema))
    throw new SiltError(
      'invalid_name',
      `The schema name ${schema} is reserved. SHOW TABLES lists the lake's tables.`,
    );
  return { schema, table };
}

export function parseTableName(text: string): TableName {
  return tableName(text.split('.'));
}
