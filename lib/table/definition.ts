import type { Snapshot } from '../log/snapshot.ts';
import type { Action, Configuration } from '../protocol/actions.ts';
import { type Definition, OLDEST_PROTOCOL } from '../protocol/features.ts';
import { CREATED_AT } from '../protocol/properties.ts';
import { assertValidSchema, findField, type StructType } from '../protocol/schema.ts';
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
  { runtime, limits }: Table,
  base: Snapshot | undefined,
  spec: TableSpec,
): Definition {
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
  const actions: Action[] = [...base.txns.keys()].map((appId) => ({ txn: { appId, version: -1 } }));
  return { removesAll: true, readsFiles: true, actions };
}

export function withSchema(definition: Definition, schema: StructType): Definition {
  if (JSON.stringify(schema) === JSON.stringify(definition.schema)) return definition;
  return {
    protocol: definition.protocol,
    metadata: { ...definition.metadata, schemaString: JSON.stringify(schema) },
    schema,
  };
}

export function withConfiguration(
  { protocol, metadata, schema }: Definition,
  configuration: Configuration,
): Definition {
  return { protocol, metadata: { ...metadata, configuration }, schema };
}
