import { expect, test } from 'vitest';
import { type Engines, sparkTable } from './table.ts';

export function transactionTests(engines: Engines) {
  test('with deletion vectors on its own new files, row ids and a change feed', async () => {
    const { spark, lake } = sparkTable(engines);
    await spark.sql(`CREATE TABLE $t (id INT, v STRING) USING delta TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true',
        'delta.enableDeletionVectors' = 'true', 'delta.enableRowTracking' = 'true');
      INSERT INTO $t VALUES (1, 'a'), (2, 'b')`);
    await lake.sql(`BEGIN; INSERT INTO t VALUES (3, 'c'), (4, 'd'); DELETE FROM t WHERE id IN (2, 4);
      UPDATE t SET v = 'x' WHERE id = 1; COMMIT`);
    const texts = async (sql: string) => (await spark.sql(sql)).map(({ text }) => text);
    expect(
      await texts("SELECT concat_ws(' ', id, v, _metadata.row_commit_version) AS text FROM $t ORDER BY id"),
    ).toEqual(['1 x 2', '3 c 2']);
    expect(
      await texts(
        "SELECT concat_ws(' ', id, v, _change_type) AS text FROM table_changes('$t', 2) ORDER BY text",
      ),
    ).toEqual(['1 a update_preimage', '1 x update_postimage', '2 b delete', '3 c insert']);
  });
}
