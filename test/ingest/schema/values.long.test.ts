import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { testLake } from '../../support/lake.ts';

/** A file whose column `v` holds these cells. */
const csv = (cells: string[], separator = ',') =>
  `id${separator}v\n${cells.map((cell, id) => `${id}${separator}"${cell}"\n`).join('')}`;
const jsonl = (values: unknown[]) => values.map((v) => `${JSON.stringify({ v })}\n`).join('');
const many = <T>(value: T) => Array<T>(20_000).fill(value);
const V = 'SELECT v FROM t';

type TestLake = ReturnType<typeof testLake>;
const parquet = async (t: TestLake, sql: string) =>
  Buffer.concat(await toArray((await t.lake.sqlAs('parquet', sql)).read()));
const loaded = async (t: TestLake) => [(await t.types()).v, await t.column(V)];

describe('doubles', () => {
  const doubles = fc
    .sample(fc.double({ min: 1e-9, max: 1e9, noNaN: true }), { seed: 1, numRuns: 300 })
    .concat(0.1, 2 / 3);

  test.each([
    ['17 digits', (value: number) => value.toPrecision(17)],
    ["numpy's 19 digits", (value: number) => value.toExponential(18)],
  ])('printed with %s make a double column, and fit one', async (_, print) => {
    const t = testLake();
    await t.load('t/a.csv', csv(doubles.map(print)));
    await t.load('t/b.jsonl', doubles.map((value) => `{"v":${print(value)}}\n`).join(''));
    expect(await loaded(t)).toEqual(['double', [...doubles, ...doubles]]);
  });

  test.each(['0.10000000000000002', '90071992547409.91', '0.1000000000000000055'])(
    'of other digits, such as %s, keep every one',
    async (cell) => {
      const t = testLake();
      await t.load('t/a.csv', csv([cell]));
      expect(await t.column('SELECT v::VARCHAR FROM t')).toEqual([cell]);
    },
  );

  test('of 17 digits keep them in a decimal column', async () => {
    const t = testLake();
    await t.load('t/a.csv', csv(['0.12345678901234567']));
    await t.load('t/b.csv', csv(['0.10000000000000001']));
    expect(await t.column('SELECT v::VARCHAR FROM t')).toEqual([
      '0.12345678901234567',
      '0.10000000000000001',
    ]);
  });
});

describe('amounts', () => {
  test.each<[string[], string, string, unknown[]]>([
    [
      ['$1,234.50', '-$7.25', '$-1', '($2)', ' $ (3.00)', '+$.5', '$4-', ' $-   ', ''],
      ',',
      'double',
      [1234.5, -7.25, -1, -2, -3, 0.5, -4, 0, null],
    ],
    [['1.234,50\u00a0€', '-7,25 €', '(1 000 €)'], ';', 'double', [1234.5, -7.25, -1000]],
    [['R$ 5', 'R$ 1.000,5'], ';', 'double', [5, 1000.5]],
    [['₹1,23,456', '₹5'], ',', 'long', [123_456, 5]],
    [['$1', '€1'], ',', 'string', ['$1', '€1']],
    [['$1', 'A$1'], ',', 'string', ['$1', 'A$1']],
    [['$1', '2'], ',', 'string', ['$1', '2']],
    [['$007', '$1'], ',', 'string', ['$007', '$1']],
    [['$', '$$'], ',', 'string', ['$', '$$']],
  ])('%j, separated by %s, are %s', async (cells, separator, type, values) => {
    const t = testLake();
    const { notes } = await t.load('t/a.csv', csv(cells, separator));
    expect(await loaded(t)).toEqual([type, values]);
    expect(notes.join().includes('without the sign')).toBe(type !== 'string');
  });

  test.each(['', 'CREATE TABLE t (id INT, v DECIMAL(9,2))'])(
    'stay in the currency of their first file: %s',
    async (setup) => {
      const t = testLake();
      if (setup) await t.lake.sql(setup);
      await t.load('t/a.csv', csv(['$1']));
      await t.load('t/b.csv', csv(['2', '$3.50']));
      expect(await t.rejection('t/c.csv', csv(['€4']))).toContain('in $, but the file has them in €');
      expect(await t.rejection('t/d.csv', csv(['$5', '£6']))).toMatch(/line 3: "£6".*amounts in \$/);
      await t.set('badRows', 'quarantine');
      await t.load('t/e.csv', csv(['$7', '£8']));
      expect(await t.column('SELECT v::DOUBLE FROM t ORDER BY v')).toEqual([1, 2, 3.5, 7]);
    },
  );

  test('with two readings wait for the decimal mark', async () => {
    const t = testLake();
    expect(await t.rejection('t/a.csv', csv(['1.234 €'], ';'))).toContain("'silt.ingest.decimalMark' = ','");
    await t.set('decimalMark', ',');
    await t.lake.files.retry();
    expect(await t.column(V)).toEqual([1234]);
  });

  test('keep their signs in a text column', async () => {
    const t = testLake();
    await t.load('t/a.csv', csv(['free']));
    await t.dropAll({ 't/b.csv': csv(['$1.50']), 't/c.csv': csv(['€2']) });
    expect(await t.column(V)).toEqual(['free', '$1.50', '€2']);
  });

  test.each(['5', '€5'])('are text if a large file ends with %s', async (late) => {
    const t = testLake();
    await t.load('t/a.csv', csv([...many('$5'), late]));
    expect(await t.column('SELECT count(*) FROM t GROUP BY v ORDER BY 1')).toEqual([1, 20_000]);
  });
});

describe("JSON's strings", () => {
  test.each<[unknown[], string, unknown[]?]>([
    [['15/01/2026', '03/02/2026', '2026-03-04'], 'date', ['2026-01-15', '2026-02-03', '2026-03-04']],
    [['1/15/2026 9:30 PM'], 'timestamp', ['2026-01-15T21:30:00Z']],
    [[{ a: ['3-Feb-2026', '13.01.2026'] }], 'struct<a:array<date>>', [{ a: ['2026-02-03', '2026-01-13'] }]],
    [['15/01/2026', 'soon'], 'string'],
    [['31/02/2026'], 'string'],
    [['1.5', '$2'], 'string'],
  ])('%j are %s', async (values, type, expected = values) => {
    const t = testLake();
    await t.load('t/a.jsonl', jsonl(values).replaceAll('/', '\\/'));
    expect(await loaded(t)).toEqual([type, expected]);
  });

  test.each([[['03/02/2026']], [['10.11.12']], [['15/01/2026', '01/15/2026']], [[{ a: '03/02/2026' }]]])(
    '%j stay text, with a note',
    async (values) => {
      const t = testLake();
      expect((await t.load('t/a.jsonl', jsonl(values))).notes.join()).toContain('v stay text');
      expect(await t.column(V)).toEqual(values);
    },
  );

  test('take their order from the setting, another key, a late value or an earlier file', async () => {
    const t = testLake();
    await t.set('dateFormat', 'MDY', 'stated');
    await t.load('stated/a.jsonl', jsonl(['03/02/26']));
    await t.load('beside/a.jsonl', '{"v":"03/02/2026","w":{"at":"01/15/2026"}}');
    await t.load('late/a.jsonl', jsonl([...many('03/02/2026'), '03/22/2026']));
    await t.load('earlier/a.jsonl', jsonl(['03/22/2026']));
    await t.load('earlier/b.jsonl', jsonl(['03/02/2026']));
    for (const table of ['stated', 'beside', 'late', 'earlier'])
      expect(await t.column(`SELECT min(v) FROM ${table}`)).toEqual(['2026-03-02']);
  });

  test('stay as they are in a text column, and are rejected by a date column where in doubt', async () => {
    const t = testLake();
    await t.load('t/a.jsonl', '{"v":"soon","day":"2026-01-01"}');
    await t.load('t/b.jsonl', jsonl(['15/01/2026']));
    expect(await t.rejection('t/c.jsonl', '{"day":"03/02/2026"}')).toContain('dateFormat');
    expect(await t.column(V)).toEqual(['soon', '15/01/2026']);
  });
});

describe('a column that has held only nulls', () => {
  test.each([
    ['DOUBLE', "'b'", 'string', 'b'],
    ['VARCHAR', '5::BIGINT', 'long', 5],
    ['INTEGER', "DATE '2026-01-02'", 'date', '2026-01-02'],
    ['DOUBLE', "{'a': true}", 'struct<a:boolean>', { a: true }],
    ['INTEGER[]', 'true', 'boolean', true],
  ])(
    'as %s takes the type of %s, at once or later, and then keeps it',
    async (first, value, type, expected) => {
      for (const isTogether of [false, true]) {
        const t = testLake();
        const [a, b] = [
          await parquet(t, `SELECT 1 AS id, NULL::${first} AS v`),
          await parquet(t, `SELECT 2 AS id, ${value} AS v`),
        ];
        if (!isTogether) await t.load('t/a.parquet', a);
        await t.dropAll({ 't/a.parquet': a, 't/b.parquet': b });
        await t.load('t/c.parquet', await parquet(t, 'SELECT 3 AS id, NULL::DOUBLE AS v'));
        expect([(await t.types()).v, await t.column(`${V} ORDER BY id`)]).toEqual([
          type,
          [null, expected, null],
        ]);
      }
    },
  );

  test.each([
    ['b.csv', csv(['5'])],
    ['b.jsonl', jsonl([5])],
  ])('takes its type from %s, and no later one', async (name, content) => {
    const t = testLake();
    await t.load('t/a.parquet', await parquet(t, 'SELECT 1 AS id, NULL::VARCHAR AS v'));
    await t.load(`t/${name}`, content);
    await t.rejection('t/c.csv', csv(['word']));
    expect(await loaded(t)).toEqual(['long', [null, 5]]);
  });

  test('keeps its type once a statement has given it a value', async () => {
    const t = testLake();
    await t.load('t/a.parquet', await parquet(t, 'SELECT 1 AS id, NULL::DOUBLE AS v'));
    await t.lake.sql('UPDATE t SET v = 1');
    await t.rejection('t/b.csv', csv(['word']));
    await t.load('t/c.csv', csv(['2']));
    expect(await loaded(t)).toEqual(['double', [1, 2]]);
  });

  test('is not one whose only value comes late, or one that was declared', async () => {
    const t = testLake();
    await t.lake.sql('CREATE TABLE u (id INT, v DOUBLE); INSERT INTO u VALUES (1, NULL)');
    await t.load(
      't/a.parquet',
      await parquet(t, 'SELECT range AS id, if(range = 4999, 0.5, NULL)::DOUBLE AS v FROM range(5000)'),
    );
    await t.lake.sql('DELETE FROM t WHERE v IS NOT NULL');
    for (const table of ['t', 'u'])
      expect(await t.rejection(`${table}/b.csv`, csv(['word']))).toContain('which is double');
  });
});

test('cutNanoseconds drops the digits below a microsecond in every format, before 1970 too', async () => {
  const t = testLake();
  const times = ['1969-12-31 23:59:59.999999999', '2026-01-01 00:00:00.123456789'];
  const typed = await parquet(t, `SELECT unnest(['${times.join("', '")}'])::TIMESTAMP_NS AS v`);
  for (const [table, name, content] of [
    ['c', 'a.csv', csv(times)],
    ['j', 'a.jsonl', jsonl(times)],
    ['p', 'a.parquet', typed],
  ] as const) {
    await t.lake.sql(`CREATE TABLE ${table}_old (id INT, v TIMESTAMP)`);
    expect(await t.rejection(`${table}_old/${name}`, content)).toContain('.999999999');
    for (const one of [table, `${table}_old`]) await t.set('cutNanoseconds', 'true', one);
    await t.load(`${table}/${name}`, content);
    await t.lake.files.retry();
    for (const one of [table, `${table}_old`])
      expect(await t.column(`SELECT epoch_us(v) FROM ${one}`)).toEqual([-1, 1_767_225_600_123_456]);
  }
});
