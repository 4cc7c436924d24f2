// Decides from a table's state what is worth doing, does it, and records why.
import { hasCode, SiltError } from '../base/errors.ts';
import { formatBytes, MIB } from '../base/limits.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver, ranHere } from '../jobs/job.ts';
import { filesOf } from '../log/segment.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { deletedFileRetentionMs } from '../protocol/properties/properties.ts';
import { noteRestores } from '../receipts/restores.ts';
import { clusteringOf } from '../table/schema/order-columns.ts';
import { latestOf, live, type Table } from '../table/table.ts';
import { isOursToKeep, writeDueCheckpoint } from './checkpoints.ts';
import { firstSeenMs } from './vacuum/first-seen.ts';
import { optimize } from './optimize/optimize.ts';
import { recordedSteps, recordSteps, standingFailures, type MaintenanceStep } from './record.ts';
import { maintenanceSettingsOf } from './settings.ts';
import { vacuum } from './vacuum/vacuum.ts';

/** A partition is compacted at this many small files. After a commit it takes more, so that versions seldom jump under a writer. */
const MIN_FILES = { commit: 50, schedule: 10, hand: 10 };
/** What a writer's own process rewrites at once. The rest waits for the schedule. */
const AFTER_COMMIT_BYTES = 128 * MIB;
/** Vacuum lists the whole table, so the schedule runs it about once a day. */
const VACUUM_EVERY_MS = 23 * 3_600_000;
/** A step that ended this soon after a commit may not have seen it. */
const SETTLED_MS = 900_000;

type Verdict = Pick<MaintenanceStep, 'outcome' | 'reason'>;

const skipped = (reason: string): Verdict => ({ outcome: 'skipped', reason });
const done = (reason: string): Verdict => ({ outcome: 'done', reason });
const counted = (count = 0, noun: string): string =>
  `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;

async function compact(
  table: Table,
  latest: Snapshot,
  trigger: MaintenanceStep['trigger'],
  options: JobOptions,
): Promise<OrHandedOver<Verdict>> {
  const settings = maintenanceSettingsOf(table, latest.metadata.configuration);
  if (!live(latest)) return skipped('The table is dropped.');
  if (settings.compactionOff) return skipped(`${settings.compactionOff} turns it off.`);
  const minFiles = settings.minFiles ?? MIN_FILES[trigger];
  const maxBytes = trigger === 'commit' ? Math.min(AFTER_COMMIT_BYTES, table.limits.jobBytes) : undefined;
  const orders = trigger !== 'commit' && clusteringOf(latest).length > 0;
  for (const packsOnly of orders ? [false, true] : [true]) {
    const written = await optimize(table, { ...options, auto: { minFiles, maxBytes, packsOnly } });
    if (written === HANDED_OVER) return written;
    const { version, counts } = written;
    if (!counts) continue;
    const why = packsOnly
      ? `A partition had ${minFiles} or more small files${counts.numDeletionVectorsRemoved ? ', or a file had many deleted rows' : ''}`
      : 'An eighth or more of the rows were not clustered';
    return done(
      `${why}: version ${version} rewrote ${counted(counts.numRemovedFiles, 'file')} as ${counts.numAddedFiles}.`,
    );
  }
  return skipped(`No partition has ${minFiles} small files, and no file has many deleted rows.`);
}

async function free(
  resolver: Resolver,
  table: Table,
  latest: Snapshot,
  options: JobOptions,
): Promise<OrHandedOver<Verdict>> {
  const { vacuumOff } = maintenanceSettingsOf(table, latest.metadata.configuration);
  if (vacuumOff) return skipped(`${vacuumOff} turns it off.`);
  const sinceMs = await firstSeenMs(resolver, table, latest);
  const freed = await vacuum(resolver, table, { ...options, sinceMs });
  if (freed === HANDED_OVER) return freed;
  const { numDeletedFiles: files, numDeletedLogFiles: logFiles } = freed;
  if (files + logFiles === 0) return skipped('Nothing has outlived its retention.');
  return done(
    `Past their retention: deleted ${counted(files, 'file')} (${formatBytes(freed.numDeletedBytes)}) and ${counted(logFiles, 'log file')}. Versions from ${freed.oldestKeptVersion} on are kept.`,
  );
}

async function checkpoint(table: Table, latest: Snapshot): Promise<Verdict> {
  // Like a checkpoint, this spares readers the log, and those who may only read cannot do it themselves.
  if (isOursToKeep(table)) await noteRestores(table.log, latest.version);
  const version = await writeDueCheckpoint(table);
  return version === undefined ? skipped('None is due.') : done(`One was due at version ${version}.`);
}

/** Runs one step, and records a failure as its outcome. A cancellation is thrown on. */
export async function step(
  table: Table,
  trigger: MaintenanceStep['trigger'],
  action: MaintenanceStep['action'],
  work: () => Promise<OrHandedOver<Verdict>>,
): Promise<OrHandedOver<MaintenanceStep>> {
  const verdict = await work().catch((error: unknown): Verdict => {
    // The engine that wrote such a table looks after it.
    if (hasCode(error, 'unsupported_feature')) return skipped(error.message);
    const isOwn =
      error instanceof SiltError ? error.code !== 'cancelled' : error instanceof Error && 'syscall' in error;
    if (isOwn) return { outcome: 'failed', reason: (error as Error).message };
    throw error;
  });
  if (verdict === HANDED_OVER) return verdict;
  return { table: table.name, at: new Date(table.runtime.now()).toISOString(), trigger, action, ...verdict };
}

function isVacuumDue({ log, runtime }: Table, steps: readonly MaintenanceStep[]): boolean {
  const last = steps.find(({ action }) => action === 'vacuum');
  const everyMs = Math.min(VACUUM_EVERY_MS, deletedFileRetentionMs(log.held?.metadata.configuration ?? {}));
  return !last || last.outcome === 'failed' || runtime.now() - Date.parse(last.at) >= everyMs;
}

/** Whether the schedule found nothing to do after the commit of `latest`, and would find nothing now. */
export async function isAtRest(table: Table, latest: Snapshot): Promise<boolean> {
  const steps = await recordedSteps(table.home);
  const last = steps.find(({ action }) => action === 'optimize');
  const committedMs = filesOf(latest.segment).at(-1)?.modifiedMs ?? Number.POSITIVE_INFINITY;
  const hasFoundNothing = last?.outcome === 'skipped' && Date.parse(last.at) > committedMs + SETTLED_MS;
  return hasFoundNothing && standingFailures(steps).length === 0 && !isVacuumDue(table, steps);
}

/** Maintains one table. A step that fails is in the result, and the next is still tried. */
export async function maintainTable(
  resolver: Resolver,
  table: Table,
  trigger: 'schedule' | 'hand',
  options: JobOptions,
): Promise<OrHandedOver<MaintenanceStep[]>> {
  // Maintenance makes several commits, each safe to repeat, so it uses no idempotency key.
  const unkeyed = { ...options, request: undefined };
  const work = {
    optimize: (latest: Snapshot) => compact(table, latest, trigger, unkeyed),
    checkpoint: (latest: Snapshot) => checkpoint(table, latest),
    vacuum: (latest: Snapshot) => free(resolver, table, latest, unkeyed),
  };
  const steps: MaintenanceStep[] = [];
  for (const action of ['optimize', 'checkpoint', 'vacuum'] as const) {
    const isOnSchedule = action === 'vacuum' && trigger === 'schedule';
    if (isOnSchedule && !isVacuumDue(table, await recordedSteps(table.home))) continue;
    const taken = await step(table, trigger, action, async () => {
      const latest = await latestOf(table);
      return latest ? work[action](latest) : skipped('There is no table yet.');
    });
    if (taken === HANDED_OVER) return taken;
    steps.push(taken);
  }
  await recordSteps(table.home, table.runtime, steps);
  return steps;
}

/** Packs small files where they have piled up. It is recorded only if it did something, or failed. */
export async function compactAfterCommit(table: Table, latest: Snapshot): Promise<MaintenanceStep> {
  const taken = ranHere(await step(table, 'commit', 'optimize', () => compact(table, latest, 'commit', {})));
  if (taken.outcome !== 'skipped' && table.location === undefined)
    await recordSteps(table.log.store, table.runtime, [taken]);
  return taken;
}
