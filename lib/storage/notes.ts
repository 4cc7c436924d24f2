// The small objects that Siltlake keeps beside a table's log: JSON with a format, changed by compare-and-swap.
import { hasCode, SiltError } from '../base/errors.ts';
import type { ObjectStore, StoredObject } from './object-store.ts';

const FORMAT = 1;

export function noteBytes(note: object): Buffer {
  return Buffer.from(JSON.stringify({ format: FORMAT, ...note }));
}

/** `remedy` says what to do about a damaged one. `isWhole` can tell one that is JSON, but lacks a part. */
export function parseNote<T>(
  store: ObjectStore,
  { key, bytes }: StoredObject,
  remedy: string,
  isWhole: (note: Partial<T>) => boolean = () => true,
): T {
  let cause: unknown;
  try {
    const { format, ...note } = JSON.parse(bytes.toString()) as { format: number };
    if (format === FORMAT && isWhole(note as Partial<T>)) return note as T;
    if (format > FORMAT)
      throw new SiltError('unsupported', `${store.url(key)} is from a newer Siltlake. Upgrade.`);
  } catch (error) {
    if (error instanceof SiltError) throw error;
    cause = error;
  }
  throw new SiltError('damaged_table', `${store.url(key)} cannot be read. ${remedy}`, { cause });
}

/** Whether a note could not be read for a fault of its own, as opposed to an outage. */
export function isUnreadableNote(error: unknown): error is SiltError {
  return hasCode(error, 'damaged_table', 'unsupported');
}

/** Writes only if the key still holds `previous`, or is still free. */
export function putOver(
  store: ObjectStore,
  key: string,
  previous: StoredObject | undefined,
  bytes: Uint8Array,
): Promise<StoredObject | undefined> {
  return previous ? store.swap(previous, bytes) : store.create(key, bytes);
}

/** False where someone else has changed it since `previous`, to something other than this. */
export async function writeNote(
  store: ObjectStore,
  key: string,
  previous: StoredObject | undefined,
  note: object,
): Promise<boolean> {
  const bytes = noteBytes(note);
  const written = (await putOver(store, key, previous, bytes)) ?? (await store.get(key));
  return written?.bytes.equals(bytes) ?? false;
}
