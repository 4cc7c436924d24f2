// The receipt side of a load: who may commit a file, and what is recorded afterwards.
import { present } from '../base/collections.ts';
import { hasCode, hasErrno, messageOf, type SiltError } from '../base/errors.ts';
import { sha256OfFile } from '../base/hash.ts';
import type { Session } from '../engine/session.ts';
import { assertFileSize } from '../formats/decode.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Load } from '../protocol/actions.ts';
import { type Entry, type ReadReceipt, withEntry } from '../receipts/receipt.ts';
import { Receipts } from '../receipts/receipts.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { live, type Table } from '../table/table.ts';
import { decide, isHandled } from './decide.ts';
import { type Delivery, uploadOf } from './delivery.ts';
import { withStatements } from './explain.ts';
import { keepRejected, releaseRejected } from './quarantine.ts';
import { type FileReceipt, receiptOf } from './receipt-view.ts';
import type { Settings } from './settings.ts';

/** A delivery, and what is known of it so far. */
export interface Parcel extends Delivery {
  sha256?: string;
  /** Set when there is no more to do. Null: there is nothing to say either. */
  answer?: FileReceipt | null;
}

/** A parcel that has been read, with its receipt as it last was. */
export interface Claim {
  parcel: Parcel;
  sha256: string;
  path: string;
  receipt: ReadReceipt;
}

function withoutPending({ entries }: ReadReceipt): Entry[] {
  return entries.filter(({ status }) => status !== 'pending');
}

/** For one try at a commit. A parcel whose receipt someone else wrote meanwhile gets no answer, and so is tried again. */
export class Claims {
  readonly #session: Session;
  readonly #table: Table;
  readonly #base: Snapshot | undefined;
  readonly #quarantine: ObjectStore;
  readonly #receipts: Receipts;

  constructor(session: Session, table: Table, base: Snapshot | undefined, quarantine: ObjectStore) {
    this.#session = session;
    this.#table = table;
    this.#base = base;
    this.#quarantine = quarantine;
    this.#receipts = new Receipts(table.log, table.runtime, base?.version, 'files');
  }

  /** Reads the receipt, decides, and opens it. Undefined means that the parcel is not part of this commit. */
  async open(parcel: Parcel, settings: Settings): Promise<Claim | undefined> {
    // Settling reads the log, which a handled file can do without.
    const stored = await this.#receipts.peek(parcel.file);
    const receipt = isHandled(stored, parcel) ? stored : await this.#receipts.settle(stored);
    if (isHandled(receipt, parcel)) {
      parcel.answer = null;
      // Only the log knew, as after a race or a crash. A sweep reads no log, and would deliver it every day.
      if (receipt !== stored) await this.#receipts.save(receipt);
    }
    const claim = parcel.answer === null ? undefined : await this.#read(parcel, receipt);
    if (!claim) return undefined;
    const decision = await decide(receipt, parcel, claim, this.#base, settings);
    if (decision.action === 'pass') parcel.answer = null;
    if (decision.action === 'reject') await this.reject(claim, decision.error);
    if (decision.action === 'duplicate') await this.#answerDuplicate(claim, decision.of);
    if (decision.action !== 'load') return undefined;
    // A rejected file stays so while it is tried again, in case this process dies.
    const isRetry = receipt.entries.some(
      ({ sha256, status }) => sha256 === claim.sha256 && status === 'rejected',
    );
    const entries = isRetry ? receipt.entries : [...withoutPending(receipt), this.#entry(parcel, 'pending')];
    const opened = await this.#receipts.save({ ...receipt, entries, isOpen: true });
    return opened && { ...claim, receipt: opened };
  }

  /** A local file is read in place, and its writer may not have been done. Its next delivery has the rest. */
  async withdrawIfChanged(claim: Claim): Promise<boolean> {
    const { parcel } = claim;
    if (parcel.store.folder === undefined) return false;
    const now = await parcel.store.head(parcel.object.key);
    if (now?.etag === parcel.object.etag) return false;
    await this.withdraw(claim);
    const notes = ['The file changed while it was read, so none of it was loaded.'];
    parcel.answer =
      parcel.origin === 'direct' ? this.#view(parcel, { ...this.#entry(parcel, 'pending'), notes }) : null;
    return true;
  }

  async withdraw({ receipt }: Claim): Promise<void> {
    await this.#receipts.save({ ...receipt, entries: withoutPending(receipt) });
  }

  async reject(claim: Claim, fault: SiltError): Promise<void> {
    if (await this.withdrawIfChanged(claim)) return;
    const { parcel, receipt, sha256, path } = claim;
    const { code, message } = withStatements(
      fault,
      parcel.file,
      this.#table.name,
      live(this.#base) !== undefined,
    );
    const entry: Entry = {
      ...this.#entry(parcel, 'rejected'),
      code,
      error: message,
      upload: uploadOf(parcel),
    };
    await keepRejected(this.#session, this.#quarantine, { file: parcel.file, sha256, path, reason: message });
    const rejected = {
      ...receipt,
      entries: withEntry(receipt.entries, entry),
      upload: uploadOf(parcel) ?? receipt.upload,
    };
    if (await this.#receipts.save(rejected)) parcel.answer = this.#view(parcel, entry);
  }

  async close({ parcel, receipt, sha256 }: Claim, load: Load, version: number): Promise<void> {
    const { entries } = await this.#receipts.close(receipt, load, version);
    parcel.answer = this.#view(parcel, present(entries.at(-1)));
    const wasRejected = receipt.entries.some((entry) => entry.sha256 === sha256 && entry.error !== undefined);
    if (wasRejected) await releaseRejected(this.#quarantine, parcel.file, sha256).catch(() => undefined);
  }

  async #read(parcel: Parcel, receipt: ReadReceipt): Promise<Claim | undefined> {
    try {
      assertFileSize(parcel.object.size, this.#table.limits);
      const path = await this.#session.localPath(parcel.store, parcel.object);
      parcel.sha256 ??= await sha256OfFile(path);
      return { parcel, sha256: parcel.sha256, path, receipt };
    } catch (error) {
      const isGone = hasErrno(error, 'ENOENT') || hasCode(error, 'not_found');
      parcel.answer = isGone ? null : await this.#rejectUnread(parcel, receipt, error);
      return undefined;
    }
  }

  /** For a file whose bytes cannot be had, or are too many to read. No copy of it is kept. */
  async #rejectUnread(parcel: Parcel, receipt: ReadReceipt, error: unknown): Promise<FileReceipt> {
    if (!hasErrno(error, 'EACCES', 'EPERM') && !hasCode(error, 'limit_exceeded')) throw error;
    const code = hasCode(error, 'limit_exceeded') ? error.code : 'bad_file';
    const entry: Entry = {
      ...this.#entry(parcel, 'rejected'),
      code,
      error: `${parcel.file}: ${messageOf(error)}`,
    };
    await this.#receipts.save({ ...receipt, entries: withEntry(receipt.entries, entry) });
    return this.#view(parcel, entry);
  }

  /** The upload is noted all the same, or a sweep would take it for new once its rows are removed. */
  async #answerDuplicate({ parcel, receipt }: Claim, loaded: Entry): Promise<void> {
    const upload = uploadOf(parcel) ?? receipt.upload;
    const entries = receipt.entries.filter(
      ({ status, sha256 }) => status !== 'pending' || sha256 !== loaded.sha256,
    );
    if (receipt.isOpen || upload !== receipt.upload)
      await this.#receipts.save({ ...receipt, entries, upload });
    parcel.answer = { ...this.#view(parcel, loaded), status: 'duplicate' };
  }

  #entry({ file, sha256 = '', object }: Parcel, status: Entry['status']): Entry {
    return { file, sha256, size: object.size, status, at: new Date(this.#table.runtime.now()).toISOString() };
  }

  #view({ file }: Parcel, entry: Entry): FileReceipt {
    return receiptOf(this.#table.name, file, entry, undefined);
  }
}
