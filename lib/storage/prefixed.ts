import type { ObjectInfo, ObjectStore } from './object-store.ts';

/** The part of `store` under `prefix`, which ends in `/`, as a store of its own. */
export function prefixed(store: ObjectStore, prefix: string): ObjectStore {
  const inner = <T extends ObjectInfo | undefined>(object: T): T =>
    object && { ...object, key: object.key.slice(prefix.length) };
  return {
    url: (key) => store.url(prefix + key),
    folder: store.folder && store.url(prefix.slice(0, -1)),
    head: async (key) => inner(await store.head(prefix + key)),
    get: async (key) => inner(await store.get(prefix + key)),
    getRange: (key, start, end, versionId) => store.getRange(prefix + key, start, end, versionId),
    download: (key, ...rest) => store.download(prefix + key, ...rest),
    async *list(folder, startAfter) {
      for await (const object of store.list(prefix + folder, startAfter && prefix + startAfter))
        yield inner(object);
    },
    versionsAfter: async (key, versionId) => (await store.versionsAfter?.(prefix + key, versionId)) ?? [],
    deletedMs: async (key) => store.deletedMs?.(prefix + key),
    listFolders: (folder) => store.listFolders(prefix + folder),
    put: (key, bytes) => store.put(prefix + key, bytes),
    putFrom: async (key, path) => inner(await store.putFrom(prefix + key, path)),
    createFrom: (key, path) => store.createFrom(prefix + key, path),
    create: async (key, bytes) => inner(await store.create(prefix + key, bytes)),
    swap: async (previous, bytes) =>
      inner(await store.swap({ ...previous, key: prefix + previous.key }, bytes)),
    copy: async (from, to, beforeWrite) =>
      (await store.copy?.(prefix + from, prefix + to, beforeWrite)) ?? false,
    flush: async (folder) => store.flush?.(prefix + folder),
    delete: (keys) => store.delete(keys.map((key) => prefix + key)),
  };
}
