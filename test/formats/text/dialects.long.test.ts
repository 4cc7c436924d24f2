import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { memoryStore } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

type Settings = Record<string, string>;

async function lakeWith(settings: Settings, setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  const list = Object.entries(settings).map(
    ([name, value]) => `'silt.ingest.${name}' = '${value.replaceAll("'", "''")}'`,
  );
  if (list.length > 0) await t.lake.sql(`CREATE TABLE t TBLPROPERTIES (${list.join()})`);
  return t;
}

const MANY = Array.from({ length: 100 }, (_, id) => `${id}\tx\n`).join('');

test.each<[string, Settings, string, (string | null)[]]>([
  ['carets', {}, 'id^v\n1^"a^b"\n2^c, d\n', ['a^b', 'c, d']],
  ['Ctrl-A under a header', {}, 'id\x01v\n1\x01"a,""b"""\n2\x01\\N\n', ['a,"b"', null]],
  ["Hive's text", { header: 'id,v' }, '1\x01"a"\n2\x01\\N\n3\x01b\x02c\n', ['"a"', null, 'b\x02c']],
  ['a delimiter of two bytes', { delimiter: '§', quote: 'þ' }, 'id§v\n1§þa§þþ\nbþ\n2§"¨\n', ['a§þ\nb', '"¨']],
  ['a delimiter that is not the likeliest', { delimiter: '\\t' }, 'id\tv\n1\ta;b;c\n', ['a;b;c']],
  ['single quotes', { quote: "'" }, `id,v\n1,'it''s, so'\n2,"a\n3,''\n4,\n`, ["it's, so", '"a', '', null]],
  ['no quotes', { quote: 'none' }, 'id,v\n1,"a\n2,b"\n', ['"a', 'b"']],
  [
    'backslashes',
    { escape: '\\' },
    'id,v\n1,"a\\\\"\n2,b\\\nc\n3,C:\\new\n4,\\\\N\n5,"\\N"\n6,\\N',
    ['a\\', 'b\nc', 'C:\\new', '\\N', '\\N', null],
  ],
  ["PostgreSQL's text", { escape: '\\' }, 'id\tv\n1\ta\\tb\\nc\n2\t\\N\n', ['a\tb\nc', null]],
  ['comments', { comment: '#' }, '# a;b;"c\nid,v\n1,#a\n#2,b\n3,"c\n#d"\n# Total,2\n', ['#a', 'c\n#d']],
  [
    'spaces, and an empty cell before a quote',
    { delimiter: ' ' },
    'id w v\n1  "a b"\n2 "x" c\n',
    ['a b', 'c'],
  ],
  ['a separator after each data row', {}, 'Sales\n\nid,v\n1,"a,b",\nid,v\n2,,\n', ['a,b', null]],
  ['the same with no header', { header: 'id,v' }, '1|a|\n2|b|\n', ['a', 'b']],
  ['the same above a footer', { footerRows: '1' }, 'id;v\n1;a;\n2;b;\nTotal;2\n', ['a', 'b']],
  ['tabs and quoted cells', {}, 'id\tv\n1\t"a"\n2\t"b\tc\nd"\n', ['a', 'b\tc\nd']],
  ['tabs and a quote that never closes', {}, 'id\tv\n1\t"a\n2\tb\n', ['"a', 'b']],
  ['tabs and text after a quote', {}, 'id\tv\n1\t"a"\n2\t"Weird" Al\n', ['"a"', '"Weird" Al']],
  ['tabs, where a setting ends the doubt', { quote: '"' }, 'id\tv\n1\t"a\n2\tb"\n', ['a\n2\tb']],
])('text with %s is read', async (_, settings, content, values) => {
  const t = await lakeWith(settings);
  await t.load('t/a.txt', content);
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual(values);
});

test.each<[string, Settings, string, RegExp]>([
  [
    'quotes in doubt, far into it',
    {},
    `id\tv\n${MANY}1\t"a\n2\tb"\n`,
    /line 102.*'silt.ingest.quote' = 'none'/,
  ],
  [
    'one row that lacks the last separator',
    {},
    `id\tv\n${MANY.replaceAll('\n', '\t\n')}1\ta\n`,
    /line 102 has 2 cells/,
  ],
  ['a value after the last separator', {}, 'id,v\n1,a,\n2,b,\n3,c,d\n', /line 4 has 3 cells/],
  ['backslashes that no setting names', {}, 'id,v\n1,"a \\"b\\""\n', /'silt.ingest.escape' = '\\'/],
  ['a short row below a comment', { comment: '#' }, 'id,v\n# note\n1,a\n2\n', /line 4 has 1 cells/],
  ['one character in two roles', { delimiter: '#', comment: '#' }, 'id#v\n1#a\n', /delimiter is also/],
])('text with %s is rejected', async (_, settings, content, message) => {
  expect(await (await lakeWith(settings)).rejection('t/a.txt', content)).toMatch(message);
});

test('one column that holds carets or tildes stays one column', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'Patient name\nDOE^JOHN\nROE^JANE\n');
  await t.load('u/a.csv', 'm^2\n1\n2\n');
  expect([await t.types('t'), await t.types('u')]).toEqual([{ Patient_name: 'string' }, { 'm^2': 'long' }]);
});

test('a setting of more than one character is refused', async () => {
  await expect(testLake().set('delimiter', '||')).rejects.toThrow(/one character/);
});

test('under other marks, bad rows are set aside and a grown file adds its new rows', async () => {
  const t = await lakeWith({ escape: '\\', comment: '#', badRows: 'quarantine' });
  const start = 'id,v\n1,a\\\nb\n# "note\n2,c,d\n3,e\n';
  await t.load('t/a.csv', start);
  await t.load('t/a.csv', `${start}4,f\\,g\n`);
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual(['a\nb', 'e', 'f,g']);
  expect(await t.column('SELECT line FROM t_bad_rows')).toEqual([5]);
});

describe('a file that is split', () => {
  const rows = (row: (id: number) => string) => Array.from({ length: 400 }, (_, id) => row(id)).join('');
  async function split(settings: Settings, content: string | Buffer) {
    const t = await lakeWith(settings, {
      store: memoryStore(),
      limits: { wholeFileBytes: 6000, lineBytes: 1000 },
    });
    const { notes } = await t.drop('t/a.log', content);
    await t.lake.jobs.wait(/job (\w+)/.exec(notes.join())![1]!);
    return { ...t, receipt: (await t.lake.files.loads({ file: 't/a.log' })).rows[0]! };
  }

  test.each<[string, Settings, string | Buffer]>([
    ['escaped line ends', { escape: '\\' }, `id,v\n${rows((id) => `${id},a\\\nbbbbbbbbbbbb\n`)}`],
    [
      'plain quotes, in two layers of gzip',
      {},
      gzipSync(gzipSync(`id\tv\n${rows((id) => `${id}\t"a" bbbbbbbbbbbb\n`)}`)),
    ],
    ['lines', { format: 'lines' }, rows((id) => (id % 7 ? `"line of a log ${id}\n` : '\n'))],
  ])('has the rows of a whole load, with %s', async (_, settings, content) => {
    const [whole, pieces] = [await lakeWith(settings), await split(settings, content)];
    await whole.load('t/a.log', content);
    expect(pieces.receipt).toMatchObject({ status: 'committed', rows: 400 });
    const sorted = 'SELECT * EXCLUDE (_ingested_at) FROM t ORDER BY ALL';
    expect(await pieces.rows(sorted)).toEqual(await whole.rows(sorted));
  });

  test('is rejected where its last piece has quotes in doubt', async () => {
    const { receipt } = await split({}, `id\tv\n${rows((id) => `${id}\taaaaaaaaaaaaaaa\n`)}1\t"a\n2\tb"\n`);
    expect(receipt.error).toMatch(/line 402.*silt.ingest.quote/);
  });
});
