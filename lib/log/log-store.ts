// Creates a log entry so that only one writer wins its version, even if replies are lost.
import { hasCode, messageOf, SiltError } from '../base/errors.ts';
import { attempts, type Runtime } from '../base/runtime.ts';
import { commitName, LOG_FOLDER } from '../protocol/log-files.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';

/** A store that fails this often in a row is not about to recover. */
const MAX_FAILURES = 8;

export interface LogEntry {
  /** The table's name, for messages. */
  name: string;
  store: ObjectStore;
  version: number;
  bytes: Buffer;
  deadlineMs: number;
}

/** An entry that is ready to go out. Until `publish` is called, nobody can make it a commit. */
export interface PreparedEntry {
  /**
   * Returns the entry that won the version, ours or another's. Any error but `commit_unknown` proves that
   * ours did not.
   */
  publish(): Promise<StoredObject>;
  abandon(): Promise<void>;
}

/** A way to create a log entry such that only one writer wins each version. */
export interface LogStore {
  (entry: LogEntry): Promise<PreparedEntry>;
  /** Publishes any entry that a writer claimed and did not put out. Whatever deletes files does this first. */
  finishClaims(log: Log): Promise<void>;
}

export type Log = Pick<LogEntry, 'name' | 'store'>;

export function commitUnknown(name: string, version: number, cause: unknown): SiltError {
  return new SiltError(
    'commit_unknown',
    `Version ${version} of ${name} may or may not be committed (${messageOf(cause)}). Look at its history before you repeat a write that has no key.`,
    { cause },
  );
}

/** A failed request may have been carried out, so the same one is sent until it gives an answer. */
export async function insist<T>(
  runtime: Runtime,
  { name, version, deadlineMs }: LogEntry,
  request: () => Promise<T | undefined>,
): Promise<T> {
  let failure: unknown;
  for await (const attempt of attempts(runtime, deadlineMs)) {
    try {
      const answer = await request();
      if (answer !== undefined) return answer;
    } catch (error) {
      if (attempt === 0 && hasCode(error, 'disk_full')) throw error;
      failure = error;
    }
    if (attempt >= MAX_FAILURES) break;
  }
  throw commitUnknown(name, version, failure);
}

/**
 * Creates the entry if it is absent, and otherwise reads it: it may be our own, from a request whose reply
 * was lost.
 */
export function createEntry(runtime: Runtime, entry: LogEntry): Promise<StoredObject> {
  const { store, version, bytes } = entry;
  const key = LOG_FOLDER + commitName(version);
  return insist(runtime, entry, async () => (await store.create(key, bytes)) ?? store.get(key));
}

/** Relies on the store's create-if-absent alone. */
export function directLogStore(runtime: Runtime): LogStore {
  const nothing = async (): Promise<void> => undefined;
  return Object.assign(
    async (entry: LogEntry) => ({ publish: () => createEntry(runtime, entry), abandon: nothing }),
    {
      finishClaims: nothing,
    },
  );
}
