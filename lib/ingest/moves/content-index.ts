// Finds the paths under which a table has had some content, without reading its receipts. Each content is
// listed, before it loads, in a small object that is named after its first row. For a first row that is new,
// creating that object is the only request. The lists are hints: receipts say what became of a content.
import { groupBy, memoized, present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { orderOf, type ReadReceipt } from '../../receipts/receipt.ts';
import type { Receipts } from '../../receipts/receipts.ts';
import { StoredDocument } from '../../storage/document.ts';
import type { Table } from '../../table/table.ts';
import { commitTimeout } from '../../table/commit/transact.ts';
import { type Fingerprint, fingerprintOf, type PlainContent } from './fingerprint.ts';

const FOLDER = '_silt/contents/';
const SUMMARY = `${FOLDER}summary`;
const REMEDY = 'Delete its folder, and that is made again from the receipts.';
/** Where more files share a first row, the older ones move to lists that are named after their whole content. */
const MAX_PER_START = 64;
const MAX_CUT = 64;
const MAX_EQUAL = 1000;
const EARLIER_PER_LIST = 256;
/** A log that was being written when the index was made has been loaded again, or rotated, by then. */
const EARLIER_GROW_MS = 35 * 24 * 60 * 60 * 1000;

export interface Listed extends Fingerprint {
  file: string;
  /** Where a file that never lay in landing was read: a hash of its store's address, its key and its ETag. */
  source?: { store: string; key: string; etag: string };
  /** It ended within its first row. So few bytes may be the start of any file. */
  isCut?: boolean;
}

/** With a size of 0, only equal content is meant. With no `start`, any file may have grown from it. */
export type Erased = Fingerprint & { start?: string };

export interface Arrival {
  listed: Listed;
  content: PlainContent;
  /** Its path has had a file before, so its first row is probably listed. */
  isKnownPath: boolean;
  /** It lies in a landing folder, where its writer may have paused. */
  mayGrow: boolean;
}

interface List {
  contents: Listed[];
  hasOverflowed?: boolean;
}

interface Summary {
  madeMs: number;
  /** The newest loads from before the index. Their receipts do not say how they start. */
  earlier: Listed[];
  /** The other ones are spread by their hashes over this many lists. */
  earlierLists: number;
  erased: Erased[];
  /** The newest contents that ended within their first row, and so have another list once they grow. */
  cut?: Listed[];
}

function earlierKey(count: number, { sha256 }: Fingerprint): string {
  return `${FOLDER}earlier-${count}-${Number.parseInt(sha256.slice(0, 8), 16) % count}`;
}

function wholeKey({ sha256 }: Fingerprint): string {
  return `${FOLDER}whole-${sha256}`;
}

function isSame(a: Listed, b: Listed): boolean {
  return a.file === b.file && a.sha256 === b.sha256;
}

/**
 * What a path's receipt says was erased, for use under other paths. The start of a half-written file may be no more
 * than a header, so only a load that had rows stands for the files that start with it.
 */
export function erasedIn({ purged = [], entries }: ReadReceipt): Erased[] {
  return purged.flatMap(({ sha256, size }) => {
    const same = entries.filter((entry) => [entry.sha256, entry.unpacked?.sha256].includes(sha256));
    const parts = entries.flatMap((entry) => entry.parts ?? []).filter((part) => part.sha256 === sha256);
    if ([...same, ...parts].some(({ rows }) => rows === 0)) return [];
    return {
      sha256,
      size: same.some((entry) => entry.rows && fingerprintOf(entry).sha256 === sha256) ? size : 0,
    };
  });
}

export class ContentIndex {
  readonly #table: Table;
  readonly #receipts: Receipts;
  readonly #read = memoized(async (key: string) => (await this.#document<List>(key).read())?.contents ?? []);
  #summary: Promise<Summary> | undefined;

  constructor(table: Table, receipts: Receipts) {
    this.#table = table;
    this.#receipts = receipts;
  }

  /** Lists the arrivals, and gives for each the contents that it equals or starts with, oldest first. */
  async announce(arrivals: readonly Arrival[]): Promise<Map<Arrival, Listed[]>> {
    const found = new Map<Arrival, Listed[]>();
    await this.#addCut(arrivals.filter(({ content, mayGrow }) => mayGrow && content.mayBeCut));
    await inParallel(
      groupBy(arrivals, ({ content }) => content.start),
      async ([start, group]) => {
        const { contents, hasOverflowed } = await this.#add(FOLDER + start, group);
        await inParallel(group, async (arrival) => {
          const { content } = arrival;
          const overflow = hasOverflowed ? await this.#read(wholeKey(content)) : [];
          const { cut = [] } = await this.#summarize();
          const others = [...cut, ...(await this.#earlier(content)), ...overflow, ...contents];
          found.set(
            arrival,
            await content.continues(others.filter(({ file }) => file !== arrival.listed.file)),
          );
        });
      },
    );
    return found;
  }

  async hasErased(): Promise<boolean> {
    return (await this.#summarize()).erased.length > 0;
  }

  /** Whether PURGE erased rows of this content, or of one that it has grown from, under any path. */
  async isErased(content: PlainContent): Promise<boolean> {
    const { erased } = await this.#summarize();
    const alike = erased.filter(({ start = content.start }) => start === content.start);
    return (await content.continues(alike)).length > 0;
  }

  async addErased(contents: readonly Erased[]): Promise<void> {
    const made = await this.#summarize();
    await this.#update<Summary>(SUMMARY, async (summary = made) => {
      const byHash = new Map(summary.erased.map((erased) => [erased.sha256, erased]));
      for (const erased of contents) {
        const known = byHash.get(erased.sha256);
        if (!known || (known.start === undefined && erased.size >= known.size))
          byHash.set(erased.sha256, erased);
      }
      return { ...summary, erased: [...byHash.values()] };
    });
  }

  async #addCut(arrivals: readonly Arrival[]): Promise<void> {
    if (arrivals.length === 0) return;
    const made = await this.#summarize();
    await this.#update<Summary>(SUMMARY, async (summary = made) => {
      const { cut = [] } = summary;
      const unlisted = arrivals.flatMap(({ listed }) =>
        cut.some((other) => isSame(other, listed)) ? [] : { ...listed, isCut: true },
      );
      return unlisted.length > 0 ? { ...summary, cut: [...cut, ...unlisted].slice(-MAX_CUT) } : undefined;
    });
  }

  /** Returns the list as it was before. */
  async #add(key: string, group: Arrival[]): Promise<List> {
    const fresh = group.map(({ listed }) => listed);
    const isLikelyNew = group.length <= MAX_PER_START && !group.some(({ isKnownPath }) => isKnownPath);
    if (isLikelyNew && (await this.#document<List>(key).create({ contents: fresh }))) return { contents: [] };
    let before: List = { contents: [] };
    await this.#update<List>(key, async (list = { contents: [] }) => {
      before = list;
      const unlisted = group.filter(({ listed }) => !list.contents.some((other) => isSame(other, listed)));
      if (unlisted.length === 0) return undefined;
      // Of a file that keeps growing, the first and the newest content are enough.
      const outgrown = await inParallel(
        unlisted,
        async ({ listed, content }) =>
          await content.continues(list.contents.filter(({ file }) => file === listed.file).slice(1)),
      );
      const dropped = new Set(outgrown.flat());
      const all = [
        ...list.contents.filter((other) => !dropped.has(other)),
        ...unlisted.map(({ listed }) => listed),
      ];
      const overflow = all.slice(0, -MAX_PER_START);
      await inParallel(groupBy(overflow, wholeKey), ([whole, equal]) =>
        this.#update<List>(whole, async ({ contents } = { contents: [] }) => ({
          contents: [...contents.filter((other) => !equal.some((one) => isSame(one, other))), ...equal].slice(
            -MAX_EQUAL,
          ),
        })),
      );
      return {
        contents: all.slice(-MAX_PER_START),
        hasOverflowed: list.hasOverflowed ?? (overflow.length > 0 || undefined),
      };
    });
    return before;
  }

  async #earlier(content: PlainContent): Promise<Listed[]> {
    const { madeMs, earlier, earlierLists } = await this.#summarize();
    const mayHaveGrown = content.canGrow && this.#table.runtime.now() < madeMs + EARLIER_GROW_MS;
    const older = earlierLists > 0 ? await this.#read(earlierKey(earlierLists, content)) : [];
    const isEqual = ({ sha256 }: Listed): boolean => sha256 === content.sha256;
    return [...older.filter(isEqual), ...(mayHaveGrown ? earlier : earlier.filter(isEqual))];
  }

  #summarize(): Promise<Summary> {
    const read = async (): Promise<Summary> => {
      let summary: Summary | undefined;
      await this.#update<Summary>(SUMMARY, async (stored) => {
        summary = stored ?? (await this.#fromReceipts());
        return stored ? undefined : summary;
      });
      return present(summary);
    };
    return (this.#summary ??= read());
  }

  /** Done once for each table. */
  async #fromReceipts(): Promise<Summary> {
    const { runtime } = this.#table;
    const receipts = await this.#receipts.list();
    const loads = receipts
      .flatMap(({ file, entries }) => entries.map((entry) => ({ ...entry, file: entry.file ?? file })))
      .filter(({ status, rows, parts }) => status === 'committed' && rows && !parts)
      .toSorted((a, b) => orderOf(a) - orderOf(b))
      .map((entry): Listed => ({ file: entry.file, ...fingerprintOf(entry) }));
    const older = loads.slice(0, -EARLIER_PER_LIST);
    const earlierLists = Math.ceil(older.length / EARLIER_PER_LIST);
    await inParallel(
      groupBy(older, (listed) => earlierKey(earlierLists, listed)),
      ([key, contents]) => this.#document<List>(key).put({ contents }),
    );
    const earlier = loads.slice(-EARLIER_PER_LIST);
    return { madeMs: runtime.now(), earlier, earlierLists, erased: receipts.flatMap(erasedIn) };
  }

  #document<T extends object>(key: string): StoredDocument<T> {
    return new StoredDocument(this.#table.log.store, key, REMEDY);
  }

  #update<T extends object>(key: string, change: (value?: T) => Promise<T | undefined>): Promise<unknown> {
    const { runtime, limits } = this.#table;
    return this.#document<T>(key).update(
      { runtime, limits, timedOut: () => commitTimeout(this.#table) },
      change,
    );
  }
}
