// Runs PURGE on a table and those derived from it. Their columns may be anything, so they are
// rebuilt from their purged sources, and their history is ended. One that cannot be rebuilt takes the condition.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, ignoring, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { PURGED, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Binder } from '../../maintenance/condition.ts';
import { unlessUnreadable } from '../../maintenance/purge/past-files.ts';
import { queryCopiesOf } from '../../maintenance/purge/copies.ts';
import { wasSearched } from '../../maintenance/purge/findings.ts';
import { hasLogToCut } from '../../maintenance/purge/leftovers.ts';
import { Rounds } from '../../maintenance/purge/rounds.ts';
import { purge, type Purged, type PurgeOptions } from '../../maintenance/purge/purge.ts';
import { entriesFrom } from '../../maintenance/vacuum/named-files.ts';
import { APPLIED } from '../../pipelines/keyed/applied-events.ts';
import { hasOnlyCounts } from '../../pipelines/views/counts-only.ts';
import { type Derived, downstreamOf, findDerived, readersOf, sourcesIfAny } from '../../pipelines/graph.ts';
import { forgetPartials } from '../../pipelines/views/materialized-view.ts';
import { mustBeDerived, refresh } from '../../pipelines/refresh.ts';
import { keepsRows, outlivesSource, refreshPositionIn } from '../../pipelines/step.ts';
import { firstVersion } from '../../protocol/properties/properties.ts';
import { inserted, type Token } from '../../query/parse/tokens.ts';
import { assertNotDerived } from '../../table/commit/change.ts';
import { isSideOf } from '../../table/write/side-table.ts';
import type { LiveTable, Table } from '../../table/table.ts';

const NEVER = [inserted('false')];

function purgedMs(latest: Snapshot | undefined): number {
  return latest && purgedAt(latest) > 0 ? (latest.txns.get(PURGED)?.lastUpdated ?? 0) : 0;
}

/** The version of a source that the oldest rows in a derived table's history came from, if its log still says. */
async function oldestPosition({ table, latest }: Derived, source: Snapshot): Promise<number | undefined> {
  const entries = await entriesFrom(latest, Math.max(purgedAt(latest), firstVersion(latest.metadata)));
  // The commit that creates the table has no position yet.
  for (const { version } of entries.slice(0, 2)) {
    const oldest = await table.log.at(version, latest).catch(ignoring('version_not_found'));
    const position = refreshPositionIn(oldest, latest.metadata.id, source.metadata.id);
    if (position !== undefined) return position;
  }
  return undefined;
}

/** Tells whether a source was purged after this table last was. So a purge that was cut short goes on where it ended. */
async function isOwed(resolver: Resolver, derived: Derived, purged: readonly string[]): Promise<boolean> {
  const { streams = [], tables = [] } = (await sourcesIfAny(resolver, derived)) ?? {};
  const sinceMs = Math.max(purgedMs(derived.latest), derived.latest.metadata.createdTime ?? 0);
  const sources = [...streams, ...tables];
  if (sources.length === 0) return purged.length > 0;
  for (const { table, latest } of sources) {
    if (purged.includes(table.name) || purgedMs(latest) > sinceMs) return true;
    // Those times may come from clocks that disagree, so the versions have a say too.
    if (purgedAt(latest) > 0 && ((await oldestPosition(derived, latest)) ?? Infinity) < purgedAt(latest))
      return true;
  }
  return false;
}

/** A history that cannot be read may hold anything. */
async function holdsNoValues(derived: Derived): Promise<boolean> {
  return hasOnlyCounts(derived).catch((error: unknown) => !unlessUnreadable(error));
}

async function sidesOf(resolver: Resolver, { table, latest }: LiveTable): Promise<Table[]> {
  const sides = await inParallel(['_dropped', '_deletes', APPLIED], (suffix) =>
    resolver.read(table.name + suffix),
  );
  return sides.filter((side) => isSideOf(side.latest, latest.metadata.id)).map((side) => side.table);
}

/** The table of a derived table's events, if it has one. Its rows would come back from there, so it takes the condition too. */
async function eventsOf(resolver: Resolver, derived: LiveTable): Promise<Table[]> {
  return (await sidesOf(resolver, derived)).filter(({ name }) => name === derived.table.name + APPLIED);
}

export async function purgeThrough(
  resolver: Resolver,
  table: Table,
  options: PurgeOptions,
  bindOther: (condition: Token[]) => Binder,
): Promise<Purged[]> {
  const { cascade, dryRun, signal, userName, request } = options;
  const own = await findDerived(resolver, table.name);
  if (own && !(await outlivesSource(own.latest))) assertNotDerived(table.name, own.latest);
  const below = (tables: Table[]): Promise<Derived[]> =>
    downstreamOf(tables, (source) => readersOf(resolver, source));
  const [checked, keepers] = [new Set<string>(), new Set<string>()];
  for (const derived of cascade ? await below([table]) : []) {
    checked.add(derived.table.name);
    // It must catch up first, since the purge ends the history that it would catch up by.
    if (keepsRows(derived.latest) && !dryRun)
      await refresh(resolver, derived, { signal, userName }).catch(() => undefined);
    const { latest } = mustBeDerived(derived.table, await derived.table.log.latest());
    if (!(await outlivesSource(latest, (await sourcesIfAny(resolver, derived))?.streams))) continue;
    keepers.add(derived.table.name);
    for (const each of [derived.table, ...(await eventsOf(resolver, derived))]) {
      if (await wasSearched(each, options)) continue;
      await new Rounds(each, options)
        .withCondition(present(await each.log.latest()), async () => undefined)
        .catch((cause: unknown) => {
          if (!hasCode(cause, 'query_failed')) throw cause;
          throw new SiltError(
            'invalid_argument',
            `Nothing was purged. ${derived.table.name} keeps rows that its source has let go, so it cannot be rebuilt, and the condition does not fit its columns. PURGE it with a condition of its own, and then this table without CASCADE. ${cause.message}`,
            { cause },
          );
        });
    }
  }

  const ownEvents = own ? await eventsOf(resolver, own) : [];
  const earlier = await inParallel(ownEvents, (events) => purge(resolver, events, options));
  const results = [...(await purge(resolver, table, options)), ...earlier.flat()];
  const erased = (): string[] =>
    results.filter(({ lostVersions }) => lostVersions !== null).map((purged) => purged.table);
  const roots = await inParallel(results, (purged) => resolver.resolve(purged.table, 'maintain'));
  // A mirror has delete markers too.
  const ownSides = await sidesOf(resolver, { table, latest: present(await table.log.latest()) });
  const left = ownSides.filter(({ name }) => !ownEvents.some((events) => events.name === name));
  // Their histories name sources too, but that counts only where their derived table was never made.
  const knownSides = new Set<string>();
  let isLeftBehind = false;
  for (const derived of await below(roots)) {
    const sides = await sidesOf(resolver, derived);
    for (const { name } of sides) knownSides.add(name);
    const isFree = sides.length === 0 && (await holdsNoValues(derived));
    if (!cascade) {
      // A repeat finds no rows in the source, which its first try has purged.
      isLeftBehind ||= erased().length > 0 || (await isOwed(resolver, derived, []));
      if (isLeftBehind && !isFree) left.push(derived.table, ...sides);
    } else if (keepers.has(derived.table.name)) {
      const events = await eventsOf(resolver, derived);
      for (const each of [...events, derived.table]) results.push(...(await purge(resolver, each, options)));
      left.push(...sides.filter(({ name }) => name !== events[0]?.name));
    } else if (!checked.has(derived.table.name) && (await outlivesSource(derived.latest))) {
      // It reads a clone or the bad rows, so the condition is not its own, and a rebuild would lose what it keeps.
      left.push(derived.table, ...sides);
    } else if (await isOwed(resolver, derived, erased())) {
      // A job comes here again after each round of tasks.
      if (!dryRun && !(await wasSearched(derived.table, options))) {
        // Each further rebuild would give the next round new files to search, without end.
        const once = request && { key: `${request.key}\nrebuild`, sha256: '' };
        await refresh(resolver, derived, { signal, userName, request: once, fullFor: 'a source was purged' });
        await forgetPartials(derived.table);
      }
      if (isFree) continue;
      const ending = { ...options, cascade: false, endsHistory: true, bind: bindOther(NEVER) };
      for (const each of [...sides, derived.table]) results.push(...(await purge(resolver, each, ending)));
    } else if (await hasLogToCut(derived.latest)) {
      // An earlier try was cut short after its commit to this table, which comes after those to its side tables.
      results.push(
        ...(await purge(resolver, derived.table, { ...options, cascade: false, bind: bindOther(NEVER) })),
      );
    }
  }
  const named = [
    ...results.flatMap((purged) => [purged.table, ...purged.otherTables]),
    ...left.map(({ name }) => name),
  ];
  const copies = (await queryCopiesOf(resolver, named)).filter((name) => !knownSides.has(name));
  const others = [...left.map(({ name }) => name), ...copies];
  return results.map((purged, index) =>
    index > 0 ? purged : { ...purged, otherTables: [...purged.otherTables, ...others] },
  );
}
