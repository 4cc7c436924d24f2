import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { avroOf, zipOf } from '../../support/containers.ts';
import { testLake } from '../../support/lake.ts';

const BY_ID = 'SELECT * EXCLUDE (_source_file, _ingested_at) FROM t ORDER BY id';

test('members load in one commit, under the name of their archive, and litter does not', async () => {
  const t = testLake();
  const archive = zipOf({
    'export/a.csv': 'id,v\n1,a\n',
    'export/b.csv.gz': gzipSync('V,id,more\nb,2,1.5\n'),
    'export/empty.csv': '',
    'export/inner.zip': zipOf({ 'c.tsv': 'id\tv\n3\tc\n' }),
    'export/_SUCCESS': 'done',
    'export/.DS_Store': '\0\0\0\x01Bud1',
    'export/Thumbs.db': '\0',
    '__MACOSX/export/._a.csv': '\0\x05\x16\x07',
  });
  expect(await t.load('t/a.zip', archive)).toMatchObject({ rows: 3, version: 0 });
  expect(await t.rows(BY_ID)).toEqual([
    { id: 1, v: 'a', more: null },
    { id: 2, v: 'b', more: 1.5 },
    { id: 3, v: 'c', more: null },
  ]);
  expect(await t.column('SELECT DISTINCT _source_file FROM t')).toEqual(['t/a.zip']);
  await t.lake.files.unload('t', 'a.zip');
  expect(await t.data()).toEqual([]);
});

test('members of different formats make one table, with types from all of them', async () => {
  const t = testLake();
  await t.load(
    't/a.zip',
    zipOf({
      'a.csv': 'id,v\n1,1.5\n',
      'b.json': '{"id": 2, "v": 2}',
      'c.avro': avroOf({ id: 'int', v: 'double' }, [{ id: 3, v: 0.1 }]),
      'd.xml': '<rows><row id="4"/></rows>',
    }),
  );
  expect(await t.types()).toEqual({ id: 'long', v: 'double' });
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual([1.5, 2, 0.1, null]);
});

test.each([
  ['csv', 'id\n1\n', 'id\n2\n'],
  ['json', '{"id": 1}', '[{"id": 2}]'],
])('the key=value folders of %s members are columns', async (extension, one, two) => {
  const t = testLake();
  await t.load(
    't/a.zip',
    zipOf({ [`day=2026-12-01/n=7/a.${extension}`]: one, [`day=2026-12-02/n=8/a.${extension}`]: two }),
  );
  expect(await t.rows(BY_ID)).toEqual([
    { id: 1, day: '2026-12-01', n: 7 },
    { id: 2, day: '2026-12-02', n: 8 },
  ]);
});

test.each([
  ['a value that does not fit', { 'bad.csv': 'id,v\n3,c\nx,d\n' }, /line 3 of the member .bad\.csv/],
  ['a row that is too long', { 'bad.csv': `id,v\n${'3,c\n'.repeat(20_000)}4,d,e\n` }, /bad\.csv.*line 20002/],
  ['JSON that is cut off', { 'bad.json': '{"id": 3}\n{"id": ' }, /bad\.json.*line 2/],
  ['a document', { 'bad.pdf': '%PDF-1.7' }, /bad\.pdf/],
  ["another table's columns", { 'bad.csv': 'id,price\n3,1\n' }, /bad\.csv.*different columns/],
  ['decimal commas beside points', { 'bad.csv': 'id;v\n3;1,234\n' }, /bad\.csv.*comma/],
])('a member with %s is named, and none of the archive loads', async (_, bad, message) => {
  const t = testLake();
  await t.load('t/first.csv', 'id,v\n1,a\n');
  expect(await t.rejection('t/a.zip', zipOf({ 'a.csv': 'id,v\n2,b\n', ...bad }))).toMatch(message);
  expect(await t.data()).toEqual([{ id: 1, v: 'a' }]);
});

test('an archive that is cut off, damaged, locked or empty is rejected', async () => {
  const t = testLake();
  const stored = zipOf({ 'a.csv': 'id\n1234\n' }, 0);
  const changed = Buffer.from(stored.toString('latin1').replace('1234', '1235'), 'latin1');
  const locked = zipOf({ 'a.csv': 'id\n1234\n' });
  locked[locked.indexOf('PK\x01\x02') + 8]! |= 1;
  expect(await t.rejection('t/cut.zip', stored.subarray(0, -10))).toContain('cut off or damaged');
  expect(await t.rejection('t/changed.zip', changed)).toContain('checksum');
  expect(await t.rejection('t/locked.zip', locked)).toContain('password');
  expect(await t.rejection('t/empty.zip', zipOf({ '.DS_Store': 'x' }))).toContain('no file to load');
});

test('an archive to which a member was added again is rejected, not loaded twice', async () => {
  const t = testLake();
  const apart = zipOf({ 'a.csv': 'id\n1\n', 'b.csv': 'id\n1\n2\n' }, 0);
  const twice = Buffer.from(apart.toString('latin1').replaceAll('b.csv', 'a.csv'), 'latin1');
  expect(await t.rejection('t/a.zip', twice)).toMatch(/two members named .a\.csv/);
});

test('the limits on size, ratio and nesting hold for all the members together', async () => {
  const rows = (count: number) => `id\n${'1\n'.repeat(count)}`;
  const small = testLake({ limits: { fileBytes: 10_000 } });
  expect(await small.rejection('t/a.zip', zipOf({ 'a.csv': rows(3000), 'b.csv': rows(3000) }))).toContain(
    'after decompression',
  );
  const t = testLake();
  const inner = zipOf({ 'a.csv': rows(5_000_000) });
  expect(await t.rejection('t/a.zip', zipOf({ 'a.zip': inner, 'b.zip': inner }))).toContain('200 times');
  const nested = [1, 2, 3].reduce((held) => zipOf({ 'a.zip': held }), zipOf({ 'a.csv': rows(1) }));
  expect(await t.rejection('t/b.zip', nested)).toContain('archives in each other');
  expect(
    await t.rejection('t/c.zip', zipOf({ 'a.zip.gz': gzipSync(zipOf({ 'a.csv': rows(1) })) })),
  ).toContain('compressed again');
});

test('bad rows are quarantined with their member and its line', async () => {
  const t = testLake();
  await t.load('t/first.csv', 'id,v\n1,a\n');
  await t.set('badRows', 'quarantine');
  await t.load('t/a.zip', zipOf({ 'a.csv': 'id,v\n2,b\n3,c,d\n', 'b.csv': 'v,id\nd,4\ne,5\nf,x\n' }));
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2, 4, 5]);
  expect(await t.rows('SELECT line, text, reason FROM t_bad_rows ORDER BY line')).toEqual([
    { line: 3, text: '3,c,d', reason: expect.stringContaining('a.csv') },
    { line: 4, text: 'f,x', reason: expect.stringContaining('b.csv') },
  ]);
});

test('under a key, a member that lacks a column does not null it', async () => {
  const t = testLake();
  await t.set('key', 'id');
  await t.load('t/a.zip', zipOf({ 'a.csv': 'id,v,w\n1,a,x\n', 'b.csv': 'id,v,w\n2,b,y\n' }));
  await t.load('t/b.zip', zipOf({ 'a.csv': 'id,v\n1,c\n', 'b.csv': 'id,v\n2,d\n' }));
  expect(
    await t.rejection('t/c.zip', zipOf({ 'a.csv': 'id,v,w\n1,e,z\n', 'b.csv': 'id,v\n2,f\n' })),
  ).toContain('would update different columns');
  expect(await t.rows(BY_ID)).toEqual([
    { id: 1, v: 'c', w: 'x' },
    { id: 2, v: 'd', w: 'y' },
  ]);
});

test("members that the table's ignore setting names are passed over", async () => {
  const t = testLake();
  await t.set('ignore', '*.pdf, README*');
  await t.load(
    't/a.zip',
    zipOf({ 'a.csv': 'id\n1\n', 'docs/terms.pdf': '%PDF-1.7', 'README.txt': 'Read me.' }),
  );
  expect(await t.data()).toEqual([{ id: 1 }]);
});

test("the table's format is that of the members", async () => {
  const t = testLake();
  await t.set('format', 'lines');
  await t.load('t/a.zip', zipOf({ 'a.log': 'one, two\n', 'b.log': 'three\n' }));
  expect(await t.column('SELECT line FROM t ORDER BY line')).toEqual(['one, two', 'three']);
});
