import { expect, test } from 'vitest';
import { compareText, toArray } from '../../../lib/base/collections.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import {
  type FileReceipt,
  RECEIPT_STATUSES,
  receiptsOf,
  withoutAwaited,
} from '../../../lib/ingest/load/receipt-view.ts';
import type { Lake } from '../../../lib/lake/lake.ts';
import { DeltaLog } from '../../../lib/log/delta-log.ts';
import { fileReceipts } from '../../../lib/receipts/receipts.ts';
import { prefixed } from '../../../lib/storage/prefixed.ts';
import { requestFailure } from '../../../lib/storage/refusal.ts';
import { NO_LOG, NO_RETENTION } from '../../support/aging.ts';
import { countedStore } from '../../support/counted-store.ts';
import { intercepted } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';
import { writeManyLoads } from '../../support/many-loads.ts';
import { MemoryStore } from '../../support/memory-store.ts';

const BAD = 'id\n1,2\n';
const isWrite = (method: string) => /^(put|create|swap|delete)/.test(method);
const isReceipt = (key: string) => key.includes('_silt/receipts/');

/** A lake whose table `t` has had so many files. `reader` is another process, which may write nothing. */
async function largeLake(count: number, { isIndexed = true } = {}) {
  const clock = { aheadMs: 0 };
  const runtime = {
    ...systemRuntime,
    now: () => Date.now() + clock.aheadMs,
    sleep: async (durationMs: number) => void (clock.aheadMs += Math.ceil(durationMs)),
  };
  const memory = new MemoryStore(runtime);
  const hooks: { before?: (method: string, key: string) => unknown } = {};
  const { store, requestsOf } = countedStore(
    intercepted(memory, async (method, key, carryOut) => (await hooks.before?.(method, key), carryOut())),
  );
  const t = testLake({ runtime, store, hasCommitEvents: true });
  const readOnly = intercepted(store, async (method, key, carryOut) => {
    if (isWrite(method)) throw requestFailure(key, 'AccessDenied', undefined, true);
    return carryOut();
  });
  const reader = testLake({ runtime, store: readOnly, hasCommitEvents: true }).lake;
  await t.load('t/first.csv', 'id\n0\n');
  const table = await t.lake.table('t').describe();
  await writeManyLoads(memory, { count, table, put: (key, bytes) => memory.put(key, bytes) });
  if (isIndexed) await t.lake.maintenance.run('t');

  /** What reading every receipt gives. */
  const everyLoad = async (name: string) => {
    const log = new DeltaLog(
      `main.${name}`,
      prefixed(memory, `tables/main/${name}/`),
      runtime,
      undefined as never,
    );
    const latest = await log.latest();
    const receipts = await fileReceipts({ log, runtime }, latest?.version).list(0, () => undefined);
    return withoutAwaited(receipts.flatMap(({ entries }) => entries))
      .flatMap((entry) => receiptsOf(log.name, entry, latest))
      .toSorted((a, b) => compareText(a.at, b.at) || compareText(a.file, b.file));
  };
  const problems = async (lake: Lake = reader) =>
    (await lake.status.problems()).map(({ kind, subject }) => `${kind} ${subject}`);
  const expectTruth = async (name = 't') => {
    const all = await everyLoad(name);
    const loads = async (filter: object) => (await reader.files.loads({ table: name, ...filter })).rows;
    expect(await loads({ limit: 20 })).toEqual(all.slice(-20));
    for (const status of RECEIPT_STATUSES)
      expect(await loads({ status, limit: 5 })).toEqual(all.filter((one) => one.status === status).slice(-5));
    for (const file of ['a.csv', 'file-7.csv', 'day/part-0.csv'])
      expect(await loads({ file })).toEqual(all.filter((one) => one.file.endsWith(`/${file}`)));
    expect((await problems()).filter((problem) => problem.startsWith('rejected_file'))).toEqual(
      all.filter(({ status }) => status === 'rejected').map(({ file }) => `rejected_file ${file}`),
    );
  };
  const keys = async (prefix: string) => (await toArray(memory.list(prefix))).map(({ key }) => key);
  return { ...t, clock, memory, hooks, reader, requestsOf, everyLoad, problems, expectTruth, keys };
}

test('status, listings and late feeds make no more requests for eight times the files', async () => {
  const countsWith = async (count: number) => {
    const t = await largeLake(count);
    await t.set('expectEvery', '1 hour');
    await t.rejection('t/bad.csv', BAD);
    await t.load('t/new.csv', 'id\n1\n');
    t.clock.aheadMs += 2 * 3_600_000;
    expect(await t.problems()).toEqual(['rejected_file t/bad.csv', 'late_feed main.t']);
    const { files } = t.reader;
    const listings: [filter: object, rows: number][] = [
      [{ limit: 100 }, 100],
      [{ file: 'file-7.csv' }, 1],
      [{ status: 'rejected' }, 1],
      [{ status: 'removed' }, 0],
      [{ status: 'committed', limit: 1 }, 1],
    ];
    const counts = [(await t.requestsOf(t.problems)).length];
    for (const [filter, rows] of listings)
      counts.push(
        (await t.requestsOf(async () => expect((await files.loads(filter)).rows).toHaveLength(rows))).length,
      );
    return counts;
  };
  const [few, many] = [await countsWith(1000), await countsWith(8000)];
  expect(Math.max(...few)).toBeLessThan(150);
  for (const [index, count] of many.entries()) expect(count).toBeLessThanOrEqual(few[index]! + 4);
});

test('listings equal the receipts after every kind of change, before and after the index has it', async () => {
  const t = await largeLake(600);
  const { lake } = t;
  const version = async () => (await lake.table('t').describe()).version;
  let restorable = 0;
  const steps = [
    () => t.dropAll({ 't/a.csv': 'id\n1\n', 't/bad.csv': BAD, 't/worse.csv': 'id\n1,2,3\n' }),
    () => t.load('t/bad.csv', 'id\n2\n'),
    async () => {
      restorable = await version();
      await lake.files.unload('t', 't/worse.csv');
      await lake.files.unload('t', 't/a.csv');
    },
    () => lake.sql(`RESTORE t TO VERSION AS OF ${restorable}`),
    async () => {
      await t.stores.landing.delete(['t/a.csv']);
      await t.drop('t/moved/a.csv', 'id\n1\n');
    },
    async () => {
      await t.set('marker', '_SUCCESS');
      await t.dropAll({ 't/day/part-0.csv': 'id\n3\n', 't/night/part-0.csv': 'id\n4\n' });
    },
    () => t.load('t/day/_SUCCESS', ''),
    () => lake.sql('RESTORE t TO VERSION AS OF 0'),
    async () => {
      await lake.sql(`ALTER TABLE t SET TBLPROPERTIES (${NO_RETENTION}, ${NO_LOG})`);
      await t.dropAll({ 't/b.csv': 'id\n5\n', 't/c.csv': BAD });
      await lake.sql('INSERT INTO t (id) VALUES (6); INSERT INTO t (id) VALUES (7)');
      await lake.afterCommit({ schema: 'main', table: 't' }, await version());
      t.clock.aheadMs += 3 * 86_400_000;
      await lake.sql('VACUUM t');
    },
    () => lake.sql('DROP TABLE t'),
    () => t.load('t/d.csv', 'id\n8\n'),
  ];
  for (const step of steps) {
    await step();
    await t.expectTruth();
    await toArray(lake.files.unhandled([(await t.stores.landing.head('t/first.csv'))!]));
    expect(await t.keys('tables/main/t/_silt/changed/')).toEqual([]);
    await t.expectTruth();
  }
  await lake.sql('ALTER TABLE t RENAME TO u');
  await t.expectTruth('u');
  await lake.maintenance.run('u');
  await t.rejection('u/e.csv', BAD);
  await t.expectTruth('u');
  expect((await t.requestsOf(t.problems)).filter(isReceipt).length).toBeLessThan(5);
});

test('paging gives each receipt once, across tables and within one commit', async () => {
  const t = await largeLake(1100);
  await t.load('other/a.csv', 'id\n1\n');
  const pages: FileReceipt[] = [];
  for (let before: string | undefined; ;) {
    const { rows } = await t.reader.files.loads({ limit: 300, before });
    if (!rows[0]) break;
    pages.unshift(...rows);
    before = [rows[0].at, rows[0].table, rows[0].file].join();
  }
  expect(pages).toEqual([...(await t.everyLoad('t')), ...(await t.everyLoad('other'))]);
  await expect(t.reader.files.loads({ before: 'yesterday' })).rejects.toThrow('is no place in a list');
});

test('a rejection shows though the index was updated between its flag and its receipt', async () => {
  const t = await largeLake(600);
  t.hooks.before = async (method, key) => {
    if (!isWrite(method) || !isReceipt(key) || (await t.keys('tables/main/t/_silt/changed/')).length === 0)
      return;
    t.hooks.before = undefined;
    await t.lake.maintenance.run('t');
  };
  await t.rejection('t/bad.csv', BAD);
  expect(t.hooks.before).toBeUndefined();
  expect(await t.problems()).toEqual(['rejected_file t/bad.csv']);
});

test('an update that dies at any write, and an index that is damaged, hide nothing', async () => {
  const t = await largeLake(990);
  await t.dropAll(
    Object.fromEntries(Array.from({ length: 12 }, (_, id) => [`t/${id}.csv`, id ? `id\n${id}\n` : BAD])),
  );
  const update = () => t.lake.afterCommit({ schema: 'main', table: 't' }, 50);
  for (let allowed = 0; allowed < 4; allowed++) {
    let writes = 0;
    t.hooks.before = (method, key) => {
      if (isWrite(method) && key.includes('_silt/') && writes++ >= allowed) throw new Error('Killed');
    };
    await update();
    expect(t.warnings.splice(0)).toEqual([expect.stringContaining('Killed')]);
    await t.expectTruth();
  }
  t.hooks.before = undefined;
  for (const isDamaged of [(key: string) => !key.endsWith('summary'), () => true]) {
    for (const key of (await t.keys('tables/main/t/_silt/index/')).filter(isDamaged))
      await t.memory.put(key, Buffer.from('{'));
    await t.expectTruth();
    await t.lake.maintenance.run('t');
    expect((await t.requestsOf(() => t.reader.files.loads({ file: 'file-7.csv' }))).length).toBeLessThan(20);
  }
});

test('an older lake gets its index from the first look, and a sweep then reads only what has changed', async () => {
  const t = await largeLake(600, { isIndexed: false });
  const sweep = async () => (await toArray(t.reader.files.unannounced())).flat().map(({ key }) => key);
  const reads = async (work: () => Promise<unknown>) =>
    (await t.requestsOf(work)).filter((request) => /^(get|download).*(receipts|landing)\//.test(request));
  expect(await reads(() => t.problems(t.lake))).toHaveLength(601);
  expect(await reads(t.problems)).toEqual([]);
  expect(await reads(async () => expect(await sweep()).toEqual([]))).toEqual([]);
  expect(await reads(() => t.lake.files.sweep())).toEqual([]);

  await t.stores.landing.put('t/file-7.csv', Buffer.from('id\n7\n'));
  await t.stores.landing.put('t/new.csv', Buffer.from('id\n8\n'));
  expect(await reads(async () => expect(await sweep()).toEqual(['t/file-7.csv', 't/new.csv']))).toHaveLength(
    2,
  );
});

test('a file that loads well writes nothing for the index, and a sweep ends a moved rejection unaided', async () => {
  const t = await largeLake(600);
  const requests = await t.requestsOf(() => t.send('t/a.csv', 'id\n1\n'));
  expect(requests.filter((request) => /_silt\/(index|changed)/.test(request))).toEqual([]);
  await t.rejection('t/bad.csv', BAD);
  await t.stores.landing.delete(['t/bad.csv']);
  await t.rejection('t/moved/bad.csv', BAD);
  expect((await t.requestsOf(() => t.lake.files.sweep())).filter(isReceipt).length).toBeLessThan(20);
  expect(await t.problems()).toEqual(['rejected_file t/moved/bad.csv']);
});

test('the index keeps nothing of a purged file, and shows a user nothing of a dropped namesake', async () => {
  const t = await largeLake(600);
  const indexText = async () => {
    const objects = await Promise.all(
      (await t.keys('tables/main/t/_silt/index/')).map((key) => t.memory.get(key)),
    );
    return objects.map((object) => object!.bytes.toString()).join();
  };
  await t.load('t/secret.csv', 'id\n424242\n');
  await t.lake.maintenance.run('t');
  expect(await indexText()).toContain('secret');
  await t.lake.sql('PURGE FROM t WHERE id = 424242');
  expect(await indexText()).not.toContain('secret');
  await t.lake.maintenance.run('t');
  expect(await indexText()).toContain('file-7.csv');
  expect(await indexText()).not.toContain('secret');
  expect(await t.problems()).toEqual(['erased_rows landing/t/secret.csv']);

  await t.rejection('t/bad.csv', BAD);
  await t.lake.sql('DROP TABLE t');
  await t.load('t/a.csv', 'id\n1\n');
  await t.lake.sql('CREATE USER ana; GRANT SELECT ON TABLE t TO ana');
  const ana = await t.lake.as('ana');
  expect((await ana.files.loads({ limit: 5 })).rows.map(({ file }) => file)).toEqual(['t/a.csv']);
  expect(await t.problems(ana)).toEqual([]);
});

test("unload finds a file or a marker's folder by the end of its path, and reads few receipts", async () => {
  const t = await largeLake(497, { isIndexed: false });
  await t.dropAll({ 't/x/a.csv': 'id\n1\n', 't/y/a.csv': 'id\n2\n', 't/y/b.csv': 'id\n3\n' });
  await t.set('marker', '_SUCCESS');
  await t.dropAll({ 't/z/day/part-0.csv': 'id\n4\n', 't/z/day/_SUCCESS': '' });
  await t.lake.maintenance.run('t');
  const unload = (name: string) => t.lake.files.unload('t', name);
  await expect(unload('a.csv')).rejects.toThrow('could be');
  await expect(unload('/')).rejects.toThrow('could be');
  await expect(unload('part-0.csv')).rejects.toThrow('came with its folder');
  await expect(unload('none.csv')).rejects.toThrow('has no receipt');
  for (const name of ['b.csv', 'day/', '/srv/lake/landing/t/x/a.csv'])
    expect((await t.requestsOf(() => unload(name))).filter(isReceipt).length).toBeLessThan(30);
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([0, 2]);
});

test('a load that is under way is listed for whoever asks for its file', async () => {
  const t = await largeLake(600);
  const statuses: string[][] = [];
  t.hooks.before = async (method, key) => {
    if (!isWrite(method) || !key.includes('_delta_log/')) return;
    t.hooks.before = undefined;
    for (const file of ['t/x/a.csv', 'x/a.csv'])
      statuses.push((await t.reader.files.loads({ file })).rows.map(({ status }) => status));
  };
  await t.load('t/x/a.csv', 'id\n1\n');
  expect(statuses).toEqual([['pending'], ['pending']]);
});
