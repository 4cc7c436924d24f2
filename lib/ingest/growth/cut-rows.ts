// A writer that paused within a key left a row under a shorter key, which may have overwritten another row.
// When the rest of the file comes, that row is taken from the version before.
import { hasCode } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import { liveFiles } from '../../log/file-list.ts';
import { findField } from '../../protocol/schema.ts';
import { isKept } from '../../table/versions/kept-versions.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { scan } from '../../table/scan/scan.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import { type RowOrigin, rowsFrom, SOURCE_FILE } from '../place/lineage.ts';
import { settingsOf } from '../settings.ts';

/**
 * Adds those rows to `rows`, which have one for each key. `grown` are the loads that they go on from.
 * A load's only key that its grown file lacks is one that was cut.
 */
export async function withOverwritten(
  { session, table, base }: Omit<Editing, 'edit'>,
  rows: string,
  keys: readonly string[],
  grown: readonly RowOrigin[],
): Promise<string> {
  const key = keys.map(identifier).join(', ');
  let all = rows;
  if (!keys.every((name) => findField(base.schema, name))) return all;
  for (const origin of grown.filter(({ version }) => version)) {
    const { condition, filter, columns } = rowsFrom(base.schema, [origin], 'loaded');
    const loaded = await scan(session, base, await liveFiles(session, base), {
      filter,
      columns: [...columns, ...keys],
    });
    const cut = await session.temporary(
      `SELECT ${key} FROM (${loaded.sql}) AS loaded WHERE ${condition} EXCEPT SELECT ${key} FROM (${all})`,
    );
    if ((await session.rows(`SELECT 1 FROM ${cut} LIMIT 1`)).length === 0) continue;
    const before = await table.log.at((origin.version ?? 0) - 1, base).catch((error: unknown) => {
      if (!hasCode(error, 'version_not_found')) throw error;
    });
    if (!before || !isKept(base, before.version) || before.metadata.id !== base.metadata.id) continue;
    if (!keys.every((name) => findField(before.schema, name))) continue;
    const old = await scan(session, before, await liveFiles(session, before), {
      filter: {
        op: 'and',
        filters: keys.map((name): Filter => ({
          op: 'or',
          filters: [
            { op: 'among', path: [name], query: `SELECT ${identifier(name)} FROM ${cut}` },
            { op: 'isNull', path: [name] },
          ],
        })),
      },
    });
    const isSame = keys.map((name) => `old.${identifier(name)} IS NOT DISTINCT FROM cut.${identifier(name)}`);
    // Under `replace` the path's own earlier rows were meant to go.
    const isMeant =
      settingsOf(base.metadata.configuration).mode === 'replace'
        ? `old.${SOURCE_FILE} = ${literal(origin.file)}`
        : 'false';
    const names = old.columns.map(({ name }) => name).filter((name) => findField(base.schema, name));
    all = `(${all}) UNION ALL BY NAME SELECT ${names.map((name) => `old.${identifier(name)}`).join(', ')}
      FROM (${old.sql}) AS old SEMI JOIN ${cut} AS cut ON ${isSame.join(' AND ')} WHERE (${isMeant}) IS NOT TRUE`;
  }
  return all;
}
