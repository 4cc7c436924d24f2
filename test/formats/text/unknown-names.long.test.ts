import { gzipSync } from 'node:zlib';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const CSV = 'id,v\n1,a\n';

test('the content decides where the name says nothing', async () => {
  const t = testLake();
  const columnData = [
    { name: 'id', data: [5n] },
    { name: 'v', data: ['e'] },
  ];
  const receipts = await t.dropAll({
    't/a.dat': CSV,
    't/b.log.gz': gzipSync('{"id": 2, "v": "b"}\n'),
    't/c.psv.1': 'id|v\n3|c\n',
    't/d.csv.gz': gzipSync(Buffer.concat([gzipSync('id,v\n'), gzipSync('4,d\n')])),
    't/e.parquet.snappy': new Uint8Array(parquetWriteBuffer({ columnData })),
  });
  expect(receipts.map(({ error, rows }) => error ?? rows)).toEqual([1, 1, 1, 1, 1]);
  expect(await t.column('SELECT id || v FROM t ORDER BY id')).toEqual(['1a', '2b', '3c', '4d', '5e']);
});

test.each<[string, string, string | Buffer, RegExp]>([
  ['one column', 'a.log', 'started\nstopped\n', /neither JSON nor a table.*'lines'/],
  ['a sentence', 'a.note', 'Hello, world\n', /neither JSON nor a table/],
  ['a picture', 'a.dat', Buffer.from('89504e470d0a1a0a0000000d', 'hex'), /neither JSON nor a table\. Save/],
  ['bzip2', 'a.csv.bz2', Buffer.from('425a6839314159265359ffff', 'hex'), /gzip or zstd/],
  [
    'gzip without end',
    'a.gz',
    [1, 2, 3, 4, 5].reduce((bytes) => gzipSync(bytes), gzipSync(CSV)),
    /Compress it once/,
  ],
  ['cut-off gzip inside gzip', 'a.gz', gzipSync(gzipSync(CSV).subarray(0, -5)), /cut off or damaged/],
  ['a backup', 'a.csv.bak', CSV, /backup/],
])('%s is rejected', async (_, name, content, message) => {
  expect(await testLake().rejection(`t/${name}`, content)).toMatch(message);
});

test('format overrides the name and the content, but not the type of a request', async () => {
  const t = testLake();
  await t.set('format', 'csv');
  await t.load('t/a.json', 'v\na\n');
  await t.load('t/b.csv.bak', 'v\nb\n');
  await t.lake.table('t').append([{ v: 'c' }]);
  expect(await t.column('SELECT v FROM t ORDER BY v')).toEqual(['a', 'b', 'c']);
});

test('lines keeps each line as it is, and adds the new ones of a file that grows', async () => {
  const t = testLake();
  await t.set('format', 'lines');
  const lines = ['007', '', 'line', '  "open, \\N\t', '{"a": 1}', 'Total'];
  await t.load('t/a.json', `\ufeff${lines.join('\r\n')}\r\n`);
  await t.load('t/a.json', `\ufeff${lines.join('\r\n')}\r\n\r\nhal`);
  await t.load('t/a.json', `\ufeff${lines.join('\r\n')}\r\n\r\nhalf\r\n`);
  expect(await t.column('SELECT line FROM t ORDER BY line')).toEqual([...lines, '', 'half'].toSorted());
  await t.set('format', 'lines', 'u');
  await t.load('u/a', '1\n2\n');
  expect(await t.types('u')).toEqual({ line: 'string' });
});

test("the table's format reads a program's content whose extension names no format", async () => {
  const t = testLake();
  await t.set('format', 'lines');
  await t.lake.table('t').append({ content: Buffer.from('a,b\n1,2\n'), extension: '.log' });
  await t.lake.table('t').append({ content: Buffer.from('line\nc\n'), extension: '.csv' });
  expect(await t.column('SELECT line FROM t ORDER BY line')).toEqual(['1,2', 'a,b', 'c']);
});
