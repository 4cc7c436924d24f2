import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { describeReceipts } from '../../../cli/receipts.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

type TestLake = ReturnType<typeof testLake>;

const file = (id: number | string, name = 'x') => `id,name\n${id},${name}\n`;
const ids = (t: TestLake, table = 't') => t.column(`SELECT id FROM ${table} ORDER BY id`);
const run = (command: string, ...args: string[]) => void execFileSync(command, args);
const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile())
    .toSorted();
const touch = (path: string) => utimesSync(path, new Date(), new Date(Date.now() + 1));

const TOOLS: Record<string, (from: string, to: string) => void> = {
  'cp -r': (from, to) => run('cp', '-r', from, to),
  'cp -a': (from, to) => run('cp', '-a', from, to),
  tar(from, to) {
    mkdirSync(to);
    run('tar', '-cf', `${to}.tar`, '-C', from, '.');
    run('tar', '-xf', `${to}.tar`, '-C', to);
  },
  mv: renameSync,
};

async function copied(t: TestLake, tool = 'cp -r') {
  await t.lake.close();
  const folder = join(temporaryFolder(), 'the copy');
  TOOLS[tool]!(t.folder, folder);
  return testLake({ folder });
}

async function stateOf({ lake, rows }: TestLake) {
  const tables = [];
  for (const { name } of await rows('SHOW TABLES'))
    tables.push([name, (await lake.table(name).describe()).version, await rows(`FROM ${name} ORDER BY ALL`)]);
  return { tables, receipts: (await lake.files.loads()).rows };
}

/** A lake in which loading any landing file again would show. */
async function livedIn() {
  const t = testLake();
  await t.dropAll({ 'unloaded/a.csv': file(1), 'unloaded/b.csv': file(2), 'dropped/a.csv': file(1) });
  await t.lake.files.unload('unloaded', 'a.csv');
  await t.rejection('unloaded/dismissed.csv', '1,2\n');
  await t.lake.files.unload('unloaded', 'dismissed.csv');
  await t.load('restored/a.csv', file(1));
  await t.load('restored/b.csv', file(2));
  await t.lake.sql('DROP TABLE dropped; RESTORE TABLE restored TO VERSION AS OF 0');

  await t.set('mode', 'snapshot', 'snap');
  await t.set('key', 'id', 'keyed');
  for (const name of ['z', 'm', 'a'])
    await t.dropAll({ [`snap/${name}.csv`]: file(1, name), [`keyed/${name}.csv`]: file(1, name) });

  await t.load('fixed/a.csv', file(1));
  await t.rejection('fixed/a.csv', file(2));
  await t.set('mode', 'replace', 'fixed');

  await t.set('marker', '_SUCCESS', 'marked');
  await t.dropAll({ 'marked/day/0.csv': file(1), 'marked/gone/0.csv': file(3) });
  await t.dropAll({ 'marked/day/_SUCCESS': '', 'marked/gone/_SUCCESS': '' });
  await t.lake.files.unload('marked', 'gone');
  await t.drop('marked/day/0.csv', file(2));
  return t;
}

describe('a lake is the same lake', () => {
  test.for(Object.keys(TOOLS))('after %s', { timeout: 120_000 }, async (tool) => {
    const t = await livedIn();
    const before = await stateOf(t);
    const copy = await copied(t, tool);
    expect((await copy.lake.files.sweep()).failures).toEqual([]);
    expect(await stateOf(copy)).toEqual(before);

    const second = await copied(copy);
    await second.lake.files.sweep();
    expect(await stateOf(second)).toEqual(before);
    // It goes on as the first would have.
    touch(join(second.folder, 'landing/marked/day/_SUCCESS'));
    await second.lake.files.sweep();
    await second.lake.files.retry('fixed');
    expect([await ids(second, 'marked'), await ids(second, 'fixed')]).toEqual([[2], [2]]);
  });

  test('where a part came just after its marker, and loaded with it', async () => {
    const t = testLake();
    await t.set('marker', '_SUCCESS');
    await t.stores.landing.put('t/day/_SUCCESS', Buffer.alloc(0));
    await t.drop('t/day/0.csv', file(1));
    await t.lake.files.sweep();
    const before = await stateOf(t);
    expect(before.receipts).toMatchObject([{ status: 'committed' }]);
    const copy = await copied(t);
    await copy.lake.files.sweep();
    expect(await stateOf(copy)).toEqual(before);
  });

  test('where its receipts have no hash of what was handled', { timeout: 120_000 }, async () => {
    const t = await livedIn();
    for (const path of filesIn(t.folder).filter((name) => name.includes('/receipts/'))) {
      const { handledSha256: _, ...receipt } = JSON.parse(readFileSync(path, 'utf8'));
      for (const entry of receipt.entries) if (entry.awaitsMarker) entry.sha256 = '';
      writeFiles('/', { [path]: JSON.stringify(receipt) });
    }
    const before = await stateOf(t);
    const copy = await copied(t);
    await copy.lake.files.sweep();
    expect(await stateOf(copy)).toEqual(before);
  });
});

describe('a removed file in a folder', () => {
  test('stays out when it is touched, and the log says how to load it', async () => {
    const t = testLake();
    await t.dropAll({ 't/a.csv': file(1), 't/b.csv': file(2) });
    await t.lake.files.unload('t', 'a.csv');
    touch(join(t.folder, 'landing/t/a.csv'));
    const { receipts } = await t.lake.files.land([(await t.stores.landing.head('t/a.csv'))!]);
    expect(describeReceipts(receipts)).toEqual([
      expect.stringMatching(/^removed +t\/a.csv: .*silt drop, silt ingest or an upload/),
    ]);
    expect([(await t.lake.files.sweep()).receipts, await ids(t)]).toEqual([[], [2]]);
  });

  test.for(['drop', 'ingest', 'upload'] as const)('loads again by %s, once', async (door) => {
    const t = testLake();
    await t.load('t/a.csv', file(1));
    await t.lake.sql('DROP TABLE t');
    if (door === 'upload') await t.lake.transfers.receive('t', 'a.csv', Buffer.from(file(1)));
    else await t.lake.files[door]('t', writeFiles(temporaryFolder(), { 'a.csv': file(1) }));
    const copy = await copied(t);
    await copy.lake.files.sweep();
    expect(await ids(copy)).toEqual([1]);
    await copy.lake.files.unload('t', 'a.csv');
    expect([(await copy.drop('t/a.csv', file(1))).status, await ids(copy)]).toEqual(['removed', []]);
  });

  test("loads again with its folder once it is uploaded and the folder's marker is touched", async () => {
    const t = testLake();
    await t.set('marker', '_SUCCESS');
    await t.dropAll({ 't/day/0.csv': file(1), 't/day/_SUCCESS': '' });
    await t.lake.files.unload('t', 'day');
    await t.drop('t/day/_SUCCESS', '');
    expect(await ids(t)).toEqual([]);
    await t.send('t/day/0.csv', file(1));
    await t.drop('t/day/_SUCCESS', '');
    expect(await ids(t)).toEqual([1]);
  });

  test('goes to no other table when a route has changed since', async () => {
    const t = testLake();
    await t.load('t/a.csv', file(1));
    await t.lake.files.unload('t', 'a.csv');
    await t.lake.sql("CREATE ROUTE 't/*.csv' TO u");
    const copy = await copied(t);
    await copy.lake.files.sweep();
    expect((await copy.lake.files.loads()).rows).toMatchObject([{ table: 'main.t', status: 'removed' }]);
  });
});

describe('shallow clones', () => {
  async function cloned() {
    const t = testLake();
    await t.lake.sql(`CREATE TABLE t (id INT, part STRING) PARTITIONED BY (part)
        TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.deletedFileRetentionDuration' = 'interval 0 hours');
      INSERT INTO t SELECT range, 'a b/' || range % 2 FROM range(200); DELETE FROM t WHERE id = 1;
      CREATE TABLE c SHALLOW CLONE t; DELETE FROM c WHERE id = 2; CREATE TABLE cc SHALLOW CLONE c`);
    return t;
  }
  const counts = (t: TestLake, ...tables: string[]) =>
    Promise.all(tables.map(async (table) => (await t.column(`SELECT count(DISTINCT id) FROM ${table}`))[0]));

  test('read, change and are kept from vacuum after the lake has moved', async () => {
    const moved = await copied(await cloned(), 'mv');
    await moved.lake.sql('DELETE FROM t; VACUUM t');
    expect(await counts(moved, 'c', 'cc', 'c VERSION AS OF 0', "table_changes('c', 0)")).toEqual([
      198, 198, 199, 199,
    ]);
    await moved.lake.sql(`CREATE TABLE deep DEEP CLONE c; CREATE TABLE later SHALLOW CLONE c;
      UPDATE cc SET id = 4 WHERE id = 3; OPTIMIZE cc; RESTORE TABLE c TO VERSION AS OF 0`);
    expect(await counts(moved, 'deep', 'later', 'cc', 'c')).toEqual([198, 198, 197, 199]);
    expect((await moved.lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
  });

  test("in a copy neither need nor touch the original's files", async () => {
    const t = await cloned();
    const copy = await copied(t);
    const original = () => filesIn(t.folder).map((path) => [path, statSync(path).ctimeMs]);
    const before = original();
    await copy.lake.sql('DELETE FROM cc WHERE id = 3; VACUUM cc; DELETE FROM t; VACUUM t; VACUUM c');
    expect(original()).toEqual(before);
    rmSync(t.folder, { recursive: true });
    expect(await counts(copy, 'c', 'cc')).toEqual([198, 197]);
  });

  test("of a table that is registered from another lake go on reading that lake's files", async () => {
    const [other, t] = [testLake(), testLake()];
    await other.lake.sql('CREATE TABLE t AS SELECT 1 AS id');
    await t.lake.sql(`CREATE TABLE t AS SELECT 2 AS id;
      CREATE TABLE theirs LOCATION '${other.folder}/tables/main/t'; CREATE TABLE c SHALLOW CLONE theirs`);
    expect(await ids(await copied(t, 'mv'), 'c')).toEqual([1]);
  });

  test('in a copy are found by PURGE', async () => {
    const t = await cloned();
    const purge = ({ lake }: TestLake) => lake.sql('PURGE FROM t WHERE id = 7 CASCADE');
    const copy = await copied(t);
    await purge(copy);
    expect(await counts(copy, 't', 'c', 'cc')).toEqual([198, 197, 197]);
    expect(await counts(testLake({ folder: t.folder }), 't', 'c', 'cc')).toEqual([199, 198, 198]);
  });
});
