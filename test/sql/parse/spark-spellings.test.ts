// Statements as users of Spark and Databricks write them.
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test('a leading WITH reaches every query of a statement, before any table of that name', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (id INT, v STRING); CREATE TABLE x AS SELECT 3 AS id;
    WITH x AS (SELECT range AS id FROM range(1, 4)) INSERT INTO t WITH y AS (FROM x) SELECT id, 'a' FROM y;
    WITH x AS (SELECT 1 AS id) DELETE FROM t WHERE id IN ((SELECT 9) UNION SELECT id FROM x);
    WITH x(id) AS (VALUES (2)), y AS (FROM x) UPDATE t SET v = (SELECT 'b' || id FROM y WHERE y.id = t.id) WHERE id = 2;
    WITH x AS (SELECT NULL::INT AS id) INSERT INTO t(id)FROM x;
    WITH x AS (SELECT NULL::INT AS id) MERGE INTO t USING x ON t.id<=>x.id
      WHEN MATCHED AND current_timestamp() > '2000-01-01' THEN UPDATE SET v = (SELECT count(*) FROM x)`);
  expect(await t.column("SELECT concat_ws(' ', id, v) FROM t ORDER BY id")).toEqual(['2 b2', '3 a', '1']);
  await expect(t.lake.sql('WITH x AS (SELECT 1) DELETE FROM t', { readOnly: true })).rejects.toThrow(/read/);
});

test('a column may be named with its schema and table', async () => {
  const t = testLake();
  await t.lake
    .sql(`CREATE TABLE silver.t AS SELECT range AS id, 0 AS n FROM range(3); CREATE TABLE bronze.s AS SELECT 1 AS id;
    MERGE INTO silver.t USING bronze.s ON (silver.t.id = bronze.s.id) WHEN MATCHED THEN UPDATE SET n = bronze.s.id + 1;
    DELETE FROM silver.t WHERE silver.t.id < (SELECT max(silver.t.n) FROM silver.t) - 1`);
  expect(await t.column('SELECT n FROM silver.t ORDER BY id')).toEqual([2, 0]);
});

test('PARTITION gives its values to every row, and an overwrite leaves the other partitions', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (p STRING, id INT, q INT) PARTITIONED BY (p, q);
    INSERT INTO t PARTITION (p = '01', q) VALUES (1, 1), (2, 2);
    INSERT INTO t PARTITION (q = 1, P = 1) (id) SELECT 3;
    INSERT INTO t PARTITION (p = NULL) BY NAME SELECT 1 AS q, 4 AS id;
    INSERT OVERWRITE TABLE t PARTITION (p = 1) VALUES (5, 2);
    INSERT OVERWRITE t PARTITION (p = NULL, q = 1) SELECT 6`);
  expect(await t.column("SELECT concat_ws(' ', p, id, q) FROM t ORDER BY id")).toEqual([
    '01 1 1',
    '01 2 2',
    '1 5 2',
    '6 1',
  ]);
  await expect(t.lake.sql("INSERT OVERWRITE t PARTITION (p = '1', q) SELECT 1, 1")).rejects.toThrow(
    /REPLACE WHERE/,
  );
});

test('CREATE OR REFRESH can be run again, and changes keep their order without their sequence column', async () => {
  const t = testLake({ hasCommitEvents: true });
  const create = (name: string, columns: string): string =>
    `CREATE OR REFRESH STREAMING TABLE ${name} AS CHANGES FROM STREAM(c) KEYS (id) APPLY AS DELETE WHEN op = 'd' SEQUENCE BY seq COLUMNS ${columns}`;
  const both = `${create('a', '* EXCEPT (op, SEQ)')}; ${create('b', 'id, v')}`;
  await t.lake.sql(`CREATE TABLE c (id INT, seq INT, op STRING, v STRING);
    INSERT INTO c VALUES (1, 5, 'u', 'new'), (2, 5, 'd', NULL); ${both};
    INSERT INTO c VALUES (1, 3, 'u', 'late'), (2, 3, 'u', 'late'), (3, 1, 'i', 'x')`);
  expect(await t.rows(both)).toEqual([{ version: 1, num_affected_rows: 1, num_inserted_rows: 1 }]);
  for (const name of ['a', 'b'])
    expect(await t.rows(`FROM ${name} ORDER BY id`)).toEqual([
      { id: 1, v: 'new', __SEQUENCE_seq: 5 },
      { id: 3, v: 'x', __SEQUENCE_seq: 1 },
    ]);
  await expect(t.lake.sql(create('a', '*'))).rejects.toThrow(/CREATE OR REPLACE/);
});
