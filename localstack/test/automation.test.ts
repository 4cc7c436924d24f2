import { expect, test } from 'vitest';
import { bodyOf, column, get, invoke, post } from './lake.ts';

const sql = async (text: string) => (await bodyOf(post('/v1/sql', JSON.stringify({ sql: text })))).rows;
const problems = async (kind: string) =>
  (await get('/v1/status')).rows.filter((problem: any) => problem.kind === kind);

test("a schedule's timers run it once for each due time, and its rows fail a test", async () => {
  await sql(`CREATE TABLE ticks (word STRING); CREATE TEST quiet ON ticks AS FROM ticks;
    CREATE SCHEDULE tick EVERY '5 seconds' AS INSERT INTO ticks VALUES ('loud')`);
  await invoke('watch', {});
  const succeeded = async () =>
    (await sql('SHOW SCHEDULE HISTORY tick')).filter(({ status }: any) => status === 'succeeded');
  await expect
    .poll(async () => (await succeeded()).length, { timeout: 180_000, interval: 1000 })
    .toBeGreaterThan(1);
  await expect
    .poll(() => problems('failed_test'))
    .toMatchObject([{ subject: 'quiet', detail: expect.stringContaining('{"word":"loud"}') }]);

  // This one waits for any run of the old script, and is not due within the test.
  await sql(`CREATE OR REPLACE SCHEDULE tick EVERY '1 day' AS INSERT INTO missing.ticks FROM nowhere`);
  await post('/v1/sql', JSON.stringify({ sql: 'RUN SCHEDULE tick' }));
  await expect.poll(() => problems('failed_schedule')).toMatchObject([{ subject: 'tick' }]);
  const dueTimes = (await succeeded()).map(({ due_at }: any) => due_at);
  expect(await column('SELECT count(*) FROM ticks')).toEqual([new Set(dueTimes).size]);
  await sql('DROP SCHEDULE tick; DROP TABLE ticks');
  expect([await problems('failed_schedule'), await problems('failed_test')]).toEqual([[], []]);
});
