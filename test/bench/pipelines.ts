import { strictEqual } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync, linkSync, mkdirSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { launchSilt, outputOf, queryOver, urlOf } from '../support/cli.ts';
import { checkedInTurn, median, type Row, type Sample, timeRatio, warmProcess } from './harness.ts';
import { cached, ordersCsv, ordersCsvs } from './inputs.ts';
import { scaled } from './options.ts';
import { lakeOf } from './row-changes.ts';
import { bareDuckDB } from '../support/duckdb.ts';

const ROWS_A_SECOND = scaled(2.5e6);
const SECONDS = Math.max(6, scaled(60));
const SMALL_ROWS = 100;
const GIVE_UP_MS = 120_000;

const PIPELINE = `
  CREATE STREAMING TABLE silver (CONSTRAINT has_id EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW)
    AS SELECT id, sku, day, amount * quantity AS total FROM STREAM(bronze);
  CREATE MATERIALIZED VIEW gold AS SELECT day, count(*) AS orders, sum(total) AS total FROM silver GROUP BY day`;

const silt = (folder: string, ...args: string[]) => outputOf(launchSilt(['--lake', folder, ...args]));

/** Gives `work` the table's landing folder, and a way to wait until a query's `n` has reached a number. */
async function withServer(
  folder: string,
  work: (
    landing: string,
    reaches: (sql: string, n: number, pollMs: number) => Promise<number>,
  ) => Promise<Sample>,
) {
  const landing = join(folder, 'landing/bronze');
  mkdirSync(landing, { recursive: true });
  const server = launchSilt(['--lake', folder, 'start', '--port', '0']);
  try {
    const url = await urlOf(server);
    return await work(landing, async (sql, n, pollMs) => {
      for (
        const endMs = performance.now() + GIVE_UP_MS;
        performance.now() < endMs;
        await setTimeout(pollMs)
      ) {
        const found: number = (await queryOver(url, sql))?.[0].n ?? 0;
        if (found >= n) return found;
      }
      throw new Error(`${sql} did not reach ${n}:\n${server.output.stderr}`);
    });
  } finally {
    server.child.kill();
    await server.ended;
  }
}

async function asParquet(csv: string) {
  return cached(basename(csv).replace(/csv$/, 'parquet'), async (path) => {
    const duckdb = await (await bareDuckDB()).connect();
    await duckdb.run('COPY (FROM read_csv($csv)) TO $path (FORMAT parquet)', { csv, path });
  });
}

/** A file each second, whatever the server does. A time is one file's delay until a query counts its rows. */
function flood(folder: string, files: string[]) {
  return withServer(folder, async (landing, reaches) => {
    const startMs = performance.now();
    const drops = files.map(async (file, second) => {
      await setTimeout(second * 1000);
      linkSync(file, join(landing, `part-${second}${extname(file)}`));
    });
    const timesMs: number[] = [];
    let rows = 0;
    while (timesMs.length < SECONDS) {
      rows = await reaches('SELECT count(*) AS n FROM bronze', rows + 1, 500);
      while (timesMs.length < rows / ROWS_A_SECOND)
        timesMs.push(performance.now() - startMs - timesMs.length * 1000);
    }
    await Promise.all(drops);
    return { timesMs, answer: rows };
  });
}

function floodRow(format: 'parquet' | 'csv'): Row {
  return {
    name: `flood-${format}`,
    work: `${SECONDS} s of 8-column ${format} files landing at 2.5M rows a second: each file's delay until a query sees it`,
    isExtra: format === 'parquet',
    prepare: () => ordersCsvs(SECONDS, ROWS_A_SECOND),
    async run() {
      const csvs = await ordersCsvs(SECONDS, ROWS_A_SECOND);
      const files = format === 'csv' ? csvs : await Promise.all(csvs.map(asParquet));
      let delaysMs: number[] = [];
      const sides = await checkedInTurn({ siltlake: (folder) => flood(folder, files) }, 1, ({ sample }) => {
        strictEqual(sample.answer, SECONDS * ROWS_A_SECOND);
        delaysMs = sample.timesMs;
      });
      const third = (nth: number) =>
        median(delaysMs.slice((nth * SECONDS) / 3, ((nth + 1) * SECONDS) / 3)) / 1000;
      return {
        sides,
        table: [
          ['median delay in the', 'first third', 'second', 'last'],
          ['seconds', ...[0, 1, 2].map((nth) => third(nth).toFixed(1))],
        ],
        targets: [
          { what: 'longest delay in seconds', value: Math.max(...delaysMs) / 1000, atMost: 15 },
          {
            what: 'growth of the delay from the second third to the last, in seconds',
            value: third(2) - third(1),
            atMost: 1,
          },
        ],
      };
    },
  };
}

/** A lake whose bronze came in `loads` commits of 100,000 rows, with silver and gold behind it. */
function medallion(loads: number) {
  return cached(`medallion-${loads}`, async (folder) => {
    await silt(folder, 'ingest', 'bronze', await ordersCsv(0, 100_000));
    const again = `INSERT INTO bronze SELECT * FROM bronze VERSION AS OF 0;`;
    await silt(folder, 'sql', `${again.repeat(loads - 1)}${PIPELINE}`);
  });
}

function toGold(folder: string, files: string[]) {
  return withServer(folder, async (landing, reaches) => {
    const timesMs = [];
    let answer = 0;
    for (const [index, file] of files.entries()) {
      const startMs = performance.now();
      copyFileSync(file, join(landing, basename(file)));
      answer = await reaches('SELECT sum(orders) AS n FROM gold', 100_000 + (index + 1) * SMALL_ROWS, 50);
      timesMs.push(performance.now() - startMs);
    }
    return { timesMs, answer };
  });
}

export const PIPELINES: Row[] = [
  floodRow('parquet'),
  floodRow('csv'),
  {
    name: 'to-gold',
    work: 'a small file, from its drop through bronze and silver until a query over HTTP sees it in gold',
    prepare: () => medallion(1),
    async run(repeats) {
      const [lake, files] = [await medallion(1), await ordersCsvs(8, SMALL_ROWS)];
      const siltlake = (folder: string) => {
        cpSync(lake, folder, { recursive: true, preserveTimestamps: true });
        return toGold(folder, files);
      };
      const sides = await checkedInTurn({ siltlake }, repeats, ({ sample }) =>
        strictEqual(sample.answer, 100_000 + files.length * SMALL_ROWS),
      );
      return {
        sides,
        targets: [{ what: 'median in seconds', value: sides.siltlake.medianMs / 1000, atMost: 3 }],
      };
    },
  },
  {
    name: 'refresh',
    work: 'silver and gold follow 100 new rows, on a source of 100,000 rows and on one 100 times larger',
    isExtra: true,
    async run(repeats) {
      const files = await ordersCsvs(12, SMALL_ROWS);
      const side = async (loads: number) => {
        const lake = await medallion(loads);
        return async (folder: string) => {
          cpSync(lake, folder, { recursive: true, preserveTimestamps: true });
          const task = JSON.stringify({ folder, files, warmUps: 3 });
          const sample = await warmProcess([
            process.execPath,
            join(import.meta.dirname, 'pipelines.mjs'),
            task,
          ]);
          strictEqual(sample.answer, loads * 100_000 + files.length * SMALL_ROWS);
          return sample;
        };
      };
      const sides = await checkedInTurn(
        { '100k rows': await side(1), '10M rows': await side(100) },
        repeats,
        () => undefined,
      );
      return {
        sides,
        targets: [timeRatio('time to that on the small source', sides['10M rows'], sides['100k rows'], 1.25)],
      };
    },
  },
  {
    name: 'refresh-delete',
    work: 'silver and gold follow a change to 100 rows of a source of 10M, against their rebuild',
    prepare: () => lakeOf(scaled(10e6)),
    async run(repeats) {
      const rows = scaled(10e6);
      const lake = await lakeOf(rows);
      const side =
        (work: { change?: string; isScattered?: boolean; times?: number }, before = '') =>
        (folder: string) => {
          execFileSync('cp', ['-al', join(lake, 'tables'), folder]);
          const pipeline = before + PIPELINE.replace('bronze', 't');
          return warmProcess([
            process.execPath,
            join(import.meta.dirname, 'refresh-delete.mjs'),
            JSON.stringify({ folder, pipeline, rows, times: repeats, ...work }),
          ]);
        };
      const scattered = { change: 'DELETE FROM t', isScattered: true };
      const sides = await checkedInTurn(
        {
          rebuild: side({}),
          'adjacent deletes': side({ change: 'DELETE FROM t' }),
          'scattered deletes, vectors': side(
            scattered,
            "ALTER TABLE t SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true');",
          ),
          // These statements rewrite the whole source, which is most of the row's time.
          'scattered deletes': side({ ...scattered, times: 1 }),
          'scattered updates': side({
            change: 'UPDATE t SET quantity = quantity + 1',
            isScattered: true,
            times: 1,
          }),
        },
        1,
        ({ sample }) => strictEqual(sample.answer, true, 'Gold differs from its query on the source'),
      );
      const target = (name: keyof typeof sides, atMost: number) =>
        timeRatio(`${name}: time to a rebuild's`, sides[name], sides.rebuild, atMost);
      return {
        sides,
        targets: [
          target('adjacent deletes', 0.1),
          target('scattered deletes, vectors', 0.1),
          // Without vectors, each file of silver must be written again.
          target('scattered deletes', 1.25),
          target('scattered updates', 1.25),
        ],
      };
    },
  },
];
