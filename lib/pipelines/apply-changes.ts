// AS CHANGES FROM. A key's rows follow from all its events in the order of their sequence, whatever order they
// came in. So each refresh puts the new events beside what is known of their keys: the table's rows, and the
// markers that earlier deletes left.
import { present } from '../base/collections.ts';
import { shown, SiltError } from '../base/errors.ts';
import { identifier } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import type { Relation } from '../engine/types.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Action } from '../protocol/actions.ts';
import { findField, sameName } from '../protocol/schema.ts';
import type { Change } from '../table/commit/change.ts';
import type { QueryRows } from '../table/write/insert.ts';
import { keyFilter, sharedKeys } from '../table/rows/edit.ts';
import { editRows } from '../table/rows/editor.ts';
import { upsertEdit } from '../table/rows/upsert.ts';
import { scanTable } from '../table/scan/scan.ts';
import { servingSide, writeSide } from '../table/write/side-table.ts';
import { sqlOf } from '../values/sql-types.ts';
import { type ChangeRules, DELETES } from './derivation.ts';
import { definitionFor, type Refreshing, rebuildFor, type StartOver, writtenRows } from './refreshing.ts';
import { positionAction, refreshPositionIn } from './step.ts';

const [START, END] = ['__START_AT', '__END_AT'];
const GENERATION_ID = 'generation';
/** Set once there are markers, so that their loss is noticed. */
const MARKED_ID = 'marked';
const IS_DELETE = identifier(DELETES);

function namesIn({ table, derivation }: Refreshing, rows: Relation): ChangeRules {
  const { keys, sequenceBy, keepsHistory } = present(derivation.changes);
  const spelled = (name: string): string => {
    const found = rows.columns.find((column) => sameName(column.name, name));
    if (found) return found.name;
    throw new SiltError(
      'column_mismatch',
      `The changes for ${table.name} have no column ${shown(name)}. KEYS and SEQUENCE BY name columns that the table keeps.`,
    );
  };
  return { keys: keys.map(spelled), sequenceBy: sequenceBy.map(spelled), keepsHistory };
}

async function assertSequenced(
  { session, table }: Refreshing,
  events: string,
  sequenceBy: string[],
): Promise<void> {
  const [row] = await session.shownRows(
    `SELECT * EXCLUDE (${IS_DELETE}) FROM ${events} WHERE ${identifier(present(sequenceBy[0]))} IS NULL`,
  );
  if (row)
    throw new SiltError(
      'constraint_violated',
      `${table.name} was not refreshed: the change ${row} has no ${sequenceBy[0]}, and so no place in the order. Mend it in the source, or drop such rows with an expectation.`,
    );
}

/** A query for the rows of `snapshot` whose keys the events have. */
async function rowsOfKeys(
  session: Session,
  snapshot: Snapshot,
  events: string,
  keys: string[],
): Promise<string> {
  const filter = await keyFilter(session, sharedKeys(keys), events);
  const { sql } = await scanTable(session, snapshot, {
    filter,
    isJoined: true,
  });
  const on = keys.map((key) => `known.${identifier(key)} IS NOT DISTINCT FROM events.${identifier(key)}`);
  return `SELECT known.* FROM (${sql}) AS known SEMI JOIN ${events} AS events ON ${on.join(' AND ')}`;
}

/**
 * Stores the markers, and returns all that there are. One that is there twice, or early, does no harm.
 * Each rebuild starts a generation, which both tables record: markers of another one are of no use.
 */
async function markDeletes(
  { session, table, base, id, step }: Refreshing,
  rows: Relation,
): Promise<{ held?: Snapshot; actions: Action[] } | StartOver> {
  const side = await table.beside('_deletes');
  const { runtime } = table;
  const replaces = step.mode === 'full';
  const generation = replaces
    ? Math.floor(runtime.random() * 2 ** 48)
    : refreshPositionIn(base, id, GENERATION_ID);
  const actions = [positionAction(id, GENERATION_ID, generation ?? -1, runtime.now())];
  let restart: StartOver | undefined;
  const isCurrent = (held: Snapshot | undefined): boolean => {
    const fits = held
      ? refreshPositionIn(held, id, GENERATION_ID) === generation
      : !refreshPositionIn(base, id, MARKED_ID);
    if (!replaces && !fits)
      restart ??= rebuildFor(`${side.name} is ${held ? 'not of its last rebuild' : 'gone'}`);
    return !restart;
  };
  await writeSide(session, side, { ownerId: id, rows, replaces, actions, isDue: isCurrent });
  const held = servingSide(side, await side.log.latest(), id);
  isCurrent(held);
  return (
    restart ?? { held, actions: [...actions, positionAction(id, MARKED_ID, held ? 1 : -1, runtime.now())] }
  );
}

export async function appliedChanges(refreshing: Refreshing, query: QueryRows): Promise<Change | StartOver> {
  const { session, table, base, step } = refreshing;
  const { keys, sequenceBy, keepsHistory } = namesIn(refreshing, query);
  const listed = (names: string[]): string => names.map(identifier).join(', ');
  const own = query.columns.map(({ name }) => name).filter((name) => name !== DELETES);
  const events = await session.temporary(query.sql);
  await assertSequenced(refreshing, events, sequenceBy);

  const marked = [...new Set([...keys, ...sequenceBy])];
  const sequence = sequenceBy.length === 1 ? listed(sequenceBy) : `struct_pack(${listed(sequenceBy)})`;
  const newestFirst = sequenceBy.map((name) => `${identifier(name)} DESC NULLS LAST`).join(', ');
  // Of events that tie, the same one wins whenever each came.
  const ties = `${IS_DELETE} DESC, ${own.map((name) => `${identifier(name)} DESC`).join(', ')}`;
  const outcome = (all: string): string =>
    keepsHistory
      ? `SELECT *, ${sequence} AS ${START}, lag(${sequence}) OVER (PARTITION BY ${listed(keys)} ORDER BY ${newestFirst}) AS ${END}
        FROM (FROM (${all}) QUALIFY row_number() OVER (PARTITION BY ${listed(marked)} ORDER BY ${ties}) = 1)`
      : `FROM (${all}) QUALIFY row_number() OVER (PARTITION BY ${listed(keys)} ORDER BY ${newestFirst}, ${ties}) = 1`;
  const fresh = await session.relation(
    `SELECT * EXCLUDE (${IS_DELETE}) FROM (${outcome(`FROM ${events}`)}) WHERE NOT ${IS_DELETE}`,
  );
  const definition = definitionFor(refreshing, fresh);
  if ('withdrawn' in definition) return definition;
  const markers = await markDeletes(
    refreshing,
    await session.relation(`SELECT DISTINCT ${listed(marked)} FROM ${events} WHERE ${IS_DELETE}`),
  );
  if ('withdrawn' in markers) return markers;
  const { held, actions } = markers;
  if (!base || step.mode === 'full')
    return {
      ...(await writtenRows(refreshing, definition, { ...fresh, inputBytes: query.inputBytes }, 'overwrite')),
      actions,
    };

  const typed = own.map(
    (name) =>
      `${identifier(name)}::${sqlOf(present(findField(definition.schema, name)).type)} AS ${identifier(name)}`,
  );
  const known = [
    `SELECT ${typed.join(', ')}, ${IS_DELETE} FROM ${events}`,
    `SELECT ${listed(own)}, false AS ${IS_DELETE} FROM (${await rowsOfKeys(session, { ...base, ...definition }, events, keys)})`,
    ...(held
      ? [`SELECT *, true AS ${IS_DELETE} FROM (${await rowsOfKeys(session, held, events, keys)})`]
      : []),
  ];
  const edit = await upsertEdit(session, {
    definition,
    rows: outcome(known.join(' UNION ALL BY NAME ')),
    keys: keepsHistory ? marked : keys,
  });
  const source = present(edit.source);
  const differs = definition.schema.fields
    .map(({ name }) => `target.${identifier(name)} IS DISTINCT FROM source.${identifier(name)}`)
    .join(' OR ');
  source.matched = [{ condition: `source.${IS_DELETE}` }, { ...source.matched[0], condition: differs }];
  source.notMatched = [{ ...source.notMatched[0], condition: `NOT source.${IS_DELETE}` }];
  const change = await editRows(
    { session, table, base, edit: { ...edit, findColumns: undefined, isRefresh: true } },
    { readsTable: true },
  );
  return { ...change, actions };
}
