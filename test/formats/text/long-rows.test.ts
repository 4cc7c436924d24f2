import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

test("long rows load whole, wherever they meet the ends of the reader's buffers", async () => {
  const t = testLake({ limits: { lineBytes: 10_000 } });
  const widths = Array.from({ length: 60 }, (_, id) => 1 + ((id * 3571) % 9900));
  await t.load('t/a.csv', `id,v\n${widths.map((width, id) => `${id},${'x'.repeat(width)}\n`).join('')}`);
  expect(await t.column('SELECT len(v) FROM t ORDER BY id')).toEqual(widths);
});

test('rows with quoted line ends load whole where threads share a buffer', async () => {
  const t = testLake({ limits: { lineBytes: 2000 } });
  const values = Array.from({ length: 600 }, (_, id) => `${id},x\n`.repeat(1 + ((id * 3571) % 300)));
  await t.load('t/a.csv', `id,v\n${values.map((value, id) => `${id},"${value}"\n`).join('')}`);
  expect(await t.column('SELECT v FROM t ORDER BY id')).toEqual(values);
});

test.each(['', '\n', '\n\n\n'])('a last row past the limit rejects its file (line end %j)', async (end) => {
  const t = testLake({ limits: { lineBytes: 100_000 } });
  const content = `id,v\n${'1,abcdefgh\n'.repeat(9000)}2,${'x'.repeat(250_000)}${end}`;
  expect(await t.rejection('t/a.csv', content)).toMatch(/line 9002 is past the limit/);
});
