import { expect, test } from 'vitest';
import { type Engines, sparkTable } from './table.ts';

const FEED = `'delta.enableChangeDataFeed' = 'true'`;

/** With vectors, Spark writes no change files for a DELETE, and a reader must compare the vectors. */
const LAYOUTS = {
  'change files': `TBLPROPERTIES (${FEED})`,
  'deletion vectors, partitions and column mapping': `PARTITIONED BY (p) TBLPROPERTIES (${FEED},
    'delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name',
    'delta.enableInCommitTimestamps' = 'true')`,
};

export function changeFeedTests(engines: Engines) {
  for (const [name, layout] of Object.entries(LAYOUTS)) {
    test(`of its writes and ours, with ${name}`, async () => {
      const { spark, lake, exactRows } = sparkTable(engines);
      const agreedChanges = async (range: string) => {
        const changesOf = (table: string) =>
          `SELECT * FROM table_changes('${table}', ${range}) ORDER BY _commit_version, id, _change_type`;
        const changes = await spark.sql(changesOf('$t'));
        // Without in-commit timestamps, Spark goes by an entry's file time, and we by the time inside it.
        const anyTime = layout.includes('InCommitTimestamps')
          ? {}
          : { _commit_timestamp: expect.any(String) };
        expect(await exactRows(changesOf('t'))).toEqual(changes.map((row) => ({ ...row, ...anyTime })));
        return changes.map((row) => `${row._commit_version} ${row._change_type} ${row.id}`);
      };

      await spark.sql(`CREATE TABLE $t (id INT, v STRING, p STRING) USING delta ${layout};
        INSERT INTO $t VALUES (1, 'a', 'x y'), (2, 'b', 'x y'), (3, 'c', 'x y'), (4, 'd', NULL);
        DELETE FROM $t WHERE id = 1;
        DELETE FROM $t WHERE id = 2;
        UPDATE $t SET v = 'changed' WHERE id = 3;
        OPTIMIZE $t`);
      const theirs = await agreedChanges('2, 4');
      expect(theirs).toEqual(['2 delete 1', '3 delete 2', '4 update_postimage 3', '4 update_preimage 3']);

      const { version } = await lake.table('t').append([{ id: 5, v: 'e', p: 'z' }]);
      await lake.table('t').overwrite([{ id: 6, v: 'f', p: 'z' }]);
      await spark.sql('DELETE FROM $t WHERE id = 6');
      expect((await agreedChanges('0')).slice(8)).toEqual([
        `${version} insert 5`,
        ...['delete 3', 'delete 4', 'delete 5', 'insert 6'].map((change) => `${version + 1} ${change}`),
        `${version + 2} delete 6`,
      ]);
    });
  }
}
