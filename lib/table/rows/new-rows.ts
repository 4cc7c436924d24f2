// The rows that an UPDATE or INSERT clause makes.
import { identifier } from '../../base/quote.ts';
import { convertTyped } from '../../formats/convert/convert-typed.ts';
import { PLAIN_READING } from '../../formats/convert/reading.ts';
import type { Definition } from '../../protocol/features.ts';
import {
  type DataType,
  GENERATION,
  isStruct,
  type StructField,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { member, sqlOf } from '../../values/sql-types.ts';
import type { InputRows } from '../write/filled-columns.ts';
import { checkedRows, ROW_NUMBER } from '../write/rules.ts';
import type { Assignment, RowEdit } from './edit.ts';
import { numberedColumns } from './partial-edit.ts';

/** A column's value, or a field's, from the assignments at or below `path`. */
function assigned(old: string, type: DataType, path: string[], set: readonly Assignment[]): string {
  const own = set.filter((assignment) => path.every((name, depth) => assignment.path[depth] === name));
  const whole = own.find((assignment) => assignment.path.length === path.length);
  if (whole?.value)
    return convertTyped(whole.value.sql, whole.value.type, type, {
      path,
      reading: PLAIN_READING,
      row: 'NULL',
    });
  if (whole) return `NULL::${sqlOf(type)}`;
  if (own.length === 0 || !isStruct(type)) return old;
  // As in Spark, to set a field of a null struct makes a struct.
  const members = type.fields.map(
    ({ name, type: inner }, index) =>
      `${identifier(name)} := ${assigned(member(old, name, index), inner, [...path, name], set)}`,
  );
  return `struct_pack(${members.join(', ')})`;
}

function isSet(name: string, set: readonly Assignment[]): boolean {
  return set.some(({ path }) => path[0] === name);
}

/** The columns whose old values an update keeps, in whole or in part. */
export function unassignedColumns({ fields }: StructType, set: readonly Assignment[]): string[] {
  return fields
    .map(({ name }) => name)
    .filter((name) => !set.some(({ path }) => path.length === 1 && path[0] === name));
}

/** An input for `checkedRows`. `from` is the rest of a query, in which an update has its old row under the edit's alias. */
export function clauseRows(
  { definition: { schema }, alias, source }: RowEdit,
  set: readonly Assignment[],
  from: string,
  isUpdate: boolean,
): InputRows {
  const kept = isUpdate ? unassignedColumns(schema, set) : [];
  // Each value is worked out once, though its conversion may name it often.
  const given = [
    ...set.map(({ value }, index) => `(${value?.sql ?? 'NULL'}) AS v${index}`),
    ...schema.fields.map(
      ({ name, type }, index) =>
        `${kept.includes(name) ? `${identifier(alias)}.${identifier(name)}` : `NULL::${sqlOf(type)}`} AS old${index}`,
    ),
  ];
  const named = set.map(({ path, value }, index) => ({
    path,
    value: value && { ...value, sql: `v${index}` },
  }));
  const values = schema.fields.map(
    ({ name, type }, index) =>
      `(${assigned(`old${index}`, type, [name], named)})::${sqlOf(type)} AS c${index}`,
  );
  const isOmitted = ({ name, metadata }: StructField): boolean =>
    set.some(({ path, value }) => !value && path.length === 1 && path[0] === name) ||
    (!isSet(name, set) && (!isUpdate || GENERATION in metadata));
  return {
    sql: `SELECT ${values.join(', ')}, NULL AS ${ROW_NUMBER} FROM (SELECT ${given.join(', ')} ${from})`,
    omitted: schema.fields.filter(isOmitted).map(({ name }) => name),
    hasIdentities: isUpdate || source?.isStaged,
  };
}

/** The same, filled and checked, with just the table's columns. */
export function soundRows(definition: Definition, input: InputRows): string {
  return `SELECT ${numberedColumns(definition.schema)} FROM (${checkedRows(definition, input)})`;
}
