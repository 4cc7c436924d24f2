// Another engine's RESTORE takes rows out and tells no receipt, so the log is searched for it. What was found
// is kept beside the log, which spares the next search and outlasts the entries.
import { batchesOf } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasErrno } from '../base/errors.ts';
import type { Commit, DeltaLog } from '../log/delta-log.ts';
import { listCommits } from '../log/history.ts';
import { StoredDocument } from '../storage/document.ts';
import type { StoredObject } from '../storage/object-store.ts';
import { isRefusal } from '../storage/refusal.ts';
import type { ReceiptEntry } from './receipt.ts';

const KEY = '_silt/restores';
/** A reader that had to search this many entries notes what it found. */
const WORTH_NOTING = 16;
const ENTRIES_AT_ONCE = 256;
/** An entry that was stored this much later than it says has been copied. */
const STORED_WITHIN_MS = 60_000;

export interface Restore {
  /** Its own version. */
  at: number;
  /** The version that it went back to. */
  to: number;
}

interface Searched {
  through: number;
  /** Oldest first. Ours are among them, since one may undo another engine's. */
  restores: Restore[];
}

/** Spark and delta-rs go by the time of an entry's file, unless the table has in-commit timestamps. */
async function versionByTime(log: DeltaLog, timeMs: number, before: number): Promise<number | undefined> {
  for (const { version, etag, modifiedMs } of (await listCommits(log, 0, before - 1)).toReversed()) {
    const commit = await log.readCommit(version, etag);
    if (!commit) return undefined;
    const { timestampMs, commitInfo } = commit;
    const isByFile =
      commitInfo?.inCommitTimestamp === undefined && modifiedMs - timestampMs < STORED_WITHIN_MS;
    if ((isByFile ? modifiedMs : timestampMs) <= timeMs) return version;
  }
  return undefined;
}

/** The version that a RESTORE went back to. Spark and delta-rs log what they were given. */
async function restoredTo(log: DeltaLog, { commitInfo, version: own }: Commit): Promise<number | undefined> {
  if (commitInfo?.operation !== 'RESTORE') return undefined;
  const { version, timestamp, datetime } = commitInfo.operationParameters ?? {};
  if (/^\d+$/.test(String(version))) return Number(version);
  const time = String(timestamp ?? datetime);
  const timeMs = /^\d+$/.test(time) ? Number(time) : Date.parse(time.replace(/ (\d[\d:.]+)$/, 'T$1Z'));
  return Number.isNaN(timeMs) ? undefined : versionByTime(log, timeMs, own);
}

/** The restores up to `version`, and a way to store them, which gives false if someone else has stored some since. */
async function search(
  log: DeltaLog,
  version: number,
): Promise<{ restores: Restore[]; entriesRead: number; save(): Promise<boolean> }> {
  const remedy = 'Delete it, and it is made again from the log.';
  const document = new StoredDocument<Searched>(log.store, KEY, remedy, ({ restores }) => !!restores);
  const read = async (): Promise<[Searched, StoredObject | undefined]> => {
    const found = await document.readForSwap();
    return [found?.value ?? { through: -1, restores: [] }, found?.stored];
  };
  let [noted, stored] = await read();
  const entries = await listCommits(log, noted.through + 1, version);
  const found: Restore[] = [];
  let count = 0;
  for (const batch of batchesOf(entries, ENTRIES_AT_ONCE))
    await inParallel(batch, async (entry) => {
      const commit = await log.readCommit(entry.version, entry.etag);
      const to = commit && (await restoredTo(log, commit));
      if (commit) count++;
      if (to !== undefined) found.push({ at: entry.version, to });
    });
  // Log cleanup writes the document before it deletes an entry.
  if (count < version - noted.through) [noted, stored] = await read();
  const restores = [...noted.restores, ...found.filter(({ at }) => at > noted.through)]
    .filter(({ at }) => at <= version)
    .toSorted((a, b) => a.at - b.at);
  return {
    restores,
    entriesRead: count,
    save: async () => noted.through >= version || document.swap(stored, { through: version, restores }),
  };
}

/** The restores that stand at `version`: those that no later one undid. */
export async function standingRestores(log: DeltaLog, version: number): Promise<Restore[]> {
  const { restores, entriesRead, save } = await search(log, version);
  // Someone who may only read gets the same answer.
  if (entriesRead >= WORTH_NOTING)
    await save().catch((error: unknown) => {
      if (!isRefusal(error) && !hasErrno(error, 'EACCES', 'EPERM', 'EROFS')) throw error;
    });
  const standing: Restore[] = [];
  for (const restore of restores.toReversed())
    if (restore.at <= (standing.at(-1)?.to ?? version)) standing.push(restore);
  return standing;
}

/** Stores the restores up to `version`, in a table that has had files. False if someone else got in between. */
export async function noteRestores(log: DeltaLog, version: number): Promise<boolean> {
  if (!(await log.store.listFolders('_silt/')).includes('receipts')) return true;
  return (await search(log, version)).save();
}

/** Marks the loads, replacements and unloads that these restores undid, and no others. */
export function withReverted(entries: readonly ReceiptEntry[], restores: readonly Restore[]): ReceiptEntry[] {
  const isReverted = (version = -1): true | undefined =>
    restores.some(({ at, to }) => to < version && version < at) || undefined;
  return entries.map((entry) => ({
    ...entry,
    isReverted: isReverted(entry.version),
    ends: entry.ends?.map((end) => ({ ...end, isReverted: isReverted(end.version) })),
  }));
}
