import { expect, test } from 'vitest';
import { createClient } from '../../client/client.ts';
import { createApp } from '../../lib/api/app.ts';
import { toArray } from '../../lib/base/collections.ts';
import { SiltError } from '../../lib/base/errors.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { JobRecords, type JobRun } from '../../lib/jobs/records.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { HIDDEN_FAILURE } from '../../lib/pipelines/disclosure.ts';
import { intercepted } from '../support/faults.ts';
import { FILES, largeTable, salesFrom } from '../support/large-table.ts';

/** The test takes the state machine's place. Every other task dies once after its work, and is repeated. */
async function setup() {
  const started: JobRun[] = [];
  const died = new Set<string>();
  const t = await largeTable(
    (store) =>
      intercepted(store, async (method, key, carryOut) => {
        if (method !== 'create' || !/\/results\/\d*[02468]$/.test(key) || died.has(key)) return carryOut();
        died.add(key);
        throw new SiltError('storage_failed', 'The task died.');
      }),
    { startJob: async (job) => void started.push(job) },
  );
  const { worker } = t.small.lake.jobs;
  const drive = async (afterTasks?: (job: JobRun) => Promise<unknown>) => {
    const job = started.at(-1)!;
    let count = 0;
    for (let step = await worker.step(job); step.status !== 'ended'; step = await worker.step(job)) {
      const run = (task: number) => worker.runTask({ ...job, stage: step.stage, task });
      for (const task of step.tasks) await run(task).catch(() => run(task));
      if (count === 0 && step.tasks.length > 0) await afterTasks?.(job);
      count += step.tasks.length;
    }
    const { status, result, error } = await t.small.lake.jobs.get(job.id);
    return {
      tasks: count,
      status,
      error: error?.detail,
      rows:
        result &&
        JSON.parse(JSON.stringify(result, (_, value) => (value?.isLosslessNumber ? Number(value) : value)))
          .rows,
    };
  };
  const job = async (
    sql: string,
    afterTasks?: Parameters<typeof drive>[0],
    lake: Lake = t.small.lake,
    idempotencyKey?: string,
  ) => {
    expect(await lake.jobs.sql('json', sql, { patienceMs: 600_000, idempotencyKey })).toHaveProperty('job');
    return drive(afterTasks);
  };
  const expectRows = async (table: string, sql: string) =>
    expect(
      await t.whole.rows(`(FROM ${table} EXCEPT ALL (${sql})) UNION ALL ((${sql}) EXCEPT ALL FROM ${table})`),
    ).toEqual([]);
  const keysUnder = async (prefix: string) => (await toArray(t.store.list(prefix))).map(({ key }) => key);
  return { ...t, job, drive, died, started, expectRows, keysUnder };
}

const TOTALS =
  'SELECT city, count(*) AS n, sum(price) AS total FROM sales JOIN shops USING (shop) GROUP BY city';

test("a reader's query runs as tasks, at the versions of its plan and under the reader's name", async () => {
  const { whole, small, job, died, keysUnder } = await setup();
  await whole.lake.sql(`
    CREATE VIEW mine AS FROM shops WHERE current_user = 'ana' AND shop < 2;
    CREATE VIEW some_sales AS FROM sales WHERE shop = 1;
    CREATE USER ana; CREATE USER bo; GRANT SELECT ON TABLE sales TO ana; GRANT SELECT ON VIEW mine TO ana; GRANT SELECT ON VIEW some_sales TO bo`);
  const sql =
    'SELECT city, current_user AS who, count(*) AS n FROM sales JOIN mine USING (shop) GROUP BY city ORDER BY city';
  const ana = await small.lake.as('ana');
  expect(
    await job(sql, () => whole.lake.sql(`INSERT INTO sales ${salesFrom(7000, 7)}; DELETE FROM shops`), ana),
  ).toEqual({
    tasks: FILES,
    status: 'succeeded',
    rows: [0, 1].map((shop) => ({ city: `city ${shop}`, who: 'ana', n: 572 })),
  });
  expect(died.size).toBe(FILES / 2);
  expect(await keysUnder('tables/.silt/jobs/files/')).toEqual([expect.stringContaining('/output/')]);

  const revoked = await job(
    'SELECT max(note) FROM sales',
    () => whole.lake.sql('REVOKE SELECT ON TABLE sales FROM ana'),
    ana,
  );
  expect(revoked).toMatchObject({
    status: 'failed',
    error: expect.stringContaining('main.sales does not exist'),
  });
  const refusal = await (await small.lake.as('bo')).sql('SELECT max(note) FROM some_sales').catch(String);
  expect(refusal).toContain('because of a view of tables that you may not read');
  expect(refusal).not.toContain('main.sales');
});

test("PURGE deletes a running query's parts, and the query answers without the purged rows", async () => {
  const { whole, job, keysUnder } = await setup();
  const rowFiles = async () =>
    (await keysUnder('tables/.silt/jobs/files/')).filter((key) => /\/(parts|attachments)\//.test(key));
  const ended = await job(`${TOTALS} ORDER BY city`, async () => {
    expect((await rowFiles()).length).toBeGreaterThan(FILES);
    await whole.lake.sql("PURGE FROM shops WHERE city = 'city 1'");
    expect(await rowFiles()).toEqual([]);
  });
  expect(ended).toMatchObject({ tasks: 2 * FILES, rows: await whole.rows(`${TOTALS} ORDER BY city`) });
  expect(ended.rows).toHaveLength(2);
});

test('CREATE TABLE AS and INSERT commit once, beside other writers, and nothing if cancelled', async () => {
  const { whole, small, job, expectRows, keysUnder } = await setup();
  const rows = 'SELECT id, upper(note) AS note, city FROM sales JOIN shops USING (shop)';
  const create = `CREATE TABLE copied TBLPROPERTIES ('delta.columnMapping.mode' = 'name') AS ${rows}`;
  expect(await job(create)).toMatchObject({ tasks: FILES, rows: [{ version: 0, num_inserted_rows: 2858 }] });
  await expectRows('copied', rows);

  const failing = 'CREATE TABLE never AS SELECT note, (id * 600000)::INT AS n FROM sales';
  expect(await job(failing)).toMatchObject({ status: 'failed' });
  expect((await keysUnder('tables/main/never/')).filter((key) => key.endsWith('.parquet'))).toEqual([]);

  const insert = (during?: Parameters<typeof job>[1]) =>
    job(`INSERT INTO copied ${rows}`, during, small.lake, 'key');
  expect(await insert(({ id }) => small.lake.jobs.cancel(id))).toMatchObject({ status: 'cancelled' });
  const beside = () => whole.lake.sql("INSERT INTO copied VALUES (-1, 'a', 'b')");
  expect(await insert(beside)).toMatchObject({ tasks: FILES, rows: [{ version: 2 }] });
  expect(await insert()).toMatchObject({ tasks: 0, rows: [{ version: 2 }] });
  await expectRows('copied', `${rows} UNION ALL ${rows} UNION ALL SELECT -1, 'a', 'b'`);

  await whole.lake.sql(
    'CREATE TABLE totals (k BIGINT GENERATED ALWAYS AS IDENTITY, city STRING, n BIGINT NOT NULL, total DECIMAL(20, 2))',
  );
  await job(`INSERT INTO totals (city, n, total) ${TOTALS} ORDER BY city`);
  await expectRows('totals', `SELECT row_number() OVER (ORDER BY city), * FROM (${TOTALS})`);
  expect(
    await job('INSERT INTO totals (city, n) SELECT note, nullif(id, 3500) FROM sales WHERE id % 100 = 0'),
  ).toMatchObject({
    status: 'failed',
    error: expect.stringContaining('Nothing was written to main.totals'),
  });
});

test('derived tables are filled and rebuilt by tasks, and then follow their sources', async () => {
  const { whole, small, job, drive, started, expectRows } = await setup();
  const named = (from: string) => `SELECT id, qty, city FROM ${from} JOIN shops USING (shop)`;
  const append = (first: number) => () => whole.lake.sql(`INSERT INTO sales ${salesFrom(first, 9)}`);
  expect(await job(`CREATE MATERIALIZED VIEW totals AS ${TOTALS}`, append(5000))).toMatchObject({
    tasks: FILES,
    status: 'succeeded',
  });
  await expectRows('totals', TOTALS);
  const filled = await job(
    `CREATE STREAMING TABLE named (CONSTRAINT some EXPECT (qty > 0) ON VIOLATION DROP ROW) AS ${named('STREAM(sales)')}`,
  );
  expect(filled.status).toBe('succeeded');

  await whole.lake.sql('DELETE FROM sales WHERE id IN (7, 11, 3500)');
  for (const table of ['totals', 'named'])
    expect(await whole.rows(`REFRESH ${table}`)).toMatchObject([{ mode: 'incremental' }]);
  await expectRows('named', `${named('sales')} WHERE qty > 0`);
  await expectRows('(SELECT id FROM named_dropped)', `SELECT id FROM (${named('sales')}) WHERE qty = 0`);

  const rebuilt = await job('REFRESH totals FULL', () =>
    append(6000)().then(() => whole.lake.sql('REFRESH totals')),
  );
  expect(rebuilt.rows).toMatchObject([{ mode: 'full', reason: 'it was asked for' }]);
  await expectRows('totals', TOTALS);

  // A task's error could quote a row of a source that this user may not read.
  await whole.lake
    .sql(`CREATE MATERIALIZED VIEW checked (CONSTRAINT known EXPECT (id >= 0) ON VIOLATION FAIL UPDATE) AS SELECT id, note FROM sales;
    CREATE USER ana; GRANT ALL ON TABLE checked TO ana; INSERT INTO sales (id, p, note) VALUES (-1, 0, 'secret')`);
  expect(await job('REFRESH checked FULL', undefined, await small.lake.as('ana'))).toMatchObject({
    status: 'failed',
    error: HIDDEN_FAILURE,
  });
  expect(await whole.rows('DESCRIBE DETAIL checked')).toMatchObject([
    { freshness: 'failed', expectations: { known: 1 }, refreshError: expect.stringContaining('secret') },
  ]);
  await whole.lake.sql('DROP TABLE checked');

  // A commit that calls for a rebuild starts one job, however many follow it.
  await whole.lake.sql(
    "DROP TABLE named; DROP TABLE shops; CREATE TABLE shops AS SELECT 1 AS shop, 'one' AS city",
  );
  for (const version of [1, 2]) await small.lake.afterCommit({ schema: 'main', table: 'sales' }, version);
  expect(started.at(-1)).toEqual(started.at(-2));
  expect(await drive()).toMatchObject({ status: 'succeeded' });
  await expectRows('totals', TOTALS);
});

test('a call that may only read follows its large query as a job, and such a job can never write', async () => {
  const { whole, small } = await largeTable();
  const app = createApp(small.lake, { onError: expect.unreachable });
  const client = createClient({
    url: 'http://localhost',
    fetch: async (url, init) => app.fetch(new Request(url, init)),
  });
  const ids = new Set<string>();
  const read = async (sql: string, limit: number) =>
    (await client.sql(sql, { readOnly: true, limit, onJob: ({ id }) => ids.add(id) })).rows;
  expect(await read("FROM sales WHERE note LIKE '%a'", 3)).toHaveLength(3);
  expect(await read('SELECT max(note) FROM sales', 0)).toEqual([]);
  expect(ids.size).toBe(0);
  for (const sql of ['SELECT id FROM sales ORDER BY note', 'SELECT id FROM sales WHERE id % 1000 = 999'])
    expect(await read(sql, 3)).toEqual((await whole.lake.sql(`${sql} LIMIT 3`)).rows);
  expect([...ids].map((id) => id[0])).toEqual(['q', 'q']);

  // Whoever may store such records could put anything in one.
  for (const request of [
    { kind: 'sql', sql: 'DROP TABLE shops', format: 'json' },
    { kind: 'maintain', table: 'sales' },
  ]) {
    const forged = { id: `q${'0'.repeat(31)}`, run: request.kind };
    await new JobRecords(whole.stores.tables, systemRuntime).open({
      ...forged,
      summary: '',
      position: 0,
      request,
    });
    await small.lake.jobs.worker.step(forged);
    expect(await small.lake.jobs.get(forged.id)).toMatchObject({
      status: 'failed',
      error: { code: 'forbidden_sql' },
    });
  }
});
