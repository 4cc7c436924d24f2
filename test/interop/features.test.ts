// The features that delta-rs can write. Those that it only reads are in spark/, since Spark must write them.
import { expect, test } from 'vitest';
import { usePeer } from './peer.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();

interface Feature {
  /** Python that makes the table at `path`, and adds `data` to it. */
  write: string;
  /** Columns of an INSERT, with values that both engines must refuse. */
  refused?: Record<string, number>;
}

const ID_AND_N = 'Field("id", "long"), Field("n", "long")';
const APPEND = 'write_deltalake(path, data, mode="append")';
const created = (fields: string) => `DeltaTable.create(path, Schema([${fields}])); ${APPEND}`;
const configured = (name: string, value: string) =>
  `write_deltalake(path, data, configuration={"delta.${name}": "${value}"})`;
const withFeature = (name: string) =>
  `${APPEND}; DeltaTable(path).alter.add_feature(TableFeatures.${name}, allow_protocol_versions_increase=True)`;

const FEATURES: Record<string, Feature> = {
  appendOnly: { write: configured('appendOnly', 'true') },
  'an invariant': {
    write: created(
      `Field("id", "long"), Field("n", "long", metadata={"delta.invariants": '{"expression": {"expression": "n > 0"}}'})`,
    ),
    refused: { id: 9, n: 0 },
  },
  'a CHECK constraint': {
    write: `${APPEND}; DeltaTable(path).alter.add_constraint({"positive": "n > 0 AND id IS NOT NULL"})`,
    refused: { id: 9, n: 0 },
  },
  'a generated column': {
    write: created(`${ID_AND_N}, Field("twice", "long", metadata={"delta.generationExpression": "n * 2"})`),
    refused: { id: 9, n: 1, twice: 3 },
  },
  'column mapping': { write: configured('columnMapping.mode', 'name') },
  'deletion vectors': { write: configured('enableDeletionVectors', 'true') },
  'v2 checkpoints': { write: withFeature('V2Checkpoint') },
  'statistics as structs': { write: configured('checkpoint.writeStatsAsStruct', 'true') },
};

test.each(Object.entries(FEATURES))(
  'delta-rs and we take turns to write, and agree on a table with %s',
  async (_, { write, refused }) => {
    const table = sharedTable(peer);
    const python = (code: string, columns: object) =>
      peer(`from deltalake import Field, Schema, TableFeatures\ndata = pa.table(columns)\n${code}`, {
        path: table.path,
        columns,
      });
    await python(`${write}; DeltaTable(path).create_checkpoint()`, { id: [1, 2], n: [10, 20] });
    table.trimLog();
    expect(await table.ours()).toEqual(await table.byDataFusion());

    await table.lake.sql('INSERT INTO t (id, n) VALUES (3, 10)');
    await table.lake.table('t').append([{ id: 4, n: 20 }]);
    await table.checkpoint();
    table.trimLog();
    await python(APPEND, { id: [5], n: [50] });
    if (refused) {
      await expect(table.lake.table('t').append([refused])).rejects.toMatchObject({
        code: 'constraint_violated',
      });
      const columns = Object.fromEntries(Object.entries(refused).map(([name, value]) => [name, [value]]));
      await expect(python(APPEND, columns)).rejects.toThrow(/failed validation/);
    }

    const rows = await table.byDataFusion();
    expect(await table.ours()).toEqual(rows);
    expect(rows.slice(2)).toMatchObject([{ ...rows[0], id: '3' }, { ...rows[1], id: '4' }, { id: '5' }]);
    for (const read of [table.ours, table.byDataFusion])
      expect(await read('WHERE n = 20')).toEqual([rows[1], rows[3]]);
  },
);

test('a log that delta-rs compacted is read at every version, and appended to', async () => {
  const table = sharedTable(peer);
  await peer(
    `
    for id in range(4):
        write_deltalake(path, pa.table({"id": [id]}), mode="append")
    DeltaTable(path).delete("id = 1")
    DeltaTable(path).compact_logs(1, 4)`,
    { path: table.path },
  );
  expect(table.logNames()).toContainEqual(expect.stringMatching(/\.compacted\.json$/));
  await table.lake.sql('INSERT INTO t VALUES (4)');
  const versions = [];
  for (let version = 0; version <= 5; version++)
    versions.push((await table.agreed(version)).map(({ id }) => id).join(''));
  expect(versions).toEqual(['0', '01', '012', '0123', '023', '0234']);
});

test('delta-rs reads the change feed that we do, of its writes and ours', async () => {
  const { lake, path, exactRows } = sharedTable(peer);
  await peer(
    `
    data = pa.table({"id": [1, 2], "v": ["a", "b"], "p": ["x y", "x y"]})
    write_deltalake(path, data, partition_by=["p"], configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(path).update(new_values={"v": "changed"}, predicate="id = 1")
    DeltaTable(path).delete("id = 2")`,
    { path },
  );
  await lake.sql(`INSERT INTO t VALUES (3, 'c', 'z'); INSERT OVERWRITE t VALUES (4, 'd', 'z')`);
  const theirs = await peer(
    `
    changes = pa.table(DeltaTable(path).load_cdf(starting_version=0).read_all()).drop_columns("_commit_timestamp")
    sorted(rows(changes), key=lambda row: (row["_commit_version"], row["id"], row["_change_type"]))`,
    { path },
  );
  expect(theirs).toHaveLength(9);
  expect(
    await exactRows(`SELECT * EXCLUDE (_commit_timestamp) FROM table_changes('t', 0)
      ORDER BY _commit_version, id, _change_type`),
  ).toEqual(theirs);
});
