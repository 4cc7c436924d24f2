import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test.each([
  'INFO starting server\nINFO listening for requests\nWARN disk is nearly full\n',
  'INFO started\nERROR stopped\n',
  'The parcel came late\nGood\nI would buy it again\n',
  'INFO starting server\n',
])('the first of the sentences %j is not taken for a header', async (text) => {
  const t = testLake();
  expect(await t.rejection('t/a.txt', text)).toContain('silt.ingest.header');
  await t.set('header', 'message');
  await t.lake.files.retry();
  expect(await t.column('SELECT message FROM t')).toEqual(text.trimEnd().split('\n'));
});

test.each([
  ['Full Name', 'Ann Lee'],
  ['Full name of customer', 'Ann Marie Lee'],
  ['Customer Feedback Text', 'The parcel came late'],
  ['comment', 'The parcel came late'],
  ['ERROR CODE', 'timeout'],
])('%j is the header of one column that holds %j', async (header, value) => {
  const t = testLake();
  await t.load('t/a.csv', `${header}\n${value}\n`);
  expect(await t.data()).toEqual([{ [header.replaceAll(' ', '_')]: value }]);
});
