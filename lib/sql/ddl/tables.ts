// Makes, clones, restores, refreshes and drops tables.
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { dropHiddenHolders, registerTable, setRegistered } from '../../catalog/register.ts';
import type { Session } from '../../engine/session.ts';
import type { Relation } from '../../engine/types.ts';
import { storedField } from '../../ingest/schema/field-marks.ts';
import { hasLineage } from '../../ingest/place/lineage.ts';
import { landingTable } from '../../ingest/target.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver } from '../../jobs/job.ts';
import { createDerived } from '../../pipelines/define/create.ts';
import { derivationOf } from '../../pipelines/derivation.ts';
import { mustBeDerived, refreshOrHandOver } from '../../pipelines/refresh.ts';
import {
  field,
  GENERATION,
  IDENTITY_STEP,
  struct,
  type StructField,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { bindQuery } from '../../query/query.ts';
import { splitsUnder } from '../../query/split/large-table.ts';
import { planWrite, transactOrPlan, unlessLarge } from '../../query/split/write-job.ts';
import { type VersionExpression, evaluateBound } from '../../query/parse/time-travel.ts';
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
import type { WriteOptions, Written } from '../../table/commit/transact.ts';
import { liveFiles } from '../../log/file-list.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { assertCopiable } from '../../table/write/copiable.ts';
import { toDeltaType } from '../../values/sql-types.ts';
import { type Commands, committing, insertedCounts, removing, writing } from '../command.ts';
import type { PipelineStatement } from '../parse/pipelines.ts';
import type { CloneTable, CreateTable, TableStatement } from '../parse/tables.ts';
import { createLike } from './like.ts';
import { withLaterRenames } from './rename/derivations.ts';
import { notingRoute } from './rename/note.ts';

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
  resolver: Resolver,
  options: WriteOptions & JobOptions,
): Promise<OrHandedOver<Written>> {
  const table = await resolver.resolve(statement.name, 'create');
  return transactOrPlan(table, options, async (base, commit, planning) => {
    const kept = keptAsItIs(table, base, statement);
    if (kept) return kept;
    return table.engine.withLockedSession(options.signal, async (session) => {
      if (base && statement.isRewrite)
        await assertCopiable(session, base, await addsOf(session, `FROM ${await liveFiles(session, base)}`));
      const pinned = resolver.pinning([{ table, latest: base }]);
      const query =
        statement.query &&
        (await bindQuery(session, pinned, statement.query, { splits: splitsUnder(options) }));
      const fresh = newDefinition(table, base, await checkedSpec(session, specOf(statement, query)));
      // A table that is rebuilt from itself still has its files' rows, which a new load of them would double.
      const isRebuilt =
        base &&
        query?.reads.includes(table) &&
        (statement.isRewrite ?? (hasLineage(base.schema) && hasLineage(fresh.schema)));
      const plain = isRebuilt ? withLoadsOf(fresh, base.metadata) : fresh;
      const [definition, ...domains] = statement.clusterBy ? clustered(plain, statement.clusterBy) : [plain];
      const staged =
        query &&
        (await stageQuery(
          session,
          table.name,
          definition,
          { ...unlessLarge(query), hasIdentities: statement.isRewrite },
          targetsOf(definition.schema, query),
        ));
      const change = {
        ...creation(base, staged?.definition ?? definition, staged?.files),
        actions: startingOver(base, domains),
        sources: query?.sources,
        readsFiles: base !== undefined && (!live(base) || (query?.reads.includes(table) ?? false)),
      };
      if (!query?.large) return commit(session, change);
      const details = {
        targets: targetsOf(definition.schema, query),
        hasIdentities: statement.isRewrite,
      };
      const write = { base, query: { ...query, large: query.large }, change, details, reader: resolver };
      return planWrite(session, { ...write, access: 'create' }, planning);
    });
  });
}

function asOfBound(
  { services }: Resolver,
  bound: VersionExpression,
  { signal }: WriteOptions,
): Promise<AsOf> {
  return services.engine.withLockedSession(signal, (session) => evaluateBound(session, bound));
}

async function cloneTable(
  clone: CloneTable,
  resolver: Resolver,
  options: WriteOptions,
): Promise<OrHandedOver<Written>> {
  const { name, source, isShallow, bound, replaces, ifNotExists, configuration } = clone;
  const tables = {
    table: await resolver.resolve(name, 'create'),
    source: (await resolver.read(source)).table,
  };
  if (tables.table.name === tables.source.name)
    throw new SiltError(
      'invalid_argument',
      'A table cannot be a clone of itself. RESTORE takes it back to a version.',
    );
  const asOf = bound && (await asOfBound(resolver, bound, options));
  const spec = { replaces, ifNotExists, configuration };
  return (isShallow ? shallowClone : deepClone)(tables, asOf, spec, options);
}

/** Gives the counts of a RESTORE or CLONE their names in Spark: `numRestoredFiles` is `num_restored_files`. */
function countColumns({ counts = {} }: Written): Record<string, number> {
  return Object.fromEntries(
    Object.entries(counts).map(([name, count]) => [name.replace(/[A-Z]/g, '_$&').toLowerCase(), count]),
  );
}

export const TABLE_COMMANDS: Commands<TableStatement | PipelineStatement> = {
  createTable: notingRoute(
    removing(
      createTable,
      (written, { query }) => (query ? insertedCounts(written) : {}),
      ({ replaces }) => replaces,
    ),
  ),
  createLike: notingRoute(removing(createLike, undefined, ({ replaces }) => replaces)),
  registerTable: notingRoute(
    committing(({ name, location, ifNotExists }, resolver) =>
      registerTable(resolver, name, location, ifNotExists),
    ),
  ),
  cloneTable: notingRoute(removing(cloneTable, countColumns, ({ replaces }) => replaces)),
  restoreTable: removing(async ({ name, bound }, resolver, options) => {
    const table = await resolver.resolve(name, 'write');
    return restoreTable(
      table,
      await asOfBound(resolver, bound, options),
      options,
      (session, target, latest) => withLaterRenames(table, session, target, latest),
    );
  }, countColumns),
  dropTable: removing(async ({ name, ifExists }, resolver, options) => {
    const unregistered = await setRegistered(resolver, name, true);
    if (unregistered) return unregistered;
    const table = await resolver.resolve(name, 'drop');
    await dropHiddenHolders(table);
    return dropTable(table, ifExists, options);
  }),
  undropTable: committing(async ({ name }, resolver, options) => {
    return (
      (await setRegistered(resolver, name, false)) ??
      undropTable(await resolver.resolve(name, 'create'), options)
    );
  }),
  createDerived: notingRoute(
    committing(async (create, resolver, options) => {
      return createDerived(resolver, await resolver.read(create.name, 'create'), create, options);
    }, insertedCounts),
    false,
  ),
  dropDerived: removing(async ({ name, ifExists, derivedAs: kind }, resolver, options) => {
    const { table, latest } = await resolver.read(name, 'drop');
    if (live(latest) && derivationOf(latest)?.kind !== kind)
      throw new SiltError('invalid_argument', `${table.name} is not a ${kind}. DROP TABLE takes it away.`);
    await dropHiddenHolders(table);
    return dropTable(table, ifExists, options);
  }),
  refresh: writing(async ({ name, isFull }, resolver, options) => {
    const { table, latest } = await resolver.read(name, 'write');
    const occasion = { ...options, fullFor: isFull ? 'it was asked for' : undefined, isTimed: true };
    const refreshed = await refreshOrHandOver(resolver, mustBeDerived(table, latest), occasion);
    if (refreshed === HANDED_OVER) return refreshed;
    const { version, mode, reason, rows } = refreshed;
    return {
      columns: { version: 'long', mode: 'string', reason: 'string', num_affected_rows: 'long' },
      rows: [{ version, mode, reason, num_affected_rows: rows }],
    };
  }),
};
