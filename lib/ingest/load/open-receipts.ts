// The receipt side of a load: who may commit a file, and what is recorded afterwards.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, hasErrno, messageOf, type SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { TooLargeToHold } from '../../formats/decode.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Load } from '../../protocol/actions.ts';
import { type ReceiptEntry, orderOf, withCorrected, withEntry, withHandled } from '../../receipts/receipt.ts';
import { Receipts } from '../../receipts/receipts.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { live, type Table } from '../../table/table.ts';
import type { BadRowsTable } from '../quarantine/bad-rows.ts';
import { type OpenReceipt, identityOf, idOf, type PendingDelivery, released } from './open-receipt.ts';
import { changedSince, type Content, isStartOf, loadPartsOf, readContent } from './content.ts';
import { decide, isHandled, startsOf } from './decide.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';
import type { Departures } from '../moves/departures.ts';
import { isWatched } from '../moves/equal-copies.ts';
import { withStatements } from '../convert/explain.ts';
import { isIgnored, isMarker } from '../landing/landing-path.ts';
import { type FollowUps, screenForMoves, type Screening } from '../moves/moves.ts';
import { withoutOldParts, withTouchedParts } from './old-parts.ts';
import { keepRejected, releaseRejected } from '../quarantine/quarantine.ts';
import { type FileReceipt, receiptsOf } from './receipt-view.ts';
import { isOrderedAcrossPaths, type IngestSettings } from '../settings.ts';
import { hashOfWaiting, touchedAnswer, touchedEntry } from './touched.ts';
import { uploadTimeOf } from '../order/upload-time.ts';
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

/** For one try at a commit. A parcel whose receipt someone else wrote meanwhile gets no answer, and so is tried again. */
export class OpenReceipts {
  readonly receipts: Receipts;
  readonly #session: Session;
  readonly #table: Table;
  readonly #base: Snapshot | undefined;
  readonly #options: OpenReceiptOptions;

  constructor(session: Session, table: Table, base: Snapshot | undefined, options: OpenReceiptOptions) {
    this.#session = session;
    this.#table = table;
    this.#base = base;
    this.#options = options;
    this.receipts = new Receipts(table.log, table.runtime, base?.version, 'files');
  }

  /** Reads the receipts, decides, and opens them. Returns the parcels that are part of this commit. */
  async open(parcels: readonly PendingDelivery[]): Promise<OpenReceipt[]> {
    const read = await inParallel(parcels, async (parcel) => {
      const claim = await this.#read(parcel);
      return !claim || (await this.withdrawIfChanged(claim)) || (await this.#passIfTouched(claim))
        ? []
        : claim;
    });
    const screening: Screening = {
      ...this.#options,
      session: this.#session,
      table: this.#table,
      base: this.#base,
      receipts: this.receipts,
      reject: (claim, error) => this.reject(claim, error),
      pass: (claim, entry, answer) =>
        this.#finish(claim, entry ? withEntry(claim.receipt.entries, entry) : claim.receipt.entries, answer),
    };
    const screened = await screenForMoves(screening, read.flat());
    const opened = (await inParallel(screened, async (claim) => (await this.#open(claim)) ?? [])).flat();
    const gone = new Set(await this.#options.rerouted(opened.map(({ parcel }) => parcel)));
    await inParallel(
      opened.filter(({ parcel }) => gone.has(parcel)),
      async (claim) => {
        await this.withdraw(claim);
        claim.parcel.answer = [];
      },
    );
    return opened.filter(({ parcel }) => !gone.has(parcel));
  }

  async #open(claim: OpenReceipt): Promise<OpenReceipt | undefined> {
    const { settings } = this.#options;
    const { parcel, content, uploadedUs } = claim;
    const starts = await startsOf(content, claim.receipt.entries, uploadedUs);
    // A writer that paused left a piece of this file, which needs no remedy any more.
    const entries = claim.receipt.entries.map((entry): ReceiptEntry =>
      entry.status === 'rejected' && starts.includes(entry) ? { ...entry, status: 'superseded' } : entry,
    );
    claim.receipt = { ...claim.receipt, entries };
    const decision = await decide({
      ...claim,
      delivery: { ...parcel, refusal: parcel.refusal ?? claim.refusal },
      latest: this.#base,
      settings,
      starts,
      isStartOf: (entry) => isStartOf(this.#session, parcel, content, entry),
      isWhole: (entry) => isWhole(this.#session, present(this.#base), entry),
    });
    if (decision.action === 'pass') await this.#finish(claim, claim.receipt.entries, []);
    if (decision.action === 'reject') await this.reject(claim, decision.error);
    if (decision.action === 'supersede') await this.supersede(claim, decision.by);
    if (decision.action === 'duplicate') await this.answerDuplicate(claim, decision.of);
    if (decision.action === 'resend') return this.#resend(claim, decision.of);
    if (decision.action !== 'load') return undefined;
    // A rejected file stays so while it is tried again, in case this process dies.
    const isRetry = entries.some(({ sha256, status }) => sha256 === content.sha256 && status === 'rejected');
    const receipt = await this.receipts.save({
      ...claim.receipt,
      entries: isRetry ? entries : [...withoutPending(entries), this.#entry(claim, 'pending')],
      isOpen: true,
      loading: { ...claim.receipt.loading, [idOf(claim)]: uploadedUs },
    });
    return receipt && { ...claim, ...decision, receipt };
  }

  /** Its next delivery has the rest of a changed file. A changed folder is read again. */
  async withdrawIfChanged(claim: OpenReceipt): Promise<boolean> {
    const { parcel, content } = claim;
    const change = await changedSince(parcel, content);
    if (!change) return false;
    await this.withdraw(claim);
    const notes = ['The file changed while it was read, so none of it was loaded.'];
    if (change === 'file')
      parcel.answer =
        parcel.origin === 'direct' ? this.#view({ ...this.#entry(claim, 'pending'), notes }) : [];
    return true;
  }

  async withdraw(claim: OpenReceipt): Promise<void> {
    if (claim.receipt.loading?.[idOf(claim)] !== undefined)
      await this.receipts.save({ ...released(claim), entries: withoutPending(claim.receipt.entries) });
  }

  /** `culprit` is the file to blame, where the claim is for a folder. */
  async reject(claim: OpenReceipt, fault: SiltError, culprit?: string): Promise<void> {
    if ((await this.withdrawIfChanged(claim)) || (await this.#handOver(claim, fault))) return;
    const { content, receipt } = claim;
    const file = culprit ?? claim.file;
    const { code, message } = withStatements(fault, file, this.#table.name, live(this.#base) !== undefined);
    const entry: ReceiptEntry = { ...this.#entry(claim, 'rejected'), code, error: message };
    const part = content.parts.find((candidate) => candidate.file === file);
    // What was erased gets no further copy.
    if (part?.path && code !== 'purged_file')
      await keepRejected(this.#session, this.#options.quarantine, { ...part, reason: message });
    await this.#finish(claim, withEntry(receipt.entries, entry), this.#view(entry));
  }

  async supersede(claim: OpenReceipt, by: ReceiptEntry): Promise<void> {
    const notes = [`A later upload took its place: ${by.file}, loaded in version ${by.version}.`];
    const entry: ReceiptEntry = { ...this.#entry(claim, 'superseded'), notes };
    // A try that lost to the later upload may have left some.
    if (claim.receipt.stored) await this.#options.badRows?.clear(claim.content.parts);
    await this.#finish(claim, withEntry(claim.receipt.entries, entry), this.#view(entry));
  }

  /** The upload is noted all the same, or a sweep would take it for new once its rows are removed. */
  async answerDuplicate(claim: OpenReceipt, of: ReceiptEntry): Promise<void> {
    const { receipt, content } = claim;
    const entries = receipt.entries.filter(
      ({ status, sha256 }) => status !== 'pending' || sha256 !== content.sha256,
    );
    const answer = this.#view(of).map((view): FileReceipt => ({ ...view, status: 'duplicate' }));
    await this.#finish(claim, withCorrected(entries, of), answer);
  }

  async close({ parcel, receipt, content }: OpenReceipt, load: Load, version: number): Promise<void> {
    const { entries } = await this.receipts.close(receipt, load, version);
    parcel.answer = this.#view(present(entries.findLast((entry) => entry.version === version)));
    if (!receipt.entries.some(({ sha256, error }) => sha256 === content.sha256 && error !== undefined))
      return;
    await inParallel(content.parts, ({ file, sha256 }) =>
      releaseRejected(this.#options.quarantine, file, sha256).catch(() => undefined),
    );
  }

  /** Bytes that are in already move up in the order of uploads, so that no upload in between can displace them. */
  async #resend(claim: OpenReceipt, loaded: ReceiptEntry): Promise<OpenReceipt | undefined> {
    const { parcel, content, uploadedUs } = claim;
    const parts = loaded.parts?.map((part, index) => ({
      ...part,
      upload: loadPartsOf(content)?.[index]?.upload,
    }));
    const of: ReceiptEntry = { ...loaded, parts, resent: { upload: uploadOf(parcel), uploadedUs } };
    const entries = claim.receipt.entries.map((entry) => (entry === loaded ? of : entry));
    if (isOrderedAcrossPaths(this.#options.settings)) {
      const receipt = await this.receipts.save({ ...claim.receipt, entries });
      return receipt && { ...claim, receipt, resends: of };
    }
    await this.answerDuplicate({ ...claim, receipt: { ...claim.receipt, entries } }, of);
    return undefined;
  }

  async #finish(claim: OpenReceipt, entries: ReceiptEntry[], answer: FileReceipt[]): Promise<void> {
    const upload = {
      upload: uploadOf(claim.parcel),
      uploadedUs: claim.uploadedUs,
      sha256: claim.content.sha256,
    };
    // An upload that was handed to a job unread is pending under no hash.
    const kept = entries.filter(
      (entry) =>
        entry.status !== 'pending' ||
        entry.awaitsMarker ||
        entry.sha256 !== '' ||
        entry.upload !== upload.upload,
    );
    if (await this.receipts.save(withHandled({ ...released(claim), entries: kept }, claim.file, upload)))
      claim.parcel.answer = answer;
  }

  async #read(parcel: PendingDelivery): Promise<OpenReceipt | undefined> {
    const { file } = parcel;
    const { settings, belongs } = this.#options;
    // Settling reads the log, which a handled file can do without.
    const stored = await this.receipts.peek(file);
    const receipt = isHandled(stored, parcel) ? stored : await this.receipts.settle(stored);
    const isFolder = isMarker(file, settings.marker);
    if (isHandled(receipt, parcel) || (isIgnored(file) && !isFolder)) {
      parcel.answer = [];
      if (receipt.entries.some(isWatched)) this.#options.followUps.watch(parcel);
      // Only the log knew, as after a race or a crash. A sweep reads no log, and would deliver it every day.
      if (receipt !== stored) await this.receipts.save(receipt);
      return undefined;
    }
    const uploadedUs = await uploadTimeOf(parcel, receipt);
    const content = { sha256: '', size: parcel.object.size, parts: [] };
    const claim: OpenReceipt = { parcel, file, receipt, uploadedUs, content, replaces: [] };
    if (settings.marker !== undefined && !isFolder && !parcel.isForced) {
      const waiting = { ...claim, content: { ...content, sha256: await hashOfWaiting(parcel) } };
      if (!(await this.#passIfTouched(waiting))) await this.#awaitMarker(waiting);
      return undefined;
    }
    try {
      const read = (isPart?: (file: string) => boolean): Promise<Content> =>
        readContent(this.#session, parcel, parcel.hashes, isPart);
      if (isFolder) return await withoutOldParts({ ...claim, content: await read(belongs) }, settings, read);
      const whole = { ...claim, content: await read() };
      // Only the job can compare such a content with what the table has had.
      return (await this.#handOver(whole, await whole.content.parts[0]?.excess?.())) ? undefined : whole;
    } catch (error) {
      // With its marker still there, a folder that has lost a file is read again.
      if (!hasErrno(error, 'ENOENT') && !hasCode(error, 'not_found')) await this.#rejectUnread(claim, error);
      else if (!isFolder) parcel.answer = [];
      return undefined;
    }
  }

  /** True if the file was only touched or copied, which leaves its receipt and its place in the order as they are. */
  async #passIfTouched(claim: OpenReceipt): Promise<boolean> {
    const { parcel, content } = claim;
    const entry = await touchedEntry(claim, this.#base, this.receipts);
    if (!entry) return false;
    // Whoever puts a rejected file back wants it tried again. It keeps its place, as under silt retry.
    if (entry.status === 'rejected' && !parcel.isSwept) {
      claim.uploadedUs = orderOf(entry);
      return false;
    }
    const answer = touchedAnswer(this.#table.name, parcel, entry, this.#base);
    await this.#finish(
      { ...claim, content: { ...content, sha256: entry.sha256 } },
      withTouchedParts(claim, entry),
      answer,
    );
    return true;
  }

  async #awaitMarker(claim: OpenReceipt): Promise<void> {
    const { parcel, receipt } = claim;
    const notes = [`It loads with its folder, when ${this.#options.settings.marker} is next written there.`];
    const entry: ReceiptEntry = { ...this.#entry(claim, 'pending'), notes, awaitsMarker: true };
    if (parcel.origin !== 'landing') parcel.answer = this.#view(entry);
    else if (receipt.entries.some((other) => orderOf(other) > claim.uploadedUs)) parcel.answer = [];
    else await this.#finish(claim, [...withoutPending(receipt.entries), entry], this.#view(entry));
  }

  /** True if the file is too large for this process, and a job has taken it. The upload stays unhandled until that ends. */
  async #handOver(claim: OpenReceipt, fault: unknown): Promise<boolean> {
    const { splitLater, settings } = this.#options;
    if (!(fault instanceof TooLargeToHold) || !splitLater || settings.marker !== undefined) return false;
    const notes = [
      `It is too large for one function, so the job ${await splitLater(claim.parcel)} loads it in pieces.`,
    ];
    const entry: ReceiptEntry = { ...this.#entry(claim, 'pending'), notes };
    const { receipt } = claim;
    // If this loses, the job has written the receipt already.
    await this.receipts.save({ ...receipt, entries: [...withoutPending(receipt.entries), entry] });
    claim.parcel.answer = this.#view(entry);
    return true;
  }

  /** For a file whose bytes cannot be had, or are too many to read. No copy of it is kept. */
  async #rejectUnread(claim: OpenReceipt, error: unknown): Promise<void> {
    if (!hasErrno(error, 'EACCES', 'EPERM') && !hasCode(error, 'limit_exceeded')) throw error;
    if (await this.#handOver(claim, error)) return;
    const { parcel, receipt } = claim;
    const entry: ReceiptEntry = {
      ...this.#entry(claim, 'rejected'),
      upload: undefined,
      code: hasCode(error, 'limit_exceeded') ? error.code : 'bad_file',
      error: `${parcel.file}: ${messageOf(error)}`,
    };
    await this.receipts.save({ ...receipt, entries: withEntry(receipt.entries, entry) });
    parcel.answer = this.#view(entry);
  }

  #entry(claim: OpenReceipt, status: ReceiptEntry['status']): ReceiptEntry {
    return { ...identityOf(claim), status, at: new Date(this.#table.runtime.now()).toISOString() };
  }

  #view(entry: ReceiptEntry): FileReceipt[] {
    return receiptsOf(this.#table.name, entry, undefined);
  }
}

function withoutPending(entries: readonly ReceiptEntry[]): ReceiptEntry[] {
  return entries.filter(({ status }) => status !== 'pending');
}
