import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { agingLake, NO_LOG, NO_RETENTION } from '../../support/aging.ts';
import { intercepted, isLogEntry, overtakenBy } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

const REPLACED = `CREATE TABLE t TBLPROPERTIES (${NO_RETENTION}, ${NO_LOG}) AS SELECT 1 AS n; INSERT OVERWRITE t SELECT 2`;
const HOLDERS = [
  ['RESTORE TABLE t TO VERSION AS OF 0', 't'],
  ['ALTER TABLE t CREATE TAG old AS OF VERSION 0', 't VERSION AS OF 0'],
  ['CREATE TABLE c SHALLOW CLONE t VERSION AS OF 0', 'c'],
];

describe('what VACUUM keeps', () => {
  test.each(HOLDERS)(
    '%s is refused if it loses the race, and stays whole if it wins',
    async (statement, source) => {
      const lost = agingLake();
      await lost.lake.sql(REPLACED);
      const late = testLake({
        runtime: lost.runtime,
        store: overtakenBy(lost.store, () => lost.lake.sql('VACUUM t')),
      });
      await expect(late.lake.sql(statement)).rejects.toThrow(/VACUUM/);

      const { lake, store, runtime, column } = agingLake();
      await lake.sql(REPLACED);
      await testLake({ runtime, store: overtakenBy(store, () => lake.sql(statement)) }).lake.sql('VACUUM t');
      expect(await column(`FROM ${source}`)).toEqual([1]);
    },
  );

  test('the files of a clone that has told its source, and is not yet committed', async () => {
    const { lake, store, runtime, column } = agingLake();
    await lake.sql(REPLACED);
    const slow = intercepted(store, async (method, key, carryOut) => {
      if (isLogEntry(method, key) && key.includes('/c/')) await lake.sql('VACUUM t');
      return carryOut();
    });
    await testLake({ runtime, store: slow }).lake.sql('CREATE TABLE c SHALLOW CLONE t VERSION AS OF 0');
    expect(await column('FROM c')).toEqual([1]);
  });

  test('a tagged version with its deletion vectors, when the log around it is gone, until the tag is dropped', async () => {
    const { lake, column, settle, keys, pass } = agingLake();
    await lake.sql(`CREATE TABLE t TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.checkpointInterval' = '4') AS SELECT range AS n FROM range(3);
      DELETE FROM t WHERE n = 1; ALTER TABLE t CREATE TAG kept; DELETE FROM t WHERE n = 2; INSERT OVERWRITE t SELECT 9`);
    await settle();
    pass(31);
    await lake.sql('VACUUM t');
    const log = async () => (await keys()).flatMap((key) => /^_delta_log\/0*(\d+\.\w+)/.exec(key)?.[1] ?? []);
    expect(await log()).toEqual(['1.checkpoint', '4.checkpoint', '4.json', '5.json']);
    expect(await column(`FROM t VERSION AS OF 'kept'`)).toEqual([0, 2]);
    await lake.sql('ALTER TABLE t DROP TAG kept; VACUUM t');
    expect(await log()).not.toContain('1.checkpoint');
    expect((await keys()).filter((key) => !key.startsWith('_'))).toHaveLength(1);
  });

  test("a clone's past versions, for as long as the clone keeps them", async () => {
    const { lake, column, pass, dataFiles } = agingLake();
    await lake.sql(`${REPLACED}; CREATE TABLE c SHALLOW CLONE t TBLPROPERTIES ('delta.deletedFileRetentionDuration' = '7 days');
      INSERT OVERWRITE c SELECT 3; DROP TABLE t; VACUUM t`);
    expect(await column('FROM c VERSION AS OF 0')).toEqual([2]);
    pass(8);
    await lake.sql('VACUUM c; VACUUM t');
    expect(await dataFiles()).toEqual([]);
  });

  test("the past of a clone's clone, and of a dropped clone that is not to be vacuumed", async () => {
    const { lake, column } = agingLake();
    await lake.sql(`${REPLACED}; CREATE TABLE c SHALLOW CLONE t;
      CREATE TABLE cc SHALLOW CLONE c TBLPROPERTIES ('delta.deletedFileRetentionDuration' = '7 days'); INSERT OVERWRITE cc SELECT 3;
      INSERT OVERWRITE t SELECT 4; CREATE TABLE d SHALLOW CLONE t TBLPROPERTIES ('silt.maintain.vacuum' = 'false');
      DROP TABLE c; DROP TABLE d; DROP TABLE t; VACUUM t`);
    expect(await column('FROM cc VERSION AS OF 0')).toEqual([2]);
    expect(await column('UNDROP TABLE d; FROM d')).toEqual([4]);
  });

  test("the files of another engine's clone, which left no hint, in a lake that has been copied", async () => {
    const first = testLake();
    await first.lake.sql(`${REPLACED}; CREATE TABLE c SHALLOW CLONE t; INSERT OVERWRITE t SELECT 3`);
    rmSync(join(first.folder, 'tables/main/t/_silt'), { recursive: true });
    await first.lake.close();
    const { lake, folder, rows } = testLake();
    cpSync(first.folder, folder, { recursive: true });
    expect(await rows('VACUUM t')).toMatchObject([{ numDeletedFiles: 1 }]);
    expect(await lake.table('t').describe()).toMatchObject({ numRecords: 1 });
  });

  test('its horizon, when a dropped table is made anew', async () => {
    const { lake, rows } = agingLake();
    await lake.sql(`${REPLACED}; VACUUM t; DROP TABLE t; CREATE TABLE t (n INT)`);
    expect(await rows('VACUUM t')).toMatchObject([{ oldestKeptVersion: 1 }]);
  });
});
