import { expect, test } from 'vitest';
import { SiltError } from '../../lib/base/errors.ts';
import { placesOf } from '../support/decoded.ts';
import { hurriedRuntime, intercepted, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { PURGE, SECRET } from '../support/purging.ts';
import { steppedLake } from '../support/stepped-jobs.ts';

const LIMITS = { jobBytes: 1, taskBytes: 20_000 };
const ROWS = 'SELECT * EXCLUDE (_ingested_at) FROM t ORDER BY id';

/** The rows lie in live and past files, under a tag, in a clone and in a nested field's name. */
async function fill(t: ReturnType<typeof testLake>) {
  await t.load(
    't/a.jsonl',
    `{"id":1,"who":"ann","seen":{"x":1}}\n{"id":2,"who":"${SECRET}","seen":{"${SECRET}":1}}\n`,
  );
  await t.load('t/b.jsonl', `{"id":3,"who":"${SECRET}"}\n{"id":4,"who":"bob"}\n`);
  await t.load('t/c.jsonl', '{"id":5,"who":"cy"}\n');
  await t.lake.sql(`ALTER TABLE t CREATE TAG before; DELETE FROM t WHERE id = 3;
    CREATE TABLE copy DEEP CLONE t; CREATE TABLE asked AS SELECT '${SECRET}' AS who`);
}

test('a large PURGE runs as tasks, gives the answer of one process, and leaves the rows nowhere', async () => {
  const whole = testLake({ runtime: hurriedRuntime() });
  const t = steppedLake({ runtime: hurriedRuntime(), limits: LIMITS });
  await Promise.all([fill(whole), fill(t)]);
  const purge = 'PURGE FROM t WHERE who IN (SELECT who FROM asked) CASCADE';
  const expected = await whole.rows(purge);
  expect(expected[0]).toMatchObject({ numDeletedRows: 1, lostTags: ['before'] });
  expect(await t.lake.jobs.sql('json', purge, { patienceMs: 60_000 })).toHaveProperty('job');
  const { job, rounds } = await t.finish();
  expect([job.error, job.result?.rows]).toEqual([undefined, expected]);
  expect(Math.max(...rounds)).toBeGreaterThan(1);
  expect([await t.rows(ROWS), await t.types()]).toEqual([await whole.rows(ROWS), await whole.types()]);
  const places = await placesOf(SECRET, `${t.folder}/tables`);
  expect(places.filter((place) => !place.includes('asked'))).toEqual([]);
});

async function started() {
  const t = steppedLake({ runtime: hurriedRuntime(), limits: LIMITS });
  await t.load('t/a.csv', `id,who\n1,ann\n2,${SECRET}\n`);
  await t.load('t/b.csv', `id,who\n3,${SECRET}\n4,bob\n`);
  await t.lake.jobs.sql('json', PURGE);
  return { ...t, ids: () => t.column('SELECT id FROM t ORDER BY id') };
}

test('rows that are written between the rounds of a PURGE are erased or kept as the others are', async () => {
  const t = await started();
  const { job } = await t.finish(
    (round) =>
      round === 2 &&
      t.lake.sql(`INSERT INTO t (id, who) VALUES (5, '${SECRET}'), (6, 'cy'); DELETE FROM t WHERE id = 4`),
  );
  expect([job.result?.rows[0].numDeletedRows, await t.ids()]).toEqual([3, [1, 6]]);
  expect(await placesOf(SECRET, `${t.folder}/tables`)).toEqual([]);
});

test.each([
  ['before its commit changes nothing', 2, 'cancelled', [1, 2, 3, 4]],
  ['after its commit lets it delete its files', 3, 'succeeded', [1, 4]],
])('a cancel of a large PURGE %s', async (_, at, status, ids) => {
  const t = await started();
  const { job, rounds } = await t.finish((round, id) => round === at && t.lake.jobs.cancel(id));
  expect([job.status, rounds.length, await t.ids()]).toEqual([status, at, ids]);
  const places = await placesOf(SECRET, `${t.folder}/tables`);
  expect(places.filter((place) => status === 'succeeded' || place.includes('.silt'))).toEqual([]);
});

test('a large PURGE commits nothing once its right is revoked, and once for its key when tasks die', async () => {
  const results = new Set<string>();
  // The first attempt at each task dies after its work, and before its result is stored.
  const store = intercepted(memoryStore(), async (method, key, carryOut) => {
    if (method === 'create' && key.includes('/results/') && results.size < results.add(key).size)
      throw new SiltError('storage_failed', 'The task died.');
    return carryOut();
  });
  const t = steppedLake({ store, runtime: hurriedRuntime(), limits: LIMITS });
  await t.load('t/a.csv', `id,who\n1,ann\n2,${SECRET}\n`);
  await t.lake.sql('CREATE USER ana; GRANT ALL ON TABLE t TO ana');
  await (await t.lake.as('ana')).jobs.sql('json', PURGE);
  const revoked = await t.finish((round) => round === 1 && t.lake.sql('REVOKE ALL ON TABLE t FROM ana'));
  expect([revoked.job.status, await t.column('SELECT count(*) FROM t')]).toEqual(['failed', [2]]);

  await t.lake.jobs.sql('json', PURGE, { idempotencyKey: 'k' });
  const { job } = await t.finish();
  expect([job.result?.rows[0].numDeletedRows, results.size > 2]).toEqual([1, true]);
  await t.lake.sql(`INSERT INTO t (id, who) VALUES (3, '${SECRET}')`);
  expect(await t.lake.jobs.sql('json', PURGE, { idempotencyKey: 'k' })).toMatchObject({
    job: { id: job.id },
  });
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 3]);
});

test('a repeat names a clone that holds the rows, though the condition finds them no more', async () => {
  const t = testLake({ runtime: hurriedRuntime() });
  await t.lake.sql(`CREATE TABLE t AS SELECT 1 AS id, 'ann' AS who; CREATE TABLE c DEEP CLONE t`);
  const purge = () =>
    t.lake.sql(`PURGE FROM t WHERE id IN (SELECT id FROM t WHERE who = 'ann')`, { idempotencyKey: 'k' });
  const { rows } = await purge();
  expect(rows).toMatchObject([{ numDeletedRows: 1n, otherTables: ['main.c'] }]);
  expect((await purge()).rows).toEqual(rows);
});

test('a PURGE runs to its end, though its condition names a field that it has dropped', async () => {
  const t = steppedLake({ runtime: hurriedRuntime(), limits: LIMITS });
  await t.lake.sql(`CREATE TABLE t TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine')`);
  await t.load('t/a.jsonl', `{"id":1,"seen":{"x":1}}\n{"id":2,"seen":{"${SECRET}":1}}\n["${SECRET}",1]\n`);
  await t.lake.sql('CREATE TABLE c DEEP CLONE t');
  await t.lake.jobs.sql('json', `PURGE FROM t WHERE seen."${SECRET}" = 1 CASCADE`);
  const { job } = await t.finish();
  expect([job.error, job.result?.rows]).toMatchObject([
    undefined,
    ['main.t', 'main.c', 'main.t_bad_rows'].map((table) => ({ table, numDeletedRows: 1 })),
  ]);
  expect(await placesOf(SECRET, `${t.folder}/tables`)).toEqual([]);
});
