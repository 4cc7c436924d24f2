// Seeded inputs, kept between runs. Delete .cache/bench after changing what is generated.
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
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
  const draft = `${path}.draft`;
  mkdirSync(CACHE, { recursive: true });
  rmSync(draft, { recursive: true, force: true });
  await make(draft);
  renameSync(draft, path);
  return path;
}

function* orders(firstId: number, count: number) {
  let state = firstId;
  const below = (limit: number) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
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

/** The same rows in any format. */
export async function ordersIn(format: 'csv' | 'jsonl' | 'parquet', firstId: number, count: number) {
  const csv = await ordersCsv(firstId, count);
  if (format === 'csv') return csv;
  return cached(`orders-${firstId}-${count}.${format}`, async (path) => {
    const placed = format === 'jsonl' ? "strftime(placed_at, '%Y-%m-%dT%H:%M:%SZ')" : 'placed_at';
    const instance = await bareDuckDB();
    await (
      await instance.connect()
    ).run(`SET TimeZone = 'UTC';
      COPY (SELECT * REPLACE (${placed} AS placed_at) FROM ${literal(csv)}) TO ${literal(path)} (FORMAT ${format.replace('jsonl', 'json')})`);
    instance.closeSync();
  });
}

export async function ordersCsvs(files: number, rowsEach: number) {
  const paths = [];
  for (let file = 0; file < files; file++) paths.push(await ordersCsv(file * rowsEach, rowsEach));
  return paths;
}
