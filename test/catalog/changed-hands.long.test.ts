import { join } from 'node:path';
import { expect, test } from 'vitest';
import { intercepted, memoryStore, overtakenBy } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

type Process = ReturnType<typeof testLake>;

async function outsideTable() {
  const outside = testLake();
  await outside.lake.sql('CREATE TABLE t AS SELECT 10::BIGINT AS id');
  return { outside, register: `CREATE TABLE t LOCATION '${join(outside.folder, 'tables/main/t')}'` };
}

/** Two processes on one lake, of which `warm` has read `t`. */
async function processes() {
  const store = memoryStore();
  const [warm, other] = [testLake({ store }), testLake({ store })];
  await warm.lake.sql('CREATE TABLE t AS SELECT 1::BIGINT AS id; FROM t');
  return { warm, other };
}

const WRITES: [string, (process: Process) => Promise<unknown>][] = [
  ['an append', ({ lake }) => lake.table('t').append([{ id: 2 }])],
  ['an upsert', ({ lake }) => lake.table('t').upsert([{ id: 2 }], { key: 'id' })],
  ['an INSERT', ({ lake }) => lake.sql('INSERT INTO t VALUES (2)')],
  [
    'a MERGE',
    ({ lake }) => lake.sql('MERGE INTO t USING (SELECT 2 AS id) s ON false WHEN NOT MATCHED THEN INSERT *'),
  ],
  ['a file', ({ load }) => load('t/a.csv', 'id\n2\n')],
];

test.each(WRITES)('%s from a warm process follows the name to its new holder', async (_, write) => {
  const [{ outside, register }, { warm, other }] = [await outsideTable(), await processes()];
  await other.lake.sql(`DROP TABLE t; ${register}`);
  await write(warm);
  for (const { column } of [outside, other, warm])
    expect(await column('SELECT id FROM t ORDER BY id')).toEqual([2, 10]);

  await warm.lake.sql('DROP TABLE t; CREATE TABLE t AS SELECT 1::BIGINT AS id');
  await other.lake.sql('DROP TABLE t; CREATE VIEW t AS SELECT 7 AS id');
  await expect(write(warm)).rejects.toThrow('is a view');
  expect(await other.column('FROM t')).toEqual([7]);
});

test('a warm process reads the view that took the name, and creates no table over it', async () => {
  const { warm, other } = await processes();
  await other.lake.sql('DROP TABLE t; CREATE VIEW t AS SELECT 7 AS id');
  expect(await warm.column('FROM t')).toEqual([7]);
  await warm.lake.sql('DROP VIEW t; CREATE TABLE t (id INT)');
  await other.lake.sql('DROP TABLE t; CREATE VIEW t AS SELECT 8 AS id');
  await expect(warm.lake.sql('CREATE OR REPLACE TABLE t (id INT)')).rejects.toThrow('is a view');
  expect(await other.column('FROM t')).toEqual([8]);
});

test('a write that would create a table goes to one that was registered while it ran', async () => {
  const [{ outside, register }, store] = [await outsideTable(), memoryStore()];
  const other = testLake({ store });
  let registering: Promise<unknown> | undefined;
  const slow = intercepted(store, async (method, key, carryOut) => {
    if (method === 'get' && key.endsWith('_silt/lease')) await (registering ??= other.lake.sql(register));
    return carryOut();
  });
  // The name is looked at once more after the lease, just before the entry is sent.
  await testLake({ store: slow })
    .lake.table('t')
    .append([{ id: 2 }]);
  expect([await outside.column('FROM t'), await other.column('FROM t')]).toEqual([
    [10, 2],
    [10, 2],
  ]);
});

test.each(['SELECT 1', 'CREATE TABLE t (id INT); DROP TABLE t'])(
  'a name that is taken while the first entry of a table is on its way stays with its taker, after %s',
  async (past) => {
    const { register } = await outsideTable();
    for (const take of [register, 'CREATE VIEW t AS SELECT 10 AS id']) {
      const store = memoryStore();
      const other = testLake({ store });
      await other.lake.sql(past);
      const late = testLake({ store: overtakenBy(store, () => other.lake.sql(take)) });
      await expect(late.lake.sql('CREATE TABLE t AS SELECT 2 AS id')).rejects.toThrow(/meanwhile|is a view/);
      expect([await other.column('FROM t'), await late.column('FROM t')]).toEqual([[10], [10]]);
    }
  },
);
