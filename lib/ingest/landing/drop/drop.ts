// The sender's side of landing: copies files there for `silt drop`, and announces an upload to its receipt.
import { constants } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import pLimit from 'p-limit';
import { groupBy, toArray } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import { SiltError } from '../../../base/errors.ts';
import { sha256OfFile } from '../../../base/hash.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { assertFileSize } from '../../../formats/decode.ts';
import { isRefusal } from '../../../storage/refusal.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import type { Delivery } from '../delivery.ts';
import { tableNamed } from '../dispatch.ts';
import { folderOf, isIgnored, isMarker } from '../landing-path.ts';
import type { Router } from '../../routing/routes.ts';
import { isOrderedAcrossPaths, settingsAt } from '../../settings.ts';
import { fileReceipts } from '../../../receipts/receipts.ts';
import { isEditedInPlace } from '../../../storage/folder-or-bucket.ts';
import type { Table } from '../../../table/table.ts';
import { amendReceipt } from '../../moves/move-loads.ts';
import { isExportManifest } from '../../../formats/aws/paths.ts';

const COPIES_AT_ONCE = 8;

/** A file that has been put in landing. */
export interface Dropped extends Delivery {
  table: string;
  sha256: string;
}

/** The lake would reject new parts that lie beside old ones, and their sender is better told before they are sent. */
async function assertNoLeftovers(
  router: Router,
  landing: ObjectStore,
  marker: Delivery,
  files: readonly Delivery[],
): Promise<void> {
  // A marker that is named by itself vouches for whatever lies there.
  if (!files.some((other) => other !== marker && other.store === marker.store)) return;
  const folder = folderOf(marker.file);
  const table = router.destinationOf(marker.file);
  const names = new Set(files.map(({ file }) => file));
  const directories = new Set(files.filter((other) => other !== marker).map(({ file }) => folderOf(file)));
  // A role that may only upload cannot look.
  const present = await toArray(landing.list(folder)).catch((error: unknown) => {
    if (isRefusal(error)) return [];
    throw error;
  });
  for (const { key } of present)
    if (
      !names.has(key) &&
      directories.has(folderOf(key)) &&
      !isIgnored(key) &&
      router.destinationOf(key) === table
    )
      throw new SiltError(
        'invalid_argument',
        `landing/${key} is from an earlier upload of this folder, and would load again beside the new files. For a re-export, first delete landing/${folder}, whose rows stay until the new ones replace them, or set the table's silt.ingest.oldParts to 'drop'. To add to it, set that to 'keep'.`,
      );
}

/** Each file appears whole, and a marker after all the others. Markers have no receipt, and are not returned. */
export async function copyToLanding(
  resolver: Resolver,
  router: Router,
  landing: ObjectStore,
  files: readonly Delivery[],
  signal: AbortSignal | undefined,
): Promise<Dropped[]> {
  const { engine, limits } = resolver.services;
  const limit = pLimit(COPIES_AT_ONCE);
  const [markers, undecided] = [new Set<Delivery>(), new Set<Delivery>()];
  for (const [name, group] of groupBy(files, ({ file }) => router.destinationOf(file))) {
    const settings = settingsAt(await (await tableNamed(resolver, name)).log.latest());
    for (const sent of group.filter(({ file }) => isExportManifest(file))) markers.add(sent);
    for (const marker of group.filter(({ file }) => isMarker(file, settings.marker))) {
      markers.add(marker);
      if (settings.oldParts === undefined) undecided.add(marker);
    }
    // Where the newest upload wins, that must be the last one named.
    if (isOrderedAcrossPaths(settings)) limit.concurrency = 1;
  }
  for (const [file, same] of groupBy(files, (delivery) => delivery.file))
    if (same.length > 1)
      throw new SiltError(
        'invalid_argument',
        `Several of the files would be ${file}. Drop their folders, or rename them.`,
      );
  // What this process could not load whole, the lake splits.
  for (const { object } of files)
    assertFileSize(object.size, { ...limits, wholeFileBytes: limits.fileBytes });
  for (const marker of undecided) await assertNoLeftovers(router, landing, marker, files);
  const put = ({ file, store, object: source }: Delivery): Promise<Dropped> =>
    engine.withSession(signal, async (session) => {
      session.throwIfStopped();
      // The hash must be of the bytes that land, and the original may be written to again.
      const copy = session.newPath();
      await copyFile(store.url(source.key), copy, constants.COPYFILE_FICLONE);
      const sha256 = await sha256OfFile(copy);
      await expectUpload(resolver, router, file, sha256);
      const object = await landing.putFrom(file, copy);
      return { file, store: landing, object, origin: 'landing', table: router.destinationOf(file), sha256 };
    });
  const dropped = await inParallel(
    files.filter((file) => !markers.has(file)),
    (file) => limit(put, file),
  );
  for (const marker of markers) await put(marker);
  return dropped;
}

async function expectUploadIn(table: Table, file: string, sha256: string): Promise<void> {
  const { entries } = await fileReceipts(table).peek(file);
  // A marker's own bytes say nothing, and a file that awaits one may not have been hashed.
  const isKnown = entries.some((entry) => entry.parts ?? [sha256, ''].includes(entry.sha256));
  // Other bytes may be a loaded file that has grown, of which only an upload brings back unloaded rows.
  if (!isKnown && !entries.some(({ status }) => status === 'committed')) return;
  await amendReceipt(table, file, (receipt) => ({
    ...receipt,
    handledSha256: { ...receipt.handledSha256, [file]: null },
  }));
}

/** Makes the next object at this path count as an upload, and not as a file that was only touched (see touched.ts). */
export async function expectUpload(
  resolver: Resolver,
  router: Router,
  file: string,
  sha256: string,
): Promise<void> {
  // A bucket tells one upload from the next by itself.
  if (!isEditedInPlace(resolver.storage.landing)) return;
  for (const name of [router.destinationOf(file), ...router.formerDestinationsOf(file)])
    await expectUploadIn(await tableNamed(resolver, name), file, sha256);
}
