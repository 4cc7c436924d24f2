// A reader of the Iceberg catalog. The checker follows the pointer by itself.
import { SOURCE } from '../checker.ts';
import { Violation } from '../history.ts';
import type { World } from '../world.ts';
import { attempt } from './calls.ts';

export async function loadIceberg(world: World): Promise<void> {
  const { number } = world.checker.history().newest;
  const loaded = await attempt(world, 'load as Iceberg', (lake) => lake.iceberg.load(SOURCE));
  if (!loaded) return;
  const version = JSON.parse(loaded.metadata)['last-sequence-number'] - 1;
  if (version < number)
    throw new Violation(
      `Iceberg has stepped back: the catalog gave ${version} after ${number} was committed.`,
    );
  world.scheduler.count('read of the Iceberg catalog');
}

export function checkPublished({ checker }: World): void {
  const [{ version, keys }, { number }] = [checker.published(SOURCE), checker.history().newest];
  if (version !== number || keys.size === 0)
    throw new Violation(`Work did not finish: version ${number} is not published as Iceberg.`);
}
