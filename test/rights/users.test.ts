import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { localGuard } from '../../lib/api/local-guard.ts';
import { principalOf } from '../../lib/catalog/rights/users.ts';
import { testLake } from '../support/lake.ts';

const OWNER_TOKEN = 'the-token-of-the-server';

test.each([undefined, OWNER_TOKEN])(
  'a token is shown once and makes its sender a user, never the owner, with the server token %s',
  async (own) => {
    const { lake, folder } = testLake();
    const tokenOf = async (sql: string) => (await lake.sql<{ token: string }>(sql)).rows[0]!.token;
    const app = createApp(lake, { guard: localGuard(own), onError: () => undefined });
    const status = async (token: string | undefined, sql = 'SHOW USERS', host = 'localhost') => {
      const headers = { host, ...(token !== undefined && { authorization: `Bearer ${token}` }) };
      return (await app.request('/v1/query', { method: 'POST', body: JSON.stringify({ sql }), headers }))
        .status;
    };
    const first = await tokenOf('CREATE USER ana');
    expect(readFileSync(join(folder, 'tables/.silt/users'), 'utf8')).not.toContain(first.slice(6));
    expect(await tokenOf('CREATE USER IF NOT EXISTS ana')).toBeNull();
    expect([await status(own), await status(first), await status(first, 'SELECT 1', 'lake.example')]).toEqual(
      [200, 403, 200],
    );
    const connection = (await lake.authenticate(first)).connect();
    const second = await tokenOf('ALTER USER ana ROTATE TOKEN');
    await expect(connection.sql('SHOW TABLES')).rejects.toMatchObject({ code: 'unauthorized' });
    for (const wrong of [first, 'wrong', '']) expect(await status(wrong, 'SELECT 1')).toBe(401);
    expect(await status(second, 'SELECT 1')).toBe(200);
    await lake.sql('DROP USER ana');
    expect(await status(second, 'SELECT 1')).toBe(401);
  },
);

test("an IAM role's sessions are that role, whatever its path", () => {
  const role = principalOf(
    'arn:aws:iam::123456789012:role/aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_Analyst_ab12',
  );
  expect(role).toBe('aws:123456789012:role/awsreservedsso_analyst_ab12');
  expect(
    principalOf('arn:aws:sts::123456789012:assumed-role/AWSReservedSSO_Analyst_ab12/ana@example.com'),
  ).toBe(role);
  for (const other of [
    'arn:aws:sts::999999999999:assumed-role/AWSReservedSSO_Analyst_ab12/ana',
    'arn:aws:sts::123456789012:assumed-role/other/AWSReservedSSO_Analyst_ab12',
    'arn:aws:iam::123456789012:user/AWSReservedSSO_Analyst_ab12',
    'arn:aws:iam::123456789012:root',
  ])
    expect(principalOf(other)).not.toBe(role);
});

test('the owner never reads the grants', async () => {
  const { lake, store } = testLake();
  const get = vi.spyOn(store, 'get');
  await lake.table('t').append([{ a: 1 }]);
  await lake.sql('SHOW SCHEMAS; FROM t');
  const keys = get.mock.calls.map(([key]) => key);
  expect(keys).toContain('tables/.silt/schemas');
  expect(keys).not.toContain('tables/.silt/users');
});

test("a user's lake refuses every call that is not declared open", async () => {
  const { lake } = testLake();
  await lake.sql('CREATE USER ana');
  const ana = await lake.as('Ana');
  for (const call of [
    () => ana.as('ana'),
    () => ana.check(),
    () => ana.files.sweep(),
    () => ana.jobs.backfill('t'),
  ])
    await expect(call()).rejects.toMatchObject({ code: 'access_denied' });
  expect(() => ana.definitions).toThrow("lake.definitions is for the lake's owner alone.");
  expect(() => ana.files.landing).toThrow(/owner alone/);
});
