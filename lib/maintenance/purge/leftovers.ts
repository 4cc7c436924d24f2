// Detects an unfinished purge, and deletes what may still quote its rows outside the data files and the log.
import { present } from '../../base/collections.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { JobRecords, type JobRun, type Stage } from '../../jobs/records.ts';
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

/** A running job keeps rows of its tables between its steps. Without those, it makes a new plan. */
async function deleteJobRows(resolver: Resolver, jobs: JobRecords, { name }: Table): Promise<void> {
  for (const job of (await jobs.list()).filter(({ status }) => status === 'running')) {
    if (job.stage?.holdsRowsOf?.includes(name)) await revokePlan(resolver, jobs, job, job.stage);
    await deleteAll(jobs.answers(job));
  }
}

async function revokePlan(resolver: Resolver, jobs: JobRecords, job: JobRun, stage: Stage): Promise<void> {
  const stored = new StoredPlan(jobs.work(job), stage.id);
  const isRevoked = await stored.revoke();
  if ((await jobs.running(job))?.stage?.id !== stage.id) return stored.delete();
  if (!isRevoked) {
    // Its finish has started, and may commit the tasks' files. That of a split query looks for a purge by itself.
    if (LARGE in stage.tables) await stored.deleteRows();
    return;
  }
  const uploads = await stored.uploads();
  if (uploads.length > 0) {
    const { name, location } = present(stage.tables.table);
    const owner = resolver.asOwner();
    const target = await (location === undefined
      ? owner.resolve(name, 'define')
      : owner.resolve({ name, location }, 'write'));
    await target.log.store.delete(uploads.map(({ path }) => decodeURIComponent(path)));
  }
  await stored.deleteRevoked();
}

/** Call this before the log is cut, since the old entries are what shows the purge to be unfinished. */
export async function deleteLeftovers(resolver: Resolver, table: Table, latest: Snapshot): Promise<void> {
  const { tables, signer, copies } = resolver.storage;
  for (const publisher of PUBLISHERS) await publisher.afterPurge(table, latest);
  await forgetSteps(table.home);
  const jobs = new JobRecords(tables, table.runtime);
  await deleteJobRows(resolver, jobs, table);
  await jobs.forget(0);
  // On AWS the shared copies lie inside the results folder, so deleting that deletes them too.
  await deleteAll(signer?.results ?? copies);
}
