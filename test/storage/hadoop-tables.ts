// What must hold for a table in Hadoop, whether a stand-in or Hadoop itself serves it.
import { readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { testLake } from '../support/lake.ts';

/** `serve` puts a folder at `/warehouse`, for this machine's user alone, and gives the port. */
export async function expectHadoopTablesToWork(serve: (folder: string) => Promise<number>, rows: number) {
  const old = testLake();
  await old.lake.sql(`
    CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.checkpointInterval' = '3') AS
      SELECT range AS id, md5(range::VARCHAR) AS text, ['a b+c', 'é/100%?#'][range % 2 + 1] AS p FROM range(${rows});
    DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (-1, 'x', NULL); INSERT INTO t VALUES (-2, 'y', 'a');
    UPDATE t SET text = 'z' WHERE id = 2; CREATE TABLE s AS SELECT 7 AS n; CREATE TABLE cloned SHALLOW CLONE s`);
  const SUMS = 'SELECT p, count(*), sum(id), max(text) FROM';
  const sums = (of: typeof old, from: string) => of.rows(`${SUMS} ${from} GROUP BY p ORDER BY p`);
  const [newest, first] = [await sums(old, 't'), await sums(old, 't VERSION AS OF 0')];
  await old.lake.close();
  const entry = join(old.logFolder('cloned'), `${'0'.repeat(20)}.json`);
  const asSparkNamesIt = readFileSync(entry, 'utf8').replace(
    /(?<="path":")[^"]*\/tables\/main/g,
    'hdfs://ns1/warehouse',
  );
  writeFileSync(entry, asSparkNamesIt);
  const url = `webhdfs://127.0.0.1:${await serve(join(old.folder, 'tables/main'))}/warehouse`;

  const t = testLake();
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('HADOOP_USER_NAME', 'nobody');
  await expect(t.lake.sql(`CREATE TABLE old LOCATION '${url}/t'`)).rejects.toThrow(
    /HADOOP_USER_NAME.*Permission denied/,
  );
  vi.stubEnv('HADOOP_USER_NAME', userInfo().username);
  await expect(t.lake.sql(`CREATE TABLE old LOCATION '${url}/none'`)).rejects.toThrow(/no Delta table/);
  await t.lake.sql(`CREATE TABLE old LOCATION '${url}/t'; CREATE TABLE copy DEEP CLONE old;
    CREATE TABLE s LOCATION '${url}/s'; CREATE TABLE cloned LOCATION '${url}/cloned'`);
  expect([await sums(t, 'old'), await sums(t, 'old VERSION AS OF 0'), await sums(t, 'copy')]).toEqual([
    newest,
    first,
    newest,
  ]);
  expect(await t.column('FROM cloned')).toEqual([7]);
  expect((await t.lake.sql("FROM old WHERE p = 'a'")).stats.filesRead).toBe(1);
  expect(await t.lake.check('old')).toEqual([{ table: 'main.old', faults: [] }]);
  for (const sql of [
    "INSERT INTO old VALUES (0, 'x', 'x')",
    'DELETE FROM old',
    "COMMENT ON TABLE old IS 'x'",
  ])
    await expect(t.lake.sql(sql), sql).rejects.toThrow(/only reads Hadoop.*DEEP CLONE/);
  expect((await t.lake.maintenance.runAll()).filter(({ outcome }) => outcome === 'failed')).toEqual([]);
  return { ...t, expectCopyToStand: async () => expect(await sums(t, 'copy')).toEqual(newest) };
}
