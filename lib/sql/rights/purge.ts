// A PURGE searches the whole lake for copies. A user's may change only tables on which they have ALL, and its
// answer names only what they may read.
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { dependentHints } from '../../table/versions/dependents.ts';
import { purgeThrough } from '../admin/purge-derived.ts';

export const purgeAsAllowed: typeof purgeThrough = async (resolver, table, options, bindOther) => {
  if (!resolver.user) return purgeThrough(resolver, table, options, bindOther);
  if (table.isHidden) mustExist(table, undefined);
  const owner = resolver.asOwner();
  const own = await owner.resolve(table.name, 'maintain');
  if (options.cascade) {
    const isRefused = !(
      await inParallel(await reachedFrom(owner, own), (name) => resolver.may(name, 'maintain'))
    ).every(Boolean);
    if (isRefused)
      throw new SiltError(
        'access_denied',
        `Nothing was purged. CASCADE takes ALL on every clone and derived table of ${table.name}. Leave it out, or ask the lake's owner.`,
      );
  }
  const results = await purgeThrough(owner, own, options, bindOther);
  const shown = await resolver.visible(results.flatMap((purged) => [purged.table, ...purged.otherTables]));
  return results
    .filter((purged) => shown.includes(purged.table))
    .map((purged) => ({ ...purged, otherTables: purged.otherTables.filter((name) => shown.includes(name)) }));
};

/** Lists the tables, near or far, that are cloned or derived from this one. */
async function reachedFrom(owner: Resolver, table: Table): Promise<string[]> {
  const reached = new Map([[table.name, table]]);
  for (const source of reached.values())
    for (const hint of await dependentHints(source, ['derived', 'clone', 'deep clone'])) {
      const dependent = await owner.resolve(hint.table, 'maintain');
      if (!reached.has(dependent.name)) reached.set(dependent.name, dependent);
    }
  return [...reached.values()].filter(({ log }) => log.held).map(({ name }) => name);
}
