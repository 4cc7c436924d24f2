import { expect, test } from 'vitest';
import type { Lake } from '../../lib/lake/lake.ts';
import { temporaryFolder, testLake, writeFiles } from '../support/lake.ts';

function ingest(lake: Lake, table: string, files: Record<string, string>) {
  return lake.files.ingest(table, writeFiles(temporaryFolder(), files));
}

/** The dropped `t` has rejected a file from before it was made, loaded one, and rejected another. */
async function afterDrop(successor: string) {
  const { lake } = testLake();
  await ingest(lake, 't', { 'secret-early.json': '{"secret' });
  await lake.sql('CREATE USER ana; CREATE TABLE t (id INT, who STRING) PARTITIONED BY (who)');
  await ingest(lake, 't', {
    'secret-in.csv': 'id,who\n1,secret\n',
    'secret-bad.csv': 'id,who\nclue,secret\n',
  });
  await lake.maintenance.run('t');
  await lake.sql(`DROP TABLE t; ${successor}; GRANT ALL ON t TO ana`);
  return { lake, ana: await lake.as('ana') };
}

const NEW = '(id STRING, who STRING)';
const files = async (lake: Lake) => (await lake.files.loads()).rows.map(({ file }) => file);

test.each([
  ['a new table', `CREATE TABLE t ${NEW}`],
  ['a renamed table', `CREATE TABLE u ${NEW}; ALTER TABLE u RENAME TO t`],
])("the users of %s get nothing of a dropped namesake's files", async (_, successor) => {
  const { lake, ana } = await afterDrop(successor);
  expect(await files(ana)).toEqual([]);
  expect(await ana.status.problems()).toEqual([]);
  expect((await ana.maintenance.health('t')).maintenance).toEqual([]);
  expect(await ana.files.retry('t')).toEqual([]);
  await expect(ana.files.unload('t', 'secret-bad.csv')).rejects.toMatchObject({ code: 'not_found' });
  expect((await ana.sql('FROM t')).rows).toEqual([]);

  const purge = "PURGE FROM t WHERE id = 'clue' DRY RUN";
  expect((await lake.sql(purge)).rows[0]?.quarantinedFiles).toContainEqual(
    expect.stringContaining('secret-bad'),
  );
  expect((await ana.sql(purge)).rows[0]?.quarantinedFiles).toEqual([]);

  await ingest(ana, 't', { 'good.csv': 'id,who\n1,a\n', 'wide.csv': 'id,who,more\n1,a,b\n' });
  expect((await files(ana)).toSorted()).toEqual(['t/good.csv', 't/wide.csv']);
  expect(await ana.files.retry('t')).toMatchObject([{ file: 't/wide.csv', status: 'rejected' }]);
  expect((await ana.files.unload('t', 'wide.csv')).receipts).toMatchObject([{ status: 'removed' }]);
  expect(await files(lake)).toHaveLength(5);
});

test("a view's readers get none of the receipts of the table that had its name", async () => {
  const { ana } = await afterDrop('CREATE VIEW t AS SELECT 1 AS id');
  expect(await files(ana)).toEqual([]);
  expect((await ana.files.loads({ table: 't' })).rows).toEqual([]);
  expect(await ana.status.problems()).toEqual([]);
});

test('UNDROP gives a table its receipts back', async () => {
  expect(await files((await afterDrop('UNDROP TABLE t')).ana)).toHaveLength(3);
});

test("a dropped namesake's versions and partitions are closed to a user", async () => {
  const { lake, ana } = await afterDrop(`CREATE TABLE t ${NEW}`);
  for (const sql of ['FROM t VERSION AS OF 1', "FROM table_changes('t', 1)", 'RESTORE t TO VERSION AS OF 1'])
    await expect(ana.sql(sql)).rejects.toMatchObject({ code: 'version_not_found' });
  expect((await ana.sql('DESCRIBE HISTORY t')).rows).toHaveLength(1);
  await lake.sql(
    "ALTER TABLE t SET TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 0 hours')",
  );
  const dryRun = 'VACUUM t RETAIN 0 HOURS DRY RUN';
  expect((await lake.sql(dryRun)).rows).toMatchObject([{ path: expect.stringContaining('/who=secret/') }]);
  expect((await ana.sql(dryRun)).rows).toMatchObject([{ path: expect.stringContaining('/t/*/') }]);
});

test('a user cannot open a side table by moving its table into their own schema', async () => {
  const { lake } = testLake();
  await lake.sql(`CREATE USER ana; CREATE SCHEMA lab; GRANT ALL ON SCHEMA lab TO ana;
    CREATE TABLE t (id INT) TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine'); GRANT ALL ON t TO ana`);
  await ingest(lake, 't', { 'a.csv': 'id\n1\n2\n3\nsecret\n' });
  const ana = await lake.as('ana');
  const move = 'ALTER TABLE t RENAME TO lab.t';
  await expect(ana.sql(move)).rejects.toMatchObject({ code: 'access_denied' });
  await lake.sql('GRANT ALL ON t_bad_rows TO ana');
  await ana.sql(move);
  expect((await ana.sql('SELECT text FROM lab.t_bad_rows')).rows).toEqual([{ text: 'secret' }]);
});
