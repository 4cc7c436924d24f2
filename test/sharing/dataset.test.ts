import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parquetMetadata, parquetReadObjects } from 'hyparquet';
import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { localGuard } from '../../lib/api/local-guard.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { MemoryStore } from '../support/memory-store.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';

const TOKEN = 'a-token-of-the-owner';
const DAY_MS = 86_400_000;

const bytesAt = (path: string) => new Uint8Array(readFileSync(path)).buffer;
const rowsOf = async (files: ArrayBuffer[]) =>
  (await Promise.all(files.map((file) => parquetReadObjects({ file })))).flat();

function testDatasets(isRemote = false) {
  const clock = { aheadMs: 0 };
  const runtime = { ...systemRuntime, now: () => Date.now() + clock.aheadMs };
  const t = testLake({ runtime, ...(isRemote && { store: new MemoryStore(runtime) }) });
  const app = createApp(t.lake, {
    guard: localGuard(TOKEN),
    onError: (error) => expect.unreachable(String(error)),
  });
  const ask = async (query = '', method = 'GET'): Promise<any> =>
    (
      await app.request(`/v1/tables/t/dataset?${query}`, {
        method,
        headers: { authorization: `Bearer ${TOKEN}` },
      })
    ).json();
  const download = ({ files }: any): Promise<ArrayBuffer[]> =>
    Promise.all(files.map(async ({ url }: any) => (await app.request(url)).arrayBuffer()));
  return { ...t, app, ask, download, clock };
}

test.each([false, true])(
  'a dataset has the logical columns and live rows, alike in every file (remote: %s)',
  async (isRemote) => {
    const { lake, ask, download } = testDatasets(isRemote);
    await lake.sql(`
    CREATE TABLE t (id INT NOT NULL, p STRING, s STRUCT<a: INT, b: STRING>, secret STRING) PARTITIONED BY (p)
      TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.enableTypeWidening' = 'true');
    INSERT INTO t VALUES (1, 'a/b', {a: 1, b: 'x'}, 'hush'), (2, 'a/b', NULL, 'hush'), (3, NULL, NULL, 'hush');
    DELETE FROM t WHERE id = 2;
    ALTER TABLE t DROP COLUMN secret; ALTER TABLE t RENAME COLUMN s.a TO c;
    ALTER TABLE t ALTER COLUMN id TYPE BIGINT; ALTER TABLE t ADD COLUMNS (secret STRING);
    INSERT INTO t VALUES (4, 'c', NULL, 'new')`);
    const dataset = await ask();
    const files = await download(dataset);
    expect((await rowsOf(files)).toSorted((a, b) => Number(a.id - b.id))).toEqual(
      [
        { id: 1n, p: 'a/b', s: { c: 1, b: 'x' }, secret: null },
        { id: 3n, p: null, s: undefined, secret: null },
        { id: 4n, p: 'c', s: undefined, secret: 'new' },
      ].map((row) => ({ ...row, s: row.s ?? expect.toBeOneOf([null, undefined]) })),
    );
    expect(new Set(files.map((file) => JSON.stringify(parquetMetadata(file).schema))).size).toBe(1);
    const { id, version } = await lake.table('t').describe();
    expect(dataset).toMatchObject({ table: 'main.t', tableId: id, version, numRecords: 3 });
    expect(dataset.files.map(({ size }: any) => size)).toEqual(files.map((file) => file.byteLength));
    expect(await rowsOf(await download(await ask('version=1')))).toHaveLength(3);
  },
);

test('shards are equal, disjoint, complete and stable, and only the files that they cut are copied', async () => {
  const { lake, ask, download, folder } = testDatasets();
  await lake.sql(`CREATE TABLE t AS SELECT range AS id FROM range(2);
    INSERT INTO t FROM range(2, 9); INSERT INTO t FROM range(9, 11)`);
  const ids = async (query: string) =>
    (await rowsOf(await download(await ask(query)))).map(({ id }) => Number(id));
  expect(await ids('')).toHaveLength(11);
  expect(readdirSync(folder)).not.toContain('results');
  const shards = () => Promise.all([0, 1, 2].map((shard) => ids(`version=2&shards=3&shard=${shard}`)));
  const expected = [
    [0, 1, 2, 3],
    [4, 5, 6, 7],
    [8, 9, 10],
  ];
  expect(await shards()).toEqual(expected);
  await lake.sql('DELETE FROM t WHERE id = 0; OPTIMIZE t');
  expect(await shards()).toEqual(expected);
  expect(await ids('shards=20&shard=19')).toEqual([]);
  for (const query of ['shard=0', 'shards=0', 'shards=2&shard=2', 'tag=x'])
    expect((await ask(query)).code).toBe('invalid_argument');
});

test('a POST tags the version, which outlasts vacuum, and never moves a tag', async () => {
  const { lake, ask, download, clock, folder } = testDatasets();
  await lake.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, 'a' AS p");
  expect(await ask('tag=Run-1', 'POST')).toMatchObject({ version: 0, tags: ['run-1'] });
  await lake.sql("INSERT OVERWRITE t VALUES (2, 'b')");
  expect(await ask('tag=run-1', 'POST')).toMatchObject({ version: 0 });
  expect((await ask('tag=run-1&version=2', 'POST')).detail).toMatch(/already, at version 0/);
  clock.aheadMs = 40 * DAY_MS;
  await lake.maintenance.run('t');
  expect(readdirSync(join(folder, 'results/copies'))).toEqual([]);
  expect((await ask('version=1')).code).toBe('version_not_found');
  expect(await rowsOf(await download(await ask('version=run-1')))).toEqual([{ id: 1, p: 'a' }]);
  await lake.sql('PURGE FROM t WHERE id = 1');
  expect(readdirSync(join(folder, 'results'))).toEqual([]);
});

test('a local URL serves ranges and HEAD, shows no path, and ends', async () => {
  const { lake, app, ask, clock } = testDatasets();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS id');
  const [{ url, size }] = (await ask()).files;
  const part = (range: string) => app.request(url, { headers: { range: `bytes=${range}` } });
  for (const range of ['0-3', '-4', `${size - 4}-`, `${size - 4}-${size + 9}`])
    expect(await (await part(range)).text()).toBe('PAR1');
  expect((await part('-4')).headers.get('content-range')).toBe(`bytes ${size - 4}-${size - 1}/${size}`);
  expect((await part(`${size}-`)).status).toBe(416);
  expect((await app.request(url, { method: 'HEAD' })).headers.get('content-length')).toBe(String(size));
  expect(Buffer.from(url.split('/').at(-2), 'base64url').toString()).not.toContain('tables');
  expect((await app.request(url.replace('files/', 'files/AAAA'))).status).toBe(403);
  clock.aheadMs = 3_600_000;
  expect((await app.request(url)).status).toBe(403);
});

test('with no time left, each call makes one more copy', async () => {
  const { lake } = testDatasets();
  await lake.sql('CREATE TABLE t PARTITIONED BY (p) AS SELECT range AS id, range AS p FROM range(2)');
  const call = () => lake.table('t').dataset({ patienceMs: -1 });
  await expect(call()).rejects.toMatchObject({ code: 'not_ready' });
  expect((await call()).files).toHaveLength(2);
});

test.each([
  [3, 'dataset', 1],
  [3, 'export', 1],
  [30_000, 'dataset', 2],
  [30_000, 'export', 1],
])('a file of %i rows with other bytes fails the %s in %i shards', async (rows, call, shards) => {
  const { lake, folder, actions } = testLake();
  await lake.sql(`CREATE TABLE t AS SELECT hash(range)::DOUBLE AS x FROM range(${rows})`);
  const path = join(folder, 'tables/main/t', actions(0).find(({ add }) => add).add.path);
  const bytes = readFileSync(path);
  bytes[rows === 3 ? 35 : 100_000]! ^= 1;
  writeFileSync(path, bytes);
  const table = lake.table('t');
  await expect(
    call === 'export' ? table.export(temporaryFolder(), { shards }) : table.dataset({ shards }),
  ).rejects.toThrow('does not hold the bytes that were committed');
});

test('an export fills only a new or empty folder', async () => {
  const { lake } = testLake();
  await lake.sql('CREATE TABLE t (id BIGINT); INSERT INTO t FROM range(5)');
  const [table, root] = [lake.table('t'), temporaryFolder()];
  const folder = join(root, 'a/b');
  await expect(table.export(folder, { version: 9 })).rejects.toThrow('no version 9');
  const outcomes = await Promise.allSettled([1, 2].map(() => table.export(folder, { shards: 2 })));
  expect(outcomes.map(({ status }) => status).toSorted()).toEqual(['fulfilled', 'rejected']);
  await expect(table.export(folder, { version: 0 })).rejects.toThrow('holds another export');
  expect(readdirSync(folder)).toEqual(['_export.json', 'part-00000.parquet', 'part-00001.parquet']);
  const { version, files } = JSON.parse(readFileSync(join(folder, '_export.json'), 'utf8'));
  expect([version, files.map(({ rows }: any) => rows)]).toEqual([1, [3, 2]]);
  expect(await rowsOf(files.map(({ path }: any) => bytesAt(join(folder, path))))).toEqual(
    [0n, 1n, 2n, 3n, 4n].map((id) => ({ id })),
  );

  mkdirSync(join(root, 'mine'));
  writeFileSync(join(root, 'mine/notes.txt'), '');
  await expect(table.export(join(root, 'mine'))).rejects.toThrow('holds "notes.txt"');
  await expect(table.export(join(root, 'mine/notes.txt'))).rejects.toThrow('not a folder');
  await table.export(join(root, 'empty'), { version: 0 });
  expect(parquetMetadata(bytesAt(join(root, 'empty/part-00000.parquet'))).schema[1]?.name).toBe('id');
});
