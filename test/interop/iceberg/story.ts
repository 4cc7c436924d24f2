// The tables that every Iceberg reader must read as we do, and the reads that show it.
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { expect, onTestFinished } from 'vitest';
import { createApp } from '../../../lib/api/app.ts';
import { localGuard } from '../../../lib/api/local-guard.ts';
import { temporaryFolder, testLake } from '../../support/lake.ts';
import type { Peer } from '../peer.ts';

const ON = `'silt.iceberg' = 'true'`;
const MAPPED = `'delta.columnMapping.mode' = 'name'`;

export interface Read {
  table: string;
  version?: number;
  where?: string;
}

const orders = (from: number, to: number) => `
  SELECT n AS id, 'name ' || n AS name, (n * 1.25)::DECIMAL(10, 2) AS price, DATE '2026-12-01' + (n % 3)::INT AS day,
    ['north', 'a b/c=%é', NULL][n % 3 + 1] AS region, [n, NULL] AS list, {city: 'c' || n, zip: n, tags: ['t' || n]} AS address,
    MAP {'k': {deep: [[n]]}} AS map, [{sku: n, parts: MAP {n: 'p'}}] AS items
  FROM range(${from}, ${to}) AS numbers(n)`;

/** Versions 1 and 3 append, 2 merges, 4 and 5 rename, 6 appends, 7 optimizes, 8 deletes and 9 appends. */
const ordersStory = (table: string, clauses: string) => `
  CREATE TABLE ${table} ${clauses} AS ${orders(0, 6)};
  INSERT INTO ${table} ${orders(6, 9)};
  MERGE INTO ${table} AS t USING (${orders(8, 11)}) AS s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET name = 'merged' WHEN NOT MATCHED THEN INSERT *;
  INSERT INTO ${table} ${orders(11, 14)};
  ALTER TABLE ${table} RENAME COLUMN name TO title;
  ALTER TABLE ${table} RENAME COLUMN region TO "the area";
  INSERT INTO ${table} ${orders(14, 17)};
  OPTIMIZE ${table}; DELETE FROM ${table} WHERE id = 3; INSERT INTO ${table} ${orders(17, 19)};`;

const SCALARS = {
  flag: ['true', 'false'],
  tiny: ['(-128)::TINYINT', '0::TINYINT'],
  small: ['32767::SMALLINT', '0::SMALLINT'],
  whole: ['-7', '0'],
  big: ['9007199254740993', '0::BIGINT'],
  single: ['0.1::FLOAT', '-2.5::FLOAT'],
  ratio: ['1e300::DOUBLE', '-0.25::DOUBLE'],
  money: ['-1.28::DECIMAL(5, 2)', '1.28::DECIMAL(5, 2)'],
  wide: ["'12345678901234567890123456.789'::DECIMAL(38, 3)", '-0.001::DECIMAL(38, 3)'],
  word: [`'${'é'.repeat(40)}z'`, "'😀'"],
  day: ["DATE '1969-12-31'", "DATE '2026-12-01'"],
  instant: ["TIMESTAMPTZ '2026-12-01 23:59:59.999001+05:30'", "TIMESTAMPTZ '1969-12-31 23:59:59.5Z'"],
  wall: ["TIMESTAMP '2026-03-08 02:30:00.000001'", "TIMESTAMP '1900-01-01 00:00:00'"],
  bytes: ["'ab'::BLOB", "'c'::BLOB"],
};

/** Each of three rows gets a file of its own, so that a wrong bound loses it. */
function scalars(table: string, clauses: string) {
  const row = (index: number) =>
    `SELECT ${index} AS id, ${Object.entries(SCALARS)
      .map(([name, values]) => `${values[index] ?? 'NULL'} AS ${name}`)
      .join(', ')}`;
  return `CREATE TABLE ${table} ${clauses} TBLPROPERTIES (${ON}) AS ${row(0)};
    INSERT INTO ${table} ${row(1)}; INSERT INTO ${table} ${row(2)};`;
}

const SCALAR_FILTERS = [
  'flag = false',
  'tiny < 0',
  'whole = 0',
  'big = 9007199254740993',
  'single < 0',
  'ratio > 1',
  'money = -1.28',
  'money > 0.00',
  'wide = 12345678901234567890123456.789',
  `word = '${'é'.repeat(40)}z'`,
  "day < DATE '1970-01-01'",
  'day IS NULL',
  'word IS NOT NULL',
];

const LAKE = `
  ${ordersStory('shop.orders', `PARTITIONED BY (day, region) TBLPROPERTIES (${ON})`)}
  ${ordersStory('shop.mapped', `TBLPROPERTIES (${ON}, ${MAPPED})`)}
  ${ordersStory('vacuumed', `PARTITIONED BY (day) TBLPROPERTIES (${ON}, 'delta.deletedFileRetentionDuration' = 'interval 0 hours')`)}
  ${scalars('scalars', '')}
  ${scalars(
    'parted',
    `PARTITIONED BY (${Object.keys(SCALARS)
      .filter((name) => name !== 'ratio')
      .join(', ')})`,
  )}
  CREATE TABLE empty (id INT) TBLPROPERTIES (${ON});
  CREATE TABLE shop.cloned SHALLOW CLONE shop.orders;

  -- Column mapping numbers these columns otherwise than they were published, and a name passes to a new column.
  CREATE TABLE shuffled TBLPROPERTIES (${ON}) AS SELECT 1 AS a, 'gone' AS b, {x: 1, y: 'y'} AS s;
  ALTER TABLE shuffled ADD COLUMN first STRING FIRST; INSERT INTO shuffled VALUES ('f', 2, 'gone too', {x: 2, y: 'z'});
  ALTER TABLE shuffled DROP COLUMN b; ALTER TABLE shuffled ADD COLUMN b INT; ALTER TABLE shuffled RENAME COLUMN s.x TO w;
  INSERT INTO shuffled VALUES ('g', 3, {w: 3, y: NULL}, 30);

  CREATE TABLE widened TBLPROPERTIES (${ON}, 'delta.enableTypeWidening' = 'true')
    AS SELECT -1 AS n, 0.5::FLOAT AS f, 1.5::DECIMAL(4, 1) AS d, 7 AS i;
  ALTER TABLE widened ALTER COLUMN i TYPE DOUBLE; ALTER TABLE widened ALTER COLUMN f TYPE DOUBLE;
  ALTER TABLE widened ALTER COLUMN d TYPE DECIMAL(20, 1); ALTER TABLE widened ALTER COLUMN n TYPE BIGINT;
  INSERT INTO widened VALUES (5000000000, 0.1, 1234567890123456789.1, 0.5);

  -- A query that cannot be repeated gives the files hidden columns.
  CREATE TABLE source AS SELECT 1 AS id;
  CREATE STREAMING TABLE hidden TBLPROPERTIES (${ON}) AS SELECT id, random() AS r FROM STREAM source;
  CREATE STREAMING TABLE hidden_mapped TBLPROPERTIES (${ON}, ${MAPPED}) AS SELECT id, [random()] AS r FROM STREAM source;

  CREATE TABLE restored TBLPROPERTIES (${ON}) AS SELECT 1 AS id; INSERT INTO restored VALUES (2);
  DELETE FROM restored WHERE id = 1; RESTORE restored TO VERSION AS OF 1;
  CREATE TABLE loaded (id BIGINT, name STRING) TBLPROPERTIES (${ON}, ${MAPPED});
  CREATE TABLE few (id BIGINT, name STRING) TBLPROPERTIES (${ON});
  CREATE TABLE unpublished AS SELECT 1 AS id`;

const at = (table: string, ...versions: number[]) => [
  { table },
  ...versions.map((version) => ({ table, version })),
];

const READS: Read[] = [
  ...at('shop.orders', 1, 2, 4, 6, 7),
  ...at('shop.mapped', 2, 6),
  ...at('main.shuffled', 2),
  ...at('main.widened', 3),
  ...at('main.restored', 2),
  ...['shop.cloned', 'main.vacuumed', 'main.scalars', 'main.parted', 'main.empty'].flatMap((table) =>
    at(table),
  ),
  ...['main.hidden', 'main.hidden_mapped', 'main.loaded', 'main.few'].flatMap((table) => at(table)),
  ...["title = 'name 1'", "day = DATE '2026-12-02'", 'id > 13'].map((where) => ({
    table: 'shop.orders',
    where,
  })),
  { table: 'shop.orders', version: 3, where: "day = DATE '2026-12-02'" },
  { table: 'main.shuffled', where: 'a = 1' },
  { table: 'main.widened', where: 'n < 0' },
  { table: 'main.widened', where: 'f = 0.5' },
  { table: 'main.widened', where: 'd = 1.5' },
  ...['main.scalars', 'main.parted'].flatMap((table) => SCALAR_FILTERS.map((where) => ({ table, where }))),
];

/** A lake with the story's tables, whose catalog is served on loopback to a user who may read them. */
export async function servedStory() {
  const t = testLake();
  await t.lake.sql(LAKE);
  await t.load('loaded/a.csv', 'id,name\n1,ann\n2,bo\n');
  await t.lake.table('few').append([{ id: 1, name: 'ann' }]);
  const [vacuumed] = await t.rows('VACUUM vacuumed');
  expect(vacuumed.numDeletedFiles).toBeGreaterThan(0);
  await t.lake.sql(`INSERT INTO vacuumed ${orders(19, 21)}`);
  const [{ token }] = await t.rows('CREATE USER reader');
  await t.lake.sql('GRANT SELECT ON SCHEMA main TO reader; GRANT SELECT ON SCHEMA shop TO reader');

  const app = createApp(t.lake, {
    guard: localGuard('owner-token'),
    onError: (error) => t.warnings.push(String(error)),
  });
  const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false });
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  const catalog = { uri: `http://127.0.0.1:${(server.address() as AddressInfo).port}/iceberg`, token };
  const path = join(temporaryFolder(), 'ours.parquet');

  /** `reader` names a Python function, which gives the names and rows of a read. */
  async function expectSame(
    peer: Peer,
    reader: string,
    { table, version, where }: Read,
    through: object = catalog,
  ) {
    const sql = `FROM ${table} ${version ? `VERSION AS OF ${version}` : ''} WHERE ${where ?? 'true'}`;
    await writeFile(path, (await t.lake.sqlAs('parquet', sql)).read());
    const { ours, theirs } = await peer(
      `from iceberg_rows import *\ncompared(path, *${reader}(catalog, table, snapshot, where))`,
      { path, catalog: through, table, snapshot: version ?? null, where: where ?? null },
    ).catch((error: Error) => ({ ours: { rows: ['its rows'] }, theirs: error.message.slice(-600) }));
    expect.soft(theirs, `${reader}: ${sql}`).toEqual(ours);
    if (table !== 'main.empty') expect.soft(ours.rows, sql).not.toEqual([]);
  }

  const reads = [...READS, { table: 'main.vacuumed', version: vacuumed.oldestKeptVersion }];
  return { ...t, catalog, reads, expectSame };
}
