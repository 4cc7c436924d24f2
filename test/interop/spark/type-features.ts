// Column types, partition types and Parquet layouts.
import { expect } from 'vitest';
import { EVERY_TYPE, PARTITION_TYPES, sampleTable } from './every-type.ts';
import type { Feature } from './round-trip.ts';
import type { SparkTable } from './table.ts';

const ALL = sampleTable(EVERY_TYPE);
const PARTITIONS = sampleTable(PARTITION_TYPES);

const NESTED = `
  CREATE TABLE $t (id INT, at TIMESTAMP, price DECIMAL(9,2), list ARRAY<INT>, lists ARRAY<ARRAY<STRING>>,
    s STRUCT<n: BIGINT, items: ARRAY<STRUCT<at: TIMESTAMP>>>, m MAP<STRING, ARRAY<DECIMAL(20,2)>>) USING delta;
  INSERT INTO $t VALUES
    (1, TIMESTAMP '9999-12-31 23:59:59.999999', -1.50, array(1, 2), array(array('a'), array()),
      struct(7, array(struct(TIMESTAMP '1969-12-31 23:59:59.5'))), map('a', array(0.05), 'b', NULL)),
    (2, TIMESTAMP '1900-01-01 00:00:00', 0, array(), array(), struct(NULL, array()), map()),
    (3, NULL, NULL, NULL, NULL, NULL, NULL)`;

const under =
  (settings: Record<string, string>, script: string) =>
  ({ spark }: SparkTable) =>
    spark.under(settings, () => spark.sql(script));

const VARIANTS = `INSERT INTO $t SELECT id, parse_json(text) FROM VALUES
  (1, '{"a": 1, "b": {"c": [1, "x", null]}}'), (2, '{"a": "text", "d": true}'), (3, '{"a": 9007199254740993}'),
  (4, '[1.5, {}]'), (5, '"é😀"'), (6, NULL) AS given(id, text)`;

export const TYPE_FEATURES: Feature[] = [
  {
    name: 'a column of every type',
    write: `CREATE TABLE $t (${ALL.columns}) USING delta;
      INSERT INTO $t VALUES ${ALL.rows.join()}`,
    logged: ['timestampNtz'],
    filters: ALL.filters.slice(0, 2),
    isReadByDeltaRs: true,
  },
  {
    name: 'a partition of every type',
    write: `CREATE TABLE $t (${PARTITIONS.columns}) USING delta PARTITIONED BY (${PARTITIONS.names});
      INSERT INTO $t VALUES ${PARTITIONS.rows.join()}`,
    filters: PARTITIONS.filters.slice(0, 3),
    isReadByDeltaRs: true,
  },
  {
    name: 'NaN and the infinities',
    write: `CREATE TABLE $t (id INT, d DOUBLE, f FLOAT, p DOUBLE) USING delta PARTITIONED BY (p);
      INSERT INTO $t SELECT id, double(v), float(v), double(p) FROM VALUES
        (1, '1.5', 'NaN'), (2, 'NaN', 'NaN'), (3, 'Infinity', 'Infinity'), (4, '-Infinity', '-Infinity') AS given(id, v, p)`,
    filters: ['d > 2', 'f != 1.5', 'p > 2'],
  },
  {
    name: 'nested types and INT96 timestamps',
    write: under({ 'spark.sql.parquet.outputTimestampType': 'INT96' }, NESTED),
    stored: 'int96',
    filters: ['s.n = 7', `\`at\` > '9999-12-31 23:59:59.9995'`],
  },
  {
    name: 'the legacy Parquet layout of lists, maps and decimals',
    write: under({ 'spark.sql.parquet.writeLegacyFormat': 'true' }, NESTED),
    stored: 'bag',
    filters: ['price < 0'],
  },
  {
    name: 'widened types',
    write: `CREATE TABLE $t (id INT, n TINYINT, f FLOAT, price DECIMAL(5,2), day DATE, whole INT, exact INT,
        s STRUCT<n: SMALLINT>, list ARRAY<INT>, m MAP<STRING, FLOAT>) USING delta
        TBLPROPERTIES ('delta.enableTypeWidening' = 'true', 'delta.feature.timestampNtz' = 'supported');
      INSERT INTO $t VALUES (1, -128, 0.1, 999.99, DATE '1969-12-31', 7, 8, struct(1), array(1), map('a', 0.1));
      ALTER TABLE $t ALTER COLUMN n TYPE BIGINT, f TYPE DOUBLE, price TYPE DECIMAL(20,4), day TYPE TIMESTAMP_NTZ,
        whole TYPE DOUBLE, exact TYPE DECIMAL(12,2), s.n TYPE INT, list.element TYPE BIGINT, m.value TYPE DOUBLE;
      INSERT INTO $t VALUES (2, 9007199254740993, 0.1, 1234567.8901, TIMESTAMP_NTZ '2026-12-01 10:00:00.5', 1.5, 1.25,
        struct(70000), array(3000000000), map('a', 0.1))`,
    logged: ['delta.typeChanges'],
    filters: [`day = '1969-12-31 00:00:00' AND price = 999.99 AND n < 0`],
    // The float 0.1 is a little more than the double. Spark misses this row, by its own statistic.
    promise:
      async ({ column }) =>
      async () =>
        expect(await column('SELECT id FROM t WHERE f > 0.1::DOUBLE')).toEqual([1]),
  },
  {
    name: 'a variant',
    write: under(
      { 'spark.sql.variant.writeShredding.enabled': 'false' },
      `CREATE TABLE $t (id INT, v VARIANT) USING delta;\n${VARIANTS}`,
    ),
    logged: ['variantType'],
    filters: ['v IS NULL'],
  },
  {
    name: 'a shredded variant',
    write: under(
      {
        'spark.sql.variant.writeShredding.enabled': 'true',
        'spark.sql.variant.forceShreddingSchemaForTest': 'a BIGINT, b STRUCT<c: ARRAY<INT>>',
      },
      `CREATE TABLE $t (id INT, v VARIANT) USING delta TBLPROPERTIES ('delta.enableVariantShredding' = 'true');
      ${VARIANTS}`,
    ),
    logged: ['variantShredding'],
    stored: 'typed_value',
    filters: ['v IS NOT NULL'],
  },
];
