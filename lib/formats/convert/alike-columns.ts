// DuckDB takes far longer to plan an expression for each of 2,000 columns than to run it on a small file.
// So where there are many, the columns that are converted alike go through one expression, as a list.
import { groupBy } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import { inColumn } from './misfit.ts';
import type { Place } from './reading.ts';

/** Up to this many columns, each has its own expression, which is quicker for each row. */
export const FEW_COLUMNS = 200;

const [CELL, POSITION, NAMES] = ['alike_cell', 'alike_position', 'alike_names'];

export interface CellConversion {
  name: string;
  /** SQL for the cell. */
  cell: string;
  convert(cell: string, place: Pick<Place, 'path' | 'row'>): string;
}

/** `lists` are columns to add to the rows, and `values` has SQL over those for each conversion that they cover. */
export function convertAlike(
  conversions: readonly CellConversion[],
  row: string,
): { lists: string[]; values: Map<CellConversion, string> } {
  const body = (conversion: CellConversion, names: string): string =>
    conversion.convert(CELL, { path: [''], row: inColumn(row, `${names}[${POSITION}]`) });
  const [lists, values] = [[] as string[], new Map<CellConversion, string>()];
  for (const [sql, alike] of groupBy(conversions, (conversion) => body(conversion, NAMES))) {
    const [first, second] = alike;
    if (!first || !second || sql === CELL) continue;
    const list = `alike_${lists.length}`;
    const cells = alike.map(({ cell }) => cell).join(', ');
    // One constant is planned at once, where a list of them is not.
    const names = `from_json(${literal(JSON.stringify(alike.map(({ name }) => JSON.stringify(name))))}, '["VARCHAR"]')`;
    lists.push(`list_transform([${cells}], lambda ${CELL}, ${POSITION}: ${body(first, names)}) AS ${list}`);
    for (const [index, conversion] of alike.entries()) values.set(conversion, `${list}[${index + 1}]`);
  }
  return { lists, values };
}
