// Compaction, vacuum, log cleanup, checkpoints and refreshes. None may change what a table holds.
import { SOURCE } from '../checker.ts';
import type { World } from '../world.ts';
import { attempt } from './calls.ts';
import { Queue } from './queue.ts';

const run = (world: World, sql: string) => attempt(world, sql, (lake) => lake.sql(sql));
const anyTable = ({ clones, random, settings }: World) =>
  random.pick([SOURCE, SOURCE, ...settings.derived, ...clones.slice(-1)]);

export const optimize = (world: World) => run(world, `OPTIMIZE ${anyTable(world)}`);

/** It cleans the log too. */
export const vacuum = (world: World) => run(world, `VACUUM ${anyTable(world)}`);

export const maintain = (world: World) =>
  attempt(world, 'maintain', (lake) => lake.maintenance.runAll({ isScheduled: true }));

export async function refresh(world: World): Promise<void> {
  for (const table of world.settings.derived) await run(world, `REFRESH ${table}`);
}

/** As on AWS, each log entry sends an event. One for each table of a batch is acted on. */
export function sendCommitEvents(world: World): void {
  const queue = new Queue<[string, number]>(world, 'commit events', async (events) => {
    for (const [table, version] of new Map(events))
      await world.call(`after version ${version} of ${table}`, (lake) =>
        lake.afterCommit({ schema: 'main', table }, version),
      );
  });
  world.onCommit = (table, version) => queue.send([table, version]);
}
