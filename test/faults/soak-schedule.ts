// The soak's schedule. Each run must add one row, and a data test must follow each row.
import assert from 'node:assert/strict';
import { type Load, SHORT_RETENTION, type Sql } from './soak-client.ts';

const scheduleEvery = (interval: string) =>
  `CREATE OR REPLACE SCHEDULE tick EVERY '${interval}' AS INSERT INTO ticks SELECT now()`;

export async function scheduleLoad(sql: Sql): Promise<Load> {
  await sql(`
    CREATE TABLE ticks (ran_at TIMESTAMP) TBLPROPERTIES (${SHORT_RETENTION});
    CREATE TEST finds_every_row ON ticks AS FROM ticks;
    ${scheduleEvery('10 seconds')}`);
  /** By due time. The lake's own history has only the last 100 runs. */
  const statuses = new Map<string, string>();

  async function readHistory() {
    for (const run of await sql('SHOW SCHEDULE HISTORY tick')) statuses.set(run.due_at, run.status);
  }

  return {
    clients: [{ name: 'reads of the history', everyMs: 30_000, act: readHistory }],
    async assertOutcome() {
      await sql(scheduleEvery('1 week'));
      await readHistory();
      assert.deepEqual(new Set(statuses.values()), new Set(['succeeded']));
      assert.deepEqual(await sql('SELECT count(*) AS n FROM ticks'), [{ n: statuses.size }]);
      const [test] = await sql('SHOW TESTS ON ticks');
      assert.equal(test.failing_rows, statuses.size);
      console.log(`The schedule ran ${statuses.size} times.`);
    },
  };
}
