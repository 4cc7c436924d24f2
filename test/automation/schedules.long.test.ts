import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { jobEvent } from '../../lib/aws/job-events.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import type { JobRun } from '../../lib/jobs/records.ts';
import type { ScheduleTimer } from '../../lib/jobs/state-machine.ts';
import { scheduleJobId } from '../../lib/lake/jobs/scheduler.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { intercepted, isLogEntry, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const HOURLY = `CREATE TABLE t (n INT); CREATE SCHEDULE s EVERY '1 hour' AS INSERT INTO t VALUES (1)`;

type Setup = NonNullable<Parameters<typeof testLake>[0]>;

/** Servers that share a store, and a clock that moves only when it is told to. */
function world() {
  const store = memoryStore();
  const clock = { ms: Date.now() };
  const runtime = { ...systemRuntime, now: () => clock.ms };
  const server = (setup: Setup = {}) => {
    const t = testLake({ store, runtime, ...setup });
    const tick = () => t.lake.jobs.scheduler.tick((_, error) => expect.unreachable(String(error)));
    const idle = () => t.lake.jobs.wait(scheduleJobId('s'));
    return {
      ...t,
      tick,
      idle,
      turn: () => tick().then(idle),
      count: async () => (await t.column('SELECT count(*) FROM t'))[0],
      history: () => t.rows('SHOW SCHEDULE HISTORY s'),
    };
  };
  return { store, clock, runtime, server };
}

/** A view of the store in which commits wait until they are let through. */
function gated(store: ObjectStore) {
  const gate = { open: () => {}, reach: () => {} };
  const opened = new Promise<void>((resolve) => (gate.open = resolve));
  const reached = new Promise<void>((resolve) => (gate.reach = resolve));
  const view = intercepted(store, async (method, key, carryOut) => {
    if (isLogEntry(method, key)) {
      gate.reach();
      await opened;
    }
    return carryOut();
  });
  return { store: view, reached, open: gate.open };
}

test('each due time runs once, however many servers tick and restart', async () => {
  const { clock, server } = world();
  const first = server();
  await first.lake.sql(HOURLY, { userName: 'ada' });
  const startMs = clock.ms;
  expect(await first.tick()).toBe(startMs + HOUR_MS);
  expect(await first.history()).toEqual([]);
  for (const hour of [1, 2, 3]) {
    clock.ms = startMs + hour * HOUR_MS;
    await Promise.all([first, first, server(), server()].map((one) => one.turn()));
    await server().turn();
    expect(await first.count()).toBe(hour);
  }
  expect((await first.history()).map(({ due_at, status }) => [Date.parse(due_at) - startMs, status])).toEqual(
    [3, 2, 1].map((hour) => [hour * HOUR_MS, 'succeeded']),
  );
  expect(await first.rows('SHOW SCHEDULES')).toMatchObject([
    { name: 's', schedule: "EVERY '1 hour'", created_by: 'ada', last_status: 'succeeded' },
  ]);
  expect(await first.rows('DESCRIBE HISTORY t LIMIT 1')).toMatchObject([{ userName: 'ada' }]);
});

test('a server that was paused before it opened its job does not run that due time again', async () => {
  const { store, clock, server } = world();
  const other = server();
  await other.lake.sql(HOURLY);
  clock.ms += HOUR_MS;
  let reads = 0;
  const paused = server({
    store: intercepted(store, async (method, key, carryOut) => {
      if (method === 'get' && key.includes('jobs/records/') && ++reads === 2) {
        await other.turn();
        await other.lake.sql('RUN SCHEDULE s');
      }
      return carryOut();
    }),
  });
  expect((await paused.turn()).result).toContain('Nothing ran');
  expect(await other.count()).toBe(2);
  expect(await other.history()).toHaveLength(2);
});

test('after downtime, one run stands for the times that were missed', async () => {
  const { clock, server } = world();
  const { lake, turn, count, history } = server();
  await lake.sql(HOURLY);
  const startMs = clock.ms;
  clock.ms += 5.5 * HOUR_MS;
  await turn();
  await turn();
  expect(await count()).toBe(1);
  const [{ due_at, missed_from }] = await history();
  expect([due_at, missed_from].map((at) => Date.parse(at) - startMs)).toEqual([5 * HOUR_MS, HOUR_MS]);
});

test('a due time and RUN SCHEDULE both wait for the run that is under way', async () => {
  const { store, clock, server } = world();
  const other = server();
  await other.lake.sql(
    `CREATE TABLE t (n INT); CREATE SCHEDULE s EVERY '1 second' AS INSERT INTO t VALUES (1)`,
  );
  const gate = gated(store);
  clock.ms += 1000;
  await server({ store: gate.store }).tick();
  await gate.reached;
  clock.ms += 1000;
  const byHand = other.rows('RUN SCHEDULE s');
  await other.tick();
  expect(await other.history()).toMatchObject([{ status: 'running' }]);
  expect(await other.count()).toBe(0);
  gate.open();
  expect(await byHand).toMatchObject([{ name: 's', status: 'succeeded' }]);
  await other.turn();
  expect(await other.count()).toBe(3);
});

test.each(['before', 'after'])(
  'a run whose server died %s a commit is finished by another, once',
  async (when) => {
    const { store, clock, server } = world();
    const other = server();
    await other.lake.sql(`CREATE TABLE t (n INT);
    CREATE SCHEDULE s EVERY '1 hour' AS $$ INSERT INTO t VALUES (1); INSERT INTO t VALUES (2) -- the end $$`);
    let isDead = false;
    const dying = server({
      store: intercepted(store, async (method, key, carryOut) => {
        if (!isDead && isLogEntry(method, key)) {
          if (when === 'after') await carryOut();
          isDead = true;
        }
        if (isDead) throw new Error('The process is gone.');
        return carryOut();
      }),
    });
    clock.ms += HOUR_MS;
    await dying.tick();
    await expect.poll(() => isDead).toBe(true);
    clock.ms += MINUTE_MS;
    expect((await other.turn()).status).toBe('succeeded');
    expect(await other.column('SELECT n FROM t ORDER BY n')).toEqual([1, 2]);
  },
);

test('a failure stands in the status until a run succeeds, and its message is not in the history', async () => {
  const { store, clock, server } = world();
  const failures: unknown[] = [];
  const { lake, turn, history } = server({ onJobFailure: ({ schedule }) => failures.push(schedule) });
  await lake.sql(`CREATE TABLE u AS SELECT 'private' AS s; CREATE TABLE t (n INT);
    CREATE SCHEDULE s EVERY '1 hour' AS INSERT INTO t SELECT s::INT FROM u`);
  clock.ms += HOUR_MS;
  await turn();
  await turn();
  await expect.poll(() => failures).toEqual(['s']);
  expect(await lake.status.problems()).toMatchObject([
    { kind: 'failed_schedule', subject: 's', detail: expect.stringContaining('private') },
  ]);
  await expect(lake.sql('RUN SCHEDULE s')).rejects.toThrow(/The run of the schedule s failed: .*private/);
  expect((await store.get('tables/.silt/schedules/s'))!.bytes.toString()).not.toContain('private');

  await lake.jobs.cancel(scheduleJobId('s'));
  expect(await lake.status.problems()).toEqual([]);
  await expect(lake.sql('RUN SCHEDULE s')).rejects.toThrow('private');

  await lake.sql("PURGE FROM u WHERE s = 'private'");
  expect(await lake.status.problems()).toMatchObject([
    { kind: 'failed_schedule', detail: expect.not.stringContaining('private') },
  ]);
  await lake.sql('RUN SCHEDULE s');
  expect(await lake.status.problems()).toEqual([]);
  expect((await history()).map(({ status }) => status)).toEqual(['succeeded', 'failed', 'failed', 'failed']);
});

test('a replacement keeps the due times unless its timing differs, and a dropped schedule never runs', async () => {
  const { clock, server } = world();
  const { lake, turn, tick, column, rows } = server();
  await lake.sql(HOURLY);
  await expect(lake.sql(`CREATE SCHEDULE s EVERY '1 day' AS SELECT 1`)).rejects.toThrow('already exists');
  await lake.sql(`CREATE SCHEDULE IF NOT EXISTS s EVERY '1 day' AS SELECT 1`);
  clock.ms += HOUR_MS / 2;
  await lake.sql(`CREATE OR REPLACE SCHEDULE s EVERY '60 minutes' AS INSERT INTO t VALUES (?)`, {
    params: [2],
  });
  clock.ms += HOUR_MS / 2;
  await turn();
  clock.ms += 5 * HOUR_MS;
  await lake.sql(`CREATE OR REPLACE SCHEDULE s EVERY '2 hours' AS INSERT INTO t VALUES (3)`);
  expect(await tick()).toBe(clock.ms + 2 * HOUR_MS);
  await lake.sql('DROP SCHEDULE s; DROP SCHEDULE IF EXISTS s');
  clock.ms += 5 * HOUR_MS;
  await turn();
  expect(await column('SELECT n FROM t')).toEqual([2]);
  expect(await rows('SHOW SCHEDULES')).toEqual([]);
  await expect(lake.sql('RUN SCHEDULE s')).rejects.toMatchObject({ code: 'not_found' });
});

test.each([
  [`s EVERY '1 hour' AS $$ SELECT 1; SELEC 2 $$`, 'In the script of the schedule s'],
  [`s EVERY '1 hour' AS $$ $$`, 'There is no statement'],
  [`s EVERY '1 hour' AS SELECT FROM WHERE`, 'cannot be parsed'],
  [`s EVERY '1 hour' AS RUN SCHEDULE s`, 'cannot hold RUN SCHEDULE'],
  [`s EVERY '1 hour' AS CREATE RECIPIENT r`, 'cannot make a token'],
  [`"../s" EVERY '1 hour' AS SELECT 1`, 'cannot be the name'],
  [`s EVERY '1 hour' AS $$ BEGIN; SELECT 1 $$`, 'has no COMMIT'],
  [`s CRON '0 6 * *' AS SELECT 1`, 'cannot be read'],
])('CREATE SCHEDULE %s is refused', async (rest, message) => {
  const { lake, rows } = world().server();
  await expect(lake.sql(`CREATE SCHEDULE ${rest}`)).rejects.toThrow(message);
  expect(await rows('SHOW SCHEDULES')).toEqual([]);
});

test('RUN SCHEDULE runs once under a repeated key, and once where its request becomes a job', async () => {
  const store = memoryStore();
  const { lake, column } = testLake({ store });
  await lake.sql(HOURLY);
  for (const idempotencyKey of ['a', 'a', 'b', 'a']) await lake.sql('RUN SCHEDULE s', { idempotencyKey });
  expect(await column('SELECT count(*) FROM t')).toEqual([2]);

  const gate = gated(store);
  const served = testLake({ store: gate.store, limits: { requestTimeMs: 300 } }).lake;
  const app = createApp(served, { onError: (error) => expect.unreachable(String(error)) });
  const answer = await app.request('/v1/sql', {
    method: 'POST',
    body: JSON.stringify({ sql: 'RUN SCHEDULE s' }),
  });
  expect(answer.status).toBe(202);
  gate.open();
  expect((await served.jobs.wait(((await answer.json()) as any).id)).status).toBe('succeeded');
  expect(await column('SELECT count(*) FROM t')).toEqual([3]);
});

test('a script keeps the schema that it was created in, and its transaction commits once or not at all', async () => {
  const { lake, column } = testLake({ store: memoryStore() });
  await lake.sql(`CREATE TABLE t (n INT); CREATE SCHEMA sales; USE sales; CREATE TABLE t (n INT);
    CREATE SCHEDULE s EVERY '1 hour' AS $$
      BEGIN; INSERT INTO t VALUES (1); INSERT INTO t SELECT if(count(*) > 1, error('full'), 2) FROM t; COMMIT
    $$;
    CREATE TEST small ON t AS FROM t WHERE n > 1; RUN SCHEDULE s`);
  await expect(lake.sql('RUN SCHEDULE s')).rejects.toThrow('full');
  expect(await column('SELECT n FROM sales.t ORDER BY n')).toEqual([1, 2]);
  expect(await lake.tests.run()).toMatchObject([{ table: 'sales.t', version: 1, rows: [{ n: 2 }] }]);
});

test('a damaged schedule is reported, holds up no other, and can be dropped', async () => {
  const { store, clock, server } = world();
  const { lake, idle, count } = server();
  await lake.sql(HOURLY);
  await store.put('tables/.silt/schedules/broken', Buffer.from('{'));
  clock.ms += HOUR_MS;
  const faults: string[] = [];
  await lake.jobs.scheduler.tick((name) => faults.push(name));
  await idle();
  expect([faults, await count()]).toEqual([['broken'], 1]);
  expect(await lake.status.problems()).toMatchObject([{ kind: 'unreadable_settings', subject: 'broken' }]);
  await lake.sql('DROP SCHEDULE broken');
  expect(await lake.status.problems()).toEqual([]);
});

test('on AWS, timers are set only for what is soon due, and each wakes its schedule once', async () => {
  const { clock, runtime, server } = world();
  const [timers, jobs] = [new Map<number, ScheduleTimer>(), new Map<string, JobRun>()];
  const { lake, count } = server({
    startJob: async (job) => void jobs.set(job.run, job),
    startTimer: async (timer) => void timers.set(timer.atMs - startMs, timer),
  });
  const startMs = (clock.ms = Math.ceil(clock.ms / MINUTE_MS) * MINUTE_MS);
  const watch = () => lake.jobs.scheduler.setTimers((_, error) => expect.unreachable(String(error)));
  const fire = (afterMs: number) =>
    jobEvent(lake.jobs, runtime, {
      action: 'wake',
      schedule: timers.get(afterMs)!.schedule,
      at: new Date(startMs + afterMs).toISOString(),
    });
  const work = async () => {
    for (const job of jobs.values()) await jobEvent(lake.jobs, runtime, { action: 'step', job });
  };
  await lake.sql(HOURLY);
  await watch();
  expect(timers.size).toBe(0);
  clock.ms += 45 * MINUTE_MS;
  await watch();
  expect([...timers.keys()]).toEqual([HOUR_MS]);

  // The function's clock is a little behind the state machine's.
  clock.ms = startMs + HOUR_MS - 5;
  await fire(HOUR_MS);
  await fire(HOUR_MS);
  await work();
  await fire(HOUR_MS);
  expect([jobs.size, await count()]).toEqual([1, 1]);

  timers.clear();
  clock.ms = startMs + HOUR_MS;
  await lake.sql(`CREATE OR REPLACE SCHEDULE s EVERY '1 minute' AS INSERT INTO t VALUES (1)`);
  for (const minutes of [61, 62]) {
    clock.ms = startMs + minutes * MINUTE_MS;
    await fire(minutes * MINUTE_MS);
  }
  // The run of minute 61 has not ended, so that of minute 62 is tried again half a minute later.
  expect([...timers.keys()]).toEqual([61, 62, 62.5].map((minutes) => minutes * MINUTE_MS));
  await work();
  await fire(62.5 * MINUTE_MS);
  await work();
  expect(await count()).toBe(3);
});
