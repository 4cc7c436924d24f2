// Finds the receipts that have changed since the index was stored: from the log and the flags, which costs by
// what is new, or by comparing a listing of all receipts with the index.
import { batchesOf } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { type ChangeFlag, listFlags } from '../../receipts/change-flags.ts';
import { fileReceipts, type Receipts } from '../../receipts/receipts.ts';
import type { StoredObject } from '../../storage/object-store.ts';
import { latestOf, type Table } from '../../table/table.ts';
import type { Row } from './rows.ts';
import { type Page, readFilters, readPage, readSummary, type Summary, SUMMARY_KEY } from './stored-index.ts';

const COMMITS_AT_ONCE = 32;
const PAGES_AT_ONCE = 4;

/** A table's index as it is stored, with what was read along with it. */
export interface OpenIndex {
  table: Table;
  latest: Snapshot | undefined;
  receipts: Receipts;
  summary: Summary;
  stored?: StoredObject;
  /** Undefined where the receipts must be listed. One request lists those of a small table. */
  since?: { version: number; flags: ChangeFlag[] };
}

export interface Changes {
  /** The receipts to read. */
  names: string[];
  /** The pages to keep. */
  pages: Page[];
  /** The rows to keep outside those pages. */
  rows: Row[];
}

export async function openIndex(table: Table): Promise<OpenIndex> {
  const { store } = table.log;
  let found = await readSummary(store);
  const flags = found.summary.covers && found.summary.pages.length > 0 ? await listFlags(store) : undefined;
  // An update deletes the flags that it has dealt with, so the summary must be no older than their listing.
  if (flags && (await store.head(SUMMARY_KEY))?.etag !== found.stored?.etag) found = await readSummary(store);
  const latest = await latestOf(table);
  const { covers } = found.summary;
  const isOwn =
    covers?.table === table.name &&
    covers.tableId === latest?.metadata.id &&
    covers.version <= (latest?.version ?? -1);
  const since = flags && isOwn ? { version: covers.version, flags } : undefined;
  return { ...found, table, latest, receipts: fileReceipts(table, latest?.version), since };
}

export function commitsBehind({ since, latest }: OpenIndex): number {
  return since && latest ? latest.version - since.version : 0;
}

/** The receipts that must be read in any case: the flagged ones, and those whose rows in the index are opaque. */
export function flaggedChanges({ summary: { rows, pages }, since }: OpenIndex): Changes {
  const opaque = rows.filter(({ isOpaque }) => isOpaque).map(({ name }) => name);
  return {
    names: [...new Set([...(since?.flags ?? []).map(({ receipt }) => receipt), ...opaque])],
    pages,
    rows,
  };
}

/** Undefined where the log cannot tell, as after a cleanup. */
async function loggedChanges(index: OpenIndex): Promise<Changes | undefined> {
  const { table, since, receipts } = index;
  if (!since) return undefined;
  const flagged = flaggedChanges(index);
  const names = new Set(flagged.names);
  const versions = Array.from({ length: commitsBehind(index) }, (_, offset) => since.version + 1 + offset);
  for (const batch of batchesOf(versions, COMMITS_AT_ONCE))
    for (const commit of await inParallel(batch, (version) => table.log.readCommit(version))) {
      if (!commit) return undefined;
      for (const { file } of commit.commitInfo?.siltLoads ?? [])
        if (!file.startsWith('/requests/')) for (const name of receipts.namesOf(file)) names.add(name);
    }
  return { ...flagged, names: [...names] };
}

/** Also gives up the pages that are lost or mostly out of date. `onCurrent` sees each row that is up to date. */
export async function listedChanges(
  { table, receipts, summary }: Pick<OpenIndex, 'table' | 'receipts' | 'summary'>,
  onCurrent: (row: Row) => void = () => undefined,
): Promise<Changes> {
  const unmatched = new Map<string, { etag: string; modifiedMs: number }>();
  for await (const { name, etag, modifiedMs } of receipts.objects())
    unmatched.set(name, { etag, modifiedMs });
  const isCurrent = (row: Row): boolean =>
    !row.isOpaque && unmatched.get(row.name)?.etag === row.etag && unmatched.delete(row.name);
  const rows = summary.rows.filter(isCurrent);
  rows.forEach(onCurrent);
  const filters = await readFilters(table.log.store, summary);
  const isKept = async (page: Page): Promise<boolean> => {
    const all = (await readPage(table.log.store, page)) ?? [];
    const current = all.filter(isCurrent);
    current.forEach(onCurrent);
    if (current.length > all.length / 2 && filters[page.key]) return true;
    rows.push(...current);
    return false;
  };
  const verdicts = await inParallel(summary.pages, isKept, PAGES_AT_ONCE);
  // Oldest first, so that an index which is made in several steps has pages that hardly overlap.
  const names = [...unmatched].toSorted(([, a], [, b]) => a.modifiedMs - b.modifiedMs).map(([name]) => name);
  return { names, rows, pages: summary.pages.filter((_, index) => verdicts[index]) };
}

export async function changesOf(index: OpenIndex): Promise<Changes> {
  return (await loggedChanges(index)) ?? listedChanges(index);
}
