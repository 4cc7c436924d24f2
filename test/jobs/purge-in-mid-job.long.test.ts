import { expect, test } from 'vitest';
import { placesOf } from '../support/decoded.ts';
import { hurriedRuntime } from '../support/faults.ts';
import { SECRET } from '../support/purging.ts';
import { steppedLake } from '../support/stepped-jobs.ts';

test.each([
  ['CREATE TABLE made AS FROM s', 'made', [1]],
  ['INSERT INTO t REPLACE WHERE id < 3 SELECT * FROM s ORDER BY id LIMIT 5', 't', [1, 3]],
  ['MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *', 't', [1, 2, 3]],
])('a purge of its source leaves no row in the plan or the files of %s', async (sql, target, ids) => {
  const t = steppedLake({ runtime: hurriedRuntime(), limits: { jobBytes: 1, taskBytes: 20_000 } });
  await t.lake.sql(`CREATE TABLE s AS FROM (VALUES (1, 'ann'), (2, '${SECRET}')) AS v(id, who);
    CREATE TABLE t AS FROM (VALUES (2, 'bob'), (1, 'cy'), (3, 'di')) AS v(id, who)`);
  await t.lake.jobs.sql('json', sql);
  const places = () => placesOf(SECRET, `${t.folder}/tables`);
  const { job } = await t.finish(async (round) => {
    if (round > 1) return;
    expect((await places()).filter((place) => !place.includes('main/s/'))).not.toEqual([]);
    await t.lake.sql(`PURGE FROM s WHERE who = '${SECRET}'`);
    expect(await places()).toEqual([]);
  });
  expect([job.error, await t.column(`SELECT id FROM ${target} ORDER BY id`)]).toEqual([undefined, ids]);
  expect(await places()).toEqual([]);
});
