import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';

test('the library gives a timestamp inside a variant with every digit, and a Z only for an instant', async () => {
  const { lake } = testLake();
  const time = '2026-01-01T01:02:03.123456';
  const { rows } = await lake.sql(
    `SELECT TIMESTAMP '${time}'::VARIANT AS plain, {'at': [TIMESTAMPTZ '${time}Z']}::VARIANT AS nested`,
  );
  expect(rows).toEqual([{ plain: time, nested: { at: [`${time}Z`] } }]);
});
