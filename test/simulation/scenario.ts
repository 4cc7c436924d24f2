// What happens in a run: bursts of work under faults, hours or days apart, and then a calm.
import { foreignAppend } from './actors/foreign.ts';
import { checkPublished } from './actors/iceberg.ts';
import { Ingest } from './actors/ingest.ts';
import { driveJob } from './actors/jobs.ts';
import { Purges } from './actors/purges.ts';
import { readRetained } from './actors/readers.ts';
import { Schedule } from './actors/schedules.ts';
import { Stream } from './actors/streams.ts';
import { sendCommitEvents, vacuum } from './actors/upkeep.ts';
import { append } from './actors/writers.ts';
import { cast, type Troupe } from './cast.ts';
import { DERIVED } from './checker.ts';
import { textOf } from './delta-reader.ts';
import { Violation } from './history.ts';
import { DAY, HOUR, MINUTE, SECOND } from './scheduler.ts';
import type { World } from './world.ts';

const LONG_RUN = { bursts: 4, actors: [3, 14] } as const;
const SHORT_RUN = { bursts: 2, actors: [2, 5] } as const;
/** The last checks cost as much as all of a short run's actors, so it makes each only this often. */
const LAST_CHECK_CHANCE = 0.2;
/** Outlasts the longest freeze. */
const PATIENCE_MS = 25 * DAY;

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

async function checkTakesWrites(world: World): Promise<void> {
  const history = world.checker.history();
  const { number } = history.newest;
  await append(world);
  if (history.newest.number === number) throw new Violation('Work did not finish: t takes no more writes.');
  await drain(world);
  await world.scheduler.sleep(HOUR);
  if (world.settings.hasIceberg) checkPublished(world);
}

async function checkUpkeep(world: World, purges: Purges): Promise<void> {
  const { checker, settings } = world;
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
}

async function checkIsSound(world: World): Promise<void> {
  const [fault] = (await world.call('check', (lake) => lake.check())).flatMap(({ faults }) => faults);
  if (fault) throw new Violation(`The lake's own check finds a fault: ${fault}`);
}

/** With no faults left, nothing has an excuse. */
async function checkRecovery(world: World, { ingest, purges, schedule }: Troupe): Promise<void> {
  const { random, settings } = world;
  await ingest.checkFinished();
  const checks = [
    ...(settings.hasSchedule ? [() => schedule.checkGoesOn(() => drain(world))] : []),
    () => checkTakesWrites(world),
    () => checkUpkeep(world, purges),
    () => readRetained(world),
    () => checkIsSound(world),
  ];
  for (const check of checks) if (settings.isLong || random.chance(LAST_CHECK_CHANCE)) await check();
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
  world.onRiskyFreeze = (durationMs) => {
    if (random.chance(0.6))
      world.spawn('vacuum', durationMs - random.scale(100, MINUTE), () => vacuum(world));
  };
  // Another engine's rows cost nothing, and give the first actors something to change.
  for (const _ of [1, 2]) await foreignAppend(world);
  faults.isOver = false;
  const size = settings.isLong ? LONG_RUN : SHORT_RUN;
  for (let burst = 0; burst < size.bursts; burst++) {
    const widthMs = random.scale(200, 10 * SECOND);
    for (let left = random.scale(size.actors[0], size.actors[1]); left > 0; left--) {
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
