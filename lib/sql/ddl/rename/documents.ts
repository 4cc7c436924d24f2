// Renames a view or a registered table, each of which is only a document in its name's folder.
import { SiltError } from '../../../base/errors.ts';
import { LOCATION_KEY, VIEW_KEY } from '../../../catalog/name-documents.ts';
import { StoredDocument } from '../../../storage/document.ts';
import { fenceOffCreators } from '../../../table/commit/fence.ts';
import { tableExists } from '../../../table/schema/create.ts';
import { live, type Table } from '../../../table/table.ts';
import type { Places } from './marks.ts';
import type { LeasedRename, Move } from './record.ts';

interface NameDocument {
  id?: string;
  url?: string;
  isDropped?: boolean;
  renameId?: string;
}

const KEYS = { view: VIEW_KEY, registered: LOCATION_KEY };
export type DocumentKind = keyof typeof KEYS;

function documentIn({ home }: Table, kind: DocumentKind): StoredDocument<NameDocument> {
  return new StoredDocument(home, KEYS[kind], 'Delete it, and define the name again.');
}

export async function hasMarkedDocument(place: Table, kind: DocumentKind, id: string): Promise<boolean> {
  return (await documentIn(place, kind).read())?.renameId === id;
}

/** Writes the document under the new name, and then marks the old one, after which the rename goes through. */
export async function copyDocument(
  { source, target }: Places,
  { identity }: Move,
  kind: DocumentKind,
  leased: LeasedRename,
): Promise<void> {
  const [from, to] = [documentIn(source, kind), documentIn(target, kind)];
  const [found, standing] = [await from.readForSwap(), await to.readForSwap()];
  const changed = new SiltError(
    'commit_timeout',
    `Someone else changed ${source.name} or ${target.name} meanwhile. Try again.`,
  );
  if (!found || found.value.isDropped || (found.value.id ?? found.value.url) !== identity) throw changed;
  if (standing && !standing.value.isDropped) throw tableExists(target);
  const marked = { ...found.value, renameId: leased.rename.id };
  await leased.hold();
  if (!(await to.swap(standing?.stored, marked))) throw changed;
  await fenceOffCreators(target);
  if (live(await target.log.latest())) throw tableExists(target);
  await leased.hold();
  if (!(await from.swap(found.stored, marked))) throw changed;
}

export async function deleteDocument(place: Table, kind: DocumentKind, leased: LeasedRename): Promise<void> {
  if (!(await hasMarkedDocument(place, kind, leased.rename.id))) return;
  await leased.hold();
  await place.home.delete([KEYS[kind]]);
}

export async function unmarkDocument(place: Table, kind: DocumentKind, id: string): Promise<void> {
  await documentIn(place, kind).update(place, (document) =>
    document?.renameId === id ? { ...document, renameId: undefined } : undefined,
  );
}
