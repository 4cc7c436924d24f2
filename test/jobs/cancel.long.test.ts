import { expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import type { JobRun } from '../../lib/jobs/records.ts';
import { hurriedRuntime, intercepted, isLogEntry, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const ENDLESS = '(SELECT max(hash(range)) % 7 FROM range(1000000000000))';

function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

/** A worker that is held up at the first request that `holdsAt` picks, and another process on the same lake. */
async function setup(
  holdsAt: (method: string, key: string) => boolean,
  options: { limits?: object; isPaused?: boolean; isElsewhere?: boolean } = {},
) {
  const store = memoryStore();
  const [reached, released] = [latch(), latch()];
  const slow = intercepted(store, async (method, key, carryOut) => {
    if (holdsAt(method, key)) await (reached.open(), released.opened);
    return carryOut();
  });
  // To a process whose sleeps take no time, the worker soon seems dead.
  const other = testLake({ store, runtime: options.isPaused ? hurriedRuntime() : systemRuntime });
  await other.lake.sql('CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE u AS SELECT 1 AS n');
  const runs: JobRun[] = [];
  const worker = testLake({
    store: slow,
    limits: options.limits,
    runtime: options.isPaused ? { ...systemRuntime, defer: () => () => undefined } : systemRuntime,
    startJob: options.isElsewhere ? async (run) => void runs.push(run) : undefined,
  });
  return {
    other,
    worker,
    runs,
    reached: reached.opened,
    release: released.open,
    async start(sql: string) {
      const started = await worker.lake.jobs.sql('json', sql);
      return 'job' in started ? started.job.id : expect.unreachable();
    },
    /** Cancels the job, and lets the worker go on once the record shows that. */
    async cancelAndRelease(id: string) {
      const cancelling = other.lake.jobs.cancel(id);
      await expect
        .poll(() => other.lake.jobs.get(id))
        .toMatchObject({ status: 'running', isCancelling: true });
      released.open();
      return cancelling;
    },
    values: async () => [await other.column('FROM t'), await other.column('FROM u')],
  };
}

const atEntry = isLogEntry;
const atLease = (method: string, key: string) => method === 'get' && key.endsWith('_silt/lease');
const atDataOf = (table: string) => (_: string, key: string) => key.includes(`main/${table}/_delta_log`);

test('a cancel from another process stops a step in the middle of a statement', async () => {
  const { other, worker, runs, start, reached, release, values } = await setup(atDataOf('t'), {
    isElsewhere: true,
  });
  const id = await start(`UPDATE t SET n = ${ENDLESS}; DELETE FROM u`);
  // As the state machine calls it, with no signal. It would never return if the query went on.
  const stepping = worker.lake.jobs.worker.step(runs[0]!);
  await reached.then(release);
  expect(await other.lake.jobs.cancel(id)).toMatchObject({ status: 'cancelled', committed: [] });
  await stepping;
  expect(await worker.lake.jobs.worker.step(runs[0]!)).toMatchObject({ status: 'ended' });
  expect(await values()).toEqual([[1], [1]]);
});

test('a commit that is ready but not sent stays out', async () => {
  const { start, reached, cancelAndRelease, values } = await setup(atLease);
  const id = await start('UPDATE t SET n = 2; DELETE FROM u');
  await reached;
  expect(await cancelAndRelease(id)).toMatchObject({ status: 'cancelled', committed: [] });
  expect(await values()).toEqual([[1], [1]]);
});

test('a job names the commit that won the race, and runs no statement after it', async () => {
  const { other, start, reached, cancelAndRelease, values } = await setup(atEntry);
  const id = await start('UPDATE t SET n = 2; CREATE VIEW v AS SELECT 1; DELETE FROM u');
  await reached;
  expect(await cancelAndRelease(id)).toMatchObject({
    status: 'cancelled',
    committed: [{ table: 'main.t', version: 1 }],
  });
  expect([await values(), await other.rows('SHOW VIEWS')]).toEqual([[[2], [1]], []]);
});

test.each([
  ['with no tasks', {}],
  ['with tasks', { jobBytes: 1 }],
])('a job %s whose last commit won the race has succeeded', async (_, limits) => {
  const { start, reached, cancelAndRelease, values } = await setup(atEntry, { limits });
  const id = await start('UPDATE t SET n = 2');
  await reached;
  expect(await cancelAndRelease(id)).toMatchObject({ status: 'succeeded', result: { rows: [{}] } });
  expect(await values()).toEqual([[2], [1]]);
});

test.each(['UPDATE t SET n = 2', 'INSERT INTO t VALUES (2)', 'CREATE TABLE fresh AS SELECT 2 AS n'])(
  'a worker that paused as it sent its entry commits nothing when it wakes: %s',
  async (sql) => {
    const { other, worker, start, reached, release, values } = await setup(atEntry, { isPaused: true });
    const id = await start(sql);
    await reached;
    expect(await other.lake.jobs.cancel(id)).toMatchObject({ status: 'cancelled', committed: [] });
    release();
    await worker.lake.jobs.close();
    expect([await values(), (await other.rows('SHOW TABLES')).length]).toEqual([[[1], [1]], 2]);
    await other.lake.sql('CREATE TABLE fresh AS SELECT 3 AS n');
    expect((await other.lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
  },
);

test("a job's statement that reads its own table sees a rival's rows", async () => {
  const { other, worker, start, reached, release } = await setup(atEntry);
  const id = await start('INSERT INTO t SELECT sum(n)::INT FROM t');
  await reached;
  await other.lake.sql('INSERT INTO t VALUES (10)');
  release();
  await worker.lake.jobs.wait(id);
  expect(await other.column('FROM t ORDER BY n')).toEqual([1, 10, 11]);
});

test('a cancelled backfill loads no more files', async () => {
  const { other, worker, reached, cancelAndRelease, values } = await setup(atLease);
  await other.stores.landing.put('t/a.csv', Buffer.from('n\n5\n'));
  const { id } = await worker.lake.jobs.backfill('t');
  await reached;
  expect((await cancelAndRelease(id)).status).toBe('cancelled');
  expect(await values()).toEqual([[1], [1]]);
});

test('a PURGE that has committed deletes its files before the job stops', async () => {
  const { other, start, reached, cancelAndRelease, values } = await setup(atEntry);
  const id = await start('PURGE FROM t WHERE n = 1 CASCADE; DELETE FROM u');
  await reached;
  expect((await cancelAndRelease(id)).committed).toEqual([{ table: 'main.t', version: 1 }]);
  expect(await values()).toEqual([[], [1]]);
  for await (const { key } of other.store.list('tables/main/t/')) expect(key).toContain('/_');
});

test('a cancelled job lists what its script had committed before it became a job', async () => {
  const { other, worker, values } = await setup(() => false, { isElsewhere: true, limits: { jobBytes: 1 } });
  const script = 'INSERT INTO u VALUES (2); UPDATE t SET n = 5';
  const started = await worker.lake.jobs.sql('json', script, { patienceMs: Infinity });
  const id = 'job' in started ? started.job.id : expect.unreachable();
  expect(await other.lake.jobs.cancel(id)).toMatchObject({
    status: 'cancelled',
    committed: [{ table: 'main.u', version: 1 }],
  });
  expect(await values()).toEqual([[1], [1, 2]]);
});
