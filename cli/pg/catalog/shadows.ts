// Describes what a user may see of the lake as empty schemas, tables and views for PostgreSQL's catalog.
import { identifier, literal } from '../../../lib/base/quote.ts';
import { pgTypeName } from '../values/types.ts';

/** The lake lists only what the caller may read. */
export const LISTING_SQL = `
SELECT 'SCHEMA' AS kind, schema_name AS "schema", NULL::VARCHAR AS "table", comment, NULL::VARCHAR AS "column",
  NULL::VARCHAR AS type, NULL::VARCHAR AS nullable, 0 AS place FROM information_schema.schemata
UNION ALL SELECT CASE table_type WHEN 'VIEW' THEN 'VIEW' ELSE 'TABLE' END, table_schema, table_name, comment, NULL, NULL, NULL, 1
  FROM information_schema.tables
UNION ALL SELECT 'COLUMN', table_schema, table_name, comment, column_name, data_type, is_nullable, 1 + ordinal_position
  FROM information_schema.columns
ORDER BY place`;

type Listed = Partial<
  Record<'kind' | 'schema' | 'table' | 'comment' | 'column' | 'type' | 'nullable', string>
>;

export interface Shadow {
  create: string;
  drop: string;
}

/** PostgreSQL would cut a longer name short, and could then mix up two tables. */
const MAX_NAME_BYTES = 63;
const SYSTEM_SCHEMAS = /^(pg_catalog|pg_toast.*|pg_temp.*|information_schema)$/;
const SYSTEM_COLUMNS = ['tableoid', 'xmin', 'cmin', 'xmax', 'cmax', 'ctid'];

export const SHADOW_OWNER = 'siltlake';

function commentSql(on: string, comment: string | undefined): string[] {
  return comment === undefined ? [] : [`COMMENT ON ${on} IS ${literal(comment.replaceAll('\0', ''))}`];
}

function tableSql(name: string, columns: Listed[]): string[] {
  const taken = columns.map(({ column = '' }) => column).filter((column) => SYSTEM_COLUMNS.includes(column));
  const list = columns.map(({ column = '', type = '', nullable }) => {
    const own = identifier(taken.includes(column) ? `silt ${column}` : column);
    return `${own} ${pgTypeName(type)}${nullable === 'NO' ? ' NOT NULL' : ''}`;
  });
  return [
    `CREATE TABLE ${name} (${list.join(', ')})`,
    // PostgreSQL keeps a few names for its hidden columns, which an empty table can do without.
    ...taken.flatMap((column) => [
      `DELETE FROM pg_attribute WHERE attrelid = ${literal(name)}::regclass AND attname = ${literal(column)}`,
      `ALTER TABLE ${name} RENAME ${identifier(`silt ${column}`)} TO ${identifier(column)}`,
    ]),
  ];
}

function viewSql(name: string, columns: Listed[]): string[] {
  const list = columns.map(
    ({ column = '', type = '' }) => `NULL::${pgTypeName(type)} AS ${identifier(column)}`,
  );
  return [`CREATE VIEW ${name} AS SELECT ${list.join(', ')}`];
}

function nameSql({ schema = '', table }: Listed): string {
  return table === undefined ? identifier(schema) : `${identifier(schema)}.${identifier(table)}`;
}

function shadowOf(listed: Listed, columns: Listed[]): Shadow {
  const [{ kind }, name] = [listed, nameSql(listed)];
  const statements = [
    ...(kind === 'SCHEMA'
      ? [`CREATE SCHEMA ${name}`]
      : (kind === 'VIEW' ? viewSql : tableSql)(name, columns)),
    `ALTER ${kind} ${name} OWNER TO ${SHADOW_OWNER}`,
    ...commentSql(`${kind} ${name}`, listed.comment),
    ...columns.flatMap(({ column = '', comment }) =>
      commentSql(`COLUMN ${name}.${identifier(column)}`, comment),
    ),
  ];
  return { create: statements.join(';\n'), drop: `DROP ${kind} IF EXISTS ${name} CASCADE` };
}

/** Gives the shadows by their quoted names, schemas first. */
export function shadowsOf(listing: Listed[]): Map<string, Shadow> {
  const found = new Map<string, { listed: Listed; columns: Listed[] }>();
  for (const listed of listing) {
    const { kind, schema = '', table = '' } = listed;
    if (
      SYSTEM_SCHEMAS.test(schema) ||
      [schema, table].some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES)
    )
      continue;
    if (kind === 'COLUMN') found.get(nameSql(listed))?.columns.push(listed);
    else {
      if (kind !== 'SCHEMA' && !found.has(identifier(schema)))
        found.set(identifier(schema), { listed: { kind: 'SCHEMA', schema }, columns: [] });
      found.set(nameSql(listed), { listed, columns: [] });
    }
  }
  return new Map([...found].map(([name, { listed, columns }]) => [name, shadowOf(listed, columns)]));
}
