import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test('a table that a drop made takes new columns, and notes missing ones', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,name\n1,a\n');
  expect((await t.load('t/b.csv', 'ID\n2\n')).notes).toEqual(['Missing from the file, and so null: name.']);
  expect((await t.load('t/c.csv', 'id,name,n\n3,c,4\n')).notes).toEqual(['New columns: n.']);
  expect(await t.column('DESCRIBE t')).toEqual(['id', 'name', 'n', '_source_file', '_ingested_at']);
  expect(await t.column('SELECT _source_file FROM t')).toEqual(['t/a.csv', 't/b.csv', 't/c.csv']);
});

test.each([
  [
    'rename',
    [
      { id: 1, amount: 2 },
      { id: 3, amount: 4 },
    ],
  ],
  [
    'newColumns',
    [
      { id: 1, amount: 2, Amount_USD: null },
      { id: 3, amount: null, Amount_USD: 4 },
    ],
  ],
])('the %s statement in the rejection of a renamed column mends it', async (name, rows) => {
  const t = testLake();
  await t.load('t/a.csv', 'id,amount\n1,2\n');
  const error = await t.rejection('t/b.csv', 'id,Amount USD\n3,4\n');
  await t.lake.sql(
    new RegExp(`ALTER TABLE \\S+ SET TBLPROPERTIES \\('silt.ingest.${name}'.*?\\)`).exec(error)![0],
  );
  await t.lake.files.retry('t');
  expect(await t.data()).toEqual(rows);
});

test('JSON may lack one key and bring another, but must share one', async () => {
  const t = testLake();
  await t.load('t/a.json', '{"id":1,"a":1}');
  await t.load('t/b.json', '{"id":2,"b":1}');
  expect(await t.rejection('t/c.json', '{"sensor":1}')).toContain('share none');
});

test('a declared table rejects unknown columns and fields, until it is told to add them', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id BIGINT, s STRUCT<a: INT>)');
  expect(await t.rejection('t/a.csv', 'id,x\n1,2\n')).toMatch(/no column x.*newColumns/);
  expect(await t.rejection('t/b.json', '{"s":{"a":1,"b":2}}')).toMatch(
    /line 1.*column "s" has no field "b".*newColumns/,
  );
  await t.set('newColumns', 'add');
  await t.lake.files.retry();
  expect(await t.types()).toEqual({ id: 'long', s: 'struct<a:integer,b:long>', x: 'long' });
});

test('NOT NULL holds for an empty cell and a missing column, and the message shows the row', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id BIGINT NOT NULL, name STRING)');
  expect(await t.rejection('t/a.csv', 'id,name\n1,a\n,b\n')).toMatch(
    /line 3: column "id" is NOT NULL.*"name":"b"/,
  );
  expect(await t.rejection('t/b.csv', 'name\nc\n')).toContain('NOT NULL');
});

test('key=value folders give the columns that a file lacks', async () => {
  const t = testLake();
  await t.dropAll({
    't/month=01/city=New%20York/a.csv': 'id\n1\n',
    't/month=__HIVE_DEFAULT_PARTITION__/city=x/a.csv': 'id,city\n2,Oslo\n',
    't/month=12/city=007/a.json': '{"id":3}',
  });
  expect(await t.rows('SELECT month, city FROM t ORDER BY id')).toEqual([
    { month: 1, city: 'New York' },
    { month: null, city: 'Oslo' },
    { month: 12, city: '007' },
  ]);
});

test('a table can be partitioned before its first file gives the other columns', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t PARTITIONED BY (day DATE)');
  await t.load('t/day=2026-01-02/a.csv', 'id\n1\n');
  expect(await t.data()).toEqual([{ day: '2026-01-02', id: 1 }]);
});

test('a file with a header and no rows makes the table, and blocks nothing', async () => {
  const t = testLake();
  expect(await t.load('t/a.csv', 'id,name\n')).toMatchObject({ rows: 0 });
  await t.load('t/a.csv', 'id,name\n1,a\n');
  expect(await t.types()).toEqual({ id: 'long', name: 'string' });
});

test('under a format that cannot be loaded a file is rejected, not appended', async () => {
  const t = testLake();
  await t.set('format', 'debezium');
  expect(await t.rejection('t/a.csv', 'id\n1\n')).toContain('silt.ingest.format');
});

test('rows above a known header are not taken for titles', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'name,city\nal,Oslo\n');
  expect(await t.rejection('t/b.csv', 'ann,Rome\nname,city\ntom,Bern\n')).toContain('silt.ingest.header');
});
