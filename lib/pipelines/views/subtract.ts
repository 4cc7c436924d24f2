// Takes the partial aggregates of the rows that went out of a view's own.
import { byPosition, type Column, type Relation, typeSql } from '../../engine/types.ts';
import type { Split } from '../../query/split/partials.ts';
import { unionOf } from '../../table/rows/partial-edit.ts';

/** The types in which a sum loses nothing. A count is a BIGINT, which no sum is. */
const EXACT = /^(BIGINT|HUGEINT|DECIMAL.*)$/;
export const IS_INEXACT = '"silt is inexact"';

/**
 * One row for each group, from `parts` less the partials in `taken`, with a further column IS_INEXACT.
 * Where that is true, the group's values cannot be had by subtraction, and those given mean nothing.
 */
export function subtracted(
  split: Split,
  columns: readonly Column[],
  parts: string[],
  taken: string[],
): Relation {
  const { combiners, rowCount } = split;
  const doubts = rowCount === undefined ? ['bool_or(isTaken)'] : [];
  const values = columns.map(({ type }, index) => {
    const [name, combiner, sqlType] = [`signed.c${index}`, combiners[index], typeSql(type)];
    if (!combiner) return name;
    const [kept, gone] = [
      `${combiner}(${name}) FILTER (NOT isTaken)`,
      `${combiner}(${name}) FILTER (isTaken)`,
    ];
    const isExact = combiner === 'sum' && EXACT.test(sqlType);
    if (combiner !== 'sum') doubts.push(`${gone} ${combiner === 'min' ? '<=' : '>='} ${kept}`);
    else if (!isExact) doubts.push(`${gone} IS NOT NULL`);
    // A sum that comes to zero may be of no values at all, and so null.
    else if (sqlType !== 'BIGINT') doubts.push(`${gone} = ${kept}`);
    return `(${isExact ? `${kept} - coalesce(${gone}, 0)` : kept})::${sqlType} AS c${index}`;
  });
  const signed = (queries: string[], isTaken: boolean): string =>
    `SELECT *, ${isTaken} AS isTaken FROM ${byPosition({ sql: unionOf(queries), columns: [...columns] })}`;
  const rows = `SELECT ${values.join(', ')}, (${['false', ...doubts].join(' OR ')}) IS TRUE AS ${IS_INEXACT}
    FROM (${signed(parts, false)} UNION ALL ${signed(taken, true)}) AS signed GROUP BY ALL`;
  return {
    sql: rowCount === undefined ? rows : `FROM (${rows}) WHERE c${rowCount} <> 0`,
    columns: columns.map(({ type }, index) => ({ name: `c${index}`, type })),
  };
}
