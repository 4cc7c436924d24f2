import { tableFromArrays, tableToIPC } from 'apache-arrow';
import { expect, test } from 'vitest';
import { intercepted, isLogEntry, memoryStore } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';
import { workbook } from '../../support/workbook.ts';

type TestLake = ReturnType<typeof testLake>;
const bad = (t: TestLake) =>
  t.column("SELECT concat(file, ':', line, ' ', reason) FROM t_bad_rows ORDER BY file, line");
const ids = (t: TestLake) => t.column('SELECT id FROM t ORDER BY id');

async function quarantining(columns?: string, setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  if (columns) await t.lake.sql(`CREATE TABLE t (${columns})`);
  await t.set('badRows', 'quarantine');
  return t;
}

test('the good rows load, and each bad one has its file, line, reason and text', async () => {
  const t = await quarantining('id INT NOT NULL, note STRING');
  await t.lake.sql('ALTER TABLE t ADD CONSTRAINT small CHECK (id < 100)');
  const text =
    'Report\r\n\r\nid,note\r\n1,"two\r\nlines"\r\nx,a\r\n2,"b\r\nb",extra\r\n\r\n,c\r\n500,d\r\n3,e\r\n4\r\n';
  expect(await t.load('t/a.csv', text)).toMatchObject({
    rows: 2,
    badRows: 5,
    notes: expect.arrayContaining([expect.stringContaining('main.t_bad_rows')]),
  });
  expect(await t.data()).toEqual([
    { id: 1, note: 'two\r\nlines' },
    { id: 3, note: 'e' },
  ]);
  expect(await bad(t)).toEqual([
    't/a.csv:6 "x" does not fit column "id", which is integer',
    't/a.csv:7 the row has 3 cells, but the header has 2',
    't/a.csv:10 column "id" is NOT NULL, but has no value',
    't/a.csv:11 the constraint small (id < 100) does not hold',
    't/a.csv:13 the row has 1 cells, but the header has 2',
  ]);
  expect(await t.rows('SELECT text, column_name FROM t_bad_rows WHERE line < 8 ORDER BY line')).toEqual([
    { text: 'x,a', column_name: 'id' },
    { text: '2,"b\r\nb",extra', column_name: null },
  ]);
});

test('JSON Lines lose their broken lines and misfits, and Arrow its misfits', async () => {
  const t = await quarantining('id TINYINT, tags ARRAY<INT>');
  const lines = [
    '{"id":1,"tags":[1]}',
    '{"id":2,"ta',
    '{"id":3,"tags":["x"]}',
    '7',
    '{"id":4,"id":4}',
    '{"id":5}',
  ];
  await t.dropAll({
    't/a.jsonl': lines.join('\n'),
    't/b.arrow': tableToIPC(tableFromArrays({ id: Int32Array.of(6, 999) })),
  });
  expect(await ids(t)).toEqual([1, 5, 6]);
  expect(await t.column("SELECT concat(line, ' ', text) FROM t_bad_rows ORDER BY file, line")).toEqual([
    ...lines.slice(1, 5).map((line, index) => `${index + 2} ${line}`),
    '2 {"id":999}',
  ]);
});

test('a bad cell keeps no column from widening, and no date from being read', async () => {
  const t = await quarantining();
  await t.dropAll({
    't/a.csv': 'id,day\n1,2026-01-01\n',
    't/b.csv': 'id,day\n2.5,31/12/2026\nn/a,01/01/2026\n3,soon\n4,02/03/2026\n',
  });
  expect(await t.column("SELECT concat(id, ' ', day) FROM t ORDER BY id")).toEqual([
    '1.0 2026-01-01',
    '2.5 2026-12-31',
    '4.0 2026-03-02',
  ]);
  expect(await t.column('SELECT line FROM t_bad_rows ORDER BY line')).toEqual([3, 4]);
});

test.each([
  ['a date in doubt', 'id,day\nx,2026-01-01\n1,2026-01-01\n2,03/04/2026\n', /line 4.*dateFormat/],
  ['another encoding', Buffer.from('id,day\n1,\n\xe9,\n', 'latin1'), /encoding/],
  ['a quote that swallows the rest', 'id,day\n1,\n2,"\n3,\n4,\n', /never closed/],
  ['nothing but bad rows', 'id,day\nx,\n1,2,3\n', /Every row is bad.*line 2/],
])('%s still rejects the file', async (_, content, message) => {
  const t = await quarantining('id INT, day DATE');
  expect(await t.rejection('t/a.csv', content)).toMatch(message);
  expect(await t.rows('SHOW TABLES')).toHaveLength(1);
});

test('bad rows are there once after a crash, and leave with their file', async () => {
  const t = await quarantining('id INT, _source_file STRING, _ingested_at TIMESTAMP', {
    store: memoryStore(),
  });
  await t.set('mode', 'replace');
  const dying = intercepted(t.store, (method, key, carryOut) =>
    isLogEntry(method, key) && key.includes('/t/') ? Promise.reject(new TypeError('crashed')) : carryOut(),
  );
  await expect(
    testLake({ store: dying, limits: { commitTimeMs: 1 } }).dropAll({
      't/a.csv': 'id\n1\nx\n',
      't/b.csv': 'id\n2\ny\n',
    }),
  ).rejects.toThrow();
  await t.lake.files.sweep();
  const texts = () => t.column('SELECT text FROM t_bad_rows ORDER BY text');
  expect([await ids(t), await texts()]).toEqual([
    [1, 2],
    ['x', 'y'],
  ]);
  await t.load('t/a.csv', 'id\n3\nz\n');
  expect(await texts()).toEqual(['y', 'z']);
  await t.lake.files.unload('t', 'b.csv');
  expect([await ids(t), await texts()]).toEqual([[3], ['z']]);
});

test('another table of that name is not written to', async () => {
  const t = await quarantining('id INT');
  await t.lake.sql('CREATE TABLE t_bad_rows (n INT)');
  const receipts = await t.dropAll({ 't/a.csv': 'id\n1\nx\n', 't/b.csv': 'id\n2\n' });
  expect(receipts).toMatchObject([
    { error: expect.stringContaining('another table') },
    { status: 'committed' },
  ]);
});

test("a workbook's bad rows go by their numbers in the sheet", async () => {
  const t = await quarantining('id INT, price DECIMAL(5,2)');
  await t.load(
    't/a.xlsx',
    workbook({ S: [['Prices'], [], ['id', 'price'], [1, 1.5], ['x', 2], [], [3, 1.234]] }),
  );
  expect([await ids(t), await t.column('SELECT line FROM t_bad_rows ORDER BY line')]).toEqual([[1], [5, 7]]);
});

test.each([
  ['another row has its key', '{"price": 1.5}'],
  ['no other row has its key', '{"id": 1}'],
])("a bad record's reason names its value and column, where %s", async (_, sound) => {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t (id INT, price DOUBLE) TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine')",
  );
  await t.load('t/a.jsonl', `${sound}\n{"price": "n/a"}\n{"price": [1]}\n{"id": 2, "id": 3}\n`);
  expect(await t.rows('SELECT column_name, reason FROM t_bad_rows ORDER BY line')).toEqual([
    { column_name: 'price', reason: '"n/a" does not fit column "price", which is double' },
    { column_name: 'price', reason: '"[1]" does not fit column "price", which is double' },
    { column_name: null, reason: 'the row has a key twice, or a cell with no header' },
  ]);
});
