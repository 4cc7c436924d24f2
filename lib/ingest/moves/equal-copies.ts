// A copy that has loaded is watched for some minutes. If its original goes, it was a move, and its rows are taken back.
import { hasCode } from '../../base/errors.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import {
  contentSize,
  isLive,
  orderOf,
  type ReadReceipt,
  type ReceiptEntry,
  statusOf,
} from '../../receipts/receipt.ts';
import { fileReceipts } from '../../receipts/receipts.ts';
import type { Table } from '../../table/table.ts';
import type { Delivery } from '../landing/delivery.ts';
import { fingerprintOf } from './fingerprint.ts';
import { amendReceipt, releaseLoads, takeOverLoads } from './move-loads.ts';
import { departureOf, type Doubling, kinshipOf, type Original, type Surroundings } from './originals.ts';
import { type FileReceipt, receiptsOf } from '../load/receipt-view.ts';

export const WATCH_MS = 5 * 60_000;
const MIN_PAUSE_MS = 1000;
export const MAX_PAUSE_MS = 30_000;

export interface Review extends Surroundings {
  table: Table;
  /** Takes out the rows that a path's load of this version brought. */
  unload(file: string, version: number, doubling: Doubling): Promise<unknown>;
  freed(receipt: ReadReceipt): void;
}

export interface Reviewed {
  receipts: FileReceipt[];
  /** Set while the watch goes on: how long to leave it before the next look. */
  pauseMs?: number;
}

export function isWatched({ status, copyOf }: ReceiptEntry): boolean {
  return status === 'committed' && copyOf !== undefined;
}

function originalIn(receipt: ReadReceipt, copy: ReceiptEntry, latest: Snapshot): Original | undefined {
  // A look that was cut short may have freed it already.
  const held = receipt.entries.filter(
    ({ status, movedTo }) => status === 'committed' || movedTo === copy.file,
  );
  // A RESTORE or DROP after the copy came would have removed the copy too. An unload would not.
  const wasRemoved = ({ ends = [], ...entry }: ReceiptEntry): boolean => {
    const before = ends.filter(({ version }) => version < (copy.version ?? 0));
    return (
      statusOf({ ...entry, status: 'committed', ends: before }, latest) === 'removed' &&
      !before.some(({ status }) => status === 'superseded')
    );
  };
  const last = held.findLast(
    (entry) =>
      fingerprintOf(entry).sha256 === fingerprintOf(copy).sha256 &&
      (isLive({ ...entry, status: 'committed' }, latest) || wasRemoved(entry)),
  );
  if (!last) return undefined;
  // A RESTORE may bring back the loads that it has grown from.
  const loads = [last];
  for (const entry of held.toReversed())
    if (loads[0]?.replaces?.includes(entry.version ?? -1) && contentSize(entry) < contentSize(last))
      loads.unshift(entry);
  return { file: last.file ?? receipt.file, receipt, loads, last };
}

export async function reviewCopy(review: Review, delivery: Delivery): Promise<Reviewed> {
  const { table, landing } = review;
  const { log, runtime } = table;
  const latest = await log.latest();
  const receipts = fileReceipts(table, latest?.version);
  const receipt = await receipts.read(delivery.file);
  const copy = receipt.entries.findLast(isWatched);
  if (!copy?.copyOf || !latest) return { receipts: [] };
  const { files, untilMs } = copy.copyOf;
  const { file = delivery.file, sha256, size, upload } = copy;
  const nowMs = runtime.now();
  /** Returns the end of a sentence that says how it went. */
  const takeBack = async ({ last }: Original): Promise<string> => {
    const isOriginalIn = isLive({ ...last, status: 'committed' }, latest);
    try {
      if (isLive(copy, latest)) await review.unload(file, copy.version ?? 0, { landing, isOriginalIn });
      return 'so the rows that it brought a second time were taken back';
    } catch (error) {
      if (!hasCode(error, 'unsupported')) throw error;
      return `but the rows that it brought a second time stay, since ${error.message}. RESTORE to version ${(copy.version ?? 0) - 1} undoes them`;
    }
  };
  const end = async (note?: string): Promise<Reviewed> => {
    const isCopy = (entry: ReceiptEntry): boolean => isWatched(entry) && entry.version === copy.version;
    const saved = await amendReceipt(table, file, (current) => ({
      ...current,
      entries: current.entries.map((entry) =>
        isCopy(entry) ? { ...entry, copyOf: undefined, notes: note ? [note] : entry.notes } : entry,
      ),
    }));
    const entry = note
      ? saved?.entries.find(({ version, loadedAs }) => version === copy.version && !loadedAs)
      : undefined;
    return { receipts: entry ? receiptsOf(table.name, entry, await log.latest()) : [] };
  };

  if (statusOf(copy, latest) === 'superseded') return end();
  for (const other of files) {
    const original = originalIn(await receipts.read(other), copy, latest);
    if (!original) continue;
    const gone = original.last.movedTo
      ? { afterMs: 0, beforeMs: 0 }
      : await departureOf(review, original, delivery);
    // Look for the copy after the original, so that a folder that is being emptied does not look like a move.
    const isItselfGone = !(await landing.head(file));
    // A bucket's events come in any order, so the file that loaded second may be the one that was moved.
    const isVersioned = delivery.object.versionId !== undefined;
    if (isVersioned && !gone && isItselfGone && orderOf(copy) <= orderOf(original.last)) {
      return end(`It was moved to ${original.file}, ${await takeBack(original)}.`);
    }
    if (!gone || (isItselfGone && (isVersioned || !kinshipOf(original, delivery)))) continue;
    const isSoon =
      (gone.beforeMs ?? nowMs) <= untilMs + MAX_PAUSE_MS ||
      (gone.beforeMs === undefined && kinshipOf(original, delivery) !== undefined);
    // The original is freed first, so that of two copies only one gives up its rows.
    const released = isSoon && (await releaseLoads(table, original, file));
    if (!released) continue;
    const outcome = await takeBack(original);
    const done = { upload, uploadedUs: orderOf(copy) };
    await takeOverLoads(table, released, { file, sha256, size, isCompressed: !!copy.unpacked, done });
    review.freed(released.receipt);
    return end(`It was moved here from ${original.file}, ${outcome}.`);
  }
  if (nowMs >= untilMs) return end();
  const ageMs = nowMs - (untilMs - WATCH_MS);
  return { receipts: [], pauseMs: Math.min(Math.max(ageMs / 2, MIN_PAUSE_MS), MAX_PAUSE_MS) };
}
