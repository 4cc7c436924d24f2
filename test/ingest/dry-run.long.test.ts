import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryFolder, testLake, writeFiles } from '../support/lake.ts';

/** Every file and folder of the lake, with when it last changed. */
const stateOf = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .toSorted()
    .map((name) => `${name} ${statSync(join(folder, name), { bigint: true }).mtimeNs}`);

/** Its `rehearse` expects a dry run to change nothing, and to give the receipts and columns of the load that follows. */
function rehearsing() {
  const t = testLake();
  const rehearse = async (table: string, files: Record<string, string>) => {
    const paths = writeFiles(temporaryFolder(), files);
    await t.lake.settled();
    const before = stateOf(t.folder);
    const previews = await t.lake.files.dryRun(table, paths);
    await t.lake.settled();
    expect(stateOf(t.folder)).toEqual(before);
    const receipts = await t.lake.files.ingest(table, paths);
    const timeless = (all: typeof receipts) =>
      all.map((one) => ({ ...one, at: '' })).toSorted((a, b) => a.file.localeCompare(b.file));
    expect(timeless(previews.flatMap((one) => one.receipts))).toEqual(timeless(receipts));
    for (const { table: name, columns } of previews.filter((one) => one.columns.length > 0))
      expect(Object.fromEntries(columns.map((one) => [one.name, one.type]))).toEqual(await t.types(name));
    return previews[0]!;
  };
  return { ...t, rehearse };
}

test('a dry run foretells a new table, new and wider columns, a duplicate, a change and a replacement', async () => {
  const { lake, rehearse } = rehearsing();
  expect(await rehearse('t', { 'a.csv': 'id,Due Day\n1,2026-01-02\n2,\n' })).toMatchObject({
    table: 'main.t',
    isNew: true,
    firstRows: [
      ['1', '2026-01-02'],
      ['2', null],
    ],
  });
  expect(await rehearse('t', { 'b.csv': 'id,Due Day,note\n2.5,,x\n' })).toMatchObject({
    isNew: false,
    columns: [
      { name: 'id', was: 'long' },
      { type: 'date', was: 'date' },
      { name: 'note', was: null },
    ],
    firstRows: [['2.5', null, 'x']],
  });
  expect(await rehearse('t', { 'b.csv': 'id,Due Day,note\n2.5,,x\n' })).toMatchObject({
    receipts: [{ status: 'duplicate' }],
    firstRows: [],
  });
  const { receipts } = await rehearse('t', { 'b.csv': 'id,Due Day,note\n3.5,,y\n' });
  await lake.sql(receipts[0]!.remedies![0]!);
  expect((await rehearse('t', { 'b.csv': 'id,Due Day,note\n3.5,,y\n' })).firstRows).toEqual([
    ['3.5', null, 'y'],
  ]);
});

test('a dry run goes through keys, bad rows, constraints, routes, clones and what is derived', async () => {
  const { lake, rehearse } = rehearsing();
  await lake.sql(`CREATE TABLE k (id INT, n INT) TBLPROPERTIES ('silt.ingest.key' = 'id');
    INSERT INTO k VALUES (1, 1), (2, 2); ALTER TABLE k ADD CONSTRAINT small CHECK (n < 100);
    CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM k; CREATE TABLE c SHALLOW CLONE k;
    CREATE TABLE q (id INT) TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine');
    CREATE ROUTE 'inbox/**' TO q`);
  for (const table of ['c', 'k'])
    expect((await rehearse(table, { 'a.csv': 'id,n\n2,5\n' })).firstRows).toEqual([['2', '5']]);
  const { receipts } = await rehearse('k', { 'b.csv': 'id,n\n3,500\n', 'c.csv': 'id,n\n4,4\n' });
  expect(receipts.map(({ status }) => status)).toEqual(['rejected', 'committed']);
  expect(await rehearse('inbox', { 'a.csv': 'id\n1\nx\n' })).toMatchObject({
    table: 'main.q',
    firstRows: [['1']],
    receipts: [{ rows: 1, badRows: 1 }],
  });
});

test("a file's own text is never a remedy", async () => {
  const { lake, rehearse } = rehearsing();
  await lake.sql('CREATE TABLE t (id INT)');
  const planted = 'ALTER TABLE other ALTER COLUMN x TYPE STRING';
  const [receipt] = (await rehearse('t', { 'a.csv': `id\n${planted}\n` })).receipts;
  expect(receipt!.error).toContain(planted);
  expect(receipt!.remedies).toEqual([
    expect.stringMatching(/^ALTER TABLE main.t ALTER COLUMN id TYPE STRING$/),
  ]);
});

test('a dry run takes the rights to read and to change the table', async () => {
  const { lake } = testLake();
  await lake.sql('CREATE TABLE t (id INT); CREATE USER ana');
  const ana = await lake.as('ana');
  const attempt = (table = 't') =>
    ana.files.dryRun(table, { content: Buffer.from('id\n1\n') }, { as: 'a.csv' });
  await expect(attempt()).rejects.toMatchObject({ code: 'access_denied' });
  await lake.sql('GRANT MODIFY ON TABLE t TO ana');
  await expect(attempt()).rejects.toThrow('lacks SELECT');
  await lake.sql('GRANT SELECT ON TABLE t TO ana');
  expect(await attempt()).toMatchObject([{ firstRows: [['1']] }]);
  await expect(attempt('fresh')).rejects.toMatchObject({ code: 'access_denied' });
});
