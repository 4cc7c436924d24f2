// Tells the arrivals of what comes into landing: from a folder's events, or by listing a bucket.
import { relative, sep } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { watch } from 'chokidar';
import { isPassedOver } from '../../lib/ingest/landing/landing-path.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import type { Arrivals } from './arrivals.ts';

const POLL_MS = 3000;
/** Each page of a listing is paid for, so a large landing is listed less often. */
const POLL_MS_PER_FILE = 3;
const POLL_MS_AFTER_FAILURE = 30_000;

export interface Watcher {
  close(): Promise<void>;
}

type Warn = (error: unknown) => void;

export async function watchFolder(landing: string, arrivals: Arrivals, warn: Warn): Promise<Watcher> {
  const keyOf = (path: string): string => relative(landing, path).split(sep).join('/');
  const notice = (path: string): void => arrivals.notice(keyOf(path));
  const watcher = watch(landing, {
    ignoreInitial: true,
    atomic: false,
    ignored: (path, stats) => !!stats?.isFile() && isPassedOver(keyOf(path)),
  });
  watcher.on('addDir', (path) => void arrivals.noticeFolder(`${keyOf(path)}/`).catch(warn));
  watcher.on('unlink', (path) => arrivals.noticeGone(keyOf(path)));
  await new Promise<void>((resolve) =>
    watcher.on('add', notice).on('change', notice).on('error', warn).once('ready', resolve),
  );
  return watcher;
}

/** What lies there at the start is left to the sweep. Throws where the bucket cannot be listed at all. */
export async function watchBucket(landing: ObjectStore, arrivals: Arrivals, warn: Warn): Promise<Watcher> {
  const look = async (): Promise<Map<string, string>> => {
    const etags = new Map<string, string>();
    for await (const { key, etag } of landing.list('')) etags.set(key, etag);
    arrivals.noticeListing(etags.keys());
    return etags;
  };
  const stop = new AbortController();
  const pause = (durationMs: number): Promise<boolean> =>
    setTimeout(durationMs, true, { signal: stop.signal, ref: false }).catch(() => false);
  const poll = async (known: Map<string, string>): Promise<void> => {
    while (await pause(Math.max(POLL_MS, POLL_MS_PER_FILE * known.size))) {
      try {
        const now = await look();
        for (const [key, etag] of now) if (known.get(key) !== etag) arrivals.notice(key);
        known = now;
      } catch (error) {
        warn(error);
        await pause(POLL_MS_AFTER_FAILURE);
      }
    }
  };
  void poll(await look());
  return { close: async () => stop.abort() };
}
