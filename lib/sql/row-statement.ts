// DELETE, UPDATE and MERGE as they are written, and the parts that they share.
import { present } from '../base/collections.ts';
import { tableName, type TableName } from '../catalog/names.ts';
import { is, nameOf, type Token } from '../query/tokens.ts';
import type { Cursor } from './cursor.ts';

export interface SetItem {
  /** As written: it may start with the table's alias. */
  path: string[];
  /** Absent for DEFAULT. */
  value?: Token[];
}

export interface RowClause {
  kind: 'matched' | 'notMatched' | 'bySource';
  condition?: Token[];
  /** Absent where the row is deleted. A list with no paths fills the columns in order. */
  set?: SetItem[] | { allBut: string[] };
}

export interface RowStatement {
  operation: string;
  name: TableName;
  alias: string;
  merge?: { query: Token[]; alias: string; on: Token[]; evolves: boolean };
  clauses: RowClause[];
}

function parseAlias(cursor: Cursor, ...followers: string[]): string | undefined {
  const isThere =
    cursor.take('AS') || (nameOf(cursor.peek()) !== undefined && !is(cursor.peek(), ...followers));
  return isThere ? cursor.name('an alias') : undefined;
}

export function parseTarget(cursor: Cursor, ...followers: string[]): Pick<RowStatement, 'name' | 'alias'> {
  const parts = cursor.dottedName('a table name');
  return { name: tableName(parts), alias: parseAlias(cursor, ...followers) ?? present(parts.at(-1)) };
}

export function parseValue(cursor: Cursor, ...ends: string[]): Token[] | undefined {
  const tokens = cursor.until('a value', ',', ...ends);
  return tokens.length === 1 && is(tokens[0], 'DEFAULT') ? undefined : cursor.asExpression(tokens);
}

export function parseSet(cursor: Cursor, ...ends: string[]): SetItem[] {
  const items: SetItem[] = [];
  do {
    const path = cursor.dottedName('a column name');
    cursor.expect('=');
    items.push({ path, value: parseValue(cursor, ...ends) });
  } while (cursor.take(','));
  return items;
}
