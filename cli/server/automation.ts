// Runs the lake's schedules in `silt start`, and the data tests of tables that other processes have changed.
import { setTimeout } from 'node:timers/promises';
import { messageOf } from '../../lib/base/errors.ts';
import type { Context } from '../context.ts';

/** Other processes create schedules and commit to tables, so the lake is read again this often. */
const FOLDER_POLL_MS = 1000;
const BUCKET_POLL_MS = 15_000;
/** The pause after a look at the tests is this many times as long as it took, so a large lake is not kept busy. */
const REST_FACTOR = 100;

type Log = (line: string) => void;

function pollMs({ lake }: Context): number {
  return lake.files.landing.folder === undefined ? BUCKET_POLL_MS : FOLDER_POLL_MS;
}

/** Repeats `turn`, which says how long to pause after it, until the signal. A fault that stands is logged once. */
async function repeat(signal: AbortSignal, log: Log, turn: (onFault: Log) => Promise<number>): Promise<void> {
  for (let said = new Set<string>(); !signal.aborted;) {
    const lines = new Set<string>();
    const pauseMs = await turn((line) => lines.add(line));
    for (const line of lines) if (!said.has(line)) log(line);
    said = lines;
    await setTimeout(Math.max(0, pauseMs), undefined, { signal }).catch(() => undefined);
  }
}

/** It never rejects. */
export function runSchedules(context: Context, log: Log): Promise<void> {
  return repeat(context.signal, log, async (onFault) => {
    const dueMs = await context.lake.jobs.scheduler
      .tick((name, error) => onFault(`The schedule ${name} did not start: ${messageOf(error)}`))
      .catch((error: unknown) => onFault(`No schedule was started: ${messageOf(error)}`));
    return Math.min(pollMs(context), (dueMs ?? Infinity) - Date.now());
  });
}

/** It never rejects. */
export function catchUpTests(context: Context, log: Log): Promise<void> {
  return repeat(context.signal, log, async (onFault) => {
    const startMs = Date.now();
    await context.lake.tests
      .catchUp()
      .catch((error: unknown) => onFault(`No test was run: ${messageOf(error)}`));
    return Math.max(pollMs(context), Math.min(300_000, (Date.now() - startMs) * REST_FACTOR));
  });
}
