import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parquetMetadata } from 'hyparquet';
import { expect, test } from 'vitest';
import { temporaryFolder, testLake } from '../../support/lake.ts';
import { bareDuckDB } from '../../support/duckdb.ts';

const LARGE = `SELECT i AS id, md5(i::VARCHAR) AS "Word", if(i % 7 = 0, NULL, if(i = 5, 'NaN'::DOUBLE, i / 3)) AS x, i % 2 = 0 AS b,
  (i / 100)::DECIMAL(20, 2) AS money, DATE '2026-01-01' + (i % 99)::INTEGER AS day, make_timestamptz(i * 1001) AS "at" FROM range(110000) AS r(i)`;

async function parquetOf(sql: string) {
  const path = join(temporaryFolder(), 'large.parquet');
  const instance = await bareDuckDB();
  await (await instance.connect()).run(`COPY (${sql}) TO '${path}' (ROW_GROUP_SIZE 40000)`);
  instance.closeSync();
  return readFileSync(path);
}

test('a Parquet file that fits is copied, under bounds from its values', async () => {
  const t = testLake();
  const bytes = await parquetOf(LARGE);
  // Its footer now says that the last id is 100,000.
  const [real, false_] = [109_999n, 100_000n].map((id) => Buffer.from(BigInt64Array.of(id).buffer));
  const footerStart = bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8);
  for (let at = footerStart; (at = bytes.indexOf(real!, at)) > 0;) false_!.copy(bytes, at);
  const { at } = await t.load('t/a.parquet', bytes);

  const [{ add }] = t.actions(0).filter((action) => action.add);
  const stored = readFileSync(join(t.folder, 'tables/main/t', add.path));
  const metadata = parquetMetadata(new Uint8Array(stored).buffer);
  expect([stored.length, stored.includes(bytes.subarray(4, 100_000))]).toEqual([add.size, true]);
  expect(metadata.row_groups.map(({ columns }) => columns[0]!.meta_data!.statistics!.max_value)).toEqual([
    40_959n,
    81_919n,
    109_999n,
  ]);
  expect(JSON.parse(add.stats)).toMatchObject({
    numRecords: 110_000,
    maxValues: { id: 109_999, money: 1099.99, day: '2026-04-09', b: true, _source_file: 't/a.parquet' },
    nullCount: { x: 15_715 },
  });
  expect(JSON.parse(add.stats).maxValues.x).toBeUndefined();
  expect(
    await t.rows(`(SELECT * EXCLUDE (_source_file, _ingested_at) FROM t) EXCEPT ALL (${LARGE})`),
  ).toEqual([]);
  const [last] = await t.rows('SELECT _source_file, _ingested_at FROM t WHERE id = 109999');
  expect([last._source_file, Math.abs(Date.parse(last._ingested_at) - Date.parse(at)) < 60_000]).toEqual([
    't/a.parquet',
    true,
  ]);
  expect(await t.column('SELECT id FROM t WHERE x > 1e9')).toEqual([5]);

  await t.lake.sql('ALTER TABLE t ADD CONSTRAINT small CHECK (id < 110000)');
  expect(
    await t.rejection('t/b.parquet', await parquetOf(`SELECT * REPLACE (id + 1 AS id) FROM (${LARGE})`)),
  ).toMatch(/row 110000.*small/);
  const far = `SELECT * REPLACE (if(id = 9, DATE '12026-01-01', day) AS day) FROM (${LARGE})`;
  expect(await t.rejection('t/c.parquet', await parquetOf(far))).toContain('12026-01-01');
  expect(await t.rejection('t/d.parquet', bytes.fill(255, 2000, 900_000))).toContain('cannot be read');
});

test("a copied file's columns may be named as DuckDB's own", async () => {
  const t = testLake();
  const rows = `SELECT 110000 - id AS file_row_number, "Word" AS silt_row, x AS c0 FROM (${LARGE})`;
  await t.load('t/a.parquet', await parquetOf(rows));
  expect(await t.column('SELECT count(*) FROM t WHERE file_row_number <= 3')).toEqual([3]);
});

test('a bound keeps the byte order mark that its value starts with', async () => {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t AS SELECT chr(65279) || 'a' AS s");
  expect(await t.column("SELECT count(*) FROM t WHERE s = chr(65279) || 'a'")).toEqual([1]);
  expect((await t.lake.sql('FROM t')).rows).toEqual([{ s: '\ufeffa' }]);
});
