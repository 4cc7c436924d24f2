// Reads a stretch of text into the columns. The text ends in a line end.
import { byteAt, COMMA, LF } from './bytes';
import { storeString } from './columns';
import { isDataRow, readCsvRow, skipEmptyRow } from './csv';
import { allowLineEnds, readRecord, skipSpace } from './json';
import { reserve } from './memory';

/** V8 swaps in a function's optimized code only between calls, so each call reads just so much. */
const STEP_BYTES: usize = 16384;

let rows: u32 = 0;
let mostRows: u32 = 0;
let mostRowBytes: usize = 0;
/** For each row, the address and length of its text. */
export let spans: usize = 0;

export function startRows(rowLimit: u32, byteLimit: usize): void {
  rows = 0;
  spans = reserve(rowLimit * 8);
  mostRows = rowLimit;
  mostRowBytes = byteLimit;
}

export function rowCount(): u32 {
  return rows;
}

/** Returns where to go on, or 0 to decline. */
export function readCsv(at: usize, end: usize, separator: u32): usize {
  for (const stop = min(end, at + STEP_BYTES); at < stop;) {
    const start = at;
    if (!isDataRow(at, separator)) at = skipEmptyRow(at, separator);
    else {
      if (rows === mostRows) return 0;
      at = readCsvRow(at, end, rows, separator);
      storeString(spans + 8 * rows++, start, at);
    }
    if (at === 0 || at - start > mostRowBytes) return 0;
  }
  return at;
}

/** The same for JSON. A comma follows each record of an array, and a line end any other. */
export function readJson(at: usize, end: usize, isArray: bool): usize {
  allowLineEnds(isArray ? end : 0);
  for (const stop = min(end, at + STEP_BYTES); at < stop; at++) {
    const start = at;
    at = skipSpace(at);
    if (byteAt(at) !== LF) {
      at = rows < mostRows ? readRecord(at, rows) : 0;
      if (at === 0) return 0;
      at = skipSpace(at);
      if (byteAt(at) !== (isArray ? COMMA : LF)) return 0;
      storeString(spans + 8 * rows++, start, at + 1);
    }
    if (at - start > mostRowBytes) return 0;
  }
  return at;
}
