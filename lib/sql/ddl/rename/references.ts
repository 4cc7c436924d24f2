// The one place where a rename updates what refers to a table by name. What is keyed by the table's id needs nothing.
// Views and schedules are left out on purpose: they look their names up each time that they run.
import { inParallel } from '../../../base/concurrency.ts';
import { SiltError } from '../../../base/errors.ts';
import { changeTests, testedTables } from '../../../automation/data-tests.ts';
import { qualified } from '../../../catalog/names.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { renamePins } from '../../../ingest/routing/route-pins.ts';
import { derivationOf } from '../../../pipelines/derivation.ts';
import { renameIdOf } from '../../../protocol/properties/properties.ts';
import { changeRegistry } from '../../../sharing/registry.ts';
import { isRefusal } from '../../../storage/refusal.ts';
import type { Table } from '../../../table/table.ts';
import { addDependent, dependentHints } from '../../../table/versions/dependents.ts';
import { rewriteDerivation } from './derivations.ts';
import { type NameChange, withRenamedTable } from './query-text.ts';
import { repath } from '../../../table/versions/repath.ts';
import { shallowClones } from '../../../maintenance/vacuum/clones.ts';

/** It may run again after a crash. Until it has run, both names are closed to everything else. */
type Follower = (resolver: Resolver, change: NameChange) => Promise<unknown>;

/** What is damaged or out of reach must not keep a rename from ending. It says so when it is used. */
function passOver(error: unknown): void {
  if (!isRefusal(error) && !(error instanceof SiltError && error.kind !== 'transient')) throw error;
}

const shares: Follower = (resolver, { from, to }) =>
  changeRegistry(resolver, {}, (registry) => {
    for (const shared of registry.shares.flatMap(({ tables }) => tables))
      if (shared.source === qualified(from)) shared.source = qualified(to);
  });

/** A clone or derived table has left its name with each of its sources. */
const hints: Follower = async (resolver, { from, to }) => {
  const follow = async (source: Table): Promise<void> => {
    for (const { key, modifiedMs: _, ...hint } of await dependentHints(source, [
      'clone',
      'deep clone',
      'derived',
    ])) {
      if (hint.table !== qualified(from)) continue;
      await addDependent(source, { ...hint, table: qualified(to) });
      await source.log.store.delete([key]);
    }
  };
  await inParallel(await resolver.all(), (source) => follow(source).catch(passOver));
};

const clones: Follower = async (resolver, { to }) => {
  for (const { table, latest } of await shallowClones(
    resolver,
    await resolver.resolve({ folders: to }, 'read'),
  ))
    if (!renameIdOf(latest.metadata)) await repath(table).catch(passOver);
};

/** Their positions are kept by the source's id, so only their queries change. */
const derivedTables: Follower = async (resolver, change) => {
  const follow = async (table: Table): Promise<void> => {
    if (derivationOf(table.log.held) && !renameIdOf(table.log.held?.metadata))
      await rewriteDerivation(table, change);
  };
  for (const table of await resolver.all()) await follow(table).catch(passOver);
};

const dataTests: Follower = async (resolver, change) => {
  const renamed = (name: string): string => (name === qualified(change.from) ? qualified(change.to) : name);
  for (const tested of await testedTables(resolver, (_, error) => passOver(error))) {
    const queries = new Map<string, string>();
    await resolver.services.engine.withSession(undefined, async (session) => {
      for (const { sql } of tested.tests) queries.set(sql, await withRenamedTable(session, sql, change));
    });
    await changeTests(resolver, tested, (tests) => {
      const followed = tests.map(({ result, ...test }) => ({
        ...test,
        table: renamed(test.table),
        sql: queries.get(test.sql) ?? test.sql,
        result: result && {
          ...result,
          versions: Object.fromEntries(
            Object.entries(result.versions).map(([name, read]) => [renamed(name), read]),
          ),
        },
      }));
      return JSON.stringify(followed) === JSON.stringify(tests) ? undefined : followed;
    });
  }
};

const routePins: Follower = (resolver, { from, to }) => renamePins(resolver, qualified(from), qualified(to));

/** To make something new follow a rename, add it here. */
const FOLLOWERS: readonly Follower[] = [routePins, shares, hints, clones, derivedTables, dataTests];

export async function updateReferences(
  resolver: Resolver,
  change: NameChange,
  hold: () => Promise<void>,
): Promise<void> {
  for (const follow of FOLLOWERS) {
    await hold();
    await follow(resolver, change).catch(passOver);
  }
}
