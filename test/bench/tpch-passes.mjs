import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Runs the queries once to warm up, and again timed. `rowsOf` gives a query's rows as objects. */
export async function tpchPasses(folder, rowsOf) {
  const queries = JSON.parse(readFileSync(join(folder, 'queries.json'), 'utf8'));
  for (const sql of queries) await rowsOf(sql);
  const answer = [];
  for (const sql of queries) {
    const startMs = performance.now();
    const rows = await rowsOf(sql);
    const ms = performance.now() - startMs;
    answer.push({ ms, rows: rows.map((row) => Object.values(row).map(String)) });
  }
  return { timesMs: [answer.reduce((total, { ms }) => total + ms, 0)], answer };
}
