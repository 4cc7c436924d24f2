// Turns the hints of the index of contents into originals, by reading the receipts of the paths that it lists.
import { posix } from 'node:path';
import { memoized } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { type ReadReceipt, type ReceiptEntry, receiptPath, statusOf } from '../../receipts/receipt.ts';
import type { Receipts } from '../../receipts/receipts.ts';
import type { Table } from '../../table/table.ts';
import { uncompressedName } from '../landing/landing-path.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import type { IngestSettings } from '../settings.ts';
import type { Arrival, Listed } from './content-index.ts';
import { fingerprintOf, type PlainContent } from './fingerprint.ts';
import { isSameLoad } from './move-loads.ts';
import { isSameFile, type Original, type Surroundings } from './originals.ts';

/** Of many equal files, only this many are asked about. */
const MAX_ORIGINALS = 16;

export interface OriginalSearch extends Surroundings {
  table: Table;
  base: Snapshot | undefined;
  settings: IngestSettings;
  receipts: Receipts;
}

export type Candidate = Arrival & { opened: OpenReceipt };

/** The loads whose content this one equals, or starts with. */
export async function continued(content: PlainContent, loads: ReceiptEntry[]): Promise<ReceiptEntry[]> {
  const found = await content.continues(loads.map((entry) => ({ ...fingerprintOf(entry), entry })));
  return found.map(({ entry }) => entry);
}

export class OriginalFinder {
  readonly #at: OriginalSearch;
  readonly #receiptOf = memoized((file: string) => this.#at.receipts.read(file));

  constructor(search: OriginalSearch) {
    this.#at = search;
  }

  /** The likeliest first: the same name in another folder, and then the newest. */
  async find(candidate: Candidate, listed: Listed[]): Promise<Original[]> {
    const { table } = this.#at;
    const stemOf = (file: string): string => uncompressedName(posix.basename(file));
    const [path, stem] = [receiptPath(table.name, candidate.opened.file), stemOf(candidate.opened.file)];
    const others = [...new Map(listed.map((other) => [receiptPath(table.name, other.file), other]))]
      .flatMap(([otherPath, other]) => (otherPath === path ? [] : other))
      .toReversed()
      .toSorted((a, b) => Number(stemOf(b.file) === stem) - Number(stemOf(a.file) === stem));
    const originals = await inParallel(others.slice(0, MAX_ORIGINALS), (other) =>
      this.#originalAt(candidate, other),
    );
    return originals
      .filter((original) => original !== undefined)
      .toSorted((a, b) => fingerprintOf(b.last).size - fingerprintOf(a.last).size);
  }

  async #originalAt(
    { content, opened }: Candidate,
    { file, source, isCut }: Listed,
  ): Promise<Original | undefined> {
    const receipt = await this.#receiptOf(file);
    if (this.#at.settings.quarantinesRows) await this.#noteAbandoned({ content, opened }, file, receipt);
    const held = receipt.entries.filter(
      ({ status, movedTo, parts }) => (status === 'committed' || movedTo) && !parts,
    );
    const loads: ReceiptEntry[] = [];
    for (const entry of await continued(content, held))
      if (!entry.movedTo || (await this.#isStranded(entry, entry.movedTo))) loads.push(entry);
    const statusNow = (entry: ReceiptEntry): string =>
      statusOf({ ...entry, status: 'committed' }, this.#at.base);
    const withRows = (status: string): ReceiptEntry[] =>
      loads.some((entry) => entry.rows && statusNow(entry) === status)
        ? loads.filter((entry) => statusNow(entry) === status)
        : [];
    const longest = [...withRows('removed'), ...withRows('committed')].at(-1);
    const last = longest ?? loads.findLast((entry) => statusNow(entry) === 'committed');
    if (!last) return undefined;
    const original = { file: last.file ?? file, receipt, loads, last, source };
    // Many files share a header, or the start of a row. That counts only for the very file, which it may have cut.
    return (longest && !isCut) || (await isSameFile(original, opened.delivery)) ? original : undefined;
  }

  async #noteAbandoned(
    { content, opened }: Pick<Candidate, 'content' | 'opened'>,
    file: string,
    { entries }: ReadReceipt,
  ): Promise<void> {
    const unfinished = entries.filter(
      ({ status, sha256 }) =>
        status === 'pending' &&
        !entries.some((other) => other.version !== undefined && other.sha256 === sha256),
    );
    const tries = unfinished.filter(({ sha256 }) => sha256 === opened.content.sha256);
    tries.push(...(await continued(content, unfinished)));
    if (tries.length === 0 || (await this.#at.landing.head(file))) return;
    (opened.abandoned ??= []).push(...tries.map(({ sha256 }) => ({ file, sha256 })));
  }

  /** Whether a process died after it had freed the old path, and before it had written the new one's receipt. */
  async #isStranded(load: ReceiptEntry, to: string): Promise<boolean> {
    return !(await this.#receiptOf(to)).entries.some((entry) => isSameLoad(entry, load) || entry.copyOf);
  }
}

/** False where the file only starts with the original's content. */
export function hasContentOf({ content }: Candidate, { last }: Original): boolean {
  return fingerprintOf(last).sha256 === content.sha256;
}
