// A draft is a private continuation of a table's log. Statements read it and commit to it as to any log, but its
// entries lie outside `_delta_log`, where no other reader looks.
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type Commit, DeltaLog } from '../../log/delta-log.ts';
import { LEASE_KEY } from '../../log/lease.ts';
import { directLogStore } from '../../log/log-store.ts';
import type { LogFile } from '../../log/segment.ts';
import { replayHead, type Snapshot } from '../../log/snapshot.ts';
import { commitName, LOG_FOLDER, parseLogFileName, versionPrefix } from '../../protocol/log-files.ts';
import type { ObjectInfo, ObjectStore, StoredObject } from '../../storage/object-store.ts';
import type { Table } from '../table.ts';

function versionIn(key: string): number | undefined {
  return key.startsWith(LOG_FOLDER) ? parseLogFileName(key.slice(LOG_FOLDER.length))?.version : undefined;
}

/**
 * Shows `store` with a log that ends at `base`, and goes on with the `published` entries. `keyOf` says where the
 * entry of a later version really lies.
 */
function draftStore(
  store: ObjectStore,
  base: Snapshot | undefined,
  published: readonly LogFile[],
  keyOf: (version: number) => string,
): ObjectStore {
  const baseVersion = base?.version ?? -1;
  const known = (): LogFile[] => [...(base?.segment.commits.slice(-1) ?? []), ...published];
  const isDrafted = (key: string): boolean => (versionIn(key) ?? -1) > baseVersion;
  const real = (key: string): string => (isDrafted(key) ? keyOf(versionIn(key) ?? 0) : key);
  const under = <T extends ObjectInfo | undefined>(key: string, object: T): T => object && { ...object, key };
  return {
    url: (key) => store.url(real(key)),
    folder: store.folder,
    head: async (key) =>
      known().find((file) => file.key === key) ?? (isDrafted(key) ? undefined : store.head(key)),
    // Nobody else writes to a draft, so it has no turn to wait for.
    get: async (key) => (key === LEASE_KEY ? undefined : under(key, await store.get(real(key)))),
    getRange: (key, start, end, versionId) => store.getRange(real(key), start, end, versionId),
    download: (key, path, versionId) => store.download(real(key), path, versionId),
    async *list(prefix, startAfter = '') {
      if (prefix !== LOG_FOLDER) return yield* store.list(prefix, startAfter || undefined);
      const isKnown =
        !base || (base.segment.commits.length > 0 && startAfter >= prefix + versionPrefix(baseVersion));
      for await (const object of isKnown ? [] : store.list(prefix, startAfter || undefined)) {
        if (isDrafted(object.key)) break;
        yield object;
      }
      yield* (isKnown ? known() : published).filter(({ key }) => key > startAfter);
    },
    listFolders: (prefix) => store.listFolders(prefix),
    put: (key, bytes) => store.put(real(key), bytes),
    putFrom: (key, path) => store.putFrom(real(key), path),
    create: async (key, bytes) => under(key, await store.create(real(key), bytes)),
    createFrom: (key, path) => store.createFrom(real(key), path),
    swap: (previous, bytes) => store.swap(previous, bytes),
    flush: async (prefix) => store.flush?.(prefix),
    delete: (keys) => store.delete(keys.map(real)),
  };
}

export class DraftLog extends DeltaLog {
  /** This is the version of the real log that it continues. It is undefined if the table had no log. */
  readonly base: Snapshot | undefined;
  /** Its rows came from these versions of other tables. */
  readonly sources = new Set<string>();
  readonly #real: DeltaLog;
  readonly #keyOf: (version: number) => string;
  readonly #published: LogFile[];
  #snapshot: Snapshot | undefined;

  private constructor(
    real: DeltaLog,
    runtime: Runtime,
    base: Snapshot | undefined,
    stored: readonly string[],
  ) {
    const [keys, published]: [string[], LogFile[]] = [[...stored], []];
    // The name is not hidden, so VACUUM and PURGE treat an abandoned entry as they do any uncommitted file.
    const keyOf = (version: number): string =>
      (keys[version - (base?.version ?? -1) - 1] ??= `draft-${runtime.uuid()}.json`);
    super(real.name, draftStore(real.store, base, published, keyOf), runtime, real.neighbours);
    this.base = base;
    this.#real = real;
    this.#keyOf = keyOf;
    this.#published = published;
    this.#snapshot = base && { ...base, store: this.store };
  }

  /** Continues `real` from `base`, with the entries that an earlier draft stored under `keys`. */
  static async open(
    real: DeltaLog,
    runtime: Runtime,
    base: Snapshot | undefined,
    keys: readonly string[],
  ): Promise<DraftLog> {
    const log = new DraftLog(real, runtime, base, keys);
    for (const [index, entry] of (await readEntries(real, keys)).entries()) {
      const version = (base?.version ?? -1) + 1 + index;
      log.advance(version, { ...entry, key: LOG_FOLDER + commitName(version) });
    }
    return log;
  }

  /** Its entries are stored under these keys in the table's folder, oldest first. */
  get keys(): string[] {
    return this.#published.map(({ version }) => this.#keyOf(version));
  }

  override get held(): Snapshot | undefined {
    return this.#snapshot;
  }

  override get recent(): Snapshot | undefined {
    return this.#snapshot;
  }

  override async latest(): Promise<Snapshot | undefined> {
    return this.#snapshot;
  }

  override knownTimestampMs(version: number): number | undefined {
    return version === this.base?.version
      ? this.#real.knownTimestampMs(version)
      : super.knownTimestampMs(version);
  }

  override advance(version: number, entry: StoredObject): Commit {
    const commit = super.advance(version, entry);
    const { bytes: _, ...info } = entry;
    const file: LogFile = { ...info, kind: 'commit', version };
    const earlier = this.#snapshot;
    const segment = { ...earlier?.segment, version, commits: [...(earlier?.segment.commits ?? []), file] };
    this.#snapshot = replayHead(this, segment, earlier, [commit]);
    this.#published.push(file);
    for (const source of commit.commitInfo?.siltSources ?? []) this.sources.add(source);
    return commit;
  }
}

/** Reads a draft's entries from the folder of the table whose log is `real`. */
export function readEntries({ name, store }: DeltaLog, keys: readonly string[]): Promise<StoredObject[]> {
  return inParallel(keys, async (key) => {
    const entry = await store.get(key);
    if (entry) return entry;
    throw new SiltError(
      'not_found',
      `What this connection wrote to ${name} has expired and was cleaned away. Write it again.`,
    );
  });
}

/** Gives a handle on the table whose commits go to the draft, and set off nothing. */
export function draftTable(table: Omit<Table, 'log' | 'beside'>, log: DraftLog): Table {
  return {
    ...table,
    log,
    logStore: directLogStore(table.runtime),
    guard: undefined,
    onCommit: () => undefined,
    async beside(suffix) {
      throw new SiltError(
        'unsupported',
        `This would also write to ${table.name}${suffix}, which neither a transaction nor a temporary table can.`,
      );
    },
  };
}
