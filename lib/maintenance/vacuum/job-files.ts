// Deletes what a job's plan has stored and not committed, including the files of attempts that died.
import { posix } from 'node:path';
import { SiltError } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { PLAN_LIFETIME_MS } from '../../jobs/job.ts';
import type { JobRecords } from '../../jobs/records.ts';
import { StoredPlan } from '../../jobs/stored-plan.ts';
import type { PendingCommit } from '../../log/commit-guard.ts';
import { horizonOf } from '../../log/horizon.ts';
import { parseAction } from '../../protocol/actions.ts';
import { commitName, LOG_FOLDER } from '../../protocol/log-files.ts';
import { tidyFolder } from '../../storage/folder-or-bucket.ts';
import { fenceOff } from '../../table/commit/fence.ts';
import { live, type Table } from '../../table/table.ts';
import { despiteCleanup } from './despite-cleanup.ts';
import { neededFiles } from './named-files.ts';

/** A ledger is kept for this long, in case a paused task stores a file after the plan's end and then dies. */
const LEDGER_LIFETIME_MS = 2 * PLAN_LIFETIME_MS;

/** The table that a job was working on, even if its name has since passed to one that lives elsewhere. */
export async function tableAt(
  resolver: Resolver,
  name: string,
  location: string | undefined,
): Promise<Table> {
  if (location !== undefined) return resolver.resolve({ name, location }, 'write');
  const holder = await resolver.resolve(name, 'write');
  return holder.location === undefined ? holder : resolver.resolve(name, 'define');
}

/** Settles an entry, and gives the names of the files that it adds. Once the log has been cut, that may be unknown. */
async function filesAddedBy(table: Table, commit: PendingCommit): Promise<string[] | 'lost' | 'unknown'> {
  const { log } = table;
  const key = LOG_FOLDER + commitName(commit.version);
  const entry = (await log.store.get(key)) ?? (await fenceOff(table, commit).then(() => log.store.get(key)));
  if (!entry) return 'unknown';
  const actions = entry.bytes.toString().split('\n').filter(Boolean).map(parseAction);
  if (actions.some(({ commitInfo }) => commitInfo?.txnId === commit.txnId))
    return actions.flatMap(({ add, cdc }) => add ?? cdc ?? []).map(({ path }) => posix.basename(path));
  // Ours may have been cleaned away, and its name taken by a writer that had paused.
  const latest = await log.latest();
  return latest && horizonOf(latest) <= commit.version ? 'lost' : 'unknown';
}

/** The names of the plan's files that a readable version needs, by the table's log alone. */
async function neededOf(table: Table, planId: string): Promise<Set<string>> {
  const latest = await table.log.latest({ withNewestCheckpoint: true });
  if (!latest) return new Set();
  const files = await table.engine.withSession(undefined, async (session) =>
    session.rows<{ path: string }>(
      `FROM (${await neededFiles(session, table, latest)}) WHERE contains(path, ${literal(planId)})`,
    ),
  );
  return new Set(files.map(({ path }) => posix.basename(path)));
}

/** Returns whether one of the entries is, or may be, in the table's log. */
async function deleteUncommitted(table: Table, planId: string, commits: PendingCommit[]): Promise<boolean> {
  const { store } = table.log;
  const landed: string[][] = [];
  for (const commit of commits.filter((one) => one.table === table.name)) {
    const files = await filesAddedBy(table, commit);
    if (files === 'unknown') return true;
    if (files !== 'lost') landed.push(files);
  }
  const committed = new Set(landed.flat());
  const keys: string[] = [];
  for await (const { key } of store.list('')) {
    const name = posix.basename(key);
    if (name.includes(planId) && !committed.has(name)) keys.push(key);
  }
  // A ledger that was restored from a backup may be older than the log, and know nothing of its plan's commit.
  const needed = keys.length > 0 ? await despiteCleanup(table, () => neededOf(table, planId)) : new Set();
  await store.delete(keys.filter((key) => !needed.has(posix.basename(key))));
  // The name of an empty partition folder is a value too.
  await tidyFolder(store, 0, planId);
  return landed.length > 0 || needed.size > 0;
}

/** Makes sure that a plan commits nothing more, and deletes it with its uncommitted files. It can be repeated. */
export async function retirePlan(owner: Resolver, jobs: JobRecords, planId: string): Promise<void> {
  const ledger = await jobs.ledgers.close(planId);
  if (!ledger) return;
  await new StoredPlan(jobs.work(ledger.job), planId).delete();
  if (ledger.isPassedOn) return;
  let isCommitted = false;
  for (const [index, { name, location }] of ledger.targets.entries()) {
    // The lake that this one was copied from shares such a table, and may still commit the plan.
    if (location !== undefined && jobs.ledgers.isCopy(ledger)) continue;
    const table = await tableAt(owner, name, location);
    const hasLanded = await deleteUncommitted(table, planId, ledger.commits);
    if (index > 0) continue;
    isCommitted = hasLanded;
    // A table that exists deletes its old caches itself.
    if (ledger.caches && !live(await table.log.latest())) await table.log.store.delete(ledger.caches);
  }
  // A file that comes late to a committed table has no rows that the table lacks, and its vacuum takes it.
  if (isCommitted || ledger.targets.length === 0) await jobs.ledgers.delete(planId);
}

/** Looks a last time for the files of old plans, and deletes their ledgers. */
export async function expireLedgers(owner: Resolver, jobs: JobRecords): Promise<void> {
  const oldestMs = owner.services.runtime.now() - LEDGER_LIFETIME_MS;
  for (const planId of await jobs.ledgers.planIds()) {
    try {
      const ledger = await jobs.ledgers.read(planId);
      if (!ledger || ledger.createdMs > oldestMs || (await jobs.running(ledger.job))) continue;
      await retirePlan(owner, jobs, planId);
    } catch (error) {
      // A damaged ledger or table will be no better next time.
      if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
    }
    await jobs.ledgers.delete(planId);
  }
}
