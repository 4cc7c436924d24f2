import { describe, expect, test } from 'vitest';
import { usePeer } from './peer.ts';
import { SAMPLES, valuesOf } from './samples.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();

/** We refuse to partition by binary. */
const PARTITION_SAMPLES = Object.entries(SAMPLES).filter(([type]) => type !== 'BINARY');

async function agreedThroughCheckpoint(table: ReturnType<typeof sharedTable>) {
  const rows = await table.agreed();
  await table.checkpoint();
  table.trimLog();
  expect(await table.agreed()).toEqual(rows);
  return rows.map(({ v }) => v);
}

async function tableOf(type: string, texts: string[], clause = '') {
  const table = sharedTable(peer);
  await table.lake.sql(
    `CREATE TABLE t (id INT, v ${type}) ${clause}; INSERT INTO t ${valuesOf(type, texts)}`,
  );
  return table;
}

describe('delta-rs reads the same rows, from the log and from a checkpoint,', () => {
  test.each(Object.entries(SAMPLES))('of a %s column', async (type, texts) => {
    expect(await agreedThroughCheckpoint(await tableOf(type, texts))).toHaveLength(texts.length + 1);
  });

  test.each(PARTITION_SAMPLES)('of a table partitioned by %s', async (type, texts) => {
    const table = await tableOf(type, texts, 'PARTITIONED BY (v)');
    const unpartitioned = await tableOf(type, texts);
    expect(await agreedThroughCheckpoint(table)).toEqual((await unpartitioned.ours()).map(({ v }) => v));
  });

  test('of NaN and the infinities', async () => {
    const table = await tableOf('DOUBLE', ['NaN', 'inf', '-inf']);
    expect(await agreedThroughCheckpoint(table)).toEqual(['NaN', 'Infinity', '-Infinity', null]);
  });

  test('of negative decimals and bytes that are not text', async () => {
    expect(await agreedThroughCheckpoint(await tableOf('DECIMAL(10,2)', ['-0.5']))).toEqual(['-0.50', null]);
    expect(await agreedThroughCheckpoint(await tableOf('BINARY', ['\\x00\\xFF']))).toEqual(['AP8=', null]);
  });

  test('of nested types, with nulls and empties at every depth', async () => {
    const table = sharedTable(peer);
    await table.lake.sql(`
      CREATE TABLE t (id INT, v STRUCT<items: ARRAY<STRUCT<n: BIGINT, day: DATE>>, tags: MAP<STRING, ARRAY<INT>>>);
      INSERT INTO t VALUES
        (1, {items: [{n: 1, day: DATE '2026-12-01'}, NULL], tags: MAP {'a': [1, NULL], 'b': NULL}}),
        (2, {items: [], tags: MAP {}}), (3, {items: NULL, tags: NULL}), (4, NULL)`);
    expect(await agreedThroughCheckpoint(table)).toEqual([
      { items: [{ n: '1', day: '2026-12-01' }, null], tags: { a: ['1', null], b: null } },
      { items: [], tags: {} },
      { items: null, tags: null },
      null,
    ]);
  });

  test.each([
    ['t/a.csv', 'id,v\n1,\n', null],
    ['t/a.jsonl', '{"id": 1, "v": null}', null],
    ['t/b.jsonl', '{"id": 1, "v": {"list": [], "none": null}}', { list: [], none: null }],
  ])('of a column to which %s gives no value', async (key, content, value) => {
    const table = sharedTable(peer);
    await table.load(key, content);
    expect(await agreedThroughCheckpoint(table)).toEqual([value]);
  });
});

test('delta-rs sees the declared types, and the feature that a zoneless timestamp needs', async () => {
  const { lake, path } = sharedTable(peer);
  await lake.sql('CREATE TABLE t (a TINYINT NOT NULL, b DECIMAL(10,2), c TIMESTAMP, d TIMESTAMP_NTZ)');
  const seen = await peer(
    `
    table = DeltaTable(path)
    [[[str(f.type), f.nullable] for f in pa.schema(table.schema().to_arrow())], table.protocol().reader_features]`,
    { path },
  );
  expect(seen).toEqual([
    [
      ['int8', false],
      ['decimal128(10, 2)', true],
      ['timestamp[us, tz=UTC]', true],
      ['timestamp[us]', true],
    ],
    ['timestampNtz'],
  ]);
});
