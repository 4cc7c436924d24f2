import { appendFileSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import type { ObjectStore } from '../../../lib/storage/object-store.ts';
import { memoryStore } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

const lines = (...ids: number[]) => ids.map((id) => `${id},name${id}\n`).join('');
const csv = (...ids: number[]) => `id,name\n${lines(...ids)}`;
const HOUR_MS = 3_600_000;

/** A lake whose waits take no time, and in which something can happen during one. */
function movingLake(setup: Parameters<typeof testLake>[0] = {}) {
  const clock = { aheadMs: 0, whileWaiting: undefined as (() => unknown) | undefined };
  const runtime = {
    ...systemRuntime,
    now: () => Date.now() + clock.aheadMs,
    async sleep(durationMs: number) {
      const { whileWaiting } = clock;
      if (durationMs < 250) return systemRuntime.sleep(durationMs);
      clock.whileWaiting = undefined;
      await whileWaiting?.();
    },
  };
  const t = testLake({ runtime, ...setup });
  const path = (file: string) => join(t.folder, 'landing', file);
  const settle = async (landing: ReturnType<typeof t.lake.files.sweep>) => {
    const { receipts, failures } = await landing;
    if (failures[0]) throw failures[0].error;
    return receipts;
  };
  return {
    ...t,
    clock,
    path,
    settle,
    sweep: () => settle(t.lake.files.sweep()),
    ids: () => t.column('SELECT id FROM t ORDER BY id'),
    remove: (file: string) => t.stores.landing.delete([file]),
    mv(from: string, to: string) {
      mkdirSync(dirname(path(to)), { recursive: true });
      renameSync(path(from), path(to));
    },
    statuses: async () =>
      (await t.lake.files.loads()).rows.map(({ file, status }) => `${file} ${status}`).toSorted(),
    /** Leaves the table as a release without the index of contents would have. */
    forgetIndex: () => rmSync(join(t.folder, 'tables/main/t/_silt/contents'), { recursive: true }),
  };
}

describe('a moved file', () => {
  test('is not new, however long ago it loaded, and takes no commit', async () => {
    const t = movingLake();
    await t.load('t/a.csv', csv(1, 2));
    t.clock.aheadMs = HOUR_MS;
    t.mv('t/a.csv', 't/done/a.csv');
    expect(await t.sweep()).toMatchObject([
      { file: 't/done/a.csv', status: 'duplicate', version: 0, rows: 2 },
    ]);
    expect(await t.statuses()).toEqual(['t/a.csv superseded', 't/done/a.csv committed']);
    t.mv('t/done/a.csv', 't/a.csv');
    await t.sweep();
    expect(await t.statuses()).toEqual(['t/a.csv committed', 't/done/a.csv superseded']);
    expect([await t.ids(), t.logNames().length, await t.sweep()]).toEqual([[1, 2], 1, []]);
  });

  test.each(['t/a.csv', 'done/b.csv'])(
    'adds only its new rows when it grows, and is unloaded as %s',
    async (name) => {
      const t = movingLake();
      await t.dropAll({ 't/a.csv': csv(1, 2), 't/other.csv': csv(9) });
      await t.lake.sql('DELETE FROM t WHERE id = 1');
      appendFileSync(t.path('t/a.csv'), lines(3));
      await t.sweep();
      t.mv('t/a.csv', 't/done/b.csv');
      await t.sweep();
      appendFileSync(t.path('t/done/b.csv'), lines(4));
      await t.sweep();
      expect(await t.ids()).toEqual([2, 3, 4, 9]);
      expect(await t.lake.files.unload('t', name)).toMatchObject({ rows: 3 });
      t.mv('t/done/b.csv', 't/old/b.csv');
      expect([await t.sweep(), await t.ids()]).toMatchObject([[{ status: 'removed' }], [9]]);
    },
  );

  test('does not bring back a dropped table', async () => {
    const t = movingLake();
    await t.load('t/a.csv', csv(1));
    await t.lake.sql('DROP TABLE t');
    t.mv('t/a.csv', 't/done/a.csv');
    await t.sweep();
    expect(await t.rows('SHOW TABLES')).toEqual([]);
  });

  test('undoes no later upsert', async () => {
    const t = movingLake();
    await t.set('key', 'id');
    await t.load('t/a.csv', csv(1));
    await t.load('t/b.csv', 'id,name\n1,newer\n');
    t.mv('t/a.csv', 't/done/a.csv');
    await t.sweep();
    expect(await t.data()).toEqual([{ id: 1, name: 'newer' }]);
  });

  test('keeps its rows when its old name is replaced, and replaces what it is moved over', async () => {
    const t = movingLake();
    await t.set('mode', 'replace');
    await t.dropAll({ 't/a.csv': csv(1), 't/b.csv': csv(2) });
    t.mv('t/a.csv', 't/b.csv');
    await t.sweep();
    await t.load('t/a.csv', csv(3));
    await t.load('t/a.csv', csv(4));
    expect(await t.ids()).toEqual([1, 4]);
    await t.load('t/b.csv', csv(5));
    expect(await t.ids()).toEqual([4, 5]);
  });

  test('that is sent again under its old name is a duplicate', async () => {
    const t = movingLake();
    await t.load('t/a.csv', csv(1));
    t.mv('t/a.csv', 't/done/a.csv');
    await t.sweep();
    expect([await t.drop('t/a.csv', csv(1)), await t.ids()]).toMatchObject([{ status: 'duplicate' }, [1]]);
  });

  test('is not new to silt ingest of the same folder', async () => {
    const t = movingLake();
    const folder = temporaryFolder();
    writeFiles(folder, { 'a.csv': csv(1) });
    await t.lake.files.ingest('t', [folder]);
    renameSync(join(folder, 'a.csv'), join(folder, 'b.csv'));
    expect(await t.lake.files.ingest('t', [folder])).toMatchObject([{ status: 'duplicate' }]);
    const elsewhere = writeFiles(temporaryFolder(), { 'c.csv': csv(1) });
    expect(await t.lake.files.ingest('t', elsewhere)).toMatchObject([
      { status: 'committed', notes: [expect.stringContaining('b.csv')] },
    ]);
  });

  test('is new under snapshot, and to another table', async () => {
    const t = movingLake();
    await t.set('mode', 'snapshot');
    await t.load('t/a.csv', csv(1));
    t.mv('t/a.csv', 't/b.csv');
    expect(await t.sweep()).toMatchObject([{ status: 'committed' }]);
    t.mv('t/b.csv', 'u/b.csv');
    expect(await t.sweep()).toMatchObject([{ status: 'committed', table: 'main.u' }]);
  });
});

describe('a rotated log', () => {
  const rotate = (t: ReturnType<typeof movingLake>, generations: number) => {
    for (let n = generations; n > 0; n--)
      t.mv(n === 1 ? 't/app.csv' : `t/app.${n - 1}.csv`, `t/app.${n}.csv`);
  };

  test.each([false, true])('loses and doubles no line (indexed afterwards: %s)', async (isOld) => {
    const t = movingLake();
    await t.load('t/app.csv', csv(1));
    if (isOld) t.forgetIndex();
    for (const n of [1, 2, 3]) {
      appendFileSync(t.path('t/app.csv'), lines(2 * n));
      rotate(t, n);
      writeFileSync(t.path('t/app.csv'), csv(2 * n + 1));
      expect((await t.sweep()).filter(({ status }) => status === 'rejected')).toEqual([]);
    }
    expect(await t.ids()).toEqual([1, 2, 3, 4, 5, 6, 7]);
    await t.lake.files.unload('t', 't/app.2.csv');
    await t.lake.files.unload('t', 't/app.csv');
    expect(await t.ids()).toEqual([1, 2, 5, 6]);
  });

  test('frees its name for a file that was seen first', async () => {
    const t = movingLake();
    await t.load('t/app.csv', csv(1));
    rotate(t, 1);
    await t.rejection('t/app.csv', csv(2));
    await t.sweep();
    expect([await t.ids(), await t.lake.status.problems()]).toEqual([[1, 2], []]);
  });

  test('may be copied and truncated', async () => {
    const t = movingLake();
    await t.load('t/app.csv', csv(1));
    writeFileSync(t.path('t/app.1.csv'), readFileSync(t.path('t/app.csv')));
    writeFileSync(t.path('t/app.csv'), csv(2));
    await t.sweep();
    expect(await t.ids()).toEqual([1, 2]);
  });
});

describe.each([
  ['folder', () => undefined],
  ['bucket', () => memoryStore()],
])('in a %s', (_, storeOf) => {
  const loaded = async () => {
    const t = movingLake({ store: storeOf() });
    await t.load('t/a.csv', csv(1, 2));
    return t;
  };

  test('a file that is compressed in place is not new, though its original goes a moment later', async () => {
    const t = await loaded();
    t.clock.whileWaiting = () => t.remove('t/a.csv');
    expect(await t.drop('t/a.csv.gz', gzipSync(csv(1, 2)))).toMatchObject({
      status: 'duplicate',
      version: 0,
    });
    await t.load('t/a.csv.gz', gzipSync(csv(1, 2, 3)));
    expect(await t.ids()).toEqual([1, 2, 3]);
  });

  test('a copy loads with a note, and is taken back if its original goes soon after', async () => {
    const t = await loaded();
    await t.lake.sql("UPDATE t SET name = 'edited' WHERE id = 1");
    expect((await t.load('t/b.csv', csv(1, 2))).notes).toEqual([
      expect.stringContaining('same content as t/a.csv'),
    ]);
    expect((await t.lake.files.sweep()).watched).toMatchObject([{ file: 't/b.csv' }]);
    t.clock.aheadMs = 60_000;
    await t.remove('t/a.csv');
    await t.sweep();
    expect(await t.column('SELECT name FROM t ORDER BY id')).toEqual(['edited', 'name2']);
    expect(await t.lake.files.sweep()).toEqual({ receipts: [], failures: [] });
    expect(await t.lake.files.unload('t', 'b.csv')).toMatchObject({ rows: 2 });
  });

  test('a copy stays when its original goes much later', async () => {
    const t = await loaded();
    await t.load('t/b.csv', csv(1, 2));
    t.clock.aheadMs = HOUR_MS;
    await t.remove('t/a.csv');
    expect([await t.lake.files.sweep(), await t.ids()]).toEqual([
      { receipts: [], failures: [] },
      [1, 1, 2, 2],
    ]);
  });

  test('of two copies, one is taken for the move', async () => {
    const t = await loaded();
    await t.dropAll({ 't/b.csv': csv(1, 2), 't/c.csv': csv(1, 2) });
    await t.remove('t/a.csv');
    await t.sweep();
    await t.sweep();
    expect(await t.ids()).toEqual([1, 1, 2, 2]);
  });

  test('a copy that grows as its original goes adds only its new rows', async () => {
    const t = await loaded();
    await t.load('t/b.csv', csv(1, 2));
    await t.remove('t/a.csv');
    await t.dropAll({ 't/b.csv': csv(1, 2, 3) });
    expect(await t.ids()).toEqual([1, 2, 3]);
  });

  test('an equal file whose original is long gone is rejected, until it is forced', async () => {
    const t = await loaded();
    await t.remove('t/a.csv');
    t.clock.aheadMs = HOUR_MS;
    expect(await t.rejection('t/b.csv', csv(1, 2))).toMatch(/^t\/b.csv: .*t\/a.csv.*silt ingest --force/);
    expect(await t.lake.files.retry()).toMatchObject([{ code: 'repeated_file' }]);
    await t.lake.files.ingest('t', writeFiles(temporaryFolder(), { 'b.csv': csv(1, 2) }), { force: true });
    expect([await t.ids(), await t.lake.status.problems()]).toEqual([[1, 1, 2, 2], []]);
  });

  test('equal files with no rows are never in doubt', async () => {
    const t = await loaded();
    await t.dropAll({ 't/empty1.json': '[]' });
    await t.remove('t/empty1.json');
    t.clock.aheadMs = HOUR_MS;
    await t.load('t/empty2.json', '[]');
  });

  test.each(['append', 'snapshot'])('erased content loads under no name, under %s', async (mode) => {
    const t = await loaded();
    await t.set('mode', mode);
    await t.lake.sql('PURGE FROM t WHERE id = 1');
    const answers = await t.dropAll({
      't/b.csv': csv(1, 2),
      't/c.csv.gz': gzipSync(csv(1, 2)),
      't/d.csv.gz': gzipSync(csv(1, 2, 3)),
    });
    expect(answers.map(({ code }) => code)).toEqual(['purged_file', 'purged_file', 'purged_file']);
    await t.remove('t/a.csv');
    await t.dropAll({ 't/done/a.csv': csv(1, 2) });
    await t.dropAll({ 't/done/a.csv': csv(1, 2, 4) });
    await t.set('marker', '_SUCCESS');
    await t.dropAll({ 't/x/0.csv': csv(1, 2), 't/x/_SUCCESS': '' });
    expect([await t.ids(), await toArray(t.stores.quarantine.list(''))]).toEqual([[2], []]);
  });
});

test.each([
  ['has a key', "CREATE TABLE t TBLPROPERTIES ('silt.ingest.key' = 'id')"],
  ['does not record its files', 'CREATE TABLE t (id INT, name STRING)'],
  [
    'has a key and does not record its files',
    "CREATE TABLE t (id INT, name STRING) TBLPROPERTIES ('silt.ingest.key' = 'id')",
  ],
])('a copy that is taken back leaves a table that %s as it would have been', async (_, create) => {
  const t = movingLake();
  await t.lake.sql(create);
  await t.load('t/a.csv', csv(1, 2, 3));
  await t.lake.sql("UPDATE t SET name = 'edited' WHERE id = 1; DELETE FROM t WHERE id = 2");
  await t.dropAll({ 't/b.csv': csv(1, 2, 3), 't/c.csv': csv(4) });
  await t.load('t/d.csv', csv(5));
  expect(await t.ids()).toContain(2);
  await t.remove('t/a.csv');
  await t.sweep();
  expect(await t.column('SELECT name FROM t ORDER BY id')).toEqual(['edited', 'name3', 'name4', 'name5']);
});

describe('in a table that only takes appends', () => {
  const copied = async () => {
    const t = movingLake();
    await t.lake.sql("CREATE TABLE t TBLPROPERTIES ('delta.appendOnly' = 'true')");
    await t.load('t/a.csv', csv(1));
    writeFileSync(t.path('t/b.csv'), csv(1));
    expect(await t.lake.files.sweep()).toMatchObject({
      receipts: [{ status: 'pending', notes: [expect.stringContaining('only takes appends')] }],
      watched: [{ file: 't/b.csv' }],
    });
    return t;
  };

  test('a slow move doubles no row', async () => {
    const t = await copied();
    t.clock.aheadMs = 4 * 60_000;
    await t.sweep();
    await t.remove('t/a.csv');
    t.clock.aheadMs += 30_000;
    expect(await t.sweep()).toMatchObject([{ file: 't/b.csv', status: 'duplicate' }]);
    expect(await t.ids()).toEqual([1]);
  });

  test('a copy loads once its original has stayed', async () => {
    const t = await copied();
    t.clock.aheadMs = 5 * 60_000 + 1000;
    await t.sweep();
    expect(await t.ids()).toEqual([1, 1]);
  });
});

test('PURGE names a file where it now lies, and not the one that has taken its name', async () => {
  const t = movingLake();
  await t.load('t/app.csv', csv(1, 2));
  t.mv('t/app.csv', 't/app.1.csv');
  writeFileSync(t.path('t/app.csv'), csv(3));
  await t.sweep();
  const answer = JSON.stringify(await t.rows("PURGE FROM t WHERE name = 'name1'"));
  expect([answer.includes('t/app.1.csv'), answer.includes('t/app.csv')]).toEqual([true, false]);
  appendFileSync(t.path('t/app.csv'), lines(4));
  t.forgetIndex();
  await t.rejection('t/again.csv', csv(1, 2, 5));
  await t.sweep();
  expect(await t.ids()).toEqual([2, 3, 4]);
});

describe('in a versioned bucket', () => {
  const moved = async () => {
    const { store, upload } = versionedStore();
    const t = movingLake({ store });
    const events = [await upload('t/a.csv', csv(1)), await upload('t/done/a.csv', csv(1))];
    return { t, events, land: (...objects: typeof events) => t.settle(t.lake.files.land(objects)) };
  };

  test.each(['together', 'in order', 'reversed', 'at once'])(
    'a file that is moved before it loads, loads once: %s',
    async (how) => {
      const { t, events, land } = await moved();
      await t.remove('t/a.csv');
      if (how === 'together') await land(...events);
      else if (how === 'at once') await Promise.all(events.map((event) => land(event)));
      else for (const event of how === 'reversed' ? events.toReversed() : events) await land(event);
      await land(...events);
      expect([await t.ids(), await t.statuses()]).toEqual([
        [1],
        ['t/a.csv superseded', 't/done/a.csv committed'],
      ]);
    },
  );

  test('an original that loads after its copy is taken back when it goes', async () => {
    const { t, events, land } = await moved();
    for (const event of events.toReversed()) await land(event);
    await t.remove('t/a.csv');
    await land(events[0]!);
    expect(await t.column('SELECT _source_file FROM t')).toEqual(['t/done/a.csv']);
  });

  test.each([
    ['before', 'repeated_file'],
    ['after', null],
  ])(
    'an original that is overwritten just %s an equal file comes gives it the code %s',
    async (when, code) => {
      const { store, upload } = versionedStore();
      const t = movingLake({ store });
      await t.set('mode', 'append');
      await t.lake.files.land([await upload('t/a.csv', csv(1))]);
      await t.lake.files.land([await upload('t/a.csv', csv(2), when === 'before' ? 10 : 30)]);
      const { receipts } = await t.lake.files.land([await upload('t/b.csv', csv(1), 20)]);
      expect([receipts, await t.ids()]).toMatchObject([[{ code }], [1, 2]]);
    },
  );

  test('the time of a deletion tells a move from an equal batch', async () => {
    const { store, upload } = versionedStore();
    const deleted = new Map<string, number>();
    const dated = new Proxy(store, {
      get: (target: any, name) =>
        name === 'deletedMs' ? async (key: string) => deleted.get(key) : target[name],
    });
    const t = movingLake({ store: dated });
    await t.lake.files.land([await upload('t/a.csv', csv(1)), await upload('t/b.csv', csv(2))]);
    t.clock.aheadMs = 2 * HOUR_MS;
    const events = [await upload('t/c.csv', csv(1), HOUR_MS), await upload('t/d.csv', csv(2), HOUR_MS)];
    await t.stores.landing.delete(['t/a.csv', 't/b.csv']);
    deleted
      .set('landing/t/a.csv', events[0]!.modifiedMs + 50)
      .set('landing/t/b.csv', events[1]!.modifiedMs - 20_000);
    expect((await t.lake.files.land(events)).receipts).toMatchObject([
      { status: 'duplicate' },
      { code: 'repeated_file' },
    ]);
  });
});

/** Calls `before` with each request's method and key. */
function observed(store: ObjectStore, before: (method: string, key: string) => unknown): ObjectStore {
  return new Proxy(store, {
    get: (target: any, name: string) =>
      ['get', 'head', 'create', 'swap', 'put'].includes(name)
        ? async (key: any, ...rest: unknown[]) => {
            await before(name, key.key ?? key);
            return target[name](key, ...rest);
          }
        : target[name]?.bind?.(target),
  });
}

test('a new file costs the index two requests, however many files there are, and every one of them is found', async () => {
  const requests: string[] = [];
  const t = movingLake({
    store: observed(memoryStore(), (method, key) => key.includes('/contents/') && requests.push(method)),
  });
  const ids = Array.from({ length: 300 }, (_, index) => index + 1);
  await t.dropAll(Object.fromEntries(ids.map((id) => [`t/${id}.csv`, csv(0, id)])));
  requests.length = 0;
  await t.load('t/new.csv', csv(1000));
  expect(requests.toSorted()).toEqual(['create', 'get']);
  const moveOf = async (id: number) => {
    await t.remove(`t/${id}.csv`);
    return (await t.drop(`t/done/${id}.csv`, csv(0, id))).status;
  };
  expect([await moveOf(1), await moveOf(300)]).toEqual(['duplicate', 'duplicate']);
  await t.store.delete((await toArray(t.store.list('tables/main/t/_silt/contents/'))).map(({ key }) => key));
  expect([await moveOf(2), await moveOf(299)]).toEqual(['duplicate', 'duplicate']);
}, 120_000);

test.each([1, 2, 3])(
  'a move that dies at its write %i is finished, though the file has moved on',
  async (fatal) => {
    let writes = Number.NEGATIVE_INFINITY;
    const store = observed(memoryStore(), (method) => {
      if (['create', 'swap'].includes(method) && ++writes === fatal) throw new Error('killed');
    });
    const t = movingLake({ store });
    await t.load('t/a.csv', csv(1));
    await t.remove('t/a.csv');
    writes = -1;
    await expect(t.drop('t/b.csv', csv(1))).rejects.toThrow('killed');
    await t.remove('t/b.csv');
    expect([(await t.drop('t/c.csv', csv(1))).status, await t.ids()]).toEqual(['duplicate', [1]]);
  },
);

test.each([1, 2, 3, 4, 5, 6, 7, 8, 9, 10])(
  'a route that changes at request %i of one event does not double the file for a second',
  async (step) => {
    const inner = memoryStore();
    const other = movingLake({ store: inner });
    await other.lake.sql('CREATE TABLE t; CREATE TABLE u');
    await other.stores.landing.put('t/a.csv', Buffer.from(csv(1)));
    const event = (await other.stores.landing.head('t/a.csv'))!;
    let requests = 0;
    const store = observed(inner, async () => {
      if (++requests !== step) return;
      await other.lake.sql("CREATE ROUTE 't/*' TO u");
      await other.settle(other.lake.files.land([event]));
    });
    const t = movingLake({ store });
    await t.settle(t.lake.files.land([event]));
    expect(requests).toBeGreaterThanOrEqual(step);
    expect(await other.column('SELECT (SELECT count(*) FROM t) + (SELECT count(*) FROM u)')).toEqual([1]);
  },
);
