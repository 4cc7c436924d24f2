import { inParallel } from '../base/concurrency.ts';
import { messageOf } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { parseTableName } from '../catalog/names.ts';
import type { JobOptions } from '../jobs/job.ts';
import { maintainTable, step } from '../maintenance/planner.ts';
import { recordedSteps, standingFailures, type MaintenanceStep } from '../maintenance/record.ts';
import { findDerived } from '../pipelines/graph.ts';
import { refresh } from '../pipelines/refresh.ts';
import { LOG_FOLDER } from '../protocol/log-files.ts';
import { expireCopies } from '../sharing/copies.ts';
import { mustExist, type Table } from '../table/table.ts';
import { healthOf, type TableHealth } from './table/health.ts';

export interface MaintainOptions extends JobOptions {
  /** The schedule vacuums a table about once a day, however often it calls. */
  isScheduled?: boolean;
}

/** Runs compaction, checkpoints and vacuum, as the planner sees fit. */
export class LakeMaintenance {
  readonly #resolver: Resolver;

  constructor(resolver: Resolver) {
    this.#resolver = resolver;
  }

  /** Lists the tables to look after, dropped and damaged ones included. */
  async tables(): Promise<string[]> {
    const tables = await this.#resolver.all();
    const verdicts = await inParallel(tables, hasLog);
    return [...new Set(tables.filter((_, index) => verdicts[index]).map(({ name }) => name))];
  }

  /** Maintains one table. Work that failed is returned as a step with that outcome. */
  async run(name: string, { isScheduled, ...options }: MaintainOptions = {}): Promise<MaintenanceStep[]> {
    const resolver = this.#resolver.forRequest(options);
    const table = await resolver.resolve(name, 'maintain');
    if (!(await hasLog(table))) mustExist(table, undefined);
    const trigger = isScheduled ? 'schedule' : 'hand';
    await expireCopies(this.#resolver);
    return [
      ...(await this.#catchUp(table, trigger, options)),
      ...(await maintainTable(resolver, table, trigger, options)),
    ];
  }

  /** Refreshes a derived table that missed a commit. It keeps its own note of a failure. */
  async #catchUp(
    table: Table,
    trigger: MaintenanceStep['trigger'],
    { signal, userName }: JobOptions,
  ): Promise<MaintenanceStep[]> {
    const derived = await findDerived(this.#resolver, table.name).catch(() => undefined);
    if (!derived) return [];
    const taken = await step(table, trigger, 'refresh', async () => {
      const {
        mode,
        version,
        reason = 'its sources had new rows',
      } = await refresh(this.#resolver, derived, { signal, userName, isTimed: true });
      return mode === 'none'
        ? { outcome: 'skipped', reason: 'It has all that its sources have.' }
        : { outcome: 'done', reason: `Version ${version}, since ${reason}.` };
    });
    return [taken];
  }

  /** Maintains every table, whatever happens to one of them. */
  async runAll(options: MaintainOptions = {}): Promise<MaintenanceStep[]> {
    const steps: MaintenanceStep[] = [];
    for (const table of await this.tables()) {
      try {
        steps.push(...(await this.run(table, options)));
      } catch (error) {
        if (options.signal?.aborted) throw error;
        const at = new Date(this.#resolver.services.runtime.now()).toISOString();
        const trigger = options.isScheduled ? 'schedule' : 'hand';
        steps.push({ table, at, trigger, action: 'optimize', outcome: 'failed', reason: messageOf(error) });
      }
    }
    return steps;
  }

  health(name: string): Promise<TableHealth> {
    return healthOf(this.#resolver, parseTableName(name));
  }

  /** Lists the work whose last try failed, on any table. */
  async failures(): Promise<MaintenanceStep[]> {
    const records = await inParallel(await this.#resolver.all(), (table) => recordedSteps(table.home));
    return records.flatMap(standingFailures);
  }
}

async function hasLog({ location, log }: Table): Promise<boolean> {
  if (location !== undefined || log.held) return true;
  for await (const _ of log.store.list(LOG_FOLDER)) return true;
  return false;
}
