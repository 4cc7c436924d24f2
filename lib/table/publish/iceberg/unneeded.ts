// Deletes the files of `_iceberg/` that the pointer does not lead to.
import { toArray } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import { ICEBERG_FOLDER } from '../../../protocol/paths.ts';
import { retrySwap } from '../../../storage/document.ts';
import type { Table } from '../../table.ts';
import { keyOf, LostFile, readFile } from './folder.ts';
import { MANIFEST_LIST } from './manifest-file.ts';
import { parseMetadata } from './metadata.ts';
import { isPublished, lineageOf, type Pointer, POINTER_KEY, pointerOf } from './pointer.ts';

async function neededKeys(table: Table, { metadata: uri }: Pointer): Promise<Set<string>> {
  if (uri === undefined) return new Set();
  const { snapshots, 'metadata-log': earlier } = await readFile(table, uri, parseMetadata);
  const keys = new Set([uri, ...earlier.map((file) => file['metadata-file'])].map(keyOf));
  await inParallel(snapshots, async ({ 'manifest-list': list }) => {
    keys.add(keyOf(list));
    for (const manifest of await readFile(table, list, MANIFEST_LIST.read))
      keys.add(keyOf(manifest.manifest_path));
  });
  return keys;
}

/**
 * It lists the files, and then writes the pointer anew. A publisher that wrote a listed file has either swapped the
 * pointer by then, or will fail to. So no file needs to be spared for being young, and a purge can take them all.
 */
export async function deleteUnneeded(table: Table): Promise<void> {
  const { log, runtime } = table;
  const listed = (await toArray(log.store.list(ICEBERG_FOLDER))).map(({ key }) => key);
  if (listed.length === 0) return;
  const document = pointerOf(table);
  let lost: string | undefined;
  const needed = await retrySwap(table, `the Iceberg metadata of ${table.name}`, async () => {
    const found = await document.readForSwap();
    const latest = await log.latest();
    const holds =
      isPublished(latest) && found?.value.lineage === lineageOf(latest) && found.value.nonce !== lost;
    const pointer = { ...(holds && found.value), nonce: runtime.uuid() };
    if (!(await document.swap(found?.stored, pointer))) return false;
    return neededKeys(table, pointer).catch((error: unknown) => {
      if (!(error instanceof LostFile)) throw error;
      // Unless another cleanup has overtaken this one, the next round blanks the pointer.
      lost = pointer.nonce;
      return false as const;
    });
  });
  await log.store.delete(listed.filter((key) => key !== POINTER_KEY && !needed.has(key)));
}
