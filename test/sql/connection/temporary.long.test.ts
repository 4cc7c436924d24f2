import { describe, expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { agingLake } from '../../support/aging.ts';
import { intercepted, memoryStore } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

const temporaryKeys = async ({ store }: Pick<ReturnType<typeof testLake>, 'store'>) =>
  toArray(store.list('tables/.silt/temporary/'));

describe('a temporary table', () => {
  test.each(['folder', 'bucket'])(
    'takes every kind of write in a %s, and hides a table of its name',
    async (place) => {
      const made = testLake(place === 'bucket' ? { store: memoryStore() } : {});
      const { lake, column } = made;
      await lake.sql('CREATE TABLE t AS SELECT 1::INT AS id');
      const connection = lake.connect();
      await connection.sql(`CREATE TEMP TABLE t AS FROM t; INSERT INTO t VALUES (2), (3); DELETE FROM t WHERE id = 2;
      UPDATE t SET id = id * 10; MERGE INTO t USING main.t AS m ON t.id = m.id WHEN NOT MATCHED THEN INSERT *;
      ALTER TABLE t ADD COLUMN note STRING`);
      const ids = async () => (await connection.sql('SELECT id FROM t ORDER BY id')).rows.map(({ id }) => id);
      expect(await ids()).toEqual([1, 10, 30]);
      expect(await column('FROM t')).toEqual([1]);
      expect((await lake.tables()).rows).toHaveLength(1);
      await connection.sql('INSERT INTO main.t SELECT max(id) FROM t; DROP TABLE t');
      expect(await ids()).toEqual([1, 30]);
      await connection.sql(`CREATE TEMPORARY TABLE other LIKE t; INSERT INTO other VALUES (1);
      BEGIN; UPDATE t SET id = 2 FROM other WHERE t.id = other.id; DELETE FROM other USING t, t AS u WHERE u.id = 2; COMMIT`);
      expect([await ids(), (await connection.sql('FROM other')).rows]).toEqual([[2, 30], []]);
      await connection.close();
      expect(await temporaryKeys(made)).toEqual([]);
    },
  );

  test('follows a rollback, and does not count as the one table of a transaction', async () => {
    const { lake, column } = testLake();
    const connection = lake.connect();
    await connection.sql('CREATE TABLE t (id INT); CREATE TEMP TABLE a AS SELECT 1::INT AS id');
    await connection.sql(
      'BEGIN; INSERT INTO a VALUES (2); DROP TABLE a; CREATE TEMP TABLE b (id INT); ROLLBACK',
    );
    await expect(connection.sql('FROM b')).rejects.toMatchObject({ code: 'table_not_found' });
    await connection.sql(
      'BEGIN; INSERT INTO t FROM a; INSERT INTO a VALUES (3); INSERT INTO t FROM a; COMMIT',
    );
    expect(await column('FROM t ORDER BY id')).toEqual([1, 1, 3]);
  });

  test('passes on where its rows came from, so that the history of a copy names their table', async () => {
    const { lake, actions } = testLake();
    await lake.sql(
      'CREATE TABLE t AS SELECT 1 AS id; CREATE TEMP TABLE a AS FROM t; CREATE TABLE u AS FROM a',
    );
    expect(actions(0, 'u')[0].commitInfo.siltSources).toEqual(['main.t@0']);
  });

  test('is not left behind by a CREATE that fails', async () => {
    const connection = testLake().lake.connect();
    await expect(connection.sql("CREATE TEMP TABLE a AS SELECT error('no')::INT AS id")).rejects.toThrow(
      'no',
    );
    await connection.sql('CREATE TABLE a AS SELECT 1::INT AS id');
    expect((await connection.sql('FROM a')).rows).toEqual([{ id: 1 }]);
  });

  test('cannot be named by anything that outlasts the connection', async () => {
    const connection = testLake().lake.connect();
    await connection.sql('CREATE TEMP TABLE a (id INT); CREATE TEMP VIEW v AS FROM a');
    for (const sql of [
      'CREATE VIEW w AS FROM a',
      'CREATE VIEW w AS FROM pg_temp.v',
      'CREATE MATERIALIZED VIEW w AS FROM v',
      'CREATE STREAMING TABLE w AS FROM STREAM(a)',
      'CREATE MACRO w() AS TABLE FROM a',
      'CREATE TABLE w SHALLOW CLONE a',
    ])
      await expect(connection.sql(sql), sql).rejects.toThrow('which is temporary');
  });

  test('keeps its rows for a repeat of a script that broke off after changing their source', async () => {
    const store = memoryStore();
    let isDown = true;
    const { lake, column } = testLake({
      store: intercepted(store, async (method, key, carryOut) => {
        if (isDown && method === 'createFrom' && key.includes('/archive/')) throw new Error('outage');
        return carryOut();
      }),
    });
    await lake.sql('CREATE TABLE t AS FROM range(3) AS r(id); CREATE TABLE archive (id BIGINT)');
    const move = () =>
      lake.sql(
        'CREATE TEMP TABLE old AS FROM t WHERE id < 2; DELETE FROM t WHERE id < 2; INSERT INTO archive FROM old',
        {
          idempotencyKey: 'move',
        },
      );
    await expect(move()).rejects.toThrow('outage');
    isDown = false;
    await move();
    await move();
    expect(await column('FROM archive ORDER BY id')).toEqual([0, 1]);
    expect(await temporaryKeys({ store })).toEqual([]);
  });

  test('and the schema go along when a job takes the script over', async () => {
    const made = testLake({ limits: { jobBytes: 1 } });
    const { lake, column } = made;
    await lake.sql('CREATE TABLE s.t AS FROM range(4) AS r(id); CREATE TABLE s.archive (id BIGINT)');
    const script = `USE s; CREATE TEMP TABLE old AS FROM t WHERE id < 2; DELETE FROM t WHERE id IN (FROM old);
      INSERT INTO old VALUES (9); UPDATE t SET id = id + 10; BEGIN; INSERT INTO archive FROM old; DELETE FROM archive WHERE id = 0; COMMIT`;
    const answer = await lake.jobs.sql('json', script, { patienceMs: 60_000 });
    const { id } = (answer as { job: { id: string } }).job;
    await expect.poll(async () => (await lake.jobs.get(id)).status, { timeout: 30_000 }).toBe('succeeded');
    expect(await column('FROM s.archive ORDER BY id')).toEqual([1, 9]);
    expect(await column('FROM s.t ORDER BY id')).toEqual([12, 13]);
    expect(await temporaryKeys(made)).toEqual([]);
  });

  test("that a job has lost stops it, before a bare name can reach the lake's table", async () => {
    const { lake, store, column } = testLake({ limits: { jobBytes: 1 }, startJob: async () => undefined });
    await lake.sql('CREATE TABLE t AS FROM range(2) AS r(id)');
    const script = 'CREATE TEMP TABLE t (id INT); DELETE FROM main.t WHERE id % 2 = 0; DROP TABLE t';
    const { job } = (await lake.jobs.sql('json', script, { patienceMs: 60_000 })) as any;
    await store.delete((await temporaryKeys({ store })).map(({ key }) => key));
    const resumed = testLake({ store }).lake;
    await resumed.jobs.resume();
    expect(await resumed.jobs.wait(job.id)).toMatchObject({ status: 'failed', error: { code: 'not_found' } });
    expect(await column('FROM t ORDER BY id')).toEqual([0, 1]);
  });

  test('is deleted by maintenance once its connection has gone unused for over a day', async () => {
    const made = agingLake();
    const [used, forgotten] = [made.lake.connect(), made.lake.connect()];
    await made.lake.sql('CREATE TABLE t (id INT)');
    for (const connection of [used, forgotten])
      await connection.sql('CREATE TEMP TABLE a AS SELECT 1::INT AS id');
    const before = (await temporaryKeys(made)).length;
    made.pass(0.9);
    await used.sql('SELECT 1');
    made.pass(0.9);
    await made.lake.maintenance.run('t');
    expect(await temporaryKeys(made)).toHaveLength(before / 2 + 1);
    expect((await used.sql('FROM a')).rows).toEqual([{ id: 1 }]);
  });
});

test('a temporary view shows the newest rows of what it named when it was made', async () => {
  const connection = testLake().lake.connect();
  await connection.sql(`CREATE TABLE t AS SELECT 1::INT AS id; CREATE TEMP VIEW t (n) AS SELECT sum(id)::INT FROM t;
    INSERT INTO main.t VALUES (2); CREATE SCHEMA s; USE s`);
  expect((await connection.sql('FROM t')).rows).toEqual([{ n: 3 }]);
  await expect(connection.sql('INSERT INTO t VALUES (1)')).rejects.toThrow('is a view');
  await expect(connection.sql('CREATE OR REPLACE TEMP VIEW t AS FROM t')).rejects.toThrow(
    'cannot read itself',
  );
  await connection.sql('DROP VIEW t');
  await expect(connection.sql('FROM t')).rejects.toThrow('s.t does not exist');
});
