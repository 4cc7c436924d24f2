// The checker's own copy of the bucket, which it reads without a request.

/** Where the simulated bucket lies, as the absolute paths of clones and of Iceberg spell it. */
const ROOT_URL = 'memory://lake/';

export const folderOf = (table: string) =>
  `tables/${table.includes('.') ? table.replace('.', '/') : `main/${table}`}/`;

/** The key in the bucket of a path that is absolute, or else relative to `folder`. */
export const keyIn = (folder: string, path: string) =>
  path.startsWith(ROOT_URL) ? path.slice(ROOT_URL.length) : folder + path;

export class Objects {
  /** `place` counts the writes, so it tells which of two came first. */
  readonly all = new Map<string, { bytes: Buffer; place: number }>();
  /** The folder that each renamed table is going to, or has gone to. */
  readonly moves = new Map<string, string>();
  /** The keys that have been deleted. A request that was long on its way may bring one back. */
  readonly deleted = new Set<string>();
  writes = 0;

  /** Returns what the key held before. */
  put(key: string, bytes: Buffer): Buffer | undefined {
    const before = this.get(key);
    this.all.set(key, { bytes, place: ++this.writes });
    return before;
  }

  get(key: string): Buffer | undefined {
    return this.all.get(key)?.bytes;
  }

  /** Follows a file through the renames of its table, as a shallow clone does. */
  find(key: string): Buffer | undefined {
    const bytes = this.get(key);
    if (bytes) return bytes;
    const [from, to] = [...this.moves].find(([folder]) => key.startsWith(folder)) ?? [];
    return from === undefined ? undefined : this.find(to + key.slice(from.length));
  }
}
