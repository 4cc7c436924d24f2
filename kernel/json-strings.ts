// Reads JSON's strings. Each function starts after the opening quote, and returns the place after the closing one, or 0.
import { BACKSLASH, byteAt, copyBytes, lanesOf, QUOTE, SPACE, ZERO } from './bytes';
import { storeString, storeUnescaped, unescaped } from './columns';

const LOWER_A: u32 = 97;
const LOWER_U: u32 = 117;
const NOT_HEX: u32 = 0x110000;

/** The next quote, backslash or control character. The text ends in a line end, which is one. */
function nextStop(at: usize): usize {
  let stops: i32;
  do {
    const block = v128.load(at);
    const marks = v128.or(lanesOf(block, QUOTE), lanesOf(block, BACKSLASH));
    stops = i8x16.bitmask(v128.or(marks, i8x16.lt_u(block, i8x16.splat(i8(SPACE)))));
    at += ctz(stops | 0x10000);
  } while (stops === 0);
  return at;
}

function fourHexDigits(start: usize): u32 {
  let code: u32 = 0;
  for (let at = start; at < start + 4; at++) {
    const digit = byteAt(at) - ZERO;
    const letter = (byteAt(at) | 32) - LOWER_A;
    if (digit > 9 && letter > 5) return NOT_HEX;
    code = (code << 4) | (digit > 9 ? letter + 10 : digit);
  }
  return code;
}

/** What a backslash and this letter stand for, or 0. */
function escapedBy(letter: u32): u32 {
  if (letter === QUOTE || letter === BACKSLASH || letter === 47 /* slash */) return letter;
  if (letter === 110 /* n */) return 10;
  if (letter === 116 /* t */) return 9;
  if (letter === 114 /* r */) return 13;
  if (letter === 98 /* b */) return 8;
  return letter === 102 /* f */ ? 12 : 0;
}

function writeUtf8(out: usize, code: u32): usize {
  const following = u32(code >= 0x80) + u32(code >= 0x800) + u32(code >= 0x10000);
  store<u8>(out++, following === 0 ? code : (0xff80 >> following) | (code >> (6 * following)));
  for (let left = following; left > 0; left--) store<u8>(out++, 0x80 | ((code >> (6 * (left - 1))) & 0x3f));
  return out;
}

function readEscaped(start: usize, slot: usize): usize {
  let out = unescaped;
  let at = start;
  while (true) {
    const stop = nextStop(at);
    out = copyBytes(out, at, stop - at);
    if (byteAt(stop) === QUOTE) {
      storeUnescaped(slot, out);
      return stop + 1;
    }
    if (byteAt(stop) !== BACKSLASH) return 0;
    const isHex = byteAt(stop + 1) === LOWER_U;
    let code = isHex ? fourHexDigits(stop + 2) : escapedBy(byteAt(stop + 1));
    at = stop + (isHex ? 6 : 2);
    if (code - 0xd800 < 0x400 && byteAt(at) === BACKSLASH && byteAt(at + 1) === LOWER_U) {
      const low = fourHexDigits(at + 2) - 0xdc00;
      if (low >= 0x400) return 0;
      code = 0x10000 + ((code - 0xd800) << 10) + low;
      at += 6;
    }
    if (code === 0 || code === NOT_HEX || code - 0xd800 < 0x800) return 0;
    out = writeUtf8(out, code);
  }
}

export function readString(start: usize, slot: usize): usize {
  const stop = nextStop(start);
  if (byteAt(stop) !== QUOTE) return readEscaped(start, slot);
  storeString(slot, start, stop);
  return stop + 1;
}

/** Its escapes are not checked. */
export function skipString(start: usize): usize {
  let at = nextStop(start);
  while (byteAt(at) === BACKSLASH && byteAt(at + 1) >= SPACE) at = nextStop(at + 2);
  return byteAt(at) === QUOTE ? at + 1 : 0;
}
