// The shortcuts by which derived tables follow changes give the rows that the long way would.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const VECTORS = 'delta.enableDeletionVectors';

function manualLake() {
  const t = testLake({ hasCommitEvents: true });
  return {
    ...t,
    refreshed: async (name: string) => (await t.rows(`REFRESH ${name}`))[0],
    differing: (a: string, b: string) => t.rows(`(${a} EXCEPT ALL ${b}) UNION ALL (${b} EXCEPT ALL ${a})`),
    detail: async (name: string) => (await t.rows(`DESCRIBE DETAIL ${name}`))[0],
  };
}

test('a new streaming table has deletion vectors if all its streams do, unless it says otherwise', async () => {
  const t = manualLake();
  await t.lake.sql(`CREATE TABLE v TBLPROPERTIES ('${VECTORS}' = 'true') AS SELECT 1 AS id;
    CREATE TABLE p AS SELECT 2 AS id;
    CREATE STREAMING TABLE heir AS FROM STREAM(v);
    CREATE STREAMING TABLE refuses TBLPROPERTIES ('${VECTORS}' = 'false') AS FROM STREAM(v);
    CREATE STREAMING TABLE listed TBLPROPERTIES ('delta.compatibility.symlinkFormatManifest.enabled' = 'true') AS FROM STREAM(v);
    CREATE STREAMING TABLE mixed AS FROM STREAM(v) UNION ALL FROM STREAM(p);
    CREATE STREAMING TABLE plain AS FROM STREAM(p);
    CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM v`);
  const withVectors = async () => {
    const found = [];
    for (const name of ['heir', 'refuses', 'listed', 'mixed', 'plain', 'total'])
      if ((await t.detail(name)).properties[VECTORS] === 'true') found.push(name);
    return found;
  };
  expect(await withVectors()).toEqual(['heir']);
  await t.lake.sql(`ALTER TABLE p SET TBLPROPERTIES ('${VECTORS}' = 'true')`);
  for (const list of ['*', 'id + 1 AS id']) {
    await t.lake.sql(`CREATE OR REPLACE STREAMING TABLE heir AS SELECT ${list} FROM STREAM(v);
      CREATE OR REPLACE STREAMING TABLE plain AS SELECT ${list} FROM STREAM(p)`);
    expect(await withVectors()).toEqual(['heir']);
  }
});

test('rows that vectors hide in turn, and that a restore brings back, reach the tables', async () => {
  const t = manualLake();
  const total = 'SELECT id % 3 AS k, sum(id) AS total FROM s GROUP BY k';
  await t.lake
    .sql(`CREATE TABLE v TBLPROPERTIES ('${VECTORS}' = 'true') AS SELECT range AS id FROM range(70000);
    CREATE STREAMING TABLE s AS FROM STREAM(v); CREATE MATERIALIZED VIEW g AS ${total}`);
  for (const [sql, count] of [
    ['DELETE FROM v WHERE id IN (1, 65540)', 69_998],
    ['UPDATE v SET id = -id WHERE id = 65537; DELETE FROM v AS aliased WHERE aliased.id = 4', 69_997],
    ['RESTORE v TO VERSION AS OF 1', 69_998],
  ] as const) {
    await t.lake.sql(sql);
    for (const name of ['s', 'g']) expect((await t.refreshed(name)).mode).toBe('incremental');
    expect(await t.column('SELECT count(*) FROM s')).toEqual([count]);
    expect([await t.differing('FROM v', 'FROM s'), await t.differing('FROM g', total)]).toEqual([[], []]);
  }
});

test('a source that was rewritten whole rebuilds only a table that is the same for it', async () => {
  const t = manualLake();
  await t.lake.sql(`CREATE TABLE big AS SELECT range AS id, md5(range::STRING) AS text FROM range(600000);
    CREATE STREAMING TABLE same AS SELECT id FROM STREAM(big);
    CREATE STREAMING TABLE tagged AS SELECT id, random() AS tag FROM STREAM(big) WHERE id < 9;
    CREATE STREAMING TABLE strict (CONSTRAINT odd EXPECT (id % 2 = 1) ON VIOLATION DROP ROW) AS SELECT id FROM STREAM(big) WHERE id < 9`);
  const old = () =>
    Promise.all(['tagged', 'strict_dropped'].map((name) => t.rows(`FROM ${name} WHERE id > 1 ORDER BY id`)));
  const before = await old();
  await t.lake.sql('UPDATE big SET id = -1 WHERE id = 1');
  expect((await t.refreshed('same')).reason).toMatch(/a rebuild gives the same rows sooner/);
  expect(await t.differing('FROM same', 'SELECT id FROM big')).toEqual([]);
  for (const name of ['tagged', 'strict']) expect((await t.refreshed(name)).mode).toBe('incremental');
  expect(await old()).toEqual(before);
});

test('a delete from many files leaves each other row, with its origin', async () => {
  const t = manualLake();
  await t.lake.sql(
    'CREATE TABLE o (id BIGINT); CREATE STREAMING TABLE s AS SELECT id, random() AS tag FROM STREAM(o)',
  );
  for (let file = 0; file < 10; file++)
    await t.lake.sql(`INSERT INTO o FROM range(${file * 3}, ${file * 3 + 3}); REFRESH s`);
  const kept = await t.rows('FROM s WHERE id % 3 = 2 ORDER BY id');
  for (const rest of [0, 1]) {
    await t.lake.sql(`DELETE FROM o WHERE id % 3 = ${rest}`);
    expect(await t.refreshed('s')).toMatchObject({ mode: 'incremental', num_affected_rows: 10 });
  }
  expect(await t.rows('FROM s ORDER BY id')).toEqual(kept);
});

test('a small view stays one file, and is not written where no group changed', async () => {
  const t = manualLake();
  await t.lake.sql(`CREATE TABLE o AS SELECT range AS id, range % 3 AS k FROM range(9);
    CREATE MATERIALIZED VIEW g AS SELECT k, max(id) AS top FROM o GROUP BY k; DELETE FROM o WHERE id = 8`);
  expect(await t.refreshed('g')).toMatchObject({ mode: 'incremental', num_affected_rows: 2 });
  await t.lake.sql('DELETE FROM o WHERE id = 0');
  expect(await t.refreshed('g')).toMatchObject({ mode: 'incremental', num_affected_rows: 0 });
  expect([await t.column('SELECT top FROM g ORDER BY k'), (await t.detail('g')).numFiles]).toEqual([
    [6, 7, 5],
    1,
  ]);
});

test('a view keeps no partial sums from a macro that has been replaced', async () => {
  const t = manualLake();
  await t.lake.sql(`CREATE TABLE o AS SELECT 1 AS n; CREATE MACRO scaled(n) AS n * 10;
    CREATE MATERIALIZED VIEW g AS SELECT sum(scaled(n)) AS total FROM o;
    CREATE OR REPLACE MACRO scaled(n) AS n * 100; REFRESH g; INSERT INTO o VALUES (2)`);
  expect((await t.refreshed('g')).mode).toBe('incremental');
  expect(await t.column('FROM g')).toEqual([300]);
});

test("a delete's condition that has come to match other rows is not believed", async () => {
  const t = manualLake();
  await t.lake.sql(`CREATE TABLE o AS FROM range(4) AS ids(id); CREATE STREAMING TABLE s AS FROM STREAM(o);
    DELETE FROM o WHERE id = 1`);
  // A function of the user or the connection would give another value in the refresh, as this edit has it do.
  const entry = join(t.logFolder('o'), '00000000000000000001.json');
  writeFileSync(entry, readFileSync(entry, 'utf8').replace('id = 1', 'id = 2'));
  const later = testLake({ folder: t.folder, hasCommitEvents: true });
  await later.lake.sql('REFRESH s');
  expect(await later.column('FROM s ORDER BY id')).toEqual([0, 2, 3]);
});
