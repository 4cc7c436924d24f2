import { sha256OfFile } from '../base/hash.ts';
import { SiltError } from '../base/errors.ts';
import { setting } from '../formats/source.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { type Entry, isLive, type ReadReceipt } from '../receipts/receipt.ts';
import { type Delivery, uploadOf } from './delivery.ts';
import type { Settings } from './settings.ts';

export type Decision =
  | { action: 'load' | 'pass' }
  | { action: 'duplicate'; of: Entry }
  | { action: 'reject'; error: SiltError };

/** Whether this very upload has been dealt with, so that a repeated event or a sweep has nothing to do. */
export function isHandled(receipt: ReadReceipt, delivery: Delivery): boolean {
  const upload = uploadOf(delivery);
  return (
    upload !== undefined &&
    (receipt.upload === upload || receipt.entries.some((entry) => entry.upload === upload))
  );
}

/** What to do with a file, given what its path has already brought into the table. */
export async function decide(
  receipt: ReadReceipt,
  delivery: Delivery,
  { sha256, path }: { sha256: string; path: string },
  latest: Snapshot | undefined,
  { mode }: Settings,
): Promise<Decision> {
  if (delivery.refusal) return { action: 'reject', error: delivery.refusal };
  if (delivery.isForced) return { action: 'load' };
  const loads = receipt.entries.filter((entry) => isLive(entry, latest));
  const same = loads.findLast((entry) => entry.sha256 === sha256);
  if (same) return { action: 'duplicate', of: same };
  // A restored copy of the lake has the old files under new ETags, and they are no fresh uploads.
  const removed = receipt.entries.findLast(
    (entry) => entry.status === 'committed' && entry.sha256 === sha256,
  );
  if (removed && delivery.isSwept && delivery.object.modifiedMs < Date.parse(removed.at))
    return { action: 'pass' };
  if (receipt.gap !== undefined) {
    const message = `The log entry of version ${receipt.gap} is gone, and it may have loaded this file. Look for its rows by _source_file; if there are none, load it with silt ingest --force.`;
    return { action: 'reject', error: new SiltError('bad_file', message) };
  }
  const earlier = loads.findLast(({ rows }) => rows !== 0);
  if (
    earlier &&
    delivery.object.size > earlier.size &&
    (await sha256OfFile(path, earlier.size)) === earlier.sha256
  ) {
    const message = `The file has grown since it was loaded in version ${earlier.version}, and loading it again would double those rows. Send the new rows under a new name.`;
    return { action: 'reject', error: new SiltError('changed_file', message) };
  }
  if (!earlier || mode === 'append') return { action: 'load' };
  const message =
    `Other bytes under this name were loaded in version ${earlier.version}. This could be a correction, a new batch or a snapshot. ` +
    `If it is a new batch, give it a new name, or let every such file add its rows with ${setting('mode', 'append')}.`;
  return { action: 'reject', error: new SiltError('changed_file', message) };
}
