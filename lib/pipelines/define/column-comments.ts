// The comments on a derived table's columns. Its query gives the columns, so its statement lists only these.
import { childFields, withFieldAt, withPart } from '../../protocol/schema/field-paths.ts';
import {
  type DataType,
  findField,
  mapFields,
  struct,
  type StructType,
} from '../../protocol/schema/schema.ts';

export interface ColumnComment {
  path: string[];
  comment: string;
}

export function commentsIn(type: DataType, above: string[] = []): ColumnComment[] {
  return childFields(type).flatMap(({ name, type: inner, metadata: { comment } }) => {
    const path = [...above, name];
    return [...(typeof comment === 'string' ? [{ path, comment }] : []), ...commentsIn(inner, path)];
  });
}

/** Throws where a comment names no column. */
export function withComments(schema: StructType, comments: readonly ColumnComment[] = []): StructType {
  return comments.reduce(
    (whole, { path, comment }) =>
      withFieldAt(whole, path, (column) => ({ ...column, metadata: { ...column.metadata, comment } })),
    schema,
  );
}

/** Each column and field with the comment that it has in `old`. */
export function withCommentsOf<T extends DataType>(type: T, old: DataType): T {
  return childFields(type).reduce<DataType>((whole, part) => {
    const earlier = findField(struct(childFields(old)), part.name);
    if (!earlier) return whole;
    const { comment } = earlier.metadata;
    const metadata = { ...part.metadata, ...(comment !== undefined && { comment }) };
    return withPart(whole, part.name, { ...part, type: withCommentsOf(part.type, earlier.type), metadata });
  }, type) as T;
}

export function withoutComments(schema: StructType): StructType {
  return mapFields(schema, ({ metadata: { comment: _, ...metadata }, ...field }) => ({
    ...field,
    metadata,
  })) as StructType;
}
