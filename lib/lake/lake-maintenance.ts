import { inParallel } from '../base/concurrency.ts';
import { hasCode, messageOf } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { parseTableName } from '../catalog/names.ts';
import { finishIndex, reconcileIndex } from '../ingest/receipt-index/update.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver, ranHere } from '../jobs/job.ts';
import { isAtRest, maintainTable, step } from '../maintenance/planner.ts';
import { recordedSteps, standingFailures, type MaintenanceStep } from '../maintenance/record.ts';
import { findDerived } from '../pipelines/graph.ts';
import { refreshOrHandOver } from '../pipelines/refresh.ts';
import { isWebHdfsUrl } from '../storage/hdfs/webhdfs-url.ts';
import { LOG_FOLDER } from '../protocol/log-files.ts';
import { DERIVATION } from '../protocol/properties/properties.ts';
import { expireCopies } from '../sharing/copies.ts';
import { mustExist, type Table } from '../table/table.ts';
import { expireConnections } from './connections/stored-connection.ts';
import { healthOf, type TableHealth } from './table/health.ts';
import { tidyAudit } from '../catalog/audit/days.ts';
import { visibleNotes } from '../catalog/rights/namesakes.ts';

export interface MaintainOptions extends JobOptions {
  /** The schedule vacuums a table about once a day, however often it calls. */
  isScheduled?: boolean;
}

/** Refreshes a derived table that missed a commit. It keeps its own note of a failure. */
async function catchUp(
  resolver: Resolver,
  table: Table,
  trigger: MaintenanceStep['trigger'],
  { signal, userName, driver }: JobOptions,
): Promise<OrHandedOver<MaintenanceStep[]>> {
  const derived = await findDerived(resolver, table.name).catch(() => undefined);
  if (!derived) return [];
  const taken = await step(table, trigger, 'refresh', async () => {
    const refreshed = await refreshOrHandOver(resolver, derived, { signal, userName, driver, isTimed: true });
    if (refreshed === HANDED_OVER) return refreshed;
    const { mode, version, reason = 'its sources had new rows' } = refreshed;
    return mode === 'none'
      ? { outcome: 'skipped', reason: 'It has all that its sources have.' }
      : { outcome: 'done', reason: `Version ${version}, since ${reason}.` };
  });
  return taken === HANDED_OVER ? taken : [taken];
}

/** A derived or registered table always gets its turn. The listing of tables has just read the others' logs. */
async function needsTurn(table: Table): Promise<boolean> {
  const latest = table.location === undefined ? table.log.held : undefined;
  if (!latest) return hasLog(table);
  return DERIVATION in latest.metadata.configuration || !(await isAtRest(table, latest));
}

/** Deletes what readers and clients have left behind. */
export async function expireLeftovers(resolver: Resolver): Promise<void> {
  await expireCopies(resolver);
  await expireConnections(resolver);
}

/** The tables to look after, dropped and damaged ones included. The schedule passes over those that are at rest. */
export async function maintainedTables(resolver: Resolver, isScheduled = false): Promise<string[]> {
  // A table in Hadoop can only be read.
  const tables = (await resolver.all()).filter(({ location }) => !isWebHdfsUrl(location));
  const verdicts = await inParallel(tables, isScheduled ? needsTurn : hasLog);
  return [...new Set(tables.filter((_, index) => verdicts[index]).map(({ name }) => name))];
}

/** One table's maintenance, for the library and for a stored job. */
export async function maintain(
  parent: Resolver,
  name: string,
  { isScheduled, ...options }: MaintainOptions,
): Promise<OrHandedOver<MaintenanceStep[]>> {
  const resolver = parent.forRequest(options);
  const table = await resolver.resolve(name, 'maintain');
  if (!(await hasLog(table))) mustExist(table, undefined);
  const trigger = isScheduled ? 'schedule' : 'hand';
  const refreshes = await catchUp(parent, table, trigger, options);
  if (refreshes === HANDED_OVER) return refreshes;
  const steps = await maintainTable(resolver, table, trigger, options);
  if (steps === HANDED_OVER) return steps;
  // Like vacuum, this lists all that the table has, and so is done as seldom.
  const isFull = steps.some(({ action }) => action === 'vacuum');
  await (isFull ? reconcileIndex : finishIndex)(table, options).catch((error: unknown) => {
    // The steps have reported what is wrong with the table.
    if (!steps.some(({ outcome }) => outcome === 'failed') && !hasCode(error, 'unsupported_feature'))
      throw error;
  });
  return [...refreshes, ...steps];
}

/** Runs compaction, checkpoints and vacuum, as the planner sees fit. */
export class LakeMaintenance {
  readonly #resolver: Resolver;
  readonly #onWarning: (message: string) => void;

  constructor(resolver: Resolver, onWarning: (message: string) => void) {
    this.#resolver = resolver;
    this.#onWarning = onWarning;
  }

  /** Maintains one table. Work that failed is returned as a step with that outcome. */
  async run(name: string, options: MaintainOptions = {}): Promise<MaintenanceStep[]> {
    await expireLeftovers(this.#resolver);
    return ranHere(await maintain(this.#resolver, name, options));
  }

  /** Maintains every table, whatever happens to one of them. */
  async runAll(options: MaintainOptions = {}): Promise<MaintenanceStep[]> {
    const steps: MaintenanceStep[] = [];
    for (const table of await maintainedTables(this.#resolver)) {
      try {
        steps.push(...(await this.run(table, options)));
      } catch (error) {
        if (options.signal?.aborted) throw error;
        const at = new Date(this.#resolver.services.runtime.now()).toISOString();
        const trigger = options.isScheduled ? 'schedule' : 'hand';
        steps.push({ table, at, trigger, action: 'optimize', outcome: 'failed', reason: messageOf(error) });
      }
    }
    // A committer may maintain the tables without the right to delete from the audit trail.
    await tidyAudit(this.#resolver).catch((error: unknown) =>
      this.#onWarning(`The audit trail was not merged: ${messageOf(error)}`),
    );
    return steps;
  }

  health(name: string): Promise<TableHealth> {
    return healthOf(this.#resolver, parseTableName(name));
  }

  /** Lists the work whose last try failed, on any table. */
  async failures(): Promise<MaintenanceStep[]> {
    const records = await inParallel(await this.#resolver.all(), async (table) =>
      visibleNotes(this.#resolver.user, table, await recordedSteps(table.home)),
    );
    return records.flatMap(standingFailures);
  }
}

async function hasLog({ location, log }: Table): Promise<boolean> {
  if (location !== undefined || log.held) return true;
  for await (const _ of log.store.list(LOG_FOLDER)) return true;
  return false;
}
