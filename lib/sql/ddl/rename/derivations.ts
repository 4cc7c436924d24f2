// Keeps a derived table's query on its source when that is renamed, also through a RESTORE to an earlier version.
import { parseTableName, qualified } from '../../../catalog/names.ts';
import type { Session } from '../../../engine/session.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { entriesFrom } from '../../../maintenance/vacuum/named-files.ts';
import { derivationOf, derivationProperty } from '../../../pipelines/derivation.ts';
import { transact } from '../../../table/commit/transact.ts';
import { withProperties } from '../../../table/schema/definition.ts';
import type { Table } from '../../../table/table.ts';
import { type NameChange, withRenamedTable } from './query-text.ts';

const OPERATION = 'RENAME SOURCE';

/** Gives the very same snapshot, if it is not derived from the renamed table. */
async function withRenamedSource(
  session: Session,
  snapshot: Snapshot,
  change: NameChange,
): Promise<Snapshot> {
  const derivation = derivationOf(snapshot);
  if (!derivation) return snapshot;
  const sql = await withRenamedTable(session, derivation.sql, change, derivation.kind);
  if (sql === derivation.sql) return snapshot;
  const builtAs =
    derivation.kind === 'materialized view' ? (derivation.builtAs ?? derivation.sql) : undefined;
  return { ...snapshot, ...withProperties(snapshot, derivationProperty({ ...derivation, sql, builtAs })) };
}

export async function rewriteDerivation(table: Table, change: NameChange): Promise<void> {
  await transact(table, {}, async (base, commit) => {
    const unchanged = { version: base?.version ?? -1, rows: 0 };
    if (!base) return unchanged;
    return table.engine.withSession(undefined, async (session) => {
      const definition = await withRenamedSource(session, base, change);
      if (definition === base) return unchanged;
      const parameters = { from: qualified(change.from), to: qualified(change.to) };
      return commit(session, { operation: OPERATION, parameters, definition });
    });
  });
}

/** Gives an earlier version with the names that its sources have today. Their old ones may be other tables'. */
export async function withLaterRenames(
  { log }: Table,
  session: Session,
  earlier: Snapshot,
  latest: Snapshot,
): Promise<Snapshot> {
  if (!derivationOf(earlier)) return earlier;
  let renamed = earlier;
  for (const { commitInfo } of await log.readCommits(await entriesFrom(latest, earlier.version + 1))) {
    if (commitInfo?.operation !== OPERATION) continue;
    const { from, to } = commitInfo.operationParameters ?? {};
    const change = { from: parseTableName(String(from)), to: parseTableName(String(to)) };
    renamed = await withRenamedSource(session, renamed, change);
  }
  return renamed;
}
