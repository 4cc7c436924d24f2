// Looks at the files of one attempt for content that their table has had under another path: moved, compressed,
// rotated, copied or erased. It says which of them go on to load.
import { groupBy, present } from '../../base/collections.ts';
import { allSettled, inParallel } from '../../base/concurrency.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import { compareUploads } from '../order/upload-order.ts';
import { hasLineage } from '../place/lineage.ts';
import { carryOut } from './carry-out.ts';
import { ContentIndex } from './content-index.ts';
import type { Candidate } from './find-originals.ts';
import { plainContentOf } from './fingerprint.ts';
import { MoveJudge } from './judge.ts';
import { sourceOf } from './originals.ts';
import type { Screening } from './screening.ts';

/** Each commit reads all the waiting files again, so more copies than this share one. */
const MAX_LONE_COPIES = 32;

export class MoveScreen {
  readonly #at: Screening;
  readonly #index: ContentIndex;
  readonly #judge: MoveJudge;

  constructor(screening: Screening) {
    this.#at = screening;
    this.#index = new ContentIndex(screening.table, screening.receipts);
    this.#judge = new MoveJudge(screening);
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
      this.#judge.judge(candidate, found.get(candidate) ?? []),
    );
    const moves = asked.flatMap((candidate, index) => {
      const original = verdicts[index];
      return typeof original === 'object' ? [{ candidate, original }] : [];
    });
    if (moves.length > 0) {
      await carryOut(this.#at, moves);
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
    const [first] = this.#judge.deferred.toSorted(compareUploads);
    if (!first || this.#at.settings.key.length === 0) return batch;
    for (const opened of batch.filter((other) => compareUploads(other, first) > 0))
      this.#judge.defer(opened, opened.delivery.deferredFor, 0);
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
        this.#judge.defer(opened, 'turn', 0);
        return false;
      }),
    );
  }
}
