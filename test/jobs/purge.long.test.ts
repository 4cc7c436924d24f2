import { expect, onTestFinished, test, vi } from 'vitest';
import { SiltError } from '../../lib/base/errors.ts';
import { intercepted, isLogEntry, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { PURGE, SECRET } from '../support/purging.ts';

async function setup(before: (method: string, key: string) => unknown = () => undefined) {
  const store = memoryStore();
  const t = testLake({ store });
  await t.dropAll({ 't/a.csv': `id,who\n1,ann\n2,${SECRET}\n`, 't/b.csv': 'id,who\n3,bob\n' });
  const worker = testLake({
    store: intercepted(store, async (method, key, carryOut) => (await before(method, key), carryOut())),
  }).lake;
  const problems = async () =>
    (await t.lake.status.problems()).map(({ kind, subject }) => `${kind} ${subject}`);
  return { ...t, worker, problems };
}

/** Returns the function that ends a request's patience. */
function patience() {
  const controller = new AbortController();
  const timeout = vi.spyOn(AbortSignal, 'timeout').mockReturnValueOnce(controller.signal);
  onTestFinished(() => timeout.mockRestore());
  return () => controller.abort();
}

test('a PURGE that outlasts its request after its commit still gives its own answer', async () => {
  const runOut = patience();
  const { worker } = await setup((method, key) => isLogEntry(method, key) && runOut());
  const { rows } = (await worker.jobs.sql('json', `${PURGE} CASCADE`, { patienceMs: 1 })) as any;
  let text = '';
  for await (const chunk of rows.read()) text += Buffer.from(chunk).toString();
  expect(JSON.parse(text).rows).toMatchObject([{ numDeletedRows: 1, landingFiles: ['t/a.csv'] }]);
  expect(await worker.jobs.list()).toEqual([]);
});

test('only the statements after one that committed late become a job', async () => {
  const runOut = patience();
  const { worker, column } = await setup((method, key) => isLogEntry(method, key) && runOut());
  const sql = 'INSERT INTO t (id) VALUES (4); INSERT INTO t (id) VALUES (5)';
  const { job } = (await worker.jobs.sql('json', sql, { patienceMs: 1 })) as any;
  await worker.jobs.wait(job.id);
  expect(await column('SELECT id FROM t WHERE id > 3 ORDER BY id')).toEqual([4, 5]);
});

test('a step that is tried again does not go back to a PURGE that has ended', async () => {
  let outages = 0;
  const { worker, column } = await setup((_, key) => {
    if (key.includes('main/u/') && outages++ === 0)
      throw new SiltError('storage_failed', 'The store is down.');
  });
  const sql = `${PURGE}; INSERT INTO t (id, who) VALUES (9, '${SECRET}'); CREATE TABLE u (id INT)`;
  const { job } = (await worker.jobs.sql('json', sql)) as any;
  expect((await worker.jobs.wait(job.id)).status).toBe('succeeded');
  expect([outages > 1, await column('SELECT id FROM t ORDER BY id')]).toEqual([true, [1, 3, 9]]);
});

test('a job that is tried again after its PURGE has committed finishes it, and reports what it erased', async () => {
  let outages = 0;
  const { worker, stores, problems } = await setup((method, key) => {
    if (method === 'delete' && key.includes('.parquet') && outages++ === 0)
      throw new SiltError('storage_failed', 'The store is down.');
  });
  const { job } = (await worker.jobs.sql('json', PURGE)) as any;
  const [row] = ((await worker.jobs.wait(job.id)).result as any).rows;
  expect([outages > 1, `${row.version} ${row.numDeletedRows}`, row.landingFiles]).toEqual([
    true,
    '1 1',
    ['t/a.csv'],
  ]);
  await stores.landing.delete(['t/a.csv']);
  expect(await problems()).toEqual([]);
});

test('a PURGE that is repeated with its key gives its first answer, and erases nothing new', async () => {
  const { lake, column } = await setup();
  const first = await lake.sql(PURGE, { idempotencyKey: 'k' });
  await lake.sql(`INSERT INTO t (id, who) VALUES (9, '${SECRET}')`);
  expect((await lake.sql(PURGE, { idempotencyKey: 'k' })).rows).toEqual(first.rows);
  expect(await column('SELECT id FROM t ORDER BY id')).toEqual([1, 3, 9]);
  expect((await lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
});

test('the files that hold erased rows are in the status until they are gone or mended', async () => {
  const { lake, stores, rejection, load, problems } = await setup();
  await load('t/c.csv', `id,who\n4,${SECRET}\n`);
  await rejection('t/bad.json', `{"id": 5, "who": "${SECRET}"`);
  await lake.sql(`${PURGE} DRY RUN`);
  expect(await problems()).toEqual(['rejected_file t/bad.json']);
  const [{ quarantinedFiles }] = (await lake.sql(PURGE)).rows as any;
  const erased = async () => (await problems()).filter((one) => one.startsWith('erased')).toSorted();
  expect(await erased()).toEqual(
    ['landing/t/a.csv', 'landing/t/bad.json', 'landing/t/c.csv', `quarantine/${quarantinedFiles[0]}`].map(
      (path) => `erased_rows ${path}`,
    ),
  );
  await stores.quarantine.delete(quarantinedFiles);
  await stores.landing.delete(['t/bad.json']);
  await stores.landing.put('t/a.csv', Buffer.from('id,who\n1,ann\n'));
  await stores.landing.put('t/c.csv', Buffer.from(`id,who\n4,${SECRET}\n6,cy\n`));
  expect(await erased()).toEqual(['erased_rows landing/t/c.csv']);
  await stores.landing.delete(['t/c.csv']);
  expect(await erased()).toEqual([]);
});

test('a PURGE that was cut short after its commit is in the status until it is finished', async () => {
  const { lake, worker, stores, problems } = await setup((method, key) => {
    if (method === 'delete' && key.includes('.parquet'))
      throw new SiltError('storage_failed', 'The store is down.');
  });
  await expect(worker.sql(PURGE)).rejects.toThrow('down');
  await stores.landing.delete(['t/a.csv']);
  expect(await problems()).toEqual(['unfinished_purge main.t']);
  await lake.sql(PURGE);
  expect(await problems()).toEqual([]);
});
