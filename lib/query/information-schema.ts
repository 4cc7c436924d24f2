// Serves `information_schema` from the lake's catalog. DuckDB's own would show only the tables of one query.
import { inParallel } from '../base/concurrency.ts';
import { shown, SiltError } from '../base/errors.ts';
import { parseTableName } from '../catalog/names.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { allSchemas } from '../catalog/schemas.ts';
import { searchTables } from '../catalog/search.ts';
import { type Listing, relationOf } from '../formats/output/result.ts';
import { DEFAULT, field } from '../protocol/schema/schema.ts';
import { type ColumnInfo, columnsOf } from '../table/describe.ts';
import { live } from '../table/table.ts';
import type { Binding } from './bindings.ts';
import { folded } from './check.ts';
import { inserted, is, nameOf, type Token } from './parse/tokens.ts';

/** This schema stands in for it in a query, since DuckDB keeps the name for itself. */
export const INFORMATION_SCHEMA = 'silt information';
const CATALOG = 'lake';

/** Works out the columns that the view of this name has today. */
export type DescribeView = (schema: string, name: string) => Promise<ColumnInfo[]>;

interface InformationTable {
  columns: Listing['columns'];
  rows(resolver: Resolver, describeView: DescribeView): Promise<object[]>;
}

const NAME_COLUMNS = { table_catalog: 'string', table_schema: 'string', table_name: 'string' } as const;

function nameColumns(schema: string, name: string): Record<keyof typeof NAME_COLUMNS, string> {
  return { table_catalog: CATALOG, table_schema: schema, table_name: name };
}

/** A damaged table, or a view whose table is gone, must not hide the columns of the others. */
function noneIfBroken(error: unknown): never[] {
  if (error instanceof SiltError && error.kind !== 'transient') return [];
  throw error;
}

async function columnRows(resolver: Resolver, describeView: DescribeView): Promise<object[]> {
  const listed = await inParallel((await searchTables(resolver)).rows, async ({ schema, name }) => {
    const { table, latest } = await resolver.read({ schema, table: name }).catch((error: unknown) => {
      noneIfBroken(error);
      return { table: undefined, latest: undefined };
    });
    return { schema, name, isView: table?.view !== undefined, snapshot: live(latest) };
  });
  const rows: object[] = [];
  for (const { schema, name, isView, snapshot } of listed) {
    const columns = snapshot
      ? columnsOf(snapshot)
      : isView
        ? await describeView(schema, name).catch(noneIfBroken)
        : [];
    for (const [index, column] of columns.entries())
      rows.push({
        ...nameColumns(schema, name),
        column_name: column.name,
        ordinal_position: index + 1,
        column_default: snapshot?.schema.fields[index]?.metadata[DEFAULT],
        is_nullable: column.nullable ? 'YES' : 'NO',
        data_type: column.type,
        comment: column.comment,
      });
  }
  return rows;
}

const TABLES = new Map(
  Object.entries<InformationTable>({
    schemata: {
      columns: { catalog_name: 'string', schema_name: 'string', comment: 'string' },
      rows: async (resolver) =>
        (await allSchemas(resolver)).map(({ name, comment }) => ({
          catalog_name: CATALOG,
          schema_name: name,
          comment,
        })),
    },
    tables: {
      columns: { ...NAME_COLUMNS, table_type: 'string', comment: 'string' },
      rows: async (resolver) =>
        (await searchTables(resolver)).rows.map(({ schema, name, type, comment }) => ({
          ...nameColumns(schema, name),
          table_type: type === 'view' ? 'VIEW' : 'BASE TABLE',
          comment,
        })),
    },
    columns: {
      columns: {
        ...NAME_COLUMNS,
        column_name: 'string',
        ordinal_position: 'integer',
        column_default: 'string',
        is_nullable: 'string',
        data_type: 'string',
        comment: 'string',
      },
      rows: columnRows,
    },
    views: {
      columns: { ...NAME_COLUMNS, view_definition: 'string' },
      rows: async (resolver) =>
        (await resolver.all()).flatMap(({ name, view }) => {
          const { schema, table } = parseTableName(name);
          return view
            ? [{ ...nameColumns(schema, table), view_definition: resolver.user ? null : view.sql }]
            : [];
        }),
    },
  }),
);

export function withInformationSchema(tokens: readonly Token[]): Token[] {
  const isSchemaAt = (at: number): boolean =>
    folded(nameOf(tokens[at]) ?? '') === 'information_schema' && is(tokens[at + 1], '.');
  const isCatalogAt = (at: number): boolean =>
    folded(nameOf(tokens[at]) ?? '') === CATALOG && is(tokens[at + 1], '.') && isSchemaAt(at + 2);
  return tokens.flatMap((token, at) => {
    if (isCatalogAt(at) || isCatalogAt(at - 1)) return [];
    return isSchemaAt(at) ? { ...inserted(`"${INFORMATION_SCHEMA}"`, 'quoted'), place: token.place } : token;
  });
}

/** Without `describeView`, only the table's columns are wanted, and it has no rows. */
export function bindInformation(resolver: Resolver, table: string, describeView?: DescribeView): Binding {
  const found = TABLES.get(table);
  if (!found)
    throw new SiltError(
      'table_not_found',
      `information_schema has no table ${shown(table)}. It has ${[...TABLES.keys()].join(', ')}.`,
    );
  const { columns } = found;
  return {
    schema: INFORMATION_SCHEMA,
    table,
    fields: Object.entries(columns).map(([name, type]) => field(name, type)),
    isWhole: true,
    async scan() {
      const rows = describeView ? await found.rows(resolver, describeView) : [];
      return { ...relationOf({ columns, rows }), inputBytes: 0, filesRead: 0, filesSkipped: 0 };
    },
  };
}
