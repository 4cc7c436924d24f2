// A JSON key becomes the name of a nested field, and may itself be what must be erased, as in {"ann@example.com": 3}.
// So a purge drops each nested field that came from a file and that only the erased rows had.
import { identifier } from '../../base/quote.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { fieldsAlong, childField, childFields, withPart } from '../../protocol/schema/field-paths.ts';
import { INFERRED, SPELLED_KEY, UNTYPED } from '../../protocol/schema/field-metadata.ts';
import { DERIVATION } from '../../protocol/properties/properties.ts';
import { type DataType, isStruct, type StructField, type StructType } from '../../protocol/schema/schema.ts';
import { usesOf } from '../../table/schema/column-uses.ts';
import { isClusteredBy } from '../../table/schema/columns.ts';
import { member, packed, sqlOf } from '../../values/sql-types.ts';

export interface NestedField {
  path: string[];
  /** Its name, and the JSON key behind that. */
  names: string[];
  /** Some row has had a value for it, since that is what gave it a type. */
  isTyped: boolean;
}

/** The nested fields that a purge may drop. A derived table took its fields from its sources, whose files may have named them. */
export function fieldsFromFiles(snapshot: Snapshot): NestedField[] {
  const inside = (type: DataType, above: string[], isFromFile: boolean): NestedField[] =>
    childFields(type).flatMap(({ name, type: inner, metadata }) => {
      const path = [...above, name];
      const isOwnFromFile = (metadata[INFERRED] ?? isFromFile) === true;
      const names = [name, metadata[SPELLED_KEY]].filter((text) => typeof text === 'string');
      const isListed = isOwnFromFile && above.length > 0 && isStruct(type);
      return [
        ...(isListed ? [{ path, names, isTyped: !metadata[UNTYPED] }] : []),
        ...inside(inner, path, isOwnFromFile),
      ];
    });
  return inside(snapshot.schema, [], DERIVATION in snapshot.metadata.configuration);
}

/** A constraint, a generated column or the table's order names it. */
export function isInUse(snapshot: Snapshot, { path }: NestedField): boolean {
  return usesOf(snapshot, path).length > 0 || isClusteredBy(snapshot, path);
}

/** SQL for whether a row has a value at the path. */
export function hasValue(schema: StructType, path: readonly string[]): string {
  const fields = fieldsAlong(schema, path);
  const below = (value: string, depth: number): string => {
    const [type, next] = [fields[depth]?.type, fields[depth + 1]];
    if (!next || typeof type !== 'object') return `${value} IS NOT NULL`;
    if (type.type === 'struct') return below(member(value, next.name, 0), depth + 1);
    const items = type.type === 'array' ? value : `map_${next.name}s(${value})`;
    const item = `"silt item ${depth}"`;
    return `len(list_filter(${items}, lambda ${item}: ${below(item, depth + 1)})) > 0`;
  };
  return below(identifier(fields[0]?.name ?? ''), 0);
}

/** The schema without these fields. A struct that is left with none has no type yet, as after a file of empty objects. */
export function withoutFields(schema: StructType, dropped: readonly NestedField[]): StructType {
  const gone = new Set(dropped.map(({ path }) => JSON.stringify(path)));
  const pruned = (column: StructField, path: string[]): StructField => {
    const { type, metadata } = column;
    const parts = childFields(type)
      .filter(({ name }) => !gone.has(JSON.stringify([...path, name])))
      .map((part) => pruned(part, [...path, part.name]));
    if (typeof type === 'string') return column;
    if (type.type === 'struct')
      return parts.length > 0
        ? { ...column, type: { ...type, fields: parts } }
        : { ...column, type: 'string', nullable: true, metadata: { ...metadata, [UNTYPED]: true } };
    // An element has no metadata of its own, so its mark goes on the field that holds it.
    return {
      ...column,
      type: parts.reduce<DataType>((whole, part) => withPart(whole, part.name, part), type),
      metadata: Object.assign({}, metadata, ...parts.map((part) => part.metadata)),
    };
  };
  return { ...schema, fields: schema.fields.map((column) => pruned(column, [column.name])) };
}

/** SQL for a value as the type that `withoutFields` made of its own. */
export function prunedValue(value: string, from: DataType, to: DataType, depth = 0): string {
  if (sqlOf(from) === sqlOf(to)) return value;
  if (typeof from === 'string' || typeof to === 'string') return `NULL::${sqlOf(to)}`;
  const inner = (part: string, name: string): string => {
    const [old, kept] = [from, to].map((type) => childField(type, name));
    return old && kept ? prunedValue(part, old.type, kept.type, depth + 1) : part;
  };
  if (to.type === 'struct')
    return packed(
      value,
      to.fields.map(({ name }) => [name, inner(member(value, name, 0), name)]),
    );
  const item = `"silt item ${depth}"`;
  const each = (items: string, name: string): string =>
    `list_transform(${items}, lambda ${item}: ${inner(item, name)})`;
  return to.type === 'array'
    ? each(value, 'element')
    : `map(${each(`map_keys(${value})`, 'key')}, ${each(`map_values(${value})`, 'value')})`;
}
