import type { TableName } from '../catalog/names.ts';
import type { Configuration } from '../protocol/actions.ts';
import type { StructField } from '../protocol/schema.ts';
import type { Token } from '../query/tokens.ts';
import type { WriteMode } from '../table/append.ts';

export interface CreateTable {
  kind: 'create';
  name: TableName;
  ifNotExists: boolean;
  fields?: StructField[];
  /** Spark lets PARTITIONED BY name a column, or define one. */
  partitions: (string | StructField)[];
  configuration: Configuration;
  description?: string;
  location?: string;
  query?: Token[];
}

export interface Insert {
  kind: 'insert';
  name: TableName;
  mode: WriteMode;
  columns?: string[] | 'byName';
  query: Token[];
}

export type ReadStatement =
  | { kind: 'query'; query: Token[] }
  | { kind: 'showTables'; schema?: string }
  | { kind: 'showProperties' | 'describe' | 'describeDetail'; name: TableName }
  | { kind: 'describeHistory'; name: TableName; limit?: number };

export type WriteStatement =
  | CreateTable
  | Insert
  | { kind: 'alterProperties'; name: TableName; set: Configuration; unset: string[] }
  | { kind: 'drop'; name: TableName; ifExists: boolean }
  | { kind: 'undrop'; name: TableName };

export type Statement = ReadStatement | WriteStatement;

export function isWrite(statement: Statement): statement is WriteStatement {
  return ['create', 'insert', 'alterProperties', 'drop', 'undrop'].includes(statement.kind);
}
