// Hands a moved file's loads from its old path's receipt to its new one's. That takes no commit, since the rows
// stay as they are. The old receipt is changed first, and so decides between two paths that both ask.
import { attempts } from '../../base/runtime.ts';
import { type ReceiptEntry, orderOf, type ReadReceipt, withHandled } from '../../receipts/receipt.ts';
import { fileReceipts } from '../../receipts/receipts.ts';
import type { Table } from '../../table/table.ts';
import { commitTimeout } from '../../table/commit/transact.ts';
import { fingerprintOf } from './fingerprint.ts';
import type { Original } from './originals.ts';

/** The file under its new path. */
export interface Destination {
  file: string;
  sha256: string;
  size: number;
  isCompressed: boolean;
  /** Set where the loads hold all of it, so that it needs nothing more. */
  done?: { upload: string | undefined; uploadedUs: number };
}

/** Whether two entries, of any receipts, stand for the same rows. */
export function isSameLoad(a: ReceiptEntry, b: ReceiptEntry): boolean {
  return (
    a.version === b.version &&
    a.tableId === b.tableId &&
    (a.loadedAs?.file ?? a.file) === (b.loadedAs?.file ?? b.file)
  );
}

/** Changes a receipt as it is by the newest version. `change` answers undefined to leave it. */
export async function amendReceipt(
  table: Table,
  file: string,
  change: (receipt: ReadReceipt) => ReadReceipt | undefined,
): Promise<ReadReceipt | undefined> {
  const { log, runtime, limits } = table;
  for await (const _ of attempts(runtime, runtime.now() + limits.commitTimeMs)) {
    const receipts = fileReceipts(table, (await log.latest())?.version);
    const next = change(await receipts.read(file));
    const saved = next && (await receipts.save(next));
    if (!next || saved) return saved;
  }
  throw commitTimeout(table);
}

/** Frees the old path, and returns it with the loads as they now are. Undefined where another path has taken them. */
export async function releaseLoads(
  table: Table,
  original: Original,
  to: string,
): Promise<Original | undefined> {
  const isMoving = (entry: ReceiptEntry): boolean =>
    original.loads.some(
      (load) => isSameLoad(load, entry) && (entry.movedTo === load.movedTo || entry.movedTo === to),
    );
  const receipt = await amendReceipt(table, original.file, (current) => {
    const moving = current.entries.filter(isMoving);
    if (moving.length < original.loads.length) return undefined;
    const isLeft = (upload: string): boolean => moving.some((entry) => entry.upload === upload);
    return {
      ...current,
      // The file may be moved back, with the ETag that it had.
      handled: Object.fromEntries(
        Object.entries(current.handled ?? {}).filter(([, upload]) => !isLeft(upload)),
      ),
      entries: current.entries.map((entry) =>
        isMoving(entry) ? { ...entry, status: 'superseded', movedTo: to, copyOf: undefined } : entry,
      ),
    };
  });
  return receipt && { ...original, receipt, loads: receipt.entries.filter(isMoving) };
}

function carried(load: ReceiptEntry, to: Destination, isWhole: boolean): ReceiptEntry {
  const content = fingerprintOf(load);
  return {
    ...load,
    ...(isWhole ? { sha256: to.sha256, size: to.size } : content),
    unpacked: to.isCompressed ? content : undefined,
    file: to.file,
    loadedAs: load.loadedAs ?? { file: load.file ?? '', sha256: load.sha256 },
    status: 'committed',
    movedTo: undefined,
    upload: isWhole ? to.done?.upload : undefined,
    uploadedUs: orderOf(load),
    resent: undefined,
  };
}

/** Gives released loads to the new path. `isDone` may still find that the file has more to do there. */
export function takeOverLoads(
  table: Table,
  { loads, last, receipt: { purged = [] } }: Original,
  destination: Destination,
  isDone: (others: ReceiptEntry[]) => boolean = () => true,
): Promise<ReadReceipt | undefined> {
  return amendReceipt(table, destination.file, (receipt) => {
    const others = receipt.entries.filter((entry) => !loads.some((load) => isSameLoad(load, entry)));
    const to = isDone(others) ? destination : { ...destination, done: undefined };
    const isWhole = (load: ReceiptEntry): boolean => !!to.done && isSameLoad(load, last);
    // Rejections of a half-written start of this file, or of an earlier attempt at it, are over.
    const isMoot = ({ status, sha256, code }: ReceiptEntry): boolean =>
      status === 'pending' || (status === 'rejected' && (sha256 === to.sha256 || code !== 'changed_file'));
    const erased = purged.filter(
      ({ sha256 }) =>
        loads.some((load) => fingerprintOf(load).sha256 === sha256) &&
        !receipt.purged?.some((known) => known.sha256 === sha256),
    );
    const next: ReadReceipt = {
      ...receipt,
      purged: erased.length > 0 ? [...(receipt.purged ?? []), ...erased] : receipt.purged,
      entries: [
        ...others.flatMap((entry): ReceiptEntry[] => {
          if (!to.done || !isMoot(entry)) return [entry];
          return entry.status === 'pending' ? [] : [{ ...entry, status: 'superseded' }];
        }),
        // After an attempt that was cut short, what this receipt already says of a load is the newer word.
        ...loads.map(
          (load) =>
            receipt.entries.find((entry) => entry.status === 'committed' && isSameLoad(load, entry)) ??
            carried(load, to, isWhole(load)),
        ),
      ],
    };
    return to.done ? withHandled(next, to.file, { ...to.done, sha256: to.sha256 }) : next;
  });
}
