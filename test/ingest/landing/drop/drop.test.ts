import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { toArray } from '../../../../lib/base/collections.ts';
import { sha256 } from '../../../../lib/base/hash.ts';
import { temporaryFolder, testLake, writeFiles } from '../../../support/lake.ts';

const file = (id: number | string) => `id,name\n${id},x\n`;

function droppingLake() {
  const t = testLake();
  const { files } = t.lake;
  /** Drops and waits. The lake is swept only once the wait has looked at the older receipts. */
  const dropAndWait = async (paths: string[], meanwhile: () => Promise<unknown> = () => files.sweep()) => {
    let running: Promise<unknown> | undefined;
    const onProgress = () => void (running ??= meanwhile());
    const receipts = await files.drop('t', paths, { waitMs: 30_000, onProgress });
    await running;
    return receipts;
  };
  const send = async (content: string, meanwhile?: () => Promise<unknown>) =>
    (await dropAndWait(writeFiles(temporaryFolder(), { 'a.csv': content }), meanwhile))[0];
  return { ...t, dropAndWait, send };
}

test('the answer is for that upload, whatever receipts its path and its bytes already have', async () => {
  const t = droppingLake();
  expect(await t.send(file(1))).toMatchObject({
    file: 't/a.csv',
    status: 'committed',
    version: 0,
    sha256: sha256(file(1)),
  });
  expect(await t.send(file(1))).toMatchObject({ status: 'duplicate', version: 0 });
  expect(await t.send(file(2))).toMatchObject({ status: 'rejected', code: 'changed_file' });
  await t.set('mode', 'replace');
  expect(await t.send(file(2))).toMatchObject({ status: 'committed', version: 2 });
  expect(await t.send(file(1))).toMatchObject({ status: 'committed', version: 3 });
});

test('bytes that were overwritten unread are not reported as loaded', async () => {
  const t = droppingLake();
  expect(await t.send(file(1), () => t.load('t/a.csv', file(2)))).toMatchObject({
    status: 'pending',
    notes: [expect.stringContaining('Other bytes took its place')],
  });
});

test('with nobody loading, the wait ends and the file stays', async () => {
  const t = droppingLake();
  await t.lake.sql(`CREATE ROUTE 'acme/*' TO orders`);
  const paths = writeFiles(temporaryFolder(), { 'a.csv': file(1) });
  expect(await t.lake.files.drop('acme', paths, { waitMs: 100 })).toMatchObject([
    { table: 'main.orders', status: 'pending', notes: [expect.stringContaining('within 0.1 s')] },
  ]);
  await expect(t.lake.files.drop('acme', [...paths, ...paths])).rejects.toThrow('Several of the files');
  expect((await toArray(t.stores.landing.list(''))).map(({ key }) => key)).toEqual(['acme/a.csv']);
});

test("an export's parts are answered when its marker has loaded them", async () => {
  const t = droppingLake();
  await t.set('marker', '_SUCCESS');
  const [marker] = writeFiles(temporaryFolder(), {
    'day/_SUCCESS': '',
    'day/a.csv': file(1),
    'day/b.csv': file(2),
  });
  for (const status of ['committed', 'duplicate'])
    expect(await t.dropAndWait([dirname(marker!)])).toMatchObject([
      { file: 't/day/a.csv', status, version: 2, rows: 1 },
      { file: 't/day/b.csv', status, version: 2, rows: 1 },
    ]);
  const [again] = writeFiles(temporaryFolder(), { 'day/_SUCCESS': '', 'day/c.csv': file(1) });
  await expect(t.lake.files.drop('t', [dirname(again!)])).rejects.toThrow('first delete landing/t/day/');
  expect(await t.stores.landing.head('t/day/c.csv')).toBeUndefined();
  await t.lake.files.drop('t', [again!], { as: 'day/_SUCCESS' });
});

test("an upload may be hidden only if it is its table's marker", async () => {
  const { lake, set } = testLake();
  const receive = (name: string) => lake.transfers.receive('t', name, Buffer.from(file(1)));
  await expect(receive('day/_SUCCESS')).rejects.toThrow('would be ignored');
  await set('marker', '_SUCCESS');
  for (const name of ['day/a.csv', 'day/_SUCCESS']) await receive(name);
  expect((await lake.files.sweep()).receipts).toContainEqual(
    expect.objectContaining({ status: 'committed', rows: 1 }),
  );
});

test('a file too large for one process can be dropped, and is not left pending when it is sent again', async () => {
  const { lake } = testLake({ limits: { wholeFileBytes: 200 } });
  const paths = writeFiles(temporaryFolder(), { 'a.csv': file(1) + '2,y\n'.repeat(60) });
  for (let sent = 0; sent < 2; sent++) {
    await lake.files.drop('t', paths);
    await lake.files.sweep();
    for (const { id } of await lake.jobs.list()) await lake.jobs.wait(id);
  }
  expect((await lake.files.loads()).rows).toMatchObject([{ status: 'committed', rows: 61 }]);
});
