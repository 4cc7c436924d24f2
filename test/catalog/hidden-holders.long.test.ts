import { describe, expect, test } from 'vitest';
import { intercepted } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { sharedPlace } from '../support/renaming.ts';

async function registration() {
  const outside = testLake();
  await outside.lake.sql('CREATE TABLE o AS SELECT 2 AS n');
  return `CREATE TABLE t LOCATION '${outside.folder}/tables/main/o'`;
}

const VIEW = 'CREATE VIEW t AS SELECT 3 AS n';
const TABLE = 'CREATE TABLE t AS SELECT 1 AS n';
const isWrite = (method: string) => /^(create|swap)/.test(method);

describe.each([
  ['view', async () => VIEW],
  ['location', registration],
])('a %s that lost its name to a table', (note, definition) => {
  const key = `tables/main/t/_silt/${note}`;

  async function withDeadLoser() {
    const [loser, place] = [testLake(), sharedPlace('a folder')];
    await loser.lake.sql(await definition());
    const opened = place.open();
    await opened.lake.sql(TABLE);
    await place.store.put(key, (await loser.store.get(key))!.bytes);
    return { place, ...opened };
  }

  test.each(['DROP TABLE t', 'BEGIN; DROP TABLE t; COMMIT'])('is not uncovered by %s', async (sql) => {
    const { lake, column } = await withDeadLoser();
    await lake.sql(sql);
    await expect(lake.sql('FROM t')).rejects.toMatchObject({ code: 'table_not_found' });
    await lake.sql('UNDROP TABLE t');
    expect(await column('FROM t')).toEqual([1]);
  });

  test('is not uncovered by a rename that dies as it empties the old folder', async () => {
    const { place, lake, column } = await withDeadLoser();
    let isDead = false;
    const mortal = place.open(
      intercepted(place.store, async (method, at, carryOut) => {
        isDead ||= method === 'swap' && at.includes('main/t/_delta_log/0');
        if (isDead) throw new Error('The process has died.');
        return carryOut();
      }),
    );
    await expect(mortal.lake.sql('ALTER TABLE t RENAME TO u')).rejects.toThrow('died');
    place.skip(16_000);
    await expect(lake.sql('FROM t')).rejects.toThrow('It was renamed to main.u');
    expect(await column('FROM u')).toEqual([1]);
    await lake.sql('DROP TABLE u');
    await expect(lake.sql('FROM u')).rejects.toMatchObject({ code: 'table_not_found' });
  });

  test('is not said to exist when the drop of that table has taken it away', async () => {
    const place = sharedPlace('a folder');
    const other = place.open();
    let hasRaced = false;
    const { lake, column } = place.open(
      intercepted(place.store, async (method, at, carryOut) => {
        if (hasRaced || at !== key || !isWrite(method)) return carryOut();
        hasRaced = true;
        await other.lake.sql(TABLE);
        const written = await carryOut();
        await other.lake.sql('DROP TABLE t');
        return written;
      }),
    );
    const outcome = await lake.sql(await definition()).then(
      () => column('FROM t'),
      (error) => error.code,
    );
    expect([hasRaced, outcome]).toEqual([true, note === 'view' ? [3] : 'table_exists']);
  });
});

test('a registration yields to a view that took the name meanwhile', async () => {
  const place = sharedPlace('a folder');
  const other = place.open();
  let view: Promise<unknown> | undefined;
  const { lake, column } = place.open(
    intercepted(place.store, async (method, key, carryOut) => {
      if (key.endsWith('_silt/location') && isWrite(method)) await (view ??= other.lake.sql(VIEW));
      return carryOut();
    }),
  );
  await expect(lake.sql(await registration())).rejects.toMatchObject({ code: 'table_exists' });
  expect(await column('FROM t')).toEqual([3]);
});

test('a registration that died before it could yield to a view can be dropped', async () => {
  const [loser, { lake, store, column }] = [testLake(), testLake()];
  await loser.lake.sql(await registration());
  await lake.sql(VIEW);
  const key = 'tables/main/t/_silt/location';
  await store.put(key, (await loser.store.get(key))!.bytes);
  await lake.sql('DROP TABLE t');
  expect(await column('FROM t')).toEqual([3]);
});
