// Updates and deletes in a source reach derived tables as changes.
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

/** With events on, nothing refreshes a table until the test does. */
async function shop(properties = '') {
  const t = testLake({ hasCommitEvents: true });
  await t.lake
    .sql(`CREATE TABLE o (id INT, item STRING, n INT) ${properties && `TBLPROPERTIES (${properties})`};
    INSERT INTO o VALUES (1, 'x', 1), (2, 'x', 1), (3, 'y', 2), (3, 'y', 2), (4, 'x', -1);
    CREATE TABLE p AS FROM (VALUES ('x', 10), ('y', 100)) AS p(item, price)`);
  return {
    ...t,
    /** Runs the statements, and refreshes the table, which must not be rebuilt. */
    async flow(sql: string, name = 's') {
      await t.lake.sql(sql);
      const [answer] = await t.rows(`REFRESH ${name}`);
      expect(answer, `${name} after ${sql}`).toMatchObject({ mode: 'incremental', reason: null });
      return answer.num_affected_rows;
    },
    sorted: (query: string) => t.column(`FROM (${query}) ORDER BY ALL`),
    metrics: async (name: string) => (await t.lake.table(name).history()).rows[0]!.operationMetrics,
  };
}

test.each([
  ['no feature', ''],
  ['deletion vectors', "'delta.enableDeletionVectors' = 'true'"],
  [
    'a change feed and column ids',
    "'delta.enableChangeDataFeed' = 'true', 'delta.columnMapping.mode' = 'id'",
  ],
])('with %s, only the rows of changed source rows are priced again', async (_, properties) => {
  const t = await shop(properties);
  await t.lake.sql(`CREATE STREAMING TABLE s (CONSTRAINT positive EXPECT (total > 0) ON VIOLATION DROP ROW)
    ${properties && `TBLPROPERTIES (${properties})`} AS SELECT n * price AS total FROM STREAM(o) JOIN p USING (item)`);
  await t.flow("UPDATE p SET price = price + 1; INSERT INTO o VALUES (5, 'x', 1), (3, 'y', 2)");
  const late = (await t.rows('DESCRIBE DETAIL o'))[0].version;
  expect(
    await t.flow('UPDATE p SET price = price + 1; OPTIMIZE o; OPTIMIZE s; DELETE FROM o WHERE id IN (1, 4)'),
  ).toBe(1);
  expect([await t.sorted('FROM s'), await t.sorted('FROM s_dropped')]).toEqual([[10, 11, 200, 200, 202], []]);
  await t.flow('MERGE INTO o USING (SELECT 5 AS id) AS m ON o.id = m.id WHEN MATCHED THEN UPDATE SET n = 3');
  expect(await t.sorted('FROM s')).toEqual([10, 36, 200, 200, 202]);
  await t.flow(`RESTORE o TO VERSION AS OF ${late - 1}`);
  expect([await t.sorted('FROM s'), await t.sorted('SELECT total FROM s_dropped')]).toEqual([
    [10, 12, 200, 200],
    [-12],
  ]);
  await t.flow("ALTER TABLE o ADD COLUMN note STRING; DELETE FROM o AS aliased WHERE aliased.item = 'y'");
  expect(await t.rows('FROM s ORDER BY ALL')).toEqual([{ total: 10 }, { total: 12 }]);
});

test('every shape of query keeps its chance values, and shows only its own columns', async () => {
  const t = await shop();
  const queries = [
    'SELECT *, uuid() AS tag FROM STREAM(o)',
    'WITH w AS (SELECT o.* EXCLUDE (n), n + 1 AS m FROM STREAM(o)) SELECT w.*, p.price, uuid() AS tag FROM p JOIN w USING (item)',
    'SELECT a AS id, unnest([1, 2]) AS part, uuid() AS tag FROM (FROM STREAM(o)) AS renamed(a) ORDER BY ALL',
    "SELECT id, uuid() AS tag FROM STREAM(o) UNION ALL BY NAME SELECT uuid() AS tag, id, 'b' AS side FROM STREAM(o)",
    'SELECT *, uuid() AS tag FROM (SELECT id, n, n * 2 AS m FROM STREAM(o)) UNPIVOT (v FOR k IN (n, m))',
  ];
  for (const [index, query] of queries.entries())
    await t.lake.sql(`CREATE STREAMING TABLE s${index} AS ${query}`);
  await t.lake.sql('DELETE FROM o WHERE id = 2');
  for (const [index, query] of queries.entries()) {
    const kept = await t.rows(`FROM s${index} WHERE id <> 2 ORDER BY tag`);
    await t.flow('SELECT 1', `s${index}`);
    expect(await t.rows(`FROM s${index} ORDER BY tag`)).toEqual(kept);
    const [plain] = await t.rows(query.replaceAll('STREAM(o)', 'o'));
    expect(Object.keys(kept[0])).toEqual(Object.keys(plain));
  }
});

test('a query of whole rows gives their own values, and says why a change rebuilds it', async () => {
  const t = await shop();
  await t.lake
    .sql(`CREATE STREAMING TABLE s AS SELECT to_json(o)::STRING AS j, price FROM STREAM(o) JOIN p USING (item) WHERE id < 3;
    DELETE FROM o WHERE id = 2`);
  expect((await t.rows('REFRESH s'))[0].reason).toMatch(
    /by DELETE in version 2, and its own rows do not record/,
  );
  expect(await t.column('SELECT j FROM s')).toEqual(['{"id":1,"item":"x","n":1}']);
});

test.each(['', ', uuid() AS tag'])('values that are easily confused are told apart%s', async (more) => {
  const t = await shop();
  await t.lake
    .sql(`CREATE TABLE v (k INT, f DOUBLE, l ARRAY<INT>, r STRUCT<a: INT>, m MAP<STRING, INT>, j VARIANT, part STRING);
    INSERT INTO v (k, f) VALUES (1, 0.0::DOUBLE), (2, '-0.0'::DOUBLE), (3, 'NaN'::DOUBLE), (4, NULL);
    INSERT INTO v (k, l) VALUES (5, []), (6, [NULL]); INSERT INTO v (k, r) VALUES (7, {'a': NULL});
    INSERT INTO v (k, m, j, part) VALUES (8, MAP {'a': 1}, 1::VARIANT, 'p'), (9, MAP {'a': 1}, '1'::VARIANT, 'p');
    CREATE STREAMING TABLE s PARTITIONED BY (part) AS SELECT * EXCLUDE (k)${more} FROM STREAM(v)`);
  const shown = (name: string) => t.sorted(`SELECT concat_ws('|', f, l, r, m, j::JSON) FROM ${name}`);
  for (const sql of [
    "UPDATE v SET f = '-0.0'::DOUBLE WHERE k = 1",
    'DELETE FROM v WHERE k IN (3, 5, 7, 8)',
  ]) {
    await t.flow(sql);
    expect(await shown('s')).toEqual(await shown('v'));
  }
});

test('a large file is compared with its copy, and only the file that holds the rows is written', async () => {
  const t = await shop();
  await t.lake
    .sql(`CREATE TABLE big AS SELECT range AS id, md5(range::STRING) AS text, range % 2 AS odd FROM range(400000);
    CREATE STREAMING TABLE s AS FROM STREAM(big); OPTIMIZE s`);
  expect((await t.rows('DESCRIBE DETAIL s'))[0].numFiles).toBeGreaterThan(1);
  expect(await t.flow('UPDATE big SET odd = 1 - odd WHERE id IN (10, 11)')).toBe(4);
  expect(await t.metrics('s')).toMatchObject({ numRemovedFiles: '1' });
  expect(await t.rows('FROM big EXCEPT ALL FROM s')).toEqual([]);
});

test('an unload and an upsert flow through', async () => {
  const t = await shop();
  await t.lake.sql(
    "CREATE TABLE f (id INT, n INT, _source_file STRING, _ingested_at TIMESTAMP); CREATE TABLE u (id INT, n INT) TBLPROPERTIES ('silt.ingest.key' = 'id')",
  );
  await t.lake.sql(
    'CREATE STREAMING TABLE s AS SELECT id, n * (SELECT min(price) FROM p) AS n FROM (SELECT id, n FROM STREAM(f) UNION ALL FROM STREAM(u))',
  );
  await t.drop('f/a.csv', 'id,n\n1,1\n');
  await t.drop('f/b.csv', 'id,n\n2,2\n');
  await t.drop('u/a.csv', 'id,n\n3,3\n4,4\n');
  await t.flow('SELECT 1');
  await t.drop('u/b.csv', 'id,n\n3,3\n4,5\n');
  await t.lake.files.unload('f', 'a.csv');
  await t.flow('UPDATE p SET price = 1');
  expect(await t.column('SELECT n FROM s ORDER BY id')).toEqual([20, 30, 5]);
});

test('where the old rows are gone, the table is rebuilt and says why', async () => {
  const t = await shop();
  await t.lake.sql(
    'CREATE STREAMING TABLE s AS FROM STREAM(o); CREATE MATERIALIZED VIEW g AS SELECT sum(n) AS total FROM o',
  );
  const folder = join(t.logFolder('o'), '..');
  const old = readdirSync(folder).filter((name) => name.endsWith('.parquet'));
  await t.lake.sql('DELETE FROM o WHERE id = 3');
  // Another engine's vacuum leaves no mark in the log.
  for (const name of old) rmSync(join(folder, name));
  for (const name of ['s', 'g'])
    expect((await t.rows(`REFRESH ${name}`))[0].reason).toMatch(/the earlier rows of main.o cannot be read/);
  expect([await t.sorted('SELECT id FROM s'), await t.column('FROM g')]).toEqual([[1, 2, 4], [1]]);
});

test('a view stays exact, and writes only the files whose groups changed', async () => {
  const t = await shop();
  const views = {
    whole:
      'SELECT item, count(*) AS c, sum(nullif(n, 1)) AS total, avg(n) AS mean, min(id) AS low FROM o GROUP BY ALL',
    floats: "SELECT item, sum([0.25, 1e20, 'NaN'::DOUBLE, 2, 1][id]) AS total FROM o GROUP BY item",
    joined:
      'SELECT item, sum(n * price) AS total, count(price) AS c FROM o LEFT JOIN p USING (item) GROUP BY item HAVING count(*) > 0',
    ungrouped: "SELECT 'all' AS item, count(*) AS c, sum(n) AS total FROM o",
    uncounted: 'SELECT item, 1 AS one FROM o GROUP BY item',
  };
  for (const [name, query] of Object.entries(views))
    await t.lake.sql(`CREATE MATERIALIZED VIEW ${name} PARTITIONED BY (item) AS ${query}`);
  for (const sql of [
    'DELETE FROM o WHERE id = 2',
    "UPDATE o SET item = 'x' WHERE id = 3; DELETE FROM p WHERE item = 'x'",
    "DELETE FROM o WHERE id > 1; INSERT INTO p VALUES ('x', 5), ('x', 6)",
    'TRUNCATE o',
  ]) {
    await t.lake.sql(sql);
    for (const [name, query] of Object.entries(views)) {
      await t.flow('SELECT 1', name);
      expect(await t.rows(`FROM ${name} ORDER BY ALL`), `${name} after ${sql}`).toEqual(
        await t.rows(`FROM (${query}) ORDER BY ALL`),
      );
    }
    if (sql.endsWith('id = 2'))
      expect(await t.metrics('whole')).toMatchObject({ numRemovedFiles: '1', numAddedFiles: '1' });
  }
});

test("a view's expectations count, drop and refuse its groups as they are now", async () => {
  const t = await shop();
  await t.lake.sql(`CREATE MATERIALIZED VIEW s (CONSTRAINT big EXPECT (total > 1) ON VIOLATION DROP ROW,
    CONSTRAINT few EXPECT (c < 3), CONSTRAINT sane EXPECT (total < 99) ON VIOLATION FAIL UPDATE)
    AS SELECT item, sum(n) AS total, count(*) AS c FROM o GROUP BY item`);
  const items = async () => [
    await t.sorted('SELECT item FROM s'),
    await t.sorted('SELECT item FROM s_dropped'),
  ];
  expect(await items()).toEqual([['y'], ['x']]);
  expect((await t.rows('DESCRIBE DETAIL s'))[0].expectations).toEqual({ big: 1, few: 1, sane: 0 });
  await t.flow("DELETE FROM o WHERE id = 4; UPDATE o SET n = 0 WHERE item = 'y'");
  expect(await items()).toEqual([['x'], ['y']]);
  await expect(t.lake.sql("INSERT INTO o VALUES (9, 'y', 100); REFRESH s")).rejects.toThrow(
    /sane.*"item":"y"/,
  );
  await t.flow('UPDATE o SET n = 5 WHERE id = 9');
  expect(await items()).toEqual([['x', 'y'], []]);
});

test('partial updates and tracked columns give one result, in whatever order the changes come', async () => {
  const t = await shop();
  const events = [
    "(1, 1, 'i', 'Ann', 'Oslo', {'a': 1, 'b': 1})",
    "(1, 2, 'u', NULL, 'Rome', {'a': NULL, 'b': 2})",
    "(1, 3, 'u', 'Anne', NULL, NULL)",
    "(1, 4, 'd', 'gone', 'gone', NULL)",
    "(1, 5, 'i', 'Anne', NULL, NULL)",
    "(1, 6, 'u', NULL, 'Bern', NULL)",
  ];
  const changes =
    "AS CHANGES FROM STREAM(c) KEYS (id) IGNORE NULL UPDATES APPLY AS DELETE WHEN track = 'd' SEQUENCE BY seq COLUMNS * EXCEPT (track, seq)";
  await t.lake
    .sql(`CREATE TABLE c (id INT, seq INT, track STRING, name STRING, city STRING, r STRUCT<a: INT, b: INT>);
    CREATE STREAMING TABLE one ${changes}; CREATE STREAMING TABLE s ${changes} STORED AS SCD TYPE 2 TRACK HISTORY ON * EXCEPT (city, r)`);
  for (const index of [5, 2, 0, 4, 2, 3, 1])
    await t.flow(`INSERT INTO c VALUES ${events[index]}; REFRESH one`);
  const spans = () =>
    t.column("SELECT concat_ws(' ', name, city, r.a, r.b, __START_AT, __END_AT) FROM s ORDER BY __START_AT");
  expect(await spans()).toEqual(['Ann Rome 1 2 1 3', 'Anne Rome 1 2 3 4', 'Anne Bern 5']);
  expect(await t.rows('SELECT name, city, r FROM one')).toEqual([{ name: 'Anne', city: 'Bern', r: null }]);
  await t.flow('DELETE FROM c WHERE seq = 4');
  expect(await spans()).toEqual(['Ann Rome 1 2 1 3', 'Anne Bern 1 2 3']);

  await t.lake.sql("PURGE FROM c WHERE city = 'Oslo' CASCADE");
  for await (const { key } of t.store.list('tables/'))
    expect(key.endsWith('.parquet') && (await t.store.get(key))!.bytes.includes('Oslo'), key).toBe(false);
  await expect(t.lake.sql(`CREATE STREAMING TABLE x ${changes} TRACK HISTORY ON name`)).rejects.toThrow(
    /SCD TYPE 2/,
  );
  await expect(
    t.lake.sql(`CREATE STREAMING TABLE x ${changes} STORED AS SCD TYPE 2 TRACK HISTORY ON nome`),
  ).rejects.toThrow(/no column "nome"/);
});

test('changes that were joined to a table keep what they were joined to', async () => {
  const t = await shop();
  await t.lake.sql(
    `CREATE STREAMING TABLE s AS CHANGES FROM (FROM STREAM(o) JOIN p USING (item)) KEYS (item) SEQUENCE BY id`,
  );
  await t.flow('DELETE FROM p; DELETE FROM o WHERE id = 4');
  expect(await t.column("SELECT id || ' ' || price FROM s ORDER BY id")).toEqual(['2 10', '3 100']);
});

test('a purge erases the events of a table that keeps deleted rows, so that none comes back', async () => {
  const t = await shop();
  await t.lake.sql(`CREATE STREAMING TABLE s TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true')
    AS CHANGES FROM STREAM(o) KEYS (id) IGNORE NULL UPDATES SEQUENCE BY n;
    DELETE FROM o WHERE id < 3; REFRESH s; PURGE FROM o WHERE item = 'y' CASCADE; PURGE FROM s WHERE id = 2`);
  await t.flow('INSERT INTO o VALUES (3, NULL, 9)');
  expect(await t.column('SELECT concat(id, item) FROM s ORDER BY id')).toEqual(['1x', '3', '4x']);
});
