import type { ReactNode } from 'react';
import type { DerivedState } from '../../lib/pipelines/lineage.ts';
import { Badge, type Tone } from '../parts/basics.tsx';

const BADGES: Record<DerivedState['freshness'], [Tone, string]> = {
  current: ['good', 'Up to date'],
  behind: ['warn', 'Behind'],
  failed: ['bad', 'Refresh failed'],
  source_behind: ['warn', 'Source behind'],
  source_failed: ['bad', 'Source failed'],
};

/** A refresh that fails makes no commit, so only asking again shows it. */
export function freshnessPollMs(states: Partial<DerivedState>[]): number | false {
  if (states.some(({ freshness }) => freshness === 'behind' || freshness === 'source_behind')) return 2000;
  return states.some(({ freshness }) => freshness) && 10_000;
}

export function Freshness({ state }: { state: Partial<DerivedState> }): ReactNode {
  const { freshness, behind = [], heldUpBy = [] } = state;
  if (!freshness) return null;
  const [tone, words] = BADGES[freshness];
  const awaited = [...new Set([...heldUpBy, ...behind])];
  return (
    <span title={awaited.length > 0 ? `It waits for rows of ${awaited.join(', ')}` : undefined}>
      <Badge tone={tone}>{words}</Badge>
    </span>
  );
}
