// Creates or redefines a streaming table or a materialized view.
import { isDeepStrictEqual } from 'node:util';
import { SiltError, ignoring } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { DomainMetadata } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import { hasFieldAt } from '../../protocol/schema/field-paths.ts';
import { mappingMode } from '../../protocol/schema/column-mapping.ts';
import { DERIVATION, isEnabled, MAPPING_MODE } from '../../protocol/properties/properties.ts';
import { isSettable, propertyRules } from '../../protocol/properties/property-registry.ts';
import { checkExpression } from '../../query/check.ts';
import { noRows } from '../../table/scan/scan.ts';
import { findField, sameName, type StructType } from '../../protocol/schema/schema.ts';
import { type Alteration, alterTable, withSettings } from '../../table/schema/alter.ts';
import { clustered, clusteringChange } from '../../table/schema/cluster-by.ts';
import { type IfPresent, keptAsItIs } from '../../table/schema/create.ts';
import {
  newDefinition,
  startingOver,
  type TableSpec,
  withProperties,
  withSchema,
} from '../../table/schema/definition.ts';
import { explained } from '../../table/write/insert.ts';
import { clusteringOf } from '../../table/schema/order-columns.ts';
import { live, type Resolved, type Table } from '../../table/table.ts';
import { type WriteOptions, type Written, transactOrWithdraw } from '../../table/commit/transact.ts';
import { type ColumnComment, withComments, withCommentsOf, withoutComments } from './column-comments.ts';
import { type Derivation, derivationOf, derivationProperty, KEEPS_ROWS } from '../derivation.ts';
import { sourcesIfAny } from '../graph.ts';
import { withInherited } from './inherited.ts';
import { mustBeDerived, persevering, refresh, refreshOrHandOver, stepChange } from '../refresh.ts';
import { type PlannedFill, planFill } from '../fill-job.ts';
import type { StartOver } from '../refreshing.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver } from '../../jobs/job.ts';
import { splitsUnder } from '../../query/split/large-table.ts';
import { derivationChange } from './same-derivation.ts';
import { type Sources, sourcesOf } from '../sources.ts';
import { keepsRows, outlivesSource } from '../step.ts';
import { identityWords } from '../../query/rights/identity.ts';
import { tokenize } from '../../query/parse/tokens.ts';

export interface CreateDerived extends IfPresent, Omit<TableSpec, 'schema'> {
  derivation: Derivation;
  clusterBy?: string[][];
  columnComments?: ColumnComment[];
  /** CREATE OR REFRESH: a table that is there keeps the comments, properties and layout that this does not name. */
  refreshes?: boolean;
  /** It may be rebuilt even though it has kept rows that its source let go. */
  allowsLoss?: boolean;
}

/** Whether the table has the properties and layout that the statement names. Its comment does not count. */
function hasSettings(
  held: Snapshot,
  { configuration = {}, partitionColumns, clusterBy }: CreateDerived,
): boolean {
  const agrees = (given: unknown[] | undefined, own: unknown[]): boolean =>
    given === undefined || sameName(JSON.stringify(given), JSON.stringify(own));
  return (
    isDeepStrictEqual(
      withProperties(held, configuration).metadata.configuration,
      held.metadata.configuration,
    ) &&
    agrees(partitionColumns, held.metadata.partitionColumns) &&
    agrees(clusterBy, clusteringOf(held))
  );
}

/** The table's partitions or clustering, as far as the new query has their columns. */
function keptLayout(
  held: Snapshot,
  columns: StructType,
): Pick<CreateDerived, 'partitionColumns' | 'clusterBy'> {
  const clustering = clusteringOf(held).filter((path) => hasFieldAt(columns, path));
  if (clustering.length > 0) return { clusterBy: clustering };
  return { partitionColumns: held.metadata.partitionColumns.filter((name) => findField(columns, name)) };
}

/** The statement, with whatever it leaves unsaid taken from the table. */
function keepingSettings(held: Snapshot, create: CreateDerived, columns: StructType): CreateDerived {
  const namesLayout = create.partitionColumns !== undefined || create.clusterBy !== undefined;
  return {
    ...create,
    ...(!namesLayout && keptLayout(held, columns)),
    description: create.description ?? held.metadata.description ?? undefined,
    configuration: { ...held.metadata.configuration, ...create.configuration },
  };
}

/** Refuses to replace a table that may have rows which no query of its sources can give again. */
async function assertRebuildable(session: Session, resolver: Resolver, held: Snapshot): Promise<void> {
  const derivation = derivationOf(held);
  if (!derivation || !keepsRows(held)) return;
  const sources = await sourcesOf(session, resolver, derivation).catch(ignoring('table_not_found'));
  if (sources && !(await outlivesSource(held, sources.streams))) return;
  throw new SiltError(
    'refresh_stopped',
    `${held.name} was not replaced: it keeps rows that its source has let go, and a rebuild would lose those. To keep them, first copy it with CREATE TABLE … DEEP CLONE; then DROP it, and define it anew.`,
  );
}

/** Defines a table and fills it, in one commit. */
async function build(
  resolver: Resolver,
  table: Table,
  create: CreateDerived,
  options: WriteOptions & JobOptions,
): Promise<OrHandedOver<Written>> {
  const { derivation } = create;
  const newId = table.runtime.uuid();
  const written = await persevering(table, options, ({ isWhole }, planning) =>
    transactOrWithdraw<StartOver['withdrawn'] | PlannedFill>(table, options, async (latest, commit) => {
      const kept = keptAsItIs(table, latest, create);
      if (kept) return kept;
      const held = live(latest);
      if (held && !derivationOf(latest))
        throw new SiltError(
          'table_exists',
          `${table.name} is a table with rows of its own, which a rebuild would replace. DROP it first, or use another name.`,
        );
      const id = held?.metadata.id ?? newId;
      let domains: DomainMetadata[] = [];
      const lender = create.refreshes ? held : undefined;
      const defineFrom = ({ streams }: Sources, columns: StructType): Definition => {
        const { clusterBy, ...spec } = lender ? keepingSettings(lender, create, columns) : create;
        const configuration = {
          ...withInherited(spec.configuration, streams, held),
          ...derivationProperty(derivation),
        };
        const schema = withComments(
          lender ? withCommentsOf(columns, lender.schema) : columns,
          create.columnComments,
        );
        const plain = newDefinition(table, latest, { ...spec, schema, configuration });
        const [definition, ...rest] = clusterBy ? clustered(plain, clusterBy) : [plain];
        domains = rest;
        return { ...definition, metadata: { ...definition.metadata, id } };
      };
      return table.engine.withLockedSession(options.signal, async (session) => {
        const sources = await sourcesOf(session, resolver, derivation);
        if (held && !create.allowsLoss) await assertRebuildable(session, resolver, held);
        const step = { mode: 'full', reason: 'it was defined' } as const;
        const define = (columns: StructType): Definition => defineFrom(sources, columns);
        const splits = splitsUnder(options);
        const refreshing = {
          session,
          resolver,
          table,
          base: undefined,
          id,
          derivation,
          sources,
          step,
          isWhole,
          splits,
          define,
        };
        const change = await stepChange(refreshing, latest);
        if ('withdrawn' in change) return change;
        const whole = {
          ...change,
          operation: `CREATE ${held ? 'OR REPLACE ' : ''}${derivation.kind.toUpperCase()}`,
          actions: [...startingOver(latest, domains), ...(change.actions ?? [])],
          readsFiles: latest !== undefined,
        };
        return change.fill ? planFill(refreshing, latest, whole, planning) : commit(session, whole);
      });
    }),
  ).catch((error: unknown) => {
    throw explained(error, table.name);
  });
  if (written === HANDED_OVER) return written;
  // A source's commit that came meanwhile found no table to refresh. A failure here is noted as any other.
  if (written.counts) {
    const catchUp = async (): Promise<unknown> =>
      refresh(resolver, mustBeDerived(table, table.log.held ?? (await table.log.latest())), {
        signal: options.signal,
      });
    await catchUp().catch(() => undefined);
  }
  return { ...written, rows: written.counts?.numOutputRows ?? 0 };
}

/** Whether the table's files can stay, if its query gives the same rows. */
function keepsFiles(held: Snapshot, { partitionColumns = [], configuration = {} }: CreateDerived): boolean {
  const [from, to] = [mappingMode(held), configuration[MAPPING_MODE] ?? 'none'];
  return (
    sameName(JSON.stringify(partitionColumns), JSON.stringify(held.metadata.partitionColumns)) &&
    (from === to || (from === 'none' && to === 'name'))
  );
}

/** Gives the table the statement's settings and expectations, in a commit that touches no file. */
function redefinition(planned: Snapshot, create: CreateDerived, takesDerivation: boolean): Alteration {
  const { derivation, description, configuration = {}, clusterBy = [] } = create;
  return {
    operation: `CREATE OR REPLACE ${derivation.kind.toUpperCase()}`,
    parameters: {},
    async apply(table, held, session) {
      const properties = held.metadata.configuration;
      if (properties[DERIVATION] !== planned.metadata.configuration[DERIVATION])
        throw new SiltError('commit_timeout', `Someone else redefined ${table.name} meanwhile. Try again.`);
      const set = {
        ...(description !== undefined && { comment: description }),
        ...configuration,
        ...(takesDerivation && derivationProperty(derivation)),
      };
      const unset = Object.entries({ comment: '', ...properties })
        .filter(
          ([key, value]) => !(key in set) && isSettable(key, value) && !propertyRules(key).outlastsReplace,
        )
        .map(([key]) => key);
      const schema = withComments(
        create.refreshes ? held.schema : withoutComments(held.schema),
        create.columnComments,
      );
      const next = { ...held, ...withSchema(withSettings(held, set, unset), schema, table.runtime.uuid) };
      const altered = await clusteringChange(clusterBy).apply(table, next, session);
      const stated = ({ protocol, metadata }: Definition): unknown[] => [
        protocol,
        metadata.configuration,
        metadata.description ?? undefined,
        metadata.schemaString,
      ];
      if (altered === next && isDeepStrictEqual(stated(next), stated(held))) return held;
      const isSameMetadata = isDeepStrictEqual(stated(next).slice(1), stated(held).slice(1));
      const actions = altered.actions?.filter((action) => isSameMetadata || !action.metaData);
      return { ...altered, metadata: isSameMetadata ? held.metadata : altered.metadata, actions };
    },
  };
}

/** Refuses a counting expectation that the table's rows cannot be tried by. */
function checkExpectations(table: Table, held: Snapshot, { expectations }: Derivation): Promise<void> {
  return table.engine.withLockedSession(undefined, async (session) => {
    for (const { name, condition } of expectations) {
      await checkExpression(session, condition, `The expectation ${name}`);
      await session.relation(`FROM (${noRows(held).sql}) WHERE (${condition})`);
    }
  });
}

/** An expectation is tried on rows outside their query, where nobody is reading. */
async function assertNoIdentity(table: Table, { expectations }: Derivation): Promise<void> {
  for (const { name, condition } of expectations) {
    const tokens = await table.engine.withLockedSession(undefined, (session) => tokenize(session, condition));
    const word = identityWords(tokens).find((one) => one !== 'user');
    if (word !== undefined)
      throw new SiltError(
        'invalid_sql',
        `The expectation ${name} cannot use ${word}. Make it a column of the query.`,
      );
  }
}

/**
 * A table is rebuilt only if its new definition gives other rows or files. A streaming table's rows may not follow
 * from its sources as they are today, so CREATE OR REFRESH never rebuilds one.
 */
export async function createDerived(
  resolver: Resolver,
  { table, latest }: Resolved,
  stated: CreateDerived,
  options: WriteOptions & JobOptions,
): Promise<OrHandedOver<Written>> {
  const create = { ...stated, derivation: { ...stated.derivation, creator: resolver.user } };
  await assertNoIdentity(table, create.derivation);
  const held = live(latest);
  if (!held || (!create.replaces && !create.refreshes)) return build(resolver, table, create, options);
  const own = create.replaces ? derivationOf(held) : mustBeDerived(table, held).derivation;
  // Whoever replaces it lends it their rights, under which the same query may give other rows.
  const changesHands = create.replaces && own?.creator?.id !== resolver.user?.id;
  const change = own && !changesHands ? await derivationChange(resolver, own, create.derivation) : 'rows';
  if (!create.replaces && (change !== 'none' || !hasSettings(held, create)))
    throw new SiltError(
      'table_exists',
      `${table.name} has another definition or other properties. CREATE OR REPLACE changes those.`,
    );
  const wanted = create.refreshes ? keepingSettings(held, create, held.schema) : create;
  if (change === 'rows' || !keepsFiles(held, wanted)) return build(resolver, table, create, options);
  // Without the property, the table must let go of the rows that it has kept.
  if (keepsRows(held) && !isEnabled(wanted.configuration ?? {}, KEEPS_ROWS))
    return build(resolver, table, create, options);
  if (change === 'counts') {
    const isSound = await checkExpectations(table, held, create.derivation).then(
      () => true,
      ignoring('query_failed', 'invalid_sql'),
    );
    // An expectation may name a column that only a rebuild sees.
    if (!isSound) return build(resolver, table, create, options);
  }
  const { streams = [] } = (await sourcesIfAny(resolver, mustBeDerived(table, held))) ?? {};
  const configuration = withInherited(wanted.configuration, streams, held);
  // The request's key stands for one commit, which is the refresh.
  await alterTable(table, redefinition(held, { ...wanted, configuration }, change === 'counts'), {
    ...options,
    request: undefined,
  });
  return refreshOrHandOver(resolver, mustBeDerived(table, await table.log.latest()), {
    ...options,
    isTimed: true,
  });
}
