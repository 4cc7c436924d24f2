import { inserted, is, skipGroup, splitAtCommas, type Token } from '../query/tokens.ts';

/**
 * DuckDB gives all of a column's cells in VALUES one type, which rounds some and refuses others.
 * As text, each cell reaches the table's own conversion as it was written.
 */
export function cellsAsText(query: Token[], isWanted: (column: number, count: number) => boolean): Token[] {
  const rows = is(query[0], 'VALUES') ? splitAtCommas(query.slice(1)) : [];
  if (rows.length < 2 || !rows.every((row) => is(row[0], '(') && skipGroup(row, 0) === row.length))
    return query;
  const joined = (items: Token[][]): Token[] =>
    items.flatMap((item, index) => (index > 0 ? [inserted(',', 'symbol'), ...item] : item));
  const bracketed = (tokens: Token[]): Token[] => [
    inserted('(', 'symbol'),
    ...tokens,
    inserted(')', 'symbol'),
  ];
  const rewritten = rows.map((row) => {
    const cells = splitAtCommas(row.slice(1, -1));
    const isText = (cell: Token[]): boolean => cell.length === 1 && cell[0]?.text.startsWith("'") === true;
    return bracketed(
      joined(
        cells.map((cell, column) =>
          isWanted(column, cells.length) && !isText(cell)
            ? [...bracketed(cell), inserted('::VARCHAR')]
            : cell,
        ),
      ),
    );
  });
  return [inserted('VALUES', 'word'), ...joined(rewritten)];
}
