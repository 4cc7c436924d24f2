// A shallow clone names its source's files by absolute paths, in versions that cannot be changed. So a rename leaves
// a note in the old folder, which says where its files may have gone.
import { inParallel } from '../../base/concurrency.ts';
import { type Retry, StoredDocument } from '../../storage/document.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { prefixed } from '../../storage/prefixed.ts';

export const FORWARDING_KEY = '_silt/forwarding';

function forwardingDocument(folder: ObjectStore): StoredDocument<{ folders: string[] }> {
  const remedy = 'It says where renamed tables went, for their clones. Put back an earlier copy.';
  return new StoredDocument(folder, FORWARDING_KEY, remedy, ({ folders }) => Array.isArray(folders));
}

export async function addForwarding(
  folder: ObjectStore,
  retry: Retry,
  to: { schema: string; table: string },
): Promise<void> {
  const added = `${to.schema}/${to.table}/`;
  await forwardingDocument(folder).update(retry, (stored) => ({
    folders: [...new Set([added, ...(stored?.folders ?? [])])],
  }));
}

/** Lists the folders, as `schema/table/`, that tables have reached from this one by any number of renames. */
export async function forwardedFolders(lake: ObjectStore, folder: string): Promise<string[]> {
  const reached = new Set([folder]);
  for (const from of reached)
    for (const to of (await forwardingDocument(prefixed(lake, from)).read())?.folders ?? []) reached.add(to);
  return [...reached].slice(1);
}

/** Picks the folder that holds the most of these keys, since a rename in progress leaves some of them in two. */
export async function holderAmong(
  lake: ObjectStore,
  folders: readonly string[],
  keys: readonly string[],
): Promise<string | undefined> {
  let [best, most] = [undefined as string | undefined, 0];
  for (const folder of folders) {
    const held = (await inParallel(keys, (key) => lake.head(folder + key))).filter(Boolean).length;
    if (held > most) [best, most] = [folder, held];
    if (most === keys.length) break;
  }
  return best;
}
