import { copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { agingLake, NO_RETENTION } from '../../support/aging.ts';
import { placesOf } from '../../support/decoded.ts';
import { overtakenBy } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';
import { PEOPLE, PURGE, purgeLake, SECRET } from '../../support/purging.ts';

describe('PURGE', () => {
  test.each([
    ['plain', ''],
    [
      'deletion vectors and a change feed',
      `TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.enableChangeDataFeed' = 'true', 'delta.checkpointInterval' = '2')`,
    ],
    [
      'the value as a partition',
      `PARTITIONED BY (who) TBLPROPERTIES ('delta.checkpointInterval' = '1', 'delta.enableChangeDataFeed' = 'true')`,
    ],
  ])('leaves the value in no file of the table: %s', async (_, clauses) => {
    const { lake, folder, rows, column, places, warnings } = purgeLake();
    await lake.sql(`CREATE TABLE t ${clauses} AS ${PEOPLE}; UPDATE t SET id = 20 WHERE who = '${SECRET}'; INSERT INTO t VALUES (4, 'bob'), (5, '${SECRET}'); DELETE FROM t WHERE id = 5
${clauses.includes('PARTITIONED') ? '; GENERATE symlink_format_manifest FOR TABLE t' : ''}`);
    const root = join(folder, 'tables/main/t');
    const held = (await places()).find((place) => /^(who=[^/]*\/)?part-/.test(place))!;
    for (const name of ['part-orphan.parquet', '.killed.tmp'])
      copyFileSync(join(root, held), join(root, held, '..', name));
    await new Promise((resolve) => setTimeout(resolve, 10));

    const before = await places();
    expect(await rows(`${PURGE} DRY RUN`)).toMatchObject([
      { version: 3, numDeletedRows: 1, lostVersions: '0 to 3' },
    ]);
    expect(await places()).toEqual(expect.arrayContaining(before));
    const [{ version, ...report }] = await rows(PURGE);
    expect(report).toMatchObject({ numDeletedRows: 1, lostVersions: '0 to 3', otherTables: [] });
    expect(await column('SELECT id FROM t ORDER BY id')).toEqual([1, 3, 4]);
    expect(await rows('DESCRIBE HISTORY t')).toMatchObject([
      { version, operation: 'PURGE', operationMetrics: { numDeletedRows: '1' } },
    ]);
    await expect(lake.sql('FROM t VERSION AS OF 3')).rejects.toThrow(/PURGE erased/);
    await expect(lake.sql(`FROM table_changes('t', ${version})`)).rejects.toThrow(/PURGE erased/);
    expect(await rows(PURGE)).toMatchObject([{ version, numDeletedRows: 0, lostVersions: null }]);
    await lake.sql(`INSERT INTO t VALUES (6, 'cy'); INSERT INTO t VALUES (7, 'di')`);
    expect(await lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
    await lake.close();
    expect([await places(), warnings]).toEqual([[], []]);
  });

  test.each([
    ['hidden by a deletion vector', `'delta.enableDeletionVectors' = 'true'`, ''],
    ['vacuumed, but for its statistics', NO_RETENTION, '; VACUUM t'],
    ['in a dropped table', NO_RETENTION, '; DROP TABLE t'],
    [
      'under another name',
      NO_RETENTION,
      `; ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name'); DROP TABLE t; CREATE TABLE t (who STRING) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')`,
    ],
  ])('finds a row that was deleted before, and is %s', async (_, property, then) => {
    const { lake, rows, places } = purgeLake();
    await lake.sql(
      `CREATE TABLE t TBLPROPERTIES (${property}) AS ${PEOPLE}; DELETE FROM t WHERE id = 2 ${then}`,
    );
    expect(await places()).not.toEqual([]);
    expect(await rows(PURGE)).toMatchObject([{ numDeletedRows: 0 }]);
    expect(await places()).toEqual([]);
  });

  test('keeps the history when nothing matches, or the condition is wrong', async () => {
    const { lake, rows, column } = agingLake();
    await lake.sql(`CREATE TABLE t AS ${PEOPLE}; DELETE FROM t WHERE id = 1`);
    expect(await rows(`PURGE FROM t WHERE who = 'nobody'`)).toMatchObject([
      { version: 1, lostVersions: null },
    ]);
    for (const wrong of ['', 'WHERE nope = 1', `WHERE id IN (FROM read_csv('x.csv'))`])
      await expect(lake.sql(`PURGE FROM t ${wrong}`)).rejects.toMatchObject({ kind: 'invalid' });
    expect(await column('SELECT count(*) FROM t VERSION AS OF 0')).toEqual([3]);
  });

  test('drops the tags that hold the rows, having said so, and keeps the others readable', async () => {
    const { lake, rows, column, places } = purgeLake();
    await lake.sql(`CREATE TABLE t AS SELECT 0 AS id, 'al' AS who; ALTER TABLE t CREATE TAG early; INSERT OVERWRITE t ${PEOPLE}; ALTER TABLE t CREATE TAG late;
      CREATE TABLE asked AS SELECT 2 AS id`);
    const purge = 'PURGE FROM t WHERE id IN (SELECT id FROM asked)';
    for (const end of ['DRY RUN', ''])
      expect(await rows(`${purge} ${end}`)).toMatchObject([{ lostTags: ['late'] }]);
    expect([await places(), await column('SHOW TAGS t')]).toEqual([[], ['early']]);
    expect(await column('VACUUM t; RESTORE TABLE t TO VERSION AS OF 0; SELECT who FROM t')).toEqual(['al']);
    // The checkpoint that a dropped tag leaves is no sign of a purge that was cut short.
    expect(await rows(`ALTER TABLE t DROP TAG early; PURGE FROM t WHERE who = 'nobody'`)).toMatchObject([
      { lostVersions: null },
    ]);
  });

  test('makes a deep clone in flight copy again what it deleted', async () => {
    const { lake, store, runtime, column } = agingLake();
    await lake.sql(`CREATE TABLE t AS ${PEOPLE}; CREATE TABLE s AS SELECT 7 AS id, 'al' AS who`);
    const slow = testLake({ runtime, store: overtakenBy(store, () => lake.sql(PURGE)) });
    await slow.lake.sql('CREATE OR REPLACE TABLE t DEEP CLONE s');
    expect(await column('SELECT who FROM t')).toEqual(['al']);
  });

  test("clears this process's copies of remote files, and another's once it reads the table", async () => {
    const scratch = [temporaryFolder(), temporaryFolder()];
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv('TMPDIR', scratch[0]);
    const { lake, store, runtime } = agingLake();
    vi.stubEnv('TMPDIR', scratch[1]);
    const other = testLake({ store, runtime, folder: scratch[1] }).lake;
    await lake.sql(`CREATE TABLE t AS ${PEOPLE}`);
    await other.sql('FROM t');
    expect(await placesOf(SECRET, scratch[1]!)).not.toEqual([]);
    await lake.sql(PURGE);
    await other.sql('FROM t');
    for (const folder of scratch) expect(await placesOf(SECRET, folder)).toEqual([]);
  });

  test('names the landing and quarantined files, scrubs their receipts, and does not load them again unasked', async () => {
    const { lake, load, drop, rejection, rows, column, places, folder, set } = purgeLake();
    const first = `id,who\n1,ann\n2,${SECRET}\n`;
    await load('t/a.csv', first);
    await load('t/b.csv', 'id,who\n3,bob\n');
    await load('t/c.csv.gz', gzipSync(`id,who\n4,${SECRET}\n`));
    await lake.sql(`ALTER TABLE t SET TBLPROPERTIES (${NO_RETENTION}); DELETE FROM t WHERE id = 4; VACUUM t`);
    expect(await rejection('t/bad.csv', `who,id\nx,${SECRET}\n`)).toContain(SECRET);
    await rejection('t/other.csv', 'id,who\nx,cy\n');
    const [report] = await rows(PURGE);
    expect(report).toMatchObject({
      landingFiles: ['t/a.csv', 't/bad.csv', 't/c.csv.gz'],
      quarantinedFiles: [expect.stringMatching(/^t\/\w+\/bad.csv$/)],
    });
    expect([await places(), await placesOf(SECRET, join(folder, 'quarantine'))]).toEqual([
      [],
      report.quarantinedFiles,
    ]);

    await lake.sql('ALTER TABLE t ALTER COLUMN id TYPE STRING');
    await set('mode', 'replace');
    await lake.files.retry();
    await lake.files.sweep();
    expect((await drop('t/a.csv', first)).status).toBe('duplicate');
    expect(await rejection('t/a.csv', `${first}5,di\n`)).toMatch(/PURGE.*--force/);
    expect(await rejection('t/c.csv.gz', gzipSync(`id,who\n4,${SECRET}\n6,ed\n`))).toMatch(/PURGE/);
    expect(await column('SELECT id FROM t ORDER BY id')).toEqual(['1', '3', 'x']);
    await load('t/a.csv', 'id,who\n1,ann\n5,di\n');
    expect(await places()).toEqual([]);
    const paths = writeFiles(temporaryFolder(), { 'a.csv': first });
    expect(await lake.files.ingest('t', paths, { force: true })).toMatchObject([{ status: 'committed' }]);
    expect(readdirSync(join(folder, 'landing/t'))).toHaveLength(5);
  });
});
