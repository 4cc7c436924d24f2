// Builds a table's definition (protocol, metadata and schema) for a commit that creates, replaces or alters it.
import { SiltError } from '../../base/errors.ts';
import { isMark } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action, Configuration, DomainMetadata } from '../../protocol/actions.ts';
import { mappingMode, MAX_ID, withFieldIds, withIdsOf } from '../../protocol/schema/column-mapping.ts';
import {
  type Definition,
  legacyFeatures,
  protocolAfter,
  protocolFor,
  withFeature,
} from '../../protocol/features.ts';
import { CONSTRAINT_PREFIX, CREATED_AT, MAPPING_MODE } from '../../protocol/properties/properties.ts';
import { FEATURE_PREFIX, propertyRules } from '../../protocol/properties/property-registry.ts';
import { ROW_TRACKING_DOMAIN } from '../../protocol/row-tracking.ts';
import { allFields, assertValidSchema, findField, type StructType } from '../../protocol/schema/schema.ts';
import { withUndone } from '../../receipts/ended-loads.ts';
import type { Change } from '../commit/change.ts';
import { type Constraint, constraintProperty } from './expressions.ts';
import { live, type Table } from '../table.ts';

export interface TableSpec {
  schema: StructType;
  partitionColumns?: string[];
  configuration?: Configuration;
  constraints?: Constraint[];
  description?: string;
}

/** Starts the name of each `txn` and metadata domain that says how far a stream was read. */
export const STREAM_POSITION = 'silt.stream ';

/** `wanted` as the next definition in the log of `base`. A table that is there keeps its id; a dropped one is followed under a new id. */
export function succeeding(table: Table, base: Snapshot | undefined, wanted: Definition): Definition {
  const { name, location, runtime } = table;
  if (location !== undefined && !live(base))
    throw new SiltError(
      'table_not_found',
      `${name} is registered at ${location}, where there is no table any more. DROP it first.`,
    );
  if (base && live(base)) return withUndone(inPlaceOf(base, wanted), 0, base.version);
  const configuration = {
    ...propertiesWhere(wanted, (key) => !propertyRules(key).outlastsReplace),
    ...(base && { [CREATED_AT]: String(base.version + 1) }),
  };
  const metadata = { ...wanted.metadata, id: runtime.uuid(), configuration, createdTime: runtime.now() };
  return { protocol: wanted.protocol, metadata, schema: wanted.schema };
}

/** `wanted` under the id of `base`, and with what lasts of its properties. */
export function inPlaceOf(base: Definition, wanted: Definition): Definition {
  const { id, createdTime, configuration: held } = base.metadata;
  const maxId = Math.max(Number(held[MAX_ID] ?? 0), Number(wanted.metadata.configuration[MAX_ID] ?? 0));
  const configuration = {
    ...propertiesWhere(wanted, (key) => !propertyRules(key).outlastsReplace),
    ...propertiesWhere(base, (key) => !!propertyRules(key).outlastsReplace),
    ...(maxId > 0 && { [MAX_ID]: String(maxId) }),
  };
  const metadata = { ...wanted.metadata, id, createdTime, configuration };
  return { protocol: wanted.protocol, metadata, schema: wanted.schema };
}

/** A new table, or one that replaces `base`. */
export function newDefinition(table: Table, base: Snapshot | undefined, spec: TableSpec): Definition {
  const { description, configuration = {}, constraints = [] } = spec;
  const replaced = live(base);
  const isMapped = (configuration[MAPPING_MODE] ?? 'none') !== 'none';
  // A column that stays keeps its physical name, so that the change feed can read both sides.
  const schema = (
    replaced && isMapped && mappingMode(replaced) !== 'none'
      ? withIdsOf(spec.schema, replaced.schema)
      : spec.schema
  ) as StructType;
  const metadata = {
    id: '',
    description,
    format: { provider: 'parquet', options: {} },
    schemaString: JSON.stringify(schema),
    partitionColumns: (spec.partitionColumns ?? []).map((name) => findField(schema, name)?.name ?? name),
    configuration: {},
  };
  const bare = succeeding(table, base, { protocol: protocolAfter(base), metadata, schema });
  const definition = withFieldIds(withProperties(bare, configuration), () => table.runtime.uuid());
  assertValidSchema(definition.schema, metadata.partitionColumns, table.limits);
  return withConstraints(definition, constraints);
}

export function withConstraints(definition: Definition, constraints: readonly Constraint[]): Definition {
  return constraints.reduce(
    (next, constraint) =>
      withProperties(next, constraintProperty(next.schema, next.metadata.configuration, constraint)),
    definition,
  );
}

function propertiesWhere({ metadata }: Definition, isKept: (key: string) => boolean): Configuration {
  return Object.fromEntries(Object.entries(metadata.configuration).filter(([key]) => isKept(key)));
}

export function withoutProperties(definition: Definition, keys: readonly string[]): Definition {
  return withConfiguration(
    definition,
    propertiesWhere(definition, (key) => !keys.includes(key)),
  );
}

/** Sets properties. As in Spark, `comment` is the table's own, and the protocol gets the features that they ask for. */
export function withProperties(
  { protocol, metadata, schema }: Definition,
  { comment, ...set }: Configuration,
): Definition {
  const configuration = { ...metadata.configuration, ...set };
  const next = withoutProperties(
    {
      protocol,
      metadata: { ...metadata, description: comment ?? metadata.description, configuration },
      schema,
    },
    Object.keys(configuration).filter((key) => propertyRules(key).raisesProtocol),
  );
  const features = [
    ...Object.keys(set).flatMap((key) =>
      key.startsWith(FEATURE_PREFIX) ? key.slice(FEATURE_PREFIX.length) : [],
    ),
    ...legacyFeatures(Number(set['delta.minReaderVersion'] ?? 1), Number(set['delta.minWriterVersion'] ?? 1)),
    ...((set[MAPPING_MODE] ?? 'none') === 'none' ? [] : ['columnMapping']),
  ];
  return features.length === 0
    ? next
    : { ...next, protocol: features.reduce(withFeature, protocolFor(next)) };
}

/** What a creating commit must add, so that nothing of a dropped or replaced table shows in the new one. */
export function afterDropped(
  base: Snapshot | undefined,
): Pick<Change, 'removesAll' | 'readsFiles' | 'actions'> {
  return base ? { removesAll: true, readsFiles: true, actions: startingOver(base, []) } : {};
}

/** Leaves the table with just these metadata domains. Row ids must stay unique in all of a log, so theirs stays. */
export function domainActions(base: Snapshot | undefined, wanted: DomainMetadata[]): Action[] {
  const held = [...(base?.domains.values() ?? [])];
  return [
    ...held
      .filter(({ domain }) => !wanted.some((other) => other.domain === domain))
      .map((gone) => ({ ...gone, removed: true })),
    ...wanted.filter(
      ({ domain, configuration }) => base?.domains.get(domain)?.configuration !== configuration,
    ),
  ]
    .filter(({ domain }) => domain !== ROW_TRACKING_DOMAIN)
    .map((domainMetadata) => ({ domainMetadata }));
}

/** For a commit that creates or replaces a table. Only a new id forgets what streams have written. */
export function startingOver(base: Snapshot | undefined, domains: DomainMetadata[]): Action[] {
  const appIds = base && !live(base) ? [...base.txns.keys()].filter((appId) => !isMark(appId)) : [];
  const positions = [...(live(base)?.domains.values() ?? [])].filter(({ domain }) =>
    domain.startsWith(STREAM_POSITION),
  );
  return [
    ...appIds.map((appId) => ({ txn: { appId, version: -1 } })),
    ...domainActions(base, [...domains, ...positions]),
  ];
}

export function withSchema(definition: Definition, schema: StructType, uuid: () => string): Definition {
  const schemaString = JSON.stringify(schema);
  if (schemaString === JSON.stringify(definition.schema)) return definition;
  assertExact(schema);
  return withFieldIds(
    { protocol: definition.protocol, metadata: { ...definition.metadata, schemaString }, schema },
    uuid,
  );
}

/** Refuses a schema that would not be written back as it was read. */
export function assertExact(schema: StructType): void {
  if (
    allFields(schema).some(({ metadata }) =>
      Object.values(metadata).some(
        (value) => typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER,
      ),
    )
  ) {
    throw new SiltError(
      'unsupported',
      'Siltlake cannot change a schema that holds a number past 2^53, such as that of an identity.',
    );
  }
}

export function withConfiguration(
  { protocol, metadata, schema }: Definition,
  configuration: Configuration,
): Definition {
  return { protocol, metadata: { ...metadata, configuration }, schema };
}

/** With no constraint, and no column that is NOT NULL. */
export function withoutRules(definition: Definition, uuid: () => string): Definition {
  const fields = definition.schema.fields.map((known) => ({ ...known, nullable: true }));
  const constraints = Object.keys(definition.metadata.configuration).filter((key) =>
    key.startsWith(CONSTRAINT_PREFIX),
  );
  return withSchema(withoutProperties(definition, constraints), { ...definition.schema, fields }, uuid);
}
