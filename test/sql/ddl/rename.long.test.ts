import { describe, expect, test } from 'vitest';
import { intercepted } from '../../support/faults.ts';
import { PLACES, sharedPlace } from '../../support/renaming.ts';
import { steppedLake } from '../../support/stepped-jobs.ts';

const ids = (table: string) => `SELECT id FROM ${table} ORDER BY id`;
const TWO_ROWS = 'CREATE TABLE a (id INT); INSERT INTO a VALUES (1); INSERT INTO a VALUES (2)';

describe.each(PLACES)('a rename in %s', (kind) => {
  test('keeps the id, history, tags and idempotency keys, and leaves no rows at the old path', async () => {
    const place = sharedPlace(kind);
    const { lake, rows, column } = place.open();
    await lake.sql(`${TWO_ROWS}; ALTER TABLE a CREATE TAG first VERSION AS OF 1`);
    await lake.table('a').append([{ id: 987_654 }], { idempotencyKey: 'k' });
    const [{ id, minWriterVersion }] = await rows('DESCRIBE DETAIL a');
    expect(await rows('ALTER TABLE a RENAME TO s.b')).toEqual([
      { version: 6, name: 's.b', route: 'a/', note: null },
    ]);
    await lake.table('s.b').append([{ id: 987_654 }], { idempotencyKey: 'k' });
    expect(await column(ids('s.b'))).toEqual([1, 2, 987_654]);
    expect(await column(ids('s.b VERSION AS OF 2'))).toEqual([1, 2]);
    expect(await column(ids("s.b VERSION AS OF 'first'"))).toEqual([1]);
    expect(await rows('DESCRIBE DETAIL s.b')).toMatchObject([{ id, minWriterVersion }]);
    for (const sql of ['FROM a', 'UNDROP TABLE a'])
      await expect(lake.sql(sql)).rejects.toThrow('It was renamed to s.b');
    for (const key of await place.keys('a')) {
      expect(key).toMatch(/_delta_log|forwarding|requests/);
      expect((await place.store.get(key))!.bytes.toString()).not.toMatch(/987654|part-/);
    }
    await lake.sql(
      'RESTORE s.b TO VERSION AS OF 5; INSERT INTO s.b VALUES (3); CREATE TABLE a AS SELECT 9 AS id',
    );
    expect(await column(ids('a'))).toEqual([9]);
    for (const name of ['a', 's.b'])
      expect(await rows(`DESCRIBE DETAIL ${name}`)).toMatchObject([{ minWriterVersion }]);
    expect((await lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
    expect((await lake.maintenance.runAll()).filter(({ outcome }) => outcome === 'failed')).toEqual([]);
  });

  test('keeps files loaded, and the old folder feeding the table until its route is dropped', async () => {
    const { lake, rows, column, load, drop, stores } = sharedPlace(kind).open();
    await lake.sql("CREATE ROUTE 'acme/*' TO a");
    await load('a/1.csv', 'id\n1\n');
    await load('acme/2.csv', 'id\n2\n');
    await lake.sql('ALTER TABLE a RENAME TO b; ALTER TABLE b RENAME TO c');
    expect((await rows('CREATE TABLE a (id BIGINT)'))[0].note).toContain(
      "go to c, which had this name. To send them here, DROP ROUTE 'a/'",
    );
    const again = async () =>
      lake.files.land([(await stores.landing.head('a/1.csv'))!, (await stores.landing.head('acme/2.csv'))!]);
    await again();
    expect((await drop('a/1.csv', 'id\n1\n')).status).toBe('duplicate');
    for (const [index, file] of ['a/3.csv', 'A_2026-12-01.csv', 'b/5.csv', 'c/6.csv', 'acme/7.csv'].entries())
      await load(file, `id\n${index + 3}\n`);
    await lake.sql("DROP ROUTE 'a/'");
    await again();
    await load('a/8.csv', 'id\n8\n');
    expect([await column(ids('a')), await column(ids('c'))]).toEqual([[8], [1, 2, 3, 4, 5, 6, 7]]);
  });

  test('lets derived tables go on with no rebuild, when they or their sources are renamed', async () => {
    const { lake, rows, column } = sharedPlace(kind).open();
    await lake.sql(`${TWO_ROWS};
      CREATE STREAMING TABLE s (CONSTRAINT small EXPECT (id <> 2) ON VIOLATION DROP ROW) AS SELECT a.id FROM STREAM(a);
      CREATE MATERIALIZED VIEW m AS SELECT sum(a.id) AS a FROM a;
      CREATE MATERIALIZED VIEW n AS SELECT count(*) AS n FROM s;
      ALTER TABLE a RENAME TO b; ALTER TABLE s RENAME TO t; ALTER MATERIALIZED VIEW m RENAME TO o;
      CREATE TABLE a AS SELECT 100 AS id; INSERT INTO b VALUES (3)`);
    await lake.pipelines.settled();
    expect(await column(ids('t'))).toEqual([1, 3]);
    expect(await column(ids('t_dropped'))).toEqual([2]);
    expect(await rows('SELECT a::INT AS a, n FROM o, n')).toEqual([{ a: 6, n: 2 }]);
    for (const name of ['t', 'o', 'n']) {
      const refreshes = (await rows(`DESCRIBE HISTORY ${name}`)).filter(
        ({ operation }) => operation === 'REFRESH',
      );
      expect(refreshes.map(({ operationParameters }) => operationParameters.mode)).toEqual(['incremental']);
    }
  });

  test('keeps clones readable and their files from vacuum, whichever is renamed', async () => {
    const place = sharedPlace(kind);
    const { lake, column } = place.open();
    await lake.sql(`CREATE TABLE a (id INT) TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.deletedFileRetentionDuration' = 'interval 0 hours');
      INSERT INTO a SELECT range FROM range(20); DELETE FROM a WHERE id = 1; CREATE TABLE c SHALLOW CLONE a;
      ALTER TABLE a RENAME TO b; CREATE TABLE a AS SELECT 9 AS id; ALTER TABLE c RENAME TO d; ALTER TABLE b RENAME TO e;
      DELETE FROM e; VACUUM e RETAIN 0 HOURS`);
    expect(await column('SELECT count(*) FROM d')).toEqual([19]);
    const entries = (await place.keys('d')).filter((key) => key.endsWith('.json'));
    const newest = (await place.store.get(entries.at(-1)!))!.bytes.toString();
    expect(newest).toMatch(/"add":.*main\/e\/part-.*"dataChange":false.*main\/e\/deletion_vector/);
    await lake.sql(
      'DROP TABLE a; ALTER TABLE e RENAME TO a; DROP TABLE a; CREATE TABLE x (id INT); ALTER TABLE x RENAME TO a',
    );
    expect(await column('SELECT count(*) FROM d VERSION AS OF 0')).toEqual([19]);
  });

  test('moves shares and tests along, while views go by the name', async () => {
    const { lake, rows, column } = sharedPlace(kind).open();
    await lake.sql(`${TWO_ROWS}; CREATE SHARE sh; ALTER SHARE sh ADD TABLE a; CREATE VIEW v AS FROM a;
      CREATE TEST big ON a AS SELECT * FROM a WHERE a.id > 5; ALTER TABLE a RENAME TO b; ALTER VIEW v RENAME TO w`);
    expect(JSON.stringify(await rows('SHOW ALL IN SHARE sh'))).toContain('main.b');
    expect(JSON.stringify(await rows('SHOW TESTS'))).toContain('FROM main.b AS a WHERE');
    await expect(lake.sql('FROM w')).rejects.toThrow('It was renamed to main.b');
    await lake.sql('CREATE TABLE a AS SELECT 9 AS id');
    expect(await column('FROM w')).toEqual([9]);
    expect((await rows('SHOW TABLES')).map(({ name }) => name)).toEqual(['a', 'b', 'w']);
  });

  test('swaps a table many times, at a steady cost, under a process that has the old ones cached', async () => {
    const place = sharedPlace(kind);
    let writes = 0;
    const dbt = place.open(
      intercepted(
        place.store,
        (method, _, carryOut) => ((writes += Number(!/^(get|head|list)/.test(method))), carryOut()),
      ),
    );
    const other = place.open();
    await dbt.lake.sql('CREATE TABLE a AS SELECT -1 AS id; CREATE VIEW v AS FROM a');
    const costs = [];
    for (let run = 0; run < 6; run++) {
      writes = 0;
      await dbt.lake.sql(`CREATE TABLE a_tmp AS SELECT ${run} AS id; ALTER TABLE a RENAME TO a_backup;
        ALTER TABLE a_tmp RENAME TO a; DROP TABLE a_backup`);
      costs.push(writes);
      await other.lake.table('a').append([{ id: 100 }]);
      expect(await other.column(ids('v'))).toEqual([run, 100]);
    }
    expect(costs.at(-1)).toBeLessThan(costs[2]! * 1.25);
    expect((await place.keys('a_backup')).filter((key) => key.includes('part-'))).toHaveLength(2);
    await dbt.load('a/1.csv', 'id\n101\n');
    expect(await other.column(ids('a'))).toEqual([5, 100, 101]);
    expect((await other.lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
  });

  test('is finished or taken back by the next use of either name, after a crash at any write', async () => {
    const place = sharedPlace(kind);
    const [next, dying] = [place.open(), place.mortal()];
    const outcomes = new Set();
    // A folder's writes are the same ones, and slow, so only some of them are tried there.
    for (let write = 0, isOver = false; !isOver; write += kind === 'a folder' ? 7 : 1) {
      const [a, b] = [`s${write}.a`, `s${write}.b`];
      await next.load(`${a}/1.csv`, 'id\n1\n');
      await next.lake.sql(`CREATE TABLE ${b} AS SELECT 7 AS id; DROP TABLE ${b}`);
      dying.dieAt(write);
      await dying.lake.sql(`ALTER TABLE ${a} RENAME TO b`).catch(() => undefined);
      isOver = !dying.hasDied();
      const holders: string[] = [];
      for (const name of write % 2 ? [a, b] : [b, a])
        await next.lake.sql(`INSERT INTO ${name} (id) VALUES (2)`).then(
          () => holders.push(name),
          (error) => expect(error.code).toBe('table_not_found'),
        );
      expect(holders).toHaveLength(1);
      expect((await next.drop(`${a}/1.csv`, 'id\n1\n')).status).toBe('duplicate');
      expect(await next.column(ids(holders[0]!))).toEqual([1, 2]);
      expect(await next.column(ids(`${holders[0]} VERSION AS OF 0`))).toEqual([1]);
      outcomes.add(holders[0]!.at(-1));
      // Each rename looks at every table, so those that are done with go.
      await next.lake.sql('ALTER TABLE IF EXISTS nothing RENAME TO other');
      for await (const { key } of place.store.list(`tables/s${write}/`)) await place.store.delete([key]);
    }
    expect(outcomes).toEqual(new Set(['a', 'b']));
  });

  test('loses and doubles nothing of the writers and loads that race it', async () => {
    const place = sharedPlace(kind);
    const [renamer, writer, loader] = [place.open(), place.open(), place.open()];
    await loader.load('a/0.csv', 'id\n0\n');
    const [written, loaded] = [[] as number[], [0]];
    let isOver = false;
    await Promise.all([
      renamer.lake.sql('ALTER TABLE a RENAME TO b; ALTER TABLE b RENAME TO c').finally(() => (isOver = true)),
      (async () => {
        for (let id = 1000; !isOver; id++)
          await writer.lake.sql(`INSERT INTO ${'abc'[id % 3]} (id) VALUES (${id})`).then(
            () => written.push(id),
            (error) => expect(error.code).toMatch(/table_not_found|commit_timeout/),
          );
      })(),
      (async () => {
        for (let id = 1; !isOver; id++)
          loaded.push(await loader.load(`a/${id}.csv`, `id\n${id}\n`).then(() => id));
      })(),
    ]);
    for (const id of loaded)
      expect((await writer.drop(`a/${id}.csv`, `id\n${id}\n`)).status).toBe('duplicate');
    expect(await writer.column(ids('c'))).toEqual([...loaded, ...written]);
    expect((await writer.rows('SHOW TABLES')).map(({ name }) => name)).toEqual(['c']);
  });

  test('sends a load that stood still through a whole swap to the table that has its folder', async () => {
    const place = sharedPlace(kind);
    const renamer = place.open();
    await renamer.load('a/1.csv', 'id\n1\n');
    let hasRun = false;
    const paused = place.open(
      intercepted(place.store, async (_, key, carryOut) => {
        if (/_delta_log\/(\.tmp\/)?0+1\.json/.test(key) && /^(put|create)$/.test(_) && !hasRun) {
          hasRun = true;
          await renamer.lake.sql(
            'CREATE TABLE x AS SELECT 9 AS id; ALTER TABLE a RENAME TO b; ALTER TABLE x RENAME TO a',
          );
        }
        return carryOut();
      }),
    );
    await paused.load('a/2.csv', 'id\n2\n');
    expect([hasRun, await renamer.column(ids('a')), await renamer.column(ids('b'))]).toEqual([
      true,
      [9],
      [1, 2],
    ]);
  });

  test('copies a large table by a job, and answers a repeated request as before', async () => {
    const { lake, column } = sharedPlace(kind).open(undefined, { jobBytes: 1, taskBytes: 1 });
    await lake.sql(TWO_ROWS);
    await lake.jobs.sql('json', 'ALTER TABLE a RENAME TO b', {});
    const [job] = await lake.jobs.list();
    expect(await lake.jobs.wait(job!.id)).toMatchObject({ status: 'succeeded' });
    for (const _ of [1, 2]) await lake.sql('ALTER TABLE b RENAME TO c', { idempotencyKey: 'k' });
    expect(await column(ids('c'))).toEqual([1, 2]);
  });
});

describe('a rename', () => {
  test('that becomes a job in mid-request is finished by that job, with tasks', async () => {
    const { lake, column, finish } = steppedLake({ limits: { jobBytes: 1, taskBytes: 1 } });
    await lake.sql(TWO_ROWS);
    await lake.jobs.sql('json', 'ALTER TABLE a RENAME TO b', { patienceMs: Number.POSITIVE_INFINITY });
    expect(await finish()).toMatchObject({ job: { status: 'succeeded' }, rounds: [2] });
    expect(await column(ids('b'))).toEqual([1, 2]);
  });

  test.each(['INSERT INTO b VALUES (3)', 'ALTER TABLE x RENAME TO y'])(
    'does not keep a cancel from the waiting job of %s',
    async (sql) => {
      const place = sharedPlace('a folder');
      const renamer = steppedLake({ store: place.store, limits: { jobBytes: 1, taskBytes: 1 } });
      await renamer.lake.sql(`${TWO_ROWS}; CREATE TABLE x AS SELECT 9 AS id`);
      await renamer.lake.jobs.sql('json', 'ALTER TABLE a RENAME TO b', {
        patienceMs: Number.POSITIVE_INFINITY,
      });
      let looks = 0;
      const { lake, column, started } = steppedLake({
        store: intercepted(place.store, async (_, key, carryOut) => {
          looks += Number(key.endsWith('.silt/rename'));
          return carryOut();
        }),
      });
      await lake.jobs.sql('json', sql);
      const step = lake.jobs.worker.step(started[0]!);
      await expect.poll(() => looks, { timeout: 20_000 }).toBeGreaterThan(3);
      expect(await lake.jobs.cancel(started[0]!.id)).toMatchObject({ status: 'cancelled' });
      await step;
      expect(await renamer.finish()).toMatchObject({ job: { status: 'succeeded' } });
      expect([await column(ids('b')), await column(ids('x'))]).toEqual([[1, 2], [9]]);
    },
  );

  test('by a job is not held up by the jobs that wait for it', async () => {
    const place = sharedPlace('a folder');
    const other = place.open();
    await other.lake.sql(TWO_ROWS);
    let hasWriters = false;
    const { lake, column } = place.open(
      intercepted(place.store, async (method, key, carryOut) => {
        // The names are closed by now, and two writers take the pool's slots before the rename's job is stored.
        if (/^(create|swap)/.test(method) && key.includes('jobs/records/') && !hasWriters) {
          hasWriters = true;
          for (const id of [3, 4]) await lake.jobs.sql('json', `INSERT INTO b VALUES (${id})`);
        }
        return carryOut();
      }),
      { jobBytes: 1, taskBytes: 1 },
    );
    await lake.jobs.sql('json', 'ALTER TABLE a RENAME TO b', { patienceMs: Number.POSITIVE_INFINITY });
    const jobs = await lake.jobs.list();
    expect(jobs).toHaveLength(3);
    for (const { id } of jobs) expect(await lake.jobs.wait(id)).toMatchObject({ status: 'succeeded' });
    expect(await column(ids('b'))).toEqual([1, 2, 3, 4]);
  });

  test('in a bucket does not go back to a folder that a late deletion may still reach', async () => {
    const place = sharedPlace('a bucket with a lock');
    const other = place.open();
    await other.lake.sql(TWO_ROWS);
    let refusal: unknown;
    const paused = place.open(
      intercepted(place.store, async (method, key, carryOut) => {
        if (method === 'delete' && key.includes('main/a/part-') && !refusal) {
          place.skip(16_000);
          refusal = await other.lake.sql('ALTER TABLE b RENAME TO a').catch((error: unknown) => error);
        }
        return carryOut();
      }),
    );
    await paused.lake.sql('ALTER TABLE a RENAME TO b');
    expect(refusal).toMatchObject({ code: 'not_ready' });
    place.skip(15 * 60_000);
    await other.lake.sql('ALTER TABLE b RENAME TO a');
    expect(await other.column(ids('a'))).toEqual([1, 2]);
  });

  test('makes a query start over that was about to fetch its files from the old path', async () => {
    const place = sharedPlace('a bucket with a lock');
    const renamer = place.open();
    await renamer.lake.sql(`${TWO_ROWS}; CREATE TABLE x AS SELECT 9 AS id`);
    let swap: Promise<unknown> | undefined;
    const reader = place.open(
      intercepted(place.store, async (_, key, carryOut) => {
        if (key.includes('/part-'))
          await (swap ??= renamer.lake.sql('ALTER TABLE a RENAME TO b; ALTER TABLE x RENAME TO a'));
        return carryOut();
      }),
    );
    expect(await reader.column(ids('a'))).toEqual([9]);
  });

  test('of a registered table leaves its folder where it is, and its files loaded', async () => {
    const theirs = sharedPlace('a folder').open();
    await theirs.lake.sql('CREATE TABLE t');
    const { lake, load, drop, column } = sharedPlace('a folder').open();
    await lake.sql(`CREATE TABLE a LOCATION '${theirs.folder}/tables/main/t'`);
    await load('a/1.csv', 'id\n1\n');
    await lake.sql('ALTER TABLE a RENAME TO b');
    expect((await drop('a/1.csv', 'id\n1\n')).status).toBe('duplicate');
    expect([await column(ids('b')), await theirs.column(ids('t'))]).toEqual([[1], [1]]);
    await expect(lake.sql('FROM a')).rejects.toMatchObject({ code: 'table_not_found' });
  });

  test('of a view leaves it under one name, after a crash at any write', async () => {
    const place = sharedPlace('a bucket with a lock');
    const [next, dying] = [place.open(), place.mortal()];
    for (let write = 0, isOver = false; !isOver; write++) {
      await next.lake.sql(`CREATE VIEW a${write} AS SELECT 1 AS id`);
      dying.dieAt(write);
      await dying.lake.sql(`ALTER VIEW a${write} RENAME TO b${write}`).catch(() => undefined);
      isOver = !dying.hasDied();
      await next.lake.sql('ALTER TABLE IF EXISTS nothing RENAME TO other');
      expect(await next.rows('SHOW VIEWS')).toHaveLength(write + 1);
    }
  });

  test('takes bad rows along, and lets a purge name the copies made under the old name', async () => {
    const { lake, set, drop, rows, column } = sharedPlace('a folder').open();
    await lake.sql('CREATE TABLE a (id INT)');
    await set('badRows', 'quarantine', 'a');
    await drop('a/1.csv', 'id\n1\nx\n');
    await lake.sql('CREATE TABLE copied AS FROM a; ALTER TABLE a RENAME TO b');
    expect(await column('SELECT count(*) FROM b_bad_rows')).toEqual([1]);
    expect(JSON.stringify(await rows('PURGE FROM b WHERE id = 1'))).toContain('main.copied');
  });

  test.each([
    ['ALTER TABLE a RENAME TO v', 'table_exists'],
    ['ALTER TABLE a RENAME TO A', 'table_exists'],
    ['ALTER VIEW v RENAME TO a', 'table_exists'],
    ['ALTER VIEW a RENAME TO b', 'table_not_found'],
    ['ALTER TABLE nothing RENAME TO b', 'table_not_found'],
    ['ALTER TABLE a RENAME TO "../b"', 'invalid_name'],
  ])('such as %s is refused, and changes nothing', async (sql, code) => {
    const { lake, rows } = sharedPlace('a bucket with a lock').open();
    await lake.sql('CREATE TABLE a (id INT); CREATE VIEW v AS FROM a');
    await expect(lake.sql(sql)).rejects.toMatchObject({ code });
    expect(await rows('SHOW TABLES')).toMatchObject([{ name: 'a', version: 0 }, { name: 'v' }]);
  });
});
