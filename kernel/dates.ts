// Reads ISO dates and timestamps of the years 1000 to 9999. The readers answer as those of numbers do.
import { byteAt, COLON, MINUS, PLUS, POINT, SPACE, ZERO } from './bytes';
import { digits, powerOfTen, readDigits } from './numbers';

const MONTH_DAYS = memory.data<u8>([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]);
/** Years are counted from March, so that a leap day comes last. */
const DAYS_SINCE_MARCH = memory.data<u16>([0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275]);
const DAYS_BEFORE_1970: i64 = 719469;
const YEAR_10000_MICROS: i64 = 253402300800000000;
const UPPER_T: u32 = 84;
const UPPER_Z: u32 = 90;
const SPACE_UTC: u32 = 0x43545520;

/** The number that two digits spell, or one above 99. */
function twoDigits(at: usize): u32 {
  const tens = byteAt(at) - ZERO;
  const ones = byteAt(at + 1) - ZERO;
  return tens > 9 || ones > 9 ? 100 : tens * 10 + ones;
}

/** Stores the days since 1970. */
export function readDate(at: usize, slot: usize): usize {
  // Against `0000-00-`, a digit leaves up to 9 and a dash leaves 0.
  const word = load<u64>(at) ^ 0x2d30302d30303030;
  if (((word + 0x7f76767f76767676) | word) & 0x8080808080808080) return 0;
  const pairs = word * 10 + (word >> 8);
  const year = u32(pairs & 0xff) * 100 + u32((pairs >> 16) & 0xff);
  const month = u32((pairs >> 40) & 0xff);
  const day = twoDigits(at + 8);
  if (year < 1000 || month > 12 || day - 1 >= byteAt(MONTH_DAYS + month)) return 0;
  if (((month << 8) | day) === 0x21d && (year % 4 !== 0 || (year % 100 === 0 && year % 400 !== 0))) return 0;
  const years = year - u32(month <= 2);
  const leapDays = years / 4 - years / 100 + years / 400;
  const days = years * 365 + leapDays + u32(load<u16>(DAYS_SINCE_MARCH + (month << 1))) + day;
  store<i64>(slot, i64(days) - DAYS_BEFORE_1970);
  return at + 10;
}

/** Takes any offset at `at` from the microseconds in `slot`. */
function readOffset(at: usize, slot: usize): usize {
  const mark = byteAt(at);
  if (mark === UPPER_Z) return at + 1;
  if (mark !== PLUS && mark !== MINUS) return load<u32>(at) === SPACE_UTC ? at + 4 : at;
  const hours = twoDigits(at + 1);
  if (hours > 14) return 0;
  const minutesAt = at + 3 + usize(byteAt(at + 3) === COLON);
  const hasMinutes = twoDigits(minutesAt) < 60;
  const offset = i64(hours * 60 + (hasMinutes ? twoDigits(minutesAt) : 0)) * 60000000;
  const micros = load<i64>(slot) + (mark === PLUS ? -offset : offset);
  if (micros >= YEAR_10000_MICROS) return 0;
  store<i64>(slot, micros);
  return hasMinutes ? minutesAt + 2 : at + 3;
}

/** Stores the microseconds since 1970. A time with no offset counts as UTC. */
export function readTimestamp(start: usize, slot: usize, mayHaveOffset: bool): usize {
  let at = readDate(start, slot);
  if (at === 0) return 0;
  const midnight = load<i64>(slot) * 86400000000;
  store<i64>(slot, midnight);
  if (byteAt(at) !== UPPER_T && byteAt(at) !== SPACE) return at;
  const hour = twoDigits(at + 1);
  const minute = twoDigits(at + 4);
  if (hour > 23 || minute > 59 || byteAt(at + 3) !== COLON) return 0;
  let micros = midnight + i64(hour * 60 + minute) * 60000000;
  at += 6;
  if (byteAt(at) !== COLON) {
    store<i64>(slot, micros);
    return at;
  }
  const second = twoDigits(at + 1);
  if (second > 59) return 0;
  micros += i64(second) * 1000000;
  at += 3;
  if (byteAt(at) === POINT) {
    const first = at + 1;
    at = readDigits(first, 0);
    const places = u32(at - first);
    if (places === 0 || places > 9) return 0;
    const nanos = u32(digits * powerOfTen(9 - places));
    if (nanos % 1000 !== 0) return 0;
    micros += i64(nanos / 1000);
  }
  store<i64>(slot, micros);
  return mayHaveOffset ? readOffset(at, slot) : at;
}
