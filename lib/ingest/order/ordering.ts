// Under a key or in snapshot mode, one path's upload can displace another's rows.
import { inParallel } from '../../base/concurrency.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action } from '../../protocol/actions.ts';
import { type ReceiptEntry, orderOf, type ReadReceipt, statusOf } from '../../receipts/receipt.ts';
import type { Table } from '../../table/table.ts';
import { type OpenReceipt, idOf } from '../load/open-receipt.ts';
import type { Outcomes } from '../load/outcomes.ts';
import { announce, compareUploads, type Placed } from './upload-order.ts';

export interface Ordered {
  /** Oldest first. */
  loads: OpenReceipt[];
  /** The table's loads that were uploaded after the oldest of those. */
  later: (ReceiptEntry & Placed)[];
}

/** Makes two such commits conflict, even where neither touches the other's files. */
export function orderAction(base: Snapshot | undefined): Action {
  return { txn: { appId: 'silt.ingest', version: (base?.version ?? -1) + 1 } };
}

/** Whether an upload between a load and the resending of its bytes has displaced its rows, or may yet. */
function isContested(opened: OpenReceipt, loadedUs: number, others: ReadReceipt[], base: Snapshot): boolean {
  return others.some(
    ({ loading = {}, entries }) =>
      entries.some(({ version = 0 }) => version > base.version) ||
      Object.entries(loading).some(
        ([id, us]) => id !== idOf(opened) && loadedUs <= us && us <= opened.uploadedUs,
      ),
  );
}

/** Answers the files whose bytes are still in, and finds what came after the others. */
export async function inOrder(
  table: Table,
  base: Snapshot,
  outcomes: Outcomes,
  batch: OpenReceipt[],
): Promise<Ordered> {
  // A setting may have changed since a rejection, and uploads were not announced before that.
  const since = batch.map((opened) =>
    opened.delivery.origin === 'retry' ? 0 : ((opened.resends ?? opened).uploadedUs ?? 0),
  );
  const others = await announce(table, outcomes.receipts, batch, Math.min(...since));
  const receipts = [...others, ...batch.map(({ receipt }) => receipt)];
  await inParallel(batch, async (opened) => {
    const { resends } = opened;
    if (!resends) return;
    if (isContested(opened, resends.uploadedUs ?? 0, receipts, base)) opened.delivery.isContested = true;
    else await outcomes.answerDuplicate(opened, resends);
  });
  const loads = batch.filter(({ resends }) => !resends).toSorted(compareUploads);
  const [oldest] = loads;
  const later = receipts
    .flatMap(({ file, entries }) => entries.map((entry) => ({ file, ...entry, uploadedUs: orderOf(entry) })))
    .filter((entry) => (entry.status === 'committed' || entry.movedTo) && entry.tableId === base.metadata.id)
    .filter((entry) => oldest && compareUploads(entry, oldest) > 0)
    .filter((entry) => oldest?.delivery.origin !== 'retry' || statusOf(entry, base) !== 'removed');
  return { loads, later: later.toSorted(compareUploads) };
}
