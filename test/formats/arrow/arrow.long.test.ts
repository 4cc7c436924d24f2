import * as arrow from 'apache-arrow';
import { parquetMetadata } from 'hyparquet';
import * as wasm from 'parquet-wasm';
import { describe, expect, test } from 'vitest';
import { decodeLz4Frame } from '../../../lib/formats/arrow/lz4-frame.ts';
import { testLake } from '../../support/lake.ts';

const { makeData, vectorFromArray } = arrow;

/** A stream of `batches` batches, each with `data` as its column `v`. */
function stream(data: arrow.Data, batches = 1) {
  const batch = new arrow.RecordBatch({ v: data });
  return arrow.tableToIPC(new arrow.Table(Array.from({ length: batches }, () => batch)), 'stream');
}

const parquet = (data: arrow.Data) => wasm.writeParquet(wasm.Table.fromIPCStream(stream(data)));
const dataOf = (values: unknown[], type: arrow.DataType) => vectorFromArray(values, type).data[0]!;
const item = (type: arrow.DataType, name = 'item') => new arrow.Field(name, type, true);

/** The second value, null, and the first. */
function encoded(values: unknown[], type: arrow.DataType) {
  return makeData({
    type: new arrow.Dictionary(type, new arrow.Uint32()),
    length: 3,
    nullCount: 1,
    nullBitmap: Uint8Array.of(0b101),
    data: Uint32Array.of(1, 0, 0),
    dictionary: vectorFromArray(values, type),
  });
}

function durations(unit: keyof typeof arrow.TimeUnit, ...counts: bigint[]) {
  return makeData({ type: new arrow.Duration(arrow.TimeUnit[unit]), data: BigInt64Array.from(counts) });
}

function intervals(unit: keyof typeof arrow.IntervalUnit, length: number, words: number[]) {
  return makeData({
    type: new arrow.Interval(arrow.IntervalUnit[unit]),
    length,
    data: Int32Array.from(words),
  });
}

test.each<[string, arrow.Data, unknown[]]>([
  [
    'a dictionary of views',
    encoded(['a', 'b'.repeat(20)], new arrow.Utf8View()),
    ['b'.repeat(20), null, 'a'],
  ],
  ['a dictionary with a null', encoded(['a', null], new arrow.Utf8()), [null, null, 'a']],
  [
    'a dictionary of fixed-size binaries',
    encoded([Buffer.from('ab'), Buffer.from('cd')], new arrow.FixedSizeBinary(2)),
    ['Y2Q=', null, 'YWI='],
  ],
  [
    'a dictionary of lists',
    encoded([['x'], ['y', null]], new arrow.List(item(new arrow.Utf8()))),
    [['y', null], null, ['x']],
  ],
  [
    'a dictionary of structs',
    encoded([{ a: 1 }, { a: null }], new arrow.Struct([item(new arrow.Int32(), 'a')])),
    [{ a: null }, null, { a: 1 }],
  ],
  [
    'intervals of months, days and nanoseconds',
    intervals('MONTH_DAY_NANO', 3, [14, 3, 5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
    ['1 year 2 months 3 days 00:00:00.000000005', '1 day', '00:00:00'],
  ],
  [
    'intervals of days and milliseconds',
    intervals('DAY_TIME', 2, [0, 90_000, -2, -500]),
    ['00:01:30', '-2 days -00:00:00.5'],
  ],
  ['intervals of months', intervals('YEAR_MONTH', 2, [14, -1]), ['1 year 2 months', '-1 month']],
])('several batches of %s load whole', async (_, data, values) => {
  const t = testLake();
  await t.load('t/a.arrows', stream(data, 3));
  expect(await t.column('SELECT v FROM t')).toEqual([...values, ...values, ...values]);
});

test('several batches of a type that cannot be stored reject the file, and leave a snapshot as it was', async () => {
  const t = testLake();
  await t.set('mode', 'snapshot');
  await t.load('t/a.csv', 'v\n1\n');
  const empty = makeData({ type: new arrow.Struct([]), length: 2, children: [] });
  expect(await t.rejection('t/b.arrows', stream(empty, 3))).toMatch(/empty structs/);
  expect(await t.data()).toEqual([{ v: 1 }]);
});

test('a stream too large to convert at once keeps its rows in order', async () => {
  const t = testLake();
  const batches = Array.from({ length: 5 }, (_, batch) => {
    const data = Float64Array.from({ length: 1_000_000 + batch }, () => batch);
    return new arrow.RecordBatch({ v: makeData({ type: new arrow.Float64(), data }) });
  });
  const content = arrow.tableToIPC(new arrow.Table([...batches, ...batches.slice(0, 1)]), 'stream');
  expect(await t.load('t/a.arrows', content)).toMatchObject({ rows: 6_000_010 });
  expect(await t.column('SELECT count(*) FROM t GROUP BY v ORDER BY v')).toEqual([
    2_000_000, 1_000_001, 1_000_002, 1_000_003, 1_000_004,
  ]);
});

test('streams that were joined end to end all load, unless their columns differ', async () => {
  const t = testLake();
  const [numbers, texts] = [
    stream(dataOf([1, 2], new arrow.Int32())),
    stream(dataOf(['a'], new arrow.Utf8())),
  ];
  expect(await t.load('t/a.arrows', Buffer.concat([numbers, numbers]))).toMatchObject({ rows: 4 });
  expect(await t.rejection('t/b.arrows', Buffer.concat([numbers, texts]))).toMatch(/changes its columns/);
});

test.each(['file', 'stream'] as const)('an Arrow %s with no batch gives its columns', async (format) => {
  const t = testLake();
  const type = new arrow.Dictionary(new arrow.List(item(new arrow.Utf8())), new arrow.Int8());
  await t.load('t/a.arrow', arrow.tableToIPC(new arrow.Table(new arrow.Schema([item(type, 'v')])), format));
  expect(await t.types()).toEqual({ v: 'array<string>' });
});

test('an LZ4 frame with checksums, as polars writes it, gives its content', () => {
  const frame = '04224d185440ae130000002201000100120207009000030000000000000065427e9600000000499a1c2a';
  expect(decodeLz4Frame(Buffer.from(frame, 'hex'))).toEqual(
    new Uint8Array(BigInt64Array.of(1n, 2n, 3n).buffer),
  );
});

test('a Parquet file that has fewer rows than it states is rejected, and its neighbour loads', async () => {
  const t = testLake();
  const sound = Buffer.from(parquet(dataOf([1, 2, 3], new arrow.Int32())));
  const short = Buffer.from(sound);
  // In the footer the count of 3 stands just before the list of one row group.
  short[short.lastIndexOf(Buffer.from('1606191c', 'hex')) + 1] = 10;
  expect(parquetMetadata(new Uint8Array(short).buffer).num_rows).toBe(5n);
  expect(await t.dropAll({ 't/a.parquet': sound, 't/b.parquet': short })).toMatchObject([
    { status: 'committed', rows: 3 },
    { status: 'rejected', error: expect.stringContaining('has 5 rows, but 3 were read') },
  ]);
});

describe.each([
  ['arrows', stream],
  ['parquet', parquet],
])('durations in .%s files', (extension, write) => {
  const nested = (child: arrow.Data) =>
    makeData({ type: new arrow.Struct([item(child.type, 'Took')]), length: child.length, children: [child] });

  test('have one spelling whatever their unit, which casts to an interval', async () => {
    const t = testLake();
    for (const [index, unit] of (['SECOND', 'MILLISECOND', 'MICROSECOND', 'NANOSECOND'] as const).entries())
      await t.load(`t/${unit}.${extension}`, write(durations(unit, 129_690n * 1000n ** BigInt(index))));
    expect(await t.rows('SELECT DISTINCT v, epoch(v::INTERVAL) AS s FROM t')).toEqual([
      { v: '36:01:30', s: 129_690 },
    ]);
  });

  test.each([
    ['BIGINT', 'v', (data: arrow.Data) => data],
    ['STRUCT<took: BIGINT>', 'v.took', nested],
  ])('go into a %s only in the unit of its first file', async (type, value, wrap) => {
    const t = testLake();
    const counts = [-(2n ** 63n), -1n, 0n, 1_500_000_000n, 2n ** 63n - 1n];
    await t.lake.sql(`CREATE TABLE t (v ${type})`);
    await t.load(`t/a.${extension}`, write(wrap(durations('NANOSECOND', ...counts.slice(0, 2)))));
    expect(await t.rejection(`t/b.${extension}`, write(wrap(durations('SECOND', 90n))))).toMatch(
      /in ns, but the file has them in s/,
    );
    await t.load(`t/c.${extension}`, write(wrap(durations('NANOSECOND', ...counts.slice(2)))));
    expect(await t.column(`SELECT ${value}::VARCHAR FROM t ORDER BY t.${value}`)).toEqual(counts.map(String));
  });

  test('are rejected beside numbers of an unknown unit that arrive with them', async () => {
    const files = { 't/a.csv': 'v\n90\n', [`t/b.${extension}`]: write(durations('MILLISECOND', 1500n)) };
    expect(await testLake().dropAll(files)).toMatchObject([
      { status: 'committed' },
      { status: 'rejected', error: expect.stringContaining('silt.ingest.durationUnit') },
    ]);
  });

  test('go beside numbers of an unknown unit only once it is stated', async () => {
    const t = testLake();
    await t.load('t/a.csv', 'v\n90000\n');
    const [seconds, milliseconds] = [write(durations('SECOND', 90n)), write(durations('MILLISECOND', 1500n))];
    expect(await t.rejection(`t/b.${extension}`, milliseconds)).toContain(
      "'silt.ingest.durationUnit' = 'v:ms'",
    );
    await t.set('durationUnit', 'v:ms');
    await t.rejection(`t/c.${extension}`, seconds);
    await t.load(`t/d.${extension}`, milliseconds);
    expect(await t.column('SELECT v FROM t ORDER BY v')).toEqual([1500, 90_000]);
  });
});
