import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, onTestFinished, test } from 'vitest';
import { openLake } from '../../lib/lake/open.ts';
import { launchSilt, SILT, urlOf } from '../support/cli.ts';
import { temporaryFolder } from '../support/lake.ts';

const ENDLESS = 'SELECT max(hash(range)) AS n FROM range(1000000000000)';

async function seededLake() {
  const folder = join(temporaryFolder(), 'lake');
  const lake = await openLake(folder);
  onTestFinished(() => lake.close());
  await lake.sql(`CREATE TABLE orders AS SELECT 9007199254740993 AS id, 'tea' AS item;
    INSERT INTO orders VALUES (2, 'milk'); CREATE TABLE people AS SELECT 'planted' AS secret`);
  const newUser = async () => {
    const { rows } = await lake.sql<{ token: string }>('CREATE USER ana');
    await lake.sql('GRANT SELECT ON orders TO ana');
    return rows[0]!.token;
  };
  return { folder, lake, newUser };
}

/** The SDK's own client, which reports any line on stdout that is not of the protocol. */
async function assistant(lake: string, args: string[] = [], env: Record<string, string> = {}) {
  const client = new Client({ name: 'test', version: '1' });
  const faults: Error[] = [];
  client.onerror = (error) => faults.push(error);
  const command = { command: process.execPath, args: [SILT, 'mcp', '--lake', lake, ...args], env };
  await client.connect(new StdioClientTransport({ ...command, stderr: 'ignore' }));
  onTestFinished(async () => {
    await client.close();
    expect(faults).toEqual([]);
  });
  const text = async (name: string, input: Record<string, unknown>, isError = false) => {
    const result: any = await client.callTool({ name, arguments: input });
    expect(result.isError ?? false, result.content[0].text).toBe(isError);
    return result.content[0].text as string;
  };
  return {
    text,
    tools: async () => (await client.listTools()).tools.map(({ name }) => name),
    json: async (name: string, input = {}) => JSON.parse(await text(name, input)),
    failure: (name: string, input = {}) => text(name, input, true),
  };
}

test('an assistant lists, describes, queries and sees history, and cannot write', async () => {
  const { folder, lake } = await seededLake();
  const { tools, json, text, failure } = await assistant(folder);
  expect(await tools()).toEqual(['list_tables', 'describe_table', 'table_history', 'query']);
  expect((await json('list_tables', { search: 'item' })).rows).toMatchObject([{ name: 'orders' }]);
  expect(await json('describe_table', { table: 'orders' })).toMatchObject({
    version: 1,
    columns: [{ name: 'id', type: 'long' }, { name: 'item' }],
  });
  expect(await json('table_history', { table: 'orders', limit: 1 })).toMatchObject({
    rows: [{ version: 1 }],
    cut: expect.stringContaining('older commits'),
  });
  expect(await text('query', { sql: 'SELECT id FROM orders WHERE item = ?', params: ['tea'] })).toContain(
    '{"id":9007199254740993}',
  );
  for (const sql of [
    'DELETE FROM orders',
    'SELECT 1; /* ; */ DROP TABLE orders; SELECT 2',
    'BEGIN; TRUNCATE orders; COMMIT',
    'CREATE USER eve',
  ])
    expect(await failure('query', { sql })).toMatch(/^forbidden_sql: .*without --write/);
  await failure('execute', { sql: 'DELETE FROM orders' });
  expect(await lake.table('orders').describe()).toMatchObject({ version: 1, numRecords: 2 });
});

test('an answer keeps to its rows and bytes, and says when it was cut', async () => {
  const { folder } = await seededLake();
  const bounds = ['--max-rows', '3', '--max-bytes', '2000'];
  const { json, text, failure } = await assistant(folder, bounds);
  const query = (sql: string) => json('query', { sql });
  expect(await query('FROM range(3)')).not.toHaveProperty('cut');
  expect(await query('FROM range(0)')).toMatchObject({ rows: [] });
  expect(await query('FROM range(1000000000000)')).toMatchObject({
    rows: [{ range: 0 }, { range: 1 }, { range: 2 }],
    cut: expect.stringContaining('over 3 rows'),
  });
  const columns = Array.from({ length: 200 }, (_, index) => `1 AS c${index}`).join(', ');
  for (const [sql, count] of [
    ["SELECT repeat('é', 350) AS s FROM range(3)", 2],
    ["SELECT repeat('x', 5000000) AS s", 0],
    [`SELECT ${columns}`, undefined],
  ] as const) {
    const answer = await text('query', { sql });
    expect(Buffer.byteLength(answer)).toBeLessThanOrEqual(2000);
    expect(JSON.parse(answer).rows?.length).toBe(count);
    expect(JSON.parse(answer).cut).toContain('over 2000 bytes');
  }
  expect((await failure('query', { sql: "SELECT error(repeat('x', 100000))" })).length).toBeLessThan(2000);
});

test('with --write, a script commits, and one that is unfinished does not', async () => {
  const { folder, lake } = await seededLake();
  const { json, failure } = await assistant(folder, ['--write']);
  const insert = { sql: 'INSERT INTO orders VALUES (3, ?)', params: ['cocoa'] };
  expect(await failure('query', insert)).toContain('Use the execute tool');
  expect((await json('execute', insert)).rows).toMatchObject([{ version: 2 }]);
  expect(await failure('execute', { sql: 'BEGIN; DELETE FROM orders' })).toContain('rolled back');
  expect(await lake.table('orders').describe()).toMatchObject({ version: 2, numRecords: 3 });
});

test('a call that outlasts the time limit is stopped, and the rest of its script never runs', async () => {
  const { folder, lake } = await seededLake();
  const { failure } = await assistant(folder, ['--write', '--timeout', '1']);
  expect(await failure('query', { sql: ENDLESS })).toMatch(/^cancelled: .*after 1 s/);
  expect(await failure('execute', { sql: `${ENDLESS}; DELETE FROM orders` })).toMatch(/^cancelled/);
  expect(await lake.jobs.list()).toEqual([]);
  expect(await lake.table('orders').describe()).toMatchObject({ version: 1 });
});

test.each(['folder', 'URL'])(
  "by a %s, a user's token gives the rights that they have at each call",
  async (way) => {
    const { folder, lake, newUser } = await seededLake();
    const SILT_TOKEN = await newUser();
    const server = way === 'URL' ? launchSilt(['--lake', folder, 'start', '--port', '0']) : undefined;
    onTestFinished(async () => {
      server?.child.kill();
      await server?.ended;
    });
    const { json, failure } = await assistant(server ? await urlOf(server) : folder, ['--write'], {
      SILT_TOKEN,
    });
    expect((await json('list_tables')).rows).toMatchObject([{ name: 'orders' }]);
    expect((await json('query', { sql: 'FROM orders' })).rows).toHaveLength(2);
    for (const tool of ['query', 'describe_table', 'table_history'])
      expect(await failure(tool, { sql: 'FROM people', table: 'people' })).toMatch(/^table_not_found/);
    expect(await failure('execute', { sql: 'DELETE FROM orders' })).toMatch(/^access_denied/);
    await lake.sql('REVOKE SELECT ON orders FROM ana');
    expect(await failure('query', { sql: 'FROM orders' })).toMatch(/^table_not_found/);
    await lake.sql('ALTER USER ana ROTATE TOKEN');
    expect(await failure('query', { sql: 'SELECT 1' })).toMatch(/^unauthorized/);
  },
);

test("a token that is no user's does not start it as the owner, and the end of stdin stops it", async () => {
  const { folder } = await seededLake();
  const run = (env: Record<string, string>) => launchSilt(['mcp', '--lake', folder], { env }).ended;
  for (const SILT_TOKEN of ['', 'mistyped'])
    expect(await run({ SILT_TOKEN })).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('No user'),
    });
  expect(await run({})).toMatchObject({ status: 0, stdout: '' });
});
