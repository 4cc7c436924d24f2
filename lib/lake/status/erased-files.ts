// Finds the files that still hold rows which PURGE erased from a table.
import { hasCode } from '../../base/errors.ts';
import { readContent } from '../../ingest/load/content.ts';
import { purgedRefusal } from '../../ingest/unload/purged-files.ts';
import { quarantineKey } from '../../ingest/quarantine/quarantine.ts';
import type { ReadReceipt } from '../../receipts/receipt.ts';
import type { LakeStorage } from '../../storage/lake-storage.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import type { Table } from '../../table/table.ts';

/** A file may have been mended under its name, or have grown, since the purge named it. */
async function stillHolds(
  table: Table,
  receipt: ReadReceipt,
  store: ObjectStore,
  object: ObjectInfo,
): Promise<boolean> {
  const { handled, handledSha256, purged = [] } = receipt;
  const isUnchanged = handled?.[object.key] === (object.versionId ?? object.etag);
  if (isUnchanged && purged.some(({ sha256 }) => sha256 === handledSha256?.[object.key])) return true;
  try {
    return await table.engine.withSession(undefined, async (session) => {
      const delivery = { file: object.key, store, object, origin: 'landing' } as const;
      return !!(await purgedRefusal(receipt, await readContent(session, delivery, new Map(), undefined)));
    });
  } catch (error) {
    // One that is too large to read here cannot be ruled out.
    if (hasCode(error, 'limit_exceeded')) return true;
    throw error;
  }
}

/** Each is a path such as `landing/orders/a.csv`, with the URL to delete. */
export async function erasedFilesOf(
  table: Table,
  { landing, quarantine }: Pick<LakeStorage, 'landing' | 'quarantine'>,
  receipts: readonly ReadReceipt[],
): Promise<{ path: string; url: string }[]> {
  const found = new Map<string, string>();
  for (const receipt of receipts.filter(({ purged = [] }) => purged.length > 0)) {
    const contents = receipt.entries.flatMap(
      ({ parts, file = receipt.file, sha256 }) => parts ?? [{ file, sha256 }],
    );
    for (const file of new Set(contents.map((content) => content.file))) {
      const object = await landing.head(file);
      if (object && (await stillHolds(table, receipt, landing, object)))
        found.set(`landing/${file}`, landing.url(file));
    }
    for (const { file, sha256 } of contents) {
      const key = quarantineKey(file, sha256);
      if (receipt.purged?.some((named) => named.sha256 === sha256) && (await quarantine.head(key)))
        found.set(`quarantine/${key}`, quarantine.url(key));
    }
  }
  return [...found].map(([path, url]) => ({ path, url }));
}
