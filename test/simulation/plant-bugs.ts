// npm run simulate:bugs [-- NAME…]: shows that the simulator can fail.
import type { Plugin } from 'esbuild';
import { toArray } from '../../lib/base/collections.ts';
import { type Bug, BUGS, planting } from './bugs.ts';
import { replayAdvice, seedsFrom, simulate } from './launch.ts';
import type { Outcome } from './worker.ts';

const MAX_SEEDS = 1000;

async function firstFailure(seed: number, plugin: Plugin): Promise<Outcome | undefined> {
  for await (const outcome of simulate(seedsFrom(seed, MAX_SEEDS), { plugins: [plugin] }))
    if (outcome.failure) return outcome;
  return undefined;
}

async function catchBug(bug: Bug, plugin: Plugin): Promise<string> {
  const caught = await firstFailure(bug.seed, plugin);
  if (!caught) {
    process.exitCode = 1;
    return `NOT CAUGHT by ${MAX_SEEDS} seeds.`;
  }
  const { seed, failure, isViolation } = caught;
  // Such as a name that the planted text uses, and the file no longer has.
  if (!isViolation) throw new Error(`${bug.name} broke seed ${seed} before the checker could: ${failure}`);
  const [control] = await toArray(simulate([seed]));
  if (control?.failure) throw new Error(`Seed ${seed} fails without ${bug.name} too. ${replayAdvice(seed)}`);
  return `caught by seed ${seed}, at try ${seed - bug.seed + 1}. ${failure}`;
}

const names = process.argv.length > 2 ? process.argv.slice(2) : BUGS.map(({ name }) => name);
const chosen = names.map((name) => {
  const bug = BUGS.find((candidate) => candidate.name === name);
  if (!bug) throw new Error(`There is no bug ${name} in test/simulation/bugs.ts.`);
  return { bug, plugin: planting(bug) };
});
for (const { bug, plugin } of chosen) console.log(`${bug.name}: ${await catchBug(bug, plugin)}`);
