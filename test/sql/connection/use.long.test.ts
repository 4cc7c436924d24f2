import { describe, expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

async function twoSchemas() {
  const made = testLake();
  await made.lake.sql(
    "CREATE TABLE t AS SELECT 1 AS id, 'main' AS v; CREATE TABLE s.t AS SELECT 1 AS id, 's' AS v",
  );
  return made;
}

describe('USE', () => {
  test('gives the schema of every bare table name in a query', async () => {
    const { column } = await twoSchemas();
    for (const query of [
      'SELECT t.v FROM t',
      'SELECT v FROM"T"',
      "SELECT v FROM (SELECT 'ééé' AS e) JOIN t ON true",
      'SELECT (SELECT v FROM t)',
      'SELECT v FROM (WITH t AS (TABLE t) TABLE t)',
      'SELECT x.v FROM x: t',
      'SELECT v FROM t VERSION AS OF 0',
      'SELECT x.v FROM t x FOR VERSION AS OF 0',
      "SELECT v FROM table_changes('t', 0)",
      'WITH t AS (SELECT v FROM t) SELECT v FROM t',
      "SELECT min FROM (SUMMARIZE t) WHERE column_name = 'v'",
      'SELECT v FROM (PIVOT t ON id USING count(*))',
      'SELECT current_schema()',
    ])
      expect(await column(`USE s; ${query}`), query).toEqual(['s']);
    expect(await column('USE s; SELECT v FROM main.t')).toEqual(['main']);
    expect(await column('USE s; USE main; SELECT v FROM t')).toEqual(['main']);
  });

  test('gives the schema of the tables that a statement writes and reads', async () => {
    const { lake, column, rows } = await twoSchemas();
    await lake.sql(
      `USE s; CREATE TABLE u AS SELECT id + 1 AS id, v FROM t;
      WITH n AS (FROM u) INSERT INTO t FROM n;
      UPDATE t SET v = t.v || ? WHERE id IN (SELECT id FROM u);
      MERGE INTO t USING u VERSION AS OF 0 ON t.id = u.id WHEN MATCHED THEN UPDATE SET v = t.v || u.v;
      DELETE FROM t WHERE t.id = 1; COMMENT ON COLUMN t.v IS 'note'; ALTER TABLE t ADD COLUMN w INT;
      CREATE ROUTE 'in/*' TO t`,
      { params: ['!'] },
    );
    expect(await rows('FROM s.t')).toEqual([{ id: 2, v: 's!s', w: null }]);
    expect((await lake.table('s.t').describe()).columns[1]?.comment).toBe('note');
    expect(await column('SELECT v FROM t')).toEqual(['main']);
    expect(await rows('SHOW ROUTES')).toMatchObject([{ table: 's.t' }]);
    expect(await column('USE s; DESCRIBE t')).toEqual(['id', 'v', 'w']);
    expect(await column('USE s; DESCRIBE SELECT * FROM t')).toEqual(['id', 'v', 'w']);
  });

  test('leaves views, macros and derived tables meaning the same tables afterwards', async () => {
    const { lake, column } = await twoSchemas();
    await lake.sql(`USE s; CREATE MACRO loud(x) AS upper(x); CREATE MACRO own() AS TABLE FROM t;
      CREATE VIEW w AS SELECT loud(v) AS v FROM own(); CREATE MATERIALIZED VIEW m AS SELECT v FROM t;
      CREATE STREAMING TABLE a AS SELECT v FROM STREAM(t); CREATE STREAMING TABLE b AS SELECT v FROM STREAM t`);
    await lake.sql("INSERT INTO s.t VALUES (2, 's2'); INSERT INTO t VALUES (2, 'main2')");
    await lake.pipelines.settled();
    expect(await column('FROM s.w ORDER BY v')).toEqual(['S', 'S2']);
    for (const name of ['m', 'a', 'b'])
      expect(await column(`FROM s.${name} ORDER BY v`)).toEqual(['s', 's2']);
  });

  test('goes along with a schedule, whose script may hold a transaction', async () => {
    const { lake, column } = await twoSchemas();
    await lake.sql(
      `USE s; CREATE SCHEDULE daily EVERY '1 day' AS $$BEGIN; DELETE FROM t; INSERT INTO t VALUES (2, 'new'); COMMIT$$`,
    );
    await lake.sql('RUN SCHEDULE daily');
    expect([await column('SELECT v FROM s.t'), await column('SELECT v FROM t')]).toEqual([['new'], ['main']]);
  });

  test('lasts as long as its connection, and needs a schema that exists', async () => {
    const { lake, column } = await twoSchemas();
    const connection = lake.connect();
    await connection.sql('USE S');
    await expect(connection.sql('USE nowhere')).rejects.toMatchObject({ code: 'not_found' });
    expect(connection.schema).toBe('s');
    expect((await connection.sql('SELECT v FROM t')).rows).toEqual([{ v: 's' }]);
    expect(await column('SELECT v FROM t')).toEqual(['main']);
    expect((await lake.sql('USE s')).rows[0]?.note).toContain('only to the end of its script');
    await connection.close();
    await expect(connection.sql('SELECT 1')).rejects.toThrow('closed');
  });
});
