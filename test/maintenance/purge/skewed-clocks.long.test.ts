// The machine that purges has a clock that is behind those of the others.
import { expect, test } from 'vitest';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { testLake } from '../../support/lake.ts';
import { PEOPLE, PURGE } from '../../support/purging.ts';

function lakeAndSlowPurger() {
  const own = testLake({ hasCommitEvents: true });
  const runtime = { ...systemRuntime, now: () => Date.now() - 600_000 };
  return { ...own, purger: testLake({ folder: own.folder, runtime, hasCommitEvents: true }) };
}

test('CASCADE reaches a derived table that an earlier purge left out, and only once', async () => {
  const { lake, purger } = lakeAndSlowPurger();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; CREATE STREAMING TABLE s AS FROM STREAM(t)`);
  await purger.lake.sql(PURGE);
  expect(await purger.column(`${PURGE} CASCADE`)).toEqual(['main.t', 'main.s']);
  await expect(lake.sql('FROM s VERSION AS OF 1')).rejects.toThrow(/PURGE erased/);
  expect(await purger.column(`${PURGE} CASCADE`)).toEqual(['main.t']);
});

test('PURGE deletes the result of a job that has only just ended', async () => {
  const { lake, purger } = lakeAndSlowPurger();
  await lake.sql(`CREATE TABLE t AS ${PEOPLE}; CREATE SCHEDULE s EVERY '1 day' AS FROM t; RUN SCHEDULE s`);
  expect(await lake.jobs.list()).toHaveLength(1);
  await purger.lake.sql(PURGE);
  expect(await lake.jobs.list()).toEqual([]);
});
