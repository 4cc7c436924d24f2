// Lists the newest receipts of some tables that match a filter, and reads hardly any others.
import { posix } from 'node:path';
import { compareText, groupBy, present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { EntryFilter } from '../../catalog/rights/namesakes.ts';
import { isDropped } from '../../protocol/properties/properties.ts';
import { supersededBefore, undoneVersions } from '../../receipts/ended-loads.ts';
import { statusOf } from '../../receipts/receipt.ts';
import { type Restore, withReverted } from '../../receipts/restores.ts';
import type { Table } from '../../table/table.ts';
import { type FileReceipt, receiptsOf } from '../load/receipt-view.ts';
import { IndexedReceipts } from './indexed-receipts.ts';
import { pathTerm } from './path-filter.ts';
import { type Place, placesOf, type Row } from './rows.ts';
import type { Page } from './stored-index.ts';

export interface LoadQuery {
  /** This is a path under landing/, or its end. */
  file?: string;
  status?: FileReceipt['status'];
  /** Only the newest so many. */
  limit?: number;
  /** Only those before a time, or before a receipt that is given as `<at>,<table>,<file>`. */
  before?: string;
}

type Position = Place & { table: string };

/** Where the index says that a receipt is. */
type Candidate = Position & { source: Source; name: string };

function isCandidate(item: Candidate | FileReceipt): item is Candidate {
  return 'source' in item;
}

interface Source {
  index: IndexedReceipts;
  isVisible: EntryFilter;
  restores: Restore[];
  /** The receipts that have been read. */
  read: Set<string>;
}

function compare(a: Position, b: Position): number {
  return compareText(a.at, b.at) || compareText(a.table, b.table) || compareText(a.file, b.file);
}

function parsePosition(text: string): Position {
  const [time = '', table = '', ...file] = text.split(',');
  const timeMs = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.test(time) ? Date.parse(time) : Number.NaN;
  if (!Number.isNaN(timeMs)) return { at: new Date(timeMs).toISOString(), table, file: file.join(',') };
  throw new SiltError(
    'invalid_argument',
    `${shown(text)} is no place in a list of receipts. Give a time such as 2026-12-01T08:00:00Z, or a receipt's at, table and file with commas between them.`,
  );
}

function mayHaveStatus(
  page: Page,
  { index: { latest }, restores }: Source,
  status: LoadQuery['status'],
): boolean {
  const isStored = page.statuses.some((one) => one === (status ?? one));
  if (!page.versions || !latest) return isStored;
  const [[from, to], { metadata }] = [page.versions, latest];
  const undone = [...undoneVersions(metadata), ...restores.map((one) => [one.to + 1, one.at - 1] as const)];
  const hasOtherTable = isDropped(metadata) || page.tableIds.some((id) => id !== metadata.id);
  if (status === 'removed')
    return isStored || hasOtherTable || undone.some(([first, last]) => first <= to && from <= last);
  if (status === 'superseded') return isStored || from < supersededBefore(metadata);
  return isStored && (status !== 'committed' || to >= supersededBefore(metadata));
}

class Search {
  readonly #query: LoadQuery;
  /** With a slash before it. */
  readonly #end: string;
  readonly #before: Position | undefined;
  #items: (Candidate | FileReceipt)[] = [];
  #pages: (Position & { source: Source; page: Page })[] = [];

  constructor(query: LoadQuery) {
    this.#query = query;
    this.#end = query.file ? posix.join('/', query.file) : '';
    this.#before = query.before === undefined ? undefined : parsePosition(query.before);
  }

  async add(table: Table, isVisible: EntryFilter): Promise<void> {
    const { status } = this.#query;
    const paths = this.#end ? [this.#end.slice(1), table.name + this.#end] : [];
    const index = await IndexedReceipts.open(table, status === 'rejected' ? 'attention' : 'all', paths);
    const isOfLoads = status === 'committed' || status === 'superseded' || status === 'removed';
    const source = {
      index,
      isVisible,
      restores: isOfLoads ? await index.restores() : [],
      read: new Set<string>(),
    };
    this.#addRows(source, index.rows);
    for (const page of this.#end ? await index.pagesWith([pathTerm(this.#end.slice(1))]) : index.pages)
      if (mayHaveStatus(page, source, status) && page.oldestAt <= (this.#before?.at ?? page.oldestAt))
        this.#pages.push({ ...page.newest, table: table.name, source, page });
  }

  /** Takes turns at reading the pages and the receipts that could change the newest `limit`, until none can. */
  async run(): Promise<FileReceipt[]> {
    const { limit = Infinity } = this.#query;
    this.#pages.sort((a, b) => compare(b, a));
    for (let pagesAtOnce = 1; limit > 0;) {
      this.#items.sort(compare);
      const newest = this.#items.slice(Math.max(0, this.#items.length - limit));
      const floor = newest.length === limit ? newest[0] : undefined;
      const due = this.#pages.slice(0, pagesAtOnce).filter((page) => !floor || compare(page, floor) >= 0);
      const unread = newest.filter(isCandidate);
      if (due.length > 0) {
        this.#pages = this.#pages.slice(due.length);
        await inParallel(due, async ({ source, page }) =>
          this.#addRows(source, await source.index.rowsOf(page)),
        );
        pagesAtOnce *= 2;
      } else if (unread.length > 0) await this.#read(unread);
      else return newest.flatMap((item) => (isCandidate(item) ? [] : item));
    }
    return [];
  }

  #matches(position: Position, status: FileReceipt['status']): boolean {
    return (
      `/${position.file}`.endsWith(this.#end) &&
      status === (this.#query.status ?? status) &&
      (!this.#before || compare(position, this.#before) < 0)
    );
  }

  #addRows(source: Source, rows: readonly Row[]): void {
    const { index, isVisible, restores, read } = source;
    for (const { name, entries } of rows.filter((row) => !read.has(row.name)))
      for (const entry of withReverted(entries.filter(isVisible), restores))
        for (const place of placesOf(entry)) {
          const item = { ...place, table: index.table.name, source, name };
          if (this.#matches(item, statusOf(entry, index.latest))) this.#items.push(item);
        }
  }

  /** Puts what these items' receipts say in place of what the index says of them. */
  async #read(items: readonly Candidate[]): Promise<void> {
    const found: FileReceipt[] = [];
    for (const [table, own] of groupBy(items, (item) => item.table)) {
      const { index, isVisible, read } = present(own[0]).source;
      // A damaged receipt must hide no other. `silt status` names it.
      const entries = await inParallel(new Set(own.map(({ name }) => name)), async (name) => {
        read.add(name);
        return (await index.read(name)).receipt?.entries.filter(isVisible) ?? [];
      });
      for (const entry of await index.withoutAwaited(entries.flat()))
        for (const receipt of receiptsOf(table, entry, index.latest))
          if (this.#matches(receipt, receipt.status)) found.push(receipt);
    }
    const kept = this.#items.filter((item) => !isCandidate(item) || !item.source.read.has(item.name));
    this.#items = [...kept, ...found];
  }
}

/** Oldest first, and then by table and by path. */
export async function listLoads(
  tables: readonly Table[],
  visibleIn: (table: Table) => Promise<EntryFilter>,
  query: LoadQuery,
): Promise<FileReceipt[]> {
  const { limit = 0 } = query;
  if (limit < 0 || Math.floor(limit) !== limit)
    throw new SiltError('invalid_argument', 'The limit must be a whole number from 0.');
  const search = new Search(query);
  await inParallel(tables, async (table) => search.add(table, await visibleIn(table)), 8);
  return search.run();
}
