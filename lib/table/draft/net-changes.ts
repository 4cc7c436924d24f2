// The change files of a commit that stands for several statements. They tell the net effect: a row that came and
// went within the transaction was never in the table.
import { ignoring } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Cdc } from '../../protocol/actions.ts';
import { changesBetween } from '../feed/changes.ts';
import { numberedColumns, storeChanges } from '../rows/partial-edit.ts';
import { ANY_ROW } from '../scan/skipping.ts';
import type { Table } from '../table.ts';

/** Stores change files for the versions of the draft `table` from `from` to `last`. */
export async function netChangeFiles(
  session: Session,
  table: Table,
  from: number,
  last: Snapshot,
): Promise<Cdc[]> {
  // Where the columns were replaced, no change file can hold the old rows. Readers then go by the file actions.
  const changes = await changesBetween(session, table, last, from).catch(ignoring('version_not_found'));
  if (!changes) return [];
  const rows = await changes.scan({ filter: ANY_ROW });
  const [columns, type] = [numberedColumns(last.schema), `c${last.schema.fields.length}`];
  const balance = (plus: string, minus: string): string =>
    `count(*) FILTER (${type} = '${plus}') - count(*) FILTER (${type} = '${minus}')`;
  const balances = await session.temporary(
    `SELECT ${columns}, ${balance('insert', 'delete')} AS inserted, ${balance('update_postimage', 'update_preimage')} AS updated
    FROM ${byPosition(rows)} GROUP BY ${columns}`,
  );
  // If a new row was updated, or an updated one deleted, one image of that update is left alone. Rows have no
  // identity by which to find it, so every change is then told as a delete and an insert.
  const [broken] = await session.rows(
    `SELECT 1 FROM ${balances} WHERE sign(inserted) * sign(updated) < 0 LIMIT 1`,
  );
  const repeated = (count: string, plus: string, minus: string): string =>
    `SELECT * EXCLUDE (copy) FROM (SELECT ${columns}, if(${count} > 0, '${plus}', '${minus}'), unnest(range(abs(${count}))) AS copy FROM ${balances})`;
  const queries = broken
    ? [repeated('inserted + updated', 'insert', 'delete')]
    : [repeated('inserted', 'insert', 'delete'), repeated('updated', 'update_postimage', 'update_preimage')];
  return storeChanges(session, table, last, queries, rows.inputBytes);
}
