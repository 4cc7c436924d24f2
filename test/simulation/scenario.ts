// What happens in a run: bursts of work under faults, hours or days apart, and then a calm.
import { clone } from './actors/clones.ts';
import { changeColumns } from './actors/columns.ts';
import { foreignAppend } from './actors/foreign.ts';
import { checkPublished, loadIceberg } from './actors/iceberg.ts';
import { Ingest } from './actors/ingest.ts';
import { driveJob, scriptJob } from './actors/jobs.ts';
import { reuseName } from './actors/names.ts';
import { Purges } from './actors/purges.ts';
import { read, readChanges, readRetained } from './actors/readers.ts';
import { renameTable } from './actors/renames.ts';
import { Schedule } from './actors/schedules.ts';
import { Stream } from './actors/streams.ts';
import { maintain, optimize, refresh, sendCommitEvents, vacuum } from './actors/upkeep.ts';
import * as writers from './actors/writers.ts';
import { DERIVED } from './checker.ts';
import { textOf } from './delta-reader.ts';
import { Violation } from './history.ts';
import { DAY, HOUR, MINUTE, SECOND } from './scheduler.ts';
import type { World } from './world.ts';

const BURSTS = 4;
/** Outlasts the longest freeze. */
const PATIENCE_MS = 25 * DAY;

type Actor = (world: World) => Promise<unknown>;

/** The actors that remember what they have done. */
interface Troupe {
  ingest: Ingest;
  purges: Purges;
  schedule: Schedule;
  stream: Stream;
}

async function createTables(world: World): Promise<void> {
  const { settings } = world;
  const upkeep = `'delta.deletedFileRetentionDuration' = 'interval ${settings.fileHours} hours', 'delta.logRetentionDuration' = 'interval ${settings.logHours} hours', 'delta.checkpointInterval' = '${settings.checkpointInterval}', 'silt.maintain.minFiles' = '4'`;
  const properties = [
    upkeep,
    // Iceberg has no deletion vectors.
    `'delta.enableDeletionVectors' = '${settings.hasVectors && !settings.hasIceberg}'`,
    `'delta.enableChangeDataFeed' = '${settings.hasChangeFeed}'`,
    ...(settings.hasIceberg ? [`'silt.iceberg' = 'true'`] : []),
    ...(settings.changesColumns
      ? [`'silt.ingest.newColumns' = 'add'`, `'delta.enableTypeWidening' = '${settings.hasTypeWidening}'`]
      : []),
  ];
  const script = [
    `CREATE TABLE t (id BIGINT, part BIGINT, n BIGINT${settings.hasLineage ? ', _source_file STRING, _ingested_at TIMESTAMP' : ''}) ${settings.isPartitioned ? 'PARTITIONED BY (part)' : ''} TBLPROPERTIES (${properties.join(', ')})`,
    ...settings.derived.map((name) =>
      DERIVED[name]!.create.replace('%properties', `TBLPROPERTIES (${upkeep})`),
    ),
  ].join('; ');
  await world.call(script, (lake) => lake.sql(script));
}

/** Each actor, as many times as its weight in this run. */
function cast({ random, settings }: World, { ingest, purges, schedule, stream }: Troupe): Actor[] {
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
  return [
    ...weights.flatMap(([actor, weight]) => Array<Actor>(weight * random.pick([0, 1, 1, 3])).fill(actor)),
    ...features.flatMap(([actor, weight, isDrawn]) => (isDrawn ? Array<Actor>(weight).fill(actor) : [])),
  ];
}

/** Waits until the scenario is all that runs. */
async function drain({ running, scheduler }: World): Promise<void> {
  const deadlineMs = scheduler.nowMs + PATIENCE_MS;
  for (let waitMs = MINUTE; running.size > 1; waitMs = Math.min(2 * waitMs, DAY)) {
    if (scheduler.nowMs > deadlineMs)
      throw new Violation(
        `Work did not finish: ${[...running]
          .slice(1)
          .map(({ name }) => name)
          .join(', ')}.`,
      );
    await scheduler.sleep(waitMs);
  }
}

/** With no faults left, nothing has an excuse. */
async function checkRecovery(world: World, { ingest, purges, schedule }: Troupe): Promise<void> {
  const { checker, settings } = world;
  await ingest.checkFinished();
  if (settings.hasSchedule) await schedule.checkGoesOn(() => drain(world));
  const { number } = checker.history().newest;
  await writers.append(world);
  if (checker.history().newest.number === number)
    throw new Violation('Work did not finish: t takes no more writes.');
  await drain(world);
  await world.scheduler.sleep(HOUR);
  if (settings.hasIceberg) checkPublished(world);
  await purges.outwait();
  const steps = await world.call('maintain', (lake) => lake.maintenance.runAll());
  const failed = steps.find(({ outcome }) => outcome === 'failed');
  if (failed)
    throw new Violation(`Work did not finish: ${failed.action} of ${failed.table}: ${failed.reason}`);
  await drain(world);
  for (const table of settings.derived)
    if (
      textOf(checker.history(table).newest.rows) !==
      textOf(DERIVED[table]!.derive(checker.history().newest.rows))
    )
      throw new Violation(`Work did not finish: ${table} is behind its source.`);
  await purges.checkFinished();
  await readRetained(world);
  const [fault] = (await world.call('check', (lake) => lake.check())).flatMap(({ faults }) => faults);
  if (fault) throw new Violation(`The lake's own check finds a fault: ${fault}`);
}

export async function scenario(world: World): Promise<void> {
  const { faults, random, scheduler, settings } = world;
  const troupe = {
    ingest: new Ingest(world),
    purges: new Purges(world),
    schedule: new Schedule(world),
    stream: new Stream(world),
  };
  const actors = cast(world, troupe);
  faults.isOver = true;
  await createTables(world);
  if (settings.hasSchedule) await troupe.schedule.create();
  if (settings.hasCommitEvents) sendCommitEvents(world);
  world.onJob = (job) => world.spawn('a job', random.scale(10, SECOND), () => driveJob(world, job));
  // The worst that a sleeper can wake to is a vacuum, just over or under way.
  world.onLongFreeze = (durationMs) => {
    if (random.chance(0.6))
      world.spawn('vacuum', durationMs - random.scale(100, MINUTE), () => vacuum(world));
  };
  faults.isOver = false;
  for (let burst = 0; burst < BURSTS; burst++) {
    const widthMs = random.scale(200, 10 * SECOND);
    for (let left = random.scale(3, 14); left > 0; left--) {
      const actor = random.pick(actors);
      world.spawn(actor.name || 'an actor', random.below(widthMs), () => actor(world));
    }
    await scheduler.sleep(random.pick([random.scale(SECOND, 3 * HOUR), random.scale(DAY, 10 * DAY)]));
  }
  faults.isOver = true;
  scheduler.trace('The faults are over.');
  await drain(world);
  await checkRecovery(world, troupe);
}
