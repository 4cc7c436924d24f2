// A table that lives elsewhere has, in its place in the lake, only a note of where.
import { parseNote, writeNote } from '../storage/notes.ts';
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
  return (
    stored && {
      ...parseNote<Location>(
        place,
        stored,
        'Delete it, and register the table again.',
        ({ url }) => typeof url === 'string',
      ),
      stored,
    }
  );
}

/** False where someone else changed the note since `stored` was read. */
export function writeLocation(place: ObjectStore, { url, isDropped, stored }: Location): Promise<boolean> {
  return writeNote(place, KEY, stored, { url, isDropped });
}
