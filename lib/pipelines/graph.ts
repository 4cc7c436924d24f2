// Finds the derived tables that read a table. Each leaves a hint with its sources, which is checked against its definition.
import { compareText, present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError, ignoring } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Session } from '../engine/session.ts';
import { leaveHint } from '../table/versions/clone.ts';
import { type DependentHint, dependentHints, derivedHints } from '../table/versions/dependents.ts';
import type { LiveTable, Table } from '../table/table.ts';
import { type Derivation, derivationOf } from './derivation.ts';
import { type Sources, sourcesOf } from './sources.ts';
import { keepsRows } from './step.ts';

export interface Derived extends LiveTable {
  derivation: Derivation;
}

function allOf({ streams, tables, views }: Sources): Table[] {
  return [...new Set([...[...streams, ...tables].map(({ table }) => table), ...views])];
}

export async function findDerived(resolver: Resolver, name: string): Promise<Derived | undefined> {
  const table = await resolver.resolve(name, 'read');
  const latest = await table.log.latest();
  const derivation = derivationOf(latest);
  return derivation && { table, latest: present(latest), derivation };
}

export async function leaveHints(sources: Sources, { name }: Table, tableId: string): Promise<void> {
  await inParallel(allOf(sources), (source) =>
    leaveHint(source, { kind: 'derived', table: name, tableId, version: 0 }),
  );
}

/** The derived tables that have read this table or view. Some may have been defined anew since. */
export async function hintedBy(
  resolver: Resolver,
  source: Table,
  onUnreadable?: (table: string, error: unknown) => void,
): Promise<Derived[]> {
  return derivedOf(resolver, await dependentHints(source, ['derived']), onUnreadable);
}

/** The same after a commit to `source`, with fewer requests. */
export async function toRefreshAfter(
  resolver: Resolver,
  source: Table,
  onUnreadable: (table: string, error: unknown) => void,
): Promise<Derived[]> {
  return derivedOf(resolver, await derivedHints(source), onUnreadable);
}

async function derivedOf(
  resolver: Resolver,
  hints: readonly DependentHint[],
  onUnreadable?: (table: string, error: unknown) => void,
): Promise<Derived[]> {
  const found = await inParallel(new Set(hints.map(({ table }) => table)), (name) =>
    findDerived(resolver, name).catch((error: unknown) => {
      if (!onUnreadable) throw error;
      onUnreadable(name, error);
      return undefined;
    }),
  );
  return found
    .filter((derived) => derived !== undefined)
    .toSorted((a, b) => compareText(a.table.name, b.table.name));
}

/** Undefined where its query cannot be followed just now, as when a source has been dropped. */
export function sourcesIfAny(
  resolver: Resolver,
  { derivation }: Pick<Derived, 'derivation'>,
): Promise<Sources | undefined> {
  return resolver.services.engine
    .withLockedSession(undefined, (session) => sourcesOf(session, resolver, derivation))
    .catch((error: unknown) => {
      if (error instanceof SiltError && error.kind !== 'transient') return undefined;
      throw error;
    });
}

/** Those that read it now. `follows` is false where it is only joined to a stream, or its deletes are kept. */
export async function readersOf(
  resolver: Resolver,
  source: Table,
): Promise<(Derived & { follows: boolean })[]> {
  const readers: (Derived & { follows: boolean })[] = [];
  for (const derived of await hintedBy(resolver, source)) {
    const sources = await sourcesIfAny(resolver, derived);
    if (sources && !allOf(sources).some(({ name }) => name === source.name)) continue;
    const isFollowed =
      !sources?.streams[0] || sources.streams.some(({ table }) => table.name === source.name);
    readers.push({ ...derived, follows: isFollowed && !keepsRows(derived.latest) });
  }
  return readers;
}

/** All that lie downstream of these tables by `next`, each after those that feed it. */
export async function downstreamOf(
  tables: readonly Table[],
  next: (table: Table) => Promise<Derived[]>,
): Promise<Derived[]> {
  const [seen, order] = [new Set<string>(), [] as Derived[]];
  const visit = async (table: Table): Promise<void> => {
    for (const derived of (await next(table)).toReversed()) {
      if (seen.has(derived.table.name)) continue;
      seen.add(derived.table.name);
      await visit(derived.table);
      order.unshift(derived);
    }
  };
  for (const table of tables) await visit(table);
  return order;
}

/** The derived tables whose rows change when rows of this one are removed. */
export function followersOf(resolver: Resolver, table: Table): Promise<Derived[]> {
  return downstreamOf([table], async (source) =>
    (await readersOf(resolver, source)).filter(({ follows }) => follows),
  );
}

export async function assertNoCycle(
  session: Session,
  resolver: Resolver,
  name: string,
  first: Sources,
): Promise<void> {
  const seen = new Set<string>();
  const visit = async (sources: Sources, chain: string[]): Promise<void> => {
    for (const { table, latest } of [...sources.streams, ...sources.tables]) {
      if (table.name === name)
        throw new SiltError(
          'invalid_sql',
          `A table cannot be derived from itself: ${[...chain, name].join(' reads ')}.`,
        );
      const derivation = seen.has(table.name) ? undefined : derivationOf(latest);
      seen.add(table.name);
      // A derived table whose source is missing reads nothing, so it closes no cycle.
      const next =
        derivation && (await sourcesOf(session, resolver, derivation).catch(ignoring('table_not_found')));
      if (next) await visit(next, [...chain, table.name]);
    }
  };
  await visit(first, [name]);
}
