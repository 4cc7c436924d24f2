import { expect, test } from 'vitest';
import { jobEvent } from '../../lib/aws/job-events.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

test("one table's failure is a failed job that stops no other, until its next turn succeeds", async () => {
  const { lake, stores, column } = testLake({
    store: memoryStore(),
    limits: { jobBytes: 1 },
    hasCommitEvents: true,
  });
  for (const name of ['a', 'b'])
    await lake.sql(
      `CREATE TABLE ${name} TBLPROPERTIES ('silt.maintain.minFiles' = '2') AS SELECT 1 AS n; INSERT INTO ${name} VALUES (2)`,
    );
  const key = 'main/a/_delta_log/00000000000000000002.json';
  await stores.tables.put(key, Buffer.from('not an entry'));
  const statuses = async () => {
    await lake.jobs.runMaintenance();
    return Object.fromEntries((await lake.jobs.list()).map(({ summary, status }) => [summary, status]));
  };
  expect(await statuses()).toEqual({ 'Maintain main.a': 'failed', 'Maintain main.b': 'succeeded' });
  expect([(await lake.table('b').describe()).numFiles, await column('FROM b ORDER BY n')]).toEqual([
    1,
    [1, 2],
  ]);
  await stores.tables.delete([key]);
  expect(await statuses()).toEqual({ 'Maintain main.a': 'succeeded', 'Maintain main.b': 'succeeded' });
});

test('the state machine gets the tables in pages, and two schedules never work on one table', async () => {
  const { lake, stores } = testLake({ store: memoryStore() });
  const call = (event: Parameters<typeof jobEvent>[2]): Promise<any> =>
    jobEvent(lake.jobs, systemRuntime, event);
  for (let table = 0; table < 260; table++)
    await stores.tables.put(`main/t${table}/_delta_log/x`, Buffer.from(''));
  const first = await call({ action: 'tables', after: '' });
  const second = await call({ action: 'tables', after: first.next });
  expect([first.tables.length, new Set([...first.tables, ...second.tables]).size, second.next]).toEqual([
    250,
    260,
    '',
  ]);

  const open = ({ run }: { run: string }) => call({ action: 'open', table: 'main.t0', run });
  const [job, late] = [await open(first), await open(second)];
  expect((await call({ action: 'step', job: late })).status).toBe('ended');
  await call({
    action: 'fail',
    job,
    failure: { Error: 'Runtime.OutOfMemory', Cause: '{"errorMessage": "killed"}' },
  });
  expect((await lake.jobs.get(job.id)).error?.detail).toContain('Runtime.OutOfMemory: killed');
});
