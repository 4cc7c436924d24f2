import pMap from 'p-map';

/** Maps with a bound on work in flight. After a failure it starts nothing new, and leaves nothing running. */
export async function inParallel<T, R>(
  items: Iterable<T>,
  work: (item: T) => Promise<R>,
  concurrency = 32,
): Promise<R[]> {
  const failures: unknown[] = [];
  const results = await pMap(
    items,
    async (item) =>
      failures.length > 0 ? undefined : work(item).catch((error) => void failures.push(error)),
    { concurrency },
  );
  if (failures.length > 0) throw failures[0];
  return results as R[];
}

/** `Promise.all`, except that it fails only when nothing is still running. */
export async function allSettled<T extends readonly unknown[] | []>(
  promises: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/**
 * Runs `work` for one key at a time. All who call during a run share the next one, so each caller waits for a
 * run that began after its call.
 */
export function sharingRuns(work: (key: string) => Promise<void>): (key: string) => Promise<void> {
  const runs = new Map<string, { current: Promise<void>; next?: Promise<void> }>();
  const start = (key: string): Promise<void> => {
    const current = work(key).finally(() => {
      if (!runs.get(key)?.next) runs.delete(key);
    });
    runs.set(key, { current });
    return current;
  };
  return (key) => {
    const run = runs.get(key);
    if (!run) return start(key);
    return (run.next ??= run.current.catch(() => undefined).then(() => start(key)));
  };
}
