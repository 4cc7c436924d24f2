import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createApp } from '../../../lib/api/app.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { MemoryStore } from '../../support/memory-store.ts';
import { temporaryFolder, testLake } from '../../support/lake.ts';

const ids = (from: string) => `SELECT id FROM ${from} ORDER BY id`;

/** Version 1 has 1 to 4, version 2 lacks 2 by a vector, version 3 renames a column and version 4 adds 5. */
async function withHistory(t = testLake()) {
  await t.lake
    .sql(`CREATE TABLE t (id INT, p STRING, v STRING) PARTITIONED BY (p) TBLPROPERTIES ('delta.enableDeletionVectors' = true);
    INSERT INTO t VALUES (1, 'a %', 'x'), (2, 'a %', 'x'), (3, 'a %', 'x'), (4, 'b', 'y'); DELETE FROM t WHERE id = 2;
    ALTER TABLE t RENAME COLUMN v TO w; INSERT INTO t VALUES (5, 'b', 'z')`);
  return t;
}

function removeFiles(folder: string, pattern: RegExp) {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((name) =>
    pattern.test(name),
  );
  for (const name of names) rmSync(join(folder, name));
}

test('RESTORE brings back rows and schema by the files that differ, and keeps protocol and tags', async () => {
  const t = await withHistory();
  await t.lake.sql('ALTER TABLE t CREATE TAG late');
  expect(await t.rows('RESTORE TABLE t TO VERSION AS OF 1')).toMatchObject([
    { version: 6, num_restored_files: 1, num_removed_files: 2, num_of_files_after_restore: 2 },
  ]);
  expect(await t.rows('FROM t ORDER BY id')).toEqual(await t.rows('FROM t VERSION AS OF 1 ORDER BY id'));
  expect((await t.lake.table('t').describe()).tableFeatures).toContain('columnMapping');
  expect(await t.column("SELECT _change_type || id FROM table_changes('t', 6) ORDER BY ALL")).toEqual([
    'delete5',
    'insert2',
  ]);
  await t.lake.sql("RESTORE t VERSION AS OF 'late'");
  expect(await t.column('SELECT w FROM t ORDER BY id')).toEqual(['x', 'x', 'y', 'z']);
  const { timestamp } = (await t.rows('DESCRIBE HISTORY t')).at(-1);
  await t.lake.sql(`RESTORE TABLE t TO TIMESTAMP AS OF '${timestamp}'`);
  expect(await t.rows('FROM t')).toEqual([]);
});

test.each([/deletion_vector/, /p=b.part/])('a version that lacks %s is refused up front', async (gone) => {
  const t = await withHistory();
  await t.lake.sql("INSERT OVERWRITE t VALUES (9, 'c', 'z')");
  removeFiles(join(t.folder, 'tables/main/t'), gone);
  for (const sql of [
    'RESTORE t TO VERSION AS OF 2',
    'CREATE TABLE c SHALLOW CLONE t VERSION AS OF 2',
    'CREATE TABLE c DEEP CLONE t VERSION AS OF 2',
    'ALTER TABLE t CREATE TAG x AS OF VERSION 2',
  ])
    await expect(t.lake.sql(sql), sql).rejects.toThrow(/its file .* is gone/);
  expect(await t.rows('SHOW TABLES')).toMatchObject([{ name: 't', version: 5 }]);
});

test("RESTORE rewinds a stream's position, but gives no identity twice", async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, n INT)');
  const append = (version: number) =>
    t.lake.table('t').append([{ n: version }], { txn: { appId: 'app', version } });
  await append(1);
  await append(2);
  await t.lake.sql('RESTORE t TO VERSION AS OF 1');
  await append(1);
  await append(2);
  expect(await t.rows('FROM t ORDER BY id')).toEqual([
    { id: 1, n: 1 },
    { id: 3, n: 2 },
  ]);
});

test.each([
  ['SHALLOW', 'a folder'],
  ['DEEP', 'a folder'],
  ['SHALLOW', 'a bucket'],
  ['DEEP', 'a bucket'],
])('a %s clone in %s is its version, and goes its own way', async (kind, place) => {
  const folder = join(temporaryFolder(), 'my lake%20[1]');
  const t = await withHistory(
    testLake({ folder, store: place === 'a bucket' ? new MemoryStore(systemRuntime) : undefined }),
  );
  await t.lake.table('t').append([{ id: 6, p: 'c' }], { txn: { appId: 'app', version: 1 } });
  await t.lake
    .sql(`ALTER TABLE t CREATE TAG two AS OF VERSION 2; CREATE TABLE old ${kind} CLONE t VERSION AS OF two;
    CREATE TABLE c ${kind} CLONE t TBLPROPERTIES ('owner' = 'me')`);
  expect(await t.rows('FROM old ORDER BY id')).toEqual(await t.rows('FROM t VERSION AS OF 2 ORDER BY id'));
  expect(await t.rows('SHOW TAGS c')).toEqual([]);
  await t.lake.table('c').append([{ id: 7, p: 'c' }], { txn: { appId: 'app', version: 1 } });
  await t.lake.sql(
    `DELETE FROM c WHERE id = 1; DELETE FROM t WHERE id = 3; CREATE TABLE cc SHALLOW CLONE c; CREATE TABLE cd DEEP CLONE cc`,
  );
  for (const name of ['c', 'cc', 'cd']) expect(await t.column(ids(name))).toEqual([3, 4, 5, 6, 7]);
  expect(await t.column(ids('t'))).toEqual([1, 4, 5, 6]);

  await expect(t.lake.sql(`CREATE TABLE c ${kind} CLONE t`)).rejects.toMatchObject({ code: 'table_exists' });
  await t.lake.sql(
    `CREATE TABLE IF NOT EXISTS c ${kind} CLONE t; CREATE OR REPLACE TABLE old ${kind} CLONE t`,
  );
  expect(await t.rows('FROM old ORDER BY id')).toEqual(await t.rows('FROM t ORDER BY id'));
  await expect(t.lake.sql('CREATE OR REPLACE TABLE c SHALLOW CLONE cc')).rejects.toThrow(
    'reads the files of main.c',
  );
});

test('a shallow clone copies nothing and tells its source, and a deep one needs its source no more', async () => {
  const t = await withHistory();
  const source = join(t.folder, 'tables/main/t');
  expect(await t.rows('CREATE TABLE s SHALLOW CLONE t')).toMatchObject([
    { version: 0, source_num_of_files: 3, num_copied_files: 0 },
  ]);
  expect(readdirSync(join(t.folder, 'tables/main/s')).filter((name) => name !== '_silt')).toEqual([
    '_delta_log',
  ]);
  expect(readdirSync(join(source, '_silt/dependents'))).toHaveLength(1);
  expect(t.actions(5).flatMap(Object.keys)).toEqual(['commitInfo', 'txn']);
  await t.lake.sql('CREATE TABLE d CLONE t');
  rmSync(source, { recursive: true });
  expect(await t.column(ids('d'))).toEqual([1, 3, 4, 5]);
  await expect(t.lake.sql('RESTORE s TO VERSION AS OF 0')).rejects.toThrow('is gone');
});

test("a clone takes a file that its source has had, and a repeated request's answer is the first", async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id\n1\n');
  const clone = () => t.lake.sql('CREATE TABLE c DEEP CLONE t', { idempotencyKey: 'k' });
  expect((await clone()).rows).toEqual((await clone()).rows);
  await t.load('c/a.csv', 'id\n1\n');
  expect(await t.column(ids('c'))).toEqual([1, 1]);
});

test('a tag stands wherever a version does, and ends with its table', async () => {
  const t = await withHistory();
  await t.lake.sql(
    "ALTER TABLE t CREATE TAG 'Q1-2026' AS OF VERSION 1; ALTER TABLE t CREATE TAG epoch VERSION AS OF 2",
  );
  expect(await t.rows('SHOW TAGS FOR TABLE t')).toEqual([
    { name: 'q1-2026', version: 1 },
    { name: 'epoch', version: 2 },
  ]);
  for (const from of ["t VERSION AS OF 'q1-2026'", 't VERSION AS OF "Q1-2026" AS x'])
    expect(await t.column(ids(from))).toEqual([1, 2, 3, 4]);
  expect(await t.column(ids("table_changes('t', 'epoch', 'epoch')"))).toEqual([2]);
  expect((await t.lake.table('t').read({ version: 'epoch' })).rows).toHaveLength(3);
  const answer = await createApp(t.lake, { onError: expect.unreachable }).request(
    '/v1/tables/t/rows?version=epoch',
  );
  expect(await answer.json()).toMatchObject({ rows: { length: 3 } });
  expect((await t.lake.table('t').changesAs('json', { from: 'q1-2026', to: 'epoch' })).next).toBe(3);
  for (const [sql, why] of Object.entries({
    'ALTER TABLE t CREATE TAG epoch': 'at version 2',
    "ALTER TABLE t CREATE TAG '12'": 'Start with a letter',
    'ALTER TABLE t CREATE TAG x AS OF VERSION 99': 'no version 99',
    'ALTER TABLE t DROP TAG x': 'no tag "x"',
    "ALTER TABLE t SET TBLPROPERTIES ('silt.tag.x' = '1')": 'not a property',
  }))
    await expect(t.lake.sql(sql), sql).rejects.toThrow(why);
  await t.lake.sql(`ALTER TABLE t CREATE TAG IF NOT EXISTS epoch; ALTER TABLE t CREATE OR REPLACE TAG epoch;
    ALTER TABLE t DROP TAG 'q1-2026'; ALTER TABLE t DROP TAG IF EXISTS x; DROP TABLE t; UNDROP TABLE t`);
  expect(await t.rows('SHOW TAGS t')).toEqual([{ name: 'epoch', version: 6 }]);
  await expect(t.lake.sql('RESTORE t TO VERSION AS OF 9')).rejects.toThrow('dropped at version 9');
  await t.lake.sql('DROP TABLE t; CREATE TABLE t (id INT)');
  await expect(t.lake.sql('FROM t VERSION AS OF epoch')).rejects.toThrow('no tag');
});

test('a deep clone, a type change and an edit that reads a view run as jobs when they are big', async () => {
  const t = await withHistory(testLake({ limits: { jobBytes: 1, taskBytes: 1 } }));
  const script = `CREATE TABLE c DEEP CLONE t; ALTER TABLE c ALTER id TYPE BIGINT USING id * 2;
    CREATE VIEW gold.v AS SELECT id FROM t WHERE p = 'b'; DELETE FROM c WHERE id / 2 IN (FROM gold.v)`;
  const answer = await t.lake.jobs.sql('json', script, { patienceMs: 60_000 });
  const job = await t.lake.jobs.wait((answer as any).job.id);
  expect([job.error ?? job.status, await t.column(ids('c'))]).toEqual(['succeeded', [2, 6]]);
});
