// A view has, in its place in the lake, only a note of its query. Other engines see no table there.
import { parseNote, writeNote } from '../storage/notes.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';
import type { View } from '../table/table.ts';

export const VIEW_KEY = '_silt/view';

function isWhole({ sql, columns }: Partial<View>): boolean {
  return typeof sql === 'string' && Array.isArray(columns);
}

export async function readView(
  place: ObjectStore,
): Promise<{ view: View; stored: StoredObject } | undefined> {
  const stored = await place.get(VIEW_KEY);
  return (
    stored && {
      view: parseNote<View>(place, stored, 'Delete it, and create the view again.', isWhole),
      stored,
    }
  );
}

/** False where someone else changed the note since `previous` was read. */
export function writeView(
  place: ObjectStore,
  view: View,
  previous: StoredObject | undefined,
): Promise<boolean> {
  return writeNote(place, VIEW_KEY, previous, view);
}
