import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sharedPlace } from '../support/renaming.ts';
import { usePeer } from './peer.ts';

const peer = usePeer();
const idsAt = (path: string, version: number | null = null) =>
  peer('query(path, "SELECT id FROM t ORDER BY id", version)["id"].to_pylist()', { path, version });
const append = (path: string, id: number) =>
  peer('write_deltalake(path, pa.table({"id": pa.array([id], pa.int32())}), mode="append")', { path, id });

test('delta-rs reads every version of a renamed table at its new path, writes there, and cannot write to the old', async () => {
  const { lake, folder, column } = sharedPlace('a folder').open();
  const [a, b] = [join(folder, 'tables/main/a'), join(folder, 'tables/main/b')];
  await lake.sql(`CREATE TABLE b AS SELECT 7 AS id; ${'INSERT INTO b VALUES (7);'.repeat(4)} DROP TABLE b;
    CREATE TABLE a AS SELECT 1 AS id`);
  await append(a, 2);
  await lake.sql('ALTER TABLE a RENAME TO b');
  expect([await idsAt(b, 0), await idsAt(b, 1), await idsAt(b)]).toEqual([[1], [1, 2], [1, 2]]);
  await append(b, 3);
  await expect(append(a, 4)).rejects.toThrow();
  expect(await column('SELECT id FROM b ORDER BY id')).toEqual([1, 2, 3]);
  await lake.sql('CREATE TABLE a AS SELECT 8 AS id');
  await append(a, 9);
  expect(await idsAt(a)).toEqual([8, 9]);
  await lake.sql('ALTER TABLE b RENAME TO c; ALTER TABLE a RENAME TO b');
  expect(await idsAt(b)).toEqual([8, 9]);
});

test('a delta-rs writer that opened the table before a swap is refused, and changes neither table', async () => {
  const { lake, folder, column } = sharedPlace('a folder').open();
  await lake.sql('CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE x AS SELECT 9 AS id');
  await peer('pa.opened = DeltaTable(path)', { path: join(folder, 'tables/main/a') });
  await lake.sql('ALTER TABLE a RENAME TO b; ALTER TABLE x RENAME TO a');
  await expect(peer('pa.opened.update(new_values={"id": 5})')).rejects.toThrow(
    /not found|conflict|concurrent|changed/i,
  );
  expect([await column('FROM a'), await column('FROM b')]).toEqual([[9], [1]]);
});
