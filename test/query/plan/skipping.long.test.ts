import fc from 'fast-check';
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test('files are skipped by partition values and statistics', async () => {
  const { lake } = testLake();
  await lake.sql(`CREATE TABLE t PARTITIONED BY (p) AS
    SELECT range // 10 AS p, range AS id, 'k' || range // 10 AS k, {'x': range} AS s, range / 2 AS f, range::DECIMAL(30,2) AS d,
      to_timestamp(range * 86400) AS at, nullif(range < 10, false) AS early FROM range(40)`);
  const cases: [string, number][] = [
    ['FROM t WHERE p = 1', 1],
    ['FROM t WHERE id BETWEEN 9 AND 10', 2],
    ['FROM t WHERE id IN (1, 3, 5, 7, 35, 37, 39)', 2],
    ["FROM t WHERE k LIKE 'k2%'", 1],
    ['FROM t WHERE p NOT IN (0, 2)', 2],
    ['FROM t WHERE s.x > 29', 1],
    ['FROM t WHERE f > 15', 1],
    ['FROM t WHERE d = 15', 1],
    ['FROM t WHERE "at" < \'1970-01-05\'', 1],
    ['FROM t WHERE "at" > now()', 0],
    ['FROM t WHERE early', 1],
    ['FROM t WHERE early IS NULL', 3],
    ['FROM t WHERE p = 0 OR id = 39', 2],
    ['WITH c AS (SELECT id AS n FROM t) FROM c JOIN range(50) r ON n = r.range WHERE r.range = 2 + 3', 1],
    ['FROM t WHERE id = 1 UNION FROM t WHERE id = 39', 2],
    ['FROM t WHERE id % 2 = 0', 4],
  ];
  for (const [sql, filesRead] of cases)
    expect((await lake.sql(sql)).stats, sql).toMatchObject({ filesRead, filesSkipped: 4 - filesRead });
});

const LONG = 'x'.repeat(31);
/** For each type, the values at which writers and readers have slipped. */
const EDGES: Record<string, string[]> = {
  BIGINT: ['-9223372036854775808', '0', '9007199254740992', '9007199254740993', '9223372036854775807'],
  DOUBLE: ['-inf', '-0.0', '0.1', '1e300', 'inf', 'nan'],
  FLOAT: ['-1.1', '0.1', '3.4e38', 'nan'],
  'DECIMAL(38,6)': [
    '-0.000001',
    '0',
    '99999999999999999999999999999999.999998',
    '99999999999999999999999999999999.999999',
  ],
  'DECIMAL(2,2)': ['-0.5', '0.01', '0.99'],
  VARCHAR: [
    ' ',
    'A',
    'a',
    'é',
    "o'\\",
    '\uffff',
    '😀',
    `${LONG}😀z`,
    `${LONG}xy`,
    `${LONG}y`,
    'z'.repeat(400),
    '😀'.repeat(40),
  ],
  DATE: ['0001-01-01', '1969-12-31', '9999-12-31'],
  TIMESTAMPTZ: [
    '1969-12-31 23:59:59.5',
    '2026-01-01 00:00:00.000999',
    '2026-01-01 00:00:00.001',
    '9999-12-31 23:59:59.999999',
  ],
  BOOLEAN: ['false', 'true'],
};

test.each(Object.keys(EDGES))('skipping never changes an answer on %s', async (type) => {
  const { lake } = testLake();
  const values = EDGES[type]!.map((value) => `'${value.replaceAll("'", "''")}'::${type}`);
  const value = fc.constantFrom(...values, `NULL::${type}`);
  await lake.sql(
    `CREATE TABLE t (id INT, v ${type}, s STRUCT(a INT, v ${type}), p ${type}) PARTITIONED BY (p)`,
  );
  for (const [file, rows] of fc
    .sample(fc.array(fc.tuple(value, value), { minLength: 1, maxLength: 3 }), { seed: 3, numRuns: 8 })
    .entries()) {
    const partition = [...values, 'NULL'][file % (values.length + 1)];
    await lake.sql(
      `INSERT INTO t VALUES ${rows.map(([v, inner], row) => `(${file * 10 + row}, ${v}, {'a': 1, 'v': ${inner}}, ${partition})`).join()}`,
    );
  }
  const column = fc.constantFrom('v', 's.v', 'p');
  const { filter } = fc.letrec<{ filter: string }>((inner) => ({
    filter: fc.oneof(
      { maxDepth: 2 },
      fc
        .tuple(column, fc.constantFrom('=', '<>', '<', '<=', '>', '>=', 'IS DISTINCT FROM'), value)
        .map((parts) => parts.join(' ')),
      fc.tuple(value, fc.constantFrom('<', '>='), column).map((parts) => parts.join(' ')),
      fc
        .tuple(column, fc.constantFrom('IN', 'NOT IN'), value, value)
        .map(([name, op, a, b]) => `${name} ${op} (${a}, ${b})`),
      fc.tuple(column, fc.constantFrom('IS NULL', 'IS NOT NULL')).map((parts) => parts.join(' ')),
      fc
        .tuple(inner('filter'), fc.constantFrom('AND', 'OR', 'AND NOT'), inner('filter'))
        .map(([a, op, b]) => `(${a}) ${op} (${b})`),
    ),
  }));
  let skipped = 0;
  const property = fc.asyncProperty(filter, async (where) => {
    const filtered = await lake.sql(`SELECT id FROM t WHERE ${where} ORDER BY id`);
    // As a column, the condition is out of reach of all pruning, DuckDB's own included.
    const judged = await lake.sql(`SELECT id, ${where} AS passes FROM t ORDER BY id`);
    expect(filtered.rows.map(({ id }) => id)).toEqual(
      judged.rows.filter(({ passes }) => passes).map(({ id }) => id),
    );
    skipped += filtered.stats.filesSkipped;
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
  expect(skipped).toBeGreaterThan(0);
});

test('a long string or NaN in one row group voids the bounds of the whole file', async () => {
  const { lake, column } = testLake();
  await lake.sql(
    `CREATE TABLE t AS SELECT if(range = 200000, repeat('z', 1000), 'a') AS s, if(range = 200000, 'nan'::DOUBLE, 1) AS f FROM range(400000)`,
  );
  expect([
    await column("SELECT count(*) FROM t WHERE s > 'b'"),
    await column('SELECT count(*) FROM t WHERE f > 2'),
  ]).toEqual([[1], [1]]);
});
