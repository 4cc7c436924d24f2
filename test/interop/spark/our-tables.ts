import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';
import { EVERY_TYPE, PARTITION_TYPES, sampleTable } from './every-type.ts';
import { type Engines, inOurSql, type SparkTable, sparkTable } from './table.ts';

const LONG = 'x'.repeat(31);
const LONG_TEXTS = {
  name: 'long_text',
  type: 'STRING',
  texts: [`${LONG}😀z`, `${LONG}${LONG}z`, '😀'.repeat(80)],
};

/** Spark reads the table from our JSON entries, and then from our checkpoint alone. */
async function agreedThroughCheckpoint(table: SparkTable, filters: string[] = []) {
  const rows = await table.agreedWithSpark(filters.slice(0, 2));
  await table.checkpoint();
  table.trimLog();
  await table.spark.forget();
  expect(await table.agreedWithSpark(filters)).toEqual(rows);
  return rows;
}

export function ourTableTests(engines: Engines) {
  test('with every type, and skips by our statistics all but the file that it needs', async () => {
    const table = sparkTable(engines);
    const { columns, rows, filters } = sampleTable([...EVERY_TYPE, LONG_TEXTS]);
    await table.lake.sql(`CREATE TABLE t (${columns})`);
    for (const row of rows) await table.lake.sql(`INSERT INTO t VALUES ${inOurSql(row)}`);
    expect(await agreedThroughCheckpoint(table, filters)).toHaveLength(rows.length);
    expect(await table.spark.filesRead(`a_string = 'a+b'`)).toBe(1);
  });

  test('with a partition of every type', async () => {
    const table = sparkTable(engines);
    const { columns, names, rows, filters } = sampleTable(PARTITION_TYPES);
    await table.lake.sql(`CREATE TABLE t (${columns}) PARTITIONED BY (${names});
      INSERT INTO t VALUES ${inOurSql(rows.join())}`);
    expect(await agreedThroughCheckpoint(table, filters)).toHaveLength(rows.length);
  });

  test('with the few rows that a program appended', async () => {
    const table = sparkTable(engines);
    await table.lake
      .sql(`CREATE TABLE t (id INT NOT NULL, flag BOOLEAN, tiny TINYINT, small SMALLINT, big BIGINT,
      ratio DOUBLE, label STRING, day DATE, ts TIMESTAMP)`);
    const low = { flag: false, tiny: -128, small: -32768, big: -(2n ** 63n), ratio: -0.1, label: '\uffff' };
    const high = { flag: true, tiny: 127, small: 32767, big: 2n ** 63n - 1n, ratio: 1e300, label: '😀' };
    await table.lake.table('t').append([
      { id: 1, ...low, day: '0001-01-01', ts: new Date(-500) },
      { id: 2, ...high, day: '9999-12-31', ts: new Date('2026-12-01T10:00:00.123Z') },
    ]);
    await table.lake.table('t').append([{ id: 3 }]);
    const rows = await agreedThroughCheckpoint(table, [
      `NOT flag AND tiny = -128 AND small < 0 AND big < 0 AND ratio < 0 AND label = '\uffff' AND day = '0001-01-01' AND ts = '1969-12-31 23:59:59.5'`,
      `flag AND tiny = 127 AND big = 9223372036854775807 AND ratio = 1e300 AND label = '😀' AND day = '9999-12-31' AND ts = '2026-12-01 10:00:00.123'`,
      'label IS NULL',
    ]);
    expect(rows.map(({ big }) => big)).toEqual([String(low.big), String(high.big), null]);
  });

  test('from dropped files that widened it, at each version, and its checkpoint keeps our receipts', async () => {
    const table = sparkTable(engines);
    const first = '{"id": 1, "n": 1, "day": "2026-12-01", "s": {"a": [1]}, "later": null}';
    await table.load('t/a.jsonl', first);
    await table.load(
      't/b.jsonl',
      '{"id": 2, "n": 1.5, "day": "2026-12-02T10:00:00Z", "s": {"b": true}, "later": 7}',
    );
    await table.load('t/c.csv', 'id,n,day,s,later,added\n3,,,,,x\n');
    expect(await table.spark.sql('SELECT * FROM $t VERSION AS OF 0')).toEqual(
      await table.ours('VERSION AS OF 0'),
    );
    expect(await table.agreedWithSpark(['n > 1', `day < '2026-12-02'`])).toMatchObject([
      { n: '1.0', day: '2026-12-01T00:00:00Z', s: { a: ['1'], b: null }, later: null, added: null },
      { n: '1.5', later: '7' },
      { added: 'x' },
    ]);

    await table.spark.sql('INSERT INTO $t (id) VALUES (4)');
    await table.spark.checkpoint();
    table.trimLog();
    const reopened = testLake({ folder: table.folder });
    expect((await reopened.drop('t/a.jsonl', first)).status).toBe('duplicate');
    expect(await reopened.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2, 3, 4]);
  });

  test('as empty after DROP and whole after UNDROP, with the history that we list', async () => {
    const table = sparkTable(engines);
    await table.load('t/a.csv', 'id,v\n1,x\n');
    await table.lake.sql('DROP TABLE t');
    expect(await table.spark.sql('SELECT * FROM $t')).toEqual([]);
    await table.lake.sql('UNDROP TABLE t');
    const history = await table.spark.history('version', 'operation');
    expect(history).toHaveLength(3);
    expect(await table.exactRows('DESCRIBE HISTORY t')).toMatchObject(history);
    expect(await agreedThroughCheckpoint(table)).toMatchObject([{ id: '1', v: 'x' }]);
  });

  test('by the `_last_checkpoint` that we wrote over its own', async () => {
    const table = sparkTable(engines);
    await table.lake.sql('CREATE TABLE t AS SELECT 1 AS id');
    await table.spark.checkpoint();
    await table.checkpoint();
    // Spark's reader checks Hadoop's hidden checksum file, and then hides a failure behind three slow retries.
    const hint = await table.spark.python(`
      log = log_of(path)
      json.loads(log.store().read(log.LAST_CHECKPOINT(), log.newDeltaHadoopConf()).head())`);
    expect(hint.version).toBe(2);
  });
}
