// Tables, derived tables and views are one kind of definition, since they share their names.
import { isDeepStrictEqual } from 'node:util';
import { present } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import { plainName, type TableName } from '../../../catalog/names.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { KEEPS_ROWS } from '../../../pipelines/derivation.ts';
import { sourcesIfAny } from '../../../pipelines/graph.ts';
import { mustBeDerived } from '../../../pipelines/refresh.ts';
import { derivationChange } from '../../../pipelines/define/same-derivation.ts';
import { outlivesSource } from '../../../pipelines/step.ts';
import { mappingMode } from '../../../protocol/schema/column-mapping.ts';
import { isEnabled, MAPPING_MODE } from '../../../protocol/properties/properties.ts';
import { sameQuery } from '../../../query/parse/same-sql.ts';
import { textOf } from '../../../query/parse/tokens.ts';
import { rootOf } from '../../../storage/folder-or-bucket.ts';
import { live, type Resolved } from '../../../table/table.ts';
import type { CreateView } from '../../parse/tables.ts';
import { type CreateDerivedTable, definitionOf, type TableDefinition } from '../../print/stored.ts';
import { printTable } from '../../print/tables.ts';
import {
  alteration,
  type CompareContext,
  type StoredDefinition,
  type DefinitionKind,
  type Step,
} from './kind.ts';
import {
  commentParts,
  commentSteps,
  layoutChange,
  propertySteps,
  settingParts,
  tableParts,
  tableSteps,
} from './table-steps.ts';

const NOUNS = { createTable: 'table', registerTable: 'registered table', createView: 'view' };

export const KEPT_ROWS = 'the rows that it kept when its source let them go';

/** Gives the name as the lake lists it. */
export function fullName({ schema, table }: TableName): string {
  return `${plainName(schema)}.${plainName(table)}`;
}

export function tableKey(name: TableName): string {
  return `table ${fullName(name)}`;
}

function nounOf(statement: TableDefinition): string {
  return statement.kind === 'createDerived' ? statement.derivation.kind : NOUNS[statement.kind];
}

/** Whether a derived table may have rows that no rebuild can give again. */
export async function hasKeptRows(resolver: Resolver, { table, latest }: Resolved): Promise<boolean> {
  const derived = mustBeDerived(table, latest);
  if (!isEnabled(derived.latest.metadata.configuration, KEEPS_ROWS)) return false;
  return outlivesSource(derived.latest, (await sourcesIfAny(resolver, derived))?.streams);
}

async function derivedSteps(
  held: CreateDerivedTable,
  source: Resolved,
  wanted: CreateDerivedTable,
  comparison: CompareContext,
): Promise<Step[]> {
  const { resolver } = comparison;
  const snapshot: Snapshot = present(source.latest);
  const change = await derivationChange(resolver, held.derivation, wanted.derivation);
  const layout = layoutChange(snapshot, wanted, wanted.partitionColumns ?? [], comparison);
  const mode = wanted.configuration?.[MAPPING_MODE] ?? mappingMode(snapshot);
  const reason = [
    change === 'rows' && 'its definition gives other rows',
    layout.isRepartitioned && 'its partitions change',
    mode !== mappingMode(snapshot) && 'its column mapping changes',
  ].find(Boolean);
  const { [MAPPING_MODE]: _, ...configuration } = wanted.configuration ?? {};
  const settings = propertySteps(snapshot, { ...wanted, configuration }, comparison);
  const stopsKeeping = settings.some(
    ({ run }) =>
      typeof run === 'object' &&
      run.kind === 'setProperties' &&
      (run.unset.includes(KEEPS_ROWS) || run.set[KEEPS_ROWS] === 'false'),
  );
  const loss = (reason || stopsKeeping) && (await hasKeptRows(resolver, source)) ? KEPT_ROWS : undefined;
  // As CREATE OR REFRESH does, this keeps what the statement does not name.
  const run: CreateDerivedTable = {
    ...wanted,
    ...layout.clauses,
    replaces: true,
    refreshes: true,
    ifNotExists: false,
    allowsLoss: loss !== undefined,
  };
  const comments = commentSteps(snapshot, wanted, comparison);
  // A rebuild sets the comments that the statement names, whose columns may be new, and keeps the others.
  const removals = comments.filter(({ run: one }) => 'comment' in one && one.comment === undefined);
  if (reason)
    return [
      ...settings,
      ...removals,
      { action: 'rebuild', detail: reason, loss, rebuildsReaders: true, run },
    ];
  return [
    ...settings.map((step) => ({ ...step, loss })),
    ...comments,
    ...alteration({ expectations: change === 'counts', clustering: layout.isReclustered }, run),
  ];
}

async function viewSteps(
  held: CreateView,
  wanted: CreateView,
  { resolver }: CompareContext,
): Promise<Step[]> {
  const differences = {
    query: !(await sameQuery(resolver, textOf(held.query), textOf(wanted.query))),
    columns: !isDeepStrictEqual(held.names, wanted.names),
    comment: held.comment !== wanted.comment,
  };
  const steps = alteration(differences, { ...wanted, replaces: true, ifNotExists: false });
  return steps.map((step) => ({ ...step, rebuildsReaders: true }));
}

/** Gives undefined where the one cannot be made into the other. */
async function stepsInPlace(
  { statement: held, source }: StoredDefinition<TableDefinition>,
  wanted: TableDefinition,
  comparison: CompareContext,
): Promise<Step[] | undefined> {
  if (held.kind === 'createTable' && wanted.kind === 'createTable')
    return tableSteps(present(source?.latest), wanted, comparison);
  if (held.kind === 'createDerived' && wanted.kind === 'createDerived')
    return derivedSteps(held, present(source), wanted, comparison);
  if (held.kind === 'createView' && wanted.kind === 'createView') return viewSteps(held, wanted, comparison);
  if (held.kind !== 'registerTable' || wanted.kind !== 'registerTable') return undefined;
  const root = rootOf(await comparison.resolver.storage.elsewhere(wanted.location));
  return root === rootOf(present(source).table.log.store) ? [] : undefined;
}

export const TABLE: DefinitionKind<TableDefinition> = {
  word: 'table',
  fileOf: ({ name }) => fullName(name).replace('.', '/'),
  defines: (statement) =>
    statement.kind === 'createTable'
      ? !statement.query
      : statement.kind === 'createDerived' || statement.kind in NOUNS,
  nameOf: ({ name }) => fullName(name),
  nounOf,
  async read(resolver, onUnreadable) {
    const found = await inParallel(await resolver.all(), async (table) => {
      try {
        if (table.fault) throw table.fault;
        const isOwn = !table.view && table.location === undefined;
        const source = { table, latest: isOwn ? live(await table.log.latest()) : undefined };
        if (isOwn && !source.latest) return [];
        return [
          {
            statement: definitionOf(source),
            source,
            isImplicit: source.latest?.metadata.configuration['silt.sideOf'] !== undefined,
          },
        ];
      } catch (error) {
        onUnreadable(table.name, error);
        return [];
      }
    });
    return found.flat();
  },
  print: (statement, resolver) => printTable(resolver, statement),
  needs(statement) {
    if (statement.kind === 'createView') return { queries: [textOf(statement.query)] };
    if (statement.kind !== 'createDerived') return {};
    const { sql, expectations } = statement.derivation;
    return { queries: [sql, ...expectations.map(({ condition }) => `SELECT (${condition})`)] };
  },
  partsOf(statement) {
    if (statement.kind === 'createTable') return tableParts(statement);
    return statement.kind === 'createDerived'
      ? [...settingParts(statement, statement.partitionColumns ?? []), ...commentParts(statement)]
      : [];
  },
  // Whatever the file says, a table that has come since the plan is never replaced.
  create: (statement) => ({
    action: 'create',
    run: { ...statement, replaces: false, refreshes: false, ifNotExists: false } as TableDefinition,
  }),
  async compare(held, wanted, comparison) {
    const steps = await stepsInPlace(held, wanted, comparison);
    if (steps) return steps;
    const detail = `it was a ${nounOf(held.statement)}${held.statement.kind === wanted.kind ? ' elsewhere' : ''}`;
    return [
      { action: 'drop', detail, ...TABLE.drop(held.statement) },
      { ...present(TABLE.create)(wanted), rebuildsReaders: true },
    ];
  },
  drop: ({ kind, name }) => ({
    run: { kind: kind === 'createView' ? 'dropView' : 'dropTable', name, ifExists: true },
    loss: kind === 'createTable' || kind === 'createDerived' ? 'all its rows' : undefined,
  }),
};
