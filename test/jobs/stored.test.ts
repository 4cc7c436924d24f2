import { readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { SiltError } from '../../lib/base/errors.ts';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { Engine } from '../../lib/engine/engine.ts';
import { type JobKind, type JobTable, PLAN_LIFETIME_MS } from '../../lib/jobs/job.ts';
import { JobPool } from '../../lib/jobs/pool.ts';
import { JobRecords } from '../../lib/jobs/records.ts';
import { runJob } from '../../lib/jobs/run.ts';
import { JobWorker } from '../../lib/jobs/worker.ts';
import { hurriedRuntime, memoryStore } from '../support/faults.ts';

const JOB = { id: 'a'.repeat(32), run: 'first' };
const DAY_MS = 86_400_000;

interface Behaviour {
  tasks?: number;
  conflicts?: number;
  beforeTask?: (task: number) => unknown;
}

async function setup({ tasks = 3, conflicts = 0, beforeTask }: Behaviour = {}) {
  const [runtime, store, limits] = [hurriedRuntime(), memoryStore(), { ...DEFAULT_LIMITS, jobBytes: 1 }];
  const engine = new Engine({ runtime, limits, scratchFolder: tmpdir(), tablesFolder: undefined });
  onTestFinished(() => engine.close());
  const table = { name: 't', engine, runtime, limits };
  const seen = { plans: 0, written: [] as string[], discarded: [] as string[], keys: new Set(), failures: 0 };
  const kind: JobKind<{ table: JobTable }, { losses: number }, number, string, string[]> = {
    name: 'join',
    async runTask(job, task) {
      await beforeTask?.(task);
      const file = `${readFileSync(await job.attachment('prefix'), 'utf8')}${task}#${seen.written.length}`;
      seen.written.push(file);
      return file;
    },
    async finish({ plan, options }, results) {
      seen.keys.add(options.request?.key);
      return plan.losses < conflicts ? undefined : results.map((file) => file.split('#')[0]!);
    },
    discard: async (_, results) => void seen.discarded.push(...results),
  };
  const records = new JobRecords(store, runtime);
  const worker = new JobWorker({
    records,
    runtime,
    kinds: () => [kind],
    fenceOff: async () => false,
    retire: async () => undefined,
    open: async () => table,
    onFailure: () => seen.failures++,
    perform: (_, { driver }) =>
      runJob(kind, { table }, { driver }, async ({ losses, attach }) => {
        writeFileSync(attach('prefix'), `p${++seen.plans}.`);
        return { plan: { losses }, tasks: [...Array(tasks).keys()], bytes: 2 };
      }),
  });
  await records.open({ ...JOB, summary: 'test', position: 0, request: 'a secret' });
  const newPool = () => new JobPool(worker, records, runtime, expect.unreachable, async () => false);
  const record = async () => (await records.get(JOB.id))!;
  return {
    runtime,
    records,
    worker,
    seen,
    newPool,
    record,
    keys: async () => (await toArray(store.list(''))).map(({ key }) => key),
    finished: () => newPool().run(JOB).then(record),
    firstRound: () => worker.step(JOB).then(() => worker.step(JOB)),
  };
}

test('a big job runs from its stored plan, and leaves only a record without its request', async () => {
  const { finished, keys } = await setup();
  const record = await finished();
  expect(record).toMatchObject({ status: 'succeeded', result: ['p1.0', 'p1.1', 'p1.2'] });
  expect(JSON.stringify(record)).not.toContain('secret');
  expect(await keys()).toEqual([`.silt/jobs/records/${JOB.id}`]);
});

test('of two attempts at a task one counts, and a later process runs only the others', async () => {
  const { worker, firstRound, finished, seen, record } = await setup();
  const task = { ...JOB, stage: (await firstRound()).stage, task: 1 };
  await Promise.all([worker.runTask(task), worker.runTask(task)]);
  expect([seen.written.length, seen.discarded.length]).toEqual([2, 1]);
  expect(await worker.progress(await record())).toEqual({ done: 1, total: 3 });
  expect((await finished()).result).toEqual(['p1.0', 'p1.1', 'p1.2']);
  expect(seen.written).toHaveLength(4);
});

test('two processes may run one job at once', async () => {
  const { finished, seen } = await setup({ tasks: 8, conflicts: 1 });
  const [one, other] = await Promise.all([finished(), finished()]);
  expect([one.status, one.result, seen.keys.size]).toEqual(['succeeded', other.result, 1]);
  expect(new Set((one.result as string[]).map((file) => file.split('.')[0])).size).toBe(1);
});

test('a round names no more tasks than the state machine can carry', async () => {
  const { firstRound, finished } = await setup({ tasks: 1100 });
  expect((await firstRound()).tasks).toHaveLength(1000);
  expect((await finished()).result).toHaveLength(1100);
});

test('a conflict makes a new plan under the same key, but not for ever', async () => {
  const { finished, seen } = await setup({ tasks: 1, conflicts: 2 });
  expect([(await finished()).result, [...seen.keys]]).toEqual([['p3.0'], [expect.any(String)]]);
  expect((await (await setup({ conflicts: 99 })).finished()).error?.code).toBe('commit_timeout');
});

test('a plan so old that vacuum may have taken its files is not committed', async () => {
  const { worker, firstRound, finished, runtime } = await setup({ tasks: 1 });
  await worker.runTask({ ...JOB, stage: (await firstRound()).stage, task: 0 });
  await runtime.sleep(PLAN_LIFETIME_MS);
  expect((await finished()).result).toEqual(['p2.0']);
});

test.each([
  ['an outage that passes', new SiltError('storage_failed', 'down'), 3, [4, 'succeeded', undefined, 0]],
  ['a crash each time', new Error('boom'), 9, [4, 'failed', 'job_failed', 1]],
  [
    "the data's fault",
    new SiltError('constraint_violated', 'bad'),
    9,
    [1, 'failed', 'constraint_violated', 1],
  ],
])('a task that meets %s', async (_, error, times, expected) => {
  let tries = 0;
  const { finished, seen } = await setup({
    tasks: 1,
    beforeTask: () => ++tries <= times && Promise.reject(error),
  });
  const record = await finished();
  expect([tries, record.status, record.error?.code, seen.failures]).toEqual(expected);
});

test('a job that keeps killing the server is given up', async () => {
  let started = 0;
  const { newPool, record } = await setup({ tasks: 1, beforeTask: () => new Promise(() => started++) });
  for (const deaths of [1, 2, 3]) {
    await newPool().resume();
    await expect.poll(() => started, { interval: 5 }).toBe(deaths);
  }
  await newPool().resume();
  expect((await record()).error?.detail).toContain('died 4 times');
});

test('a job that nothing runs fails after a day, and is forgotten after a week', async () => {
  const { firstRound, runtime, records, record, keys } = await setup();
  await firstRound();
  await records.forget(0);
  expect((await records.open({ ...JOB, run: 'second', summary: '', position: 0 })).run).toBe('first');
  await runtime.sleep(DAY_MS);
  await records.forget();
  expect((await record()).status).toBe('failed');
  await runtime.sleep(6 * DAY_MS);
  await records.forget();
  expect(await keys()).toEqual([]);
});
