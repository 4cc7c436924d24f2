import { DeleteObjectCommand } from '@aws-sdk/client-s3';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { openLake } from '../../lib/lake/open.ts';
import { bodyOf, get, keysUnder, lake, lowerLimits, post, s3 } from './lake.ts';

const FILES = 11;
const TOTALS = `SELECT city, count(*) AS n, avg(price) AS price, max(note) AS note
  FROM large_sales JOIN large_shops USING (shop) GROUP BY city`;

/** The one-process answer, which this machine has room for. */
let expected: unknown[];
/** A materialized view divides a sum by a count, so its average can have another last digit than a query's. */
let expectedOfView: unknown[];

beforeAll(async () => {
  const direct = await openLake(`aws:${lake.stackName}`);
  await direct.sql(`
    CREATE TABLE large_shops AS SELECT range AS shop, 'city ' || range % 3 AS city FROM range(7);
    CREATE TABLE large_sales PARTITIONED BY (p) AS SELECT range // 2000 AS p, range % 7 AS shop,
      (range % 997 * 0.01)::DECIMAL(9, 2) AS price, md5(range::VARCHAR) AS note FROM range(${FILES * 2000})`);
  expected = (await bodyOf(post('/v1/query', JSON.stringify({ sql: `${TOTALS} ORDER BY city` })))).rows;
  await direct.sql(`CREATE MATERIALIZED VIEW whole_totals AS ${TOTALS}`);
  expectedOfView = (
    await bodyOf(post('/v1/query', JSON.stringify({ sql: 'FROM whole_totals ORDER BY city' })))
  ).rows;
  await direct.sql('DROP MATERIALIZED VIEW whole_totals');
  const { sizeInBytes } = await direct.table('large_sales').describe();
  await direct.close();
  const limits = {
    SILT_LIMIT_CACHE_BYTES: String(Math.floor(sizeInBytes / 10)),
    SILT_LIMIT_JOB_BYTES: '100000',
  };
  const undo = await Promise.all(
    ['read', 'write', 'maintain'].map((service) => lowerLimits(service, limits)),
  );
  return () => Promise.all(undo.map((restore) => restore()));
}, 300_000);

/** Takes away the first result that is stored. That task has then written its files and died, and must run again. */
async function jobWithDeath(path: string, sql: string) {
  const answer = await post(path, JSON.stringify({ sql }));
  expect(answer.status).toBe(202);
  const { id } = (await answer.json()) as { id: string };
  const folder = `tables/.silt/jobs/files/${id}/`;
  let results: string[] = [];
  const countResults = async () =>
    (results = (await keysUnder(folder)).filter((key) => key.includes('/results/'))).length;
  await expect.poll(countResults, { interval: 50, timeout: 240_000 }).toBeGreaterThan(0);
  expect(results.length).toBeLessThan(FILES);
  await s3.send(new DeleteObjectCommand({ Bucket: lake.lakeBucket, Key: folder + results[0] }));
  await expect
    .poll(async () => (await get(`/v1/jobs/${id}`)).status, { timeout: 240_000 })
    .not.toBe('running');
  return get(`/v1/jobs/${id}`);
}

test("a GROUP BY over ten times a function's disk is a job of the function that cannot write", async () => {
  const job = await jobWithDeath('/v1/query', `${TOTALS} ORDER BY city`);
  expect(expected).toHaveLength(3);
  expect(job).toMatchObject({ status: 'succeeded', result: { rows: expected } });

  const refusal = await post('/v1/query', JSON.stringify({ sql: 'SELECT median(note) FROM large_sales' }));
  expect(await refusal.text()).toMatch(
    /because of the aggregate median.*main\.large_sales in Athena, with --engine athena/,
  );
});

test("a derived table's first fill over ten times a function's disk is one commit", async () => {
  const job = await jobWithDeath('/v1/sql', `CREATE MATERIALIZED VIEW large_totals AS ${TOTALS}`);
  expect(job).toMatchObject({
    status: 'succeeded',
    result: { rows: [{ version: 0, num_inserted_rows: 3 }] },
  });
  onTestFinished(() =>
    bodyOf(post('/v1/sql', JSON.stringify({ sql: 'DROP MATERIALIZED VIEW large_totals' }))),
  );
  const { rows } = await bodyOf(
    post('/v1/query', JSON.stringify({ sql: 'FROM large_totals ORDER BY city' })),
  );
  expect(rows).toEqual(expectedOfView);
});
