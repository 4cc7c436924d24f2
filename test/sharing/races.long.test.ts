// A request for files is held at a call to the store, while another process changes the lake.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { NO_RETENTION } from '../support/aging.ts';
import { placesOf } from '../support/decoded.ts';
import { intercepted } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { PEOPLE, PURGE, purgeLake, SECRET } from '../support/purging.ts';
import { OWNER_TOKEN, recipientOf, tablePath } from '../support/sharing.ts';

type Door = 'dataset' | 'shared table' | 'shared view';
type Hold = (carryOut: () => Promise<unknown>) => Promise<unknown>;

/** The table has a deleted row, so its file must be copied. */
async function racingLakes(door: Door) {
  const rival = purgeLake();
  const [{ bearerToken }] = await rival.rows(`
    CREATE TABLE t TBLPROPERTIES (${NO_RETENTION}, 'delta.enableDeletionVectors' = 'true') AS ${PEOPLE};
    DELETE FROM t WHERE id = 3; CREATE VIEW v AS FROM t;
    CREATE SHARE s; ALTER SHARE s ADD TABLE t; ALTER SHARE s ADD VIEW v;
    CREATE RECIPIENT r; GRANT SELECT ON SHARE s TO RECIPIENT r`);
  const holds = new Map<string, Hold>();
  const store = intercepted(rival.store, (method, key, carryOut) => {
    const hold = key.startsWith('results/copies/') ? holds.get(method) : undefined;
    if (hold) holds.delete(method);
    return hold ? hold(carryOut) : carryOut();
  });
  const { app, send, rowsAt } = recipientOf(testLake({ store, runtime: rival.runtime }).lake, bearerToken);

  /** Gives the ids in the files, or the status of a refusal. */
  async function ask() {
    const response = await (door === 'dataset'
      ? app.request('/v1/tables/t/dataset', { headers: { authorization: `Bearer ${OWNER_TOKEN}` } })
      : send(`${tablePath(door === 'shared view' ? 'v' : 't')}/query`, {}));
    if (!response.ok) return response.status;
    const urls = (await response.text()).match(/(?<="url":")[^"]+/g) ?? [];
    return (await Promise.all(urls.map(rowsAt))).flat().map(({ id }) => id);
  }
  const before = (method: string, sql: string) =>
    holds.set(method, (carryOut) => rival.lake.sql(sql).then(carryOut));
  return { rival, holds, before, ask };
}

describe.each<Door>(['dataset', 'shared table', 'shared view'])('a %s', (door) => {
  test('leaves no copy of rows that are purged just before it stores them', async () => {
    const { rival, before, ask } = await racingLakes(door);
    before('createFrom', PURGE);
    const answer = await ask();
    const results = join(rival.folder, 'results');
    expect(existsSync(results) ? await placesOf(SECRET, results) : []).toEqual([]);
    expect([answer, await ask()]).toEqual([503, [1]]);
  });

  test('takes the copy that an equal request stored first', async () => {
    const { holds, ask } = await racingLakes(door);
    const answers: unknown[] = [];
    holds.set('createFrom', async (carryOut) => (answers.push(await ask()), carryOut()));
    answers.push(await ask());
    expect(answers).toEqual([
      [1, 2],
      [1, 2],
    ]);
  });
});

describe.each<Door>(['dataset', 'shared table'])('a %s asks for a repeat', (door) => {
  test.each([
    [PURGE, [1]],
    ['INSERT OVERWRITE t VALUES (4, NULL); VACUUM t', [4]],
  ])('if its file goes by %s', async (sql, ids) => {
    const { before, ask } = await racingLakes(door);
    before('head', sql);
    expect([await ask(), await ask()]).toEqual([503, ids]);
  });

  test('if the copy that it lost to goes with the purge of another table', async () => {
    const { rival, holds, ask } = await racingLakes(door);
    await rival.lake.sql('CREATE TABLE other AS SELECT 1 AS id');
    holds.set('createFrom', async (carryOut) => {
      await ask();
      const isOurs = await carryOut();
      await rival.lake.sql('PURGE FROM other WHERE id = 1');
      return isOurs;
    });
    expect([await ask(), await ask()]).toEqual([503, [1, 2]]);
  });
});

test('a dataset whose table is renamed meanwhile asks for a repeat', async () => {
  const { before, ask } = await racingLakes('dataset');
  before('head', 'DROP VIEW v; ALTER TABLE t RENAME TO u');
  expect([await ask(), await ask()]).toEqual([503, 404]);
});

test('a file that is lost is damage, also while others commit', async () => {
  const { rival, holds, ask } = await racingLakes('dataset');
  const path = rival.actions(0).find(({ add }) => add).add.path;
  holds.set('head', async (carryOut) => {
    await rival.lake.sql('INSERT INTO t VALUES (4, NULL)');
    await rival.store.delete([`tables/main/t/${path}`]);
    return carryOut();
  });
  expect(await ask()).toBe(500);
});
