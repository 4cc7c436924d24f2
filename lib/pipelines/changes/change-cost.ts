// Decides where finding what changed in a source would cost more than reading all of it again.
import { sum } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import type { Commit } from '../../log/delta-log.ts';
import { liveFiles } from '../../log/file-list.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { tokenize } from '../../query/parse/tokens.ts';
import { isSideOf } from '../../table/write/side-table.ts';
import type { LiveTable } from '../../table/table.ts';
import type { Refreshing } from '../refreshing.ts';
import { keepsRows, type SourceStep } from '../step.ts';
import { followsFromStreams, isRepeatableSql } from './repeatable.ts';
import { conditionOf } from './source-changes.ts';

/** A rewritten file and its copy are each read twice. */
const READS_TO_COMPARE = 4;
/** Reading less than these takes too little time to be worth avoiding. */
const [CHEAP_FOR_VIEW, CHEAP_FOR_STREAM] = [16 * MIB, 64 * MIB];

/** How often the files that a commit changed are read, to find its rows. */
function readsOf(commit: Commit): number {
  if (commit.hasChangeFiles) return 0;
  const { numDeletionVectorsAdded, numTargetDeletionVectorsAdded } =
    commit.commitInfo?.operationMetrics ?? {};
  const hasVectors = Number(numDeletionVectorsAdded ?? numTargetDeletionVectorsAdded) > 0;
  return hasVectors || conditionOf(commit) !== undefined ? 1 : READS_TO_COMPARE;
}

function bytesToFollow({ newCommits }: SourceStep): number {
  return sum(newCommits.changes.map((commit) => commit.addedBytes * readsOf(commit)));
}

async function bytesOf(session: Session, tables: readonly LiveTable[]): Promise<number> {
  let total = 0;
  for (const { latest } of tables) {
    const files = await liveFiles(session, latest);
    total += (
      await session.row<{ bytes: number }>(`SELECT coalesce(sum(size), 0)::DOUBLE AS bytes FROM ${files}`)
    ).bytes;
  }
  return total;
}

/** Whether a view should compute all its groups again. To aggregate a row takes less than to tell whether it changed. */
export async function isCheaperToRecompute({ session }: Refreshing, step: SourceStep): Promise<boolean> {
  const bytes = bytesToFollow(step);
  return bytes > CHEAP_FOR_VIEW && bytes > (await bytesOf(session, [step.source])) / 2;
}

/** Whether a rebuild would leave a streaming table, and all that is read of it, just as following the changes would. */
async function isRebuildUnseen({
  session,
  table,
  base,
  id,
  derivation,
  sources,
}: Refreshing): Promise<boolean> {
  if (!base || keepsRows(base) || !(await followsFromStreams(session, derivation, sources))) return false;
  // Its readers count on finding its changes without comparing all its files.
  if (
    ['delta.enableChangeDataFeed', 'delta.enableDeletionVectors'].some((key) =>
      isEnabled(base.metadata.configuration, key),
    )
  )
    return false;
  // Old rows would be judged again, and dropped ones would get a new `_dropped_at`.
  for (const { condition } of derivation.expectations)
    if (!isRepeatableSql(await tokenize(session, condition))) return false;
  return !isSideOf(await (await table.beside('_dropped')).log.latest(), id);
}

/** Whether a streaming table should be rebuilt instead. That reads its sources once, and writes about as much. */
export async function isCheaperToRebuild(refreshing: Refreshing, step: SourceStep): Promise<boolean> {
  const bytes = bytesToFollow(step);
  return (
    bytes > CHEAP_FOR_STREAM &&
    bytes > 2 * (await bytesOf(refreshing.session, refreshing.sources.streams)) &&
    isRebuildUnseen(refreshing)
  );
}
