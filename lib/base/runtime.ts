// Time, randomness and retries with backoff, behind an interface that tests and the simulator replace.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

/** The clock and the random source. They are handed in, so that a test can own both. */
export interface Runtime {
  now(): number;
  sleep(durationMs: number): Promise<void>;
  /** Runs `work` later, unless the process has ended or the returned function was called. */
  defer(delayMs: number, work: () => void): () => void;
  random(): number;
  uuid(): string;
}

export const systemRuntime: Runtime = {
  now: () => Date.now(),
  sleep: (durationMs) => sleep(durationMs),
  defer(delayMs, work) {
    const timer = setTimeout(work, delayMs).unref();
    return () => clearTimeout(timer);
  },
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
