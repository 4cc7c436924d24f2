import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { recipientOf, shared, tablePath } from '../support/sharing.ts';

const T = tablePath();
const SMALL = 'CREATE TABLE t AS SELECT 1 AS id';

test('listings are paged, and show only what is granted', async () => {
  const { lake, lines, status } = await shared(SMALL);
  await lake.sql(`ALTER SHARE s ADD TABLE t AS b.u; ALTER SHARE s ADD TABLE t AS b.v;
    CREATE SHARE other; ALTER SHARE other ADD TABLE t; CREATE TABLE private AS SELECT 1 AS id`);
  const names = async (path: string, pageToken = ''): Promise<string[][]> => {
    const [{ items, nextPageToken }] = await lines(`${path}?maxResults=2&pageToken=${pageToken}`);
    return [items.map(({ name }: any) => name), ...(nextPageToken ? await names(path, nextPageToken) : [])];
  };
  expect(await names('/shares')).toEqual([['s']]);
  expect(await names('/shares/S/schemas')).toEqual([['b', 'main']]);
  expect(await names('/shares/s/schemas/MAIN/tables')).toEqual([['t']]);
  expect(await names('/shares/s/all-tables')).toEqual([['u', 'v'], ['t']]);
  expect(await lines('/shares?maxResults=0')).toEqual([{ items: [], nextPageToken: expect.any(String) }]);
  for (const path of ['/shares/other', '/shares/other/all-tables', `${tablePath('private')}/metadata`, '/x'])
    expect(await status(path), path).toBe(404);
  for (const query of ['maxResults=-1', 'pageToken=x']) expect(await status(`/shares?${query}`)).toBe(400);
});

test('with history, a recipient travels and reads changes', async () => {
  const { lake, read, lines, send, rowsAt, status, files, app } = await shared(
    `CREATE TABLE t TBLPROPERTIES ('delta.enableDeletionVectors' = 'true') AS FROM (VALUES (1), (2), (3)) AS v(id);
    DELETE FROM t WHERE id = 2; ALTER TABLE t SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true');
    UPDATE t SET id = 4 WHERE id = 3`,
    'WITH HISTORY',
  );
  const changes = async (...request: Parameters<typeof lines>) => {
    const seen: string[] = [];
    for (const line of (await lines(...request)).slice(2))
      for (const [action, { url, version }] of Object.entries<any>(line))
        for (const row of await rowsAt(url)) seen.push([version, action, ...Object.values(row)].join(' '));
    return seen.toSorted();
  };
  expect(await changes(`${T}/changes?startingVersion=1`)).toEqual([
    '1 remove 2',
    '3 cdf 3 update_preimage',
    '3 cdf 4 update_postimage',
  ]);
  expect(await changes(`${T}/query`, { startingVersion: 2 })).toEqual(['3 add 4', '3 remove 3']);
  expect(await read({ version: 0 })).toHaveLength(3);
  const [old] = await files({ version: 1 });
  const timestamp = new Date(old.timestamp).toISOString();
  expect(await read({ timestamp })).toEqual([{ id: 1 }, { id: 3 }]);
  const version = async (query: string) =>
    (await send(`${T}/version?${query}`)).headers.get('delta-table-version');
  expect([await version(''), await version(`startingTimestamp=${timestamp}`)]).toEqual(['3', '1']);
  for (const body of [
    { version: 9 },
    { version: 0, timestamp },
    { timestamp: 'soon' },
    { startingVersion: 4 },
  ])
    expect(await status(`${T}/query`, body)).toBe(400);
  expect(await status(`${T}/changes`)).toBe(400);
  await lake.sql('ALTER SHARE s ADD TABLE t AS u WITH HISTORY; ALTER SHARE s ALTER TABLE t WITHOUT HISTORY');
  expect((await app.request(old.url)).status).toBe(403);
  expect(await status(`${tablePath('u')}/query`, { version: 0 })).toBe(403);
});

test('hints leave out only files that cannot be wanted', async () => {
  const { files } = await shared(`CREATE TABLE t PARTITIONED BY (p) AS
    FROM (VALUES (1, '01'), (2, '2'), (3, NULL)) AS v(id, p)`);
  const kept = async (body: object) =>
    (await files(body))
      .map(({ stats }) => String(JSON.parse(stats).minValues.id))
      .toSorted()
      .join('');
  const json = (op: string, ...children: object[]) => ({
    jsonPredicateHints: JSON.stringify({ op, children }),
  });
  const compare = (op: string, name: string, value: string, valueType = 'int') => ({
    op,
    children: [
      { op: 'column', name, valueType },
      { op: 'literal', value, valueType },
    ],
  });
  const cases: [object, string][] = [
    [{ predicateHints: ["(`p` = '2')"] }, '2'],
    [{ predicateHints: ['2 <= id', 'p IS NOT NULL'], limitHint: 1 }, '2'],
    [{ predicateHints: ['id < 1.4', 'p = 1', "p = '2' OR p = '01'", 'nothing = 1'] }, '123'],
    [json('not', compare('lessThan', 'id', '3')), '3'],
    [json('not', { op: 'and', children: [compare('equal', 'id', '1'), { op: 'like' }] }), '123'],
    [json('or', compare('equal', 'id', '1'), compare('equal', 'p', '2', 'string')), '12'],
    [json('and', compare('equal', 'p', '1'), compare('equal', 'id', "1' OR '")), '123'],
    [{ jsonPredicateHints: '{' }, '123'],
  ];
  for (const [body, ids] of cases) expect(await kept(body), JSON.stringify(body)).toBe(ids);
  expect(await files({ limitHint: 2 })).toHaveLength(2);
});

test('a share holds the table that it was given, not its name', async () => {
  const { lake, status, lines, read, column } = await shared(SMALL, 'WITH HISTORY');
  await lake.sql('DROP TABLE t; CREATE TABLE t AS SELECT 2 AS id');
  expect([await status(`${T}/query`, {}), await lines('/shares/s/all-tables')]).toEqual([
    404,
    [{ items: [] }],
  ]);
  await lake.sql('ALTER SHARE s ADD TABLE t WITH HISTORY');
  expect([await read(), await column('SHOW ALL IN SHARE s')]).toEqual([[{ id: 2 }], ['main.t']]);
  expect(await status(`${T}/query`, { version: 0 })).toBe(400);
  expect(await status(`${T}/changes?startingVersion=0`)).toBe(400);
});

test("another engine's table in the same log has none of the earlier one's changes", async () => {
  const { lake, status, lines, actions, logFolder } = await shared(SMALL);
  const { metaData, add } = Object.assign({}, ...actions(0));
  const replacement = [
    { metaData: { ...metaData, id: 'another' } },
    { remove: { path: add.path, partitionValues: {}, size: add.size, dataChange: true } },
  ];
  writeFileSync(
    join(logFolder('t'), '00000000000000000001.json'),
    replacement.map((action) => `${JSON.stringify(action)}\n`).join(''),
  );
  await lake.sql('INSERT INTO t VALUES (2); ALTER SHARE s ADD TABLE t WITH HISTORY');
  for (const startingVersion of [0, 1]) {
    expect(await status(`${T}/changes?startingVersion=${startingVersion}`)).toBe(400);
    expect(await status(`${T}/query`, { startingVersion })).toBe(400);
  }
  expect(await lines(`${T}/changes?startingVersion=2`)).toHaveLength(3);
});

test('a long answer is packed or refused, and a failure tells no path', async () => {
  const { lake, token, folder, send, errors } = await shared(
    'CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, range AS p FROM range(4)',
  );
  const whole = (await (await send(`${T}/query`, {})).text()).length;
  const tight = recipientOf(lake, token.value, whole - 1);
  const packed = await tight.send(
    `${T}/query`,
    {},
    { 'accept-encoding': 'gzip, deflate', fileidhash: 'Delta' },
  );
  expect([gunzipSync(await packed.arrayBuffer()).length, packed.headers.get('fileidhash')]).toEqual([
    whole,
    'delta',
  ]);
  expect(await tight.status(`${T}/query`, {})).toBe(400);
  rmSync(join(folder, 'tables/main/t/p=0'), { recursive: true });
  const failed = await send(`${T}/query`, {});
  expect([failed.status, errors.length]).toEqual([500, 1]);
  expect(await failed.text()).not.toContain('tables/');
});

test.each([
  ['a widened column', 'ALTER TABLE t ALTER COLUMN n TYPE BIGINT; DELETE FROM t WHERE id = 1'],
  [
    'a dropped column',
    'ALTER TABLE t DROP COLUMN n; ALTER TABLE t ADD COLUMNS (n INT); DELETE FROM t WHERE id = 1',
  ],
  ['a restore', 'DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = 2; RESTORE TABLE t TO VERSION AS OF 0'],
  ['a compaction', 'INSERT INTO t VALUES (4, 40); UPDATE t SET n = 0 WHERE id = 2; OPTIMIZE t'],
])('the changes across %s are those of table_changes', async (_, statements) => {
  const { lines, rowsAt, rows } = await shared(
    `CREATE TABLE t TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.enableTypeWidening' = 'true')
      AS FROM (VALUES (1, 10), (2, 20), (3, 30)) AS v(id, n); ${statements}`,
    'WITH HISTORY',
  );
  const seen: string[] = [];
  for (const { add, remove } of (await lines(`${T}/changes?startingVersion=0`)).slice(2))
    for (const { id, n } of await rowsAt((add ?? remove).url))
      seen.push([id, n, add ? 'insert' : 'delete', (add ?? remove).version].join());
  const expected = await rows("SELECT id, n, _change_type, _commit_version FROM table_changes('t', 0)");
  expect(seen.toSorted()).toEqual(expected.map((row) => Object.values(row).join()).toSorted());
});

test('a shallow clone is shared with the files that it borrows', async () => {
  const { read } = await shared('CREATE TABLE u AS SELECT 1 AS id; CREATE TABLE t SHALLOW CLONE u');
  expect(await read()).toEqual([{ id: 1 }]);
});

test('statements change and list shares, also at the same time', async () => {
  const { lake, rows, column, status } = await shared(`${SMALL}; CREATE VIEW v AS FROM t`);
  await Promise.all(['a', 'b', 'c'].map((name) => lake.sql(`CREATE SHARE ${name}`)));
  await lake.sql(
    'ALTER SHARE a RENAME TO d; DROP SHARE b; DROP SHARE IF EXISTS b; CREATE SHARE IF NOT EXISTS s',
  );
  expect(await column('SHOW SHARES')).toEqual(['c', 'd', 's']);
  expect(await rows('SHOW GRANTS')).toEqual([{ share: 's', recipient: 'r', privilege: 'SELECT' }]);
  for (const [statement, message] of Object.entries({
    'CREATE SHARE S': 'already',
    'CREATE RECIPIENT r': 'already',
    'CREATE SHARE "a/b"': 'cannot be a name',
    'ALTER SHARE s ADD TABLE t': 'already',
    'ALTER SHARE s ADD TABLE v WITH HISTORY': 'is a view',
    'GRANT SELECT ON SHARE s TO RECIPIENT q': 'no recipient q',
  }))
    await expect(lake.sql(statement), statement).rejects.toThrow(message);
  await lake.sql('ALTER SHARE s ADD TABLE t AS twin; ALTER SHARE s REMOVE TABLE t');
  expect(await status(`${tablePath('twin')}/metadata`)).toBe(404);
  await lake.sql('DROP RECIPIENT r; CREATE RECIPIENT r');
  expect([await status('/shares'), await rows('SHOW GRANTS')]).toEqual([401, []]);
});

test('a profile has the address that was announced, and none is made where sharing is off', async () => {
  const { lake, rows, profile, stores, column } = await shared(SMALL);
  expect(profile).toMatchObject({
    shareCredentialsVersion: 1,
    endpoint: 'http://127.0.0.1:4800/delta-sharing',
  });
  await lake.sharing.announce('http://127.0.0.1:8443/shared');
  expect(await rows('CREATE RECIPIENT q')).toMatchObject([{ endpoint: 'http://127.0.0.1:8443/shared' }]);
  Object.assign(stores, { sharingUrl: '' });
  await expect(lake.sql('CREATE RECIPIENT p')).rejects.toThrow('-c sharing=true');
  expect(await column('SHOW RECIPIENTS')).toEqual(['q', 'r']);
});
