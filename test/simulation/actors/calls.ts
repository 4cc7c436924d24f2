// The two ways in which an actor takes a fault: it lets the call go, or it asks again.
import type { Lake } from '../../../lib/lake/lake.ts';
import { MINUTE } from '../scheduler.ts';
import type { World } from '../world.ts';

type Work<T> = (lake: Lake) => Promise<T>;

export async function attempt<T>(world: World, what: string, work: Work<T>): Promise<T | undefined> {
  return world.call(what, work).catch((error: unknown): undefined => {
    world.assertExcusable(what, error);
  });
}

export async function insist<T>(world: World, what: string, work: Work<T>): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await world.call(what, work, failures);
    } catch (error) {
      world.assertExcusable(what, error);
      await world.scheduler.sleep(world.random.scale(100, MINUTE));
    }
  }
}
