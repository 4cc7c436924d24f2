import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';
import { usePeer } from './peer.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();
const file = (id: number) => `id,name\n${id},x\n`;

function restorable() {
  const table = sharedTable(peer);
  const { path } = table;
  return {
    ...table,
    restore: (version: number) => peer('DeltaTable(path).restore(version) and None', { path, version }),
    /** The rows as delta-rs reads them, and the receipts as a new process does. */
    state: async () => [
      (await table.agreed()).map(({ id }) => Number(id)),
      (await testLake({ folder: table.folder }).lake.files.loads()).rows.map(({ status }) => status),
    ],
  };
}

describe("after delta-rs's RESTORE", () => {
  test.for(['version', 'time'])(
    'to a %s, a file that it undid is removed, and an upload loads it',
    async (by) => {
      const t = restorable();
      await t.load('t/a.csv', file(1));
      await setTimeout(20);
      const timeMs = Date.now();
      await setTimeout(20);
      await t.load('t/b.csv', file(2));
      if (by === 'version') await t.restore(0);
      else
        await peer(
          `
        import datetime as dt
        DeltaTable(path).restore(dt.datetime.fromtimestamp(timeMs / 1000, dt.timezone.utc)) and None`,
          { path: t.path, timeMs },
        );
      await t.lake.files.sweep();
      expect(await t.state()).toEqual([[1], ['committed', 'removed']]);
      expect([(await t.send('t/a.csv', file(1))).status, (await t.send('t/b.csv', file(2))).status]).toEqual([
        'duplicate',
        'committed',
      ]);
      expect(await t.state()).toEqual([
        [1, 2],
        ['committed', 'removed', 'committed'],
      ]);
    },
  );

  test('a load that was replaced or unloaded is in again, and either engine can undo the RESTORE', async () => {
    const t = restorable();
    await t.set('mode', 'replace');
    await t.dropAll({ 't/a.csv': file(1), 't/b.csv': file(2) });
    await t.load('t/a.csv', file(3));
    await t.lake.files.unload('t', 'b.csv');
    const restored = [
      [1, 2],
      ['committed', 'committed', 'removed'],
    ];
    const undone = [[3], ['superseded', 'removed', 'committed']];
    await t.restore(2);
    expect(await t.state()).toEqual(restored);
    await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 4');
    expect(await t.state()).toEqual(undone);
    await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 2');
    await t.restore(6);
    expect(await t.state()).toEqual(undone);
    await t.restore(5);
    expect(await t.state()).toEqual(restored);
    await t.send('t/b.csv', file(2));
    await t.send('t/a.csv', file(3));
    expect((await t.state())[0]).toEqual([2, 3]);
  });

  test('the file stays removed once the log has been cleaned', async () => {
    const t = restorable();
    await t.load('t/a.csv', file(1));
    await t.load('t/b.csv', file(2));
    await t.restore(0);
    await t.lake.sql(`ALTER TABLE t SET TBLPROPERTIES ('delta.logRetentionDuration' = 'interval 0 hours',
      'delta.deletedFileRetentionDuration' = 'interval 0 hours')`);
    await t.checkpoint();
    await t.lake.sql('VACUUM t');
    expect(parseInt(t.logNames()[0]!)).toBeGreaterThan(2);
    expect(await t.state()).toEqual([[1], ['committed', 'removed']]);
  });
});
