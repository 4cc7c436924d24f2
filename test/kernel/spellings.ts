// Seeded values for the text kernel's tests: as programs write them, and as they might go wrong.
import type { PrimitiveType } from '../../lib/protocol/schema/schema.ts';
import { Random } from '../simulation/random.ts';

/** Millions of draws are too many for a cipher, so this one only takes its seed from it. */
export class QuickRandom extends Random {
  #state = Math.floor(super.fraction() * 2 ** 32);

  override fraction() {
    let mixed = (this.#state = (this.#state + 0x9e3779b9) | 0);
    mixed = Math.imul(mixed ^ (mixed >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  }
}

type Spell = (random: Random) => string;

const digits = (random: Random, count: number) =>
  Array.from({ length: count }, () => random.below(10)).join('');
const whole = (random: Random, most: number) => String(BigInt(digits(random, 1 + random.below(most))));
const signed = (random: Random, text: string) =>
  random.chance(0.3) && /^(?!-).*[1-9]/.test(text) ? `-${text}` : text;
const two = (value: number) => String(value).padStart(2, '0');

const integer =
  (bits: number): Spell =>
  (random) =>
    random.chance(0.1)
      ? String(random.pick([2n ** BigInt(bits - 1) - 1n, -(2n ** BigInt(bits - 1)), 0n]))
      : String(BigInt.asIntN(bits, BigInt(signed(random, whole(random, 19)))));

const decimal =
  (wholeDigits: number, scale: number): Spell =>
  (random) =>
    signed(
      random,
      `${whole(random, wholeDigits)}.${digits(random, random.below(scale + 1))}`.replace(/\.$/, ''),
    );

const double: Spell = (random) => {
  const exponent = random.chance(0.8) ? random.below(18) - 6 : random.below(300) - 150;
  const value = random.chance(0.02)
    ? 2 ** (exponent * 3)
    : (random.fraction() + random.fraction() / 2 ** 32) * 10 ** exponent;
  const spell = random.pick([
    () => String(value),
    () => String(value),
    () => value.toPrecision(17),
    () => value.toPrecision(1 + random.below(15)),
    () => value.toExponential(random.below(15)).toUpperCase(),
    () => decimal(6, 4)(random),
  ]);
  return signed(random, spell());
};

const date: Spell = (random) =>
  new Date((random.chance(0.5) ? random.below(3_287_000) - 354_285 : random.below(25_000)) * 86_400_000)
    .toISOString()
    .slice(0, 10);

const timestamp =
  (offsets: string[]): Spell =>
  (random) => {
    const minute = `${date(random)}${random.pick(['T', ' '])}${two(random.below(24))}:${two(random.below(60))}`;
    if (random.chance(0.1)) return random.pick([minute, date(random)]);
    const fraction = random.pick([
      '',
      '',
      `.${digits(random, 1 + random.below(6))}`,
      `.${digits(random, 6)}000`,
    ]);
    return `${minute}:${two(random.below(60))}${fraction}${random.pick(offsets)}`;
  };

const PIECES = [
  'a',
  'Zed',
  '0',
  ' ',
  ',',
  ';',
  '"',
  '\n',
  '\r\n',
  '\\',
  '/',
  '\t',
  'é',
  '品',
  '👍',
  '\ufeff',
  '}',
  '{"',
];
const string: Spell = (random) => {
  const pieces = Array.from({ length: random.below(5) }, () => random.pick(PIECES));
  return `${random.pick(['x', 'é', 'long text '.repeat(random.pick([2, 7, 60]))])}${pieces.join('')}`;
};

export const PLAIN: Partial<Record<PrimitiveType, Spell>> = {
  long: integer(64),
  integer: integer(32),
  short: integer(16),
  byte: integer(8),
  double,
  'decimal(7,2)': decimal(5, 2),
  'decimal(18,0)': decimal(18, 0),
  'decimal(38,6)': decimal(12, 6),
  boolean: (random) => String(random.chance(0.5)),
  date,
  timestamp: timestamp(['', 'Z', 'Z', ' UTC', '+05:30', '-0800', '+14', '-00:45']),
  timestamp_ntz: timestamp(['']),
  string,
};
export const TYPES = Object.keys(PLAIN) as PrimitiveType[];

const ODD =
  `007 +1 1.5 1e2 1. .5 -0 -0.0 -0.00 0x1F 1_0 128 -129 32768 2147483648 100000.00 1.005 1,5 1,234 $5 9223372036854775808
  -9223372036854775809 18446744073709551616 9007199254740993 9007199254740993.0 0.30000000000000005 1e23 1e999 1e-999 5e-324 NaN
  Infinity - t yes TRUE null 2026-02-29 2024-02-29 1900-02-29 2000-02-29 2026-04-31 2026-13-01 0000-01-01 0999-12-31 31/12/2026 epoch
  2026-01-01T10:00Z 2026-01-01T24:00:00Z 2026-01-01T23:59:60Z 2026-01-01T00:00:00.1234567Z 2026-01-01T10:00:00+15:00
  2026-01-01T10:00:00UTC 2026-01-01T10:00:00+05:60 9999-12-31T23:59:59-05:00 1000-01-01T00:00:00+05:00`
    .split(/\s+/)
    .concat('', ' ', ' 1', '1 ');

/** A value that is near to plain, and may or may not be. */
export function oddSpelling(random: Random, type: PrimitiveType) {
  if (random.chance(0.3)) return random.pick(ODD);
  const plain = PLAIN[type]!(random);
  const at = random.chance(0.4) ? Math.max(0, plain.search(/.(e.*)?$/i)) : random.below(plain.length + 1);
  const put = random.chance(0.7)
    ? digits(random, 1)
    : random.pick(['', '.', '-', '+', 'e', ':', ' ', 'Z', '00']);
  return (plain.slice(0, at) + put + plain.slice(at + random.below(2))).replace(/\p{Surrogate}/gu, '');
}
