// A table is renamed along a chain of names while it is written to. One name has it, with each row that it was given.
import { hasCode } from '../../../lib/base/errors.ts';
import type { Lake } from '../../../lib/lake/lake.ts';
import { Violation } from '../history.ts';
import { MINUTE } from '../scheduler.ts';
import type { World } from '../world.ts';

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
  for (;;) {
    try {
      return await world.call(what, call);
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
  await run(`CREATE TABLE IF NOT EXISTS ${stem}_0 AS SELECT 0 AS id`);
  const outcomes = new Map<number, Outcome>([[0, 'done']]);
  for (let step = 1; step <= RENAMES; step++) {
    const [from, to] = [`${stem}_${step - 1}`, `${stem}_${step}`];
    const insert = async (name: string, id: number) => {
      await world.scheduler.sleep(world.random.below(2000));
      outcomes.set(id, await attempt(world, `INSERT INTO ${name} VALUES (${id})`));
    };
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
}
