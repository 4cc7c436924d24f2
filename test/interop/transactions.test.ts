import { expect, test } from 'vitest';
import { usePeer } from './peer.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();

test("delta-rs reads a transaction's commit and its change feed", async () => {
  const { lake, path } = sharedTable(peer);
  await lake.sql(`CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true');
    INSERT INTO t VALUES (1, 'a'), (2, 'b');
    BEGIN; INSERT INTO t VALUES (3, 'c'), (4, 'd'); DELETE FROM t WHERE id IN (2, 4); ALTER TABLE t ADD COLUMN n INT;
    UPDATE t SET v = 'x' WHERE id = 1; UPDATE t SET n = 7 WHERE id = 1; COMMIT`);
  const theirs = await peer(
    `
    table = DeltaTable(path)
    changes = pa.table(table.load_cdf(starting_version=2).read_all()).to_pylist()
    text = lambda found, names: sorted(" ".join(str(row[name]) for name in names) for row in found)
    [list(table.history(1))[0]["operation"], text(table.to_pyarrow_table().to_pylist(), ["id", "v", "n"]), text(changes, ["id", "v", "n", "_change_type"])]`,
    { path },
  );
  expect(theirs).toEqual([
    'TRANSACTION',
    ['1 x 7', '3 c None'],
    ['1 a None update_preimage', '1 x 7 update_postimage', '2 b None delete', '3 c None insert'],
  ]);
});
