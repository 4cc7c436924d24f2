import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';
import { plainTable } from './plain-table.ts';
import { type Engines, sparkTable } from './table.ts';

export function elsewhereTests(engines: Engines) {
  test('is read and appended to once registered, and DROP leaves it whole', async () => {
    const { spark, path } = sparkTable(engines);
    await spark.sql(plainTable(`'delta.enableDeletionVectors' = 'true'`));
    const { lake, column } = testLake();
    await lake.sql(`CREATE TABLE there LOCATION '${path}'; INSERT INTO there VALUES (6, 'f')`);
    await spark.sql('DELETE FROM $t WHERE id < 3');
    expect(await column('SELECT id FROM there ORDER BY id')).toEqual([3, 4, 5, 6]);
    await lake.sql('DROP TABLE there');
    expect(await spark.sql('SELECT count(*) AS n, max(v) AS v FROM $t')).toEqual([{ n: '4', v: 'f' }]);
  });

  test('lends its files to a shallow clone only once registered', async () => {
    const [source, clone] = [sparkTable(engines), sparkTable(engines)];
    await source.spark.sql(`CREATE TABLE $t USING delta AS SELECT 1 AS id`);
    await clone.spark.sql(`CREATE TABLE $t SHALLOW CLONE delta.\`${source.path}\``);
    await expect(clone.ours()).rejects.toThrow('LOCATION');
    await clone.lake.sql(`CREATE TABLE source LOCATION '${source.path}'`);
    expect(await clone.ours()).toEqual([{ id: '1' }]);
  });
}
