// Decides what one commit of a refresh is to do. A position is a `txn`, in the commit that holds the rows.
import { present } from '../base/collections.ts';
import { SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Action } from '../protocol/actions.ts';
import { deletedFileRetentionMs, isEnabled } from '../protocol/properties/properties.ts';
import { changedBy, mayHoldTrims, type NewCommits, newCommitsOf } from '../table/feed/new-commits.ts';
import { KEEPS_ROWS } from './derivation.ts';
import type { Sources } from './sources.ts';
import type { LiveTable } from '../table/table.ts';

const MAX_IDLE_MS = 86_400_000;

/** Each rebuild starts a generation, which a table and its side table both record. A side of another one is of no use. */
export const GENERATION_ID = 'generation';

/** The commits of one source after the version `from`. */
export interface SourceStep {
  source: LiveTable;
  from: number;
  newCommits: NewCommits;
}

export type RefreshStep =
  | { mode: 'none' }
  /** A streaming table takes one source at a time. A view takes its other changed tables along, in `also`. */
  | ({ mode: 'incremental'; also: SourceStep[]; hasMore: boolean } & SourceStep)
  | { mode: 'full'; reason: string };

export function sourceSteps(step: RefreshStep): SourceStep[] {
  return step.mode === 'incremental' ? [step, ...step.also] : [];
}

/** Says which commit changed or removed rows, for the reason of a rebuild. */
export function changeIn(step: RefreshStep): string {
  const { source, newCommits } = present(sourceSteps(step)[0]);
  return changedBy(source.table.name, present(newCommits.changes[0]));
}

export function newGeneration(runtime: Runtime): number {
  return Math.floor(runtime.random() * 2 ** 48);
}

function appId(targetId: string, sourceId: string): string {
  return `silt.refresh/${targetId}/${sourceId}`;
}

/** The version of a source that a table has taken in, if any. */
export function refreshPositionIn(
  holder: Snapshot | undefined,
  targetId: string,
  sourceId: string,
): number | undefined {
  const version = holder?.txns.get(appId(targetId, sourceId))?.version ?? -1;
  return version < 0 ? undefined : version;
}

export function positionAction(targetId: string, sourceId: string, version: number, nowMs: number): Action {
  return { txn: { appId: appId(targetId, sourceId), version, lastUpdated: nowMs } };
}

/** The versions that a table holds after a step, by the ids of its sources. A materialized view follows all that it reads. */
export function positionsAfter(
  step: RefreshStep,
  { streams, tables, views, macros }: Sources,
): Map<string, number> {
  if (step.mode === 'incremental')
    return new Map(
      sourceSteps(step).map(({ source, newCommits }) => [source.latest.metadata.id, newCommits.to]),
    );
  const followed = (streams.length > 0 ? streams : tables).map(({ latest }): [string, number] => [
    latest.metadata.id,
    latest.version,
  ]);
  return new Map([
    ...followed,
    ...views.map(({ view }): [string, number] => [present(view).id, present(view).version]),
    ...macros.flatMap(({ stored }): [string, number][] => (stored ? [[stored.id, stored.version]] : [])),
  ]);
}

/** `holder` is the table that they are for. `own` are further actions, which win over these. */
export function positionActions(
  holder: Snapshot | undefined,
  targetId: string,
  step: RefreshStep,
  sources: Sources,
  nowMs: number,
  own: Action[],
): Action[] {
  const positions = positionsAfter(step, sources);
  if (step.mode === 'incremental' && step.newCommits.hasTrim) positions.set('trimmed', step.newCommits.to);
  // What an earlier definition read must not pass for a position of this one.
  const prefix = appId(targetId, '');
  for (const id of step.mode === 'full' ? (holder?.txns.keys() ?? []) : [])
    if (id.startsWith(prefix) && !positions.has(id.slice(prefix.length)))
      positions.set(id.slice(prefix.length), -1);
  const actions = [...positions].map(([id, version]) => positionAction(targetId, id, version, nowMs));
  return [...own, ...actions.filter(({ txn }) => !own.some((action) => action.txn?.appId === txn?.appId))];
}

export function keepsRows({ metadata }: Snapshot): boolean {
  return isEnabled(metadata.configuration, KEEPS_ROWS);
}

/** Whether it may have rows that a stream has let go, before its position or since, so that a rebuild would lose them. */
export async function outlivesSource(base: Snapshot, streams: readonly LiveTable[] = []): Promise<boolean> {
  if (!keepsRows(base)) return false;
  if (refreshPositionIn(base, base.metadata.id, 'trimmed') !== undefined) return true;
  for (const { table, latest } of streams) {
    const from = refreshPositionIn(base, base.metadata.id, latest.metadata.id);
    if (from === undefined || (await mayHoldTrims(table, latest, from))) return true;
  }
  return false;
}

/** A rebuild, unless that could lose rows that the table is meant to keep. */
export async function rebuilding(
  base: Snapshot,
  { streams }: Sources,
  cause: string,
): Promise<Extract<RefreshStep, { mode: 'full' }>> {
  if (!(await outlivesSource(base, streams))) return { mode: 'full', reason: cause };
  throw new SiltError(
    'refresh_stopped',
    `${base.name} has stopped: ${cause}. It keeps rows that its source lets go, and a rebuild could lose those. To keep them, first copy it with CREATE TABLE … DEEP CLONE; then REFRESH ${base.name} FULL rebuilds it from what the source has now.`,
  );
}

/** If the new commits hold no rows, the position is advanced only before maintenance could clean them away. */
function isStale({ table, latest }: LiveTable, { sinceMs }: NewCommits): boolean {
  const idleMs = Math.min(MAX_IDLE_MS, deletedFileRetentionMs(latest.metadata.configuration) / 2);
  return sinceMs !== undefined && table.runtime.now() - sinceMs > idleMs;
}

/** Whether a view was filled from something that its query does not reach any more. */
function hasLostSource({ txns, metadata }: Snapshot, sources: Sources): boolean {
  const prefix = appId(metadata.id, '');
  const reached = positionsAfter({ mode: 'none' }, sources);
  return [...txns.values()].some(
    ({ appId: id, version }) =>
      version >= 0 && id.startsWith(prefix) && !reached.has(id.slice(prefix.length)),
  );
}

export interface Occasion {
  /** The schedule started this refresh, not a commit, so the time may be all that has changed. */
  isTimed?: boolean;
  /** The step must end at this version of this source. */
  until?: { sourceId: string; version: number };
}

export async function nextStep(
  base: Snapshot,
  sources: Sources,
  { isTimed, until }: Occasion,
): Promise<RefreshStep> {
  const isView = sources.streams.length === 0;
  const positionOf = (id: string): number | undefined => refreshPositionIn(base, base.metadata.id, id);
  const replaced = sources.views.find(({ view }) => isView && positionOf(present(view).id) !== view?.version);
  if (replaced) return { mode: 'full', reason: `the view ${replaced.name} was replaced` };
  const macro = sources.macros.find(
    ({ stored }) => isView && stored && positionOf(stored.id) !== stored.version,
  );
  if (macro) return { mode: 'full', reason: `the macro ${macro.name} was replaced` };
  const readsClock = isView && sources.readsClock;
  const steps: (SourceStep & { hasMore: boolean })[] = [];
  for (const source of isView ? sources.tables : sources.streams) {
    const { table, latest } = source;
    const from = positionOf(latest.metadata.id);
    if (from === undefined) return rebuilding(base, sources, `${table.name} was dropped and made again`);
    if (from === latest.version) continue;
    const end =
      until?.sourceId === latest.metadata.id && until.version > from
        ? await table.log.at(until.version, latest)
        : latest;
    const newCommits = await newCommitsOf(table, end, from, {
      maxBytes: table.limits.taskBytes,
      skipsTrims: !isView && keepsRows(base),
      followsChanges: true,
    });
    if ('cause' in newCommits) return rebuilding(base, sources, newCommits.cause);
    const hasMore = newCommits.to < latest.version;
    if (
      newCommits.appends.length + newCommits.changes.length > 0 ||
      newCommits.hasNewColumns ||
      newCommits.hasTrim ||
      hasMore ||
      isStale(source, newCommits)
    )
      steps.push({ source, from, newCommits, hasMore });
  }
  // Its query then calls another function of that name, such as Spark's.
  if (isView && hasLostSource(base, sources))
    return { mode: 'full', reason: 'a macro that it called was dropped' };
  const [step, ...others] = steps;
  if (readsClock && (step ?? isTimed)) return { mode: 'full', reason: 'its query reads the clock' };
  if (!step) return { mode: 'none' };
  const hasMore = isView ? steps.some((one) => one.hasMore) : step.hasMore || others.length > 0;
  return { ...step, mode: 'incremental', also: isView ? others : [], hasMore };
}
