// `silt pg` beside a real PostgreSQL, with psql as the client of both.
import { strictEqual } from 'node:assert';
import { createHash } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { startPostgres } from '../interop/databases.ts';
import { launch, outputOf } from '../support/cli.ts';
import { startSiltPg } from '../support/silt-pg.ts';
import { checkedInTurn, type Row, type Sample, timeRatio } from './harness.ts';
import { CACHE } from './inputs.ts';
import { scaled } from './options.ts';

const [WARM_UPS, PINGS] = [100, 200];

const ordersSql = (
  rows: number,
) => `CREATE TABLE orders AS SELECT n::BIGINT AS id, 'customer ' || n % 9973 AS customer,
  ((n % 100000)::INT * 0.01)::DECIMAL(12,2) AS amount, n + 0.25::FLOAT8 AS weight, n % 3 = 0 AS paid,
  TIMESTAMPTZ '2026-01-01 00:00:00+00' + n * INTERVAL '1 second' AS placed FROM generate_series(1, ${rows}) AS numbers(n)`;

const psql = (url: string, ...args: string[]) =>
  outputOf(
    launch('psql', ['-XAt', '-v', 'ON_ERROR_STOP=1', url, ...args], {
      env: { PATH: process.env.PATH, PGTZ: 'UTC' },
    }),
  );

async function ping(connectionString: string): Promise<Sample> {
  const client = new pg.Client({ connectionString });
  await client.connect();
  const timesMs = [];
  for (let count = 0; count < WARM_UPS + PINGS; count++) {
    const startMs = performance.now();
    strictEqual((await client.query('SELECT 1 AS n')).rows[0].n, 1);
    timesMs.push(performance.now() - startMs);
  }
  await client.end();
  return { timesMs: timesMs.slice(WARM_UPS) };
}

/** psql's own timing runs from sending the query to having its last row, and leaves out the printing. */
async function stream(url: string, folder: string): Promise<Sample> {
  const file = join(folder, 'rows');
  const printed = await psql(url, '-o', file, '-c', '\\timing on', '-c', 'SELECT * FROM orders');
  const lines = readFileSync(file, 'latin1').split('\n').toSorted();
  return {
    timesMs: [Number(/Time: ([\d.]+) ms/.exec(printed)![1])],
    answer: createHash('sha256').update(lines.join('\n')).digest('hex'),
  };
}

export const WIRE: Row = {
  name: 'wire',
  work: 'silt pg and PostgreSQL: a warm SELECT 1, and 1,000,000 rows of six types into psql',
  standsApart: true,
  async run(repeats) {
    const lake = mkdtempSync(join(CACHE, 'run-'));
    const [ours, theirs] = await Promise.all([startSiltPg(lake), startPostgres()]);
    try {
      await Promise.all([
        psql(ours.url, '-c', ordersSql(scaled(1e6))),
        psql(theirs.url, '-c', ordersSql(scaled(1e6)), '-c', 'VACUUM orders'),
      ]);
      let agreed: unknown;
      const sides = {
        ...(await checkedInTurn(
          { 'SELECT 1, silt pg': () => ping(ours.url), 'SELECT 1, PostgreSQL': () => ping(theirs.url) },
          1,
          () => undefined,
        )),
        ...(await checkedInTurn(
          {
            'rows, silt pg': (folder) => stream(ours.url, folder),
            'rows, PostgreSQL': (folder) => stream(theirs.url, folder),
          },
          repeats,
          ({ name, sample }) =>
            strictEqual(sample.answer, (agreed ??= sample.answer), `${name} are other rows`),
        )),
      };
      return {
        sides,
        targets: [
          {
            what: 'milliseconds for a warm SELECT 1',
            value: sides['SELECT 1, silt pg'].medianMs,
            atMost: 10,
          },
          timeRatio(
            "time for the rows, to PostgreSQL's",
            sides['rows, silt pg'],
            sides['rows, PostgreSQL'],
            2,
          ),
        ],
      };
    } finally {
      await Promise.all([ours.stop(), theirs.stop()]);
      rmSync(lake, { recursive: true, force: true });
    }
  },
};
