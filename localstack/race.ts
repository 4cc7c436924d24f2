// Our side of a race with another engine.
import { setTimeout } from 'node:timers/promises';
import { expect } from 'vitest';
import type { LakeTable } from '../lib/lake/index.ts';

/** Appends the ids 0, 1, 2 and so on until `rival` ends, and returns the version of each. */
export async function appendDuring(rival: Promise<unknown>, table: LakeTable, restMs: number) {
  const versions: number[] = [];
  const race = { isOver: false };
  const append = async () => {
    while (!race.isOver) {
      versions.push((await table.append([{ id: versions.length }])).version);
      // With no rest we would win every version, and the slower engine would never end.
      if (versions.length % 5 === 0) await setTimeout(restMs);
    }
  };
  await Promise.all([rival.finally(() => (race.isOver = true)), append()]);
  return versions;
}

/** Asserts that there was a race: the rival's commits came between ours more than once. */
export function expectTurnsTaken(versions: number[]) {
  const afterAGap = versions.filter((version, index) => index > 0 && version > versions[index - 1]! + 1);
  expect(afterAGap.length).toBeGreaterThan(1);
}
