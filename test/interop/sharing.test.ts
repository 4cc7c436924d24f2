import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { type Launched, launchSilt, urlOf } from '../support/cli.ts';
import { usePeer } from './peer.ts';
import { expectReads, expectRefusals, shareOrders } from './sharing/story.ts';

const client = usePeer(join(import.meta.dirname, 'sharing'));
let server: Launched;
let url: string;
let profile: any;

async function sql(text: string) {
  const response = await fetch(`${url}/v1/sql`, { method: 'POST', body: JSON.stringify({ sql: text }) });
  const body: any = await response.json();
  if (response.status !== 200) throw new Error(JSON.stringify(body));
  return body.rows;
}

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), 'silt-test-'));
  server = launchSilt(['start', '--lake', folder, '--port', '0']);
  url = await urlOf(server);
  profile = await shareOrders(sql);
  return async () => {
    server.child.kill();
    await server.ended;
    rmSync(folder, { recursive: true });
  };
});

test.each(['parquet', 'delta'])(
  'the official client lists, reads, travels and reads changes as %s',
  (format) => expectReads(client, sql, profile, format === 'delta'),
);

test.each([false, true])('it reads each type, in a file and as a partition (delta: %s)', async (isDelta) => {
  const table = isDelta ? 'as_delta' : 'as_parquet';
  await sql(`CREATE TABLE ${table} PARTITIONED BY (day, moment, flag, n) AS SELECT
      9007199254740993 AS id, 'é' AS name, TIMESTAMPTZ '2026-12-01 10:00:00.123456Z' AS seen, [1, 2] AS list, {a: 1} AS nested,
      DATE '2026-12-01' AS day, TIMESTAMPTZ '2026-12-01 10:00:00.5Z' AS moment, true AS flag, -7 AS n;
    CREATE TABLE ${table}_empty (id INT); ALTER SHARE s ADD TABLE ${table}; ALTER SHARE s ADD TABLE ${table}_empty`);
  const read = (name: string) =>
    client('read(profile, table, use_delta_format=isDelta)', { profile, table: `s.main.${name}`, isDelta });
  expect(await read(table)).toEqual([
    "9007199254740993 é 2026-12-01T10:00:00.123456Z [1, 2] {'a': 1} 2026-12-01 2026-12-01T10:00:00.5Z True -7",
  ]);
  expect(await read(`${table}_empty`)).toEqual([]);
});

test.each([false, true])('it reads a view, with the recipient as its reader (delta: %s)', async (isDelta) => {
  const view = isDelta ? 'delta_view' : 'parquet_view';
  await sql(`CREATE TABLE ${view}_rows AS FROM (VALUES (1, 'recipient:acme'), (2, 'another')) v(id, who);
    CREATE VIEW ${view} AS SELECT id, TIMESTAMPTZ '2026-12-01 10:00Z' AS "seen at" FROM ${view}_rows WHERE who = current_user;
    ALTER SHARE s ADD VIEW ${view}`);
  const table = `s.main.${view}`;
  expect(await client('read(profile, table, use_delta_format=isDelta)', { profile, table, isDelta })).toEqual(
    [expect.stringMatching(/^1 2026-12-01T10:00/)],
  );
});

test('a wrong, expired or revoked token and an ungranted table get nothing, and each try is logged', async () => {
  await expectRefusals(client, sql, profile);
  await expect.poll(() => server.output.stderr).toMatch(/"status":401,"recipient":"acme"/);
  expect(server.output.stderr).not.toContain(profile.bearerToken);
});
