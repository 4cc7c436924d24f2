// Parquet's encodings of whole numbers. Each function takes values of 8 bytes, writes at `out`, and returns its end.

const BLOCK_VALUES: u32 = 2048;
const MINIBLOCKS: u32 = 8;
const MINIBLOCK_BYTES: usize = (BLOCK_VALUES / MINIBLOCKS) * 8;
const DELTAS = memory.data(BLOCK_VALUES * 8, 16);
/** A shorter run saves too little to pay for slowing its readers. */
const LEAST_RUN_BYTES: usize = 32 * 8;

export function writeVarint(out: usize, value: u64): usize {
  for (; value >= 0x80; value >>= 7) store<u8>(out++, u32(value) | 0x80);
  store<u8>(out, u32(value));
  return out + 1;
}

export function writeZigzag(out: usize, value: i64): usize {
  return writeVarint(out, u64((value << 1) ^ (value >> 63)));
}

export function bitsFor(value: u64): u32 {
  return 64 - u32(clz(value));
}

/** `width` is at most 56. */
export function packBits(out: usize, start: usize, end: usize, width: u32): usize {
  let pending: u64 = 0;
  let bits: u32 = 0;
  for (let at = start; at < end; at += 8) {
    pending |= load<u64>(at) << bits;
    bits += width;
    store<u64>(out, pending);
    out += bits >> 3;
    pending >>= bits & 56;
    bits &= 7;
  }
  return out + usize(bits > 0);
}

export function writeRun(out: usize, value: u32, count: u32, width: u32): usize {
  out = writeVarint(out, count << 1);
  store<u32>(out, value);
  return out + ((width + 7) >> 3);
}

function writeGroups(out: usize, start: usize, end: usize, width: u32): usize {
  if (start === end) return out;
  const groups = (end - start + 63) >> 6;
  return packBits(writeVarint(out, (groups << 1) | 1), start, start + (groups << 6), width);
}

/** The hybrid of runs and packed groups of eight. It pads the values with zeros. */
export function writeHybrid(out: usize, start: usize, end: usize, width: u32): usize {
  memory.fill(end, 0, 56);
  let written = start;
  for (let at = start; at < end;) {
    const value = load<u64>(at);
    let runEnd = at + 8;
    while (runEnd < end && load<u64>(runEnd) === value) runEnd += 8;
    if (runEnd - at < LEAST_RUN_BYTES) {
      at += 64;
      continue;
    }
    out = writeRun(writeGroups(out, written, at, width), u32(value), u32(runEnd - at) >> 3, width);
    written = at = runEnd;
  }
  return writeGroups(out, written, end, width);
}

/** The differences of the values from `start` on, each from the one before it. */
function writeDeltaBlock(out: usize, start: usize, bytes: usize): usize {
  let least = i64.MAX_VALUE;
  for (let at: usize = 0; at < bytes; at += 8) {
    const delta = load<i64>(start + at) - load<i64>(start + at - 8);
    store<i64>(DELTAS + at, delta);
    least = min(least, delta);
  }
  const widths = writeZigzag(out, least);
  store<u64>(widths, 0);
  out = widths + MINIBLOCKS;
  for (let first = DELTAS; first < DELTAS + bytes; first += MINIBLOCK_BYTES) {
    const end = min(first + MINIBLOCK_BYTES, DELTAS + bytes);
    let all: u64 = 0;
    for (let at = first; at < end; at += 8) {
      const above = load<i64>(at) - least;
      store<i64>(at, above);
      all |= above;
    }
    if (end < first + MINIBLOCK_BYTES) memory.fill(end, 0, first + MINIBLOCK_BYTES - end);
    store<u8>(widths + (first - DELTAS) / MINIBLOCK_BYTES, bitsFor(all));
    out = packBits(out, first, first + MINIBLOCK_BYTES, bitsFor(all));
  }
  return out;
}

/** DELTA_BINARY_PACKED, for values that lie within 2 ** 54 of each other. */
export function writeDeltas(out: usize, start: usize, end: usize): usize {
  out = writeVarint(writeVarint(out, BLOCK_VALUES), MINIBLOCKS);
  out = writeZigzag(writeVarint(out, (end - start) >> 3), load<i64>(start));
  for (let at = start + 8; at < end; at += BLOCK_VALUES * 8)
    out = writeDeltaBlock(out, at, min<usize>(BLOCK_VALUES * 8, end - at));
  return out;
}
