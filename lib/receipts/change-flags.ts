// The log says which receipts a commit changed. Any other change, such as a rejection, first leaves a flag, so
// that whoever keeps an index of the receipts can find it without listing them all.
import { posix } from 'node:path';
import { toArray } from '../base/collections.ts';
import { sha256 } from '../base/hash.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';
import { type Receipt, type ReceiptEntry, uploadsIn } from './receipt.ts';

export const CHANGE_FLAGS = '_silt/changed/';

export interface ChangeFlag {
  key: string;
  /** The name of the receipt's object. */
  receipt: string;
  /** What the receipt was before the change. While it still is, the change may yet be written. */
  state: string;
  raisedMs: number;
}

/** No two writes of a receipt have the same bytes. */
export function stateOf(stored: StoredObject | undefined): string {
  return stored ? sha256(stored.bytes).slice(0, 16) : 'none';
}

/** What a receipt says, apart from the loads under way, as texts that can be compared. */
function factsOf({ entries, handled = {}, purged = [] }: Receipt): Map<string, ReceiptEntry | undefined> {
  const isUnderWay = ({ status, notes }: ReceiptEntry): boolean => status === 'pending' && !notes;
  const uploads = new Set(uploadsIn(entries).map(({ upload }) => upload));
  const facts = new Map<string, ReceiptEntry | undefined>();
  for (const entry of entries.filter((one) => !isUnderWay(one) && !one.isMerged)) {
    const { status, at, file, sha256: hash, version, resent } = entry;
    facts.set(JSON.stringify([status, at, file, hash, version, resent]), entry);
  }
  for (const upload of Object.values(handled)) if (!uploads.has(upload)) facts.set(upload, undefined);
  for (const { sha256: hash } of purged) facts.set(hash, undefined);
  return facts;
}

/** Whether `next` says something that `before` did not, and that no commit says either. */
function needsFlag(before: Receipt | undefined, next: Receipt): boolean {
  const known = before && factsOf(before);
  const wasLoading = Object.keys(before?.loading ?? {}).length > 0;
  const isInLog = ({ status, version = -1, loadedAs }: ReceiptEntry): boolean =>
    wasLoading && status === 'committed' && !loadedAs && version > (before?.asOf ?? Infinity);
  return [...factsOf(next)].some(([fact, entry]) => !known?.has(fact) && !(entry && isInLog(entry)));
}

/** Comes before the write that turns `stored` into `next`. For a file that simply loads, it does nothing. */
export async function flagChange(
  store: ObjectStore,
  key: string,
  stored: StoredObject | undefined,
  next: Receipt,
): Promise<void> {
  if (needsFlag(stored && (JSON.parse(stored.bytes.toString()) as Receipt), next))
    await store.put(`${CHANGE_FLAGS}${posix.basename(key)}-${stateOf(stored)}`, Buffer.alloc(0));
}

export async function listFlags(store: ObjectStore): Promise<ChangeFlag[]> {
  return (await toArray(store.list(CHANGE_FLAGS))).flatMap(({ key, modifiedMs }) => {
    const [receipt, state] = posix.basename(key).split('-');
    return receipt && state ? { key, receipt, state, raisedMs: modifiedMs } : [];
  });
}
