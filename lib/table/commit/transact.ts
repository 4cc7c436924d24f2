// The one commit driver: it runs a write on the newest version, again after each conflict, and once for each key.
import { present, sum } from '../../base/collections.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import { attempts } from '../../base/runtime.ts';
import type { Session } from '../../engine/session.ts';
import { horizonOf } from '../../log/horizon.ts';
import { Contention } from '../../log/lease.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Load } from '../../protocol/actions.ts';
import { isolationAdvice } from '../../protocol/conflicts.ts';
import { type ReadReceipt, withLoad } from '../../receipts/receipt.ts';
import { Receipts } from '../../receipts/receipts.ts';
import { amended, type Change, commitChange, type CommitOptions } from './change.ts';
import type { Table } from '../table.ts';
import { assertNotRenaming } from './renaming.ts';

export interface WriteOptions {
  signal?: AbortSignal;
  userName?: string;
  /** Makes the write happen once. `sha256` stands for all that was asked. */
  request?: { key: string; sha256: string };
  /** If a job's tasks have stored the write's files, this is when the job was planned. */
  plannedMs?: number;
}

export interface Written {
  version: number;
  rows: number;
  /** These count what a change of rows did, under the names of its `operationMetrics`. */
  counts?: Record<string, number>;
  /** This tells a table that the write created that its landing folder goes to another. */
  note?: string;
}

/** A writer may know these better than the driver. A load sets its own times, since it converts files between commits. */
interface CommitDetails extends Partial<Omit<CommitOptions, 'contention'>> {
  /** This counts the new rows, where the change's files also hold rows that were only copied. */
  rows?: number;
  /** The change was planned on this version, and not on the one that the attempt was given. */
  plannedOn?: { base: Snapshot | undefined };
}

/** Commits a change. It gives undefined if the change lost to a conflict. */
export type CommitChange = (
  session: Session,
  change: Change,
  details?: CommitDetails,
) => Promise<Written | undefined>;

export function commitTimeout({ name, limits }: Table, contention?: Contention): SiltError {
  const remedy = contention?.hasLostToAppends ? ` ${isolationAdvice(name)}` : '';
  return new SiltError(
    'commit_timeout',
    `Other writers kept changing ${name} for ${limits.commitTimeMs / 1000} s. Nothing was written; try again.${remedy}`,
  );
}

/** Whether this is one of the errors that a read gives when its files are deleted under it. */
export function isAboutLostFiles(error: unknown): boolean {
  return hasCode(error, 'damaged_table', 'query_failed', 'not_found', 'version_not_found');
}

/** Whether reading `base` failed only because a vacuum or purge has since taken its files. */
export async function wasVacuumed({ log }: Table, base: Snapshot, error: unknown): Promise<boolean> {
  return isAboutLostFiles(error) && horizonOf((await log.latest()) ?? base) > base.version;
}

export function keyReused(): SiltError {
  return new SiltError(
    'key_reused',
    'This idempotency key was used for another request. Use a new key for new content.',
  );
}

function earlierAnswer(table: Table, receipt: ReadReceipt, requestSha256: string): Written | undefined {
  const done = receipt.entries.find(({ status }) => status === 'committed');
  if (done && done.sha256 !== requestSha256) throw keyReused();
  if (done)
    return { version: done.version ?? 0, rows: done.rows ?? 0, ...(done.counts && { counts: done.counts }) };
  if (receipt.gap === undefined) return undefined;
  throw new SiltError(
    'commit_unknown',
    `Version ${receipt.gap} of ${table.name} is gone from the log, so the outcome for this key is unknown.`,
  );
}

/** An attempt's answer that ends its transaction with nothing committed, and leaves its idempotency key unused. */
export interface Withdrawn<Reason> {
  withdrawn: Reason;
}

type Attempt<Answer> = (base: Snapshot | undefined, commit: CommitChange) => Promise<Answer | undefined>;

interface TransactOptions extends WriteOptions {
  /** A blind write, which reads nothing and always commits, first tries the version already held. */
  isBlind?: boolean;
  /** Only a rename commits to a log that it has marked. */
  isRename?: boolean;
  /** A caller that repeats the write itself counts its lost races here, and ends the lease. */
  contention?: Contention;
}

/** Runs `attempt` on the newest version until its change is committed, or it answers with no change. */
export function transact(
  table: Table,
  options: TransactOptions,
  attempt: Attempt<Written>,
): Promise<Written> {
  return transactOrWithdraw(table, options, attempt) as Promise<Written>;
}

export async function transactOrWithdraw<Reason>(
  table: Table,
  { request: asked, userName, isBlind, isRename, plannedMs, contention: shared }: TransactOptions,
  attempt: Attempt<Written | Withdrawn<Reason>>,
): Promise<Written | Withdrawn<Reason>> {
  const { log, runtime, limits } = table;
  // Nothing can be written to the place that stands in for a hidden table, so no key needs a receipt there.
  const request = table.isHidden ? undefined : asked;
  const contention = shared ?? new Contention(log.store, runtime);
  // Time spent converting a large input is not time spent losing.
  let deadlineMs: number | undefined;
  try {
    for await (const turn of attempts(runtime, Number.POSITIVE_INFINITY)) {
      const beganMs = plannedMs ?? runtime.now();
      const guess = turn === 0 && isBlind && !request ? log.recent : undefined;
      const base = guess ?? (await log.latest());
      if (!isRename) assertNotRenaming(base);
      const receipts = new Receipts(log, runtime, base?.version, 'requests');
      let opened: ReadReceipt | undefined;
      if (request) {
        const receipt = await receipts.read(`/requests/${sha256(request.key)}`);
        const answer = earlierAnswer(table, receipt, request.sha256);
        if (answer) return answer;
        opened = await receipts.save({ ...receipt, isOpen: true });
      }
      const loadOf = (answer: Omit<Written, 'version'>, tableId = ''): Load | undefined =>
        request &&
        opened && {
          file: opened.file,
          sha256: request.sha256,
          size: 0,
          rows: answer.rows,
          counts: answer.counts,
          tableId,
        };
      let isCommitted = false;
      const commit: CommitChange = async (session, planned, { rows, plannedOn, ...own } = {}) => {
        table.assertAllowed?.(base);
        const untilMs = own.deadlineMs ?? (deadlineMs ??= runtime.now() + limits.commitTimeMs);
        const answerOf = ({ files = [], metrics }: Change): Omit<Written, 'version'> => ({
          rows: rows ?? sum(files.map((file) => file.rows)),
          ...(metrics && { counts: metrics }),
        });
        const keyed = amended(planned, (change) => {
          const load = loadOf(answerOf(change), change.definition.metadata.id);
          return { loads: load ? [load, ...(change.loads ?? [])] : change.loads };
        });
        const options = { beganMs, userName, ...own, deadlineMs: untilMs, contention };
        const done = await commitChange(session, table, plannedOn ? plannedOn.base : base, keyed, options);
        if (!done) return undefined;
        const { version, change } = done;
        isCommitted = !change.isEmpty;
        if (opened && isCommitted) await receipts.close(opened, present(change.loads?.[0]), version);
        return { version, ...answerOf(change) };
      };
      const retryIfStale = async (error: unknown): Promise<undefined> => {
        const isRefusal = error instanceof SiltError && error.kind !== 'transient';
        if (guess && isRefusal && (await log.latest())?.metadata !== guess.metadata) return undefined;
        if (base && (await wasVacuumed(table, base, error))) return undefined;
        throw error;
      };
      const written = request && !opened ? undefined : await attempt(base, commit).catch(retryIfStale);
      if (written && 'withdrawn' in written) return written;
      if (written) {
        // An answer that took no commit is kept too: repeated later, DROP TABLE IF EXISTS would find a table.
        const load = isCommitted ? undefined : loadOf(written);
        if (!load || !opened || (await receipts.save(withLoad(opened, load, written.version, runtime.now()))))
          return written;
      }
      deadlineMs ??= runtime.now() + limits.commitTimeMs;
      if (runtime.now() >= deadlineMs) break;
    }
    throw commitTimeout(table, contention);
  } finally {
    if (!shared) await contention.end();
  }
}
