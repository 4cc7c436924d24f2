import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { commitActions } from '../support/foreign.ts';
import { testLake } from '../support/lake.ts';

async function elsewhere() {
  const other = testLake();
  await other.lake.sql('CREATE TABLE t AS SELECT 1 AS id');
  return { other, path: join(other.folder, 'tables/main/t') };
}

test('a registered table is read and written in place, and DROP leaves it as it is', async () => {
  const [{ other, path }, t] = [await elsewhere(), testLake()];
  await t.lake.sql(`CREATE TABLE ext LOCATION '${path}'; INSERT INTO ext VALUES (2)`);
  await t.load('ext/a.csv', 'id\n3\n');
  expect([await t.column('FROM ext'), await t.rows('SHOW TABLES')]).toMatchObject([
    [1, 2, 3],
    [{ name: 'ext', version: 2 }],
  ]);
  const before = readdirSync(path, { recursive: true });
  await t.lake.sql('DROP TABLE ext');
  expect([
    await t.rows('SHOW TABLES'),
    readdirSync(path, { recursive: true }),
    await other.column('FROM t'),
  ]).toEqual([[], before, [1, 2, 3]]);
  expect(await t.column('UNDROP TABLE ext; SELECT count(*) FROM ext')).toEqual([3]);
  expect(await t.column('DROP TABLE ext; CREATE TABLE ext AS SELECT 7 AS n; FROM ext')).toEqual([7]);
  expect(
    await t.column(`DROP TABLE ext; CREATE TABLE ext LOCATION '${path}'; SELECT count(*) FROM ext`),
  ).toEqual([3]);
});

test('only a Delta table outside the lake can be registered, under a free name', async () => {
  const [{ other, path }, t] = [await elsewhere(), testLake()];
  await expect(t.lake.sql(`CREATE TABLE x LOCATION '${other.folder}'`)).rejects.toThrow('no Delta table');
  await expect(other.lake.sql(`CREATE TABLE x LOCATION '${path}'`)).rejects.toThrow('inside the lake');
  await expect(t.lake.sql(`CREATE TABLE x (id INT); CREATE TABLE x LOCATION '${path}'`)).rejects.toThrow(
    'already exists',
  );
  await expect(t.lake.sql(`CREATE TABLE y LOCATION '${path}'; CREATE TABLE y (id INT)`)).rejects.toThrow(
    'already exists',
  );
});

test('an absolute path is followed into the lake or a registered location, and nowhere else', async () => {
  const [{ other, path }, t] = [await elsewhere(), testLake()];
  await t.lake.sql(
    'CREATE TABLE source AS SELECT 2 AS id; CREATE TABLE t (id INT); CREATE TABLE climber (id INT)',
  );
  const [inside, outside] = [t.actions(0, 'source').at(-1).add, other.actions(0).at(-1).add];
  commitActions(t, [
    { add: { ...inside, path: `file:${join(t.folder, 'tables/main/source', inside.path)}` } },
  ]);
  expect(await t.column('FROM t')).toEqual([2]);
  commitActions(t, [{ add: { ...outside, path: pathToFileURL(join(path, outside.path)).href } }]);
  await expect(t.lake.sql('FROM t')).rejects.toThrow('neither in the lake nor in a registered location');
  expect(await t.column(`CREATE TABLE ext LOCATION '${path}'; FROM t ORDER BY id`)).toEqual([1, 2]);
  expect(await t.lake.check('t')).toEqual([{ table: 'main.t', faults: [] }]);
  commitActions(
    t,
    [
      {
        add: {
          ...outside,
          path: `%2E%2E/../../../${other.folder.split('/').at(-1)}/tables/main/t/${outside.path}`,
        },
      },
    ],
    'climber',
  );
  await expect(t.lake.sql('FROM climber')).rejects.toThrow('neither in the lake');
});

test('a registered table is checkpointed only if asked', async () => {
  const [{ path }, t] = [await elsewhere(), testLake()];
  const checkpoints = () => readdirSync(join(path, '_delta_log')).filter((name) => name.endsWith('.parquet'));
  await t.lake.sql(
    `CREATE TABLE ext LOCATION '${path}'; ALTER TABLE ext SET TBLPROPERTIES ('delta.checkpointInterval' = 2); INSERT INTO ext VALUES (2)`,
  );
  await t.lake.close();
  expect(checkpoints()).toEqual([]);
  const { lake } = testLake({ folder: t.folder });
  await lake.sql("ALTER TABLE ext SET TBLPROPERTIES ('silt.maintain' = true); INSERT INTO ext VALUES (3)");
  await lake.close();
  expect(checkpoints()).toContain('00000000000000000004.checkpoint.parquet');
});

test('a registered table whose folder has gone is listed, named by reads and by check, and can be dropped', async () => {
  const [{ path }, t] = [await elsewhere(), testLake()];
  await t.lake.sql(`CREATE TABLE ext LOCATION '${path}'`);
  rmSync(path, { recursive: true });
  const { lake, rows } = testLake({ folder: t.folder });
  expect([await rows('SHOW TABLES'), await lake.check()]).toMatchObject([
    [{ name: 'ext', version: null }],
    [{ faults: [expect.stringContaining(path)] }],
  ]);
  await expect(lake.sql('FROM ext')).rejects.toMatchObject({ code: 'location_unreachable' });
  expect(await rows('DROP TABLE ext; SHOW TABLES')).toEqual([]);
});
