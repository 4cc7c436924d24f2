// The receipt side of a load: who may commit a file, and what is recorded afterwards.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, hasErrno, messageOf, type SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { TooLargeToHold } from '../../formats/decode.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { type Load, sharedLoadPath } from '../../protocol/actions.ts';
import { type ReceiptEntry, orderOf, withCorrected, withEntry, withHandled } from '../../receipts/receipt.ts';
import { fileReceipts, Receipts } from '../../receipts/receipts.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { live, type Table } from '../../table/table.ts';
import type { BadRowsTable } from '../quarantine/bad-rows.ts';
import { type OpenReceipt, identityOf, idOf, type PendingDelivery, released } from './open-receipt.ts';
import { changedSince, type Content, isStartOf, loadPartsOf, readContent } from './content.ts';
import { decide, isHandled, startsOf } from './decide.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';
import type { Departures } from '../moves/originals.ts';
import { isWatched } from '../moves/equal-copies.ts';
import { withStatements } from '../convert/explain.ts';
import { exportOf, isLooseManifest, listExport } from '../landing/exports.ts';
import { ignoreTest } from '../landing/ignore.ts';
import { folderOf, isMarker } from '../landing/landing-path.ts';
import type { AwsExport } from '../../formats/aws/paths.ts';
import { type FollowUps, MoveScreen, type Screening } from '../moves/moves.ts';
import { withoutOldParts, withTouchedParts } from './old-parts.ts';
import { keepRejected, releaseRejected } from '../quarantine/quarantine.ts';
import { type FileReceipt, receiptsOf } from './receipt-view.ts';
import { isOrderedAcrossPaths, type IngestSettings } from '../settings.ts';
import { hashOfWaiting, touchedAnswer, touchedEntry } from './touched.ts';
import { uploadTimeOf } from '../order/upload-order.ts';
import { isWhole } from '../place/upsert.ts';

export interface OpenReceiptOptions {
  settings: IngestSettings;
  quarantine: ObjectStore;
  badRows?: BadRowsTable;
  /** Starts a job for a file that is too large for this process, and returns its id. */
  splitLater?: (delivery: Delivery) => Promise<string>;
  /** Whether a file in a marker's folder goes to this table. */
  belongs: (file: string) => boolean;
  landing: ObjectStore;
  departures?: Departures;
  followUps: FollowUps;
  /** Given the files whose receipts were just opened, returns those that a change of routes has sent elsewhere. */
  rerouted: (deliveries: readonly Delivery[]) => Promise<Delivery[]>;
}

/** For one attempt at a commit. A delivery whose receipt someone else wrote meanwhile gets no answer, and so is tried again. */
export class OpenReceipts {
  readonly receipts: Receipts;
  readonly #session: Session;
  readonly #table: Table;
  readonly #base: Snapshot | undefined;
  readonly #options: OpenReceiptOptions;
  readonly #isIgnored: (file: string) => boolean;

  constructor(session: Session, table: Table, base: Snapshot | undefined, options: OpenReceiptOptions) {
    this.#session = session;
    this.#table = table;
    this.#base = base;
    this.#options = options;
    this.#isIgnored = ignoreTest(base);
    this.receipts = fileReceipts(table, base?.version);
  }

  /** Reads the receipts, decides, and opens them. Returns the deliveries that are part of this commit. */
  async open(deliveries: readonly PendingDelivery[]): Promise<OpenReceipt[]> {
    const read = await inParallel(deliveries, async (delivery) => {
      const opened = await this.#read(delivery);
      return !opened || (await this.withdrawIfChanged(opened)) || (await this.#passIfTouched(opened))
        ? []
        : opened;
    });
    const screening: Screening = {
      ...this.#options,
      session: this.#session,
      table: this.#table,
      base: this.#base,
      receipts: this.receipts,
      reject: (opened, error) => this.reject(opened, error),
      pass: (opened, entry, answer) =>
        this.#finish(
          opened,
          entry ? withEntry(opened.receipt.entries, entry) : opened.receipt.entries,
          answer,
        ),
    };
    const screened = await new MoveScreen(screening).run(read.flat());
    const batch = (await inParallel(screened, async (opened) => (await this.#open(opened)) ?? [])).flat();
    const gone = new Set(await this.#options.rerouted(batch.map(({ delivery }) => delivery)));
    await inParallel(
      batch.filter(({ delivery }) => gone.has(delivery)),
      async (opened) => {
        await this.withdraw(opened);
        opened.delivery.answer = [];
      },
    );
    return batch.filter(({ delivery }) => !gone.has(delivery));
  }

  async #open(opened: OpenReceipt): Promise<OpenReceipt | undefined> {
    const { settings } = this.#options;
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
      latest: this.#base,
      settings,
      starts,
      isStartOf: (entry) => isStartOf(this.#session, delivery, content, entry),
      isWhole: (entry) => isWhole(this.#session, present(this.#base), entry),
    });
    if (decision.action === 'pass') await this.#finish(opened, opened.receipt.entries, []);
    if (decision.action === 'reject') await this.reject(opened, decision.error);
    if (decision.action === 'supersede') await this.supersede(opened, decision.by);
    if (decision.action === 'duplicate') await this.answerDuplicate(opened, decision.of);
    if (decision.action === 'resend') return this.#resend(opened, decision.of);
    if (decision.action !== 'load') return undefined;
    // A rejected file stays so while it is tried again, in case this process dies.
    const isRetry = entries.some(({ sha256, status }) => sha256 === content.sha256 && status === 'rejected');
    const receipt = await this.receipts.save({
      ...opened.receipt,
      entries: isRetry ? entries : [...withoutPending(entries), this.#entry(opened, 'pending')],
      isOpen: true,
      loading: { ...opened.receipt.loading, [idOf(opened)]: uploadedUs },
    });
    return receipt && { ...opened, ...decision, receipt };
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
        delivery.origin === 'direct' ? this.#view({ ...this.#entry(opened, 'pending'), notes }) : [];
    return true;
  }

  async withdraw(opened: OpenReceipt): Promise<void> {
    if (opened.receipt.loading?.[idOf(opened)] !== undefined)
      await this.receipts.save({ ...released(opened), entries: withoutPending(opened.receipt.entries) });
  }

  /** `culprit` is the file to blame, where the delivery is a marker's folder. */
  async reject(opened: OpenReceipt, fault: SiltError, culprit?: string): Promise<void> {
    if ((await this.withdrawIfChanged(opened)) || (await this.#handOver(opened, fault))) return;
    const { content, receipt } = opened;
    const file = culprit ?? opened.file;
    const { code, message } = withStatements(fault, file, this.#table.name, live(this.#base));
    const entry: ReceiptEntry = { ...this.#entry(opened, 'rejected'), code, error: message };
    const part = content.parts.find((candidate) => candidate.file === file);
    // What was erased gets no further copy.
    if (part?.path && code !== 'purged_file')
      await keepRejected(this.#session, this.#options.quarantine, { ...part, reason: message });
    await this.#finish(opened, withEntry(receipt.entries, entry), this.#view(entry));
  }

  async supersede(opened: OpenReceipt, by: ReceiptEntry): Promise<void> {
    const notes = [`A later upload took its place: ${by.file}, loaded in version ${by.version}.`];
    const entry: ReceiptEntry = { ...this.#entry(opened, 'superseded'), notes };
    // A try that lost to the later upload may have left some.
    if (opened.receipt.stored) await this.#options.badRows?.clear(opened.content.parts);
    await this.#finish(opened, withEntry(opened.receipt.entries, entry), this.#view(entry));
  }

  /** The upload is noted all the same, or a sweep would take it for new once its rows are removed. */
  async answerDuplicate(opened: OpenReceipt, of: ReceiptEntry): Promise<void> {
    const { receipt, content } = opened;
    const entries = receipt.entries.filter(
      ({ status, sha256 }) => status !== 'pending' || sha256 !== content.sha256,
    );
    const answer = this.#view(of).map((view): FileReceipt => ({ ...view, status: 'duplicate' }));
    await this.#finish(opened, withCorrected(entries, of), answer);
  }

  async close({ delivery, receipt, content }: OpenReceipt, load: Load, version: number): Promise<void> {
    const { entries } = await this.receipts.close(receipt, load, version);
    delivery.answer = this.#view(present(entries.findLast((entry) => entry.version === version)));
    if (!receipt.entries.some(({ sha256, error }) => sha256 === content.sha256 && error !== undefined))
      return;
    await inParallel(content.parts, ({ file, sha256 }) =>
      releaseRejected(this.#options.quarantine, file, sha256).catch(() => undefined),
    );
  }

  /** Bytes that are in already move up in the order of uploads, so that no upload in between can displace them. */
  async #resend(opened: OpenReceipt, loaded: ReceiptEntry): Promise<OpenReceipt | undefined> {
    const { delivery, content, uploadedUs } = opened;
    const parts = loaded.parts?.map((part, index) => ({
      ...part,
      upload: loadPartsOf(content)?.[index]?.upload,
    }));
    const of: ReceiptEntry = { ...loaded, parts, resent: { upload: uploadOf(delivery), uploadedUs } };
    const entries = opened.receipt.entries.map((entry) => (entry === loaded ? of : entry));
    if (isOrderedAcrossPaths(this.#options.settings)) {
      const receipt = await this.receipts.save({ ...opened.receipt, entries });
      return receipt && { ...opened, receipt, resends: of };
    }
    await this.answerDuplicate({ ...opened, receipt: { ...opened.receipt, entries } }, of);
    return undefined;
  }

  async #finish(opened: OpenReceipt, entries: ReceiptEntry[], answer: FileReceipt[]): Promise<void> {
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

  async #read(delivery: PendingDelivery): Promise<OpenReceipt | undefined> {
    const { file } = delivery;
    const { settings, belongs } = this.#options;
    if (this.#isIgnored(file)) return this.#ignore(delivery);
    // Settling reads the log, which a handled file can do without.
    const stored = await this.receipts.peek(file);
    const receipt = isHandled(stored, delivery) ? stored : await this.receipts.settle(stored);
    if (isHandled(receipt, delivery)) {
      delivery.answer = [];
      if (receipt.entries.some(isWatched)) this.#options.followUps.watch(delivery);
      // After a race or a crash only the log shows the load. Save that, since a sweep reads only receipts and would deliver the file again.
      if (receipt !== stored) await this.receipts.save(receipt);
      return undefined;
    }
    const uploadedUs = await uploadTimeOf(delivery, receipt);
    const content = { sha256: '', size: delivery.object.size, parts: [] };
    const opened: OpenReceipt = { delivery, file, receipt, uploadedUs, content, replaces: [] };
    const awsExport = exportOf(file, this.#base);
    const isFolder = isMarker(file, settings.marker) || awsExport?.manifest === file;
    // --force is for the export: one of its files, loaded alone, would double its rows.
    if (!isFolder && (awsExport ?? (settings.marker !== undefined && !delivery.isForced))) {
      const waiting = { ...opened, content: { ...content, sha256: await hashOfWaiting(delivery) } };
      if (!(await this.#passIfTouched(waiting))) await this.#awaitMarker(waiting, awsExport);
      return undefined;
    }
    try {
      const read = (isPart?: (file: string) => boolean): Promise<Content> =>
        readContent(this.#session, delivery, delivery.hashes, isPart);
      if (awsExport) return await this.#readExport(opened, awsExport, read);
      if (isFolder) {
        // Under the table's own marker, each folder stands alone, even if it is a DynamoDB export.
        if (sharedLoadPath(file)) opened.exportOf = { table: folderOf(file), order: '' };
        const folder = await read((part) => belongs(part) && !this.#isIgnored(part));
        return await withoutOldParts({ ...opened, content: folder }, settings, read);
      }
      if (await isLooseManifest(delivery)) return await this.#passOver(opened);
      const whole = { ...opened, content: await read() };
      // Only the job can compare such a content with what the table has had.
      return (await this.#handOver(whole, await whole.content.parts[0]?.excess?.())) ? undefined : whole;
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
      delivery.origin === 'retry' && (await this.receipts.settle(await this.receipts.peek(delivery.file)));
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
    if (!(await this.receipts.save({ ...receipt, entries }))) return undefined;
    await inParallel(waiting, ({ sha256 }) =>
      releaseRejected(this.#options.quarantine, delivery.file, sha256),
    );
    delivery.answer = dismissed.flatMap((entry) => this.#view(entry));
    return undefined;
  }

  /** Notes that a file with no rows has been looked at, so that no sweep reads it again. */
  async #passOver(opened: OpenReceipt): Promise<undefined> {
    if (opened.delivery.origin === 'retry') return this.#ignore(opened.delivery);
    await this.#finish(opened, opened.receipt.entries, []);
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
    if ('refusal' in listing) return this.reject(opened, listing.refusal).then(() => undefined);
    if ('files' in listing) {
      const content = await read(
        (part) => listing.files.has(part) && this.#options.belongs(part) && !this.#isIgnored(part),
      );
      return { ...opened, content, exportOf: listing.exportOf };
    }
    // The upload stays unhandled, so that the missing file's arrival, or a sweep, delivers it again.
    const entry: ReceiptEntry = {
      ...this.#entry(opened, 'pending'),
      notes: [`It waits for ${listing.missing}.`],
    };
    const isKnown = receipt.entries.some(
      ({ status, notes }) => status === 'pending' && notes?.[0] === entry.notes?.[0],
    );
    if (delivery.origin !== 'landing') delivery.answer = this.#view(entry);
    else if (isKnown) delivery.answer = [];
    else if (await this.receipts.save({ ...receipt, entries: [...withoutPending(receipt.entries), entry] }))
      delivery.answer = this.#view(entry);
    return undefined;
  }

  /** True if the file was only touched or copied, which leaves its receipt and its place in the order as they are. */
  async #passIfTouched(opened: OpenReceipt): Promise<boolean> {
    const { delivery, content } = opened;
    const entry = await touchedEntry(opened, this.#base, this.receipts);
    if (!entry) return false;
    // Whoever puts a rejected file back wants it tried again. It keeps its place, as under silt retry.
    if (entry.status === 'rejected' && !delivery.isSwept) {
      opened.uploadedUs = orderOf(entry);
      return false;
    }
    const answer = touchedAnswer(this.#table.name, delivery, entry, this.#base);
    await this.#finish(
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
        : `It loads with its folder, when ${this.#options.settings.marker} is next written there.`,
    ];
    const entry: ReceiptEntry = { ...this.#entry(opened, 'pending'), notes, awaitsMarker: true };
    if (delivery.origin !== 'landing') delivery.answer = this.#view(entry);
    else if (receipt.entries.some((other) => orderOf(other) > opened.uploadedUs)) delivery.answer = [];
    else await this.#finish(opened, [...withoutPending(receipt.entries), entry], this.#view(entry));
  }

  /** True if the file is too large for this process, and a job has taken it. The upload stays unhandled until that ends. */
  async #handOver(opened: OpenReceipt, fault: unknown): Promise<boolean> {
    const { splitLater, settings } = this.#options;
    if (!(fault instanceof TooLargeToHold) || !splitLater || settings.marker !== undefined) return false;
    if (exportOf(opened.file, this.#base)) return false;
    const notes = [
      `It is too large for one function, so the job ${await splitLater(opened.delivery)} loads it in pieces.`,
    ];
    const entry: ReceiptEntry = { ...this.#entry(opened, 'pending'), notes };
    const { receipt } = opened;
    // This swap can only lose to the job's own write of the receipt, so its result is ignored.
    await this.receipts.save({ ...receipt, entries: [...withoutPending(receipt.entries), entry] });
    opened.delivery.answer = this.#view(entry);
    return true;
  }

  /** For a file whose bytes cannot be had, or are too many to read. No copy of it is kept. */
  async #rejectUnread(opened: OpenReceipt, error: unknown): Promise<void> {
    if (!hasErrno(error, 'EACCES', 'EPERM') && !hasCode(error, 'limit_exceeded')) throw error;
    if (await this.#handOver(opened, error)) return;
    const { delivery, receipt } = opened;
    const entry: ReceiptEntry = {
      ...this.#entry(opened, 'rejected'),
      upload: undefined,
      code: hasCode(error, 'limit_exceeded') ? error.code : 'bad_file',
      error: `${delivery.file}: ${messageOf(error)}`,
    };
    await this.receipts.save({ ...receipt, entries: withEntry(receipt.entries, entry) });
    delivery.answer = this.#view(entry);
  }

  #entry(opened: OpenReceipt, status: ReceiptEntry['status']): ReceiptEntry {
    return { ...identityOf(opened), status, at: new Date(this.#table.runtime.now()).toISOString() };
  }

  #view(entry: ReceiptEntry): FileReceipt[] {
    return receiptsOf(this.#table.name, entry, undefined);
  }
}

function withoutPending(entries: readonly ReceiptEntry[]): ReceiptEntry[] {
  return entries.filter(({ status }) => status !== 'pending');
}
