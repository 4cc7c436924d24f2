import { appendFileSync, cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { tableFromArrays, tableToIPC } from 'apache-arrow';
import { describe, expect, test } from 'vitest';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { intercepted, isLogEntry, memoryStore } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

/** A lake whose clock is a minute ahead, so that every file in its landing folder has long been still. */
async function folderLake(settings: Record<string, string> = {}, create?: string) {
  const t = testLake({ runtime: { ...systemRuntime, now: () => Date.now() + 60_000 } });
  if (create) await t.lake.sql(create);
  for (const [name, value] of Object.entries(settings)) await t.set(name, value);
  const append = async (bytes: string | Buffer, name = 'a.csv') => {
    const path = join(t.folder, 'landing/t', name);
    mkdirSync(dirname(path), { recursive: true });
    appendFileSync(path, bytes);
    const { receipts, failures } = await t.lake.files.sweep();
    if (failures[0]) throw failures[0].error;
    return receipts[0]!;
  };
  const held = async () => (await t.data()).map((row) => Object.values(row).map(String).join()).toSorted();
  const badLines = () => t.column('SELECT line FROM t_bad_rows ORDER BY line');
  return { ...t, append, held, badLines };
}

const gz = (text: string) => gzipSync(text);
const json = (rows: string) =>
  rows.replace('id,v\n', '').replace(/(\w+),(\w+)\n/g, '{"id": $1, "v": "$2"}\n');

describe.each([
  ['a.csv', (text: string) => text, {}],
  ['a.csv.gz', gz, {}],
  ['a.jsonl', json, {}],
  ['a.csv', (text: string) => text, { key: 'id' }],
  ['a.csv', (text: string) => text, { mode: 'append', badRows: 'quarantine' }],
  ['a.csv', (text: string) => Buffer.from(text, 'utf16le'), { encoding: 'utf-16le' }],
] as const)('growth of %s %#', (name, encode, settings) => {
  test('leaves what DELETE, UPDATE and a copy with its lineage did, and unload takes every part', async () => {
    const t = await folderLake(settings);
    await t.append(encode('id,v\n1,a\n2,b\n3,c\n'), name);
    await t.lake.sql(`DELETE FROM t WHERE id = 1; UPDATE t SET v = 'x' WHERE id = 2;
      INSERT INTO t SELECT 30, v, _source_file, _ingested_at FROM t WHERE id = 3`);
    await t.append(encode('4,d\n'), name);
    expect(await t.append(encode('5,e\n'), name)).toMatchObject({ status: 'committed', rows: 5 });
    expect(await t.held()).toEqual(['2,x', '3,c', '30,c', '4,d', '5,e']);
    expect(await t.lake.files.unload('t', name)).toMatchObject({ rows: 5 });
  });
});

describe('growth', () => {
  test('is a plain append, which a table takes that has no lineage and only takes appends', async () => {
    const t = await folderLake(
      {},
      "CREATE TABLE t (id INT, v STRING) PARTITIONED BY (v) TBLPROPERTIES ('delta.appendOnly' = 'true')",
    );
    await t.append('id,v\n1,a\n');
    const { version } = await t.append('2,b\n');
    expect(await t.held()).toEqual(['1,a', '2,b']);
    expect(t.actions(version!).filter(({ remove }) => remove)).toEqual([]);
  });

  test('doubles nothing after INSERT OVERWRITE', async () => {
    const t = await folderLake();
    await t.append('id,v\n1,a\n');
    await t.lake.sql('INSERT OVERWRITE t SELECT id, v, NULL, NULL FROM t');
    await t.append('2,b\n');
    expect(await t.held()).toEqual(['1,a', '2,b']);
  });

  test("leaves a newer file's upsert, and may itself change a key that it had", async () => {
    const t = await folderLake({ key: 'id' });
    await t.append('id,v\n1,a\n2,a\n');
    await t.append('id,v\n1,newer\n', 'b.csv');
    await t.append('2,again\n3,a\n');
    expect(await t.held()).toEqual(['1,newer', '2,again', '3,a']);
  });

  test.each(['replace', 'snapshot'])('replaces the rows under %s', async (mode) => {
    const t = await folderLake({ mode });
    await t.append('id,v\n1,a\n');
    await t.lake.sql("UPDATE t SET v = 'x'");
    await t.append('2,b\n');
    expect(await t.held()).toEqual(['1,a', '2,b']);
  });

  test('brings back no row that was unloaded or undone, until the file is uploaded', async () => {
    const t = await folderLake();
    await t.append('id,v\n1,a\n');
    await t.append('2,b\n');
    await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 0');
    expect((await t.append('3,c\n')).notes.join()).toContain('stay out');
    expect(await t.held()).toEqual(['1,a', '3,c']);
    await t.lake.files.unload('t', 'a.csv');
    await t.append('4,d\n');
    expect(await t.held()).toEqual(['4,d']);
    await t.lake.files.unload('t', 'a.csv');
    const longer = `${readFileSync(join(t.folder, 'landing/t/a.csv'), 'utf8')}5,e\n`;
    await t.lake.files.drop('t', writeFiles(temporaryFolder(), { 'a.csv': longer }));
    await t.lake.files.sweep();
    expect(await t.held()).toEqual(['1,a', '2,b', '3,c', '4,d', '5,e']);
  });

  test('quarantines each bad row once, under its line in the file', async () => {
    const t = await folderLake({ badRows: 'quarantine' });
    await t.append('id,v\n0,z\n', 'other.csv');
    await t.append('id,v\r\n1,a\r\nx,b\r');
    await t.append('\n2,"two\r\nlines"\r\n');
    await t.append('y,c\r\n');
    expect(await t.append('3\r\n4,d\r\n')).toMatchObject({ rows: 3, badRows: 3 });
    expect(await t.badLines()).toEqual([3, 6, 7]);
    await t.lake.files.unload('t', 'a.csv');
    expect([await t.held(), await t.badLines()]).toEqual([['0,z'], []]);
  });

  test.each([
    ['its first load', '', 't/a.csv'],
    ['an earlier growth', 'id,v\n1,a\nw,a\n', 't/a.csv'],
    ['its first load under a former path', '', 't/done/a.csv'],
    ['an earlier growth under a former path', 'id,v\n1,a\nw,a\n', 't/done/a.csv'],
  ])('repeats no bad row of %s, which died before its commit', async (_, start, path) => {
    const store = memoryStore();
    const t = testLake({ store });
    await t.set('badRows', 'quarantine');
    await t.load('t/other.csv', 'id,v\n0,z\n');
    if (start) await t.load('t/a.csv', start);
    const dying = testLake({
      store: intercepted(store, async (method, key, carryOut) => {
        if (isLogEntry(method, key) && !key.includes('bad_rows')) throw new Error('killed');
        return carryOut();
      }),
    });
    const text = `${start || 'id,v\n'}2,b\nx,b\n`;
    await expect(dying.load('t/a.csv', text)).rejects.toThrow('killed');
    const badLines = () => t.column('SELECT line FROM t_bad_rows ORDER BY line');
    const before = await badLines();
    expect(before).toEqual(start ? [3, 5] : [3]);
    await t.stores.landing.delete(['t/a.csv']);
    await t.load(path, `${text}3,c\n`);
    expect(await badLines()).toEqual(before);
  });

  test('leaves no bad row behind at unload, though the receipt has stopped listing its load', async () => {
    const t = await folderLake({ badRows: 'quarantine' });
    await t.append('id,v\n1,a\nshort\n');
    await t.append('2,b\n');
    const folder = join(t.folder, 'tables/main/t/_silt/receipts');
    const path = join(folder, readdirSync(folder)[0]!);
    const receipt = JSON.parse(readFileSync(path, 'utf8'));
    writeFileSync(path, JSON.stringify({ ...receipt, entries: receipt.entries.slice(1) }));
    await t.lake.files.unload('t', 'a.csv');
    expect([await t.held(), await t.badLines()]).toEqual([[], []]);
  });

  test.each<Record<string, string>>([{}, { key: 'id' }])(
    'by a line end alone changes no row under %j',
    async (settings) => {
      const t = await folderLake(settings);
      await t.append('id,v\n1,a');
      await t.lake.sql("UPDATE t SET v = 'x'");
      expect(await t.append('\n')).toMatchObject({ status: 'committed', rows: 1 });
      expect(await t.held()).toEqual(['1,x']);
    },
  );

  test.each(['1\n2\n3\n', '1\n2\n3\n4\n'])(
    'under append doubles and brings back nothing where the file is written again, with a pause, as %j',
    async (ids) => {
      const t = testLake();
      await t.set('mode', 'append');
      await t.load('t/a.csv', 'id\n1\n2\n3\n');
      await t.lake.sql('DELETE FROM t WHERE id = 3');
      await t.drop('t/a.csv', 'id\n1\n');
      await t.drop('t/a.csv', `id\n${ids}`);
      expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual(ids.includes('4') ? [1, 2, 4] : [1, 2]);
    },
  );

  test('of a file that release 0.1.0 loaded adds only the new row', async () => {
    const folder = temporaryFolder();
    cpSync(join(import.meta.dirname, '../../stored/lakes/0.1.0'), folder, { recursive: true });
    const t = testLake({ folder });
    const path = join(folder, 'landing/acme/orders-1.csv');
    const count = "SELECT count(*) FROM orders WHERE _source_file = 'acme/orders-1.csv'";
    expect(await t.column(count)).not.toEqual([0]);
    await t.lake.sql(count.replace('SELECT count(*)', 'DELETE'));
    appendFileSync(path, `${readFileSync(path, 'utf8').split('\n')[1]}\n`);
    await t.lake.files.sweep();
    expect(await t.column(count)).toEqual([1]);
  });

  test('loads the row that was taken for a footer', async () => {
    const t = await folderLake({ footerRows: '1' });
    await t.append('id,v\n1,a\n2,b\n');
    await t.append('3,c\nend of report\n');
    expect(await t.held()).toEqual(['1,a', '2,b', '3,c']);
  });

  test('of an Arrow stream adds its new batch', async () => {
    const t = await folderLake();
    const [first, second] = [[1, 2], [3]].map((ids) => tableFromArrays({ id: Int32Array.from(ids) }));
    const start = Buffer.from(tableToIPC(first!, 'stream')).subarray(0, -8);
    await t.append(start, 'a.arrows');
    await t.lake.sql('DELETE FROM t WHERE id = 1');
    await t.append(
      Buffer.from(tableToIPC(first!.concat(second!), 'stream')).subarray(start.length),
      'a.arrows',
    );
    expect(await t.held()).toEqual(['2', '3']);
  });

  test('in a bucket adds the new rows, also of a file that is compressed anew', async () => {
    const { store, upload } = versionedStore();
    const t = testLake({ store });
    await t.lake.files.land([await upload('t/a.csv.gz', gz('id\n1\n2\n3'))]);
    await t.lake.sql('DELETE FROM t WHERE id = 1');
    await t.lake.files.land([await upload('t/a.csv.gz', gz('id\n1\n2\n33\n4\n'))]);
    expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([2, 4, 33]);
  });

  test('under append leaves a batch of the same path that came in between', async () => {
    const t = testLake({ store: memoryStore() });
    await t.set('mode', 'append');
    for (const ids of ['1\n', '1\n2\n', '7\n', '1\n2\n3\n']) await t.load('t/a.csv', `id\n${ids}`);
    const { version } = await t.load('t/a.csv', 'id\n1\n2\n3\n4\n');
    await t.lake.files.unload('t', 'a.csv', { version: version! });
    expect(await t.column('SELECT id FROM t')).toEqual([7]);
  });
});

describe('a writer that pauses for longer than the wait', () => {
  const WHOLE = 'id,v,zip,day\n1,1.50,12,2026-01-02\n22,"2,\n5",12AB,2026-01-13\n3,x,007,2026-01-04';
  const cuts = [1, 7, 13, 31, 33, 41, 57, 74];

  describe.each([
    ['alone', {}, false],
    ['beside another file', {}, true],
    ['under a key, with bad rows quarantined', { key: 'id', badRows: 'quarantine' }, true],
    ['under replace', { mode: 'replace' }, true],
  ] as const)('%s', (_, settings, hasOther) => {
    const outcome = async (pieces: string[]) => {
      const t = await folderLake(settings);
      if (hasOther) await t.append('id\n2\n', 'other.csv');
      for (const piece of pieces) await t.append(piece);
      const { rows } = await t.lake.files.loads({ table: 't', status: 'rejected' });
      const bad = 'badRows' in settings ? await t.badLines().catch(() => []) : [];
      return { rows: await t.held(), types: Object.entries(await t.types()), rejected: rows, bad };
    };
    let atOnce: ReturnType<typeof outcome> | undefined;

    test.each(cuts)('after %i bytes ends with the table of the whole file', async (cut) => {
      const expected = await (atOnce ??= outcome([WHOLE]));
      expect(expected.rows).toHaveLength(hasOther ? 4 : 3);
      expect(await outcome([WHOLE.slice(0, cut), WHOLE.slice(cut)])).toEqual(expected);
    });
  });

  test('gives its column the type of the whole file, though another file came in between', async () => {
    const t = await folderLake();
    await t.append('id,v\n0,0\n', 'other.csv');
    await t.append('id,v,zip\n1,1,1.50\n2,2,12');
    await t.append('id,v,zip\n9,9,5\n', 'later.csv');
    await t.append('AB\n3,3,007\n');
    expect(await t.held()).toEqual(['0,0,null', '1,1,1.50', '2,2,12AB', '3,3,007', '9,9,5.0']);
  });

  test('undoes no DELETE or UPDATE where its column turns out to be text', async () => {
    const t = await folderLake();
    await t.append('id,zip\n1,10\n2,20\n3,30\n');
    await t.lake.sql('DELETE FROM t WHERE id = 1; UPDATE t SET zip = 21 WHERE id = 2');
    await t.append('4,AB\n');
    expect(await t.held()).toEqual(['2,21', '3,30', '4,AB']);
  });

  test.each<Record<string, string>>([{}, { key: 'id' }])(
    'keeps the spelling of the values that nobody changed, where their column turns to text, under %j',
    async (settings) => {
      const t = await folderLake(settings);
      await t.append('id,v,code\n1,a,1.50\n2,a,1.5\n3,a,2.10\n4,a,3\n5,a,4.00\n6,a,\n');
      await t.lake.sql(`DELETE FROM t WHERE id = 5; UPDATE t SET v = 'x' WHERE id IN (1, 3);
        UPDATE t SET code = 7.25 WHERE id = 4`);
      await t.append('7,a,AB\n');
      expect(await t.held()).toEqual(['1,x,1.50', '2,a,1.5', '3,x,2.10', '4,a,7.25', '6,a,null', '7,a,AB']);
    },
  );

  test('keeps each spelling of rows that were equal as numbers', async () => {
    const t = await folderLake();
    await t.append('code\n1.50\n1.5\n1.50\n2\n');
    await t.lake.sql('DELETE FROM t WHERE code = 2');
    await t.append('AB\n');
    expect(await t.held()).toEqual(['1.5', '1.50', '1.50', 'AB']);
  });

  test('within a date leaves a column of dates, though a row was deleted meanwhile', async () => {
    const t = await folderLake();
    await t.append('id,day\n1,2026-01-01\n2,2026-01-02\n3,2026-0');
    await t.lake.sql('DELETE FROM t WHERE id = 1');
    await t.append('1-03\n');
    expect([(await t.types()).day, await t.held()]).toEqual(['date', ['2,2026-01-02', '3,2026-01-03']]);
  });

  test.each(['', ", 'silt.ingest.key' = 'id'"])(
    'within a partition value is mended under deletion vectors, column mapping and a change feed%s',
    async (key) => {
      const t = await folderLake(
        {},
        `CREATE TABLE t (id INT, city STRING, _source_file STRING, _ingested_at TIMESTAMP) PARTITIONED BY (city)
          TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name',
          'delta.enableChangeDataFeed' = 'true', 'silt.ingest.newColumns' = 'add'${key})`,
      );
      await t.append('id,zip,city\n1,1,Li\n2,2,Li');
      await t.append('ma\n');
      expect(
        await t.column("SELECT concat_ws(',', id, city, _change_type) FROM table_changes('t', 2) ORDER BY 1"),
      ).toEqual(['2,Li,delete', '2,Lima,insert']);
      await t.append('3,AB,Rome\n');
      expect(await t.held()).toEqual(['1,Li,1', '2,Lima,2', '3,Rome,AB']);
      expect(await t.lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
    },
  );

  test('in its header leaves no column behind, though another file came in between', async () => {
    const t = await folderLake();
    await t.append('id,zi');
    await t.append('id\n9\n', 'other.csv');
    await t.append('p\n1,5\n');
    expect([await t.types(), await t.held()]).toEqual([{ id: 'long', zip: 'long' }, ['1,5', '9,null']]);
  });

  test.each(['', ', _source_file STRING, _ingested_at TIMESTAMP'])(
    'loses only the cut one of equal rows%s',
    async (lineage) => {
      const t = await folderLake({}, `CREATE TABLE t (id INT, n INT${lineage})`);
      await t.append('id,n\n1,1\n1,1\n1,1');
      await t.append('5\n');
      expect(await t.held()).toEqual(['1,1', '1,1', '1,15']);
    },
  );

  test.each([
    ["UPDATE t SET v = 'x'", ['1,x,10', '2,b,25']],
    ['DELETE FROM t WHERE id = 2', ['1,a,10', '2,b,25']],
    ['OPTIMIZE t', ['1,a,10', '2,b,25']],
  ])('has its cut row mended after %s', async (statement, rows) => {
    const t = await folderLake();
    await t.append('id,v,n\n1,a,10\n2,b,2');
    await t.lake.sql(statement);
    await t.append('5\n');
    expect(await t.held()).toEqual(rows);
  });

  test('has its cut row taken out where the rest is bad, and the rest loads once it is mended', async () => {
    const t = await folderLake(
      {},
      'CREATE TABLE t (id INT, n INT, _source_file STRING, _ingested_at TIMESTAMP)',
    );
    await t.append('id,n\n1,10\n2,12');
    const { status, error } = await t.append('AB\n3,30\n');
    expect([status, await t.held()]).toEqual(['rejected', ['1,10']]);
    expect(error).toMatch(/line 3.*12AB.*first row was loaded before, and stays/s);
    writeFileSync(join(t.folder, 'landing/t/a.csv'), 'id,n\n1,10\n2,99\n');
    await t.append('3,30\n');
    expect(await t.held()).toEqual(['1,10', '2,99', '3,30']);
  });

  test('within a key gives back the row that it overwrote, or that it beat in its own file', async () => {
    const t = await folderLake({ key: 'id', sequenceBy: 'seq' });
    await t.append('seq,v,id\n1,old,1\n', 'other.csv');
    await t.append('seq,v,id\n1,own,2\n5,cut,2');
    await t.append('0\n6,cut,1');
    await t.append('0\n');
    expect(await t.held()).toEqual(['1,old,1', '1,own,2', '5,cut,20', '6,cut,10']);
  });

  test('within a key gives back the overwritten row with the values of a column that was renamed since', async () => {
    const t = await folderLake({ key: 'id' });
    await t.append('v,id\nold,1\n', 'other.csv');
    await t.append('v,id\ncut,1');
    await t.lake.sql('ALTER TABLE t RENAME COLUMN v TO w');
    await t.append('0\n');
    expect(await t.held()).toEqual(['cut,10', 'old,1']);
  });

  test('in a line of JSON takes that line out of quarantine', async () => {
    const t = await folderLake({ badRows: 'quarantine' });
    await t.append('{"id": 1}\nnonsense\n{"id": 2}\n{"id": 3}\n{"id": 4', 'a.jsonl');
    expect(await t.badLines()).toEqual([2, 5]);
    await t.append('4}\n', 'a.jsonl');
    await t.append('more nonsense\n', 'a.jsonl');
    expect([await t.held(), await t.badLines()]).toEqual([
      ['1', '2', '3', '44'],
      [2, 6],
    ]);
  });

  test('in UTF-16 has its cut row mended', async () => {
    const t = await folderLake({ encoding: 'utf-16le' });
    await t.append(Buffer.from('\ufeffid,v\r\n1,é\r\n2,Zü', 'utf16le'));
    await t.append(Buffer.from('rich\r\n', 'utf16le'));
    expect(await t.held()).toEqual(['1,é', '2,Zürich']);
  });

  test.each([
    ['at its end', 'id,v\n1,a\n2,'.padEnd(9000, '\0')],
    ['in its middle', `${'id,v\n1,a\n2,'.padEnd(8997, '\0')}bb\n`],
  ])('after it set the size commits no NUL bytes %s', async (_, unfilled) => {
    const t = await folderLake({ badRows: 'quarantine' });
    expect((await t.append(unfilled)).error).toContain('NUL bytes');
    writeFileSync(join(t.folder, 'landing/t/a.csv'), 'id,v\n1,a\n2,'.padEnd(8999, 'b'));
    await t.append('\n');
    expect(await t.column('SELECT length(v) FROM t ORDER BY id')).toEqual([1, 8988]);
    expect((await t.lake.files.loads({ status: 'rejected' })).rows).toEqual([]);
  });
});
