// A file that waited for a marker keeps its pending entry, and only the marker's receipt shows that the wait is over.
import { inParallel } from '../../base/concurrency.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import { withoutAwaited } from '../load/receipt-view.ts';
import { markerTerm } from './path-filter.ts';
import type { Row } from './rows.ts';
import type { Page } from './stored-index.ts';

export interface PageReader {
  /** The pages that may hold one of the terms. */
  pagesWith(terms: Iterable<string>): Promise<Page[]>;
  rowsOf(page: Page): Promise<Row[]>;
}

function foldersAbove(file: string): string[] {
  const segments = file.split('/');
  return segments.slice(1).map((_, index) => `${segments.slice(0, index + 1).join('/')}/`);
}

/** Those of `entries` whose marker has come. `rows` are all that lie outside the pages. */
export async function answeredByMarkers(
  entries: readonly ReceiptEntry[],
  rows: readonly Row[],
  reader: PageReader,
): Promise<Set<ReceiptEntry>> {
  const waiting = entries.filter(({ awaitsMarker }) => awaitsMarker);
  if (waiting.length === 0) return new Set();
  const markersIn = (some: readonly Row[]): ReceiptEntry[] =>
    some.flatMap((row) => row.entries.filter(({ parts }) => parts));
  const folders = new Set(waiting.flatMap(({ file = '' }) => foldersAbove(file)));
  const pages = await reader.pagesWith([...folders].map(markerTerm));
  const paged = await inParallel(pages, async (page) => markersIn(await reader.rowsOf(page)));
  const left = new Set(withoutAwaited([...waiting, ...markersIn(rows), ...paged.flat()]));
  return new Set(waiting.filter((entry) => !left.has(entry)));
}
