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

describe.each([
  ['folder', () => undefined],
  ['bucket', () => memoryStore()],
])('in a %s, a file that was removed', (_, storeOf) => {
  const removed = async (statement: string) => {
    const t = quickLake({ store: storeOf() });
    await t.load('t/first.csv', 'id,n\n9,9\n');
    await t.load('t/a.csv', CSV);
    await t.lake.sql(statement);
    return t;
  };
  const [RESTORE, DROP] = ['RESTORE TABLE t TO VERSION AS OF 0', 'DROP TABLE t'];

  test.each([
    [RESTORE, [9]],
    [DROP, []],
  ])('by %s stays out when it is moved slowly', async (statement, ids) => {
    const t = await removed(statement);
    await t.drop('t/done/a.csv', CSV);
    await t.remove('t/a.csv');
    await t.sweep();
    await t.sweep();
    expect(await t.ids()).toEqual(ids);
  });

  test.each([RESTORE, DROP])('by %s makes no commit when it is compressed slowly', async (statement) => {
    const t = await removed(statement);
    expect(await t.drop('t/a.csv.gz', gzipSync(CSV))).toMatchObject({ status: 'pending' });
    await t.sweep();
    await t.remove('t/a.csv');
    await t.sweep();
    t.clock.aheadMs = 3_600_000;
    await t.sweep();
    expect(await t.stores.tables.head(`main/t/_delta_log/${'3'.padStart(20, '0')}.json`)).toBeUndefined();
    expect(await t.stores.tables.head(`main/t/_delta_log/${'2'.padStart(20, '0')}.json`)).toBeDefined();
  });

  test('has its archive loaded as a copy where it stays itself', async () => {
    const t = await removed(RESTORE);
    await t.drop('t/a.csv.gz', gzipSync(CSV));
    t.clock.aheadMs = 3_600_000;
    await t.sweep();
    expect(await t.ids()).toEqual([1, 9]);
  });
});

describe('a file that was loaded before its first row was whole', () => {
  const WHOLE = 'id,name\n12,ann\n';
  const cutAt = async (bytes: number) => {
    const t = quickLake();
    t.clock.aheadMs = 60_000;
    writeFiles(t.folder, { 'landing/t/a.csv': WHOLE.slice(0, bytes) });
    await t.sweep();
    return t;
  };

  describe.each([1, 5, 8, 12])('after %i bytes', (bytes) => {
    test.each(['renamed', 'compressed'])('ends as the whole file when it grows and is %s', async (how) => {
      const t = await cutAt(bytes);
      appendFileSync(t.path('t/a.csv'), WHOLE.slice(bytes));
      if (how === 'renamed') t.mv('t/a.csv', 't/done/b.csv');
      else {
        writeFiles(t.folder, { 'landing/t/a.csv.gz': gzipSync(WHOLE) });
        rmSync(t.path('t/a.csv'));
      }
      await t.sweep();
      await t.load('t/c.csv', 'id,name\n3,bo\n');
      expect((await t.data()).toSorted((a, b) => a.id - b.id)).toEqual([
        { id: 3, name: 'bo' },
        { id: 12, name: 'ann' },
      ]);
    });
  });

  test('keeps its row when it is deleted, and another file starts the same', async () => {
    const t = await cutAt(12);
    rmSync(t.path('t/a.csv'));
    await t.load('t/b.csv', WHOLE);
    expect(await t.column('SELECT name FROM t ORDER BY 1')).toEqual(['a', 'ann']);
  });
});

describe('in a table without _source_file, a copy that was a move', () => {
  const plainLake = async (columns = '') => {
    const t = quickLake();
    await t.lake.sql(`CREATE TABLE t (id INT, n INT${columns})`);
    return t;
  };

  test.each(['', ', serial BIGINT GENERATED ALWAYS AS IDENTITY'])(
    'gives back its rows after they were compacted%s',
    async (columns) => {
      const t = await plainLake(columns);
      await t.load('t/a.csv', `${CSV}1,5\n2,\n`);
      await t.load('t/other.csv', 'id,n\n3,5\n1,5\n');
      await t.load('t/a.csv.gz', gzipSync(`${CSV}1,5\n2,\n`));
      await t.lake.sql('OPTIMIZE t');
      await t.remove('t/a.csv');
      await t.sweep();
      expect(await t.ids()).toEqual([1, 1, 1, 2, 3]);
      if (columns) expect(await t.column('SELECT max(serial)::INT FROM t')).toEqual([5]);
    },
  );

  test('gives back its rows from a commit that many copies shared', async () => {
    const t = await plainLake();
    const ids = Array.from({ length: 34 }, (_, id) => id);
    const filesIn = (folder: string) =>
      Object.fromEntries(ids.map((id) => [`t/${folder}/${id}.csv`, `id,n\n${id},5\n`]));
    await t.dropAll(filesIn('new'));
    await t.dropAll(filesIn('done'));
    await t.remove('t/new/3.csv', 't/new/4.csv');
    await t.sweep();
    expect(await t.ids()).toEqual(ids.flatMap((id) => (id === 3 || id === 4 ? [id] : [id, id])));
  });

  test('takes no more out where its rows have been deleted by hand', async () => {
    const t = await plainLake();
    await t.load('t/a.csv', CSV);
    await t.load('t/b.csv', CSV);
    await t.lake.sql('INSERT OVERWRITE t SELECT DISTINCT * FROM t');
    await t.remove('t/a.csv');
    await t.sweep();
    expect(await t.ids()).toEqual([1]);
  });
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
