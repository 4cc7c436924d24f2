// A name's folder keeps the receipts and notes of dropped tables, and a grant on today's table does not open those.
import { firstVersion } from '../../protocol/properties/properties.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import { latestOf, type Table } from '../../table/table.ts';
import type { User } from './users.ts';

export type EntryFilter = (entry: ReceiptEntry) => boolean;

/** Picks the receipt entries that this user may see, or with no user the owner. */
export async function visibleEntries(user: User | undefined, table: Table): Promise<EntryFilter> {
  if (!user) return () => true;
  if (table.view) return () => false;
  const metadata = (await latestOf(table))?.metadata;
  if (!metadata) return ({ tableId, sentTo }) => (tableId ?? sentTo) === undefined;
  const first = firstVersion(metadata);
  const droppedMs =
    first === 0
      ? 0
      : ((await table.log.readCommit(first - 1))?.timestampMs ?? metadata.createdTime ?? Infinity);
  // A file that came while there was no table is for the next one.
  return ({ sentTo, tableId = sentTo, at }) =>
    tableId === undefined ? Date.parse(at) >= droppedMs : tableId === metadata.id;
}

/** Leaves out, for a user, the notes that were made before today's table was. */
export async function visibleNotes<Note extends { at: string }>(
  user: User | undefined,
  table: Table,
  notes: Note[],
): Promise<Note[]> {
  if (!user || notes.length === 0) return notes;
  if (table.view) return [];
  const createdMs = (await table.log.latest().catch(() => undefined))?.metadata.createdTime ?? 0;
  return notes.filter(({ at }) => Date.parse(at) >= createdMs);
}
