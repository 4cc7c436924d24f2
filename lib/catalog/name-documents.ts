// A view or an external table has only a document in its name's folder. Other engines see no table there.
import { StoredDocument } from '../storage/document.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';
import type { View } from '../table/table.ts';

export interface Location {
  url: string;
  /** DROP only sets this. The data is not ours to drop. */
  isDropped: boolean;
  /** This is set while a rename uses the name. */
  renameId?: string;
  stored?: StoredObject;
}

export const LOCATION_KEY = '_silt/location';

function locationDocument(place: ObjectStore): StoredDocument<Location> {
  const remedy = 'Delete it, and register the table again.';
  return new StoredDocument(place, LOCATION_KEY, remedy, ({ url }) => typeof url === 'string');
}

export async function readLocation(place: ObjectStore): Promise<Location | undefined> {
  const found = await locationDocument(place).readForSwap();
  return found && { ...found.value, stored: found.stored };
}

/** Returns false if someone else changed the location since `stored` was read. */
export function writeLocation(place: ObjectStore, { url, isDropped, stored }: Location): Promise<boolean> {
  return locationDocument(place).swap(stored, { url, isDropped });
}

export const VIEW_KEY = '_silt/view';

export function viewDocument(place: ObjectStore): StoredDocument<View> {
  const isWhole = ({ sql, columns }: Partial<View>): boolean =>
    typeof sql === 'string' && Array.isArray(columns);
  return new StoredDocument(place, VIEW_KEY, 'Delete it, and create the view again.', isWhole);
}

export function readView(place: ObjectStore): Promise<View | undefined> {
  return viewDocument(place).read();
}
