// A clone is being made, or is itself being purged, while its source is purged or vacuumed.
import { expect, test } from 'vitest';
import { agingLake, NO_RETENTION } from '../../support/aging.ts';
import { intercepted, isLogEntry, overtakenBy } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';
import { PEOPLE, PURGE } from '../../support/purging.ts';

/** Or a statement's time limit would stop a sleeper first. */
const limits = { queryTimeMs: 100 * 86_400_000 };

test.each(['SHALLOW', 'DEEP'])('PURGE names a %s clone that is made just before it commits', async (kind) => {
  const { lake, store, runtime } = agingLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}`);
  const late = overtakenBy(store, () => lake.sql(`CREATE TABLE c ${kind} CLONE t`));
  const purger = testLake({ store: late, runtime, hasCommitEvents: true });
  expect(await purger.rows(`${PURGE} CASCADE`)).toMatchObject([{ table: 'main.t', otherTables: ['main.c'] }]);
});

test('PURGE names a deep clone that died among its copies, and the planner deletes those', async () => {
  const { lake, store, runtime, rows, pass, dataFiles } = agingLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}`);
  let isDead = false;
  const dying = intercepted(store, async (method, key, carryOut) => {
    if (isDead) throw new Error('It has died.');
    isDead = method === 'createFrom' && key.includes('/c/');
    return carryOut();
  });
  await expect(testLake({ store: dying, runtime }).lake.sql('CREATE TABLE c DEEP CLONE t')).rejects.toThrow();
  expect(await dataFiles('c')).toHaveLength(1);
  expect(await rows(`${PURGE} CASCADE`)).toMatchObject([{ otherTables: ['main.c'] }]);
  pass(2);
  expect(await rows(PURGE)).toMatchObject([{ otherTables: ['main.c'] }]);
  pass(8);
  await lake.maintenance.runAll();
  expect([await dataFiles('c'), await rows(PURGE)]).toMatchObject([[], [{ otherTables: [] }]]);
});

test.each([
  ['SHALLOW', 'INSERT OVERWRITE t SELECT 4, NULL; VACUUM t'],
  ['SHALLOW', PURGE],
  ['DEEP', PURGE],
])('a %s clone that sleeps for days through %s does not commit', async (kind, sql) => {
  const { lake, store, runtime, pass } = agingLake();
  await lake.sql(`CREATE TABLE t TBLPROPERTIES (${NO_RETENTION}) AS ${PEOPLE}`);
  let hasSlept = false;
  const sleeping = intercepted(store, async (method, key, carryOut) => {
    if (hasSlept || !isLogEntry(method, key) || !key.includes('/c/')) return carryOut();
    hasSlept = true;
    pass(3);
    await lake.sql(sql);
    return carryOut();
  });
  const sleeper = testLake({ store: sleeping, runtime, limits, hasCommitEvents: true });
  await expect(sleeper.lake.sql(`CREATE TABLE c ${kind} CLONE t VERSION AS OF 0`)).rejects.toThrow(
    /again|no longer/,
  );
  await expect(lake.sql('FROM c')).rejects.toMatchObject({ code: 'table_not_found' });
});

test.each([
  ['SHALLOW', '/dependents/'],
  ['DEEP', '/dependents/'],
  ['DEEP', '/t/part-'],
])('a %s clone of the newest version starts over if a purge takes that at %s', async (kind, at) => {
  const { lake, store, runtime, column } = agingLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}`);
  let isPurged = false;
  const slow = intercepted(store, async (_, key, carryOut) => {
    if (isPurged || !key.includes(at)) return carryOut();
    isPurged = true;
    await lake.sql(PURGE);
    return carryOut();
  });
  await testLake({ store: slow, runtime, hasCommitEvents: true }).lake.sql(`CREATE TABLE c ${kind} CLONE t`);
  expect(await column('SELECT id FROM c ORDER BY id')).toEqual([1, 3]);
});

test.each(['t', 'c'])('a purge ends well if another cuts the log of %s that it is reading', async (table) => {
  const { lake, store, runtime, column } = agingLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; CREATE TABLE c SHALLOW CLONE t`);
  let [hasCommitted, isCut] = [false, false];
  const slow = intercepted(store, async (method, key, carryOut) => {
    hasCommitted ||= isLogEntry(method, key);
    // The log of the clone is read before the commit, and only once.
    const isDue = hasCommitted || table === 'c';
    if (isCut || !isDue || method !== 'download' || !key.includes(`/${table}/_delta_log/`)) return carryOut();
    isCut = true;
    await lake.sql(`PURGE FROM ${table} WHERE id = 1`);
    return carryOut();
  });
  await testLake({ store: slow, runtime, hasCommitEvents: true }).lake.sql(PURGE);
  expect([isCut, await column('SELECT id FROM t WHERE id > 1')]).toEqual([true, [3]]);
});

test("a clone's failed first try keeps no file from a CASCADE that has cut the log of its second", async () => {
  const { lake, store, runtime, dataFiles } = agingLake();
  await lake.sql(`CREATE TABLE t PARTITIONED BY (id) AS ${PEOPLE}`);
  const dying = intercepted(store, async (method, key, carryOut) => {
    if (isLogEntry(method, key) && key.includes('/c/')) throw new Error('It has died.');
    return carryOut();
  });
  const clone = 'CREATE TABLE c SHALLOW CLONE t';
  await expect(testLake({ store: dying, runtime }).lake.sql(clone)).rejects.toThrow('died');
  await lake.sql(`${clone}; ${PURGE} CASCADE`);
  expect(await dataFiles('t')).toHaveLength(2);
});

test('a repeated CASCADE still names the clone that its first try came too early for', async () => {
  const { lake, store, runtime, dataFiles } = agingLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}`);
  const late = overtakenBy(store, () => lake.sql('CREATE TABLE c SHALLOW CLONE t'));
  const options = { idempotencyKey: 'erase' };
  await testLake({ store: late, runtime, hasCommitEvents: true }).lake.sql(`${PURGE} CASCADE`, options);
  expect((await lake.sql(`${PURGE} CASCADE`, options)).rows).toMatchObject([{ otherTables: ['main.c'] }]);
  await lake.sql(`${PURGE} CASCADE`);
  expect(await dataFiles('t')).toHaveLength(1);
});
