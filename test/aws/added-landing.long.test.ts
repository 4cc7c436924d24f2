import { expect, test } from 'vitest';
import { tasksOf } from '../../lib/aws/landing-message.ts';
import { toArray } from '../../lib/base/collections.ts';
import { withAddedLandings } from '../../lib/storage/added-landing.ts';
import { intercepted, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const ADDED = [
  { bucket: 'logs', prefix: 'web/', table: 't' },
  { bucket: 'barred', prefix: '', table: 'u' },
];
const FOLDER = 't/logs/web/';

function setUp() {
  const [own, logs] = [memoryStore(), memoryStore()];
  const barred = intercepted(memoryStore(), () => {
    throw new Error('AccessDenied');
  });
  const landing = withAddedLandings(own, ADDED, (bucket) => (bucket === 'logs' ? logs : barred));
  const t = testLake({ store: memoryStore(), landing });
  /** Puts a file in the other bucket, and hands the lake S3's event. */
  const announce = async (key: string, content?: string, name = 'logs') => {
    if (content !== undefined) await logs.put(key, Buffer.from(content));
    const { size, etag } = (await logs.head(key))!;
    const object = { key: encodeURIComponent(key), size, versionId: etag };
    const record = { eventName: 'ObjectCreated:Put', eventTime: new Date().toISOString() };
    const body = JSON.stringify({ Records: [{ ...record, s3: { bucket: { name }, object } }] });
    const tasks = tasksOf(body, { own: 'landing', added: ADDED });
    const { receipts, failures } = await t.lake.files.land(tasks.map((task) => task.object));
    expect(failures).toEqual([]);
    return receipts;
  };
  const sweep = async (folder?: string) => (await toArray(t.lake.files.unannounced(folder))).flat();
  return { ...t, own, logs, landing, announce, sweep };
}

test('an event from an added bucket loads its file once, under a path that names the bucket', async () => {
  const t = setUp();
  expect(await t.announce('web/day=2026-12-01/a b.csv', 'id\n1\n')).toMatchObject([
    { table: 'main.t', file: `${FOLDER}day=2026-12-01/a b.csv`, status: 'committed' },
  ]);
  await t.announce('web/day=2026-12-01/a b.csv');
  expect(await t.data()).toEqual([{ id: 1, day: '2026-12-01' }]);
});

test('events from outside the folder, or from a bucket that was never added, load nothing', async () => {
  const t = setUp();
  expect(await t.announce('web-private/a.csv', 'id\n1\n')).toEqual([]);
  expect(await t.announce('web/a.csv', 'id\n1\n', 'stranger')).toEqual([]);
  expect(await t.landing.head('t/logs/web-private/a.csv')).toBeUndefined();
});

test('each sweep finds the files of its own bucket that have no receipt, though another bucket refuses', async () => {
  const t = setUp();
  await t.logs.put('web/old.csv', Buffer.from('id\n1\n'));
  await t.logs.put('other/old.csv', Buffer.from('id\n2\n'));
  await t.own.put('t/own.csv', Buffer.from('id\n3\n'));
  expect(await t.sweep()).toMatchObject([{ key: 't/own.csv' }]);
  const found = await t.sweep(FOLDER);
  expect(found).toMatchObject([{ key: `${FOLDER}old.csv` }]);
  await t.lake.files.land(found);
  expect(await t.sweep(FOLDER)).toEqual([]);
  expect(await t.data()).toEqual([{ id: 1 }]);
});

test("a table's folder lists the files of both buckets in order, from any key on", async () => {
  const t = setUp();
  for (const key of ['t/a.csv', 't/z.csv']) await t.own.put(key, Buffer.from('x'));
  for (const key of ['web/1.csv', 'web/2.csv', 'x.csv']) await t.logs.put(key, Buffer.from('x'));
  const all = ['t/a.csv', `${FOLDER}1.csv`, `${FOLDER}2.csv`, 't/z.csv'];
  for (const [index, after] of [undefined, ...all].entries())
    expect((await toArray(t.landing.list('t/', after))).map(({ key }) => key)).toEqual(all.slice(index));
});

test('a rejected file is retried, PURGE names the file, and the bucket is never written to', async () => {
  const t = setUp();
  await t.announce('web/a.csv', 'id,name\n1,Annika\n');
  expect(await t.announce('web/b.csv', 'id,name\nn/a,Bo\n')).toMatchObject([{ status: 'rejected' }]);
  await t.set('nullValues', 'n/a');
  expect(await t.lake.files.retry('t')).toMatchObject([{ file: `${FOLDER}b.csv`, status: 'committed' }]);
  expect(await t.rows("PURGE FROM t WHERE name = 'Annika'")).toMatchObject([
    { landingFiles: [`${FOLDER}a.csv`] },
  ]);
  await expect(t.landing.put(`${FOLDER}c.csv`, Buffer.from('x'))).rejects.toThrow('only reads');
  await expect(t.landing.delete([`${FOLDER}a.csv`])).rejects.toThrow('only reads');
  expect((await toArray(t.logs.list(''))).map(({ key }) => key)).toEqual(['web/a.csv', 'web/b.csv']);
});
