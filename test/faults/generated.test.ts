// The parsers that we wrote answer any input with a result or a named error.
import { tmpdir } from 'node:os';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Engine } from '../../lib/engine/engine.ts';
import { DeltaLog } from '../../lib/log/delta-log.ts';
import type { Snapshot } from '../../lib/log/snapshot.ts';
import { VectorFile } from '../../lib/protocol/deletion-vectors.ts';
import { commitName } from '../../lib/protocol/log-files.ts';
import { field, type PrimitiveType, struct } from '../../lib/protocol/schema/schema.ts';
import { tokenize } from '../../lib/query/parse/tokens.ts';
import { parseStatement } from '../../lib/sql/parse/statement.ts';
import { bitmapClass, maskOf } from '../../lib/table/scan/row-masks.ts';
import { partitionValue } from '../../lib/values/partition-values.ts';
import { translateSpark } from '../../lib/values/spark-expression.ts';
import { literal } from '../../lib/base/quote.ts';
import { memoryStore } from '../support/faults.ts';
import { INLINE_VECTOR } from '../support/foreign.ts';
import { testLake } from '../support/lake.ts';
import { mutated, ODD_TOKENS, runs, STATEMENTS, succeeds } from './generated.ts';

function testEngine() {
  const engine = new Engine({
    runtime: systemRuntime,
    limits: DEFAULT_LIMITS,
    scratchFolder: tmpdir(),
    tablesFolder: undefined,
  });
  onTestFinished(() => engine.close());
  return engine;
}

/** Inputs that are all refused, or all taken, would prove little. */
async function assertNamed<T>(input: fc.Arbitrary<T>, count: number, work: (value: T) => unknown) {
  const outcomes = new Set<boolean>();
  await fc.assert(
    fc.asyncProperty(input, async (value) => void outcomes.add(await succeeds(() => work(value)))),
    runs(count),
  );
  expect(outcomes.size).toBe(2);
}

test('statements are parsed or refused', async () => {
  const samples = await testEngine().withSession(undefined, async (session) => {
    const tokens = [];
    for (const words of [...STATEMENTS, ODD_TOKENS.slice(0, -4)])
      tokens.push(await tokenize(session, words.join(' ').replace(/ ;.*/, '')));
    return tokens;
  });
  await assertNamed(mutated(samples), 3000, parseStatement);
});

test('statements are run or refused, and leave sound tables', async () => {
  const { lake } = testLake({ store: memoryStore() });
  const part = fc.constantFrom(...STATEMENTS.flat(), ...ODD_TOKENS);
  await lake.sql("CREATE TABLE t AS SELECT 1 AS id, 'a' AS v");
  await assertNamed(mutated(STATEMENTS, part), 60, (words) => lake.sql(words.join(' ')));
  expect((await lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
});

test('Spark expressions become SQL that parses, or are refused', async () => {
  const schema = struct([
    field('n', 'integer'),
    field('v', 'string'),
    field('ts', 'timestamp'),
    field('s', struct([field('f', 'double')])),
  ]);
  const samples = [
    'n > 1 AND NOT n == 2 OR n <=> NULL',
    "v NOT RLIKE '^[a-z]+$' AND v LIKE 'a%' AND upper ( trim ( v ) ) || \"x\" IS NOT NULL",
    'CASE WHEN n BETWEEN - 1 AND 2L THEN 1.5BD ELSE CAST ( n AS DECIMAL ( 10 , 2 ) ) END',
    "coalesce ( s . `f` , 1e3 / n % 2 ) IN ( 1 , round ( 2.5 , 0 ) ) AND date_format ( ts , 'yyyy' ) = substring ( v , 1 , 4 )",
    "date_trunc ( 'day' , ts ) IS DISTINCT FROM DATE '2026-01-01' OR year ( current_date ) > length ( v )",
  ].map((text) => text.split(' '));
  const words = mutated(samples, fc.constantFrom(...samples.flat(), ...ODD_TOKENS, '\\', '`'));
  const translated = new Set<string>();
  await assertNamed(
    fc.oneof(
      words.map((parts) => parts.join(' ')),
      fc.string({ unit: 'binary' }),
    ),
    3000,
    (text) => translated.add(translateSpark(text, schema)),
  );
  const unparsed = await testEngine().withSession(undefined, (session) =>
    session.rows(
      `SELECT sql FROM unnest(${literal([...translated])}) AS all_of(sql) WHERE (json_serialize_sql('SELECT ' || sql) ->> 'error') = 'true'`,
    ),
  );
  expect(unparsed).toEqual([]);
});

test('deletion vectors hide as many rows as they say, or are refused', async () => {
  const Bitmap = await bitmapClass();
  const store = memoryStore();
  const snapshot = { name: 't', store, neighbours: async () => [] } as unknown as Snapshot;
  const dense = Array.from({ length: 5000 }, (_, row) => row * 2);
  const samples = [[1, 5, 70_000], [...Array(300).keys()], dense].map((rows) => {
    const bitmap = new Bitmap(rows);
    bitmap.runOptimize();
    return { bytes: [...bitmap.serialize(true)], cardinality: rows.length };
  });
  // With a checksum that fits, the bitmap's own reader is reached.
  const stored = fc.constantFrom(...samples).chain(({ bytes, cardinality }) =>
    fc.array(fc.tuple(fc.nat(24), fc.nat(255)), { maxLength: 2 }).map((edits) => {
      const file = new VectorFile('00000000-0000-4000-8000-000000000000', crc32);
      return {
        file,
        vector: file.add(
          Uint8Array.from(edits.reduce((old, [at, byte]) => old.toSpliced(at, 1, byte), bytes)),
          cardinality,
        ),
      };
    }),
  );
  const inline = mutated([INLINE_VECTOR.pathOrInlineDv.split('')]).map((text) => ({
    file: undefined,
    vector: { ...INLINE_VECTOR, offset: null, pathOrInlineDv: text.join('') },
  }));
  const misdescribed = fc.record(
    { storageType: fc.constantFrom('u', 'i', 'p', 'x'), offset: fc.integer(), sizeInBytes: fc.integer() },
    { requiredKeys: [] },
  );
  await assertNamed(
    fc.tuple(fc.oneof(stored, inline), fc.option(misdescribed, { freq: 2 })),
    500,
    async ([{ file, vector }, wrong]) => {
      if (file) await store.put(file.key, file.bytes());
      const mask = await maskOf(snapshot, { ...vector, ...wrong, url: 'elsewhere' });
      let hidden = 0;
      for (let at = 0; at < mask.length; at++)
        for (let byte = mask[at]!; byte > 0; byte >>= 1) hidden += byte & 1;
      expect(hidden).toBe(vector.cardinality);
    },
  );
});

test('a partition value is read as it is written, or refused', async () => {
  const samples: [PrimitiveType, string][] = [
    ['long', '-120'],
    ['byte', '12'],
    ['decimal(5,2)', '1.50'],
    ['double', '1.5E10'],
    ['boolean', 'true'],
    ['date', '2026-01-31'],
    ['timestamp', '2026-01-31T01:02:03.000004Z'],
    ['timestamp_ntz', '2026-01-31 01:02:03'],
    ['binary', 'aé'],
  ];
  const input = fc
    .constantFrom(...samples)
    .chain(([type, text]) =>
      fc.tuple(
        fc.constant(type),
        mutated([text.split('')], fc.constantFrom(...'0159.-eE+ :TZ_x\\'.split(''))),
      ),
    );
  await testEngine().withSession(undefined, (session) =>
    assertNamed(input, 200, async ([type, parts]) => {
      const text = parts.join('');
      const { value } = await session.row<{ value: string | null }>(
        `SELECT (${partitionValue(field('p', type))})::VARCHAR AS value FROM (SELECT MAP {'p': ${literal(text)}} AS partitionValues)`,
      );
      if (value !== null && /^(long|byte|decimal)/.test(type))
        expect(Number(value) + 0).toBe(Number(text) + 0);
    }),
  );
});

test('a partition value is never rounded', async () => {
  await testEngine().withSession(undefined, async (session) => {
    const read = (type: PrimitiveType, text: string) =>
      session.row(
        `SELECT (${partitionValue(field('p', type))})::VARCHAR AS p FROM (SELECT MAP {'p': ${literal(text)}} AS partitionValues)`,
      );
    await expect(read('long', '1.7')).rejects.toThrow('a partition value');
    await expect(read('decimal(5,2)', '1.505')).rejects.toThrow('a partition value');
    expect([await read('decimal(9,8)', '1E-7'), await read('long', '07'), await read('long', '')]).toEqual([
      { p: '0.00000010' },
      { p: '7' },
      { p: null },
    ]);
  });
});

/** Every way to put `odd` in place of one value of `tree`. A schema is JSON inside a string. */
function replacements(tree: any, odd: unknown): unknown[] {
  if (typeof tree === 'string' && tree.startsWith('{'))
    return [odd, ...replacements(JSON.parse(tree), odd).map((inner) => JSON.stringify(inner))];
  if (typeof tree !== 'object' || tree === null) return [odd];
  return [
    odd,
    ...Object.keys(tree).flatMap((key) =>
      replacements(tree[key], odd).map((value) => Object.assign(structuredClone(tree), { [key]: value })),
    ),
  ];
}

test('log lines give a table or a named error', async () => {
  const store = memoryStore();
  const { lake } = testLake({ store });
  await lake.sql(
    "CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES ('delta.enableDeletionVectors' = 'true') AS SELECT 1 AS p, {'a': [1], 'm': MAP {1: 1.5}} AS s",
  );
  await lake.table('t').append([{ p: 2 }], { txn: { appId: 'a', version: 1 } });
  const key = (version: number) => `tables/main/t/_delta_log/${commitName(version)}`;
  const lines = (await Promise.all([0, 1].map((version) => store.get(key(version))))).flatMap((entry) =>
    String(entry!.bytes).trim().split('\n'),
  );
  const odds = [null, undefined, 7, -1, 1e300, '', 'x', true, [], [null], {}, { type: 'array' }];
  const reshaped = fc.noBias(
    fc.constantFrom(
      ...lines.flatMap((line) =>
        odds.flatMap((odd) =>
          replacements(JSON.parse(line), odd).map((action) => JSON.stringify(action) ?? ''),
        ),
      ),
    ),
  );
  const garbled = mutated(lines.map((line) => line.split(''))).map((text) => text.join(''));
  const entryOf = (line: string) =>
    Buffer.from(
      `${line}\n${'{"commitInfo":{}}\n'.repeat(Number(!line.includes('commitInfo')))}${'{}\n'.repeat(3)}`,
    );
  await assertNamed(fc.oneof(reshaped, garbled), 300, async (line) => {
    const alone = memoryStore();
    await alone.put(`_delta_log/${commitName(0)}`, Buffer.from(lines.join('\n')));
    await alone.put(`_delta_log/${commitName(1)}`, entryOf(line));
    return new DeltaLog('t', alone, systemRuntime, async () => []).latest();
  });
  await assertNamed(reshaped, 12, async (line) => {
    await store.put(key(2), entryOf(line));
    for (const sql of ['DESCRIBE HISTORY t', 'DESCRIBE DETAIL t', "FROM table_changes('t', 0)"])
      await succeeds(() => lake.sql(sql));
    await lake.sql('FROM t WHERE p > 0');
  });
});
