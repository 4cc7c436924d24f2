import { appendFileSync, mkdirSync, renameSync, rmSync, utimesSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { memoryStore } from '../../support/faults.ts';
import { testLake, writeFiles } from '../../support/lake.ts';

const CSV = 'id,n\n1,5\n';

/** A lake whose waits take no time. */
function quickLake(setup: Parameters<typeof testLake>[0] = {}) {
  const clock = { aheadMs: 0 };
  const now = () => Date.now() + clock.aheadMs;
  const sleep = (durationMs: number) => systemRuntime.sleep(Math.min(durationMs, 5));
  const t = testLake({ runtime: { ...systemRuntime, now, sleep }, ...setup });
  const path = (file: string) => join(t.folder, 'landing', file);
  return {
    ...t,
    clock,
    path,
    sweep: async () => expect((await t.lake.files.sweep()).failures).toEqual([]),
    remove: (...files: string[]) => t.stores.landing.delete(files),
    mv(from: string, to: string) {
      mkdirSync(dirname(path(to)), { recursive: true });
      renameSync(path(from), path(to));
    },
    days: () => t.column('SELECT day FROM t ORDER BY day'),
    ids: () => t.column('SELECT id FROM t ORDER BY id'),
    rejected: async () => (await t.lake.files.loads({ status: 'rejected' })).rows.map(({ file }) => file),
  };
}

describe('an equal file under another key=value folder', () => {
  test.each([0, 3_600_000])('loads though the first was deleted %i ms before', async (aheadMs) => {
    const t = quickLake();
    await t.load('t/day=1/a.csv', CSV);
    await t.remove('t/day=1/a.csv');
    t.clock.aheadMs = aheadMs;
    const { notes } = await t.load('t/day=2/a.csv', CSV);
    expect([await t.days(), notes]).toEqual([[1, 2], [expect.stringContaining('t/day=1/a.csv')]]);
  });

  test('loads in a bucket whose first is long gone', async () => {
    const t = quickLake({ store: memoryStore() });
    await t.load('t/day=1/a.csv', CSV);
    await t.remove('t/day=1/a.csv');
    t.clock.aheadMs = 3_600_000;
    await t.load('t/day=2/a.csv', `${CSV}2,6\n`);
    expect(await t.days()).toEqual([1, 2, 2]);
  });

  test('keeps its rows when the first is archived, and then deleted', async () => {
    const t = quickLake();
    await t.load('t/day=1/a.csv', CSV);
    t.mv('t/day=1/a.csv', 't/done/a.csv');
    await t.sweep();
    await t.load('t/day=2/a.csv', CSV);
    await t.remove('t/done/a.csv');
    await t.sweep();
    expect(await t.days()).toEqual([1, 2]);
  });

  test('is not new where it is the first, renamed', async () => {
    const t = quickLake();
    await t.load('t/day=1/a.csv', CSV);
    t.mv('t/day=1/a.csv', 't/day=2/a.csv');
    await t.sweep();
    expect(await t.days()).toEqual([1]);
  });
});

test('equal files that are deleted together both keep their rows', async () => {
  const t = quickLake();
  await t.load('t/a.csv', CSV);
  await t.load('t/b.csv', CSV);
  const seen = (await t.stores.landing.head('t/b.csv'))!;
  await t.remove('t/a.csv', 't/b.csv');
  await t.lake.files.land([seen]);
  expect(await t.ids()).toEqual([1, 1]);
});

test('under a key, an export that starts with all of a long deleted one loads', async () => {
  const t = quickLake();
  await t.set('key', 'id');
  await t.load('t/monday.csv', CSV);
  // Made first, so that it cannot be given the inode of the deleted file.
  writeFiles(t.folder, { 'landing/t/tuesday.tmp': `${CSV}2,6\n` });
  await t.remove('t/monday.csv');
  await t.lake.sql('UPDATE t SET n = 0');
  t.clock.aheadMs = 3_600_000;
  t.mv('t/tuesday.tmp', 't/tuesday.csv');
  await t.sweep();
  expect([await t.column('SELECT n FROM t ORDER BY id'), await t.rejected()]).toEqual([[5, 6], []]);
});

test('an unloaded file stays out when it is compressed slowly', async () => {
  const t = quickLake();
  await t.load('t/a.csv', CSV);
  await t.lake.files.unload('t', 'a.csv');
  await t.drop('t/a.csv.gz', gzipSync(CSV));
  await t.remove('t/a.csv');
  await t.sweep();
  expect(await t.ids()).toEqual([]);
});

test('a copy keeps its rows when its original is unloaded afterwards, and deleted', async () => {
  const t = quickLake();
  await t.load('t/a.csv', CSV);
  await t.load('t/b.csv', CSV);
  await t.lake.files.unload('t', 'a.csv');
  await t.remove('t/a.csv');
  await t.sweep();
  expect(await t.ids()).toEqual([1]);
});

test('a file that is moved while its header is cut ends with the columns of the whole', async () => {
  const t = quickLake();
  t.clock.aheadMs = 60_000;
  writeFiles(t.folder, { 'landing/t/a.csv': 'i' });
  await t.sweep();
  t.mv('t/a.csv', 't/done/a.csv');
  await t.sweep();
  appendFileSync(t.path('t/done/a.csv'), CSV.slice(1));
  await t.sweep();
  expect(await t.data()).toEqual([{ id: 1, n: 5 }]);
});

describe('a file that is moved and has grown', () => {
  test.each(['t/app.jsonl.1', 't/app.jsonl-20261231'])('is read in its format as %s', async (name) => {
    const t = quickLake();
    await t.load('t/app.jsonl', '{"id":1}\n');
    appendFileSync(t.path('t/app.jsonl'), '{"id":2}\n');
    t.mv('t/app.jsonl', name);
    await t.sweep();
    appendFileSync(t.path(name), '{"id":3}\n');
    await t.sweep();
    expect([await t.ids(), await t.rejected()]).toEqual([[1, 2, 3], []]);
  });

  test('keeps the key=value columns that its new path lacks', async () => {
    const t = quickLake();
    await t.load('t/day=1/a.csv', CSV);
    t.mv('t/day=1/a.csv', 't/done/a.csv');
    appendFileSync(t.path('t/done/a.csv'), '2,6\n');
    await t.sweep();
    expect(await t.days()).toEqual([1, 1]);
  });
});

describe('a rejected file', () => {
  const BAD = 'id,n\n2,none\n';

  test.each([
    ['folder', () => undefined],
    ['bucket', () => memoryStore()],
  ])('that is compressed in a %s loads once at a retry', async (_, storeOf) => {
    const t = quickLake({ store: storeOf() });
    await t.load('t/a.csv', CSV);
    await t.rejection('t/b.csv', BAD);
    await t.rejection('t/b.csv.gz', gzipSync(BAD));
    await t.remove('t/b.csv');
    await t.set('nullValues', 'none');
    await t.lake.files.retry();
    expect([await t.ids(), await t.rejected()]).toEqual([[1, 2], []]);
  });

  test('that is moved is rejected under its new path only', async () => {
    const t = quickLake();
    await t.load('t/a.csv', CSV);
    await t.rejection('t/b.csv', BAD);
    t.mv('t/b.csv', 't/done/c.csv');
    await t.sweep();
    expect(await t.rejected()).toEqual(['t/done/c.csv']);
  });

  test('that is deleted stays rejected beside another file of its name', async () => {
    const t = quickLake();
    await t.load('t/a.csv', CSV);
    await t.rejection('t/b.csv', BAD);
    rmSync(t.path('t/b.csv'));
    await t.load('t/next/b.csv', 'id,n\n3,7\n');
    await t.sweep();
    expect(await t.rejected()).toEqual(['t/b.csv']);
  });
});

test('a re-export that waits for oldParts still waits when its files are touched', async () => {
  const t = quickLake();
  await t.set('marker', '_SUCCESS');
  await t.dropAll({ 't/x/part-a.csv': CSV, 't/x/_SUCCESS': '' });
  await t.dropAll({ 't/x/part-b.csv': CSV, 't/x/_SUCCESS': '' });
  const later = new Date(Date.now() + 2000);
  utimesSync(t.path('t/x/part-a.csv'), later, later);
  writeFiles(t.folder, { 'landing/t/x/part-b.csv': CSV });
  expect(await t.drop('t/x/_SUCCESS', '')).toMatchObject({ status: 'rejected', code: 'changed_file' });
  await t.set('oldParts', 'drop');
  await t.lake.files.retry();
  expect(await t.column('SELECT _source_file FROM t')).toEqual(['t/x/part-b.csv']);
});
