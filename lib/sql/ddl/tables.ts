// Makes, clones, restores, refreshes and drops tables.
import { SiltError } from '../../base/errors.ts';
import type { Catalog } from '../../catalog/catalog.ts';
import { registerTable, setRegistered } from '../../catalog/register.ts';
import type { Session } from '../../engine/session.ts';
import type { Relation } from '../../engine/types.ts';
import { storedField } from '../../ingest/schema/field-marks.ts';
import { hasLineage } from '../../ingest/place/lineage.ts';
import { landingTable } from '../../ingest/target.ts';
import { createDerived } from '../../pipelines/create.ts';
import { derivationOf } from '../../pipelines/derivation.ts';
import { mustBeDerived, refresh } from '../../pipelines/refresh.ts';
import {
  field,
  GENERATION,
  IDENTITY_STEP,
  struct,
  type StructField,
  type StructType,
} from '../../protocol/schema.ts';
import { bindQuery } from '../../query/query.ts';
import { type VersionExpression, evaluateBound } from '../../query/time-travel.ts';
import { withLoadsOf } from '../../receipts/ended-loads.ts';
import { shallowClone } from '../../table/versions/clone.ts';
import { clustered } from '../../table/schema/cluster-by.ts';
import { creation, keptAsItIs } from '../../table/schema/create.ts';
import { deepClone } from '../../table/versions/deep-clone.ts';
import { newDefinition, startingOver, type TableSpec } from '../../table/schema/definition.ts';
import { dropTable, undropTable } from '../../table/schema/drop.ts';
import { checkedColumn } from '../../table/schema/expressions.ts';
import { stageQuery } from '../../table/write/insert.ts';
import { restoreTable } from '../../table/versions/restore.ts';
import { type AsOf, live } from '../../table/table.ts';
import { transact, type WriteOptions, type Written } from '../../table/commit/transact.ts';
import { toDeltaType } from '../../values/sql-types.ts';
import { type Commands, committing, insertedCounts, removing, writing } from '../command.ts';
import type { PipelineStatement } from '../parse/pipelines.ts';
import type { CloneTable, CreateTable, TableStatement } from '../parse/tables.ts';

function specOf(
  { fields, constraints, partitions, configuration, description }: CreateTable,
  query: Relation | undefined,
): TableSpec {
  const defined = partitions.filter((partition) => typeof partition !== 'string');
  const columns =
    fields ?? query?.columns.map(({ name, type }) => storedField(field(name, toDeltaType(type))));
  const partitionColumns = partitions.map((one) => (typeof one === 'string' ? one : one.name));
  const schema = columns && struct([...columns, ...defined]);
  if (schema) return { schema, partitionColumns, configuration, description, constraints };
  if (defined.length === partitions.length)
    return { ...landingTable(configuration, defined), description, constraints };
  throw new SiltError(
    'invalid_schema',
    'With no column list, give each partition column its type: PARTITIONED BY (day DATE).',
  );
}

async function checkedSpec(session: Session, spec: TableSpec): Promise<TableSpec> {
  const fields: StructField[] = [];
  for (const column of spec.schema.fields) fields.push(await checkedColumn(session, spec.schema, column));
  return { ...spec, schema: struct(fields) };
}

/** A query may leave out the columns that the table generates. */
function targetsOf({ fields }: StructType, query: Relation): string[] {
  const given = fields.filter(({ metadata }) => !(GENERATION in metadata || IDENTITY_STEP in metadata));
  return (query.columns.length === given.length ? given : fields).map(({ name }) => name);
}

async function createTable(
  statement: CreateTable,
  catalog: Catalog,
  options: WriteOptions,
): Promise<Written> {
  const table = await catalog.locate(statement.name);
  return transact(table, options, async (base, commit) => {
    const kept = keptAsItIs(table, base, statement);
    if (kept) return kept;
    return table.engine.withLockedSession(options.signal, async (session) => {
      const pinned = { table, latest: base };
      const query = statement.query && (await bindQuery(session, catalog, statement.query, { pinned }));
      const fresh = newDefinition(table, base, await checkedSpec(session, specOf(statement, query)));
      // A table that is rebuilt from itself still has its files' rows, which a new load of them would double.
      const isRebuilt =
        base && query?.reads.includes(table) && hasLineage(base.schema) && hasLineage(fresh.schema);
      const plain = isRebuilt ? withLoadsOf(fresh, base.metadata) : fresh;
      const [definition, ...domains] = statement.clusterBy ? clustered(plain, statement.clusterBy) : [plain];
      const staged =
        query &&
        (await stageQuery(session, table.name, definition, query, targetsOf(definition.schema, query)));
      return commit(session, {
        ...creation(base, staged?.definition ?? definition, staged?.files),
        actions: startingOver(base, domains),
        sources: query?.sources,
        readsFiles: base !== undefined && (!live(base) || (query?.reads.includes(table) ?? false)),
      });
    });
  });
}

function asOfBound({ services }: Catalog, bound: VersionExpression, { signal }: WriteOptions): Promise<AsOf> {
  return services.engine.withLockedSession(signal, (session) => evaluateBound(session, bound));
}

async function cloneTable(clone: CloneTable, catalog: Catalog, options: WriteOptions): Promise<Written> {
  const { name, source, isShallow, bound, replaces, ifNotExists, configuration } = clone;
  const tables = { table: await catalog.locate(name), source: (await catalog.find(source)).table };
  if (tables.table.name === tables.source.name)
    throw new SiltError(
      'invalid_argument',
      'A table cannot be a clone of itself. RESTORE takes it back to a version.',
    );
  const asOf = bound && (await asOfBound(catalog, bound, options));
  const spec = { replaces, ifNotExists, configuration };
  return (isShallow ? shallowClone : deepClone)(tables, asOf, spec, options);
}

/** Spark's names for the counts of a RESTORE or CLONE: `numRestoredFiles` is `num_restored_files`. */
function countColumns({ counts = {} }: Written): Record<string, number> {
  return Object.fromEntries(
    Object.entries(counts).map(([name, count]) => [name.replace(/[A-Z]/g, '_$&').toLowerCase(), count]),
  );
}

export const TABLE_COMMANDS: Commands<TableStatement | PipelineStatement> = {
  createTable: removing(
    createTable,
    (written, { query }) => (query ? insertedCounts(written) : {}),
    ({ replaces }) => replaces,
  ),
  registerTable: committing(({ name, location, ifNotExists }, catalog) =>
    registerTable(catalog, name, location, ifNotExists),
  ),
  cloneTable: removing(cloneTable, countColumns, ({ replaces }) => replaces),
  restoreTable: removing(async ({ name, bound }, catalog, options) => {
    return restoreTable(await catalog.locate(name), await asOfBound(catalog, bound, options), options);
  }, countColumns),
  dropTable: removing(async ({ name, ifExists }, catalog, options) => {
    const unregistered = await setRegistered(catalog, name, true);
    return unregistered ?? dropTable(await catalog.locate(name), ifExists, options);
  }),
  undropTable: committing(async ({ name }, catalog, options) => {
    return (await setRegistered(catalog, name, false)) ?? undropTable(await catalog.locate(name), options);
  }),
  createDerived: committing(async (create, catalog, options) => {
    return createDerived(catalog, await catalog.find(create.name), create, options);
  }, insertedCounts),
  dropDerived: removing(async ({ name, ifExists, derivedAs: kind }, catalog, options) => {
    const { table, latest } = await catalog.find(name);
    if (live(latest) && derivationOf(latest)?.kind !== kind)
      throw new SiltError('invalid_argument', `${table.name} is not a ${kind}. DROP TABLE takes it away.`);
    return dropTable(table, ifExists, options);
  }),
  refresh: writing(async ({ name, isFull }, catalog, options) => {
    const { table, latest } = await catalog.find(name);
    const occasion = { ...options, fullFor: isFull ? 'it was asked for' : undefined, isTimed: true };
    const { version, mode, reason, rows } = await refresh(catalog, mustBeDerived(table, latest), occasion);
    return {
      columns: { version: 'long', mode: 'string', reason: 'string', num_affected_rows: 'long' },
      rows: [{ version, mode, reason, num_affected_rows: rows }],
    };
  }),
};
