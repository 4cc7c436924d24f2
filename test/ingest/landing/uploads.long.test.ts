import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const IDS = 'SELECT id FROM t ORDER BY id';
const file = (id: number | string) => `id,name\n${id},x\n`;
const statuses = async ({ lake }: ReturnType<typeof testLake>) =>
  (await lake.files.loads()).rows.map(({ status }) => status);

test('a mended upload supersedes its rejection', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id INT, name STRING)');
  await t.send('t/a.csv', file('N/A'));
  await t.send('t/a.csv', file(1));
  expect([await statuses(t), await t.lake.files.retry(), await t.column(IDS)]).toEqual([
    ['superseded', 'committed'],
    [],
    [1],
  ]);
});

test.for([
  ['replace', [2]],
  ['snapshot', [2]],
  ['append', [1, 2]],
] as const)('other bytes under an uploaded name follow the mode %s', async ([mode, ids]) => {
  const t = testLake();
  await t.set('mode', mode);
  for (const id of [1, 2]) await t.send('t/a.csv', file(id));
  expect(await t.column(IDS)).toEqual(ids);
});

test('an upload of an earlier snapshot makes it the table again', async () => {
  const t = testLake();
  await t.set('mode', 'snapshot');
  for (const id of [1, 2, 1]) await t.send(`t/${id}.csv`, file(id));
  expect(await t.column(IDS)).toEqual([1]);
});

test('uploads of one name that come faster than they load are all loaded', async () => {
  const t = testLake();
  await t.set('mode', 'append');
  await Promise.all(
    [1, 2, 3].map((id) => t.lake.transfers.receive('t', 'a.csv', Buffer.from(`id,name\n${id},x`))),
  );
  await t.lake.files.sweep();
  expect(await t.column(IDS)).toEqual([1, 2, 3]);
});

test('a retry can be of one path, or of one of its rejections', async () => {
  const t = testLake();
  await t.dropAll({ 't/a.csv': file(1), 't/b.csv': file(2) });
  const { sha256 } = await t.drop('t/a.csv', file(3));
  await t.dropAll({ 't/a.csv': file(4), 't/b.csv': file(5) });
  await t.set('mode', 'append');
  await t.lake.files.retry('t', { file: 't/a.csv', sha256: sha256! });
  expect(await t.column(IDS)).toEqual([1, 2, 3]);
  await t.lake.files.retry('t', { file: 't/b.csv' });
  expect(await t.column(IDS)).toEqual([1, 2, 3, 5]);
});

test('a rejection that is named by its hash is dismissed once, and no rows go', async () => {
  const t = testLake();
  await t.load('t/a.csv', file(1));
  const { sha256 } = await t.drop('t/a.csv', file(2));
  const dismiss = () => t.lake.files.unload('t', 't/a.csv', { rejected: sha256! });
  await dismiss();
  await expect(dismiss()).rejects.toMatchObject({ code: 'not_found' });
  expect([await statuses(t), await t.column(IDS)]).toEqual([['committed', 'removed'], [1]]);
});
