import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { testLake } from '../../support/lake.ts';

/** A file whose column `v` holds these cells. */
const csv = (cells: string[], separator = ',') =>
  ['id', ...cells.keys()]
    .map((id, line) => `${id}${separator}${line === 0 ? 'v' : cells[line - 1]}\n`)
    .join('');
const jsonl = (values: string[]) => values.map((value) => `{"v":${value}}\n`).join('');
const AS_TEXT = 'SELECT v::VARCHAR FROM t';

test.each<[string[], string, (string | null)[]?]>([
  [['true', 'FALSE'], 'boolean', ['true', 'false']],
  [['NO', 'Y', 'T'], 'string'],
  [['1', '-9223372036854775808', ''], 'long', ['1', '-9223372036854775808', null]],
  [['1', '007'], 'string'],
  [['1', '+2'], 'string'],
  [['1', '1_000', '0x1F'], 'string'],
  [['1', '9223372036854775808'], 'decimal(38,0)'],
  [['1', '1'.repeat(39)], 'string'],
  [[' 1 ', '""', '−2'], 'long', ['1', null, '-2']],
  [['a', '""', ''], 'string', ['a', '', null]],
  [['1', '.5', '1e3', '0.30000000000000004'], 'double', ['1.0', '0.5', '1000.0', '0.30000000000000004']],
  [['1.5', 'NaN', '-Infinity'], 'double', ['1.5', 'nan', '-inf']],
  [['0.5', '9007199254740993'], 'decimal(38,1)', ['0.5', '9007199254740993.0']],
  [['0.12345678901234567891'], 'decimal(38,20)'],
  [['1e400', '1e-400'], 'string'],
  [['"1,234.50"', '"1,23,456"'], 'double', ['1234.5', '123456.0']],
  [['(7.75)', '"1,000.50-"'], 'double', ['-7.75', '-1000.5']],
  [['1', '(2)', '3-'], 'string'],
  [['612 345 678', '699 111 222'], 'string'],
  [['2026-02-28', '0001-01-01'], 'date'],
  [['2026-02-28', '2026-02-30'], 'string'],
  [
    ['2026-01-01', '2026-01-01T02:00:00.123456+02:00', '2026-01-01 03:04'],
    'timestamp',
    ['2026-01-01 00:00:00+00', '2026-01-01 00:00:00.123456+00', '2026-01-01 03:04:00+00'],
  ],
  [['2026-01-01T00:00:00.1234567Z'], 'string'],
  [['31.12.2026', '01.02.2026'], 'date', ['2026-12-31', '2026-02-01']],
  [
    ['12/31/2026 9:05 PM', '1/2/2026 12:00:01.5 am'],
    'timestamp',
    ['2026-12-31 21:05:00+00', '2026-01-02 00:00:01.5+00'],
  ],
  [
    ['2026/1/2', '3-Feb-2026', '"March 4, 2026"', '05/05/2026'],
    'date',
    ['2026-01-02', '2026-02-03', '2026-03-04', '2026-05-05'],
  ],
  [['1', '2026-01-01'], 'string'],
])('the cells %j are %s', async (cells, type, texts = cells) => {
  const t = testLake();
  await t.load('t/a.csv', csv(cells));
  expect([(await t.types()).v, await t.column(AS_TEXT)]).toEqual([type, texts]);
});

test.each<[string[], string, unknown[]]>([
  [['"1"', '"true"'], 'string', ['1', 'true']],
  [['"2026-01-01"'], 'date', ['2026-01-01']],
  [['"31/12/2026"', '"\\u00e9\\n"'], 'string', ['31/12/2026', 'é\n']],
  [['1', '"a"', '{"x": 1.50}', '[true]'], 'string', ['1', 'a', '{"x":1.50}', '[true]']],
  [['{}', '{"a b":1}', 'null'], 'struct<a_b:long>', [{ a_b: null }, { a_b: 1 }, null]],
  [['{"a":1}', '{"A":2.5}'], 'map<string,double>', [{ a: 1 }, { A: 2.5 }]],
  [['[]', '[[1],[null,2]]'], 'array<array<long>>', [[], [[1], [null, 2]]]],
  [
    ['[{"a":{"b":"2026-01-01T00:00:00Z"}}]'],
    'array<struct<a:struct<b:timestamp>>>',
    [[{ a: { b: '2026-01-01T00:00:00Z' } }]],
  ],
])('the JSON values %j are %s', async (values, type, loaded) => {
  const t = testLake();
  await t.load('t/a.jsonl', jsonl(values));
  expect([(await t.types()).v, await t.column('SELECT v FROM t')]).toEqual([type, loaded]);
});

test('no number changes, in whatever order the files come', async () => {
  const t = testLake();
  const number = fc.oneof(
    fc.bigInt(-(10n ** 21n), 10n ** 21n).map(String),
    fc.integer().map(String),
    fc.tuple(fc.bigInt(0n, 10n ** 12n), fc.stringMatching(/^\d{0,12}[1-9]$/)).map((parts) => parts.join('.')),
  );
  let run = 0;
  const property = fc.asyncProperty(
    fc.array(fc.array(number, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 3 }),
    fc.boolean(),
    async (files, isJson) => {
      const table = `t${run++}`;
      const loaded: string[] = [];
      for (const [index, cells] of files.entries()) {
        const { status } = await t.drop(
          `${table}/${index}.${isJson ? 'json' : 'csv'}`,
          isJson ? jsonl(cells) : csv(cells),
        );
        if (status === 'committed') loaded.push(...cells);
        else expect(index).toBeGreaterThan(0);
      }
      const stored = await t.column(`SELECT v::VARCHAR::DECIMAL(38,14)::VARCHAR FROM ${table}`);
      expect(stored.map((text) => String(text).replace(/\.?0+$/, '')).toSorted()).toEqual(loaded.toSorted());
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

describe('widening', () => {
  test.each<[string[], string[], string, (string | null)[]]>([
    [['1'], ['2.5'], 'double', ['1.0', '2.5']],
    [['9007199254740993'], ['2.5'], 'decimal(38,1)', ['9007199254740993.0', '2.5']],
    [['1234567890123456800'], ['2.5'], 'decimal(38,1)', ['1234567890123456800.0', '2.5']],
    [['1'], ['9223372036854775808'], 'decimal(38,0)', ['1', '9223372036854775808']],
    [['9223372036854775808'], ['0.25'], 'decimal(38,2)', ['9223372036854775808.00', '0.25']],
    [['2026-01-01'], ['2026-01-01 10:00'], 'timestamp', ['2026-01-01 00:00:00+00', '2026-01-01 10:00:00+00']],
    [['', '""'], ['true'], 'boolean', [null, null, 'true']],
    [['x'], ['1.50'], 'string', ['x', '1.50']],
  ])('%j and then %j make %s, in one commit', async (first, second, type, texts) => {
    const t = testLake();
    await t.load('t/a.csv', csv(first));
    const before = await t.rows('FROM t');
    expect(await t.load('t/b.csv', csv(second))).toMatchObject({ version: 1, rows: second.length });
    expect([(await t.types()).v, await t.column(AS_TEXT)]).toEqual([type, texts]);
    expect(await t.rows('FROM t VERSION AS OF 0')).toEqual(before);
  });

  test.each([
    ['1', '007'],
    ['1.5', '9007199254740993'],
    ['true', '1'],
    ['2026-01-01', 'soon'],
    ['1'.repeat(38), '0.5'],
  ])('after %s, the cell %s is rejected with its line, column and value', async (first, second) => {
    const t = testLake();
    await t.load('t/a.csv', csv([first]));
    expect(await t.rejection('t/b.csv', csv(['', second]))).toMatch(
      new RegExp(`line 3: "${second}" does not fit column "v"|already loaded: "${first}"`),
    );
    expect(await t.column('DESCRIBE HISTORY t')).toEqual([0]);
  });

  test('nested fields are added and widened, and a struct with too many becomes a map', async () => {
    const t = testLake();
    await t.load('t/a.json', jsonl(['{"a":1,"l":[]}', '{}']));
    await t.load('t/b.json', jsonl(['{"A":1.5,"l":[2],"c":3}']));
    expect(await t.column('SELECT v FROM t')).toEqual([
      { a: 1, l: [], c: null },
      { a: null, l: null, c: null },
      { a: 1.5, l: [2], c: 3 },
    ]);
    await t.load('t/c.json', jsonl([...Array(99).keys()].map((key) => `{"k${key}":0}`)));
    expect((await t.types()).v).toBe('map<string,string>');
    expect(await t.column('SELECT v FROM t LIMIT 2')).toEqual([{ a: '1.0', l: '[]' }, {}]);
  });

  test('an all-null column that has since been given text stays text', async () => {
    const t = testLake();
    await t.load('t/a.csv', csv(['']));
    await t.lake.sql("INSERT INTO t VALUES (1, 'word')");
    await t.load('t/b.csv', csv(['5']));
    expect(await t.column('SELECT v FROM t')).toEqual([null, 'word', '5']);
  });

  test('files of one arrival that cannot share a type go in separately or not at all', async () => {
    const t = testLake();
    await t.dropAll({ 't/a.csv': csv(['9007199254740993']), 't/b.csv': csv(['0.5']) });
    expect(await t.column(AS_TEXT)).toEqual(['9007199254740993.0', '0.5']);
  });

  test('a declared type never widens', async () => {
    const t = testLake();
    await t.lake.sql('CREATE TABLE t (id INT, v DECIMAL(4,1))');
    await t.load('t/a.csv', 'id,v\n1.0,2.50\n');
    expect(await t.rejection('t/b.csv', 'id,v\n1,2.55\n')).toContain('"2.55" does not fit');
    expect(await t.rejection('t/c.csv', 'id,v\n3000000000,1\n')).toContain('"3000000000" does not fit');
  });
});

describe('two readings', () => {
  test.each([
    ['03/04/2026', 'dateFormat', 'dd/MM/yyyy', '2026-04-03'],
    ['03/04/2026', 'dateFormat', '%m/%d/%Y', '2026-03-04'],
    ['31/12/26', 'dateFormat', 'DMY', '2026-12-31'],
    ['1.234', 'decimalMark', ',', '1234'],
    ['1,234', 'decimalMark', ',', '1.234'],
  ])('%s waits for %s = %s, and is then %s', async (cell, name, value, text) => {
    const t = testLake();
    expect(await t.rejection('t/a.csv', csv([cell], ';'))).toMatch(
      new RegExp(
        `line 2.*CREATE TABLE IF NOT EXISTS main.t; ALTER TABLE main.t SET TBLPROPERTIES \\('silt.ingest.${name}'`,
      ),
    );
    await t.set(name, value);
    expect(await t.lake.files.retry()).toMatchObject([{ status: 'committed' }]);
    expect(await t.column(AS_TEXT)).toEqual([text]);
  });

  test("one column settles the file's others", async () => {
    const t = testLake();
    await t.load('t/a.csv', 'a;b;c;d\n13/01/2026;02/01/2026;1,5;1.234\n');
    expect(await t.data()).toEqual([{ a: '2026-01-13', b: '2026-01-02', c: 1.5, d: 1234 }]);
  });

  test('earlier files settle it, with a note, only while they all agree', async () => {
    const t = testLake();
    await t.load('t/a.csv', csv(['1,5'], ';'));
    expect((await t.load('t/b.csv', csv(['1.234'], ';'))).notes.join()).toContain("decimal mark ','");
    await t.load('t/c.csv', csv(['2.5'], ';'));
    expect(await t.rejection('t/d.csv', csv(['1.234'], ';'))).toContain('silt.ingest.decimalMark');
    expect(await t.column('SELECT v FROM t')).toEqual([1.5, 1234, 2.5]);
  });

  test('a reading that shows only far into a large file is found', async () => {
    const t = testLake();
    await t.load('t/a.csv', csv([...Array(20_000).fill('01/02/2026'), '01/13/2026']));
    expect(await t.column('SELECT DISTINCT v FROM t ORDER BY v')).toEqual(['2026-01-02', '2026-01-13']);
  });
});

test('timeZone applies where there is no offset', async () => {
  const t = testLake();
  await t.set('timeZone', 'Europe/Oslo');
  await t.load('t/a.csv', csv(['2026-07-01 12:00:00', '2026-07-01T12:00:00Z']));
  expect(await t.column('SELECT v FROM t')).toEqual(['2026-07-01T10:00:00Z', '2026-07-01T12:00:00Z']);
});

test('a time that the clocks skipped is rejected, and a repeated one is the later', async () => {
  const t = testLake();
  await t.set('timeZone', 'Europe/Berlin');
  await t.load('t/a.csv', csv(['2026-10-25 02:30']));
  expect(await t.column('SELECT v FROM t')).toEqual(['2026-10-25T01:30:00Z']);
  expect(await t.rejection('t/b.csv', csv(['2026-03-29 02:30']))).toContain('line 2');
});

test.each([
  ['NaN', '1.5', 1.5],
  ['5', '"1,234"', 1.234],
])('after many %s, the late cell %s is still read rightly', async (early, late, value) => {
  const t = testLake();
  await t.set('decimalMark', ',');
  await t.load('t/a.csv', csv([...Array(30_000).fill(early), late]));
  expect(await t.column('SELECT v FROM t WHERE id = 30000')).toEqual([value]);
});

test('a struct that becomes a map gets its keys back as they were spelled', async () => {
  const t = testLake();
  await t.load('t/a.json', jsonl(['{"a b":1}']));
  await t.load('t/b.json', jsonl(['{"x":2,"X":3}']));
  expect(await t.column('SELECT v FROM t')).toEqual([{ 'a b': 1 }, { x: 2, X: 3 }]);
});

test('nullValues are null in CSV and in JSON', async () => {
  const t = testLake();
  await t.set('nullValues', 'N/A, -');
  await t.dropAll({ 't/a.csv': csv(['1', 'N/A', '-']), 't/b.json': jsonl(['"N/A"']) });
  expect(await t.column('SELECT v FROM t')).toEqual([1, null, null, null]);
});

test('Parquet keeps its own types, widened where Delta lacks one, and raises the protocol for a zoneless time', async () => {
  const t = testLake();
  const parquet = async (sql: string) =>
    Buffer.concat(await toArray((await t.lake.sqlAs('parquet', sql)).read()));
  await t.load('t/a.parquet', await parquet('SELECT 170::UTINYINT AS u, 1.5::FLOAT AS f, 7 AS i'));
  await t.load(
    't/b.parquet',
    await parquet(
      "SELECT 1::UTINYINT AS u, 0.1::DOUBLE AS f, 3000000000 AS i, TIMESTAMP_NS '2026-01-01 00:00:00.000001' AS at",
    ),
  );
  expect(await t.types()).toEqual({ u: 'short', f: 'double', i: 'long', at: 'timestamp_ntz' });
  expect(t.actions(1).find((action) => action.protocol).protocol).toMatchObject({
    minReaderVersion: 3,
    readerFeatures: ['timestampNtz'],
  });
  expect(
    await t.rejection(
      't/c.parquet',
      await parquet("SELECT TIMESTAMP_NS '2026-01-01 00:00:00.000000001' AS at"),
    ),
  ).toMatch(/row 1: .*000000001/);
});

test('objects nest up to the limit, and so do arrays', async () => {
  const t = testLake();
  const objects = `${'{"a":'.repeat(31)}"2026-01-01T00:00:00Z"${'}'.repeat(31)}`;
  const arrays = (depth: number) => `${'[{"a":'.repeat(depth)}1.5${'}]'.repeat(depth)}`;
  await t.load('t/a.json', `{"v":${objects},"w":${arrays(8)}}`);
  expect(await t.data()).toEqual([{ v: JSON.parse(objects), w: JSON.parse(arrays(8)) }]);
  expect(await t.rejection('u/a.json', jsonl([arrays(9)]))).toContain('past the limit of 8');
});
