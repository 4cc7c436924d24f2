import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test('equal headers go by their order, and each has its own type', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,Tag\n1,a\n');
  await t.load('t/b.csv', 'id,Tag,Tag\n2,b,7\n');
  await t.load('t/c.csv', 'TAG,TAG,TAG,id\nc,8.5,d,3\n');
  expect(await t.rows('SELECT Tag, Tag_1, TAG_2 FROM t ORDER BY id')).toEqual([
    { Tag: 'a', Tag_1: null, TAG_2: null },
    { Tag: 'b', Tag_1: 7, TAG_2: null },
    { Tag: 'c', Tag_1: 8.5, TAG_2: 'd' },
  ]);
});

test('headers that differ only in case keep their columns in any order, alone, and after a rename', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,mb,MB\n1,small,big\n');
  await t.load('t/b.csv', 'MB,mb,id\nbig,small,2\n');
  await t.load('t/c.csv', 'id,MB\n3,big\n');
  await t.lake.sql(
    "ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name'); ALTER TABLE t RENAME COLUMN MB_1 TO mega",
  );
  await t.load('t/d.csv', 'id,MB,mb\n4,big,small\n');
  expect(await t.column("SELECT concat(mb, '/', mega) FROM t ORDER BY id")).toEqual([
    'small/big',
    'small/big',
    '/big',
    'small/big',
  ]);
});

test("a header that is spelled like another's suffix keeps its own column", async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,v,v,v_1\n1,a,b,c\n');
  await t.load('u/a.csv', 'id,v,v\n1,a,b\n');
  await t.load('u/b.csv', 'id,v_1,v,v\n2,c,a,b\n');
  expect(await t.data('t')).toEqual([{ id: 1, v: 'a', v_2: 'b', v_1: 'c' }]);
  expect(await t.rows('SELECT v, v_1, v_1_1 FROM u WHERE id = 2')).toEqual([
    { v: 'a', v_1: 'b', v_1_1: 'c' },
  ]);
});

test('declared columns take repeated headers, by their suffix or by rename', async () => {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t (v STRING, v_1 INT, third STRING) TBLPROPERTIES ('silt.ingest.rename' = 'v_2:third')",
  );
  await t.load('t/a.csv', 'v,v,v\na,1,b\n');
  await t.load('t/b.csv', 'v,v,v\nc,2,d\n');
  expect(await t.column('SELECT concat(v, v_1, third) FROM t ORDER BY v')).toEqual(['a1b', 'c2d']);
});
