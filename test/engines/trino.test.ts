// Trino reads tables with each feature that Siltlake writes. docs/athena.md lists the outcome.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  CreateDatabaseCommand,
  CreatePartitionCommand,
  CreateTableCommand,
  GlueClient,
} from '@aws-sdk/client-glue';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { GlueCatalog } from '../../lib/aws/glue-catalog.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { clientConfig, type Emulator, startEmulator } from '../../localstack/emulator.ts';
import { SAMPLES, valuesOf } from '../interop/samples.ts';
import { upgrade } from '../support/foreign.ts';
import { testLake } from '../support/lake.ts';
import { startTrino } from '../support/trino.ts';

let emulator: Emulator;
let glue: GlueClient;
let trino: Awaited<ReturnType<typeof startTrino>>;
let lakes = 0;

// As Athena does, Trino finds the tables by the entries that a lake makes in Glue.
beforeAll(async () => {
  emulator = await startEmulator({ enforcesIam: false });
  const { region, credentials } = clientConfig(emulator.url);
  glue = new GlueClient(clientConfig(emulator.url));
  // Glue fills this number in, which Trino relies on. The emulator does not.
  glue.middlewareStack.add(
    (next) => (call: any) => {
      const described = (call.input.TableInput ?? call.input.PartitionInput)?.StorageDescriptor;
      if (described) described.NumberOfBuckets ??= 0;
      return next(call);
    },
    { step: 'initialize' },
  );
  const metastore = {
    'hive.metastore': 'glue',
    'hive.metastore.glue.endpoint-url': emulator.url,
    // The emulator gives every partition for each segment.
    'hive.metastore.glue.partitions-segments': '1',
    'hive.metastore.glue.region': region,
    'hive.metastore.glue.aws-access-key': credentials.accessKeyId,
    'hive.metastore.glue.aws-secret-key': credentials.secretAccessKey,
  };
  trino = await startTrino({
    delta: { 'connector.name': 'delta_lake', ...metastore },
    hive: { 'connector.name': 'hive', 'hive.table-statistics-enabled': 'false', ...metastore },
  });
});
afterAll(() => Promise.all([trino?.stop(), emulator?.stop()]));

async function registered(lake: Lake) {
  const prefix = `lake${++lakes}__`;
  await lake.afterCommit({ schema: 'main', table: 't' }, (await lake.table('t').describe()).version);
  expect(await lake.outside.register(new GlueCatalog(glue, 'Silt', prefix, '/'), ['main.t'])).toEqual([]);
  return `delta.${prefix}main.t`;
}

const lines = (rows: object[]) => rows.map((row) => Object.values(row).map(String).join(' '));

const ROWS = `SELECT range::INT AS id, 'v' || range AS v FROM range(6)`;
const CHANGES = `DELETE FROM t WHERE id = 1; UPDATE t SET v = 'new' WHERE id = 2; INSERT INTO t (id, v) VALUES (9, NULL)`;
const CHECKPOINT = `ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '1')`;
const withProperties = (properties: string, columns = '') =>
  `CREATE TABLE t (id INT, v STRING${columns}) TBLPROPERTIES (${properties}); INSERT INTO t (id, v) ${ROWS}`;
const withColumn = (column: string) => withProperties(`'a' = 'b'`, `, ${column}`);

const SCRIPTS: Record<string, string> = {
  'no feature': `CREATE TABLE t AS ${ROWS}; ${CHANGES}`,
  partitions: `CREATE TABLE t PARTITIONED BY (v) AS ${ROWS}; ${CHANGES}`,
  'a checkpoint, compaction and a restore': `CREATE TABLE t AS ${ROWS}; ${CHANGES}; OPTIMIZE t; RESTORE t TO VERSION AS OF 2; ${CHECKPOINT}`,
  appendOnly: withProperties(`'delta.appendOnly' = 'true'`),
  checkConstraints: `CREATE TABLE t AS ${ROWS}; ALTER TABLE t ADD CONSTRAINT small CHECK (id < 10); ${CHANGES}`,
  generatedColumns: `${withColumn('twice INT GENERATED ALWAYS AS (id * 2)')}; ${CHANGES}`,
  allowColumnDefaults: `${withColumn('n INT DEFAULT 7')}; ${CHANGES}`,
  identityColumns: `${withColumn('n BIGINT GENERATED ALWAYS AS IDENTITY')}; ${CHANGES}`,
  typeWidening: `${withProperties(`'delta.enableTypeWidening' = 'true'`)}; ALTER TABLE t ALTER COLUMN id TYPE BIGINT`,
  variantType: withColumn('x VARIANT'),
  changeDataFeed: `${withProperties(`'delta.enableChangeDataFeed' = 'true'`)}; ${CHANGES}`,
  columnMapping: `${withProperties(`'delta.columnMapping.mode' = 'name'`, ', a INT, gone INT')}; UPDATE t SET a = id;
    ALTER TABLE t RENAME COLUMN a TO b; ALTER TABLE t DROP COLUMN gone; ${CHANGES}; ${CHECKPOINT}`,
  'column mapping that came later': `CREATE TABLE t AS SELECT *, id AS a FROM (${ROWS});
    ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name'); ALTER TABLE t RENAME COLUMN a TO b; ${CHANGES}`,
  deletionVectors: `${withProperties(`'delta.enableDeletionVectors' = 'true'`)}; ${CHANGES}`,
  'deletion vectors in a checkpoint': `${withProperties(`'delta.enableDeletionVectors' = 'true'`)}; ${CHANGES}; DELETE FROM t WHERE id = 3; ${CHECKPOINT}`,
  clustering: `CREATE TABLE t CLUSTER BY (id) AS ${ROWS}; ${CHANGES}; OPTIMIZE t; ${CHECKPOINT}`,
  'a tag and a vacuum': `CREATE TABLE t AS ${ROWS}; ${CHANGES}; ALTER TABLE t CREATE TAG kept; VACUUM t; ${CHECKPOINT}`,
  'a deep clone': `CREATE TABLE s AS ${ROWS}; CREATE TABLE t DEEP CLONE s; ${CHANGES}`,
  'a shallow clone': `CREATE TABLE s AS ${ROWS}; CREATE TABLE t SHALLOW CLONE s`,
  'a rename': `CREATE TABLE s AS ${ROWS}; ALTER TABLE s RENAME TO t; ${CHANGES}`,
  'a transaction': `CREATE TABLE t AS ${ROWS}; BEGIN; ${CHANGES}; COMMIT`,
  'a purge': `CREATE TABLE t AS ${ROWS}; ${CHANGES}; PURGE FROM t WHERE id = 4`,
  'a streaming table': `CREATE TABLE s AS ${ROWS}; CREATE STREAMING TABLE t AS SELECT *, random() < 2 AS ok FROM STREAM(s)`,
  'a materialized view': `CREATE TABLE s AS ${ROWS}; CREATE MATERIALIZED VIEW t AS SELECT id, max(v) AS v FROM s GROUP BY id`,
};

/** Siltlake writes to a table with these features, which only another engine can turn on. */
const FOREIGN: Record<string, Parameters<typeof upgrade>[1]> = {
  rowTracking: {
    writers: ['rowTracking', 'domainMetadata'],
    configuration: { 'delta.enableRowTracking': 'true' },
  },
  inCommitTimestamp: {
    writers: ['inCommitTimestamp'],
    configuration: { 'delta.enableInCommitTimestamps': 'true' },
  },
  v2Checkpoint: { readers: ['v2Checkpoint'], configuration: { 'delta.checkpointPolicy': 'v2' } },
  vacuumProtocolCheck: { readers: ['vacuumProtocolCheck'] },
};
const AFTER_UPGRADE = `INSERT INTO t ${ROWS}; ${CHANGES}; OPTIMIZE t; ${CHECKPOINT}`;

const REFUSED = ['a shallow clone', 'typeWidening', 'variantType', 'v2Checkpoint', 'vacuumProtocolCheck'];

async function lakeWith(feature: string) {
  const t = testLake();
  if (FOREIGN[feature]) {
    await t.lake.sql('CREATE TABLE t (id INT, v STRING)');
    upgrade(t, FOREIGN[feature]);
  }
  await t.lake.sql(SCRIPTS[feature] ?? AFTER_UPGRADE);
  await t.lake.pipelines.settled();
  return { ...t, name: await registered(t.lake) };
}

describe("Trino's Delta connector", () => {
  const features = Object.keys({ ...SCRIPTS, ...FOREIGN });
  test.each(features.filter((feature) => !REFUSED.includes(feature)))('reads %s', async (feature) => {
    const { name, rows } = await lakeWith(feature);
    for (const where of ['true', 'id = 2', 'v IS NULL']) {
      const query = (table: string) => `SELECT * FROM ${table} WHERE ${where} ORDER BY id`;
      expect(lines(await trino.sql(query(name)))).toEqual(lines(await rows(query('t'))));
    }
    expect(await trino.sql(`SELECT count(*) > 4 FROM ${name}`)).toEqual([[true]]);
  });

  test.each(REFUSED)('refuses %s, and gives no wrong rows', async (feature) => {
    const { name } = await lakeWith(feature);
    await expect(trino.sql(`SELECT * FROM ${name}`)).rejects.toThrow(
      /Table .* does not exist|newPathElement starts with a slash/,
    );
  });

  const IN_TRINO: Record<string, string> = {
    FLOAT: 'REAL',
    STRING: 'VARCHAR',
    BINARY: 'VARBINARY',
    TIMESTAMP: 'TIMESTAMP(3) WITH TIME ZONE',
    TIMESTAMP_NTZ: 'TIMESTAMP(6)',
  };
  const VALUES = { ...SAMPLES, 'DECIMAL(38,2)': ['-12345678901234567890.11', '12345678901234567890.11'] };
  const layouts = Object.keys(VALUES).flatMap((type) =>
    ['BINARY', 'TIMESTAMP'].includes(type)
      ? [[type, '']]
      : [
          [type, ''],
          [type, 'PARTITIONED BY (x)'],
        ],
  );
  test.each(layouts)('finds each edge value of %s %s, past the statistics', async (type, layout) => {
    const { lake } = testLake();
    const texts: string[] = VALUES[type as keyof typeof VALUES];
    await lake.sql(
      `CREATE TABLE t (id INT, x ${type}) ${layout}; INSERT INTO t ${valuesOf(type!, texts)}; ${CHECKPOINT}`,
    );
    const name = await registered(lake);
    const conditions = [...texts.map((text) => `= CAST('${text}' AS ${IN_TRINO[type!] ?? type})`), 'IS NULL'];
    const found = await trino.sql(
      `${conditions.map((condition, id) => `SELECT ${id}, id FROM ${name} WHERE x ${condition}`).join(' UNION ALL ')} ORDER BY 1`,
    );
    expect(lines(found)).toEqual(conditions.map((_, id) => `${id} ${id}`));
  });

  test('refuses a partition of timestamps in the form that the protocol advises', async () => {
    const { lake } = testLake();
    await lake.sql('CREATE TABLE t PARTITIONED BY (x) AS SELECT 1 AS id, now() AS x');
    await expect(trino.sql(`SELECT * FROM ${await registered(lake)}`)).rejects.toThrow(
      /Unable to parse value/,
    );
  });

  test.each(['none', 'name'])('reads nested columns with the column mapping %s', async (mode) => {
    const { lake } = testLake();
    await lake.sql(`CREATE TABLE t TBLPROPERTIES ('delta.columnMapping.mode' = '${mode}') AS
      SELECT {a: 1, b: ['x', NULL]} AS s, [{c: 2}] AS l, MAP {'k': [3]} AS m`);
    expect(await trino.sql(`SELECT s.a, s.b, l[1].c, m['k'] FROM ${await registered(lake)}`)).toEqual([
      ['1', ['x', null], '2', ['3']],
    ]);
  });

  test("reads the kernel's files, and skips by their statistics rightly", async () => {
    const { lake, drop, rows } = testLake();
    const row = (id: number) =>
      [
        id * 1000 - 7,
        id % 9 ? `"é, ${id}"` : '',
        id % 3 === 0,
        `${id}.25`,
        `2026-12-${10 + (id % 20)}`,
        `2026-12-01 10:00:${10 + (id % 50)}.5`,
      ].join(',');
    await drop(
      't/a.csv',
      `id,note,ok,amount,day,seen\n${Array.from({ length: 200_000 }, (_, id) => `${row(id)}\n`).join('')}`,
    );
    const name = await registered(lake);
    for (const where of [
      'true',
      'id = 150000993',
      "note = 'é, 7'",
      'note IS NULL',
      "day = DATE '2026-12-29' AND ok",
    ]) {
      const query = (table: string) =>
        `SELECT count(*), sum(id), max(note), CAST(sum(amount) * 4 AS BIGINT), count(DISTINCT day), count(DISTINCT seen) FROM ${table} WHERE ${where}`;
      expect(lines(await trino.sql(query(name)))).toEqual(lines(await rows(query('t'))));
    }
  });
});

describe("Trino's Hive connector", () => {
  test.each([false, true])('follows the symlink manifests, with partitions: %s', async (isPartitioned) => {
    const { lake, folder, rows } = testLake();
    await lake.sql(`CREATE TABLE t ${isPartitioned ? 'PARTITIONED BY (v)' : ''} AS ${ROWS}; ${CHANGES};
      INSERT INTO t VALUES (10, 'a b/c:é'); GENERATE symlink_format_manifest FOR TABLE t`);
    const root = join(folder, 'tables/main/t/_symlink_format_manifest');
    const [id, v] = [
      { Name: 'id', Type: 'int' },
      { Name: 'v', Type: 'string' },
    ];
    const DatabaseName = `lake${++lakes}`;
    const storage = (path: string) => ({
      Location: `file://${path}`,
      Columns: isPartitioned ? [id] : [id, v],
      InputFormat: 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat',
      OutputFormat: 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat',
      SerdeInfo: { SerializationLibrary: 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe' },
    });
    const TableInput = {
      Name: 't',
      TableType: 'EXTERNAL_TABLE',
      StorageDescriptor: storage(root),
      PartitionKeys: isPartitioned ? [v] : [],
    };
    await glue.send(new CreateDatabaseCommand({ DatabaseInput: { Name: DatabaseName } }));
    await glue.send(new CreateTableCommand({ DatabaseName, TableInput }));
    // This is what MSCK REPAIR TABLE does in Athena.
    for (const name of isPartitioned ? readdirSync(root) : []) {
      const PartitionInput = {
        Values: [decodeURIComponent(name.slice('v='.length))],
        StorageDescriptor: storage(join(root, name)),
      };
      await glue.send(new CreatePartitionCommand({ DatabaseName, TableName: 't', PartitionInput }));
    }
    expect(lines(await trino.sql(`SELECT * FROM hive.${DatabaseName}.t ORDER BY id`))).toEqual(
      lines(await rows('FROM t ORDER BY id')),
    );
  });
});
