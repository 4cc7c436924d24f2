// Brings a table's index up to date. No load waits for this, and readers get the same answers without it.
import { batchesOf, toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { type ChangeFlag, listFlags, stateOf } from '../../receipts/change-flags.ts';
import { documentBytes, StoredDocument } from '../../storage/document.ts';
import type { Table } from '../../table/table.ts';
import { type Changes, changesOf, listedChanges, type OpenIndex, openIndex } from './changes.ts';
import { answeredByMarkers } from './markers.ts';
import { filterOf, filterTest } from './path-filter.ts';
import { comparePlaces, needsAttention, newestPlace, type Row, rowOf } from './rows.ts';
import {
  INDEX_FOLDER,
  PAGE_ROWS,
  readFilters,
  readPage,
  readSummary,
  type Summary,
  SUMMARY_KEY,
  writePage,
} from './stored-index.ts';

/** The index is stored after this many receipts, so that a process which runs out of time loses little. */
const RECEIPTS_PER_STEP = 10_000;
/** A page that no summary names is younger than this while its update may still be under way. */
const ORPHAN_AGE_MS = 24 * 3_600_000;

/** A receipt as it was just read. It has no row if it is absent. */
export interface Reading {
  name: string;
  state: string;
  row?: Row;
}

async function read({ receipts }: OpenIndex, name: string): Promise<Reading> {
  const { stored, receipt } = await receipts.readNamed(name);
  return { name, state: stateOf(stored), row: stored && rowOf(name, stored, receipt) };
}

/** Leaves out the waits that a marker has ended, so that their rows need no more attention. */
async function withoutAnswered({ table, summary }: OpenIndex, changes: Changes, rows: Row[]): Promise<Row[]> {
  const { store } = table.log;
  const answered = await answeredByMarkers(
    rows.flatMap(({ entries }) => entries),
    rows,
    {
      pagesWith: async (terms) => {
        const [filters, mayHold] = [await readFilters(store, summary), filterTest(terms)];
        return changes.pages.filter(({ key }) => mayHold(filters[key]));
      },
      rowsOf: async (page) => (await readPage(store, page)) ?? [],
    },
  );
  return rows.map((row) => ({ ...row, entries: row.entries.filter((entry) => !answered.has(entry)) }));
}

/** Moves the oldest rows that need no attention into pages, as far as they fill them. */
async function withPages({ table, summary }: OpenIndex, changes: Changes, rows: Row[]): Promise<Summary> {
  const { log, runtime } = table;
  const newKey = (): string => INDEX_FOLDER + runtime.uuid();
  const settled = rows
    .filter((row) => !needsAttention(row))
    .map((row) => ({ row, place: newestPlace(row.entries) }))
    .toSorted((a, b) => comparePlaces(a.place, b.place))
    .map(({ row }) => row);
  const left = settled.splice(settled.length - (settled.length % PAGE_ROWS));
  const lastWriteMs = rows.reduce((last, { writtenMs }) => Math.max(last, writtenMs), summary.lastWriteMs);
  const next = { lastWriteMs, rows: [...rows.filter(needsAttention), ...left], nonce: runtime.uuid() };
  if (settled.length === 0) return { ...next, pages: changes.pages, filters: summary.filters };
  const known = await readFilters(log.store, summary);
  const filters = Object.fromEntries(changes.pages.map(({ key }) => [key, known[key]]));
  const pages = [...changes.pages];
  for (const batch of batchesOf(settled, PAGE_ROWS)) {
    const page = await writePage(log.store, newKey(), batch);
    pages.push(page);
    filters[page.key] = filterOf(batch);
  }
  const key = newKey();
  await log.store.put(key, documentBytes({ pages: filters }));
  return { ...next, pages, filters: key };
}

function keysOf({ pages, filters }: Summary): string[] {
  return [...pages.map(({ key }) => key), ...(filters === undefined ? [] : [filters])];
}

/** Stores these readings of `changes`. Undefined means that someone else has updated the index meanwhile. */
export async function storeReadings(
  index: OpenIndex,
  changes: Changes,
  readings: readonly Reading[],
  flags: readonly ChangeFlag[],
): Promise<OpenIndex | undefined> {
  const { table, latest } = index;
  const { store } = table.log;
  const states = new Map(readings.map(({ name, state }) => [name, state]));
  const rows = [
    ...changes.rows.filter(({ name }) => !states.has(name)),
    ...readings.flatMap((one) => one.row ?? []),
  ];
  const summary = await withPages(index, changes, await withoutAnswered(index, changes, rows));
  if (readings.length === changes.names.length)
    summary.covers = { table: table.name, tableId: latest?.metadata.id, version: latest?.version ?? -1 };
  const isStored = await new StoredDocument<Summary>(store, SUMMARY_KEY, '').swap(index.stored, summary);
  const now = await readSummary(store);
  const kept = new Set(keysOf(now.summary));
  // A flag stays while its receipt is as it was, since its writer may be between the two writes.
  const done = flags.filter(({ receipt, state }) => isStored && (states.get(receipt) ?? state) !== state);
  await store.delete([
    ...[...new Set([...keysOf(index.summary), ...keysOf(summary)])].filter((key) => !kept.has(key)),
    ...done.map(({ key }) => key),
  ]);
  return now.summary.nonce === summary.nonce ? { ...index, ...now } : undefined;
}

export interface UpdateOptions {
  signal?: AbortSignal;
  /** Sees the row of each receipt. */
  onRow?: (row: Row) => void;
}

async function apply(first: OpenIndex, found: Changes, { signal, onRow }: UpdateOptions): Promise<void> {
  const flags = first.since?.flags ?? (await listFlags(first.table.log.store));
  const names = [...new Set([...found.names, ...flags.map(({ receipt }) => receipt)])];
  let [index, changes]: [OpenIndex | undefined, Changes] = [first, { ...found, names }];
  do {
    const readings = await inParallel(changes.names.slice(0, RECEIPTS_PER_STEP), async (name) => {
      signal?.throwIfAborted();
      return read(first, name);
    });
    for (const { row } of readings) if (row) onRow?.(row);
    index = await storeReadings(index, changes, readings, flags);
    if (index) changes = { ...index.summary, names: changes.names.slice(RECEIPTS_PER_STEP) };
  } while (index && changes.names.length > 0);
}

/** Adds what is new. A table with less than a page of receipts does without. */
export async function extendIndex(table: Table, options: UpdateOptions = {}): Promise<void> {
  const index = await openIndex(table);
  const changes = await changesOf(index);
  const isSmall = changes.pages.length === 0 && changes.rows.length + changes.names.length < PAGE_ROWS;
  if (!isSmall || (index.stored && !index.summary.covers)) await apply(index, changes, options);
}

/** Goes on with an index that was reset, cut short, or made for an earlier table of that name. Any other costs one request. */
export async function finishIndex(table: Table, options: UpdateOptions = {}): Promise<void> {
  const { summary, stored } = await readSummary(table.log.store);
  const isOutdated = summary.pages.length > 0 && summary.covers?.tableId !== table.log.held?.metadata.id;
  if (stored && (!summary.covers || isOutdated)) await extendIndex(table, options);
}

/** Compares the index with a listing of all receipts, which also finds damage, and loads that a crash left open. */
export async function reconcileIndex(table: Table, options: UpdateOptions = {}): Promise<void> {
  const { log, runtime } = table;
  const index = await openIndex(table);
  const { summary, stored, since, latest } = index;
  const changes = await listedChanges(index, options.onRow);
  const isAsItWas =
    changes.names.length === 0 &&
    changes.pages.length === summary.pages.length &&
    changes.rows.length === summary.rows.length &&
    (summary.pages.length === 0 || (since?.version === latest?.version && since?.flags.length === 0));
  if (isAsItWas && (!stored || summary.covers)) return;
  const named = new Set([SUMMARY_KEY, ...keysOf(summary)]);
  const orphans = (await toArray(log.store.list(INDEX_FOLDER))).filter(
    ({ key, modifiedMs }) => !named.has(key) && modifiedMs < runtime.now() - ORPHAN_AGE_MS,
  );
  await log.store.delete(orphans.map(({ key }) => key));
  await apply(index, changes, options);
}
