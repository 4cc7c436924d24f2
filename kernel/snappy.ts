// Snappy's raw format: a length, and then literals and copies of earlier bytes.
import { copyBytes } from './bytes';
import { bitsFor, writeVarint } from './packing';

/** Copies stay within a block, so a place in it fits 16 bits. */
const BLOCK_BYTES: usize = 65536;
const HASH_BITS: u32 = 15;
/** For each hash of four bytes, where in the block they last stood. */
const PLACES = memory.data(2 << HASH_BITS, 16);

function placeFor(bytes: u32, bits: u32): usize {
  return PLACES + (((bytes * 0x1e35a7bd) >> (32 - bits)) << 1);
}

function writeLiteral(out: usize, start: usize, length: usize): usize {
  const stored = u32(length) - 1;
  if (stored < 60) {
    store<u8>(out, stored << 2);
    return copyBytes(out + 1, start, length);
  }
  const lengthBytes = 1 + u32(stored > 255);
  store<u32>(out, ((59 + lengthBytes) << 2) | (stored << 8));
  return copyBytes(out + 1 + lengthBytes, start, length);
}

function writeCopy(out: usize, distance: u32, length: u32): usize {
  for (; length > 64; length -= 60, out += 3) store<u32>(out, 2 | (59 << 2) | (distance << 8));
  const isShort = u32(length < 12) & u32(distance < 2048);
  const short = 1 | ((length - 4) << 2) | ((distance >> 8) << 5);
  store<u32>(out, select<u32>(short, 2 | ((length - 1) << 2), isShort) | (distance << 8));
  return out + 3 - isShort;
}

function matchLength(earlier: usize, at: usize, end: usize): usize {
  let length: usize = 4;
  let same: usize;
  do {
    same = ctz(~i8x16.bitmask(i8x16.eq(v128.load(earlier + length), v128.load(at + length))));
    length += same;
  } while (same === 16 && at + length < end);
  return min(length, end - at);
}

function compressBlock(out: usize, start: usize, end: usize): usize {
  const bits = min(HASH_BITS, bitsFor(end - start));
  memory.fill(PLACES, 0, 2 << bits);
  let written = start;
  let misses: usize = 0;
  for (let at = start + 1; at + 4 <= end;) {
    const bytes = load<u32>(at);
    const place = placeFor(bytes, bits);
    const earlier = start + load<u16>(place);
    store<u16>(place, at - start);
    if (load<u32>(earlier) !== bytes) {
      // The longer nothing matches, the more is passed over.
      const step = (misses >> 5) + 1;
      misses += step;
      at += step;
      continue;
    }
    if (at > written) out = writeLiteral(out, written, at - written);
    const length = matchLength(earlier, at, end);
    out = writeCopy(out, u32(at - earlier), u32(length));
    written = at += length;
    misses = 0;
    store<u16>(placeFor(load<u32>(at - 1), bits), at - 1 - start);
  }
  return written < end ? writeLiteral(out, written, end - written) : out;
}

export function mostCompressedBytes(bytes: usize): usize {
  return 32 + bytes + bytes / 6;
}

/** Returns the end of what it wrote at `out`. */
export function compress(out: usize, start: usize, end: usize): usize {
  out = writeVarint(out, end - start);
  for (let at = start; at < end; at += BLOCK_BYTES) out = compressBlock(out, at, min(end, at + BLOCK_BYTES));
  return out;
}
