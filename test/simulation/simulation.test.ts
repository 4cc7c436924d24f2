import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { BUGS, planting } from './bugs.ts';
import { EXERCISED } from './exercised.ts';
import { replayAdvice, simulate, totalCounts } from './launch.ts';

/** The first is long, and has every feature. The second has the lock table, and is short, since it runs twice. */
const SEEDS = [12_459, 6];

test(
  'nothing is lost under faults, and a seed gives the same trace twice',
  { timeout: 300_000 },
  async () => {
    const outcomes = await toArray(simulate(SEEDS));
    for (const { seed, failure } of outcomes)
      expect(failure, `Seed ${seed} failed. ${replayAdvice(seed)}`).toBeUndefined();
    // Any change to lib/ moves the faults of a seed, so only a long run can be held to all of them.
    const totals = totalCounts(outcomes);
    expect(EXERCISED.filter((what) => totals[what]).length).toBeGreaterThan(EXERCISED.length * 0.6);

    // In another process, and with no seed before it.
    expect(await toArray(simulate(SEEDS.slice(-1)))).toEqual(outcomes.slice(-1));
  },
);

test.each(BUGS)('the planted bug $name still fits the code', (bug) => {
  expect(() => planting(bug)).not.toThrow();
});
