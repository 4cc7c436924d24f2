// The hidden columns in which a streaming table notes its rows' origins stay in the lake, and go with their rows.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parquetReadObjects } from 'hyparquet';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../../support/lake.ts';
import { purgeLake } from '../../support/purging.ts';
import { shared } from '../../support/sharing.ts';

const PIPELINE = `CREATE TABLE o AS SELECT range::INT AS id FROM range(3); CREATE TABLE p AS SELECT 'x' AS mark;
  CREATE STREAMING TABLE t AS SELECT id, mark FROM STREAM(o) CROSS JOIN p`;
const ROWS = [0, 1, 2].map((id) => ({ id, mark: 'x' }));

async function storedRows(folder: string) {
  const names = readdirSync(folder).filter((name) => name.endsWith('.parquet'));
  const files = names.map((name) => new Uint8Array(readFileSync(join(folder, name))).buffer);
  const rows = (await Promise.all(files.map((file) => parquetReadObjects({ file })))).flat();
  return rows.toSorted((a, b) => a.id - b.id);
}

test('a recipient and an export get no origins', async () => {
  const t = await shared(PIPELINE);
  expect((await storedRows(join(t.folder, 'tables/main/t')))[0]).toHaveProperty('_silt_origin_hash');
  expect(await t.read()).toEqual(ROWS);
  const folder = join(temporaryFolder(), 'export');
  await t.lake.table('t').export(folder);
  expect(await storedRows(folder)).toEqual(ROWS);
});

test.each(['true', 'false'])("a purge erases its rows' origins (keeping deleted rows: %s)", async (keeps) => {
  const t = purgeLake();
  await t.lake.sql(
    `${PIPELINE}; ALTER TABLE t SET TBLPROPERTIES ('silt.stream.keepDeletedRows' = '${keeps}')`,
  );
  const hashes = async () =>
    (await storedRows(join(t.folder, 'tables/main/t'))).map((row) => row['_silt_origin_hash']);
  const [, , last] = await hashes();
  await t.lake.sql('DELETE FROM o WHERE id = 0; REFRESH t; PURGE FROM o WHERE id < 2 CASCADE');
  expect(await hashes()).toEqual([last]);
  await t.lake.sql('UPDATE o SET id = 5; REFRESH t');
  expect(await t.rows('FROM t')).toEqual([{ id: 5, mark: 'x' }]);
});
