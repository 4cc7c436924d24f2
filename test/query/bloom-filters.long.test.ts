import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { literal } from '../../lib/base/quote.ts';
import { bareDuckDB } from '../support/duckdb.ts';
import { memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const COUNT = 500_000;
const idOf = (n: number) => (n * 7919) % 1_000_003;
/** Ids in no order, so that every row group's bounds span nearly all of them. */
const rowsOf = (
  first: number,
  end: number,
) => `SELECT range * 7919 % 1000003 AS id, (range * 7919 % 1000003)::INTEGER AS small,
  {'id': range} AS nested, chr(65279) || 'é-' || hash(range) AS name, range AS n FROM range(${first}, ${end})`;
const FILTERED = "'silt.bloomFilterColumns' = 'ID, name,small'";

async function remoteTable(properties: string, limits = {}) {
  const { lake, store } = testLake({ store: memoryStore() });
  await lake.sql(
    `CREATE TABLE t TBLPROPERTIES ('silt.maintain' = 'false', ${properties}) AS ${rowsOf(0, COUNT)}`,
  );
  /** The rows that a process with nothing cached finds, and the share of the table that it fetches. */
  const find = async (condition: string) => {
    const { rows, stats } = await testLake({ store, limits }).lake.sql(
      `SELECT n::INTEGER AS n FROM t WHERE ${condition} ORDER BY n`,
    );
    return {
      found: rows.map(({ n }) => n),
      share: stats.bytesFetched / (await lake.table('t').describe()).sizeInBytes,
    };
  };
  return { lake, store, find };
}

test('a lookup fetches only the row groups whose filters may hold its values', async () => {
  const { find } = await remoteTable(FILTERED);
  const all = await find('id + 0.5 = 0.5');
  for (const [condition, found, groups] of [
    [`id = ${idOf(200_000)}`, [200_000], 1],
    [`id = ${idOf(COUNT - 1)}`, [COUNT - 1], 1],
    [`small = ${idOf(300_000)}`, [300_000], 1],
    [`id IN (${idOf(5)}, ${idOf(300_000)})`, [5, 300_000], 2],
    [`id = ${idOf(5)} OR id = ${idOf(6)}`, [5, 6], 1],
    [`id = ${idOf(COUNT + 1)}`, [], 0],
  ] as const) {
    const result = await find(condition);
    expect(result.found).toEqual(found);
    expect(result.share).toBeLessThan(0.01 + (all.share * groups) / 4);
  }
  const byName = await find(`name = chr(65279) || 'é-' || hash(130000::BIGINT)`);
  expect(byName.found).toEqual([130_000]);
  expect(byName.share).toBeLessThan((await find("name LIKE '%x%'")).share / 3);
});

test('a condition that other rows can also pass leaves out no row group', async () => {
  const { lake, find } = await remoteTable(FILTERED);
  expect((await find(`id = ${idOf(5)} OR n = 400000`)).found).toEqual([5, 400_000]);
  expect((await find(`nested.id = 400000`)).found).toEqual([400_000]);
  const twice = `SELECT n::INTEGER AS n FROM t WHERE id = ${idOf(5)} UNION ALL SELECT n::INTEGER FROM t WHERE small = ${idOf(400_000)}`;
  expect((await lake.sql(twice)).rows).toEqual([{ n: 5 }, { n: 400_000 }]);
  // What one lookup left in the cache is not taken for the whole file.
  await lake.sql(`FROM t WHERE id = ${idOf(5)}`);
  expect((await lake.sql('SELECT count(DISTINCT id)::INTEGER AS n FROM t')).rows).toEqual([{ n: COUNT }]);
});

test('a lookup respects deletion vectors and renamed columns', async () => {
  const { lake, find } = await remoteTable(`${FILTERED}, 'delta.enableDeletionVectors' = 'true'`);
  await lake.sql('ALTER TABLE t RENAME COLUMN id TO key; DELETE FROM t WHERE n IN (7, 300000)');
  expect((await find(`key = ${idOf(300_000)}`)).found).toEqual([]);
  expect((await find(`key = ${idOf(2 * 122_880 + 7)}`)).found).toEqual([2 * 122_880 + 7]);
  expect((await find(`key = ${idOf(COUNT + 1)}`)).share).toBeLessThan(0.01);
});

test('a lookup runs on a table whose columns would not fit in the cache', async () => {
  const { find } = await remoteTable(FILTERED, { cacheBytes: 2.5e6 });
  await expect(find('id + 0.5 = 0.5')).rejects.toThrow('SILT_LIMIT_CACHE_BYTES');
  expect((await find(`id = ${idOf(9)}`)).found).toEqual([9]);
});

test('OPTIMIZE gives filters, once, to the files that were written without them', async () => {
  const { lake, find } = await remoteTable("'delta.targetFileSize' = '8mb'");
  const absent = `id = ${idOf(COUNT + 1)}`;
  expect((await find(absent)).share).toBeGreaterThan(0.1);
  await lake.sql(`ALTER TABLE t SET TBLPROPERTIES (${FILTERED})`);
  const removed = async () => Number((await lake.sql('OPTIMIZE t')).rows[0]!.numRemovedFiles);
  expect([await removed(), await removed()]).toEqual([1, 0]);
  expect((await find(absent)).share).toBeLessThan(0.01);
});

test("DuckDB finds each value in its own row group's filter, however the rows came, and other columns have none", async () => {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t (id BIGINT, n BIGINT) TBLPROPERTIES ('silt.maintain' = 'false', 'silt.bloomFilterColumns' = 'id')",
  );
  const rows = `SELECT id, n FROM (${rowsOf(0, 700_000)})`;
  await t.lake.sql(`INSERT INTO t ${rows}`);
  await t.load('t/a.csv', await t.text(rows, 'csv'));
  await t.load('t/b.parquet', await buffer((await t.lake.sqlAs('parquet', rows)).read()));
  const folder = join(t.folder, 'tables/main/t');
  const duckdb = await (await bareDuckDB()).connect();
  const column = async (sql: string) => (await duckdb.runAndReadAll(sql)).getColumnsJS()[0];
  const files = readdirSync(folder).filter((name) => name.endsWith('.parquet'));
  expect(files).toHaveLength(3);
  for (const file of files.map((name) => literal(join(folder, name)))) {
    expect(
      await column(
        `SELECT DISTINCT path_in_schema FROM parquet_metadata(${file}) WHERE bloom_filter_offset > 0`,
      ),
    ).toEqual(['id']);
    for (const n of [0, 122_879, 122_880, 699_999]) {
      const kept = await column(
        `SELECT row_group_id FROM parquet_bloom_probe(${file}, 'id', ${idOf(n)}) WHERE NOT bloom_filter_excludes`,
      );
      expect(kept).toHaveLength(1);
      expect(await column(`SELECT n::INTEGER FROM read_parquet(${file}) WHERE id = ${idOf(n)}`)).toEqual([n]);
    }
  }
  expect(await t.lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
});
