// A file that has grown adds only its new rows. Its new load takes the place of the earlier one on the receipt,
// and answers for that one's rows too, which stay in the table as they are.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { findSeam, type Seam, startOfFile, unitsOf } from '../../formats/text/grown-text.ts';
import { unpack } from '../../formats/open.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Load, TimeSpan } from '../../protocol/actions.ts';
import { contentSize, type ReadReceipt, type ReceiptEntry } from '../../receipts/receipt.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import { folderColumnsAlong } from '../landing/landing-path.ts';
import { hasLineage, lacksTrace } from '../place/lineage.ts';
import { type InputFile, sourceOptions } from '../target.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';
import { inParallel } from '../../base/concurrency.ts';
import { formatBytes, limitExceeded } from '../../base/limits.ts';
import { worded } from '../../base/wording.ts';
import { compressionOf } from '../../formats/decode.ts';
import { formatOf } from '../../formats/formats.ts';
import type { ResumePoint } from '../../formats/source.ts';

const MAX_COMMITS_READ = 1000;

/** How many of its file's rows had been read by the end of a load, bad ones included. */
export function rowsRead({ growth, rows = 0, badRows = 0 }: ReceiptEntry): number {
  return growth?.toRow ?? rows + badRows;
}

/** Where a file's bytes can be read, after decompression. */
export async function contentPath({ content }: OpenReceipt): Promise<string> {
  const part = present(content.parts[0]);
  return (await part.unpack())?.path ?? part.path;
}

/**
 * What the path of a file says about it. One that was moved and has grown is read as its first rows were,
 * since a rotation gives it a name such as `app.jsonl.1`, and `done/` has no `key=value` folders.
 */
export function namesOf(
  opened: OpenReceipt,
  name = opened.file,
): Required<Pick<InputFile, 'name' | 'formatName' | 'folderColumns'>> {
  const earlier = opened.continues ?? (opened.isGrown ? opened.replaces.at(-1) : undefined);
  const paths = [...(earlier?.formerly ?? []), earlier?.loadedAs].flatMap((former) => former?.file ?? []);
  return { name, formatName: paths[0] ?? name, folderColumns: folderColumnsAlong(...paths, name) };
}

export async function seamOf(
  { session, table, target }: LoadAttempt,
  opened: OpenReceipt,
  earlier: ReceiptEntry,
): Promise<Seam> {
  const part = present(opened.content.parts[0]);
  // The receipt of a file that was split does not say how long its content was.
  if (!earlier.unpacked && (await part.unpack())) {
    const unpacked = await unpack(session, await startOfFile(session, part.path, earlier.size));
    earlier.unpacked = unpacked && { sha256: unpacked.sha256, size: unpacked.size };
  }
  const start = { size: contentSize(earlier), rows: rowsRead(earlier), badRows: earlier.badRows ?? 0 };
  // An archive that is damaged has no rows to go on from, and its load says so.
  if (earlier.unpacked && !(await part.unpack()))
    return { resumeAt: { rows: start.rows, offset: start.size, line: 1 } };
  return findSeam(
    session,
    await contentPath(opened),
    namesOf(opened).formatName,
    sourceOptions(table, target),
    start,
  );
}

/** The times of all the rows that a load answers for. */
export function spansOf(earlier: ReceiptEntry | undefined, { entries }: ReadReceipt): TimeSpan[] {
  const ms = earlier?.ingestedMs;
  const spans = earlier?.growth?.earlierMs ?? [];
  const [last] = spans.slice(-1);
  if (ms === undefined || (last && ms <= last[1])) return spans;
  // Under `append`, another batch of the same path may have come in between.
  const isApart = !last || entries.some(({ ingestedMs = 0 }) => last[1] < ingestedMs && ingestedMs < ms);
  return isApart ? [...spans, [ms, ms]] : [...spans.slice(0, -1), [last[0], ms]];
}

/** The rows that a moved file has brought under other paths than the one that it now grows under. */
function formerRowsOf({ formerly, loadedAs, ingestedMs, growth }: ReceiptEntry): Load['formerly'] {
  if (!loadedAs || ingestedMs === undefined) return formerly;
  return [...(formerly ?? []), { file: loadedAs.file, ingestedMs, earlierMs: growth?.earlierMs }];
}

/** Makes the load of a file's new rows stand for the whole file. */
export function withEarlierRows(load: Load, opened: OpenReceipt, base: Snapshot | undefined): Load {
  const { resumeAt, continues, replaces, receipt } = opened;
  if (!resumeAt || !continues) return load;
  const earlier = replaces.at(-1);
  const { rows, badRows = 0, notes = [] } = load;
  const fromRow = resumeAt.rows;
  const allBadRows = (earlier?.badRows ?? 0) + badRows;
  const leftOut = fromRow - (earlier?.rows ?? 0) - (earlier?.badRows ?? 0);
  return {
    ...load,
    rows: (earlier?.rows ?? 0) + rows,
    badRows: allBadRows || undefined,
    growth: {
      from: resumeAt,
      toRow: fromRow + rows + badRows,
      earlierMs: earlier?.loadedAs ? [] : spansOf(earlier, receipt),
    },
    formerly: earlier && formerRowsOf(earlier),
    isUntraced: load.isUntraced ?? ((earlier && lacksTrace(earlier, base)) || undefined),
    notes: [
      ...notes,
      `The file has grown, and ${rows} of its rows ${rows === 1 ? 'is' : 'are'} new.`,
      ...(leftOut > 0 && continues !== earlier
        ? [
            `${leftOut} earlier rows were unloaded or undone, and stay out. To load it whole, unload it and send it with silt drop.`,
          ]
        : []),
    ],
  };
}

/** The fault of a file's new rows, with what becomes of its earlier ones. */
export function withRowsThatStay(fault: SiltError, { resumeAt, replaces }: OpenReceipt): SiltError {
  const rows = resumeAt && replaces.at(-1)?.rows;
  if (!rows) return fault;
  const stay = rows === 1 ? 'row was loaded before, and stays' : `${rows} rows were loaded before, and stay`;
  return new SiltError(fault.code, worded`${fault.wording} Its first ${stay}; only the rest is rejected.`, {
    cause: fault,
  });
}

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
  if (formatOf(head, file, target.settings.format).splitsInto !== 'rows') return true;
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

/**
 * Where a grown file goes on, if it is too large for its earlier bytes to be read here. Undefined where it is to be
 * loaded whole, in place of its earlier rows. Throws where that would undo later work.
 */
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
