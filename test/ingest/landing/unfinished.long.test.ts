import { appendFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hurriedRuntime } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';

function folderLake() {
  const runtime = hurriedRuntime();
  const t = testLake({ runtime });
  const deliver = async (key: string, writer?: 'slow') =>
    t.lake.files.land([{ ...(await t.stores.landing.head(key))!, writer }]);
  const statuses = async (key: string, writer?: 'slow') =>
    (await deliver(key, writer)).receipts.map(({ status }) => status);
  const write = (key: string, content: string | Buffer) => {
    const [path] = writeFiles(t.folder, { [`landing/${key}`]: content });
    return path!;
  };
  return { ...t, runtime, deliver, statuses, write };
}

test.each([
  ['a.csv', 'id,v\n1,1', 'no line end'],
  ['a.csv', 'id,v\n', 'only one line'],
  ['a.csv', 'id,v\n1,1\n\0\0', 'NUL bytes'],
  ['a.csv', Buffer.from('\ufeffid,v\r\n1,1', 'utf16le'), 'no line end'],
  ['a.jsonl', '{"id": 1}\n{"id": 2', 'not closed'],
])('%s that holds %j is pending, and leaves no table or receipt', async (name, content, reason) => {
  const t = folderLake();
  t.write(`t/${name}`, content);
  expect(await t.deliver(`t/${name}`)).toMatchObject({
    receipts: [{ status: 'pending', notes: [expect.stringContaining(reason)] }],
    unfinished: [{ file: `t/${name}` }],
  });
  expect((await t.lake.files.loads()).rows).toEqual([]);
});

test.each([
  ['a.csv', 'id,v\n1,1\n'],
  ['a.json', '[{"id": 1}]'],
  ['a.jsonl', '{"id": 1}'],
])('%s that holds %j loads at once', async (name, content) => {
  const t = folderLake();
  t.write(`t/${name}`, content);
  expect(await t.statuses(`t/${name}`)).toEqual(['committed']);
});

test('a writer that goes on within the wait has its file loaded once', async () => {
  const t = folderLake();
  await t.load('t/other.csv', 'id,v\n0,0\n');
  const path = t.write('t/a.csv', 'id,v,zip\n1,1,12');
  await t.deliver('t/a.csv');
  appendFileSync(path, 'AB\n2,2,007\n');
  expect((await t.deliver('t/a.csv')).receipts).toMatchObject([{ status: 'committed', version: 1 }]);
  expect(await t.column('SELECT zip FROM t ORDER BY id')).toEqual([null, '12AB', '007']);
});

test('a file with no last line end loads once it has been still, which a sweep waits for', async () => {
  const t = folderLake();
  t.write('t/a.csv', 'id\n1');
  const startMs = t.runtime.now();
  expect(await t.lake.files.sweep()).toMatchObject({ receipts: [{ status: 'committed', rows: 1 }] });
  expect(t.runtime.now() - startMs).toBeGreaterThan(9000);
});

test('a file that is dropped, uploaded or renamed into place is whole', async () => {
  const t = folderLake();
  const [dropped, moved] = writeFiles(temporaryFolder(), { 'a.csv': 'id\n1', 'b.csv': 'id\n2' });
  await t.lake.files.drop('t', [dropped!]);
  await t.stores.landing.put('t/c.csv', Buffer.from('id\n3'));
  expect([await t.statuses('t/a.csv'), await t.statuses('t/c.csv')]).toEqual([['committed'], ['committed']]);
  renameSync(moved!, join(t.folder, 'landing/t/b.csv'));
  expect(await t.statuses('t/b.csv')).toEqual(['committed']);
});

test('a log that always ends within a row has its whole rows loaded', async () => {
  const t = folderLake();
  const path = t.write('t/a.csv', 'id,v\n1,a\n2');
  expect(await t.statuses('t/a.csv', 'slow')).toEqual(['committed', 'pending']);
  appendFileSync(path, '2,b\n3');
  await t.deliver('t/a.csv', 'slow');
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 22]);
  appendFileSync(path, '3,c');
  await t.deliver('t/a.csv', 'slow');
  await t.lake.files.sweep();
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 22, 33]);
});

test('an upload does not overwrite a file that was waiting to be still', async () => {
  const t = folderLake();
  await t.set('mode', 'append');
  t.write('t/a.csv', 'id\n1');
  const path = join(temporaryFolder(), 'upload');
  writeFileSync(path, 'id\n2\n');
  await t.lake.files.receive('t/a.csv', path, '');
  await t.lake.files.sweep();
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2]);
});
