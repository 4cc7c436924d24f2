// A result as CSV for a spreadsheet, which would run a cell that starts as a formula does.
import type { Page } from '../../client/pages.ts';
import { type Cell, cellsOf, isNumeric } from '../api/result.ts';

const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;
/** Where a comma marks decimals, spreadsheets split at semicolons. */
const NEEDS_QUOTES = /[",;\t\r\n]|^$/;
const ROWS_PER_PART = 5000;

function csvCell(value: Cell, isNumber = false): string {
  if (value === null) return '';
  if (isNumber && Number.isFinite(Number(value))) return value;
  const text = FORMULA.test(value) ? `'${value}` : value;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export async function csvOf(pages: AsyncIterable<Page> | Page[]): Promise<Blob> {
  const parts: Blob[] = [];
  let isAscii = true;
  const add = (rows: string[][]): void => {
    const text = rows.map((cells) => `${cells.join(',')}\n`).join('');
    isAscii &&= !/\P{ASCII}/u.test(text);
    // A browser can keep a Blob on its disk, which it cannot do with a string.
    parts.push(new Blob([text]));
  };
  for await (const page of pages) {
    const numeric = page.columns.map(isNumeric);
    if (parts.length === 0) add([page.columns.map(({ name }) => csvCell(name))]);
    for (let first = 0; first < page.lines.length; first += ROWS_PER_PART) {
      const lines = page.lines.slice(first, first + ROWS_PER_PART);
      add(lines.map((_, row) => cellsOf(page, first + row).map((cell, at) => csvCell(cell, numeric[at]))));
    }
  }
  // Excel takes a file for UTF-8 only if it starts with a byte order mark.
  return new Blob([isAscii ? '' : '\uFEFF', ...parts], { type: 'text/csv' });
}
