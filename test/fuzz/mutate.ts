// Damages good inputs: as bytes, as words, and as JSON.
import type { Random } from '../simulation/random.ts';

export const ODD_NUMBERS =
  `0 1 2 -1 -0 007 1.5 .5 1. 1e3 1e-400 1e308 1e999 38 39 255 32768 65536 2147483647 2147483648
  -2147483649 4294967296 8640000000000001 9007199254740993 999999999999999 9223372036854775807 -9223372036854775808
  9223372036854775808 ${'9'.repeat(38)} ${'9'.repeat(400)} 0x10 1_000`.split(/\s+/);

const ODD_TEXTS = [
  ...`- . * % %zz %00 $& $1 { } {} [] {table} " ' \` \\ a'b a"b a,b a.b a=b é İ ß 😀 \u2028 \ufeff \ud800 \0 null true NaN
  Infinity -infinity __proto__ constructor toString 2026-02-30 0000-00-00 0001-01-01 9999-12-31T23:59:59.999999Z
  0000-01-01T00:00:00+23:59 2026-01-01T24:00:60Z 294247-01-10 +275760-09-13T00:00:00Z`.split(/[ \n]+/),
  '',
  ' ',
  'a b',
  'a\nb',
  '\r',
  '\t',
  'x'.repeat(300),
  'é'.repeat(5000),
];

const ODD_BYTES =
  '\0 \n \r \r\n \t " "" \' \\ , : ; { } [ ] - . 0 9 e \x7f \x80 \xff \xc3 \xed\xa0\x80 \xff\xff\xff\xff'
    .split(' ')
    .concat(' ');

/** A pattern that backtracks over so long a run passes the cap on time. */
const RUN_LENGTH = 300_000;

export function oddText(random: Random) {
  if (random.chance(0.005)) return `${random.pick([...'0 9a\\".-/(,'.split(''), '" ']).repeat(RUN_LENGTH)}!`;
  return random.pick(random.chance(0.4) ? ODD_NUMBERS : ODD_TEXTS);
}

/** One edit, which drops, repeats, replaces or puts in parts, or cuts the end off. */
export function spliced<T>(random: Random, parts: readonly T[], other: () => T[]): T[] {
  const [at, length] = [random.below(parts.length + 1), random.scale(1, 6)];
  const put = (dropped: number, added: T[]) => parts.slice(0, at).concat(added, parts.slice(at + dropped));
  const repeated = (times: number) =>
    Array.from({ length: times }, () => parts.slice(at, at + length)).flat();
  return random.pick([
    () => put(length, []),
    () => put(0, other()),
    () => put(1, other()),
    () => put(1, other()),
    () => put(0, repeated(random.chance(0.05) ? random.scale(2, 3000) : 1)),
    () => put(random.chance(0.5) ? parts.length : 1, []),
  ])();
}

export function mutateBytes(random: Random, bytes: Buffer): Buffer {
  const other = () => {
    if (random.chance(0.3)) return [random.below(256)];
    const from = random.below(bytes.length);
    if (random.chance(0.3)) return [...bytes.subarray(from, from + random.scale(1, 30))];
    return [
      ...(random.chance(0.7) ? Buffer.from(random.pick(ODD_BYTES), 'latin1') : Buffer.from(oddText(random))),
    ];
  };
  let parts = [...bytes];
  do parts = spliced(random, parts, other);
  while (random.chance(0.3));
  return Buffer.from(parts);
}

export function mutateText(random: Random, text: string) {
  return mutateBytes(random, Buffer.from(text)).toString();
}

/** Replaces one number or word, and so keeps the text's structure. */
export function mutateValue(random: Random, text: string, pattern = /-?\d+(\.\d+)?|[a-z_]\w*/gi) {
  const found = random.pick([...text.matchAll(pattern)]);
  if (!found) return oddText(random);
  const value = /^-?\d/.test(found[0]) && random.chance(0.8) ? random.pick(ODD_NUMBERS) : oddText(random);
  return text.slice(0, found.index) + value + text.slice(found.index + found[0].length);
}

const ODD_JSON = ['null', 'true', '[]', '{}', '[null]', '[[]]', '{"a":1,"a":2}', '{"__proto__":{"a":1}}'];

/** Gives the JSON of `value` with one part changed. It is text, so that it can hold what JavaScript's values cannot. */
export function mutateJson(random: Random, value: unknown): string {
  if (typeof value === 'object' && value !== null && Object.keys(value).length > 0 && random.chance(0.9)) {
    const entries = Object.entries(value);
    const member = (key: string, json: string) =>
      Array.isArray(value) ? json : `${JSON.stringify(key)}:${json}`;
    const members = entries.map(([key, part]) => member(key, JSON.stringify(part)));
    const at = random.below(entries.length);
    const [key, part] = entries[at]!;
    const renamed = () => [
      member(random.pick([oddText(random), key.toUpperCase(), key]), JSON.stringify(part)),
    ];
    const changed = random.chance(0.75)
      ? members.with(at, member(key, mutateJson(random, part)))
      : spliced(random, members, renamed);
    return Array.isArray(value) ? `[${changed.join()}]` : `{${changed.join()}}`;
  }
  if (typeof value === 'string' && random.chance(0.7))
    return JSON.stringify(random.pick([mutateValue, mutateText, oddText])(random, value));
  if (random.chance(typeof value === 'number' ? 0.7 : 0.2)) return random.pick(ODD_NUMBERS);
  if (random.chance(0.7)) return random.pick([...ODD_JSON, JSON.stringify(oddText(random))]);
  const [open, close] = random.pick([
    ['[', ']'],
    ['{"M":{"a":', '}}'],
    ['{"op":"not","children":[', ']}'],
  ] as const);
  const depth = random.scale(1, 20_000);
  return open.repeat(depth) + JSON.stringify(value) + close.repeat(depth);
}
