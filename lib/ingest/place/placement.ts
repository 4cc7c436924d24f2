// How staged rows meet those that are in the table: beside them, or in place of some or all. Always one commit.
import { groupBy } from '../../base/collections.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { type Change, writeChange } from '../../table/commit/change.ts';
import { afterDropped } from '../../table/schema/definition.ts';
import type { RowEdit } from '../../table/rows/edit.ts';
import { type EditOptions, editRows } from '../../table/rows/editor.ts';
import { type Editing, numberedColumns } from '../../table/rows/partial-edit.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { upsertEdit } from '../../table/rows/upsert.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import { live, type Table } from '../../table/table.ts';
import { writeFiles } from '../../table/write/write.ts';
import { withOverwritten } from '../growth/earlier-rows.ts';
import { mirrorChange, onlyEnvelopes } from '../debezium/mirror.ts';
import { hasLineage, type RowOrigin, rowsFrom, SOURCE_FILE } from './lineage.ts';
import { settingsOf } from '../settings.ts';
import type { StagedRows } from '../convert/stage.ts';
import { givesWay, type Keyed, newestRows, spelled } from './upsert.ts';

export interface Placement {
  replacesAll?: boolean;
  replaces?: readonly RowOrigin[];
  /** `repeatsIn` must have found no ties. */
  keyed?: Keyed;
  /** It was chosen by a look at the table's rows, and so cannot outlast a change of them. */
  readsTable?: boolean;
}

function deleting(edit: RowEdit, origins: readonly RowOrigin[]): RowEdit {
  if (origins.length === 0) return edit;
  const { condition, filter, columns } = rowsFrom(edit.definition.schema, origins, edit.alias);
  const { source } = edit;
  // A row that is going anyway gives way to its key's new row, whatever their sequence.
  const matched = source?.matched.map((clause) => ({
    ...clause,
    condition: `${condition} OR (${clause.condition})`,
  }));
  return {
    ...edit,
    source: source && matched && { ...source, matched },
    clauses: [{ condition }],
    filter: source ? { op: 'or', filters: [edit.filter, filter] } : filter,
    findColumns: [...(edit.findColumns ?? []), ...columns],
  };
}

/**
 * A file that arrives after a later upload still gives that upload's rows the columns that it lacked. Where yet
 * another upload may have given them a value, only a null is filled.
 */
function fillingIn(edit: RowEdit, { later = [], sequenceBy }: Keyed): RowEdit {
  const { source, definition } = edit;
  if (!source || !hasLineage(definition.schema)) return edit;
  const given = source.matched[0]?.set ?? [];
  const isSure = (name: string): boolean =>
    sequenceBy.length === 0 && later.every(({ lacks }) => lacks?.includes(name));
  const clauses = [...groupBy(later, ({ lacks = [] }) => JSON.stringify(lacks)).values()].flatMap((group) => {
    const set = given.flatMap(({ path, value }) => {
      const [name = ''] = path;
      if (!value || !group[0]?.lacks?.includes(name)) return [];
      const sql = isSure(name) ? value.sql : `coalesce(target.${identifier(name)}, ${value.sql})`;
      return [{ path, value: { ...value, sql } }];
    });
    const origins = group.map(({ origin }) => origin);
    return set.length > 0
      ? [{ condition: rowsFrom(definition.schema, origins, 'target').condition, set }]
      : [];
  });
  if (clauses.length === 0) return edit;
  return {
    ...edit,
    source: { ...source, matched: [...source.matched, ...clauses] },
    valueColumns: undefined,
  };
}

/** Gives the rows of each group of files an update of their own, which leaves out the columns that they lack. */
function keeping(edit: RowEdit, { keptBy }: Keyed): RowEdit {
  const { source } = edit;
  if (!source || !keptBy) return edit;
  const matched = source.matched.flatMap(({ condition = 'true', set }) =>
    keptBy
      .map(({ files, kept }) => ({
        condition: `source.${SOURCE_FILE} IN (${files.map(literal).join(', ')}) AND (${condition})`,
        set: set?.filter(({ path: [name = ''] }) => !kept.includes(name)),
      }))
      .filter((clause) => clause.set?.length !== 0),
  );
  return { ...edit, source: { ...source, matched } };
}

/** The edit of the rows that are in the table. For an upsert, `rows` has the new ones, one for each key. */
export async function placedEdit(
  { session, table, base }: Omit<Editing, 'edit'>,
  { definition: { protocol, metadata, schema }, rewrite }: Pick<StagedRows, 'definition' | 'rewrite'>,
  { replaces = [], keyed }: Placement,
  rows: string | undefined,
): Promise<RowEdit> {
  const definition = { protocol, metadata, schema };
  const { operation, parameters } = writeChange(definition, [], replaces.length > 0 ? 'overwrite' : 'append');
  const keys = spelled(schema, keyed?.key ?? []);
  const edit: RowEdit =
    keyed && rows
      ? await upsertEdit(session, {
          definition,
          rows: await withOverwritten({ session, table, base }, rows, keys, replaces),
          keys,
          kept: keyed.kept,
          when: givesWay(schema, keyed),
        })
      : { operation, parameters, definition, alias: 'target', clauses: [], filter: ANY_ROW, findColumns: [] };
  const placed = deleting(keyed ? fillingIn(edit, keyed) : edit, replaces);
  return { ...(keyed ? keeping(placed, keyed) : placed), rewrite };
}

export async function changeOf(
  session: Session,
  table: Table,
  base: Snapshot | undefined,
  { definition, files, rewrite }: StagedRows,
  placement: Placement,
  edit: (editing: Editing, options: EditOptions) => Promise<Change> = editRows,
): Promise<Change> {
  const { replacesAll = false, replaces = [], keyed, readsTable } = placement;
  const { schema } = definition;
  const current = live(base);
  const mirror = current && settingsOf(current.metadata.configuration).mirror;
  if (mirror && (replacesAll || keyed)) throw onlyEnvelopes(table.name);
  if (mirror) return mirrorChange(session, table, current, { definition, files, rewrite }, mirror);
  const staged = keyed && (await stagedRows(session, table, definition, files));
  const rows = staged && newestRows(schema, staged.sql, keyed);
  if (!current || replacesAll || !(rewrite ?? keyed ?? replaces[0])) {
    const numbered = `FROM (${rows}) AS newest(${numberedColumns(schema)})`;
    const unique =
      staged && !keyed.isUnique ? await writeFiles(session, definition, numbered, staged.inputBytes) : files;
    return {
      ...writeChange(definition, unique, replacesAll ? 'overwrite' : 'append'),
      ...(!current && afterDropped(base)),
    };
  }
  const at = { session, table, base: current };
  const placed = await placedEdit(at, { definition, rewrite }, placement, rows);
  return edit({ ...at, edit: placed }, { files: keyed ? [] : files, readsTable });
}
