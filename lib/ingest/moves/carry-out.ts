// Passes the loads of moved files to the receipts of their new paths. No commit is needed.
import { inParallel } from '../../base/concurrency.ts';
import { isLive, type ReceiptEntry } from '../../receipts/receipt.ts';
import { uploadOf } from '../landing/delivery.ts';
import { asDuplicate, receiptsOf } from '../load/receipt-view.ts';
import { type Candidate, hasContentOf } from './find-originals.ts';
import { isSameLoad, releaseLoads, takeOverLoads } from './move-loads.ts';
import type { Original } from './originals.ts';
import type { Screening } from './screening.ts';

interface Move {
  candidate: Candidate;
  original: Original;
}

/** Every old path is freed first, since a rotation moves one file to where another was. */
export async function carryOut(
  { table, base, settings, followUps }: Screening,
  moves: Move[],
): Promise<void> {
  const released = await inParallel(moves, ({ candidate, original }) =>
    releaseLoads(table, original, candidate.opened.file),
  );
  await inParallel(moves.entries(), async ([index, { candidate }]) => {
    const original = released[index];
    if (!original) return;
    const { delivery, file, content, uploadedUs } = candidate.opened;
    const isEqual = hasContentOf(candidate, original);
    const destination = {
      file,
      sha256: content.sha256,
      size: content.size,
      isCompressed: content.sha256 !== candidate.content.sha256,
      done: isEqual ? { upload: uploadOf(delivery), uploadedUs } : undefined,
    };
    // Moved over another file, it takes that one's place as any new upload would.
    const isDone = (others: ReceiptEntry[]): boolean => {
      delivery.isContested = settings.mode === 'replace' && others.some((entry) => isLive(entry, base));
      return !delivery.isContested;
    };
    const receipt = await takeOverLoads(table, original, destination, isDone);
    followUps.freed(original.receipt);
    const entry = receipt?.entries.findLast((load) => isSameLoad(load, original.last));
    if (!entry || !isEqual || delivery.isContested) return;
    delivery.answer = receiptsOf(table.name, entry, base).map(asDuplicate);
  });
}
