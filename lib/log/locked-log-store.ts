// The commit protocol that Spark's S3DynamoDBLogStore follows, with a conditional PUT at its end.
import { allSettled } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { commitName, LOG_FOLDER } from '../protocol/log-files.ts';
import type { Claim, CommitLock } from '../storage/commit-lock.ts';
import type { StoredObject } from '../storage/object-store.ts';
import {
  createEntry,
  type LogEntry,
  insist,
  type Log,
  type PreparedEntry,
  type LogStore,
} from './log-store.ts';
import { damaged } from './snapshot.ts';

/** How long to wait for a claim's owner before publishing for it. A live owner needs only one request. */
const OWNER_WAITS_MS = [20, 60, 200];

export interface LockOptions {
  lock: CommitLock;
  runtime: Runtime;
  /** A version was won by a writer that takes no lock. */
  onUnlockedWriter(table: string): void;
}

function wiped({ name, store }: Log, { fileName }: Claim, lock: CommitLock): Error {
  return damaged(
    name,
    `its lock knows of ${fileName}, which is not in its log. If the folder was emptied on purpose, delete ${lock.describe(store.url(''))}.`,
  );
}

function cleaned({ name }: Log): Error {
  return new SiltError(
    'storage_failed',
    `The log of ${name} was cleaned while this write waited. Nothing was written; try again.`,
  );
}

/** Sees to it that a claim's version is in the log, and returns that entry. */
async function finish({ lock, runtime }: LockOptions, entry: Log, claim: Claim): Promise<StoredObject> {
  const { store } = entry;
  const key = LOG_FOLDER + claim.fileName;
  let published = await store.get(key);
  for (const waitMs of claim.isComplete ? [] : OWNER_WAITS_MS) {
    if (published) break;
    await runtime.sleep(waitMs);
    published = await store.get(key);
  }
  if (!published && !claim.isComplete) {
    // The owner deletes its temporary file once it has published the entry.
    const waiting = await store.get(LOG_FOLDER + claim.tempPath);
    published = (waiting && (await store.create(key, waiting.bytes))) ?? (await store.get(key));
  }
  if (!published) {
    // This process may have stood still while the table went on, and a cleanup took that entry.
    const newest = await lock.newest(store.url(''));
    throw newest && newest.fileName > claim.fileName ? cleaned(entry) : wiped(entry, claim, lock);
  }
  if (!claim.isComplete) await lock.complete(store.url(''), claim).catch(() => undefined);
  return published;
}

async function prepare(options: LockOptions, entry: LogEntry): Promise<PreparedEntry> {
  const { lock, runtime } = options;
  const { store, bytes } = entry;
  const table = store.url('');
  const fileName = commitName(entry.version);
  const ours: Claim = { fileName, tempPath: `.tmp/${fileName}.${runtime.uuid()}`, isComplete: false };
  const abandon = (): Promise<void> => store.delete([LOG_FOLDER + ours.tempPath]).catch(() => undefined);
  const [newest] = await allSettled([lock.newest(table), store.put(LOG_FOLDER + ours.tempPath, bytes)]);

  const giveWay = async (theirs: Claim): Promise<StoredObject> => {
    try {
      const published = await finish(options, entry, theirs);
      const standing = theirs.fileName === fileName ? published : await store.get(LOG_FOLDER + fileName);
      if (standing) return standing;
      throw cleaned(entry);
    } finally {
      await abandon();
    }
  };

  const publish = async (): Promise<StoredObject> => {
    if (newest && newest.fileName >= fileName) return giveWay(newest);
    if (newest && !newest.isComplete) await finish(options, entry, newest);
    const standing = await insist(runtime, entry, () => lock.claim(table, ours));
    if (standing.tempPath !== ours.tempPath) return giveWay(standing);
    const published = await createEntry(runtime, entry);
    if (!published.bytes.equals(bytes)) options.onUnlockedWriter(entry.name);
    // Neither can fail the commit: whoever finds the claim incomplete finds its entry too.
    await Promise.allSettled([lock.complete(table, ours), abandon()]);
    return published;
  };
  return { publish, abandon };
}

export function lockedLogStore(options: LockOptions): LogStore {
  return Object.assign((entry: LogEntry) => prepare(options, entry), {
    // A version is claimed only after the one before it is published, so only the newest claim can be
    // incomplete.
    async finishClaims(log: Log): Promise<void> {
      const newest = await options.lock.newest(log.store.url(''));
      if (newest && !newest.isComplete) await finish(options, log, newest);
    },
  });
}
