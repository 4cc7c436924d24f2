import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { temporaryFolder } from '../support/lake.ts';
import { usePeer } from './peer.ts';
import { SAMPLES, valuesOf } from './samples.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();

const WRITERS = {
  'plain.arrow': 'feather.write_feather(data, path, compression="uncompressed")',
  'lz4.feather': 'feather.write_feather(data, path, compression="lz4")',
  'zstd.feather': 'feather.write_feather(data, path, compression="zstd")',
  'stream.arrow': 'with pa.ipc.new_stream(path, data.schema) as out: out.write_table(data)',
  'plain.parquet': 'pq.write_table(data, path)',
};

/** The bytes that `write` makes of a table whose column `v` is `array`. */
async function fileOf(array: string, write: string) {
  const path = join(temporaryFolder(), 'file');
  await peer(`v = ${array}\ndata = pa.table({"id": pa.array(range(len(v)), pa.int64()), "v": v})\n${write}`, {
    path,
  });
  return readFileSync(path);
}

async function loaded(name: string, content: Uint8Array) {
  const table = sharedTable(peer);
  await table.load(`t/${name}`, content);
  return { type: (await table.types()).v, values: (await table.ours()).map(({ v }) => v) };
}

describe.each(Object.entries(WRITERS))('%s from pyarrow', (name, write) => {
  test.each([
    ['[170, 255], pa.uint8()', 'short', ['170', '255']],
    ['[2**64 - 1, None], pa.uint64()', 'decimal(20,0)', ['18446744073709551615', null]],
    ['[-1, None], pa.timestamp("s")', 'timestamp_ntz', ['1969-12-31T23:59:59', null]],
    ['[1], pa.timestamp("s", "Asia/Tokyo")', 'timestamp', ['1970-01-01T00:00:01Z']],
    ['[1_000_001_000], pa.timestamp("ns")', 'timestamp_ntz', ['1970-01-01T00:00:01.000001']],
    ['[-500_000_000], pa.timestamp("ns", "UTC")', 'timestamp', ['1969-12-31T23:59:59.5Z']],
    ['[date(1969, 12, 31), None], pa.date64()', 'date', ['1969-12-31', null]],
    ['["b", None, "a", "b"], pa.dictionary(pa.int8(), pa.string())', 'string', ['b', null, 'a', 'b']],
    ['["é😀", ""], pa.large_string()', 'string', ['é😀', '']],
    ['[Decimal("-1.50")], pa.decimal128(10, 2)', 'decimal(10,2)', ['-1.50']],
    ['[], pa.int32()', 'integer', []],
  ])('loads pa.array(%s) as %s', async (array, type, values) => {
    expect(await loaded(name, await fileOf(`pa.array(${array})`, write))).toEqual({ type, values });
  });

  test('loads a column that is large enough to be compressed, in several batches', async () => {
    const table = sharedTable(peer);
    await table.load(`t/${name}`, await fileOf('pa.array([f"row {n % 7}" for n in range(200_000)])', write));
    expect(await table.column(`SELECT count(DISTINCT id) FROM t WHERE v = 'row ' || id % 7`)).toEqual([
      200_000,
    ]);
  });

  test.each(['None', '"UTC"'])('is rejected when nanoseconds in zone %s would be lost', async (zone) => {
    const content = await fileOf(`pa.array([1_000_000_001], pa.timestamp("ns", ${zone}))`, write);
    expect(await sharedTable(peer).rejection(`t/${name}`, content)).toMatch(/\bv\b/);
  });
});

test('INT96 timestamps load as the same instants, up to the year 9999', async () => {
  const content = await fileOf(
    'pa.array([datetime(9999, 12, 31, 23, 59, 59), datetime(1969, 12, 31, 23, 59, 59, 500_000)])',
    'pq.write_table(data, path, use_deprecated_int96_timestamps=True, store_schema=False)',
  );
  expect(await loaded('a.parquet', content)).toEqual({
    type: 'timestamp',
    values: ['9999-12-31T23:59:59Z', '1969-12-31T23:59:59.5Z'],
  });
});

describe.each([
  ['arrow', 'pa.ipc.open_stream(path).read_all()'],
  ['parquet', 'pq.read_table(path)'],
] as const)('pyarrow reads our %s output', (format, read) => {
  async function bothReadings(sql: string) {
    const { lake, exactRows, folder } = sharedTable(peer);
    const path = join(folder, 'result');
    await writeFile(path, (await lake.sqlAs(format, sql)).read());
    const theirs = await peer(`data = ${read}\n{"names": data.column_names, "rows": rows(data)}`, { path });
    return { theirs, ours: await exactRows(sql) };
  }

  test.each([
    ...Object.entries(SAMPLES).map(([type, texts]) => [type, valuesOf(type, texts)]),
    ['nested types', `VALUES (1, {list: [1, NULL], map: MAP {'a': 1.5}}), (2, NULL)`],
    ['a sum past 64 bits', 'SELECT 1, sum(9223372036854775807) FROM range(3)'],
    ['no rows', 'SELECT 1, 2 WHERE false'],
  ])('of %s', async (_, source) => {
    const { theirs, ours } = await bothReadings(`FROM (${source}) AS given(id, v) ORDER BY id`);
    expect(theirs).toEqual({ names: ['id', 'v'], rows: ours });
  });
});
