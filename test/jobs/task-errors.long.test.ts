import { expect, test } from 'vitest';
import { hurriedRuntime } from '../support/faults.ts';
import { steppedLake } from '../support/stepped-jobs.ts';

test.each(['ALTER TABLE t ALTER COLUMN who TYPE INT', 'SELECT 1;\n  SELECT who::INT FROM t'])(
  'a task fails with the error that one process gives: %j',
  async (sql) => {
    const t = steppedLake({ runtime: hurriedRuntime(), limits: { jobBytes: 1 } });
    await t.lake.sql(`CREATE TABLE t AS SELECT 'ann' AS who; INSERT INTO t VALUES ('7')`);
    const expected = await t.lake.sql(sql).catch((error) => error);
    expect(expected.message).toMatch(/USING says|line 2, column 3/);
    await t.lake.jobs.sql('json', sql, { patienceMs: 60_000 });
    const { job, rounds } = await t.finish();
    expect([job.error, rounds.length]).toEqual([{ code: expected.code, detail: expected.message }, 1]);
  },
);
