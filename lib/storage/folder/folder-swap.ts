import { type BigIntStats, readFileSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, rmdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { hasErrno, SiltError } from '../../base/errors.ts';
import { BRIEF_BYTES } from '../../base/files.ts';
import { attempts, type Runtime } from '../../base/runtime.ts';
import { syncFolder, writeSynced } from './durable.ts';

const PATIENCE_MS = 1000;
const TIMEOUT_MS = 60_000;

/**
 * Compare-and-swap on a file, between processes that may be killed or paused at any point.
 *
 * The lock is a folder that holds its owner's new content. Moving that file onto `path` both
 * publishes and unlocks. A waiter breaks the lock by deleting the file, which makes a late
 * owner's move fail, so breaking a lock is safe even when its owner is alive.
 */
export async function swapFile(
  runtime: Runtime,
  path: string,
  expected: Buffer,
  bytes: Uint8Array,
): Promise<BigIntStats | undefined> {
  const name = runtime.uuid();
  const bid = join(dirname(path), `.${name}.tmp`);
  const lock = join(dirname(path), `.${basename(path)}.lock`);
  try {
    await mkdir(bid);
    const stats = await writeSynced(join(bid, name), bytes);
    await acquire(runtime, bid, lock);
    if (!expected.equals(expected.length <= BRIEF_BYTES ? readFileSync(path) : await readFile(path))) {
      await rm(join(lock, name), { force: true });
      return undefined;
    }
    await rename(join(lock, name), path).catch(async (error: unknown) => {
      await rm(join(lock, name), { force: true });
      throw error;
    });
    await syncFolder(dirname(path));
    return stats;
  } catch (error) {
    await rm(bid, { recursive: true, force: true });
    if (!hasErrno(error, 'ENOENT')) throw error;
    await rm(join(lock, name), { force: true });
    return undefined;
  } finally {
    await removeIfEmpty(lock);
  }
}

async function acquire(runtime: Runtime, bid: string, lock: string): Promise<void> {
  let owner = { name: '', sinceMs: 0 };
  for await (const _ of attempts(runtime, runtime.now() + TIMEOUT_MS)) {
    try {
      return await rename(bid, lock);
    } catch (error) {
      if (!hasErrno(error, 'ENOTEMPTY', 'EEXIST', 'EPERM')) throw error;
    }
    const [name = ''] = await readdir(lock).catch(() => []);
    if (name === '') await removeIfEmpty(lock);
    else if (name !== owner.name) owner = { name, sinceMs: runtime.now() };
    else if (runtime.now() - owner.sinceMs > PATIENCE_MS) await rm(join(lock, name), { force: true });
  }
  throw new SiltError('storage_failed', `${lock} stayed locked. Try again.`);
}

async function removeIfEmpty(folder: string): Promise<void> {
  await rmdir(folder).catch(() => undefined);
}
