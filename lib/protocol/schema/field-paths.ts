// A path leads from a table's schema to a field, through `element`, `key` or `value` in an array or map.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import {
  type DataType,
  field,
  findField,
  isStruct,
  type StructField,
  type StructType,
  typeName,
} from './schema.ts';

/** The parts of a type, all as fields. */
export function childFields(type: DataType): StructField[] {
  if (typeof type === 'string') return [];
  if (type.type === 'struct') return type.fields;
  return type.type === 'array'
    ? [{ ...field('element', type.elementType), nullable: type.containsNull }]
    : [
        { ...field('key', type.keyType), nullable: false },
        { ...field('value', type.valueType), nullable: type.valueContainsNull },
      ];
}

export function withPart(type: DataType, name: string, part: StructField): DataType {
  if (typeof type === 'string') return type;
  if (type.type === 'struct')
    return { ...type, fields: type.fields.map((child) => (child.name === name ? part : child)) };
  if (type.type === 'array') return { ...type, elementType: part.type, containsNull: part.nullable };
  return name === 'key'
    ? { ...type, keyType: part.type }
    : { ...type, valueType: part.type, valueContainsNull: part.nullable };
}

type Step = (type: DataType, name: string) => StructField | undefined;

export function childField(type: DataType, name: string): StructField | undefined {
  return findField({ type: 'struct', fields: childFields(type) }, name);
}

/** The step of a path that may not lead into an array or map. */
export function structField(type: DataType, name: string): StructField | undefined {
  return isStruct(type) ? findField(type, name) : undefined;
}

/** The fields on the way, as far as the path can be followed. */
function walk(type: DataType, [name, ...rest]: readonly string[], step: Step): StructField[] {
  const found = name === undefined ? undefined : step(type, name);
  return found ? [found, ...walk(found.type, rest, step)] : [];
}

/** The fields on the way, the last one included. Undefined where the path leads nowhere. */
export function findPath(
  type: DataType,
  path: readonly string[],
  step: Step = childField,
): StructField[] | undefined {
  const fields = walk(type, path, step);
  return fields.length === path.length ? fields : undefined;
}

/** Like `findPath`, for a path that a user wrote: the error says where it goes wrong. */
export function fieldsAlong(schema: StructType, path: readonly string[]): StructField[] {
  const fields = walk(schema, path, childField);
  if (fields.length === path.length) return fields;
  const owner = fields.length === 0 ? 'The table' : shown(path.slice(0, fields.length).join('.'));
  const type = fields.at(-1)?.type ?? schema;
  const names = childFields(type).map(({ name }) => name);
  const has = names.length > 0 ? `has ${names.join(', ')}` : `is ${typeName(type)}`;
  throw new SiltError('column_mismatch', `There is no column ${shown(path.join('.'))}. ${owner} ${has}.`);
}

export function hasFieldAt(type: DataType, path: readonly string[]): boolean {
  return findPath(type, path) !== undefined;
}

/** Follows a path through structs, and gives the fields in the same places of `twin`, a renamed copy of `type`. */
export function findTwinPath(
  type: DataType,
  twin: DataType,
  path: readonly string[],
): StructField[] | undefined {
  return findPath(type, path, structField)?.map(({ name }) => {
    const index = childFields(type).findIndex((child) => child.name === name);
    const [own, other] = [present(childFields(type)[index]), present(childFields(twin)[index])];
    [type, twin] = [own.type, other.type];
    return other;
  });
}

export function withFieldAt(
  schema: StructType,
  path: readonly string[],
  change: (field: StructField) => StructField,
): StructType {
  const rebuilt = (type: DataType, [step, ...rest]: StructField[]): DataType =>
    step
      ? withPart(
          type,
          step.name,
          rest.length > 0 ? { ...step, type: rebuilt(step.type, rest) } : change(step),
        )
      : type;
  return rebuilt(schema, fieldsAlong(schema, path)) as StructType;
}

/** Changes the list of fields that `path` ends in, or would end in. */
export function withSiblingsOf(
  schema: StructType,
  path: readonly string[],
  change: (fields: StructField[]) => StructField[],
): StructType {
  const parent = path.slice(0, -1);
  if (parent.length === 0) return { ...schema, fields: change(schema.fields) };
  return withFieldAt(schema, parent, ({ type, ...rest }) => {
    if (typeof type !== 'string' && type.type === 'struct')
      return { ...rest, type: { ...type, fields: change(type.fields) } };
    throw new SiltError(
      'invalid_schema',
      `${shown(parent.join('.'))} is ${typeName(type)}, not a struct. A field in an array is written a.element.field, and in a map m.value.field.`,
    );
  });
}

/** `schema` with the nested fields that only `earlier` has, in their old places. */
export function withNestedFieldsOf(schema: StructType, earlier: DataType): StructType {
  const merged = (type: DataType, old: DataType, isNested: boolean): DataType => {
    const own = childFields(type).map((part) => {
      const twin = childFields(old).find(({ name }) => name === part.name);
      return twin ? { ...part, type: merged(part.type, twin.type, true) } : part;
    });
    if (!isNested || !isStruct(type) || !isStruct(old))
      return own.reduce((whole, part) => withPart(whole, part.name, part), type);
    const byName = new Map([...old.fields, ...own].map((part) => [part.name, part]));
    return { ...type, fields: [...byName.values()] };
  };
  return merged(schema, earlier, false) as StructType;
}
