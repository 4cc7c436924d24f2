// Tells whether a derived table has kept up, with its own sources and with all that they come from.
import type { Resolver } from '../catalog/resolver.ts';
import { newCommitsOf } from '../table/feed/new-commits.ts';
import type { LiveTable } from '../table/table.ts';
import { derivationOf } from './derivation.ts';
import { failureOf, type RefreshFailure } from './failures.ts';
import { type Derived, sourcesIfAny } from './graph.ts';
import { refreshPositionIn } from './step.ts';

/** `source_failed` is also for a source that is gone. */
export type Freshness = 'current' | 'behind' | 'failed' | 'source_behind' | 'source_failed';

export interface Standing {
  freshness: Freshness;
  /** The sources that have commits which it has not taken in. */
  behind: string[];
  /** The derived tables above it, near or far, that have failed or are behind. */
  heldUpBy: string[];
  failure: RefreshFailure | undefined;
}

interface OwnStanding extends Pick<Standing, 'behind' | 'failure'> {
  /** The sources that it follows, unless they cannot be found. */
  followed: LiveTable[] | undefined;
}

async function ownStanding(resolver: Resolver, derived: Derived): Promise<OwnStanding> {
  const { latest } = derived;
  const sources = await sourcesIfAny(resolver, derived);
  const followed = sources?.streams[0] ? sources.streams : sources?.tables;
  const behind: string[] = [];
  for (const source of followed ?? []) {
    const position = refreshPositionIn(latest, latest.metadata.id, source.latest.metadata.id);
    const newCommits =
      position === undefined
        ? undefined
        : await newCommitsOf(source.table, source.latest, position, { maxBytes: 1 });
    if (!newCommits || 'cause' in newCommits || newCommits.appends.length > 0) behind.push(source.table.name);
  }
  return { followed, behind, failure: await failureOf(derived) };
}

/** Gives a function for one request, which looks at each table once. Its answers name tables that a user may not see. */
export function standings(resolver: Resolver): (derived: Derived) => Promise<Standing> {
  const known = new Map<string, OwnStanding>();
  const ownOf = async (derived: Derived): Promise<OwnStanding> => {
    const own = known.get(derived.table.name) ?? (await ownStanding(resolver.asOwner(), derived));
    known.set(derived.table.name, own);
    return own;
  };
  return async (derived) => {
    const lineage = new Map([[derived.table.name, derived]]);
    const above: (OwnStanding & { name: string })[] = [];
    for (const [name, one] of lineage) {
      const own = await ownOf(one);
      if (one !== derived) above.push({ ...own, name });
      for (const source of own.followed ?? []) {
        const derivation = derivationOf(source.latest);
        if (derivation && !lineage.has(source.table.name))
          lineage.set(source.table.name, { ...source, derivation });
      }
    }
    const { followed, behind, failure } = await ownOf(derived);
    const failed = above.filter((one) => one.failure ?? !one.followed);
    const late = above.filter((one) => one.behind.length > 0);
    const worstFirst: [Freshness, unknown][] = [
      ['failed', failure],
      ['source_failed', !followed || failed.length > 0],
      ['behind', behind.length > 0],
      ['source_behind', late.length > 0],
    ];
    const freshness = worstFirst.find(([, holds]) => holds)?.[0] ?? 'current';
    return {
      freshness,
      behind,
      failure,
      heldUpBy: [...new Set([...failed, ...late].map(({ name }) => name))],
    };
  };
}
