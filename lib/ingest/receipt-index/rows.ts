// What the index keeps of one receipt: enough to tell whether it is worth reading, and never a note or an error.
import { compareText } from '../../base/collections.ts';
import type { ReadReceipt, ReceiptEntry } from '../../receipts/receipt.ts';
import type { ObjectInfo } from '../../storage/object-store.ts';
import { isWatched } from '../moves/equal-copies.ts';

export interface Row {
  /** The name of the receipt's object. */
  name: string;
  etag: string;
  writtenMs: number;
  entries: ReceiptEntry[];
  /** The uploads that a sweep can pass over, by path. */
  handled?: Record<string, string>;
  /** The receipt itself must be read, because it is damaged, has a load under way, or was named by a PURGE. */
  isOpaque?: boolean;
}

/** A place in a table's listing. */
export interface Place {
  at: string;
  file: string;
}

export function comparePlaces(a: Place, b: Place): number {
  return compareText(a.at, b.at) || compareText(a.file, b.file);
}

/** One for the entry, or for a marker one for each file of its folder. */
export function placesOf({ at, file = '', parts }: ReceiptEntry): Place[] {
  return parts?.length ? parts.map((part) => ({ at, file: part.file })) : [{ at, file }];
}

export function newestPlace(entries: readonly ReceiptEntry[]): Place {
  return entries
    .flatMap(placesOf)
    .reduce((newest, place) => (comparePlaces(place, newest) > 0 ? place : newest), { at: '', file: '' });
}

function outline(entry: ReceiptEntry): ReceiptEntry {
  return {
    file: entry.file,
    sha256: entry.sha256,
    size: entry.size,
    status: entry.status,
    at: entry.at,
    version: entry.version,
    tableId: entry.tableId,
    sentTo: entry.sentTo,
    upload: entry.upload,
    uploadedUs: entry.uploadedUs,
    resent: entry.resent,
    movedTo: entry.movedTo,
    loadedAs: entry.loadedAs,
    awaitsMarker: entry.awaitsMarker,
    ends: entry.ends?.map((end) => ({ version: end.version, status: end.status })),
    parts: entry.parts?.map(({ file, upload, firstUpload }) => ({ file, sha256: '', upload, firstUpload })),
  };
}

/** `receipt` is undefined where the object is damaged. */
export function rowOf(name: string, { etag, modifiedMs }: ObjectInfo, receipt: ReadReceipt | undefined): Row {
  const row = { name, etag, writtenMs: modifiedMs, entries: [] };
  if (!receipt || receipt.purged?.length || Object.keys(receipt.loading ?? {}).length > 0)
    return { ...row, isOpaque: true };
  const handled = receipt.entries.some(isWatched) ? undefined : receipt.handled;
  return { ...row, entries: receipt.entries.map(outline), handled };
}

export function needsAttention({ isOpaque = false, entries }: Row): boolean {
  return isOpaque || entries.some(({ status }) => status === 'rejected' || status === 'pending');
}
