import { type BigIntStats, fstatSync, readFileSync, statSync } from 'node:fs';
import { copyFile, link, open, readdir, realpath, rename, rm, stat, unlink, utimes } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { batchesOf, compareText } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasErrno, shown, SiltError, unlessFull } from '../../base/errors.ts';
import { BRIEF_BYTES, briefly, readRange, withOpenFile } from '../../base/files.ts';
import type { Runtime } from '../../base/runtime.ts';
import { makeFolder, syncFile, syncFolder, writeSynced } from './durable.ts';
import { swapFile } from './folder-swap.ts';
import type { ObjectInfo, ObjectStore, StoredObject } from '../object-store.ts';

const NAMES_AT_ONCE = 1000;

/** Our own half-written files and locks, which no listing shows. */
export function isTemporaryName(name: string): boolean {
  return /^\..*\.(tmp|lock)$/.test(name);
}

export class FolderStore implements ObjectStore {
  readonly folder: string;
  readonly #runtime: Runtime;

  constructor(folder: string, runtime: Runtime) {
    this.folder = resolve(folder);
    this.#runtime = runtime;
  }

  url(key: string): string {
    if (key.split(process.platform === 'win32' ? /[\\/]/ : '/').includes('..')) {
      throw new SiltError('invalid_name', `The path ${shown(key)} leaves its folder.`);
    }
    return join(this.folder, key);
  }

  async head(key: string): Promise<ObjectInfo | undefined> {
    const stats = await unlessAbsent(
      briefly(() => statSync(this.url(key), { bigint: true, throwIfNoEntry: false })),
    );
    return stats?.isFile() ? infoOf(key, stats) : undefined;
  }

  async get(key: string): Promise<StoredObject | undefined> {
    const info = await this.head(key);
    if (!info) return undefined;
    if (info.size <= BRIEF_BYTES) {
      // The name may be another file's by now, so the open one is asked again what it is.
      const read = (file: number): StoredObject => ({
        ...infoOf(key, fstatSync(file, { bigint: true })),
        bytes: readFileSync(file),
      });
      return unlessAbsent(briefly(() => withOpenFile(this.url(key), read)));
    }
    const file = await unlessAbsent(open(this.url(key)));
    try {
      const stats = await file?.stat({ bigint: true });
      return file && stats?.isFile() ? { ...infoOf(key, stats), bytes: await file.readFile() } : undefined;
    } finally {
      await file?.close();
    }
  }

  async getRange(key: string, start: number, end: number): Promise<Buffer> {
    const bytes = await unlessAbsent(readRange(this.url(key), start, end - start));
    if (!bytes) throw new SiltError('not_found', `${this.url(key)} does not exist.`);
    return bytes;
  }

  async download(key: string, path: string): Promise<boolean> {
    return (await unlessAbsent(copyFile(this.url(key), path).then(() => true))) ?? false;
  }

  list(prefix: string, startAfter = ''): AsyncIterable<ObjectInfo> {
    return this.#walk(prefix, startAfter);
  }

  async listFolders(prefix: string): Promise<string[]> {
    const names = await this.#children(prefix);
    return names.flatMap((name) => (name.endsWith('/') ? [name.slice(0, -1)] : [])).toSorted();
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    await this.#publish(key, rename, async (temporary) => {
      await writeSynced(temporary, bytes);
      await backdate(temporary);
    });
  }

  async putFrom(key: string, path: string): Promise<ObjectInfo> {
    await backdate(path);
    return infoOf(key, await this.#publish(key, rename, (temporary) => placeSynced(path, temporary)));
  }

  async create(key: string, bytes: Uint8Array): Promise<StoredObject | undefined> {
    const stats = await this.#publishIfAbsent(key, (temporary) => writeSynced(temporary, bytes));
    return stats && { ...infoOf(key, stats), bytes: Buffer.from(bytes) };
  }

  async createFrom(key: string, path: string): Promise<boolean> {
    return (await this.#publishIfAbsent(key, (temporary) => placeSynced(path, temporary))) !== undefined;
  }

  async swap(previous: StoredObject, bytes: Uint8Array): Promise<StoredObject | undefined> {
    const stats = await swapFile(this.#runtime, this.url(previous.key), previous.bytes, bytes).catch(
      this.#fail,
    );
    return stats && { ...infoOf(previous.key, stats), bytes: Buffer.from(bytes) };
  }

  /** No file is changed in place, so a hard link is as good as a copy. */
  async copy(from: string, to: string, beforeWrite?: () => Promise<void>): Promise<boolean> {
    const place = (temporary: string): Promise<void> =>
      placeSynced(this.url(from), temporary).then(() => beforeWrite?.());
    await unlessAbsent(this.#publish(to, rename, place));
    return true;
  }

  async flush(prefix: string): Promise<void> {
    await syncFolder(this.url(prefix));
  }

  async delete(keys: readonly string[]): Promise<void> {
    await inParallel(keys, (key) => rm(this.url(key), { force: true }));
  }

  /** From `create`, `disk_full` proves that nothing was stored. */
  readonly #fail = (error: unknown): never => {
    throw unlessFull(this.folder, error);
  };

  async #publishIfAbsent<T>(key: string, write: (temporary: string) => Promise<T>): Promise<T | undefined> {
    try {
      // Unlike a rename, a link fails where the name is taken.
      return await this.#publish(key, link, write);
    } catch (error) {
      if (!hasErrno(error, 'EEXIST') || !(await this.head(key))) throw error;
      // The caller may build on the winner's file before the winner has made it durable.
      await syncFolder(dirname(this.url(key)));
      return undefined;
    }
  }

  async #publish<T>(
    key: string,
    move: (from: string, to: string) => Promise<void>,
    write: (temporary: string) => Promise<T>,
  ): Promise<T> {
    const path = this.url(key);
    // What a killed writer leaves can be told by the start of the name that it was to get.
    const hint = basename(path)
      .replaceAll(/[^\w-]/g, '')
      .slice(0, 48);
    const temporary = join(dirname(path), `.${hint}.${this.#runtime.uuid()}.tmp`);
    const start = (): Promise<T> => makeFolder(dirname(path)).then(() => write(temporary));
    try {
      // Vacuum removes a partition's folder that it finds empty.
      const written = await start()
        .catch((error: unknown) => {
          if (!hasErrno(error, 'ENOENT')) throw error;
          return start();
        })
        .catch(this.#fail);
      await move(temporary, path).catch(this.#fail);
      await syncFolder(dirname(path));
      return written;
    } finally {
      await unlessAbsent(unlink(temporary));
    }
  }

  /** A folder's names in key order, with a `/` after each folder. */
  async #children(prefix: string): Promise<string[]> {
    const entries = (await unlessAbsent(readdir(this.url(prefix), { withFileTypes: true }))) ?? [];
    const names: string[] = [];
    for (const entry of entries) {
      if (isTemporaryName(entry.name)) continue;
      const target = entry.isSymbolicLink() ? await unlessAbsent(stat(this.url(prefix + entry.name))) : entry;
      names.push(target?.isDirectory() ? `${entry.name}/` : entry.name);
    }
    return names.toSorted(compareText);
  }

  /** With these, a folder's listing leaves out the same links as that of the whole store. */
  #realFoldersAbove(prefix: string): Promise<string[]> {
    const names = prefix.split('/').slice(0, -1);
    return Promise.all(names.map((_, depth) => realpath(this.url(names.slice(0, depth).join('/')))));
  }

  async *#walk(prefix: string, startAfter: string, parents?: string[]): AsyncIterable<ObjectInfo> {
    for (const names of batchesOf(await this.#children(prefix), NAMES_AT_ONCE)) {
      const keys = names.map((name) => prefix + name);
      const files = keys.filter((key) => !key.endsWith('/') && key > startAfter);
      const infos = new Map(await inParallel(files, async (key) => [key, await this.head(key)] as const));
      for (const key of keys) {
        const info = infos.get(key);
        if (info) yield info;
        if (!key.endsWith('/') || (key < startAfter && !startAfter.startsWith(key))) continue;
        // A symbolic link may lead back to a folder that is being walked.
        parents ??= await this.#realFoldersAbove(prefix);
        const walking = [...parents, await realpath(this.url(prefix))];
        const real = await unlessAbsent(realpath(this.url(key)));
        if (real && !walking.includes(real)) yield* this.#walk(key, startAfter, walking);
      }
    }
  }
}

/**
 * Makes a file's times show that it was written before it got its name, and so is whole. The system's clock for
 * files ticks too slowly to show that by itself.
 */
export async function backdate(path: string): Promise<void> {
  const { atime, mtimeMs } = await stat(path);
  await utimes(path, atime, (Math.floor(mtimeMs) - 1) / 1000);
}

async function placeSynced(from: string, to: string): Promise<BigIntStats> {
  // A link costs nothing, but cannot cross file systems.
  await link(from, to).catch(() => copyFile(from, to));
  await syncFile(to);
  return stat(to, { bigint: true });
}

function infoOf(key: string, { size, mtimeMs, mtimeNs, ctimeNs, ino }: BigIntStats): ObjectInfo {
  return {
    key,
    size: Number(size),
    modifiedMs: Number(mtimeMs),
    placedMs: Number(ctimeNs / 1000n) / 1000,
    // A template would keep each of its pieces, which takes four times the memory in a large listing.
    etag: [ino, mtimeNs, size].join('-'),
  };
}

async function unlessAbsent<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (hasErrno(error, 'ENOENT', 'ENOTDIR', 'ELOOP')) return undefined;
    throw error;
  }
}
