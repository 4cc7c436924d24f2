// Who acts in a run.
import { clone } from './actors/clones.ts';
import { changeColumns } from './actors/columns.ts';
import { foreignAppend } from './actors/foreign.ts';
import { loadIceberg } from './actors/iceberg.ts';
import type { Ingest } from './actors/ingest.ts';
import { scriptJob } from './actors/jobs.ts';
import { reuseName } from './actors/names.ts';
import type { Purges } from './actors/purges.ts';
import { read, readChanges } from './actors/readers.ts';
import { renameTable } from './actors/renames.ts';
import type { Schedule } from './actors/schedules.ts';
import type { Stream } from './actors/streams.ts';
import { maintain, optimize, refresh, vacuum } from './actors/upkeep.ts';
import * as writers from './actors/writers.ts';
import type { World } from './world.ts';

const KINDS_IN_SHORT_RUN = 4;

type Actor = (world: World) => Promise<unknown>;

/** The actors that remember what they have done. */
export interface Troupe {
  ingest: Ingest;
  purges: Purges;
  schedule: Schedule;
  stream: Stream;
}

/** Each actor, as many times as its weight in this run. */
export function cast({ random, settings }: World, { ingest, purges, schedule, stream }: Troupe): Actor[] {
  const weights: [Actor, number][] = [
    [() => ingest.upload(), 5],
    [() => ingest.grow(), 4],
    [() => ingest.sweep(), 1],
    [writers.append, 4],
    [writers.appendMisfit, 1],
    [writers.overwrite, 1],
    [writers.update, 2],
    [writers.remove, 1],
    [writers.merge, 2],
    [writers.upsert, 1],
    [writers.insertSum, 1],
    [writers.transaction, 3],
    [writers.restore, 1],
    [writers.tag, 1],
    [scriptJob, 2],
    [reuseName, 1],
    [renameTable, 1],
    [foreignAppend, 2],
    [optimize, 2],
    [vacuum, 4],
    [maintain, 1],
    [refresh, 1],
    [read, 3],
    [readChanges, 1],
  ];
  // A run that has drawn a feature always has its actor, which takes turns from the others.
  const features: [Actor, number, boolean][] = [
    [() => schedule.tick(), 6, settings.hasSchedule],
    [clone, 6, settings.hasClones],
    [() => purges.purge(), 6, settings.hasPurges],
    [() => stream.produce(), 9, settings.hasStream],
    [changeColumns, 9, settings.changesColumns],
    [loadIceberg, 3, settings.hasIceberg],
  ];
  const drawn = features.filter(([, , isDrawn]) => isDrawn);
  const turns = ([actor, weight]: [Actor, number, boolean?]) => Array<Actor>(weight).fill(actor);
  if (settings.isLong)
    return [
      ...weights.flatMap(([actor, weight]) => turns([actor, weight * random.pick([0, 1, 1, 3])])),
      ...drawn.flatMap(turns),
    ];
  // Among a few kinds, each meets the others and itself, though the run has only a handful of actors.
  const all = weights.flatMap(turns);
  return [
    ...Array.from({ length: KINDS_IN_SHORT_RUN }, () => random.pick(all)),
    ...drawn.map(([actor]) => actor),
  ];
}
