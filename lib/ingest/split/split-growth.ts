// Where a file that is too large for one process goes on, once it has grown. Its earlier bytes cannot be read here.
import { inParallel } from '../../base/concurrency.ts';
import { formatBytes, limitExceeded } from '../../base/limits.ts';
import { compressionOf } from '../../formats/decode.ts';
import { unitsOf } from '../../formats/text/grown-text.ts';
import { formatOf } from '../../formats/formats.ts';
import type { ResumePoint } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import { rowsRead } from '../growth/growth.ts';
import { hasLineage, lacksTrace } from '../place/lineage.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';

const MAX_COMMITS_READ = 1000;

/** Whether the last row of a load is known to have been whole. */
async function endsBetweenRows(
  { target }: LoadAttempt,
  { file, delivery }: OpenReceipt,
  { size, badRows }: ReceiptEntry,
): Promise<boolean> {
  const { store, object } = delivery;
  const range = (start: number, end: number): Promise<Buffer> =>
    store.getRange(object.key, Math.max(0, start), Math.min(end, object.size), object.versionId);
  const head = await range(0, 8);
  // A bad row may have been no row at all to the reader that counts them.
  if (badRows) return false;
  if (formatOf(head, file).splitsInto !== 'rows') return true;
  if (compressionOf(head)) return false;
  const { text, unitBytes } = unitsOf(await range(size - 2, size + 2), target.settings.encoding);
  return /[\r\n]/.test(unitBytes === 1 ? text.slice(1, 3) : text);
}

/** Whether nothing but other files has been committed since a load. */
async function isUntouched(
  { table }: LoadAttempt,
  base: Snapshot,
  { version = 0, growth }: ReceiptEntry,
): Promise<boolean> {
  if (growth || base.version - version > MAX_COMMITS_READ) return false;
  const versions = Array.from({ length: base.version - version }, (_, index) => version + 1 + index);
  const commits = await inParallel(versions, (later) => table.log.readCommit(later));
  return commits.every(
    (commit) => commit && !commit.removesData && (!commit.addsData || commit.commitInfo?.siltLoads),
  );
}

/** Undefined where the file is to be loaded whole, in place of its earlier rows. Throws where that would undo later work. */
export async function splitResumePoint(
  attempt: LoadAttempt,
  opened: OpenReceipt,
): Promise<ResumePoint | undefined> {
  const { base, table } = attempt;
  const { continues, replaces } = opened;
  if (!continues || !base || rowsRead(continues) === 0) return undefined;
  // Its pieces are skipped by their rows alone.
  if (await endsBetweenRows(attempt, opened, continues))
    return { rows: rowsRead(continues), offset: 0, line: 1 };
  const isTraced = hasLineage(base.schema) && !lacksTrace(continues, base);
  if (isTraced && replaces.at(-1) === continues && (await isUntouched(attempt, base, continues)))
    return undefined;
  throw limitExceeded(
    'The size of a grown file whose last row may have been loaded unfinished',
    formatBytes(table.limits.wholeFileBytes),
    'Load it from your own machine with silt retry.',
  );
}
