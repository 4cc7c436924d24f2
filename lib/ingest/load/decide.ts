// What to do with an upload, given what its path has already brought into the table.
import { SiltError } from '../../base/errors.ts';
import { worded } from '../../base/wording.ts';
import { badFile, setting } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { isDropped, isEnabled } from '../../protocol/properties/properties.ts';
import {
  contentSize,
  isLive,
  orderOf,
  type ReadReceipt,
  type ReceiptEntry,
  statusOf,
} from '../../receipts/receipt.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import { type Content, unpackedStarts } from './content.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';
import { cameUntraced, hasLineage, lacksTrace, needsLineage } from '../place/lineage.ts';
import { purgedRefusal } from '../unload/purged-files.ts';
import { isOrderedAcrossPaths, type IngestSettings } from '../settings.ts';

/** A receipt that was stored this much later than it says has been copied, and its lake with it. */
const COPIED_AFTER_MS = 60_000;
const LONGEST_COPY_MS = 3_600_000;

export type Decision =
  /** `isGrown`: it replaces only loads whose bytes it starts with. With `continues`, their rows stay. */
  | { action: 'load'; replaces: ReceiptEntry[]; isGrown?: boolean; continues?: ReceiptEntry }
  | { action: 'pass' }
  | { action: 'duplicate'; of: ReceiptEntry }
  /** A duplicate that is the newest upload of those bytes. */
  | { action: 'resend'; of: ReceiptEntry }
  | { action: 'supersede'; by: ReceiptEntry }
  | { action: 'reject'; error: SiltError };

export interface UploadFacts {
  delivery: Delivery;
  content: Content;
  receipt: ReadReceipt;
  uploadedUs: number;
  exportOf?: ReceiptEntry['exportOf'];
  latest: Snapshot | undefined;
  settings: IngestSettings;
  /** The older entries whose bytes the content starts with, and goes on from. */
  starts: ReceiptEntry[];
  /** Whether a longer upload starts with the content, as far as its bytes can still be had. */
  isStartOf(entry: ReceiptEntry): Promise<boolean>;
  /** Whether no other file has overwritten a row of this load. */
  isWhole(entry: ReceiptEntry): Promise<boolean>;
}

/** Whether this very upload has been dealt with, so that a repeated event or a sweep has nothing to do. */
export function isHandled(receipt: ReadReceipt, delivery: Delivery): boolean {
  const upload = uploadOf(delivery);
  if (upload === undefined || receipt.handled?.[delivery.file] === upload) return upload !== undefined;
  // An ETag comes back with its bytes, and only a version stands for one upload.
  return (
    delivery.object.versionId !== undefined &&
    receipt.entries.some((entry) => entry.upload === upload && entry.status !== 'pending')
  );
}

export async function startsOf(
  { parts: [part], belongs, size, sha256 }: Content,
  entries: readonly ReceiptEntry[],
  uploadedUs: number,
): Promise<ReceiptEntry[]> {
  if (belongs || !part) return [];
  const older = entries.filter((entry) => entry.sha256 !== sha256 && orderOf(entry) < uploadedUs);
  const hashes = await part.hashStarts(older.flatMap((entry) => (entry.size < size ? entry.size : [])));
  // A file that is compressed again shares no bytes with what it was, even if its content is the same.
  const contents = await unpackedStarts(
    part,
    older.flatMap(({ unpacked }) => unpacked?.size ?? []),
  );
  return older.filter(
    ({ unpacked, ...entry }) =>
      hashes.get(entry.size) === entry.sha256 ||
      (unpacked && contents.get(unpacked.size) === unpacked.sha256),
  );
}

/** A copy of the lake has the old files under new ETags, and they are no fresh uploads. */
export function isOldFile(
  { isSwept, object, file }: Delivery,
  { stored, savedMs, handledSha256 }: ReadReceipt,
  entry: ReceiptEntry,
): boolean {
  const copiedMs = stored && savedMs && stored.modifiedMs - savedMs > COPIED_AFTER_MS && stored.modifiedMs;
  if (!isSwept || handledSha256?.[file] === null) return false;
  if (copiedMs) return object.modifiedMs < copiedMs + LONGEST_COPY_MS;
  return object.versionId === undefined && object.modifiedMs < Date.parse(entry.at);
}

/** Whether this table took the load, though it may since have been replaced or unloaded. DROP and RESTORE forget it. */
function hasHad(entry: ReceiptEntry, latest: Snapshot | undefined): boolean {
  return entry.status === 'committed' && statusOf({ ...entry, ends: [] }, latest) !== 'removed';
}

function isOutdated({ delivery, content, receipt, uploadedUs, latest }: UploadFacts): boolean {
  const same = receipt.entries.filter(
    ({ sha256, status }) => sha256 === content.sha256 && status !== 'pending',
  );
  const newestUs = Math.max(...receipt.entries.map(orderOf));
  return same.some(
    (entry) =>
      (delivery.isBackfilled === true && hasHad(entry, latest)) ||
      (statusOf(entry, latest) === 'removed' && uploadedUs <= orderOf(entry)) ||
      (entry.status !== 'rejected' && orderOf(entry) === newestUs && isOldFile(delivery, receipt, entry)),
  );
}

/** Shortest first. */
function bySize(entries: readonly ReceiptEntry[]): ReceiptEntry[] {
  return entries.toSorted((a, b) => contentSize(a) - contentSize(b));
}

/**
 * Of the loads that a file starts with, those that were unloaded or undone and must stay out. An upload asks
 * for the whole file again, but a line that is appended in a folder does not.
 */
function staysOut(
  starts: readonly ReceiptEntry[],
  { origin, store, file }: Delivery,
  { handledSha256 }: ReadReceipt,
  latest: Snapshot | undefined,
): ReceiptEntry[] {
  const isUpload = origin !== 'landing' || !isEditedInPlace(store) || handledSha256?.[file] === null;
  if (isUpload || !latest || isDropped(latest.metadata)) return [];
  return starts.filter(
    (entry) => entry.tableId === latest.metadata.id && statusOf(entry, latest) === 'removed',
  );
}

function changed(earlier: ReceiptEntry): Decision {
  const message = worded`Other bytes under this name were loaded in version ${String(earlier.version)}. If this is a correction, let it replace their rows with ${setting('mode', 'replace')}. If it is a new batch, give it a new name, or set that to 'append'; if the newest file is the whole table, to 'snapshot'. If it holds changed rows, name their key in silt.ingest.key. Then run silt retry.`;
  return { action: 'reject', error: new SiltError('changed_file', message) };
}

/** Turns away a load that would have to take rows out of a table that cannot give them up. */
function load(
  { delivery, latest, settings, content }: UploadFacts,
  replaces: ReceiptEntry[],
  isGrown = false,
): Decision {
  const removes = content.belongs ? replaces.length > 0 : replaces.some(({ rows }) => rows !== 0);
  const overwrites = settings.mode === 'snapshot' || settings.key.length > 0;
  const what = isGrown ? 'The file has grown, and so replaces its earlier rows' : 'The file replaces rows';
  if ((removes || overwrites) && latest && isEnabled(latest.metadata.configuration, 'delta.appendOnly')) {
    const message = `${what}, but the table only takes appends. Set 'delta.appendOnly' to 'false', or send only new rows under a new name.`;
    return { action: 'reject', error: new SiltError('append_only', message) };
  }
  // An upsert of a grown file overwrites its earlier rows anyway, and a mirror passes over changes that it has.
  const isCovered =
    settings.mirror !== undefined ||
    settings.mode === 'snapshot' ||
    (overwrites && settings.mode !== 'replace' && !content.belongs);
  if (removes && !isCovered && latest && !hasLineage(latest.schema))
    return { action: 'reject', error: needsLineage(what, 'changed_file') };
  if (!isCovered && !delivery.isForced && replaces.some((entry) => lacksTrace(entry, latest))) {
    const remedy = ', and then load the file with silt ingest --force';
    return { action: 'reject', error: cameUntraced(what, remedy, 'changed_file') };
  }
  return { action: 'load', replaces, isGrown };
}

/** Whether loading the bytes again would leave the rows as they are. */
async function isStillIn(same: ReceiptEntry, loads: ReceiptEntry[], upload: UploadFacts): Promise<boolean> {
  const { delivery, receipt, content, settings } = upload;
  const { mode, key, sequenceBy } = settings;
  if (mode !== 'replace' && !content.belongs && !isOrderedAcrossPaths(settings)) return true;
  // Another upload may be about to commit, and only a commit can make that conflict.
  if (delivery.isContested || Object.keys(receipt.loading ?? {}).length > 0) return false;
  if (loads.some((entry) => orderOf(entry) > orderOf(same))) return false;
  return key.length === 0 || sequenceBy.length > 0 || mode === 'snapshot' || upload.isWhole(same);
}

export async function decide(upload: UploadFacts): Promise<Decision> {
  const { delivery, content, receipt, uploadedUs, exportOf, latest, settings } = upload;
  const { mode, key } = settings;
  if (delivery.refusal) return { action: 'reject', error: delivery.refusal };
  if (content.parts.length === 0)
    return { action: 'reject', error: badFile('Its folder holds no file to load. Write the marker last.') };
  // The exports of all DynamoDB tables share a receipt, but each replaces only those of its own table.
  const committed = receipt.entries.filter(
    (entry) => entry.status === 'committed' && (!entry.exportOf || entry.exportOf.table === exportOf?.table),
  );
  const loads = committed.filter((entry) => isLive(entry, latest));
  const replacesAll = mode === 'replace' || mode === 'snapshot' || content.belongs !== undefined;
  const grown = loads.filter((entry) => upload.starts.includes(entry));
  // Rows that cannot be found were the user's to delete, and must not stop the file's next growth.
  const untraced =
    latest && hasLineage(latest.schema)
      ? loads.filter(
          (entry) => (grown.includes(entry) || entry.sha256 === content.sha256) && lacksTrace(entry, latest),
        )
      : [];
  if (delivery.isForced) return load(upload, replacesAll ? loads : untraced);

  const same = loads.findLast(({ sha256 }) => sha256 === content.sha256);
  if (same && uploadedUs <= (same.uploadedUs ?? 0)) return { action: 'duplicate', of: same };
  if (isOutdated(upload)) return same ? { action: 'duplicate', of: same } : { action: 'pass' };
  const purged = await purgedRefusal(receipt, content);
  if (purged) return same ? { action: 'duplicate', of: same } : { action: 'reject', error: purged };
  if (same && uploadedUs < orderOf(same)) return { action: 'duplicate', of: same };
  if (
    same &&
    grown.every((entry) => orderOf(entry) < orderOf(same)) &&
    (await isStillIn(same, loads, upload))
  )
    return { action: 'resend', of: same };
  if (receipt.gap !== undefined) {
    const message = `The log entry of version ${receipt.gap} is gone, and it may have loaded this file. Look for its rows by _source_file; if there are none, load it with silt ingest --force.`;
    return { action: 'reject', error: badFile(message) };
  }

  // Someone who asks for a retry has had the last word on a load that was taken out.
  const counts = (entry: ReceiptEntry): boolean =>
    delivery.origin !== 'retry' || statusOf(entry, latest) !== 'removed';
  const isLater = (entry: ReceiptEntry): boolean =>
    exportOf && entry.exportOf && entry.exportOf.order !== exportOf.order
      ? entry.exportOf.order > exportOf.order && isLive(entry, latest)
      : orderOf(entry) > uploadedUs;
  for (const later of committed.filter((entry) => isLater(entry) && counts(entry)))
    if (replacesAll || (await upload.isStartOf(later))) return { action: 'supersede', by: later };
  const isGrown = grown.length > 0 && (!replacesAll || grown.length === loads.length);
  if (replacesAll) return load(upload, loads, isGrown);
  const earlier = bySize(same ? [...grown, same] : grown);
  const continues = bySize([...staysOut(upload.starts, delivery, receipt, latest), ...earlier]).at(-1);
  // Loads of a start of the longest load that came after it: the file was being written again, and its writer paused.
  const prefixes = earlier.filter(
    (entry) => entry.sha256 !== earlier.at(-1)?.sha256 && orderOf(entry) > orderOf(earlier.at(-1) ?? entry),
  );
  const goOn = (): Decision => {
    const decision = load(upload, prefixes, true);
    const replaces = [...prefixes, ...earlier.slice(-1)];
    return decision.action === 'load' ? { ...decision, replaces, continues } : decision;
  };
  // Under a key, a prefix has overwritten rows of the whole.
  if (key.length > 0)
    return continues && !same && prefixes.length === 0 ? goOn() : load(upload, earlier, isGrown);

  if (loads.some(({ isMerged }) => isMerged)) {
    const message = worded`RESTORE brought back rows from an upload of this name that is too old to compare it with. Let it replace all the rows of this name with ${setting('mode', 'replace')} and run silt retry, or add its rows with silt ingest --force.`;
    return { action: 'reject', error: new SiltError('changed_file', message) };
  }
  // Bytes that have since grown are still in, as the start of a longer load.
  const before = committed.findLast(({ sha256 }) => sha256 === content.sha256);
  const outgrown = before?.ends?.at(-1);
  const longer =
    outgrown &&
    loads.find(
      ({ version = 0, size, unpacked }) =>
        version >= outgrown.version && (unpacked?.size ?? size) > (before?.unpacked ?? content).size,
    );
  if (mode === 'append' && outgrown?.status === 'superseded' && longer)
    return { action: 'supersede', by: longer };
  if (continues && (isGrown || loads.length === 0 || mode === 'append')) return goOn();
  const other = loads.findLast((entry) => entry.rows !== 0 && entry !== same && !grown.includes(entry));
  if (other && mode !== 'append' && !isGrown) return changed(other);
  return load(upload, earlier, isGrown);
}
