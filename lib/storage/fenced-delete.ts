// Deletes on behalf of a lease's holder, who may stand still for any time after it last checked the lease. In a folder
// each file is moved into the holder's own bin, and whoever takes the lease over first removes that bin.
import { mkdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { inParallel } from '../base/concurrency.ts';
import { hasErrno } from '../base/errors.ts';
import type { ObjectStore } from './object-store.ts';

/** From now on, no deletion that this holder had begun takes effect. */
export async function stopDeletions({ folder }: ObjectStore, holder: string): Promise<void> {
  if (folder !== undefined) await rm(binOf(folder, holder), { recursive: true, force: true, maxRetries: 10 });
}

function binOf(folder: string, holder: string): string {
  return join(folder, `.bin-${holder}`);
}

/** `check` throws unless the lease is held. False means that the holder was fenced off part-way. */
export async function deleteFenced(
  store: ObjectStore,
  keys: readonly string[],
  holder: string,
  check: () => Promise<void>,
): Promise<boolean> {
  if (store.folder === undefined) {
    await check();
    await store.delete(keys);
    return true;
  }
  const bin = binOf(store.folder, holder);
  await mkdir(bin, { recursive: true });
  try {
    await check();
    await inParallel(keys.entries(), ([index, key]) =>
      rename(store.url(key), join(bin, String(index))).catch((error: unknown) => {
        if (!hasErrno(error, 'ENOENT')) throw error;
      }),
    );
    return (await stat(bin).catch(() => undefined)) !== undefined;
  } finally {
    await stopDeletions(store, holder);
  }
}
