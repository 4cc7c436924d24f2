// The maintenance schedule of `silt start`. On AWS, a state machine does this work.
import { setTimeout } from 'node:timers/promises';
import { messageOf } from '../../lib/base/errors.ts';
import type { Context } from '../context.ts';
import { say } from '../terminal.ts';

/** Someone who has just copied an old table in gets time to set its retention. */
const FIRST_TURN_MS = 300_000;
const INTERVAL_MS = 3_600_000;

/**
 * Resumes the jobs that the last server left unfinished, and maintains the tables until the signal. It
 * never rejects.
 */
export async function keepSchedule({ lake, signal }: Context): Promise<void> {
  await lake.jobs.resume().catch((error: unknown) => say(`No job was resumed: ${messageOf(error)}`));
  for (
    let waitMs = FIRST_TURN_MS;
    await setTimeout(waitMs, true, { signal, ref: false }).catch(() => false);
    waitMs = INTERVAL_MS
  )
    await lake.jobs
      .runMaintenance()
      .catch((error: unknown) => say(`No table was maintained: ${messageOf(error)}`));
}
