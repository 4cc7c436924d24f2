// Sorts a chunk's rows, still as text, by the values of some columns: those by which the table is partitioned.
// All rows start in one group. For each column, the host calls `indexValues` and `splitGroups`, and after each
// reads the dictionary's entries, which tell it the values of each group.
import { byteAt, copyBytes } from './bytes';
import { columnAt, HAS_VALUE, holdsStrings } from './columns';
import { buildDictionary, ENTRIES, MOST_ENTRIES } from './dictionary';
import { reserve } from './memory';
import { rowCount, spans } from './rows';

/** Each has 8 bytes for each row. */
let groups: usize = 0;
let indexes: usize = 0;
let pairs: usize = 0;

export function entriesAt(): usize {
  return ENTRIES;
}

export function startGroups(): void {
  groups = reserve(rowCount() * 8);
  indexes = reserve(rowCount() * 8);
  pairs = reserve(rowCount() * 8);
  memory.fill(groups, 0, rowCount() * 8);
}

/** Returns the number of the column's distinct values, or -1 for too many. */
export function indexValues(index: u32): i32 {
  const column = columnAt(index);
  const entries = buildDictionary(
    column.values,
    column.valuesEnd,
    holdsStrings(column),
    indexes,
    MOST_ENTRIES,
  );
  if (entries === 0 && column.valuesEnd > column.values) return -1;
  for (let row: u32 = 0, next = indexes; row < rowCount(); row++) {
    const hasValue = byteAt(column.marks + row) === HAS_VALUE;
    store<u32>(pairs + row * 8, load<u32>(groups + row * 8));
    store<u32>(pairs + row * 8, hasValue ? load<u32>(next) + 1 : 0, 4);
    if (hasValue) next += 8;
  }
  return entries;
}

/** Returns the number of groups, or 0 for too many. An entry is a former group, and then a value counted from 1, or 0 for null. */
export function splitGroups(): u32 {
  return buildDictionary(pairs, pairs + rowCount() * 8, false, groups, MOST_ENTRIES);
}

/** Copies the rows to `out`, group after group. Each entry becomes the end of its group. */
export function gatherRows(count: u32, out: usize): void {
  memory.fill(ENTRIES, 0, count * 8);
  for (let at: usize = 0; at < rowCount() * 8; at += 8) {
    const entry = ENTRIES + load<u32>(groups + at) * 8;
    store<u32>(entry, load<u32>(entry) + load<u32>(spans + at, 4));
  }
  for (let entry = ENTRIES; entry < ENTRIES + count * 8; entry += 8) {
    const bytes = load<u32>(entry);
    store<u32>(entry, out);
    out += bytes;
  }
  for (let at: usize = 0; at < rowCount() * 8; at += 8) {
    const entry = ENTRIES + load<u32>(groups + at) * 8;
    const to = load<u32>(entry);
    const from = load<u32>(spans + at);
    const length = load<u32>(spans + at, 4);
    // The next group's rows may lie right behind, so the last 16 bytes are placed exactly.
    if (length < 16) memory.copy(to, from, length);
    else {
      copyBytes(to, from, length & ~15);
      v128.store(to + length - 16, v128.load(from + length - 16));
    }
    store<u32>(entry, to + length);
  }
}
