// Looks at the files of one attempt for content that their table has had under another path: moved, compressed,
// rotated, copied or erased. A move by `gzip` or in S3 is a copy and then a deletion, so a copy waits a moment.
import { groupBy, present } from '../../base/collections.ts';
import { allSettled, inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { isEnabled } from '../../protocol/properties.ts';
import { isLive, orderOf, type ReadReceipt, type ReceiptEntry } from '../../receipts/receipt.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import { identityOf, type OpenReceipt } from '../load/open-receipt.ts';
import { ContentIndex, type Listed } from './content-index.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';
import { isWatched, WATCH_MS } from './equal-copies.ts';
import { fingerprintOf, plainContentOf } from './fingerprint.ts';
import { uncompressedName } from '../landing/landing-path.ts';
import { type Candidate, continued, OriginalFinder, type OriginalSearch } from './find-originals.ts';
import { hasLineage } from '../place/lineage.ts';
import { isSameLoad, releaseLoads, takeOverLoads } from './move-loads.ts';
import { departureOf, moveOf, type Original, sourceOf, isOtherPartition } from './originals.ts';
import { asDuplicate, type FileReceipt, receiptsOf } from '../load/receipt-view.ts';
import { compareUploads } from '../order/upload-order.ts';

const WAIT_MS = 2000;
/** Where a table gives no rows back, an original is given longer to go. */
const LONG_WAIT_MS = 10_000;
/** Each commit reads all the waiting files again, so more copies than this share one. */
const MAX_LONE_COPIES = 32;

/** What a load leaves for its dispatcher to do. */
export interface FollowUps {
  /** It has no answer yet, and is to be delivered again after this long. */
  defer(delivery: Delivery, waitMs: number): void;
  /** It has loaded as a copy, or is about to, and its original may yet go. */
  watch(delivery: Delivery): void;
  /** Its earlier file has moved away, so what was rejected for taking that name can load. */
  freed(receipt: ReadReceipt): void;
}

export interface Screening extends OriginalSearch {
  followUps: FollowUps;
  reject(opened: OpenReceipt, error: SiltError): Promise<void>;
  /** Answers a file that is to load nothing. */
  pass(opened: OpenReceipt, entry: ReceiptEntry | undefined, answer: FileReceipt[]): Promise<void>;
}

/** `load`: go on to load it. An original: it was moved from there. Undefined: it has been answered or put off. */
type Verdict = 'load' | Original | undefined;

function equalBatch(table: string, file: string, { file: original }: Original, isEqual: boolean): SiltError {
  const name = file.slice(file.indexOf('/') + 1);
  const folder = file.includes('/') ? file.slice(0, file.indexOf('/')) : table;
  return new SiltError(
    'repeated_file',
    `It ${isEqual ? 'has the same content as' : 'starts with the whole content of'} ${original}, which is loaded and is no longer there. It may be that file, or a new batch. ` +
      `To load its rows again, run silt ingest --force ${folder} <a copy of it> --as ${name}. To leave them out, run silt unload ${folder} ${file}.`,
  );
}

export class MoveScreen {
  readonly #at: Screening;
  readonly #index: ContentIndex;
  readonly #deferred: OpenReceipt[] = [];
  readonly #originals: OriginalFinder;

  constructor(screening: Screening) {
    this.#at = screening;
    this.#index = new ContentIndex(screening.table, screening.receipts);
    this.#originals = new OriginalFinder(screening);
  }

  /** Returns the files that go on to be decided by their own receipts. Any other has its answer, or is read again. */
  async run(batch: OpenReceipt[]): Promise<OpenReceipt[]> {
    const files = batch.filter(({ content }) => !content.belongs && content.size > 0);
    const candidates = await inParallel(files, (opened) => this.#candidateOf(opened));
    const [found] = await allSettled([this.#index.announce(candidates), this.#markErased(batch, candidates)]);
    const { settings } = this.#at;
    if (settings.mode === 'snapshot' || settings.marker !== undefined) return batch;
    const asked = candidates.filter(({ opened }) => !opened.delivery.isForced && !opened.delivery.refusal);
    const verdicts = await inParallel(asked, (candidate) =>
      this.#judge(candidate, found.get(candidate) ?? []),
    );
    const moves = asked.flatMap((candidate, index) => {
      const original = verdicts[index];
      return typeof original === 'object' ? [{ candidate, original }] : [];
    });
    if (moves.length > 0) {
      await this.#move(moves);
      // The other files are read again, since one may have taken a name that is now free.
      return [];
    }
    const loading = asked.filter((_, index) => verdicts[index] === 'load');
    const going = new Set(this.#withoutTwins(loading).map(({ opened }) => opened));
    const judged = new Set(asked.map(({ opened }) => opened));
    return this.#withCopiesApart(
      this.#inOrder(batch.filter((opened) => going.has(opened) || !judged.has(opened))),
    );
  }

  /** Under a key, a file must not overtake one that waits: not every table can place the late one's rows. */
  #inOrder(batch: OpenReceipt[]): OpenReceipt[] {
    const [first] = this.#deferred.toSorted(compareUploads);
    if (!first || this.#at.settings.key.length === 0) return batch;
    for (const opened of batch.filter((other) => compareUploads(other, first) > 0))
      this.#defer(opened, opened.delivery.deferredFor, 0);
    return batch.filter(({ delivery }) => !delivery.answer);
  }

  /** Without lineage, or under a key, a copy is taken back by undoing its commit. So it gets a commit to itself. */
  #withCopiesApart(batch: OpenReceipt[]): OpenReceipt[] {
    const { base, settings } = this.#at;
    const copies = batch.filter(({ copyOf }) => copyOf);
    if (!base || copies.length === 0 || (hasLineage(base.schema) && settings.key.length === 0)) return batch;
    if (copies.length > MAX_LONE_COPIES) return batch;
    const oldestFirst = batch.toSorted(compareUploads);
    return oldestFirst.slice(0, oldestFirst.findIndex(({ copyOf }) => copyOf) || 1);
  }

  async #candidateOf(opened: OpenReceipt): Promise<Candidate> {
    const { delivery, file, receipt } = opened;
    const content = await plainContentOf(present(opened.content.parts[0]), delivery.store);
    const listed = { file, sha256: content.sha256, size: content.size, source: sourceOf(delivery) };
    const mayGrow = delivery.origin === 'landing' && isEditedInPlace(delivery.store);
    return { opened, content, listed, mayGrow, isKnownPath: receipt.stored !== undefined };
  }

  async #markErased(batch: OpenReceipt[], candidates: Candidate[]): Promise<void> {
    if (batch.length === 0 || !(await this.#index.hasErased())) return;
    for (const { opened, content } of candidates)
      opened.content.isErased = await this.#index.isErased(content);
    for (const opened of batch.filter(({ content }) => content.belongs))
      for (const part of opened.content.parts.filter(({ object }) => object.size > 0))
        opened.content.isErased ||= await this.#index.isErased(
          await plainContentOf(part, opened.delivery.store),
        );
  }

  async #judge(candidate: Candidate, listed: Listed[]): Promise<Verdict> {
    const { opened, content } = candidate;
    const { delivery, receipt } = opened;
    // A copy that has changed may turn out to have been moved first.
    if (delivery.origin === 'landing' && !delivery.deferredFor && receipt.entries.some(isWatched)) {
      this.#at.followUps.watch(delivery);
      this.#defer(opened, 'turn', 0);
      return undefined;
    }
    const isOvertaken =
      this.#at.settings.mode === 'replace' &&
      receipt.entries.some(
        (entry) => entry.status === 'committed' && !entry.loadedAs && orderOf(entry) > opened.uploadedUs,
      );
    if (listed.length === 0 || isOvertaken) return 'load';
    // What this path has loaded itself is for its own receipt to judge.
    const own = await continued(
      content,
      receipt.entries.filter(({ status }) => status === 'committed'),
    );
    if (own.some((entry) => fingerprintOf(entry).sha256 === content.sha256)) return 'load';
    const isGrowing = own.some((entry) => entry.rows !== 0 && isLive(entry, this.#at.base));
    const originals = (await this.#originals.find(candidate, listed)).filter(
      (original) => !isGrowing || this.#isEqual(candidate, original),
    );
    const { table, base } = this.#at;
    const times = { cameMs: opened.uploadedUs / 1000, nowMs: table.runtime.now() };
    const allFates = await inParallel(originals, async (original) => {
      const gone = original.last.movedTo ? { afterMs: 0 } : await departureOf(this.#at, original, delivery);
      const move = original.last.movedTo ? 'sure' : gone && moveOf(original, gone, delivery, times);
      const isIn = isLive({ ...original.last, status: 'committed' }, base);
      // In a bucket, an original that is still there may be about to go.
      const isApart = isOtherPartition(original, delivery, !gone || move === 'sure');
      return { original, gone, move, isIn, isApart };
    });
    const fates = allFates.filter(({ isApart }) => !isApart);
    const apart = allFates.find(({ isApart, isIn }) => isApart && isIn);
    if (apart) opened.notes = [this.#likenessNote(candidate, apart.original)];
    // Whoever sends a file that was unloaded wants it in, under whatever name.
    const isSent = delivery.origin !== 'landing' || receipt.handledSha256?.[opened.file] === null;
    const moved =
      fates.find(({ move, isIn }) => move && isIn) ?? fates.find(({ move }) => move === 'sure' && !isSent);
    const staying = fates.filter(({ gone }) => !gone);
    const loaded = staying.filter(({ isIn }) => isIn).map(({ original }) => original);
    // A slow copy has been loading as a growing file. Its rows are taken back once it is whole and its original has gone.
    if (isGrowing) return this.#loadAsCopy(candidate, moved?.isIn ? [moved.original] : loaded);
    if (moved) {
      const isBusy = Object.keys(moved.original.receipt.loading ?? {}).length > 0;
      return isBusy && this.#wait(opened, WAIT_MS, times.nowMs) ? undefined : moved.original;
    }
    if (opened.content.isErased) return 'load';
    if (await this.#passIfOriginal(candidate, loaded)) return undefined;
    const removed = loaded.length > 0 || isSent ? [] : staying.map(({ original }) => original);
    if (this.#holdIfArchive(candidate, removed)) return undefined;
    const waitMs =
      base && isEnabled(base.metadata.configuration, 'delta.appendOnly') ? LONG_WAIT_MS : WAIT_MS;
    if ((loaded.length > 0 || removed.length > 0) && this.#wait(opened, waitMs, times.cameMs))
      return undefined;
    const longGone = loaded.length === 0 && fates.find(({ isIn }) => isIn)?.original;
    // A slow move of a file that was removed must not bring its rows back, so that copy is watched too.
    if (!longGone) return this.#loadAsCopy(candidate, [...loaded, ...removed]);
    const isEqual = this.#isEqual(candidate, longGone);
    // A full export often starts with all of the one before, and a key doubles none of its rows.
    if (!isEqual && this.#at.settings.key.length > 0) return this.#loadAsCopy(candidate, [longGone]);
    await this.#at.reject(opened, equalBatch(table.name, opened.file, longGone, isEqual));
    return undefined;
  }

  #isEqual({ content }: Candidate, { last }: Original): boolean {
    return fingerprintOf(last).sha256 === content.sha256;
  }

  /** True if the file is itself what an equal file was moved from: its event came late, or it has been sent again. */
  async #passIfOriginal(candidate: Candidate, loaded: Original[]): Promise<boolean> {
    const { opened, content } = candidate;
    const { delivery, receipt, file } = opened;
    const { table, base, landing } = this.#at;
    const equal = loaded.filter((original) => this.#isEqual(candidate, original));
    const left = receipt.entries.find(
      (entry) => entry.movedTo && fingerprintOf(entry).sha256 === content.sha256,
    );
    const isTaken = receipt.entries.some((entry) => isLive(entry, base));
    const moved = left && !isTaken && equal.find(({ last }) => isSameLoad(last, left));
    // It may be on its way back, by a copy and a deletion.
    if (moved) {
      if (this.#wait(opened, WAIT_MS, opened.uploadedUs / 1000)) return true;
      const answer = receiptsOf(table.name, { ...moved.last, file }, base);
      await this.#at.pass(opened, undefined, answer.map(asDuplicate));
      return true;
    }
    const later = equal.find(({ last }) => {
      const laterUs = orderOf(last) - opened.uploadedUs;
      return laterUs >= -1_000_000 && laterUs < WATCH_MS * 1000;
    });
    if (!later || delivery.origin !== 'landing' || delivery.object.versionId === undefined) return false;
    const lying = await landing.head(file);
    if ((lying?.versionId ?? lying?.etag) === uploadOf(delivery)) return false;
    const entry: ReceiptEntry = {
      file,
      sha256: opened.content.sha256,
      size: opened.content.size,
      upload: uploadOf(delivery),
      uploadedUs: opened.uploadedUs,
      status: 'superseded',
      at: new Date(table.runtime.now()).toISOString(),
      notes: [`It was moved to ${later.file}, and loaded under that name.`],
    };
    await this.#at.pass(opened, entry, receiptsOf(table.name, entry, base));
    return true;
  }

  /**
   * The archive of a removed file is left to later sweeps, for as long as a copy would be watched. Its rows could
   * be taken back, but a dropped table would have been made again.
   */
  #holdIfArchive(candidate: Candidate, removed: Original[]): boolean {
    const { opened } = candidate;
    const { table, base } = this.#at;
    const original = removed.find(
      (other) => other.file === uncompressedName(opened.file) && this.#isEqual(candidate, other),
    );
    const nowMs = table.runtime.now();
    if (!original || nowMs >= opened.uploadedUs / 1000 + WATCH_MS) return false;
    const notes = [
      `It is ${original.file} compressed, and that was removed from the table. It loads only if that file is still there after ${WATCH_MS / 60_000} minutes. To load it now, use silt drop, silt ingest or an upload.`,
    ];
    const at = new Date(nowMs).toISOString();
    opened.delivery.answer = receiptsOf(
      table.name,
      { ...identityOf(opened), status: 'pending', at, notes },
      base,
    );
    return true;
  }

  /** Puts the file off, to see whether its original goes. False if it has waited already, or a caller waits for its answer. */
  #wait(opened: OpenReceipt, waitMs: number, sinceMs: number): boolean {
    const { delivery } = opened;
    if (delivery.origin !== 'landing' || delivery.deferredFor === 'original') return false;
    const leftMs = Math.min(waitMs, sinceMs + waitMs - this.#at.table.runtime.now());
    if (leftMs <= 0) return false;
    this.#defer(opened, 'original', leftMs);
    return true;
  }

  #defer(opened: OpenReceipt, deferredFor: Delivery['deferredFor'], waitMs: number): void {
    const { delivery } = opened;
    this.#deferred.push(opened);
    const { answer: _, ...unanswered } = delivery;
    this.#at.followUps.defer({ ...unanswered, deferredFor }, waitMs);
    delivery.answer = [];
  }

  #likenessNote(candidate: Candidate, original: Original): string {
    const how = this.#isEqual(candidate, original)
      ? 'has the same content as'
      : 'starts with the whole content of';
    return `It ${how} ${original.file}, which was loaded in version ${original.last.version}.`;
  }

  #loadAsCopy(candidate: Candidate, originals: Original[]): 'load' {
    const { opened } = candidate;
    const [first] = originals;
    if (!first) return 'load';
    opened.notes = [this.#likenessNote(candidate, first)];
    const files = originals.flatMap((original) => (this.#isEqual(candidate, original) ? original.file : []));
    if (opened.delivery.origin !== 'landing' || files.length === 0) return 'load';
    opened.copyOf = { files, untilMs: this.#at.table.runtime.now() + WATCH_MS };
    this.#at.followUps.watch(opened.delivery);
    return 'load';
  }

  /** Of equal files that land together, the oldest goes first. The others then find it loaded. */
  #withoutTwins(candidates: Candidate[]): Candidate[] {
    const oldestFirst = candidates.toSorted((a, b) => compareUploads(a.opened, b.opened));
    return [...groupBy(oldestFirst, ({ content }) => content.sha256).values()].flatMap((twins) =>
      twins.filter(({ opened }, index) => {
        const { delivery } = opened;
        if (index === 0 || opened.copyOf || delivery.deferredFor) return true;
        if (delivery.origin !== 'landing') {
          opened.notes ??= [`It has the same content as ${twins[0]?.opened.file}.`];
          return true;
        }
        this.#defer(opened, 'turn', 0);
        return false;
      }),
    );
  }

  /** Every old path is freed first, since a rotation moves one file to where another was. */
  async #move(moves: { candidate: Candidate; original: Original }[]): Promise<void> {
    const { table, base, settings, followUps } = this.#at;
    const released = await inParallel(moves, ({ candidate, original }) =>
      releaseLoads(table, original, candidate.opened.file),
    );
    await inParallel(moves.entries(), async ([index, { candidate }]) => {
      const original = released[index];
      if (!original) return;
      const { delivery, file, content, uploadedUs } = candidate.opened;
      const isEqual = this.#isEqual(candidate, original);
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
}
