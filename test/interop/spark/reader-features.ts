// What changes how a table's log and files are read.
import { expect } from 'vitest';
import { PLAIN, plainTable } from './plain-table.ts';
import type { Feature } from './round-trip.ts';
import type { SparkTable } from './table.ts';

const VECTORS = `'delta.enableDeletionVectors' = 'true'`;

/** Leaves Spark's checkpoint as the only way into the table. */
const checkpointed = (script: string, settings?: Record<string, string>) => async (table: SparkTable) => {
  await table.spark.sql(script);
  await table.spark.under(settings ?? {}, table.spark.checkpoint);
  table.trimLog();
};

const columnMapping = (mode: string): Feature => ({
  name: `column mapping by ${mode}, after nested renames and drops`,
  write: `CREATE TABLE $t (id INT, old STRING, gone INT, part STRING, s STRUCT<a: INT, gone: INT>,
      list ARRAY<STRUCT<x: INT>>, m MAP<STRING, STRUCT<y: INT>>) USING delta PARTITIONED BY (part)
      TBLPROPERTIES ('delta.columnMapping.mode' = '${mode}');
    INSERT INTO $t VALUES (1, 'a', 1, 'p 1', struct(1, 2), array(struct(3)), map('k', struct(4)));
    ALTER TABLE $t RENAME COLUMN old TO \`new, name\`;
    ALTER TABLE $t RENAME COLUMN part TO p;
    ALTER TABLE $t RENAME COLUMN s.a TO b;
    ALTER TABLE $t RENAME COLUMN list.element.x TO z;
    ALTER TABLE $t DROP COLUMNS (gone, s.gone);
    ALTER TABLE $t ADD COLUMNS (gone INT, s.a INT);
    INSERT INTO $t VALUES (2, 'b', 'p 2', struct(5, 6), array(struct(7), NULL), map('k', NULL), 8)`,
  logged: ['delta.columnMapping.physicalName'],
  row: { 'new, name': 'c', p: 'p 3', gone: 9 },
  filters: ["`new, name` = 'b' AND s.b = 5 AND p = 'p 2'", 'gone IS NULL'],
  isReadByDeltaRs: true,
});

const v2Checkpoint = (format: string): Feature => ({
  name: `a v2 checkpoint in ${format}, with sidecars`,
  write: checkpointed(
    `${plainTable(`'delta.checkpointPolicy' = 'v2', ${VECTORS}`)};\nDELETE FROM $t WHERE id = 2`,
    {
      'spark.databricks.delta.checkpointV2.topLevelFileFormat': format,
      'spark.databricks.delta.checkpoint.partSize': '2',
    },
  ),
  logged: ['_sidecars/'],
  ...PLAIN,
  isReadByDeltaRs: true,
});

export const READER_FEATURES: Feature[] = [
  {
    name: 'deletion vectors',
    write: `CREATE TABLE $t USING delta PARTITIONED BY (p) TBLPROPERTIES (${VECTORS})
        AS SELECT id, string(id) AS v, id % 2 AS p FROM range(70000);
      DELETE FROM $t WHERE id >= 20 OR id % 3 = 0;
      UPDATE $t SET v = 'changed' WHERE id IN (2, 19)`,
    logged: ['"storageType":"u"'],
    row: { v: 'e', p: 1 },
    filters: [`v = 'changed'`, 'id > 15 AND p = 1'],
    isReadByDeltaRs: true,
  },
  columnMapping('name'),
  columnMapping('id'),
  {
    name: 'column mapping turned on later, with two names swapped',
    write: `CREATE TABLE $t USING delta AS SELECT 1 AS id, 'was a' AS a, 'was b' AS b;
      ALTER TABLE $t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name');
      ALTER TABLE $t RENAME COLUMN a TO c;
      ALTER TABLE $t RENAME COLUMN b TO a;
      ALTER TABLE $t RENAME COLUMN c TO b`,
    row: { a: 'new a', b: 'new b' },
    filters: [`a = 'was b'`, `a = 'new a'`],
    isReadByDeltaRs: true,
  },
  {
    name: 'a multi-part checkpoint and vacuumProtocolCheck',
    write: checkpointed(plainTable(`'delta.feature.vacuumProtocolCheck' = 'supported'`), {
      'spark.databricks.delta.checkpoint.partSize': '1',
    }),
    logged: ['.checkpoint.0000000002.'],
    ...PLAIN,
  },
  v2Checkpoint('json'),
  v2Checkpoint('parquet'),
  {
    name: 'statistics that a checkpoint holds only as structs',
    write:
      checkpointed(`CREATE TABLE $t (id INT, v STRING, at TIMESTAMP, s STRUCT<price: DECIMAL(38,6)>, day DATE)
        USING delta PARTITIONED BY (day) TBLPROPERTIES (
          'delta.checkpoint.writeStatsAsJson' = 'false', 'delta.checkpoint.writeStatsAsStruct' = 'true');
      INSERT INTO $t VALUES (1, 'a', TIMESTAMP '2026-12-01 10:00:00.123456', struct(0.000001), DATE '2026-12-01'),
        (2, 'b', NULL, struct(99999999999999999999999999999999.999999), NULL)`),
    row: { v: 'c' },
    filters: [`\`at\` = '2026-12-01 10:00:00.123456'`, 's.price > 1 AND day IS NULL'],
    isReadByDeltaRs: true,
    async promise({ lake, spark }) {
      const filesRead = async () => (await lake.sql('SELECT * FROM t WHERE id = 2')).stats.filesRead;
      expect(await filesRead()).toBe(1);
      return async () => {
        expect(await filesRead()).toBe(1);
        expect(await spark.filesRead('id = 2')).toBe(1);
      };
    },
  },
  {
    name: 'the absolute paths of a shallow clone, deletion vectors included',
    write: `${plainTable(VECTORS, '$source')};
      DELETE FROM $source WHERE id = 2;
      CREATE TABLE $t SHALLOW CLONE $source`,
    logged: ['"path":"file:', '"storageType":"p"'],
    ...PLAIN,
    change: 'DELETE FROM $t WHERE id IN (3, 101)',
  },
];
