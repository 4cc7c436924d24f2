import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { MemoryStore } from '../../support/memory-store.ts';
import { testLake } from '../../support/lake.ts';

const VECTORS = "'delta.enableDeletionVectors' = 'true'";
const FEED = "'delta.enableChangeDataFeed' = 'true'";

/** Ids 0 to 29 in three files, or one for each `p` too. */
async function filled(clauses = '', t = testLake()) {
  await t.lake.sql(`CREATE TABLE t (id BIGINT NOT NULL, v STRING, p INT) ${clauses};
    ${[0, 10, 20].map((from) => `INSERT INTO t SELECT range, 'v' || range, range // 15 FROM range(${from}, ${from + 10})`).join(';')}`);
  const kinds = (version: number) =>
    t
      .actions(version)
      .flatMap((action) => Object.keys(action))
      .filter((kind) => kind !== 'commitInfo')
      .toSorted();
  return { ...t, kinds, one: async (sql: string) => (await t.rows(sql))[0] };
}

describe.each([
  ['copies', `TBLPROPERTIES (${FEED})`],
  ['vectors and partitions', `PARTITIONED BY (p) TBLPROPERTIES (${FEED}, ${VECTORS})`],
])('with %s', (_, clauses) => {
  test('every clause of a MERGE acts once, and the feed says so', async () => {
    const t = await filled(clauses);
    expect(
      await t.one(`MERGE INTO t USING (VALUES (1, 'a'), (2, 'gone'), (3, 'skip'), (40, 'new'), (41, 'other'), (42, 'skip')) AS s(id, v) ON t.id = s.id
        WHEN MATCHED AND s.v = 'gone' THEN DELETE
        WHEN MATCHED AND s.v <> 'skip' THEN UPDATE SET t.v = t.v || s.v, p = 7
        WHEN NOT MATCHED AND v = 'new' THEN INSERT VALUES (id, v, NULL)
        WHEN NOT MATCHED BY TARGET AND v <> 'skip' THEN INSERT (id) VALUES (s.id)
        WHEN NOT MATCHED BY SOURCE AND id = 28 THEN UPDATE SET v = CASE WHEN v = 'v28' THEN 'last' END
        WHEN NOT MATCHED BY SOURCE AND id > 27 THEN DELETE`),
    ).toEqual({
      version: 4,
      num_affected_rows: 6,
      num_updated_rows: 2,
      num_deleted_rows: 2,
      num_inserted_rows: 2,
    });
    expect(
      await t.column(
        "SELECT concat_ws(' ', _change_type, id, v, p) FROM table_changes('t', 4) ORDER BY id, 1",
      ),
    ).toEqual([
      'update_postimage 1 v1a 7',
      'update_preimage 1 v1 0',
      'delete 2 v2 0',
      'update_postimage 28 last 1',
      'update_preimage 28 v28 1',
      'delete 29 v29 1',
      'insert 40 new',
      'insert 41',
    ]);
    expect(
      await t.column("SELECT concat_ws(' ', id, v, p) FROM t WHERE id NOT BETWEEN 4 AND 27 ORDER BY id"),
    ).toEqual(['0 v0 0', '1 v1a 7', '3 v3 0', '28 last 1', '40 new', '41']);
    expect(await t.lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
  });

  test('REPLACE WHERE swaps just those rows, and refuses a row outside them', async () => {
    const t = await filled(clauses);
    await expect(t.lake.sql("INSERT INTO t REPLACE WHERE id < 5 VALUES (5, 'x', 0)")).rejects.toThrow(
      /does not hold for the new row.*"id":5/,
    );
    expect(await t.one("INSERT INTO t REPLACE WHERE id IN (1, 2, 3) (SELECT 2, 'x', 0)")).toMatchObject({
      version: 4,
      num_inserted_rows: 1,
      num_deleted_rows: 3,
    });
    expect(await t.column('SELECT v FROM t WHERE id < 5 ORDER BY id')).toEqual(['v0', 'x', 'v4']);
    expect(await t.column("SELECT _change_type FROM table_changes('t', 4) ORDER BY 1")).toEqual([
      'delete',
      'delete',
      'delete',
      'insert',
    ]);
  });
});

test('only a file with a match is touched, and no match makes no commit', async () => {
  const t = await filled();
  expect(await t.one("UPDATE t SET v = 'x' WHERE v LIKE '%12'")).toEqual({
    version: 4,
    num_affected_rows: 1,
    num_updated_rows: 1,
  });
  expect(t.kinds(4)).toEqual(['add', 'remove']);
  for (const sql of [
    'DELETE FROM t WHERE NULL',
    "DELETE FROM t WHERE nullif(v, v) = 'x'",
    'UPDATE t SET v = 1 WHERE id = 99',
    'MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT (id) VALUES (id)',
  ])
    expect(await t.one(sql)).toMatchObject({ version: 4, num_affected_rows: 0 });
});

test('a vector grows with each delete, and an emptied file is removed', async () => {
  const t = await filled(`TBLPROPERTIES (${VECTORS})`);
  await t.lake.sql(
    'DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id IN (0, 9); DELETE FROM t WHERE id < 10',
  );
  const { add } = t.actions(5).find((action) => action.add);
  expect([add.deletionVector.cardinality, JSON.parse(add.stats)]).toMatchObject([
    3,
    { numRecords: 10, tightBounds: false },
  ]);
  expect(t.kinds(6)).toEqual(['remove']);
  expect(
    await t.column(
      "SELECT list(id ORDER BY id) FROM table_changes('t', 4) GROUP BY _commit_version ORDER BY _commit_version",
    ),
  ).toEqual([[1], [0, 9], [2, 3, 4, 5, 6, 7, 8]]);
});

test("files are skipped by the source's keys, and a delete by partition reads none", async () => {
  const store = new MemoryStore(systemRuntime);
  const t = await filled('PARTITIONED BY (p)', testLake({ store }));
  const keys: string[] = [];
  for await (const { key } of store.list('tables/main/t/')) if (key.endsWith('.parquet')) keys.push(key);
  const files = await t.rows('DESCRIBE DETAIL t');
  expect(files[0].numFiles).toBe(4);
  // Version 2 holds the ids between the source's two.
  const log = (await store.get(`tables/main/t/_delta_log/${'2'.padStart(20, '0')}.json`))!.bytes.toString();
  await store.delete(keys.filter((key) => log.includes(key.slice('tables/main/t/'.length))));
  expect(
    await t.one(
      'MERGE INTO t USING (VALUES (0), (29)) s(k) ON (k = t.id AND v IS NOT NULL) WHEN MATCHED THEN DELETE',
    ),
  ).toMatchObject({ num_deleted_rows: 2 });
  expect(await t.one('DELETE FROM t WHERE p % 2 = 1')).toMatchObject({ num_deleted_rows: 14 });
  expect(await t.one('TRUNCATE TABLE t')).toMatchObject({ num_deleted_rows: 14 });
});

test('several source rows for one row refuse an update, and delete it once', async () => {
  const t = await filled(`TBLPROPERTIES (${FEED})`);
  const merge = "MERGE INTO t USING (VALUES (1, 'a'), (1, 'b')) s(id, v) ON t.id = s.id WHEN MATCHED THEN";
  await expect(t.lake.sql(`${merge} UPDATE SET v = s.v`)).rejects.toMatchObject({
    code: 'ambiguous_match',
    message: expect.stringContaining('{"id":1,"v":"b"}'),
  });
  expect(await t.one(`${merge} DELETE`)).toMatchObject({ version: 4, num_deleted_rows: 1 });
  expect(await t.column("SELECT id FROM table_changes('t', 4)")).toEqual([1]);
});

test('subqueries, past versions and the table itself can be read', async () => {
  const t = await filled();
  await t.lake.sql(`CREATE TABLE u AS SELECT range AS id, 'u' || range AS w FROM range(3);
    UPDATE t AS x SET v = (SELECT w FROM u WHERE u.id = x.id) WHERE id IN (SELECT id FROM u WHERE id > 0);
    DELETE FROM t WHERE id > (SELECT avg(id) FROM t) - 11 AND NOT EXISTS (FROM u WHERE u.id = t.id - 20);
    MERGE INTO t AS now USING t VERSION AS OF 3 AS old ON now.id = old.id WHEN MATCHED AND now.id = 2 THEN UPDATE SET * WHEN NOT MATCHED AND id = 9 THEN INSERT *`);
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual([
    'v0',
    'u1',
    'v2',
    'v3',
    'v9',
    'v20',
    'v21',
    'v22',
  ]);
});

test('nested fields are set one by one, and evolution adds what the source brings', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (id INT, s STRUCT<a: INT, b: STRUCT<c: STRING, d: DATE>>);
    INSERT INTO t VALUES (1, {a: 1, b: {c: 'c', d: NULL}}), (2, NULL);
    UPDATE t SET s.b.d = '2026-12-31', t.s.a = s.a + 1;
    MERGE WITH SCHEMA EVOLUTION INTO t USING (SELECT 3 AS id, {z: true, a: 5} AS s, 'n' AS note, 0 AS unused) src ON t.id = src.id WHEN NOT MATCHED THEN INSERT * EXCEPT (unused)`);
  expect(await t.rows('FROM t ORDER BY id')).toEqual([
    { id: 1, s: { a: 2, b: { c: 'c', d: '2026-12-31' }, z: null }, note: null },
    { id: 2, s: { a: null, b: { c: null, d: '2026-12-31' }, z: null }, note: null },
    { id: 3, s: { a: 5, b: null, z: true }, note: 'n' },
  ]);
});

test('a quotient rounds as a decimal would, and its noise is never stored', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (n DECIMAL(6,2), wide DECIMAL(38,18));
    INSERT INTO t VALUES (2.01, 1234567890.1), (-2.01, 0.00001), (0.01, 1e19), (NULL, NULL);
    UPDATE t SET n = n / (SELECT CASE WHEN n = 0.01 THEN 200 ELSE 2 END), wide = wide / 2`);
  expect(await t.column("SELECT concat_ws(' ', n, wide) FROM t ORDER BY n")).toEqual([
    '-1.01 0.000005000000000000',
    '0.00 5000000000000000000.000000000000000000',
    '1.01 617283945.050000000000000000',
    '',
  ]);
  await expect(t.lake.sql('UPDATE t SET wide = wide / 7')).rejects.toThrow(/as a DOUBLE.*round/);
});

test('arithmetic is rounded to a decimal column, and a copied value must fit', async () => {
  const t = testLake();
  await t.lake.sql(
    'CREATE TABLE t (n INT, d DECIMAL(6,2)); INSERT INTO t VALUES (3, 1.25); UPDATE t SET d = d * 1.1',
  );
  expect(await t.column('SELECT d FROM t')).toEqual([1.38]);
  for (const set of ['d = 1.255', 'n = n / 2'])
    await expect(t.lake.sql(`UPDATE t SET ${set}`)).rejects.toMatchObject({ code: 'type_mismatch' });
});

test('a refused statement names its cause, and leaves no file', async () => {
  const t = await filled(`TBLPROPERTIES (${FEED})`);
  const files = () =>
    readdirSync(join(t.folder, 'tables/main/t'), { recursive: true }).filter((name) =>
      String(name).endsWith('.parquet'),
    );
  const before = files();
  const merge = 'MERGE INTO t USING (SELECT unnest([1, NULL]) AS id) s ON t.id = s.id';
  for (const [sql, message] of [
    [
      `${merge} WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id, v) VALUES (id, 'x')`,
      /NOT NULL.*"v":"x"/,
    ],
    [`${merge} WHEN MATCHED THEN UPDATE SET *`, /no column "v"/],
    [`${merge} WHEN MATCHED THEN DELETE WHEN MATCHED AND s.id = 1 THEN DELETE`, /only the last/],
    [`${merge} WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = s.id`, /"s"/],
    ['UPDATE t SET v = 1, V = 2', /twice/],
    ['UPDATE t SET w = 1', /no column "w"/],
    ['UPDATE t SET p = row_number() OVER ()', /window/i],
    ["DELETE FROM t WHERE id IN (FROM read_csv('x.csv'))", /not allowed/],
    ['DELETE FROM t WHERE id = 1) OR (true', /Expected/],
    ["ALTER TABLE t SET TBLPROPERTIES ('delta.appendOnly' = 'true'); DELETE FROM t", /only takes appends/],
    ['UPDATE t SET v = to_json(t)::VARCHAR', /takes a whole row/],
    ['UPDATE t SET v = (SELECT to_json(t)::VARCHAR)', /takes a whole row/],
    ['UPDATE t SET v = list_transform([1], lambda x: t::VARCHAR)[1]', /takes a whole row/],
    ['DELETE FROM t WHERE EXISTS (FROM t AS other WHERE other = t)', /takes a whole row/],
    [`${merge} WHEN NOT MATCHED THEN INSERT (id, v) VALUES (id, (SELECT s::VARCHAR))`, /takes a whole row/],
    ['DELETE FROM t WHERE COLUMNS(*) IS NULL', /takes a whole row/],
    [
      'MERGE INTO t USING t AS s ON t.id = s.id WHEN MATCHED AND hash(s) > 0 THEN DELETE',
      /takes a whole row/,
    ],
  ] as const)
    await expect(t.lake.sql(sql), sql).rejects.toThrow(message);
  expect(files()).toEqual(before);
});

test("a subquery or lambda may give the table's name another meaning", async () => {
  const { lake, column } = testLake();
  await lake.sql(`CREATE TABLE t AS SELECT 1 AS id, '' AS v;
    UPDATE t SET v = concat((SELECT to_json(t) FROM t), (SELECT t + id FROM range(5, 6) AS r(t)), list_transform([7], lambda t: t)[1])`);
  expect(await column('SELECT v FROM t')).toEqual(['{"id":1,"v":""}67']);
  await lake.sql(`CREATE TABLE u AS SELECT 1 AS u_1, {'f': 2} AS s;
    UPDATE u SET u_1 = u_1 + u.s.f + (SELECT max(other.u_1) FROM u AS other WHERE other.s.f = u.s.f)`);
  expect(await column('SELECT u_1 FROM u')).toEqual([4]);
});

test('a double that may have lost digits does not go into a long', async () => {
  const { lake, column } = testLake();
  await lake.sql('CREATE TABLE t AS SELECT 9007199254740993 AS l');
  for (const sql of [
    'UPDATE t SET l = l / 1',
    'INSERT INTO t SELECT -l / 1 FROM t',
    'INSERT INTO t SELECT 16777217::FLOAT',
  ])
    await expect(lake.sql(sql), sql).rejects.toThrow(/last digits.*with \/\//);
  await lake.sql('UPDATE t SET l = l // 1; INSERT INTO t SELECT (l - 2) / 1 FROM t');
  expect(await column('SELECT l::VARCHAR FROM t ORDER BY l')).toEqual([
    '9007199254740991',
    '9007199254740993',
  ]);
});

test('a repeat with its key gets the first counts, also where nothing was changed', async () => {
  const t = await filled();
  const run = async (sql: string) => (await t.lake.sql(sql, { idempotencyKey: sql })).rows;
  const statements = ['DELETE FROM t WHERE id = 50', 'UPDATE t SET id = id + 49 WHERE id < 3'];
  const first = [await run(statements[0]!), await run(statements[1]!)];
  expect([await run(statements[0]!), await run(statements[1]!)]).toEqual(first);
  expect(await t.column('SELECT id FROM t WHERE id > 40 ORDER BY id')).toEqual([49, 50, 51]);
});
