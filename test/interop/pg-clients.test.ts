// Each client is pointed at `silt pg` and at a real PostgreSQL that holds the same rows, and must see no difference.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { beforeAll, expect, test } from 'vitest';
import { launch, outputOf } from '../support/cli.ts';
import { pythonWith } from '../support/python.ts';
import { startSiltPg } from '../support/silt-pg.ts';
import { startPostgres } from './databases.ts';
import { jarOf } from './spark/jars.ts';

const WIDE = '-1234567890123456789012345678.0123456789';
const TEXT = `'tab\there\nline\r \\N \\ "q" ''s'' é 😀'`;

/** Each column's name, its types in the lake and in PostgreSQL, and its values, as pairs where the two differ. */
const COLUMNS: [string, string, string, ...(string | [string, string])[]][] = [
  ['flag', 'BOOLEAN', 'boolean', 'true', 'false'],
  ['tiny', 'TINYINT', 'smallint', '-128', '127'],
  ['small', 'SMALLINT', 'smallint', '-32768', '32767'],
  ['big', 'BIGINT', 'bigint', '9223372036854775807', "'-9223372036854775808'"],
  ['single', 'FLOAT', 'real', "'1.1'", "'-Infinity'"],
  ['wide', 'DOUBLE', 'float8', "'0.30000000000000004'", "'NaN'"],
  ['exact', 'DECIMAL(38,10)', 'numeric(38,10)', `'${WIDE}'`, "'0.0000010000'"],
  ['share', 'DECIMAL(3,3)', 'numeric(3,3)', "'-0.001'", '0'],
  ['words', 'STRING', 'text', TEXT, "''"],
  ['bytes', 'BINARY', 'bytea', "'\\x005cff0a'::bytea", "''::bytea"],
  ['day', 'DATE', 'date', "'9999-12-31'", "'0001-01-01'"],
  [
    'instant',
    'TIMESTAMP',
    'timestamptz',
    "'2026-12-01 01:02:03.456789+05:30'",
    "'1969-12-31 23:59:59.999999+00'",
  ],
  ['clock', 'TIMESTAMP_NTZ', 'timestamp', "'2026-03-29 02:30:00.000001'", "'1900-01-01 00:00:00'"],
  ['numbers', 'ARRAY<BIGINT>', 'bigint[]', 'ARRAY[9007199254740993, NULL]', 'ARRAY[]::bigint[]'],
  ['texts', 'ARRAY<STRING>', 'text[]', `ARRAY[${TEXT}, NULL, 'NULL', '']`, "ARRAY['{a,b}']"],
  [
    'place',
    'STRUCT<n: BIGINT, s: STRING>',
    'json',
    ["{'n': 9007199254740993, 's': 'a\"'}", `'{"n":9007199254740993,"s":"a\\""}'`],
    'NULL',
  ],
  ['pairs', 'MAP<STRING, ARRAY<INT>>', 'json', ["MAP {'k': [1, NULL]}", `'{"k":[1,null]}'`], 'NULL'],
];

function setup(side: 0 | 1) {
  const columns = ['id INT NOT NULL', ...COLUMNS.map((column) => `${column[0]} ${String(column[1 + side])}`)];
  const rows = [3, 4, 5].map((at) => [
    at - 2,
    ...COLUMNS.map((column) => [column[at] ?? 'NULL'].flat().at(-side)),
  ]);
  return `CREATE TABLE main.every (${columns.join()}); CREATE TABLE main.written (${columns.slice(0, -2).join()});
    ${rows.map((row) => `INSERT INTO main.every VALUES (${row.join()});`).join('\n')}
    COMMENT ON COLUMN main.every.words IS 'It''s text'; CREATE VIEW main.ids AS SELECT id FROM main.every`;
}

const here = (name: string) => join(import.meta.dirname, 'pg', name);
const psql = (url: string, ...commands: string[]) =>
  outputOf(
    launch('psql', ['-X', '-v', 'ON_ERROR_STOP=1', url, ...commands.flatMap((command) => ['-c', command])], {
      env: { PATH: process.env.PATH, PGCLIENTENCODING: 'UTF8' },
    }),
  );
let urls: [ours: string, theirs: string];

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), 'silt-pg-'));
  const [ours, theirs] = await Promise.all([startSiltPg(folder), startPostgres()]);
  urls = [ours.url, theirs.url.replace('postgres:', 'postgresql:')];
  theirs.sql(
    `CREATE SCHEMA main; ALTER ROLE silt SET search_path = main; ALTER ROLE silt SET TimeZone = 'UTC'; ${setup(1)}`,
  );
  await psql(ours.url, setup(0));
  return async () => {
    const [{ status, stderr }] = await Promise.all([ours.stop(), theirs.stop()]);
    rmSync(folder, { recursive: true });
    expect([status, stderr.trim().split('\n').length]).toEqual([0, 1]);
  };
});

test('psql lists, describes, prints and copies', async () => {
  const rows = 'SELECT * FROM every ORDER BY id';
  const commands = [
    '\\d every',
    '\\d+ every',
    '\\d ids',
    rows,
    `\\copy (${rows}) to stdout`,
    `\\copy (${rows}) to stdout csv header`,
  ];
  const [ours, theirs] = await Promise.all(urls.map((url) => psql(url, ...commands)));
  expect(ours).toBe(theirs);
  expect(ours).toContain(WIDE);
  const tables = 'main|every|table|siltlake\nmain|written|table|siltlake\n';
  expect(
    await psql(urls[0], '\\set QUIET', '\\a', '\\t', '\\dn', '\\dt', '\\d', '\\copy ids (id) to stdout'),
  ).toMatch(`main|siltlake\n${tables}${tables.replace('\n', '\nmain|ids|view|siltlake\n')}`);
  expect(await psql(urls[0], '\\l')).toContain(' lake ');
});

test('node-postgres reads every type, and writes it back as parameters', async () => {
  const [ours, theirs] = await Promise.all(
    urls.map(async (connectionString) => {
      const client = new pg.Client({ connectionString });
      await client.on('error', () => undefined).connect();
      const { rows, fields } = await client.query({
        text: 'SELECT * FROM every WHERE id > $1 ORDER BY id',
        values: [0],
        rowMode: 'array',
      });
      await client.query('BEGIN');
      for (const values of rows.map((row) => row.slice(0, -2)))
        await client.query(
          `INSERT INTO written VALUES (${values.map((_, index) => `$${index + 1}`).join()})`,
          values,
        );
      const written = (await client.query('SELECT * FROM written ORDER BY id')).rows;
      await client.end();
      return {
        rows,
        written,
        types: fields.map(({ dataTypeID, dataTypeModifier }) => [dataTypeID, dataTypeModifier]),
      };
    }),
  );
  expect(ours).toEqual(theirs);
  expect(ours!.written[0]).toMatchObject({ exact: WIDE, big: '9223372036854775807' });
});

test('psycopg reads and writes every type in text and in binary, SQLAlchemy reflects it, and pandas reads it', async () => {
  const output = await outputOf(launch(pythonWith(here('requirements.txt')), [here('client.py'), ...urls]));
  const [ours, theirs] = output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(ours).toEqual(theirs);
  for (const way of ['text', 'binary', 'cursor', 'copy', '%t', '%b', 'frame'])
    expect(ours[way][0]).toContain(`Decimal('${WIDE}')`);
});

test('pgjdbc reads the metadata, and reads and writes every type in text and in binary', async () => {
  const jdbcUrls = urls.map((url) => {
    const { host, pathname, username, password } = new URL(url);
    return `jdbc:postgresql://${host}${pathname}?user=${username}&password=${password}`;
  });
  const java = [
    '-XX:TieredStopAtLevel=1',
    '-Dfile.encoding=UTF-8',
    '-Duser.timezone=Asia/Kolkata',
    '-cp',
    jarOf('org.postgresql:postgresql:42.7.7'),
  ];
  const [ours, theirs] = (await outputOf(launch('java', [...java, here('Client.java'), ...jdbcUrls]))).split(
    '-----\n',
  );
  expect(ours).toBe(theirs);
  expect(ours).toContain('table [ids, VIEW]');
  expect(ours!.split(WIDE)).toHaveLength(5);
});
