import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const ROWS = [
  { id: 1, name: 'Zoë' },
  { id: 2, name: 'Lee, "Al"' },
];
const CLEAN = 'id,name\n1,Zoë\n2,"Lee, ""Al"""\n';
const JSON_LINES = ROWS.map((row) => JSON.stringify(row)).join('\n');
/** A header and one row, in two frames with checksums. */
const ZSTD = Buffer.from('28b52ffd240319000069640aac46432a28b52ffd2402110000310a4f665130', 'hex');

test.each<[string, string, string | Buffer]>([
  ['a BOM and CRLF', 'a.csv', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['CR alone', 'a.csv', CLEAN.replaceAll('\n', '\r')],
  ['mixed line ends', 'a.csv', CLEAN.replace('\n', '\r\n')],
  ['tabs', 'a.TSV', 'id\tname\n1\tZoë\n2\tLee, "Al"'],
  ['pipes in a .txt', 'a.txt', 'id|name\n1|Zoë\n2|Lee, "Al"\n'],
  ["Excel's sep line", 'a.csv', 'sep=;\nid;name\n1;Zoë\n2;Lee, "Al"\n'],
  ['a space after each separator', 'a.csv', 'id, name\n1, Zoë\n2, "Lee, ""Al"""\n'],
  ['a title as wide as the header', 'a.csv', `Report date:,2026-12-30\n${CLEAN}`],
  ['titles', 'a.csv', `Sales report\nMade on May 1, 2026\n\n${CLEAN}`],
  ['blank rows of any width', 'a.csv', `\n,\n${CLEAN.replace('\n2', '\n,,,\n  \n"",""\n2')}\n\n`],
  ['a separator at the end of each line', 'a.csv', CLEAN.replaceAll('\n', ',\n')],
  ['a repeated header', 'a.csv', CLEAN.replace('\n2', '\nid,name\n2')],
  ['gzip', 'a.csv.gz', gzipSync(CLEAN)],
  [
    'two gzip members and no extension',
    'a',
    Buffer.concat([gzipSync(CLEAN.slice(0, 9)), gzipSync(CLEAN.slice(9))]),
  ],
  ['glob characters in its name', 'a[1]*?.csv', CLEAN],
  ['JSON Lines with a BOM', 'a.jsonl', `\ufeff${JSON_LINES}\r\n\r\n`],
  ['an indented array with a BOM', 'a.json', `\ufeff${JSON.stringify(ROWS, null, 2)}`],
  ['indented objects', 'a.json', ROWS.map((row) => JSON.stringify(row, null, 2)).join('')],
  ['arrays one after another', 'a.json', ROWS.map((row) => JSON.stringify([row])).join('\n')],
])('a file with %s gives the same rows', async (_, name, content) => {
  const t = testLake();
  expect(await t.load(`t/${name}`, content)).toMatchObject({ rows: 2 });
  await t.load(`t/again/${name}`, content);
  expect(await t.data()).toEqual([...ROWS, ...ROWS]);
});

test.each<[string, string, string | Buffer, RegExp]>([
  ['a cell too many', 'a.csv', 'id,name\n1,"a\nb"\n\n2,Kim,Jr\n', /line 5 has 3 cells, but the header has 2/],
  ['an empty cell too many', 'a.csv', 'id,name,note\n1,a,\n2,Kim,Jr,\n', /line 3 has 4 cells/],
  ['an empty cell too many, and quotes', 'a.csv', 'id,name,note\n1,"",\n2,Kim,Jr,\n', /line 3 has 4 cells/],
  ['a cell too few', 'a.csv', 'id,name\n1,a\n2', /line 3 has 1 cells/],
  ['a header that lacks a cell', 'a.csv', 'first,last\nAnn,Lee,Jr\nBo,Kim,Sr\n', /line 2 has 3 cells/],
  ['an open quote', 'a.csv', 'id,name\n1,"a\n2,b\n', /line 2 has a quote that is never closed/],
  ['no header', 'a.csv', '1,a\n2,b\n', /looks like data.*silt.ingest.header/],
  ['a total', 'a.csv', 'name,n\na,1\nGrand Total,1\n\n', /silt.ingest.footerRows/],
  [
    'Latin-1 far into it',
    'a.csv',
    Buffer.from(`id,name\n${'1,a\n'.repeat(50_000)}2,Zoë\n`, 'latin1'),
    /line 50002.*silt.ingest.encoding/,
  ],
  ['UTF-16', 'a.csv', Buffer.from(`\ufeff${CLEAN}`, 'utf16le'), /'silt.ingest.encoding' = 'utf-16le'/],
  ['nothing', 'a.csv', '', /is empty/],
  ['another extension', 'a.pdf', CLEAN, /"\.pdf" cannot be loaded/],
  [
    'a wrong gzip checksum',
    'a.csv.gz',
    gzipSync(CLEAN).fill(0, gzipSync(CLEAN).length - 8),
    /gzip data is cut off or damaged/,
  ],
  ['cut-off zstd', 'a.csv.zst', ZSTD.subarray(0, -6), /zstd data is cut off or damaged/],
  [
    'a wrong zstd checksum',
    'a.csv.zst',
    Buffer.from(ZSTD).fill(0, ZSTD.length - 2),
    /zstd data is cut off or damaged/,
  ],
  ['broken JSON', 'a.jsonl', '{"a":1}\n\n{"a":x}\n', /line 3 is not valid JSON/],
  ['a cut-off array', 'a.json', '[{"a":1},\n{"a":2}', /never closed/],
  ['records that are no objects', 'a.json', '[{"a":1},\n2]', /must be an object, but line 2/],
  ['a key twice', 'a.jsonl', '{"a":1}\n{"a":1,"a":2}\n', /line 2.*same key twice/],
  ['no Parquet in it', 'a.parquet', CLEAN, /Parquet file is cut off or damaged/],
  ['no Arrow in it', 'a.arrow', CLEAN, /Arrow data cannot be read/],
])('a file with %s is rejected', async (_, name, content, message) => {
  const t = testLake();
  expect(await t.rejection(`t/${name}`, content)).toMatch(message);
  expect(await t.rows('SHOW TABLES')).toEqual([]);
});

test.each<[string, string, string | Buffer]>([
  ['encoding', 'utf-16le', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['encoding', 'windows-1252', Buffer.from(CLEAN, 'latin1')],
  ['header', 'id,name', CLEAN.slice(8)],
  ['header', 'id,name', CLEAN],
  ['footerRows', '2', `${CLEAN}Total,2\n\nEnd of report\n`],
])('%s = %s reads such a file', async (name, value, content) => {
  const t = testLake();
  await t.set(name, value);
  await t.load('t/a.csv', content);
  expect(await t.data()).toEqual(ROWS);
});

test('zstd is read, also in several frames', async () => {
  const t = testLake();
  await t.load('t/a.csv.zst', ZSTD);
  expect(await t.data()).toEqual([{ id: 1 }]);
});

test('headers become names that Delta allows', async () => {
  const t = testLake();
  await t.load('t/a.csv', `, Unit Price (€) ,a.b,it's "x",2019,2020\n0,1,2,3,4.5,5.5\n`);
  expect((await t.column('DESCRIBE t')).slice(0, -2)).toEqual([
    'column_1',
    'Unit_Price_€_',
    'a.b',
    `it's_"x"`,
    '2019',
    '2020',
  ]);
});

describe('limits', () => {
  test.each<[string, string, string | Buffer, RegExp]>([
    ['size', 'a.csv', 'a\n'.repeat(100_000), /size, after decompression, is past the limit/],
    ['size', 'a.csv.gz', gzipSync('a\n'.repeat(1_000_000)), /size, after decompression, is past the limit/],
    ['line length', 'a.csv', `a\n${'x'.repeat(20_000)}\n`, /record at line 2 is past the limit/],
    [
      'columns',
      'a.csv',
      [...Array(21).keys()].map((n) => `c${n}`).join(),
      /number of columns is past the limit/,
    ],
    [
      'columns',
      'a.json',
      [...Array(21).keys()].map((n) => `{"c${n}":1}`).join(''),
      /number of columns is past the limit/,
    ],
    [
      'nesting',
      'a.json',
      `{"a":${'['.repeat(4000)}${']'.repeat(4000)}}`,
      /depth of nesting is past the limit/,
    ],
  ])('%s, in %s', async (_, name, content, message) => {
    const t = testLake({ limits: { fileBytes: 100_000, lineBytes: 10_000, columns: 20 } });
    expect(await t.rejection(`t/${name}`, content)).toMatch(message);
  });
});

test('digits grouped by spaces need no decimal mark', async () => {
  const t = testLake();
  await t.load('t/a.csv', "id;count\n1;12\u00a0000\n2;1'500\n3;7\n");
  expect(await t.column('SELECT count FROM t')).toEqual([12_000, 1500, 7]);
});
