import { execFileSync } from 'node:child_process';
import { chownSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MIB } from '../../lib/base/limits.ts';
import { followPage } from '../docs/examples/follow.ts';
import { launchSilt, outputOf } from '../support/cli.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';
import { type Database, startMariadb, startPostgres, useDatabase } from './databases.ts';
import { usePeer } from './peer.ts';

const postgres = useDatabase(startPostgres);
const mariadb = useDatabase(startMariadb);
const deltaRs = usePeer();

let tables = 0;

/** A new table in the database, and a lake to import it into as `t`. */
function setUp(database: Database, columns: string, setup?: Parameters<typeof testLake>[0]) {
  const from = `source_${++tables}`;
  const change = (statements: string) => database.sql(statements.replaceAll('$t', from));
  change(`CREATE TABLE $t (${columns})`);
  const t = testLake(setup);
  const run = (options = {}) => t.lake.import(database.url, { from, into: 't', ...options });
  return { ...t, from, change, run };
}

/** Another client of the database, which can leave a transaction open. */
async function otherClient({ url }: Database): Promise<{ query(sql: string): Promise<unknown> }> {
  const client = url.startsWith('mysql') ? await mysql.createConnection(url) : new pg.Client(url);
  if (client instanceof pg.Client) await client.connect();
  onTestFinished(() => client.end());
  return client;
}

type Case = [declared: string, written: string, type: string, value: unknown];

/** A row of the cases' values and a row of nulls. A value that is text is compared with DuckDB's text. */
async function expectExact(database: Database, cases: Case[]) {
  const t = setUp(
    database,
    `id INT, ${cases.map(([declared], index) => `c${index} ${declared} NULL`).join(', ')}`,
  );
  t.change(
    `INSERT INTO $t VALUES (1, ${cases.map(([, written]) => written).join(', ')}); INSERT INTO $t (id) VALUES (2)`,
  );
  await t.run();
  const types = await t.types();
  const cells = cases.map(([, , type, value], index) =>
    typeof value === 'string'
      ? `${type === 'binary' ? `hex(c${index})` : `c${index}::VARCHAR`} AS c${index}`
      : `c${index}`,
  );
  const [row, nulls] = await t.rows(`SELECT ${cells.join(', ')} FROM t ORDER BY id`);
  expect(
    cases.map(([declared, written], index) => [declared, written, types[`c${index}`], row[`c${index}`]]),
  ).toEqual(cases);
  expect(new Set(Object.values(nulls))).toEqual(new Set([null]));
}

const WIDE = `${'1234567890'.repeat(5)}.5`;
const UUID = '123e4567-e89b-12d3-a456-426614174000';

describe('PostgreSQL', () => {
  test('keeps each type exact', async () => {
    postgres.sql(`CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a int, b text);
      ALTER DATABASE shop SET DateStyle = 'German'; ALTER DATABASE shop SET TimeZone = 'Asia/Kathmandu';
      ALTER DATABASE shop SET extra_float_digits = -3; ALTER DATABASE shop SET bytea_output = 'escape'`);
    await expectExact(postgres, [
      ['bool', 'false', 'boolean', false],
      ['int2', '-32768', 'short', -32_768],
      ['int8', '9223372036854775807', 'long', '9223372036854775807'],
      ['float4', '16777215', 'float', '16777215.0'],
      ['float4', "'3.4028235e38'", 'float', '3.4028235e+38'],
      ['float4', "'7.038531e-26'", 'float', '7.038531e-26'],
      ['float8', '0.30000000000000004', 'double', 0.300_000_000_000_000_04],
      ['float8', "'NaN'", 'double', 'nan'],
      ['float4', "'-Infinity'", 'float', '-inf'],
      ['numeric(38,6)', `-${'9'.repeat(32)}.999999`, 'decimal(38,6)', `-${'9'.repeat(32)}.999999`],
      ['numeric', '12.50', 'decimal(38,2)', '12.50'],
      ['numeric(3,-2)', '12300', 'decimal(38,0)', '12300'],
      ['numeric', WIDE, 'string', WIDE],
      ['numeric', "'NaN'", 'string', 'NaN'],
      ['numeric', "'-Infinity'", 'string', '-Infinity'],
      ['price', '1.5', 'decimal(6,2)', '1.50'],
      ['money', '-1234.56', 'decimal(38,2)', '-1234.56'],
      ['date', "'0001-01-01'", 'date', '0001-01-01'],
      ['timestamp', "'9999-12-31 23:59:59.999999'", 'timestamp_ntz', '9999-12-31 23:59:59.999999'],
      ['timestamptz', "'1970-01-01 05:29:59.5+05:30'", 'timestamp', '1969-12-31 23:59:59.5+00'],
      ['time', "'24:00'", 'string', '24:00:00'],
      ['interval', "'1 month -2 days'", 'string', 'P1M-2D'],
      ['bit(4)', "B'0101'", 'string', '0101'],
      ['bytea', "'\\x00ff5c0a'", 'binary', '00FF5C0A'],
      ['bytea', "''", 'binary', ''],
      ['uuid', `'${UUID}'`, 'string', UUID],
      ['json', `'{"a":  ${WIDE}, "a": "\\n"}'`, 'string', `{"a":  ${WIDE}, "a": "\\n"}`],
      ['jsonb', "'null'", 'string', 'null'],
      ['mood', "'ok'", 'string', 'ok'],
      ['pair', "(1, 'a b')", 'string', '(1,"a b")'],
      ['text', "''", 'string', ''],
      ['text', "'\\N'", 'string', '\\N'],
      ['text', "'007'", 'string', '007'],
      ['text', `E' "é😀"\\t\\r\\n\\b\\f\\013\\\\n\\\\\\\\ '`, 'string', ' "é😀"\t\r\n\b\f\v\\n\\\\ '],
      ['char(3)', "'a'", 'string', 'a  '],
      ['int4[]', "'{1,NULL}'", 'array<integer>', [1, null]],
      ['int4[]', "'{}'", 'array<integer>', []],
      ['bool[]', "'{t,f}'", 'array<boolean>', [true, false]],
      ['text[]', `ARRAY['', NULL, 'NULL', E'"\\\\,\\n']`, 'array<string>', ['', null, 'NULL', '"\\,\n']],
      ['char(2)[]', "'{a}'", 'array<string>', ['a ']],
      ['mood[]', "'{sad}'", 'array<string>', ['sad']],
      ['price[]', "'{1.5}'", 'array<decimal(6,2)>', '[1.50]'],
      ['numeric[]', `'{${WIDE},NaN}'`, 'array<string>', [WIDE, 'NaN']],
      ['bytea[]', "ARRAY['\\x00ff'::bytea]", 'array<binary>', ['AP8=']],
      ['timestamptz[]', "'{2026-01-01 01:00+01}'", 'array<timestamp>', "['2026-01-01 00:00:00+00']"],
    ]);
  });

  test.each([
    ['numeric(5,2)', 'NaN'],
    ['date', 'infinity'],
    ['date', '0044-03-15 BC'],
    ['timestamp', '10000-01-01 00:00:00'],
    ['timestamptz', '-infinity'],
    ['int[]', '{{1,2},{3,4}}'],
    ['int[]', '[0:1]={1,2}'],
  ])('refuses the %s %s by name, and takes it as text', (type, value) =>
    expectRefused(postgres, type, value),
  );

  test('widens an unbounded numeric as its values need', async () => {
    const t = setUp(postgres, 'id int, n numeric');
    for (const [id, n] of ['1.5', '2.125', '3'].entries()) {
      t.change(`INSERT INTO $t VALUES (${id}, ${n})`);
      await t.run({ cursor: 'id' });
    }
    expect(await t.column('SELECT n::VARCHAR FROM t ORDER BY id')).toEqual(['1.500', '2.125', '3.000']);
    t.change(`INSERT INTO $t VALUES (9, ${WIDE})`);
    await expect(t.run({ cursor: 'id' })).rejects.toThrow(/does not fit column "n"/);
  });

  test('a view, a derived table and a mirror take no import', async () => {
    const t = setUp(postgres, 'id int');
    await t.lake
      .sql(`CREATE TABLE t (id INT); CREATE VIEW v AS SELECT id FROM t; CREATE MATERIALIZED VIEW m AS SELECT id FROM t;
      CREATE TABLE mirror TBLPROPERTIES ('silt.ingest.format' = 'debezium', 'silt.ingest.key' = 'id')`);
    for (const [into, why] of Object.entries({ v: 'is a view', m: 'is derived', mirror: 'is a mirror' }))
      await expect(t.run({ into })).rejects.toThrow(why);
  });

  test('what a cursor adds is no reason to rebuild a streaming table', async () => {
    const t = setUp(postgres, 'id int');
    t.change('INSERT INTO $t VALUES (1)');
    await t.run({ cursor: 'id' });
    await t.lake.sql('CREATE STREAMING TABLE s AS SELECT id FROM STREAM(t)');
    t.change('INSERT INTO $t VALUES (2)');
    await t.run({ cursor: 'id' });
    await t.lake.sql('REFRESH s');
    expect(await t.column('SELECT id FROM s ORDER BY id')).toEqual([1, 2]);
    expect(await t.rows('DESCRIBE DETAIL s')).toMatchObject([{ lastRefreshMode: 'incremental' }]);
  });

  test('a cursor is not left at infinity', async () => {
    const t = setUp(postgres, 'until date');
    t.change("INSERT INTO $t VALUES ('infinity')");
    await expect(t.run({ cursor: 'until', asText: ['until'] })).rejects.toThrow(/no later row could pass/);
  });

  test('a table that is reloaded meanwhile is not taken as empty', async () => {
    const t = setUp(postgres, 'id int');
    const other = await otherClient(postgres);
    await other.query(`BEGIN; TRUNCATE ${t.from}; INSERT INTO ${t.from} VALUES (1)`);
    const importing = t.run();
    await expect
      .poll(() => postgres.sql('SELECT count(*) FROM pg_locks WHERE NOT granted'), { timeout: 30_000 })
      .toBe('1');
    await other.query('COMMIT');
    expect((await importing).rows).toBe(1);
  });

  test('a query cannot write, and one that fails halfway imports nothing', async () => {
    const t = setUp(postgres, 'id serial');
    t.change('INSERT INTO $t SELECT generate_series(1, 50000)');
    const from = (query: string) => t.run({ from: query.replaceAll('$t', t.from) });
    await expect(from("SELECT nextval('$t_id_seq')")).rejects.toThrow(/read-only/);
    await expect(from('SELECT 1) AS a; COMMIT; DELETE FROM $t; SELECT * FROM (SELECT 1')).rejects.toThrow(
      /multiple commands/,
    );
    await expect(from('SELECT 1 / (40000 - id) AS n FROM $t')).rejects.toThrow(/division by zero/);
    expect(t.change('SELECT count(*) FROM $t')).toBe('50000');
    expect(await t.rows('SHOW TABLES')).toEqual([]);
  });

  test('TLS is used where the server has it, and verified where asked', async () => {
    const { lake, column } = testLake();
    const from = 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
    const run = (parameters: string) =>
      lake.import(postgres.url + parameters, { from, into: 't', mode: 'append' });
    await expect(run('?sslmode=require')).rejects.toThrow(/does not support SSL/);
    const data = postgres.sql('SHOW data_directory');
    const [key, certificate] = [join(data, 'server.key'), join(data, 'server.crt')];
    const subject = ['-subj', '/CN=elsewhere.invalid', '-keyout', key, '-out', certificate];
    execFileSync('openssl', ['req', '-x509', '-nodes', '-newkey', 'rsa:2048', ...subject], { stdio: 'pipe' });
    chownSync(key, statSync(data).uid, statSync(data).gid);
    postgres.sql('ALTER SYSTEM SET ssl = on; SELECT pg_reload_conf()');
    onTestFinished(() => void postgres.sql('ALTER SYSTEM RESET ssl; SELECT pg_reload_conf()'));
    await expect.poll(() => postgres.sql(from), { timeout: 30_000 }).toBe('t');

    await run('');
    await run(`?sslmode=verify-ca&sslrootcert=${certificate}`);
    expect(await column('FROM t')).toEqual([true, true]);
    await expect(run('?sslmode=verify-full')).rejects.toThrow(/self.signed/);
    await expect(run(`?sslrootcert=${certificate}`)).rejects.toThrow(/does not match/);
  });
});

async function expectRefused(database: Database, type: string, value: string) {
  const t = setUp(database, `odd ${type} NULL`);
  t.change(`INSERT INTO $t VALUES ('${value}')`);
  await expect(t.run()).rejects.toThrow(`"${value}" does not fit column "odd"`);
  await expect(t.run()).rejects.toThrow('--as-text');
  await t.run({ asText: ['odd'] });
  await t.run({ mode: 'append' });
  expect(await t.column('FROM t')).toEqual([value, value]);
}

describe('MariaDB', () => {
  test('keeps each type exact', async () => {
    mariadb.sql("SET GLOBAL time_zone = '+05:30', GLOBAL sql_select_limit = 1");
    onTestFinished(
      () => void mariadb.sql('SET GLOBAL time_zone = DEFAULT, GLOBAL sql_select_limit = DEFAULT'),
    );
    await expectExact(mariadb, [
      ['tinyint(1)', '2', 'byte', 2],
      ['tinyint unsigned', '255', 'short', 255],
      ['mediumint unsigned', '16777215', 'integer', 16_777_215],
      ['int(10) zerofill', '42', 'long', 42],
      ['bigint', '-9223372036854775808', 'long', '-9223372036854775808'],
      ['bigint unsigned', '18446744073709551615', 'decimal(20,0)', '18446744073709551615'],
      ['float', '16777215', 'float', '16777215.0'],
      ['float', '0.1', 'float', '0.1'],
      ['double', '0.30000000000000004', 'double', 0.300_000_000_000_000_04],
      ['decimal(38,6)', `-${'9'.repeat(32)}.999999`, 'decimal(38,6)', `-${'9'.repeat(32)}.999999`],
      ['decimal(5,0) unsigned', '99999', 'decimal(5,0)', '99999'],
      ['decimal(65,30)', '1.5', 'decimal(38,18)', '1.500000000000000000'],
      ['decimal(65,1)', WIDE, 'string', WIDE],
      ['bit(1)', "b'1'", 'boolean', true],
      ['bit(10)', "b'1000000001'", 'long', 513],
      ['bit(64)', '18446744073709551615', 'decimal(20,0)', '18446744073709551615'],
      ['date', "'1000-01-01'", 'date', '1000-01-01'],
      ['datetime(6)', "'9999-12-31 23:59:59.999999'", 'timestamp_ntz', '9999-12-31 23:59:59.999999'],
      ['timestamp(3)', "'2026-01-01 05:30:00.5'", 'timestamp', '2026-01-01 00:00:00.5+00'],
      ['time', "'-838:59:59'", 'string', '-838:59:59'],
      ['year', '2155', 'short', 2155],
      ['blob', "x'00ff5c0a'", 'binary', '00FF5C0A'],
      ['varbinary(4)', "''", 'binary', ''],
      ['uuid', `'${UUID}'`, 'string', UUID],
      ['json', `'{"a": ${WIDE}}'`, 'string', `{"a": ${WIDE}}`],
      ["enum('sad', 'ok')", "'ok'", 'string', 'ok'],
      ["set('a', 'b')", "'b,a'", 'string', 'a,b'],
      ['text', "''", 'string', ''],
      ['text', "'\\\\N'", 'string', '\\N'],
      ['text collate utf8mb4_bin', `' "é😀"\\t\\r\\n\\0\\\\n '`, 'string', ' "é😀"\t\r\n\0\\n '],
      ['varchar(4) character set latin1', "'é€'", 'string', 'é€'],
    ]);
  });

  test.each([
    ['date', '0000-00-00'],
    ['date', '2026-02-00'],
    ['date', '0000-01-01'],
    ['datetime', '0000-00-00 00:00:00'],
    ['timestamp', '0000-00-00 00:00:00'],
  ])('refuses the %s %s by name, and takes it as text', (type, value) => expectRefused(mariadb, type, value));

  test('a query cannot write, and TLS that is asked for is not given up', async () => {
    const t = setUp(mariadb, 'id int');
    mariadb.sql('CREATE SEQUENCE counter');
    await expect(t.run({ from: 'SELECT nextval(counter) AS n' })).rejects.toThrow(/READ ONLY/);
    await expect(
      t.lake.import(`${mariadb.url}?sslmode=require`, { from: t.from, into: 't' }),
    ).rejects.toThrow(/secure connection/);
  });
});

const SERVERS = [
  {
    name: 'PostgreSQL',
    database: postgres,
    variable: 'PGPASSWORD',
    numbers: (count: number) => `generate_series(1, ${count}) AS seq`,
    copying: "SELECT pid FROM pg_stat_activity WHERE query LIKE 'COPY%endless%' AND state = 'active'",
    endless: 'SELECT generate_series(1, 2000000000) AS endless',
    kill: (id: string) => `SELECT pg_terminate_backend(${id})`,
  },
  {
    name: 'MariaDB',
    database: mariadb,
    variable: 'MYSQL_PWD',
    numbers: (count: number) => `seq_1_to_${count}`,
    copying: "SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT 0%endless%'",
    endless: 'SELECT seq AS endless FROM seq_1_to_2000000000',
    kill: (id: string) => `KILL ${id}`,
  },
];

describe.each(SERVERS)('from $name', ({ database, variable, numbers, copying, endless, kill }) => {
  test('a second import says what to do with the rows, or is refused', async () => {
    const t = setUp(database, 'id int, v text');
    expect(await t.run()).toMatchObject({ version: 0, rows: 0 });
    expect(await t.types()).toEqual({ id: 'integer', v: 'string' });
    t.change("INSERT INTO $t VALUES (1, 'a'), (2, 'b')");
    await t.run();
    await expect(t.run()).rejects.toThrow(/could double.*--mode overwrite/);
    await expect(t.run({ cursor: 'id' })).rejects.toThrow(/no position/);
    expect(await t.run({ mode: 'append' })).toMatchObject({ version: 2, rows: 2 });
    t.change('DELETE FROM $t WHERE id = 1');
    await t.run({ mode: 'overwrite' });
    expect(await t.data()).toEqual([{ id: 2, v: 'b' }]);

    await t.set('key', 'id');
    t.change("UPDATE $t SET v = 'c'; ALTER TABLE $t ADD w int; INSERT INTO $t VALUES (3, 'd', 4)");
    expect((await t.run()).notes).toEqual(['New columns: w.']);
    expect(await t.rows('FROM t ORDER BY id')).toEqual([
      { id: 2, v: 'c', w: null },
      { id: 3, v: 'd', w: 4 },
    ]);
  });

  test('takes a query, and names that need quotes', async () => {
    const t = setUp(database, 'id int');
    const quoted = (text: string) => (database === mariadb ? text.replaceAll('"', '`') : text);
    t.change(
      quoted(
        `CREATE TABLE "Odd 'name?" ("Unit price?" int); INSERT INTO "Odd 'name?" VALUES (5); INSERT INTO $t VALUES (1), (2)`,
      ),
    );
    await t.run({ from: "Odd 'name?", into: 'odd', cursor: 'unit price?' });
    expect(await t.column('FROM odd')).toEqual([5]);
    await t.run({ from: `SELECT max(id) AS top, '?' AS mark FROM ${t.from};` });
    expect(await t.data()).toEqual([{ top: 2, mark: '?' }]);
    await expect(t.run({ from: 'absent', into: 'u' })).rejects.toThrow(/absent/);
    await expect(t.run({ from: 'SELECT 1 AS a, 2 AS a', into: 'u' })).rejects.toThrow(
      /two columns|Duplicate/,
    );
  });

  test('a cursor takes each row once, also those that tie and those that are equal', async () => {
    const t = setUp(database, 'day date, v text');
    const step = async (values: string) => {
      if (values) t.change(`INSERT INTO $t VALUES ${values}`);
      const { version, rows, position } = await t.run({ cursor: 'day' });
      return [version, rows, position];
    };
    expect(await step("('2026-01-01', 'a'), ('2026-01-02', 'b')")).toEqual([0, 2, '2026-01-02']);
    expect(await step('')).toEqual([0, 0, '2026-01-02']);
    expect(await step("('2026-01-02', 'b'), ('2026-01-02', NULL)")).toEqual([1, 2, '2026-01-02']);
    expect(await step("('2026-01-02', ''), ('2026-01-03', 'c')")).toEqual([2, 2, '2026-01-03']);
    await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 0');
    expect(await step('')).toEqual([4, 4, '2026-01-03']);
    expect(await t.column('SELECT v FROM t ORDER BY ALL')).toEqual(['', 'a', 'b', 'b', 'c', null]);
    const path = join(t.folder, 'tables/main/t');
    expect(await deltaRs('DeltaTable(path).to_pyarrow_table().num_rows', { path })).toBe(6);

    t.change("UPDATE $t SET v = 'changed' WHERE v = 'c'");
    await expect(step('')).rejects.toThrow(/cannot be told from the old.*silt.ingest.key/);
    expect((await t.run({ cursor: 'day', mode: 'overwrite' })).rows).toBe(6);
    await t.run({ mode: 'overwrite' });
    await expect(step('')).rejects.toThrow(/no position/);
  });

  test('many ties, some changed, and a new column add no row twice', async () => {
    const t = setUp(database, 'id int PRIMARY KEY, batch int, v int');
    t.change(`INSERT INTO $t SELECT seq, 1, 0 FROM ${numbers(3000)}`);
    await t.run({ cursor: 'batch' });
    t.change(
      'UPDATE $t SET v = 1 WHERE id < 9; DELETE FROM $t WHERE id = 9; ALTER TABLE $t ADD w int DEFAULT 7; INSERT INTO $t VALUES (0, 1, 0, 0)',
    );
    expect((await t.run({ cursor: 'batch' })).rows).toBe(1);
    expect(await t.rows('SELECT count(*) AS n, count(DISTINCT id) AS ids FROM t')).toEqual([
      { n: 3001, ids: 3001 },
    ]);
    expect(JSON.stringify(t.actions(1)).length).toBeLessThan(5000);
    expect(await t.lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
  });

  test.each([
    ['bigint', '9007199254740992', '9007199254740993'],
    ['decimal(30,0)', `1${'0'.repeat(25)}1`, `1${'0'.repeat(25)}2`],
    ['timestamp(6)', "'2026-01-01 00:00:00.000001'", "'2026-01-01 00:00:00.000002'"],
    ['varchar(9)', "'it''s é'", "'it''s ü'"],
  ])('a %s cursor keeps every digit', async (type, ...values) => {
    const t = setUp(database, `c ${type}`);
    for (const value of values) {
      t.change(`INSERT INTO $t VALUES (${value})`);
      expect((await t.run({ cursor: 'c' })).rows).toBe(1);
    }
    expect((await t.run({ cursor: 'c' })).rows).toBe(0);
  });

  test('with a key, a cursor upserts', async () => {
    const t = setUp(database, 'id int, v text, changed int');
    await t.set('key', 'id');
    t.change("INSERT INTO $t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 2)");
    await t.run({ cursor: 'changed' });
    t.change("UPDATE $t SET v = 'A', changed = 3 WHERE id = 1; UPDATE $t SET v = 'B' WHERE id = 2");
    expect((await t.run({ cursor: 'changed' })).rows).toBe(2);
    expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual(['A', 'B', 'c']);
  });

  test('a cursor that would miss rows is refused or noted', async () => {
    const t = setUp(database, 'id int, f float');
    t.change('INSERT INTO $t VALUES (5, 1), (NULL, 1)');
    await expect(t.run({ cursor: 'id' })).rejects.toThrow(/null in some rows/);
    await expect(t.run({ cursor: 'f' })).rejects.toThrow(/cannot be a cursor/);
    await expect(t.run({ cursor: 'nope' })).rejects.toThrow(/no column "nope"/);
    t.change('DELETE FROM $t WHERE id IS NULL');
    await t.run({ cursor: 'id' });
    t.change('UPDATE $t SET id = 1');
    expect((await t.run({ cursor: 'id' })).notes).toEqual([expect.stringContaining('started over')]);
  });

  test('a cursor does not pass the row of an open transaction', async () => {
    const t = setUp(database, 'id int PRIMARY KEY', { limits: { writerWaitMs: 300 } });
    const other = await otherClient(database);
    await other.query('BEGIN');
    await other.query(`INSERT INTO ${t.from} VALUES (1)`);
    t.change('INSERT INTO $t VALUES (2)');
    await expect(t.run({ cursor: 'id' })).rejects.toMatchObject({ code: 'source_busy' });
    expect((await t.run({ into: 'committed' })).rows).toBe(1);
    const waiting = testLake({ folder: t.folder }).lake.import(database.url, {
      from: t.from,
      into: 't',
      cursor: 'id',
    });
    setTimeout(() => void other.query('COMMIT'), 500);
    expect((await waiting).rows).toBe(2);
  });

  test('imports that race add each row once', async () => {
    const t = setUp(database, 'id int, batch int');
    const lakes = [t.lake, ...[1, 2].map(() => testLake({ folder: t.folder }).lake)];
    const race = (options: object) =>
      lakes.map((lake) => lake.import(database.url, { from: t.from, into: 't', ...options }));
    for (const round of [0, 1, 2, 3]) {
      t.change(`INSERT INTO $t SELECT seq + ${round * 20}, ${round >> 1} FROM ${numbers(20)}`);
      const rows = (await Promise.all(race({ cursor: 'batch' }))).map((imported) => imported.rows);
      expect(rows.toSorted((a, b) => a - b)).toEqual([0, 0, 20]);
    }
    await t.lake.sql('CREATE TABLE once (id INT, batch INT)');
    const outcomes = await Promise.allSettled(race({ into: 'once' }));
    expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
    for (const table of ['t', 'once'])
      expect(await t.rows(`SELECT count(*) AS n, count(DISTINCT id) AS ids FROM ${table}`)).toEqual([
        { n: 80, ids: 80 },
      ]);
  });

  test('sees one snapshot while money moves between rows', async () => {
    const t = setUp(database, 'id int PRIMARY KEY, balance int');
    t.change(`INSERT INTO $t SELECT seq, 0 FROM ${numbers(50_000)}`);
    const other = await otherClient(database);
    const state = { isImporting: true, moves: 0 };
    const importing = t.run().finally(() => (state.isImporting = false));
    for (; state.isImporting; state.moves++)
      await other.query(
        `UPDATE ${t.from} SET balance = balance + CASE id WHEN 1 THEN 1 ELSE -1 END WHERE id IN (1, 50000)`,
      );
    await importing;
    expect(state.moves).toBeGreaterThan(1);
    expect(await t.rows('SELECT count(*) AS n, sum(balance) AS total FROM t')).toEqual([
      { n: 50_000, total: 0 },
    ]);
  });

  test.each(['lost', 'cancelled'])('a connection that is %s halfway imports nothing', async (how) => {
    const { lake, rows } = testLake();
    const controller = new AbortController();
    const failure = lake
      .import(database.url, { from: endless, into: 't', signal: controller.signal })
      .catch((error) => error);
    await expect.poll(() => database.sql(copying), { timeout: 30_000 }).not.toBe('');
    if (how === 'lost') database.sql(kill(database.sql(copying)));
    else controller.abort();
    expect((await failure).code).toBe(how === 'lost' ? 'source_failed' : 'cancelled');
    expect(await rows('SHOW TABLES')).toEqual([]);
    await expect.poll(() => database.sql(copying), { timeout: 30_000 }).toBe('');
  });

  test('long rows load, and one past the limit names it', async () => {
    const t = setUp(database, 'v text', { limits: { lineBytes: 10_000 } });
    t.change(`INSERT INTO $t SELECT repeat('x', 9900 - seq * 200) FROM ${numbers(40)}`);
    expect((await t.run({ into: 'long_rows' })).rows).toBe(40);
    t.change("INSERT INTO $t VALUES (repeat('x', 60000)), ('b')");
    await expect(t.run()).rejects.toThrow(/SILT_LIMIT_LINE_BYTES/);
  });

  test('the password comes from the URL or the environment, and goes nowhere', async () => {
    const t = setUp(database, 'id int');
    t.change('INSERT INTO $t VALUES (1)');
    const { url, password } = database;
    const silt = (address: string, env = {}) =>
      launchSilt(
        [
          '--lake',
          t.folder,
          'import',
          address,
          '--from',
          t.from,
          '--into',
          't',
          '--cursor',
          'id',
          '--format',
          'csv',
        ],
        {
          env: { PATH: process.env.PATH, ...env },
        },
      );
    expect(await outputOf(silt(url))).toBe('version,rows,position\n0,1,1\n');
    const bare = url.replace(`:${password}`, '');
    expect(await outputOf(silt(bare, { [variable]: password }))).toBe('version,rows,position\n0,0,1\n');
    expect(await silt(bare).ended).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^error: .*password/),
    });

    vi.stubEnv(variable, '');
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const [address, from] of [
      [url.replace(password, `${password}x`), t.from],
      [`${url}_absent`, t.from],
      [url, `SELECT "${password}"()`],
    ] as const) {
      const error = await t.lake.import(address, { from, into: 'u' }).catch((failure) => failure);
      expect(error.code).toBe('source_failed');
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain(password);
    }
    const files = readdirSync(t.folder, { recursive: true, withFileTypes: true }).filter((entry) =>
      entry.isFile(),
    );
    const stored = files.map((file) => readFileSync(join(file.parentPath, file.name), 'latin1')).join();
    expect(stored).toContain(`:${database.port}/shop`);
    expect(stored).not.toContain(password);
  });

  test('imports twice as much as its heap holds', async () => {
    const folder = temporaryFolder();
    const from = `SELECT seq, repeat('x', 300) AS filler FROM ${numbers(400_000)}`;
    const env = {
      PATH: process.env.PATH,
      NODE_OPTIONS: '--max-old-space-size=64',
      SILT_LIMIT_QUERY_MEMORY_BYTES: String(256 * MIB),
    };
    await outputOf(
      launchSilt(['--lake', folder, 'import', database.url, '--from', from, '--into', 't'], { env }),
    );
    expect(await testLake({ folder }).rows('SELECT sum(seq) AS n, sum(len(filler)) AS bytes FROM t')).toEqual(
      [{ n: 80_000_200_000, bytes: 120_000_000 }],
    );
  });
});

test('the examples of docs/import.md run', async () => {
  postgres.sql('CREATE TABLE orders AS SELECT 1 AS id; CREATE TABLE events AS SELECT 2 AS id');
  mariadb.sql("CREATE TABLE users AS SELECT 3 AS id, 'Oslo' AS city");
  await followPage('docs/import.md', {
    settings: { DATABASE_URL: postgres.url },
    standIns: {
      'PGPASSWORD=…': `PGPASSWORD=${postgres.password}`,
      'ana@db.example.com': `${postgres.user}@${postgres.host}:${postgres.port}`,
      'mysql://ana@localhost/shop': mariadb.url,
    },
  });
});
