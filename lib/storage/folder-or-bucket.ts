// The ways in which a local folder differs from a bucket. Code above this layer asks by what it needs to know.
import type { Dirent } from 'node:fs';
import { readdir, rm, rmdir, stat } from 'node:fs/promises';
import { join, posix, relative, sep } from 'node:path';
import { toArray } from '../base/collections.ts';
import { isTemporaryName } from './folder/folder-store.ts';
import type { ObjectStore } from './object-store.ts';

/** Whether the engine reads the stored files themselves. A bucket's objects are fetched, and checked, first. */
export function isReadInPlace(store: ObjectStore): boolean {
  return store.folder !== undefined;
}

/** Whether other programs can append to a file, touch it or rename it. In a bucket each change is a whole upload. */
export function isEditedInPlace(store: ObjectStore): boolean {
  return store.folder !== undefined;
}

/** Whether a listing can start in the middle. Where it cannot, asking for one name is far cheaper. */
export function listsFromKey(store: ObjectStore): boolean {
  return store.folder === undefined;
}

/** Whether each call is a request over a network, so that it is slow, and deletions go in batches of no order. */
export function isRemote(store: ObjectStore): boolean {
  return store.folder === undefined;
}

/** One scan cannot read both local files and a bucket's objects. */
export function canScanTogether(a: ObjectStore, b: ObjectStore): boolean {
  return isReadInPlace(a) === isReadInPlace(b);
}

/** What the URL of each object starts with. It ends in `/`. */
export function rootOf(store: ObjectStore): string {
  return store.folder === undefined ? store.url('') : `${store.folder}/`;
}

export async function deleteAll(store: ObjectStore): Promise<void> {
  if (store.folder !== undefined) return rm(store.folder, { recursive: true, force: true, maxRetries: 3 });
  await store.delete((await toArray(store.list(''))).map(({ key }) => key));
}

/** In a folder, Spark leaves a checksum file beside each file. It has to go when that file is replaced or deleted. */
export async function deleteHadoopChecksums(store: ObjectStore, keys: readonly string[]): Promise<void> {
  if (store.folder === undefined) return;
  const checksums = keys.map((key) => posix.join(posix.dirname(key), `.${posix.basename(key)}.crc`));
  await store.delete(checksums.filter((key) => posix.basename(key).length < 250));
}

/** Yields everything in a folder, deepest first. It follows no link. */
async function* walk(folder: string | undefined): AsyncGenerator<[path: string, entry: Dirent]> {
  if (folder === undefined) return;
  for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* walk(path);
    yield [path, entry];
  }
}

/** Yields the prefix of each symbolic link. A bucket has none. */
export async function* linkedPrefixes({ folder }: ObjectStore): AsyncGenerator<string> {
  for await (const [path, entry] of walk(folder))
    if (entry.isSymbolicLink()) yield `${relative(folder ?? '', path).replaceAll(sep, '/')}/`;
}

/**
 * Removes empty partition folders, and what killed writers left before `beforeMs` or with `mark` in its name.
 * A bucket has neither.
 */
export async function tidyFolder({ folder }: ObjectStore, beforeMs: number, mark?: string): Promise<void> {
  for await (const [path, entry] of walk(folder)) {
    if (entry.isDirectory() && entry.name.includes('=')) await rmdir(path).catch(() => undefined);
    const stats = isTemporaryName(entry.name) ? await stat(path).catch(() => undefined) : undefined;
    const isMarked = mark !== undefined && entry.name.includes(mark);
    if (stats && (isMarked || stats.ctimeMs < beforeMs)) await rm(path, { recursive: true, force: true });
  }
}
