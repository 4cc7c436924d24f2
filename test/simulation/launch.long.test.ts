import type { Plugin } from 'esbuild';
import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { simulate } from './launch.ts';

/** A worker that exits at seed 2, blocks at seed 3, and passes the others. */
const contents = `
  import { createInterface } from 'node:readline';
  for await (const line of createInterface(process.stdin)) {
    if (line === '2') process.exit(7);
    if (line === '3') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    console.log(JSON.stringify({ seed: Number(line) }));
  }`;
const faultyWorker: Plugin = {
  name: 'faulty worker',
  setup: (build) => build.onLoad({ filter: /worker\.ts$/ }, () => ({ contents })),
};

test('a seed that kills or hangs its worker fails, and the others still run', async () => {
  const options = { plugins: [faultyWorker], workers: 2, seedTimeoutMs: 10_000 };
  const outcomes = await toArray(simulate([1, 2, 3, 4, 5], options));
  expect(outcomes.toSorted((a, b) => a.seed - b.seed).map(({ seed, failure }) => [seed, failure])).toEqual([
    [1, undefined],
    [2, 'The simulator died with exit code 7.'],
    [3, 'The simulator hung for 10 s.'],
    [4, undefined],
    [5, undefined],
  ]);
});
