// Tells the arrivals of what comes into landing: from a folder's events, or by listing a bucket. What lies there
// at the start is left to a sweep, which runs in the background.
import { setTimeout } from 'node:timers/promises';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import type { Arrivals } from './arrivals.ts';
import { FolderWatcher } from './folder-watcher.ts';

/** Watchers lose events, on network drives above all. */
const SWEEP_MS = 30_000;
/** The pause after a sweep is this many times as long as it took, so a large lake is not kept busy. */
const REST_FACTOR = 20;
const MAX_SWEEP_MS = 300_000;
const POLL_MS = 3000;
/** Each page of a listing is paid for, so a large landing is listed less often. */
const POLL_MS_PER_FILE = 3;
const POLL_MS_AFTER_FAILURE = 30_000;

export interface Watcher {
  /** Settles once the signal has stopped it. */
  stopped: Promise<void>;
}

type Warn = (error: unknown) => void;

/** False once the signal has come. */
function pause(durationMs: number, signal: AbortSignal): Promise<boolean> {
  return setTimeout(durationMs, true, { signal, ref: false }).catch(() => false);
}

export async function watchFolder(
  landing: string,
  arrivals: Arrivals,
  signal: AbortSignal,
  warn: Warn,
): Promise<Watcher> {
  const watcher = new FolderWatcher(landing, arrivals, warn);
  await watcher.start();
  const keepSweeping = async (): Promise<void> => {
    for (let restMs = 0; await pause(restMs, signal);) {
      const startMs = Date.now();
      await watcher
        .start()
        .then(() => arrivals.sweep())
        .catch(warn);
      restMs = Math.max(SWEEP_MS, Math.min(MAX_SWEEP_MS, (Date.now() - startMs) * REST_FACTOR));
    }
    await watcher.close();
  };
  return { stopped: keepSweeping() };
}

/** Throws where the bucket cannot be listed at all. */
export async function watchBucket(
  landing: ObjectStore,
  arrivals: Arrivals,
  signal: AbortSignal,
  warn: Warn,
): Promise<Watcher> {
  for await (const _ of landing.list('')) break;
  let known: Map<string, string> | undefined;
  const look = async (): Promise<void> => {
    const etags = new Map<string, string>();
    for await (const { key, etag } of landing.list('')) {
      if (signal.aborted) return;
      etags.set(key, etag);
    }
    arrivals.noticeListing(etags.keys());
    if (!known) await arrivals.sweep();
    else for (const [key, etag] of etags) if (known.get(key) !== etag) arrivals.notice(key);
    known = etags;
  };
  const poll = async (): Promise<void> => {
    for (let restMs = 0; await pause(restMs, signal);) {
      try {
        await look();
        restMs = Math.max(POLL_MS, POLL_MS_PER_FILE * (known?.size ?? 0));
      } catch (error) {
        warn(error);
        restMs = POLL_MS_AFTER_FAILURE;
      }
    }
  };
  return { stopped: poll() };
}
