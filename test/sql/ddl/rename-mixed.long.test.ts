import { describe, expect, test } from 'vitest';
import { createApp } from '../../../lib/api/app.ts';
import { localGuard } from '../../../lib/api/local-guard.ts';
import { listLogFromKnown } from '../../../lib/log/segment.ts';
import { prefixed } from '../../../lib/storage/prefixed.ts';
import { intercepted } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';
import { PLACES, sharedPlace } from '../../support/renaming.ts';

test.each(PLACES)('in %s, a request that is sent again after a rename writes nothing twice', async (kind) => {
  const { lake, column } = sharedPlace(kind).open();
  await lake.sql('CREATE TABLE t (id BIGINT)');
  const swap = `INSERT INTO t VALUES (1); CREATE TABLE next AS SELECT 2::BIGINT AS id;
    ALTER TABLE t RENAME TO old; ALTER TABLE next RENAME TO t`;
  for (const _ of [1, 2]) {
    await lake.table('t').append([{ id: 0 }], { idempotencyKey: 'append' });
    await lake.sql(swap, { idempotencyKey: 'swap' });
  }
  expect(await column('FROM old ORDER BY id')).toEqual([0, 1]);
  expect(await column('FROM t')).toEqual([2]);
  expect((await lake.tables()).rows.map(({ name }) => name)).toEqual(['old', 't']);
});

test("a derived table that is restored keeps reading its source, and not the old name's next table", async () => {
  const { lake, column } = testLake();
  await lake.sql(`
    CREATE TABLE a AS SELECT 1 AS id;
    CREATE STREAMING TABLE s AS SELECT a.id FROM STREAM(a);
    CREATE MATERIALIZED VIEW m AS SELECT max(id) AS id FROM a;
    ALTER TABLE a RENAME TO b; ALTER TABLE b RENAME TO c;
    CREATE TABLE a AS SELECT 100 AS id; INSERT INTO c VALUES (2)`);
  await lake.pipelines.settled();
  for (const name of ['s', 'm']) await lake.sql(`RESTORE ${name} TO VERSION AS OF 0; REFRESH ${name}`);
  expect(await column('FROM s ORDER BY id')).toEqual([1, 2]);
  expect(await column('FROM m')).toEqual([2]);
});

test('a transaction whose table is swapped for another has a conflict, and reports no damage', async () => {
  const { lake } = testLake();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS id');
  const connection = lake.connect();
  await connection.sql('BEGIN; FROM t');
  await lake.sql('ALTER TABLE t RENAME TO old; CREATE TABLE t AS SELECT 2 AS id');
  await expect(connection.sql('FROM t')).rejects.toMatchObject({ code: 'serialization_failure' });
  await connection.close();
});

test("a clone's purge names its source as that is called today", async () => {
  const { lake, rows } = testLake();
  await lake.sql(`
    CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE c SHALLOW CLONE a; DELETE FROM c;
    ALTER TABLE a RENAME TO b`);
  expect(await rows('PURGE FROM c WHERE id = 1')).toMatchObject([{ otherTables: ['main.b'] }]);
});

test('whatever takes an old name is told where its landing folder goes', async () => {
  const { lake, rows } = testLake();
  await lake.sql('CREATE TABLE t (id BIGINT); ALTER TABLE t RENAME TO u');
  const note = expect.stringContaining('Files in landing/t/ go to u');
  const files = writeFiles(temporaryFolder(), { 'a.csv': 'id\n1\n' });
  expect(await lake.files.ingest('t', files)).toMatchObject([
    { table: 'main.u', notes: expect.arrayContaining([note]) },
  ]);
  expect((await lake.definitions.plan({ 'a.sql': 'CREATE TABLE t (id INT)' })).notes).toEqual([note]);
  expect(await rows('CREATE MATERIALIZED VIEW t AS SELECT id FROM u')).toMatchObject([{ note }]);
  await lake.sql('DROP TABLE t');
  const app = createApp(lake, { guard: localGuard(undefined), onError: () => undefined });
  const request = { method: 'POST', body: 'id\n1\n', headers: { host: 'localhost:4800' } };
  expect(await (await app.request('/v1/tables/t/rows', request)).json()).toMatchObject({ note });
  expect(await lake.table('t').append([{ id: 2 }])).not.toHaveProperty('note');
});

describe.each(PLACES)('in %s, a log that comes to a new name with a gap before it', (kind) => {
  test.each([
    ['was cut by a purge', 'CREATE TABLE a (id INT); INSERT INTO a VALUES (0); PURGE FROM a WHERE id = 0'],
    [
      'follows a renamed table',
      'CREATE TABLE a (id INT); ALTER TABLE a RENAME TO z; CREATE TABLE a (id INT)',
    ],
  ])('takes writes at its end, and is sound: it %s', async (_, create) => {
    const place = sharedPlace(kind);
    const { lake, rows, column } = place.open();
    await lake.sql(`${create}; INSERT INTO a VALUES (1); INSERT INTO a VALUES (2); INSERT INTO a VALUES (3)`);
    const [{ version }] = await rows('ALTER TABLE a RENAME TO b');
    await lake.table('b').append([{ id: 4 }]);
    expect(await place.keys('b')).not.toContain('tables/main/b/_delta_log/00000000000000000001.json');
    expect(await rows('DESCRIBE HISTORY b LIMIT 2')).toMatchObject([
      { operation: 'WRITE' },
      { operation: 'RENAME TABLE', version },
    ]);
    expect(await place.open().column('FROM b ORDER BY id')).toEqual([1, 2, 3, 4]);
    expect(await column('FROM b ORDER BY id')).toEqual([1, 2, 3, 4]);
    expect(
      (await rows('DESCRIBE HISTORY b')).filter(({ timestamp }) => timestamp.startsWith('1970')),
    ).toEqual([]);
    await expect(lake.sql("FROM b TIMESTAMP AS OF '2020-01-01'")).rejects.toThrow(
      /no version that early; its history starts at 2/,
    );
    expect((await lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
  });
});

test("a writer that last saw a new name's dropped table does not commit into the history being copied there", async () => {
  const place = sharedPlace('a folder');
  const writer = place.open();
  await writer.lake.sql(`CREATE TABLE b (id INT); DROP TABLE b; CREATE TABLE a (id INT);
    ${[1, 2, 3, 4].map((id) => `INSERT INTO a VALUES (${id})`).join('; ')}`);
  const entry = (version: number) => `tables/main/b/_delta_log/${String(version).padStart(20, '0')}.json`;
  const renamer = place.open(
    intercepted(place.store, async (method, key, carryOut) => {
      // The entries up to the reserved one are replaced, and the process dies before the next is there.
      if (method === 'copy' && key === entry(3).replace('/b/', '/a/'))
        throw new Error('The process has died.');
      return carryOut();
    }),
  );
  await expect(renamer.lake.sql('ALTER TABLE a RENAME TO b')).rejects.toThrow('died');
  expect(await place.keys('b')).toContain(entry(2));
  const files = await listLogFromKnown(prefixed(place.store, 'tables/main/b/'), 2);
  expect(files.at(-1)?.version).toBe(5);
  place.skip(16_000);
  await writer.lake.sql('INSERT INTO b VALUES (5)');
  expect(await place.open().column('FROM b ORDER BY id')).toEqual([1, 2, 3, 4, 5]);
});

test.each(PLACES)(
  "in %s, a renamer that wakes after a takeover copies nothing into the table's log",
  async (kind) => {
    const place = sharedPlace(kind);
    const other = place.open();
    await other.lake.sql('CREATE TABLE a (id INT); INSERT INTO a VALUES (1); INSERT INTO a VALUES (2)');
    let hasSlept = false;
    const sleeper = place.open(
      intercepted(place.store, async (method, key, carryOut) => {
        if (/^(copy|download)$/.test(method) && /\/a\/_delta_log\/0+3\.json$/.test(key) && !hasSlept) {
          hasSlept = true;
          place.skip(16_000);
          await other.lake.sql('INSERT INTO b VALUES (3)');
        }
        return carryOut();
      }),
    );
    await sleeper.lake.sql('ALTER TABLE a RENAME TO b');
    const operations = (await place.open().rows('DESCRIBE HISTORY b')).map(({ operation }) => operation);
    expect([hasSlept, ...operations.slice(0, 3)]).toEqual([true, 'WRITE', 'RENAME TABLE', 'BEGIN RENAME']);
  },
);

test.each([2, 10])(
  "a dropped table's late checkpoint leaves the history of a table with the interval %d that takes its name",
  async (interval) => {
    const place = sharedPlace('a folder');
    const other = place.open();
    await other.lake.sql(`CREATE TABLE a (id INT) TBLPROPERTIES ('delta.checkpointInterval' = '${interval}');
 INSERT INTO a VALUES (1); INSERT INTO a VALUES (2)`);
    const checkpoint = '_delta_log/00000000000000000002.checkpoint.parquet';
    if (interval === 2)
      await expect.poll(() => place.keys('a'), { timeout: 60_000 }).toContain(`tables/main/a/${checkpoint}`);
    const late = place.open(
      intercepted(place.store, async (method, key, carryOut) => {
        if (method === 'createFrom' && key.endsWith('2.checkpoint.parquet'))
          await other.lake.sql('DROP TABLE b; ALTER TABLE a RENAME TO b');
        return carryOut();
      }),
    );
    await late.lake.sql(`CREATE TABLE b (id INT) TBLPROPERTIES ('delta.checkpointInterval' = '2');
    INSERT INTO b VALUES (8); INSERT INTO b VALUES (9)`);
    await late.lake.close();
    expect(await place.open().column('FROM b VERSION AS OF 2 ORDER BY id')).toEqual([1, 2]);
    expect((await place.keys('b')).includes(`tables/main/b/${checkpoint}`)).toBe(interval === 2);
  },
);

test('a renamer that wakes to find the old log gone answers as the process that took over would', async () => {
  const place = sharedPlace('a bucket with a lock');
  const other = place.open();
  await other.lake.sql('CREATE TABLE a (id INT); INSERT INTO a VALUES (1)');
  let takeover: Promise<unknown> | undefined;
  const sleeper = place.open(
    intercepted(place.store, async (method, key, carryOut) => {
      if (method !== 'download' || !/\/a\/_delta_log\/\d+\.json$/.test(key)) return carryOut();
      // Old entries are deleted, where recent ones become placeholders.
      if (!takeover) place.skip(2 * 86_400_000);
      await (takeover ??= other.lake.sql('INSERT INTO b VALUES (2)'));
      return carryOut();
    }),
    { queryTimeMs: 10 * 86_400_000, commitTimeMs: 10 * 86_400_000 },
  );
  expect(await sleeper.rows('ALTER TABLE a RENAME TO b')).toMatchObject([{ name: 'main.b' }]);
  expect([takeover !== undefined, await other.column('FROM b ORDER BY id')]).toEqual([true, [1, 2]]);
});
