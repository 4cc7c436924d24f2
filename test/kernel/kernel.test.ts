import { expect, test } from 'vitest';
import { caseOf } from './cases.ts';
import { compareCase, compareValues, withEngine } from './differential.ts';

test.each(['long', 'double', 'decimal(7,2)', 'date'] as const)(
  'the kernel takes a %s only as SQL would, and takes nearly every plain one',
  async (type) => {
    const { plain, odd } = await withEngine((engine) =>
      engine.withSession(undefined, (session) => compareValues(session, type, 0, 2)),
    );
    expect(plain).toBeGreaterThan(950);
    expect(odd).toBeGreaterThan(100);
    expect(odd).toBeLessThan(950);
  },
);

test('a partitioned file gives the same rows wherever its chunks end', async () => {
  const { chunkings, byKernel } = await withEngine((engine) =>
    engine.withSession(undefined, (session) => compareCase(session, caseOf(46))),
  );
  expect([chunkings > 30, byKernel]).toEqual([true, chunkings]);
});
