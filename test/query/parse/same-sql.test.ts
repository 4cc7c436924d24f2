import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test('a view is unchanged only by what cannot change its rows or the names of its columns', async () => {
  const { lake } = testLake();
  const pairs: [held: string, wanted: string, isSame: boolean][] = [
    ['SELECT n FROM t WHERE n=-1', 'select N from main."T" /* c */ where n = - 1', true],
    ['WITH t AS (SELECT 2 AS n) FROM t', 'WITH t AS (SELECT 2 AS n) FROM main.t', false],
    ['SELECT n AS a FROM t', 'SELECT n AS A FROM t', false],
    ["SELECT 'a b' AS s", "SELECT 'a  b' AS s", false],
    [
      'SELECT to_json(q) AS j FROM (SELECT 1 AS a) AS q',
      'SELECT to_json(q) AS j FROM (SELECT 1 AS A) AS q',
      false,
    ],
    ['SELECT true AS b FROM t', 'SELECT "true" AS b FROM t', false],
  ];
  const script = (side: 0 | 1) => pairs.map((pair, at) => `CREATE VIEW v${at} AS ${pair[side]};`).join('');
  await lake.sql(`CREATE TABLE t (n INT, "true" INT); ${script(0)}`);
  const { changes } = await lake.definitions.plan({ 'a.sql': script(1) });
  expect(changes.map(({ name }) => name)).toEqual(
    pairs.flatMap((pair, at) => (pair[2] ? [] : `main.v${at}`)),
  );
});
