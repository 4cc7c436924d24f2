// Checks a data file's footer against the schema. Delta's readers go by names and convert types freely. Iceberg's
// go by the file's field ids if it has any, and give nulls or wrong values where those or the types differ.
import { parquetSchema, type SchemaElement, type SchemaTree } from 'hyparquet';
import { present } from '../../../base/collections.ts';
import type { MappedField, NameMapping } from './name-mapping.ts';
import { promotes } from './values.ts';

/** What a file holds, by Iceberg's name for it. Both kinds of timestamp are stored alike. */
function storedKind({
  type,
  converted_type: converted,
  logical_type: logical,
  ...element
}: SchemaElement): string {
  const annotation = logical?.type ?? converted ?? '';
  if (annotation === 'LIST') return 'list';
  if (annotation.startsWith('MAP')) return 'map';
  if (type === undefined) return 'struct';
  if (annotation === 'DECIMAL') {
    const { precision, scale = 0 } = logical?.type === 'DECIMAL' ? logical : element;
    return `decimal(${precision}, ${scale})`;
  }
  if (logical?.type === 'TIMESTAMP' && logical.unit === 'NANOS') return 'nanoseconds';
  if (type === 'INT96' || annotation.startsWith('TIMESTAMP')) return 'timestamp';
  if (annotation === 'DATE') return 'date';
  if (converted === 'UINT_32' || converted === 'UINT_64') return 'unsigned';
  return { INT32: 'int', INT64: 'long', BYTE_ARRAY: 'binary' }[type as string] ?? type.toLowerCase();
}

const STORED_AS: Record<string, string | undefined> = { timestamptz: 'timestamp', string: 'binary' };

/** A node's children under the names that a name mapping uses. Undefined for the lists of early Parquet. */
function partsOf({ children }: SchemaTree, kind: string): [string, SchemaTree][] | undefined {
  if (kind !== 'list' && kind !== 'map') return children.map((child) => [child.element.name, child]);
  const names = kind === 'list' ? ['element'] : ['key', 'value'];
  const { element, children: parts } = present(children[0]);
  if (parts.length !== names.length || element.name === 'array' || element.name.endsWith('_tuple'))
    return undefined;
  return parts.map((part, index) => [present(names[index]), part]);
}

interface Expected {
  /** See `kindsById`. */
  kinds: Map<number, string>;
  mapping: NameMapping;
  isById: boolean;
}

/**
 * Says what is wrong with a file of this schema, if anything is. Columns that only the file has, such as dropped
 * ones, are added to the mapping, since pyiceberg fails on a name that it does not find there.
 */
export function footerFault(
  schema: SchemaElement[],
  { kinds, mapping, isById }: Expected,
): string | undefined {
  const hasIds = schema.slice(1).some(({ field_id: id }) => id !== undefined);
  const faultIn = (node: SchemaTree, parent: MappedField): string | undefined => {
    const parts = partsOf(node, storedKind(node.element));
    if (!parts) return 'holds a list in an early form of Parquet';
    for (const [name, child] of parts) {
      const { field_id: id } = child.element;
      const sameId = isById ? parent.fields?.find((field) => field['field-id'] === id) : undefined;
      const field = sameId ?? mapping.child(parent, name, id, 'hidden');
      const [wanted, stored] = [kinds.get(field['field-id']), storedKind(child.element)];
      const isRead = wanted !== undefined || kinds.has(id ?? -1);
      if (hasIds && isRead && id !== field['field-id']) return 'lacks some field ids, or has wrong ones';
      if (wanted !== undefined && !promotes(stored, STORED_AS[wanted] ?? wanted))
        return `holds ${stored} values for a column of the type ${wanted}`;
      const fault = child.children.length > 0 ? faultIn(child, field) : undefined;
      if (fault) return fault;
    }
    return undefined;
  };
  return faultIn(parquetSchema({ schema }), mapping.root);
}
