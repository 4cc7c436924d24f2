// Reads numbers, and never rounds. Each reader stores its value in `slot` and returns where its text ends,
// or returns 0 where the text is not plainly such a number.
import { byteAt, MINUS, PLUS, POINT, ZERO } from './bytes';
import { nearestDouble } from './doubles';

// prettier-ignore
const POWERS_OF_TEN = memory.data<u64>([
  1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000, 100000000000,
  1000000000000, 10000000000000, 100000000000000, 1000000000000000, 10000000000000000, 100000000000000000,
  1000000000000000000,
]);
/** Any number of this many digits fits 64 bits. */
const MOST_DIGITS: u32 = 19;
const LOWER_E: u32 = 101;

/** What `readDigits` has read. It wraps around, so callers count the digits. */
export let digits: u64 = 0;

export function powerOfTen(exponent: u32): u64 {
  return load<u64>(POWERS_OF_TEN + (exponent << 3));
}

/** Appends a run of digits to `before`, eight at a time. */
export function readDigits(at: usize, before: u64): usize {
  let count: u32;
  do {
    let word = load<u64>(at) ^ 0x3030303030303030;
    // A byte's top bit is set where it was above 9.
    count = u32(ctz(((word + 0x7676767676767676) | word) & 0x8080808080808080)) >> 3;
    if (count === 0) break;
    word <<= 64 - (count << 3);
    // Joins neighbours: digits into pairs, pairs into fours, and fours into one number.
    word = ((word * 2561) >> 8) & 0x00ff00ff00ff00ff;
    word = ((word * 6553601) >> 16) & 0x0000ffff0000ffff;
    before = before * powerOfTen(count) + ((word * 42949672960001) >> 32);
    at += count;
  } while (count === 8);
  digits = before;
  return at;
}

/** The digits before any point. A leading zero would make them a code. */
function readWholePart(start: usize): usize {
  const end = readDigits(start, 0);
  const count = u32(end - start);
  return count - 1 >= MOST_DIGITS || (byteAt(start) === ZERO && count > 1) ? 0 : end;
}

export function readInteger(at: usize, slot: usize, limit: u64): usize {
  const sign = u64(byteAt(at) === MINUS);
  const end = readWholePart(at + usize(sign));
  // There is one more negative number than positive ones, and `-0` wraps around.
  if (digits - sign > limit) return 0;
  store<u64>(slot, (digits ^ -sign) + sign);
  return end;
}

export function readDecimal(at: usize, slot: usize, scale: u32, limit: u64): usize {
  const sign = u64(byteAt(at) === MINUS);
  const start = at + usize(sign);
  const point = readWholePart(start);
  if (point === 0 || u32(point - start) + scale > MOST_DIGITS) return 0;
  let end = point;
  let places: u32 = 0;
  if (byteAt(point) === POINT) {
    end = readDigits(point + 1, digits);
    places = u32(end - point) - 1;
    if (places === 0 || places > scale) return 0;
  }
  const unscaled = digits * powerOfTen(scale - places);
  if (unscaled > limit || unscaled < sign) return 0;
  store<u64>(slot, (unscaled ^ -sign) + sign);
  return end;
}

function leadingZeros(start: usize): u32 {
  let count: u32 = 0;
  for (let at = start; byteAt(at) === ZERO || byteAt(at) === POINT; at++) count += u32(byteAt(at) === ZERO);
  return count;
}

export function readDouble(at: usize, slot: usize): usize {
  const sign = u64(byteAt(at) === MINUS);
  const start = at + usize(sign);
  const point = readWholePart(start);
  // A longer whole number may be an id, which calls for another type.
  if (point === 0 || point - start > 15) return 0;
  let end = point;
  let exponent: i32 = 0;
  if (byteAt(point) === POINT) {
    end = readDigits(point + 1, digits);
    exponent = i32(point + 1 - end);
    const count = u32(end - start) - 1;
    if (exponent === 0 || (count > MOST_DIGITS && count - leadingZeros(start) > MOST_DIGITS)) return 0;
  } else if (digits < sign) return 0;
  const significand = digits;
  if ((byteAt(end) | 32) === LOWER_E) {
    const mark = byteAt(end + 1);
    const first = end + 1 + usize(mark === MINUS || mark === PLUS);
    end = readDigits(first, 0);
    if (end === first || end - first > 3) return 0;
    exponent += mark === MINUS ? -i32(digits) : i32(digits);
  }
  const value = nearestDouble(significand, exponent);
  if (value < 0) return 0;
  store<u64>(slot, reinterpret<u64>(value) | (sign << 63));
  return end;
}
