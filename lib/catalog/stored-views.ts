// A view has, in its place in the lake, only a document with its query. Other engines see no table there.
import { StoredDocument } from '../storage/document.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { View } from '../table/table.ts';

export const VIEW_KEY = '_silt/view';

export function viewDocument(place: ObjectStore): StoredDocument<View> {
  const isWhole = ({ sql, columns }: Partial<View>): boolean =>
    typeof sql === 'string' && Array.isArray(columns);
  return new StoredDocument(place, VIEW_KEY, 'Delete it, and create the view again.', isWhole);
}

export function readView(place: ObjectStore): Promise<View | undefined> {
  return viewDocument(place).read();
}
