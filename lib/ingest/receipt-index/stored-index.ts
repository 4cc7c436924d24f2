// The objects of a table's index of receipts: one summary, which changes by compare-and-swap, and pages, which
// never change. All can be made again from the receipts, so one that cannot be read counts as absent.
import { toArray } from '../../base/collections.ts';
import type { Status } from '../../receipts/receipt.ts';
import { documentBytes, isUnreadableDocument, StoredDocument } from '../../storage/document.ts';
import type { ObjectStore, StoredObject } from '../../storage/object-store.ts';
import type { Table } from '../../table/table.ts';
import { newestPlace, type Place, type Row } from './rows.ts';

export const INDEX_FOLDER = '_silt/index/';
export const SUMMARY_KEY = `${INDEX_FOLDER}summary`;
export const PAGE_ROWS = 500;

/** Says what a page holds, so that most pages need not be read. */
export interface Page {
  key: string;
  newest: Place;
  oldestAt: string;
  lastWriteMs: number;
  /** As stored. A RESTORE, a DROP or a snapshot changes a load's status without a write. */
  statuses: Status[];
  tableIds: string[];
  /** Of its loads. Both ends are included. */
  versions?: [from: number, to: number];
}

export interface Summary {
  /** The table, and the version up to which the index has every load. Absent until all receipts are in. */
  covers?: { table: string; tableId?: string; version: number };
  lastWriteMs: number;
  /** The rows that need attention, and those that do not fill a page yet. They override those in pages. */
  rows: Row[];
  /** A receipt that has changed may be in several. */
  pages: Page[];
  /** The key of the pages' path filters. */
  filters?: string;
  nonce?: string;
}

const EMPTY: Summary = { lastWriteMs: 0, rows: [], pages: [] };

function parse<T extends object>(
  store: ObjectStore,
  stored: StoredObject | undefined,
  isWhole: (value: Partial<T>) => boolean,
): T | undefined {
  try {
    return stored && new StoredDocument<T>(store, stored.key, '', isWhole).parse(stored);
  } catch (error) {
    if (isUnreadableDocument(error)) return undefined;
    throw error;
  }
}

export async function readSummary(store: ObjectStore): Promise<{ summary: Summary; stored?: StoredObject }> {
  const stored = await store.get(SUMMARY_KEY);
  const isWhole = ({ rows, pages }: Partial<Summary>): boolean => Array.isArray(rows) && Array.isArray(pages);
  return { summary: parse(store, stored, isWhole) ?? EMPTY, stored };
}

export async function readPage(store: ObjectStore, { key }: Page): Promise<Row[] | undefined> {
  return parse<{ rows: Row[] }>(store, await store.get(key), ({ rows }) => Array.isArray(rows))?.rows;
}

/** By the key of each page. */
export async function readFilters(store: ObjectStore, { filters }: Summary): Promise<Record<string, string>> {
  const stored = filters === undefined ? undefined : await store.get(filters);
  return parse<{ pages: Record<string, string> }>(store, stored, ({ pages }) => !!pages)?.pages ?? {};
}

export async function writePage(store: ObjectStore, key: string, rows: readonly Row[]): Promise<Page> {
  await store.put(key, documentBytes({ rows }));
  const entries = rows.flatMap((row) => row.entries);
  const versions = entries.flatMap(({ version }) => version ?? []).toSorted((a, b) => a - b);
  const [from, to] = [versions[0], versions.at(-1)];
  return {
    key,
    newest: newestPlace(entries),
    oldestAt: entries.map(({ at }) => at).toSorted()[0] ?? '',
    lastWriteMs: Math.max(...rows.map(({ writtenMs }) => writtenMs)),
    statuses: [
      ...new Set(entries.flatMap((entry) => [entry, ...(entry.ends ?? [])]).map((one) => one.status)),
    ],
    tableIds: [...new Set(entries.flatMap(({ tableId }) => tableId ?? []))],
    versions: from === undefined || to === undefined ? undefined : [from, to],
  };
}

/** Leaves an empty summary, which fails any update that is under way, and has maintenance make the index again. */
export async function resetIndex({ log: { store }, runtime }: Table): Promise<void> {
  const keys = (await toArray(store.list(INDEX_FOLDER))).map(({ key }) => key);
  await store.put(SUMMARY_KEY, documentBytes({ ...EMPTY, nonce: runtime.uuid() }));
  await store.delete(keys.filter((key) => key !== SUMMARY_KEY));
}
