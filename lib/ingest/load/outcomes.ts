// Records on a path's receipt how a delivery has ended, and gives the delivery its answer.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import type { SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { TooLargeToHold } from '../../formats/decode.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Load } from '../../protocol/actions.ts';
import { type ReceiptEntry, withCorrected, withEntry, withHandled } from '../../receipts/receipt.ts';
import { Receipts } from '../../receipts/receipts.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { live, type Table } from '../../table/table.ts';
import type { HeadStart } from './head-start.ts';
import type { BadRowsTable } from '../quarantine/bad-rows.ts';
import { type OpenReceipt, identityOf, idOf, released } from './open-receipt.ts';
import { changedSince } from './content.ts';
import { type Delivery, type LargeLoad, uploadOf } from '../landing/delivery.ts';
import type { Departures } from '../moves/originals.ts';
import { withStatements } from '../convert/explain.ts';
import { exportOf } from '../landing/exports.ts';
import type { FollowUps } from '../moves/screening.ts';
import { keepRejected, releaseRejected } from '../quarantine/quarantine.ts';
import { type FileReceipt, receiptsOf } from './receipt-view.ts';
import type { IngestSettings } from '../settings.ts';

/** What one attempt at a commit has at hand. */
export interface Receiving {
  session: Session;
  table: Table;
  base: Snapshot | undefined;
  receipts: Receipts;
  settings: IngestSettings;
  headStart?: HeadStart;
  quarantine: ObjectStore;
  badRows?: BadRowsTable;
  /** Starts a job for a load that is too large for this process, and returns its id. */
  splitLater?: (load: LargeLoad) => Promise<string>;
  /** Whether a file in a marker's folder goes to this table. */
  belongs: (file: string) => boolean;
  landing: ObjectStore;
  departures?: Departures;
  followUps: FollowUps;
  /** Given the files whose receipts were just opened, returns those that a change of routes has sent elsewhere. */
  rerouted: (deliveries: readonly Delivery[]) => Promise<Delivery[]>;
}

/** A delivery whose receipt someone else wrote meanwhile gets no answer, and so is tried again. */
export class Outcomes {
  readonly receipts: Receipts;
  readonly #at: Receiving;

  constructor(receiving: Receiving) {
    this.#at = receiving;
    this.receipts = receiving.receipts;
  }

  /** Gives up on a file that changed while it was read: its next delivery brings the rest. A changed folder is read again. */
  async withdrawIfChanged(opened: OpenReceipt): Promise<boolean> {
    const { delivery, content } = opened;
    const change = await changedSince(delivery, content);
    if (!change) return false;
    await this.withdraw(opened);
    const notes = ['The file changed while it was read, so none of it was loaded.'];
    if (change === 'file')
      delivery.answer =
        delivery.origin === 'direct' ? this.view({ ...this.entry(opened, 'pending'), notes }) : [];
    return true;
  }

  async withdraw(opened: OpenReceipt): Promise<void> {
    if (opened.receipt.loading?.[idOf(opened)] !== undefined)
      await this.receipts.save({ ...released(opened), entries: withoutPending(opened.receipt.entries) });
  }

  /** `culprit` is the file to blame, where the delivery is a marker's folder. */
  async reject(opened: OpenReceipt, fault: SiltError, culprit?: string): Promise<void> {
    if ((await this.withdrawIfChanged(opened)) || (await this.handOver(opened, fault))) return;
    const { content, receipt } = opened;
    const file = culprit ?? opened.file;
    const { code, message, remedies } = withStatements(fault, file, this.#at.table.name, live(this.#at.base));
    const entry: ReceiptEntry = { ...this.entry(opened, 'rejected'), code, error: message, remedies };
    const part = content.parts.find((candidate) => candidate.file === file);
    // What was erased gets no further copy.
    if (part?.path && code !== 'purged_file')
      await keepRejected(this.#at.session, this.#at.quarantine, { ...part, reason: message });
    await this.finish(opened, withEntry(receipt.entries, entry), this.view(entry));
  }

  async supersede(opened: OpenReceipt, by: ReceiptEntry): Promise<void> {
    const notes = [`A later upload took its place: ${by.file}, loaded in version ${by.version}.`];
    const entry: ReceiptEntry = { ...this.entry(opened, 'superseded'), notes };
    // A try that lost to the later upload may have left some.
    if (opened.receipt.stored) await this.#at.badRows?.clear(opened.content.parts);
    await this.finish(opened, withEntry(opened.receipt.entries, entry), this.view(entry));
  }

  /** The upload is noted all the same, or a sweep would take it for new once its rows are removed. */
  async answerDuplicate(opened: OpenReceipt, of: ReceiptEntry): Promise<void> {
    const { receipt, content } = opened;
    const entries = receipt.entries.filter(
      ({ status, sha256 }) => status !== 'pending' || sha256 !== content.sha256,
    );
    const answer = this.view(of).map((view): FileReceipt => ({ ...view, status: 'duplicate' }));
    await this.finish(opened, withCorrected(entries, of), answer);
  }

  async close({ delivery, receipt, content }: OpenReceipt, load: Load, version: number): Promise<void> {
    const { entries } = await this.receipts.close(receipt, load, version);
    delivery.answer = this.view(present(entries.findLast((entry) => entry.version === version)));
    if (!receipt.entries.some(({ sha256, error }) => sha256 === content.sha256 && error !== undefined))
      return;
    await inParallel(content.parts, ({ file, sha256 }) =>
      releaseRejected(this.#at.quarantine, file, sha256).catch(() => undefined),
    );
  }

  async finish(opened: OpenReceipt, entries: ReceiptEntry[], answer: FileReceipt[]): Promise<void> {
    const upload = {
      upload: uploadOf(opened.delivery),
      uploadedUs: opened.uploadedUs,
      sha256: opened.content.sha256,
    };
    // An upload that was handed to a job unread is pending under no hash.
    const kept = entries.filter(
      (entry) =>
        entry.status !== 'pending' ||
        entry.awaitsMarker ||
        entry.sha256 !== '' ||
        entry.upload !== upload.upload,
    );
    if (await this.receipts.save(withHandled({ ...released(opened), entries: kept }, opened.file, upload)))
      opened.delivery.answer = answer;
  }

  /** True if the file is too large for this process, and a job has taken it. The upload stays unhandled until that ends. */
  async handOver(opened: OpenReceipt, fault: unknown): Promise<boolean> {
    const { splitLater, settings } = this.#at;
    if (!(fault instanceof TooLargeToHold) || !splitLater || settings.marker !== undefined) return false;
    if (exportOf(opened.file, this.#at.base)) return false;
    const job = await splitLater({ split: opened.delivery });
    await this.#awaitJob(opened, `It is too large for one function, so the job ${job} loads it in pieces.`);
    return true;
  }

  /** Gives one job the files that would make this process read too much of the table. */
  async handOverWhole(batch: readonly OpenReceipt[]): Promise<void> {
    const job = await present(this.#at.splitLater)({ whole: batch.map(({ delivery }) => delivery) });
    const note = `It changes more of the table than one function can, so the job ${job} loads it.`;
    await inParallel(batch, (opened) => this.#awaitJob(opened, note));
  }

  async #awaitJob(opened: OpenReceipt, note: string): Promise<void> {
    const entry: ReceiptEntry = { ...this.entry(opened, 'pending'), notes: [note] };
    const { receipt } = opened;
    // This swap can only lose to the job's own write of the receipt, so its result is ignored.
    await this.receipts.save({ ...receipt, entries: [...withoutPending(receipt.entries), entry] });
    opened.delivery.answer = this.view(entry);
  }

  entry(opened: OpenReceipt, status: ReceiptEntry['status']): ReceiptEntry {
    const { table, base } = this.#at;
    const at = new Date(table.runtime.now()).toISOString();
    return { ...identityOf(opened), status, at, sentTo: live(base)?.metadata.id };
  }

  view(entry: ReceiptEntry): FileReceipt[] {
    return receiptsOf(this.#at.table.name, entry, undefined);
  }
}

export function withoutPending(entries: readonly ReceiptEntry[]): ReceiptEntry[] {
  return entries.filter(({ status }) => status !== 'pending');
}
