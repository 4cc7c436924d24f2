import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

async function withViews() {
  const t = testLake();
  await t.lake
    .sql(`CREATE TABLE t AS SELECT 1 AS id, 'a' AS v; INSERT INTO t VALUES (2, 'b'); CREATE TABLE gold.t AS SELECT 99 AS id;
    CREATE VIEW gold.v (n, label) COMMENT 'Labels' AS SELECT id, upper(v) FROM t; CREATE VIEW w AS FROM gold.v WHERE n > 0`);
  return t;
}

test('a view reads its tables as they are now, through other views, and files are skipped', async () => {
  const t = await withViews();
  await t.lake.sql("INSERT INTO t VALUES (3, 'c')");
  const { rows, stats } = await t.lake.sql('SELECT label FROM W WHERE n = 3');
  expect([rows, stats]).toMatchObject([[{ label: 'C' }], { filesRead: 1, filesSkipped: 2 }]);
  // Neither the view's own schema nor a name of the query around it changes what its names mean.
  expect(
    await t.column('WITH t AS (SELECT 7 AS id) SELECT sum(n) + max(g.id) + max(t.id) FROM w, gold.t AS g, t'),
  ).toEqual([112]);
  await t.lake
    .sql(`CREATE VIEW first AS FROM t VERSION AS OF 0; CREATE VIEW news AS FROM table_changes('t', 2);
    CREATE VIEW one AS SELECT 1 AS id`);
  expect(
    await t.column(
      'SELECT [a.id, b.id, c.id, one.id] FROM first a, news b, t VERSION AS OF 1 c, one WHERE c.id = 2',
    ),
  ).toEqual([[1, 3, 2, 1]]);
  expect(await t.column('FROM one')).toEqual([1]);
  await t.lake.sql('DELETE FROM t WHERE id IN (SELECT max(n) FROM w); INSERT INTO t FROM w');
  expect(await t.column('SELECT v FROM t ORDER BY v')).toEqual(['A', 'B', 'a', 'b']);
});

test('a view is listed, searched and described', async () => {
  const t = await withViews();
  expect(await t.column('SHOW VIEWS IN gold')).toEqual(['gold']);
  expect((await t.lake.tables('labels')).rows).toEqual([
    { schema: 'gold', name: 'v', type: 'view', version: 0, comment: 'Labels' },
  ]);
  await t.lake.sql('CREATE OR REPLACE VIEW w AS FROM t; ALTER TABLE t ADD COLUMN extra DATE');
  expect(await t.column('DESCRIBE w')).toEqual(['id', 'v', 'extra']);
  expect(await t.rows('DESCRIBE DETAIL w')).toMatchObject([
    { format: 'view', version: 1, viewText: 'FROM t' },
  ]);
  expect((await t.lake.table('gold.v').describe()).columns).toMatchObject([
    { name: 'n', type: 'integer' },
    { name: 'label' },
  ]);
  expect((await t.lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
  expect((await t.lake.table('w').read({ where: 'id = 1' })).rows).toHaveLength(1);
});

test('a view takes no write, no cycle, and no name of a table', async () => {
  const t = await withViews();
  for (const [sql, why] of Object.entries({
    'INSERT INTO w VALUES (1, 2)': 'is a view',
    'DELETE FROM w': 'is a view',
    'ALTER TABLE w ADD COLUMN x INT': 'is a view',
    'DROP TABLE IF EXISTS w': 'is a view',
    'CREATE OR REPLACE TABLE w (a INT)': 'is a view',
    'CREATE TABLE w SHALLOW CLONE t': 'is a view',
    'CREATE TABLE c DEEP CLONE w': 'is a view',
    'FROM w VERSION AS OF 0': 'is a view',
    'CREATE OR REPLACE VIEW t AS SELECT 1': 'is a table',
    'DROP VIEW IF EXISTS t': 'is a table',
    'DROP VIEW nope': 'does not exist',
    'CREATE VIEW w AS SELECT 1': 'already exists',
    'CREATE OR REPLACE VIEW gold.v AS FROM w': 'gold.v reads main.w reads gold.v',
    'CREATE VIEW x AS PIVOT t ON v': 'cannot be used in views',
    'CREATE VIEW x AS FROM nope': 'does not exist',
    'CREATE VIEW x (a) AS FROM t': 'gives 2 columns',
    "CREATE VIEW x AS FROM read_csv('a.csv')": 'not allowed',
    'CREATE VIEW x AS SELECT 1), (SELECT 2': 'bracket',
  }))
    await expect(t.lake.sql(sql), sql).rejects.toThrow(why);
  await expect(t.lake.table('w').append([{ n: 1 }])).rejects.toThrow('is a view');
  expect(await t.rejection('w/a.csv', 'n\n1\n')).toContain('is a view');
  await t.lake.sql('DROP VIEW gold.v');
  await expect(t.lake.sql('FROM w')).rejects.toThrow('gold.v does not exist');
  await t.lake.sql('DROP VIEW w; CREATE TABLE w AS SELECT 5 AS n');
  expect([await t.column('FROM w'), await t.rows('SHOW VIEWS')]).toEqual([[5], []]);
});
