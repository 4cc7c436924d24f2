// AS CHANGES FROM. A key's rows follow from all its events in the order of their sequence, whatever order they
// came in. So each refresh puts the new events beside what is known of their keys: the table's rows, and the
// markers that earlier deletes left. Where those do not tell enough, the events themselves are kept.
import { present } from '../../base/collections.ts';
import { sha256 } from '../../base/hash.ts';
import { identifier } from '../../base/quote.ts';
import type { Relation } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import type { Change } from '../../table/commit/change.ts';
import { editRows } from '../../table/rows/editor.ts';
import { upsertEdit } from '../../table/rows/upsert.ts';
import { shownColumns } from '../../table/write/origins.ts';
import { servingSide, writeSide } from '../../table/write/side-table.ts';
import { APPLIED_ID, changeFromApplied } from './applied-events.ts';
import { assertSequenced, replacedKeys, rowsOfKeys, typedEvents, withKeysOf } from './keyed-rows.ts';
import { eventKey, IS_DELETE, listed, liveRows, outcome, type Rules, rulesFor } from './outcome.ts';
import { sideSources } from '../changes/side-writes.ts';
import { rebuildForLostRows } from '../changes/stream-change.ts';
import { streamRows, type StreamRows } from '../changes/stream-rows.ts';
import { judged, keptRows } from '../expectations.ts';
import { definitionFor, type Refreshing, rebuildFor, type StartOver, writtenRows } from '../refreshing.ts';
import {
  changeIn,
  GENERATION_ID,
  newGeneration,
  outlivesSource,
  positionAction,
  positionsAfter,
  refreshPositionIn,
} from '../step.ts';

/** Set once there are markers, so that their loss is noticed. */
const MARKED_ID = 'marked';

/**
 * Stores the markers, and returns all that there are. One that is there twice, or early, does no harm.
 * With `fresh`, they replace the others and start that generation.
 */
async function markDeletes(
  refreshing: Refreshing,
  rows: Relation,
  fresh: number | undefined,
): Promise<{ held?: Snapshot; actions: Action[] } | StartOver> {
  const { session, table, base, id } = refreshing;
  const side = await table.beside('_deletes');
  const { runtime } = table;
  const replaces = fresh !== undefined;
  const generation = fresh ?? refreshPositionIn(base, id, GENERATION_ID);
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
  const isDue = (held: Snapshot | undefined): boolean =>
    replaces ? refreshPositionIn(held, id, GENERATION_ID) !== fresh : isCurrent(held);
  const sources = sideSources(refreshing);
  await writeSide(session, side, { ownerId: id, rows, replaces, actions, sources, isDue });
  const held = servingSide(side, await side.log.latest(), id);
  isCurrent(held);
  return (
    restart ?? { held, actions: [...actions, positionAction(id, MARKED_ID, held ? 1 : -1, runtime.now())] }
  );
}

function markersIn(rules: Rules, events: string): string {
  return `SELECT DISTINCT ${listed(eventKey(rules))} FROM (${events}) WHERE ${IS_DELETE}`;
}

async function afterNewEvents(
  refreshing: Refreshing,
  definition: Definition,
  rules: Rules,
  events: string,
  inputBytes: number,
): Promise<Change | StartOver> {
  const { session, table, base, step } = refreshing;
  const { keys, own, keepsHistory } = rules;
  const marked = await session.relation(markersIn(rules, `FROM ${events}`));
  const markers = await markDeletes(
    refreshing,
    marked,
    step.mode === 'full' ? newGeneration(table.runtime) : undefined,
  );
  if ('withdrawn' in markers) return markers;
  const { held, actions } = markers;
  if (!base || step.mode === 'full') {
    const rows = await session.relation(liveRows(rules, `FROM ${events}`));
    return { ...(await writtenRows(refreshing, definition, { ...rows, inputBytes }, 'overwrite')), actions };
  }
  const known = [
    typedEvents(definition, rules, events),
    `SELECT ${listed(own.map(({ name }) => name))}, false AS ${IS_DELETE} FROM (${await rowsOfKeys(session, { ...base, ...definition }, events, keys)})`,
    ...(held
      ? [`SELECT *, true AS ${IS_DELETE} FROM (${await rowsOfKeys(session, held, events, keys)})`]
      : []),
  ];
  const edit = await upsertEdit(session, {
    definition,
    rows: outcome(rules, known.join(' UNION ALL BY NAME ')),
    keys: keepsHistory ? eventKey(rules) : keys,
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

/** An event that was overtaken may count again once a later one is gone, so the source is read for those keys. */
async function afterLostEvents(
  refreshing: Refreshing,
  definition: Definition,
  rules: Rules,
  events: string,
  lost: Relation,
  whole: NonNullable<StreamRows['whole']>,
): Promise<Change | StartOver> {
  const { session, base, id, derivation, sources, step } = refreshing;
  const keys = listed(rules.keys);
  const touched = await session.temporary(
    `SELECT ${keys} FROM ${events} UNION SELECT ${keys} FROM (${lost.sql})`,
  );
  const all = await whole((rows) => withKeysOf(keptRows(derivation, rows), touched, rules.keys));
  const marked = await whole((rows) => markersIn(rules, keptRows(derivation, rows)));
  // Refreshes that race over the same step must agree on the generation.
  const seed = [refreshPositionIn(base, id, GENERATION_ID), base?.version, ...positionsAfter(step, sources)];
  const generation = Number.parseInt(sha256(JSON.stringify(seed)).slice(0, 12), 16);
  const markers = await markDeletes(refreshing, await session.relation(marked), generation);
  if ('withdrawn' in markers) return markers;
  const change = await replacedKeys(refreshing, definition, rules, touched, all);
  return change ? { ...change, actions: markers.actions } : rebuildForLostRows(refreshing);
}

export async function appliedChanges(refreshing: Refreshing): Promise<Change | StartOver> {
  const { session, table, base, id, derivation, sources, step } = refreshing;
  const hadApplied = refreshPositionIn(base, id, APPLIED_ID) !== undefined;
  const made = await streamRows(refreshing, !hadApplied);
  if ('withdrawn' in made) return made;
  const { added, removal, whole } = made;
  const columns = shownColumns(added);
  const rules = rulesFor(table.name, derivation.changes, columns);
  const shown = `SELECT ${listed(columns.map(({ name }) => name))} FROM (${added.sql})`;
  const definition = definitionFor(refreshing, await session.relation(liveRows(rules, shown)));
  if ('withdrawn' in definition) return definition;
  const hidesEvents = rules.ignoresNulls === true || rules.tracked !== undefined;
  const hasOrigins = columns.length < added.columns.length;
  if (step.mode === 'full' ? hidesEvents || hasOrigins : hadApplied)
    return changeFromApplied(refreshing, made, rules, definition);

  if (removal && (await outlivesSource(present(base), sources.streams))) return rebuildFor(changeIn(step));
  const checked = await judged(refreshing, added, removal);
  if ('withdrawn' in checked) return checked;
  const events = await session.temporary(checked.rows.sql);
  await assertSequenced(refreshing, events, rules);
  const change = await (removal && 'rows' in removal
    ? afterLostEvents(refreshing, definition, rules, events, removal.rows, present(whole))
    : afterNewEvents(refreshing, definition, rules, events, added.inputBytes));
  return 'withdrawn' in change ? change : { ...change, metrics: { ...change.metrics, ...checked.metrics } };
}
