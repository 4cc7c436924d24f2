// The log is cut at a purge's version, so the entry there must tell nothing of what was erased.
import { HORIZON, mark, PURGED, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Change } from '../../table/commit/change.ts';
import type { Table } from '../../table/table.ts';
import { transact, type WriteOptions } from '../../table/commit/transact.ts';

/** The parts of a commit that ends the history before it. `isFinal` says that its own entry can stay. */
export function endingHistory(
  table: Table,
  base: Snapshot,
  isFinal: boolean,
): Pick<Change, 'operation' | 'parameters' | 'actions' | 'readsFiles'> {
  const [version, nowMs] = [base.version + 1, table.runtime.now()];
  return {
    operation: 'PURGE',
    parameters: { isFinal: String(isFinal) },
    actions: [mark(HORIZON, version, nowMs), mark(PURGED, version, nowMs)],
    readsFiles: true,
  };
}

/** Adds a commit where the purge's own names the partitions that it removed, or did not get the version that it named. */
export async function sealPurge(table: Table, { signal, userName }: WriteOptions): Promise<void> {
  for (let isSealed = false; !isSealed;) {
    await transact(table, { userName }, async (base, commit) => {
      const entry = base && purgedAt(base) > 0 ? await table.log.readCommit(purgedAt(base)) : undefined;
      const info = entry?.commitInfo;
      isSealed = !entry || (info?.operation === 'PURGE' && info.operationParameters?.isFinal === 'true');
      if (!base || isSealed) return { version: base?.version ?? -1, rows: 0 };
      const metrics = Object.entries(info?.operation === 'PURGE' ? (info.operationMetrics ?? {}) : {});
      const change = {
        ...endingHistory(table, base, true),
        definition: base,
        sources: info?.siltSources,
        metrics: Object.fromEntries(metrics.map(([name, value]) => [name, Number(value)])),
      };
      return table.engine.withSession(signal, (session) => commit(session, change));
    });
  }
}
