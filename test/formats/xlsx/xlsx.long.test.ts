import { strToU8, zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { timeKindOf, timeText } from '../../../lib/formats/xlsx/dates.ts';
import { createApp } from '../../../lib/api/app.ts';
import { testLake } from '../../support/lake.ts';
import { type Row, workbook } from '../../support/workbook.ts';

const date = (days: number) => `<c s="1"><v>${days}</v></c>`;
const sheet = (...rows: Row[]) => workbook({ Sheet1: rows });

test('cells load as what they hold', async () => {
  const t = testLake();
  const strings = '<si><r><t>a,"b"</t></r><r><t>_x000D_\n&#128512;</t></r><rPh><t>guide</t></rPh></si>';
  const rows = [
    ['id', 'code', 'price', 'day', 'at', 'paid', 'note'],
    [
      1,
      '12',
      '<c><v>1.1000000000000001</v></c>',
      date(46387),
      date(46387.5),
      '<c t="b"><v>1</v></c>',
      '<c t="s"><v>0</v></c>',
    ],
    [
      2,
      '2026-01-02',
      '<c><f>1/4</f><v>0.25</v></c>',
      date(1),
      date(61),
      null,
      '<c t="str"><f>""</f><v></v></c>',
    ],
  ];
  await t.load('t/a.XLSX', workbook({ Empty: [[null]], Data: rows }, { strings }));
  expect(Object.values(await t.types())).toEqual([
    'long',
    'string',
    'double',
    'date',
    'timestamp',
    'boolean',
    'string',
  ]);
  expect((await t.data()).map((row) => Object.values(row))).toEqual([
    [1, '12', 1.1, '2026-12-31', expect.stringMatching(/^2026-12-31T12:00:00/), true, 'a,"b"\r\n😀'],
    [2, '2026-01-02', 0.25, '1900-01-01', expect.stringMatching(/^1900-03-01T00:00:00/), null, null],
  ]);
});

test('digits held as text fit a column of numbers, and numbers a column of text', async () => {
  const t = testLake();
  await t.set('decimalMark', ',');
  await t.load('t/a.xlsx', sheet(['n', 'zip'], [1.234, '02345']));
  await t.load('t/b.xlsx', sheet(['n', 'zip'], ['2', 99]));
  expect(await t.rows('SELECT n, zip FROM t ORDER BY n')).toEqual([
    { n: 1.234, zip: '02345' },
    { n: 2, zip: '99' },
  ]);
  expect(await t.rejection('t/c.xlsx', sheet(['n', 'zip'], [], [3], ['1,2,3']))).toContain(
    'row 4 of the sheet "Sheet1"',
  );
});

test('dates typed as text fit a date column, in the order that the sheet shows', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id INT, day DATE)');
  await t.load('t/a.xlsx', sheet(['id', 'day'], [1, '31/12/2026'], [2, '01/02/2026'], [3, date(46387)]));
  expect(await t.column('SELECT day FROM t')).toEqual(['2026-12-31', '2026-02-01', '2026-12-31']);
});

test('titles, a margin, blank rows, a repeated header and a total follow the rules of CSV', async () => {
  const t = testLake();
  const header = [null, 'item', 'amount'];
  const total = [null, 'Total', '<c><f>SUM(C4:C7)</f></c>'];
  const content = sheet(
    [null, 'Sales in 2026'],
    [],
    header,
    [null, 'tea', 1],
    [],
    header,
    [null, 'cocoa', 2],
    total,
  );
  expect(await t.rejection('t/a.xlsx', content)).toMatch(/last row, 8, looks like a total.*footerRows/);
  await t.set('footerRows', '1');
  expect(await t.lake.files.retry()).toMatchObject([
    { rows: 2, notes: expect.arrayContaining([expect.stringContaining('header is row 3')]) },
  ]);
  expect(await t.data()).toEqual([
    { item: 'tea', amount: 1 },
    { item: 'cocoa', amount: 2 },
  ]);
});

test('a sheet with no header waits for its names, and a late cell right of them is kept', async () => {
  const t = testLake();
  const rows = [...Array(100).keys()].map((id): Row => (id === 90 ? [id, 'x', 'late'] : [id, 'x']));
  expect(await t.rejection('t/a.xlsx', sheet(...rows))).toContain('looks like data');
  await t.set('header', 'id,name');
  await t.lake.files.retry();
  expect(await t.rows('SELECT count(*) AS n, max(column_3) AS late FROM t')).toEqual([
    { n: 100, late: 'late' },
  ]);
});

test('of several sheets with data, the setting names one', async () => {
  const t = testLake();
  const content = workbook(
    { North: [['id'], [1]], 'South, 2': [['day'], [date(0)]] },
    { properties: '<workbookPr date1904="1"/>' },
  );
  expect(await t.rejection('t/a.xlsx', content)).toMatch(
    /"North", "South, 2".*'silt.ingest.sheet' = 'North'/,
  );
  await t.set('sheet', 'West');
  expect(await t.rejection('t/b.xlsx', content)).toContain('no sheet "West"');
  await t.set('sheet', 'south, 2');
  await t.load('t/c.xlsx', content);
  expect(await t.data()).toEqual([{ day: '1904-01-01' }]);
});

test('an error cell is null only if a setting says so', async () => {
  const t = testLake();
  const content = sheet(['id', 'n'], [1, '<c t="e"><f>X()</f><v>#N/A</v></c>'], [2, '-'], [3, 5]);
  expect(await t.rejection('t/a.xlsx', content)).toMatch(/Cell B2 holds the error #N\/A.*nullValues/);
  await t.set('nullValues', '#N/A,-');
  await t.lake.files.retry();
  expect(await t.column('SELECT n FROM t')).toEqual([null, null, 5]);
});

test('what cannot be loaded is refused with its cause', async () => {
  const t = testLake();
  const stored = Buffer.from(workbook({ S: [['id'], [1234567]] }, { level: 0 }));
  const long = { strings: `<si><t>${'x'.repeat(2 ** 20)}</t></si>` };
  const cases: [Uint8Array | string, string][] = [
    [sheet(['id', 'n'], [1, '<c><f>A2*2</f><v/></c>']), 'Cell B2 holds a formula that was never worked out'],
    [
      workbook({ S: [['n'], ['<c><f>1+1</f><v>0</v></c>']] }, { properties: '<calcPr fullCalcOnLoad="1"/>' }),
      'never worked out',
    ],
    [sheet(['day'], [date(60)]), 'its number 60 is none'],
    [sheet(['id'], ['<c r="XFD2"><v>1</v></c>']), 'cell XFD2 is past the limit'],
    [sheet(['id'], ['<c t="s"><v>7</v></c>']), 'cell A2 cannot be read'],
    [sheet(['id'], ['<c><v>1</c>']), 'damaged'],
    [sheet(), 'is empty'],
    [stored.subarray(0, -30), 'cut off'],
    [Buffer.from(stored.toString('latin1').replace('1234567', '1234568'), 'latin1'), 'checksum'],
    ['id\n1\n', 'Save it as .xlsx'],
    [zipSync({ 'a.csv': strToU8('id\n1\n') }), 'no .xlsx workbook'],
    [Buffer.from('d0cf11e0a1b11ae1', 'hex'), 'password'],
    [sheet(['id'], [`<c/>${' '.repeat(17 * 2 ** 20)}`]), '200 times its size'],
    [
      workbook({ S: [['a'], Array.from({ length: 17 }, () => '<c t="s"><v>0</v></c>')] }, long),
      'Row 2 is past the limit',
    ],
  ];
  for (const [index, [content, message]] of cases.entries())
    expect(await t.rejection(`t/${index}.xlsx`, content)).toContain(message);
});

test.each(['application/vnd.openxmlformats-officedocument.spreadsheetml.sheet', 'application/octet-stream'])(
  'a workbook is a body of type %s',
  async (type) => {
    const t = testLake();
    const request = { method: 'POST', body: sheet(['id'], [7]), headers: { 'content-type': type } };
    const response = await createApp(t.lake, { onError() {} }).request('/v1/tables/t/rows', request);
    expect([await response.json(), await t.data()]).toMatchObject([{ version: 0, rows: 1 }, [{ id: 7 }]]);
  },
);

test.each([
  ['[$-F800]dddd\\,\\ mmmm\\ dd', 46387, '2026-12-31'],
  ['dd/mm/yy;@', 59, '1900-02-28'],
  ['mmm', -1, '1899-12-29'],
  ['yyyy-mm-dd h:mm AM/PM', 46387, '2026-12-31T00:00:00'],
  ['yyyy-mm-dd hh:mm:ss.000', 46387.9999999884, '2026-12-31T23:59:59.999'],
  ['mm:ss.0', 0.001, '00:01:26.400'],
  ['h:mm', 46387.25, '2026-12-31T06:00:00'],
  ['[h]:mm', -1.5, '-36:00:00'],
  ['0.0 "days"', 1, undefined],
  ['#,##0.00 USD;[Red]-0', 1, undefined],
  ['General', 1, undefined],
])('under the format %s, %d is %s', (code, days, expected) => {
  const kind = timeKindOf(164, code);
  expect(kind && timeText(days, kind, 'excel')).toBe(expected);
});
