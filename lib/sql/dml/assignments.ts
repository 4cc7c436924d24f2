// Works out which column each value of a SET or INSERT goes to, and the columns that schema evolution adds.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import { storedField } from '../../ingest/schema/field-marks.ts';
import { dataFields, isLineage } from '../../ingest/place/lineage.ts';
import { findPath, structField } from '../../protocol/schema/field-paths.ts';
import {
  type DataType,
  findField,
  IDENTITY_STEP,
  sameName,
  struct,
  type StructField,
  type StructType,
} from '../../protocol/schema/schema.ts';
import type { Token } from '../../query/parse/tokens.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import type { RowClause, SetItem } from '../parse/rows.ts';

export interface AssignmentScope {
  name: string;
  alias: string;
  source?: { alias: string; schema: StructType; evolves: boolean };
}

/** This is a value that is not yet typed. */
export interface Assigned {
  path: string[];
  sql?: string;
}

function mismatch(message: string): SiltError {
  return new SiltError('column_mismatch', message);
}

/** Adds to `type` the fields that only `other` has, at every depth. */
function withFieldsOf(type: DataType, other: DataType): DataType {
  if (typeof type === 'string' || typeof other === 'string') return type;
  if (type.type === 'array' && other.type === 'array')
    return { ...type, elementType: withFieldsOf(type.elementType, other.elementType) };
  if (type.type === 'map' && other.type === 'map')
    return { ...type, valueType: withFieldsOf(type.valueType, other.valueType) };
  if (type.type !== 'struct' || other.type !== 'struct') return type;
  return struct([
    ...type.fields.map((own) => ({
      ...own,
      type: withFieldsOf(own.type, findField(other, own.name)?.type ?? 'void'),
    })),
    ...other.fields.filter(({ name }) => !findField(type, name)).map(storedField),
  ]);
}

/** Keeps just the part of a struct that lies at `path`. */
function partAt(type: DataType, path: string[]): DataType | undefined {
  const fields = fieldsAt(type, path);
  return fields?.reduceRight(
    (inner: DataType, field) => struct([{ ...field, type: inner }]),
    fields.at(-1)?.type ?? type,
  );
}

/** An assignment can reach into structs only. */
export function fieldsAt(type: DataType, path: string[]): StructField[] | undefined {
  return findPath(type, path, structField);
}

function unqualified(path: string[], { alias }: AssignmentScope, schema: StructType): string[] {
  return path.length > 1 &&
    sameName(path[0] ?? '', alias) &&
    (fieldsAt(schema, path.slice(1)) ?? !fieldsAt(schema, path))
    ? path.slice(1)
    : path;
}

/** As in Spark, a column is added where the source has it and a clause assigns it. */
export function evolved(
  schema: StructType,
  clauses: readonly RowClause[],
  scope: AssignmentScope,
): StructType {
  const { source } = scope;
  if (!source?.evolves) return schema;
  const paths = clauses.flatMap(({ set = [] }) =>
    Array.isArray(set)
      ? set.map(({ path }) => unqualified(path, scope, schema)).filter((path) => path.length > 0)
      : source.schema.fields
          .filter(({ name }) => !set.allBut.some((left) => sameName(left, name)))
          .map(({ name }) => [name]),
  );
  return paths.reduce<DataType>(
    (type, path) => withFieldsOf(type, partAt(source.schema, path) ?? 'void'),
    schema,
  ) as StructType;
}

function everyColumn(
  schema: StructType,
  allBut: string[],
  { name: table, source }: AssignmentScope,
): Assigned[] {
  const { alias, schema: given, evolves } = present(source);
  const unknown = allBut.find((name) => !findField(schema, name) && !findField(given, name));
  if (unknown !== undefined)
    throw mismatch(`EXCEPT names ${shown(unknown)}, which is no column of ${table} or of the source.`);
  return schema.fields.flatMap((column) => {
    if (allBut.some((name) => sameName(name, column.name))) return [];
    const found = findField(given, column.name);
    if (found) return [{ path: [column.name], sql: `${identifier(alias)}.${identifier(found.name)}` }];
    if (evolves || isFilled(column) || isLineage(column)) return [];
    throw mismatch(
      `The source has no column ${shown(column.name)} for the * to take. Add it, or leave it out with * EXCEPT (${column.name}).`,
    );
  });
}

function listed(
  schema: StructType,
  items: SetItem[],
  scope: AssignmentScope,
  sqlOf: (tokens: Token[]) => string,
): Assigned[] {
  const isByPosition = items[0]?.path.length === 0;
  const inOrder = items.length === schema.fields.length ? schema.fields : dataFields(schema.fields);
  if (isByPosition && items.length !== inOrder.length)
    throw mismatch(
      `INSERT gives ${items.length} values for the ${inOrder.length} columns of ${scope.name}. List the columns before VALUES.`,
    );
  return items.map(({ path, value }, index) => {
    const fields = isByPosition
      ? inOrder.slice(index, index + 1)
      : fieldsAt(schema, unqualified(path, scope, schema));
    if (fields) return { path: fields.map(({ name }) => name), sql: value && sqlOf(value) };
    const remedy =
      scope.source && !scope.source.evolves ? ' MERGE WITH SCHEMA EVOLUTION adds those of the source.' : '';
    throw mismatch(
      `${scope.name} has no column ${shown(path.join('.'))}. Its columns are ${schema.fields.map(({ name }) => name).join(', ')}.${remedy}`,
    );
  });
}

export function assignedBy(
  { kind, set = [] }: RowClause,
  schema: StructType,
  scope: AssignmentScope,
  sqlOf: (tokens: Token[]) => string,
): Assigned[] {
  const all = Array.isArray(set) ? listed(schema, set, scope, sqlOf) : everyColumn(schema, set.allBut, scope);
  for (const [index, { path }] of all.entries()) {
    if (all.some((other, at) => at !== index && other.path.every((name, depth) => name === path[depth])))
      throw mismatch(`The column ${shown(path.join('.'))} is given twice.`);
    if (kind !== 'notMatched' && IDENTITY_STEP in present(findField(schema, path[0] ?? '')).metadata)
      throw new SiltError(
        'constraint_violated',
        `The column ${path[0]} is an identity, and cannot be updated. Leave it out.`,
      );
  }
  return all;
}
