// The columns of a chunk, and the cells that have been read into them.
import { reserve } from './memory';

/** How a column's values are read. lib/formats/kernel/task.ts has the same list. Ranges of it are tested, so its order matters. */
export enum Kind {
  /** As it is written, for SQL to convert: a CSV cell's content, or a JSON value's text. */
  Raw,
  String,
  Integer,
  Double,
  Decimal,
  Boolean,
  Date,
  Timestamp,
  WallClock,
  /** A column that has no type yet, and so takes only nulls. */
  Empty,
  /** JSON's text, like `Raw`, but checked: all that it holds is plain, and fits the column's parts. */
  Struct,
  List,
}

/** What `Column.marks` holds for a row. JSON leaves 0 for a key that a record lacks. */
export const HAS_VALUE: u8 = 1;
export const HAS_NULL: u8 = 2;

@unmanaged
export class Column {
  kind: Kind;
  /** The bytes that Parquet stores for a number: 4, 8 or 16. */
  width: u32;
  scale: u32;
  /** The largest whole number, or unscaled decimal, that the type holds. */
  limit: u64;
  /** Its header or key. */
  name: usize;
  nameLength: u32;
  /** The values that are not null, 8 bytes each. A string is its address and then its length. */
  values: usize;
  valuesEnd: usize;
  /** A byte for each row. */
  marks: usize;
  /** A struct's fields, or a list's element. Each is a `Column` that lies past the last, and has no cells. */
  firstPart: u32;
  partCount: u32;
  /** For a field, the number of the last object that had it. */
  lastObject: u32;
}

const COLUMN_BYTES: usize = (offsetof<Column>() + 7) & ~7;
/** Takes the value of a part, which is read only to check it. */
const DISCARDED = memory.data(8, 8);

let columns: usize = 0;
let columnsEnd: usize = 0;
/** Where the next string that has escapes is written without them. */
export let unescaped: usize = 0;

export function columnAt(index: u32): Column {
  return changetype<Column>(columns + index * COLUMN_BYTES);
}

export function after(column: Column): Column {
  return changetype<Column>(changetype<usize>(column) + COLUMN_BYTES);
}

export function isPastLast(column: Column): bool {
  return changetype<usize>(column) === columnsEnd;
}

export function reserveColumns(count: u32, parts: u32): void {
  columns = reserve((count + parts) * COLUMN_BYTES);
  columnsEnd = columns + count * COLUMN_BYTES;
}

/** Returns where the host is to write the column's name. */
export function defineColumn(
  index: u32,
  kind: Kind,
  width: u32,
  scale: u32,
  limit: u64,
  nameLength: u32,
): usize {
  const column = columnAt(index);
  column.kind = kind;
  column.width = width;
  column.scale = scale;
  column.limit = limit;
  column.nameLength = nameLength;
  column.name = reserve(nameLength);
  column.valuesEnd = DISCARDED;
  column.lastObject = 0;
  return column.name;
}

export function defineParts(index: u32, firstPart: u32, partCount: u32): void {
  columnAt(index).firstPart = firstPart;
  columnAt(index).partCount = partCount;
}

export function kindOf(index: u32): Kind {
  return columnAt(index).kind;
}

let unescapedStart: usize = 0;

export function reserveCells(mostRows: u32, textBytes: u32): void {
  for (let column = columnAt(0); !isPastLast(column); column = after(column)) {
    column.values = reserve(mostRows * 8);
    column.marks = reserve(mostRows);
  }
  unescapedStart = reserve(textBytes);
}

export function clearCells(mostRows: u32): void {
  for (let column = columnAt(0); !isPastLast(column); column = after(column)) {
    column.valuesEnd = column.values;
    memory.fill(column.marks, 0, mostRows);
  }
  unescaped = unescapedStart;
}

/** Keeps the value that has been stored at `valuesEnd`. */
export function keepValue(column: Column, row: u32): void {
  column.valuesEnd += 8;
  store<u8>(column.marks + row, HAS_VALUE);
}

export function storeString(slot: usize, start: usize, end: usize): void {
  store<u64>(slot, u64(start) | (u64(end - start) << 32));
}

/** Stores the string that has been written from `unescaped` to `end`. */
export function storeUnescaped(slot: usize, end: usize): void {
  storeString(slot, unescaped, end);
  unescaped = end;
}

export function holdsStrings(column: Column): bool {
  return column.kind <= Kind.String || column.kind >= Kind.Empty;
}
