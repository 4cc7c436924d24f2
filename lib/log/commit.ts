import { present } from '../base/collections.ts';
import { messageOf, SiltError } from '../base/errors.ts';
import { attempts, type Runtime } from '../base/runtime.ts';
import { type Action, type CommitInfo, serializeActions } from '../protocol/actions.ts';
import { conflictWith, type Reads } from '../protocol/conflicts.ts';
import { commitName, LOG_FOLDER } from '../protocol/log-files.ts';
import type { StoredObject } from '../storage/object-store.ts';
import type { Commit, DeltaLog } from './delta-log.ts';
import { listLog } from './segment.ts';
import type { Snapshot } from './snapshot.ts';

/** A store that fails this often in a row is not about to recover. */
const MAX_PUBLISH_FAILURES = 8;

export interface Transaction {
  /** What the actions were worked out from. Undefined where there was no log. */
  base: Snapshot | undefined;
  info: CommitInfo;
  actions: readonly Action[];
  /** Further actions, as the engine wrote them. */
  lines?: Buffer;
  /** The lines that remove every file of a version. They are made again after a winner changed the files. */
  removeAll?: (snapshot: Snapshot) => Promise<Buffer>;
  /** Whether it depends on the table's rows. A blind append does not. */
  readsFiles: boolean;
}

/** A conflict proves that the transaction is not in the log. */
export type CommitResult = { version: number } | { conflict: string };

function readsOf({ info, actions, readsFiles }: Transaction): Reads {
  return {
    files: readsFiles,
    appIds: actions.flatMap(({ txn }) => txn?.appId ?? []),
    domains: actions.flatMap(({ domainMetadata }) => domainMetadata?.domain ?? []),
    loads: new Set(info.siltLoads?.map(({ file }) => file)),
  };
}

/** The commits after `seen`, or undefined where the log no longer continues from it. */
async function commitsAfter(
  log: DeltaLog,
  seen: { version: number; etag?: string },
): Promise<Commit[] | undefined> {
  const files = await listLog(log.store, Math.max(0, seen.version));
  const isThere = files.some(({ version, etag }) => version === seen.version && etag === (seen.etag ?? etag));
  const later = files.filter(({ kind, version }) => kind === 'commit' && version > seen.version);
  const isUnbroken = later.every(({ version }, index) => version === seen.version + 1 + index);
  return (isThere || seen.version < 0) && isUnbroken ? log.readCommits(later) : undefined;
}

/**
 * Tries to make `bytes` the entry for `version`, and returns whichever entry stands there.
 * A failed request may have been carried out, so it is repeated until the owner is known.
 */
async function publish(
  log: DeltaLog,
  runtime: Runtime,
  version: number,
  bytes: Buffer,
  deadlineMs: number,
): Promise<StoredObject> {
  const key = LOG_FOLDER + commitName(version);
  let failure: unknown;
  for await (const attempt of attempts(runtime, deadlineMs)) {
    try {
      const entry = (await log.store.create(key, bytes)) ?? (await log.store.get(key));
      if (entry) return entry;
    } catch (error) {
      failure = error;
    }
    if (attempt >= MAX_PUBLISH_FAILURES) break;
  }
  throw new SiltError(
    'commit_unknown',
    `Version ${version} of ${log.name} may or may not have been committed (${messageOf(failure)}). Look at its history before you repeat a write that has no key.`,
    { cause: failure },
  );
}

/** The one way that a version comes to be. It passes winners that do not conflict, until the deadline. */
export function commit(
  log: DeltaLog,
  runtime: Runtime,
  transaction: Transaction,
  deadlineMs: number,
): Promise<CommitResult> {
  const { base, info, actions, lines = Buffer.alloc(0), removeAll, readsFiles } = transaction;
  const reads = readsOf(transaction);
  const body = Buffer.concat([Buffer.from(serializeActions(actions)), lines]);
  // The id makes these bytes ours alone, which is how a lost reply is told from a lost race.
  const fixedInfo = {
    readVersion: base?.version,
    isolationLevel: 'Serializable',
    isBlindAppend: !readsFiles && !removeAll,
    txnId: runtime.uuid(),
  };

  return log.inTurn(async () => {
    let seen = { version: base?.version ?? -1, etag: base?.segment.commits.at(-1)?.etag };
    let removes = base && (await removeAll?.(base));
    for await (const _ of attempts(runtime, deadlineMs)) {
      const winners = await commitsAfter(log, seen);
      if (!winners) return { conflict: 'the log was replaced' };
      for (const winner of winners) {
        const conflict = conflictWith(reads, winner);
        if (conflict) return { conflict };
        seen = winner;
      }
      if (removeAll && winners.length > 0)
        removes = await removeAll(await log.at(seen.version, present(await log.latest())));
      // Time travel needs times that rise with the versions, whatever the clocks say.
      const timestamp = Math.max(runtime.now(), (log.knownTimestampMs(seen.version) ?? 0) + 1);
      const commitInfo = { timestamp, ...info, ...fixedInfo };
      const bytes = Buffer.concat([
        Buffer.from(serializeActions([{ commitInfo }])),
        body,
        removes ?? Buffer.alloc(0),
      ]);
      const version = seen.version + 1;
      const entry = await publish(log, runtime, version, bytes, deadlineMs);
      log.remember(version, entry);
      if (entry.bytes.equals(bytes)) return { version };
    }
    return { conflict: 'other writers kept winning' };
  });
}
