// Gives each upload its place in one order, as microseconds since 1970. Where that order matters across a table's
// paths, each upload is announced in one object before it is acted on. So of two that race, at least one sees the
// other, and a late one finds the newer ones without reading every receipt.
import { compareText } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { orderOf, type ReadReceipt, type Upload, uploadsIn } from '../../receipts/receipt.ts';
import type { Receipts } from '../../receipts/receipts.ts';
import { StoredDocument } from '../../storage/document.ts';
import type { Table } from '../../table/table.ts';
import { commitTimeout } from '../../table/commit/transact.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';

const KEY = '_silt/uploads';
const MAX_RECENT = 256;

export interface Placed {
  file: string;
  uploadedUs: number;
}

interface Announced {
  /** The newest upload of each path, newest first. */
  recent: Placed[];
  /** No upload that is missing there is newer than this. */
  floorUs: number;
}

const NONE: Announced = { recent: [], floorUs: 0 };

/** Oldest first. Uploads of one instant go by name, as dated names would have it. */
export function compareUploads(a: Placed, b: Placed): number {
  return a.uploadedUs - b.uploadedUs || compareText(a.file, b.file);
}

function merged({ recent, floorUs }: Announced, uploads: readonly Placed[]): Announced {
  const oldestFirst = [...recent, ...uploads].toSorted(compareUploads);
  const all = [...new Map(oldestFirst.map(({ file, uploadedUs }) => [file, { file, uploadedUs }])).values()];
  all.sort((a, b) => compareUploads(b, a));
  return { recent: all.slice(0, MAX_RECENT), floorUs: Math.max(floorUs, all[MAX_RECENT]?.uploadedUs ?? 0) };
}

async function fromReceipts(receipts: Receipts): Promise<Announced> {
  const uploads = (await receipts.list()).flatMap(({ file, entries }) =>
    entries.map((entry) => ({ file: entry.file ?? file, uploadedUs: orderOf(entry) })),
  );
  return merged(NONE, uploads);
}

/** Announces `uploads`, and returns the receipts of the paths that had one at or after `sinceUs`. */
export async function announce(
  table: Table,
  receipts: Receipts,
  uploads: readonly Placed[],
  sinceUs: number,
): Promise<ReadReceipt[]> {
  const { runtime, limits, log } = table;
  const remedy = 'Delete it, and it is made again from the receipts.';
  let before = NONE;
  await new StoredDocument<Announced>(log.store, KEY, remedy).update(
    { runtime, limits, timedOut: () => commitTimeout(table) },
    async (stored) => {
      before = stored ?? (await fromReceipts(receipts));
      return { ...merged(before, uploads), nonce: runtime.uuid() };
    },
  );
  if (sinceUs <= before.floorUs) return receipts.list();
  return inParallel(
    before.recent.filter(({ uploadedUs }) => uploadedUs >= sinceUs),
    ({ file }) => receipts.read(file),
  );
}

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
