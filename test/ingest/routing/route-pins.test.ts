import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { testLake } from '../../support/lake.ts';

const DAY_MS = 24 * 60 * 60 * 1000;

test('the schedule deletes the pins of a change of routes after a week', async () => {
  let aheadMs = 0;
  const t = testLake({ runtime: { ...systemRuntime, now: () => Date.now() + aheadMs } });
  const pins = () => readdirSync(join(t.folder, 'tables/.silt/route-pins'));
  await t.lake.sql(`CREATE ROUTE 'acme/*' TO orders`);
  await t.load('acme/a.csv', 'id\n1\n');
  aheadMs = 6 * DAY_MS;
  await t.lake.jobs.expire();
  expect(pins()).toHaveLength(1);
  aheadMs = 8 * DAY_MS;
  await t.lake.jobs.expire();
  expect(pins()).toEqual([]);
  expect((await t.lake.files.sweep()).receipts).toEqual([]);
});
