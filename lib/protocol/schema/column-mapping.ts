// Under column mapping, files and statistics know a column by a name and an id that never change.
import type { Definition } from '../features.ts';
import { fieldsAlong } from './field-paths.ts';
import { MAPPING_MODE } from '../properties/properties.ts';
import {
  allFields,
  type DataType,
  findField,
  mapFields,
  type StructField,
  type StructType,
  typeName,
} from './schema.ts';

const ID = 'delta.columnMapping.id';
const PHYSICAL_NAME = 'delta.columnMapping.physicalName';
export const MAX_ID = 'delta.columnMapping.maxColumnId';

export function mappingMode({
  metadata,
  protocol,
}: Pick<Definition, 'metadata' | 'protocol'>): 'none' | 'name' | 'id' {
  const mode = metadata.configuration[MAPPING_MODE]?.toLowerCase();
  const isSupported = protocol.minReaderVersion === 2 || protocol.readerFeatures?.includes('columnMapping');
  return isSupported && (mode === 'name' || mode === 'id') ? mode : 'none';
}

export function fieldId({ metadata }: StructField): number | undefined {
  return metadata[ID] as number | undefined;
}

/**
 * Gives the ids of the list elements, map keys and map values inside the field `id`, outermost first. Delta has none
 * for those, and Iceberg's readers need them. They follow from the field's, and lie far above any that Delta gives.
 */
export function nestedIds(id: number): () => number {
  let next = 2 ** 30 + (id % 2 ** 21) * 256;
  return () => next++;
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

/** Gives each new field its id and physical name. With no `uuid` that is its own name, which files already use. */
export function withFieldIds(definition: Definition, uuid?: () => string): Definition {
  if (mappingMode(definition) === 'none') return definition;
  const { configuration } = definition.metadata;
  let maxId = Math.max(
    Number(configuration[MAX_ID] ?? 0),
    ...allFields(definition.schema).map((field) => fieldId(field) ?? 0),
  );
  const schema: DataType = mapFields(definition.schema, (field) =>
    fieldId(field) === undefined
      ? {
          ...field,
          metadata: {
            ...field.metadata,
            [ID]: ++maxId,
            [PHYSICAL_NAME]: uuid ? `col-${uuid()}` : field.name,
          },
        }
      : field,
  );
  const metadata = {
    ...definition.metadata,
    schemaString: JSON.stringify(schema),
    configuration: { ...configuration, [MAX_ID]: String(maxId) },
  };
  return { protocol: definition.protocol, metadata, schema: schema as StructType };
}

/** `type`, with the ids and physical names of the fields that `earlier` has under the same name and type. */
export function withIdsOf(type: DataType, earlier: DataType): DataType {
  if (typeof type === 'string' || typeof earlier === 'string') return type;
  if (type.type === 'array' && earlier.type === 'array')
    return { ...type, elementType: withIdsOf(type.elementType, earlier.elementType) };
  if (type.type === 'map' && earlier.type === 'map') {
    const keyType = withIdsOf(type.keyType, earlier.keyType);
    return { ...type, keyType, valueType: withIdsOf(type.valueType, earlier.valueType) };
  }
  if (type.type !== 'struct' || earlier.type !== 'struct') return type;
  const fields = type.fields.map((field) => {
    const old = findField(earlier, field.name);
    if (!old || typeName(old.type) !== typeName(field.type)) return field;
    const ids = { [ID]: old.metadata[ID], [PHYSICAL_NAME]: old.metadata[PHYSICAL_NAME] };
    return { ...field, type: withIdsOf(field.type, old.type), metadata: { ...field.metadata, ...ids } };
  });
  return { ...type, fields };
}

export function physicalPath(definition: Definition, path: readonly string[]): string[] {
  const isMapped = mappingMode(definition) !== 'none';
  return fieldsAlong(definition.schema, path).map(
    ({ name, metadata }) => (isMapped && (metadata[PHYSICAL_NAME] as string | undefined)) || name,
  );
}

/** Whether an id was given that no field has any more. */
export function hasDroppedFields(definition: Definition): boolean {
  const maxId = Number(definition.metadata.configuration[MAX_ID] ?? 0);
  // A change feed's own columns have none.
  const ids = allFields(definition.schema).filter((field) => fieldId(field) !== undefined);
  return mappingMode(definition) !== 'none' && maxId > ids.length;
}
