// An upload's place in the order of uploads, as one number: microseconds since 1970.
import { type ReadReceipt, type Upload, uploadsIn } from '../../receipts/receipt.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';

/** Leaves room for uploads that turn up in between. */
const STEP_US = 64;

/**
 * A clock says when it came, but among one path's uploads the store knows better: S3 lists a key's versions
 * in order, whatever their times, and anywhere else the object that lies there is the newest.
 */
export async function uploadTimeOf(delivery: Delivery, { entries }: ReadReceipt): Promise<number> {
  const { store, object, origin } = delivery;
  const timeUs = delivery.uploadedUs ?? Math.round((object.placedMs ?? object.modifiedMs) * 1000);
  if (origin === 'retry') return timeUs;
  const upload = uploadOf(delivery);
  const timeOf = ({ uploadedUs = 0 }: Upload): number => uploadedUs;
  const known = uploadsIn(
    origin === 'direct' ? entries.filter(({ status }) => status !== 'pending') : entries,
  )
    .filter((other) => origin === 'direct' || other.upload !== undefined)
    .toSorted((a, b) => timeOf(b) - timeOf(a));
  // An ETag can come back, and is then a new upload.
  const own = known
    .slice(0, object.versionId ? undefined : 1)
    .find((other) => upload && other.upload === upload);
  if (own) return timeOf(own);

  const later = new Set(
    object.versionId && known.length > 0 ? await store.versionsAfter?.(object.key, object.versionId) : [],
  );
  const isLater = (other: Upload): boolean => later.has(other.upload ?? '');
  const low = known.find((other) => !isLater(other))?.uploadedUs ?? Number.NEGATIVE_INFINITY;
  const high = known.findLast(isLater)?.uploadedUs ?? Number.POSITIVE_INFINITY;
  if (low < timeUs && timeUs < high) return timeUs;
  const step = Math.min(STEP_US, (high - low) / 2);
  return timeUs <= low ? low + step : high - step;
}
