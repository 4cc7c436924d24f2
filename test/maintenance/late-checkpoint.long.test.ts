import { expect, test } from 'vitest';
import { agingLake, NO_LOG, NO_RETENTION } from '../support/aging.ts';
import { intercepted } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

test('a checkpoint that another process writes first, and cleans the log up to, is no failure', async () => {
  const { store, runtime, pass } = agingLake();
  const { lake } = testLake({ store, runtime, hasCommitEvents: true });
  const name = { schema: 'main', table: 't' };
  await lake.sql(`CREATE TABLE t TBLPROPERTIES (${NO_RETENTION}, ${NO_LOG}) AS SELECT 0 AS id;
    INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)`);
  let overtaking: Promise<unknown> | undefined;
  const slow = intercepted(store, async (method, key, carryOut) => {
    if (method === 'download' && key.endsWith('.json'))
      await (overtaking ??= lake.afterCommit(name, 2).then(() => (pass(1), lake.sql('VACUUM t'))));
    return carryOut();
  });
  const limits = { queryTimeMs: 2 * 86_400_000 };
  await testLake({ store: slow, runtime, limits, hasCommitEvents: true }).lake.afterCommit(name, 2);
  expect(await overtaking).toMatchObject({ rows: [{ numDeletedLogFiles: 2n }] });
});
