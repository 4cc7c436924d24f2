import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';
import { usePeer } from './peer.ts';

const peer = usePeer();

test('delta-rs and pyarrow see only the own columns of a table whose files note origins', async () => {
  const { lake, folder, rows } = testLake({ hasCommitEvents: true });
  await lake.sql(`CREATE TABLE o AS SELECT range::INT AS id FROM range(3); CREATE TABLE p AS SELECT 'x' AS mark;
    CREATE STREAMING TABLE s AS SELECT id, mark FROM STREAM(o) CROSS JOIN p;
    UPDATE p SET mark = 'y'; UPDATE o SET id = 7 WHERE id = 1; REFRESH s`);
  const path = join(folder, 'tables/main/s');
  const file = join(
    path,
    readdirSync(path).find((name) => name.endsWith('.parquet'))!,
  );
  expect(await peer('pq.read_schema(file).names', { file })).toContain('_silt_origin_hash');
  const expected = [
    { id: 0, mark: 'x' },
    { id: 2, mark: 'x' },
    { id: 7, mark: 'y' },
  ];
  for (const read of ['query(path, "SELECT * FROM t")', 'DeltaTable(path).to_pyarrow_table()'])
    expect(await peer(`sorted(${read}.to_pylist(), key=lambda row: row["id"])`, { path })).toEqual(expected);

  // Its compaction leaves the origins out, so the next change cannot find its rows by them.
  await peer('DeltaTable(path).optimize.compact()', { path });
  await lake.sql('DELETE FROM o WHERE id = 0');
  expect((await rows('REFRESH s'))[0].mode).toBe('full');
  expect(await peer('sorted(DeltaTable(path).to_pyarrow_table()["id"].to_pylist())', { path })).toEqual([
    2, 7,
  ]);
});
