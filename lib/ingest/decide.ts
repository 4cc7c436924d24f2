import { SiltError } from '../base/errors.ts';
import { setting } from '../formats/source.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { type Entry, isLive, type ReadReceipt } from '../receipts/receipt.ts';
import type { Delivery } from './delivery.ts';
import type { Settings } from './settings.ts';

export type Decision =
  | { action: 'load' }
  | { action: 'duplicate'; of: Entry }
  | { action: 'reject'; error: SiltError };

/** Whether this very upload has been dealt with, so that a repeated event or a sweep has nothing to do. */
export function isHandled(receipt: ReadReceipt, { origin, object, isForced }: Delivery): boolean {
  return origin === 'landing' && !isForced && receipt.upload === object.etag;
}

/** What to do with a file, given what its path has already brought into the table. */
export function decide(
  receipt: ReadReceipt,
  delivery: Delivery,
  sha256: string,
  latest: Snapshot | undefined,
  { mode }: Settings,
): Decision {
  if (delivery.refusal) return { action: 'reject', error: delivery.refusal };
  if (delivery.isForced) return { action: 'load' };
  const loads = receipt.entries.filter((entry) => isLive(entry, latest));
  const same = loads.findLast((entry) => entry.sha256 === sha256);
  if (same) return { action: 'duplicate', of: same };
  if (receipt.gap !== undefined) {
    const message = `The log entry of version ${receipt.gap} is gone, and it may have loaded this file. Look for its rows by _source_file; if there are none, load it with silt ingest --force.`;
    return { action: 'reject', error: new SiltError('bad_file', message) };
  }
  const earlier = loads.findLast(({ rows }) => rows !== 0);
  if (!earlier || mode === 'append') return { action: 'load' };
  const message =
    `Other bytes under this name were loaded in version ${earlier.version}. This could be a correction, a new batch or a snapshot. ` +
    `If it is a new batch, give it a new name, or let every such file add its rows with ${setting('mode', 'append')}.`;
  return { action: 'reject', error: new SiltError('changed_file', message) };
}
