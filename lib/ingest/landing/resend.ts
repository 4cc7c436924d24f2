// The sender's side of touched.ts: says that a file which is about to be put in a landing folder is an upload.
import type { Resolver } from '../../catalog/resolver.ts';
import { Receipts } from '../../receipts/receipts.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import type { Table } from '../../table/table.ts';
import { tableNamed } from './dispatch.ts';
import type { Router } from '../routing/routes.ts';
import { amendReceipt } from '../moves/move-loads.ts';

async function noteIn(table: Table, file: string, sha256: string): Promise<void> {
  const { log, runtime } = table;
  const { entries } = await new Receipts(log, runtime, undefined, 'files').peek(file);
  // A marker's own bytes say nothing, and a file that awaits one may not have been hashed.
  const isKnown = entries.some((entry) => entry.parts ?? [sha256, ''].includes(entry.sha256));
  // Other bytes may be a loaded file that has grown, of which only an upload brings back unloaded rows.
  if (!isKnown && !entries.some(({ status }) => status === 'committed')) return;
  await amendReceipt(table, file, (receipt) => ({
    ...receipt,
    handledSha256: { ...receipt.handledSha256, [file]: null },
  }));
}

/** Makes the next object at this path count as an upload, though the path has had its bytes before. */
export async function expectUpload(
  resolver: Resolver,
  router: Router,
  file: string,
  sha256: string,
): Promise<void> {
  // A bucket tells one upload from the next by itself.
  if (!isEditedInPlace(resolver.storage.landing)) return;
  for (const name of [router.destinationOf(file), ...router.formerDestinationsOf(file)])
    await noteIn(await tableNamed(resolver, name), file, sha256);
}
