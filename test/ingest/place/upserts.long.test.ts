import { expect, test } from 'vitest';
import { intercepted, isLogEntry, memoryStore } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

type TestLake = ReturnType<typeof testLake>;
const csv = (...rows: string[]) => `id,v\n${rows.join('\n')}\n`;
const pairs = (t: TestLake) => t.column("SELECT concat(id, ',', v) FROM t ORDER BY id");

async function keyed(setup?: Parameters<typeof testLake>[0], key = 'id') {
  const t = testLake(setup);
  await t.set('key', key);
  return t;
}

test('each file updates its keys and adds the others, and files of one batch go in order', async () => {
  const t = await keyed();
  await t.load('t/a.csv', csv('1,a', '2,a', '2,a'));
  const receipts = await t.dropAll({ 't/b.csv': csv('2,b', '3,b'), 't/c.csv': csv('3,c') });
  expect(receipts.map(({ version }) => version)).toEqual([3, 3]);
  await t.load('t/a.csv', csv('4,d'));
  expect(await pairs(t)).toEqual(['1,a', '2,b', '3,c', '4,d']);
});

test('a late file adds its keys, but leaves those of later uploads', async () => {
  const { store, upload } = versionedStore();
  const t = await keyed({ store });
  const events = [];
  for (const [index, keys] of [[1, 2, 3, 4, 5], [2, 3], [3, 4], [4]].entries())
    events.push(await upload(`t/${index}.csv`, csv(...keys.map((key) => `${key},${index}`))));
  await t.lake.files.land([events[1]!, events[3]!]);
  await t.lake.files.land([events[0]!, events[2]!]);
  expect(await pairs(t)).toEqual(['1,0', '2,1', '3,2', '4,3', '5,0']);
});

test('bytes that are sent again are a duplicate until another file has overwritten them', async () => {
  const t = await keyed();
  await t.load('t/a.csv', csv('1,a'));
  await t.load('t/b.csv', csv('2,b'));
  expect(await t.drop('t/a.csv', csv('1,a'))).toMatchObject({ status: 'duplicate' });
  await t.load('t/c.csv', csv('1,c'));
  expect(await t.send('t/a.csv', csv('1,a'))).toMatchObject({ status: 'committed' });
  expect(await pairs(t)).toEqual(['1,a', '2,b']);
});

test('sequenceBy outranks upload order, which settles its ties; null is lowest', async () => {
  const t = await keyed();
  await t.set('sequenceBy', 'Seq No');
  const rows = (...lines: string[]) => `id,Seq No,v\n${lines.join('\n')}\n`;
  await t.load('t/a.csv', rows('1,10,a', '1,9,old', '2,5,a', '3,,a', '4,1,a'));
  await t.load('t/b.csv', rows('1,9,b', '2,5,b', '3,0,b', '4,,b'));
  expect(await pairs(t)).toEqual(['1,a', '2,b', '3,b', '4,a']);
});

test('rows that tie and differ reject their file, and no other', async () => {
  const t = await keyed();
  const receipts = await t.dropAll({ 't/a.csv': csv('1,a', '7,x', '7,y'), 't/b.csv': csv('1,b') });
  expect(receipts[0]!.error).toMatch(/\{"id":7\}.*ALTER TABLE.*sequenceBy/);
  expect(await pairs(t)).toEqual(['1,b']);
});

test('a null in the key matches null', async () => {
  const t = await keyed({}, 'id, part');
  await t.load('t/a.csv', 'id,part,v\n1,,a\n1,2,a\n');
  await t.load('t/b.csv', 'id,part,v\n1,,b\n');
  expect(await t.column('SELECT v FROM t ORDER BY part')).toEqual(['a', 'b']);
});

test('a file without the key is rejected', async () => {
  const t = await keyed();
  await t.load('t/a.csv', csv('1,a'));
  expect(await t.rejection('t/b.csv', 'v\nb\n')).toContain('no column "id"');
});

test('with replace a file takes out its own rows, and with snapshot all others', async () => {
  const t = await keyed();
  await t.set('mode', 'replace');
  await t.dropAll({ 't/a.csv': csv('1,a', '2,a'), 't/b.csv': csv('3,b', '4,b') });
  await t.load('t/a.csv', csv('2,c', '3,c'));
  expect(await pairs(t)).toEqual(['2,c', '3,c', '4,b']);
  await t.set('mode', 'snapshot');
  await t.load('t/d.csv', csv('9,d', '9,d'));
  expect(await pairs(t)).toEqual(['9,d']);
});

test('a table without lineage takes upserts, and refuses one whose turn has passed', async () => {
  const { store, upload } = versionedStore();
  const t = testLake({ store });
  await t.lake.sql("CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('silt.ingest.key' = 'id')");
  const [a, b, c] = [
    await upload('t/a.csv', csv('1,a')),
    await upload('t/b.csv', csv('1,b')),
    await upload('t/c.csv', csv('1,c')),
  ];
  await t.lake.files.land([c, b]);
  expect((await t.lake.files.land([a])).receipts[0]!.error).toContain('uploaded before t/b.csv');
  expect(await pairs(t)).toEqual(['1,c']);
});

test('a load that widens, replaces and upserts is one commit, though appends keep winning', async () => {
  const rival = await keyed({ store: memoryStore() });
  await rival.set('mode', 'replace');
  await rival.dropAll({ 't/a.csv': csv('1,1', '2,1'), 't/b.csv': csv('3,1') });
  let appended = 0;
  const store = intercepted(rival.store, async (method, key, carryOut) => {
    const isLeased = await rival.stores.tables.head('main/t/_silt/lease');
    if (isLogEntry(method, key) && !isLeased)
      await rival.lake.table('t').append([{ id: 100 + appended++, v: 7 }]);
    return carryOut();
  });
  const t = testLake({ store });
  const { version } = await t.load('t/a.csv', csv('2,2.5', '3,2.5'));
  expect([appended, version]).toEqual([2, 6]);
  expect(await pairs(t)).toEqual(['2,2.5', '3,2.5', '100,7.0', '101,7.0']);
});

test('rows are upserted by a given key, into a new table too, and absent columns keep their values', async () => {
  const t = testLake();
  const table = t.lake.table('t');
  await expect(table.upsert([{ id: 1 }])).rejects.toThrow('needs a key');
  await table.upsert(
    [
      { id: 1, v: 'a', n: 1 },
      { id: 1, v: 'a', n: 1 },
      { id: 2, v: 'a', n: 2 },
    ],
    { key: 'id' },
  );
  expect(
    await table.upsert(
      [
        { id: 2, n: 2.5 },
        { id: 3, n: 3 },
      ],
      { key: ['ID'] },
    ),
  ).toMatchObject({ version: 1, rows: 2 });
  await expect(
    table.upsert(
      [
        { id: 1, v: 'x' },
        { id: 1, v: 'y' },
      ],
      { key: 'id' },
    ),
  ).rejects.toThrow('Two rows');
  await t.set('key', 'id');
  await table.upsert([{ id: 1, v: null }]);
  expect(await t.rows('FROM t ORDER BY id')).toEqual([
    { id: 1, v: null, n: 1 },
    { id: 2, v: 'a', n: 2.5 },
    { id: 3, v: null, n: 3 },
  ]);
});

test.each(['append', 'replace'])(
  'a row that a key cut short has overwritten comes back with the rest of the file (%s)',
  async (mode) => {
    const t = await keyed();
    await t.set('mode', mode);
    await t.load('t/a.csv', 'v,id\n5,1\n');
    for (const text of ['v,id\n6,1', 'v,id\n6,12', 'v,id\n6,123\n7.5,4\n']) await t.load('t/b.csv', text);
    expect(await pairs(t)).toEqual(['1,5.0', '4,7.5', '123,6.0']);
  },
);
