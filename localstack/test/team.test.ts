import { join } from 'node:path';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { startSiltPg } from '../../test/support/silt-pg.ts';
import { bodyOf, column, invoke, lake, post } from './lake.ts';

const run = (sql: string) => bodyOf(post('/v1/sql', JSON.stringify({ sql })));

test('silt pg serves a deployed lake: a transaction, a large result and the catalog', async () => {
  const preload = ['--require', join(import.meta.dirname, '../localhost-names.cjs')];
  const server = await startSiltPg(`aws:${lake.stackName}`, preload);
  const client = new pg.Client(server.url);
  onTestFinished(async () => {
    await client.end();
    await server.stop();
  });
  await client.connect();
  for (const sql of ['CREATE TABLE wired (id BIGINT)', 'BEGIN']) await client.query(sql);
  await client.query('INSERT INTO wired VALUES ($1)', ['9007199254740993']);
  expect((await client.query('FROM wired')).rows).toEqual([{ id: '9007199254740993' }]);
  expect(await column('FROM wired')).toEqual([]);
  await client.query('COMMIT');
  expect(await column('SELECT id::VARCHAR AS id FROM wired')).toEqual(['9007199254740993']);
  expect((await client.query('SELECT md5(range::VARCHAR) FROM range(300000)')).rowCount).toBe(300_000);
  expect((await client.query("SELECT 1 FROM pg_catalog.pg_class WHERE relname = 'wired'")).rowCount).toBe(1);
});

test("the deployed functions give a caller at the users' stage their grants, and audit them", async () => {
  await run(`CREATE TABLE people AS SELECT 1 AS id, 'secret' AS name; CREATE VIEW ids AS SELECT id FROM people;
    CREATE USER analyst FOR IAM 'arn:aws:iam::123456789012:role/analyst'; GRANT SELECT ON VIEW ids TO analyst`);
  onTestFinished(() => run('DROP USER analyst'));
  // This is the event that AWS's gateway sends for a signed call to that stage.
  const query = (sql: string) =>
    invoke('read', {
      version: '2.0',
      rawPath: '/users/v1/query',
      rawQueryString: '',
      headers: { host: 'localhost' },
      body: JSON.stringify({ sql }),
      requestContext: {
        stage: 'users',
        domainName: 'localhost',
        http: { method: 'POST', path: '/users/v1/query' },
        authorizer: { iam: { userArn: 'arn:aws:sts::123456789012:assumed-role/analyst/session' } },
      },
    });
  expect([(await query('FROM ids')).statusCode, (await query('FROM people')).statusCode]).toEqual([200, 404]);
  expect(
    await column(
      "SELECT table_name FROM information_schema.audit WHERE user_name = 'analyst' AND outcome = 'refused'",
    ),
  ).toEqual(['main.people']);
});
