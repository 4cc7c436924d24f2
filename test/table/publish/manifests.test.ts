import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { intercepted, memoryStore } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

const AUTOMATIC = `'delta.compatibility.symlinkFormatManifest.enabled' = 'true'`;
const GENERATE = 'GENERATE symlink_format_manifest FOR TABLE t';

/** How many files each partition's manifest names. All of them must exist. */
function fileCounts(folder: string) {
  const root = join(folder, 'tables/main/t/_symlink_format_manifest');
  const names = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('manifest'),
  );
  return Object.fromEntries(
    names.map((name) => {
      const urls = readFileSync(join(root, name), 'utf8').split('\n').slice(0, -1);
      expect(urls.filter((url) => !existsSync(url.replace(/^file:/, '')))).toEqual([]);
      return [name, urls.length];
    }),
  );
}

test("GENERATE lists each partition's live files, and mends what is stale or spoiled", async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p);
    INSERT INTO t VALUES (1, 'a b/c.'), (2, NULL), (3, 'x'); INSERT INTO t VALUES (4, 'x')`);
  expect(await t.rows(GENERATE)).toEqual([{ version: 2, manifests: 3 }]);
  const counts = { 'p=a b%2Fc./manifest': 1, 'p=x/manifest': 2 };
  expect(fileCounts(t.folder)).toEqual({ ...counts, 'p=__HIVE_DEFAULT_PARTITION__/manifest': 1 });
  await t.lake.sql(`${GENERATE}; DELETE FROM t WHERE p IS NULL`);
  writeFileSync(join(t.folder, 'tables/main/t/_symlink_format_manifest/p=x/manifest'), 'spoiled\n');
  await t.lake.sql(GENERATE);
  expect(fileCounts(t.folder)).toEqual(counts);
});

test('automatic manifests follow the last commit of a burst, and a drop', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (id INT) TBLPROPERTIES (${AUTOMATIC})`);
  for (const id of [1, 2, 3]) await t.lake.table('t').append([{ id }]);
  await expect.poll(() => fileCounts(t.folder), { timeout: 10_000 }).toEqual({ manifest: 3 });
  await t.lake.sql('DROP TABLE t');
  await t.lake.close();
  expect([fileCounts(t.folder), t.warnings]).toEqual([{ manifest: 0 }, []]);
});

test('a writer of manifests that another overtook leaves the newer list', async () => {
  const store = memoryStore();
  const other = testLake({ store });
  await other.lake.sql('CREATE TABLE t AS SELECT 1 AS id');
  let isOvertaken = false;
  const t = testLake({
    store: intercepted(store, async (method, _, carryOut) => {
      if (method === 'put' && !isOvertaken) {
        isOvertaken = true;
        await other.lake.sql(`INSERT INTO t VALUES (2); ${GENERATE}`);
      }
      return carryOut();
    }),
  });
  expect(await t.rows(GENERATE)).toEqual([{ version: 1, manifests: 1 }]);
  const manifest = await store.get('tables/main/t/_symlink_format_manifest/manifest');
  expect(manifest!.bytes.toString().match(/\.parquet\n/g)).toHaveLength(2);
});

test('manifests are refused where they would show wrong rows or columns', async () => {
  const { lake } = testLake();
  const VECTORS = `'delta.enableDeletionVectors'`;
  const set = (property: string) => lake.sql(`ALTER TABLE t SET TBLPROPERTIES (${property})`);
  await lake.sql(
    `CREATE TABLE t TBLPROPERTIES (${VECTORS} = 'true') AS SELECT range AS id FROM range(100); ${GENERATE}`,
  );
  await expect(set(AUTOMATIC)).rejects.toThrow(`set either ${VECTORS}`);
  await lake.sql('DELETE FROM t WHERE id = 1');
  await expect(lake.sql(GENERATE)).rejects.toThrow('deletion vectors hide');
  await set(`${VECTORS} = 'false'`);
  await expect(set(AUTOMATIC)).rejects.toThrow('deletion vectors hide');
  await lake.sql(`CREATE OR REPLACE TABLE t (id INT) TBLPROPERTIES (${AUTOMATIC})`);
  await expect(lake.sql('ALTER TABLE t RENAME COLUMN id TO n')).rejects.toThrow(
    /maps its columns|columnMapping/,
  );
  await lake.sql(`DROP TABLE t; CREATE TABLE t (id INT) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')`);
  await expect(lake.sql(GENERATE)).rejects.toThrow('maps its columns');
  await expect(set(AUTOMATIC)).rejects.toThrow('maps its columns');
});
