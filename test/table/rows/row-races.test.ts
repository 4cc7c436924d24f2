import { expect, test } from 'vitest';
import { toArray } from '../../../lib/base/collections.ts';
import { hurriedRuntime, memoryStore, overtakenBy } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

const UPSERT = `MERGE INTO t USING (VALUES (1, 'mine'), (5, 'mine')) AS s(id, v) ON t.id = s.id
  WHEN MATCHED THEN UPDATE SET v = t.v || '+' || s.v WHEN NOT MATCHED THEN INSERT *`;

async function filled(setup = {}) {
  const t = testLake({ store: memoryStore(), ...setup });
  await t.lake.sql(`CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true');
    INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO t VALUES (3, 'c')`);
  return { ...t, all: () => t.column('SELECT id || v FROM t ORDER BY 1') };
}

test.each([
  ["INSERT INTO t VALUES (5, 'rival')", ['1a+mine', '2b', '3c', '5rival+mine']],
  ['DELETE FROM t WHERE id = 1', ['1mine', '2b', '3c', '5mine']],
  ["UPDATE t SET v = 'rival' WHERE id = 2", ['1a+mine', '2rival', '3c', '5mine']],
  [
    "ALTER TABLE t SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')",
    ['1a+mine', '2b', '3c', '5mine'],
  ],
])(
  'a MERGE that loses to %s acts as if it came after, and leaves no file of its first try',
  async (rival, rows) => {
    const t = await filled();
    const loser = testLake({ store: overtakenBy(t.store, () => t.lake.sql(rival)) });
    expect((await loser.rows(UPSERT))[0].version).toBe(4);
    expect(await t.all()).toEqual(rows);
    const keys = (await toArray(t.store.list('tables/main/t/'))).map(({ key }) => key);
    const log = await Promise.all(
      keys
        .filter((key) => key.endsWith('.json'))
        .map(async (key) => (await t.store.get(key))!.bytes.toString()),
    );
    expect(
      keys.filter(
        (key) => key.endsWith('.parquet') && !log.join().includes(key.slice('tables/main/t/'.length)),
      ),
    ).toEqual([]);
  },
);

test("an append waits for a lease, and no longer than the lease's life", async () => {
  const runtime = hurriedRuntime();
  const t = await filled({ runtime });
  const expiresMs = runtime.now() + 60_000;
  await t.store.put('tables/main/t/_silt/lease', Buffer.from(`dead ${expiresMs}`));
  await t.lake.table('t').append([{ id: 4, v: 'd' }]);
  expect(Date.parse((await t.lake.table('t').history(1)).rows[0]!.timestamp)).toBeGreaterThanOrEqual(
    expiresMs,
  );
});

test('a large edit runs as a job, whose tasks see one source, one clock and one version of other tables', async () => {
  const t = await filled({ limits: { jobBytes: 1, taskBytes: 1 } });
  await t.lake.sql("CREATE TABLE u AS SELECT 3 AS id, 'u' AS w");
  const answer = await t.lake.jobs.sql(
    'json',
    `MERGE INTO t USING (SELECT id, sum(9007199254740993) AS big FROM (VALUES (1), (3), (7)) AS ids(id) GROUP BY id) AS s ON t.id = s.id
      WHEN MATCHED THEN UPDATE SET v = concat_ws(' ', big, (SELECT w FROM u WHERE u.id = t.id), now())
      WHEN NOT MATCHED THEN INSERT VALUES (id, concat_ws(' ', big, current_timestamp))`,
    { patienceMs: 60_000 },
  );
  const job = await t.lake.jobs.wait((answer as any).job.id);
  expect(job.error ?? job.status).toBe('succeeded');
  const rows = (await t.all()) as string[];
  const now = rows[0]!.replace(/^\S+ /, '');
  expect(rows).toEqual([
    `19007199254740993 ${now}`,
    '2b',
    `39007199254740993 u ${now}`,
    `79007199254740993 ${now}`,
  ]);
});
