// Finds what a delivery brings: one file, a marker's folder, an export, or nothing to load.
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, hasErrno, messageOf } from '../../base/errors.ts';
import { sharedLoadPath } from '../../protocol/actions.ts';
import { type ReceiptEntry, orderOf, withEntry } from '../../receipts/receipt.ts';
import type { OpenReceipt, PendingDelivery } from './open-receipt.ts';
import { type Content, readContent } from './content.ts';
import { isHandled } from './decide.ts';
import { isWatched } from '../moves/equal-copies.ts';
import { exportOf, isLooseManifest, listExport } from '../landing/exports.ts';
import { ignoreTest } from '../landing/ignore.ts';
import { folderOf, isMarker } from '../landing/landing-path.ts';
import type { AwsExport } from '../../formats/aws/paths.ts';
import { withoutOldParts, withTouchedParts } from './old-parts.ts';
import { releaseRejected } from '../quarantine/quarantine.ts';
import { hashOfWaiting, touchedAnswer, touchedEntry } from './touched.ts';
import { uploadTimeOf } from '../order/upload-order.ts';

import { type Outcomes, type Receiving, withoutPending } from './outcomes.ts';

export class DeliveryReader {
  readonly #at: Receiving;
  readonly #outcomes: Outcomes;
  readonly #isIgnored: (file: string) => boolean;

  constructor(receiving: Receiving, outcomes: Outcomes) {
    this.#at = receiving;
    this.#outcomes = outcomes;
    this.#isIgnored = ignoreTest(receiving.base);
  }

  /** Undefined where there is nothing to decide: the delivery has its answer, or is to be read again. */
  async read(delivery: PendingDelivery): Promise<OpenReceipt | undefined> {
    const opened = await this.#withContent(delivery);
    if (!opened || (await this.#outcomes.withdrawIfChanged(opened))) return undefined;
    return (await this.#passIfTouched(opened)) ? undefined : opened;
  }

  async #withContent(delivery: PendingDelivery): Promise<OpenReceipt | undefined> {
    const { file } = delivery;
    const { settings, belongs } = this.#at;
    if (this.#isIgnored(file)) return this.#ignore(delivery);
    // Settling reads the log, which a handled file can do without.
    const stored = await this.#at.receipts.peek(file);
    const receipt = isHandled(stored, delivery) ? stored : await this.#at.receipts.settle(stored);
    if (isHandled(receipt, delivery)) {
      delivery.answer = [];
      if (receipt.entries.some(isWatched)) this.#at.followUps.watch(delivery);
      // After a race or a crash only the log shows the load. Save that, since a sweep reads only receipts and would deliver the file again.
      if (receipt !== stored) await this.#at.receipts.save(receipt);
      return undefined;
    }
    const uploadedUs = await uploadTimeOf(delivery, receipt);
    const content = { sha256: '', size: delivery.object.size, parts: [] };
    const opened: OpenReceipt = { delivery, file, receipt, uploadedUs, content, replaces: [] };
    const awsExport = exportOf(file, this.#at.base);
    const isFolder = isMarker(file, settings.marker) || awsExport?.manifest === file;
    // --force is for the export: one of its files, loaded alone, would double its rows.
    if (!isFolder && (awsExport ?? (settings.marker !== undefined && !delivery.isForced))) {
      const waiting = { ...opened, content: { ...content, sha256: await hashOfWaiting(delivery) } };
      if (!(await this.#passIfTouched(waiting))) await this.#awaitMarker(waiting, awsExport);
      return undefined;
    }
    try {
      const read = (isPart?: (file: string) => boolean): Promise<Content> =>
        readContent(this.#at.session, delivery, delivery.hashes, isPart, this.#at.headStart);
      if (awsExport) return await this.#readExport(opened, awsExport, read);
      if (isFolder) {
        // Under the table's own marker, each folder stands alone, even if it is a DynamoDB export.
        if (sharedLoadPath(file)) opened.exportOf = { table: folderOf(file), order: '' };
        const folder = await read((part) => belongs(part) && !this.#isIgnored(part));
        return await withoutOldParts({ ...opened, content: folder }, settings, read);
      }
      if (await isLooseManifest(delivery)) return await this.#passOver(opened);
      const beginning = receipt.entries.length === 0 ? this.#at.headStart?.begin(opened) : undefined;
      const whole = { ...opened, content: await read().finally(() => beginning) };
      // Only the job can compare such a content with what the table has had.
      return (await this.#outcomes.handOver(whole, await whole.content.parts[0]?.excess?.()))
        ? undefined
        : whole;
    } catch (error) {
      // With its marker still there, a folder that has lost a file is read again.
      if (!hasErrno(error, 'ENOENT') && !hasCode(error, 'not_found')) await this.#rejectUnread(opened, error);
      else if (!isFolder) delivery.answer = [];
      return undefined;
    }
  }

  /** A retry ends the rejections that a path got before it was ignored. */
  async #ignore(delivery: PendingDelivery): Promise<undefined> {
    const receipt =
      delivery.origin === 'retry' &&
      (await this.#at.receipts.settle(await this.#at.receipts.peek(delivery.file)));
    if (!receipt) return void (delivery.answer = []);
    const waiting = receipt.entries.filter(
      ({ status, awaitsMarker }) => status === 'rejected' || awaitsMarker,
    );
    const notes = ['Such files are ignored, so it was dismissed.'];
    const dismissed = waiting.map((entry): ReceiptEntry => ({
      ...entry,
      status: 'removed',
      notes,
      awaitsMarker: undefined,
    }));
    const entries = [...receipt.entries.filter((entry) => !waiting.includes(entry)), ...dismissed];
    if (!(await this.#at.receipts.save({ ...receipt, entries }))) return undefined;
    await inParallel(waiting, ({ sha256 }) => releaseRejected(this.#at.quarantine, delivery.file, sha256));
    delivery.answer = dismissed.flatMap((entry) => this.#outcomes.view(entry));
    return undefined;
  }

  /** Notes that a file with no rows has been looked at, so that no sweep reads it again. */
  async #passOver(opened: OpenReceipt): Promise<undefined> {
    if (opened.delivery.origin === 'retry') return this.#ignore(opened.delivery);
    await this.#outcomes.finish(opened, opened.receipt.entries, []);
    return undefined;
  }

  async #readExport(
    opened: OpenReceipt,
    awsExport: AwsExport,
    read: (isPart: (file: string) => boolean) => Promise<Content>,
  ): Promise<OpenReceipt | undefined> {
    const { delivery, receipt } = opened;
    const listing = await listExport(delivery, awsExport);
    if ('isIncremental' in listing) return this.#passOver(opened);
    if ('refusal' in listing) return this.#outcomes.reject(opened, listing.refusal).then(() => undefined);
    if ('files' in listing) {
      const content = await read(
        (part) => listing.files.has(part) && this.#at.belongs(part) && !this.#isIgnored(part),
      );
      return { ...opened, content, exportOf: listing.exportOf };
    }
    // The upload stays unhandled, so that the missing file's arrival, or a sweep, delivers it again.
    const entry: ReceiptEntry = {
      ...this.#outcomes.entry(opened, 'pending'),
      notes: [`It waits for ${listing.missing}.`],
    };
    const isKnown = receipt.entries.some(
      ({ status, notes }) => status === 'pending' && notes?.[0] === entry.notes?.[0],
    );
    if (delivery.origin !== 'landing') delivery.answer = this.#outcomes.view(entry);
    else if (isKnown) delivery.answer = [];
    else if (
      await this.#at.receipts.save({ ...receipt, entries: [...withoutPending(receipt.entries), entry] })
    )
      delivery.answer = this.#outcomes.view(entry);
    return undefined;
  }

  /** True if the file was only touched or copied, which leaves its receipt and its place in the order as they are. */
  async #passIfTouched(opened: OpenReceipt): Promise<boolean> {
    const { delivery, content } = opened;
    const entry = await touchedEntry(opened, this.#at.base, this.#at.receipts);
    if (!entry) return false;
    // Whoever puts a rejected file back wants it tried again. It keeps its place, as under silt retry.
    if (entry.status === 'rejected' && !delivery.isSwept) {
      opened.uploadedUs = orderOf(entry);
      return false;
    }
    const answer = touchedAnswer(this.#at.table.name, delivery, entry, this.#at.base);
    await this.#outcomes.finish(
      { ...opened, content: { ...content, sha256: entry.sha256 } },
      withTouchedParts(opened, entry),
      answer,
    );
    return true;
  }

  async #awaitMarker(opened: OpenReceipt, awsExport: AwsExport | undefined): Promise<void> {
    const { delivery, receipt } = opened;
    const notes = [
      awsExport
        ? `It loads with its export, when ${awsExport.manifest} names it. If no manifest will come, set silt.ingest.mode to 'append', and run silt retry.`
        : `It loads with its folder, when ${this.#at.settings.marker} is next written there.`,
    ];
    const entry: ReceiptEntry = { ...this.#outcomes.entry(opened, 'pending'), notes, awaitsMarker: true };
    if (delivery.origin !== 'landing') delivery.answer = this.#outcomes.view(entry);
    else if (receipt.entries.some((other) => orderOf(other) > opened.uploadedUs)) delivery.answer = [];
    else
      await this.#outcomes.finish(
        opened,
        [...withoutPending(receipt.entries), entry],
        this.#outcomes.view(entry),
      );
  }

  /** For a file whose bytes cannot be had, or are too many to read. No copy of it is kept. */
  async #rejectUnread(opened: OpenReceipt, error: unknown): Promise<void> {
    if (!hasErrno(error, 'EACCES', 'EPERM') && !hasCode(error, 'limit_exceeded')) throw error;
    if (await this.#outcomes.handOver(opened, error)) return;
    const { delivery, receipt } = opened;
    const entry: ReceiptEntry = {
      ...this.#outcomes.entry(opened, 'rejected'),
      upload: undefined,
      code: hasCode(error, 'limit_exceeded') ? error.code : 'bad_file',
      error: `${delivery.file}: ${messageOf(error)}`,
    };
    await this.#at.receipts.save({ ...receipt, entries: withEntry(receipt.entries, entry) });
    delivery.answer = this.#outcomes.view(entry);
  }
}
