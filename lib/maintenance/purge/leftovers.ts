// Detects an unfinished purge, and deletes what may still quote its rows outside the data files and the log.
import type { Resolver } from '../../catalog/resolver.ts';
import { JobRecords } from '../../jobs/records.ts';
import { StoredPlan } from '../../jobs/stored-plan.ts';
import { LARGE } from '../../query/split/tasks.ts';
import { expiredLogFiles } from '../../log/cleanup.ts';
import { listCommits } from '../../log/history.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { deleteAll } from '../../storage/folder-or-bucket.ts';
import { PUBLISHERS } from '../../table/publish/publishers.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import type { Table } from '../../table/table.ts';
import { forgetSteps } from '../record.ts';

/** A purge that was cut short has left the entries before it. */
export async function isPurgeUnfinished({ log }: Table, latest: Snapshot): Promise<boolean> {
  return (await listCommits(log, 0, purgedAt(latest) - 1)).length > 0;
}

/** Tells whether log files from before a purge can still go, such as the checkpoint of a tag that was dropped since. */
export async function hasLogToCut(latest: Snapshot): Promise<boolean> {
  const cut = { version: purgedAt(latest), pinned: heldTags(latest).map(({ version }) => version) };
  return cut.version > 0 && (await expiredLogFiles(latest.store, cut)).length > 0;
}

/** A job that runs a query keeps rows of its tables between its steps. Without those, it makes a new plan. */
async function deleteQueryRows(jobs: JobRecords, { name }: Table): Promise<void> {
  for (const job of (await jobs.list()).filter(({ status }) => status === 'running')) {
    const { id = '', tables = {} } = job.stage ?? {};
    if (LARGE in tables && Object.values(tables).some((table) => table.name === name))
      await new StoredPlan(jobs.work(job), id).deleteRows();
    await deleteAll(jobs.answers(job));
  }
}

/** Call this before the log is cut, since the old entries are what shows the purge to be unfinished. */
export async function deleteLeftovers(resolver: Resolver, table: Table, latest: Snapshot): Promise<void> {
  const { tables, signer, copies } = resolver.storage;
  for (const publisher of PUBLISHERS) await publisher.afterPurge(table, latest);
  await forgetSteps(table.home);
  const jobs = new JobRecords(tables, table.runtime);
  await deleteQueryRows(jobs, table);
  await jobs.forget(0);
  // On AWS the shared copies lie inside the results folder, so deleting that deletes them too.
  await deleteAll(signer?.results ?? copies);
}
