// Puts each staged envelope in its log, by a prefix to its position, and stops where a doubt about that could lose a change.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { setting } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { findField } from '../../protocol/schema/schema.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import { hasLineage } from '../place/lineage.ts';
import type { Mirror } from '../settings.ts';
import { markersOf } from './markers.ts';
import { POSITION_COLUMN } from './rows.ts';
import {
  emptyLog,
  placeInLog,
  prefixOf,
  type Sighting,
  type SourceLog,
  type LogVerdict,
} from './source-logs.ts';
import { POSITION_DIGITS, type SourceLogs, storedLogs } from './stored-logs.ts';
import type { Versions } from './versions.ts';

/** SQL for a position's place in its log, as `Sighting` has it. */
function digitsOf(position: string): string {
  return `rpad(replace(split_part(${position}, ':', 1), '-', ''), ${POSITION_DIGITS}, '0')`;
}

function inDoubt(doubt: string, madeMs: number, newLogMs: number): SiltError {
  const [made, began] = [new Date(madeMs).toISOString(), new Date(newLogMs).toISOString()];
  return new SiltError(
    'ambiguous_order',
    worded`The source's log may have started over, as after a failover or a restore: a change that was made at ${made} lies ${doubt}. Nothing was applied. If a new log began, say when with ${setting('newLog', began)}. If not, let positions alone decide with ${setting('newLog', 'never')}, and UNSET that afterwards. Then send the changes again, or for files run silt retry.`,
  );
}

/** For a mirror that has rows and no record of their log: its highest position, which Debezium had read by the last load. */
async function logOfRows(session: Session, table: Table, base: Snapshot): Promise<SourceLog[]> {
  if (!findField(base.schema, POSITION_COLUMN)) return [];
  const loadedAt = hasLineage(base.schema) ? ['_ingested_at'] : [];
  const columns = [POSITION_COLUMN, ...loadedAt];
  const { sql } = await scanTable(session, base, { filter: ANY_ROW, columns });
  const markers = await markersOf(session, { table, side: await table.beside('_deletes') }, base, '');
  const { highest, loadedMs } = await session.row<{ highest: string | null; loadedMs: number | null }>(`
    SELECT ${digitsOf('max(position)')} AS highest, epoch_ms(max(loaded_at))::DOUBLE AS loadedMs FROM (
      SELECT ${POSITION_COLUMN} AS position, ${loadedAt[0] ?? 'NULL::TIMESTAMPTZ'} AS loaded_at FROM (${sql})
      UNION ALL SELECT position, NULL FROM (${markers})) WHERE regexp_matches(position, '^[0-9a-f]{16}')`);
  if (highest === null) return [];
  const highestReadMs = loadedMs ?? present(await table.log.readCommit(base.version)).timestampMs;
  return [{ ...emptyLog(0, 0), lowest: '', firstMadeMs: 0, firstReadMs: 0, highest, highestReadMs }];
}

/** The logs as they are with these envelopes, whose positions it changes to match. */
export async function orderByLog(
  session: Session,
  table: Table,
  base: Snapshot,
  versions: Versions,
  { sourceTable, newLog }: Mirror,
): Promise<SourceLogs> {
  const all = storedLogs(base);
  // In the order that Debezium read them. Of a change that it read twice, the first time counts.
  const sightings = await session.temporary(`
    SELECT *, row_number() OVER (ORDER BY coalesce(read_ms, origin.madeMs), position)::INTEGER - 1 AS turn FROM (
      SELECT position, origin, min(read_ms) AS read_ms, bool_or(is_opening) AS is_opening, op = 'r' AS is_read
      FROM ${versions.table} WHERE origin IS NOT NULL GROUP BY position, origin, op)`);
  const rows = await session.rows<Record<string, unknown>>(`
    SELECT unnest(origin), if(origin.isPlaced, ${digitsOf('position')}, NULL) AS digits, read_ms AS readMs, is_opening AS isOpening, is_read AS isRead
    FROM ${sightings} ORDER BY turn`);
  if (rows.length > 0 && all.size === 0 && sourceTable !== '*')
    all.set('', await logOfRows(session, table, base));

  const place = (row: Record<string, unknown>): LogVerdict => {
    for (const name of Object.keys(row)) row[name] ??= undefined;
    // The parts of one table may lie in several databases, each with a log of its own.
    const database = sourceTable === '*' ? String(row.database) : '';
    const logs = all.get(database) ?? [];
    all.set(database, logs);
    return placeInLog(logs, row as unknown as Sighting, newLog);
  };
  // A later envelope may settle the doubt about an earlier one.
  const verdicts = rows
    .map(place)
    .map((verdict, turn) => (verdict.doubt ? place(present(rows[turn])) : verdict));
  const early = verdicts.findIndex(({ doubt }) => doubt === 'earlier');
  if (early >= 0)
    throw inDoubt(
      'after changes that were made later',
      Number(rows[early]?.madeMs),
      present(verdicts[early]).log.firstMadeMs,
    );

  const runs = verdicts
    .map(({ log, doubt }, turn) => ({ turn, prefix: prefixOf(log), isInDoubt: doubt !== undefined }))
    .filter(({ prefix, isInDoubt }, turn, each) => {
      const before = each[turn - 1] ?? { prefix: '', isInDoubt: false };
      return prefix !== before.prefix || isInDoubt !== before.isInDoubt;
    });
  if (runs.length > 0)
    await session.run(`
      UPDATE ${versions.table} AS event SET position = placed.prefix || event.position, is_in_doubt = placed.isInDoubt
      FROM (
        FROM ${sightings} ASOF JOIN (
          SELECT unnest(from_json(${literal(JSON.stringify(runs))}, '[{"turn": "INTEGER", "prefix": "VARCHAR", "isInDoubt": "BOOLEAN"}]'), recursive := true)
        ) USING (turn)) AS placed
      WHERE event.position = placed.position AND event.origin IS NOT DISTINCT FROM placed.origin`);
  return all;
}

/** A change that may be in a later log must not lose to a position in this one. `ends` are the deletes and truncates that are known. */
export async function assertNoneLost(session: Session, { table }: Versions, ends: string): Promise<void> {
  const { madeMs, firstMs } = await session.row<Record<'madeMs' | 'firstMs', number | null>>(`
    WITH others AS (SELECT key, position FROM ${table} WHERE is_in_doubt IS NOT true UNION ALL FROM (${ends}))
    SELECT min(origin.madeMs) AS firstMs, min(origin.madeMs) FILTER (
      position < greatest(highest, (SELECT max(position) FROM others WHERE key IS NULL)) OR op = 't') AS madeMs
    FROM ${table} LEFT JOIN (SELECT key, max(position) AS highest FROM others GROUP BY key) USING (key) WHERE is_in_doubt`);
  if (madeMs !== null) throw inDoubt('before changes that the table already has', madeMs, present(firstMs));
}
