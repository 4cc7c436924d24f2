import { expect, test } from 'vitest';
import { intercepted, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const COLUMNS = [...Array(8).keys()].map((n) => `(hash(range, ${n}) >> 1)::BIGINT AS c${n}`).join();
const ROWS = `SELECT ${COLUMNS}, {'x': [range]} AS s FROM range(150000)`;

async function remoteTable() {
  const t = testLake({ store: memoryStore() });
  await t.lake.sql(`CREATE TABLE t AS ${ROWS}`);
  return { ...t, size: (await t.lake.table('t').describe()).sizeInBytes };
}

test('a query fetches only its columns, and each of them once', async () => {
  const t = await remoteTable();
  const share = async (select: string) => {
    const { rows, stats } = await t.lake.sql(`SELECT ${select} FROM t`);
    expect(rows).toEqual((await t.lake.sql(`SELECT ${select} FROM (${ROWS})`)).rows);
    return Math.round((stats.bytesFetched / t.size) * 8.5);
  };
  expect([
    await share('count(*)'),
    await share('sum(c1)'),
    await share('sum(c1 + c1 % 2::HUGEINT)'),
    await share('max(c1), max(c7), max(s.x[1])'),
  ]).toEqual([0, 1, 0, 1]);
});

test('a fetch that failed leaves no hole for the next query to read', async () => {
  const { store } = await remoteTable();
  let ranges = 0;
  const t = testLake({
    store: intercepted(store, async (method, _, carryOut) =>
      method === 'getRange' && ++ranges === 3 ? Promise.reject(new Error('reset')) : carryOut(),
    ),
  });
  await expect(t.lake.sql('SELECT sum(c2) FROM t')).rejects.toThrow('reset');
  expect(await t.text('SELECT sum(c2) FROM t', 'csv')).toBe(
    await t.text(`SELECT sum(c2) FROM (${ROWS})`, 'csv'),
  );
});

test('the cache makes room by whole files, and refuses a query that cannot fit', async () => {
  const { store, lake, size } = await remoteTable();
  await lake.sql('CREATE TABLE u AS FROM t');
  const t = testLake({ store, limits: { cacheBytes: size / 5 } });
  const fetched = async (table: string) =>
    (await t.lake.sql(`SELECT sum(c0) FROM ${table}`)).stats.bytesFetched > size / 10;
  expect([await fetched('t'), await fetched('t'), await fetched('u'), await fetched('t')]).toEqual([
    true,
    false,
    true,
    true,
  ]);
  await expect(t.lake.sql('SELECT max(COLUMNS(*)) FROM t')).rejects.toMatchObject({
    code: 'query_too_large',
  });
});

test("a query that is too large is refused before it fetches, with its size and Athena's name", async () => {
  const { store, size } = await remoteTable();
  let fetchedBytes = 0;
  const counting = intercepted(store, async (method, _, carryOut) => {
    const answer = await carryOut();
    if (method === 'getRange') fetchedBytes += (answer as Buffer).length;
    return answer;
  });
  const t = testLake({ store: counting, limits: { cacheBytes: size / 5 }, gluePrefix: 'silt__' });
  // Three columns of 150,000 random longs.
  await expect(t.lake.sql('SELECT max(c0), max(c1), median(c2) FROM t')).rejects.toThrow(
    /about 3\.4 MiB of main\.t.*the aggregate median\. Query silt__main\.t in Athena, with --engine athena/,
  );
  expect(fetchedBytes).toBeLessThan(size / 20);
});
