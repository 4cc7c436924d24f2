import { SiltError } from '../base/errors.ts';
import { withFieldIds } from '../protocol/column-mapping.ts';
import { ROW_TRACKING_DOMAIN } from '../protocol/row-tracking.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Action, Configuration } from '../protocol/actions.ts';
import { type Definition, OLDEST_PROTOCOL } from '../protocol/features.ts';
import { CREATED_AT } from '../protocol/properties.ts';
import { allFields, assertValidSchema, findField, type StructType } from '../protocol/schema.ts';
import type { Change } from './change.ts';
import type { Table } from './table.ts';

export interface TableSpec {
  schema: StructType;
  partitionColumns?: string[];
  configuration?: Configuration;
  description?: string;
}

/** A new table. Where one was dropped (`base`), it continues that log under a new id. */
export function newDefinition(
  { name: table, location, runtime, limits }: Table,
  base: Snapshot | undefined,
  spec: TableSpec,
): Definition {
  if (location !== undefined)
    throw new SiltError(
      'table_not_found',
      `${table} is registered at ${location}, where there is no table any more. DROP it first.`,
    );
  const { schema, description } = spec;
  const partitionColumns = (spec.partitionColumns ?? []).map((name) => findField(schema, name)?.name ?? name);
  assertValidSchema(schema, partitionColumns, limits);
  const metadata = {
    id: runtime.uuid(),
    description,
    format: { provider: 'parquet', options: {} },
    schemaString: JSON.stringify(schema),
    partitionColumns,
    configuration: { ...spec.configuration, ...(base && { [CREATED_AT]: String(base.version + 1) }) },
    createdTime: runtime.now(),
  };
  return { protocol: base?.protocol ?? OLDEST_PROTOCOL, metadata, schema };
}

/** What a creating commit must add, so that nothing of a dropped table shows in the new one. */
export function afterDropped(
  base: Snapshot | undefined,
): Pick<Change, 'removesAll' | 'readsFiles' | 'actions'> {
  if (!base) return {};
  // Row ids must stay unique in all of a log.
  const domains = [...base.domains.values()].filter(({ domain }) => domain !== ROW_TRACKING_DOMAIN);
  const actions: Action[] = [
    ...[...base.txns.keys()].map((appId) => ({ txn: { appId, version: -1 } })),
    ...domains.map((domain) => ({ domainMetadata: { ...domain, removed: true } })),
  ];
  return { removesAll: true, readsFiles: true, actions };
}

export function withSchema(definition: Definition, schema: StructType, uuid: () => string): Definition {
  const schemaString = JSON.stringify(schema);
  if (schemaString === JSON.stringify(definition.schema)) return definition;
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
  return withFieldIds(
    { protocol: definition.protocol, metadata: { ...definition.metadata, schemaString }, schema },
    uuid,
  );
}

export function withConfiguration(
  { protocol, metadata, schema }: Definition,
  configuration: Configuration,
): Definition {
  return { protocol, metadata: { ...metadata, configuration }, schema };
}
