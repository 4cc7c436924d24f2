// A Delta definition in Iceberg's terms: its schema with field ids, and its partition fields.
import { present } from '../../../base/collections.ts';
import { shown } from '../../../base/errors.ts';
import type { Definition } from '../../../protocol/features.ts';
import { fieldId, mappingMode, nestedIds, physical } from '../../../protocol/schema/column-mapping.ts';
import type { DataType, StructField, StructType } from '../../../protocol/schema/schema.ts';
import { partitionFields } from '../../../values/partition-values.ts';
import type { MappedField, NameMapping } from './name-mapping.ts';
import { Unpublishable } from './unpublishable.ts';
import { type Primitive, primitiveOf, promotes } from './values.ts';

const FIRST_PARTITION_ID = 1000;

export interface IcebergField {
  id: number;
  name: string;
  required: false;
  type: IcebergType;
  doc?: string;
}

export interface IcebergStruct {
  type: 'struct';
  fields: IcebergField[];
}

export type IcebergType =
  | string
  | IcebergStruct
  | { type: 'list'; 'element-id': number; element: IcebergType; 'element-required': false }
  | {
      type: 'map';
      'key-id': number;
      key: IcebergType;
      'value-id': number;
      value: IcebergType;
      'value-required': false;
    };

export interface PartitionField {
  'source-id': number;
  'field-id': number;
  name: string;
  transform: 'identity';
}

/** A primitive column that lies in no list or map. `path` leads to it through the physical fields. */
export interface Leaf {
  id: number;
  path: StructField[];
  primitive: Primitive;
}

export interface Shape {
  schema: IcebergStruct;
  spec: PartitionField[];
  /** The source of each field of `spec`. */
  partitions: Leaf[];
  /** The other leaves. */
  leaves: Leaf[];
  /** Files find their columns by Delta's ids alone, and may hold them under any names. */
  isById: boolean;
}

/** Column mapping has given a field another id than the one under which it was published. */
export class IdsChanged extends Unpublishable {}

/**
 * Every field is optional, as it is in the files. Fields with no id of Delta's are numbered in the order that
 * column mapping would use, so turning that on seldom changes an id.
 */
export function shapeOf(definition: Definition, mapping: NameMapping): Shape {
  const isMapped = mappingMode(definition) !== 'none';
  const leaves: Leaf[] = [];
  const mapped = (parent: MappedField, name: string, id: number | undefined): MappedField => {
    const field = mapping.child(parent, name, id);
    if (id !== undefined && field['field-id'] !== id) throw new IdsChanged('two of its columns have one id.');
    return field;
  };

  /** `path` is absent inside a list or map. */
  const structOf = (
    type: StructType,
    twin: StructType,
    parent: MappedField,
    path?: StructField[],
  ): IcebergStruct => {
    const entries = twin.fields.map((field) =>
      mapped(parent, field.name, isMapped ? fieldId(field) : undefined),
    );
    const fields = type.fields.map(({ name, type: child, metadata: { comment } }, index): IcebergField => {
      const [entry, stored] = [present(entries[index]), present(twin.fields[index])];
      const [id, primitive] = [entry['field-id'], primitiveOf(child)];
      if (path && primitive) leaves.push({ id, path: [...path, stored], primitive });
      const column = { name, nextId: nestedIds(id), path: path && [...path, stored] };
      const doc = typeof comment === 'string' ? comment : undefined;
      return { id, name, required: false, type: typeOf(child, stored.type, entry, column), doc };
    });
    return { type: 'struct', fields };
  };

  const typeOf = (
    type: DataType,
    twin: DataType,
    entry: MappedField,
    column: { name: string; nextId(): number; path?: StructField[] },
  ): IcebergType => {
    if (typeof type === 'string') {
      const primitive = primitiveOf(type);
      if (primitive) return primitive.name;
      throw new Unpublishable(
        `its column ${shown(column.name)} holds the type ${type}, which version 2 of Iceberg lacks. Change its type, or drop it.`,
      );
    }
    if (type.type === 'struct') return structOf(type, twin as StructType, entry, column.path);
    const part = (name: string, inner: DataType, innerTwin: DataType): [number, IcebergType] => {
      const child = mapped(entry, name, column.nextId());
      return [child['field-id'], typeOf(inner, innerTwin, child, { ...column, path: undefined })];
    };
    if (type.type === 'array') {
      const [id, element] = part('element', type.elementType, (twin as typeof type).elementType);
      return { type: 'list', 'element-id': id, element, 'element-required': false };
    }
    const [keyId, key] = part('key', type.keyType, (twin as typeof type).keyType);
    const [valueId, value] = part('value', type.valueType, (twin as typeof type).valueType);
    return { type: 'map', 'key-id': keyId, key, 'value-id': valueId, value, 'value-required': false };
  };

  const stored = physical(definition);
  const schema = structOf(definition.schema, stored.schema, mapping.root, []);
  const partitions = partitionFields(stored).map((field) =>
    present(leaves.find(({ path }) => path[0] === field)),
  );
  if (partitions.some(({ primitive }) => primitive.name === 'double'))
    throw new Unpublishable(
      'it is partitioned by a DOUBLE, which pyiceberg rounds to a FLOAT. Partition it by a DECIMAL.',
    );
  return {
    schema,
    spec: partitions.map(({ id }, index) => ({
      'source-id': id,
      'field-id': FIRST_PARTITION_ID + index,
      name: present(schema.fields.find((field) => field.id === id)).name,
      transform: 'identity',
    })),
    partitions,
    leaves: leaves.filter((leaf) => !partitions.includes(leaf)),
    isById: mappingMode(definition) === 'id',
  };
}

function childrenOf(type: IcebergType): [id: number, type: IcebergType][] {
  if (typeof type === 'string') return [];
  if (type.type === 'struct') return type.fields.map((field) => [field.id, field.type]);
  if (type.type === 'list') return [[type['element-id'], type.element]];
  return [
    [type['key-id'], type.key],
    [type['value-id'], type.value],
  ];
}

/** For each id at every depth, the name of its primitive type, or else `struct`, `list` or `map`. */
export function kindsById(type: IcebergType): Map<number, string> {
  return new Map(
    childrenOf(type).flatMap(([id, child]) => [
      [id, typeof child === 'string' ? child : child.type] as const,
      ...kindsById(child),
    ]),
  );
}

/** Whether snapshots with these schemas and partition fields can be read beside one of the shape `next`. */
export function mayFollow(schemas: IcebergStruct[], spec: PartitionField[], next: Shape): boolean {
  const kinds = kindsById(next.schema);
  const sources = spec.map((field) => field['source-id']);
  const fits = ([id, old]: [number, string]): boolean =>
    sources.includes(id) ? old === kinds.get(id) : promotes(old, kinds.get(id) ?? old);
  return (
    sources.join() === next.partitions.map(({ id }) => id).join() &&
    schemas.every((schema) => [...kindsById(schema)].every(fits))
  );
}
