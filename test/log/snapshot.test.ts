import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { testLake } from '../support/lake.ts';

const entry = (version: number, suffix = 'json') => `${String(version).padStart(20, '0')}.${suffix}`;
const upTo = (count: number) => [...Array(count).keys()];

/** Versions 0 to 5, each adding its own number, with a checkpoint at 4. */
async function checkpointed() {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t TBLPROPERTIES ('delta.checkpointInterval' = 4) AS SELECT 0 AS id");
  for (const id of [1, 2, 3, 4, 5])
    await t.lake.table('t').append([{ id }], { txn: { appId: 'feed', version: id } });
  await t.lake.close();
  return { ...testLake({ folder: t.folder }), log: (name: string) => join(t.logFolder('t'), name) };
}

test('a checkpoint holds all that the entries before it did', async () => {
  const { lake, log, column } = await checkpointed();
  expect(JSON.parse(readFileSync(log('_last_checkpoint'), 'utf8'))).toMatchObject({ version: 4, size: 8 });
  for (const version of upTo(6)) rmSync(log(entry(version)));
  expect(await column('SELECT id FROM t')).toEqual(upTo(5));
  expect(await lake.table('t').append([{ id: 9 }], { txn: { appId: 'feed', version: 4 } })).toEqual({
    version: 4,
    rows: 0,
  });
  await expect(lake.sql('FROM t VERSION AS OF 2')).rejects.toThrow(/can no longer be read/);
});

test.each([
  ['unreadable', '{"vers'],
  ['ahead of the log', '{"version":90}'],
  ['naming a checkpoint that is not there', '{"version":5}'],
  ['stale', '{"version":0}'],
])('the latest version loads when _last_checkpoint is %s', async (_, hint) => {
  const { log, column } = await checkpointed();
  writeFileSync(log('_last_checkpoint'), hint);
  expect(await column('SELECT id FROM t')).toEqual(upTo(6));
});

test('a multi-part checkpoint that lacks a part is passed over', async () => {
  const { log, column } = await checkpointed();
  writeFileSync(log(entry(5, 'checkpoint.0000000001.0000000002.parquet')), 'half');
  expect(await column('SELECT id FROM t')).toEqual(upTo(6));
});

test('files that were removed stay so through a checkpoint', async () => {
  const t = await checkpointed();
  await t.lake.sql(
    'INSERT OVERWRITE t VALUES (6); INSERT INTO t VALUES (7); INSERT INTO t VALUES (8); INSERT INTO t VALUES (9)',
  );
  await t.lake.close();
  expect(t.logNames()).toContain(entry(8, 'checkpoint.parquet'));
  expect(await testLake({ folder: t.folder }).column('SELECT id FROM t')).toEqual([6, 7, 8, 9]);
});

test.each([
  [
    'a missing entry',
    (log: (name: string) => string) => cpSync(log(entry(5)), log(entry(7))),
    /0006.json is missing/,
  ],
  [
    'an empty entry',
    (log: (name: string) => string) => writeFileSync(log(entry(5)), ''),
    /0005.json cannot be read/,
  ],
  [
    'a cut-off entry',
    (log: (name: string) => string) =>
      writeFileSync(log(entry(5)), readFileSync(log(entry(5))).subarray(0, -20)),
    /0005.json cannot be read/,
  ],
  [
    'a cut-off checkpoint',
    (log: (name: string) => string) => writeFileSync(log(entry(4, 'checkpoint.parquet')), 'PAR1'),
    /checkpoint.parquet cannot be read/,
  ],
])('%s is named by reads, writes and check', async (_, damage, message) => {
  const { lake, log } = await checkpointed();
  damage(log);
  await expect(lake.sql('FROM t')).rejects.toMatchObject({
    code: 'damaged_table',
    message: expect.stringMatching(message),
  });
  await expect(lake.table('t').append([{ id: 1 }])).rejects.toMatchObject({ code: 'damaged_table' });
  expect((await lake.check('t'))[0]?.faults.join()).toMatch(message);
});

test('a warm lake notices that a table was wiped and made again', async () => {
  const [warm, other] = [testLake(), testLake()];
  await warm.lake.table('t').append([{ id: 1 }]);
  await warm.rows('FROM t');
  await other.lake.table('t').append([{ name: 'new' }]);
  rmSync(join(warm.folder, 'tables'), { recursive: true });
  cpSync(join(other.folder, 'tables'), join(warm.folder, 'tables'), { recursive: true });
  expect(await warm.rows('FROM t')).toEqual([{ name: 'new' }]);
});

test('time travel follows the history, even when the clock steps back', async () => {
  let nowMs = 0;
  const { lake, column } = testLake({ runtime: { ...systemRuntime, now: () => nowMs } });
  for (const [id, hour] of ['10', '11', '09'].entries()) {
    nowMs = Date.parse(`2026-01-01T${hour}:00Z`);
    await lake.table('t').append([{ id }]);
  }
  const at = (time: string) => column(`SELECT id FROM t TIMESTAMP AS OF '${time}'`);
  expect(await column('DESCRIBE HISTORY t')).toEqual([2, 1, 0]);
  expect([
    await at('2026-01-01 10:59:59.999'),
    await at('2026-01-01T12:00:00+01:00'),
    await at('2026-01-02'),
  ]).toEqual([[0], [0, 1], [0, 1, 2]]);
  await expect(at('2026-01-01 09:59')).rejects.toThrow(/history starts at 2026-01-01T10:00:00/);
});

test.each([
  [
    'read',
    { minReaderVersion: 3, minWriterVersion: 7, readerFeatures: ['teleport'], writerFeatures: ['teleport'] },
    'FROM t',
  ],
  [
    'write',
    { minReaderVersion: 1, minWriterVersion: 7, writerFeatures: ['teleport'] },
    'INSERT INTO t VALUES (1)',
  ],
])('an unknown feature refuses a %s by name', async (verb, protocol, sql) => {
  const { lake, log } = await checkpointed();
  writeFileSync(log(entry(6)), JSON.stringify({ protocol }));
  await expect(lake.sql(sql)).rejects.toThrow(new RegExp(`cannot ${verb} .* teleport`));
});
