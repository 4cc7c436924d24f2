// Under column mapping, files and statistics know a column by a name and an id that never change.
import type { Definition } from './features.ts';
import {
  allFields,
  type DataType,
  findField,
  mapFields,
  type StructField,
  type StructType,
} from './schema.ts';

const ID = 'delta.columnMapping.id';
const PHYSICAL_NAME = 'delta.columnMapping.physicalName';
const MAX_ID = 'delta.columnMapping.maxColumnId';

export function mappingMode({
  metadata,
  protocol,
}: Pick<Definition, 'metadata' | 'protocol'>): 'none' | 'name' | 'id' {
  const mode = metadata.configuration['delta.columnMapping.mode']?.toLowerCase();
  const isSupported = protocol.minReaderVersion === 2 || protocol.readerFeatures?.includes('columnMapping');
  return isSupported && (mode === 'name' || mode === 'id') ? mode : 'none';
}

export function fieldId({ metadata }: StructField): number | undefined {
  return metadata[ID] as number | undefined;
}

/** The table as its files have it: the same fields in the same order, under their physical names. */
export function physical(definition: Definition): Definition {
  if (mappingMode(definition) === 'none') return definition;
  const nameOf = (field: StructField): string =>
    (field.metadata[PHYSICAL_NAME] as string | undefined) ?? field.name;
  const partitionColumns = definition.metadata.partitionColumns
    .flatMap((name) => findField(definition.schema, name) ?? [])
    .map(nameOf);
  return {
    protocol: definition.protocol,
    metadata: { ...definition.metadata, partitionColumns },
    schema: mapFields(definition.schema, (field) => ({ ...field, name: nameOf(field) })) as StructType,
  };
}

/** Gives each new field its id and physical name. */
export function withFieldIds(definition: Definition, uuid: () => string): Definition {
  if (mappingMode(definition) === 'none') return definition;
  const { configuration } = definition.metadata;
  let maxId = Math.max(
    Number(configuration[MAX_ID] ?? 0),
    ...allFields(definition.schema).map((field) => fieldId(field) ?? 0),
  );
  const schema: DataType = mapFields(definition.schema, (field) =>
    fieldId(field) === undefined
      ? { ...field, metadata: { ...field.metadata, [ID]: ++maxId, [PHYSICAL_NAME]: `col-${uuid()}` } }
      : field,
  );
  const metadata = {
    ...definition.metadata,
    schemaString: JSON.stringify(schema),
    configuration: { ...configuration, [MAX_ID]: String(maxId) },
  };
  return { protocol: definition.protocol, metadata, schema: schema as StructType };
}
