import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

async function bronze() {
  const t = testLake({ hasCommitEvents: true });
  await t.lake.sql('CREATE TABLE b (id INT, n INT); INSERT INTO b VALUES (1, 10), (2, 20)');
  return { ...t, detail: async (name: string) => (await t.rows(`DESCRIBE DETAIL ${name}`))[0] };
}

test.each(['none', 'name'])(
  'CREATE OR REFRESH keeps the comments, properties and clustering of a view (column mapping: %s)',
  async (mode) => {
    const t = await bronze();
    const create = (clauses = '', more = '') =>
      t.lake.sql(
        `CREATE OR REFRESH MATERIALIZED VIEW m ${clauses} AS SELECT id, sum(n) AS total${more} FROM b GROUP BY id`,
      );
    await create(`TBLPROPERTIES ('delta.columnMapping.mode' = '${mode}')`);
    await t.lake
      .sql(`COMMENT ON TABLE m IS 'sums'; COMMENT ON COLUMN m.total IS 'in euros'; ALTER TABLE m CLUSTER BY (id);
      ALTER TABLE m SET TBLPROPERTIES ('silt.maintain.vacuum' = 'false', 'owner' = 'ana'); INSERT INTO b VALUES (1, 1)`);
    const properties = { 'silt.maintain.vacuum': 'false', owner: 'ana' };
    await create();
    expect(await t.detail('m')).toMatchObject({ description: 'sums', properties, clusteringColumns: ['id'] });

    await create("COMMENT 'totals' TBLPROPERTIES ('owner' = 'bo')", ', count(*) AS orders');
    expect(await t.detail('m')).toMatchObject({
      description: 'totals',
      properties: { ...properties, owner: 'bo' },
    });
    expect(await t.rows('DESCRIBE m')).toMatchObject([
      { comment: null },
      { comment: 'in euros' },
      { comment: null },
    ]);
    expect(await t.rows('FROM m WHERE id = 1')).toEqual([{ id: 1, total: 11, orders: 2 }]);
  },
);

test('CREATE OR REFRESH gives a streaming table its comment, and refuses another layout', async () => {
  const t = await bronze();
  const create = (clauses: string, idempotencyKey?: string) =>
    t.lake.sql(`CREATE OR REFRESH STREAMING TABLE s ${clauses} AS FROM STREAM(b)`, { idempotencyKey });
  await create("COMMENT 'first'");
  await t.lake.sql('INSERT INTO b VALUES (3, 30)');
  await create("COMMENT 'second'", 'key');
  await create('');
  expect(await t.detail('s')).toMatchObject({ description: 'second' });
  expect(await t.column('SELECT id FROM s ORDER BY id')).toEqual([1, 2, 3]);
  await expect(create('PARTITIONED BY (id)')).rejects.toMatchObject({ code: 'table_exists' });
});

test('CREATE OR REPLACE loses no row that a streaming table has kept', async () => {
  const t = await bronze();
  const keeping = "TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true')";
  const same = `CREATE OR REPLACE STREAMING TABLE s ${keeping} AS SELECT id FROM STREAM(b)`;
  // Until a row is deleted, there is nothing to lose.
  await t.lake.sql(
    `CREATE STREAMING TABLE s ${keeping} AS FROM STREAM(b); ${same}; DELETE FROM b WHERE id = 1`,
  );
  for (const next of [`INSERT INTO b VALUES (3, 30); ${same}`, 'DROP TABLE b']) {
    for (const sql of [
      `CREATE OR REPLACE STREAMING TABLE s ${keeping} AS FROM STREAM(b)`,
      'CREATE OR REPLACE STREAMING TABLE s AS SELECT id FROM STREAM(b)',
      'CREATE OR REFRESH MATERIALIZED VIEW s AS FROM b',
    ])
      await expect(t.lake.sql(sql), sql).rejects.toMatchObject({ code: 'refresh_stopped' });
    await t.lake.sql(next);
  }
  expect(await t.column('SELECT id FROM s ORDER BY id')).toEqual([1, 2, 3]);
});

test.each([
  ['PARTITIONED BY', 'partitionColumns'],
  ['CLUSTER BY', 'clusteringColumns'],
])('CREATE OR REFRESH keeps the %s of a view for as long as it has the column', async (clause, key) => {
  const { lake, rows } = testLake();
  const define = (select: string, layout = '') =>
    rows(`CREATE OR REFRESH MATERIALIZED VIEW v ${layout} AS SELECT ${select} FROM t; DESCRIBE DETAIL v`);
  await lake.sql('CREATE TABLE t AS SELECT 1 AS a, 2 AS b, 3 AS c');
  await define('a, b', `${clause} (a)`);
  expect(await define('a, b, c')).toMatchObject([{ [key]: ['a'] }]);
  expect(await define('b, c')).toMatchObject([{ [key]: [] }]);
});
