import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

async function withSources() {
  const t = testLake();
  await t.lake
    .sql(`CREATE TABLE t (id INT, price DECIMAL(9, 2)); INSERT INTO t VALUES (1, 1), (2, 2), (2, 2); INSERT INTO t VALUES (3, 3), (NULL, 4);
    CREATE TABLE u AS FROM (VALUES (1, 'a'), (2, 'b'), (9, 'a')) AS u(id, kind);
    CREATE TABLE rates AS FROM (VALUES ('a', 1.111), ('b', 10)) AS rates(kind, rate)`);
  return { ...t, prices: () => t.column('SELECT price::DOUBLE FROM t ORDER BY id') };
}

test('UPDATE FROM sets each matching row from its source row, and is an UPDATE in the history', async () => {
  const t = await withSources();
  expect(
    await t.rows("UPDATE t AS o SET price = price + u.id FROM u WHERE o.id = u.id AND kind = 'b'"),
  ).toMatchObject([{ num_updated_rows: 2 }]);
  expect(await t.rows('DESCRIBE HISTORY t LIMIT 1')).toMatchObject([{ operation: 'UPDATE' }]);
  await t.lake.sql(
    'WITH top AS (SELECT max(id) AS id FROM t) UPDATE t SET price = 0 FROM top WHERE t.id = top.id',
  );
  expect(await t.prices()).toEqual([1, 4, 4, 0, 4]);
});

test.each([
  'u JOIN rates USING (kind) WHERE t.id = u.id',
  'u, rates r WHERE t.id = u.id AND r.kind = u.kind',
  '(u JOIN rates ON u.kind = rates.kind) WHERE t.id = u.id',
])('UPDATE and DELETE take several tables: %s', async (rest) => {
  const t = await withSources();
  await t.lake.sql(`UPDATE t SET price = price * rate FROM ${rest}`);
  expect(await t.prices()).toEqual([1.11, 20, 20, 3, 4]);
  expect(await t.rows(`DELETE FROM t USING ${rest}`)).toMatchObject([{ num_deleted_rows: 3 }]);
  expect(await t.prices()).toEqual([3, 4]);
});

test.each(['rates', 'rates, (SELECT 1) AS one'])(
  'a row that several rows of %s match is not updated, but is deleted once',
  async (from) => {
    const t = await withSources();
    await expect(t.lake.sql(`UPDATE t SET price = 0 FROM ${from} WHERE id IS NULL`)).rejects.toMatchObject({
      code: 'ambiguous_match',
    });
    expect(await t.rows(`DELETE FROM t USING ${from} WHERE id IS NULL`)).toMatchObject([
      { num_deleted_rows: 1 },
    ]);
    expect(await t.prices()).toEqual([1, 2, 2, 3]);
  },
);

test('a column that two tables have must be qualified, and the table itself needs an alias', async () => {
  const t = await withSources();
  for (const from of ['u', 'u, rates'])
    await expect(t.lake.sql(`DELETE FROM t USING ${from} WHERE id = u.id`)).rejects.toThrow('Ambiguous');
  await expect(t.lake.sql('DELETE FROM t USING t WHERE true')).rejects.toThrow('Give one an alias');
  await expect(t.lake.sql('UPDATE t SET price = random() FROM u, rates')).rejects.toThrow('one subquery');
  await t.lake.sql('DELETE FROM t USING t AS later WHERE t.id < later.id');
  expect(await t.prices()).toEqual([3, 4]);
});

test('after USE, bare names in such a change, and in a macro, mean that schema', async () => {
  const t = await withSources();
  await t.lake
    .sql(`CREATE TABLE s.t AS FROM t; CREATE TABLE s.u AS SELECT 3 AS id; USE s; CREATE MACRO ids() AS TABLE FROM u;
    DELETE FROM t USING u, ids() AS again WHERE t.id = u.id AND u.id = again.id`);
  expect([await t.column('SELECT count(*) FROM s.t'), await t.column('FROM s.ids()')]).toEqual([[4], [3]]);
});
