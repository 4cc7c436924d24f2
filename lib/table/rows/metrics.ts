// An edit's counts, under the names that Spark gives them in the history.
import { sum } from '../../base/collections.ts';
import type { Written } from '../commit/transact.ts';
import type { RowEdit } from './edit.ts';
import type { Counts, PartialEdit } from './partial-edit.ts';

export function metricsOf(
  { operation, source }: RowEdit,
  partials: readonly PartialEdit[],
): Record<string, number> {
  const total = (count: (partial: PartialEdit) => number): number => sum(partials.map(count));
  const vectors = total(({ adds }) => adds.filter(({ deletionVector }) => deletionVector).length);
  const counts = {
    inserted: total((partial) => partial.inserted),
    updated: total((partial) => partial.updated),
    deleted: total((partial) => partial.deleted),
    copied: total((partial) => partial.copied),
    added: total(({ adds }) => adds.length) - vectors,
    removed: total(({ removes }) => removes.length) - vectors,
  };
  const numOutputRows = counts.inserted + counts.updated + counts.copied;
  if (operation !== 'MERGE') {
    return {
      numOutputRows,
      numUpdatedRows: counts.updated,
      numDeletedRows: counts.deleted,
      numCopiedRows: counts.copied,
      numAddedFiles: counts.added,
      numRemovedFiles: counts.removed,
      numDeletionVectorsAdded: vectors,
    };
  }
  return {
    numOutputRows,
    numSourceRows: source?.rows ?? 0,
    numTargetRowsInserted: counts.inserted,
    numTargetRowsUpdated: counts.updated,
    numTargetRowsDeleted: counts.deleted,
    numTargetRowsCopied: counts.copied,
    numTargetFilesAdded: counts.added,
    numTargetFilesRemoved: counts.removed,
    numTargetDeletionVectorsAdded: vectors,
  };
}

/** Reads the counts of rows back from a commit's metrics. */
export function rowCountsOf({ counts = {} }: Written): Counts {
  const count = (kind: string): number => counts[`numTargetRows${kind}`] ?? counts[`num${kind}Rows`] ?? 0;
  const [updated, copied] = [count('Updated'), count('Copied')];
  return {
    updated,
    copied,
    deleted: count('Deleted'),
    inserted: (counts.numOutputRows ?? 0) - updated - copied,
  };
}
