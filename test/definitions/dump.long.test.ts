import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { EVERY_DEFINITION } from '../support/every-definition.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';

test('a dump of every kind of definition plans nothing, makes the same lake again, and holds no token', async () => {
  const { lake, rows, load, store } = testLake();
  const [{ bearerToken }] = await rows(EVERY_DEFINITION);
  await lake.sql(`INSERT INTO orders ("check", amount) VALUES ('a', -1), ('b', 2)`);
  await load('feed/1.jsonl', '{"id": 1, "empty": null, "nested": {"a": [1], "b": null}}\n');
  await lake.pipelines.settled();

  const folder = temporaryFolder();
  const { files, notes } = await lake.definitions.dump(folder);
  expect(notes).toEqual([]);
  expect(Object.keys(files).toSorted()).toEqual([
    'gold/totals.sql',
    'macros.sql',
    'main/customers.sql',
    'main/events.sql',
    'main/feed.sql',
    'main/large.sql',
    'main/orders.sql',
    'routes.sql',
    'schedules.sql',
    'schemas.sql',
    'sharing.sql',
    'silver/orders.sql',
    'users.sql',
  ]);
  const registry = JSON.parse((await store.get('tables/.silt/sharing'))!.bytes.toString());
  for (const secret of [bearerToken, registry.recipients[0].tokens[0].sha256])
    expect(JSON.stringify(files)).not.toContain(secret);
  expect(await lake.definitions.plan(folder)).toEqual({ changes: [], notes: [] });
  // The script that made the lake says the same as the dump, in other words.
  const script = { 'all.sql': EVERY_DEFINITION.replace('${pays}', () => '$${pays}') };
  expect((await lake.definitions.plan(script)).changes).toEqual([]);
  await expect(lake.definitions.dump(folder)).rejects.toThrow('has definitions already');

  const fresh = testLake();
  expect(JSON.stringify(await fresh.lake.definitions.apply(folder))).not.toContain('silt_');
  expect((await fresh.lake.definitions.dump()).files).toEqual(files);
  expect((await fresh.lake.definitions.plan(folder)).changes).toEqual([]);

  // The feed's columns are still its own: they widen, take a type, and are joined by new ones.
  await fresh.load('feed/2.jsonl', '{"id": 1.5, "empty": 7, "more": true}\n');
  expect(await fresh.types('feed')).toMatchObject({ empty: 'long', more: 'boolean' });
  expect((await fresh.types('feed')).id).not.toBe('long');
  expect((await fresh.lake.definitions.plan(folder)).changes).toEqual([]);
});

test('the lake that release 0.1.0 stored is dumped whole, and plans nothing', async () => {
  const folder = temporaryFolder();
  cpSync(join(import.meta.dirname, '../stored/lakes/0.1.0'), folder, { recursive: true });
  const { lake } = testLake({ folder });
  const { files, notes } = await lake.definitions.dump();
  expect(notes).toEqual([]);
  expect(Object.keys(files).length).toBeGreaterThan(5);
  expect((await lake.definitions.plan(files)).changes).toEqual([]);
  const fresh = testLake().lake;
  await fresh.definitions.apply(files);
  expect((await fresh.definitions.dump()).files).toEqual(files);
});

test('SHOW CREATE gives the statement that makes a table or view', async () => {
  const { lake, column } = testLake();
  await lake.sql(`
    CREATE TABLE t (id int NOT NULL CHECK (id > 0), s text DEFAULT 'it''s') PARTITIONED BY (s) COMMENT 'c';
    CREATE VIEW v AS SELECT id FROM t;
    CREATE STREAMING TABLE c AS CHANGES FROM STREAM(t) KEYS (s) SEQUENCE BY id COLUMNS s`);
  expect(await column('SHOW CREATE TABLE t')).toEqual([
    `CREATE TABLE main.t (
  id INT NOT NULL,
  s STRING DEFAULT 'it''s',
  CONSTRAINT id_check CHECK (id > 0)
)
PARTITIONED BY (s)
COMMENT 'c'`,
  ]);
  expect(await column('SHOW CREATE VIEW v')).toEqual(['CREATE VIEW main.v\nAS SELECT id FROM t']);
  expect(await column('SHOW CREATE TABLE c')).toEqual([
    'CREATE STREAMING TABLE main.c\nAS CHANGES FROM STREAM(t)\n  KEYS (s)\n  SEQUENCE BY (id)\n  COLUMNS (s)',
  ]);
  await expect(lake.sql('SHOW CREATE TABLE missing')).rejects.toMatchObject({ code: 'table_not_found' });
});
