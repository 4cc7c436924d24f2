import { expect, test } from 'vitest';
import { checkName, formatOf } from '../../lib/formats/formats.ts';

test.each([
  ['a.CSV.gz.gz', 'format'],
  ['a.parquet.snappy', 'format'],
  ['a.csv.1', 'format'],
  ['a.csv.12.gz', 'format'],
  ['a.csv.gz.1', 'format'],
  ['a.json-20261230.gz', 'format'],
  ['a.csv.2026-12-30_10', 'format'],
  ['a.bak.csv', 'format'],
  ['a.csv.d/part', 'text'],
  ['a.json.txt', 'text'],
  ['000000_0.gz', 'text'],
  ['a.log.gz', 'nothing'],
  ['a.log.2026-12-30.3.gz', 'nothing'],
  ['a.dat', 'nothing'],
  ['E9XY.2026-08-27-01.5be0a1c4.gz', 'nothing'],
])('the name %s tells of its file: %s', (name, says) => expect(checkName(`t/${name}`)).toBe(says));

test.each([
  'orders.csv.bak',
  'orders.csv~',
  'orders.csv.bak.gz',
  'orders.csv.gz.old',
  'orders.csv-old',
  'orders.csv (1)',
  'a.csv.3fA9c1De',
  'a.csv.38591027',
  'a.log.gz.3fA9c1De',
  'E9XY.5be0a1c4.gz.3fA9c1De',
  'orders.bak',
  'orders~',
  'report.docx',
  'README.md',
])('%s is refused, unless a format is stated', (name) => {
  expect(() => checkName(`t/${name}`)).toThrow(/cannot be loaded/);
  expect(checkName(`t/${name}`, 'csv')).toBe('format');
});

test('a stated format comes before the name, and the name before the content', () => {
  const json = Buffer.from('{"a": 1}\n');
  const names = [formatOf(json, 'a.log'), formatOf(json, 'a.csv.1'), formatOf(json, 'a.csv', 'lines')];
  expect(names.map(({ name }) => name)).toEqual(['json', 'csv', 'lines']);
});
