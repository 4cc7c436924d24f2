import { expect, test } from 'vitest';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

async function rowsOf(xml: string | Buffer, records?: string) {
  const t = testLake();
  if (records) await t.set('records', records);
  await t.load('t/a.xml', xml);
  return t.data();
}

test('attributes and elements are typed columns, and codes stay text', async () => {
  const t = testLake();
  await t.load(
    't/a.xml',
    `\n<?xml version="1.0"?><!-- an export -->
    <orders xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="a b">
      <order id="9007199254740993" paid="true"><zip>02134</zip><day>2026-12-01</day><total> 1.50 </total>
        <note>a &amp; <![CDATA[<b>]]> &#x1F600;</note></order>
      <order id="2" paid=""><zip>10001</zip><day xsi:nil="true"/><total>2</total><note>
        two
      </note></order>
    </orders>`,
  );
  expect(await t.types()).toEqual({
    id: 'long',
    paid: 'boolean',
    zip: 'string',
    day: 'date',
    total: 'double',
    note: 'string',
  });
  expect(await t.rows('SELECT id::VARCHAR AS id, paid, zip, day, total, note FROM t')).toEqual([
    { id: '9007199254740993', paid: true, zip: '02134', day: '2026-12-01', total: 1.5, note: 'a & <b> 😀' },
    { id: '2', paid: null, zip: '10001', day: null, total: 2, note: 'two' },
  ]);
});

test('an element that repeats anywhere is a list everywhere, in later files too', async () => {
  const t = testLake();
  await t.load(
    't/a.xml',
    `<r><o><tag>a</tag><price>1</price><lines><line n="1"/></lines></o>
        <o><tag>b</tag><price unit="kr">2</price><tag>c</tag></o></r>`,
  );
  await t.load(
    't/b.xml',
    '<r><o><tag>d</tag><price>3</price><lines><line n="2"/><line n="3"/></lines></o></r>',
  );
  expect(await t.rows('SELECT tag, price, lines FROM t ORDER BY price.value')).toEqual([
    { tag: ['a'], price: { value: 1, unit: null }, lines: { line: [{ n: 1 }] } },
    { tag: ['b', 'c'], price: { value: 2, unit: 'kr' }, lines: null },
    { tag: ['d'], price: { value: 3, unit: null }, lines: { line: [{ n: 2 }, { n: 3 }] } },
  ]);
});

test('prefixes are dropped, unless two names would then be one', async () => {
  const t = testLake();
  await t.load(
    't/a.xml',
    `<a:items xmlns:a="urn:a" xmlns="urn:b" xmlns:dc="urn:dc">
      <a:item id="1"><id>2</id><title>x</title><dc:title>y</dc:title><dc:creator>z</dc:creator></a:item></a:items>`,
  );
  await t.load('t/b.xml', '<items xmlns:dc="urn:dc"><item id="3"><dc:title>w</dc:title></item></items>');
  expect(
    await t.rows('SELECT id, id_attribute, title, dc_title, creator FROM t ORDER BY id_attribute'),
  ).toEqual([
    { id: 2, id_attribute: 1, title: 'x', dc_title: 'y', creator: 'z' },
    { id: null, id_attribute: 3, title: null, dc_title: 'w', creator: null },
  ]);
});

test.each([
  ['<orders><order><v>a</v></order></orders>', [{ v: 'a' }]],
  ['<reply><data><row v="a"/><row v="b"/></data></reply>', [{ v: 'a' }, { v: 'b' }]],
  ['<order><v>a</v><w>b</w></order>', [{ v: 'a', w: 'b' }]],
  ['<names><name>a</name><name>b</name></names>', [{ name: 'a' }, { name: 'b' }]],
  [
    '<orders><order><v>a</v><line n="1"/><line n="2"/></order></orders>',
    [{ v: 'a', line: [{ n: 1 }, { n: 2 }] }],
  ],
  [
    '<r><o><p>a <b c="d">e</b> f</p></o><o><p>g &amp; h</p></o></r>',
    [{ p: 'a <b c="d">e</b> f' }, { p: 'g & h' }],
  ],
])('the records of %s are found', async (xml, rows) => {
  expect(await rowsOf(xml)).toEqual(rows);
});

test('where the records are in doubt, the setting that the rejection names loads them, with a note of the rest', async () => {
  const t = testLake();
  const feed = '<rss><channel><title>News</title><item><v>a</v></item><item><v>b</v></item></channel></rss>';
  const error = await t.rejection('t/a.xml', feed);
  await t.lake.sql(/CREATE TABLE.*?\)/.exec(error)![0]);
  expect(await t.lake.files.retry('t')).toMatchObject([
    { rows: 2, notes: [expect.stringContaining('rss.channel.title')] },
  ]);
  expect(await t.load('t/none.xml', '<rss><channel><title>None</title></channel></rss>')).toMatchObject({
    rows: 0,
  });
  expect(await t.rejection('t/b.xml', '<feed><entry v="c"/><entry v="d"/></feed>')).toContain("'feed.entry'");
  expect(await t.data()).toEqual([{ v: 'a' }, { v: 'b' }]);
  for (const records of ['item', '/rss/channel/item', 'x:channel.x:item'])
    expect(await rowsOf(feed, records)).toEqual([{ v: 'a' }, { v: 'b' }]);
});

test("a column with the record's own name does not make a list one record", async () => {
  const t = testLake();
  await t.load('t/a.xml', '<export><order><order>1</order></order><order><order>2</order></order></export>');
  await t.load('t/b.xml', '<export><order><order>3</order></order></export>');
  expect(await t.column('SELECT "order" FROM t ORDER BY 1')).toEqual([1, 2, 3]);
});

test('a column that has been empty takes the type of its first values', async () => {
  const t = testLake();
  await t.load('t/a.xml', '<rows><row id="1"><n/></row></rows>');
  await t.load('t/b.xml', '<rows><row id="2"><n>5</n></row></rows>');
  expect(await t.types()).toEqual({ id: 'long', n: 'long' });
});

test('an empty list adds no row', async () => {
  const t = testLake();
  await t.load('t/a.xml', '<rows><row v="a"/></rows>');
  expect(await t.load('t/b.xml', '<rows made="today">\n</rows>')).toMatchObject({ rows: 0 });
});

const declared = (encoding: string) =>
  `<?xml version="1.0" encoding="${encoding}"?><rows><row v="Åke"/></rows>`;

test.each([
  ['ISO-8859-1', Buffer.from(declared('ISO-8859-1'), 'latin1')],
  ['UTF-16', Buffer.from(`\ufeff${declared('UTF-16')}`, 'utf16le')],
  ['UTF-16BE with no mark', Buffer.from(declared('UTF-16'), 'utf16le').swap16()],
  ['UTF-8 with a mark', Buffer.from(`\ufeff${declared('utf-8')}`)],
  ['UTF-8 that .NET declared as UTF-16', Buffer.from(declared('utf-16'))],
])('%s is read', async (_, bytes) => {
  expect(await rowsOf(bytes)).toEqual([{ v: 'Åke' }]);
});

test('no entity is expanded, and a DTD alone does no harm', async () => {
  const t = testLake();
  const [path] = writeFiles(temporaryFolder(), { 'private.txt': 'not for the table' });
  const body = '<rows><row><v>&e;</v></row></rows>';
  for (const [index, entity] of [`SYSTEM "file://${path}"`, '"inner"'].entries()) {
    const error = await t.rejection(`t/${index}.xml`, `<!DOCTYPE rows [<!ENTITY e ${entity}>]>${body}`);
    expect(error).toContain('never expanded');
    expect(error).not.toContain('not for the table');
  }
  await t.load('t/a.xml', `<!DOCTYPE rows SYSTEM "file://${path}"><rows><row v="a"/></rows>`);
  expect(await t.data()).toEqual([{ v: 'a' }]);
});

test.each([
  ['cut off', '<rows>\n<row id="2"/>\n<row id="3"/>', /line 3.*not well-formed/],
  ['not in its encoding', Buffer.from('<rows><row id="Å"/></rows>', 'latin1'), /not valid utf-8/],
  ['a web page', '<html><body><p>Not found</p></body></html>', /web page/],
  ['too deep', `${'<a>'.repeat(40)}${'</a>'.repeat(40)}`, /depth of elements/],
  ['too long in one record', `<rows><row>${'<v>a</v>'.repeat(20_000)}</row></rows>`, /record at line 1/],
  ['a comment that never ends', `<rows><!--${'a'.repeat(300_000)}`, /never closed/],
  [
    'too wide',
    `<rows>${Array.from({ length: 5000 }, (_, index) => `<a${index}/>`).join('')}</rows>`,
    /number of columns/,
  ],
  ['wrong in one value', '<rows>\n<row id="2"/>\n\n<row id="x"/></rows>', /line 4 \(record 2\)/],
])('a file that is %s is rejected', async (_, xml, message) => {
  const t = testLake({ limits: { lineBytes: 100_000 } });
  await t.load('t/a.xml', '<rows><row id="1"/></rows>');
  expect(await t.rejection('t/b.xml', xml)).toMatch(message);
  expect(await t.data()).toEqual([{ id: 1 }]);
});

test('delimited text whose headers look like tags is no XML', async () => {
  const t = testLake();
  await t.load('t/quotes.txt', '<TICKER>\t<CLOSE>\nACME\t1.5\n');
  expect((await t.data()).map(Object.values)).toEqual([['ACME', 1.5]]);
});
