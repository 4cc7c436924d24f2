// A rejected file that is moved or compressed gets a receipt under its new path. The rejection under its old path
// must then end: it would stay in `silt status` for ever, and a retry would load the rows under both paths.
import { posix } from 'node:path';
import { inParallel } from '../../base/concurrency.ts';
import { chunksOf } from '../../base/files.ts';
import { sha256OfFile } from '../../base/hash.ts';
import type { Session } from '../../engine/session.ts';
import { type ReceiptEntry, orderOf } from '../../receipts/receipt.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Table } from '../../table/table.ts';
import { type ContentFile, ignoreUnreadable, readFileAt } from '../load/content.ts';
import { type Fingerprint, plainContentOf } from './fingerprint.ts';
import { folderColumns, givesOtherValues, uncompressedName } from '../landing/landing-path.ts';
import { amendReceipt } from './move-loads.ts';
import { quarantineKey, releaseRejected } from '../quarantine/quarantine.ts';

/** Of the files that a rejected one may have become, only the newest few are read. */
const MAX_CANDIDATES = 4;

export interface Stores {
  landing: ObjectStore;
  quarantine: ObjectStore;
}

/** A rejection of one landing file. */
export function isLandedRejection({ status, upload, parts }: ReceiptEntry): boolean {
  return status === 'rejected' && upload !== undefined && !parts;
}

/** What a file's writer had written: its content, less the NUL bytes that a copier puts there first. */
async function writtenContent(part: ContentFile): Promise<Fingerprint> {
  const unpacked = await part.unpack();
  if (unpacked) return unpacked;
  let [offset, size] = [0, 0];
  for await (const chunk of chunksOf(part.path)) {
    const last = chunk.findLastIndex((byte) => byte !== 0);
    if (last >= 0) size = offset + last + 1;
    offset += chunk.length;
  }
  return { size, sha256: await sha256OfFile(part.path, size) };
}

/** The later files that have its bytes, its name or, in a folder, its inode. Newest first. */
function candidatesFor(
  rejected: ReceiptEntry,
  entries: readonly ReceiptEntry[],
  landing: ObjectStore,
): string[] {
  const nameOf = ({ file = '' }: ReceiptEntry): string => posix.basename(uncompressedName(file));
  const inodeOf = ({ upload = '' }: ReceiptEntry): string | undefined => upload.split('-')[0];
  const columns = folderColumns(rejected.file ?? '');
  const isAkin = (entry: ReceiptEntry): boolean =>
    entry.sha256 === rejected.sha256 ||
    nameOf(entry) === nameOf(rejected) ||
    (isEditedInPlace(landing) && inodeOf(entry) === inodeOf(rejected));
  const files = entries
    .filter((entry) => !entry.movedTo && entry.status !== 'pending' && isAkin(entry))
    // A moved file's loads keep the times that they had.
    .filter((entry) => entry.loadedAs !== undefined || orderOf(entry) >= orderOf(rejected))
    .toSorted((a, b) => orderOf(b) - orderOf(a))
    .flatMap(({ file }) => (file && file !== rejected.file && !givesOtherValues(file, columns) ? file : []));
  return [...new Set(files)].slice(0, MAX_CANDIDATES);
}

/** The landing file that has all that the rejected one had. */
async function newPathOf(
  session: Session,
  rejected: ReceiptEntry,
  entries: readonly ReceiptEntry[],
  { landing, quarantine }: Stores,
): Promise<string | undefined> {
  const { file = '', sha256 } = rejected;
  const candidates = candidatesFor(rejected, entries, landing);
  const kept = candidates.length > 0 && (await readFileAt(session, quarantine, quarantineKey(file, sha256)));
  if (!kept) return undefined;
  const written = await writtenContent(kept);
  for (const candidate of candidates) {
    const part = await readFileAt(session, landing, candidate);
    const content = part && (await plainContentOf(part, landing));
    if (content && (await content.continues([written])).length > 0) return candidate;
  }
  return undefined;
}

/** Of these rejections, whose files are gone, supersedes and returns those that one of `entries` has taken over. */
export async function endMovedRejections(
  table: Table,
  gone: readonly ReceiptEntry[],
  entries: readonly ReceiptEntry[],
  stores: Stores,
): Promise<Set<ReceiptEntry>> {
  const ended = new Set<ReceiptEntry>();
  const endIfMoved = async (rejected: ReceiptEntry): Promise<void> => {
    const { file = '', sha256 } = rejected;
    const to = await table.engine
      .withSession(undefined, (session) => newPathOf(session, rejected, entries, stores))
      .catch(ignoreUnreadable);
    if (to === undefined) return;
    const notes = [`It was moved to ${to}, whose receipt says what became of it.`];
    await amendReceipt(table, file, (receipt) => ({
      ...receipt,
      entries: receipt.entries.map((entry): ReceiptEntry =>
        entry.status === 'rejected' && entry.sha256 === sha256
          ? { ...entry, status: 'superseded', notes }
          : entry,
      ),
    }));
    await releaseRejected(stores.quarantine, file, sha256);
    ended.add(rejected);
  };
  await inParallel(gone, endIfMoved);
  return ended;
}
