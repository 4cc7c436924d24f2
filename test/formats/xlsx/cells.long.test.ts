import { expect, test } from 'vitest';
import { codeFormatOf } from '../../../lib/formats/xlsx/codes.ts';
import { testLake } from '../../support/lake.ts';
import { type Row, workbook } from '../../support/workbook.ts';

const zip = (code: number) => `<c s="2"><v>${code}</v></c>`;
/** A workbook whose column `v` holds these cells. */
const column = (cells: Row) => workbook({ Sheet1: [['id', 'v'], ...cells.map((cell, id) => [id, cell])] });
const V = 'SELECT v FROM t';

test.each<[Row, string, unknown[]]>([
  [['12', 13, '1,000,000'], 'long', [12, 13, 1_000_000]],
  [['1,234.5', 1.234], 'double', [1234.5, 1.234]],
  [['1,234.5', -7.25, '20,000'], 'double', [1234.5, -7.25, 20_000]],
  [['1.234,5', 7, '2.345'], 'double', [1234.5, 7, 2345]],
  [['$1.25', '($2)'], 'double', [1.25, -2]],
  [
    ['15/01/2026', '03/02/2026', '<c s="1"><v>46387</v></c>'],
    'date',
    ['2026-01-15', '2026-02-03', '2026-12-31'],
  ],
  [['007', '12'], 'string', ['007', '12']],
  [['1,5', 1.234], 'string', ['1,5', '1.234']],
  [['true', 'false'], 'string', ['true', 'false']],
  [[zip(501), zip(10_001), '02134'], 'string', ['00501', '10001', '02134']],
  [[zip(10_001)], 'string', ['10001']],
])('the cells %j make a column of %s', async (cells, type, values) => {
  const t = testLake();
  await t.load('t/a.xlsx', column(cells));
  expect([(await t.types()).v, await t.column(V)]).toEqual([type, values]);
});

test.each<[Row, string]>([
  [['1.10', '1.2'], 'trailing zero'],
  [['1,50'], 'trailing zero'],
  [['1.234'], 'decimal mark'],
  [['1,234', 2.5], 'decimal mark'],
  [['03/02/2026'], 'day, month'],
  [['10.11.12'], 'century'],
  [[...Array<string>(20_000).fill('1.25'), '1.10'], 'trailing zero'],
])('text that a number or date would not keep stays text, with a note (%#)', async (cells, why) => {
  const t = testLake();
  expect((await t.load('t/a.xlsx', column(cells))).notes.join()).toContain(why);
  expect(await t.column(V)).toEqual(cells.map(String));
});

test('a column that had a decimal comma reads later text by it, but never a number cell', async () => {
  const t = testLake();
  for (const [index, cell] of ['1,5', '1.234', 1.234, '2,50'].entries())
    await t.load(`t/${index}.xlsx`, column([cell]));
  await t.rejection('t/both.xlsx', column(['1.234', 1.234]));
  expect(await t.column(V)).toEqual([1.5, 1234, 1.234, 2.5]);
});

test('a column of numbers takes codes and plain text as numbers', async () => {
  const t = testLake();
  await t.set('decimalMark', ',');
  await t.load('t/a.xlsx', column([1]));
  await t.load('t/b.xlsx', column([zip(501), '1.50', '1.234']));
  expect(await t.column(V)).toEqual([1, 501, 1.5, 1.234]);
});

test.each([
  ['00000', '501', '00501'],
  ['00000', '1234567', '1234567'],
  ['00000;@', '0', '00000'],
  ['000\\-00\\-0000', '1234567', '001-23-4567'],
  ['[<=99999]00000;00000\\-0000', '501', '00501'],
  ['[<=99999]00000;00000\\-0000', '5011234', '00501-1234'],
  ['0#" "##" "##" "##" "##', '612345678', '06 12 34 56 78'],
  ['0', '5', undefined],
  ['00.00', '5', undefined],
  ['#,##0', '5', undefined],
  ['00%', '5', undefined],
])('under the format %s, the code %s is %s', (format, digits, code) => {
  expect(codeFormatOf(format)?.(digits)).toBe(code);
});

const DATA: Row[] = [
  ['id', 'v'],
  [1, 'a'],
];

test.each<[string, Row[]]>([
  ['Sheet1', [['Sales']]],
  ['Sheet1', [['Monthly sales'], [], ['Confidential']]],
  ['Sheet1', [['Sales report'], ['Made by the billing system.'], ['Ask finance for more.']]],
  ['Sheet1', [['Sales'], ['Prepared by', 'Ana'], ['Period', 2026], ['Region:', 'North']]],
  [
    'Read me',
    [
      ['id', 'The order'],
      ['v', 'Its kind'],
    ],
  ],
])('the cover sheet %s, %j, does not hide the table', async (name, rows) => {
  const t = testLake();
  const { notes } = await t.load('t/a.xlsx', workbook({ [name]: rows, Data: DATA }));
  expect([await t.data(), notes.join()]).toEqual([
    [{ id: 1, v: 'a' }],
    expect.stringContaining(`Not loaded: "${name}"`),
  ]);
});

test.each<[string, Row[]]>([
  ['Sheet1', [['Customer name'], ['Ana Lee'], ['Bo Chen']]],
  [
    'Sheet1',
    [
      ['date', 'city'],
      ['2026-01-01', 'Oslo'],
    ],
  ],
  ['Sheet1', [['id', 'v']]],
  [
    'Notes',
    [
      ['id', 'note'],
      [1, 'late'],
    ],
  ],
])('the sheet %s, %j, may be a table, and so is not passed over', async (name, rows) => {
  expect(await testLake().rejection('t/a.xlsx', workbook({ [name]: rows, Data: DATA }))).toContain(
    'several sheets',
  );
});
