import { describe, expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

async function lakeWith(settings: Record<string, string>, limits = {}) {
  const t = testLake({ limits });
  for (const [name, value] of Object.entries(settings)) await t.set(name, value);
  return t;
}

describe('records', () => {
  test.each([
    ['data', '\ufeff{"n":"]\\"[","data":[{"id":1,"s":"}\\\\"},\r\n{"id":2}],"more":{"data":[{"id":9}]}}'],
    ['a.b', '{"b":[{"id":9}],"a":{"x":[1,{"b":2}],"b":[{"id":1},{"id":2}]}}'],
    ['data', '{"data":[{"id":1}]}\n{"data":[]}\n{"data":null}\n{"data":{"id":2}}\n'],
    ['data', '[{"data":[{"id":1}]},{"d\\u0061ta":[{"id":2}]}]'],
    ['pages.items', '{"pages":[{"items":[{"id":1}]},{"items":[{"id":2}]}]}'],
  ])('are found at %s in %s', async (records, text) => {
    const t = await lakeWith({ records });
    await t.load('t/a.json', text);
    expect(await t.column('SELECT id FROM t')).toEqual([1, 2]);
  });

  test('stream out of a wrapper that is past the limit on one record, with every digit', async () => {
    const t = await lakeWith({ records: 'data' }, { lineBytes: 100_000 });
    const rows = Array.from({ length: 30_000 }, (_, id) => `{"id":${id},"big":12345678901234567890123}`);
    const { notes } = await t.load('t/a.json', `{"total":30000,"data":[${rows.join()}],"meta":{"a":1}}`);
    expect(notes).toContain('Outside the records, and not loaded: total, meta.');
    expect(await t.rows('SELECT count(DISTINCT id) AS ids, max(big)::VARCHAR AS big FROM t')).toEqual([
      { ids: 30_000, big: '12345678901234567890123' },
    ]);
  });

  test.each([
    ['{"data":[{"id":2},', /never closed/],
    ['{"data":[{"id":2}]', /never closed/],
    ['{"data":[{"id":2}]}\n{"error":"slow down"}', /line 2 has no "data"/],
    ['{"items":[{"id":2}]}', /'silt.ingest.records' = 'items'/],
    ['[{"id":2}]', /has no "data"/],
    ['{"data":"none"}', /no array of records/],
    ['{"data":[\n{"id":2},\n3]}', /line 3 has "3/],
    ['{\n"data":[\n{"id":2},\n{"id":"x"}]}', /At line 4 \(record 2\)/],
  ])('%s is rejected', async (text, why) => {
    const t = await lakeWith({ records: 'data' });
    await t.load('t/a.json', '{"data":[{"id":1}]}');
    expect(await t.rejection('t/b.json', `${text}\n`)).toMatch(why);
  });

  test('an empty page loads no rows, and a file of pages that grows loads only the new ones', async () => {
    const t = await lakeWith({ records: 'data' });
    const first = '{"data":[{"id":1},{"id":2}]}\n';
    await t.load('t/a.jsonl', first);
    await t.load('t/b.json', '{"data":[]}');
    await t.load('t/a.jsonl', `${first}{"data":[{"id":3}]}\n`);
    expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2, 3]);
  });

  test('a program may send its rows bare or wrapped', async () => {
    const t = await lakeWith({ records: 'data' });
    await t.lake.table('t').append([{ id: 1 }]);
    await t.lake.table('t').append([{ data: [{ id: 2 }, { id: 3 }] }]);
    expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([1, 2, 3]);
  });
});

describe("nested = 'json'", () => {
  test('keeps objects and arrays as they are written, and types the top level', async () => {
    const t = await lakeWith({ nested: 'json' });
    await t.load('t/a.jsonl', '{"id":1,"v":{"n":1.10,"big":12345678901234567890123},"w":[],"e":{}}\n');
    await t.load('t/b.jsonl', '{"id":2,"v":[{"n":"x"}],"w":{"a":null}}\n');
    expect(await t.types()).toEqual({ id: 'long', v: 'string', w: 'string', e: 'string' });
    expect(await t.rows('SELECT v, w, e FROM t ORDER BY id')).toEqual([
      { v: '{"n":1.10,"big":12345678901234567890123}', w: '[]', e: '{}' },
      { v: '[{"n":"x"}]', w: '{"a":null}', e: null },
    ]);
  });

  test('leaves a struct that the table has as one', async () => {
    const t = testLake();
    await t.load('t/a.jsonl', '{"id":1,"v":{"a":1}}\n');
    await t.set('nested', 'json');
    await t.load('t/b.jsonl', '{"id":2,"v":{"b":2},"w":{"c":3}}\n');
    expect(await t.rows('SELECT v, w FROM t WHERE id = 2')).toEqual([{ v: { a: null, b: 2 }, w: '{"c":3}' }]);
  });
});

describe('keys that differ only in case', () => {
  test('fill one column where no record has both', async () => {
    const t = testLake();
    const { notes } = await t.load('t/a.jsonl', '{"userId":1}\n{"userID":2.5}\n');
    await t.load('t/b.jsonl', '{"USERID":3}\n{"userid":4}\n');
    expect(await t.column('SELECT userId FROM t ORDER BY 1')).toEqual([1, 2.5, 3, 4]);
    expect(Object.values(await t.types())).toEqual(['double']);
    expect(notes.join()).toMatch(/"userI[dD]", "userI[dD]" fill one column/);
  });

  test('keep columns of their own, from file to file, once a record has both', async () => {
    const t = testLake();
    await t.load('t/a.jsonl', '{"n":1,"e":"trade","E":10}\n');
    await t.load('t/b.jsonl', '{"n":2,"E":20}\n{"n":3,"e":"quote"}\n');
    await t.lake.table('t').append([{ n: 4, E: 40 }]);
    expect(await t.rows('SELECT e, E_1 FROM t ORDER BY n')).toEqual([
      { e: 'trade', E_1: 10 },
      { e: null, E_1: 20 },
      { e: 'quote', E_1: null },
      { e: null, E_1: 40 },
    ]);
  });

  test('lose nothing where the record with both lies far past the sample', async () => {
    const t = testLake();
    await t.load('t/a.jsonl', `${'{"a":1}\n{"A":1}\n'.repeat(20_000)}{"a":1,"A":1}\n`);
    expect(await t.rows('SELECT count(a) AS lower, count(A_1) AS upper FROM t')).toEqual([
      { lower: 20_001, upper: 20_001 },
    ]);
  });

  test('fill one field of a declared struct, which refuses an object with both', async () => {
    const t = testLake();
    await t.lake.sql('CREATE TABLE t (v STRUCT<a: INT>)');
    await t.load('t/a.jsonl', '{"v":{"a":1}}\n{"v":{"A":2}}\n');
    expect(await t.column('SELECT v.a FROM t')).toEqual([1, 2]);
    expect(await t.rejection('t/b.jsonl', '{"v":{"a":1,"A":2}}\n')).toContain('same key twice');
  });
});

describe('half a surrogate pair', () => {
  const sound = ['{"id":1,"v":"\\ud83d\\ude00"}', '{"id":2,"v":"\\\\ud83d"}'];
  const files = (bad: string): [string, Record<string, string>][] => [
    [`${sound[0]}\n\n${bad}\n${sound[1]}\n`, {}],
    [`[\n${sound[0]},\n${bad},\n${sound[1]}\n]`, {}],
    [`\n\n{"data":[${sound[0]},${bad},${sound[1]}]}\n`, { records: 'data' }],
  ];
  const cases = ['{"id":9,"v":"cut \\ud83d"}', '{"id":9,"\\uDE00":1}'].flatMap(files);

  test.each(cases)('is a bad row at its own line in %j', async (text, settings) => {
    const t = await lakeWith(settings);
    expect(await t.rejection('t/a.json', text)).toMatch(/line 3 has half of a surrogate pair.*'quarantine'/);
    await t.set('badRows', 'quarantine');
    await t.lake.files.retry('t');
    expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual(['😀', '\\ud83d']);
    expect(await t.rows('SELECT line, text FROM t_bad_rows')).toEqual([
      { line: 3, text: expect.stringMatching(/^\{"id":9,.*\}$/) },
    ]);
  });
});
