// Finds the double for a decimal number, but only if a program that prints that double gives the same digits.
// Past 15 digits it computes with pairs of doubles, `high + low`, which are good to about 95 bits.

const MOST_EXPONENT: i32 = 200;
/** A pair for each power of ten from -MOST_EXPONENT to MOST_EXPONENT. */
const POWERS = memory.data(16 * (2 * MOST_EXPONENT + 1), 16);
/** A comparison that is closer than this is left to SQL. It is far above the error of a pair. */
const MARGIN: f64 = 1e-6;
const NOT_PLAIN: f64 = -1;

function powerAt(exponent: i32): usize {
  return POWERS + usize((exponent + MOST_EXPONENT) << 4);
}

function upperHalf(value: f64): f64 {
  const scaled = value * 134217729;
  return scaled - (scaled - value);
}

/** What rounding took from `a * b`, exactly, by Dekker's method. */
function productError(a: f64, b: f64): f64 {
  const aUpper = upperHalf(a);
  const bUpper = upperHalf(b);
  const aLower = a - aUpper;
  const bLower = b - bUpper;
  return aUpper * bUpper - a * b + aUpper * bLower + aLower * bUpper + aLower * bLower;
}

function storePower(exponent: i32, high: f64, low: f64): void {
  const sum = high + low;
  store<f64>(powerAt(exponent), sum);
  store<f64>(powerAt(exponent), high - sum + low, 8);
}

function fillPowers(): void {
  storePower(0, 1, 0);
  for (let exponent = 0; exponent < MOST_EXPONENT; exponent++) {
    const large = load<f64>(powerAt(exponent));
    storePower(exponent + 1, large * 10, productError(large, 10) + load<f64>(powerAt(exponent), 8) * 10);
    const small = load<f64>(powerAt(-exponent));
    const tenth = small / 10;
    const remainder = small - tenth * 10 - productError(tenth, 10) + load<f64>(powerAt(-exponent), 8);
    storePower(-exponent - 1, tenth, remainder / 10);
  }
}

fillPowers();

/** Whether a number that lies `offset` from `value` surely rounds to another double. */
function roundsAway(value: f64, offset: f64): bool {
  return value + offset * (1 - MARGIN) !== value;
}

function nearestByPairs(significand: u64, exponent: i32): f64 {
  if (significand === 0) return 0;
  for (; significand % 10 === 0; significand /= 10) exponent++;
  if (significand >= 100000000000000000 || abs(exponent) > MOST_EXPONENT) return NOT_PLAIN;
  const high = f64(i64(significand));
  const low = f64(i64(significand) - i64(high));
  // This is also what the last digit is worth.
  const unit = load<f64>(powerAt(exponent));
  const product = high * unit;
  const rest = productError(high, unit) + high * load<f64>(powerAt(exponent), 8) + low * unit;
  const value = product + rest;
  const offset = product - value + rest;
  if (value + offset * (1 + MARGIN) !== value) return NOT_PLAIN;
  // A double holds any 15 digits.
  if (significand < 1000000000000000) return value;

  // Printing gives the nearest number of its length, which is 17 digits or else the fewest that will do.
  const distance = (abs(offset) / unit) * (1 + MARGIN);
  if (distance >= 0.5) return NOT_PLAIN;
  if (significand >= 10000000000000000 || distance < 0.05) return value;
  const last = f64(i32(significand % 10));
  const isShortest =
    roundsAway(value, offset - last * unit) && roundsAway(value, offset + (10 - last) * unit);
  return isShortest ? value : NOT_PLAIN;
}

/** `significand * 10 ** exponent`, correctly rounded, or a negative number where digits would be lost. */
export function nearestDouble(significand: u64, exponent: i32): f64 {
  if (significand >= 1000000000000000 || abs(exponent) > 22) return nearestByPairs(significand, exponent);
  // Both are exact, so the one operation rounds correctly.
  const power = load<f64>(powerAt(abs(exponent)));
  return exponent < 0 ? f64(i64(significand)) / power : f64(i64(significand)) * power;
}
