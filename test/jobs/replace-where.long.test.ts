import { expect, test } from 'vitest';
import { memoryStore } from '../support/faults.ts';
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
