import { expect, test } from 'vitest';
import { type Engines, sparkTable } from './table.ts';

export function pipelineTests(engines: Engines) {
  test("follows Spark's appends, compaction and deletes, and Spark reads it", async () => {
    const { spark, lake, path, rows } = sparkTable(engines);
    const theirs = (table: string) =>
      spark.sql(`SELECT * FROM delta.\`${path.replace(/t$/, table)}\` ORDER BY id`);
    await spark.sql(
      "CREATE TABLE $t (id INT, n INT) USING delta TBLPROPERTIES ('delta.enableDeletionVectors' = 'true');\nINSERT INTO $t VALUES (1, 1), (2, 1)",
    );
    await lake.sql(`CREATE STREAMING TABLE s AS CHANGES FROM STREAM(t) KEYS (id) SEQUENCE BY n STORED AS SCD TYPE 2;
      CREATE MATERIALIZED VIEW g AS SELECT id, max(n) AS top FROM t GROUP BY id`);
    const refreshed = async () => [(await rows('REFRESH s'))[0].mode, (await rows('REFRESH g'))[0].mode];
    await spark.sql('INSERT INTO $t VALUES (1, 2);\nOPTIMIZE $t');
    expect(await refreshed()).toEqual(['incremental', 'incremental']);
    expect((await theirs('s')).map(({ id, n, __END_AT: end }) => `${id} ${n} ${end}`).toSorted()).toEqual([
      '1 1 2',
      '1 2 null',
      '2 1 null',
    ]);
    await spark.sql('DELETE FROM $t WHERE id = 2');
    expect(await refreshed()).toEqual(['incremental', 'incremental']);
    expect(await theirs('g')).toEqual([{ id: '1', top: '2' }]);
  });
}
