// Commits a transaction at the next free version, checking it against each commit that got there first.
import { present } from '../base/collections.ts';
import { allSettled } from '../base/concurrency.ts';
import { hasCode } from '../base/errors.ts';
import { attempts, type Runtime } from '../base/runtime.ts';
import { type Action, type CommitInfo, countLines, loadPath, serializeActions } from '../protocol/actions.ts';
import { conflictWith, contentsOf, fileConflictWith, type Reads } from '../protocol/conflicts.ts';
import type { Commit, DeltaLog } from './delta-log.ts';
import { confirmPublished, LATEST_PUBLISH_MS, pauseMs, tooLate } from './paused-writer.ts';
import { commitUnknown, type LogStore } from './log-store.ts';
import { listLogFromKnown } from './segment.ts';
import type { Snapshot } from './snapshot.ts';

export interface Transaction {
  /** The snapshot that the actions were planned against. Undefined if the table had no log. */
  base: Snapshot | undefined;
  info: CommitInfo;
  actions: readonly Action[];
  /** Further actions, as the engine wrote them. */
  lines?: Buffer;
  /** The lines that remove every file of a version. They are made again after a winner changed the files. */
  removeAll?: (snapshot: Snapshot) => Promise<Buffer>;
  /** Whether it depends on the table's rows. A blind append does not. */
  readsFiles: boolean;
  /** Whether blind appends by other writers are no conflict, although it depends on the table's rows. */
  isWriteSerializable: boolean;
  hasInCommitTimestamp: boolean;
  /** Settles when its data files are stored. No entry goes out before that. */
  stored: Promise<unknown>;
  /** When the write began. None of its new data files is older than this. */
  beganMs: number;
  deadlineMs: number;
  /** Whether another writer holds the table's lease. */
  mustWait(): Promise<boolean>;
  /** The last step before an entry is sent. It may throw, or return a function to be told whether the entry won. */
  beforePublish(version: number, txnId: string): Promise<((hasWon: boolean) => void) | undefined>;
}

/** A conflict proves that the transaction is not in the log. So does any error but `commit_unknown`. */
export type CommitResult =
  | { version: number }
  /** Where only files conflict, `rebase` gives the newest version, if the same holds of the winners since. */
  | { conflict: string; winners?: Commit[]; rebase?: () => Promise<Snapshot | undefined> }
  | { isLeased: true };

interface Position {
  version: number;
  etag?: string;
}

function readsOf({ info, actions, readsFiles, isWriteSerializable }: Transaction): Reads {
  return {
    files: readsFiles,
    passesAppends: isWriteSerializable,
    removes: actions.some(({ remove }) => remove),
    version: actions.some(({ add }) => add?.defaultRowCommitVersion !== undefined),
    appIds: actions.flatMap(({ txn }) => txn?.appId ?? []),
    domains: actions.flatMap(({ domainMetadata }) => domainMetadata?.domain ?? []),
    loads: new Set(info.siltLoads?.map(({ file }) => loadPath(file))),
    contents: new Set(contentsOf(info.siltLoads)),
  };
}

/** The commits after `seen`, or undefined where the log no longer continues from it. */
async function commitsAfter(log: DeltaLog, seen: Position): Promise<Commit[] | undefined> {
  const files = await listLogFromKnown(log.store, seen.version);
  const isThere = files.some(({ version, etag }) => version === seen.version && etag === (seen.etag ?? etag));
  const later = files.filter(({ kind, version }) => kind === 'commit' && version > seen.version);
  const isUnbroken = later.every(({ version }, index) => version === seen.version + 1 + index);
  return (isThere || seen.version < 0) && isUnbroken ? log.readCommits(later) : undefined;
}

async function rebase(log: DeltaLog, reads: Reads, seen: Position): Promise<Snapshot | undefined> {
  const latest = await log.latest();
  const later = latest?.version === seen.version ? [] : await commitsAfter(log, seen);
  return later?.every((winner) => !conflictWith(reads, winner)) ? latest : undefined;
}

/** One try at the version after `seen`. Returns true, or the commits that were there first. */
async function tryNext(
  log: DeltaLog,
  { runtime, logStore }: { runtime: Runtime; logStore: LogStore },
  transaction: Transaction,
  seen: Position,
  { bytes, txnId }: { bytes: Buffer; txnId: string },
): Promise<true | 'leased' | Commit[] | undefined> {
  const version = seen.version + 1;
  const startMs = runtime.now();
  const preparing = logStore({
    name: log.name,
    store: log.store,
    version,
    bytes,
    deadlineMs: transaction.deadlineMs,
  });
  const abandon = (): Promise<void> =>
    preparing.then((prepared) => prepared.abandon()).catch(() => undefined);
  const [winners, prepared, isLeased] = await allSettled([
    commitsAfter(log, seen),
    preparing,
    transaction.mustWait(),
    transaction.stored,
  ]).catch(async (error: unknown) => {
    await abandon();
    throw error;
  });
  if (isLeased || winners?.length !== 0) {
    await abandon();
    return isLeased ? 'leased' : winners;
  }
  let onOutcome: ((hasWon: boolean) => void) | undefined;
  try {
    onOutcome = await transaction.beforePublish(version, txnId);
    if (runtime.now() > transaction.beganMs + LATEST_PUBLISH_MS) throw tooLate(log.name);
  } catch (error) {
    onOutcome?.(false);
    await abandon();
    throw error;
  }
  const entry = await prepared.publish();
  onOutcome?.(entry.bytes.equals(bytes));
  if (!entry.bytes.equals(bytes)) return [log.advance(version, entry)];
  try {
    if (runtime.now() - startMs > pauseMs(log.store)) await confirmPublished(log, seen);
    log.advance(version, entry);
    return true;
  } catch (error) {
    // The entry is published. Any error but `commit_unknown` would make the caller delete its data files.
    throw hasCode(error, 'commit_unknown') ? error : commitUnknown(log.name, version, error);
  }
}

/** Yields each turn twice. The first attempt after a pause often only learns who committed meanwhile. */
async function* inPairs(turns: AsyncIterable<number>): AsyncGenerator<number> {
  for await (const turn of turns) yield* [turn, turn];
}

/**
 * Every version is created here. After losing to a commit that does not conflict, it tries the next
 * version, until the deadline.
 */
export function commit(
  log: DeltaLog,
  { runtime, logStore }: { runtime: Runtime; logStore: LogStore },
  transaction: Transaction,
): Promise<CommitResult> {
  const { base, info, actions, lines = Buffer.alloc(0), removeAll, readsFiles } = transaction;
  const reads = readsOf(transaction);
  const body = Buffer.concat([Buffer.from(serializeActions(actions)), lines]);
  // The id makes this entry unique, so reading it back tells a lost reply from a lost race.
  const fixedInfo = {
    readVersion: base?.version,
    isolationLevel: transaction.isWriteSerializable ? 'WriteSerializable' : 'Serializable',
    isBlindAppend: !readsFiles && !removeAll && !reads.removes,
    txnId: runtime.uuid(),
  };

  return log.inTurn(async () => {
    let seen: Position = { version: base?.version ?? -1, etag: base?.segment.commits.at(-1)?.etag };
    for await (const _ of inPairs(attempts(runtime, transaction.deadlineMs))) {
      const previous =
        removeAll &&
        base &&
        (seen.version === base.version ? base : await log.at(seen.version, present(await log.latest())));
      const removes = previous ? await removeAll(previous) : Buffer.alloc(0);
      // Time travel needs times that rise with the versions, whatever the clocks say.
      const { hasInCommitTimestamp } = transaction;
      const earlierMs =
        log.knownTimestampMs(seen.version) ??
        (hasInCommitTimestamp ? (await log.readCommit(seen.version))?.timestampMs : 0);
      const timestamp = Math.max(runtime.now(), (earlierMs ?? 0) + 1);
      const commitInfo = {
        ...(hasInCommitTimestamp && { inCommitTimestamp: timestamp }),
        timestamp,
        ...info,
        ...fixedInfo,
        siltActions: countLines(body) + countLines(removes),
      };
      const header = Buffer.from(serializeActions([{ commitInfo }]));
      const winners = await tryNext(log, { runtime, logStore }, transaction, seen, {
        bytes: Buffer.concat([header, body, removes]),
        txnId: fixedInfo.txnId,
      });
      if (winners === true) return { version: seen.version + 1 };
      if (!winners) {
        log.listNextTime();
        return { conflict: 'the log was replaced' };
      }
      if (winners === 'leased') return { isLeased: true };
      seen = present(winners.at(-1));
      const conflictBy = (rule: typeof conflictWith): string | undefined =>
        winners.map((winner) => rule(reads, winner)).find(Boolean);
      const [conflict, inFiles] = [conflictBy(conflictWith), conflictBy(fileConflictWith)];
      if (conflict) return { conflict, winners };
      if (inFiles) return { conflict: inFiles, winners, rebase: () => rebase(log, reads, seen) };
    }
    return { conflict: 'other writers kept winning' };
  });
}
