import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

type TestLake = ReturnType<typeof testLake>;
const file = (...ids: (number | string)[]) => `id,name\n${ids.map((id) => `${id},x\n`).join('')}`;
const ids = (t: TestLake) => t.column('SELECT id FROM t ORDER BY id');
const receipts = async (t: TestLake) =>
  (await t.lake.files.loads()).rows.map(({ file: name, status }) => `${name} ${status}`).toSorted();

async function marked(setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  await t.set('marker', '_SUCCESS');
  return t;
}

test('a folder waits for its marker, appears in one commit, and is replaced by a re-export', async () => {
  const t = await marked();
  await t.dropAll({ 't/x2/0.csv': file(9), 't/x2/_SUCCESS': '' });
  await t.dropAll({
    't/x/p=1/0.csv': file(1),
    't/x/p=2/1.csv': file(2),
    't/x/2.csv': '',
    't/x/_temporary/3.csv': file(3),
  });
  expect(await ids(t)).toEqual([9]);
  expect(await receipts(t)).toContain('t/x/p=1/0.csv pending');
  expect((await t.dropAll({ 't/x/_SUCCESS': '' })).map(({ version, rows }) => [version, rows])).toEqual([
    [3, 0],
    [3, 1],
    [3, 1],
  ]);
  expect(await t.column('SELECT p FROM t ORDER BY id')).toEqual([1, 2, null]);

  rmSync(join(t.folder, 'landing/t/x'), { recursive: true });
  await t.dropAll({ 't/x/new.csv': file(4) });
  expect(await ids(t)).toEqual([1, 2, 9]);
  await t.dropAll({ 't/x/_SUCCESS': '' });
  expect(await ids(t)).toEqual([4, 9]);
  expect(await receipts(t)).toEqual([
    't/x/2.csv superseded',
    't/x/new.csv committed',
    't/x/p=1/0.csv superseded',
    't/x/p=2/1.csv superseded',
    't/x2/0.csv committed',
  ]);
  expect(await t.dropAll({ 't/x/_SUCCESS': '', 't/x/new.csv': file(4) })).toMatchObject([
    { status: 'duplicate' },
  ]);
  expect([await receipts(t), (await toArray(t.lake.files.unannounced())).flat()]).toEqual([
    expect.not.arrayContaining(['t/x/new.csv pending']),
    [],
  ]);
});

test('one bad file rejects its folder, which a retry loads', async () => {
  const t = await marked();
  const answers = await t.dropAll({
    't/x/0.csv': file(1),
    't/x/1.csv': `${file(2)}Total,2\n`,
    't/x/_SUCCESS': '',
  });
  expect(answers).toMatchObject(
    Array.from({ length: 2 }, () => ({ status: 'rejected', error: expect.stringMatching(/^t\/x\/1.csv: /) })),
  );
  await t.set('footerRows', '0');
  await t.lake.files.retry();
  expect([await ids(t), await toArray(t.stores.quarantine.list(''))]).toEqual([['1', '2', 'Total'], []]);
});

test('a folder that is mended under its marker is no longer rejected after a retry', async () => {
  const t = await marked();
  await t.dropAll({ 't/x/0.csv': file(1), 't/x/1.csv': file('2,2'), 't/x/_SUCCESS': '' });
  await t.dropAll({ 't/x/1.csv': file(2) });
  await t.lake.files.retry();
  expect([await ids(t), await t.lake.status.problems()]).toEqual([[1, 2], []]);
  await t.dropAll({ 't/x/2.csv': file('3,3'), 't/x/_SUCCESS': '' });
  rmSync(join(t.folder, 'landing/t/x/2.csv'));
  await t.lake.files.retry();
  expect([await ids(t), await t.lake.status.problems()]).toEqual([[1, 2], []]);
});

test('the late event of an old marker does not load an export that is half written', async () => {
  const { store, upload } = versionedStore();
  const t = await marked({ store });
  await upload('t/x/0.csv', file(1));
  const old = await upload('t/x/_SUCCESS', '');
  await t.stores.landing.delete(['t/x/_SUCCESS', 't/x/0.csv']);
  await upload('t/x/1.csv', file(2));
  expect(await t.lake.files.land([old])).toEqual({ receipts: [], failures: [] });
});

test('ingest loads a marked folder whole, and unload takes it out whole', async () => {
  const t = await marked();
  const folder = temporaryFolder();
  const [first] = writeFiles(folder, { 'x/0.csv': file(1), 'x/1.csv': file(2), 'x/_SUCCESS': '' });
  expect(await t.lake.files.ingest('t', [first!])).toMatchObject([{ status: 'pending' }]);
  expect(await t.lake.files.ingest('t', [join(folder, 'x')])).toMatchObject([
    { file: 't/x/0.csv', version: 2 },
    { version: 2 },
  ]);
  await expect(t.lake.files.unload('t', '0.csv')).rejects.toThrow('Unload t/x/');
  expect(await t.lake.files.unload('t', 'x/')).toMatchObject({ rows: 2 });
  expect(await receipts(t)).toEqual(['t/x/0.csv removed', 't/x/1.csv removed']);
});

test('a folder that was loaded file by file is not doubled by its marker, which other tables ignore', async () => {
  const t = testLake();
  expect(await t.dropAll({ 't/x/0.csv': file(1), 't/x/_SUCCESS': '' })).toHaveLength(1);
  expect((await toArray(t.lake.files.unannounced())).flat()).toEqual([]);
  await t.set('marker', '_SUCCESS');
  await t.lake.files.sweep();
  expect([await ids(t), await receipts(t)]).toEqual([[1], ['t/x/0.csv committed', 't/x/0.csv committed']]);
});

test('files that wait load by retry once the marker is unset', async () => {
  const t = await marked();
  await t.drop('t/x/0.csv', file(1));
  await t.lake.sql("ALTER TABLE t UNSET TBLPROPERTIES ('silt.ingest.marker')");
  await t.lake.files.retry();
  expect(await receipts(t)).toEqual(['t/x/0.csv committed']);
});

test("a folder is dismissed and unloaded whole, by what any of its files' receipts says", async () => {
  const t = await marked();
  const first = async (status: string) =>
    (await t.lake.files.loads()).rows.find((one) => one.status === status && one.file.startsWith('t/x/'))!;
  await t.dropAll({ 't/y/0.csv': file(9), 't/y/_SUCCESS': '' });
  await t.dropAll({ 't/x/a.csv': file(1), 't/x/b.csv': file(2), 't/x/_SUCCESS': '' });
  await t.drop('t/x/b.csv', file('bad'));
  await t.drop('t/x/_SUCCESS', '');
  const { cameWith, sha256 } = await first('rejected');
  await t.lake.files.unload('t', cameWith!, { rejected: sha256! });
  expect([await t.lake.files.retry('t'), await ids(t)]).toEqual([[], [1, 2, 9]]);
  const { version } = await first('committed');
  for (const rows of [2, 0])
    expect(await t.lake.files.unload('t', cameWith!, { version: version! })).toMatchObject({ rows });
  expect(await ids(t)).toEqual([9]);
  expect((await receipts(t)).filter((one) => !one.endsWith('removed'))).toEqual(['t/y/0.csv committed']);
});
