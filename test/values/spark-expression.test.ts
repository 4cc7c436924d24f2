import { expect, test } from 'vitest';
import { field, struct } from '../../lib/protocol/schema/schema.ts';
import { translateSpark } from '../../lib/values/spark-expression.ts';
import { testLake } from '../support/lake.ts';

const SCHEMA = struct([
  field('n', 'integer'),
  field('a b', 'string'),
  field('ts', 'timestamp'),
  field('s', struct([field('f', 'double')])),
]);
const ROW =
  "(SELECT 7 AS c0, ' it''s' AS c1, TIMESTAMPTZ '2026-03-04 05:06:07' AS c2, {'f': -1.7::DOUBLE} AS c3)";

test('expressions mean what they do in Spark', async () => {
  const t = testLake();
  const cases: [string, unknown][] = [
    ['N > 1 AND NOT n == 2 OR false', true],
    ['n <=> NULL', false],
    ["n IS DISTINCT FROM NULL AND `a b` RLIKE '^ [a-z]+.s$' AND `a b` NOT RLIKE '\\\\d'", true],
    ['greatest(n, NULL, 2) + least(n, 3) + round(1.25, 1)', 11.3],
    ['1 + n * 2 - -1', 16],
    ['n / 2', 3.5],
    ['n % 0', null],
    ["concat('a', '-', n)", 'a-7'],
    ['n * 1000000000L', 7e9],
    ['CAST(n AS TINYINT) * 100', 700],
    ['CAST(coalesce(CAST(NULL AS FLOAT), 0.1) AS DOUBLE)', 0.1],
    ['CAST(CASE WHEN n < 0 THEN CAST(n AS FLOAT) ELSE 0.1 END AS DOUBLE)', 0.1],
    ["upper('maß é') || lower('É')", 'MASS Éé'],
    ['CAST(s.f AS INT)', -1],
    ['concat(`a b`, CAST(NULL AS STRING))', null],
    [String.raw`trim(${'`a b`'}) = "it\'s"`, true],
    ["`a b` NOT LIKE '%x%' AND n BETWEEN 1 AND 7L AND n IN (1, 7)", true],
    ["date_format(ts, 'yyyy-MM-dd-HH')", '2026-03-04-05'],
    ["date_format(ts, 'yyyyMM')", '202603'],
    ["date_trunc('MONTH', ts)", '2026-03-01T00:00:00Z'],
    ["ts > '2026-01-01' AND CAST(ts AS DATE) = DATE '2026-03-04'", true],
    ['CASE WHEN s.f IS NOT NULL THEN year(ts) ELSE 0 END', 2026],
    ['CAST(n AS DECIMAL(5, 2)) * 1.5', 10.5],
  ];
  for (const [spark, value] of cases)
    expect(await t.column(`SELECT ${translateSpark(spark, SCHEMA)} FROM ${ROW}`), spark).toEqual([value]);
});

test('a letter that Spark cases by special rules stops the write', async () => {
  const t = testLake();
  const letters = Array.from({ length: 0x10000 }, (_, code) => String.fromCharCode(code));
  const special = letters.filter((letter) => letter !== 'ß' && letter.toUpperCase().length > 1);
  const upper = translateSpark('upper(`a b`)', SCHEMA);
  for (const letter of special)
    await expect(t.column(`SELECT ${upper} FROM (SELECT '${letter}' AS c1)`), letter).rejects.toThrow(
      'as Spark does',
    );
  await expect(t.column(`SELECT ${translateSpark("lower('ΟΔΟΣ')", SCHEMA)}`)).rejects.toThrow(
    'as Spark does',
  );
});

test.each([
  "`a b` RLIKE '(?=x)'",
  "`a b` RLIKE 'a*+'",
  "`a b` RLIKE '[a-z&&[^b]]'",
  'round(s.f, 1)',
  'hash(n) > 0',
  'CAST(s.f AS STRING)',
  "date_format(ts, 'YYYY-ww')",
  'substring(`a b`, 0, 1)',
  '1.0 / 3',
  'n = `a b`',
  'nope > 1',
  "n > (SELECT 1 FROM read_text('x'))",
  'n > 1; DROP TABLE t',
  "'open",
  '('.repeat(3000),
  '',
])('expression %# outside the subset is refused', (spark) =>
  expect(() => translateSpark(spark, SCHEMA)).toThrow(/cannot be sure to work out/),
);

test.each(['(', 'abs(', 'CASE WHEN '])('%s, opened again and again, is refused by name', (opening) => {
  expect(() => translateSpark(opening.repeat(opening === '(' ? 1990 : 990), SCHEMA)).toThrow(
    'nested too deeply',
  );
});
