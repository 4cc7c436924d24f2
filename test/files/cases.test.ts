import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';
import { shared } from '../support/shared.ts';

interface Case {
  name: string;
  setup?: string;
  drops: { file: string; status: string; errorNames?: string[] }[];
  select: string;
  rows: unknown[];
}

/** The everyday cases whose formats and settings Siltlake has. */
const EVERYDAY = [
  'zip',
  'avro',
  'xml',
  'names-that-say-nothing',
  'lines',
  'tildes',
  'hive-text',
  'spaces-by-setting',
  'tsv-quotes-in-doubt',
  'tsv-quotes-off',
  'backslash-escapes',
  'comma-after-each-data-row',
  'repeated-header',
  'polars-categorical',
  'arrow-interval',
  'floats-of-17-digits',
  'dollars',
  'json-dates-day-first',
  'workbook-dates-typed-as-text',
  'workbook-postal-codes',
  'workbook-with-a-cover-sheet',
  'only-nulls-at-first',
  'nanoseconds-by-setting',
  'arrow-dictionary-of-lists',
  'durations-in-three-units',
  'code-with-an-e',
  'json-array-cut-after-a-comma',
  'no-header-in-one-column',
  'two-tables-in-one-file',
  'upsert-of-some-columns',
  'records-under-a-key',
  'nested-as-json',
  'half-an-emoji',
  'remedy-for-a-code',
  'cloudtrail',
  'cloudwatch-through-firehose',
  'load-balancer-log',
  'cloudfront-log',
  's3-access-log',
  'vpc-flow-log',
  'dynamodb-export',
];

function casesIn(folder: string): Case[] {
  return JSON.parse(readFileSync(shared('files', folder, 'cases.json'), 'utf8'));
}

describe.each([
  ['messy', casesIn('messy')],
  ['everyday', EVERYDAY.map((wanted) => casesIn('everyday').find(({ name }) => name === wanted)!)],
])('%s files', (folder, cases) => {
  test.each(cases)('$name', async ({ setup, drops, select, rows }) => {
    const t = testLake();
    if (setup) await t.lake.sql(setup);
    for (const { file, status, errorNames = [] } of drops) {
      const [receipt] = await t.lake.files.ingest('t', [shared('files', folder, file)]);
      expect(receipt, receipt?.error ?? '').toMatchObject({ status });
      for (const name of errorNames) expect(receipt?.error).toContain(name);
    }
    expect(await t.rows(select)).toEqual(rows);
  });
});
