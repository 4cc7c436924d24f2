// What ingest remembers of a column, in the field's own metadata.
import { INFERRED, SPELLED_KEY, UNTYPED } from '../../protocol/schema/field-metadata.ts';
import { findPath } from '../../protocol/schema/field-paths.ts';
import { type DataType, isStruct, type StructField } from '../../protocol/schema/schema.ts';

export { INFERRED, SPELLED_KEY };

/** The exact header of a column that shares its name with another, or differs from it only in case. */
export const SPELLED_HEADER = 'silt.header';
/** How the column's files have written dates and numbers; `mixed` once two disagreed. */
export const SEEN_DATE_ORDER = 'silt.dateOrder';
export const SEEN_DECIMAL_MARK = 'silt.decimalMark';
/** The unit in which a column of numbers counts its files' durations. For a nested field, its path follows. */
export const DURATION_UNIT = 'silt.durationUnit';
/** The sign of the amounts that a column of numbers has taken. */
export const CURRENCY = 'silt.currency';
/** The column has its type from a file that had only nulls in it, and no file has brought a value since. */
export const ONLY_NULLS = 'silt.onlyNulls';

/** Only while ingest works: another engine gave the field the type `void`, which it keeps until a value comes. */
const STORED_AS_VOID = 'silt.storedAsVoid';

/** Changes the type at the bottom of any arrays and maps. */
function withInnermost(type: DataType, change: (type: DataType) => DataType): DataType {
  if (typeof type === 'string' || type.type === 'struct') return change(type);
  return type.type === 'array'
    ? { ...type, elementType: withInnermost(type.elementType, change) }
    : { ...type, valueType: withInnermost(type.valueType, change) };
}

/** The field as ingest works with it: `void` where it has no type yet. */
export function workingField(stored: StructField): StructField {
  const type = withInnermost(stored.type, (inner) => {
    if (isStruct(inner)) return { ...inner, fields: inner.fields.map(workingField) };
    return inner === 'string' && stored.metadata[UNTYPED] ? 'void' : inner;
  });
  return {
    ...stored,
    type,
    metadata: { ...stored.metadata, [STORED_AS_VOID]: stored.type === 'void' || undefined },
  };
}

export function storedField(working: StructField): StructField {
  let isUntyped = false;
  const type = withInnermost(working.type, (inner) => {
    isUntyped = inner === 'void' && !working.metadata[STORED_AS_VOID];
    if (isStruct(inner)) return { ...inner, fields: inner.fields.map(storedField) };
    return isUntyped ? 'string' : inner;
  });
  return {
    ...working,
    type,
    metadata: { ...working.metadata, [UNTYPED]: isUntyped || undefined, [STORED_AS_VOID]: undefined },
  };
}

/** The JSON key from which the field got its name. */
export function spelledKey(type: DataType, path: string[]): string | undefined {
  return findPath(type, path)?.at(-1)?.metadata[SPELLED_KEY] as string | undefined;
}
