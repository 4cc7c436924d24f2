import { expect, test } from 'vitest';
import { timeOf } from '../../../console/api/result.ts';
import { field, struct } from '../../../lib/protocol/schema/schema.ts';
import { toSqlType } from '../../../lib/values/sql-types.ts';
import { asInstants, jsonText } from '../../../lib/values/value-text.ts';
import { testLake } from '../../support/lake.ts';

test('only an instant prints with a Z, in every text format and at every depth', async () => {
  const t = testLake();
  const sql = `SELECT i, n, {'n': [n], 'i': i} AS s, MAP {n: n::TIMESTAMP_NS} AS m
    FROM (SELECT TIMESTAMPTZ '2026-01-01 10:00:00.5' AS i, i AT TIME ZONE 'Asia/Tokyo' AS n)`;
  const [i, n] = ['2026-01-01T10:00:00.5Z', '2026-01-01T19:00:00.5'];
  const row = { i, n, s: { n: [n], i }, m: { [n]: n } };
  expect(await t.rows(sql)).toEqual([row]);
  expect(JSON.parse(await t.text(sql, 'jsonl'))).toEqual(row);
  expect((await t.lake.sql(sql)).rows).toEqual([row]);
  expect(await t.text(`SELECT i, n, s.n AS l FROM (${sql})`, 'csv')).toBe(`i,n,l\n${i},${n},"[""${n}""]"\n`);
});

test('the INT96 bounds of a checkpoint, which DuckDB reads with no zone, stay instants', async () => {
  const { column } = testLake();
  const type = asInstants(toSqlType(struct([field('minValues', struct([field('at', 'timestamp_ntz')]))])));
  const stats = "{'minValues': {'at': TIMESTAMP '2026-01-01 10:00'}}";
  expect(await column(`SELECT ${jsonText('stats', type)} FROM (SELECT ${stats} AS stats)`)).toEqual([
    '{"minValues":{"at":"2026-01-01T10:00:00Z"}}',
  ]);
});

test('the console draws a zoneless time as it is written', () => {
  for (const cell of ['2026-01-01T00:00:00', '2026-01-01T00:00:00Z', '2026-01-01'])
    expect(timeOf(cell).toISOString()).toBe('2026-01-01T00:00:00.000Z');
});

const CELLS = {
  STRING: [
    "{'a': 1, 'b': 'x'}",
    "'h\\xC3\\xA9'::BLOB",
    "TIMESTAMPTZ '2026-01-01 10:00'",
    "TIMESTAMP '2026-01-01 10:00'",
    '[1.50, NULL]',
    '1.50',
    'true',
    "'plain'",
    'NULL',
    '(SELECT [id] FROM one VERSION AS OF 0)',
  ],
  VARIANT: ['1', "'1'", "{'a': 1}", '\'{"b": 2}\'::JSON'],
  'STRUCT<a: STRING, b: INT>': ["{'a': 1.5}", "{'a': 2.25, 'b': 1}", '\'{"b": 2}\''],
  'ARRAY<STRING>': ['[1]', '[1.5]', "['x']"],
  BINARY: ["'\\x41'", "'\\x41'::BLOB"],
};

test.each(Object.entries(CELLS))(
  'a %s cell is the same among other rows as by itself',
  async (type, cells) => {
    const t = testLake();
    const rows = cells.map((cell, id) => `(${id}, ${cell})`);
    await t.lake.sql(`CREATE TABLE one AS SELECT 7 AS id; CREATE TABLE t (id INT, v ${type}, p INT);
    ${rows.map((row) => `INSERT INTO t PARTITION (p = 0) VALUES ${row}`).join('; ')};
    INSERT INTO t (id, v) VALUES ${rows.join(', ')};
    INSERT OVERWRITE t PARTITION (p = 1) VALUES ${rows.join(', ')}`);
    const stored = (where: string) => t.column(`SELECT v FROM t WHERE ${where} ORDER BY id`);
    const alone = await stored('p = 0');
    expect(alone).toHaveLength(cells.length);
    expect([await stored('p IS NULL'), await stored('p = 1')]).toEqual([alone, alone]);
    if (type === 'STRING')
      expect(alone.slice(0, 4)).toEqual([
        '{"a":1,"b":"x"}',
        'hé',
        '2026-01-01T10:00:00Z',
        '2026-01-01T10:00:00',
      ]);
  },
);

test('no statement stores an interval, and the error names the cast', async () => {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t AS SELECT 9 AS n, 'x' AS v");
  for (const sql of [
    'CREATE TABLE u AS SELECT to_days(n) AS d FROM t',
    "CREATE TABLE u AS SELECT {'a': [to_days(n)]} AS d FROM t",
    'CREATE MATERIALIZED VIEW u AS SELECT max(to_days(n)) AS d FROM t',
    'CREATE STREAMING TABLE u AS SELECT to_days(n) AS d FROM STREAM(t)',
    'CREATE STREAMING TABLE u AS CHANGES FROM (SELECT *, to_days(n) AS d FROM STREAM(t)) KEYS (v) SEQUENCE BY n',
    'INSERT INTO t VALUES (1, INTERVAL 9 DAY)',
    "INSERT INTO t VALUES (1, 'a'), (2, INTERVAL 9 DAY)",
    'INSERT INTO t REPLACE WHERE true SELECT n, to_days(n) FROM t',
    'UPDATE t SET v = to_days(n)',
    'MERGE WITH SCHEMA EVOLUTION INTO t USING (SELECT 1 AS n, to_days(1) AS d) AS s ON false WHEN NOT MATCHED THEN INSERT *',
    'ALTER TABLE t ALTER COLUMN v TYPE STRING USING to_days(n)',
  ])
    await expect.soft(t.lake.sql(sql), sql).rejects.toThrow(/INTERVAL.*epoch\(…\).*CAST\(… AS VARCHAR\)/);
  await t.lake.sql('UPDATE t SET v = CAST(to_days(n) AS VARCHAR), n = epoch(to_days(n))');
  expect(await t.rows('FROM t')).toEqual([{ n: 777_600, v: '9 days' }]);
});

test('JSON text that becomes a VARIANT is the value that it spells', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE t (id INT, v STRING);
    INSERT INTO t VALUES (1, '{"a": [1, "x"]}'), (2, '12'), (3, 'plain'), (4, 'Nan'), (5, ''), (6, NULL), (7, '007');
    ALTER TABLE t ALTER COLUMN v TYPE VARIANT`);
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual([
    { a: [1, 'x'] },
    12,
    'plain',
    'Nan',
    '',
    null,
    '007',
  ]);
  await t.lake.sql(`CREATE TABLE wide AS SELECT '{"n": 12345678901234567890123}' AS v`);
  await expect(t.lake.sql('ALTER TABLE wide ALTER COLUMN v TYPE VARIANT')).rejects.toThrow('does not fit');
});
