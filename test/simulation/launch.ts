// The simulator takes an empty event loop to mean that all its processes wait, so it needs a Node to itself.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { build, type Plugin } from 'esbuild';
import type { Outcome } from './worker.ts';

export const ROOT = join(import.meta.dirname, '../..');
/** What crashed machines were doing is never collected, so a worker is replaced before that adds up. */
const SEEDS_PER_WORKER = 200;
/** A worker that prints nothing for this long has hung. */
const SEED_TIMEOUT_MS = 300_000;
/** A seed makes and deletes hundreds of small files, which is cheaper in memory. */
const SCRATCH_PARENT = existsSync('/dev/shm') ? '/dev/shm' : tmpdir();

/** Planning a statement makes many small allocations. These have glibc keep freed memory for the next one. */
const GLIBC_TUNABLES = ['tcache_count=4000', 'mmap_threshold=33000000', 'trim_threshold=1000000000']
  .map((setting) => `glibc.malloc.${setting}`)
  .join(':');

export interface Options {
  /** Writes every step to standard error. */
  isTraced?: boolean;
  /** They change the code as it is bundled. */
  plugins?: Plugin[];
  /** With more than one, outcomes come in any order. */
  workers?: number;
  seedTimeoutMs?: number;
}

interface Worker {
  /** A seed that kills the worker, or hangs it, gives a failure. */
  run(seed: number): Promise<Outcome>;
  isSpent(): boolean;
  end(): Promise<void>;
}

function startWorker(bundle: string, { isTraced, seedTimeoutMs = SEED_TIMEOUT_MS }: Options): Worker {
  const scratchFolder = mkdtempSync(join(SCRATCH_PARENT, 'silt-simulation-'));
  const child = spawn(process.execPath, isTraced ? ['--enable-source-maps', bundle, '--trace'] : [bundle], {
    env: {
      ...process.env,
      GLIBC_TUNABLES,
      TMPDIR: scratchFolder,
      UV_THREADPOOL_SIZE: '1',
      UV_USE_IO_URING: '0',
    },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exit = once(child, 'exit');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  // A write to a dead worker fails, and the end of its output reports that.
  child.stdin.on('error', () => undefined);
  let seedsLeft = SEEDS_PER_WORKER;
  return {
    async run(seed) {
      seedsLeft--;
      child.stdin.write(`${seed}\n`);
      const timeout = setTimeout(() => child.kill('SIGKILL'), seedTimeoutMs);
      let line = await lines.next();
      for (; !line.done && line.value === ''; line = await lines.next()) timeout.refresh();
      clearTimeout(timeout);
      if (!line.done) return JSON.parse(line.value);
      seedsLeft = 0;
      const [code, signal] = await exit;
      const failure = child.killed
        ? `The simulator hung for ${seedTimeoutMs / 1000} s.`
        : `The simulator died with ${signal ?? `exit code ${code}`}.`;
      return { seed, traceHash: 'none', counts: {}, failure, isViolation: false };
    },
    isSpent: () => seedsLeft === 0,
    async end() {
      child.kill('SIGKILL');
      await exit;
      rmSync(scratchFolder, { recursive: true, force: true });
    },
  };
}

/** Hands each seed to a worker that is free. A seed is taken from `seeds` only then. */
async function* runSeeds(bundle: string, seeds: Iterable<number>, options: Options): AsyncGenerator<Outcome> {
  const idle: Worker[] = [];
  const busy = new Map<Worker, Promise<{ worker: Worker; outcome: Outcome }>>();
  const nextOutcome = async (): Promise<Outcome> => {
    const { worker, outcome } = await Promise.race(busy.values());
    busy.delete(worker);
    if (worker.isSpent()) await worker.end();
    else idle.push(worker);
    return outcome;
  };
  try {
    for (const seed of seeds) {
      const worker = idle.pop() ?? startWorker(bundle, options);
      busy.set(
        worker,
        worker.run(seed).then((outcome) => ({ worker, outcome })),
      );
      if (busy.size >= (options.workers ?? 1)) yield await nextOutcome();
    }
    while (busy.size > 0) yield await nextOutcome();
  } finally {
    await Promise.all([...idle, ...busy.keys()].map((worker) => worker.end()));
  }
}

export function replayAdvice(seed: number): string {
  return `Replay it with: npm run simulate -- --seed ${seed} --trace`;
}

/** Runs the seeds on the code as it is when this is called. */
export async function* simulate(seeds: Iterable<number>, options: Options = {}): AsyncGenerator<Outcome> {
  // Inside the project, so that the bundle finds its packages.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, '.cache/simulation-'));
  const bundle = join(folder, 'worker.mjs');
  try {
    await build({
      entryPoints: [join(import.meta.dirname, 'worker.ts')],
      outfile: bundle,
      bundle: true,
      packages: 'external',
      format: 'esm',
      platform: 'node',
      target: 'node20',
      sourcemap: options.isTraced ?? false,
      logLevel: 'silent',
      plugins: options.plugins ?? [],
    });
    yield* runSeeds(bundle, seeds, options);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export function* seedsFrom(first: number, count: number): Generator<number> {
  for (let index = 0; index < count; index++) yield first + index;
}

export function totalCounts(outcomes: readonly Outcome[]): Record<string, number> {
  const totals: Record<string, number> = {};
  for (const [what, count] of outcomes.flatMap(({ counts }) => Object.entries(counts)))
    totals[what] = (totals[what] ?? 0) + count;
  return totals;
}
