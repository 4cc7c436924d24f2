import { compareText, toArray } from '../base/collections.ts';
import { rootOf } from './folder-or-bucket.ts';
import type { ObjectStore } from './object-store.ts';

/**
 * Shows `base` as it would be after the writes made through this store, which all go to the empty store `changes`.
 * It has no `folder`, so that nothing reaches the files of `base` by their paths. It is for one writer.
 */
export function copyOnWrite(base: ObjectStore, changes: ObjectStore): ObjectStore {
  const changed = new Set<string>();
  const holder = (key: string): ObjectStore => (changed.has(key) ? changes : base);
  const changing = async <T>(key: string, write: Promise<T>): Promise<T> => {
    const written = await write;
    changed.add(key);
    return written;
  };
  const isInBase = async (key: string): Promise<boolean> => !changed.has(key) && !!(await base.head(key));
  return {
    url: (key) => rootOf(base) + key,
    head: (key) => holder(key).head(key),
    get: (key) => holder(key).get(key),
    getRange: (key, ...rest) => holder(key).getRange(key, ...rest),
    download: (key, ...rest) => holder(key).download(key, ...rest),
    async *list(prefix, startAfter) {
      const own = (await toArray(changes.list(prefix, startAfter))).toReversed();
      for await (const object of base.list(prefix, startAfter)) {
        for (let next = own.at(-1); next && compareText(next.key, object.key) < 0; next = own.at(-1))
          yield* own.splice(-1);
        if (!changed.has(object.key)) yield object;
      }
      yield* own.toReversed();
    },
    listFolders: async (prefix) =>
      [...new Set([...(await base.listFolders(prefix)), ...(await changes.listFolders(prefix))])].toSorted(),
    put: (key, bytes) => changing(key, changes.put(key, bytes)),
    putFrom: (key, path) => changing(key, changes.putFrom(key, path)),
    create: async (key, bytes) =>
      (await isInBase(key)) ? undefined : changing(key, changes.create(key, bytes)),
    createFrom: async (key, path) => !(await isInBase(key)) && changing(key, changes.createFrom(key, path)),
    swap: (previous, bytes) =>
      changed.has(previous.key)
        ? changes.swap(previous, bytes)
        : changing(previous.key, changes.create(previous.key, bytes)),
    async delete(keys) {
      for (const key of keys) changed.add(key);
      await changes.delete(keys);
    },
  };
}
