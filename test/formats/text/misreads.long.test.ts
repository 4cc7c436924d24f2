import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { gunzipped } from '../../../lib/formats/decode.ts';
import { testLake } from '../../support/lake.ts';

describe('a JSON array', () => {
  test('that is cut anywhere is rejected', async () => {
    const t = testLake();
    const whole = '[{"a":[1]},\n {"a":[2]} ]';
    for (let length = 1; length < whole.length; length++)
      await t.rejection(`t/${length}.json`, whole.slice(0, length));
    expect(await t.load('t/whole.json', whole + ' \n'.repeat(5000))).toMatchObject({ rows: 2 });
  });
});

describe('gzip', () => {
  test('gives every member, however it is padded and however its bytes arrive', async () => {
    const member = fc.tuple(fc.string(), fc.constantFrom(1, 1, 40_000), fc.constantFrom(0, 1, 2, 7, 512));
    const input = fc.tuple(
      fc.array(member, { minLength: 1, maxLength: 4 }),
      fc.constantFrom(1, 3, 20, 65_536),
    );
    await fc.assert(
      fc.asyncProperty(input, async ([members, size]) => {
        const texts = members.map(([text, times]) => text.repeat(times));
        const bytes = Buffer.concat(
          members.flatMap(([, , zeros], at) => [gzipSync(texts[at]!), Buffer.alloc(zeros)]),
        );
        const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
          bytes.subarray(at * size, (at + 1) * size),
        );
        expect(String(await buffer(gunzipped(Readable.from(chunks)))) === texts.join('')).toBe(true);
      }),
      { seed: 1, numRuns: 100 },
    );
  });

  test('loads the member after the padding, and is rejected if that is cut or is no member', async () => {
    const t = testLake();
    const padded = (rest: Uint8Array) => Buffer.concat([gzipSync('id\n1\n'), Buffer.alloc(100), rest]);
    expect(await t.rejection('t/cut.csv.gz', padded(gzipSync('2\n').subarray(0, -3)))).toMatch(/cut off/);
    expect(await t.rejection('t/text.csv.gz', padded(Buffer.from('2\n3\n')))).toMatch(/damaged/);
    await t.load('t/a.csv.gz', padded(gzipSync('2\n')));
    expect(await t.data()).toEqual([{ id: 1 }, { id: 2 }]);
  });
});

describe('text with no header', () => {
  const access = (second: number, agent: string) =>
    `9f8e shop [04/Mar/2026:05:06:0${second} +0000] 198.51.100.7 GET a.png 200 "${agent}" -\n`;

  test.each([
    ['an access log', access(1, 'curl') + access(2, 'curl')],
    ['an access log of one line', access(1, 'curl')],
    ['an access log with a comma in each line', access(1, 'B (Linux, x64)') + access(2, 'B (Mac, arm)')],
    ['fixed-width records', '01NORTH 12\n02SOUTH 07\n'],
    ['padded fields', 'Ann    Oslo\nBo     Lima\n'],
    ['fields between control characters', 'ann\x01Oslo\nbo\x01Lima\n'],
    ['those with commas in them', 'ann\x01Oslo, NO\nbo\x01Lima, PE\n'],
    ['keys and values', 'level=info msg=up\nlevel=warn msg=slow\n'],
    ['codes', 'SKU-001\nSKU-1002\n'],
    ['URLs', 'https://a.example/x\nhttps://b.example/\n'],
  ])('is rejected: %s', async (_, content) => {
    expect(await testLake().rejection('t/a.txt', content)).toMatch(/looks like data.*silt.ingest.header/);
  });

  test('loads whole once its column is named', async () => {
    const t = testLake();
    await t.set('header', 'line');
    await t.load('t/a.txt', '01NORTH 12\n02SOUTH 07\n');
    expect(await t.data()).toEqual([{ line: '01NORTH 12' }, { line: '02SOUTH 07' }]);
  });

  test.each([
    ['name', 'Ann', 'Bo'],
    ['Product name', 'Product A', 'Product B'],
    ['code', 'AB12', 'CD34'],
    ['address1', 'flat2', 'unit9'],
    ['sha256', '9f86d081884c7d65', 'e3b0c44298fc1c14'],
    ['ISO 3166', 'NO', 'PE'],
    ['Sales 2025-01-31', '1', '2'],
    ['url', 'https://a.example/x', 'https://b.example/'],
    ['message', 'at 10:00:01 up', 'at 10:00:02 down'],
    ['What did you think of the service?', 'Good', 'Too slow'],
  ])('is not taken for one column that is headed %s', async (...lines) => {
    const t = testLake();
    await t.load('t/a.csv', lines.join('\n'));
    expect((await t.data()).map((row) => String(Object.values(row)))).toEqual(lines.slice(1));
  });
});

describe('a table above the header', () => {
  test.each([
    ['fewer of its columns', 'id,name\n1,vic\nid,name,age\n2,wen,30\n'],
    ['fewer of its columns and a blank line', 'name,city\nvic,Lima\n\nname,city,note\nwen,Rome,y\n'],
    ['its first column', 'name\nvic\nname,age\nwen,30\n'],
    ['other columns', 'item,price\ntea,3\nbun,2\nname,city,age\nwen,Rome,30\n'],
  ])('with %s rejects the file', async (_, content) => {
    expect(await testLake().rejection('t/a.csv', content)).toMatch(/line [134]/);
  });

  test('is not dropped in favour of a header that the table knows better', async () => {
    const t = testLake();
    await t.load('t/a.csv', 'name,city,note\nuna,Oslo,x\n');
    expect(await t.rejection('t/b.csv', 'name,city\nvic,Lima\nname,city,note\nwen,Rome,y\n')).toMatch(
      /two tables, with headers at line 1 and line 3/,
    );
  });

  test('is skipped as a summary once the header is named', async () => {
    const t = testLake();
    const content = 'Account,Currency,Balance\nMain,EUR,500\n\nday,payee,note,amount\n2026-01-02,Bo,tea,3\n';
    expect(await t.rejection('t/a.csv', content)).toContain("'silt.ingest.header' = 'day,payee,note,amount'");
    await t.set('header', 'day,payee,note,amount');
    expect(await t.load('t/b.csv', content)).toMatchObject({ rows: 1 });
  });

  test('is not seen in labels and their values', async () => {
    const content = 'Report,Sales\nDate,2026-01-02\nRows,1\n\nDate,City,Amount\n2026-01-02,Oslo,3\n';
    expect(await testLake().load('t/a.csv', content)).toMatchObject({ rows: 1 });
  });
});

describe('an exponent with no sign and no point', () => {
  const column = (...values: string[]) => `v\n${values.join('\n')}\n`;
  const many = Array.from({ length: 30_000 }, (_, at) => String(100_000 + at));

  test.each([
    ['among whole numbers', ['7', '4410E12'], 'string', '4410E12'],
    ['alone', ['1e5'], 'string', '1e5'],
    ['after many whole numbers', [...many, '4410E12'], 'string', '4410E12'],
    ['beside a fraction', ['0.5', '1e5'], 'double', 100_000],
    ['long before a fraction', ['1e5', ...many, '0.5'], 'double', 0.5],
    ['beside one with a sign', ['1e-5', '1e5'], 'double', 100_000],
  ])('%s gives the right type', async (_, values, type, last) => {
    const t = testLake();
    await t.load('t/a.csv', column(...values));
    expect([(await t.types()).v, (await t.column('SELECT v FROM t')).at(-1)]).toEqual([type, last]);
  });

  test('fits a column of whole numbers only as a JSON number', async () => {
    const t = testLake();
    await t.load('t/a.csv', column('7'));
    expect(await t.rejection('t/b.csv', column('4410E12'))).toMatch(/"4410E12" does not fit/);
    expect(await t.rejection('t/c.json', '{"v": "4410E12"}')).toMatch(/4410E12.* does not fit/);
    await t.lake.sql('CREATE TABLE u (v BIGINT)');
    await t.load('u/a.json', '{"v": 1e5}');
    expect([await t.data(), await t.data('u')]).toEqual([[{ v: 7 }], [{ v: 100_000 }]]);
  });

  test('is a number in a floating column', async () => {
    const t = testLake();
    await t.load('t/a.csv', column('0.5'));
    await t.load('t/b.csv', column('1e5'));
    expect(await t.column('SELECT v FROM t ORDER BY v')).toEqual([0.5, 100_000]);
  });
});

test('a line end inside the first row does not decide how rows end', async () => {
  const { lake, load, data } = testLake();
  const ends = ['\n', '\r\n', '\r'];
  const cases = ends.flatMap((inner) => ends.map((end) => ({ inner, end })));
  for (const [index, { inner, end }] of cases.entries()) {
    const mark = index % 2 === 0 ? '\ufeff' : '';
    await load(`t${index}/a.csv`, [`${mark}"unit${inner}price",n`, 'a,1', 'b,2', ''].join(end));
    expect(await data(`t${index}`), JSON.stringify([inner, end])).toEqual([
      { unit_price: 'a', n: 1 },
      { unit_price: 'b', n: 2 },
    ]);
    await lake.sql(`CREATE TABLE u${index} (v STRING, n INT) TBLPROPERTIES ('silt.ingest.header' = 'v,n')`);
    await load(`u${index}/a.csv`, [`"a${inner}x",1`, 'b,2', ''].join(end));
    expect(await data(`u${index}`), JSON.stringify([inner, end])).toEqual([
      { v: `a${inner}x`, n: 1 },
      { v: 'b', n: 2 },
    ]);
  }
});
