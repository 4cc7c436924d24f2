// An AS CHANGES table whose rows do not show all its events keeps those in the table `<name>_applied`.
// That is written as a streaming table is, and then the keys whose events changed there are worked out again.
import { present } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Relation } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { newCommitsOf } from '../../table/feed/new-commits.ts';
import { scanTable } from '../../table/scan/scan.ts';
import type { Table } from '../../table/table.ts';
import { reshaped, schemaFor, servingSide } from '../../table/write/side-table.ts';
import type { Definition } from '../../protocol/features.ts';
import { DELETES } from '../derivation.ts';
import { judged, keptRows } from '../expectations.ts';
import {
  type RefreshChange,
  type Refreshing,
  rebuildFor,
  type StartOver,
  writtenRows,
} from '../refreshing.ts';
import { GENERATION_ID, newGeneration, positionAction, refreshPositionIn } from '../step.ts';
import { assertSequenced, replacedKeys, rowsOfKeys } from './keyed-rows.ts';
import { IS_DELETE, listed, liveRows, type Rules } from './outcome.ts';
import { isDueIn, originActions, writeInStep } from '../changes/side-writes.ts';
import { sourceChanges } from '../changes/source-changes.ts';
import { rebuildForLostRows } from '../changes/stream-change.ts';
import type { StreamRows } from '../changes/stream-rows.ts';
import { findByOrigin, findByValue, type Found, type TakeOutTarget } from '../changes/take-out.ts';

export const APPLIED = '_applied';
/** The position under this id is the version of the side table that the table's rows follow from. */
export const APPLIED_ID = 'applied';
const STORED_DELETE = '__IS_DELETE';

function asStored({ sql, columns }: Relation): Relation {
  return {
    sql: `SELECT * RENAME (${IS_DELETE} AS ${STORED_DELETE}) FROM (${sql})`,
    columns: columns.map((column) => (column.name === DELETES ? { ...column, name: STORED_DELETE } : column)),
  };
}

function asEvents(stored: string): string {
  return `SELECT * RENAME (${identifier(STORED_DELETE)} AS ${IS_DELETE}) FROM (${stored})`;
}

/** A table of the keys whose events have changed since the last refresh. Undefined if the log cannot tell. */
async function touchedKeys(
  { session, base, id }: Refreshing,
  side: Table,
  held: Snapshot,
  { keys }: Rules,
): Promise<string | undefined> {
  const from = present(refreshPositionIn(base, id, APPLIED_ID));
  const limits = { maxBytes: Number.POSITIVE_INFINITY, followsChanges: true };
  const commits = await newCommitsOf(side, held, from, limits);
  if ('cause' in commits || commits.to < held.version) return undefined;
  const { sql } = await sourceChanges(session, { table: side, latest: held }, commits);
  return session.temporary(`SELECT DISTINCT ${listed(keys)} FROM ${sql}`);
}

export async function changeFromApplied(
  refreshing: Refreshing,
  { added, removal }: StreamRows,
  rules: Rules,
  definition: Definition,
): Promise<RefreshChange | StartOver> {
  const { session, table, base, id, derivation, step } = refreshing;
  const side = await table.beside(APPLIED);
  const isFull = step.mode === 'full';
  const generation = isFull ? newGeneration(table.runtime) : refreshPositionIn(base, id, GENERATION_ID);
  const newest = async (): Promise<Snapshot | StartOver> => {
    const held = servingSide(side, await side.log.latest(), id);
    if (held && refreshPositionIn(held, id, GENERATION_ID) === generation) return held;
    return rebuildFor(`${side.name} is ${held ? 'not of its last rebuild' : 'gone'}`);
  };
  const find =
    removal &&
    ((target: TakeOutTarget): Promise<Found> =>
      'origins' in removal
        ? findByOrigin(target, removal.origins)
        : findByValue(target, asStored({ ...removal.rows, sql: keptRows(derivation, removal.rows.sql) })));

  const earlier = isFull ? undefined : await newest();
  if (earlier && 'withdrawn' in earlier) return earlier;
  const due = await isDueIn(refreshing, earlier);
  if (typeof due === 'object') return due;
  let found: Found | undefined;
  if (due && earlier && find) {
    const shape = reshaped(side, earlier, schemaFor(asStored(added)));
    found = await find({ session, table: side, base: earlier, definition: shape });
    if (!found.isComplete) return rebuildForLostRows(refreshing);
  }
  const checked = await judged(refreshing, added, removal, found);
  if ('withdrawn' in checked) return checked;
  const events = await session.temporary(checked.rows.sql);
  await assertSequenced(refreshing, events, rules);
  const actions = [positionAction(id, GENERATION_ID, generation ?? -1, table.runtime.now())];
  const restart = await writeInStep(refreshing, side, {
    rows: asStored({ ...added, sql: `FROM ${events}` }),
    find:
      find && (async (target) => (found && target.base.version === earlier?.version ? found : find(target))),
    // Only a rebuild names the generation, so that a slower refresh cannot put an older one back.
    actions: isFull ? actions : [],
    isAlwaysWritten: true,
  });
  if (restart) return restart;
  const held = await newest();
  if ('withdrawn' in held) return held;

  const touched = isFull ? undefined : await touchedKeys(refreshing, side, held, rules);
  const patch = isFull
    ? undefined
    : await replacedKeys(
        refreshing,
        definition,
        rules,
        touched,
        asEvents(await rowsOfKeys(session, held, touched, rules.keys)),
      );
  const whole = async (): Promise<RefreshChange> => {
    const { sql, inputBytes } = await scanTable(session, held);
    const rows = await session.relation(liveRows(rules, asEvents(sql)));
    return writtenRows(refreshing, definition, { ...rows, inputBytes }, 'overwrite');
  };
  const change = patch ?? (await whole());
  return {
    ...change,
    actions: [
      ...actions,
      ...(isFull ? await originActions(refreshing, added) : []),
      positionAction(id, APPLIED_ID, held.version, table.runtime.now()),
    ],
    metrics: { ...change.metrics, ...checked.metrics },
  };
}
