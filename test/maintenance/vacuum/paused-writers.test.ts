// A writer sleeps for so long that vacuum takes its files for abandoned.
import { expect, test } from 'vitest';
import { agingLake, NO_LOG, NO_RETENTION } from '../../support/aging.ts';
import { intercepted, isLogEntry } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

const isDataFile = (method: string, key: string) => method === 'createFrom' && key.includes('/part-');

test.each([
  ['before it publishes', 'INSERT INTO t VALUES (3)', isLogEntry],
  ['after it has stored its files', 'UPDATE t SET n = 3 WHERE n = 1', isDataFile],
  ["between a job's task and its commit", 'OPTIMIZE t', isDataFile],
])('a writer that sleeps through a vacuum %s commits nothing', async (_, sql, isAt) => {
  const { lake, store, runtime, column, pass, dataFiles } = agingLake();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2)');
  let left: string[] | undefined;
  const sleeping = intercepted(store, async (method, key, carryOut) => {
    if (left || !isAt(method, key)) return carryOut();
    const result = isAt === isDataFile && (await carryOut());
    pass(8);
    await lake.sql('VACUUM t');
    left = await dataFiles();
    return isAt === isDataFile ? result : carryOut();
  });
  // Or the statement's time limit would stop it first.
  const limits = { queryTimeMs: 10 * 86_400_000 };
  const sleeper = testLake({ store: sleeping, runtime, limits, hasCommitEvents: true });
  await expect(sleeper.lake.sql(sql)).rejects.toMatchObject({ code: 'commit_timeout' });
  expect(left).toHaveLength(2);
  expect(await column('FROM t ORDER BY n')).toEqual([1, 2]);
  await sleeper.lake.sql(sql);
  expect(await lake.check()).toMatchObject([{ faults: [] }]);
});

test('an OPTIMIZE that sleeps through a log cleanup while it plans makes a new plan', async () => {
  const { lake, store, runtime, column, pass, settle } = agingLake();
  await lake.sql(`CREATE TABLE t TBLPROPERTIES (${NO_LOG}, ${NO_RETENTION}) AS SELECT 1 AS n;
    INSERT INTO t VALUES (2)`);
  let hasSlept = false;
  const sleeping = intercepted(store, async (method, key, carryOut) => {
    if (hasSlept || method !== 'download' || !key.includes('_delta_log')) return carryOut();
    hasSlept = true;
    await lake.sql('INSERT INTO t VALUES (3)');
    await settle();
    pass(1);
    await lake.sql('VACUUM t');
    expect(await store.head(key)).toBeUndefined();
    return carryOut();
  });
  const limits = { queryTimeMs: 10 * 86_400_000 };
  const sleeper = testLake({ store: sleeping, runtime, limits, hasCommitEvents: true });
  expect(await sleeper.rows('OPTIMIZE t')).toMatchObject([{ numRemovedFiles: 3 }]);
  expect([hasSlept, await column('FROM t ORDER BY n')]).toEqual([true, [1, 2, 3]]);
});

test('a process that sleeps through a log cleanup, between its listing and a checkpoint, lists again', async () => {
  const { lake, store, runtime, pass, settle } = agingLake();
  await lake.sql(`CREATE TABLE t TBLPROPERTIES (${NO_LOG}, ${NO_RETENTION}) AS SELECT 1 AS n;
    INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)`);
  await settle();
  let hasSlept = false;
  const sleeping = intercepted(store, async (method, key, carryOut) => {
    if (hasSlept || method !== 'getRange' || !key.endsWith('.checkpoint.parquet')) return carryOut();
    hasSlept = true;
    await lake.sql('INSERT INTO t VALUES (4); INSERT INTO t VALUES (5)');
    await settle();
    pass(1);
    await lake.sql('VACUUM t');
    expect(await store.head(key)).toBeUndefined();
    return carryOut();
  });
  const sleeper = testLake({ store: sleeping, runtime, limits: { queryTimeMs: 10 * 86_400_000 } });
  expect([await sleeper.column('SELECT sum(n)::INT FROM t'), hasSlept]).toEqual([[15], true]);
});
