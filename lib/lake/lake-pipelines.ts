// Keeps derived tables up with their sources.
import { hasCode } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { declining, HANDED_OVER } from '../jobs/job.ts';
import { downstreamOf, toRefreshAfter } from '../pipelines/graph.ts';
import { lakeLineage, type LineageGraph } from '../pipelines/lineage.ts';
import { refreshOrHandOver } from '../pipelines/refresh.ts';
import { live, type Table } from '../table/table.ts';

/** One commit event may spend this long on refreshes. The rest goes on as a job. */
const EVENT_BUDGET_MS = 60_000;

export interface PipelineParts {
  onRefreshFailure(table: string, error: unknown): void;
  /** Has a table's refresh go on elsewhere. Without it, each runs to its end here. */
  handOver?(table: string, joinsRunning?: boolean): Promise<unknown>;
}

/** A table that is dropped while it waits for its refresh has not failed. */
async function wasDropped(derived: Table, error: unknown): Promise<boolean> {
  return hasCode(error, 'table_not_found') && !live(await derived.log.latest());
}

export class LakePipelines {
  readonly #resolver: Resolver;
  readonly #parts: PipelineParts;
  readonly #waiting = new Set<Table>();
  #running: Promise<void> | undefined;
  #holds = 0;

  constructor(resolver: Resolver, parts: PipelineParts) {
    this.#resolver = resolver;
    this.#parts = parts;
  }

  /** Refreshes all that is derived from these tables, each after its own sources. One's failure holds up no other. */
  async follow(tables: readonly Table[]): Promise<void> {
    const resolver = this.#resolver;
    const { onRefreshFailure, handOver } = this.#parts;
    const untilMs = handOver && resolver.services.runtime.now() + EVENT_BUDGET_MS;
    for (const derived of await downstreamOf(tables, (table) =>
      toRefreshAfter(resolver, table, onRefreshFailure),
    )) {
      const { name } = derived.table;
      try {
        const isLate = untilMs !== undefined && resolver.services.runtime.now() > untilMs;
        const driver = handOver && declining;
        const done = isLate ? undefined : await refreshOrHandOver(resolver, derived, { untilMs, driver });
        // Each commit during a large rebuild finds the same need. That job catches up when it has committed.
        if (done === HANDED_OVER) await handOver?.(name, true);
        else if (!done || done.hasMore) await handOver?.(name);
      } catch (error) {
        // A job runs in a function with more memory and time.
        if (handOver && hasCode(error, 'query_too_large')) await handOver(name);
        else if (!(await wasDropped(derived.table, error))) onRefreshFailure(name, error);
      }
    }
  }

  /** Follows a commit in the background, where no event will. Commits that come meanwhile share the next round. */
  add(table: Table): void {
    this.#waiting.add(table);
    if (this.#holds === 0) this.#running ??= this.#run();
  }

  /** Follows no commit while `work` redefines tables, so that none is refreshed by a query that is about to go. */
  async heldBack<T>(work: () => Promise<T>): Promise<T> {
    this.#holds++;
    try {
      return await work();
    } finally {
      if (--this.#holds === 0 && this.#waiting.size > 0) this.#running ??= this.#run();
    }
  }

  /** Tells what each derived table and clone of the lake comes from. */
  lineage(): Promise<LineageGraph> {
    return lakeLineage(this.#resolver.forRequest({}));
  }

  /** Settles when all that this process's commits set off is done. */
  async settled(): Promise<void> {
    while (this.#running) await this.#running;
  }

  async #run(): Promise<void> {
    while (this.#waiting.size > 0) {
      const tables = [...this.#waiting];
      this.#waiting.clear();
      await this.follow(tables).catch((error: unknown) =>
        this.#parts.onRefreshFailure(`what is derived from ${tables[0]?.name}`, error),
      );
    }
    this.#running = undefined;
  }
}
