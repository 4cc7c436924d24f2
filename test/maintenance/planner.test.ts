import { describe, expect, test } from 'vitest';
import { MIB } from '../../lib/base/limits.ts';
import { optimizeGroups } from '../../lib/maintenance/optimize/plan.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { agingLake } from '../support/aging.ts';
import { testLake } from '../support/lake.ts';

async function append(lake: Lake, count: number, table = 't') {
  for (let n = 0; n < count; n++) await lake.table(table).append([{ n }]);
}

const outcomes = (steps: { action: string; outcome: string }[]) =>
  Object.fromEntries(steps.map(({ action, outcome }) => [action, outcome]));

describe('the planner', () => {
  test('compacts after commits once 50 small files have piled up, and no sooner', async () => {
    const { lake, store, runtime, column, rows } = agingLake();
    const writer = testLake({ store, runtime }).lake;
    await append(writer, 49);
    await writer.close();
    expect(await lake.table('t').describe()).toMatchObject({ version: 48, numFiles: 49 });
    const next = testLake({ store, runtime }).lake;
    await append(next, 2);
    await next.close();
    expect(await lake.table('t').describe()).toMatchObject({ version: 51, numFiles: 1 });
    expect(await column('SELECT count(*) FROM t')).toEqual([51]);
    expect(await rows('SHOW MAINTENANCE t')).toMatchObject([
      {
        trigger: 'commit',
        outcome: 'done',
        reason: expect.stringMatching(/50 or more small files.*51 files as 1/),
      },
    ]);
  });

  test('compacts, checkpoints and vacuums in turn, and then leaves an idle table alone', async () => {
    const { lake, pass, version, dataFiles, rows } = agingLake();
    await append(lake, 12);
    await append(lake, 3, 'few');
    expect(outcomes(await lake.maintenance.run('t'))).toEqual({
      optimize: 'done',
      checkpoint: 'done',
      vacuum: 'skipped',
    });
    pass(8);
    expect(outcomes(await lake.maintenance.run('t'))).toMatchObject({ optimize: 'skipped', vacuum: 'done' });
    expect([await version(), (await dataFiles()).length]).toEqual([13, 1]);
    for (const days of [1, 30, 300]) {
      pass(days);
      await lake.maintenance.runAll({ isScheduled: true });
    }
    expect([await version(), await version('few')]).toEqual([13, 2]);
    expect(outcomes(await lake.maintenance.run('t', { isScheduled: true }))).not.toHaveProperty('vacuum');
    expect(
      (await rows('SHOW MAINTENANCE t'))
        .filter(({ outcome }) => outcome === 'done')
        .map(({ action }) => action),
    ).toEqual(['vacuum', 'vacuum', 'checkpoint', 'optimize']);
  });

  test('does not rewrite a large file for the sake of a few rows', async () => {
    const { lake } = agingLake();
    await lake.sql('CREATE TABLE t AS SELECT (hash(range) >> 1)::BIGINT AS n FROM range(200000)');
    await append(lake, 10);
    await lake.maintenance.run('t');
    expect(await lake.table('t').describe()).toMatchObject({ numFiles: 2, numRecords: 200_010 });
  });

  test.each([
    [`'silt.maintain' = 'false'`, 'skipped', 'skipped'],
    [`'delta.autoOptimize.autoCompact' = 'false'`, 'skipped', 'done'],
    [`'silt.maintain.vacuum' = 'false'`, 'done', 'skipped'],
  ])('obeys %s', async (property, optimize, vacuum) => {
    const { lake, pass } = agingLake();
    await lake.sql(
      `CREATE TABLE t TBLPROPERTIES ('silt.maintain.minFiles' = '2', ${property}) AS SELECT 1::BIGINT AS n; INSERT OVERWRITE t SELECT 2`,
    );
    await append(lake, 1);
    pass(8);
    const steps = await lake.maintenance.run('t');
    expect(outcomes(steps)).toMatchObject({ optimize, vacuum });
    expect(steps.map(({ reason }) => reason)).toContain(`${property.split("'")[1]} turns it off.`);
  });

  test("goes on after one table's failure, which shows until that work succeeds", async () => {
    const { lake, store, dataFiles } = agingLake();
    for (const table of ['a', 'b']) await append(lake, 10, table);
    const key = `tables/main/a/${(await dataFiles('a'))[0]}`;
    const { bytes } = (await store.get(key))!;
    await store.delete([key]);
    await store.put('tables/main/broken/_delta_log/00000000000000000000.json', Buffer.from('{'));
    const steps = (await lake.maintenance.runAll()).filter(({ action }) => action === 'optimize');
    expect(steps.map(({ table, outcome }) => `${table} ${outcome}`)).toEqual([
      'main.a failed',
      'main.b done',
      'main.broken failed',
    ]);
    expect(await lake.maintenance.failures()).toContainEqual(
      expect.objectContaining({ table: 'main.a', reason: expect.stringContaining(key) }),
    );
    await store.put(key, bytes);
    await lake.maintenance.run('a');
    expect((await lake.maintenance.failures()).map(({ table }) => table)).not.toContain('main.a');
  });
});

test('a writer leaves files of tens of MiB to the schedule', () => {
  const filesOf = (size: number) =>
    Array.from({ length: 50 }, (_, at) => ({
      path: `${at}`,
      partitionValues: {},
      size,
      modificationTime: at,
      dataChange: true,
    }));
  const shape = { columns: [], targetBytes: 128 * MIB, cubeBytes: 1024 * MIB };
  const packed = (size: number, maxBytes?: number) =>
    optimizeGroups(filesOf(size), shape, { minFiles: 50, maxBytes }).flat().length;
  expect([packed(40 * MIB, 128 * MIB), packed(8 * MIB, 128 * MIB), packed(40 * MIB)]).toEqual([0, 16, 50]);
});
