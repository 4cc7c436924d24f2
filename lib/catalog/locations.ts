// A table that lives elsewhere has, in its place in the lake, only a document that says where.
import { StoredDocument } from '../storage/document.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';

export interface Location {
  url: string;
  /** DROP only sets this. The data is not ours to drop. */
  isDropped: boolean;
  stored?: StoredObject;
}

function locationDocument(place: ObjectStore): StoredDocument<Location> {
  const remedy = 'Delete it, and register the table again.';
  return new StoredDocument(place, '_silt/location', remedy, ({ url }) => typeof url === 'string');
}

export async function readLocation(place: ObjectStore): Promise<Location | undefined> {
  const found = await locationDocument(place).readForSwap();
  return found && { ...found.value, stored: found.stored };
}

/** False where someone else changed the location since `stored` was read. */
export function writeLocation(place: ObjectStore, { url, isDropped, stored }: Location): Promise<boolean> {
  return locationDocument(place).swap(stored, { url, isDropped });
}
