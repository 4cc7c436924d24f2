export interface ObjectInfo {
  key: string;
  size: number;
  modifiedMs: number;
  /** When it came under its key, where `modifiedMs` may have been kept from elsewhere, as by `mv` or `cp -p`. */
  placedMs?: number;
  /** Changes when the content does. It is no hash of the content. */
  etag: string;
  /** In a versioned bucket, what tells this upload from another of the same bytes. */
  versionId?: string;
}

export interface StoredObject extends ObjectInfo {
  bytes: Buffer;
}

/** Follows a download, for whoever reads the file while it is written. A store may also tell it nothing. */
export interface DownloadWatcher {
  /** The file is about to be written from its start. This comes again with each retry, which may find another object. */
  begin(object: ObjectInfo): void;
  /** The file holds at least so many bytes. */
  grewTo(bytes: number): void;
}

/**
 * Objects by `/`-separated key. A write is whole and durable when it returns; one that
 * throws may or may not have happened. test/storage/contract.ts holds every store to this.
 */
export interface ObjectStore {
  /** Where people and other engines find `key`. */
  url(key: string): string;
  /** The folder on this machine that holds the objects as files, if there is one. */
  readonly folder?: string;

  head(key: string): Promise<ObjectInfo | undefined>;
  get(key: string): Promise<StoredObject | undefined>;
  /** The bytes from `start` up to `end`, which is excluded. Throws if the object is absent. */
  getRange(key: string, start: number, end: number, versionId?: string): Promise<Buffer>;
  /** Copies the object to a new local file. False if it is absent. */
  download(key: string, path: string, versionId?: string, watcher?: DownloadWatcher): Promise<boolean>;
  /**
   * Every object under `prefix`, which is empty or ends in `/`. Those directly in one folder come in key order, but
   * stores differ on whether `a/1` comes before `a-1`. `startAfter` goes on from where a listing has that key.
   */
  list(prefix: string, startAfter?: string): AsyncIterable<ObjectInfo>;
  /** In a versioned bucket, the versions of `key` that came after this one. */
  versionsAfter?(key: string, versionId: string): Promise<string[]>;
  /** In a versioned bucket, when `key` was deleted, unless it has been written since. */
  deletedMs?(key: string): Promise<number | undefined>;
  /** The names of the folders directly under `prefix`. */
  listFolders(prefix: string): Promise<string[]>;

  put(key: string, bytes: Uint8Array): Promise<void>;
  /** The same from a local file of any size, which must not change afterwards. */
  putFrom(key: string, path: string): Promise<ObjectInfo>;
  /** Writes only if the key is free. Undefined means that it was taken. */
  create(key: string, bytes: Uint8Array): Promise<StoredObject | undefined>;
  /** The same from a local file of any size, which must not change afterwards. False means taken. */
  createFrom(key: string, path: string): Promise<boolean>;
  /** Writes only if the object is still `previous`. Undefined means that it was not. */
  swap(previous: StoredObject, bytes: Uint8Array): Promise<StoredObject | undefined>;
  /**
   * Copies an object without moving its bytes through this process, or else answers false. An absent one is passed
   * over. `beforeWrite` runs when the bytes have been taken, and may throw.
   */
  copy?(from: string, to: string, beforeWrite?: () => Promise<void>): Promise<boolean>;
  /** Makes durable what a killed process left visible under `prefix`, in a store where those two can differ. */
  flush?(prefix: string): Promise<void>;
  /** Absent keys are passed over. */
  delete(keys: readonly string[]): Promise<void>;
}

/** Writes only if the key still holds `previous`, or is still free. */
export function putOver(
  store: ObjectStore,
  key: string,
  previous: StoredObject | undefined,
  bytes: Uint8Array,
): Promise<StoredObject | undefined> {
  return previous ? store.swap(previous, bytes) : store.create(key, bytes);
}
