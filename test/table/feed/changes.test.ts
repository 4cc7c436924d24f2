import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const feed = (range: string) =>
  `SELECT concat_ws(' ', _commit_version, _change_type, id, p) FROM table_changes('main.t', ${range}) ORDER BY ALL`;

async function changed() {
  const t = testLake();
  await t.lake.sql(
    "CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, 'a' AS p; INSERT INTO t VALUES (2, 'b'); INSERT OVERWRITE t VALUES (3, 'a')",
  );
  return t;
}

test('the feed of any table follows from its files, by version or by time', async () => {
  const t = await changed();
  expect(await t.column(feed('1'))).toEqual(['1 insert 2 b', '2 delete 1 a', '2 delete 2 b', '2 insert 3 a']);
  const { timestamp } = (await t.rows('DESCRIBE HISTORY t'))[1];
  expect([
    await t.column(feed(`'${timestamp}', '${timestamp}'`)),
    await t.column(feed("'2000-01-01', 0")),
    await t.column(feed('3')),
  ]).toEqual([['1 insert 2 b'], ['0 insert 1 a'], []]);
  expect((await t.lake.sql("FROM table_changes('t', 0) c WHERE c._commit_version = 1")).stats).toMatchObject({
    filesRead: 1,
    filesSkipped: 4,
  });
  for (const range of ['4', '2, 1'])
    await expect(t.lake.sql(feed(range))).rejects.toMatchObject({ code: 'version_not_found' });
});

test('a range whose files are gone is an error, never part of the feed', async () => {
  const t = await changed();
  rmSync(join(t.folder, 'tables/main/t/p=b'), { recursive: true });
  await expect(t.lake.sql(feed('0'))).rejects.toMatchObject({ code: 'damaged_table' });
});

test("a new table's feed holds nothing of the dropped one", async () => {
  const t = await changed();
  await t.lake.sql("DROP TABLE t; CREATE TABLE t AS SELECT 9 AS id, 'z' AS p");
  expect(await t.column(feed('4'))).toEqual(['4 insert 9 z']);
  await expect(t.lake.sql(feed('0'))).rejects.toThrow('history starts at version 4');
});

test('a range crosses a widening, unless it holds a value that the wider type would change', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,p\n9007199254740993,a\n');
  await t.lake.sql("INSERT OVERWRITE t (id, p) VALUES (1, 'a')");
  await t.load('t/b.csv', 'id,p\n1.5,b\n');
  await t.lake.sql("INSERT INTO t (id, p) VALUES (2.5, 'c')");
  const last = (await t.rows('DESCRIBE HISTORY t'))[0].version;
  await expect(t.lake.sql(feed('0'))).rejects.toThrow('9007199254740993 of id does not fit double');
  expect(await t.column(feed('2, 2'))).toEqual(['2 delete 1.0 a', '2 insert 1.0 a', '2 insert 1.5 b']);
  expect([await t.column(feed('0, 0')), await t.column(feed(String(last)))]).toEqual([
    ['0 insert 9007199254740993 a'],
    [`${last} insert 2.5 c`],
  ]);
});
