// Bronze to silver to gold, on three million US flights: `npm run example [-- LAKE]`. docs/pipelines.md walks through it.
// Data: US Bureau of Transportation Statistics and Federal Aviation Administration, as packaged by vega-datasets.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { openLake } from 'siltlake';

const DATA = join(import.meta.dirname, '../../node_modules/vega-datasets/data');
const SILT = join(import.meta.dirname, '../../dist/silt.cjs');
const folder = process.argv[2] ?? join(import.meta.dirname, 'lake');
const lake = await openLake(folder, { onWarning: console.error });
const spill = join(tmpdir(), `duckdb-spill-${process.pid}`);
const supplier = await (await DuckDBInstance.create(':memory:', { temp_directory: spill })).connect();

/** Plays the supplier, who sends a Parquet file each month. Midnight counts as the end of a day. */
async function dropMonth(month) {
  const landing = join(folder, 'landing/bronze.flights');
  const file = join(landing, `2001-0${month}.parquet`);
  mkdirSync(landing, { recursive: true });
  if (!existsSync(file))
    await supplier.run(
      'COPY (FROM read_parquet($all) WHERE month(date - INTERVAL 1 MINUTE) = $month) TO $file',
      {
        all: join(DATA, 'flights-3m.parquet'),
        month,
        file,
      },
    );
  // `silt start` and the AWS stack do this by themselves.
  const { receipts, failures } = await lake.files.sweep();
  const problem = failures[0]?.error ?? receipts.find(({ error }) => error)?.error;
  if (problem) throw new Error(problem);
  await lake.pipelines.settled();
}

async function show(title, sql) {
  console.log(`\n${title}`);
  for await (const chunk of (await lake.sqlAs('csv', sql)).read()) process.stdout.write(chunk);
}

try {
  const apply = ['--lake', folder, 'apply', join(import.meta.dirname, 'definitions')];
  execFileSync(process.execPath, [SILT, ...apply], { stdio: 'inherit' });
  await lake.files.ingest('bronze.airports', [join(DATA, 'airports.csv')]);

  for (const month of [1, 2, 3, 4, 5, 6]) {
    await dropMonth(month);
    const { rows } = await lake.sql('SELECT sum(flights) AS flights FROM gold.airport_delays');
    console.log(`2001-0${month} has landed, and gold counts ${Number(rows[0].flights)} flights.`);
  }

  await show(
    'The large airports with the longest delays:',
    'FROM gold.airport_delays WHERE flights > 50000 ORDER BY mean_delay DESC, origin LIMIT 3',
  );
  await show(
    'Rows that silver dropped:',
    `SELECT _expectation, count(*) AS flights, min(delay_minutes) AS least, max(delay_minutes) AS most
    FROM silver.flights_dropped GROUP BY ALL`,
  );
  console.log(`\nThe lake is in ${folder}`);
} finally {
  await lake.close();
}
