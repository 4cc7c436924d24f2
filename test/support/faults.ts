import { SiltError } from '../../lib/base/errors.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { MemoryStore } from './memory-store.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';

export const memoryStore = () => new MemoryStore(systemRuntime);

type Interceptor = (method: string, key: string, carryOut: () => Promise<unknown>) => Promise<unknown>;

/** Passes each request to `store` through `intercept`. */
export function intercepted(store: ObjectStore, intercept: Interceptor): ObjectStore {
  return new Proxy(store, {
    get(target: any, method: string) {
      if (typeof target[method] !== 'function') return target[method];
      if (method === 'url' || method === 'list') return target[method].bind(target);
      return (...args: any[]) =>
        intercept(method, args[0].key ?? String(args[0]), () => target[method](...args));
    },
  });
}

/** A view of `store` in which the first attempt at each of a job's tasks dies just before its result is stored. */
export function withDyingTasks(store: ObjectStore, died = new Set<string>()) {
  return intercepted(store, async (method, key, carryOut) => {
    if (method !== 'create' || !/\/results\/\d+$/.test(key) || died.has(key)) return carryOut();
    died.add(key);
    throw new SiltError('storage_failed', 'The task died.');
  });
}

export const isLogEntry = (method: string, key: string) =>
  method === 'create' && /_delta_log\/\d+\.json$/.test(key);

/** A view of `store` in which `rival` runs just before the first log entry is written. */
export function overtakenBy(store: ObjectStore, rival: () => Promise<unknown>) {
  let hasRun = false;
  return intercepted(store, async (method, key, carryOut) => {
    if (isLogEntry(method, key) && !hasRun) {
      hasRun = true;
      await rival();
    }
    return carryOut();
  });
}

/** A runtime whose sleeps take no time, but move its clock. */
export function hurriedRuntime() {
  let skippedMs = 0;
  return {
    ...systemRuntime,
    now: () => Date.now() + skippedMs,
    sleep: async (durationMs: number) => void (skippedMs += Math.ceil(durationMs)),
  };
}
