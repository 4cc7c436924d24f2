// Seeded inputs, kept between runs. Delete .cache/bench after changing what is generated.
import { createReadStream, createWriteStream, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { literal } from '../../lib/base/quote.ts';
import { CHECKOUT } from '../support/cli.ts';
import { bareDuckDB } from '../support/duckdb.ts';

export const CACHE = join(CHECKOUT, '.cache/bench');

const DAYS = Array.from({ length: 365 }, (_, day) =>
  new Date(Date.UTC(2026, 0, day + 1)).toISOString().slice(0, 10),
);
const TWO_DIGITS = Array.from({ length: 100 }, (_, number) => String(number).padStart(2, '0'));

/** The path of a file or folder, which `make` writes unless an earlier run finished it. */
export async function cached(name: string, make: (path: string) => Promise<unknown>) {
  const path = join(CACHE, name);
  if (existsSync(path)) return path;
  const draft = `${path}.${process.pid}.draft`;
  mkdirSync(CACHE, { recursive: true });
  try {
    await make(draft);
    // Another run may have made the same input meanwhile.
    if (!existsSync(path)) renameSync(draft, path);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return path;
}

/** Gives a function that draws a whole number below its argument. */
function dice(seed: number) {
  let state = seed;
  return (limit: number) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}

function* orders(firstId: number, count: number) {
  const below = dice(firstId);
  let text = 'id,customer,sku,amount,quantity,paid,day,placed_at\n';
  for (let id = firstId; id < firstId + count; id++) {
    const amount = `${below(1000)}.${TWO_DIGITS[below(100)]}`;
    const instant = `${DAYS[below(365)]}T${TWO_DIGITS[below(24)]}:${TWO_DIGITS[below(60)]}:${TWO_DIGITS[below(60)]}Z`;
    text += `${id},${5e9 + below(1e6)},sku-${below(5000)},${amount},${below(20) + 1},${below(2) === 1},${DAYS[below(365)]},${instant}\n`;
    if (text.length < 65_536) continue;
    yield text;
    text = '';
  }
  yield text;
}

/** An 8-column CSV file of `count` rows. */
export function ordersCsv(firstId: number, count: number) {
  return cached(`orders-${firstId}-${count}.csv`, (path) => writeFile(path, orders(firstId, count)));
}

function* reviews(firstId: number, count: number) {
  const below = dice(0);
  const syllables = 'an be co da el fi go hu in jo ka le mo ne or pa qui re st th un ve wi ya'.split(' ');
  const spell = () => Array.from({ length: 1 + below(4) }, () => syllables[below(syllables.length)]).join('');
  const words = Array.from({ length: 20_000 }, spell);
  words.splice(40, 0, 'café', 'größer', 'очень', '品質', '👍');
  // A few words are common and most are rare, as in prose.
  const word = () => words[Math.floor(words.length ** (below(1e6) / 1e6)) - 1]!;
  const phrase = (length: number) => Array.from({ length }, word).join(' ');
  const ends = [', ', ', ', ', ', '. ', '. ', '. ', '! ', '.\n'];
  const clause = () => (below(12) === 0 ? `"${phrase(2)}" ` : phrase(3 + below(8)) + ends[below(8)]);
  const cell = (text: string) => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const orNull = (oneIn: number, text: string) => (below(oneIn) === 0 ? '' : text);
  let text = 'id,author,title,body,rating,price_change,posted_at\n';
  for (let id = firstId; id < firstId + count; id++) {
    const cells = [
      id,
      orNull(20, cell(`${word()}, ${word()}`)),
      orNull(5, phrase(2 + below(4))),
      cell(Array.from({ length: 1 + below(9) }, clause).join('') + word()),
      orNull(10, String(1 + below(5))),
      orNull(3, String((below(20_000) - 10_000) / 100)),
      `${DAYS[below(365)]}T${TWO_DIGITS[below(24)]}:${TWO_DIGITS[below(60)]}:${TWO_DIGITS[below(60)]}Z`,
    ];
    text += `${cells.join(',')}\n`;
    if (text.length < 65_536) continue;
    yield text;
    text = '';
  }
  yield text;
}

/** A CSV file that is mostly prose, with nulls, quotes, line ends in cells and text that is not ASCII. */
export function reviewsCsv(firstId: number, count: number) {
  return cached(`reviews-${firstId}-${count}.csv`, (path) => writeFile(path, reviews(firstId, count)));
}

export type Format = 'csv' | 'csv.gz' | 'jsonl' | 'parquet';

/** The rows of `ordersCsv` in any format. */
export async function ordersIn(format: Format, firstId: number, count: number) {
  const csv = await ordersCsv(firstId, count);
  if (format === 'csv') return csv;
  return cached(`orders-${firstId}-${count}.${format}`, async (path) => {
    if (format === 'csv.gz') return pipeline(createReadStream(csv), createGzip(), createWriteStream(path));
    const placed = format === 'jsonl' ? "strftime(placed_at, '%Y-%m-%dT%H:%M:%SZ')" : 'placed_at';
    const instance = await bareDuckDB();
    await (
      await instance.connect()
    ).run(`SET TimeZone = 'UTC';
      COPY (SELECT * REPLACE (${placed} AS placed_at) FROM ${literal(csv)}) TO ${literal(path)} (FORMAT ${format.replace('jsonl', 'json')})`);
    return instance.closeSync();
  });
}

export async function ordersCsvs(files: number, rowsEach: number) {
  const paths = [];
  for (let file = 0; file < files; file++) paths.push(await ordersCsv(file * rowsEach, rowsEach));
  return paths;
}
