// The commit of one step of a streaming table whose rows are its query's.
import { present } from '../../base/collections.ts';
import { stageRows } from '../../table/write/insert.ts';
import { judged, keptRows } from '../expectations.ts';
import {
  definitionFor,
  leftToJob,
  type RefreshChange,
  type Refreshing,
  rebuildFor,
  type StartOver,
  writtenRows,
} from '../refreshing.ts';
import { changeIn } from '../step.ts';
import { isCheaperToRebuild } from './change-cost.ts';
import { originActions } from './side-writes.ts';
import { type Removal, streamRows } from './stream-rows.ts';
import { findByOrigin, findByValue, type Found, takenOut, type TakeOutTarget } from './take-out.ts';

function findRemoved({ derivation }: Refreshing, target: TakeOutTarget, removal: Removal): Promise<Found> {
  return 'origins' in removal
    ? findByOrigin(target, removal.origins)
    : findByValue(target, { ...removal.rows, sql: keptRows(derivation, removal.rows.sql) });
}

/** This happens where another engine has rewritten the table's files, and left their origins out. */
export function rebuildForLostRows({ step }: Refreshing): StartOver {
  return rebuildFor(`${changeIn(step)}, and not all the rows that came from those could be found`);
}

export async function streamChange(refreshing: Refreshing): Promise<RefreshChange | StartOver> {
  const { session, table, base, step } = refreshing;
  if (step.mode === 'incremental' && (await isCheaperToRebuild(refreshing, step)))
    return rebuildFor(`${changeIn(step)}, in so many files that a rebuild gives the same rows sooner`);
  const made = await streamRows(refreshing, false);
  if ('withdrawn' in made) return made;
  const { added, removal } = made;
  // The columns are checked first, so that no row goes to a side table for a change that would be refused.
  const definition = definitionFor(refreshing, added);
  if ('withdrawn' in definition) return definition;
  if (added.large) {
    const fill = { query: { ...added, large: added.large } };
    return { ...leftToJob(definition, fill), actions: await originActions(refreshing, added) };
  }
  const target = removal && { session, table, base: present(base), definition };
  const found = target && (await findRemoved(refreshing, target, removal));
  if (found?.isComplete === false) return rebuildForLostRows(refreshing);
  const checked = await judged(refreshing, added, removal, found);
  if ('withdrawn' in checked) return checked;
  const change =
    target && found
      ? await takenOut(target, found, await stageRows(session, table.name, definition, checked.rows))
      : await writtenRows(
          refreshing,
          definition,
          checked.rows,
          step.mode === 'full' ? 'overwrite' : 'append',
        );
  return {
    ...change,
    actions: step.mode === 'full' ? await originActions(refreshing, added) : [],
    metrics: { ...change.metrics, ...checked.metrics },
  };
}
