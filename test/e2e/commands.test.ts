import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { tableFromIPC } from 'apache-arrow';
import { describe, expect, test } from 'vitest';
import { csvOf, until, workspace } from './workspace.ts';

describe('exit status and streams', () => {
  test.each(['', 'start', 'ingest', 'sql', 'loads', 'retry', 'check'])(
    'silt %s --help shows examples',
    async (name) => {
      const help = await workspace().silt(...(name ? [name] : []), '--help');
      expect(help).toMatchObject({ status: 0, stdout: expect.stringContaining('Examples:'), stderr: '' });
    },
  );

  test.each([
    'frobnicate',
    'ingest t',
    'ingest t a.csv b.csv --as c.csv',
    'sql --format xml',
    'loads --status lost',
    'start --port high',
  ])('silt %s is wrong usage: 2, and only stderr', async (line) => {
    const refusal = await workspace().silt(...line.split(' '));
    expect(refusal).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining('error:') });
  });

  test.each([
    [['sql', 'SELECT * FROM absent'], 'absent'],
    [['sql', 'SELEC 1'], 'SELEC'],
    [['sql', '-f', 'absent.sql'], 'absent.sql'],
    [['sql', 'SELECT 1', '--out', 'absent/out.csv'], 'absent/out.csv'],
    [['ingest', 't', 'absent.csv'], 'absent.csv'],
    [['check', 'absent', '--lake', '.'], 'absent'],
  ])('silt %j fails: 1, and the cause on stderr with no stack', async (args, cause) => {
    const failure = await workspace().silt(...args);
    expect(failure).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining(cause) });
    expect(failure.stderr).not.toMatch(/^\s+at /m);
  });

  test('ingest exits 0 for a new file and for a duplicate', async () => {
    const { write, silt, rows } = workspace();
    write({ 'a.csv': csvOf(0, 2) });
    const loaded = await silt('ingest', 't', 'a.csv');
    expect(loaded).toMatchObject({ status: 0, stdout: expect.stringContaining('committed'), stderr: '' });
    expect(await rows('ingest', 't', 'a.csv')).toMatchObject([{ status: 'duplicate', version: 0, rows: 2 }]);
  });

  test('ingest and retry exit 1 for a rejected file, until a setting mends it', async () => {
    const { write, silt, rows } = workspace();
    write({ 'a.csv': 'id,day\n1,03/04/2026\n' });
    const rejected = await silt('ingest', 't', 'a.csv');
    expect(rejected).toMatchObject({ status: 1, stdout: expect.stringContaining('silt.ingest.dateFormat') });
    expect(await silt('retry')).toMatchObject({ status: 1 });
    await rows('sql', `CREATE TABLE t TBLPROPERTIES ('silt.ingest.dateFormat' = 'DMY')`);
    expect(await rows('retry')).toMatchObject([{ status: 'committed' }]);
    expect(await rows('sql', 'SELECT day FROM t')).toEqual([{ day: '2026-04-03' }]);
  });

  test('check exits 1 and names a data file that is gone', async () => {
    const { rows, silt, list, folder } = workspace();
    await rows('sql', 'CREATE TABLE t AS SELECT 1 AS id');
    const name = list('lake/tables/main/t').find((entry) => entry.endsWith('.parquet'))!;
    rmSync(join(folder, 'lake/tables/main/t', name));
    expect(await silt('check')).toMatchObject({ status: 1, stdout: expect.stringContaining(name) });
  });
});

describe('silt sql', () => {
  const QUERY = `SELECT 9007199254740993 AS id, 'a,b' AS name`;

  test.each([
    ['table', '|               id | name |\n| ---------------: | ---- |\n| 9007199254740993 | a,b  |\n'],
    ['csv', 'id,name\n9007199254740993,"a,b"\n'],
    ['jsonl', '{"id":9007199254740993,"name":"a,b"}\n'],
  ])('prints --format %s and nothing else', async (format, stdout) => {
    expect(await workspace().silt('sql', QUERY, '--format', format)).toMatchObject({
      status: 0,
      stdout,
      stderr: '',
    });
  });

  test('writes --out in the format of its extension, unless --format says another', async () => {
    const { silt, folder } = workspace();
    const written = async (name: string, ...args: string[]) => {
      expect(await silt('sql', QUERY, '--out', name, ...args)).toMatchObject({ status: 0, stdout: '' });
      return readFileSync(join(folder, name));
    };
    expect((await written('a.parquet')).toString('latin1', 0, 4)).toBe('PAR1');
    expect(tableFromIPC(await written('a.arrow')).get(0)?.id).toBe(9007199254740993n);
    expect(String(await written('a.json', '--format', 'csv'))).toMatch(/^id,name\n/);
  });

  test('leaves the --out file as it was when the query fails', async () => {
    const { silt, write } = workspace();
    const [path] = write({ 'out.csv': 'earlier' });
    expect(await silt('sql', 'FROM absent', '--out', 'out.csv')).toMatchObject({ status: 1 });
    expect(readFileSync(path!, 'utf8')).toBe('earlier');
  });

  test('runs a script from -f or stdin, and prints the last result', async () => {
    const { silt, write, begin } = workspace();
    const script = 'SELECT 1 AS a;\nSELECT 2 AS b;\n';
    write({ 'script.sql': script });
    expect((await silt('sql', '-f', 'script.sql', '--format', 'csv')).stdout).toBe('b\n2\n');
    expect((await begin(['sql', '--format', 'csv'], script).ended).stdout).toBe('b\n2\n');
  });

  test('ends stderr with the files read and skipped under --stats', async () => {
    const { silt, rows } = workspace();
    await rows('sql', 'CREATE TABLE t AS SELECT 1 AS id; INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)');
    const { stdout, stderr } = await silt('sql', 'FROM t WHERE id = 2', '--stats', '--format', 'csv');
    expect(stdout).toBe('id\n2\n');
    expect(JSON.parse(stderr.trimEnd().split('\n').at(-1)!)).toEqual({
      filesRead: 1,
      filesSkipped: 2,
      bytesFetched: expect.any(Number),
    });
  });
});

test('Ctrl-C during a long ingest leaves the table as it was, and a rerun loads the file', async ({
  signal,
}) => {
  const { begin, write, rows, list, silt } = workspace();
  const count = 3_000_000;
  write({ 'small.csv': csvOf(-1, 1), 'large.csv': csvOf(0, count) });
  await rows('ingest', 't', 'small.csv');
  const before = list('lake/tables/main/t');

  const { child, ended, isRunning } = begin(['ingest', 't', 'large.csv']);
  const isWriting = () =>
    list('lake/tables/main/t').length > before.length ||
    list('scratch').some((name) => list(`scratch/${name}`).length > 0);
  await until(() => !isRunning() || isWriting(), signal);
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ status: 1, stdout: '', stderr: expect.stringMatching(/cancel|stop/i) });
  expect(list('scratch')).toEqual([]);
  expect(list('lake/tables/main/t')).toEqual(before);
  expect(await rows('sql', 'SELECT count(*) AS n FROM t')).toEqual([{ n: 1 }]);
  expect(await silt('check')).toMatchObject({ status: 0 });
  expect(await rows('ingest', 't', 'large.csv')).toMatchObject([
    { status: 'committed', version: 1, rows: count },
  ]);
});

test('a dry run shows columns, rows and rejections, and makes no table', async () => {
  const { silt, rows, write } = workspace();
  write({ 'a.csv': 'id,day\n1,2026-01-02\n', 'b.csv': 'id,day\n2,03/04/2026\n' });
  const { status, stdout } = await silt('ingest', 't', 'a.csv', 'b.csv', '--dry-run');
  expect(status).toBe(1);
  expect(stdout).toMatch(/main.t \(a new table\)\nt\/a.csv would load 1 row.\nt\/b.csv would be rejected/);
  expect(stdout).toMatch(/\| day +\| date +\| new[^]*\| 1 +\| 2026-01-02 \|/);
  expect(await rows('ingest', 't', 'a.csv', '--dry-run')).toMatchObject([
    { isNew: true, firstRows: [['1', '2026-01-02']] },
  ]);
  expect(await rows('loads')).toEqual([]);
});
