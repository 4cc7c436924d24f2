import { describe, expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';
import { usePeer } from './peer.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();
const values = (rows: any[]) => rows.map(({ v }) => v);

describe('delta-rs', () => {
  test('reads every version on both sides of a checkpoint, and the last without the older entries', async () => {
    const table = sharedTable(peer);
    const writer = testLake({ folder: table.folder });
    for (let id = 0; id < 13; id++) await writer.load(`t/${id}.csv`, `id,v\n${id},row ${id}\n`);
    await writer.lake.close();
    for (let version = 0; version < 13; version++)
      expect(await table.agreed(version)).toHaveLength(version + 1);
    table.trimLog();
    expect(table.logNames()[0]).toBe('00000000000000000010.checkpoint.parquet');
    expect(await table.agreed()).toHaveLength(13);
  });

  test.each(['', 'PARTITIONED BY (v)'])(
    'sees an overwrite replace all rows of a table %s',
    async (clause) => {
      const table = sharedTable(peer);
      await table.lake.sql(
        `CREATE TABLE t (id INT, v STRING) ${clause}; INSERT INTO t VALUES (1, 'a %20+/b')`,
      );
      await table.lake.table('t').overwrite([{ id: 2, v: 'new' }]);
      expect(values(await table.agreed())).toEqual(['new']);
      expect(values(await table.agreed(1))).toEqual(['a %20+/b']);
      await table.checkpoint();
      table.trimLog();
      expect(values(await table.agreed())).toEqual(['new']);
    },
  );

  test.each([
    ['long to double', '1', '1.5', ['1.0', '1.5']],
    ['long to decimal', '1', '99999999999999999999', ['1', '99999999999999999999']],
    [
      'date to timestamp',
      '"2026-12-01"',
      '"2026-12-02T10:00:00Z"',
      ['2026-12-01T00:00:00Z', '2026-12-02T10:00:00Z'],
    ],
    ['all-null to long', 'null', '7', [null, '7']],
    [
      'a struct by a field',
      '{"a": 1}',
      '{"a": 2, "b": true}',
      [
        { a: '1', b: null },
        { a: '2', b: true },
      ],
    ],
  ])('reads both versions after widening %s', async (_, first, second, expected) => {
    const table = sharedTable(peer);
    await table.load('t/a.jsonl', `{"id": 1, "v": ${first}}`);
    await table.load('t/b.jsonl', `{"id": 2, "v": ${second}}`);
    expect(values(await table.agreed())).toEqual(expected);
    expect(await table.agreed(0)).toHaveLength(1);
  });

  test('reads a new column as null in older files', async () => {
    const table = sharedTable(peer);
    await table.load('t/a.csv', 'id\n1\n');
    await table.load('t/b.csv', 'id,v\n2,x\n');
    expect(values(await table.agreed())).toEqual([null, 'x']);
  });

  test('sees a dropped table as empty, and its rows again after UNDROP', async () => {
    const table = sharedTable(peer);
    await table.load('t/a.csv', 'id,v\n1,x\n');
    await table.lake.sql('DROP TABLE t');
    expect([await table.byDataFusion(), await table.byPyarrow()]).toEqual([[], []]);
    await table.lake.sql('UNDROP TABLE t');
    expect(values(await table.agreed())).toEqual(['x']);
    await table.checkpoint();
    table.trimLog();
    expect(values(await table.agreed())).toEqual(['x']);
  });

  test('sees only the new columns and rows of a table made again after DROP', async () => {
    const table = sharedTable(peer);
    await table.load('t/a.csv', 'id,v\n1,x\n');
    await table.lake.sql(`DROP TABLE t; CREATE TABLE t (id INT, v DATE, p INT) PARTITIONED BY (p);
      INSERT INTO t VALUES (2, DATE '2026-12-01', 3)`);
    const expected = [{ id: '2', v: '2026-12-01', p: '3' }];
    expect(await table.agreed()).toEqual(expected);
    await table.checkpoint();
    table.trimLog();
    expect(await table.agreed()).toEqual(expected);
  });

  test('lists the history that we do', async () => {
    const { lake, load, path } = sharedTable(peer);
    await load('t/a.csv', 'id\n1\n');
    await lake.sql('INSERT INTO t (id) VALUES (2)');
    const ours = (await lake.table('t').history()).rows.map(({ operation }) => operation);
    expect(ours).toHaveLength(2);
    expect(await peer('[entry["operation"] for entry in DeltaTable(path).history()]', { path })).toEqual(
      ours,
    );
  });
});
