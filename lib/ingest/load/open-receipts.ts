// Chooses the deliveries that are part of one attempt at a commit, and opens their receipts.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { type ReceiptEntry, withEntry } from '../../receipts/receipt.ts';
import { type OpenReceipt, idOf, type PendingDelivery } from './open-receipt.ts';
import { isStartOf, loadPartsOf } from './content.ts';
import { decide, startsOf } from './decide.ts';
import { uploadOf } from '../landing/delivery.ts';
import { MoveScreen } from '../moves/moves.ts';
import type { Screening } from '../moves/screening.ts';
import { isOrderedAcrossPaths } from '../settings.ts';
import { isWhole } from '../place/upsert.ts';

import { type Outcomes, type Receiving, withoutPending } from './outcomes.ts';
import { DeliveryReader } from './read-delivery.ts';

/** Reads the receipts, decides, and opens them. Any delivery that is not returned has its answer, or is tried again. */
export async function openReceipts(
  at: Receiving,
  outcomes: Outcomes,
  deliveries: readonly PendingDelivery[],
): Promise<OpenReceipt[]> {
  const reader = new DeliveryReader(at, outcomes);
  const read = await inParallel(deliveries, async (delivery) => (await reader.read(delivery)) ?? []);
  const screening: Screening = {
    ...at,
    reject: (opened, error) => outcomes.reject(opened, error),
    pass: (opened, entry, answer) =>
      outcomes.finish(
        opened,
        entry ? withEntry(opened.receipt.entries, entry) : opened.receipt.entries,
        answer,
      ),
  };
  const screened = await new MoveScreen(screening).run(read.flat());
  const batch = (
    await inParallel(screened, async (opened) => (await open(at, outcomes, opened)) ?? [])
  ).flat();
  const gone = new Set(await at.rerouted(batch.map(({ delivery }) => delivery)));
  await inParallel(
    batch.filter(({ delivery }) => gone.has(delivery)),
    async (opened) => {
      await outcomes.withdraw(opened);
      opened.delivery.answer = [];
    },
  );
  return batch.filter(({ delivery }) => !gone.has(delivery));
}

async function open(
  at: Receiving,
  outcomes: Outcomes,
  opened: OpenReceipt,
): Promise<OpenReceipt | undefined> {
  const { settings } = at;
  const { delivery, content, uploadedUs } = opened;
  const starts = await startsOf(content, opened.receipt.entries, uploadedUs);
  // A rejected start of this file was only its writer pausing. Now that more has come, that rejection is over.
  const entries = opened.receipt.entries.map((entry): ReceiptEntry =>
    entry.status === 'rejected' && starts.includes(entry) ? { ...entry, status: 'superseded' } : entry,
  );
  opened.receipt = { ...opened.receipt, entries };
  const decision = await decide({
    ...opened,
    delivery: { ...delivery, refusal: delivery.refusal ?? opened.refusal },
    latest: at.base,
    settings,
    starts,
    isStartOf: (entry) => isStartOf(at.session, delivery, content, entry),
    isWhole: (entry) => isWhole(at.session, present(at.base), entry),
  });
  if (decision.action === 'pass') await outcomes.finish(opened, opened.receipt.entries, []);
  if (decision.action === 'reject') await outcomes.reject(opened, decision.error);
  if (decision.action === 'supersede') await outcomes.supersede(opened, decision.by);
  if (decision.action === 'duplicate') await outcomes.answerDuplicate(opened, decision.of);
  if (decision.action === 'resend') return resend(at, outcomes, opened, decision.of);
  if (decision.action !== 'load') return undefined;
  // A rejected file stays so while it is tried again, in case this process dies.
  const isRetry = entries.some(({ sha256, status }) => sha256 === content.sha256 && status === 'rejected');
  const receipt = await at.receipts.save({
    ...opened.receipt,
    entries: isRetry ? entries : [...withoutPending(entries), outcomes.entry(opened, 'pending')],
    isOpen: true,
    loading: { ...opened.receipt.loading, [idOf(opened)]: uploadedUs },
  });
  return receipt && { ...opened, ...decision, receipt };
}

/** Bytes that are in already move up in the order of uploads, so that no upload in between can displace them. */
async function resend(
  at: Receiving,
  outcomes: Outcomes,
  opened: OpenReceipt,
  loaded: ReceiptEntry,
): Promise<OpenReceipt | undefined> {
  const { delivery, content, uploadedUs } = opened;
  const parts = loaded.parts?.map((part, index) => ({
    ...part,
    upload: loadPartsOf(content)?.[index]?.upload,
  }));
  const of: ReceiptEntry = { ...loaded, parts, resent: { upload: uploadOf(delivery), uploadedUs } };
  const entries = opened.receipt.entries.map((entry) => (entry === loaded ? of : entry));
  if (isOrderedAcrossPaths(at.settings)) {
    const receipt = await at.receipts.save({ ...opened.receipt, entries });
    return receipt && { ...opened, receipt, resends: of };
  }
  await outcomes.answerDuplicate({ ...opened, receipt: { ...opened.receipt, entries } }, of);
  return undefined;
}
