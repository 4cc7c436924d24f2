import { describe, expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { SiltError } from '../../../lib/base/errors.ts';
import { agingLake, NO_RETENTION } from '../../support/aging.ts';
import { hurriedRuntime, intercepted, isLogEntry, memoryStore, overtakenBy } from '../../support/faults.ts';
import { upgrade } from '../../support/foreign.ts';
import { testLake } from '../../support/lake.ts';

const VECTORS = "'delta.enableDeletionVectors' = 'true'";
const FEED = "'delta.enableChangeDataFeed' = 'true'";
const ROW_TRACKING = ['rowTracking', 'domainMetadata'];

async function lakeWith(properties = "'a' = 'b'", setup: Parameters<typeof testLake>[0] = {}) {
  const made = testLake(setup);
  await made.lake.sql(
    `CREATE TABLE t TBLPROPERTIES (${properties}) AS SELECT id::INT AS id, 0 AS n FROM range(1, 4) AS r(id)`,
  );
  return {
    ...made,
    pairs: (table = 't') => made.column(`SELECT id || ':' || n FROM ${table} ORDER BY ALL`),
    feed: () =>
      made.column("SELECT concat_ws(' ', id, n, _change_type) FROM table_changes('t', 1) ORDER BY ALL"),
    version: async () => (await made.lake.table('t').describe()).version,
    keys: async () => (await toArray(made.store.list('tables/main/t/'))).map(({ key }) => key),
  };
}

describe('a transaction', () => {
  test.each([
    ['a folder', "'a' = 'b'", false],
    ['a bucket', "'a' = 'b'", true],
    ['a folder, with deletion vectors', VECTORS, false],
    ['a bucket, with deletion vectors and a feed', `${VECTORS}, ${FEED}`, true],
  ])('makes one commit of statements that see each other, in %s', async (_, properties, isBucket) => {
    const { lake, pairs, version, keys } = await lakeWith(
      properties,
      isBucket ? { store: memoryStore() } : {},
    );
    const connection = lake.connect();
    await connection.sql('BEGIN');
    await connection.sql('INSERT INTO t VALUES (4, 0), (5, 0), (6, 0); DELETE FROM t WHERE id IN (1, 4)');
    expect((await connection.sql('UPDATE t SET n = (SELECT count(*) FROM t) WHERE id = 5')).rows).toEqual([
      { version: null, num_affected_rows: 1n, num_updated_rows: 1n },
    ]);
    await connection.sql(
      'MERGE INTO t USING (SELECT 2 AS id, 7 AS n) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *; ALTER TABLE t ADD COLUMN note STRING',
    );
    expect([connection.status, await pairs()]).toEqual(['open', ['1:0', '2:0', '3:0']]);
    expect((await connection.sql('COMMIT')).rows).toEqual([{ version: 1n }]);
    expect([connection.status, await version(), await pairs()]).toEqual([
      'idle',
      1,
      ['2:7', '3:0', '5:4', '6:0'],
    ]);
    expect(await lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
    expect((await keys()).filter((key) => key.includes('draft'))).toEqual([]);
  });

  test('leaves no file behind when it is rolled back, fails, or its connection closes', async () => {
    const { lake, keys, pairs } = await lakeWith(`${VECTORS}, ${FEED}`);
    const before = await keys();
    const work = 'BEGIN; INSERT INTO t VALUES (4, 0), (5, 0); UPDATE t SET n = 1 WHERE id IN (1, 4)';
    await lake.sql(`${work}; ROLLBACK`);
    await expect(lake.sql(`${work}; SELECT error('no'); COMMIT`)).rejects.toThrow(
      'Statement 4 failed, and its transaction was rolled back',
    );
    const connection = lake.connect();
    await connection.sql(work);
    await connection.close();
    expect([await keys(), await pairs()]).toEqual([before, ['1:0', '2:0', '3:0']]);
  });

  test('reads each table and view at one version', async () => {
    const { lake } = await lakeWith();
    await lake.sql('CREATE VIEW v AS SELECT count(*)::INT AS n FROM t');
    const connection = lake.connect();
    await connection.sql('BEGIN READ ONLY; FROM v');
    await lake.sql('DELETE FROM t; CREATE OR REPLACE VIEW v AS SELECT 9 AS n; DROP TABLE t');
    expect((await connection.sql('FROM v')).rows).toEqual([{ n: 3 }]);
    await expect(connection.sql('DELETE FROM t')).rejects.toThrow('READ ONLY');
  });

  test('refuses a second table, and what is no commit, and rolls back', async () => {
    const { lake, version } = await lakeWith();
    await lake.sql('CREATE TABLE u (id INT)');
    const script = (sql: string) => lake.sql(`BEGIN; DELETE FROM t; ${sql}; COMMIT`);
    await expect(script('INSERT INTO u VALUES (1)')).rejects.toThrow('can write to one table');
    for (const sql of ['VACUUM t', 'OPTIMIZE t', 'CREATE VIEW v AS FROM t', 'ALTER TABLE t CREATE TAG a'])
      await expect(script(sql)).rejects.toThrow('cannot be part of a transaction');
    expect(await version()).toBe(0);
  });

  test('is refused before anything runs, unless a script both begins and ends it', async () => {
    const { lake, version } = await lakeWith();
    for (const rest of ['BEGIN; SELECT 1', 'COMMIT', 'BEGIN; BEGIN; COMMIT'])
      await expect(lake.sql(`DELETE FROM t; ${rest}`)).rejects.toThrow('Nothing was run');
    expect(await version()).toBe(0);
  });

  test('commits nothing after a statement failed, even one that could not be parsed', async () => {
    const { lake, version } = await lakeWith();
    const connection = lake.connect();
    await connection.sql('BEGIN; DELETE FROM t');
    await expect(connection.sql('SELEC 1')).rejects.toThrow('SELEC');
    expect(connection.status).toBe('failed');
    await expect(connection.sql('SELECT 1')).rejects.toMatchObject({ code: 'transaction_failed' });
    await expect(connection.sql('COMMIT')).rejects.toMatchObject({ code: 'transaction_failed' });
    expect([connection.status, await version()]).toEqual(['idle', 0]);
  });

  test('creates, replaces and drops a table, and numbers its history rightly', async () => {
    const { lake, load, pairs, column } = await lakeWith();
    await lake.sql(
      'BEGIN; CREATE TABLE u (id INT, n INT); INSERT INTO u FROM t; DELETE FROM u WHERE id > 1; COMMIT',
    );
    expect([await pairs('u'), await column('DESCRIBE HISTORY u')]).toEqual([['1:0'], [0]]);
    await lake.sql('BEGIN; DELETE FROM u; DROP TABLE u; COMMIT; UNDROP TABLE u');
    expect(await pairs('u')).toEqual(['1:0']);
    await lake.sql(
      'BEGIN; DROP TABLE u; CREATE TABLE u AS SELECT 5 AS id, 5 AS n; INSERT INTO u FROM u; COMMIT',
    );
    expect([await pairs('u'), await column('DESCRIBE HISTORY u')]).toEqual([['5:5', '5:5'], [3]]);
    await lake.sql('BEGIN; CREATE TABLE gone (id INT); DROP TABLE gone; COMMIT');
    await expect(lake.sql('UNDROP TABLE gone')).rejects.toThrow('No table main.gone was dropped');
    // A load in one of the next versions must not count as undone by the replacement.
    await lake.sql(
      'BEGIN; DELETE FROM t; INSERT INTO t VALUES (1, 1); CREATE OR REPLACE TABLE t (id INT, n INT); COMMIT',
    );
    await load('t/a.csv', 'id,n\n7,7\n');
    expect((await lake.files.loads({ table: 't' })).rows).toMatchObject([{ status: 'committed' }]);
    expect((await lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
  });

  test('gives each new row an identity and a row id of its own, under the real version', async () => {
    const made = testLake();
    const { lake, column, actions } = made;
    await lake.sql(
      `CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, n INT) TBLPROPERTIES (${VECTORS})`,
    );
    upgrade(made, { readers: ['deletionVectors'], writers: [...ROW_TRACKING, 'identityColumns'] });
    await lake.sql(`BEGIN; INSERT INTO t (n) VALUES (1), (2); INSERT INTO t (n) VALUES (3); DELETE FROM t WHERE n = 1; COMMIT;
      INSERT INTO t (n) VALUES (4)`);
    expect(await column('SELECT id FROM t ORDER BY n')).toEqual([2, 3, 4]);
    const adds = [2, 3].flatMap((version) => actions(version)).flatMap(({ add }) => add ?? []);
    expect(adds.map((add) => add.defaultRowCommitVersion)).toEqual([2, 2, 3]);
    expect(adds.map((add) => add.baseRowId)).toEqual([0, 1, 3]);
  });

  test('is followed by derived tables once, after its commit', async () => {
    const { lake, pairs } = await lakeWith(VECTORS);
    await lake.sql('CREATE STREAMING TABLE d AS FROM STREAM(t)');
    await lake.sql('BEGIN; INSERT INTO t VALUES (4, 0), (5, 0); DELETE FROM t WHERE id = 4; COMMIT');
    await lake.pipelines.settled();
    expect(await pairs('d')).toEqual(['1:0', '2:0', '3:0', '5:0']);
    await lake.sql('BEGIN; UPDATE t SET n = 1 WHERE id = 1; DELETE FROM t WHERE id = 2; COMMIT');
    await lake.pipelines.settled();
    expect(await pairs('d')).toEqual(['1:1', '3:0', '5:0']);
  });
});

describe("a transaction's change feed", () => {
  test.each([FEED, `${FEED}, ${VECTORS}`])(
    'tells the net effect of all its statements, under %s',
    async (properties) => {
      const { lake, feed } = await lakeWith(properties);
      await lake.sql(`BEGIN; INSERT INTO t VALUES (4, 0), (4, 0), (5, 0); UPDATE t SET n = 1 WHERE id = 1;
      UPDATE t SET n = 2 WHERE id = 1; DELETE FROM t WHERE id IN (2, 5); COMMIT`);
      expect(await feed()).toEqual([
        '1 0 update_preimage',
        '1 2 update_postimage',
        '2 0 delete',
        '4 0 insert',
        '4 0 insert',
      ]);
    },
  );

  test('shows a new row that was updated as one insert', async () => {
    const { lake, feed } = await lakeWith(FEED);
    await lake.sql('BEGIN; INSERT INTO t VALUES (4, 0); UPDATE t SET n = 1 WHERE id = 4; COMMIT');
    expect(await feed()).toEqual(['4 1 insert']);
  });

  test('holds nested values, partitions and columns that came on the way', async () => {
    const { lake, rows } = testLake();
    await lake.sql(`CREATE TABLE t (id INT, m MAP<STRING, INT>, v VARIANT, p STRING) PARTITIONED BY (p) TBLPROPERTIES (${FEED});
      BEGIN; INSERT INTO t VALUES (1, MAP {'a': 1}, 5::VARIANT, 'x'), (2, NULL, NULL, 'x'); DELETE FROM t WHERE id = 2;
      ALTER TABLE t ADD COLUMN note STRING; INSERT INTO t (id, note) VALUES (3, 'new'); COMMIT`);
    expect(
      await rows("SELECT id, m, v, p, note, _change_type FROM table_changes('t', 1) ORDER BY id"),
    ).toEqual([
      { id: 1, m: { a: 1 }, v: 5, p: 'x', note: null, _change_type: 'insert' },
      { id: 3, m: null, v: null, p: null, note: 'new', _change_type: 'insert' },
    ]);
  });
});

describe('a transaction beside other writers', () => {
  const COUNT = 'INSERT INTO t SELECT 9, count(*) FROM t';

  test('fails at COMMIT if the table that it read has changed, and leaves nothing', async () => {
    const { lake, pairs, keys } = await lakeWith();
    const connection = lake.connect();
    await connection.sql('BEGIN; SELECT count(*) FROM t; INSERT INTO t VALUES (9, 3)');
    await lake.sql('INSERT INTO t VALUES (4, 0)');
    await expect(connection.sql('COMMIT')).rejects.toMatchObject({ code: 'serialization_failure' });
    expect([connection.status, await pairs()]).toEqual(['idle', ['1:0', '2:0', '3:0', '4:0']]);
    expect((await keys()).filter((key) => !key.includes('/_'))).toHaveLength(2);
  });

  test.each([[[]], [ROW_TRACKING]])(
    'has no conflict if it only appends, with the features %j',
    async (writers) => {
      const made = await lakeWith();
      const { lake, pairs } = made;
      upgrade(made, { writers });
      const connection = lake.connect();
      await connection.sql('BEGIN; INSERT INTO t VALUES (8, 0); INSERT INTO t VALUES (9, 0)');
      await lake.sql('DELETE FROM t WHERE id > 1');
      await connection.sql('COMMIT');
      expect(await pairs()).toEqual(['1:0', '8:0', '9:0']);
    },
  );

  test('passes an append under WriteSerializable, unless it overwrites', async () => {
    const { lake } = await lakeWith("'delta.isolationLevel' = 'WriteSerializable'");
    const connection = lake.connect();
    const race = async (sql: string) => {
      await connection.sql(`BEGIN; ${sql}; INSERT INTO t VALUES (9, 0)`);
      await lake.sql('INSERT INTO t VALUES (4, 0)');
      return connection.sql('COMMIT');
    };
    await race('DELETE FROM t WHERE id = 1');
    await expect(race('INSERT OVERWRITE t VALUES (1, 1)')).rejects.toMatchObject({
      code: 'serialization_failure',
    });
  });

  test('runs again from its BEGIN in a script', async () => {
    const { store, lake: rival, pairs } = await lakeWith(undefined, { store: memoryStore() });
    const { lake } = testLake({ store: overtakenBy(store, () => rival.sql('DELETE FROM t WHERE id = 1')) });
    await lake.sql(
      `BEGIN; CREATE TEMP TABLE seen AS FROM t; ${COUNT}; INSERT INTO t SELECT 8, count(*) FROM seen; COMMIT`,
    );
    expect(await pairs()).toEqual(['2:0', '3:0', '8:2', '9:2']);
  });

  test("runs the library's function again, and commits nothing if that throws", async () => {
    const { lake, pairs } = await lakeWith();
    let runs = 0;
    const answer = await lake.transaction(async (tx) => {
      await tx.sql(COUNT);
      if (++runs === 1) await lake.sql('DELETE FROM t WHERE id = 1');
      return runs;
    });
    const throwing = lake.transaction(async (tx) => {
      await tx.sql('DELETE FROM t');
      throw new Error('mine');
    });
    await expect(throwing).rejects.toThrow('mine');
    expect([answer, await pairs()]).toEqual([2, ['2:0', '3:0', '9:2']]);
  });

  test('loses no increment among writers that race', async () => {
    const { lake, pairs } = await lakeWith();
    const script = 'BEGIN; UPDATE t SET n = n + 1 WHERE id = 1; UPDATE t SET n = n - 1 WHERE id = 2; COMMIT';
    await Promise.all([1, 2, 3, 4].map(() => lake.sql(script)));
    expect(await pairs()).toEqual(['1:4', '2:-4', '3:0']);
  });

  test('commits once under an idempotency key', async () => {
    const { lake, pairs } = await lakeWith();
    const run = async () =>
      (
        await lake.sql('BEGIN; CREATE TABLE u AS FROM t; INSERT INTO u VALUES (4, 0); COMMIT', {
          idempotencyKey: 'k',
        })
      ).rows;
    expect([await run(), await run()]).toEqual([[{ version: 0n }], [{ version: 0n }]]);
    expect(await pairs('u')).toEqual(['1:0', '2:0', '3:0', '4:0']);
  });

  test('keeps its files if it is unknown whether its commit went through', async () => {
    const { store, pairs } = await lakeWith(undefined, { store: memoryStore() });
    const lossy = intercepted(store, async (method, key, carryOut) => {
      const answer = await carryOut();
      if (isLogEntry(method, key)) throw new SiltError('storage_failed', 'The reply was lost.');
      return answer;
    });
    const connection = testLake({ store: lossy, runtime: hurriedRuntime() }).lake.connect();
    await connection.sql('BEGIN; DELETE FROM t WHERE id > 1; INSERT INTO t VALUES (4, 0)');
    await expect(connection.sql('COMMIT')).rejects.toMatchObject({ code: 'commit_unknown' });
    await connection.close();
    expect(await pairs()).toEqual(['1:0', '4:0']);
  });

  test('fails if its table is renamed meanwhile', async () => {
    const { lake, pairs } = await lakeWith();
    const [writer, reader] = [lake.connect(), lake.connect()];
    await writer.sql('BEGIN; INSERT INTO t VALUES (4, 0)');
    await reader.sql('BEGIN; FROM t');
    await lake.sql('ALTER TABLE t RENAME TO u');
    await expect(reader.sql('FROM t')).rejects.toMatchObject({ code: 'serialization_failure' });
    await lake.sql('CREATE TABLE t (id INT, n INT)');
    await expect(writer.sql('COMMIT')).rejects.toMatchObject({ code: 'serialization_failure' });
    expect([await pairs(), await pairs('u')]).toEqual([[], ['1:0', '2:0', '3:0']]);
  });

  test.each(['COMMIT', 'FROM t'])(
    'has a conflict at %s once a VACUUM has taken its old draft',
    async (next) => {
      const { lake, column, pass, keys } = agingLake();
      await lake.sql('CREATE TABLE t AS SELECT 1 AS id');
      const connection = lake.connect();
      await connection.sql('BEGIN; INSERT INTO t VALUES (2)');
      pass(8);
      await lake.sql('VACUUM t');
      expect((await keys()).filter((key) => key.includes('draft'))).toEqual([]);
      await expect(connection.sql(next)).rejects.toMatchObject({ code: 'serialization_failure' });
      expect(await column('FROM t')).toEqual([1]);
    },
  );

  test('survives a VACUUM, but neither reads nor keeps what a PURGE erased', async () => {
    const { lake, pairs, keys } = await lakeWith(NO_RETENTION);
    const [first, second, reader] = [lake.connect(), lake.connect(), lake.connect()];
    await first.sql('BEGIN; INSERT INTO t VALUES (4, 0)');
    await lake.sql('VACUUM t RETAIN 0 HOURS');
    await first.sql('COMMIT');
    await second.sql('BEGIN; UPDATE t SET n = 1');
    await reader.sql('BEGIN; FROM t');
    const uncommitted = (await keys()).filter((key) => key.includes('draft'));
    await lake.sql('PURGE FROM t WHERE id = 1');
    expect([uncommitted.length, (await keys()).filter((key) => key.includes('draft'))]).toEqual([1, []]);
    await expect(reader.sql('FROM t')).rejects.toMatchObject({ code: 'serialization_failure' });
    await expect(second.sql('COMMIT')).rejects.toMatchObject({ code: 'serialization_failure' });
    expect(await pairs()).toEqual(['2:0', '3:0', '4:0']);
  });
});

test('a COMMIT whose draft is vacuumed while it runs is a serialization failure', async () => {
  const store = memoryStore();
  let isCommitting = false;
  const vacuumed = intercepted(store, async (method, key, carryOut) => {
    if (isCommitting && method === 'download' && key.includes('/draft-')) await store.delete([key]);
    return carryOut();
  });
  const { lake, column } = testLake({ store: vacuumed });
  await lake.sql(`CREATE TABLE t TBLPROPERTIES (${FEED}) AS SELECT 1 AS id`);
  const connection = lake.connect();
  await connection.sql('BEGIN; INSERT INTO t VALUES (2); UPDATE t SET id = 3 WHERE id = 1');
  isCommitting = true;
  await expect(connection.sql('COMMIT')).rejects.toMatchObject({ code: 'serialization_failure' });
  expect(await column('FROM t')).toEqual([1]);
});
