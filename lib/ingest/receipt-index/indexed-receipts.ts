// A table's receipts as one request sees them. The index only says which to read: every answer comes from the
// receipts themselves.
import { memoized, toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { stateOf } from '../../receipts/change-flags.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import type { NamedReceipt } from '../../receipts/receipts.ts';
import type { Restore } from '../../receipts/restores.ts';
import type { Table } from '../../table/table.ts';
import {
  type Changes,
  changesOf,
  commitsBehind,
  flaggedChanges,
  type OpenIndex,
  openIndex,
} from './changes.ts';
import { answeredByMarkers, type PageReader } from './markers.ts';
import { filterTest } from './path-filter.ts';
import { needsAttention, type Row, rowOf } from './rows.ts';
import { type Page, PAGE_ROWS, readFilters, readPage } from './stored-index.ts';
import { storeReadings } from './update.ts';

/** A reader that had to read this many receipts and log entries stores what it found. */
const WORTH_STORING = 128;

export class IndexedReceipts implements PageReader {
  readonly table: Table;
  readonly latest: Snapshot | undefined;
  readonly pages: Page[];
  /** All that lie outside the pages, up to date. */
  rows: Row[] = [];
  readonly read = memoized((name: string) => this.#index.receipts.readNamed(name));
  readonly #index: OpenIndex;
  readonly #page = memoized((page: Page) => this.#readPage(page));
  #overridden = new Set<string>();
  #filters: Promise<Record<string, string>> | undefined;
  #everyRow: Promise<Row[]> | undefined;

  private constructor(index: OpenIndex, pages: Page[]) {
    this.#index = index;
    this.table = index.table;
    this.latest = index.latest;
    this.pages = pages;
  }

  /**
   * A commit never makes a receipt need attention, so whoever wants only those does without the log. Nothing tells
   * the index of a load that is under way, so the receipts of `paths` are read in any case.
   */
  static async open(
    table: Table,
    scope: 'all' | 'attention' = 'all',
    paths: readonly string[] = [],
  ): Promise<IndexedReceipts> {
    const index = await openIndex(table);
    const skipsLog = scope === 'attention' && !!index.since && index.since.flags.length < WORTH_STORING;
    const changes = skipsLog ? flaggedChanges(index) : await changesOf(index);
    const receipts = new IndexedReceipts(index, changes.pages);
    const asked = index.since ? paths.flatMap((path) => index.receipts.namesOf(path)) : [];
    await receipts.#catchUp({ ...changes, names: [...new Set([...changes.names, ...asked])] }, !skipsLog);
    return receipts;
  }

  async #catchUp(changes: Changes, mayStore: boolean): Promise<void> {
    const index = this.#index;
    const readings = await inParallel(changes.names, async (name) => {
      const { stored, receipt } = await this.read(name);
      return { name, state: stateOf(stored), row: stored && rowOf(name, stored, receipt) };
    });
    const changed = new Set(changes.names);
    // An opaque row has no entries, so its receipt's stand in for them.
    const fresh = await inParallel(
      readings.flatMap(({ row }) => row ?? []),
      async (row) => (row.isOpaque ? { ...row, entries: await this.#entriesOf(row.name) } : row),
    );
    this.rows = [...changes.rows.filter(({ name }) => !changed.has(name)), ...fresh];
    this.#overridden = new Set([...changed, ...this.rows.map(({ name }) => name)]);
    const saved = readings.filter(({ row }) => !row?.isOpaque).length + commitsBehind(index);
    const isLarge = this.pages.length > 0 || this.rows.length >= PAGE_ROWS;
    // The answer is the same for someone who may only read, and on a full disk.
    if (mayStore && isLarge && (saved >= WORTH_STORING || !index.since))
      await storeReadings(index, changes, readings, index.since?.flags ?? []).catch(() => undefined);
  }

  /** The receipts that are rejected, pending, damaged or named by a PURGE, or lately were. */
  needingAttention(): Promise<NamedReceipt[]> {
    return inParallel(this.rows.filter(needsAttention), ({ name }) => this.read(name));
  }

  /** Leaves out the files that waited for a marker which has since come. */
  async withoutAwaited(entries: readonly ReceiptEntry[]): Promise<ReceiptEntry[]> {
    const answered = await answeredByMarkers(entries, this.rows, this);
    return entries.filter((entry) => !answered.has(entry));
  }

  /** The index's outlines of the entries whose receipts were written since then. Some may be out of date. */
  async outlinesSince(sinceMs: number): Promise<ReceiptEntry[]> {
    const pages = this.pages.filter(({ lastWriteMs }) => lastWriteMs >= sinceMs);
    const rows = [...this.rows, ...(await inParallel(pages, (page) => this.rowsOf(page))).flat()];
    return rows.flatMap(({ entries }) => entries);
  }

  /** The entries of the receipts that have a match, from the pages that may hold one of the terms, or from all. */
  async find(
    terms: string[] | undefined,
    isMatch: (outline: ReceiptEntry) => boolean,
  ): Promise<ReceiptEntry[]> {
    const matching = (rows: Row[]): string[] =>
      rows.filter(({ entries }) => entries.some(isMatch)).map(({ name }) => name);
    const pages = terms ? await this.pagesWith(terms) : this.pages;
    const paged = await inParallel(pages, async (page) => matching(await this.rowsOf(page)));
    const names = new Set([...matching(this.rows), ...paged.flat()]);
    return this.withoutAwaited((await inParallel(names, (name) => this.#entriesOf(name))).flat());
  }

  restores(): Promise<Restore[]> {
    return this.#index.receipts.restores();
  }

  async pagesWith(terms: Iterable<string>): Promise<Page[]> {
    if (this.pages.length === 0) return [];
    const filters = await (this.#filters ??= readFilters(this.table.log.store, this.#index.summary));
    const mayHold = filterTest(terms);
    return this.pages.filter(({ key }) => mayHold(filters[key]));
  }

  async rowsOf(page: Page): Promise<Row[]> {
    return (await this.#page(page)).filter(({ name }) => !this.#overridden.has(name));
  }

  async #entriesOf(name: string): Promise<ReceiptEntry[]> {
    return (await this.read(name)).receipt?.entries ?? [];
  }

  /** If a page is lost, all receipts are read once in its place. That covers any other lost page too. */
  async #readPage(page: Page): Promise<Row[]> {
    const rows = await readPage(this.table.log.store, page);
    if (rows) return rows;
    if (this.#everyRow) return this.#everyRow.then(() => []);
    const rowsOfAll = async (): Promise<Row[]> =>
      inParallel(await toArray(this.#index.receipts.objects()), async ({ name, etag, modifiedMs }) => ({
        name,
        etag,
        writtenMs: modifiedMs,
        entries: await this.#entriesOf(name),
      }));
    return (this.#everyRow = rowsOfAll());
  }
}

/** When one of a table's receipts was last written. It may stop at a time that is as late as `enoughMs`. */
export async function lastReceiptMs(table: Table, enoughMs: number): Promise<number> {
  const index = await openIndex(table);
  const { summary, since, receipts } = index;
  const lastMs = (since?.flags ?? []).reduce(
    (last, { raisedMs }) => Math.max(last, raisedMs),
    summary.lastWriteMs,
  );
  if (lastMs >= enoughMs) return lastMs;
  if (!since) return Math.max(lastMs, await receipts.lastWriteMs(enoughMs));
  for (let version = since.version + commitsBehind(index); version > since.version; version--) {
    const commit = await table.log.readCommit(version);
    if (!commit) return Math.max(lastMs, await receipts.lastWriteMs(enoughMs));
    if (commit.commitInfo?.siltLoads?.some(({ file }) => !file.startsWith('/requests/')))
      return Math.max(lastMs, commit.timestampMs);
  }
  return lastMs;
}
