import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';

function definedLake() {
  const made = testLake();
  const apply = async (sql: string) =>
    (await made.lake.definitions.apply({ 'a.sql': sql })).changes.map(
      ({ action, name }) => `${action} ${name}`,
    );
  return { ...made, apply };
}

test('definitions can read dropped rows and bad rows before there are any', async () => {
  const { lake, apply, column, drop } = definedLake();
  const files = (more = '') => `
    CREATE VIEW rejects AS SELECT n${more} FROM s_dropped;
    CREATE MATERIALIZED VIEW bad AS SELECT count(*) AS n FROM t_bad_rows;
    CREATE STREAMING TABLE s (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW)
      AS SELECT n, now() AS seen${more && ', 1 AS more'} FROM STREAM(t);
    CREATE TABLE t (n INT) TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine');`;
  expect(await apply(files())).toEqual(
    expect.arrayContaining(['create main.s_dropped', 'create main.t_bad_rows']),
  );
  expect(await column('FROM rejects')).toEqual([]);
  await drop('t/a.csv', `n\n-1\n-2\nx\n${'1\n'.repeat(100)}`);
  await lake.pipelines.settled();
  await lake.sql('DELETE FROM t WHERE n = -2');
  await lake.pipelines.settled();
  expect([await column('FROM rejects'), await column('FROM bad')]).toEqual([[-1], [1]]);
  expect(await apply(files())).toEqual([]);
  expect(await apply(files(', more'))).toEqual(['rebuild main.s', 'alter main.rejects']);
  expect(await column('SELECT more FROM rejects')).toEqual([1]);
});

test("comments on a derived table's columns are dumped, applied and removed with no rebuild", async () => {
  const { lake, apply, rows } = definedLake();
  const view = (list: string) => `CREATE MATERIALIZED VIEW m ${list} AS SELECT 1 AS n, {'x': 2} AS s`;
  const comments = async () => (await rows('DESCRIBE m')).map(({ comment }) => comment);
  await apply(view("(n COMMENT 'one')"));
  expect(await comments()).toEqual(['one', null]);
  await lake.sql("COMMENT ON COLUMN m.s IS 'by hand'; ALTER TABLE m ALTER COLUMN s.x COMMENT 'inner'");
  const { files } = await lake.definitions.dump();
  expect(files['main/m.sql']).toContain("s.x COMMENT 'inner'");
  const other = testLake().lake.definitions;
  await other.apply(files);
  expect((await other.dump()).files).toEqual(files);
  expect(await apply(view("(N COMMENT 'two')"))).toEqual(['alter main.m']);
  expect(await comments()).toEqual(['two', 'by hand']);
  await expect(apply(view("(nope COMMENT 'x')"))).rejects.toThrow('no column "nope"');
  expect(await apply(view(''))).toEqual(['alter main.m']);
  expect(await comments()).toEqual([null, 'by hand']);
});

test('a table that is partitioned anew keeps its identities, and gives none twice', async () => {
  const { lake, apply, column } = definedLake();
  const table = 'CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, n INT)';
  await apply(table);
  await lake.sql('INSERT INTO t (n) VALUES (7), (7), (9); DELETE FROM t WHERE id <> 2');
  expect(await apply(`${table} PARTITIONED BY (n)`)).toEqual(['rebuild main.t']);
  await lake.sql('INSERT INTO t (n) VALUES (5)');
  expect(await column('SELECT id FROM t ORDER BY id')).toEqual([2, 4]);
});

test('a table that is partitioned anew keeps its loads, though it does not record their files', async () => {
  const { lake, apply, column, load, send } = definedLake();
  const table = 'CREATE TABLE t (id INT, n INT)';
  await apply(table);
  await load('t/a.csv', 'id,n\n1,7\n2,9\n');
  await apply(`${table} PARTITIONED BY (n)`);
  expect((await lake.files.loads()).rows).toMatchObject([{ status: 'committed' }]);
  await send('t/a.csv', 'id,n\n1,7\n2,9\n');
  expect(await column('SELECT id FROM t ORDER BY id')).toEqual([1, 2]);
});
