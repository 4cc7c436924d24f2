// A streaming table that keeps deleted rows does so also where the delete is part of a transaction.
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

async function archived(definition: string) {
  const t = testLake({ hasCommitEvents: true });
  await t.lake.sql(`CREATE TABLE o AS FROM (VALUES (1, 'x'), (2, 'y')) AS o(id, item);
    CREATE STREAMING TABLE s TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true') AS ${definition}`);
  return { ...t, items: () => t.column('SELECT item FROM s ORDER BY item') };
}

test.each([
  'SELECT item FROM STREAM(o)',
  'SELECT item, random() AS lot FROM STREAM(o)',
  'CHANGES FROM STREAM(o) KEYS (id) SEQUENCE BY item',
])("a transaction's inserts come in, and the rows that it deletes stay: %s", async (definition) => {
  const { lake, items } = await archived(definition);
  await lake.sql(`INSERT INTO o VALUES (3, 'z');
    BEGIN; DELETE FROM o WHERE id IN (1, 3); INSERT INTO o VALUES (4, 'x'); COMMIT;
    INSERT INTO o VALUES (5, 'w'); REFRESH s`);
  expect(await items()).toEqual(['w', 'x', 'x', 'y', 'z']);
});

test('a transaction that both deletes and updates stops the table, which keeps its rows', async () => {
  const { lake, items } = await archived('SELECT item FROM STREAM(o)');
  await lake.sql("BEGIN; DELETE FROM o WHERE id = 1; UPDATE o SET item = 'z'; COMMIT");
  await expect(lake.sql('REFRESH s')).rejects.toMatchObject({ code: 'refresh_stopped' });
  expect(await items()).toEqual(['x', 'y']);
});
