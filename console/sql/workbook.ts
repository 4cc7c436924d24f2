// A worker that turns a result into an xlsx file. A column is numbers or dates only if a spreadsheet would change none of it.
import writeXlsxFile, { type CellObject } from 'write-excel-file/universal';
import type { ResultColumn } from '../../lib/formats/output/result.ts';
import { type Cell, cellsOf, isNumeric, isTime, type Result, timeOf } from '../api/result.ts';

const CELL_CHARACTERS = 32_767;
const EXACT_DIGITS = 15;
/** Excel counts a 29 February 1900, and keeps no microseconds. */
const PLAIN_TIME = /^(19(?!00)\d\d|[2-9]\d{3})-\d\d-\d\d(T\d\d:\d\d:\d\dZ?)?$/;
/** What XML cannot hold or would change, and what would be read as the escape for that. */
const UNSAFE = /[^\P{Cc}\t\n]|[\uFFFD\p{Noncharacter_Code_Point}]|_(?=x[\da-fA-F]{4}_)/gu;

function text(value: string): CellObject {
  if (value.length > CELL_CHARACTERS)
    throw new Error(
      'A value is longer than the 32,767 characters that a cell holds. Download Parquet or CSV.',
    );
  const escaped = value.replace(UNSAFE, (found) =>
    found.replace(/[^]/g, (unit) => `_x${unit.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}_`),
  );
  return { value: escaped, type: String, format: '@' };
}

function writerFor(column: ResultColumn, values: string[]): (value: string) => CellObject {
  if (column.type === 'boolean') return (value) => ({ value: value === 'true', type: Boolean });
  if (isTime(column) && values.every((value) => PLAIN_TIME.test(value))) {
    const format = column.type === 'date' ? 'yyyy-mm-dd' : 'yyyy-mm-dd hh:mm:ss';
    return (value) => ({ value: timeOf(value), type: Date, format });
  }
  if (/^(float|double)$/.test(column.type))
    return (value) => (Number.isFinite(Number(value)) ? { value: Number(value), type: Number } : text(value));
  const isExact = (value: string): boolean =>
    value.replace(/\.(\d*?)0*$/, '$1').replace(/^-?0*/, '').length <= EXACT_DIGITS;
  if (!isNumeric(column) || !values.every(isExact)) return text;
  const scale = Math.min(Number(/,\s*(\d+)\)/.exec(column.type)?.[1] ?? 0), 30);
  return (value) => ({ value: Number(value), type: Number, format: (0).toFixed(scale) });
}

async function workbookOf(result: Result): Promise<Blob> {
  const rows: Cell[][] = result.lines.map((_, index) => cellsOf(result, index));
  const writers = result.columns.map((column, index) =>
    writerFor(
      column,
      rows.flatMap((cells) => cells[index] ?? []),
    ),
  );
  const columns = result.columns.map(({ name }, index) => ({
    width:
      2 +
      Math.min(
        50,
        Math.max(10, name.length, ...rows.slice(0, 500).map((cells) => cells[index]?.length ?? 0)),
      ),
  }));
  const sheet = [
    result.columns.map(({ name }): CellObject => ({ ...text(name), fontWeight: 'bold' })),
    ...rows.map((cells) => cells.map((cell, index) => (cell === null ? null : writers[index]?.(cell)))),
  ];
  return writeXlsxFile(sheet, { sheet: 'Result', columns, stickyRowsCount: 1 }).toBlob();
}

addEventListener('message', ({ data }: MessageEvent<Result>) => {
  workbookOf(data).then(
    (blob) => postMessage(blob),
    (error: unknown) => postMessage(error),
  );
});
