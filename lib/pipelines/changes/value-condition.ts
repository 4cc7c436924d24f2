// Puts the values of a query into a condition as constants, by which DuckDB skips files, row groups and rows.
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { type SqlType, typeSql } from '../../engine/types.ts';

const MAX_VALUE_LENGTH = 256;
/** The types whose values come back the same from their text. */
const PRINTABLE =
  /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL.*|VARCHAR|BOOLEAN|DATE|TIMESTAMP( WITH TIME ZONE)?)$/;

export function isPrintable(type: SqlType): boolean {
  return PRINTABLE.test(typeSql(type));
}

export interface ValuesOf {
  query: string;
  /** SQL for one of the query's columns. */
  column: string;
  type: SqlType;
  /** More values than this are given as a range. */
  maxListed: number;
}

/** A condition that `tested` meets wherever it has one of the values, and perhaps elsewhere too. */
export async function valueCondition(
  session: Session,
  tested: string,
  { query, column, type, maxListed }: ValuesOf,
): Promise<string> {
  if (!isPrintable(type)) return 'true';
  const { values, range, hasNull } = await session.row<{
    values: string[] | null;
    range: string[];
    hasNull: boolean;
  }>(`
    SELECT list(DISTINCT ${column}::VARCHAR) FILTER (${column} IS NOT NULL)[:${maxListed + 1}] AS "values",
      [min(${column})::VARCHAR, max(${column})::VARCHAR] AS "range", count(${column}) < count(*) AS hasNull FROM (${query})`);
  if (values && [...values, ...range].some((value) => value.length > MAX_VALUE_LENGTH)) return 'true';
  const typed = (value: string): string => `${literal(value)}::${typeSql(type)}`;
  const among = !values
    ? 'false'
    : values.length > maxListed
      ? `${tested} BETWEEN ${range.map(typed).join(' AND ')}`
      : `${tested} IN (${values.map(typed).join(', ')})`;
  return hasNull ? `(${among} OR ${tested} IS NULL)` : among;
}
