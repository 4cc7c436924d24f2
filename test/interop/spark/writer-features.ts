// What a table promises, and every writer must keep.
import { utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { GENERATED, INPUT_ROWS, INPUTS } from './expressions.ts';
import { PLAIN, plainTable } from './plain-table.ts';
import type { Feature } from './round-trip.ts';
import type { SparkTable } from './table.ts';

function expectUnique(values: unknown[]) {
  expect(values).not.toContain(null);
  expect([...new Set(values)]).toEqual(values);
}

/** Spark still enforces a rule, so our checkpoint kept it. */
const stillRefused =
  (sql: string, error: string) =>
  async ({ spark }: SparkTable) =>
  () =>
    expect(spark.sql(sql)).rejects.toThrow(error);

/** Spark's SQL has no clause for these columns, so each is the arguments of its builder's `addColumn`. */
const built = (columns: string[], script: string) => async (table: SparkTable) => {
  const added = columns.map((column) => `.addColumn(${column})`).join('');
  await table.spark.python(`DeltaTable.create(spark).location(path)${added}.execute() and None`);
  await table.spark.sql(script);
};

export const WRITER_FEATURES: Feature[] = [
  {
    name: 'appendOnly',
    write: plainTable(`'delta.appendOnly' = 'true'`),
    ...PLAIN,
    refused: { [`INSERT OVERWRITE t VALUES (9, 'z')`]: 'append_only' },
    change: 'OPTIMIZE $t',
    isReadByDeltaRs: true,
    promise: stillRefused('DELETE FROM $t WHERE id = 1', 'DELTA_CANNOT_MODIFY_APPEND_ONLY'),
  },
  {
    name: 'invariants and NOT NULL',
    async write({ spark }) {
      await spark.python(`
        from pyspark.sql.types import IntegerType, StructType
        rule = {"delta.invariants": json.dumps({"expression": {"expression": "n > 0"}})}
        columns = StructType().add("id", IntegerType(), False).add("n", IntegerType(), True, rule)
        DeltaTable.create(spark).location(path).addColumns(columns).execute() and None`);
      await spark.sql('INSERT INTO $t VALUES (1, 1), (2, 2)');
    },
    logged: ['delta.invariants'],
    row: { n: 3 },
    refused: {
      'INSERT INTO t VALUES (9, 0)': 'constraint_violated',
      'INSERT INTO t VALUES (9, NULL)': 'constraint_violated',
      'INSERT INTO t VALUES (NULL, 1)': 'constraint_violated',
    },
    isReadByDeltaRs: true,
    promise: stillRefused('INSERT INTO $t VALUES (9, 0)', 'DELTA_VIOLATE_CONSTRAINT'),
  },
  {
    name: 'CHECK constraints and a VARCHAR length',
    write: `CREATE TABLE $t (id INT, n INT, v VARCHAR(3)) USING delta;
      INSERT INTO $t VALUES (1, 1, 'a'), (2, 9, 'bé😀');
      ALTER TABLE $t ADD CONSTRAINT digit CHECK (n BETWEEN 1 AND 9);
      ALTER TABLE $t ADD CONSTRAINT known CHECK (\`v\` IN ("a", 'c') OR startswith(v, 'b') AND NOT endswith(v, 'x') AND NOT contains(v, 'y'))`,
    row: { n: 3, v: 'c' },
    refused: {
      [`INSERT INTO t VALUES (9, 10, 'a')`]: 'constraint_violated',
      [`INSERT INTO t VALUES (9, NULL, 'a')`]: 'constraint_violated',
      [`INSERT INTO t VALUES (9, 1, 'z')`]: 'constraint_violated',
      [`INSERT INTO t VALUES (9, 1, 'bbbb')`]: 'constraint_violated',
    },
    promise: stillRefused(`INSERT INTO $t VALUES (9, 10, 'a')`, 'DELTA_VIOLATE_CONSTRAINT'),
  },
  {
    name: 'generated columns',
    write: built(
      [
        ...Object.entries({ id: 'INT', ...INPUTS }).map(([name, type]) => `"${name}", "${type}"`),
        ...GENERATED.map(({ name, type, sql }) => `"${name}", "${type}", generatedAlwaysAs="${sql}"`),
      ],
      `INSERT INTO $t (id, ${Object.keys(INPUTS).join()}) VALUES ${INPUT_ROWS.join()}`,
    ),
    given: Object.keys(INPUTS),
    row: { v: 'word', n: 11 },
    refused: { [`INSERT INTO t (id, n, ${GENERATED[0]!.name}) VALUES (9, 4, true)`]: 'constraint_violated' },
  },
  {
    name: 'a generated partition column',
    async write({ spark }) {
      await spark.python(`
        columns = DeltaTable.create(spark).location(path).addColumn("id", "INT").addColumn("ts", "TIMESTAMP")
        columns.addColumn("day", "DATE", generatedAlwaysAs="CAST(ts AS DATE)").partitionedBy("day").execute() and None`);
      await spark.sql(`INSERT INTO $t (id, ts)
        VALUES (1, TIMESTAMP '2026-12-01 23:59:59.5'), (2, TIMESTAMP '2026-12-02 00:00:00')`);
    },
    given: ['ts'],
    // Spark turns this into a filter on the partition.
    filters: [`ts >= '2026-12-02 00:00:00'`],
    isReadByDeltaRs: true,
  },
  {
    name: 'column defaults',
    write: `CREATE TABLE $t (id INT, v STRING DEFAULT 'unused', label STRING DEFAULT 'it\\'s', n BIGINT DEFAULT -1 * 2,
        price DECIMAL(5,2) DEFAULT 1.5, day DATE DEFAULT DATE '2026-12-01', flag BOOLEAN DEFAULT true) USING delta
        TBLPROPERTIES ('delta.feature.allowColumnDefaults' = 'supported');
      INSERT INTO $t (id, v) VALUES (1, 'a'), (2, NULL)`,
    given: ['v'],
    row: { n: 5 },
    filters: ['n = -2'],
  },
  {
    name: 'identity columns',
    write: built(
      [
        '"id", "INT"',
        '"v", "STRING"',
        '"up", "BIGINT", generatedAlwaysAs=IdentityGenerator(10, 5)',
        '"down", "BIGINT", generatedByDefaultAs=IdentityGenerator(-1, -2)',
      ],
      `INSERT INTO $t (id, v) VALUES (1, 'a'), (2, 'b'), (3, 'd')`,
    ),
    ...PLAIN,
    given: ['v'],
    unique: ['up', 'down'],
    refused: { 'INSERT INTO t (id, up) VALUES (9, 10)': 'constraint_violated' },
    change: `INSERT INTO $t (id, v) VALUES (9, 'z')`,
    promise:
      async ({ column }) =>
      async () => {
        expectUnique(await column('SELECT up FROM t'));
        expectUnique(await column('SELECT down FROM t'));
        const offTheSteps = 'up < 10 OR up % 5 != 0 OR down > -1 OR down % 2 = 0';
        expect(await column(`SELECT id FROM t WHERE ${offTheSteps}`)).toEqual([]);
      },
  },
  {
    name: 'row tracking',
    write: `${plainTable(`'delta.enableRowTracking' = 'true'`)};
      UPDATE $t SET v = 'changed' WHERE id = 2`,
    logged: ['baseRowId', 'delta.rowTracking'],
    ...PLAIN,
    isReadByDeltaRs: true,
    async promise({ spark, lake }) {
      const tracked = () =>
        spark.sql('SELECT id, _metadata.row_id, _metadata.row_commit_version FROM $t ORDER BY id');
      const before = await tracked();
      return async () => {
        const after = await tracked();
        expect(after.slice(0, before.length)).toEqual(before);
        expectUnique(after.map((row) => row.row_id));
        // Spark's INSERT and DELETE came after our append.
        const { version } = (await lake.table('t').history()).rows[2]!;
        expect(after.at(-2).row_commit_version).toBe(String(version));
      };
    },
  },
  {
    name: 'clustering, which domain metadata holds',
    write: `CREATE TABLE $t (id INT, v STRING) USING delta CLUSTER BY (v, id);
      INSERT INTO $t VALUES (1, 'a'), (2, 'd');
      OPTIMIZE $t`,
    logged: ['"domain":"delta.clustering"', '"clusteringProvider":"liquid"'],
    ...PLAIN,
    change: 'OPTIMIZE $t',
    promise:
      async ({ spark }) =>
      async () =>
        expect(await spark.sql('DESCRIBE DETAIL $t')).toMatchObject([
          { clusteringColumns: ['v', 'id'], numFiles: '1' },
        ]),
  },
  {
    name: 'in-commit timestamps',
    write: `${plainTable(`'note' = 'turned on later'`)};
      ALTER TABLE $t SET TBLPROPERTIES ('delta.enableInCommitTimestamps' = 'true')`,
    logged: ['"inCommitTimestamp":'],
    ...PLAIN,
    isReadByDeltaRs: true,
    promise: async (table) => async () => {
      // A copy of a table loses its files' times, and these timestamps must not depend on them.
      for (const name of table.logNames()) utimesSync(join(table.logFolder('t'), name), 1, 1);
      await table.spark.forget();
      const history = await table.spark.history('version', 'timestamp');
      expect(await table.exactRows('DESCRIBE HISTORY t')).toMatchObject(history);
      const stamps = history.map(({ version }) => table.actions(version)[0].commitInfo.inCommitTimestamp);
      expect(history.map(({ timestamp }) => Date.parse(timestamp))).toEqual(stamps);
      expect(stamps).toEqual([...new Set(stamps)].toSorted((a, b) => b - a));
      const [ours, theirs] = [history[2], history[1]];
      expect(await table.ours(`TIMESTAMP AS OF '${theirs.timestamp}'`)).toEqual(
        await table.ours(`VERSION AS OF ${theirs.version}`),
      );
      expect(
        await table.spark.sql(`SELECT * FROM $t TIMESTAMP AS OF '${ours.timestamp}' ORDER BY id`),
      ).toEqual(await table.ours(`VERSION AS OF ${ours.version}`));
    },
  },
];
