// What was deleted and when, in `<table>_deletes`, so that a change that comes late cannot bring a row back.
// A marker is stored before its delete is committed. It states a fact of the source, so a crash between does no harm.
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { undoneVersions } from '../../receipts/ended-loads.ts';
import { standingRestores } from '../../receipts/restores.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { servingSide, writeSide } from '../../table/write/side-table.ts';
import type { Table } from '../../table/table.ts';

/** A query with `key`, which is null for a truncate, `position`, and `read_version`, the last to have the row. Markers before `since` may be left out. */
export async function markersOf(
  session: Session,
  { table, side }: { table: Table; side: Table },
  base: Snapshot,
  since: string,
): Promise<string> {
  const held = servingSide(side, await side.log.latest(), base.metadata.id);
  if (!held) return 'SELECT NULL::VARCHAR AS key, NULL::VARCHAR AS position, 0 AS read_version WHERE false';
  const filter = { op: '>=' as const, path: ['position'], values: [literal(since)] };
  const { sql } = await scanTable(session, held, { filter });
  const restored = (await standingRestores(table.log, base.version)).map(({ at, to }) => [to + 1, at - 1]);
  const isUndone = [...undoneVersions(base.metadata), ...restored].map(
    ([from, to]) => `read_version + 1 BETWEEN ${from} AND ${to}`,
  );
  return `SELECT key, position, read_version FROM (${sql}) WHERE NOT (${isUndone.join(' OR ') || 'false'})`;
}

export async function addMarkers(
  session: Session,
  side: Table,
  base: Snapshot,
  markers: string,
): Promise<void> {
  if ((await session.rows(`FROM (${markers}) LIMIT 1`)).length === 0) return;
  const rows = await session.relation(
    `SELECT key, position, ${base.version}::BIGINT AS read_version FROM (${markers})`,
  );
  await writeSide(session, side, { ownerId: base.metadata.id, rows, replaces: false });
}
