// Writes a side table in step with its derived table. The side goes first, and records how far it has come,
// so that each range of a source reaches it once, whichever refreshes race or die.
import type { Relation } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action } from '../../protocol/actions.ts';
import type { Table } from '../../table/table.ts';
import { ORIGINS_ID, shownColumns } from '../../table/write/origins.ts';
import { writeSide } from '../../table/write/side-table.ts';
import type { Refreshing, StartOver } from '../refreshing.ts';
import { positionAction, positionActions, positionsAfter, refreshPositionIn } from '../step.ts';
import { hashFingerprint } from './row-values.ts';
import { type Found, takenOut, type TakeOutTarget } from './take-out.ts';

/** The action that says that a table's files have origins, if these rows do. */
export async function originActions({ session, table, id }: Refreshing, rows: Relation): Promise<Action[]> {
  if (shownColumns(rows).length === rows.columns.length) return [];
  return [positionAction(id, ORIGINS_ID, await hashFingerprint(session), table.runtime.now())];
}

/**
 * The versions that a side table's commit names as its sources. A purge finds the side of an existing table through
 * that table, but a new table is committed after its side, and perhaps never.
 */
export function sideSources({ base, sources }: Refreshing): string[] {
  const read = base ? [] : [...sources.streams, ...sources.tables];
  return [...new Set(read.map(({ table, latest }) => `${table.name}@${latest.version}`))];
}

/** Whether the side still lacks this step. If it has only a part of it, the step must be cut there. */
export async function isDueIn(
  { id, derivation, sources, step }: Refreshing,
  held: Snapshot | undefined,
): Promise<boolean | StartOver> {
  // If the source has lost that version, starting over would never end.
  const isGone = async (sourceId: string, version: number): Promise<boolean> => {
    const source = [...sources.streams, ...sources.tables].find(
      ({ latest }) => latest.metadata.id === sourceId,
    );
    return source === undefined || ((await source.table.log.latest())?.version ?? -1) < version;
  };
  for (const [sourceId, to] of positionsAfter(step, sources)) {
    const version = refreshPositionIn(held, id, sourceId) ?? -1;
    if (step.mode === 'full') {
      if (version > to && !(await isGone(sourceId, version))) return { withdrawn: {} };
    } else if (derivation.kind === 'materialized view') {
      if (version > to) return false;
    } else if (version >= to) return false;
    else if (version > step.from) return { withdrawn: { until: { sourceId, version } } };
  }
  return true;
}

interface SideStep {
  /** The rows to add. In a rebuild, and for a view, they replace those that it has. */
  rows: Relation;
  /** Finds the rows to take out. */
  find?(target: TakeOutTarget): Promise<Found>;
  actions?: Action[];
  isAlwaysWritten?: boolean;
}

export async function writeInStep(
  refreshing: Refreshing,
  side: Table,
  { rows, find, actions = [], isAlwaysWritten }: SideStep,
): Promise<StartOver | undefined> {
  const { session, id, derivation, sources, step } = refreshing;
  const own = [...actions, ...(await originActions(refreshing, rows))];
  let restart: StartOver | undefined;
  await writeSide(session, side, {
    ownerId: id,
    rows,
    replaces: step.mode === 'full' || derivation.kind === 'materialized view',
    actions: positionActions(await side.log.latest(), id, step, sources, side.runtime.now(), own),
    sources: sideSources(refreshing),
    isAlwaysWritten,
    async isDue(held) {
      const due = await isDueIn(refreshing, held);
      if (typeof due === 'object') restart = due;
      return due === true;
    },
    changeOf:
      find &&
      (async (base, definition, files) => {
        const target = { session, table: side, base, definition };
        return { ...(await takenOut(target, await find(target), files)), operation: 'REFRESH' };
      }),
  });
  return restart;
}
