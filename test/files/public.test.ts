import { readFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';
import { shared } from '../support/shared.ts';

const cases: { file: string; rows: string }[] = JSON.parse(
  readFileSync(shared('files/public/cases.json'), 'utf8'),
);
const PAST_YEAR_9999 = 'int96_from_spark.parquet';

function expectedRows(file: string): unknown[][] {
  const text = readFileSync(shared('files/public', file), 'utf8');
  if (file.endsWith('.csv')) return parse(text, { from: 2 });
  return JSON.parse(text).map((row: object) =>
    Object.values(row).map((value) => (typeof value === 'string' ? value : JSON.stringify(value))),
  );
}

test.each(cases.filter(({ file }) => file !== PAST_YEAR_9999))('$file', async ({ file, rows }) => {
  const t = testLake();
  expect(await t.lake.files.ingest('t', [shared('files/public', file)])).toMatchObject([
    { status: 'committed' },
  ]);
  const csv = await t.text('SELECT * EXCLUDE (_source_file, _ingested_at) FROM t', 'csv');
  expect(parse(csv, { from: 2 })).toEqual(expectedRows(rows));
});

test('a timestamp in the year 290000 is refused, naming its row', async () => {
  const [receipt] = await testLake().lake.files.ingest('t', [shared('files/public', PAST_YEAR_9999)]);
  expect(receipt).toMatchObject({ status: 'rejected', error: expect.stringMatching(/row 6: .* column "a"/) });
});
