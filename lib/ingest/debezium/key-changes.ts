// A changed key comes as a delete and a create at one LSN, often on two partitions. A value that the create lacks
// is the deleted row's. The value's position then ends in a link, `!` and the LSN, by which a later one can follow.
import { hasCode } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import { snapshotAt } from '../../table/table.ts';
import { sqlOf } from '../../values/sql-types.ts';
import { onlyAddsFields } from '../schema/widen.ts';
import { linkAt, type SparseColumn, type Versions } from './versions.ts';

/** Where the delete was committed first, its row is in the version that its marker names. */
export async function addDeleted(editing: Editing, versions: Versions, markers: string): Promise<void> {
  const { session, table, base, edit } = editing;
  const wanted = await session.temporary(`
    FROM ${markers} WHERE ${linkAt('position')} IN (SELECT unnest(map_values(sent)) FROM ${versions.table} WHERE op = 'c')`);
  for (const { version } of await session.rows<{ version: number }>(
    `SELECT DISTINCT read_version::DOUBLE AS version FROM ${wanted}`,
  )) {
    const own = `${wanted} WHERE read_version = ${version}`;
    const filters = versions.keys.map(({ name, type }, index): Filter => ({
      op: 'among',
      path: [name],
      query: `SELECT TRY_CAST(key ->> ${index} AS ${sqlOf(type)}) FROM ${own}`,
    }));
    try {
      const earlier = await snapshotAt(table, base, { version });
      if (!onlyAddsFields(earlier.schema, edit.definition.schema)) continue;
      const reading = { ...edit, rewrite: undefined, filter: { op: 'and' as const, filters } };
      await versions.addRows(
        { ...editing, base: earlier, edit: reading },
        { where: `key IN (SELECT key FROM ${own})`, isHeld: false },
      );
    } catch (error) {
      // It was vacuumed, so the link stays.
      if (!hasCode(error, 'version_not_found')) throw error;
    }
  }
  await versions.addDeletes(`FROM ${wanted}`);
}

export async function followLinks(session: Session, versions: Versions, column: SparseColumn): Promise<void> {
  const { table } = versions;
  const [name, sentAt] = [literal(column.name), versions.sentAt(column)];
  // A key may change several times.
  for (let changed = 1n; changed > 0n;) {
    ({ Count: changed } = await session.row<{ Count: bigint }>(`
      UPDATE ${table} SET ${column.cell} = moved.value, sent = map_concat(sent, map([${name}], [moved.sent_at || moved.link]))
      FROM (
        SELECT ${linkAt('deleted_at')} AS link, arg_max(own_at, rank) AS sent_at, arg_max_null(value, rank) AS value
        FROM (SELECT key, position AS deleted_at FROM ${table} WHERE op = 'd')
        JOIN (SELECT key, position, ${column.cell} AS value, ${sentAt} AS own_at, if(own_at LIKE '!%', position, own_at) AS rank
          FROM ${table} WHERE op <> 'd') USING (key)
        WHERE position < deleted_at GROUP BY link HAVING count(DISTINCT key) = 1 AND sent_at >= '/') AS moved
      WHERE ends_with(sent[${name}], moved.link) AND sent[${name}] < moved.sent_at || moved.link`));
  }
}
