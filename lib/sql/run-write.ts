import { registerTable, setRegistered } from '../catalog/register.ts';
import type { Session } from '../engine/session.ts';
import { cellsAsText } from './values.ts';
import { SiltError } from '../base/errors.ts';
import type { Catalog, Found } from '../catalog/catalog.ts';
import type { Relation } from '../engine/types.ts';
import type { Listing } from '../formats/result.ts';
import { toDeltaType } from '../values/sql-types.ts';
import { storedField } from '../ingest/field-marks.ts';
import { dataFields } from '../ingest/lineage.ts';
import { landingTable } from '../ingest/target.ts';
import { field, findField, struct, type StructField, type StructType } from '../protocol/schema.ts';
import { bindQuery, type Query } from '../query/query.ts';
import { alterProperties } from '../table/alter.ts';
import { writing } from '../table/append.ts';
import { creation, tableExists } from '../table/create.ts';
import { newDefinition, type TableSpec } from '../table/definition.ts';
import { dropTable, undropTable } from '../table/drop.ts';
import { stageQuery } from '../table/insert.ts';
import { live, mustExist, type Table } from '../table/table.ts';
import { transact, type WriteOptions, type Written } from '../table/transact.ts';
import type { CreateTable, Insert, WriteStatement } from './statement.ts';

function specOf(
  { fields, partitions, configuration, description }: CreateTable,
  query: Relation | undefined,
): TableSpec {
  const defined = partitions.filter((partition) => typeof partition !== 'string');
  const columns =
    fields ?? query?.columns.map(({ name, type }) => storedField(field(name, toDeltaType(type))));
  if (columns) {
    const partitionColumns = partitions.map((partition) =>
      typeof partition === 'string' ? partition : partition.name,
    );
    return { schema: struct([...columns, ...defined]), partitionColumns, configuration, description };
  }
  if (defined.length === partitions.length) return { ...landingTable(configuration, defined), description };
  throw new SiltError(
    'invalid_schema',
    'With no column list, give each partition column its type: PARTITIONED BY (day DATE).',
  );
}

function createTable(
  catalog: Catalog,
  table: Table,
  statement: CreateTable,
  options: WriteOptions,
): Promise<Written> {
  return transact(table, options, async (base, commit) => {
    const existing = live(base);
    if (existing && statement.ifNotExists) return { version: existing.version, rows: 0 };
    if (existing) throw tableExists(table);
    return table.engine.withLockedSession(options.signal, async (session) => {
      const query = statement.query && (await bindQuery(session, catalog, statement.query));
      const definition = newDefinition(table, base, specOf(statement, query));
      const names = definition.schema.fields.map(({ name }) => name);
      const staged = query && (await stageQuery(session, table.name, definition, query, names));
      return commit(session, creation(base, definition, staged?.files));
    });
  });
}

function listedTargets(columns: string[] | undefined, fields: StructField[], count: number): string[] {
  // The lineage columns may be left out.
  return columns ?? (count === fields.length ? fields : dataFields(fields)).map(({ name }) => name);
}

async function insertedRows(
  session: Session,
  catalog: Catalog,
  { columns, query }: Insert,
  pinned: Found,
  schema: StructType,
): Promise<[Query, string[]]> {
  if (columns === 'byName') {
    const rows = await bindQuery(session, catalog, query, { pinned });
    return [rows, rows.columns.map(({ name }) => name)];
  }
  const tokens = cellsAsText(query, (index, count) => {
    const type = findField(schema, listedTargets(columns, schema.fields, count)[index] ?? '')?.type;
    return typeof type === 'string' && type !== 'binary' && type !== 'variant';
  });
  const rows = await bindQuery(session, catalog, tokens, { pinned });
  return [rows, listedTargets(columns, schema.fields, rows.columns.length)];
}

function insert(catalog: Catalog, table: Table, statement: Insert, options: WriteOptions): Promise<Written> {
  return transact(table, options, (base, commit) =>
    table.engine.withLockedSession(options.signal, async (session) => {
      const target = mustExist(table, base);
      const [query, targets] = await insertedRows(
        session,
        catalog,
        statement,
        { table, latest: target },
        target.schema,
      );
      const { files, definition } = await stageQuery(session, table.name, target, query, targets);
      return commit(session, {
        ...writing(definition, files, statement.mode),
        readsFiles: query.reads.includes(table),
      });
    }),
  );
}

async function write(catalog: Catalog, statement: WriteStatement, options: WriteOptions): Promise<Written> {
  const { name } = statement;
  switch (statement.kind) {
    case 'create':
      if (statement.location !== undefined)
        return registerTable(catalog, name, statement.location, statement.ifNotExists);
      return createTable(catalog, await catalog.locate(name), statement, options);
    case 'insert':
      return insert(catalog, await catalog.locate(name), statement, options);
    case 'alterProperties':
      return alterProperties(await catalog.locate(name), statement.set, statement.unset, options);
    case 'drop':
      return (
        (await setRegistered(catalog, name, true)) ??
        dropTable(await catalog.locate(name), statement.ifExists, options)
      );
    case 'undrop':
      return (await setRegistered(catalog, name, false)) ?? undropTable(await catalog.locate(name), options);
  }
}

/** Runs a statement as one commit, and returns its one row. */
export async function runWrite(
  catalog: Catalog,
  statement: WriteStatement,
  options: WriteOptions,
): Promise<Listing> {
  const written = await write(catalog, statement, options);
  const version = written.version < 0 ? null : written.version;
  if (!('query' in statement) || !statement.query)
    return { columns: { version: 'long' }, rows: [{ version }] };
  return {
    columns: { version: 'long', num_affected_rows: 'long', num_inserted_rows: 'long' },
    rows: [{ version, num_affected_rows: written.rows, num_inserted_rows: written.rows }],
  };
}
