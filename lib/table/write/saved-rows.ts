// A relation on its way to another session or process, in exactly its types.
import { fileListLiteral, identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Column, type Relation, typeSql } from '../../engine/types.ts';
import { mapLeaves } from '../../values/sql-types.ts';

/** Parquet has no place for these, or for a time's offset, so they travel as text. */
const AS_TEXT = /HUGEINT|BIGNUM|INTERVAL|ENUM|BIT|TIME WITH TIME ZONE/;

export async function saveRows(session: Session, rows: Relation, path: string): Promise<void> {
  const values = rows.columns.map(
    ({ type }, index) =>
      `${mapLeaves(`c${index}`, type, (value, name) => (AS_TEXT.test(name) ? `${value}::VARCHAR` : value))} AS c${index}`,
  );
  await session.run(
    `COPY (SELECT ${values.join(', ')} FROM ${byPosition(rows)}) TO ${literal(path)} (FORMAT parquet)`,
  );
}

/** A select list that gives the columns `c0`, `c1` and so on their names and types. */
export function namedAndTyped(columns: readonly Column[]): string {
  const values = columns.map(
    ({ name, type }, index) =>
      `c${index}${typeSql(type) === 'NULL' ? '' : `::${typeSql(type)}`} AS ${identifier(name)}`,
  );
  return values.join(', ');
}

/** A query for the rows that were saved at `paths`. */
export function savedRows(columns: readonly Column[], paths: string | string[]): string {
  return `SELECT ${namedAndTyped(columns)} FROM read_parquet(${fileListLiteral([paths].flat())}, hive_partitioning = false, can_have_nan = true)`;
}
