import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { SiltError } from '../../lib/base/errors.ts';
import { intercepted, memoryStore, withDyingTasks } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { steppedLake } from '../support/stepped-jobs.ts';

test('REPLACE WHERE as a job gives the rows, counts and changes of one process', async () => {
  const whole = testLake({ store: memoryStore() });
  const t = steppedLake({ store: memoryStore(), limits: { jobBytes: 1, taskBytes: 1 } });
  for (const { lake } of [whole, t])
    await lake.sql(`
      CREATE TABLE t (id BIGINT, part BIGINT, n BIGINT) PARTITIONED BY (part) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true');
      INSERT INTO t SELECT range, range % 2, 0 FROM range(20);
      CREATE TABLE s PARTITIONED BY (part) AS SELECT range AS id, range % 2 AS part FROM range(30)`);
  const run = async (sql: string) => {
    expect(await t.lake.jobs.sql('json', sql, { patienceMs: 600_000 })).toHaveProperty('job');
    return t.finish();
  };
  for (const rest of [
    'id < 5 VALUES (1, 1, 7)',
    'id >= 15 SELECT id, part, 8 FROM s WHERE id > 17',
    'part = 1 SELECT id % 4, 1, count(*) FROM s GROUP BY ALL',
  ]) {
    const sql = `INSERT INTO t REPLACE WHERE ${rest}`;
    const { job, rounds } = await run(sql);
    expect([job.error, job.result?.rows, rounds[0]! > 1]).toEqual([undefined, await whole.rows(sql), true]);
  }
  const { job } = await run('INSERT INTO t REPLACE WHERE id > 3 SELECT id, part, 9 FROM s');
  expect(job.error?.detail).toContain('REPLACE WHERE does not hold');
  for (const from of ['* FROM t', "* EXCLUDE (_commit_timestamp) FROM table_changes('t', 1)"])
    expect(await t.rows(`SELECT ${from} ORDER BY ALL`)).toEqual(
      await whole.rows(`SELECT ${from} ORDER BY ALL`),
    );
});

test('REPLACE WHERE as a job commits once beside an append, and not at all once cancelled or revoked', async () => {
  const t = steppedLake({ store: memoryStore(), limits: { jobBytes: 1, taskBytes: 1 } });
  await t.lake.sql(`CREATE TABLE t AS SELECT range AS id, 0 AS n FROM range(3); CREATE TABLE s AS FROM t;
    CREATE USER ana; GRANT ALL ON TABLE t TO ana; GRANT SELECT ON TABLE s TO ana`);
  const ana = await t.lake.as('ana');
  const run = async (afterTasks: (id: string) => unknown) => {
    await ana.jobs.sql('json', 'INSERT INTO t REPLACE WHERE id > 0 SELECT id, 1 FROM s WHERE id > 0');
    const { job } = await t.finish((round, id) => round === 1 && afterTasks(id));
    return [job.status, await t.column('SELECT id * 10 + n FROM t ORDER BY 1')];
  };
  expect(await run((id) => t.lake.jobs.cancel(id))).toEqual(['cancelled', [0, 10, 20]]);
  expect(await run(() => t.lake.sql('REVOKE SELECT ON TABLE s FROM ana'))).toEqual(['failed', [0, 10, 20]]);
  await t.lake.sql('GRANT SELECT ON TABLE s TO ana');
  const finishTwice = async () => {
    await t.lake.sql('INSERT INTO t VALUES (0, 5), (1, 5)');
    await Promise.all([1, 2].map(() => t.lake.jobs.worker.step(t.started.at(-1)!)));
  };
  expect(await run(finishTwice)).toEqual(['succeeded', [0, 5, 11, 21]]);
});

test('REPLACE WHERE as a job commits once for its key, though its tasks and its finish die', async () => {
  const [store, died] = [memoryStore(), new Set<string>()];
  let diesAtRecord = false;
  const t = steppedLake({
    limits: { jobBytes: 1, taskBytes: 1 },
    store: intercepted(withDyingTasks(store, died), async (method, key, carryOut) => {
      const isDying = diesAtRecord && method === 'swap' && key.includes('/records/');
      if (isDying) throw new SiltError('storage_failed', 'The step died.');
      return carryOut();
    }),
  });
  await t.lake.sql('CREATE TABLE t AS SELECT range AS id, 0 AS n FROM range(3); CREATE TABLE s AS FROM t');
  const sql = 'INSERT INTO t REPLACE WHERE id > 0 SELECT id, 1 FROM s WHERE id > 0';
  const send = (text = sql) => t.lake.jobs.sql('json', text, { idempotencyKey: 'k' }) as Promise<any>;
  const { id } = (await send()).job;
  const { job } = await t.finish(async () => {
    expect((await send()).job.id).toBe(id);
    diesAtRecord = true;
    await expect(t.lake.jobs.worker.step(t.started.at(-1)!)).rejects.toThrow('The step died');
    diesAtRecord = false;
    await t.lake.sql('INSERT INTO t VALUES (5, 5)');
  });
  const counts = { version: 1, num_inserted_rows: 2, num_deleted_rows: 2 };
  expect([died.size, job.result.rows]).toMatchObject([2, [counts]]);
  expect((await send()).job).toMatchObject({ id, status: 'succeeded' });
  expect(await t.column('SELECT id * 10 + n FROM t ORDER BY 1')).toEqual([0, 11, 21, 55]);
  await expect(send(`${sql} AND true`)).rejects.toMatchObject({ code: 'key_reused' });
  // These are the first file, the copy of its kept row, the new rows and the appended row.
  const files = (await toArray(store.list('tables/main/t/'))).filter(({ key }) => key.includes('/part-'));
  expect(files).toHaveLength(4);
});
