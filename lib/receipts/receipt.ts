import type { ErrorCode } from '../base/errors.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Load } from '../protocol/actions.ts';
import { isDropped } from '../protocol/properties.ts';
import type { StoredObject } from '../storage/object-store.ts';

export const RECEIPT_FORMAT = 1;

/** One content that came under the receipt's path. */
export interface Entry extends Partial<Load> {
  sha256: string;
  size: number;
  status: 'pending' | 'committed' | 'rejected' | 'superseded';
  at: string;
  version?: number;
  error?: string;
  code?: ErrorCode;
}

/** All that is known of one landing path or request key. It is stored as JSON. */
export interface Receipt {
  format: number;
  file: string;
  /** Oldest first. */
  entries: Entry[];
  /** Every load up to this table version is among the entries. */
  asOf: number;
  /** A delivery may be committing, so later versions may hold loads too. */
  isOpen: boolean;
  /** The ETag of the landing object that was last dealt with. A sweep passes over it. */
  upload?: string;
  /** Makes each write's bytes differ, for compare-and-swap. */
  nonce?: string;
}

export interface ReadReceipt extends Receipt {
  stored?: StoredObject;
  /** The first version after `asOf` whose log entry is gone, so that its loads cannot be known. */
  gap?: number;
}

/** Whether the entry's rows are in the table. DROP takes them out, and UNDROP brings them back. */
export function isLive(entry: Entry, latest: Snapshot | undefined): boolean {
  return (
    entry.status === 'committed' &&
    !!latest &&
    entry.tableId === latest.metadata.id &&
    !isDropped(latest.metadata)
  );
}

/**
 * Adds a content's newest state. A rejected file gives way to the next one under its name, which is
 * its correction, unless it was turned away unread for having changed: it still waits for a setting.
 */
export function withEntry(entries: readonly Entry[], entry: Entry): Entry[] {
  const earlier = entries.filter(
    ({ status, sha256 }) => status === 'committed' || (status !== 'pending' && sha256 !== entry.sha256),
  );
  const isCorrected = ({ status, code }: Entry): boolean =>
    entry.status !== 'pending' && status === 'rejected' && code !== 'changed_file';
  return [...earlier.map((old): Entry => (isCorrected(old) ? { ...old, status: 'superseded' } : old)), entry];
}

export function withLoad(
  receipt: ReadReceipt,
  load: Load,
  version: number,
  timestampMs: number,
): ReadReceipt {
  if (receipt.entries.some((entry) => entry.version === version && entry.tableId === load.tableId)) {
    return {
      ...receipt,
      entries: receipt.entries.filter(({ status, sha256 }) => status !== 'pending' || sha256 !== load.sha256),
    };
  }
  const entry: Entry = { ...load, status: 'committed', version, at: new Date(timestampMs).toISOString() };
  return { ...receipt, entries: withEntry(receipt.entries, entry), upload: load.upload ?? receipt.upload };
}
