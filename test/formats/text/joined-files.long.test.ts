import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const HEADERS = [
  ['a byte order mark', '\ufeffid,name,n\r\n', 'id'],
  ['a byte order mark and quotes', '\ufeff"id","name","n"\r\n', 'id'],
  ['a byte order mark and a quoted separator', '\ufeff"i,d","name","n"\r\n', 'i_d'],
  ['a blank first name, as pandas writes', ',name,n\r\n', 'column_1'],
  ['a quoted blank first name, as R writes', '"","name","n"\r\n', 'column_1'],
  ['a byte order mark and a blank first name', '\ufeff,name,n\r\n', 'column_1'],
];

test.each(HEADERS)('files that were joined give no row for a header with %s', async (_, header, first) => {
  const t = testLake();
  const text = `${header}1,a,5\r\n${header}2,name,6\r\n`;
  await t.load('t/a.csv', text);
  // A title has the rows walked and copied before they are read.
  await t.load('titled/a.csv', `Monthly report\r\n\r\n${text.replace(/^\ufeff/, '')}`);
  for (const table of ['t', 'titled'])
    expect(await t.rows(`SELECT ${first} AS id, name FROM ${table} ORDER BY 1`)).toEqual([
      { id: 1, name: 'a' },
      { id: 2, name: 'name' },
    ]);
});

test('a repeated header is no row in a table of text, and a row that only starts like it is one', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (column_1 STRING, a STRING, b STRING)');
  await t.load('t/a.csv', ',a,b\n1,x,y\n,a,b\n,a,c\n');
  await t.load('t/b.csv', '\ufeffcolumn_1,a,b\n2,x,z\n\ufeffcolumn_1,a,b\n\ufeffcolumn_1,a,d\n');
  expect(await t.column('SELECT b FROM t ORDER BY b')).toEqual(['c', 'd', 'y', 'z']);
});

test('a bad value after a repeated header is named by its own line', async () => {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t (id INT, name STRING) TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine')",
  );
  await t.load('t/a.csv', '\ufeffid,name\n1,a\n\ufeffid,name\nx,b\n2,c\n');
  expect(await t.rows('SELECT line, text FROM t_bad_rows')).toEqual([{ line: 4, text: 'x,b' }]);
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2]);
});
