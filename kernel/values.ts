// Reads a value that is not text, which CSV and JSON spell alike.
import { byteAt } from './bytes';
import { Column, Kind } from './columns';
import { readDate, readTimestamp } from './dates';
import { readDecimal, readDouble, readInteger } from './numbers';

/** The first four bytes of each word. */
const TRUE: u32 = 0x65757274;
const FALSE: u32 = 0x736c6166;
const LOWER_E: u32 = 101;

function readBoolean(at: usize, slot: usize): usize {
  const isTrue = u32(load<u32>(at) === TRUE);
  const isFalse = u32(load<u32>(at) === FALSE) & u32(byteAt(at + 4) === LOWER_E);
  store<u64>(slot, isTrue);
  return isTrue | isFalse ? at + 4 + isFalse : 0;
}

/** Stores the value at the column's `valuesEnd`. Returns where its text ends, or 0 where that is not plain. */
export function readValue(column: Column, at: usize): usize {
  const slot = column.valuesEnd;
  const kind = column.kind;
  if (kind === Kind.Integer) return readInteger(at, slot, column.limit);
  if (kind === Kind.Double) return readDouble(at, slot);
  if (kind === Kind.Boolean) return readBoolean(at, slot);
  if (kind === Kind.Date) return readDate(at, slot);
  if (kind === Kind.Decimal) return readDecimal(at, slot, column.scale, column.limit);
  if (kind === Kind.Timestamp || kind === Kind.WallClock)
    return readTimestamp(at, slot, kind === Kind.Timestamp);
  return 0;
}
