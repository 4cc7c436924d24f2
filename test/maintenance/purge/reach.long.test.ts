import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { SiltError } from '../../../lib/base/errors.ts';
import { FolderStore } from '../../../lib/storage/folder/folder-store.ts';
import { NO_RETENTION } from '../../support/aging.ts';
import { placesOf } from '../../support/decoded.ts';
import { change, lines } from '../../support/envelopes.ts';
import { hurriedRuntime, intercepted, memoryStore } from '../../support/faults.ts';
import { temporaryFolder, testLake } from '../../support/lake.ts';
import { PEOPLE, PURGE, purgeLake, SECRET } from '../../support/purging.ts';

const KEY = 'zed_secret';

function jsonLake() {
  const made = purgeLake();
  return {
    ...made,
    send: (name: string, ...rows: unknown[]) => made.load(`t/${name}.json`, lines(...rows)),
    named: async (table = 't') => [...(await made.places(table)), ...(await made.places(table, KEY))],
  };
}

describe('a nested field that came from a file', () => {
  test.each([
    ['a struct', (keys: object) => keys],
    ['an array', (keys: object) => [{ in: keys }]],
  ])('goes with the only rows that had it, from every file and receipt: in %s', async (_, wrap) => {
    const { lake, send, rows, column, named } = jsonLake();
    await send('a', { id: 1, s: wrap({ a: 1, none: null }) }, { id: 2, s: wrap({ a: 2, [KEY]: 5 }) });
    await send('b', { id: 3, s: wrap({ b: 'x' }) }, { id: 4, s: null });
    expect(await rows('PURGE FROM t WHERE id = 2 DRY RUN')).toMatchObject([{ numDeletedRows: 1 }]);
    expect(await named()).not.toEqual([]);
    expect(await rows('PURGE FROM t WHERE id = 2')).toMatchObject([{ landingFiles: ['t/a.json'] }]);
    expect(await named()).toEqual([]);
    await send('c', { id: 5, s: wrap({ a: 5 }) });
    expect(await column('SELECT s FROM t ORDER BY id')).toEqual([
      wrap({ a: 1, none: null, b: null }),
      wrap({ a: null, none: null, b: 'x' }),
      null,
      wrap({ a: 5, none: null, b: null }),
    ]);
    expect(await lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
  });

  test.each([
    ['is its only field', '', { [SECRET]: 1 }, null, ''],
    ['is the only field of an element', '', [{ [SECRET]: 1 }], [], ''],
    ['was null', '', { a: 1, [SECRET]: null }, { a: 2 }, ''],
    [
      'was deleted and tagged',
      '',
      { a: 1, [KEY]: 1 },
      { a: 2 },
      'DELETE FROM t WHERE id = 1; ALTER TABLE t CREATE TAG x',
    ],
    [
      'was vacuumed',
      `TBLPROPERTIES (${NO_RETENTION})`,
      { a: 1, [KEY]: 1 },
      { a: 2 },
      'DELETE FROM t WHERE id = 1; VACUUM t',
    ],
    [
      'was added to a declared column of a mapped, partitioned table',
      `(id INT, who STRING, s STRUCT<a: INT>) PARTITIONED BY (id) TBLPROPERTIES ('silt.ingest.newColumns' = 'add', 'delta.columnMapping.mode' = 'name')`,
      { a: 1, [KEY]: 1 },
      { a: 2 },
      '',
    ],
  ])('goes where it %s', async (_, definition, erased, other, then) => {
    const { lake, send, column, named } = jsonLake();
    if (definition) await lake.sql(`CREATE TABLE t ${definition}`);
    await send(
      'a',
      { id: 1, who: SECRET, s: erased },
      { id: 2, who: 'a', s: other },
      { id: 3, who: 'zz', s: other },
    );
    await lake.sql(`${then}; ${PURGE}`);
    expect([await named(), await column('SELECT s FROM t')]).toEqual([[], [other, other]]);
    const later = Array.isArray(other) ? [{ a: 7 }] : { a: 7 };
    await send('b', { id: 4, who: 'b', s: later });
    expect(await column('SELECT s FROM t WHERE id = 4')).toEqual([later]);
  });

  test("goes from the reasons that quote its column's type", async () => {
    const { lake, send, set, rejection, folder, named } = jsonLake();
    await send('a', { id: 1, s: { a: 1 } }, { id: 2, s: { [KEY]: 1 } });
    expect(await rejection('t/b.json', lines({ id: 3, s: 5 }))).toContain(KEY);
    await set('badRows', 'quarantine');
    await send('c', { id: 4, s: 5 }, { id: 5, s: { a: 1 } });
    await lake.sql('PURGE FROM t WHERE id = 2 CASCADE');
    expect([await named(), await placesOf(KEY, folder)]).toEqual([[], ['landing/t/a.json']]);
  });

  test('stays where another row or a tag has it, or it was declared', async () => {
    const { lake, send, column } = jsonLake();
    await send('a', { id: 1, s: { tagged: 1 } });
    await lake.sql('ALTER TABLE t CREATE TAG x; DELETE FROM t; ALTER TABLE t ADD COLUMNS (s.declared INT)');
    await send('b', { id: 2, s: { tagged: 2, shared: 2, declared: 2, own: 2 } }, { id: 3, s: { shared: 3 } });
    await lake.sql('PURGE FROM t WHERE id = 2');
    expect(await column('SELECT s FROM t')).toEqual([{ tagged: null, declared: null, shared: 3 }]);
    expect(await column('SHOW TAGS t')).toEqual(['x']);
  });

  test.each(['CASCADE', ''])('leaves derived tables following their source: PURGE %s', async (cascade) => {
    const { lake, send, column, named } = jsonLake();
    await send('a', { id: 1, s: { a: 1 } }, { id: 2, s: { [KEY]: 1 } }, { id: 3, s: { a: 3 } });
    await lake.sql(`CREATE STREAMING TABLE d AS FROM STREAM(t);
      CREATE STREAMING TABLE k TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true') AS FROM STREAM(t);
      DELETE FROM t WHERE id = 1; PURGE FROM t WHERE id = 2 ${cascade}`);
    expect([...(await named('d')), ...(await named('k'))].length > 0).toBe(!cascade);
    await send('b', { id: 4, s: { a: 4, b: 4 } });
    await lake.sql('REFRESH d; REFRESH k');
    expect(await column('SELECT s.a FROM d ORDER BY id')).toEqual([3, 4]);
    expect(await column('SELECT s.a FROM k WHERE id <> 2 ORDER BY id')).toEqual([1, 3, 4]);
  });
});

test("PURGE erases a value from the remedies of a rejected file, and of a marker's folder", async () => {
  const { lake, dropAll, places } = purgeLake();
  const value = 'n/a';
  await lake.sql(`CREATE TABLE t (id INT, who STRING) TBLPROPERTIES ('silt.ingest.marker' = '_SUCCESS');
    CREATE TABLE u (id INT, who STRING)`);
  const content = `id,who\n${value},${value}\n`;
  await dropAll({ 't/day/a.csv': content, 'u/a.csv': content });
  await dropAll({ 't/day/_SUCCESS': '' });
  for (const table of ['t', 'u']) {
    const remedies = async () =>
      (await lake.files.loads({ table })).rows.flatMap((one) => one.remedies ?? []);
    expect((await remedies()).join()).toContain(value);
    await lake.sql(`PURGE FROM ${table} WHERE who = '${value}'`);
    expect([await remedies(), await places(table, value)]).toEqual([[], []]);
    await lake.files.retry(table);
    expect([await remedies(), await places(table, value)]).toEqual([[], []]);
  }
});

describe('bad rows', () => {
  async function withBadRows() {
    const made = purgeLake();
    await made.lake
      .sql(`CREATE TABLE t (id INT, who STRING, n INT) TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine');
      CREATE TABLE asked AS SELECT 1200 AS id, '${SECRET}' AS who`);
    await made.load('t/a.csv', `id,who,n\n1,ann,1\n"01,200",${SECRET},x\n3,bob,x\nfour,cy,4\n`);
    await made.load('t/b.json', '{"id":5,"who":"di","n":5}\n{"id":1200,"who":"ZED\\u002dsecret","n":"x"}\n');
    return made;
  }

  test('are erased where they match, and are counted beforehand', async () => {
    const { rows, column, places } = await withBadRows();
    expect(await rows(PURGE)).toMatchObject([{ otherTables: ['main.t_bad_rows'] }]);
    const report = [
      { table: 'main.t', numDeletedRows: 0, otherTables: [], landingFiles: ['t/a.csv', 't/b.json'] },
      { table: 'main.t_bad_rows', numDeletedRows: 2 },
    ];
    expect(await rows(`${PURGE} CASCADE DRY RUN`)).toMatchObject(report);
    expect(await column('SELECT count(*) FROM t_bad_rows')).toEqual([4]);
    expect(await rows(`${PURGE} CASCADE`)).toMatchObject(report);
    expect(await column('SELECT text FROM t_bad_rows ORDER BY line')).toEqual(['3,bob,x', 'four,cy,4']);
    expect(await places('t_bad_rows')).toEqual([]);
  });

  test('stay only where their text rules them out', async () => {
    const { rows } = await withBadRows();
    const counts = {
      "who = 'nobody'": 0,
      "'bo' = t.who": 0,
      "lower(who) IN ('bob', 'c' || 'y')": 2,
      "who LIKE 'zed%ret'": 2,
      "who = 'bob' AND n > 0": 1,
      "who = 'bob' OR n > 0": 4,
      "who <> 'bob'": 4,
      "md5(who) = 'abc'": 4,
      'id = n': 4,
      'id = 1200': 3,
      'who IN (SELECT who FROM asked)': 2,
      'who IN (SELECT who FROM asked WHERE asked.id = t.id)': 4,
    };
    const found: Record<string, number> = {};
    for (const condition of Object.keys(counts))
      found[condition] = (await rows(`PURGE FROM t WHERE ${condition} CASCADE DRY RUN`))[1].numDeletedRows;
    expect(found).toEqual(counts);
  });

  test('of a stream are erased where they are not text, and another table of that name is not touched', async () => {
    const { lake, rows, column } = purgeLake();
    await lake.sql(
      `CREATE TABLE t (who STRING); CREATE TABLE u (who STRING); CREATE TABLE u_bad_rows AS ${PEOPLE}`,
    );
    await lake.table('t').consume(
      [Buffer.from([0xff, 0xfe]), Buffer.from('no JSON')].map((value, at) => ({
        system: 'kafka',
        stream: 's',
        partition: '0',
        offset: BigInt(at),
        timestampMs: at,
        value,
      })),
    );
    expect(await rows(`${PURGE} CASCADE`)).toMatchObject([{ landingFiles: [] }, { numDeletedRows: 1 }]);
    expect(await column('SELECT text FROM t_bad_rows')).toEqual(['no JSON']);
    expect(await column(`PURGE FROM u WHERE who = '${SECRET}' CASCADE`)).toEqual(['main.u']);
  });
});

test('PURGE names the tables that queries filled from the table, also after a purge of their own', async () => {
  const { lake, rows } = purgeLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; CREATE VIEW v AS FROM t;
    CREATE TABLE inserted (id INT, who STRING) PARTITIONED BY (id); INSERT INTO inserted FROM v;
    CREATE TABLE merged (id INT, who STRING); MERGE INTO merged USING t ON merged.id = t.id WHEN NOT MATCHED THEN INSERT *;
    CREATE TABLE second AS SELECT who AS name FROM inserted;
    CREATE TABLE trimmed AS FROM (VALUES (1), (9)) AS ids(id); DELETE FROM trimmed WHERE id IN (SELECT id FROM t);
    PURGE FROM inserted WHERE who = 'ann'`);
  for (const end of ['DRY RUN', 'CASCADE'])
    expect(await rows(`${PURGE} ${end}`)).toMatchObject([
      { otherTables: ['main.inserted', 'main.merged', 'main.second'] },
    ]);
});

test('CASCADE refreshes a view that has only ever had counts, and keeps its history and tags', async () => {
  const { lake, rows, column, places } = purgeLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE};
    CREATE MATERIALIZED VIEW n AS SELECT count(*) AS rows, count(DISTINCT who) + 0 AS people FROM t; ALTER TABLE n CREATE TAG x;
    CREATE MATERIALIZED VIEW sizes AS SELECT count(*) AS rows FROM t GROUP BY who;
    CREATE MATERIALIZED VIEW last AS SELECT count(*) AS rows, max(who) AS who FROM t;
    CREATE MATERIALIZED VIEW once AS SELECT who FROM t; CREATE OR REPLACE MATERIALIZED VIEW once AS SELECT count(*) AS rows FROM t`);
  expect(await rows(`${PURGE} DRY RUN`)).toMatchObject([{ otherTables: ['main.last', 'main.once'] }]);
  expect(await column(`${PURGE} CASCADE`)).toEqual(['main.t', 'main.last', 'main.once']);
  expect([await rows('FROM n'), await rows('FROM n VERSION AS OF 0'), await column('SHOW TAGS n')]).toEqual([
    [{ rows: 2, people: 1 }],
    [{ rows: 3, people: 2 }],
    ['x'],
  ]);
  for (const view of ['n', 'sizes', 'last', 'once']) expect(await places(view)).toEqual([]);
});

test.each([48_151_623, 7])(
  'PURGE finds by the id %d the landing file of a row that was deleted and vacuumed',
  async (id) => {
    const { lake, load, rows } = purgeLake();
    await load('t/a.csv', `id,n\n${id},1\n`);
    await load('t/b.csv', `id,n\n${id + 1},7\n`);
    await lake.sql(`ALTER TABLE t SET TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 0 hours');
      DELETE FROM t WHERE id = ${id}; VACUUM t`);
    expect(await rows(`PURGE FROM t AS x WHERE x.id = ${id}`)).toMatchObject([{ landingFiles: ['t/a.csv'] }]);
  },
);

describe('the landing file of a row that was deleted and vacuumed', () => {
  const COLUMNS = 'id BIGINT, who STRING, born DATE, region STRING';

  async function vacuumedLake(lineage = ', _source_file STRING, _ingested_at TIMESTAMP') {
    const made = purgeLake();
    await made.lake
      .sql(`CREATE TABLE t (${COLUMNS}${lineage}) TBLPROPERTIES (${NO_RETENTION}, 'silt.ingest.newColumns' = 'add');
      CREATE TABLE requests AS SELECT 7 AS id, '${SECRET}' AS who`);
    await made.load('t/region=eu/a.csv', `id,who,born\n7,${SECRET},1931-05-06\n`);
    await made.load('t/region=us/b.csv', 'id,who,born\n8,ann,1990-01-02\n');
    await made.lake.sql('DELETE FROM t WHERE id = 7; VACUUM t');
    const named = async (condition: string) => {
      const [{ landingFiles }] = await made.rows(`PURGE FROM t WHERE ${condition} DRY RUN`);
      return landingFiles;
    };
    return { ...made, named };
  }

  test.each([
    ['with', undefined],
    ['without', ''],
  ])('is named whatever the condition, in a table %s _source_file', async (_, lineage) => {
    const { named } = await vacuumedLake(lineage);
    const conditions = [
      'id = 7',
      'id IN (SELECT id FROM requests)',
      'who IN (SELECT who FROM requests)',
      'EXISTS (FROM requests WHERE requests.id = t.id)',
      "born < DATE '1950-01-01'",
      "who LIKE 'ze%'",
      "region = 'eu'",
      "who <> 'bob' AND id NOT IN (8, 9)",
    ];
    for (const condition of conditions)
      expect([condition, await named(condition)]).toEqual([condition, ['t/region=eu/a.csv']]);
    for (const condition of ['false', 'id > 100', 'id IN (SELECT id + 2 FROM requests)'])
      expect([condition, await named(condition)]).toEqual([condition, []]);
  });

  test('is named by its path and by the time of its load', async () => {
    const { named, rows } = await vacuumedLake();
    const [{ at }] = await rows('SELECT _ingested_at::STRING AS at FROM t');
    expect(await named(`_ingested_at < TIMESTAMP '${at}'`)).toEqual(['t/region=eu/a.csv']);
    expect(await named("_ingested_at < TIMESTAMP '2000-01-01'")).toEqual([]);
    expect(await named("_source_file = 't/region=eu/a.csv'")).toEqual(['t/region=eu/a.csv']);
  });

  test('is named after its column has been renamed, and then never loads again', async () => {
    const { lake, drop, rows } = await vacuumedLake();
    await lake.sql('ALTER TABLE t RENAME COLUMN id TO person');
    expect(await rows('PURGE FROM t WHERE person IN (SELECT id FROM requests)')).toMatchObject([
      { landingFiles: ['t/region=eu/a.csv'] },
    ]);
    const { error } = await drop('t/again.csv', `id,who,born\n7,${SECRET},1931-05-06\n`);
    expect(error).toContain('holds rows that PURGE erased');
  });

  test('is named with the rejected files that the condition cannot rule out, and no others', async () => {
    const { drop, named } = await vacuumedLake();
    await drop('t/x.csv', `id,who,born\n7,${SECRET},never\n`);
    await drop('t/y.csv', 'id,who,born\n9,cat,never\n');
    expect(await named('id IN (SELECT id FROM requests)')).toEqual(['t/region=eu/a.csv', 't/x.csv']);
    expect(await named("born < DATE '1950-01-01'")).toEqual(['t/region=eu/a.csv', 't/x.csv', 't/y.csv']);
    expect(await named('false')).toEqual([]);
  });

  test('is named however it spells the value', async () => {
    const { lake, load, named } = await vacuumedLake();
    await load('t/c.csv', 'id,who\n"48,151,623",cat\n');
    await load('t/d.csv', 'id,who\n"4,81,51,623",Élan\n');
    await load('t/e.json', String.raw`{"id": 9, "who": "AT\u0026T"}`);
    await lake.sql('DELETE FROM t; VACUUM t');
    expect(await named('id = 48151623')).toEqual(['t/c.csv', 't/d.csv']);
    expect(await named("lower(who) = 'élan'")).toEqual(['t/d.csv']);
    expect(await named("who = 'AT&T'")).toEqual(['t/e.json']);
  });

  test.each([
    [
      'a constraint that it breaks',
      `ALTER TABLE t SET TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine'); ALTER TABLE t ADD CONSTRAINT young CHECK (born > DATE '1950-01-01')`,
    ],
    [
      'the loss of another column',
      `ALTER TABLE t SET TBLPROPERTIES ('silt.ingest.newColumns' = 'reject'); ALTER TABLE t DROP COLUMN who`,
    ],
  ])('is the only one named after %s', async (_, script) => {
    const { lake, named } = await vacuumedLake();
    await lake.sql(script);
    expect([await named("born < DATE '1950-01-01'"), await named('id > 100')]).toEqual([
      ['t/region=eu/a.csv'],
      [],
    ]);
  });

  test("is named after its column's name has gone to another", async () => {
    const { lake, named } = await vacuumedLake();
    await lake.sql('ALTER TABLE t RENAME COLUMN id TO person; ALTER TABLE t ADD COLUMN id BIGINT');
    expect(await named('person = 7')).toEqual(['t/region=eu/a.csv']);
  });

  test('is named after the name of a column that was added under mapping has gone to another', async () => {
    const { lake, load, named } = await vacuumedLake();
    await lake.sql('ALTER TABLE t RENAME COLUMN who TO person; ALTER TABLE t ADD COLUMN age INT');
    await load('t/c.csv', 'id,age\n9,70\n');
    await lake.sql(
      'DELETE FROM t WHERE id = 9; VACUUM t; ALTER TABLE t RENAME COLUMN age TO years; ALTER TABLE t ADD COLUMN age INT',
    );
    expect(await named('years = 70')).toEqual(['t/c.csv']);
  });

  test('is named by the folder that it has been moved from', async () => {
    const { lake, folder, named } = await vacuumedLake();
    renameSync(join(folder, 'landing/t/region=eu/a.csv'), join(folder, 'landing/t/moved.csv'));
    await lake.files.sweep();
    expect(await named("region = 'eu'")).toEqual(['t/moved.csv']);
  });

  test('is named in a mirror, where the same file also deletes the row', async () => {
    const { lake, load, rows } = purgeLake();
    await lake.sql(
      `CREATE TABLE t (id BIGINT, who STRING) TBLPROPERTIES (${NO_RETENTION}, 'silt.ingest.format' = 'debezium', 'silt.ingest.key' = 'id')`,
    );
    await load('t/a.json', lines(change('c', 1, { id: 7, who: SECRET }), change('d', 2, { id: 7 })));
    await load('t/b.json', lines(change('c', 3, { id: 8, who: 'ann' })));
    expect(await rows('SELECT id FROM t')).toHaveLength(1);
    expect(await rows("PURGE FROM t WHERE who > 'x'")).toMatchObject([{ landingFiles: ['t/a.json'] }]);
  });
});

test('PURGE does not name a file for holding the value that the condition excludes', async () => {
  const { load, rows } = purgeLake();
  await load('t/a.csv', 'id,status\n1,active\n');
  await load('t/b.csv', 'id,status\n2,closed\n');
  expect(await rows("PURGE FROM t WHERE status <> 'active'")).toMatchObject([{ landingFiles: ['t/b.csv'] }]);
});

test('a CASCADE that failed after its commit to a derived table is finished by a repeat', async () => {
  const folder = temporaryFolder();
  const runtime = hurriedRuntime();
  let isFailing = false;
  const store = intercepted(new FolderStore(folder, runtime), async (method, key, carryOut) => {
    if (isFailing && method === 'delete' && key.includes('/main/d/_delta_log/'))
      throw new SiltError('storage_failed', 'The request was lost.');
    return carryOut();
  });
  const { lake } = testLake({ folder, store, runtime });
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; CREATE STREAMING TABLE d AS FROM STREAM t`);
  await lake.settled();
  isFailing = true;
  await expect(lake.sql(`${PURGE} CASCADE`)).rejects.toThrow('was lost');
  isFailing = false;
  const places = () => placesOf(SECRET, join(folder, 'tables/main/d'));
  expect(await places()).not.toEqual([]);
  await lake.sql(`${PURGE} CASCADE`);
  expect(await places()).toEqual([]);
});

test('a repeat without CASCADE names the derived tables until they are purged too', async () => {
  const { lake, rows } = purgeLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; CREATE STREAMING TABLE d AS FROM STREAM t;
    CREATE STREAMING TABLE e AS FROM STREAM d`);
  await lake.settled();
  for (const _ of [1, 2]) expect(await rows(PURGE)).toMatchObject([{ otherTables: ['main.d', 'main.e'] }]);
  await lake.sql(`${PURGE} CASCADE`);
  expect(await rows(PURGE)).toMatchObject([{ otherTables: [] }]);
});

test('an old log entry that comes back after a purge is no damage, and a repeat takes it', async () => {
  const { lake, store, places } = purgeLake();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; INSERT INTO t VALUES (4, 'bob')`);
  const { key, bytes } = (await store.get('tables/main/t/_delta_log/00000000000000000000.json'))!;
  await lake.sql(PURGE);
  await store.put(key, bytes);
  expect((await lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
  expect(JSON.stringify(await lake.status.problems())).toMatch(/purge/i);
  await lake.sql(PURGE);
  expect(await places()).toEqual([]);
});

test('a vacuum goes on where another deletes the entries before a purge out of order', async () => {
  const store = memoryStore();
  const { lake } = testLake({ store, runtime: hurriedRuntime() });
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; INSERT INTO t VALUES (4, 'bob')`);
  const entries = (await toArray(store.list('tables/main/t/_delta_log/'))).map(({ key }) => store.get(key));
  const old = await Promise.all(entries);
  await lake.sql(PURGE);
  for (const entry of old) await store.put(entry!.key, entry!.bytes);
  let isOvertaken = false;
  const racing = intercepted(store, async (method, key, carryOut) => {
    if (method === 'download' && key === old[1]!.key)
      await store.delete([key]).then(() => (isOvertaken = true));
    return carryOut();
  });
  await testLake({ store: racing, runtime: hurriedRuntime() }).lake.sql('VACUUM t');
  expect([isOvertaken, await store.head(old[0]!.key)]).toEqual([true, undefined]);
});
