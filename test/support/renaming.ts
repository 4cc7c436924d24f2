import { toArray } from '../../lib/base/collections.ts';
import type { Limits } from '../../lib/base/limits.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { intercepted } from './faults.ts';
import { temporaryFolder, testLake } from './lake.ts';
import { memoryLock } from './memory-lock.ts';
import { MemoryStore } from './memory-store.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';

export const PLACES = ['a folder', 'a bucket with a lock'] as const;

/** One lake's storage, which several processes can open. Their waits are cut short. */
export function sharedPlace(place: (typeof PLACES)[number]) {
  let skippedMs = 0;
  const runtime = {
    ...systemRuntime,
    now: () => Date.now() + skippedMs,
    sleep: (durationMs: number) => systemRuntime.sleep(Math.min(durationMs, 20)),
  };
  const folder = temporaryFolder();
  const store: ObjectStore =
    place === 'a folder' ? new FolderStore(folder, runtime) : new MemoryStore(runtime);
  const lock = place === 'a folder' ? undefined : memoryLock();
  const open = (through = store, limits?: Partial<Limits>) =>
    testLake({ folder, store: through, runtime, lock, limits });
  return {
    store,
    open,
    skip: (durationMs: number) => void (skippedMs += durationMs),
    keys: async (table: string) => (await toArray(store.list(`tables/main/${table}/`))).map(({ key }) => key),
    /** Opens a process that dies instead of making the write that `dieAt` counts to. */
    mortal() {
      let [left, isDead] = [Number.POSITIVE_INFINITY, false];
      const process = open(
        intercepted(store, async (method, key, carryOut) => {
          isDead ||= /^(put|create|swap|copy|delete)/.test(method) && !key.includes('/.tmp/') && left-- === 0;
          if (isDead) throw new Error('The process has died.');
          return carryOut();
        }),
      );
      return {
        ...process,
        dieAt: (write: number) => void ([left, isDead] = [write, false]),
        /** Also lets the time pass after which a dead process's lease has run out. */
        hasDied() {
          if (isDead) skippedMs += 16_000;
          return isDead;
        },
      };
    },
  };
}
