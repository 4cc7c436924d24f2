// RFC 4180 as DuckDB reads it: one space may stand before an opening quote, and spaces after a closing one.
import { CR, LF, QUOTE, type Splitter } from '../text/records.ts';

const SPACE = 32;

export interface CsvRow {
  /** The offset at which each cell ends. */
  ends: number[];
  fault?: string;
}

/** Scans one row, and stops at its line end or at the end of `bytes`. */
export function scanRow(bytes: Buffer, start: number, separator: number): CsvRow {
  const row: CsvRow = { ends: [] };
  const endsCell = (at: number): boolean =>
    at >= bytes.length || bytes[at] === separator || bytes[at] === LF || bytes[at] === CR;
  for (let at = start; ; at++) {
    if (bytes[at] === SPACE && bytes[at + 1] === QUOTE) at++;
    if (bytes[at] === QUOTE) {
      do at = bytes.indexOf(QUOTE, at + 1) + 1;
      while (at > 0 && bytes[at] === QUOTE);
      if (at === 0) return { ends: [...row.ends, bytes.length], fault: 'a quote that is never closed' };
      while (bytes[at] === SPACE) at++;
      if (!endsCell(at)) row.fault = 'text after a closing quote';
    }
    while (!endsCell(at)) at++;
    row.ends.push(at);
    if (bytes[at] !== separator) return row;
  }
}

export function csvSplitter(separator: number): Splitter {
  return (bytes, start, isLast) => {
    const end = scanRow(bytes, start, separator).ends.at(-1) ?? start;
    if (!isLast && end + 1 >= bytes.length) return undefined;
    return { end, next: end + (bytes[end] === CR && bytes[end + 1] === LF ? 2 : 1) };
  };
}

/** A row's cells as trimmed text. */
export function cellsOf(bytes: Buffer, separator: number): string[] {
  const { ends } = scanRow(bytes, 0, separator);
  return ends.map((end, index) => {
    const text = bytes.toString('utf8', (ends[index - 1] ?? -1) + 1, end).trim();
    return (/^"(.*)"$/s.exec(text)?.[1]?.replaceAll('""', '"') ?? text).trim();
  });
}

export function isBlankRow(bytes: Buffer, separator: number): boolean {
  return (
    bytes.every((byte) => byte === separator || byte === QUOTE || byte <= SPACE) &&
    cellsOf(bytes, separator).every((cell) => cell === '')
  );
}

export function isSpacedRow(bytes: Buffer, separator: number): boolean {
  const separators = scanRow(bytes, 0, separator).ends.slice(0, -1);
  return separators.length > 0 && separators.every((at) => bytes[at + 1] === SPACE);
}
