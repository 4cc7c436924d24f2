// Reads seeds from standard input, and prints a line of JSON for each. launch.ts starts it.
import { mkdtempSync, readSync, realpathSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { Violation } from './history.ts';
import { scenario } from './scenario.ts';
import { quiescence, Scheduler } from './scheduler.ts';
import { shareDuckDB } from './shared-duckdb.ts';
import { World } from './world.ts';

/** Many times what a run takes. */
const MAX_STEPS = 200_000;
/** An empty line after this many steps tells launch.ts that a seed on a busy machine is only slow. */
const STEPS_PER_HEARTBEAT = 100;

export interface Outcome {
  seed: number;
  traceHash: string;
  counts: Record<string, number>;
  failure?: string;
  /** Whether the failure is the checker's verdict, rather than an exception that nothing expected. */
  isViolation: boolean;
}

async function run(seed: number, isTraced: boolean): Promise<Outcome> {
  const scratchFolder = realpathSync(mkdtempSync(join(tmpdir(), 'seed-')));
  const closeDuckDB = shareDuckDB(scratchFolder);
  const scheduler = new Scheduler((line) => isTraced && process.stderr.write(`${line}\n`));
  const world = new World(seed, scheduler, scratchFolder);
  const { failures, running } = world;
  // It would end a real process.
  const onRejection = (error: unknown) => failures.push(error);
  process.on('unhandledRejection', onRejection);
  scheduler.trace(JSON.stringify(world.settings));
  world.spawn('the scenario', 0, () => scenario(world));
  try {
    for (let steps = 0; running.size > 0 && failures.length === 0; steps++) {
      if (steps % STEPS_PER_HEARTBEAT === 0) writeSync(1, '\n');
      const isStuck = steps > MAX_STEPS || !(await scheduler.step());
      if (isStuck && running.size > 0) throw new Violation(`Work did not finish in ${steps} steps.`);
    }
  } catch (error) {
    failures.push(error);
  }
  await quiescence();
  process.off('unhandledRejection', onRejection);
  await closeDuckDB();
  rmSync(scratchFolder, { recursive: true });
  const [error] = failures;
  if (isTraced && error) process.stderr.write(`${inspect(error)}\n`);
  const isViolation = error instanceof Violation;
  const failure = isViolation ? error.message : error ? inspect(error) : undefined;
  return { seed, traceHash: scheduler.traceHash(), counts: scheduler.counts, failure, isViolation };
}

/** Blocks, because a stream that waits for input would keep the event loop from ever being empty. */
function nextSeed(): number | undefined {
  const byte = Buffer.alloc(1);
  for (let line = ''; readSync(0, byte) > 0; line += byte.toString())
    if (byte.toString() === '\n') return Number(line);
  return undefined;
}

const isTraced = process.argv.includes('--trace');
for (let seed = nextSeed(); seed !== undefined; seed = nextSeed())
  process.stdout.write(`${JSON.stringify(await run(seed, isTraced))}\n`);
