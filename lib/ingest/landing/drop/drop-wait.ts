// Waits for whoever watches landing to load the files that were dropped there.
import { groupBy, memoized, present } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import { SiltError } from '../../../base/errors.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { type ReceiptEntry, orderOf, type ReadReceipt, uploadsIn } from '../../../receipts/receipt.ts';
import { fileReceipts, Receipts } from '../../../receipts/receipts.ts';
import { isHandled } from '../../load/decide.ts';
import { uploadOf } from '../delivery.ts';
import { tableNamed } from '../dispatch.ts';
import type { Dropped } from './drop.ts';
import { folderOf } from '../landing-path.ts';
import { asDuplicate, type FileReceipt, receiptsOf } from '../../load/receipt-view.ts';
import { settingsAt } from '../../settings.ts';
import { exportOf } from '../exports.ts';

const MAX_POLL_MS = 1000;

export interface WaitOptions {
  /** What has no receipt by then is answered `pending`. */
  timeoutMs: number;
  signal?: AbortSignal;
  onProgress?: (fraction: number) => void;
}

/** One look at one table's receipts. */
class Look {
  readonly #latest: Snapshot | undefined;
  readonly #receiptOf: (file: string) => Promise<ReadReceipt>;

  constructor(receipts: Receipts, latest: Snapshot | undefined) {
    this.#receiptOf = memoized((file) => receipts.read(file));
    this.#latest = latest;
  }

  /** Undefined while the upload has not been dealt with. An older receipt of the path, or of the bytes, is no answer. */
  async answerTo(dropped: Dropped): Promise<FileReceipt | undefined> {
    const { file, sha256, object, table } = dropped;
    const receipt = await this.#receiptOf(file);
    const { entries } = receipt;
    const upload = uploadOf(dropped);
    const awaiting = entries.find((entry) => entry.awaitsMarker && entry.upload === upload);
    if (awaiting) return this.#fromMarker(dropped, awaiting);
    const unread = entries.findLast((entry) => entry.sha256 === '' && entry.status === 'rejected');
    if (unread?.size === object.size && Date.parse(unread.at) >= object.modifiedMs)
      return this.#view(dropped, unread);

    const settled = entries.filter(({ status }) => status !== 'pending');
    const isOurs = isHandled(receipt, dropped) || uploadsIn(settled).some((other) => other.upload === upload);
    if (!isOurs && !(await this.#isOverwritten(dropped, receipt))) return undefined;
    const entry =
      settled.findLast((one) => one.upload === upload) ?? settled.findLast((one) => one.sha256 === sha256);
    if (entry) return this.#view(dropped, entry, entry.upload !== upload);
    return unanswered(dropped, `Other bytes took its place in landing, and ${table} never saw these.`);
  }

  /** Only a versioned bucket keeps an upload that another replaces. */
  async #isOverwritten(dropped: Dropped, receipt: ReadReceipt): Promise<boolean> {
    if (dropped.object.versionId !== undefined || !receipt.stored) return false;
    const object = await dropped.store.head(dropped.file);
    return object !== undefined && isHandled(receipt, { ...dropped, object });
  }

  async #fromMarker(dropped: Dropped, awaiting: ReceiptEntry): Promise<FileReceipt | undefined> {
    const isOurs = (part: { file?: string; sha256?: string }): boolean =>
      part.file === dropped.file && part.sha256 === dropped.sha256;
    const manifest = exportOf(dropped.file, this.#latest)?.manifest;
    const markers = manifest ? [manifest] : [];
    for (
      let folder = folderOf(dropped.file);
      !manifest && folder !== '';
      folder = folderOf(folder.slice(0, -1))
    )
      markers.push(`${folder}${settingsAt(this.#latest).marker}`);
    for (const marker of markers) {
      const entries = (await this.#receiptOf(marker)).entries.filter(
        ({ file }) => !manifest || file === manifest,
      );
      const entry = entries.findLast((one) => one.status !== 'pending' && orderOf(one) >= orderOf(awaiting));
      const part = entry?.parts?.find(isOurs);
      if (entry && part) return this.#view(dropped, { ...entry, parts: [part] }, entry.resent !== undefined);
      if (entry && manifest) {
        const notes = [`${manifest} does not name it.`];
        return this.#view(dropped, {
          ...awaiting,
          status: entry.error ? 'rejected' : 'superseded',
          error: entry.error,
          code: entry.code,
          notes,
        });
      }
    }
    return undefined;
  }

  #view({ table }: Dropped, entry: ReceiptEntry, isRepeat = false): FileReceipt {
    const receipt = present(receiptsOf(table, entry, this.#latest)[0]);
    return isRepeat ? asDuplicate(receipt) : receipt;
  }
}

export function unanswered({ file, table, sha256, object }: Dropped, ...notes: string[]): FileReceipt {
  const at = new Date(object.modifiedMs).toISOString();
  const entry: ReceiptEntry = { file, sha256, size: object.size, status: 'pending', at, notes };
  return present(receiptsOf(table, entry, undefined)[0]);
}

/** The receipts of those very uploads, in their order. */
export async function awaitReceipts(
  resolver: Resolver,
  dropped: readonly Dropped[],
  { timeoutMs, signal, onProgress }: WaitOptions,
): Promise<FileReceipt[]> {
  const { runtime } = resolver.services;
  const deadlineMs = runtime.now() + timeoutMs;
  const answers = new Map<Dropped, FileReceipt>();
  for (let pauseMs = 50; ; pauseMs = Math.min(pauseMs * 1.5, MAX_POLL_MS)) {
    for (const [name, waiting] of groupBy(
      dropped.filter((file) => !answers.has(file)),
      (file) => file.table,
    )) {
      const table = await tableNamed(resolver, name);
      const latest = await table.log.latest();
      const look = new Look(fileReceipts(table, latest?.version), latest);
      await inParallel(waiting, async (file) => {
        const answer = await look.answerTo(file);
        if (answer) answers.set(file, answer);
      });
    }
    if (answers.size === dropped.length || runtime.now() >= deadlineMs) break;
    if (signal?.aborted)
      throw new SiltError('cancelled', 'No longer waiting. The files are in landing, and will load.');
    onProgress?.(answers.size / dropped.length);
    await runtime.sleep(Math.min(pauseMs, deadlineMs - runtime.now()));
  }
  const note = `It is in landing, but was not loaded within ${timeoutMs / 1000} s. Is the lake running, and has any marker that it needs come?`;
  return dropped.map((file) => answers.get(file) ?? unanswered(file, note));
}
