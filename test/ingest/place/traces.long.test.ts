// A file's earlier rows are found again, or the load says why they cannot be.
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { commitName } from '../../../lib/protocol/log-files.ts';
import { testLake } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

const IDS = 'SELECT id FROM t ORDER BY id';
const [SHORT, LONG] = ['id\n1\n2\n', 'id\n1\n2\n3\n'];

test.for(['append', undefined])(
  'a file that is compressed again replaces its rows, in mode %s',
  async (mode) => {
    const { load, drop, column, set } = testLake();
    if (mode) await set('mode', mode);
    for (const bytes of [gzipSync(SHORT, { level: 0 }), gzipSync(LONG), gzipSync(LONG, { level: 0 })])
      await load('t/a.csv.gz', bytes);
    await drop('t/a.csv.gz', gzipSync(SHORT, { level: 0 }));
    expect(await column(IDS)).toEqual([1, 2, 3]);
    expect((await drop('t/a.csv.gz', gzipSync('id\n4\n5\n6\n7\n'))).status).toBe(
      mode ? 'committed' : 'rejected',
    );
  },
);

test('a compressed file that arrives after its longer self is superseded', async () => {
  const { store, upload } = versionedStore();
  const { lake, column, set } = testLake({ store });
  await set('mode', 'append');
  const short = await upload('t/a.csv.gz', gzipSync(SHORT));
  await lake.files.land([await upload('t/a.csv.gz', gzipSync(LONG))]);
  expect((await lake.files.land([short])).receipts).toMatchObject([{ status: 'superseded' }]);
  expect(await column(IDS)).toEqual([1, 2, 3]);
});

test.for([
  'DROP COLUMN _ingested_at; ALTER TABLE t ADD COLUMN _ingested_at TIMESTAMP',
  'DROP COLUMN _source_file; ALTER TABLE t RENAME COLUMN other TO _source_file',
])('after %s, earlier files are neither replaced nor unloaded', async (change) => {
  const { lake, load, rejection, column, set } = testLake();
  await load('t/a.csv', SHORT);
  await lake.sql(`ALTER TABLE t ADD COLUMN other STRING; ALTER TABLE t ${change}`);
  await set('mode', 'replace');
  expect(await rejection('t/a.csv', LONG)).toMatch(/has grown.*DELETE/);
  await lake.files.unload('t', 'a.csv');
  await expect(lake.files.unload('t', 'a.csv')).rejects.toThrow(/DELETE/);
  await load('t/b.csv', 'id\n8\n');
  await load('t/b.csv', 'id\n8\n9\n');
  expect(await column(IDS)).toEqual([1, 2, 8, 9]);
  await lake.sql('RESTORE TABLE t TO VERSION AS OF 1; ALTER TABLE t DROP COLUMN other');
  expect(await lake.files.unload('t', 'a.csv')).toMatchObject({ rows: 2 });
});

test.for(['version', 'timestamp'])(
  "a load that another engine's RESTORE to a %s undid is removed, and loads again",
  async (by) => {
    const { lake, load, send, store, actions, column } = testLake();
    await load('t/a.csv', SHORT);
    await load('t/b.csv', 'id\n3\n');
    const timestamp = new Date((await store.head(`tables/main/t/_delta_log/${commitName(0)}`))!.modifiedMs)
      .toISOString()
      .replace('T', ' ')
      .slice(0, -1);
    const restore = [
      {
        commitInfo: {
          operation: 'RESTORE',
          operationParameters: by === 'version' ? { version: 0 } : { version: null, timestamp },
        },
      },
      { remove: { path: actions(1).find(({ add }) => add).add.path, dataChange: true } },
    ];
    await store.put(
      `tables/main/t/_delta_log/${commitName(2)}`,
      Buffer.from(restore.map((action) => JSON.stringify(action)).join('\n')),
    );
    expect((await lake.files.loads()).rows.map(({ status }) => status)).toEqual(['committed', 'removed']);
    await send('t/b.csv', 'id\n3\n');
    expect([(await lake.check('t'))[0]?.faults, await column(IDS)]).toEqual([[], [1, 2, 3]]);
  },
);
