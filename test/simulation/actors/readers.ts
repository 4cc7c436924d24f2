import { SiltError } from '../../../lib/base/errors.ts';
import { SOURCE } from '../checker.ts';
import { inFirstColumns, LINEAGE, renamed } from '../columns.ts';
import type { Row } from '../delta-reader.ts';
import { type History, isTable, type Version } from '../history.ts';
import type { World } from '../world.ts';

/** `asOf` is left out for the newest version: any that was so at some moment of the call. */
async function query(world: World, history: History, asOf?: Version): Promise<void> {
  const oldest = asOf ?? history.newest;
  // A filter has files skipped by their statistics.
  const least = history.name === SOURCE && world.random.chance(0.3) ? world.random.below(100) : undefined;
  const sql = `SELECT * FROM ${history.name}${asOf ? ` VERSION AS OF ${asOf.number}` : ''}${least === undefined ? '' : ` WHERE n >= ${least}`}`;
  const { rows } = await world.call(sql, (lake) => lake.sql(sql));
  const candidates = asOf ? [asOf] : history.versions.slice(oldest.number);
  world.checker.read(
    sql,
    rows.map((row) => LINEAGE.reduce((rest, name) => renamed(rest, name), row)),
    candidates.map((version) => version.rows.filter(({ n }) => least === undefined || n! >= least)),
  );
  world.scheduler.count(asOf ? 'read of an old version' : 'read');
}

export async function read(world: World): Promise<void> {
  const { checker, clones, random, settings } = world;
  const history = checker.history(random.pick([SOURCE, SOURCE, ...settings.derived, ...clones.slice(-1)]));
  const asOf = random.chance(0.5) ? random.pick(history.versions.filter(isTable).slice(-8)) : undefined;
  const oldest = asOf ?? history.newest;
  await query(world, history, asOf).catch((error: unknown) => {
    // A version that is past its retention may go from under its reader.
    const isGone = !history.retained().includes(oldest) && error instanceof SiltError;
    if (!isGone) world.assertExcusable(`a read of ${history.name}`, error);
  });
}

/** The version before, with the feed's changes made to it, must be the version itself. */
export async function readChanges(world: World): Promise<void> {
  const history = world.checker.history();
  const { number, rows: after, metaData, info } = world.random.pick(history.versions.slice(-8));
  const sql = `SELECT id, part, n, _change_type IN ('insert', 'update_postimage') AS isNew FROM table_changes('${SOURCE}', ${number}, ${number})`;
  const before = history.versions[number - 1];
  try {
    const { rows } = await world.call(sql, (lake) => lake.sql(sql));
    const changed = (kind: boolean) =>
      rows.filter(({ isNew }) => isNew === kind).map(({ id, part, n }) => ({ id, part, n }) as Row);
    world.checker.read(
      sql,
      [...inFirstColumns(before?.rows ?? []), ...changed(true)],
      [[...inFirstColumns(after), ...changed(false)]],
    );
    world.scheduler.count('read of changes');
  } catch (error) {
    // The feed is refused across a restore that takes a column away, if only for another of the same name.
    const takesColumns =
      info.operation === 'RESTORE' && before!.metaData.schemaString !== metaData.schemaString;
    if (takesColumns && error instanceof SiltError && error.message.includes('Ask for a range')) return;
    // The changes that made the oldest version lead from one that is gone.
    if (number > history.horizon || !(error instanceof SiltError)) world.assertExcusable(sql, error);
  }
}

/** The checker has seen to the files of them all. This asks whether the product reads a few as it does. */
export async function readRetained(world: World): Promise<void> {
  for (const table of [SOURCE, ...world.settings.derived, ...world.clones]) {
    const history = world.checker.history(table);
    const retained = history.retained().filter(isTable);
    for (const version of new Set(
      world.clones.includes(table) ? [retained[0]] : [retained[0], world.random.pick(retained), undefined],
    ))
      await query(world, history, version);
  }
}
