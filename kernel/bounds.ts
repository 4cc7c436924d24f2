// Finds the least and the greatest of a column's values.
import { wordAt } from './bytes';
import { Column, holdsStrings, Kind } from './columns';

/** In the form of `Column.values`. */
export let least: u64 = 0;
export let greatest: u64 = 0;

function isBefore(a: u64, b: u64): bool {
  const aLength = u32(a >> 32);
  const bLength = u32(b >> 32);
  const shared = min(aLength, bLength);
  for (let done: u32 = 0; done < shared; done += 8) {
    const aWord = wordAt(usize(a) + done, shared - done);
    const bWord = wordAt(usize(b) + done, shared - done);
    if (aWord === bWord) continue;
    const shift = ctz(aWord ^ bWord) & 56;
    return u8(aWord >> shift) < u8(bWord >> shift);
  }
  return aLength < bLength;
}

function findStringBounds(start: usize, end: usize): void {
  least = greatest = load<u64>(start);
  for (let at = start + 8; at < end; at += 8) {
    const value = load<u64>(at);
    if (isBefore(value, least)) least = value;
    else if (isBefore(greatest, value)) greatest = value;
  }
}

/** Flips a negative double's other bits, so that doubles sort as whole numbers do. Done twice, it changes nothing. */
function sortable(bits: i64, flipped: i64): i64 {
  return bits ^ ((bits >> 63) & flipped);
}

/** There must be a value. */
export function findBounds(column: Column, start: usize, end: usize): void {
  if (holdsStrings(column)) return findStringBounds(start, end);
  const flipped = column.kind === Kind.Double ? i64.MAX_VALUE : 0;
  let low = i64.MAX_VALUE;
  let high = i64.MIN_VALUE;
  for (let at = start; at < end; at += 8) {
    const value = sortable(load<i64>(at), flipped);
    low = min(low, value);
    high = max(high, value);
  }
  least = sortable(low, flipped);
  greatest = sortable(high, flipped);
}
