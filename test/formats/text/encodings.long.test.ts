import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test.each(['windows-1252', 'utf-16le'])(
  "a program's rows keep their text where files are in %s",
  async (encoding) => {
    const t = testLake();
    await t.set('encoding', encoding);
    await t.lake.table('t').append([{ name: 'café 東京' }]);
    expect(await t.data()).toEqual([{ name: 'café 東京' }]);
  },
);

test('a feed that changes to UTF-8 is rejected, and loads whole after the statement named', async () => {
  const t = testLake();
  await t.set('encoding', 'windows-1252');
  await t.load('t/a.csv', Buffer.from('id,name\n1,NESCAFÉ®\n', 'latin1'));
  await t.load('t/b.csv', 'id,name\n2,tea\n');
  const reason = await t.rejection('t/c.csv', 'id,name\n3,café\n');
  expect(await t.rejection('t/d.csv', '\ufeffid,name\n4,milk\n')).toContain('is in UTF-8');
  await t.lake.sql(/ALTER TABLE .*\)/.exec(reason)![0]);
  await t.lake.files.retry('t');
  expect(await t.column('SELECT name FROM t ORDER BY id')).toEqual(['NESCAFÉ®', 'tea', 'café', 'milk']);
});
