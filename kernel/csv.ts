// Reads rows of RFC 4180 text. Functions return where they stopped, or 0 where the text must be left to DuckDB.
import { areEqual, byteAt, copyBytes, CR, lanesOf, LF, QUOTE, SPACE } from './bytes';
import {
  after,
  columnAt,
  isPastLast,
  keepValue,
  Kind,
  storeString,
  storeUnescaped,
  unescaped,
} from './columns';
import { readValue } from './values';

/** Its three bytes of UTF-8, as they load. */
const BYTE_ORDER_MARK: u32 = 0xbfbbef;

function endsCell(byte: u32, separator: u32): bool {
  return byte === separator || byte === LF || byte === CR;
}

function afterLineEnd(at: usize): usize {
  const last = at + usize(byteAt(at) === CR);
  return byteAt(last) === LF ? last + 1 : 0;
}

/** It also stops at a quote, which ends no cell and so fails the row. */
function readBareText(start: usize, slot: usize, separator: u32): usize {
  let at = start;
  let stops: i32;
  do {
    const block = v128.load(at);
    const lineEnds = v128.or(lanesOf(block, LF), lanesOf(block, CR));
    stops = i8x16.bitmask(v128.or(lineEnds, v128.or(lanesOf(block, separator), lanesOf(block, QUOTE))));
    at += ctz(stops | 0x10000);
  } while (stops === 0);
  storeString(slot, start, at);
  return at;
}

function nextQuote(at: usize, end: usize): usize {
  for (; at < end; at += 16) {
    const quotes = i8x16.bitmask(lanesOf(v128.load(at), QUOTE));
    if (quotes !== 0) return at + ctz(quotes);
  }
  return end;
}

/** `start` is after the opening quote. */
function readQuotedText(start: usize, end: usize, slot: usize): usize {
  let quote = nextQuote(start, end);
  if (quote >= end) return 0;
  if (byteAt(quote + 1) !== QUOTE) {
    storeString(slot, start, quote);
    return quote + 1;
  }
  let out = unescaped;
  do {
    out = copyBytes(out, start, quote + 1 - start);
    start = quote + 2;
    quote = nextQuote(start, end);
    if (quote >= end) return 0;
  } while (byteAt(quote + 1) === QUOTE);
  storeUnescaped(slot, copyBytes(out, start, quote - start));
  return quote + 1;
}

/** A column that meets a value which is not plain becomes raw. The host sees that, and has the chunk read again. */
export function readCsvRow(at: usize, end: usize, row: u32, separator: u32): usize {
  let column = columnAt(0);
  while (true) {
    const first = byteAt(at);
    if (endsCell(first, separator)) {
      // An empty cell is null.
    } else if (column.kind <= Kind.String) {
      const slot = column.valuesEnd;
      at = first === QUOTE ? readQuotedText(at + 1, end, slot) : readBareText(at, slot, separator);
      if (at === 0) return 0;
      keepValue(column, row);
    } else {
      const quotes = usize(first === QUOTE);
      const isBlank = quotes !== 0 && byteAt(at + 1) === QUOTE && column.kind !== Kind.Empty;
      const stop = isBlank ? at + 1 : readValue(column, at + quotes);
      if (
        stop === 0 ||
        (quotes !== 0 && byteAt(stop) !== QUOTE) ||
        !endsCell(byteAt(stop + quotes), separator)
      ) {
        column.kind = Kind.Raw;
        continue;
      }
      if (!isBlank) keepValue(column, row);
      at = stop + quotes;
    }
    column = after(column);
    if (isPastLast(column)) return afterLineEnd(at);
    if (byteAt(at++) !== separator) return 0;
  }
}

export function skipHeader(at: usize, end: usize, separator: u32): usize {
  let column = columnAt(0);
  while (true) {
    const slot = column.valuesEnd;
    at = byteAt(at) === QUOTE ? readQuotedText(at + 1, end, slot) : readBareText(at, slot, separator);
    if (at === 0) return 0;
    column = after(column);
    if (isPastLast(column)) return afterLineEnd(at);
    if (byteAt(at++) !== separator) return 0;
  }
}

/** Whether the line starts with a byte order mark, or has the header's first name in its place. */
function startsAsHeader(at: usize, separator: u32): bool {
  if ((load<u32>(at + usize(byteAt(at) === QUOTE)) & 0xffffff) === BYTE_ORDER_MARK) return true;
  let column = columnAt(0);
  while (column.nameLength === 0) {
    while (byteAt(at) === QUOTE || byteAt(at) === SPACE) at++;
    column = after(column);
    if (isPastLast(column) || byteAt(at++) !== separator) return false;
  }
  at += usize(byteAt(at) === QUOTE);
  if (byteAt(at) !== byteAt(column.name) || !areEqual(at, column.name, column.nameLength)) return false;
  const next = byteAt(at + column.nameLength);
  return next === separator || next === QUOTE || (column !== columnAt(0) && endsCell(next, separator));
}

/** Whether the line has more than spaces, quotes and separators, and does not start as the header does. */
export function isDataRow(start: usize, separator: u32): bool {
  if (startsAsHeader(start, separator)) return false;
  for (let at = start, isQuoted = false; byteAt(at) !== LF; at++) {
    const byte = byteAt(at);
    if (byte === QUOTE) isQuoted = !isQuoted;
    else if (byte > SPACE && (isQuoted || byte !== separator)) return true;
  }
  return false;
}

/** Passes an empty line, or a row of bare empty cells. Neither is a row of the table. */
export function skipEmptyRow(at: usize, separator: u32): usize {
  if (byteAt(at) === separator)
    for (let column = columnAt(1); !isPastLast(column); column = after(column))
      if (byteAt(at++) !== separator) return 0;
  return afterLineEnd(at);
}
