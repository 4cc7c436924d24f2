import { expect } from 'vitest';
import { testLake } from '../../support/lake.ts';
import { type Engines, type SparkTable, sparkTable } from './table.ts';

export interface Feature {
  name: string;
  /** Spark makes the table, with an `id` under 100 in each row, and a row with the id 1. */
  write: string | ((table: SparkTable) => Promise<unknown>);
  /** Texts in Spark's log entries, or in their names, which show that Spark did use the feature. */
  logged?: string[];
  /** The same in the Parquet schema of Spark's data files. */
  stored?: string;
  /** Conditions that both dialects read alike. */
  filters?: string[];
  /** The columns that an INSERT names beside `id`, if not all. The others must come out as they did for Spark. */
  given?: string[];
  /** Columns in which a copy of a row differs from it. */
  unique?: string[];
  /** What both engines add, beside an id. We do it by `append`, which has a writer of its own. */
  row?: Record<string, string | number>;
  /** Statements that we must refuse, and the code to refuse them with. */
  refused?: Record<string, string>;
  /** Spark's last change, by default a DELETE in a file of ours. */
  change?: string;
  /** Whether delta-rs can read such a table. */
  isReadByDeltaRs?: boolean;
  /** Runs before we write, and returns what checks the feature's promise at the end. */
  promise?: (table: SparkTable) => Promise<() => Promise<void>>;
}

const [COPIES, OUR_ROW, THEIR_ROW] = [100, 200, 300];

const without = (columns: string[], row: object) =>
  Object.fromEntries(Object.entries(row).filter(([name]) => !columns.includes(name)));

async function weAppendAndCheckpoint(table: SparkTable, { given, row }: Feature) {
  await table.lake.sql(
    given
      ? `INSERT INTO t (id, ${given.join()}) SELECT id + ${COPIES}, ${given.join()} FROM t`
      : `INSERT INTO t SELECT * REPLACE (id + ${COPIES} AS id) FROM t`,
  );
  await table.checkpoint();
  table.trimLog();
  // A lake that starts from our checkpoint adds the last row, which Spark finds in a JSON entry.
  const { lake, warnings } = testLake({ folder: table.folder });
  await lake.sql(`ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '100')`);
  await lake.table('t').append([{ id: OUR_ROW, ...row }]);
  await lake.close();
  expect(warnings).toEqual([]);
}

async function sparkWritesAgain({ spark }: SparkTable, { row, change }: Feature) {
  const cells = Object.entries<string | number>({ id: THEIR_ROW, ...row });
  const values = cells.map(([, value]) => (typeof value === 'string' ? `'${value}'` : value));
  await spark.sql(`INSERT INTO $t (${cells.map(([name]) => `\`${name}\``).join()}) VALUES (${values.join()});
    ${change ?? `DELETE FROM $t WHERE id = ${COPIES + 1}`}`);
}

/** Spark writes and we read; we append and checkpoint; Spark reads, writes and checkpoints on top; we read. */
export async function roundTrip(engines: Engines, feature: Feature) {
  const { write, logged = [], filters = [], unique = [], refused = {} } = feature;
  const table = sparkTable(engines);
  const valuesOf = (row: object) => without(['id', ...unique], row);

  await (typeof write === 'string' ? table.spark.sql(write) : write(table));
  for (const text of logged) expect(table.logText()).toContain(text);
  if (feature.stored) expect(await table.parquetSchemas()).toContain(feature.stored);
  const theirs = await table.agreedWithSpark();
  expect(theirs).toContainEqual(expect.objectContaining({ id: '1' }));
  const checkPromise = await feature.promise?.(table);

  await weAppendAndCheckpoint(table, feature);
  for (const [sql, code] of Object.entries(refused))
    await expect(table.lake.sql(sql), sql).rejects.toMatchObject({ code });
  await table.spark.forget();
  const rows = await table.agreedWithSpark(filters);
  expect(rows.slice(0, theirs.length)).toEqual(theirs);
  expect(rows.slice(theirs.length, -1).map(valuesOf)).toEqual(theirs.map(valuesOf));
  if (feature.isReadByDeltaRs) expect(await table.byDataFusion(), 'delta-rs').toEqual(rows);

  await sparkWritesAgain(table, feature);
  const last = await table.agreedWithSpark();
  const [ourRow, theirRow] = last.slice(-2);
  expect([ourRow.id, theirRow.id]).toEqual([OUR_ROW, THEIR_ROW].map(String));
  expect(valuesOf(ourRow)).toEqual(valuesOf(theirRow));
  await checkPromise?.();

  await table.spark.checkpoint();
  table.trimLog();
  expect(await table.exactRows('SELECT * FROM t ORDER BY id', testLake({ folder: table.folder }))).toEqual(
    last,
  );
  expect(await table.lake.check('t')).toEqual([{ table: 'main.t', faults: [] }]);
}
