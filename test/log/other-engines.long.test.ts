import { expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { hurriedRuntime, intercepted, isLogEntry, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const LEASE = 'tables/main/t/_silt/lease';
const APPEND = { operation: 'WRITE', operationParameters: { mode: 'Append' } };
const SPARK = { ...APPEND, engineInfo: 'Apache-Spark/4.0.0', isBlindAppend: true };
const DELTA_RS = { ...APPEND, engineInfo: 'delta-rs:py-1.2.0' };

/** `rival` runs before each of the first `times` entries that `slow` sends. */
async function setup(level: string, limits = {}) {
  const store = memoryStore();
  const other = testLake({ store });
  await other.lake.sql(
    `CREATE TABLE t (n INT) TBLPROPERTIES ('delta.isolationLevel' = '${level}'); INSERT INTO t VALUES (1)`,
  );
  const entryKey = (version: number) => `tables/main/t/_delta_log/${String(version).padStart(20, '0')}.json`;
  const { add } = JSON.parse((await store.get(entryKey(1)))!.bytes.toString().split('\n')[1]!);
  return {
    store,
    other,
    /** Another engine adds a row of 1. */
    async appendAs(commitInfo: object) {
      const version = (await other.lake.table('t').describe()).version + 1;
      await store.put(
        `tables/main/t/${version}.parquet`,
        (await store.get(`tables/main/t/${add.path}`))!.bytes,
      );
      const actions = [{ commitInfo }, { add: { ...add, path: `${version}.parquet` } }];
      await store.create(
        entryKey(version),
        Buffer.from(actions.map((one) => `${JSON.stringify(one)}\n`).join('')),
      );
    },
    overtaken(rival: (turn: number) => Promise<unknown>, times = 1) {
      let turn = 0;
      const slow = intercepted(store, async (method, key, carryOut) => {
        if (isLogEntry(method, key) && turn < times) await rival(turn++);
        return carryOut();
      });
      return testLake({ store: slow, limits, runtime: hurriedRuntime() }).lake;
    },
    values: () => other.column('FROM t ORDER BY n'),
  };
}

test.each([
  ['WriteSerializable', "Spark's blind append", SPARK, [1, 11]],
  ['WriteSerializable', "delta-rs's append", DELTA_RS, [1, 11]],
  ['WriteSerializable', 'an append that read the table', { ...SPARK, isBlindAppend: false }, [11, 11]],
  ['WriteSerializable', 'a MERGE that only inserted', { ...DELTA_RS, operation: 'MERGE' }, [11, 11]],
  ['WriteSerializable', 'an unknown engine', APPEND, [11, 11]],
  ['Serializable', "Spark's blind append", SPARK, [11, 11]],
])('under %s, an UPDATE that is overtaken by %s', async (level, _, commitInfo, expected) => {
  const { overtaken, appendAs, values, other } = await setup(level);
  await overtaken(() => appendAs(commitInfo)).sql('UPDATE t SET n = n + 10');
  expect(await values()).toEqual(expected);
  expect((await other.lake.table('t').history(1)).rows).toMatchObject([{ isolationLevel: level }]);
});

test.each([
  ['INSERT OVERWRITE t SELECT n + 10 FROM t', [11, 11]],
  ['PURGE FROM t WHERE n = 1', []],
  ['ALTER TABLE t ALTER COLUMN n TYPE STRING', ['1', '1']],
])('under WriteSerializable, %s still sees the rows of an append', async (sql, expected) => {
  const { overtaken, appendAs, values } = await setup('WriteSerializable');
  await overtaken(() => appendAs(SPARK)).sql(sql);
  expect(await values()).toEqual(expected);
});

test('a job that reads its own table passes appends without a new plan', async () => {
  const { store, appendAs, values } = await setup('WriteSerializable');
  const slow = intercepted(store, async (method, key, carryOut) => {
    if (method === 'put' && key.endsWith('/plan')) await appendAs(DELTA_RS);
    return carryOut();
  });
  const { jobs } = testLake({ store: slow, limits: { jobBytes: 1 } }).lake;
  const { job } = (await jobs.sql('json', 'UPDATE t SET n = n + (SELECT 10 * count(*) FROM t)')) as any;
  expect([(await jobs.wait(job.id)).status, await values()]).toEqual(['succeeded', [1, 11]]);
});

test('a statement that starves beside another engine holds no lease, and names the isolation level', async () => {
  const { store, overtaken, appendAs } = await setup('Serializable', { commitTimeMs: 2000 });
  const leases: unknown[] = [];
  const rival = async () => (leases.push(await store.get(LEASE)), appendAs(DELTA_RS));
  await expect(overtaken(rival, Infinity).sql('UPDATE t SET n = 2')).rejects.toThrow(
    "'delta.isolationLevel' = 'WriteSerializable'",
  );
  expect(new Set(leases)).toEqual(new Set([undefined]));
});

test('the holder of a lease gives it up when it loses to another engine', async () => {
  const { store, other, overtaken, appendAs } = await setup('Serializable');
  const held: boolean[] = [];
  const rival = async (turn: number) => {
    held.push((await store.get(LEASE)) !== undefined);
    if (turn < 2) await other.lake.sql('INSERT INTO t VALUES (1)');
    else if (turn === 2) await appendAs(DELTA_RS);
  };
  await overtaken(rival, 4).sql('UPDATE t SET n = 2');
  expect(held).toEqual([false, false, true, false]);
});

test('a writer stops waiting for a lease once another engine has committed through it', async () => {
  const { store, appendAs, values } = await setup('Serializable');
  await store.put(LEASE, Buffer.from(`busy ${Date.now() + 200_000} 1`));
  let sleeps = 0;
  const sleep = async () => (++sleeps === 3 ? appendAs(DELTA_RS) : expect(sleeps).toBeLessThan(3));
  await testLake({ store, runtime: { ...systemRuntime, sleep } }).lake.sql('INSERT INTO t VALUES (5)');
  expect([sleeps, await values()]).toEqual([3, [1, 1, 5]]);
});
