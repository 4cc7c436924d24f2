// Folders of other buckets, shown as folders of landing. Their files then have landing paths, and with those
// the same receipts, sweep, retries and jobs as any other file.
import { SiltError } from '../base/errors.ts';
import type { ObjectInfo, ObjectStore } from './object-store.ts';

/** A folder of a bucket that the lake only reads, and the table that its files go to. */
export interface AddedLanding {
  bucket: string;
  /** Empty, or ending in `/`. */
  prefix: string;
  /** As a landing folder spells it. */
  table: string;
}

/** The landing path of a key in the added bucket. */
export function addedPath({ table, bucket }: AddedLanding, key: string): string {
  return `${table}/${bucket}/${key}`;
}

/** The landing folder that holds all its files. */
export function addedFolder(added: AddedLanding): string {
  return addedPath(added, added.prefix);
}

/** Both listings are in S3's order, which is that of the keys' bytes. */
async function* merged(
  first: AsyncIterable<ObjectInfo>,
  second: AsyncIterable<ObjectInfo>,
): AsyncGenerator<ObjectInfo> {
  const others = second[Symbol.asyncIterator]();
  let other = await others.next();
  for await (const object of first) {
    while (!other.done && Buffer.compare(Buffer.from(other.value.key), Buffer.from(object.key)) < 0) {
      yield other.value;
      other = await others.next();
    }
    yield object;
  }
  for (; !other.done; other = await others.next()) yield other.value;
}

function withOne(landing: ObjectStore, added: AddedLanding, bucket: ObjectStore): ObjectStore {
  const [root, folder] = [addedPath(added, ''), addedFolder(added)];
  const at = (path: string): [store: ObjectStore, key: string] =>
    path.startsWith(folder) ? [bucket, path.slice(root.length)] : [landing, path];
  const read = <T>(path: string, request: (store: ObjectStore, key: string) => T): T => request(...at(path));
  const writable = (...paths: string[]): ObjectStore => {
    const path = paths.find((each) => each.startsWith(folder));
    if (path === undefined) return landing;
    throw new SiltError(
      'invalid_argument',
      `${folder} stands for ${bucket.url(added.prefix)}, which the lake only reads. Put ${path.slice(folder.length)} there, or in another folder.`,
    );
  };
  const named = <T extends ObjectInfo>(key: string, object: T | undefined): T | undefined =>
    object && { ...object, key };
  async function* listAdded(prefix: string, startAfter = ''): AsyncGenerator<ObjectInfo> {
    if (startAfter > folder && !startAfter.startsWith(folder)) return;
    const after = startAfter.startsWith(folder) ? startAfter.slice(root.length) : undefined;
    for await (const object of bucket.list(prefix.slice(root.length), after))
      yield { ...object, key: root + object.key };
  }
  return {
    url: (path) => read(path, (store, key) => store.url(key)),
    head: async (path) => named(path, await read(path, (store, key) => store.head(key))),
    get: async (path) => named(path, await read(path, (store, key) => store.get(key))),
    getRange: (path, ...rest) => read(path, (store, key) => store.getRange(key, ...rest)),
    download: (path, ...rest) => read(path, (store, key) => store.download(key, ...rest)),
    versionsAfter: async (path, versionId) =>
      (await read(path, (store, key) => store.versionsAfter?.(key, versionId))) ?? [],
    deletedMs: async (path) => read(path, (store, key) => store.deletedMs?.(key)),
    list(prefix, startAfter) {
      if (prefix.startsWith(folder)) return listAdded(prefix, startAfter);
      const own = landing.list(prefix, startAfter);
      return prefix !== '' && folder.startsWith(prefix) ? merged(own, listAdded(folder, startAfter)) : own;
    },
    listFolders: (prefix) => read(prefix, (store, key) => store.listFolders(key)),
    put: async (path, bytes) => writable(path).put(path, bytes),
    putFrom: async (path, local) => writable(path).putFrom(path, local),
    create: async (path, bytes) => writable(path).create(path, bytes),
    createFrom: async (path, local) => writable(path).createFrom(path, local),
    swap: async (previous, bytes) => writable(previous.key).swap(previous, bytes),
    delete: async (paths) => writable(...paths).delete(paths),
  };
}

/**
 * Landing, with each added folder in it. A listing of all of landing leaves those out: each is swept by itself,
 * so that a bucket that refuses the lake holds up no other.
 */
export function withAddedLandings(
  landing: ObjectStore,
  added: readonly AddedLanding[],
  open: (bucket: string) => ObjectStore,
): ObjectStore {
  return added.reduce((store, one) => withOne(store, one, open(one.bucket)), landing);
}
