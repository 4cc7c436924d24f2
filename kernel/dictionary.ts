// Finds a column's distinct values, if they are few.
import { areEqual, wordAt } from './bytes';

export const MOST_ENTRIES: u32 = 16384;
/** The distinct values, in the order in which they came, and in the form of `Column.values`. */
export const ENTRIES = memory.data(MOST_ENTRIES * 8, 16);
const MOST_SLOT_BITS: u32 = 16;
/** A hash table of 16-bit slots, each 0 or the number of an entry counted from 1. */
const SLOTS = memory.data(2 << MOST_SLOT_BITS, 16);
const MIXER: u64 = 0x9e3779b97f4a7c15;

function mix(value: u64): u64 {
  return (value ^ (value >> 32)) * MIXER;
}

function hashOfString(value: u64): u64 {
  let at = usize(value);
  let left = u32(value >> 32);
  let hash = u64(left);
  for (; left > 8; left -= 8, at += 8) hash = mix(hash ^ load<u64>(at));
  return mix(mix(hash ^ wordAt(at, left)));
}

function isSameString(a: u64, b: u64): bool {
  return a >> 32 === b >> 32 && areEqual(usize(a), usize(b), u32(a >> 32));
}

/** Writes each value's index to `indexes`, and returns the number of entries, or 0 for more than `most`. */
export function buildDictionary(start: usize, end: usize, areStrings: bool, indexes: usize, most: u32): u32 {
  const bits = min(MOST_SLOT_BITS, 34 - clz(most));
  memory.fill(SLOTS, 0, 2 << bits);
  let entries: u32 = 0;
  for (let at = start; at < end; at += 8, indexes += 8) {
    const value = load<u64>(at);
    let slot = u32((areStrings ? hashOfString(value) : mix(value)) >> (64 - bits));
    let entry = u32(load<u16>(SLOTS + (slot << 1)));
    while (entry !== 0) {
      const known = load<u64>(ENTRIES + ((entry - 1) << 3));
      if (areStrings ? isSameString(known, value) : known === value) break;
      slot = (slot + 1) & ((1 << bits) - 1);
      entry = load<u16>(SLOTS + (slot << 1));
    }
    if (entry === 0) {
      if (entries === most) return 0;
      store<u64>(ENTRIES + (entries << 3), value);
      entry = ++entries;
      store<u16>(SLOTS + (slot << 1), entry);
    }
    store<u64>(indexes, entry - 1);
  }
  return entries;
}
