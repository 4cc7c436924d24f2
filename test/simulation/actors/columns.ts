// Columns come, go, and change their names and types while the table is written to. Statements add those that start
// with `d`, and files bring those that start with `f`.
import { SiltError } from '../../../lib/base/errors.ts';
import { type Columns, FIRST_COLUMNS, renamed } from '../columns.ts';
import type { Write } from '../checker.ts';
import { Violation } from '../history.ts';
import type { World } from '../world.ts';
import { perform, type Request, statement } from './writers.ts';

/** A statement that must commit only where `fits`, and may be refused only if it did not fit at some moment. */
function altering(
  world: World,
  sql: string,
  fits: (columns: Columns) => boolean,
  change: Partial<Write>,
): Request {
  const history = world.checker.history();
  const since = history.newest.number;
  const isUnfit = () => history.versions.slice(since).some(({ columns }) => !fits(columns));
  const { apply = (rows) => rows, alter = (columns) => columns } = change;
  return {
    ...statement(sql, apply),
    alter(columns, isCommit) {
      if (isCommit && !fits(columns)) throw new Violation(`A refused write is there: ${sql}.`);
      return alter(columns, isCommit);
    },
    expects: (error) =>
      error instanceof SiltError && ['invalid', 'rejected'].includes(error.kind) && isUnfit(),
  };
}

function adding(world: World): Request {
  // With so few names, a column that was dropped is often added again.
  const name = `d${world.random.below(3)}`;
  return altering(world, `ALTER TABLE t ADD COLUMN ${name} INT`, (columns) => !(name in columns), {
    alter: (columns) => ({ ...columns, [name]: 'integer' }),
  });
}

function filling(world: World, name: string): Request {
  const [rest, value] = [world.random.below(2), world.serial()];
  const sql = `UPDATE t SET ${name} = ${value} WHERE part = ${rest}`;
  return altering(world, sql, (columns) => name in columns, {
    apply: (rows) => rows.map((row) => (row.part === rest ? { ...row, [name]: value } : row)),
  });
}

/** With no new name, it drops the column. */
function renaming(world: World, name: string, to?: string): Request {
  const sql = `ALTER TABLE t ${to ? `RENAME COLUMN ${name} TO ${to}` : `DROP COLUMN ${name}`}`;
  return altering(world, sql, (columns) => name in columns, {
    apply: (rows) => rows.map((row) => renamed(row, name, to)),
    alter: (columns) => renamed(columns, name, to),
  });
}

function widening(world: World, name: string): Request {
  return altering(world, `ALTER TABLE t ALTER COLUMN ${name} TYPE BIGINT`, (columns) => name in columns, {
    alter: (columns) => ({ ...columns, [name]: 'long' }),
  });
}

export async function changeColumns(world: World): Promise<void> {
  const { checker, random } = world;
  for (let left = 1 + random.below(3); left > 0; left--) {
    const { columns, rows } = checker.history().newest;
    const names = Object.keys(columns).filter((name) => !(name in FIRST_COLUMNS));
    const name = random.pick(names);
    if (names.length === 0 || random.chance(0.15)) await perform(world, adding(world));
    else if (!rows.some((row) => name in row) && random.chance(0.6))
      await perform(world, filling(world, name));
    else if (columns[name] === 'integer' && random.chance(0.4)) await perform(world, widening(world, name));
    else
      await perform(
        world,
        renaming(world, name, random.chance(0.6) ? `${name[0]}_${world.serial()}` : undefined),
      );
  }
}
