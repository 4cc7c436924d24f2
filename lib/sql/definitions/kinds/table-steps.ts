// Works out the ALTER statements that make a table what its file says.
import { isDeepStrictEqual } from 'node:util';
import { identifier } from '../../../base/quote.ts';
import type { TableName } from '../../../catalog/names.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { commentsIn } from '../../../pipelines/define/column-comments.ts';
import { protocolFor } from '../../../protocol/features.ts';
import { childFields } from '../../../protocol/schema/field-paths.ts';
import { CONSTRAINT_PREFIX, MAPPING_MODE } from '../../../protocol/properties/properties.ts';
import { propertyRules } from '../../../protocol/properties/property-registry.ts';
import { type DataType, sameName, struct, type StructField } from '../../../protocol/schema/schema.ts';
import { INFERS_COLUMNS } from '../../../ingest/settings.ts';
import { inserted } from '../../../query/parse/tokens.ts';
import { assertExact, withProperties } from '../../../table/schema/definition.ts';
import { clusteringOf } from '../../../table/schema/order-columns.ts';
import { expressionKey } from '../../../values/spark-text.ts';
import type { CreateTable } from '../../parse/tables.ts';
import type { CreateDerivedTable } from '../../print/stored.ts';
import { runCommand } from '../../run.ts';
import { altering, ColumnComparison, columnPart } from './column-steps.ts';
import type { CompareContext, Step } from './kind.ts';

type Settings = Pick<CreateDerivedTable, 'name' | 'configuration' | 'description' | 'clusterBy'>;

function propertiesOf({ configuration, description }: Settings): Record<string, string> {
  return { ...(description !== undefined && { comment: description }), ...configuration };
}

export function settingParts(settings: Settings, partitions: unknown[]): string[] {
  const hasLayout = partitions.length > 0 || settings.clusterBy !== undefined;
  return [
    ...Object.keys(propertiesOf(settings)).map((key) => `property ${key}`),
    ...(hasLayout ? ['layout'] : []),
  ];
}

function columnParts(type: DataType, above: string[]): string[] {
  return childFields(type).flatMap(({ name, type: inner, metadata }) => {
    const path = [...above, name];
    const comment = metadata.comment === undefined ? [] : [columnPart('comment', path)];
    return [columnPart('column', path), ...comment, ...columnParts(inner, path)];
  });
}

function columnsOf({ fields = [], partitions }: CreateTable): StructField[] {
  return [...fields, ...partitions.filter((partition) => typeof partition !== 'string')];
}

export function tableParts(statement: CreateTable): string[] {
  const checks = statement.constraints.map(({ name, expression }) =>
    name === undefined ? `check ${expressionKey(expression)}` : `constraint ${name.toLowerCase()}`,
  );
  return [
    ...settingParts(statement, statement.partitions),
    ...columnParts(struct(columnsOf(statement)), []),
    ...checks,
  ];
}

export function propertySteps(held: Snapshot, wanted: Settings, { namedBefore }: CompareContext): Step[] {
  const { configuration, description } = held.metadata;
  const own = propertiesOf({ name: wanted.name, configuration, description: description ?? undefined });
  const stated = propertiesOf(wanted);
  const isMet = (key: string, value: string): boolean =>
    propertyRules(key).raisesProtocol
      ? isDeepStrictEqual(protocolFor(withProperties(held, { [key]: value })), protocolFor(held))
      : own[key] === value;
  const set = Object.fromEntries(Object.entries(stated).filter(([key, value]) => !isMet(key, value)));
  // Column mapping cannot be turned off, and a table goes on taking its columns from its files.
  const unset = Object.keys(own).filter(
    (key) =>
      namedBefore.has(`property ${key}`) &&
      !(key in stated) &&
      key !== MAPPING_MODE &&
      key !== INFERS_COLUMNS,
  );
  const detail = [
    ...Object.entries(set).map(([key, value]) => `set ${key} to '${value}'`),
    ...unset.map((key) => `unset ${key}`),
  ].join(', ');
  return detail ? [altering(detail, { kind: 'setProperties', name: wanted.name, set, unset })] : [];
}

export function commentParts({ columnComments = [] }: CreateDerivedTable): string[] {
  return columnComments.map(({ path }) => columnPart('comment', path));
}

export function commentSteps(
  held: Snapshot,
  wanted: CreateDerivedTable,
  { namedBefore }: CompareContext,
): Step[] {
  const [own, stated] = [commentsIn(held.schema), wanted.columnComments ?? []];
  const [ownByPart, statedByPart] = [own, stated].map(
    (comments) => new Map(comments.map(({ path, comment }) => [columnPart('comment', path), comment])),
  );
  const removed = own.filter(({ path }) => {
    const part = columnPart('comment', path);
    return namedBefore.has(part) && !statedByPart?.has(part);
  });
  const changed = stated.filter(
    ({ path, comment }) => ownByPart?.get(columnPart('comment', path)) !== comment,
  );
  return [...removed.map(({ path }) => ({ path, comment: undefined })), ...changed].map((one) =>
    altering(`change the comment of ${one.path.join('.')}`, {
      kind: 'setComment',
      name: wanted.name,
      ...one,
    }),
  );
}

interface LayoutChange {
  isRepartitioned: boolean;
  isReclustered: boolean;
  /** These are empty where the files have never said how the table is laid out. */
  clauses: { partitionColumns?: string[]; clusterBy?: string[][] };
}

export function layoutChange(
  held: Snapshot,
  { clusterBy }: Settings,
  partitionColumns: string[],
  { namedBefore }: CompareContext,
): LayoutChange {
  const isNamed = partitionColumns.length > 0 || clusterBy !== undefined || namedBefore.has('layout');
  const differs = (a: unknown[], b: unknown[]): boolean =>
    isNamed && !sameName(JSON.stringify(a), JSON.stringify(b));
  return {
    isRepartitioned: differs(partitionColumns, held.metadata.partitionColumns),
    isReclustered: differs(clusterBy ?? [], clusteringOf(held)),
    clauses: isNamed ? { partitionColumns, clusterBy } : {},
  };
}

/** Writes the table's rows again under other partitions, with all else as it is when the step runs. */
function repartitioning(
  name: TableName,
  { partitionColumns = [], clusterBy }: LayoutChange['clauses'],
): Step {
  return {
    action: 'rebuild',
    detail:
      partitionColumns.length > 0 ? `partition by ${partitionColumns.join(', ')}` : 'end its partitioning',
    rebuildsReaders: true,
    async run(resolver, options) {
      const { schema, metadata } = (await resolver.readTable(name)).latest;
      assertExact(schema);
      const statement: CreateTable = {
        kind: 'createTable',
        name,
        replaces: true,
        ifNotExists: false,
        fields: schema.fields,
        constraints: [],
        partitions: partitionColumns,
        clusterBy,
        configuration: metadata.configuration,
        description: metadata.description ?? undefined,
        query: [inserted(`FROM ${identifier(name.schema)}.${identifier(name.table)}`)],
        isRewrite: true,
      };
      return runCommand(statement, resolver, options);
    },
  };
}

function constraintSteps(
  held: Snapshot,
  wanted: CreateTable,
  { namedBefore }: CompareContext,
): { drops: Step[]; adds: Step[] } {
  const { name } = wanted;
  const unmatched = new Map(
    Object.entries(held.metadata.configuration)
      .filter(([key]) => key.startsWith(CONSTRAINT_PREFIX))
      .map(([key, expression]) => [
        key.slice(CONSTRAINT_PREFIX.length).toLowerCase(),
        expressionKey(expression),
      ]),
  );
  const namedFirst = wanted.constraints.toSorted(
    (a, b) => Number(a.name === undefined) - Number(b.name === undefined),
  );
  const missing = namedFirst.filter((constraint) => {
    const key = expressionKey(constraint.expression);
    const [match] =
      [...unmatched].find(([own, ownKey]) => ownKey === key && sameName(own, constraint.name ?? own)) ?? [];
    return match === undefined || !unmatched.delete(match);
  });
  const outdated = [...unmatched].filter(
    ([own, key]) =>
      namedBefore.has(`constraint ${own}`) ||
      namedBefore.has(`check ${key}`) ||
      missing.some((constraint) => constraint.name?.toLowerCase() === own),
  );
  return {
    drops: outdated.map(([constraint]) =>
      altering(`drop the constraint ${constraint}`, {
        kind: 'dropConstraint',
        name,
        constraint,
        ifExists: true,
      }),
    ),
    adds: missing.map((constraint) =>
      altering(`add CHECK (${constraint.expression})`, { kind: 'addConstraint', name, constraint }),
    ),
  };
}

/** The order lets each step rely on those before it: a column is dropped only once nothing names it. */
export function tableSteps(held: Snapshot, wanted: CreateTable, comparison: CompareContext): Step[] {
  const { name, fields, partitions } = wanted;
  // With no list of columns, the file leaves them to the feed.
  const columns = new ColumnComparison(name, fields ? comparison : { ...comparison, namedBefore: new Set() });
  columns.compareFields(held.schema.fields, columnsOf(wanted), [], false);
  const constraints = constraintSteps(held, wanted, comparison);
  const partitionColumns = partitions.map((one) => (typeof one === 'string' ? one : one.name));
  const { isRepartitioned, isReclustered, clauses } = layoutChange(
    held,
    wanted,
    partitionColumns,
    comparison,
  );
  const paths = clauses.clusterBy ?? [];
  const clustering = altering(`cluster by ${paths.map((path) => path.join('.')).join(', ') || 'nothing'}`, {
    kind: 'clusterBy',
    name,
    paths,
  });
  return [
    ...constraints.drops,
    ...propertySteps(held, wanted, comparison),
    ...columns.changes,
    ...(isRepartitioned ? [repartitioning(name, clauses)] : isReclustered ? [clustering] : []),
    ...columns.drops,
    ...constraints.adds,
  ];
}
