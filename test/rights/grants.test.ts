import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';

test('a user reads what is granted, until it is revoked', async () => {
  const { lake } = testLake();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS a; CREATE TABLE u AS SELECT 2 AS a; CREATE ROLE r');
  const { rows } = await lake.sql<{ token: string }>('CREATE USER ana');
  await lake.sql('GRANT r TO ana; GRANT SELECT, MODIFY ON TABLE t TO r');
  const ana = await lake.authenticate(rows[0]?.token ?? '');
  await ana.sql('INSERT INTO t VALUES (3)');
  expect((await ana.sql('SELECT sum(a)::INT AS a FROM t')).rows).toEqual([{ a: 4 }]);
  expect((await ana.table('t').history(1)).rows[0]?.userName).toBe('ana');
  expect((await ana.tables()).rows.map(({ name }) => name)).toEqual(['t']);
  await expect(ana.sql('FROM u')).rejects.toMatchObject({ code: 'table_not_found' });
  await expect(ana.sql('DROP TABLE t')).rejects.toMatchObject({ code: 'access_denied' });
  await lake.sql('REVOKE r FROM ana');
  await expect(ana.sql('FROM t')).rejects.toMatchObject({ code: 'table_not_found' });
});
