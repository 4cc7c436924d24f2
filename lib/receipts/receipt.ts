import type { ErrorCode } from '../base/errors.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { type Load, sharedLoadPath } from '../protocol/actions.ts';
import { isDropped } from '../protocol/properties/properties.ts';
import type { StoredObject } from '../storage/object-store.ts';
import { isUndone, supersededBefore } from './ended-loads.ts';
import { folderNameParts } from '../base/plain-name.ts';

export const RECEIPT_FORMAT = 1;

/** A path that is sent again and again keeps this many superseded entries, and the parts of fewer. */
const MAX_SUPERSEDED = 200;
const MAX_SUPERSEDED_WITH_PARTS = 3;

export type Status = 'pending' | 'committed' | 'rejected' | 'superseded' | 'removed';

/** One upload of a path. */
export type Upload = Pick<Load, 'upload' | 'uploadedUs'>;

/** One content that came under the receipt's path. */
export interface ReceiptEntry extends Partial<Load> {
  sha256: string;
  size: number;
  /** A load stays `committed` here, whatever became of it: `statusOf` says that. */
  status: Status;
  at: string;
  version?: number;
  /** The id of the table that had the name when it came. A load has `tableId` instead. */
  sentTo?: string;
  error?: string;
  /** The statements that `error` offers. */
  remedies?: string[];
  code?: ErrorCode;
  /** The commits that took its rows out. A RESTORE may undo any of them. */
  ends?: { version: number; status: 'superseded' | 'removed'; isReverted?: boolean }[];
  /** The log shows that a RESTORE, by any engine, undid its commit. Here and in `ends`, it is never stored. */
  isReverted?: boolean;
  /** The newest upload of the same bytes. */
  resent?: Upload;
  /** Its file has gone to this path, whose receipt answers for its rows. */
  movedTo?: string;
  /** It is pending for want of its folder's marker. */
  awaitsMarker?: boolean;
  /** It stands for all the loads that are no longer listed. */
  isMerged?: boolean;
}

/** All that is known of one landing path or request key. It is stored as JSON. */
export interface Receipt {
  format: number;
  file: string;
  /** Oldest first. */
  entries: ReceiptEntry[];
  /** Every load up to this table version is among the entries. */
  asOf: number;
  /** A delivery may be committing, so later versions may hold loads too. */
  isOpen: boolean;
  /** The uploads that may yet commit, with their places in the order. */
  loading?: Record<string, number>;
  /** For each spelling of the path, the version or ETag of the newest object that was dealt with. A sweep passes over it. */
  handled?: Record<string, string>;
  /** The hash of each such object. Null says that the next one is an upload, whatever its bytes. */
  handledSha256?: Record<string, string | null>;
  /** The contents that hold rows which PURGE erased. Only a forced load takes them, or a file that starts with them. */
  purged?: { sha256: string; size: number }[];
  /** This user is about to put a file here: these bytes, or else any until this time. The history names them. */
  uploader?: { name: string; sha256?: string; untilMs?: number };
  savedMs?: number;
  /** Makes each write's bytes differ, for compare-and-swap. */
  nonce?: string;
}

export interface ReadReceipt extends Receipt {
  stored?: StoredObject;
  /** The first version after `asOf` whose log entry is gone, so that its loads cannot be known. */
  gap?: number;
}

/**
 * What makes two paths one file to a table. `Orders/a.csv` and `main.orders/a.csv` are one to `main.orders`.
 * A routed path counts in full: `acme/orders.csv` and `globex/orders.csv` are two.
 */
export function receiptPath(table: string, file: string): string {
  return sharedLoadPath(file) ?? ownPath(table, file);
}

/** The same, where exports do not share a receipt, as they did not in release 0.1.0. */
export function ownPath(table: string, file: string): string {
  const slash = file.indexOf('/');
  if (slash < 0) return file;
  const name = folderNameParts(file.slice(0, slash)).join('.');
  return table === name || table === `main.${name}` ? file.slice(slash) : file;
}

/** What has become of an entry by the version `latest`. */
export function statusOf(entry: ReceiptEntry, latest: Snapshot | undefined): Status {
  const { status, version = 0, ends = [], tableId } = entry;
  if (status !== 'committed') return status;
  const isAheadOfSnapshot = !latest || latest.version < version;
  if (!isAheadOfSnapshot && (tableId !== latest.metadata.id || isDropped(latest.metadata))) return 'removed';
  if (entry.isReverted || (latest && isUndone(latest.metadata, version))) return 'removed';
  const end = ends.find(
    (candidate) => !candidate.isReverted && (!latest || !isUndone(latest.metadata, candidate.version)),
  );
  return end?.status ?? (latest && version < supersededBefore(latest.metadata) ? 'superseded' : status);
}

/** Whether the entry's rows are in the table. */
export function isLive(entry: ReceiptEntry, latest: Snapshot | undefined): boolean {
  return statusOf(entry, latest) === 'committed';
}

/** When its bytes were last uploaded. */
export function orderOf({ resent, uploadedUs = 0 }: ReceiptEntry): number {
  return resent?.uploadedUs ?? uploadedUs;
}

/** The size of a load's file, after decompression. */
export function contentSize({ size, unpacked }: ReceiptEntry): number {
  return unpacked?.size ?? size;
}

/**
 * A rejected file gives way to a later one under its name, which is its correction. One that was turned
 * away unread for having changed still waits for a setting, unless the later one replaced the path's rows.
 */
export function withCorrected(entries: readonly ReceiptEntry[], later: ReceiptEntry): ReceiptEntry[] {
  const isCorrected = (old: ReceiptEntry): boolean =>
    old.status === 'rejected' &&
    // A retry reads a folder as it now is, under the marker that it had.
    (old.parts ? orderOf(old) <= orderOf(later) : orderOf(old) < orderOf(later)) &&
    (old.code !== 'changed_file' || later.replaces !== undefined || old.parts !== undefined);
  return entries.map((old) => (isCorrected(old) ? { ...old, status: 'superseded' } : old));
}

/** A RESTORE may bring back the rows of any of them, and the path's next load must know. */
function merged(dropped: readonly ReceiptEntry[]): ReceiptEntry[] {
  const last = dropped.findLast(({ status }) => status === 'committed');
  if (!last) return [];
  const { file, size, status, at, tableId, uploadedUs, parts } = last;
  const loads = dropped.filter((entry) => entry.status === status && entry.tableId === tableId);
  const version = loads[0]?.version;
  const ends = loads
    .flatMap((entry) => entry.ends ?? [])
    .toSorted((a, b) => a.version - b.version)
    .slice(-1);
  const notes = ['This stands for earlier loads, which are no longer listed.'];
  return [
    {
      file,
      sha256: '',
      size,
      status,
      at,
      tableId,
      uploadedUs,
      parts: parts && [],
      version,
      ends,
      notes,
      isMerged: true,
    },
  ];
}

function trimmed(entries: ReceiptEntry[]): ReceiptEntry[] {
  const superseded = entries.filter(
    ({ status, ends = [] }) => status === 'superseded' || ends.at(-1)?.status === 'superseded',
  );
  const dropped = new Set(superseded.slice(0, -MAX_SUPERSEDED));
  const bare = new Set(superseded.slice(0, -MAX_SUPERSEDED_WITH_PARTS));
  return [...merged([...dropped]), ...entries.filter((entry) => !dropped.has(entry))].map((entry) =>
    entry.parts?.length && bare.has(entry) ? { ...entry, parts: [] } : entry,
  );
}

/** Adds a content's newest state. */
export function withEntry(entries: readonly ReceiptEntry[], entry: ReceiptEntry): ReceiptEntry[] {
  const settled = entries.filter(({ status }) => status !== 'pending');
  const isSame = (old: ReceiptEntry): boolean => old.status !== 'committed' && old.sha256 === entry.sha256;
  const isNewer = (old: ReceiptEntry): boolean => isSame(old) && orderOf(old) > orderOf(entry);
  if (entry.status !== 'committed' && settled.some(isNewer)) return settled;
  const others = settled.filter((old) => !isSame(old));
  return trimmed([...withCorrected(others, entry), entry]);
}

/** Every upload of the path that its receipt knows. */
export function uploadsIn(entries: readonly ReceiptEntry[]): Upload[] {
  return entries.flatMap((entry) => (entry.resent ? [entry, entry.resent] : [entry]));
}

/** Notes that a landing object has been dealt with, unless a newer one has. */
export function withHandled(
  receipt: ReadReceipt,
  file: string,
  { upload, uploadedUs = 0, sha256 }: Upload & { sha256: string },
): ReadReceipt {
  const handled = receipt.handled?.[file];
  const isNewer = (other: Upload): boolean =>
    other.upload === handled && (other.uploadedUs ?? 0) > uploadedUs;
  const isOvertaken = handled !== undefined && uploadsIn(receipt.entries).some(isNewer);
  return upload === undefined || isOvertaken
    ? receipt
    : {
        ...receipt,
        handled: { ...receipt.handled, [file]: upload },
        handledSha256: { ...receipt.handledSha256, [file]: sha256 },
      };
}

export function withLoad(
  receipt: ReadReceipt,
  load: Load,
  version: number,
  timestampMs: number,
): ReadReceipt {
  const isKnown = receipt.entries.some((entry) =>
    load.isUnload
      ? entry.ends?.some((end) => end.version === version)
      : entry.version === version && entry.tableId === load.tableId,
  );
  if (isKnown) {
    return {
      ...receipt,
      entries: receipt.entries.filter(({ status, sha256 }) => status !== 'pending' || sha256 !== load.sha256),
    };
  }
  const end = { version, status: load.isUnload ? 'removed' : 'superseded' } as const;
  const entries = receipt.entries.map((entry) =>
    load.replaces?.includes(entry.version ?? -1) ? { ...entry, ends: [...(entry.ends ?? []), end] } : entry,
  );
  // Whoever else was loading this path now conflicts with this commit.
  const settled = { ...receipt, entries, loading: undefined };
  if (load.isUnload) return settled;
  const entry: ReceiptEntry = {
    ...load,
    status: 'committed',
    version,
    at: new Date(timestampMs).toISOString(),
  };
  return { ...withHandled(settled, load.file, load), entries: withEntry(entries, entry) };
}
