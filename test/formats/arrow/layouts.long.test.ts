import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

const [ONE, TWO] = ['00000000-0000-0000-0000-000000000001', '123e4567-e89b-12d3-a456-426614174000'];
const second = (n: number) => `1970-01-01T00:00:0${n}`;

/** pyarrow wrote both files with these three rows, and then a slice of the last two. The `.arrow` is compressed. */
const COLUMNS = {
  runs: ['a', 'a', null],
  run_times: [second(1), second(1), second(2)],
  run_structs: [{ a: 1 }, null, null],
  inner_runs: [['a'], [], ['a', null]],
  views: [[3], null, [1, 2, 3]],
  large_views: [[{ a: 'x' }], null, []],
  id: [ONE, null, TWO],
  ids: [[ONE], [], [null, TWO]],
  last: ['a', null, 'b'],
};
const content = (name: string) => readFileSync(new URL(name, import.meta.url));

test.each(['layouts.arrows', 'layouts.arrow'])(
  'the run-end, view and UUID columns of %s load',
  async (name) => {
    const t = testLake();
    await t.load(`t/${name}`, content(name));
    expect(await t.data()).toEqual(
      [0, 1, 2, 1, 2].map((row) =>
        Object.fromEntries(Object.entries(COLUMNS).map(([column, values]) => [column, values[row]])),
      ),
    );
  },
);

test('a binary column takes the 16 bytes of a UUID', async () => {
  const t = testLake();
  await t.lake.sql("CREATE TABLE t (id BINARY) TBLPROPERTIES ('silt.ingest.newColumns' = 'add')");
  await t.load('t/a.arrows', content('layouts.arrows'));
  expect(await t.column('SELECT lower(hex(max(id))) FROM t')).toEqual([TWO.replaceAll('-', '')]);
});
