import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { parquetMetadata } from 'hyparquet';
import { expect, test } from 'vitest';
import { checkerOf, csvGrammar, jsonGrammar } from '../../../lib/formats/text/plain-text.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';
import { bareDuckDB } from '../../support/duckdb.ts';

/** For each column its type, plain spellings, and ones that DuckDB's typed readers would take and we must judge. */
const CELLS = {
  l: [
    'BIGINT',
    ['0', '-7', '9223372036854775807'],
    [
      '007',
      '+1',
      '1.5',
      '1e2',
      '-0',
      '0x1F',
      '9223372036854775808',
      '-9223372036854775809',
      '18446744073709551616',
    ],
  ],
  i: ['TINYINT', ['127'], ['128', '1_0']],
  d: [
    'DOUBLE',
    ['0', '-0.0', '1.50', '0.30000000000000004', '1e-05'],
    ['-0', '0.30000000000000005', '9007199254740993', '9007199254740993.0', '1e999', '1e-999'],
  ],
  b: ['BOOLEAN', ['true', 'false'], ['1', '"t"', '"yes"']],
  day: ['DATE', ['"2026-02-28"'], ['"2026-02-30"', '"2026-02-28 10:00:00"', '"infinity"', '"0000-01-01"']],
  at: [
    'TIMESTAMP',
    [
      '"2026-01-01"',
      '"2026-01-01T10:00Z"',
      '"2026-01-01 10:00:00.123456000+05:30"',
      '"2026-01-01 10:00:00 UTC"',
    ],
    [
      '"2026-01-01T00:00:00.1234567Z"',
      '"2026-01-01T25:00:00Z"',
      '"2026-01-01 10:00:00 CET"',
      '"epoch"',
      '"2026-01-01T24:00:00Z"',
      '"2026-01-01T23:59:60Z"',
      '"2026-01-01T10:00:00+99:99"',
      '"9999-12-31T23:59:59-05:00"',
    ],
  ],
  s: ['STRING', ['"a"', '""', '"é,\\n"', '" "'], ['1.10', 'true', '"\\ud800"', '"a\\u0000"']],
} as const;
const NESTED = {
  n: [
    'STRUCT<a: BIGINT, xs: ARRAY<DOUBLE>>',
    ['{}', '{"xs": [1.5, null], "a": 1}', '{"xs":[]}'],
    ['{"a":1,"a":2}', '{"A":1}', '{"z":1}', '{"xs":[0.12345678901234567891]}', '{"a":1.5}'],
  ],
} as const;

type Columns = Record<string, readonly [string, readonly string[], readonly string[]]>;
const FORMATS: Record<
  string,
  { columns: Columns; empty: string; file(names: string[], rows: string[][]): string }
> = {
  csv: {
    columns: CELLS,
    empty: '',
    file: (names, rows) => [names, ...rows].map((row) => `${row.join()}\r\n`).join(''),
  },
  jsonl: {
    columns: { ...CELLS, ...NESTED },
    empty: 'null',
    file: (names, rows) =>
      rows.map((row) => `{${row.map((cell, at) => `"${names[at]}": ${cell}`).join()}}`).join('\n'),
  },
};

test.each(Object.keys(FORMATS))('a %s file gives the same with and without typed readers', async (format) => {
  const { columns, empty, file } = FORMATS[format]!;
  const t = testLake();
  const names = Object.keys(columns);
  const definition = names.map((name) => `"${name}" ${columns[name]![0]}`).join();
  await t.lake.sql(`CREATE TABLE quick (${definition});
    CREATE TABLE careful (${definition}) TBLPROPERTIES ('silt.ingest.nullValues' = 'nothing')`);
  const row = fc.tuple(...names.map((name) => fc.constantFrom(empty, ...columns[name]![1])));
  const plain = fc.sample(row, { seed: 1, numRuns: 60 });
  const odd = names.flatMap((name, at) =>
    columns[name]![2].map((cell) => [plain[0]!, plain[1]!.with(at, cell)]),
  );
  const files = [plain, [plain[0]!, names.map(() => empty)], [plain[0]!, names], ...odd];
  for (const [index, rows] of files.entries()) {
    const name = `${index}.${format}`;
    const receipts = await t.dropAll({
      [`quick/${name}`]: file(names, rows),
      [`careful/${name}`]: file(names, rows),
    });
    expect([receipts[0]!.status, receipts[0]!.rows], file(names, rows)).toEqual([
      receipts[1]!.status,
      receipts[1]!.rows,
    ]);
  }
  expect(await t.text('FROM quick', 'csv')).toBe(await t.text('FROM careful', 'csv'));
  expect((await t.data('quick')).length).toBeGreaterThan(plain.length);
});

test('a file is plain to its last byte, or is not', async () => {
  const csv = checkerOf(
    csvGrammar({ separator: ';', headers: ['n', 's'], hasHeaderRow: true }, ['double', undefined])!,
  );
  const json = checkerOf(jsonGrammar([{ name: 'é', type: 'long' }])!);
  const rows = `\ufeff"n";s\n${'1.5;"a;\n""b"\n0.30000000000000004;\n'.repeat(150_000)}`;
  const records = `[${'{"é": 1},\n'.repeat(300_000)}`;
  const cases = [
    [csv, rows, true],
    [csv, `${rows}2;x`, true],
    [csv, `${rows}\n\n`, true],
    [csv, `${rows}02;x`, false],
    [csv, `${rows}2;"x`, false],
    [csv, `${rows}2;x;\n`, false],
    [csv, `${rows}0.30000000000000005;x\n${rows}`, false],
    [json, `${records}{}]`, true],
    [json, `${records}{"e": 1}]`, false],
  ] as const;
  for (const [isPlain, text, expected] of cases)
    expect(await isPlain(writeFiles(temporaryFolder(), { file: text })[0]!, 'all'), text.slice(-30)).toBe(
      expected,
    );
});

const LARGE = `SELECT i AS id, md5(i::VARCHAR) AS "Word", if(i % 7 = 0, NULL, if(i = 5, 'NaN'::DOUBLE, i / 3)) AS x, i % 2 = 0 AS b,
  (i / 100)::DECIMAL(20, 2) AS money, DATE '2026-01-01' + (i % 99)::INTEGER AS day, make_timestamptz(i * 1001) AS "at" FROM range(110000) AS r(i)`;

async function parquetOf(sql: string) {
  const path = join(temporaryFolder(), 'large.parquet');
  const instance = await bareDuckDB();
  await (await instance.connect()).run(`COPY (${sql}) TO '${path}' (ROW_GROUP_SIZE 40000)`);
  instance.closeSync();
  return readFileSync(path);
}

test('a Parquet file that fits is copied, under bounds from its values', async () => {
  const t = testLake();
  const bytes = await parquetOf(LARGE);
  // Its footer now says that the last id is 100,000.
  const [real, false_] = [109_999n, 100_000n].map((id) => Buffer.from(BigInt64Array.of(id).buffer));
  const footerStart = bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8);
  for (let at = footerStart; (at = bytes.indexOf(real!, at)) > 0;) false_!.copy(bytes, at);
  const { at } = await t.load('t/a.parquet', bytes);

  const [{ add }] = t.actions(0).filter((action) => action.add);
  const stored = readFileSync(join(t.folder, 'tables/main/t', add.path));
  const metadata = parquetMetadata(new Uint8Array(stored).buffer);
  expect([stored.length, stored.includes(bytes.subarray(4, 100_000))]).toEqual([add.size, true]);
  expect(metadata.row_groups.map(({ columns }) => columns[0]!.meta_data!.statistics!.max_value)).toEqual([
    40_959n,
    81_919n,
    109_999n,
  ]);
  expect(JSON.parse(add.stats)).toMatchObject({
    numRecords: 110_000,
    maxValues: { id: 109_999, money: 1099.99, day: '2026-04-09', b: true, _source_file: 't/a.parquet' },
    nullCount: { x: 15_715 },
  });
  expect(JSON.parse(add.stats).maxValues.x).toBeUndefined();
  expect(
    await t.rows(`(SELECT * EXCLUDE (_source_file, _ingested_at) FROM t) EXCEPT ALL (${LARGE})`),
  ).toEqual([]);
  const [last] = await t.rows('SELECT _source_file, _ingested_at FROM t WHERE id = 109999');
  expect([last._source_file, Math.abs(Date.parse(last._ingested_at) - Date.parse(at)) < 60_000]).toEqual([
    't/a.parquet',
    true,
  ]);
  expect(await t.column('SELECT id FROM t WHERE x > 1e9')).toEqual([5]);

  await t.lake.sql('ALTER TABLE t ADD CONSTRAINT small CHECK (id < 110000)');
  expect(
    await t.rejection('t/b.parquet', await parquetOf(`SELECT * REPLACE (id + 1 AS id) FROM (${LARGE})`)),
  ).toMatch(/row 110000.*small/);
  const far = `SELECT * REPLACE (if(id = 9, DATE '12026-01-01', day) AS day) FROM (${LARGE})`;
  expect(await t.rejection('t/c.parquet', await parquetOf(far))).toContain('12026-01-01');
  expect(await t.rejection('t/d.parquet', bytes.fill(255, 2000, 900_000))).toContain('cannot be read');
});

test("a copied file's columns may be named as DuckDB's own", async () => {
  const t = testLake();
  const rows = `SELECT 110000 - id AS file_row_number, "Word" AS silt_row, x AS c0 FROM (${LARGE})`;
  await t.load('t/a.parquet', await parquetOf(rows));
  expect(await t.column('SELECT count(*) FROM t WHERE file_row_number <= 3')).toEqual([3]);
});

test('a bound keeps the byte order mark that its value starts with', async () => {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t AS SELECT chr(65279) || 'a' AS s");
  expect(await t.column("SELECT count(*) FROM t WHERE s = chr(65279) || 'a'")).toEqual([1]);
  expect((await t.lake.sql('FROM t')).rows).toEqual([{ s: '\ufeffa' }]);
});
