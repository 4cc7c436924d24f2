import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test('a schema is listed once it is created or holds something, and a created one outlasts its tables', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE SCHEMA Gold COMMENT 'For reports'; CREATE SCHEMA IF NOT EXISTS gold;
    CREATE SCHEMA IF NOT EXISTS main; CREATE TABLE gold.t (id INT); CREATE TABLE raw.t (id INT)`);
  expect(await t.rows('SHOW SCHEMAS')).toEqual([
    { name: 'gold', comment: 'For reports' },
    { name: 'main', comment: null },
    { name: 'raw', comment: null },
  ]);
  await t.lake.sql('DROP TABLE gold.t; DROP TABLE raw.t');
  expect(await t.column('SHOW DATABASES')).toEqual(['gold', 'main']);
  await expect(t.lake.sql('CREATE SCHEMA gold')).rejects.toThrow('already exists');
  await t.lake.sql('DROP SCHEMA gold; DROP SCHEMA IF EXISTS gold');
  await expect(t.lake.sql('DROP SCHEMA gold')).rejects.toMatchObject({ code: 'not_found' });
  await expect(t.lake.sql('DROP SCHEMA main CASCADE')).rejects.toThrow('cannot be dropped');
  for (const name of ['information_schema', 'a.b', '"../x"', '"-"'])
    await expect(t.lake.sql(`CREATE SCHEMA ${name}`)).rejects.toMatchObject({ code: 'invalid_name' });
});

test('only CASCADE drops a schema that holds something, and its tables can be undropped', async () => {
  const t = testLake();
  await t.lake.sql(`CREATE TABLE s.t AS SELECT 1 AS id; CREATE VIEW s.v AS FROM s.t; CREATE MACRO s.f() AS 1;
    CREATE TABLE s2.t (id INT)`);
  await expect(t.lake.sql('DROP SCHEMA s RESTRICT')).rejects.toThrow('holds t, v, f');
  await t.lake.sql('DROP SCHEMA s CASCADE');
  expect([await t.column('SHOW SCHEMAS'), await t.rows('SHOW MACROS')]).toEqual([['main', 's2'], []]);
  expect(await t.column('UNDROP TABLE s.t; FROM s.t')).toEqual([1]);
});

test('a drop that is repeated with its idempotency key leaves what was made since', async () => {
  const t = testLake();
  const drop = () => t.lake.sql('DROP MACRO m; DROP SCHEMA s CASCADE', { idempotencyKey: 'k' });
  await t.lake.sql('CREATE TABLE s.old (id INT); CREATE MACRO m() AS 1');
  await drop();
  await t.lake.sql('CREATE MACRO m() AS 2; CREATE TABLE s.new AS SELECT 1 AS id');
  await drop();
  expect(await t.column('SELECT id + m() FROM s.new')).toEqual([3]);
});
