// Decides what a file is whose content the table has had under another path: a move, a copy, or a new batch.
// A move by `gzip` or in S3 is a copy and then a deletion, so a copy waits a moment.
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { isLive, orderOf, type ReceiptEntry } from '../../receipts/receipt.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';
import { uncompressedName } from '../landing/landing-path.ts';
import { identityOf, type OpenReceipt } from '../load/open-receipt.ts';
import { asDuplicate, receiptsOf } from '../load/receipt-view.ts';
import type { Listed } from './content-index.ts';
import { isWatched, MAX_PAUSE_MS, WATCH_MS } from './equal-copies.ts';
import { type Candidate, continued, hasContentOf, OriginalFinder } from './find-originals.ts';
import { fingerprintOf } from './fingerprint.ts';
import { isSameLoad } from './move-loads.ts';
import { departureOf, isOtherPartition, moveOf, type Original } from './originals.ts';
import type { Screening } from './screening.ts';

const WAIT_MS = 2000;
const WATCH_TEXT = `${WATCH_MS / 60_000} minutes`;

/** `load`: go on to load it. An original: it was moved from there. Undefined: it has been answered or put off. */
type Verdict = 'load' | Original | undefined;

/** What has become of an original. */
interface Fate {
  original: Original;
  isGone: boolean;
  move: ReturnType<typeof moveOf>;
  /** Its rows are in the table. */
  isIn: boolean;
  /** It lies under another value of a `key=value` folder, so the same bytes make other rows. */
  isApart: boolean;
}

function likeness(candidate: Candidate, original: Original): string {
  const how = hasContentOf(candidate, original)
    ? 'has the same content as'
    : 'starts with the whole content of';
  return `It ${how} ${original.file}`;
}

function likenessNote(candidate: Candidate, original: Original): string {
  return `${likeness(candidate, original)}, which was loaded in version ${original.last.version}.`;
}

function equalBatch(table: string, candidate: Candidate, original: Original): SiltError {
  const { file } = candidate.opened;
  const name = file.slice(file.indexOf('/') + 1);
  const folder = file.includes('/') ? file.slice(0, file.indexOf('/')) : table;
  return new SiltError(
    'repeated_file',
    `${likeness(candidate, original)}, which is loaded and is no longer there. It may be that file, or a new batch. ` +
      `To load its rows again, run silt ingest --force ${folder} <a copy of it> --as ${name}. To leave them out, run silt unload ${folder} ${file}.`,
  );
}

export class MoveJudge {
  readonly deferred: OpenReceipt[] = [];
  readonly #at: Screening;
  readonly #originals: OriginalFinder;

  constructor(screening: Screening) {
    this.#at = screening;
    this.#originals = new OriginalFinder(screening);
  }

  /** `listed` is what the table's index of contents has on this one. */
  async judge(candidate: Candidate, listed: Listed[]): Promise<Verdict> {
    const { opened, content } = candidate;
    const { delivery, receipt } = opened;
    // A copy that has changed may turn out to have been moved first.
    if (delivery.origin === 'landing' && !delivery.deferredFor && receipt.entries.some(isWatched)) {
      this.#at.followUps.watch(delivery);
      this.defer(opened, 'turn', 0);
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
      (original) => !isGrowing || hasContentOf(candidate, original),
    );
    const allFates = await inParallel(originals, (original) => this.#fateOf(original, opened));
    const fates = allFates.filter(({ isApart }) => !isApart);
    const apart = allFates.find(({ isApart, isIn }) => isApart && isIn);
    if (apart) opened.notes = [likenessNote(candidate, apart.original)];
    // Whoever sends a file that was unloaded wants it in, under whatever name.
    const isSent = delivery.origin !== 'landing' || receipt.handledSha256?.[opened.file] === null;
    const moved =
      fates.find(({ move, isIn }) => move && isIn) ?? fates.find(({ move }) => move === 'sure' && !isSent);
    // A slow copy has been loading as a growing file. Its rows are taken back once it is whole and its original has gone.
    if (isGrowing) return this.#loadAsCopy(candidate, moved?.isIn ? [moved.original] : staying(fates, true));
    if (!moved) return this.#judgeUnmoved(candidate, fates, isSent);
    const isBusy = Object.keys(moved.original.receipt.loading ?? {}).length > 0;
    return isBusy && this.#wait(opened, WAIT_MS, this.#at.table.runtime.now()) ? undefined : moved.original;
  }

  async #fateOf(original: Original, { delivery, uploadedUs }: OpenReceipt): Promise<Fate> {
    const times = { cameMs: uploadedUs / 1000, nowMs: this.#at.table.runtime.now() };
    const gone = original.last.movedTo ? { afterMs: 0 } : await departureOf(this.#at, original, delivery);
    const move = original.last.movedTo ? 'sure' : gone && moveOf(original, gone, delivery, times);
    const isIn = isLive({ ...original.last, status: 'committed' }, this.#at.base);
    // In a bucket, an original that is still there may be about to go.
    const isApart = isOtherPartition(original, delivery, !gone || move === 'sure');
    return { original, isGone: !!gone, move, isIn, isApart };
  }

  async #judgeUnmoved(candidate: Candidate, fates: Fate[], isSent: boolean): Promise<Verdict> {
    const { opened } = candidate;
    if (opened.content.isErased) return 'load';
    const loaded = staying(fates, true);
    if (await this.#passIfOriginal(candidate, loaded)) return undefined;
    const removed = loaded.length > 0 || isSent ? [] : staying(fates, false);
    if (this.#holdIfArchive(candidate, removed)) return undefined;
    if ((loaded.length > 0 || removed.length > 0) && this.#wait(opened, WAIT_MS, opened.uploadedUs / 1000))
      return undefined;
    if (!isSent && this.#holdIfAppendOnly(candidate, [...loaded, ...removed])) return undefined;
    const longGone = loaded.length === 0 && fates.find(({ isIn }) => isIn)?.original;
    // A slow move of a file that was removed must not bring its rows back, so that copy is watched too.
    if (!longGone) return this.#loadAsCopy(candidate, [...loaded, ...removed]);
    // A full export often starts with all of the one before, and a key doubles none of its rows.
    if (!hasContentOf(candidate, longGone) && this.#at.settings.key.length > 0)
      return this.#loadAsCopy(candidate, [longGone]);
    await this.#at.reject(opened, equalBatch(this.#at.table.name, candidate, longGone));
    return undefined;
  }

  /** True if the file is itself what an equal file was moved from: its event came late, or it has been sent again. */
  async #passIfOriginal(candidate: Candidate, loaded: Original[]): Promise<boolean> {
    const { opened, content } = candidate;
    const { delivery, receipt, file } = opened;
    const { table, base, landing } = this.#at;
    const equal = loaded.filter((original) => hasContentOf(candidate, original));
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

  /** The rows of a removed file's archive could be taken back, but a dropped table would have been made again. */
  #holdIfArchive(candidate: Candidate, removed: Original[]): boolean {
    const { opened } = candidate;
    const original = removed.find(
      (other) => other.file === uncompressedName(opened.file) && hasContentOf(candidate, other),
    );
    return (
      !!original &&
      this.#hold(opened, `It is ${original.file} compressed, and that was removed from the table.`)
    );
  }

  /** Such a table could not give the rows back, if the copy proved to be a move. */
  #holdIfAppendOnly(candidate: Candidate, originals: Original[]): boolean {
    const { base } = this.#at;
    if (!base || !isEnabled(base.metadata.configuration, 'delta.appendOnly')) return false;
    const original = originals.find((other) => hasContentOf(candidate, other));
    return (
      !!original &&
      this.#hold(candidate.opened, `${likeness(candidate, original)}, and the table only takes appends.`)
    );
  }

  /** Leaves the file pending for as long as a loaded copy would be watched. False once that time is over. */
  #hold(opened: OpenReceipt, why: string): boolean {
    const { table, base, followUps } = this.#at;
    const nowMs = table.runtime.now();
    const leftMs = opened.uploadedUs / 1000 + WATCH_MS - nowMs;
    if (leftMs <= 0) return false;
    const notes = [
      `${why} It loads only if that file is still there after ${WATCH_TEXT}. To load it now, use silt drop, silt ingest or an upload.`,
    ];
    const at = new Date(nowMs).toISOString();
    const entry: ReceiptEntry = { ...identityOf(opened), status: 'pending', at, notes };
    opened.delivery.answer = receiptsOf(table.name, entry, base);
    followUps.hold(opened.delivery, Math.min(leftMs, MAX_PAUSE_MS));
    return true;
  }

  /** Puts the file off, to see whether its original goes. False if it has waited already, or a caller waits for its answer. */
  #wait(opened: OpenReceipt, waitMs: number, sinceMs: number): boolean {
    const { delivery } = opened;
    if (delivery.origin !== 'landing' || delivery.deferredFor === 'original') return false;
    const leftMs = Math.min(waitMs, sinceMs + waitMs - this.#at.table.runtime.now());
    if (leftMs <= 0) return false;
    this.defer(opened, 'original', leftMs);
    return true;
  }

  defer(opened: OpenReceipt, deferredFor: Delivery['deferredFor'], waitMs: number): void {
    const { delivery } = opened;
    this.deferred.push(opened);
    const { answer: _, ...unanswered } = delivery;
    this.#at.followUps.defer({ ...unanswered, deferredFor }, waitMs);
    delivery.answer = [];
  }

  #loadAsCopy(candidate: Candidate, originals: Original[]): 'load' {
    const { opened } = candidate;
    const [first] = originals;
    if (!first) return 'load';
    opened.notes = [likenessNote(candidate, first)];
    const files = originals.flatMap((original) => (hasContentOf(candidate, original) ? original.file : []));
    if (opened.delivery.origin !== 'landing' || files.length === 0) return 'load';
    opened.copyOf = { files, untilMs: this.#at.table.runtime.now() + WATCH_MS };
    this.#at.followUps.watch(opened.delivery);
    return 'load';
  }
}

/** The originals that are still in landing, and whose rows are in the table, or are not. */
function staying(fates: Fate[], areIn: boolean): Original[] {
  return fates.filter(({ isGone, isIn }) => !isGone && isIn === areIn).map(({ original }) => original);
}
