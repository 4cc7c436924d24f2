// Loads the files that arrive together for one table, each exactly once and all in one commit.
import { groupBy, present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode } from '../../base/errors.ts';
import { worded } from '../../base/wording.ts';
import { badFile, setting } from '../../formats/source.ts';
import { receiptPath } from '../../receipts/receipt.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { live, type Table } from '../../table/table.ts';
import { transact, type Written } from '../../table/commit/transact.ts';
import { BadRowsTable } from '../quarantine/bad-rows.ts';
import { LoadHandedOver, type LoadJob, NeedsJob } from '../split/load-job.ts';
import { commitBatch } from './batch.ts';
import { HeadStart } from './head-start.ts';
import type { OpenReceipt, PendingDelivery } from './open-receipt.ts';
import { openReceipts } from './open-receipts.ts';
import { Outcomes, type Receiving } from './outcomes.ts';
import { fileReceipts } from '../../receipts/receipts.ts';
import type { Delivery } from '../landing/delivery.ts';
import { hasLineage } from '../place/lineage.ts';
import { inOrder, type Ordered } from '../order/ordering.ts';
import type { FileReceipt } from './receipt-view.ts';
import { isOrderedAcrossPaths } from '../settings.ts';
import { landingTable, targetOf } from '../target.ts';
import type { LoadAttempt } from './load-attempt.ts';
import { compareUploads } from '../order/upload-order.ts';
import { awsExportOf } from '../../formats/aws/paths.ts';

/** Bounds the size of a log entry, and what one failure can cost. */
const MAX_FILES_PER_COMMIT = 2000;

export interface LoadOptions extends Pick<Receiving, 'splitLater' | 'departures'> {
  quarantine: ObjectStore;
  /** Set in a job. */
  job?: LoadJob;
  signal?: AbortSignal;
  userName?: string;
  /** This is told how far the running step is, from 0 to 1. */
  onProgress?: (fraction: number) => void;
}

type TableOptions = LoadOptions & Pick<Receiving, 'belongs' | 'landing' | 'followUps' | 'rerouted'>;

/** The newest sound file is the table. Older ones are left waiting, and then find that they are superseded. */
async function commitSnapshot(attempt: LoadAttempt, { loads, later }: Ordered): Promise<void> {
  const newest = later.at(-1);
  const isLate = (opened: OpenReceipt): boolean =>
    !!newest && !opened.delivery.isForced && compareUploads(opened, newest) < 0;
  await inParallel(loads.filter(isLate), (opened) => attempt.outcomes.supersede(opened, present(newest)));
  for (const opened of loads.filter((other) => !isLate(other)).toReversed())
    if (await commitBatch(attempt, [opened])) return;
}

/** Commits as many of the files as can share a commit. The others wait for the next. */
async function commitSome(attempt: LoadAttempt, batch: OpenReceipt[]): Promise<void> {
  const { table, base, target, outcomes } = attempt;
  const { settings } = target;
  const { loads, later } =
    base && isOrderedAcrossPaths(settings)
      ? await inOrder(table, base, outcomes, batch)
      : { loads: batch.toSorted(compareUploads), later: [] };
  if (settings.mode === 'snapshot') return commitSnapshot(attempt, { loads, later });
  const [oldest] = loads;
  const [newer] = later;
  // Without lineage nothing tells one file's rows from another's.
  const isBlind = settings.key.length > 0 && !hasLineage(target.definition.schema);
  if (isBlind && oldest && newer && settings.sequenceBy.length === 0 && !oldest.delivery.isForced) {
    const message = worded`It was uploaded before ${newer.file}, which is loaded, and the table does not record which rows came from that. Send it again to let it win, or name the column that says which row is newer with ${setting('sequenceBy', 'updated_at')}.`;
    return outcomes.reject(oldest, badFile(message));
  }
  const alone = isBlind || loads.some(({ content }) => content.belongs) ? oldest : undefined;
  if (oldest) await commitBatch(attempt, alone ? [alone] : loads, later);
}

async function attemptCommit(
  start: Pick<LoadAttempt, 'session' | 'table' | 'base' | 'commit'>,
  pending: PendingDelivery[],
  options: TableOptions,
): Promise<void> {
  const { session, table, base } = start;
  const target = targetOf(table, base, landingTable());
  const { settings } = target;
  const badRows = settings.quarantinesRows ? new BadRowsTable(session, table) : undefined;
  const receipts = fileReceipts(table, base?.version);
  const { job, splitLater } = options;
  const headStart = job ? undefined : new HeadStart(session, table, target, pending.length);
  const receiving = { ...options, session, table, base, receipts, settings, badRows, headStart };
  const outcomes = new Outcomes(receiving);
  let batch: OpenReceipt[] = [];
  try {
    batch = await openReceipts(receiving, outcomes, pending);
    if (batch.length > 0)
      await commitSome(
        { ...start, target, outcomes, badRows, headStart, job, mayHandOver: !!splitLater },
        batch,
      );
  } catch (error) {
    const waiting = batch.filter(({ delivery }) => delivery.answer === undefined);
    if (error instanceof NeedsJob) return await outcomes.handOverWhole(waiting);
    if (error instanceof LoadHandedOver) {
      // Their receipts stay open and pending, and the job's next pass loads them again.
      for (const { delivery } of waiting) delivery.answer = [];
      return;
    }
    if (hasCode(error, 'cancelled')) await inParallel(batch, (opened) => outcomes.withdraw(opened));
    throw error;
  } finally {
    await headStart?.stop();
  }
}

/** Tries until at least one of the deliveries has its answer, which may take no commit. */
function advance(table: Table, pending: PendingDelivery[], options: TableOptions): Promise<Written> {
  return transact(table, {}, async (base, commitChange) => {
    // Receipts live with the table, so even a file that makes no commit must go to the name's holder.
    if (base && !live(base) && !table.view) await table.assertNameIsFree();
    await table.engine.withSession(options.signal, async (session) => {
      if (options.onProgress) await session.reportProgress(options.onProgress);
      // Converting the files may take long, so each commit gets the whole time limit.
      const commit: LoadAttempt['commit'] = (change, beganMs, uploader) =>
        commitChange(session, change, {
          userName: options.userName ?? uploader,
          beganMs,
          deadlineMs: table.runtime.now() + table.limits.commitTimeMs,
        });
      const waiting = pending.filter(({ answer }) => answer === undefined);
      await attemptCommit({ session, table, base, commit }, waiting, options);
    });
    const isAnswered = pending.some(({ answer }) => answer !== undefined);
    return isAnswered ? { version: base?.version ?? -1, rows: 0 } : undefined;
  });
}

/** Answers each delivery that had not been handled before, in order. */
export async function loadFiles(
  table: Table,
  deliveries: readonly Delivery[],
  options: TableOptions,
): Promise<FileReceipt[]> {
  const pending: PendingDelivery[] = deliveries.map((delivery) => ({ hashes: new Map(), ...delivery }));
  for (
    let waiting = pending;
    waiting.length > 0;
    waiting = waiting.filter(({ answer }) => answer === undefined)
  ) {
    // Two contents of one path share a receipt, so they take turns.
    const byPath = groupBy(waiting.slice(0, MAX_FILES_PER_COMMIT), ({ file }) =>
      receiptPath(table.name, file),
    );
    const firsts = [...byPath.values()].map(([first]) => present(first));
    await advance(table, firsts, options);
  }
  const answers = pending.flatMap(({ answer }) => answer ?? []);
  // A file that came with its marker did not have to wait after all.
  const settled = new Set(answers.flatMap(({ file, status }) => (status === 'pending' ? [] : [file])));
  // Nor does a file that its export's manifest has left out.
  for (const { file, answer } of pending)
    if (answer?.some(({ status }) => status !== 'pending')) settled.add(file);
  const isSettled = (file: string): boolean =>
    settled.has(file) || settled.has(awsExportOf(file)?.manifest ?? file);
  return answers.filter(({ file, status }) => status !== 'pending' || !isSettled(file));
}
