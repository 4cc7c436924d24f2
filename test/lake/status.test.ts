import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { MemoryStore } from '../support/memory-store.ts';
import { testLake } from '../support/lake.ts';

const HOUR_MS = 3_600_000;

function lakeWithClock() {
  const clock = { aheadMs: 0 };
  const runtime = { ...systemRuntime, now: () => Date.now() + clock.aheadMs };
  const t = testLake({ runtime, store: new MemoryStore(runtime) });
  const problems = async () =>
    (await t.lake.status.problems()).map(({ kind, subject }) => `${kind} ${subject}`);
  return { ...t, clock, problems };
}

test('a feed is late after its interval with no file, whatever else writes to its table', async () => {
  const t = lakeWithClock();
  await t.set('expectEvery', '2 hours');
  t.clock.aheadMs += HOUR_MS;
  expect(await t.problems()).toEqual([]);
  t.clock.aheadMs += 2 * HOUR_MS;
  expect(await t.problems()).toEqual(['late_feed main.t']);
  const { at } = await t.load('t/a.csv', 'id\n1\n');
  expect(await t.problems()).toEqual([]);

  t.clock.aheadMs += 3 * HOUR_MS;
  await t.lake.sql('INSERT INTO t (id) VALUES (2)', { idempotencyKey: 'key' });
  await t.lake.files.sweep();
  const [late] = await t.lake.status.problems();
  expect(late!.detail).toContain('expects a file every 2 hours');
  expect(Math.round((Date.parse(late!.since!) - Date.parse(at)) / HOUR_MS)).toBe(2);
  await t.lake.sql('DROP TABLE t');
  expect(await t.problems()).toEqual([]);
});

test('a rejected file is a problem until it is mended, and a damaged table hides no other', async () => {
  const t = lakeWithClock();
  await t.rejection('t/a.csv', 'id\n1,2\n');
  await t.stores.tables.put('main/broken/_delta_log/00000000000000000000.json', Buffer.from('{"metaD'));
  expect(await t.problems()).toEqual(['unreadable_table main.broken', 'rejected_file t/a.csv']);
  await t.load('t/a.csv', 'id\n1\n');
  expect(await t.problems()).toEqual(['unreadable_table main.broken']);
});

test('a failed job is a problem until it is dismissed, and failed maintenance until it succeeds', async () => {
  const { lake, stores, problems } = lakeWithClock();
  await lake.sql(`CREATE TABLE t (id INT) TBLPROPERTIES ('silt.maintain.minFiles' = '2')`);
  for (const id of [1, 2]) await lake.table('t').append([{ id }]);
  const { key } = (await toArray(stores.tables.list('main/t/'))).find((object) =>
    object.key.includes('/part-'),
  )!;
  const { bytes } = (await stores.tables.get(key))!;
  await stores.tables.delete([key]);
  await lake.maintenance.run('t');
  const { id } = await lake.jobs.wait((await lake.jobs.backfill('typo')).id);
  expect(await problems()).toEqual([`failed_job ${id}`, 'failed_maintenance optimize']);

  await stores.tables.put(key, bytes);
  await lake.maintenance.run('t');
  await lake.jobs.cancel(id);
  expect(await problems()).toEqual([]);
});
