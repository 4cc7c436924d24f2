import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';

/** The clock and the random source. They are handed in, so that a test can own both. */
export interface Runtime {
  now(): number;
  sleep(durationMs: number): Promise<void>;
  random(): number;
  uuid(): string;
}

export const systemRuntime: Runtime = {
  now: () => Date.now(),
  sleep: (durationMs) => setTimeout(durationMs),
  random: () => Math.random(),
  uuid: () => randomUUID(),
};

/** Yields 0, 1, 2… with a growing, jittered pause in between, until `deadlineMs`. */
export async function* attempts(runtime: Runtime, deadlineMs: number): AsyncGenerator<number> {
  for (let attempt = 0; attempt === 0 || runtime.now() < deadlineMs; attempt++) {
    if (attempt > 0) await runtime.sleep(runtime.random() * Math.min(500, 2 ** attempt));
    yield attempt;
  }
}
