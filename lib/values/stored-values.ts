// A value between the shape that a data file has and the shape that the table shows.
import { SiltError } from '../base/errors.ts';
import { identifier } from '../base/quote.ts';
import { type SqlType, typeSql } from '../engine/types.ts';
import { fieldId, nestedIds } from '../protocol/schema/column-mapping.ts';
import {
  allFields,
  type DataType,
  sameName,
  type StructField,
  type StructType,
} from '../protocol/schema/schema.ts';
import { assertLambdaDepth } from '../base/limits.ts';
import { mapEntries, member, packed, sqlOf } from './sql-types.ts';

/** The name of a field in one file, if the file has it. It is given the field of the physical schema. */
export type NameInFile = (field: StructField) => string | undefined;

/** Spark's older files hold a variant as its two byte strings, with nothing to mark it. */
function variantOf(value: string, stored: SqlType): string {
  if (stored.kind !== 'struct') return `${value}::VARIANT`;
  if (stored.fields.some(({ name }) => name === 'typed_value')) {
    throw new SiltError(
      'unsupported_feature',
      'Siltlake cannot read a shredded variant in a file that lacks the VARIANT annotation.',
    );
  }
  return `variant_bytes_to_variant(${member(value, 'metadata', 0)} || ${member(value, 'value', 1)})`;
}

/** `value` of the type `stored` as the table's `type`, whose physical twin is `twin`. */
export function fromStored(
  value: string,
  stored: SqlType,
  [type, twin]: [DataType, DataType],
  nameInFile: NameInFile,
  depth = 0,
): string {
  if (type === 'variant') return variantOf(value, stored);
  if (
    JSON.stringify(type) === JSON.stringify(twin) &&
    typeSql(stored) === sqlOf(type) &&
    !allFields(twin).some((field) => fieldId(field) !== undefined)
  )
    return value;
  if (typeof type === 'string' || typeof twin === 'string') return `${value}::${sqlOf(type)}`;
  const name = `stored_${depth}`;
  if (type.type === 'struct' && twin.type === 'struct' && stored.kind === 'struct') {
    const members = type.fields.map((field, index): [string, string] => {
      const twinField = twin.fields[index] ?? field;
      const found = stored.fields.find((candidate) => sameName(candidate.name, nameInFile(twinField) ?? ''));
      return [
        field.name,
        found
          ? fromStored(
              member(value, found.name, 0),
              found.type,
              [field.type, twinField.type],
              nameInFile,
              depth,
            )
          : `NULL::${sqlOf(field.type)}`,
      ];
    });
    return packed(value, members);
  }
  assertLambdaDepth(depth);
  if (type.type === 'array' && twin.type === 'array' && stored.kind === 'list') {
    return `list_transform(${value}, lambda ${name}: ${fromStored(name, stored.element, [type.elementType, twin.elementType], nameInFile, depth + 1)})`;
  }
  if (type.type === 'map' && twin.type === 'map' && stored.kind === 'map') {
    return mapEntries(
      value,
      name,
      (key) => fromStored(key, stored.key, [type.keyType, twin.keyType], nameInFile, depth + 1),
      (item) => fromStored(item, stored.value, [type.valueType, twin.valueType], nameInFile, depth + 1),
    );
  }
  return `${value}::${sqlOf(type)}`;
}

/** The other way: fields under their physical names, and those of type void left out, as the protocol asks. */
export function toStored(value: string, type: DataType, twin: DataType, depth = 0): string {
  if (type === 'void')
    throw new SiltError(
      'unsupported_feature',
      'Delta cannot store an array or map of void. Change its type first.',
    );
  if (
    typeof type === 'string' ||
    typeof twin === 'string' ||
    (type === twin && !JSON.stringify(type).includes('"void"'))
  )
    return value;
  const name = `stored_${depth}`;
  if (type.type === 'array' && twin.type === 'array') {
    return `list_transform(${value}, lambda ${name}: ${toStored(name, type.elementType, twin.elementType, depth + 1)})`;
  }
  if (type.type === 'map' && twin.type === 'map') {
    return mapEntries(
      value,
      name,
      (key) => toStored(key, type.keyType, twin.keyType, depth + 1),
      (item) => toStored(item, type.valueType, twin.valueType, depth + 1),
    );
  }
  const twins = twin.type === 'struct' ? twin.fields : [];
  const members = (type.type === 'struct' ? type.fields : []).flatMap((field, index): [string, string][] => {
    const twinField = twins[index] ?? field;
    return field.type === 'void'
      ? []
      : [[twinField.name, toStored(member(value, field.name, index), field.type, twinField.type, depth)]];
  });
  if (members.length === 0)
    throw new SiltError(
      'unsupported_feature',
      'Delta cannot store a struct whose fields are all void. Change a type first.',
    );
  return packed(value, members);
}

/** The members of COPY's FIELD_IDS for the fields of `type`, and for all that lies inside them. */
export function fieldIdsOf({ fields }: StructType): string[] {
  const named = (name: string, id: number, type: DataType, nextId: () => number): string =>
    `${identifier(name)}: {${[`__duckdb_field_id: ${id}`, ...inside(type, nextId)].join(', ')}}`;
  const inside = (type: DataType, nextId: () => number): string[] => {
    if (typeof type === 'string') return [];
    if (type.type === 'struct') return fieldIdsOf(type);
    if (type.type === 'array') return [named('element', nextId(), type.elementType, nextId)];
    return [named('key', nextId(), type.keyType, nextId), named('value', nextId(), type.valueType, nextId)];
  };
  return fields
    .filter((field) => field.type !== 'void' && fieldId(field) !== undefined)
    .map((field) => named(field.name, Number(fieldId(field)), field.type, nestedIds(Number(fieldId(field)))));
}
