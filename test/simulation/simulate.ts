// npm run simulate
import { randomInt } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { InvalidArgumentError, program } from 'commander';
import { EXERCISED } from './exercised.ts';
import { replayAdvice, seedsFrom, simulate, totalCounts } from './launch.ts';
import type { Outcome } from './worker.ts';

/** The rarest of what is counted comes about once in a few hundred seeds. */
const SEEDS_FOR_ALL = 2000;

function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

const { seed, seeds, minutes, workers, trace } = program
  .name('npm run simulate --')
  .option('--seed <number>', 'the first seed; a random one by default', wholeNumber)
  .option('--seeds <count>', 'how many to run; 1 with --seed, and otherwise 20', wholeNumber)
  .option('--minutes <count>', 'run seeds for this long', wholeNumber)
  .option('--workers <count>', 'how many seeds run at once', wholeNumber, availableParallelism())
  .option('--trace', 'write every request, fault and commit to standard error')
  .parse()
  .opts<{ seed?: number; seeds?: number; minutes?: number; workers: number; trace?: boolean }>();

const first = seed ?? randomInt(1e9);
const count = seeds ?? (minutes === undefined ? (seed === undefined ? 20 : 1) : Infinity);
const deadlineMs = Date.now() + (minutes ?? Infinity) * 60_000;
const outcomes: Outcome[] = [];

function* seedsUntilDeadline(): Generator<number> {
  for (const next of seedsFrom(first, count)) {
    yield next;
    if (Date.now() >= deadlineMs) return;
  }
}

// The traces of two seeds would be mixed.
for await (const outcome of simulate(seedsUntilDeadline(), {
  isTraced: trace,
  workers: trace ? 1 : workers,
})) {
  outcomes.push(outcome);
  const verdict = outcome.failure ? `FAILED. ${outcome.failure}\n  ${replayAdvice(outcome.seed)}` : 'passed';
  console.log(`seed ${outcome.seed}, trace ${outcome.traceHash}: ${verdict}`);
}

const totals = Object.entries(totalCounts(outcomes)).toSorted(([a], [b]) => a.localeCompare(b));
for (const [what, total] of totals) console.log(`${total.toLocaleString('en-US').padStart(12)} ${what}`);
const unmet = EXERCISED.filter((what) => !totals.some(([met]) => met === what));
if (unmet.length > 0) console.log(`Never met: ${unmet.join(', ')}.`);
const failed = outcomes.filter(({ failure }) => failure);
if (failed.length > 0) console.log(`Failed: ${failed.map((outcome) => outcome.seed).join(', ')}.`);
console.log(`${outcomes.length} seeds from ${first}; ${failed.length} failed.`);
process.exitCode = Number(failed.length > 0 || (unmet.length > 0 && outcomes.length >= SEEDS_FOR_ALL));
