// Detects an unfinished purge, and deletes what may still quote its rows outside the data files and the log.
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Ledger } from '../../jobs/ledger.ts';
import { JobRecords } from '../../jobs/records.ts';
import { expiredLogFiles } from '../../log/cleanup.ts';
import { listCommits } from '../../log/history.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { deleteAll } from '../../storage/folder-or-bucket.ts';
import { PUBLISHERS } from '../../table/publish/publishers.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import type { Table } from '../../table/table.ts';
import { forgetSteps } from '../record.ts';
import { retirePlan } from '../vacuum/job-files.ts';

/** A purge that was cut short has left the entries before it. */
export async function isPurgeUnfinished({ log }: Table, latest: Snapshot): Promise<boolean> {
  return (await listCommits(log, 0, purgedAt(latest) - 1)).length > 0;
}

/** Tells whether log files from before a purge can still go, such as the checkpoint of a tag that was dropped since. */
export async function hasLogToCut(latest: Snapshot): Promise<boolean> {
  const cut = { version: purgedAt(latest), pinned: heldTags(latest).map(({ version }) => version) };
  return cut.version > 0 && (await expiredLogFiles(latest.store, cut)).length > 0;
}

/** The table that a job writes may be damaged or out of reach, which says nothing to whoever purges another. */
async function retireOrExplain(resolver: Resolver, jobs: JobRecords, ledger: Ledger): Promise<void> {
  try {
    await retirePlan(resolver.asOwner(), jobs, ledger.planId);
  } catch (cause) {
    if (!(cause instanceof SiltError)) throw cause;
    const names = ledger.targets.map(({ name }) => name).join(' and ');
    throw new SiltError(
      cause.code,
      `The purge cannot delete the uncommitted files of the job ${ledger.job.id}${names && ` in ${names}`}. ${cause.message} ` +
        `Run the purge again once that is mended, or first delete ${jobs.ledgers.urlOf(ledger.planId)} to leave those files to vacuum.`,
      { cause },
    );
  }
}

/** A job keeps rows of its tables between its steps. Without those, it makes a new plan. */
async function deleteJobRows(resolver: Resolver, jobs: JobRecords, names: string[]): Promise<void> {
  const ledgers = await jobs.ledgers.list();
  const holding = ledgers.filter(({ holdsRowsOf }) => names.some((name) => holdsRowsOf.includes(name)));
  for (const ledger of holding) await retireOrExplain(resolver, jobs, ledger);
  for (const job of (await jobs.list()).filter(({ status }) => status === 'running')) {
    // Only a load passes files on. All its answers come from plans whose ledgers last as long as the job.
    const own = ledgers.filter((ledger) => ledger.job.id === job.id && ledger.job.run === job.run);
    const isOtherLoad = own.some(({ isPassedOn }) => isPassedOn) && !own.some((one) => holding.includes(one));
    if (!isOtherLoad) await deleteAll(jobs.answers(job));
  }
}

/** Call this before the log is cut, since the old entries are what shows the purge to be unfinished. */
export async function deleteLeftovers(resolver: Resolver, table: Table, latest: Snapshot): Promise<void> {
  const { tables, signer, copies } = resolver.storage;
  for (const publisher of PUBLISHERS) await publisher.afterPurge(table, latest);
  await forgetSteps(table.home);
  const jobs = new JobRecords(tables, table.runtime);
  await deleteJobRows(resolver, jobs, [table.name, latest.metadata.id]);
  // A job may have ended by a clock that is ahead of this one.
  await jobs.forget(Number.NEGATIVE_INFINITY);
  // On AWS the shared copies lie inside the results folder, so deleting that deletes them too.
  await deleteAll(signer?.results ?? copies);
}
