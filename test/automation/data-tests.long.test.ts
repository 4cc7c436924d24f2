import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { toArray } from '../../lib/base/collections.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import type { JobRun } from '../../lib/jobs/records.ts';
import type { TestFailure } from '../../lib/table/table.ts';
import { intercepted, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const UNIQUE = `CREATE TABLE t (email STRING); INSERT INTO t VALUES ('ann@example.com');
  CREATE TEST once ON t AS SELECT email, count(*) AS n FROM t GROUP BY email HAVING n > 1`;
const DOUBLE = `INSERT INTO t VALUES ('ann@example.com')`;
const FOLDERS = { schema: 'main', table: 't' };

function watchedLake(setup: Parameters<typeof testLake>[0] = {}) {
  const alarms: TestFailure[] = [];
  const t = testLake({ store: memoryStore(), onTestFailure: (failure) => alarms.push(failure), ...setup });
  const run = async (sql: string) => {
    await t.lake.sql(sql, { userName: 'ada' });
    await t.lake.pipelines.settled();
    await t.lake.tests.settled();
  };
  return { ...t, alarms, run };
}

test('a commit that breaks a test raises the alarm and shows the rows, until one mends it', async () => {
  const { lake, run, alarms, rows, store } = watchedLake();
  await run(UNIQUE);
  expect(await rows('SHOW TESTS')).toMatchObject([
    { name: 'once', table: 'main.t', status: 'passed', version: 1, created_by: 'ada' },
  ]);
  await run(DOUBLE);
  expect(alarms).toMatchObject([{ name: 'once', table: 'main.t', version: 2, failingRows: 1 }]);
  expect(await lake.status.problems()).toMatchObject([
    {
      kind: 'failed_test',
      subject: 'once',
      table: 'main.t',
      detail: expect.stringContaining(
        '1 failing row in version 2 of main.t. {"email":"ann@example.com","n":2}',
      ),
    },
  ]);
  const stored = await toArray(store.list('tables/.silt/tests/'));
  expect(`${(await store.get(stored[0]!.key))!.bytes.toString()} ${JSON.stringify(alarms)}`).not.toContain(
    'ann@',
  );
  await run('DELETE FROM t');
  expect(await lake.status.problems()).toEqual([]);
});

test('the status shows the rows of the versions that failed, and none that were purged since', async () => {
  const { lake, run } = watchedLake();
  await run(`CREATE TABLE banned AS SELECT 'ann@example.com' AS email; CREATE TABLE t AS FROM banned;
    CREATE TEST allowed ON t AS FROM t SEMI JOIN banned USING (email)`);
  await run('DELETE FROM banned');
  expect((await lake.status.problems())[0]!.detail).toContain('ann@');
  await run(`PURGE FROM banned WHERE email = 'ann@example.com'`);
  expect(await lake.status.problems()).toMatchObject([
    { kind: 'failed_test', detail: expect.not.stringContaining('ann@') },
  ]);
});

test('a test that cannot run fails no commit, and says why in the library, SQL and HTTP', async () => {
  const { lake, run, rows, store } = watchedLake();
  await run(`${UNIQUE}; CREATE TEST numeric ON t AS FROM t WHERE email::INT < 0; ${DOUBLE}`);
  expect(await lake.tests.run('t')).toMatchObject([
    { name: 'numeric', status: 'error', error: expect.stringContaining('ann@') },
    { name: 'once', status: 'failed', failingRows: 1, rows: [{ email: 'ann@example.com', n: 2n }] },
  ]);
  const expected = [{ status: 'error' }, { status: 'failed', rows: ['{"email":"ann@example.com","n":2}'] }];
  expect(await rows('RUN TESTS ON t')).toMatchObject(expected);
  const app = createApp(lake, { onError: (error) => expect.unreachable(String(error)) });
  const answer = await app.request('/v1/sql', { method: 'POST', body: JSON.stringify({ sql: 'RUN TESTS' }) });
  expect(await answer.json()).toMatchObject({ rows: expected });
  expect(await (await app.request('/v1/status')).text()).toMatch(/numeric could not run.*ann@/);
  const [stored] = await toArray(store.list('tables/.silt/tests/'));
  expect((await store.get(stored!.key))!.bytes.toString()).not.toContain('ann@');
});

test('loads and refreshes are tested too, and so is what another process committed', async () => {
  const { lake, run, load, alarms, store } = watchedLake();
  await load('t/a.csv', 'n\n1\n');
  await run(`CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM t;
    CREATE TEST small ON t AS FROM t WHERE n > 5; CREATE TEST small ON total AS FROM total WHERE n > 5`);
  await load('t/b.csv', 'n\n9\n');
  await run('SELECT 1');
  expect(alarms.map(({ table }) => table).toSorted()).toEqual(['main.t', 'main.total']);

  await testLake({ store, hasCommitEvents: true }).lake.sql('INSERT INTO t (n) VALUES (7)');
  for (const _ of [1, 2]) await lake.tests.catchUp().then(() => lake.tests.settled());
  expect(alarms.slice(2)).toMatchObject([{ table: 'main.t', failingRows: 2 }]);
  await expect(lake.sql('DROP TEST small')).rejects.toThrow('Say which');
});

test('a burst of commits is tested once, and costs a table without tests one request', async () => {
  const requests: string[] = [];
  const store = intercepted(memoryStore(), (method, key, carryOut) => {
    if (key.includes('.silt/tests/')) requests.push(method);
    return carryOut();
  });
  const { run, alarms } = watchedLake({ store, runtime: { ...systemRuntime, defer: () => () => undefined } });
  await run('CREATE TABLE u (n INT); INSERT INTO u VALUES (1); INSERT INTO u VALUES (2)');
  expect(requests).toEqual(['get']);
  await run([UNIQUE, DOUBLE, DOUBLE, DOUBLE].join(';'));
  expect(alarms).toMatchObject([{ version: 4 }]);
});

test('tests stay through a replacement, go with a DROP, come back with UNDROP, and are not cloned', async () => {
  const { lake, run, column } = watchedLake();
  await run(`${UNIQUE}; CREATE OR REPLACE TABLE t (email STRING); CREATE TABLE copy SHALLOW CLONE t`);
  expect(await column('SHOW TESTS')).toEqual(['once']);
  await run(`${DOUBLE}; ${DOUBLE}`);
  await run('DROP TABLE t');
  expect([await column('SHOW TESTS'), await lake.status.problems()]).toEqual([[], []]);
  await run('UNDROP TABLE t');
  expect(await column('SHOW TESTS ON t')).toEqual(['once']);
  await run('DROP TABLE t; CREATE TABLE t (n INT)');
  expect(await column('SHOW TESTS')).toEqual([]);
});

test('a test is checked when it is created, and replacing or dropping it clears its failure', async () => {
  const { lake, run, rows } = watchedLake();
  await run(`${UNIQUE}; ${DOUBLE}; CREATE VIEW v AS FROM t`);
  await expect(lake.sql('CREATE TEST once ON t AS FROM t')).rejects.toThrow('already exists');
  await expect(lake.sql('CREATE TEST x ON t AS SELECT nope FROM t')).rejects.toThrow('nope');
  await expect(lake.sql('CREATE TEST x ON v AS FROM t')).rejects.toThrow('is a view');
  await expect(lake.sql("CREATE TEST x ON t AS FROM read_csv('a.csv')")).rejects.toThrow('not allowed');
  await run('CREATE OR REPLACE TEST once ON t AS FROM v WHERE email IS NULL');
  expect(await lake.status.problems()).toEqual([]);
  await run('DROP TEST once; DROP TEST IF EXISTS once; DROP TEST IF EXISTS once ON gone');
  expect(await rows('SHOW TESTS')).toEqual([]);
});

test('a test follows a renamed table, and does not read a new table of the old name', async () => {
  const { lake, run, alarms } = watchedLake();
  await run(`${UNIQUE}; ALTER TABLE t RENAME TO u; CREATE TABLE t (email STRING)`);
  await run(`INSERT INTO u VALUES ('ann@example.com')`);
  expect(alarms).toMatchObject([{ name: 'once', table: 'main.u', failingRows: 1 }]);
  expect(await lake.tests.run('t')).toEqual([]);
});

test('a damaged table stops a run of all tests only if it has tests', async () => {
  const { run, store } = watchedLake();
  await run(`${UNIQUE}; CREATE TABLE other (n INT)`);
  const runWithout = async (table: string) => {
    await store.put(`tables/main/${table}/_delta_log/${'0'.repeat(20)}.json`, Buffer.from('{'));
    return testLake({ store }).lake.tests.run();
  };
  expect(await runWithout('other')).toMatchObject([{ name: 'once', status: 'passed' }]);
  await expect(runWithout('t')).rejects.toMatchObject({ code: 'damaged_table' });
});

test('on AWS, a backlog of events tests the newest version once, and slow tests run as one job', async () => {
  const jobs = new Map<string, JobRun>();
  const pace = { ms: 0, perDownloadMs: 0 };
  const { lake, alarms, rows } = watchedLake({
    hasCommitEvents: true,
    startJob: async (job) => void jobs.set(job.run, job),
    runtime: { ...systemRuntime, now: () => Date.now() + pace.ms },
    store: intercepted(memoryStore(), (_, key, carryOut) => {
      if (key.endsWith('.parquet')) pace.ms += pace.perDownloadMs;
      return carryOut();
    }),
  });
  const work = async () => {
    for (const job of jobs.values()) await lake.jobs.worker.step(job);
  };
  await lake.sql(UNIQUE);
  await work();
  expect(await rows('SHOW TESTS')).toMatchObject([{ status: 'passed' }]);

  await lake.sql([DOUBLE, DOUBLE, DOUBLE].join(';'));
  pace.perDownloadMs = 20_000;
  for (const version of [2, 3]) await lake.afterCommit(FOLDERS, version);
  pace.perDownloadMs = 0;
  expect(alarms).toMatchObject([{ version: 4 }]);

  jobs.clear();
  await lake.sql([DOUBLE, DOUBLE].join(';'));
  for (const version of [5, 6]) await lake.afterCommit(FOLDERS, version);
  expect([jobs.size, alarms.length]).toEqual([1, 1]);
  await work();
  expect(alarms).toMatchObject([{ version: 4 }, { version: 6 }]);
});
