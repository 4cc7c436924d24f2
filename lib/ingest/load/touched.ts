// In a folder, `touch`, `cp -r` and a restored backup all give a file a new ETag and a new time, as an upload
// does. So there the bytes that a path already had are no upload, unless their sender has said that they are.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasErrno } from '../../base/errors.ts';
import { sha256OfFile } from '../../base/hash.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { type ReceiptEntry, orderOf, type ReadReceipt, statusOf, uploadsIn } from '../../receipts/receipt.ts';
import type { Receipts } from '../../receipts/receipts.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import type { OpenReceipt } from './open-receipt.ts';
import type { ContentFile } from './content.ts';
import type { Delivery } from '../landing/delivery.ts';
import { asDuplicate, type FileReceipt, receiptsOf } from './receipt-view.ts';

function isInLandingFolder({ origin, store }: Delivery): boolean {
  return origin === 'landing' && isEditedInPlace(store);
}

/** The entry of the landing file that was last dealt with. None once a new upload has been announced. */
export function lastHandled(
  { entries, handled, handledSha256 }: ReadReceipt,
  file: string,
): ReceiptEntry | undefined {
  const [upload, hash] = [handled?.[file], handledSha256?.[file]];
  if (upload === undefined || hash === null) return undefined;
  const isNamed = (entry: ReceiptEntry): boolean => uploadsIn([entry]).some((one) => one.upload === upload);
  // A receipt may lack the hash, and `silt retry` leaves an entry that names no upload.
  const wanted = hash ?? (entries.findLast(isNamed) ?? entries.at(-1))?.sha256;
  return entries.findLast((entry) => entry.sha256 === wanted);
}

/** The hash of a file in a landing folder that waits for its marker. Elsewhere it is not needed, and is empty. */
export async function hashOfWaiting(delivery: Delivery): Promise<string> {
  if (!isInLandingFolder(delivery)) return '';
  return sha256OfFile(delivery.store.url(delivery.object.key)).catch((error: unknown) => {
    if (hasErrno(error, 'ENOENT', 'EACCES', 'EPERM')) return '';
    throw error;
  });
}

/**
 * Whether a marker is as old as it was, though files have come into its folder since. To write a marker is to
 * touch it, so its files must tell: in a copy, each of them is one that was known, and has been placed anew.
 */
async function isCopiedMarker(
  { delivery, receipt, content }: OpenReceipt,
  last: ReceiptEntry,
  receipts: Receipts,
): Promise<boolean> {
  const { savedMs = 0 } = receipt;
  if (!delivery.isSwept || content.parts.some(({ object }) => (object.placedMs ?? 0) <= savedMs))
    return false;
  const loaded = new Map(last.parts?.map(({ file, sha256 }) => [file, sha256]));
  const isKnown = async ({ file, sha256, object }: ContentFile): Promise<boolean> => {
    if (loaded.get(file) === sha256) return true;
    const waiting = lastHandled(await receipts.peek(file), file);
    // The receipts of release 0.1.0 have no hash for a file that waits.
    const isSame = waiting?.sha256 === '' ? waiting.size === object.size : waiting?.sha256 === sha256;
    return isSame && waiting?.upload !== object.etag;
  };
  return (await inParallel(content.parts, isKnown)).every(Boolean);
}

/** Whether a file of a marker's folder was uploaded after the marker's last entry, and so waits for the next. */
async function isAwaited({ content }: OpenReceipt, last: ReceiptEntry, receipts: Receipts): Promise<boolean> {
  const waiting = await inParallel(content.parts, async ({ file }) => (await receipts.peek(file)).entries);
  return waiting.flat().some((entry) => entry.awaitsMarker && orderOf(entry) > orderOf(last));
}

/** The entry that already speaks for a landing file, if the file has only been touched or copied since. */
export async function touchedEntry(
  opened: OpenReceipt,
  latest: Snapshot | undefined,
  receipts: Receipts,
): Promise<ReceiptEntry | undefined> {
  const { delivery, file, receipt, content } = opened;
  if (!isInLandingFolder(delivery) || receipt.handledSha256?.[file] === null || content.sha256 === '')
    return undefined;
  const last = lastHandled(receipt, file);
  if (!last) {
    // `silt ingest` brought it, perhaps from this very folder.
    const newest = receipt.entries.toSorted((a, b) => orderOf(a) - orderOf(b)).at(-1);
    return newest?.sha256 === content.sha256 && statusOf(newest, latest) === 'removed' ? newest : undefined;
  }
  if (last.awaitsMarker && last.sha256 === '')
    return delivery.isSwept && last.size === content.size ? last : undefined;
  if (last.status === 'pending' && !last.awaitsMarker) return undefined;
  const isSame = last.sha256 === content.sha256;
  if (!content.belongs) return isSame ? last : undefined;
  const isOld =
    (await isCopiedMarker(opened, last, receipts)) || (isSame && !(await isAwaited(opened, last, receipts)));
  return isOld ? last : undefined;
}

/** What to say of such a file. A sweep of a copied lake finds many, and speaks only of those that were removed. */
export function touchedAnswer(
  table: string,
  { isSwept }: Delivery,
  entry: ReceiptEntry,
  latest: Snapshot | undefined,
): FileReceipt[] {
  const receipts = receiptsOf(table, entry, latest);
  const { status } = present(receipts[0]);
  if (status === 'committed') return receipts.map(asDuplicate);
  if (status !== 'removed' && (isSwept || status !== 'superseded')) return [];
  const notes = [
    `It has the bytes that were ${status}, and may only have been touched or copied, so it was not loaded. To load it again, use silt drop, silt ingest or an upload.`,
  ];
  return receipts.map((receipt) => ({ ...receipt, error: null, code: null, notes }));
}
