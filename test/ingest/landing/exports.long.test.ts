import { describe, expect, test } from 'vitest';
import { MemoryStore } from '../../support/memory-store.ts';
import { sha256 } from '../../../lib/base/hash.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { sharedLoadPath } from '../../../lib/protocol/actions.ts';
import { gz, item, KEYS, tableExport, trail, trailEvent } from '../../support/aws-logs.ts';
import { hurriedRuntime } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

type Files = Record<string, string | Buffer>;
type TestLake = ReturnType<typeof testLake>;

const IDS = 'SELECT id FROM t ORDER BY id';
const COSTS = 'SELECT "lineItem/UnblendedCost" FROM t ORDER BY 1';

async function oneByOne(t: TestLake, files: Files, isReversed = false) {
  const entries = Object.entries(files);
  for (const [key, content] of isReversed ? entries.toReversed() : entries)
    await t.dropAll({ [key]: content });
}

async function statuses(t: TestLake) {
  return (await t.lake.files.loads()).rows.map(({ status }) => status).toSorted();
}

async function backfill({ lake }: TestLake, source?: string) {
  const { id } = await lake.jobs.backfill('t', source);
  return (await lake.jobs.wait(id)).result;
}

function costPart(cost: number) {
  return gz('identity/LineItemId,lineItem/UsageAccountId,lineItem/UnblendedCost', `a,111122223333,${cost}`);
}

const LAYOUTS = {
  'new versions': (month: number, version: string) => {
    const period = `bill/20260${month}01-20260${month + 1}01`;
    return { data: `${period}/${version}`, manifests: [`${period}/${version}`, period], list: 'reportKeys' };
  },
  overwritten: (month: number) => {
    const period = `bill/20260${month}01-20260${month + 1}01`;
    return { data: period, manifests: [period], list: 'reportKeys' };
  },
  'Data Exports': (month: number, version: string) => {
    const [partition, metadata] = [
      `BILLING_PERIOD=2026-0${month}`,
      `bill/metadata/BILLING_PERIOD=2026-0${month}`,
    ];
    return {
      data: `bill/data/${partition}/${version}`,
      manifests: [`${metadata}/${version}`, metadata],
      list: 'dataFiles',
    };
  },
};

function report(layout: keyof typeof LAYOUTS, month: number, version: string, parts: Buffer[]): Files {
  const { data, manifests, list } = LAYOUTS[layout](month, version);
  const keys = parts.map((_, index) => `${data}/bill-0000${index + 1}.csv.gz`);
  const prefix = list === 'dataFiles' ? 's3://billing/own/' : 'own/';
  const manifest = JSON.stringify({ assemblyId: version, [list]: keys.map((key) => prefix + key) });
  return Object.fromEntries([
    ...keys.map((key, index) => [`t/${key}`, parts[index]]),
    ...manifests.map((folder) => [`t/${folder}/bill-Manifest.json`, manifest]),
  ]);
}

describe.each(Object.keys(LAYOUTS) as (keyof typeof LAYOUTS)[])('a cost report, %s,', (layout) => {
  test('replaces its own month with the parts that its manifest names, in one commit', async () => {
    const t = testLake();
    await oneByOne(t, report(layout, 3, 'v1', [costPart(1), costPart(2)]));
    await oneByOne(t, report(layout, 4, 'v1', [costPart(40)]));
    const [part, ...manifests] = Object.entries(report(layout, 3, 'v2', [costPart(3.5)]));
    expect(await t.drop(...part!)).toMatchObject({ status: 'pending' });
    expect(await t.column(COSTS)).toEqual([1, 2, 40]);
    await oneByOne(t, Object.fromEntries(manifests));
    expect(await t.column(COSTS)).toEqual([3.5, 40]);
    expect(t.logNames()).toHaveLength(3);
    expect(await t.lake.files.sweep()).toMatchObject({ receipts: [], failures: [] });
    expect(await statuses(t)).toEqual(['committed', 'committed', 'superseded', 'superseded']);
    await t.lake.files.unload('t', manifests.at(-1)![0]);
    expect(await t.column(COSTS)).toEqual([40]);
  });

  test('loads only its current version from a local folder', async () => {
    const [t, folder] = [testLake(), temporaryFolder()];
    writeFiles(folder, {
      ...report(layout, 3, 'v1', [costPart(1), costPart(2)]),
      ...report(layout, 3, 'v2', [costPart(3)]),
    });
    expect(await t.lake.files.ingest('t', [`${folder}/t/bill`])).toMatchObject([{ status: 'committed' }]);
    expect(await t.column(COSTS)).toEqual([3]);
  });
});

test('a cost report for Athena is found beside its manifest’s folder', async () => {
  const t = testLake();
  const key = 'bill/bill/year=2026/month=3/bill-00001.snappy.parquet';
  for (const cost of [1, 2]) {
    const chunks = [];
    for await (const chunk of (await t.lake.sqlAs('parquet', `SELECT ${cost} AS cost`)).read())
      chunks.push(chunk);
    await oneByOne(t, {
      [`t/${key}`]: Buffer.concat(chunks),
      't/bill/cost_and_usage_data_status/cost_and_usage_data_status.parquet': 'status',
      't/bill/20260301-20260401/bill-create-table.sql': 'CREATE …',
      't/bill/20260301-20260401/bill-Manifest.json': JSON.stringify({ assemblyId: cost, reportKeys: [key] }),
    });
  }
  expect(await t.data()).toEqual([{ cost: 2, year: 2026, month: 3 }]);
});

test('the columns of a cost report may come and go, and its accounts and tags are text', async () => {
  const t = testLake();
  const part = (tag: string, account: string) =>
    gz(
      `lineItem/UsageAccountId,product/vcpu,resourceTags/user:${tag}`,
      `${account},${tag === 'a' ? 2 : 'NA'},1`,
    );
  await t.dropAll(report('overwritten', 3, 'v1', [part('a', '111122223333')]));
  await t.dropAll(report('overwritten', 4, 'v1', [part('b', '011122223333')]));
  expect(await t.column('SELECT "lineItem/UsageAccountId" FROM t ORDER BY 1')).toEqual([
    '011122223333',
    '111122223333',
  ]);
});

test('a bad part or manifest leaves the month as it was', async () => {
  const t = testLake();
  await t.dropAll(report('new versions', 3, 'v1', [costPart(1)]));
  await t.dropAll(report('new versions', 3, 'v2', [costPart(2), costPart(3).subarray(0, 30)]));
  expect(await statuses(t)).toEqual(['committed', 'rejected', 'rejected']);
  expect(await t.rejection('t/bill/20260301-20260401/bill-Manifest.json', '{"reportKeys": {}}')).toContain(
    'not as AWS writes',
  );
  expect(await t.column(COSTS)).toEqual([1]);
});

describe.each([
  ['a folder', () => testLake()],
  ['a bucket', () => testLake({ store: new MemoryStore(systemRuntime) })],
])('in %s, a DynamoDB export', (_, newLake) => {
  test('replaces the earlier one, under any prefix, and an older one that comes late does not', async () => {
    const t = newLake();
    await oneByOne(t, tableExport(2, [[1, 2], [], [3]]));
    expect(await t.column(IDS)).toEqual([1, 2, 3]);
    await oneByOne(t, tableExport(3, [[2, 4]], { prefix: 't/tuesday' }));
    await oneByOne(t, tableExport(1, [[9]]));
    expect(await t.column(IDS)).toEqual([2, 4]);
    expect(await statuses(t)).toEqual(['committed', ...Array.from({ length: 4 }, () => 'superseded')]);
    expect(await t.lake.files.sweep()).toMatchObject({ receipts: [], failures: [] });
    for await (const batch of t.lake.files.unannounced()) expect(batch).toEqual([]);
  });

  test('waits for its files where the manifest comes first', async () => {
    const t = newLake();
    await oneByOne(t, tableExport(1, [[1]]));
    await oneByOne(t, tableExport(2, [[2], [3]]), true);
    expect(await t.column(IDS)).toEqual([2, 3]);
    expect(await statuses(t)).toEqual(['committed', 'committed', 'superseded']);
  });
});

test('an export leaves the rows of another DynamoDB table, and an empty one empties its own', async () => {
  const t = testLake();
  await t.dropAll({ ...tableExport(1, [[1]]), ...tableExport(2, [[2]], { table: 'Archive' }) });
  expect(await t.column(IDS)).toEqual([1, 2]);
  await t.dropAll(tableExport(3, [[]]));
  expect(await t.column(IDS)).toEqual([2]);
});

test('two exports that are loaded at once leave the rows of the newer', async () => {
  const t = testLake();
  const other = testLake({ folder: t.folder });
  await t.dropAll(tableExport(1, [[1]]));
  await Promise.all([t.dropAll(tableExport(3, [[3]])), other.dropAll(tableExport(2, [[2]]))]);
  expect(await t.column(IDS)).toEqual([3]);
});

test('a backfill and silt drop answer for the files of an export', async () => {
  const [t, folder] = [testLake(), temporaryFolder()];
  writeFiles(folder, {
    ...tableExport(1, [[1], [2]], { prefix: 'old' }),
    ...tableExport(2, [[3]], { prefix: 'new' }),
  });
  expect(await backfill(t, `${folder}/old`)).toMatchObject({ files: 2, committed: 2, pending: 0 });
  let isDone = false;
  const dropping = t.lake.files
    .drop('t', [`${folder}/new`], { waitMs: 20_000 })
    .finally(() => (isDone = true));
  for (;;) {
    await t.lake.files.sweep();
    if (isDone) break;
  }
  expect(await dropping).toMatchObject([{ status: 'committed', rows: 1 }]);
  expect(await t.column(IDS)).toEqual([3]);
});

test('under mode = append each export adds its rows, as in a table that holds items in their wrappers', async () => {
  const t = testLake();
  await t.set('mode', 'append');
  await t.lake.sql('CREATE TABLE wrapped (Item STRUCT<id: STRUCT<N: STRING>>)');
  for (const prefix of ['t', 'wrapped'])
    await t.dropAll({ ...tableExport(1, [[1]], { prefix }), ...tableExport(2, [[2]], { prefix }) });
  expect(await t.column(IDS)).toEqual([1, 2]);
  expect(await t.column('SELECT Item.id.N FROM wrapped ORDER BY 1')).toEqual(['1', '2']);
  expect(new Set(await statuses(t))).toEqual(new Set(['committed']));
});

test('a manifest that has a receipt under its own path, as release 0.1.0 wrote them, keeps it', async () => {
  const t = testLake();
  const files = tableExport(1, [[1]]);
  const manifest = Object.keys(files).find((key) => key.endsWith('summary.json'))!;
  await t.dropAll({ ...files, [manifest]: '{' });
  const keyOf = (path: string) => `tables/main/t/_silt/receipts/${sha256(path)}`;
  const shared = keyOf(sharedLoadPath(manifest)!);
  await t.store.put(keyOf(manifest.slice(1)), (await t.store.get(shared))!.bytes);
  await t.store.delete([shared]);

  expect(await t.lake.files.sweep()).toMatchObject({ receipts: [], failures: [] });
  await t.lake.files.unload('t', manifest);
  expect((await t.lake.files.loads({ file: manifest })).rows).toMatchObject([{ status: 'removed' }]);
});

test('an incremental export adds a row for each change', async () => {
  const t = testLake();
  const change = {
    Metadata: { WriteTimestampMicros: { N: '1777629662000000' } },
    Keys: JSON.parse(item(1)).Item,
  };
  await t.dropAll({
    't/AWSDynamoDB/data/x.json.gz': gz(JSON.stringify(change)),
    't/AWSDynamoDB/01777600001000-a1b2c3d4/manifest-summary.json': '{"exportType":"INCREMENTAL_EXPORT"}',
  });
  expect(await t.data()).toEqual([
    { Metadata: { WriteTimestampMicros: 1_777_629_662_000_000 }, Keys: { id: 1 } },
  ]);
  expect(await statuses(t)).toEqual(['committed']);
});

test('PURGE names the files of a replaced export that hold the value', async () => {
  const t = testLake({ runtime: hurriedRuntime() });
  await t.dropAll(tableExport(1, [[4711], [2]]));
  await t.dropAll(tableExport(2, [[4711], [3]]));
  const answer = JSON.stringify(await t.rows('PURGE FROM t WHERE id = 4711'));
  expect(answer.match(/part\d+/g)).toEqual(['part10', 'part20']);
});

describe('files that hold no rows', () => {
  test("AWS's digests, checksums, test files and stray manifests get no receipt and make no table", async () => {
    const t = testLake();
    const receipts = await t.dropAll({
      [KEYS.cloudtrail('a').replaceAll('CloudTrail', 'CloudTrail-Digest')]: gz('{"logFiles":[]}'),
      't/AWSLogs/012345678901/ELBAccessLogTestFile': 'Enable AccessLog for ELB: app/web\n',
      't/aws-programmatic-access-test-object': 'test',
      't/a.csv.md5': 'q83v',
      't/manifest-files.json': '{"dataFileS3Key":"x"}\n',
      't/bill-Manifest.json': '{"assemblyId":"1","reportKeys":[]}',
    });
    expect([receipts, await statuses(t), await t.rows('SHOW TABLES')]).toEqual([[], [], []]);
    await t.load(KEYS.cloudtrail('a'), trail(trailEvent()));
    await t.load('ships/Cargo-Manifest.json', '{"crates":3}');
  });

  test('ignore keeps paths out of landing, sweeps, backfills, folders and local loads', async () => {
    const [t, folder] = [testLake(), temporaryFolder()];
    await t.set('ignore', '*.{pdf,log}, t*, old/*.csv');
    const files = {
      't/a.csv': 'id\n1\n',
      't/x/b.PDF': 'no line end',
      't/tmp/c.csv': 'id\n2\n',
      't/x/old/d.csv': 'id\n3\n',
    };
    expect(await t.dropAll(files)).toMatchObject([{ file: 't/a.csv', status: 'committed' }]);
    for await (const batch of t.lake.files.unannounced()) expect(batch).toEqual([]);
    expect(await backfill(t)).toMatchObject({ files: 1, rejected: 0 });
    expect(await t.lake.files.ingest('t', writeFiles(folder, { 'e.log': 'id\n4\n' }))).toEqual([]);
    await t.set('marker', '_SUCCESS');
    await t.dropAll({ 't/day/a.csv': 'id\n5\n', 't/day/notes.pdf': '%PDF', 't/day/_SUCCESS': '' });
    expect(await t.column(IDS)).toEqual([1, 5]);
    expect(await statuses(t)).toEqual(['committed', 'committed']);
    for (const bad of ['/a', 'a{b', '*a*a*a*a*a*a*', ' , '])
      await expect(t.set('ignore', bad)).rejects.toThrow('ignore');
  });

  test('a retry dismisses the rejection of a file that has since been ignored', async () => {
    const t = testLake();
    await t.rejection('t/a.csv', '');
    await t.set('ignore', 'a.csv');
    expect(await t.lake.files.retry('t')).toMatchObject([{ status: 'removed' }]);
    expect(await statuses(t)).toEqual(['removed']);
  });
});
