import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { overtakenBy } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { usePeer } from './peer.ts';

const peer = usePeer();

test.each([
  ['Serializable', [11, 12]],
  ['WriteSerializable', [2, 11]],
])('under %s, an UPDATE that delta-rs overtakes with an append', async (level, expected) => {
  const { lake, folder } = testLake();
  await lake.sql(
    `CREATE TABLE t (n BIGINT) TBLPROPERTIES ('delta.isolationLevel' = '${level}'); INSERT INTO t VALUES (1)`,
  );
  const path = join(folder, 'tables/main/t');
  const append = () => peer('write_deltalake(path, pa.table({"n": [2]}), mode="append")', { path });
  const store = overtakenBy(new FolderStore(folder, systemRuntime), append);
  await testLake({ folder, store }).lake.sql('UPDATE t SET n = n + 10');
  expect(await peer('query(path, "SELECT n FROM t ORDER BY n")["n"].to_pylist()', { path })).toEqual(
    expected,
  );
});
