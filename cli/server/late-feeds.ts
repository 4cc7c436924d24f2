import { setTimeout } from 'node:timers/promises';
import { messageOf } from '../../lib/base/errors.ts';
import type { Context } from '../context.ts';

const CHECK_EVERY_MS = 5000;
/** The pause after a check is this many times as long as the check took, so a large lake is not kept busy. */
const REST_FACTOR = 100;

/** Says when a feed becomes late, once, until the lake is stopped. */
export async function reportLateFeeds({ lake, signal }: Context, log: (line: string) => void): Promise<void> {
  let said = new Set<string>();
  while (!signal.aborted) {
    const [startMs, lines] = [Date.now(), new Set<string>()];
    const onFault = (subject: string, error: unknown): void => {
      lines.add(`unwatched  ${subject}: ${messageOf(error)}`);
    };
    const feeds = await lake.status.lateFeeds(onFault).catch((error: unknown) => onFault('the lake', error));
    for (const { message } of feeds ?? []) lines.add(`late       ${message}`);
    for (const line of lines) if (!said.has(line)) log(line);
    said = lines;
    const restMs = Math.max(CHECK_EVERY_MS, Math.min(300_000, (Date.now() - startMs) * REST_FACTOR));
    await setTimeout(restMs, undefined, { signal }).catch(() => undefined);
  }
}
