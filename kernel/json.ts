// Reads JSON records whose keys are all known. Functions return where they stopped, or 0 where the text must be left to DuckDB.
import { areEqual, byteAt, COLON, COMMA, CR, LF, QUOTE, SPACE, TAB } from './bytes';
import { after, Column, columnAt, HAS_NULL, isPastLast, keepValue, Kind, storeString } from './columns';
import { readString, skipString } from './json-strings';
import { readValue } from './values';

const OPEN_OBJECT: u32 = 123;
const CLOSE_OBJECT: u32 = 125;
const OPEN_ARRAY: u32 = 91;
const CLOSE_ARRAY: u32 = 93;
/** The four bytes of the word. */
const NULL: u32 = 0x6c6c756e;
/** The place and length of the key that was last read. */
const KEY = memory.data(8, 8);

/** Inside an array, the end of the text. Otherwise 0, since a record may not pass its line's end. */
let lineEndsUntil: usize = 0;
/** Numbers the nested objects, so that a key which one of them has twice is noticed. */
let objects: u32 = 0;

export function allowLineEnds(until: usize): void {
  lineEndsUntil = until;
}

export function skipSpace(at: usize): usize {
  for (let byte = byteAt(at); byte <= SPACE; byte = byteAt(++at))
    if (byte !== SPACE && byte !== TAB && byte !== CR && (byte !== LF || at + 1 >= lineEndsUntil)) break;
  return at;
}

function endsValue(byte: u32): bool {
  return byte === COMMA || byte === CLOSE_OBJECT || byte === CLOSE_ARRAY || byte <= SPACE;
}

/** Only finds the value's end. SQL parses it, and fails if it is not JSON. */
function readRaw(start: usize, slot: usize): usize {
  let at = start;
  for (let depth = 0; depth > 0 || !endsValue(byteAt(at));) {
    const byte = byteAt(at++);
    if (byte === QUOTE) at = skipString(at);
    // Square brackets differ from braces in this one bit.
    else if ((byte | 32) === OPEN_OBJECT) depth++;
    else if ((byte | 32) === CLOSE_OBJECT) depth--;
    if (at === 0 || depth < 0 || (byte === LF && at >= lineEndsUntil)) return 0;
    if (depth === 0 && (byte === QUOTE || (byte | 32) === CLOSE_OBJECT)) break;
  }
  storeString(slot, start, at);
  return at === start ? 0 : at;
}

/** Returns the place of whatever follows the value and any space after it. */
function checkPart(part: Column, at: usize): usize {
  const stop = load<u32>(at) === NULL ? at + 4 : readPlain(part, at);
  return stop === 0 ? 0 : skipSpace(stop);
}

function checkList(list: Column, start: usize): usize {
  if (byteAt(start) !== OPEN_ARRAY) return 0;
  let at = skipSpace(start + 1);
  if (byteAt(at) === CLOSE_ARRAY) return at + 1;
  while (true) {
    at = checkPart(columnAt(list.firstPart), at);
    if (at === 0) return 0;
    if (byteAt(at) !== COMMA) return byteAt(at) === CLOSE_ARRAY ? at + 1 : 0;
    at = skipSpace(at + 1);
  }
}

function checkStruct(struct: Column, start: usize): usize {
  if (byteAt(start) !== OPEN_OBJECT) return 0;
  let at = skipSpace(start + 1);
  if (byteAt(at) === CLOSE_OBJECT) return at + 1;
  const object = ++objects;
  let index: u32 = 0;
  while (true) {
    at = byteAt(at) === QUOTE ? readString(at + 1, KEY) : 0;
    if (at === 0) return 0;
    for (const expected = index; !isNamedByKey(columnAt(struct.firstPart + index));) {
      index = (index + 1) % struct.partCount;
      if (index === expected) return 0;
    }
    const field = columnAt(struct.firstPart + index);
    at = skipSpace(at);
    if (field.lastObject === object || byteAt(at) !== COLON) return 0;
    field.lastObject = object;
    at = checkPart(field, skipSpace(at + 1));
    if (at === 0) return 0;
    if (byteAt(at) !== COMMA) return byteAt(at) === CLOSE_OBJECT ? at + 1 : 0;
    at = skipSpace(at + 1);
    index = (index + 1) % struct.partCount;
  }
}

/** Stores the value at the column's `valuesEnd`. Returns 0 where it is not plain, which does not decline the text. */
function readPlain(column: Column, at: usize): usize {
  if (column.kind === Kind.Struct || column.kind === Kind.List) {
    const end = column.kind === Kind.Struct ? checkStruct(column, at) : checkList(column, at);
    storeString(column.valuesEnd, at, end);
    return end;
  }
  const isQuoted = byteAt(at) === QUOTE;
  if (column.kind === Kind.String) return isQuoted ? readString(at + 1, column.valuesEnd) : 0;
  const needsQuotes = column.kind >= Kind.Date;
  if (isQuoted !== needsQuotes) return 0;
  const stop = readValue(column, at + usize(isQuoted));
  if (stop === 0) return 0;
  return (isQuoted ? byteAt(stop) === QUOTE : endsValue(byteAt(stop))) ? stop + usize(isQuoted) : 0;
}

/** A column that meets a value which is not plain becomes raw, as in CSV. */
function readMember(column: Column, at: usize, row: u32): usize {
  if (load<u32>(at) === NULL) {
    store<u8>(column.marks + row, HAS_NULL);
    return at + 4;
  }
  let stop: usize = column.kind === Kind.Raw ? 0 : readPlain(column, at);
  if (stop === 0) {
    column.kind = Kind.Raw;
    stop = readRaw(at, column.valuesEnd);
  }
  keepValue(column, row);
  return stop;
}

function isNamedByKey(column: Column): bool {
  return column.nameLength === load<u32>(KEY, 4) && areEqual(load<u32>(KEY), column.name, column.nameLength);
}

export function readRecord(start: usize, row: u32): usize {
  if (byteAt(start) !== OPEN_OBJECT) return 0;
  let at = skipSpace(start + 1);
  if (byteAt(at) === CLOSE_OBJECT) return at + 1;
  let column = columnAt(0);
  while (true) {
    at = byteAt(at) === QUOTE ? readString(at + 1, KEY) : 0;
    if (at === 0) return 0;
    // Keys mostly keep their order, so the search starts after the last one.
    for (const expected = column; !isNamedByKey(column);) {
      column = isPastLast(after(column)) ? columnAt(0) : after(column);
      if (column === expected) return 0;
    }
    at = skipSpace(at);
    const isRepeated = byteAt(column.marks + row) !== 0;
    if (isRepeated || byteAt(at) !== COLON) return 0;
    at = readMember(column, skipSpace(at + 1), row);
    if (at === 0) return 0;
    at = skipSpace(at);
    if (byteAt(at) !== COMMA) return byteAt(at) === CLOSE_OBJECT ? at + 1 : 0;
    at = skipSpace(at + 1);
    column = isPastLast(after(column)) ? columnAt(0) : after(column);
  }
}
