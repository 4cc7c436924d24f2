import type { Listing } from '../formats/result.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { arrayOf } from '../protocol/schema.ts';
import { type Entry, isLive } from '../receipts/receipt.ts';

export const RECEIPT_STATUSES = ['pending', 'committed', 'rejected', 'superseded', 'removed'] as const;

/** What became of one file. `duplicate` is an answer only; the stored receipt stays as it was. */
export interface FileReceipt {
  file: string;
  table: string;
  status: (typeof RECEIPT_STATUSES)[number] | 'duplicate';
  version: number | null;
  rows: number | null;
  at: string;
  sha256: string | null;
  notes: string[];
  error: string | null;
  /** The stable name of the error. */
  code: string | null;
}

export function receiptOf(
  table: string,
  file: string,
  entry: Entry,
  latest: Snapshot | undefined,
): FileReceipt {
  const isRemoved =
    entry.status === 'committed' &&
    latest &&
    latest.version >= (entry.version ?? 0) &&
    !isLive(entry, latest);
  return {
    file,
    table,
    status: isRemoved ? 'removed' : entry.status,
    version: entry.version ?? null,
    rows: entry.rows ?? null,
    at: entry.at,
    sha256: entry.sha256 || null,
    notes: entry.notes ?? [],
    error: entry.error ?? null,
    code: entry.code ?? null,
  };
}

export function receiptListing(rows: readonly FileReceipt[]): Listing<FileReceipt> {
  return {
    columns: {
      file: 'string',
      table: 'string',
      status: 'string',
      version: 'long',
      rows: 'long',
      at: 'timestamp',
      sha256: 'string',
      notes: arrayOf('string'),
      error: 'string',
      code: 'string',
    },
    rows,
  };
}
