// pyiceberg reads the published tables through the REST catalog. The other engines' turn is `npm run test:iceberg`.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { commitActions } from '../support/foreign.ts';
import { servedStory } from './iceberg/story.ts';
import { usePeer } from './peer.ts';

const peer = usePeer();

test('pyiceberg reads the same rows as we do, and is refused what it may not do', async () => {
  const t = await servedStory();
  const { lake, folder, catalog, reads, expectSame, warnings } = t;
  for (const read of reads) await expectSame(peer, 'by_pyiceberg', read);

  // No event tells the lake of another engine's commits to a folder.
  await peer(
    `write_deltalake(path, pa.table({"id": pa.array([3, 4], pa.int32()), "more": [[1], []]}), mode="append", schema_mode="merge")
DeltaTable(path).delete("id = 3")
None`,
    { path: join(folder, 'tables/main/restored') },
  );
  for (const version of [undefined, 4])
    await expectSame(peer, 'by_pyiceberg', { table: 'main.restored', version });

  // Spark writes timestamps as INT96, which pyiceberg reads right only in some centuries.
  await lake.sql(`CREATE TABLE old (seen TIMESTAMPTZ) TBLPROPERTIES ('silt.iceberg' = 'true')`);
  const addInt96 = async (year: number) => {
    const [path, seen] = [`${year}.parquet`, { seen: `${year}-01-02T00:00:00.000Z` }];
    const size = await peer(
      `import os
times = pa.array([datetime(year, 1, 2)], pa.timestamp("us", "UTC"))
pq.write_table(pa.table({"seen": times}), path, use_deprecated_int96_timestamps=True, store_schema=False)
os.path.getsize(path)`,
      { path: join(folder, 'tables/main/old', path), year },
    );
    const stats = JSON.stringify({ numRecords: 1, minValues: seen, maxValues: seen });
    commitActions(t, [{ add: { path, size, stats, partitionValues: {}, dataChange: true } }], 'old');
  };
  await addInt96(2026);
  await expectSame(peer, 'by_pyiceberg', { table: 'main.old' });
  await addInt96(9999);
  await expect(lake.iceberg.load('old')).rejects.toThrow('INT96');

  await lake.sql('ALTER TABLE shop.orders CREATE TAG early AS OF VERSION 1');
  const found = await peer(
    `
    from pyiceberg.catalog.rest import RestCatalog
    silt = RestCatalog("silt", **catalog)
    orders = silt.load_table("shop.orders")
    def failure(work):
        try:
            work()
        except Exception as error:
            return type(error).__name__
    {
        "namespaces": silt.list_namespaces(),
        "tables": silt.list_tables("shop"),
        "exist": [silt.table_exists(name) for name in ["main.few", "main.unpublished", "main.absent"]],
        "tagged": orders.scan().use_ref("early").to_arrow().num_rows,
        "operations": [snapshot.summary.operation.value for snapshot in orders.snapshots()[:10]],
        "files": [len(list(silt.load_table(name).scan(row_filter="money > 0.00").plan_files())) for name in ["main.scalars", "main.parted"]],
        "write": failure(lambda: silt.drop_table("shop.orders")),
        "stranger": failure(lambda: RestCatalog("silt", uri=catalog["uri"], token="wrong")),
    }`,
    { catalog },
  );
  expect(found).toEqual({
    namespaces: [['main'], ['shop']],
    tables: ['cloned', 'mapped', 'orders'].map((name) => ['shop', name]),
    exist: [true, false, false],
    tagged: 9,
    operations: 'append append overwrite append append append append replace overwrite append'.split(' '),
    files: [1, 1],
    write: 'NotImplementedError',
    stranger: 'UnauthorizedError',
  });
  expect(warnings).toEqual([]);
});
