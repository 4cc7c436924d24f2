import { existsSync, mkdirSync, readdirSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { agingLake, NO_LOG, NO_RETENTION } from '../../support/aging.ts';
import { FakeAws } from '../../support/fake-aws.ts';
import { intercepted, isLogEntry, overtakenBy } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

const entries = (keys: string[]) =>
  keys.flatMap((key) => /^_delta_log\/(\d+)\.json$/.exec(key)?.[1] ?? []).map(Number);

describe('VACUUM', () => {
  test('keeps a version for 7 days after it is replaced, then says why it is gone', async () => {
    const { lake, rows, column, pass, dataFiles, version } = agingLake();
    await lake.sql('CREATE TABLE t AS SELECT 1 AS n');
    pass(20);
    await lake.sql('INSERT OVERWRITE t SELECT 2');
    pass(3);
    await lake.sql('INSERT OVERWRITE t SELECT 3');
    pass(3.9);
    expect(await rows('VACUUM t')).toMatchObject([{ version: 2, numDeletedFiles: 0 }]);
    pass(0.2);
    const before = await dataFiles();
    const [doomed, ...others] = await column('VACUUM t DRY RUN');
    expect([others, await dataFiles(), await version()]).toEqual([[], before, 2]);
    expect(await rows('VACUUM t RETAIN 200 HOURS')).toMatchObject([{ version: 2, numDeletedFiles: 0 }]);
    expect(await rows('VACUUM t')).toMatchObject([{ version: 3, numDeletedFiles: 1, oldestKeptVersion: 1 }]);
    expect(await dataFiles()).toEqual(before.filter((key) => !String(doomed).endsWith(key)));
    expect(await column('FROM t VERSION AS OF 1')).toEqual([2]);
    await expect(lake.sql('FROM t VERSION AS OF 0')).rejects.toThrow(
      /VACUUM.*from 1 on.*deletedFileRetentionDuration/,
    );
    expect((await rows('DESCRIBE HISTORY t')).map(({ readable }) => readable)).toEqual([
      true,
      true,
      true,
      false,
    ]);
    for (const from of [0, 1])
      await expect(lake.sql(`FROM table_changes('t', ${from})`)).rejects.toThrow(/VACUUM/);
    expect(await column(`SELECT n FROM table_changes('t', 2) ORDER BY n`)).toEqual([2, 3]);
    expect(await rows('VACUUM t')).toMatchObject([{ version: 3, numDeletedFiles: 0 }]);
  });

  test("refuses a retention below the table's own", async () => {
    const { lake } = agingLake();
    await lake.sql('CREATE TABLE t AS SELECT 1 AS n');
    for (const end of ['', 'DRY RUN'])
      await expect(lake.sql(`VACUUM t RETAIN 167.5 HOURS ${end}`)).rejects.toThrow(
        /168 hours.*delta.deletedFileRetentionDuration/,
      );
    const txn = { appId: 'siltlake:horizon', version: 9 };
    await expect(async () => lake.table('t').append([{ n: 2 }], { txn })).rejects.toThrow(/own/);
    await expect(lake.sql('VACUUM nothing')).rejects.toMatchObject({ code: 'table_not_found' });
  });

  test('commits its horizon before it deletes', async () => {
    const { lake, store, runtime } = agingLake();
    await lake.sql(
      `CREATE TABLE t TBLPROPERTIES (${NO_RETENTION}) AS SELECT 1 AS n; INSERT OVERWRITE t SELECT 2`,
    );
    const failing = intercepted(store, async (method, _, carryOut) => {
      if (method === 'delete') throw new Error('killed');
      return carryOut();
    });
    await expect(testLake({ store: failing, runtime }).lake.sql('VACUUM t')).rejects.toThrow('killed');
    await expect(lake.sql('FROM t VERSION AS OF 0')).rejects.toThrow(/VACUUM/);
    expect((await lake.sql('VACUUM t')).rows).toMatchObject([{ version: 2n, numDeletedFiles: 1n }]);
  });

  test("spares a writer's uploads whatever the retention, and takes them two days after it died", async () => {
    const { lake, store, runtime, column, pass, keys } = agingLake();
    await lake.sql(`CREATE TABLE t TBLPROPERTIES (${NO_RETENTION}) AS SELECT 1 AS n`);
    await store.put('tables/main/t/part-orphan.parquet', Buffer.from('x'));
    const overtaken = overtakenBy(store, () => lake.sql('VACUUM t RETAIN 0 HOURS'));
    await testLake({ store: overtaken, runtime }).lake.sql('INSERT INTO t SELECT 2');
    expect(await column('FROM t ORDER BY n')).toEqual([1, 2]);
    expect(await keys()).toContain('part-orphan.parquet');
    pass(2.1);
    await lake.sql('VACUUM t');
    expect(await keys()).not.toContain('part-orphan.parquet');
    expect(await column('FROM t ORDER BY n')).toEqual([1, 2]);
  });

  test('publishes an open claim first, whose files would look abandoned', async () => {
    const { lock } = new FakeAws().connect();
    const { lake, store, runtime, column, pass } = agingLake({ lock });
    await lake.sql('CREATE TABLE t AS SELECT 1 AS n');
    const dying = intercepted(store, async (method, key, carryOut) => {
      if (isLogEntry(method, key)) throw new Error('killed');
      return carryOut();
    });
    await expect(
      testLake({ store: dying, runtime, lock }).lake.sql('INSERT INTO t SELECT 2'),
    ).rejects.toMatchObject({ code: 'commit_unknown' });
    pass(10);
    await lake.sql('VACUUM t; INSERT INTO t SELECT 3');
    expect(await column('FROM t ORDER BY n')).toEqual([1, 2, 3]);
  });

  test('frees a dropped table once it can no longer be brought back', async () => {
    const { lake, pass, dataFiles, column } = agingLake();
    await lake.sql('CREATE TABLE t AS SELECT 1 AS n; DROP TABLE t; VACUUM t; UNDROP TABLE t');
    expect(await column('FROM t')).toEqual([1]);
    await lake.sql('DROP TABLE t');
    pass(8);
    await lake.sql('VACUUM t');
    expect(await dataFiles()).toEqual([]);
    await expect(lake.sql('UNDROP TABLE t')).rejects.toThrow(/VACUUM/);
    await lake.sql('CREATE TABLE t AS SELECT 2 AS n');
    expect((await lake.sql('VACUUM t')).rows).toMatchObject([{ oldestKeptVersion: 3n }]);
  });

  test('compares decoded paths, and leaves alone what is hidden, linked or a table of its own', async () => {
    const { lake, folder, column } = testLake();
    const values = ['a b', 'a+b', '%20', 'x/y', 'k=v', 'é:'];
    const select = `SELECT 1 AS n, unnest([${values.map((value) => `'${value}'`).join()}]) AS _p`;
    await lake.sql(
      `CREATE TABLE t PARTITIONED BY (_p) TBLPROPERTIES (${NO_RETENTION}) AS ${select}; INSERT OVERWRITE t ${select}`,
    );
    const [root, outside] = [join(folder, 'tables/main/t'), temporaryFolder()];
    const others = [
      ...writeFiles(root, {
        '_notes/a': '',
        '.hidden': '',
        'inner/_delta_log/0.json': '',
        'inner/A.parquet': '',
      }),
      ...writeFiles(outside, { 'precious.parquet': '' }),
    ];
    const [junk] = writeFiles(root, { 'junk.parquet': '' });
    for (const path of [...others, junk!]) utimesSync(path, 0, 0);
    symlinkSync(outside, join(root, 'link'));
    mkdirSync(join(root, 'empty'));
    expect((await lake.sql('VACUUM t')).rows).toMatchObject([{ numDeletedFiles: 7n }]);
    expect(others.filter((path) => !existsSync(path))).toEqual([]);
    expect(readdirSync(root)).not.toContain('junk.parquet');
    expect(await column('SELECT _p FROM t ORDER BY n, _p')).toEqual(values.toSorted());
    expect(await lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
  });
});

describe('log cleanup', () => {
  test('stops at a checkpoint before the cutoff, and does nothing without one', async () => {
    const { lake, pass, keys, settle, column } = agingLake();
    const append = async (count: number) => {
      for (let n = 0; n < count; n++) await lake.table('t').append([{ n }]);
    };
    await append(14);
    pass(31);
    await lake.sql('VACUUM t');
    expect(entries(await keys())).toHaveLength(14);
    await settle();
    await append(8);
    await settle();
    await lake.sql('VACUUM t');
    expect(entries(await keys())).toEqual(Array.from({ length: 13 }, (_, index) => 10 + index));
    expect(await column('SELECT count(*) FROM t VERSION AS OF 10')).toEqual([11]);
    await expect(lake.sql('FROM t VERSION AS OF 9')).rejects.toThrow(/logRetentionDuration/);
    pass(100);
    expect((await lake.sql('VACUUM t')).rows).toMatchObject([{ version: 22n }]);
  });

  test('deletes nothing behind a checkpoint that cannot be read', async () => {
    const { lake, store, keys, settle, pass } = agingLake();
    await lake.sql(`CREATE TABLE t (n INT) TBLPROPERTIES ('delta.checkpointInterval' = '2')`);
    for (const days of [31, 0]) {
      await lake.sql('INSERT INTO t SELECT 1; INSERT INTO t SELECT 2');
      await settle();
      pass(days);
    }
    await store.put('tables/main/t/_delta_log/00000000000000000002.checkpoint.parquet', Buffer.from('PAR1'));
    await expect(lake.sql('VACUUM t')).rejects.toThrow(/checkpoint.*cannot be read/);
    expect(entries(await keys())[0]).toBe(0);
  });

  test('goes on when another vacuum deletes the entries that it has listed', async () => {
    const { lake, store, runtime, settle, keys } = agingLake();
    await lake.sql(
      `CREATE TABLE t TBLPROPERTIES (${NO_LOG}) AS SELECT 0 AS n; INSERT INTO t SELECT 1; INSERT INTO t SELECT 2`,
    );
    await settle();
    let rival: Promise<unknown> | undefined;
    const overtaken = intercepted(store, async (method, key, carryOut) => {
      if (method === 'download' && key.endsWith('0001.json')) await (rival ??= lake.sql('VACUUM t'));
      return carryOut();
    });
    await testLake({ store: overtaken, runtime, hasCommitEvents: true }).lake.sql('VACUUM t');
    expect([rival !== undefined, entries(await keys())[0]]).toEqual([true, 2]);
  });

  test('settles open receipts and request keys before their commits go', async () => {
    const { lake, store, runtime, settle, column, drop, keys } = agingLake();
    await lake.sql(`CREATE TABLE t TBLPROPERTIES (${NO_LOG})`);
    let isCommitted = false;
    const neverClosing = intercepted(store, async (method, key, carryOut) => {
      if (method === 'swap' && isCommitted) throw new Error('killed');
      isCommitted ||= isLogEntry(method, key);
      return carryOut();
    });
    const dying = testLake({ store: neverClosing, runtime, hasCommitEvents: true });
    await dying.drop('t/a.csv', 'n\n1\n');
    isCommitted = false;
    await dying.lake.table('t').append([{ n: 2 }], { idempotencyKey: 'k' });
    expect((await drop('t/b.csv', 'n\nx\n')).status).toBe('rejected');
    for (const n of [3, 4, 5, 6]) await lake.table('t').append([{ n }]);
    await settle();
    await lake.sql('VACUUM t');
    expect(entries(await keys())).toEqual([6, 7]);
    expect((await drop('t/a.csv', 'n\n1\n')).status).toBe('duplicate');
    expect(await lake.table('t').append([{ n: 2 }], { idempotencyKey: 'k' })).toMatchObject({ version: 2 });
    expect((await drop('t/b.csv', 'n\n7\n')).status).toBe('committed');
    expect(await column('SELECT n FROM t ORDER BY n')).toEqual([1, 2, 3, 4, 5, 6, 7]);
  });

  test.each(['bucket', 'folder'])(
    'never lets a writer that slept through it report success, in a %s',
    async (kind) => {
      const aging = agingLake();
      const { runtime } = aging;
      const { lake, store, column } =
        kind === 'bucket' ? aging : testLake({ runtime, hasCommitEvents: true });
      await lake.sql(`CREATE TABLE t TBLPROPERTIES (${NO_LOG}) AS SELECT 0 AS n`);
      const sleeping = overtakenBy(store, async () => {
        await lake.sql('INSERT INTO t SELECT 1; INSERT INTO t SELECT 2');
        await lake.afterCommit({ schema: 'main', table: 't' }, 2);
        await lake.sql('VACUUM t');
      });
      const sleeper = testLake({ store: sleeping, runtime, hasCommitEvents: true });
      await expect(sleeper.lake.table('t').append([{ n: 9 }])).rejects.toMatchObject({
        code: 'commit_unknown',
      });
      await sleeper.lake.table('t').append([{ n: 3 }]);
      expect(await column('FROM t ORDER BY n')).toEqual([0, 1, 2, 3]);
      expect(await lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
    },
  );
});
