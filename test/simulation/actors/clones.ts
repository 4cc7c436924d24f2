// Clones of the table, and of its clones. The checker then follows each as it does any table.
import { hasCode } from '../../../lib/base/errors.ts';
import { SOURCE } from '../checker.ts';
import { type Content, contentText } from '../columns.ts';
import { isTable, type Version, Violation } from '../history.ts';
import type { World } from '../world.ts';
import { insist } from './calls.ts';

/** A clone starts as one of `candidates`, and from then on only a purge changes its rows. */
export function follow(world: World, name: string, candidates: () => Content[]): void {
  const { checker } = world;
  checker.rules.set(name, (version: Version) => {
    const before = checker.history(name).versions[version.number - 1];
    const isMade = before && isTable(before);
    // A clone whose writer seems dead is kept out by the log of a table that never was.
    if (!isMade && !isTable(version)) return;
    const expected = isMade ? [{ ...before, rows: checker.afterUpkeep(version, before.rows) }] : candidates();
    if (!expected.some((content) => contentText(content) === contentText(version)))
      throw new Violation(
        `A clone has other rows than its source: ${version.number} of ${name} has ${contentText(version)}, not ${expected.map(contentText).join(' or ')}.`,
      );
  });
}

export async function clone(world: World): Promise<void> {
  const { checker, clones, random, scheduler } = world;
  const source = checker.history(random.pick([SOURCE, SOURCE, ...clones.slice(-1)]));
  const name = `c${world.serial()}`;
  const kind = random.pick(['SHALLOW', 'SHALLOW', 'DEEP']);
  const since = source.newest.number;
  const asOf = random.chance(0.5) ? random.pick(source.versions.filter(isTable).slice(-5)) : undefined;
  checker.clonedFrom.set(name, source.name);
  follow(world, name, () => (asOf ? [asOf] : source.versions.slice(since)));
  const sql = `CREATE TABLE ${name} ${kind} CLONE ${source.name}${asOf ? ` VERSION AS OF ${asOf.number}` : ''}`;
  const isMade = await insist(world, sql, (lake) =>
    lake.sql(sql, { idempotencyKey: name }).then(
      () => true,
      (error: unknown) => {
        if (hasCode(error, 'version_not_found') && asOf && asOf.number < source.horizon) return false;
        throw error;
      },
    ),
  );
  if (!isMade) return;
  if (!checker.history(name).versions.some(isTable))
    throw new Violation(`An acknowledged write is not there: the clone ${name}.`);
  clones.push(name);
  scheduler.count(`${kind.toLowerCase()} clone`);
}
