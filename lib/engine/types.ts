// Describes queries and their column types, so that other layers need not import DuckDB.
import { type DuckDBType, DuckDBTypeId } from '@duckdb/node-api';
import { identifier } from '../base/quote.ts';

/** Finds, in SQL, the functions that give another answer each time. */
export const VOLATILE = /random|uuid/i;

export interface Column {
  name: string;
  type: SqlType;
}

/** A DuckDB type as a tree. A scalar's `name` is spelled as DuckDB prints it. */
export type SqlType =
  | { kind: 'scalar'; name: string }
  | { kind: 'struct'; fields: Column[] }
  | { kind: 'list'; element: SqlType }
  | { kind: 'map'; key: SqlType; value: SqlType };

/** A query and its result columns, valid in the session that made it. Names may repeat. */
export interface Relation {
  sql: string;
  columns: Column[];
}

export function scalar(name: string): SqlType {
  return { kind: 'scalar', name };
}

export function typeSql(type: SqlType): string {
  if (type.kind === 'scalar') return type.name;
  if (type.kind === 'list') return `${typeSql(type.element)}[]`;
  if (type.kind === 'map') return `MAP(${typeSql(type.key)}, ${typeSql(type.value)})`;
  return `STRUCT(${type.fields.map(({ name, type: child }) => `${identifier(name)} ${typeSql(child)}`).join(', ')})`;
}

/** A FROM item in which the relation's columns are `c0`, `c1`… whatever their names. */
export function byPosition({ sql, columns }: Relation): string {
  return `(${sql}\n) AS numbered(${columns.map((_, index) => `c${index}`).join(', ')})`;
}

export function fromDuckDBType(type: DuckDBType): SqlType {
  if (type.typeId === DuckDBTypeId.LIST || type.typeId === DuckDBTypeId.ARRAY) {
    return { kind: 'list', element: fromDuckDBType(type.valueType) };
  }
  if (type.typeId === DuckDBTypeId.MAP) {
    return { kind: 'map', key: fromDuckDBType(type.keyType), value: fromDuckDBType(type.valueType) };
  }
  if (type.typeId === DuckDBTypeId.STRUCT) {
    const fields = type.entryTypes.map((child, index) => ({
      name: type.entryNames[index] ?? '',
      type: fromDuckDBType(child),
    }));
    return { kind: 'struct', fields };
  }
  if (type.typeId === DuckDBTypeId.SQLNULL) return scalar('NULL');
  return scalar(type.alias === 'JSON' ? 'JSON' : type.toString());
}
