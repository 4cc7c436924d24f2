// Searches and comparisons over bytes.

export const TAB: u32 = 9;
export const LF: u32 = 10;
export const CR: u32 = 13;
export const SPACE: u32 = 32;
export const QUOTE: u32 = 34;
export const PLUS: u32 = 43;
export const COMMA: u32 = 44;
export const MINUS: u32 = 45;
export const POINT: u32 = 46;
export const ZERO: u32 = 48;
export const COLON: u32 = 58;
export const BACKSLASH: u32 = 92;

export function byteAt(at: usize): u32 {
  return load<u8>(at);
}

/** The lanes of `block` that hold `byte`. */
export function lanesOf(block: v128, byte: u32): v128 {
  return i8x16.eq(block, i8x16.splat(i8(byte)));
}

export function countByte(start: usize, end: usize, byte: u32): u32 {
  const wanted = i8x16.splat(i8(byte));
  let count: u32 = 0;
  let at = start;
  for (; at + 32 <= end; at += 32) {
    const low = i8x16.bitmask(i8x16.eq(v128.load(at), wanted));
    count += popcnt(low | (i8x16.bitmask(i8x16.eq(v128.load(at, 16), wanted)) << 16));
  }
  for (; at < end; at++) count += u32(byteAt(at) === byte);
  return count;
}

/** The first `length` bytes at `at`, or the first eight, with zeros after them. */
export function wordAt(at: usize, length: u32): u64 {
  return load<u64>(at) & select<u64>(u64.MAX_VALUE, (u64(1) << (u64(length) << 3)) - 1, length >= 8);
}

export function areEqual(a: usize, b: usize, length: u32): bool {
  for (; length > 16; length -= 16, a += 16, b += 16)
    if (v128.any_true(v128.xor(v128.load(a), v128.load(b)))) return false;
  return u32(ctz(~i8x16.bitmask(i8x16.eq(v128.load(a), v128.load(b))))) >= length;
}

/** Returns the end of the copy, and may overwrite 16 bytes after it. Short copies are far quicker so than by `memory.copy`. */
export function copyBytes(to: usize, from: usize, length: usize): usize {
  v128.store(to, v128.load(from));
  for (let done: usize = 16; done < length; done += 16) v128.store(to + done, v128.load(from + done));
  return to + length;
}

/** Whether the bytes are UTF-8 with no NUL. The last one must be ASCII. */
export function isUtf8(start: usize, end: usize): bool {
  let at = start;
  while (at < end) {
    const others = i8x16.bitmask(i8x16.le_s(v128.load(at), i8x16.splat(0)));
    if (others === 0) {
      at += 16;
      continue;
    }
    at += ctz(others);
    if (at >= end) break;
    const lead = byteAt(at);
    const second = byteAt(at + 1);
    if (lead < 0xc2 || lead > 0xf4 || (second & 0xc0) !== 0x80) return false;
    // Spellings that are too long, surrogates, and what lies past U+10FFFF.
    if ((lead === 0xe0 && second < 0xa0) || (lead === 0xed && second > 0x9f)) return false;
    if ((lead === 0xf0 && second < 0x90) || (lead === 0xf4 && second > 0x8f)) return false;
    if (lead >= 0xe0 && (byteAt(at + 2) & 0xc0) !== 0x80) return false;
    if (lead >= 0xf0 && (byteAt(at + 3) & 0xc0) !== 0x80) return false;
    at += 2 + u32(lead >= 0xe0) + u32(lead >= 0xf0);
  }
  return true;
}
