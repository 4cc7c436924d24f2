import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CHECKOUT, launch, outputOf } from '../support/cli.ts';
import { workspace } from './workspace.ts';
import { bareDuckDB } from '../support/duckdb.ts';

const read = (path: string) => readFileSync(join(CHECKOUT, path), 'utf8');

test('the example gives what its data says and its page shows, also when run again', async () => {
  const { folder, rows } = workspace();
  const run = () =>
    outputOf(launch('npm', ['run', '-s', 'example', '--', join(folder, 'lake')], { cwd: CHECKOUT }));
  const output = await run();
  expect(read('docs/pipelines.md')).toContain(output.slice(0, output.indexOf('\nThe lake is in')));
  for (const layer of ['bronze', 'silver', 'gold'])
    expect(read('docs/pipelines.md')).toContain(read(`examples/flights/definitions/${layer}.sql`));
  expect(await run()).not.toContain('create');

  const duckdb = await (await bareDuckDB()).connect();
  const expected = await duckdb.runAndReadAll(
    `SELECT origin, count(*)::INT AS flights, round(avg(delay), 1) AS mean_delay, max(delay)::INT AS worst_delay
    FROM read_parquet($1) WHERE delay BETWEEN -120 AND 1439 GROUP BY origin ORDER BY origin`,
    [join(CHECKOUT, 'node_modules/vega-datasets/data/flights-3m.parquet')],
  );
  expect(await rows('sql', 'SELECT * EXCLUDE (city) FROM gold.airport_delays ORDER BY origin')).toEqual(
    expected.getRowObjectsJS(),
  );
  const kept =
    'SELECT (SELECT count(*) FROM silver.flights) + (SELECT count(*) FROM silver.flights_dropped) AS n';
  expect(await rows('sql', kept)).toEqual([{ n: 3_000_000 }]);
  expect(await rows('sql', 'DESCRIBE DETAIL gold.airport_delays')).toMatchObject([
    { lastRefreshMode: 'incremental' },
  ]);
});
