// Iceberg's metadata while a purge or vacuum deletes what it is made from.
import { expect, test } from 'vitest';
import { agingLake, NO_RETENTION } from '../../support/aging.ts';
import { intercepted } from '../../support/faults.ts';
import { icebergReader, ON } from '../../support/iceberg.ts';
import { testLake } from '../../support/lake.ts';
import { PEOPLE, PURGE } from '../../support/purging.ts';

test('a publisher that a purge overtakes goes on from what the purge has published', async () => {
  const own = agingLake();
  const { lake, store, runtime } = own;
  await lake.sql(`CREATE TABLE t TBLPROPERTIES (${ON}) AS ${PEOPLE}`);
  await own.settle();
  await lake.sql(`INSERT INTO t VALUES (4, 'bo')`);
  let isPurged = false;
  const slow = intercepted(store, async (method, key, carryOut) => {
    if (isPurged || method !== 'download' || !key.endsWith('01.json')) return carryOut();
    isPurged = true;
    await lake.sql(PURGE);
    return carryOut();
  });
  const publisher = testLake({ store: slow, runtime, hasCommitEvents: true });
  await publisher.lake.afterCommit({ schema: 'main', table: 't' }, 1);
  expect([isPurged, await icebergReader(own).ids()]).toEqual([true, [1, 3, 4]]);
});

test('a purge deletes no file that is still published, where a vacuum has died since its commit', async () => {
  const own = agingLake();
  const { lake, store, runtime } = own;
  await lake.sql(`CREATE TABLE t TBLPROPERTIES (${ON}, ${NO_RETENTION}) AS ${PEOPLE}`);
  await own.settle();
  const dying = intercepted(store, async (_, key, carryOut) => {
    if (key.includes('/_iceberg/')) throw new Error('It has died.');
    return carryOut();
  });
  let hasVacuumed = false;
  const slow = intercepted(store, async (method, key, carryOut) => {
    const result = await carryOut();
    if (hasVacuumed || method !== 'delete' || !key.includes('/_iceberg/')) return result;
    hasVacuumed = true;
    await lake.sql(`INSERT OVERWRITE t VALUES (4, 'bo')`);
    const vacuum = testLake({ store: dying, runtime, hasCommitEvents: true }).lake.sql('VACUUM t');
    await expect(vacuum).rejects.toThrow('It has died.');
    return result;
  });
  await testLake({ store: slow, runtime, hasCommitEvents: true }).lake.sql(PURGE);
  const pointer = await store.get('tables/main/t/_iceberg/pointer.json');
  expect([hasVacuumed, JSON.parse(pointer!.bytes.toString()).version]).toEqual([true, await own.version()]);
  expect(await icebergReader(own).ids()).toEqual([4]);
});
