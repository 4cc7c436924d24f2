// A table is renamed along a chain of names while it is written to. One name has it, with each row that it was given.
import { hasCode } from '../../../lib/base/errors.ts';
import type { Lake } from '../../../lib/lake/lake.ts';
import { Violation } from '../history.ts';
import { folderOf } from '../objects.ts';
import { MINUTE } from '../scheduler.ts';
import type { World } from '../world.ts';
import { follow } from './clones.ts';

const RENAMES = 2;

type Outcome = 'done' | 'refused' | 'unknown';

async function attempt(world: World, sql: string): Promise<Outcome> {
  try {
    await world.call(sql, (lake) => lake.sql(sql));
    return 'done';
  } catch (error) {
    if (hasCode(error, 'table_not_found', 'table_exists')) return 'refused';
    world.assertExcusable(sql, error);
    return 'unknown';
  }
}

/** Repeats a call until it has an answer, which is undefined where there is no such table. */
async function insist<T>(
  world: World,
  what: string,
  call: (lake: Lake) => Promise<T>,
): Promise<T | undefined> {
  for (let failures = 0; ; failures++) {
    try {
      return await world.call(what, call, failures);
    } catch (error) {
      if (hasCode(error, 'table_not_found')) return undefined;
      world.assertExcusable(what, error);
      await world.scheduler.sleep(MINUTE);
    }
  }
}

export async function renameTable(world: World): Promise<void> {
  // In a schema of its own, since the checker follows every table of `main`.
  const stem = `renamed.r${world.serial()}`;
  const run = (sql: string, idempotencyKey?: string) =>
    insist(world, sql, (lake) => lake.sql(sql, { idempotencyKey }));
  await run(
    `CREATE TABLE IF NOT EXISTS ${stem}_0 TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 0 hours') AS SELECT 0 AS id`,
  );
  const clone = world.settings.hasClones ? `c${world.serial()}` : undefined;
  if (clone) {
    follow(world, clone, () => [{ rows: [{ id: 0 }], columns: { id: 'integer' } }]);
    const retention = `'delta.deletedFileRetentionDuration' = 'interval 7 days'`;
    await run(`CREATE TABLE ${clone} SHALLOW CLONE ${stem}_0 TBLPROPERTIES (${retention})`, clone);
  }
  const outcomes = new Map<number, Outcome>([[0, 'done']]);
  for (let step = 1; step <= RENAMES; step++) {
    const [from, to] = [`${stem}_${step - 1}`, `${stem}_${step}`];
    const insert = async (name: string, id: number) => {
      await world.scheduler.sleep(world.random.below(2000));
      outcomes.set(id, await attempt(world, `INSERT INTO ${name} VALUES (${id})`));
    };
    world.checker.objects.moves.set(folderOf(from), folderOf(to));
    const renaming = run(`ALTER TABLE ${from} RENAME TO ${to}`, to);
    await Promise.all([renaming, insert(from, 2 * step), insert(to, 2 * step + 1)]);
    if (await run(`FROM ${from}`))
      throw new Violation(`A name stands for the wrong thing: ${from} outlives its rename.`);
    const ids = (await run(`SELECT id FROM ${to}`))?.rows.map(({ id }) => Number(id)) ?? [];
    for (const [id, outcome] of outcomes) {
      const count = ids.filter((one) => one === id).length;
      if (outcome === 'unknown' ? count > 1 : count !== Number(outcome === 'done'))
        throw new Violation(
          `A rename changed the rows: ${to} has ${count} of the row ${id}, whose insert was ${outcome}.`,
        );
    }
    world.scheduler.count('table renamed');
  }
  if (!clone) return;
  // The source lets go of the clone's file, under a name that the clone has never heard of.
  await run(`DELETE FROM ${stem}_${RENAMES}`);
  await run(`VACUUM ${stem}_${RENAMES}`);
  const { objects } = world.checker;
  if ([...world.checker.history(clone).newest.files.values()].some(({ keys }) => !objects.get(keys[0]!)))
    throw new Violation(`A retained version cannot be read: ${clone} has the paths from before a rename.`);
  world.checker.read(`FROM ${clone}`, (await run(`FROM ${clone}`))?.rows ?? [], [[{ id: 0 }]]);
  world.scheduler.count('source of a clone renamed');
}
