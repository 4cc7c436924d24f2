import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';
import { workbook } from '../../support/workbook.ts';

const STATEMENT =
  /(CREATE TABLE IF NOT EXISTS \S+; )?(ALTER TABLE \S+ ADD COLUMNS .*?\); )?ALTER TABLE \S+ (ALTER COLUMN .*? TYPE STRING|SET TBLPROPERTIES \('[^']*' = '(?:[^']|'')*'\))/g;

const statementsIn = (error: string) => error.match(STATEMENT) ?? [];

type TestLake = ReturnType<typeof testLake>;

async function retry(t: TestLake) {
  const receipts = await t.lake.files.retry('t');
  return receipts.map(({ status, error }) => error ?? status);
}

interface Kind {
  setup?: string;
  earlier?: string;
  name?: string;
  file: string | Buffer;
  select?: string;
  values: unknown[];
}

const KINDS: Record<string, Kind> = {
  'a code among numbers': { earlier: 'id,v\n1,10001', file: 'id,v\n2,02134', values: ['10001', '02134'] },
  'a word among numbers': { earlier: 'id,v\n1,1.5', file: 'id,v\n2,high', values: ['1.5', 'high'] },
  'a word that may mean null': { earlier: 'id,v\n1,7', file: 'id,v\n2,N/A', values: ['7', 'N/A'] },
  'a word among booleans': { earlier: 'id,v\n1,true', file: 'id,v\n2,maybe', values: ['true', 'maybe'] },
  'a number past a declared type': {
    setup: 'CREATE TABLE t (id INT, v DECIMAL(4,1))',
    file: 'id,v\n1,2.55\n2,123456',
    values: ['2.55', '123456'],
  },
  'a day that does not exist': {
    earlier: 'id,v\n1,2026-01-02',
    file: 'id,v\n2,31/02/2026',
    values: ['2026-01-02', '31/02/2026'],
  },
  'a date in doubt': { file: 'id,v\n1,03/04/2026', values: ['2026-04-03'] },
  'a year of two digits': { file: 'id,v\n1,12/25/45', values: ['2045-12-25'] },
  'dates in both orders, in a new table': {
    file: 'id,v\n1,25/12/2026\n2,12/25/2026',
    values: ['25/12/2026', '12/25/2026'],
  },
  'a date against the stated order': {
    setup: "CREATE TABLE t (id INT, v DATE) TBLPROPERTIES ('silt.ingest.dateFormat' = 'DMY')",
    file: 'id,v\n1,12/25/2026',
    values: ['12/25/2026'],
  },
  'a decimal mark in doubt': { file: 'id;v\n1;1,234', values: [1.234] },
  'a column named by a keyword': {
    earlier: 'id,order\n1,1',
    file: 'id,order\n2,x',
    select: '"order"',
    values: ['1', 'x'],
  },
  'a column whose name needs quotes': {
    earlier: 'id,Größe.cm\n1,1',
    file: 'id,Größe.cm\n2,x',
    select: '"Größe.cm"',
    values: ['1', 'x'],
  },
  'a key column': {
    setup: "CREATE TABLE t TBLPROPERTIES ('silt.ingest.key' = 'v')",
    earlier: 'id,v\n1,1',
    file: 'id,v\n2,A-1',
    values: ['1', 'A-1'],
  },
  'a partition column': {
    setup: 'CREATE TABLE t (id INT, v INT) PARTITIONED BY (v)',
    earlier: 'id,v\n1,1',
    file: 'id,v\n2,x',
    values: ['1', 'x'],
  },
  'text where there were objects': {
    earlier: '{"id":1,"v":{"a":1}}',
    file: '{"id":2,"v":"x"}',
    values: ['{"a":1}', 'x'],
  },
  'text in a nested number': {
    earlier: '{"id":1,"v":{"a":1}}',
    file: '{"id":2,"v":{"a":"x"}}',
    values: [{ a: '1' }, { a: 'x' }],
  },
  'text in a list of numbers': {
    earlier: '{"id":1,"v":[1]}',
    file: '{"id":2,"v":["x"]}',
    values: [['1'], ['x']],
  },
  'a nested key twice': {
    earlier: '{"id":1,"v":{"a":1}}',
    file: '{"id":2,"v":{"a":2,"a":3}}',
    values: ['{"a":1}', '{"a":2,"a":3}'],
  },
  'a new field': {
    setup: 'CREATE TABLE t (id INT, v STRUCT<a: INT>)',
    file: '{"id":1,"v":{"a":1,"b":"x"}}',
    values: [{ a: 1, b: 'x' }],
  },
  'a new column': { setup: 'CREATE TABLE t (id INT)', file: 'id,v\n1,x', values: ['x'] },
  'a renamed column': { earlier: 'id,v\n1,a', file: 'id,w\n2,b', values: ['a', 'b'] },
  'no header': { setup: 'CREATE TABLE t (id INT, v STRING)', file: '1,a\n2,b', values: ['a', 'b'] },
  'another encoding': { file: Buffer.from('id,v\n1,café\n', 'latin1'), values: ['café'] },
  'UTF-16': { file: Buffer.from('\ufeffid,v\n1,café\n', 'utf16le'), values: ['café'] },
  'a total': { file: 'id,v\n1,2\n2,3\nTotal,5', values: [2, 3] },
  'backslash escapes': { file: 'id,v\n1,"a \\"b\\", c"', values: ['a "b", c'] },
  'a corrected file': { earlier: 'id,v\n1,a', name: 'a', file: 'id,v\n1,b', values: ['b'] },
  'a workbook of two tables': {
    name: 'b.xlsx',
    file: Buffer.from(
      workbook({
        North: [
          ['id', 'v'],
          [1, 'a'],
        ],
        South: [
          ['id', 'v'],
          [2, 'b'],
        ],
      }),
    ),
    values: ['a'],
  },
  'rows that tie on their key': {
    setup: "CREATE TABLE t TBLPROPERTIES ('silt.ingest.key' = 'id')",
    file: 'id,v,updated_at\n1,new,2\n1,old,1',
    values: ['new'],
  },
  'text that is no table': {
    name: 'b.log',
    file: 'started\nstopped at noon',
    select: 'line, 1 AS id',
    values: ['started', 'stopped at noon'],
  },
};

test.each(Object.entries(KINDS))(
  'the first statement in the rejection of %s loads every value',
  async (_, { setup, earlier, name = 'b', file, select = 'v', values }) => {
    const t = testLake();
    if (setup) await t.lake.sql(setup);
    if (earlier) await t.load('t/a', `${earlier}\n`);
    const error = await t.rejection(`t/${name}`, typeof file === 'string' ? `${file}\n` : file);
    const [statement] = statementsIn(error);
    expect(statement, error).toBeDefined();
    await t.lake.sql(statement!);
    expect(await retry(t), error).toEqual(['committed']);
    expect(await t.column(`SELECT ${select} FROM t ORDER BY id, 1`)).toEqual(values);
  },
);

test('a word that means something is never offered as a null', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,v\n1,1\n');
  expect(await t.rejection('t/b.csv', 'id,v\n2,high\n')).not.toContain('nullValues');
});

test('a second word for null joins the first', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,v\n1,1\n');
  for (const [name, rows] of Object.entries({ b: '2,N/A', c: '3,-\n4,N/A' })) {
    await t.lake.sql(statementsIn(await t.rejection(`t/${name}.csv`, `id,v\n${rows}\n`)).at(-1)!);
    expect(await retry(t)).toEqual(['committed']);
  }
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual([1, null, null, null]);
});

test('a second rename joins the first', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,v,w\n1,a,b\n');
  for (const [name, text] of Object.entries({ b: 'id,v2,w\n2,c,d\n', c: 'id,v2,w2\n3,e,f\n' })) {
    await t.lake.sql(statementsIn(await t.rejection(`t/${name}.csv`, text))[0]!);
    expect(await retry(t)).toEqual(['committed']);
  }
  expect(await t.column('SELECT v || w FROM t ORDER BY id')).toEqual(['ab', 'cd', 'ef']);
});

test('a column that another is generated from is offered no ALTER, which would be refused', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (v INT, twice INT GENERATED ALWAYS AS (v * 2))');
  expect(statementsIn(await t.rejection('t/a.csv', 'v\nx\n'))).toEqual([]);
});

test.each([
  [
    'UTF-8 with one character cut short',
    Buffer.concat([Buffer.from('id,v\n1,café\n2,caf'), Buffer.from([0xc3, 10])]),
  ],
  ['Shift JIS', Buffer.concat([Buffer.from('id,v\n1,'), Buffer.from('82b182f182c982bf82cd0a', 'hex')])],
  ['bytes that are no text', Buffer.concat([Buffer.from('id,v\n1,'), Buffer.from('789c0304e91b0a', 'hex')])],
])('%s is not offered windows-1252, which would load it garbled', async (_, bytes) => {
  const error = await testLake().rejection('t/a.csv', bytes);
  expect(error).toContain('line');
  expect(error).not.toContain('windows-1252');
});

test('data that is gzipped twice needs no remedy', async () => {
  const t = testLake();
  await t.load('t/a.csv.gz', gzipSync(gzipSync('id,v\n1,é\n')));
  expect(await t.column('SELECT v FROM t')).toEqual(['é']);
});

test('a backfill says why it loaded nothing', async () => {
  const t = testLake();
  const backfill = async (folder: string) => t.lake.jobs.wait((await t.lake.jobs.backfill(folder)).id);
  await t.load('t/a.csv', 'id,v\n1,1\n');
  await t.load('t/b.csv', 'id,v\n2,2\n');
  await t.rejection('t/c.csv', 'id,v\n3,x\n');
  await t.lake.files.unload('t', 't/b.csv');
  const { result } = await backfill('t');
  expect(result).toMatchObject({
    files: 3,
    committed: 0,
    why: expect.stringMatching(/1 file was loaded before; 1 file was rejected .*; 1 file was taken out/),
  });
  await t.stores.landing.put('u/.hidden.csv', Buffer.from('id\n1\n'));
  expect((await backfill('u')).error?.detail).toMatch(/"u\/\.hidden\.csv", is ignored/);
});

test('a cell that looks like a setting is not made a statement', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE t (id INT)');
  const error = await t.rejection('t/a.csv', "id\n1\n'silt.ingest.mode' = 'snapshot'\n");
  expect(statementsIn(error)).toEqual(['ALTER TABLE main.t ALTER COLUMN id TYPE STRING']);
});
