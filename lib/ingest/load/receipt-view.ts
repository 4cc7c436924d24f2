// Turns stored receipt entries into the receipts that users are shown.
import type { Listing } from '../../formats/output/result.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { arrayOf } from '../../protocol/schema/schema.ts';
import { type ReceiptEntry, orderOf, statusOf } from '../../receipts/receipt.ts';
import { awsExportOf } from '../../formats/aws/paths.ts';
import { folderOf, partFoldersOf } from '../landing/landing-path.ts';

export const RECEIPT_STATUSES = ['pending', 'committed', 'rejected', 'superseded', 'removed'] as const;

/** What became of one file. `duplicate` is an answer only; the stored receipt stays as it was. */
export interface FileReceipt {
  file: string;
  table: string;
  status: (typeof RECEIPT_STATUSES)[number] | 'duplicate';
  version: number | null;
  rows: number | null;
  /** The rows that were quarantined instead. */
  badRows: number | null;
  at: string;
  sha256: string | null;
  notes: string[];
  error: string | null;
  /** The stable name of the error. */
  code: string | null;
  /** The statements that the error of a rejected file offers. Any one of them may mend it. */
  remedies?: string[];
  /** The marker or manifest with which it came, and with which it is unloaded. */
  cameWith?: string;
}

function moveNotes({ movedTo, loadedAs }: ReceiptEntry): string[] {
  if (movedTo) return [`It was moved to ${movedTo}, whose receipt has its rows.`];
  return loadedAs ? [`It was moved here. It was loaded as ${loadedAs.file}, which its rows name.`] : [];
}

/** One receipt, or for a marker one for each file of its folder. */
export function receiptsOf(table: string, entry: ReceiptEntry, latest: Snapshot | undefined): FileReceipt[] {
  const { version = null, at, error = null, code = null } = entry;
  const parts = entry.parts?.length ? entry.parts : [entry];
  const status = statusOf(entry, latest);
  return parts.map(({ file = '', rows = null, badRows, sha256, notes = entry.notes ?? [] }) => ({
    file,
    table,
    status,
    version,
    rows,
    badRows: badRows ?? (rows === null ? null : 0),
    at,
    sha256: sha256 || null,
    notes: [...notes, ...moveNotes(entry)],
    error,
    code,
    ...(status === 'rejected' && { remedies: entry.remedies ?? [] }),
    ...(entry.parts && { cameWith: entry.file }),
  }));
}

/** The answer to a file whose rows are in already, by an earlier load. */
export function asDuplicate(receipt: FileReceipt): FileReceipt {
  return receipt.status === 'committed' ? { ...receipt, status: 'duplicate' } : receipt;
}

/** Leaves out the files that waited for a marker which has since come. Its receipt speaks for them. */
export function withoutAwaited(entries: readonly ReceiptEntry[]): ReceiptEntry[] {
  const parts = new Set(
    entries
      .flatMap((entry) => entry.parts ?? [])
      .flatMap(({ file, upload, firstUpload = upload }) => [`${file}\n${upload}`, `${file}\n${firstUpload}`]),
  );
  const markedUs = new Map<string, number>();
  for (const entry of entries.filter((candidate) => candidate.parts)) {
    const { file = '', at } = entry;
    // A copy of an export may bring files after their manifest, which then waits for them.
    const untilUs =
      awsExportOf(file)?.manifest === file ? Math.max(orderOf(entry), Date.parse(at) * 1000) : orderOf(entry);
    for (const folder of partFoldersOf(file))
      markedUs.set(folder, Math.max(markedUs.get(folder) ?? 0, untilUs));
  }
  const isMarked = (file: string, uploadedUs: number): boolean =>
    file.includes('/') &&
    ((markedUs.get(folderOf(file)) ?? 0) > uploadedUs || isMarked(folderOf(file).slice(0, -1), uploadedUs));
  return entries.filter(
    ({ awaitsMarker, file = '', upload, uploadedUs = 0 }) =>
      !awaitsMarker || !(parts.has(`${file}\n${upload}`) || isMarked(file, uploadedUs)),
  );
}

export function receiptListing(rows: readonly FileReceipt[]): Listing<FileReceipt> {
  return {
    columns: {
      file: 'string',
      table: 'string',
      status: 'string',
      version: 'long',
      rows: 'long',
      badRows: 'long',
      at: 'timestamp',
      sha256: 'string',
      notes: arrayOf('string'),
      error: 'string',
      code: 'string',
      remedies: arrayOf('string'),
      cameWith: 'string',
    },
    rows,
  };
}
