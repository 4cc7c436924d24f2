import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const WITH = 'WITH q AS (SELECT max(n) AS n FROM other VERSION AS OF 0)';
const list = (last: string) => `VALUES (1, 1.5), (2, 2), (3, {'a': 1}), (4, ${last})`;

test('the cells of VALUES are converted one by one in brackets and after WITH too', async () => {
  const { lake, column } = testLake();
  await lake.sql('CREATE TABLE t (id INT, v STRING); CREATE TABLE other AS SELECT 7 AS n');
  for (const insert of [
    `INSERT OVERWRITE t (${list('7')})`,
    `${WITH} INSERT OVERWRITE t ${list('(FROM q)')}`,
    `INSERT OVERWRITE t ${WITH} ${list('(FROM q)')}`,
    `${WITH} INSERT INTO t REPLACE WHERE id < (FROM q) ${list('(FROM q)')}`,
  ])
    expect(await column(`${insert}; SELECT v FROM t ORDER BY id`)).toEqual(['1.5', '2', '{"a":1}', '7']);
});
