import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { memoryStore } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

const csv = (id: number) => `id,name\n${id},x\n`;

async function exported(setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  await t.set('marker', '_SUCCESS');
  const send = async (parts: Record<string, number>) => {
    const files = Object.entries(parts).map(([name, id]) => [`t/x/${name}.csv`, csv(id)]);
    return (await t.dropAll({ ...Object.fromEntries(files), 't/x/_SUCCESS': '' })).at(-1);
  };
  await send({ 'd=1/part-a': 1, 'd=2/part-a': 2 });
  return { ...t, send, ids: () => t.column('SELECT id FROM t ORDER BY id') };
}

describe.each([
  ['folder', () => undefined],
  ['bucket', () => memoryStore()],
])('in a %s', (_, storeOf) => {
  test.each([
    ['keep', [1, 2, 3, 4], [1, 2, 3, 4, 5]],
    ['drop', [1, 4], [1, 5]],
  ])('new parts beside old ones are rejected until oldParts says %s', async (choice, retried, next) => {
    const t = await exported({ store: storeOf() });
    expect(await t.send({ 'd=2/part-b': 3 })).toMatchObject({
      code: 'changed_file',
      error: expect.stringMatching(/d=2\/part-b.csv .*d=2\/part-a.csv.*silt.ingest.oldParts/),
    });
    await t.send({ 'd=2/part-c': 4 });
    expect(await t.ids()).toEqual([1, 2]);
    await t.set('oldParts', choice);
    await t.lake.files.retry();
    expect([await t.ids(), await t.lake.status.problems()]).toEqual([retried, []]);
    await t.send({});
    await t.lake.files.sweep();
    expect(await t.ids()).toEqual(retried);
    await t.send({ 'd=2/part-d': 5 });
    expect(await t.ids()).toEqual(next);
  });

  test('a new subfolder, and parts that are written again, need no setting', async () => {
    const t = await exported({ store: storeOf() });
    await t.send({ 'd=3/part-b': 3 });
    await t.send({ 'd=1/part-a': 1, 'd=1/part-b': 4, 'd=2/part-a': 5, 'd=2/part-b': 6 });
    expect(await t.ids()).toEqual([1, 3, 4, 5, 6]);
  });
});

test('a copy of the lake knows its old parts', async () => {
  const [t, folder] = [await exported(), temporaryFolder()];
  await t.set('oldParts', 'drop');
  cpSync(t.folder, folder, { recursive: true });
  const copy = testLake({ folder });
  await copy.lake.files.sweep();
  await copy.dropAll({ 't/x/d=2/part-b.csv': csv(3), 't/x/_SUCCESS': '' });
  expect(await copy.column('SELECT id FROM t ORDER BY id')).toEqual([1, 3]);
});

test('silt drop sends new parts beside old ones once oldParts is set', async () => {
  const [t, folder] = [await exported(), temporaryFolder()];
  writeFiles(folder, { 'x/d=2/part-b.csv': csv(3), 'x/_SUCCESS': '' });
  await expect(t.lake.files.drop('t', [join(folder, 'x')])).rejects.toThrow('silt.ingest.oldParts');
  await t.set('oldParts', 'drop');
  await t.lake.files.drop('t', [join(folder, 'x')]);
  await t.lake.files.sweep();
  expect(await t.ids()).toEqual([1, 3]);
});
