import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { MemoryStore } from '../support/memory-store.ts';
import { testLake } from '../support/lake.ts';

test('information_schema lists the lake, and joins with its tables', async () => {
  const t = testLake();
  await t.lake
    .sql(`CREATE SCHEMA empty; CREATE TABLE t (name STRING NOT NULL COMMENT 'Who', n INT DEFAULT 7) COMMENT 'People';
    INSERT INTO t VALUES ('v', 1); CREATE VIEW gold.v (a) AS SELECT n FROM t; CREATE TABLE gone (id INT);
    CREATE VIEW broken AS FROM gone; DROP TABLE gone; CREATE VIEW own AS SELECT column_name FROM information_schema.columns`);
  expect(await t.column('SELECT schema_name FROM INFORMATION_SCHEMA.Schemata')).toEqual([
    'empty',
    'gold',
    'main',
  ]);
  expect(await t.rows("FROM lake.information_schema.tables WHERE table_type = 'BASE TABLE'")).toEqual([
    {
      table_catalog: 'lake',
      table_schema: 'main',
      table_name: 't',
      table_type: 'BASE TABLE',
      comment: 'People',
    },
  ]);
  expect(
    await t.column(`SELECT concat_ws(' ', table_name, ordinal_position, column_name, data_type, is_nullable, column_default, comment)
      FROM information_schema.columns ORDER BY ALL`),
  ).toEqual([
    'own 1 column_name string YES',
    't 1 name string NO Who',
    't 2 n integer YES 7',
    'v 1 a integer YES',
  ]);
  expect(
    await t.column('SELECT view_definition FROM t JOIN information_schema.views ON table_name = name'),
  ).toEqual(['SELECT n FROM t']);
  expect(await t.column('CREATE TABLE copy AS FROM own; SELECT count(*) FROM copy')).toEqual([4]);
  await expect(t.lake.sql('FROM information_schema.routines')).rejects.toThrow('It has schemata, tables');
});

test('SHOW COLUMNS and DESCRIBE EXTENDED describe a table or a view', async () => {
  const t = testLake();
  await t.lake.sql(
    `CREATE TABLE s.t (id INT, day DATE) PARTITIONED BY (day) TBLPROPERTIES ('k' = 'v'); CREATE VIEW extended AS SELECT 1 AS a`,
  );
  expect([await t.column('SHOW COLUMNS IN s.t'), await t.column('SHOW COLUMNS FROM t IN s')]).toEqual([
    ['id', 'day'],
    ['id', 'day'],
  ]);
  const described = async (sql: string) =>
    Object.fromEntries((await t.rows(sql)).map((row) => [row.col_name, row.data_type]));
  expect(await described('DESCRIBE TABLE EXTENDED s.t')).toMatchObject({
    id: 'integer',
    Name: 's.t',
    Type: 'MANAGED',
    'Partition Columns': 'day',
    'Table Properties': '[k=v]',
  });
  expect(await described('DESC EXTENDED extended')).toMatchObject({
    a: 'integer',
    Type: 'VIEW',
    'View Text': 'SELECT 1 AS a',
  });
  expect(await described('DESCRIBE extended')).toEqual({ a: 'integer' });
});

test.each(['folder', 'bucket'])(
  'EXPLAIN in a %s shows the files that are skipped, and no scratch path',
  async (kind) => {
    const t = testLake(kind === 'bucket' ? { store: new MemoryStore(systemRuntime) } : {});
    await t.lake.sql(`CREATE TABLE t PARTITIONED BY (k) TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')
    AS SELECT range AS id, range % 3 AS k FROM range(30); DELETE FROM t WHERE id = 4`);
    const query = 'SELECT id FROM t WHERE k > 0';
    const [plan, run] = [await t.column(`EXPLAIN ${query}`), await t.column(`EXPLAIN ANALYZE ${query}`)];
    expect([plan[0], run[0]]).toEqual(Array(2).fill('main.t@1: files read 2, files skipped 1'));
    expect(run[1]).toMatch(/\(19 rows, [\d.]+ ms\)/);
    expect([...plan, ...run].filter((line) => String(line).includes(tmpdir()))).toEqual([]);
  },
);

test('EXPLAIN runs a query only with ANALYZE, and takes nothing but a query that is allowed', async () => {
  const t = testLake();
  const failing = "SELECT error('ran ' || range) FROM range(1)";
  expect((await t.column(`EXPLAIN ${failing}`)).join()).toContain('RANGE');
  await expect(t.lake.sql(`EXPLAIN ANALYZE ${failing}`)).rejects.toThrow('ran 0');
  await expect(t.lake.sql('EXPLAIN ANALYZE DELETE FROM t')).rejects.toThrow('Expected a query');
  await expect(t.lake.sql('EXPLAIN FROM duckdb_settings()')).rejects.toMatchObject({ code: 'forbidden_sql' });
});

test("CREATE TABLE LIKE copies a table's definition, and nothing about its rows", async () => {
  const t = testLake();
  await t.lake
    .sql(`CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, n INT NOT NULL, CONSTRAINT positive CHECK (n > 0))
      CLUSTER BY (n) TBLPROPERTIES ('k' = 'v', 'delta.columnMapping.mode' = 'name');
    INSERT INTO t (n) VALUES (1), (2); CREATE TABLE u LIKE t TBLPROPERTIES ('more' = 'yes'); INSERT INTO u (n) VALUES (5);
    CREATE TABLE IF NOT EXISTS u LIKE t`);
  const { rows } = await t.lake.sql<{ id: bigint; n: number }>('FROM u');
  expect(rows.map(({ id, n }): [bigint, number] => [id, n])).toEqual([[1n, 5]]);
  expect(await t.lake.table('u').describe()).toMatchObject({
    clusteringColumns: ['n'],
    properties: { k: 'v', more: 'yes' },
  });
  await expect(t.lake.sql('INSERT INTO u (n) VALUES (0)')).rejects.toMatchObject({
    code: 'constraint_violated',
  });
  await expect(t.lake.sql('CREATE TABLE u LIKE t')).rejects.toMatchObject({ code: 'table_exists' });
  await t.lake.sql(
    'CREATE MATERIALIZED VIEW m AS SELECT count(*) AS c FROM t; CREATE OR REPLACE TABLE u LIKE m; INSERT INTO u VALUES (9)',
  );
  expect(await t.rows('FROM u')).toEqual([{ c: 9 }]);
  expect(await t.column('CREATE TEMP TABLE w LIKE u; INSERT INTO w VALUES (1); FROM w')).toEqual([1]);
});
