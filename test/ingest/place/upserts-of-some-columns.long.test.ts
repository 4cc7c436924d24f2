import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

const FULL = 'id,v,email\n1,a,una@example.com\n2,b,ben@example.com\n';

async function keyed(settings: Record<string, string> = {}, create?: string) {
  const t = testLake();
  if (create) await t.lake.sql(create);
  for (const [name, value] of Object.entries({ key: 'id', ...settings })) await t.set(name, value);
  const held = () => t.column("SELECT concat_ws(',', id, v, email) FROM t ORDER BY id");
  return { ...t, held };
}

test.each([undefined, 'CREATE TABLE t (id INT, v STRING, email STRING) PARTITIONED BY (email)'])(
  'a file that lacks a column keeps its values, and an empty cell clears one (%s)',
  async (create) => {
    const t = await keyed({}, create);
    await t.load('t/a.csv', FULL);
    expect((await t.load('t/b.csv', 'id,v\n1,z\n2,\n3,c\n')).notes.join()).toContain('null in new rows');
    expect(await t.held()).toEqual(['1,z,una@example.com', '2,ben@example.com', '3,c']);
  },
);

test('files that arrive together each keep the columns that they lack', async () => {
  const t = await keyed();
  await t.load('t/a.csv', FULL);
  const receipts = await t.dropAll({ 't/b.csv': 'id,v\n1,z\n', 't/c.csv': 'id,email\n2,new@example.com\n' });
  expect(new Set(receipts.map(({ version }) => version)).size).toBe(1);
  expect(await t.held()).toEqual(['1,z,una@example.com', '2,b,new@example.com']);
});

test('files that arrive together and share a key both give it their columns', async () => {
  const t = await keyed();
  await t.dropAll({ 't/a.csv': FULL, 't/b.csv': 'id,v\n1,z\n', 't/c.csv': 'id,email\n1,new@example.com\n' });
  expect(await t.held()).toEqual(['1,z,new@example.com', '2,b,ben@example.com']);
});

test('a file that arrives after a later one still gives the columns that the later one lacks', async () => {
  const { store, upload } = versionedStore();
  const t = testLake({ store });
  await t.set('key', 'id');
  await t.lake.files.land([await upload('t/0.csv', 'id,v,email\n1,old,old@example.com\n')]);
  const [full, some] = [await upload('t/a.csv', FULL), await upload('t/b.csv', 'id,v\n1,y\n2,z\n')];
  for (const event of [some, full]) expect((await t.lake.files.land([event])).failures).toEqual([]);
  expect(await t.column("SELECT concat_ws(',', id, v, email) FROM t ORDER BY id")).toEqual([
    '1,y,una@example.com',
    '2,z,ben@example.com',
  ]);
});

test('a key that was cut gives back the whole of the row that it overwrote', async () => {
  const t = await keyed();
  await t.load('t/a.csv', FULL);
  await t.load('t/b.csv', 'v,id\nz,1');
  await t.load('t/b.csv', 'v,id\nz,10\n');
  expect(await t.held()).toEqual(['1,a,una@example.com', '2,b,ben@example.com', '10,z']);
});

test.each([
  ['b.jsonl', '{"id": 1, "v": "z"}\n', {}],
  ['b.csv', 'id,v\n1,z\n', { mode: 'replace' }],
  ['b.csv', 'id,v\n1,z\n', { mode: 'snapshot' }],
])('%s %j gives the whole row under %j', async (name, content, settings) => {
  const t = await keyed(settings);
  await t.load('t/a.csv', FULL);
  await t.load(`t/${name}`, content);
  expect((await t.held())[0]).toBe('1,z');
});
