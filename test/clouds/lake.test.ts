// The main job, in a lake on each emulator.
import { parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { describe, expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { csvOf, workspace } from '../e2e/workspace.ts';
import { usePeer } from '../interop/peer.ts';
import { outputOf, queryOver } from '../support/cli.ts';
import { temporaryFolder } from '../support/lake.ts';
import { AZURE, CLOUDS, lakeAt, storeAt } from './clouds.ts';

const deltaRs = usePeer();

describe.each(CLOUDS)('$name', (cloud) => {
  test('the command loads, travels and changes rows, and delta-rs reads the same', async () => {
    const url = `${await cloud.newBucket()}/my lake`;
    const { rows, write } = workspace({ SILT_LAKE: url });
    const files = write({ 'a.csv': csvOf(0, 100), 'b.csv': csvOf(100, 50) });
    expect(await rows('ingest', 'orders', ...files)).toMatchObject([
      { status: 'committed' },
      { status: 'committed' },
    ]);
    const counts = await rows(
      'sql',
      `DELETE FROM orders WHERE id < 10; UPDATE orders SET name = 'changed' WHERE id = 120;
       SELECT count(*) AS now, count_if(name = 'changed') AS changed, (SELECT count(*) FROM orders VERSION AS OF 0) AS first FROM orders`,
    );
    expect(counts).toEqual([{ now: 140, changed: 1, first: 150 }]);
    const theirs = await deltaRs(
      `
      def count(version):
          table = DeltaTable(path, version=version, storage_options=options)
          return pa.table(QueryBuilder().register("t", table).execute("SELECT id FROM t WHERE name <> 'changed'").read_all()).num_rows
      [count(0), count(None)]`,
      { path: `${url}/tables/main/orders`, options: cloud.deltaRs },
    );
    expect(theirs).toEqual([150, 139]);
  });

  test('racing writers each commit once; optimize and vacuum keep the rows', async () => {
    const url = await cloud.newBucket();
    const writers = await Promise.all([url, cloud.spelled(url), url].map(lakeAt));
    const { lake, column, warnings } = writers[0]!;
    await lake.sql(
      `CREATE TABLE t (id INT, n INT) TBLPROPERTIES ('silt.maintain' = 'false', 'delta.checkpointInterval' = '5', 'delta.deletedFileRetentionDuration' = 'interval 0 hours'); INSERT INTO t VALUES (-1, 0)`,
    );
    await Promise.all(
      writers.map(async (writer, at) => {
        for (let turn = 0; turn < 2; turn++)
          await writer.lake.sql(
            `INSERT INTO t VALUES (${at * 2 + turn}, 0); UPDATE t SET n = n + 1 WHERE id = -1`,
          );
      }),
    );
    const summary = 'SELECT [count(*), count(DISTINCT id), sum(n)]::INT[] FROM t';
    expect(await column(summary)).toEqual([[7, 7, 6]]);

    await lake.sql('OPTIMIZE t; VACUUM t');
    const stored = await toArray((await storeAt(`${url}/tables/main/t`)).list(''));
    expect(stored.filter(({ key }) => key.includes('checkpoint.parquet'))).not.toEqual([]);
    const fresh = await lakeAt(url);
    expect(await fresh.column(summary)).toEqual([[7, 7, 6]]);
    await expect(fresh.lake.sql('SELECT * FROM t VERSION AS OF 3')).rejects.toThrow(/vacuum/i);
    const named = await deltaRs('len(DeltaTable(path, storage_options=options).file_uris())', {
      path: `${url}/tables/main/t`,
      options: cloud.deltaRs,
    });
    expect(named).toBe(1);
    expect(await lake.check('t')).toMatchObject([{ faults: [] }]);
    expect(warnings).toEqual([]);
  });

  test('a lake in a folder registers a table there, and a clone beside it borrows its files', async () => {
    const url = await cloud.newBucket();
    const [remote, local] = [await lakeAt(url), await lakeAt(temporaryFolder())];
    await remote.lake.sql(
      `CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, 'a b/%20+' AS p; CREATE TABLE c SHALLOW CLONE t`,
    );
    expect(await remote.column('SELECT p FROM c')).toEqual(['a b/%20+']);
    await local.lake.sql(`CREATE TABLE far LOCATION '${url}/tables/main/t'; INSERT INTO far VALUES (2, 'x')`);
    expect((await local.lake.sql('DESCRIBE DETAIL far')).rows).toMatchObject([
      { location: cloud.spelled(`${url}/tables/main/t`) },
    ]);
    expect(await remote.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2]);
  });

  test('silt start loads what lay in landing and what comes, takes uploads and serves a dataset', async () => {
    const url = await cloud.newBucket();
    const landing = await storeAt(`${url}/landing`);
    await landing.put('orders/old.csv', Buffer.from(csvOf(0, 2)));
    const { start, list } = workspace({ SILT_LAKE: url });
    const server = await start();
    const count = () => queryOver(server.url, 'SELECT count(*) AS n FROM orders').then((rows) => rows?.[0].n);
    // Sooner than the sweep would find them.
    const soon = { timeout: 20_000, interval: 200 };
    await expect.poll(count, soon).toBe(2);

    await landing.put('orders/new.csv', Buffer.from(csvOf(2, 3)));
    const asked = await fetch(`${server.url}/v1/tables/orders/uploads`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ name: 'sent.csv' }),
    });
    const target = ((await asked.json()) as { url: string }).url;
    const send = async (body: string) => (await fetch(target, { method: 'PUT', body })).ok;
    expect([await send(csvOf(5, 4)), await send(csvOf(5, 4))]).toEqual([true, true]);
    await expect.poll(count, soon).toBe(9);
    expect(await send(csvOf(50, 4))).toBe(true);
    const rejections = async () =>
      (await fetch(`${server.url}/v1/tables/orders/loads?status=rejected`)).text();
    await expect.poll(rejections, soon).toContain('changed_file');

    const { files } = (await (await fetch(`${server.url}/v1/tables/orders/dataset?shards=2`)).json()) as {
      files: { url: string }[];
    };
    const ids = await Promise.all(
      files.map(async (file) =>
        parquetReadObjects({ file: await (await fetch(file.url)).arrayBuffer(), compressors }),
      ),
    );
    expect(
      ids
        .flat()
        .map(({ id }) => Number(id))
        .toSorted((a, b) => a - b),
    ).toEqual([...Array(9).keys()]);

    server.child.kill('SIGINT');
    await outputOf(server);
    expect(server.output.stderr).toContain(cloud.spelled(`${url}/landing/`));
    expect(list('.')).toEqual(['scratch']);
  });
});

test.each(['abfs://$1.dfs.', 'wasbs://$1.blob.'])(
  "a clone that spells Azure's URLs %s is read, and vacuum keeps what it borrows",
  async (spelling) => {
    const url = await AZURE.newBucket();
    const [store, maker] = [await storeAt(url), await lakeAt(url)];
    await maker.lake.sql(
      `CREATE TABLE t TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 0 hours') AS SELECT 1 AS id;
       CREATE TABLE c SHALLOW CLONE t`,
    );
    const key = `tables/main/c/_delta_log/${'0'.repeat(20)}`;
    const ours = (await store.get(`${key}.json`))!.bytes.toString();
    const theirs = ours.replace(/abfss:\/\/([^/.]+)\.dfs\./g, spelling);
    expect(theirs).not.toBe(ours);
    await store.put(`${key}.json`, Buffer.from(theirs));
    await (await lakeAt(url)).lake.sql('INSERT OVERWRITE t VALUES (2); VACUUM t');
    expect(await (await lakeAt(url)).column('SELECT id FROM c')).toEqual([1]);
  },
);
