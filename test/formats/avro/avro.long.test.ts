import { expect, test } from 'vitest';
import { avroBlock, avroHeader, avroOf, avroRecord, sized, zigzag } from '../../support/containers.ts';
import { testLake } from '../../support/lake.ts';

const logical = (type: string, logicalType: string, more = {}) => ({ type, logicalType, ...more });
const hex = (digits: string) => Buffer.from(digits, 'hex');
const double = (value: number) => Buffer.from(Float64Array.of(value).buffer);
const oneRow = (schema: unknown, ...bytes: Buffer[]) =>
  Buffer.concat([avroHeader(schema), avroBlock(1, Buffer.concat(bytes))]);

/** A field's schema and bytes, and its column's type and text. */
const SCALARS: Record<string, [unknown, Buffer, string, string]> = {
  least: ['long', zigzag(-(2n ** 63n)), 'long', '-9223372036854775808'],
  most: [['null', 'long'], Buffer.concat([zigzag(1), zigzag(2n ** 63n - 1n)]), 'long', '9223372036854775807'],
  small: ['int', zigzag(-7), 'integer', '-7'],
  single: ['float', Buffer.from(Float32Array.of(0.1).buffer), 'float', '0.1'],
  sum: ['double', double(0.1 + 0.2), 'double', '0.30000000000000004'],
  huge: ['double', double(1.2345678901234567e20), 'double', '1.2345678901234567e+20'],
  no_number: ['double', double(Number.NaN), 'double', 'nan'],
  endless: ['double', double(-Infinity), 'double', '-inf'],
  raw: ['bytes', sized(hex('00ff5c')), 'binary', '\\x00\\xFF\\x5C'],
  suit: [{ type: 'enum', name: 'Suit', symbols: ['A', 'B'] }, zigzag(1), 'string', 'B'],
  debt: [logical('bytes', 'decimal', { precision: 9, scale: 3 }), sized(hex('fb')), 'decimal(9,3)', '-0.005'],
  wide: [
    logical('fixed', 'decimal', { name: 'Wide', size: 16, precision: 38, scale: 2 }),
    hex('4b3b4ca85a86c47a098a223fffffffff'),
    'decimal(38,2)',
    `${'9'.repeat(36)}.99`,
  ],
  wider: [logical('bytes', 'decimal', { precision: 77, scale: 1 }), sized(hex('0f')), 'string', '1.5'],
  big: [
    logical('bytes', 'big-decimal'),
    sized(Buffer.concat([sized(hex('0096')), zigzag(2)])),
    'string',
    '1.50',
  ],
  day: [logical('int', 'date'), zigzag(-1), 'date', '1969-12-31'],
  clock: [logical('int', 'time-millis'), zigzag(3_723_500), 'string', '01:02:03.5'],
  fine_clock: [logical('long', 'time-micros'), zigzag(10_000_000), 'string', '00:00:10'],
  ms: [logical('long', 'timestamp-millis'), zigzag(-1), 'timestamp', '1969-12-31 23:59:59.999+00'],
  us: [
    logical('long', 'timestamp-micros'),
    zigzag(253402300799999999n),
    'timestamp',
    '9999-12-31 23:59:59.999999+00',
  ],
  ns: [logical('long', 'timestamp-nanos'), zigzag(1000), 'timestamp', '1970-01-01 00:00:00.000001+00'],
  local_ms: [
    logical('long', 'local-timestamp-millis'),
    zigzag(1),
    'timestamp_ntz',
    '1970-01-01 00:00:00.001',
  ],
  local_us: [
    logical('long', 'local-timestamp-micros'),
    zigzag(1),
    'timestamp_ntz',
    '1970-01-01 00:00:00.000001',
  ],
  local_ns: [
    logical('long', 'local-timestamp-nanos'),
    zigzag(2000),
    'timestamp_ntz',
    '1970-01-01 00:00:00.000002',
  ],
  uuid: [
    logical('fixed', 'uuid', { name: 'Id', size: 16 }),
    hex('00112233445566778899aabbccddeeff'),
    'string',
    '00112233-4455-6677-8899-aabbccddeeff',
  ],
  span: [
    logical('fixed', 'duration', { name: 'Span', size: 12 }),
    Buffer.from(Uint32Array.of(14, 3, 1500).buffer),
    'string',
    '1 year 2 months 3 days 00:00:01.5',
  ],
  unknown: [logical('string', 'varchar'), sized('2026-12-01'), 'string', '2026-12-01'],
};

test('each primitive and logical type keeps its value', async () => {
  const t = testLake();
  const each = <T>(pick: (entry: (typeof SCALARS)[string]) => T) =>
    Object.fromEntries(Object.entries(SCALARS).map(([name, entry]) => [name, pick(entry)]));
  await t.load(
    't/a.avro',
    oneRow(avroRecord(each(([schema]) => schema)), ...Object.values(each(([, bytes]) => bytes))),
  );
  expect(await t.types()).toEqual(each(([, , type]) => type));
  expect(await t.rows("SELECT COLUMNS('^[a-z].*')::VARCHAR FROM t")).toEqual([each(([, , , text]) => text)]);
});

test('records, arrays, maps and unions nest, and a record inside itself is JSON', async () => {
  const t = testLake();
  const fields = {
    home: { ...avroRecord({ city: 'string', code: 'bytes' }, 'Place'), namespace: 'geo' },
    trips: { type: 'array', items: ['null', 'geo.Place'] },
    counts: { type: 'map', values: { type: 'array', items: 'int' } },
    either: ['null', 'string', 'int', 'geo.Place'],
    next: ['null', avroRecord({ n: 'int', next: ['null', 'Link'] }, 'Link')],
    nothing: 'null',
  };
  const place = { city: 'Oslo', code: Buffer.from('a') };
  const full = {
    home: place,
    trips: [place, null],
    counts: { 'a"b': [1] },
    either: 7,
    next: { n: 1, next: { n: 2, next: null } },
    nothing: null,
  };
  await t.load(
    't/a.avro',
    avroOf(fields, [full, { ...full, trips: [], counts: {}, either: 'x', next: null }]),
  );
  expect(
    await t.rows(
      'SELECT decode(trips[1].code) AS code, len(trips) AS trips, counts, either.int, either.string, next, nothing FROM t',
    ),
  ).toEqual([
    {
      code: 'a',
      trips: 2,
      counts: { 'a"b': [1] },
      int: 7,
      string: null,
      next: { n: 1, next: '{"n":2}' },
      nothing: null,
    },
    { code: null, trips: 0, counts: {}, int: null, string: 'x', next: null, nothing: null },
  ]);
});

test('names and defaults that only Java allows load, and so does any key of a map', async () => {
  const t = testLake();
  const fields = [{ name: 'my-map', type: { type: 'map', values: 'int' }, default: null }];
  await t.load(
    't/a.avro',
    oneRow({ type: 'record', name: 'a-b', fields }, zigzag(1), sized('__proto__'), zigzag(5), zigzag(0)),
  );
  expect(await t.column("SELECT map_keys(COLUMNS('^my')) FROM t")).toEqual([['__proto__']]);
});

test.each(['null', 'deflate', 'snappy', 'zstandard'])(
  'the codec %s is read, past a block with no records',
  async (codec) => {
    const t = testLake();
    const blocks = [
      avroBlock(1, zigzag(1), codec),
      avroBlock(0, Buffer.alloc(0)),
      avroBlock(2, Buffer.of(4, 6), codec),
    ];
    await t.load('t/a.avro', Buffer.concat([avroHeader('long', codec), ...blocks]));
    expect(await t.column('SELECT value FROM t')).toEqual([1, 2, 3]);
  },
);

test('a file that gains blocks adds only their rows', async () => {
  const t = testLake();
  await t.load('t/a.avro', avroOf({ id: 'int' }, [{ id: 1 }]));
  await t.load('t/a.avro', avroOf({ id: 'int' }, [{ id: 1 }, { id: 2 }]));
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2]);
});

test('a file that is cut off anywhere but between blocks is rejected', async () => {
  const t = testLake();
  const [first, whole] = [1, 2].map((count) =>
    avroOf({ v: 'string' }, [{ v: 'a' }, { v: 'b' }].slice(0, count)),
  );
  for (const size of [3, 20, first!.length - 1, first!.length + 1, first!.length + 3, whole!.length - 1])
    expect(await t.rejection(`t/${size}.avro`, whole!.subarray(0, size))).toMatch(/cut off|no Avro/);
});

const nestedArrays = (depth: number): unknown =>
  depth === 0 ? 'int' : { type: 'array', items: nestedArrays(depth - 1) };
const blocks = (schema: unknown, codec: string, ...all: Buffer[]) =>
  Buffer.concat([avroHeader(schema, codec), ...all]);

test.each([
  ['an unknown codec', avroHeader('int', 'xz'), /codec .xz/],
  ['fewer records than it says', blocks('int', 'null', avroBlock(2, zigzag(1))), /longer than its block/],
  [
    'more records than it says',
    blocks('int', 'null', avroBlock(1, Buffer.of(2, 4))),
    /more than its records/,
  ],
  ['an array of absurd length', oneRow({ type: 'array', items: 'int' }, zigzag(2 ** 31)), /array is longer/],
  [
    'endless records of no bytes',
    blocks(
      avroRecord({ v: { type: 'fixed', name: 'F', size: 0 } }),
      'null',
      avroBlock(2 ** 40, Buffer.alloc(0)),
    ),
    /limit/,
  ],
  [
    'a block that unpacks too far',
    blocks('int', 'deflate', avroBlock(2e7, Buffer.alloc(2e7), 'deflate')),
    /200 times/,
  ],
  ['too deep a schema', avroHeader(nestedArrays(40)), /depth of nesting/],
  ['a string that is no UTF-8', oneRow('string', sized(hex('e5'))), /UTF-8/],
  ['a time past the year 9999', oneRow(logical('long', 'timestamp-millis'), zigzag(2n ** 63n - 1n)), /row 1/],
  ['digits below a microsecond', oneRow(logical('long', 'timestamp-nanos'), zigzag(1)), /row 1/],
])('a file with %s is rejected', async (_, bytes, message) => {
  const t = testLake({ limits: { fileBytes: 25_000_000 } });
  expect(await t.rejection('t/a.avro', bytes)).toMatch(message);
});
