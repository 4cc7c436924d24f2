import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { intercepted, isLogEntry, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

/** With events on, nothing refreshes a table until the test does. */
async function bronze(setup = { hasCommitEvents: true }) {
  const t = testLake(setup);
  await t.lake.sql(
    "CREATE TABLE b (id INT, kind STRING, n INT); INSERT INTO b VALUES (1, 'x', 10), (2, 'y', -1)",
  );
  return {
    ...t,
    refresh: async (name: string) => (await t.rows(`REFRESH ${name}`))[0],
    ids: (name: string) => t.column(`SELECT id FROM ${name} ORDER BY id`),
  };
}

test('a streaming table takes each row once, counts and drops by its expectations, and passes over compaction', async () => {
  const t = await bronze();
  await t.lake.sql(`CREATE TABLE d AS SELECT 'x' AS kind, 'old' AS label;
    CREATE STREAMING TABLE s (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW, CONSTRAINT labelled EXPECT (label <> ''))
      AS SELECT b.*, label FROM STREAM(b) LEFT JOIN d USING (kind);
    UPDATE d SET label = 'new'; INSERT INTO b VALUES (3, 'x', 1), (4, 'z', 1), (5, 'x', NULL); OPTIMIZE b`);
  expect(await t.refresh('s')).toEqual({
    version: 1,
    mode: 'incremental',
    reason: null,
    num_affected_rows: 2,
  });
  expect(await t.column('SELECT label FROM s ORDER BY id')).toEqual(['old', 'new', null]);
  expect(await t.column('SELECT id || _expectation FROM s_dropped ORDER BY id')).toEqual([
    '2positive',
    '5positive',
  ]);
  expect((await t.rows('DESCRIBE DETAIL s'))[0]).toMatchObject({
    behind: [],
    expectations: { positive: 1, labelled: 1 },
    refreshError: null,
  });
  expect((await t.rows('DESCRIBE HISTORY s'))[0].sources).toEqual(['main.b@2..3', 'main.d@1']);
  expect(await t.refresh('s')).toMatchObject({ version: 1, mode: 'none' });

  await t.lake.sql("ALTER TABLE b ADD COLUMN extra STRING; INSERT INTO b VALUES (6, 'x', 1, 'e')");
  expect(await t.refresh('s')).toMatchObject({ mode: 'incremental' });
  expect(await t.column('SELECT extra FROM s ORDER BY id')).toEqual([null, null, null, 'e']);
  await t.lake.sql('RESTORE s TO VERSION AS OF 0; REFRESH s');
  expect([await t.ids('s'), await t.ids('s_dropped')]).toEqual([
    [1, 3, 4, 6],
    [2, 5],
  ]);
});

test('a source that has gone back, as from a backup, rebuilds the table and its dropped rows', async () => {
  const t = await bronze();
  await t.lake.sql(`INSERT INTO b VALUES (3, 'x', -1);
    CREATE STREAMING TABLE s (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW) AS FROM STREAM(b)`);
  rmSync(join(t.logFolder('b'), '00000000000000000002.json'));
  const later = testLake({ folder: t.folder, hasCommitEvents: true });
  expect(await later.rows('REFRESH s')).toMatchObject([{ reason: 'main.b has gone back to version 1' }]);
  expect(await later.column('SELECT id FROM s_dropped')).toEqual([2]);
  expect(await later.rows('CREATE OR REPLACE TABLE b DEEP CLONE s_dropped')).toMatchObject([
    { derived_tables: ['main.s'] },
  ]);
});

test('a failure leaves the table as it was, and shows until it is mended', async () => {
  const t = await bronze();
  await t.lake.sql(
    "CREATE STREAMING TABLE s (CONSTRAINT known EXPECT (kind IS NOT NULL) ON VIOLATION FAIL UPDATE) AS FROM STREAM(b); INSERT INTO b VALUES (3, NULL, 0), (4, 'x', 0)",
  );
  await expect(t.refresh('s')).rejects.toThrow(/known.*"id":3/);
  expect((await t.rows('DESCRIBE DETAIL s'))[0]).toMatchObject({
    version: 0,
    behind: ['main.b'],
    refreshError: expect.stringContaining('known'),
  });
  expect(await t.lake.status.problems()).toMatchObject([{ kind: 'failed_refresh', table: 'main.s' }]);
  expect((await t.rows('DELETE FROM b WHERE id = 3'))[0].derived_tables).toEqual(['main.s']);
  expect((await t.lake.maintenance.run('s'))[0]).toMatchObject({
    action: 'refresh',
    outcome: 'done',
  });
  expect([await t.ids('s'), await t.lake.status.problems()]).toEqual([[1, 2, 4], []]);
});

test('a table that keeps deleted rows stops where a rebuild would lose them', async () => {
  const t = await bronze();
  await t.lake
    .sql(`CREATE STREAMING TABLE s TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true') AS FROM STREAM(b);
    INSERT INTO b VALUES (3, 'x', 0), (4, 'x', 0); DELETE FROM b WHERE id IN (1, 3); REFRESH s; UPDATE b SET n = 5;
    REFRESH s; RESTORE b TO VERSION AS OF 3`);
  await expect(t.refresh('s')).rejects.toThrow(/RESTORE in version 5.*REFRESH main.s FULL/);
  expect(await t.column('SELECT n FROM s ORDER BY id')).toEqual([10, 5, 0, 5]);
  await t.refresh('s FULL');
  expect(await t.ids('s')).toEqual([2, 4]);

  // The restore only adds files, whose rows it has kept.
  await t.lake.sql('TRUNCATE b; REFRESH s; RESTORE b TO VERSION AS OF 4');
  await expect(t.refresh('s')).rejects.toThrow(/RESTORE in version 7/);

  // One stream needs a rebuild while the other has a delete that is not yet passed over.
  await t.lake.sql(`CREATE TABLE a AS SELECT 7 AS id; REFRESH s FULL;
    CREATE OR REPLACE STREAMING TABLE s TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true')
      AS FROM STREAM(a) UNION ALL SELECT id FROM STREAM(b); TRUNCATE b; CREATE OR REPLACE TABLE a AS SELECT 8::BIGINT AS id`);
  await expect(t.refresh('s')).rejects.toThrow(/has stopped/);
  expect(await t.ids('s')).toEqual([2, 4, 7]);
});

test('a view adds up the new rows alone where it can, and says why not', async () => {
  const t = await bronze();
  const views = {
    grouped:
      'SELECT upper(kind) AS k, count(*) AS c, sum(n) FILTER (n > 0) / count(n) AS ratio, avg(n) AS mean, min(n) AS low FROM b GROUP BY 1 HAVING max(id) > 1',
    unlisted: 'SELECT sum(n) AS total FROM b JOIN range(9) AS r(id) USING (id) GROUP BY kind',
    named: 'SELECT age, count(*) AS today FROM b AS people(id, kind, age) GROUP BY age',
    timed: "SELECT count(*) AS c FROM b WHERE now() > TIMESTAMPTZ '2000-01-01'",
    middle: 'SELECT kind, median(n) AS m FROM b GROUP BY ALL',
    twice: 'SELECT count(*) AS c FROM b WHERE n < (SELECT max(n) FROM b)',
    times: "SELECT avg(TIMESTAMPTZ '2026-01-01' + to_days(n)) AS mid FROM b",
  };
  for (const [name, query] of Object.entries(views))
    await t.lake.sql(`CREATE MATERIALIZED VIEW ${name} AS ${query}`);
  await t.lake.sql(`CREATE MATERIALIZED VIEW keyed AS SELECT uuid() AS id, count(*) AS c FROM b GROUP BY kind;
    INSERT INTO b VALUES (3, 'x', 20), (4, NULL, NULL); REFRESH keyed`);
  expect(await t.column('SELECT c FROM keyed ORDER BY c')).toEqual([1, 1, 2]);
  const modes = [];
  for (const [name, query] of Object.entries(views)) {
    modes.push((await t.refresh(name)).mode);
    expect(await t.rows(`FROM ${name} ORDER BY ALL`)).toEqual(await t.rows(`FROM (${query}) ORDER BY ALL`));
  }
  expect(modes).toEqual(['incremental', 'incremental', 'incremental', 'full', 'full', 'full', 'full']);
});

test('a late change cannot undo a delete, and type 2 puts it in its place', async () => {
  const t = testLake({ hasCommitEvents: true });
  const changes =
    "AS CHANGES FROM STREAM(c) KEYS (id) SEQUENCE BY seq APPLY AS DELETE WHEN op = 'd' COLUMNS * EXCEPT (op)";
  await t.lake
    .sql(`CREATE TABLE c (id INT, seq INT, op STRING, v STRING); INSERT INTO c VALUES (1, 1, 'i', 'a'), (2, 1, 'i', 'b');
    CREATE STREAMING TABLE one ${changes}; CREATE STREAMING TABLE two ${changes} STORED AS SCD TYPE 2`);
  for (const events of [
    "(1, 5, 'd', NULL), (2, 4, 'u', 'new')",
    "(1, 3, 'u', 'late'), (2, 4, 'u', 'new'), (2, 2, 'u', 'old')",
  ])
    await t.lake.sql(`INSERT INTO c VALUES ${events}; REFRESH one; REFRESH two`);
  expect(await t.rows('FROM one')).toEqual([{ id: 2, seq: 4, v: 'new' }]);
  expect(
    await t.column("SELECT concat_ws(' ', id, v, __START_AT, __END_AT) FROM two ORDER BY id, seq"),
  ).toEqual(['1 a 1 3', '1 late 3 5', '2 b 1 2', '2 old 2 4', '2 new 4']);

  await t.lake.sql("DROP TABLE one_deletes; INSERT INTO c VALUES (1, 4, 'u', 'later')");
  expect([(await t.rows('REFRESH one'))[0].mode, await t.column('SELECT id FROM one')]).toEqual([
    'full',
    [2],
  ]);
});

test('what cannot follow its sources is refused', async () => {
  const t = await bronze();
  await t.lake.sql(
    'CREATE STREAMING TABLE s AS FROM STREAM(b); CREATE MATERIALIZED VIEW g AS FROM s; CREATE TABLE copy SHALLOW CLONE g; DELETE FROM copy',
  );
  const stream = 'CREATE STREAMING TABLE x AS';
  for (const [sql, message] of [
    [`${stream} SELECT geomean(n) AS m FROM STREAM(b)`, /an aggregate.*MATERIALIZED VIEW/],
    [`${stream} WITH r AS (SELECT row_number() OVER () AS i FROM STREAM(b)) FROM r`, /a window/],
    [`${stream} SELECT (SELECT sum(n)) AS total FROM STREAM(b)`, /an aggregate of its own rows/],
    [`${stream} SELECT DISTINCT id FROM STREAM(b)`, /DISTINCT/],
    [`${stream} SELECT b.id FROM s LEFT JOIN STREAM(b) USING (id)`, /a join/],
    [`${stream} FROM STREAM(b) UNION ALL FROM s`, /no stream/],
    [`${stream} FROM s WHERE id IN (SELECT id FROM STREAM(b))`, /subquery/],
    [`${stream} FROM b`, /FROM STREAM/],
    ['CREATE OR REPLACE STREAMING TABLE s AS FROM STREAM(g)', /main.s reads main.g reads main.s/],
    ['CREATE OR REPLACE MATERIALIZED VIEW b AS SELECT 1 AS one', /rows of its own/],
    ["INSERT INTO s VALUES (9, 'x', 0)", /is derived/],
    ['DELETE FROM g', /is derived/],
    ['ALTER TABLE s ADD COLUMN c INT', /is derived/],
  ] as const)
    await expect(t.lake.sql(sql), sql).rejects.toThrow(message);
  expect(await t.rejection('s/a.csv', 'id,kind,n\n1,x,1\n')).toMatch(/is derived/);
});

test('commits set off each level in turn, and the lineage shows them', async () => {
  const t = await bronze({ hasCommitEvents: false });
  await t.lake
    .sql(`CREATE STREAMING TABLE s AS SELECT id, part FROM STREAM(b), unnest([n, n]) AS parts(part); CREATE VIEW v AS FROM s;
    CREATE MATERIALIZED VIEW g AS SELECT sum(part) AS total FROM v; INSERT INTO b VALUES (3, 'x', 1)`);
  await t.lake.pipelines.settled();
  expect(await t.column('FROM g')).toEqual([20]);
  await t.lake.sql('CREATE OR REPLACE VIEW v AS FROM s WHERE id > 1');
  expect([await t.column('FROM g'), t.warnings]).toEqual([[0], []]);
  expect(await t.lake.table('s').lineage()).toMatchObject({
    upstream: ['main.b'],
    downstream: ['main.g'],
    states: { 'main.g': { behind: [] } },
  });

  // A damaged table holds up no other, and fails no statement that has committed.
  await t.lake.sql('CREATE MATERIALIZED VIEW broken AS FROM b');
  await t.lake.pipelines.settled();
  writeFileSync(join(t.logFolder('broken'), '00000000000000000001.json'), '{');
  expect(await t.rows('UPDATE b SET n = n + 1')).toMatchObject([{ num_updated_rows: 3 }]);
  await t.lake.pipelines.settled();
  expect([await t.column('FROM g'), t.warnings[0]]).toEqual([[4], expect.stringContaining('main.broken')]);
});

test("the library's stream gives the table, then what is appended, and ends at a change", async () => {
  const t = await bronze();
  const batches = async (options: object) => {
    const found = [];
    for await (const { version, rows } of t.lake.table('b').stream({ follows: false, ...options }))
      found.push([version, ...rows.map(({ id }) => id)]);
    return found;
  };
  expect(await batches({})).toEqual([[1, 1, 2]]);
  await t.lake.sql("INSERT INTO b VALUES (3, 'x', 1); DELETE FROM b WHERE id = 1");
  expect(await batches({ after: 1, skipsDeletes: true })).toEqual([[3, 3]]);
  await expect(batches({ after: 1 })).rejects.toThrow(/DELETE in version 3/);
  await expect(batches({ after: '1' })).rejects.toMatchObject({ code: 'invalid_argument' });
});

test('PURGE names the derived tables, and with CASCADE leaves the value in none of their files', async () => {
  const t = await bronze();
  await t.lake.sql(`INSERT INTO b VALUES (3, 'secret', 1), (4, 'secret', -1);
    CREATE STREAMING TABLE s (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW) AS SELECT kind AS who, n FROM STREAM(b);
    CREATE MATERIALIZED VIEW g AS SELECT who, count(*) AS c FROM s GROUP BY who; ALTER TABLE g CREATE TAG first;
    CREATE STREAMING TABLE k TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true') AS FROM STREAM(b); DELETE FROM b WHERE id IN (1, 3)`);
  const purge = "PURGE FROM b WHERE kind = 'secret'";
  expect((await t.rows(`${purge} DRY RUN`))[0].otherTables).toEqual([
    'main.k',
    'main.s',
    'main.s_dropped',
    'main.g',
  ]);
  await expect(t.lake.sql("PURGE FROM s WHERE who = 'secret'")).rejects.toThrow(/is derived/);
  expect(await t.column(`${purge} CASCADE`)).toEqual([
    'main.b',
    'main.k',
    'main.s_dropped',
    'main.s',
    'main.g',
  ]);
  const holders = [];
  for await (const { key } of t.store.list('tables/'))
    if ((await t.store.get(key))!.bytes.includes('secret')) holders.push(key);
  expect(holders).toEqual([]);
  await t.lake.sql("INSERT INTO b VALUES (5, 'x', 1); REFRESH k");
  expect(await t.ids('k')).toEqual([1, 2, 5]);
  // With nothing to erase, no history is lost.
  expect(await t.column(`${purge} CASCADE`)).toEqual(['main.b', 'main.k']);
});

test('a table that is dropped during its refresh is no failure', async () => {
  const store = memoryStore();
  const other = testLake({ store });
  await other.lake.sql(
    'CREATE TABLE t AS SELECT 1 AS n; CREATE MATERIALIZED VIEW v AS SELECT sum(n) AS n FROM t',
  );
  await other.lake.settled();
  let drops = 0;
  const { lake, warnings } = testLake({
    store: intercepted(store, async (method, key, carryOut) => {
      if (isLogEntry(method, key) && key.includes('/v/') && drops++ === 0)
        await other.lake.sql('DROP TABLE v');
      return carryOut();
    }),
  });
  await lake.sql('INSERT INTO t VALUES (2)');
  await lake.settled();
  expect([drops, warnings]).toEqual([1, []]);
});
