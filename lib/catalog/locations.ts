// A table that lives elsewhere has, in its place in the lake, only a note of where.
import { SiltError } from '../base/errors.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';

const KEY = '_silt/location';

export interface Location {
  url: string;
  /** DROP only sets this. The data is not ours to drop. */
  isDropped: boolean;
  stored?: StoredObject;
}

export async function readLocation(place: ObjectStore): Promise<Location | undefined> {
  const stored = await place.get(KEY);
  if (!stored) return undefined;
  try {
    const { url, isDropped } = JSON.parse(stored.bytes.toString()) as Location;
    return { url, isDropped, stored };
  } catch (cause) {
    throw new SiltError(
      'damaged_table',
      `${place.url(KEY)} cannot be read. Delete it, and register the table again.`,
      { cause },
    );
  }
}

/** False where someone else changed the note since `stored` was read. */
export async function writeLocation(
  place: ObjectStore,
  { url, isDropped, stored }: Location,
): Promise<boolean> {
  const bytes = Buffer.from(JSON.stringify({ format: 1, url, isDropped }));
  const written = await (stored ? place.swap(stored, bytes) : place.create(KEY, bytes));
  return (written ?? (await place.get(KEY)))?.bytes.equals(bytes) ?? false;
}
