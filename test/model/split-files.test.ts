import { gzipSync } from 'node:zlib';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { sha256 } from '../../lib/base/hash.ts';
import { memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const ROWS = 400;
const rowsOf = (row: (id: number) => string, count = ROWS) =>
  Array.from({ length: count }, (_, id) => row(id));
const last = <T, U>(id: number, value: T, usual: U) => (id === ROWS - 1 ? value : usual);

function splittingLake() {
  const t = testLake({ store: memoryStore(), limits: { wholeFileBytes: 6000 } });
  /** Drops a file that must become a job, and returns its receipts once that has ended. */
  const split = async (key: string, content: string | Uint8Array) => {
    const { status, notes } = await t.drop(key, content);
    expect(status).toBe('pending');
    const job = await t.lake.jobs.wait(/job (\w+)/.exec(notes.join())![1]!);
    return { job, receipts: (await t.lake.files.loads({ file: key })).rows };
  };
  return { ...t, split };
}

const numbers = rowsOf((id) => `${id},${'x'.repeat(20)}\n`).join('');
const objects = rowsOf((id) =>
  JSON.stringify({
    id,
    price: last(id, 0.5, 1),
    keys: { [`k${id >> 1}`]: 1 },
    note: last(id, { a: '}\n' }, null),
  }),
).map((line) => line.padEnd(24));

// In each, only a late row settles a column's type.
test.each<[string, string | Uint8Array]>([
  [
    'quoted.csv',
    `Sales of 2026\n\nid;day;note;code\r\n${rowsOf((id) => `${id};${last(id, 13, '01')}/02/2026;"a\n${id};b;""c""";${last(id, '007', 7)}\r\n`).join('')}`,
  ],
  ['month=01/lines.jsonl.gz', gzipSync(objects.slice(-250).join('\n'))],
  ['array.json', `[\n${objects.slice(-120).join(',\n')}\n]`],
  [
    'groups.parquet',
    new Uint8Array(
      parquetWriteBuffer({
        columnData: [
          { name: 'id', data: [...Array(ROWS).keys()], type: 'INT32' },
          { name: 'text', data: rowsOf((id) => sha256(String(id)).slice(0, 16)), type: 'STRING' },
        ],
        rowGroupSize: 20,
      }),
    ),
  ],
])('%s is split, and gives the one commit, types and rows of a whole load', async (name, content) => {
  const [whole, pieces] = [testLake({ store: memoryStore() }), splittingLake()];
  const { at: _, ...expected } = await whole.load(`t/${name}`, content);
  const { job, receipts } = await pieces.split(`t/${name}`, content);
  expect([job.error, receipts]).toMatchObject([undefined, [expected]]);
  expect(await pieces.types()).toEqual(await whole.types());
  const all = 'SELECT * EXCLUDE (_ingested_at) FROM t ORDER BY id';
  expect(await pieces.rows(all)).toEqual(await whole.rows(all));
  expect(await pieces.lake.table('t').describe()).toMatchObject({
    version: 0,
    numFiles: expect.toSatisfy((files) => files > 2),
  });
  expect((await pieces.lake.files.sweep()).receipts).toEqual([]);
});

test.each([
  ['a value that does not fit', `id,name\n${numbers}oops,x\n1,x\n`, 'At line 402: "oops" does not fit'],
  ['a short row', `id,name\n${numbers}1\n1,x\n`, 'The row at line 402 has 1 cells'],
  ['a total', `id,name\n${numbers}Total,9\n`, 'looks like a total'],
  ['a cut-off archive', gzipSync(`id,name\n${numbers.repeat(40)}`).subarray(0, -4), 'cut off'],
])('%s in the last piece rejects all of the file', async (_, content, message) => {
  const { lake, split, stores } = splittingLake();
  await lake.sql('CREATE TABLE t (id BIGINT, name STRING)');
  const { job, receipts } = await split('t/a.csv', content);
  expect([job.status, receipts]).toMatchObject([
    'failed',
    [{ status: 'rejected', error: expect.stringContaining(message) }],
  ]);
  expect(
    (await toArray(stores.tables.list('main/t/'))).filter(({ key }) => key.endsWith('.parquet')),
  ).toEqual([]);
});

test('a split file that has grown replaces its rows, widens a column, and can be unloaded', async () => {
  const { lake, load, split, set, column, types } = splittingLake();
  await set('footerRows', '0');
  await load('t/other.csv', 'id,name\n-1,y\n');
  await load('t/a.csv', `id,name\n${numbers.slice(0, 23)}`);
  const { receipts } = await split('t/a.csv', `id,name\n${numbers}0.5,z\n`);
  expect(receipts.map(({ status }) => status)).toEqual(['superseded', 'committed']);
  expect([await types(), await column('SELECT count(*) FROM t')]).toEqual([
    { id: 'double', name: 'string' },
    [ROWS + 2],
  ]);
  await lake.files.unload('t', 'a.csv');
  expect(await column('SELECT id FROM t')).toEqual([-1]);
});

test('a split file that has grown adds only its new rows, or waits for a machine that can mend its cut row', async () => {
  const { lake, split, column } = splittingLake();
  const more = (from: number) => rowsOf((id) => `${from + id},y\n`, 100).join('');
  await split('t/a.csv', `id,name\n${numbers}`);
  await lake.sql('DELETE FROM t WHERE id < 10');
  const grown = `id,name\n${numbers}${more(ROWS)}500,cu`;
  expect((await split('t/a.csv', grown)).receipts.at(-1)).toMatchObject({ status: 'committed', rows: 501 });
  const summary = 'SELECT [count(*), count(DISTINCT id), min(id), max(id)] FROM t';
  expect(await column(summary)).toEqual([[491, 491, 10, 500]]);
  expect((await split('t/a.csv', `${grown}t\n`)).receipts.at(-1)?.error).toContain('silt retry');
  expect(await column(summary)).toEqual([[491, 491, 10, 500]]);
});

test('a footer is taken off the last piece alone', async () => {
  const { set, split } = splittingLake();
  await set('footerRows', '1');
  expect((await split('t/a.csv', `id,name\n${numbers}end\n`)).receipts).toMatchObject([{ rows: ROWS }]);
});

test('a file that is split is known again when it is compressed and moved, and when it has been erased', async () => {
  const t = splittingLake();
  const content = `id,name\n${numbers}`;
  await t.split('t/a.csv', content);
  await t.stores.landing.delete(['t/a.csv']);
  await t.split('t/a.csv.gz', gzipSync(content));
  await t.split('t/a.csv.gz', gzipSync(`${content}400,y\n`));
  expect(await t.column('SELECT count(*) FROM t')).toEqual([ROWS + 1]);
  await t.lake.sql('PURGE FROM t WHERE id = 7');
  const { receipts } = await t.split('t/b.csv.gz', gzipSync(`${content}400,y\n401,z\n`));
  expect([receipts, await t.column('SELECT count(*) FROM t')]).toMatchObject([
    [{ code: 'purged_file' }],
    [ROWS],
  ]);
});
