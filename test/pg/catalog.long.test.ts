import { expect, test } from 'vitest';
import { SERVER_VERSION } from '../../cli/pg/settings.ts';
import { testLake } from '../support/lake.ts';
import { local, serve } from './server.ts';

/** These are all the places where a table's name, columns or comments are kept. */
const EVERYTHING = [
  'pg_class',
  'pg_attribute',
  'pg_type',
  'pg_namespace',
  'pg_description',
  'pg_constraint',
  'pg_rewrite',
  'pg_stat_activity',
  'pg_stat_all_tables',
]
  .map((name) => `SELECT one::text FROM ${name} one WHERE one::text LIKE '%sec' || 'ret%'`)
  .join(' UNION ALL ');

// Starting the catalog takes seconds, so one test goes through it all.
test('the catalog shows each user their own tables as they are, and no query can change, outlast or get round it', async () => {
  const { lake } = testLake();
  await lake.sql(`CREATE TABLE open (id BIGINT, xmin DOUBLE);
    CREATE TABLE secret_schema.secret_table (secret_column INT NOT NULL COMMENT 'a secret');
    CREATE VIEW secret_view AS FROM secret_schema.secret_table`);
  const { token } = (await lake.sql<{ token: string }>('CREATE USER ana')).rows[0]!;
  await lake.sql('GRANT SELECT ON TABLE open TO ana');
  const server = await serve(local(lake));
  const [owner, ana] = [await server.client(), await server.client({ password: token })];
  const columns =
    "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'open' ORDER BY ordinal_position";
  const oid = "SELECT 'secret_schema.secret_table'::regclass::oid";

  expect(await owner.lists("SELECT setting FROM pg_settings WHERE name = 'server_version'")).toEqual([
    [SERVER_VERSION],
  ]);
  const before = await owner.lists(oid);
  expect((await owner.lists(EVERYTHING)).length).toBeGreaterThan(5);
  expect(await ana.lists(EVERYTHING)).toEqual([]);
  expect(await ana.lists('SELECT pg_describe_object($1, $2, 0)', [1259, before[0]![0]])).toEqual([[null]]);
  expect(await owner.lists(oid)).toEqual(before);

  await lake.sql('ALTER TABLE open ADD COLUMN tags ARRAY<STRING>');
  expect(await ana.lists(columns)).toEqual([
    ['id', 'bigint'],
    ['xmin', 'double precision'],
    ['tags', 'ARRAY'],
  ]);
  for (const [sql, code] of Object.entries({
    'SELECT count(*) FROM open, pg_class': '0A000',
    "SELECT set_config('role', 'postgres', false)": '42501',
    "SELECT pg_read_file('PG_VERSION')": '42501',
    "SELECT lo_import('PG_VERSION') FROM pg_am": '42501',
    "SELECT query_to_xml('SELECT 1', true, true, '') FROM pg_am": '42501',
    'SELECT pg_sleep(100)': '42501',
    'SELECT * FROM pg_authid': '42501',
    'SELECT * INTO made FROM pg_class': '25006',
    'WITH gone AS (DELETE FROM pg_class RETURNING 1) SELECT * FROM gone': '25006',
  }))
    expect([sql, await ana.query(sql).catch((error) => error.code)]).toEqual([sql, code]);
  await lake.sql('REVOKE SELECT ON TABLE open FROM ana');
  expect(await ana.lists(columns)).toEqual([]);

  await ana.query("SET statement_timeout = '1s'");
  await expect(
    ana.query('SELECT count(*) FROM pg_proc a, pg_proc b, pg_proc c, pg_proc d'),
  ).rejects.toMatchObject({ code: '57014' });
  expect(await owner.lists('SELECT count(*) FROM open')).toEqual([['0']]);
  await lake.sql('ALTER TABLE open RENAME TO moved');
  expect(await owner.lists("SELECT tablename FROM pg_tables WHERE schemaname = 'main'")).toEqual([['moved']]);
});
