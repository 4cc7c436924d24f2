// Applies staged envelopes. Each row ends as its newest version says, in whatever order and however often they come.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { badFile } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { columnName, findField, type StructField } from '../../protocol/schema/schema.ts';
import { amended, type Change, writeChange } from '../../table/commit/change.ts';
import { withProperties } from '../../table/schema/definition.ts';
import { explained } from '../../table/write/insert.ts';
import type { RowEdit } from '../../table/rows/edit.ts';
import { editRows } from '../../table/rows/editor.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { upsertEdit } from '../../table/rows/upsert.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import { orderAction } from '../order/ordering.ts';
import type { Mirror } from '../settings.ts';
import type { StagedRows } from '../convert/stage.ts';
import { spelled } from '../place/upsert.ts';
import { afterStaging } from './definition.ts';
import { addDeleted, followLinks } from './key-changes.ts';
import { assertNoneLost, orderByLog } from './log-order.ts';
import { addMarkers, markersOf } from './markers.ts';
import { POSITION_COLUMN } from './rows.ts';
import { storing } from './stored-logs.ts';
import { Versions } from './versions.ts';

const IS_GONE = '"silt is gone"';

/** For each key whose row must change: its new values, or that it is gone. */
function outcomes(versions: Versions, fields: StructField[], ends: string, truncatedAt: string): string {
  const { table, patchy } = versions;
  const stamp = versions.cell(POSITION_COLUMN);
  const latest = (value: string, order: string): string =>
    `arg_max_null(${value}, (${order}, is_held, turn)) FILTER (is_alive) OVER same_key`;
  const entries = patchy.map(
    (column) =>
      `{'key': ${literal(column.name)}, 'value': max(${versions.sentAt(column)}) FILTER (is_alive) OVER same_key}`,
  );
  const others = `list_filter(all_sent, lambda entry: entry.value <> position)`;
  const values = fields.map(({ name }) => {
    const cell = versions.cell(name);
    return `${cell === stamp ? 'stamp' : patchy.some((column) => column.cell === cell) ? `newest_${cell}` : cell} AS ${identifier(name)}`;
  });
  return `
    SELECT ${values.join(', ')}, NOT is_alive AS ${IS_GONE} FROM (
      SELECT *, position || if(len(${others}) > 0, ' ' || to_json(map_from_entries(${others})), '') AS stamp FROM (
        SELECT *, ${patchy.map((column) => `${latest(column.cell, versions.sentAt(column))} AS newest_${column.cell},`).join(' ')}
          [${entries.join(', ')}]::STRUCT(key VARCHAR, value VARCHAR)[] AS all_sent, bool_or(is_held) OVER same_key AS is_there
        FROM (
          SELECT *, position >= greatest(ended_at, ${literal(truncatedAt)}) AS is_alive
          FROM ${table} LEFT JOIN (SELECT key, max(position) AS ended_at FROM (${ends}) GROUP BY key) USING (key) WHERE op NOT IN ('d', 't'))
        WINDOW same_key AS (PARTITION BY key)
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY position DESC, is_held DESC, turn DESC) = 1))
    WHERE CASE WHEN NOT is_alive THEN is_there ELSE NOT is_held OR stamp <> ${stamp} END`;
}

function withRemovals(edit: RowEdit, truncatedAt: string | undefined): RowEdit {
  const source = present(edit.source);
  const isGone = `source.${IS_GONE}`;
  return {
    ...edit,
    source: {
      ...source,
      matched: [{ condition: isGone }, ...source.matched],
      notMatched: source.notMatched.map((clause) => ({ ...clause, condition: `NOT ${isGone}` })),
    },
    ...(truncatedAt !== undefined && {
      clauses: [{ condition: `coalesce(target.${POSITION_COLUMN}, '') < ${literal(truncatedAt)}` }],
      filter: ANY_ROW,
      findColumns: [...(edit.findColumns ?? []), POSITION_COLUMN],
    }),
  };
}

export function onlyEnvelopes(table: string): SiltError {
  return new SiltError(
    'unsupported',
    `${table} is a mirror, to which envelopes can only be appended. To write other rows, UNSET 'silt.ingest.format'.`,
  );
}

export async function mirrorChange(
  session: Session,
  table: Table,
  base: Snapshot,
  written: Omit<StagedRows, 'loaded'>,
  mirror: Mirror,
): Promise<Change> {
  const { files, rewrite } = written;
  const definition = afterStaging(base, written.definition, table.runtime.uuid);
  const { fields } = definition.schema;
  // Two of these always conflict, since each has read the markers and the rows.
  const actions = [orderAction(base)];
  const hasKey =
    mirror.key.length > 0 &&
    mirror.key.every(
      (name) => findField(definition.schema, name) ?? findField(definition.schema, columnName(name, 0)),
    );
  if (files.length === 0) return { ...writeChange(definition, [], 'append'), actions };
  // Until a row has come, there may be nothing but truncates.
  const keys = hasKey ? spelled(definition.schema, mirror.key) : [POSITION_COLUMN];

  const versions = new Versions(session, fields, keys);
  await versions.addEvents((await stagedRows(session, table, written.definition, files)).sql);
  const logs = await orderByLog(session, table, base, versions, mirror);
  const { since, source, otherSource } = await session.row<
    Record<'since' | 'source' | 'otherSource', string | null>
  >(
    `SELECT min(position) AS since, min(source) AS source, nullif(max(source), min(source)) AS otherSource FROM ${versions.table}`,
  );
  if (since === null) throw onlyEnvelopes(table.name);
  // The first files of a mirror. Once one is in, each other is judged by it.
  if (otherSource !== null && mirror.sourceTable !== '*')
    throw badFile(`The envelopes are from both ${source} and ${otherSource}.`);
  const edit = { operation: 'MERGE', definition, alias: 'target', clauses: [], filter: ANY_ROW, rewrite };
  const editing = { session, table, base, edit };
  const side = await table.beside('_deletes');
  const markers = await session.temporary(await markersOf(session, { table, side }, base, since));
  await versions.addDeletes(`FROM ${markers} WHERE key IN (SELECT key FROM ${versions.table})`);
  await versions.addHeld(editing);
  if (versions.patchy.length > 0) await addDeleted(editing, versions, markers);
  await versions.liftOpening();
  for (const column of versions.patchy) await followLinks(session, versions, column);

  const known = `(SELECT key, position FROM ${markers})`;
  await assertNoneLost(session, versions, `FROM ${known}`);
  const fresh = `SELECT key, position FROM ${versions.table} WHERE op IN ('d', 't')`;
  const ends = `FROM ${known} UNION ALL ${fresh}`;
  const truncated = await session.row<{ at: string; isNew: boolean }>(`
    SELECT coalesce(max(position), '') AS "at", EXISTS (FROM ${versions.table} WHERE op = 't') AS isNew FROM (${ends}) WHERE key IS NULL`);
  const upsert = await upsertEdit(session, {
    definition,
    keys,
    rows: outcomes(versions, fields, ends, truncated.at),
  });
  const merge = { ...withRemovals(upsert, truncated.isNew ? truncated.at : undefined), rewrite };
  const change = await editRows({ ...editing, edit: merge }, { readsTable: true }).catch((error: unknown) => {
    throw explained(error, table.name);
  });
  await addMarkers(session, side, base, `${fresh} EXCEPT FROM ${known}`).catch(async (error: unknown) => {
    await change.discard?.();
    throw error;
  });
  const pin = mirror.sourceTable ?? source;
  const stored = storing(base, logs, table.runtime.now());
  const properties = { ...stored.properties, ...(pin !== null && { 'silt.ingest.sourceTable': pin }) };
  return amended(change, ({ definition: merged }) => ({
    definition: withProperties(merged, properties),
    actions: [...actions, ...stored.actions],
    isEmpty: false,
  }));
}
