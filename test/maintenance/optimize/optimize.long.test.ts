import { describe, expect, test } from 'vitest';
import { agingLake } from '../../support/aging.ts';
import { intercepted, isLogEntry, overtakenBy } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

const VECTORS = `'delta.enableDeletionVectors' = 'true'`;
const inserts = (...values: string[]) => values.map((value) => `INSERT INTO t VALUES (${value})`).join(';');
const UNIFORM = (rows: number) =>
  `SELECT ${['a', 'b', 'c', 'd'].map((name, seed) => `(hash(range, ${seed}) % 1000000007)::INTEGER AS ${name}`).join()} FROM range(${rows})`;

describe('OPTIMIZE', () => {
  test('packs each partition in the order of writing, changes no data, and then has nothing to do', async () => {
    const { lake, rows, column, actions } = testLake();
    await lake.sql(`CREATE TABLE t (n INT, p STRING) PARTITIONED BY (p) TBLPROPERTIES ('delta.appendOnly' = 'true');
      ${inserts(`3, 'a b'`, `1, 'a b'`, `2, 'a b'`, '4, NULL', '5, NULL', `6, 'alone'`)}`);
    expect(await rows(`OPTIMIZE t WHERE upper(p) = 'A B'`)).toMatchObject([
      { version: 7, numRemovedFiles: 3, numAddedFiles: 1 },
    ]);
    expect(await rows('OPTIMIZE t')).toMatchObject([{ version: 8, numRemovedFiles: 2, numAddedFiles: 1 }]);
    expect(await rows('OPTIMIZE t')).toMatchObject([{ version: 8, numRemovedFiles: 0 }]);
    expect(await column(`SELECT n FROM t WHERE p = 'a b'`)).toEqual([3, 1, 2]);
    expect(await rows('FROM t ORDER BY n')).toEqual(await rows('FROM t VERSION AS OF 6 ORDER BY n'));
    expect(actions(7).flatMap(({ add, remove }) => (add ?? remove)?.dataChange ?? [])).toEqual([
      false,
      false,
      false,
      false,
    ]);
    expect(await rows(`FROM table_changes('t', 7)`)).toEqual([]);
    await expect(lake.sql('OPTIMIZE t WHERE n = 1')).rejects.toThrow(/only partition columns.*has p/);
  });

  test('a second run does nothing, though the files came out far below their target', async () => {
    const { lake, rows } = agingLake();
    await lake.sql(`CREATE TABLE t (n BIGINT) TBLPROPERTIES ('delta.targetFileSize' = '1kb')`);
    for (let n = 0; n < 23; n++) await lake.table('t').append([{ n }]);
    const [{ numAddedFiles, numRemovedFiles, version }] = await rows('OPTIMIZE t');
    expect([numRemovedFiles, numAddedFiles > 1]).toEqual([23, true]);
    expect(await rows('OPTIMIZE t')).toMatchObject([{ version, numRemovedFiles: 0 }]);
  });

  test('folds in deletion vectors', async () => {
    const { lake, rows, column } = agingLake();
    await lake.sql(
      `CREATE TABLE t TBLPROPERTIES (${VECTORS}) AS SELECT range AS n FROM range(5); DELETE FROM t WHERE n IN (1, 3)`,
    );
    expect(await rows('OPTIMIZE t')).toMatchObject([{ numDeletionVectorsRemoved: 1, numAddedFiles: 1 }]);
    expect(await column('FROM t')).toEqual([0, 2, 4]);
    expect(await rows('OPTIMIZE t')).toMatchObject([{ version: 2, numAddedFiles: 0 }]);
  });

  test.each([
    ['an append', 'INSERT INTO t VALUES (9)', [1, 2, 3, 9]],
    ['a delete', 'DELETE FROM t WHERE n = 2', [1, 3]],
    ['another OPTIMIZE', 'OPTIMIZE t', [1, 2, 3]],
    ['an overwrite', 'INSERT OVERWRITE t VALUES (7)', [7]],
  ])('loses and doubles no row when %s gets in first', async (_, rival, expected) => {
    const { lake, store, runtime, column } = agingLake();
    await lake.sql(`CREATE TABLE t (n INT) TBLPROPERTIES (${VECTORS}); ${inserts('1), (2', '3')}`);
    await testLake({ runtime, store: overtakenBy(store, () => lake.sql(rival)) }).lake.sql('OPTIMIZE t');
    expect(await column('FROM t ORDER BY n')).toEqual(expected);
    expect((await lake.table('t').describe()).numFiles).toBe(expected.includes(9) ? 2 : 1);
  });

  test('is not starved by a writer that changes its files before each of its commits', async () => {
    const { lake, store, runtime, column } = agingLake();
    await lake.sql(
      `CREATE TABLE t TBLPROPERTIES (${VECTORS}) AS SELECT range AS n FROM range(100); ${inserts('100')}`,
    );
    let deleted = 0;
    const contested = intercepted(store, async (method, key, carryOut) => {
      // Our own writers wait while the lease is held.
      if (isLogEntry(method, key) && !(await store.head('tables/main/t/_silt/lease')))
        await lake.sql(`DELETE FROM t WHERE n = ${deleted++}`);
      return carryOut();
    });
    expect((await testLake({ runtime, store: contested }).lake.sql('OPTIMIZE t')).rows).toMatchObject([
      { numAddedFiles: 1n },
    ]);
    expect(deleted).toBeLessThan(6);
    expect(await column('SELECT count(*) FROM t')).toEqual([101 - deleted]);
  });
});

describe('ZORDER BY', () => {
  test('lets a point filter on any of four uniform columns skip at least 54% of 100 files', async () => {
    const { lake, rows } = testLake();
    await lake.sql(`CREATE TABLE t AS ${UNIFORM(50_000)}`);
    const { sizeInBytes } = await lake.table('t').describe();
    await lake.sql(
      `ALTER TABLE t SET TBLPROPERTIES ('delta.targetFileSize' = '${Math.ceil(sizeInBytes / 100)}')`,
    );
    expect(await rows('OPTIMIZE t ZORDER BY (a, b, c, d)')).toMatchObject([
      { version: 2, numAddedFiles: 100 },
    ]);
    const skipped: number[] = [];
    for (const point of await rows(UNIFORM(4))) {
      for (const [name, value] of Object.entries(point)) {
        const found = await lake.sql(`FROM t WHERE ${name} = ${String(value)}`);
        expect(found.rows).toContainEqual(point);
        skipped.push(found.stats.filesSkipped);
      }
    }
    expect(skipped.reduce((a, b) => a + b) / skipped.length).toBeGreaterThanOrEqual(54);
    for (const again of ['OPTIMIZE t ZORDER BY (a, b, c, d)', 'OPTIMIZE t'])
      expect(await rows(again)).toMatchObject([{ version: 2, numAddedFiles: 0 }]);
  });

  test('keeps every row, whatever the types, nulls and repeats of its columns', async () => {
    const { lake, rows, column } = agingLake();
    await lake.sql(`CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES ('delta.targetFileSize' = '2kb') AS
      SELECT range AS n, range % 2 AS p, CASE WHEN range % 3 > 0 THEN 'it''s ' || range % 7 END AS s, range % 100 = 0 AS flag, 1 AS same,
        {'x': ['NaN', '-inf', '0.1', NULL][range % 4 + 1]::DOUBLE} AS inside, to_timestamp(range * 1e5) AS "at", [range] AS list FROM range(2000)`);
    const [{ numAddedFiles }] = await rows('OPTIMIZE t ZORDER BY (same, flag, S, inside.x, "at")');
    expect(numAddedFiles).toBeGreaterThan(10);
    expect(await rows('FROM t ORDER BY n')).toEqual(await rows('FROM t VERSION AS OF 0 ORDER BY n'));
    await lake.sql('OPTIMIZE t ZORDER BY n');
    expect((await lake.sql('FROM t WHERE n = 1000')).stats.filesRead).toBeLessThanOrEqual(2);
    expect(await column('SELECT count(DISTINCT n) FROM t')).toEqual([2000]);
    for (const [columns, why] of [
      ['p', /partition/],
      ['list', /bounds/],
      ['nope', /no such/],
      ['n, N', /twice/],
    ] as const)
      await expect(lake.sql(`OPTIMIZE t ZORDER BY (${columns})`)).rejects.toThrow(why);
  });

  test('leaves full sets of ordered files alone when more rows come', async () => {
    const { lake, rows } = agingLake({ limits: { taskBytes: 10_000 } });
    await lake.sql(
      `CREATE TABLE t AS ${UNIFORM(1000)}; OPTIMIZE t ZORDER BY (a, b); INSERT INTO t ${UNIFORM(10)}`,
    );
    expect(await rows('OPTIMIZE t ZORDER BY (a, b)')).toMatchObject([{ numRemovedFiles: 1 }]);
    expect(await rows('OPTIMIZE t ZORDER BY (c, d)')).toMatchObject([{ numRemovedFiles: 2 }]);
  });
});

describe('CLUSTER BY', () => {
  test('is recorded as the protocol says, and followed by OPTIMIZE and the planner', async () => {
    const { lake, rows, actions } = testLake();
    await lake.sql(
      `CREATE TABLE t CLUSTER BY (a, B) TBLPROPERTIES ('delta.targetFileSize' = '4kb', 'delta.columnMapping.mode' = 'name') AS ${UNIFORM(4000)}`,
    );
    const { protocol, domainMetadata, metaData } = Object.assign({}, ...actions(0));
    const physical = JSON.parse(metaData.schemaString).fields.map(({ metadata }: any) => [
      metadata['delta.columnMapping.physicalName'],
    ]);
    expect(protocol.writerFeatures).toEqual(expect.arrayContaining(['clustering', 'domainMetadata']));
    expect(JSON.parse(domainMetadata.configuration).clusteringColumns).toEqual(physical.slice(0, 2));
    await lake.maintenance.run('t');
    expect(new Set(actions(1).flatMap(({ add }) => add?.clusteringProvider ?? []))).toEqual(
      new Set(['siltlake']),
    );
    const skipped = async (name: string) =>
      (await lake.sql(`FROM t WHERE ${name} = 123456789`)).stats.filesSkipped;
    expect([(await skipped('b')) > 8, await skipped('c')]).toEqual([true, 0]);
    expect(await rows('OPTIMIZE t')).toMatchObject([{ version: 1 }]);
    await expect(lake.sql('OPTIMIZE t ZORDER BY (c)')).rejects.toThrow(/is clustered/);

    await lake.sql('ALTER TABLE t CLUSTER BY (c); ALTER TABLE t RENAME COLUMN c TO e; OPTIMIZE t');
    expect(await skipped('e')).toBeGreaterThan(14);
    expect(await rows('DESCRIBE DETAIL t')).toMatchObject([{ clusteringColumns: ['e'], numRecords: 4000 }]);
    expect(await rows('ALTER TABLE t CLUSTER BY NONE; DESCRIBE DETAIL t')).toMatchObject([
      { clusteringColumns: [] },
    ]);
  });

  test('is left behind by a partitioned table under the same name', async () => {
    const { lake, rows } = agingLake();
    await lake.sql(
      'CREATE TABLE t (a INT, b INT) CLUSTER BY (a); CREATE OR REPLACE TABLE t (a INT, b INT) PARTITIONED BY (a)',
    );
    const [{ tableFeatures, clusteringColumns }] = await rows('DESCRIBE DETAIL t');
    expect([tableFeatures.includes('clustering'), clusteringColumns]).toEqual([false, []]);
  });

  test.each([
    ['PARTITIONED BY (a) CLUSTER BY (b)', /not both/],
    ['CLUSTER BY (a, b, c, d, a)', /at most 4/],
    ['CLUSTER BY (x)', /no such column/],
  ])('refuses %s', async (clause, why) => {
    await expect(agingLake().lake.sql(`CREATE TABLE t ${clause} AS ${UNIFORM(1)}`)).rejects.toThrow(why);
  });
});
