// Files that nobody here made, each compared cell by cell with what another parser reads.
import { readdirSync, readFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';

const FOLDER = 'node_modules/vega-datasets/data/';

function recordsOf(file: string): Record<string, unknown>[] | undefined {
  const text = readFileSync(FOLDER + file, 'utf8');
  if (!file.endsWith('.json'))
    return parse(text, {
      columns: true,
      bom: true,
      skip_empty_lines: true,
      delimiter: file.endsWith('.tsv') ? '\t' : ',',
    });
  const json = JSON.parse(text);
  return Array.isArray(json) ? json : undefined;
}

function isSame(written: any, loaded: any): boolean {
  if (written === undefined || written === null || written === '')
    return loaded === null || loaded === written;
  if (loaded === null) return false;
  if (typeof written === 'object') {
    const inner = typeof loaded === 'string' ? JSON.parse(loaded) : loaded;
    return Object.keys(written).every((key) => isSame(written[key], inner[key]));
  }
  if (typeof loaded === 'number') return Number(written) === loaded;
  if (typeof loaded === 'boolean') return String(written).toLowerCase() === String(loaded);
  if (String(written) === loaded) return true;
  const inUtc = /Z$|^[\d-]+$/.test(written) ? written : `${written}${written.includes('T') ? 'Z' : ' UTC'}`;
  return Date.parse(inUtc) === Date.parse(loaded);
}

const files = readdirSync(FOLDER).filter((file) => /\.(csv|tsv|json)$/.test(file) && recordsOf(file));

test('the package still has its tables', () => expect(files.length).toBeGreaterThan(55));

test.each(files)('%s', async (file) => {
  const t = testLake();
  const records = recordsOf(file)!;
  const { table } = await t.load(file, readFileSync(FOLDER + file));
  const loaded = await t.data(table);
  expect(loaded).toHaveLength(records.length);
  const changed = records.flatMap((record, row) =>
    Object.entries(record).flatMap(([key, value]) => {
      const found = loaded[row][key.trim().replace(/[ ,;{}()=]+/g, '_')];
      return isSame(value, found) ? [] : [{ row, key, value, found }];
    }),
  );
  expect(changed.slice(0, 5)).toEqual([]);
});

test.each([
  ['flights-200k.arrow', 200_000],
  ['flights-3m.parquet', 3_000_000],
])('%s', async (file, rows) => {
  expect(await testLake().load(file, readFileSync(FOLDER + file))).toMatchObject({ rows });
});
