import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { CHECKSUM_TAG } from '../../lib/protocol/actions.ts';
import { field } from '../../lib/protocol/schema/schema.ts';
import { testLake } from '../support/lake.ts';
import { type Case, caseOf } from './cases.ts';
import { compareCase, compareValues, isKernelFile, withEngine } from './differential.ts';
import { LARGE_TEXT_COLUMNS, largeText, largeTextRow } from './large-text.ts';
import { TYPES } from './spellings.ts';

const compare = (one: Case) =>
  withEngine((engine) => engine.withSession(undefined, (session) => compareCase(session, one)));

function byKernel(t: ReturnType<typeof testLake>, version: number, table = 't') {
  const adds = t.actions(version, table).flatMap(({ add }) => add ?? []);
  return adds.map(({ path }) => isKernelFile(join(t.folder, 'tables/main', table, decodeURIComponent(path))));
}

test('sound and damaged files give the same through the kernel and the general query', () =>
  withEngine(async (engine) => {
    let written = 0;
    for (let seed = 0; seed < 20; seed++)
      written += (await engine.withSession(undefined, (session) => compareCase(session, caseOf(seed))))
        .byKernel;
    expect(written).toBeGreaterThan(100);
    for (const type of TYPES.filter((one) => one !== 'string')) {
      const { plain } = await engine.withSession(undefined, (session) => compareValues(session, type, 1, 4));
      expect(plain, type).toBeGreaterThan(1900);
    }
  }));

const LATE = [
  ['a fraction among whole numbers', (id: number) => id, '1.5'],
  ['text among numbers', (id: number) => id + 0.5, 'x'],
  ['a number too long for a long', (id: number) => id, '123456789012345678901'],
  ['a time among dates', () => '2026-01-01', '2026-01-01T10:00:00Z'],
  ['the first value of a column', () => null, '7'],
  ['a whole number with a point', (id: number) => id, '1.0'],
] as const;

test.each(LATE)(
  'after %s, past the sample, the kernel writes the type that all values call for',
  async (what, early, late) => {
    const isJson = [1, 3].includes(LATE.findIndex(([name]) => name === what));
    const values = Array.from({ length: 9000 }, (_, id) => (id === 8000 ? late : early(id)));
    const rows = values.map((value, id) =>
      isJson ? JSON.stringify({ id, value }) : `${id},${value ?? ''},padding text`,
    );
    const content = Buffer.from([...(isJson ? [] : ['id,value,more']), ...rows].join('\n'));
    const name = isJson ? 'a.jsonl' : 'a.csv';
    const counts = await compare({ name, content, fields: [], partitionColumns: [], configuration: {} });
    expect(counts.rows).toBe(counts.chunkings * 9000);
    // SQL still converts JSON's numbers in a column of text, and a chunk that has a decimal past 64 bits.
    expect(counts.byKernel).toBe(late === 'x' ? 0 : late.length > 20 ? 1 : 2);
  },
);

test('chunks with an odd value and chunks without give their rows in order', async () => {
  const spell = (oddEvery: number) =>
    Array.from({ length: 4000 }, (_, id) => `${id % oddEvery === 700 ? ' ' : ''}${id},x\n`);
  for (const oddEvery of [4000, 750]) {
    const content = Buffer.from(`id,s\n${spell(oddEvery).join('')}`);
    const fields = [field('id', 'long'), field('s', 'string')];
    const { rows } = await compare({
      name: 'a.csv',
      content,
      fields,
      partitionColumns: [],
      configuration: {},
    });
    expect(rows).toBe(8000);
  }
});

test('threads write every encoding, with partitions and without, and the rows keep their order', async () => {
  const [t, rows] = [testLake(), 30_000];
  await t.lake.sql(
    `CREATE TABLE t (${LARGE_TEXT_COLUMNS}); CREATE TABLE p (${LARGE_TEXT_COLUMNS}) PARTITIONED BY (paid, tag)`,
  );
  const text = largeText(rows);
  expect(text.length).toBeGreaterThan(4 * 2 ** 20);
  await t.load('t/a.csv', text);
  await t.load('p/a.csv', text);
  expect([byKernel(t, 1), new Set(byKernel(t, 1, 'p'))]).toEqual([[true], new Set([true])]);
  const { add } = t.actions(1).find((action) => action.add);
  expect(add.tags[CHECKSUM_TAG]).toBe(String(crc32(readFileSync(join(t.folder, 'tables/main/t', add.path)))));
  const expected = JSON.stringify(Array.from({ length: rows }, (_, id) => largeTextRow(id)));
  for (const from of ['t', '(FROM p ORDER BY id)']) {
    const stored = (await t.rows(`SELECT COLUMNS(*)::VARCHAR FROM ${from}`)).map((row) => Object.values(row));
    const texts = stored.map((row) =>
      row.map((cell, at) => (at === 4 && cell !== null ? String(Number(cell)) : cell)),
    );
    expect(JSON.stringify(texts) === expected, from).toBe(true);
  }
});

test('files that arrive together share a data file, and each row names its own', async () => {
  const t = testLake();
  const receipts = await t.dropAll({
    't/a.csv': 'id\n1\n2',
    't/b.csv': 'id\n',
    't/c.csv': '\ufeffid\r\n3\r\n',
  });
  expect(receipts.map(({ rows }) => rows)).toEqual([2, 0, 1]);
  expect(await t.column('SELECT id || _source_file FROM t')).toEqual(['1t/a.csv', '2t/a.csv', '3t/c.csv']);
  expect(byKernel(t, 0)).toEqual([true]);
});

test('a large file with a row of one cell too many is rejected at that line', async () => {
  const rows = 'a long enough cell,"say ""hi"""\n'.repeat(40_000);
  expect(await testLake().rejection('t/a.csv', `a,b\n${rows}x,y,\n${rows}`)).toMatch(
    /line 40002 has 3 cells/,
  );
});

test('a large file that was begun early loads once, and not at all where it turns out to have been moved', async () => {
  const [t, text] = [testLake(), `id,s\n${'1,some text to fill the row\n'.repeat(160_000)}`];
  await t.load('t/a.csv', text);
  await t.stores.landing.delete(['t/a.csv']);
  await t.drop('t/b.csv', text);
  expect(await t.rows('SELECT _source_file, count(*) AS n FROM t GROUP BY ALL')).toEqual([
    { _source_file: 't/a.csv', n: 160_000 },
  ]);
  await t.lake.files.unload('t', 'b.csv');
  expect(await t.column('SELECT count(*) FROM t')).toEqual([0]);
});

test.each([10, 3_000_000])(
  'a large file that the kernel declines loads whole, with a cell of %i bytes',
  async (bytes) => {
    const [t, rows] = [testLake(), '1,"two\nlines of some length"\n'.repeat(200_000)];
    await t.load('t/a.csv', `id,s\n${rows}2,5" pipe\n${rows}3,${'x'.repeat(bytes)}`);
    expect(await t.rows('SELECT count(*) AS n, max(len(s)) FILTER (id = 3) AS last FROM t')).toEqual([
      { n: 400_002, last: bytes },
    ]);
    expect(byKernel(t, 0)).toEqual([false]);
  },
);
