// What a load leaves behind: how large its files are, and how long a query on them takes.
import { deepStrictEqual } from 'node:assert';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { sum } from '../../lib/base/collections.ts';
import { literal } from '../../lib/base/quote.ts';
import { bareDuckDB } from '../support/duckdb.ts';
import { median, peerTask, type Row, tableIn } from './harness.ts';
import { CACHE } from './inputs.ts';
import { orders, reviews, run, silt } from './large-files.ts';

const PASSES = 5;
/** How Siltlake has DuckDB write the rows of an INSERT. */
const BY_DUCKDB = 'FORMAT parquet, COMPRESSION snappy, WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 8192';

const LOADS = {
  'csv-5m': { input: orders, columns: 'id, customer, sku, amount, quantity, paid, day, placed_at' },
  'csv-text': { input: reviews, columns: 'id, author, title, body, rating, price_change, posted_at' },
};

const filesIn = (folder: string) =>
  readdirSync(folder)
    .filter((name) => name.endsWith('.parquet'))
    .map((name) => join(folder, name));

/** The bytes and query time of one file's rows, as each writer stores them. */
async function byWriter(file: string, columns: string) {
  const folder = mkdtempSync(join(CACHE, 'run-'));
  const instance = await bareDuckDB();
  try {
    const duckdb = await instance.connect();
    await duckdb.run('SET enable_external_file_cache = false');
    const tables = {
      siltlake: tableIn(folder),
      DuckDB: join(folder, 'duckdb'),
      'delta-rs': join(folder, 'delta-rs'),
    };
    await run(silt(folder, 'ingest', 't', file));
    await run(peerTask('ingest', { table: tables['delta-rs'], file }));
    mkdirSync(tables.DuckDB);
    const rowsIn = (table: string) => `read_parquet(${literal(filesIn(table))})`;
    await duckdb.run(
      `COPY (FROM ${rowsIn(tables.siltlake)}) TO ${literal(join(tables.DuckDB, 'all.parquet'))} (${BY_DUCKDB})`,
    );
    const writers = Object.entries(tables).map(([name, table]) => ({ name, table, timesMs: [] as number[] }));
    let agreed: unknown;
    for (let pass = 0; pass < PASSES; pass++) {
      for (const { table, timesMs } of writers) {
        const startMs = performance.now();
        const answer = (
          await duckdb.runAndReadAll(`SELECT bit_xor(hash(${columns})) FROM ${rowsIn(table)}`)
        ).getRows();
        timesMs.push(performance.now() - startMs);
        deepStrictEqual(answer, (agreed ??= answer));
      }
    }
    return writers.map(({ name, table, timesMs }) => ({
      name,
      bytes: sum(filesIn(table).map((path) => statSync(path).size)),
      ms: median(timesMs),
    }));
  } finally {
    instance.closeSync();
    rmSync(folder, { recursive: true, force: true });
  }
}

export const WRITTEN_FILES: Row = {
  name: 'files',
  work: "the files that a load writes, and bare DuckDB's time to read all their values",
  prepare: () => Promise.all([orders(), reviews()]),
  async run() {
    const table = [['load', 'written by', 'size', 'query']];
    const targets = [];
    for (const [load, { input, columns }] of Object.entries(LOADS)) {
      const writers = await byWriter((await input()).large, columns);
      const [ours, duckdb] = writers;
      table.push(
        ...writers.map(({ name, bytes, ms }) => [
          load,
          name,
          `${(bytes / 1e6).toFixed(1)} MB`,
          `${ms.toFixed(0)} ms`,
        ]),
      );
      targets.push(
        { what: `size to DuckDB's, ${load}`, value: ours!.bytes / duckdb!.bytes, atMost: 1 },
        { what: `query time to that on DuckDB's, ${load}`, value: ours!.ms / duckdb!.ms, atMost: 1 },
      );
    }
    return { table, targets };
  },
};
