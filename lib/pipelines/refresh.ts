// Makes and refreshes derived tables. Each commit holds rows together with the positions that they came from.
import { hasCode, messageOf, SiltError } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver, type Planning, ranHere } from '../jobs/job.ts';
import { runJob } from '../jobs/run.ts';
import { splitsUnder } from '../query/split/large-table.ts';
import { FILL, type PlannedFill, planFill } from './fill-job.ts';
import { type Snapshot, versionName } from '../log/snapshot.ts';
import type { Definition } from '../protocol/features.ts';
import type { StructType } from '../protocol/schema/schema.ts';
import { textOf } from '../query/parse/tokens.ts';
import { explained } from '../table/write/insert.ts';
import { rowCountsOf } from '../table/rows/metrics.ts';
import { reshaped } from '../table/write/side-table.ts';
import { mustExist, type Table } from '../table/table.ts';
import {
  type WriteOptions,
  transactOrWithdraw,
  type Withdrawn,
  type Written,
} from '../table/commit/transact.ts';
import { appliedChanges } from './keyed/apply-changes.ts';
import { HistoryGone } from './changes/source-changes.ts';
import { streamChange } from './changes/stream-change.ts';
import { notStreamable } from './changes/stream-rows.ts';
import { derivationOf } from './derivation.ts';
import { clearFailure, noteFailure } from './failures.ts';
import { assertNoCycle, type Derived, leaveHints } from './graph.ts';
import { viewChange } from './views/materialized-view.ts';
import { treeOf } from '../query/parse/query-tree.ts';
import { type RefreshChange, type Refreshing, rebuildFor, type StartOver } from './refreshing.ts';
import { obstacleIn } from '../query/split/row-wise.ts';
import { sourcesOf, STREAM_SCHEMA } from './sources.ts';
import {
  nextStep,
  type Occasion,
  positionActions,
  rebuilding,
  type RefreshStep,
  sourceSteps,
} from './step.ts';
import { asCreator } from '../catalog/rights/creator.ts';
import { HIDDEN_FAILURE, hiddenFailure, mayKnowQuery, mayReadSources } from './disclosure.ts';
import { maskedError } from '../query/rights/view-rights.ts';

export interface RefreshOptions extends WriteOptions, JobOptions, Pick<Occasion, 'isTimed'> {
  /** Rebuilds it, for this reason. */
  fullFor?: string;
  /** No further commit is begun after this time. */
  untilMs?: number;
}

export interface Refreshed {
  version: number;
  mode: RefreshStep['mode'];
  reason?: string;
  rows: number;
  /** The time ran out before it had caught up. */
  hasMore: boolean;
}

async function assertStreamable({ session, sources }: Refreshing): Promise<void> {
  if (sources.streams.length === 0)
    throw new SiltError(
      'invalid_sql',
      'A streaming table reads FROM STREAM(table). For a query over whole tables, CREATE a MATERIALIZED VIEW.',
    );
  const obstacle = await obstacleIn(
    session,
    await treeOf(session, textOf(sources.tokens)),
    ([first = '']) => first.startsWith(STREAM_SCHEMA),
    { aggregatingMacros: sources.aggregates },
  );
  if (obstacle) throw notStreamable(obstacle);
}

async function changeOf(given: Refreshing): Promise<RefreshChange | StartOver> {
  const { derivation, step } = given;
  // Changes to one key may lie in any of the source's files, so those cannot be taken in pieces.
  const refreshing = step.mode === 'full' && !derivation.changes ? given : { ...given, splits: undefined };
  if (derivation.kind === 'materialized view') return viewChange(refreshing);
  if (step.mode === 'full') await assertStreamable(refreshing);
  return derivation.changes ? appliedChanges(refreshing) : streamChange(refreshing);
}

function sourceVersions({ sources: { streams, tables }, step }: Refreshing): string[] {
  if (step.mode === 'full')
    return [...new Set([...streams, ...tables].map(({ latest }) => versionName(latest)))];
  const steps = sourceSteps(step);
  const others = tables.filter((one) => !steps.some(({ source }) => source === one));
  return [
    ...steps.map(({ source, from, newCommits }) => `${source.table.name}@${from + 1}..${newCommits.to}`),
    ...others.map(({ latest }) => versionName(latest)),
  ];
}

/** The commit of one step. */
export async function stepChange(
  refreshing: Refreshing,
  holder: Snapshot | undefined,
): Promise<RefreshChange | StartOver> {
  const { session, resolver, table, base, id, derivation, sources, step } = refreshing;
  if (step.mode === 'full') {
    await assertNoCycle(session, resolver.asOwner(), table.name, sources).catch((error: unknown) => {
      if (!resolver.user || !(error instanceof SiltError) || error.kind === 'transient') throw error;
      // The circle may lead through tables that the user may not see.
      throw new SiltError(
        error.code,
        `${table.name} would be derived from itself, or from a table that is broken.`,
      );
    });
    await leaveHints(sources, table, id);
  }
  if (derivation.kind === 'materialized view' && sources.streams.length > 0)
    throw new SiltError(
      'invalid_sql',
      'A materialized view reads whole tables. Leave STREAM out, or CREATE a STREAMING TABLE.',
    );
  const isIdle =
    step.mode === 'incremental' &&
    derivation.kind === 'streaming table' &&
    step.newCommits.appends.length + step.newCommits.changes.length === 0 &&
    !step.newCommits.hasNewColumns;
  const made: RefreshChange | StartOver =
    base && isIdle
      ? { operation: '', definition: base }
      : await changeOf(refreshing).catch((error: unknown) => {
          if (error instanceof HistoryGone) return rebuildFor(error.message);
          const isViewStep = step.mode === 'incremental' && derivation.kind === 'materialized view';
          if (isViewStep && hasCode(error, 'query_too_large'))
            return rebuildFor('following its sources was too much for one process');
          throw error;
        });
  if ('withdrawn' in made) return made;
  const reason = step.mode === 'full' ? step.reason : made.recomputedFor;
  return {
    ...made,
    operation: 'REFRESH',
    parameters: reason === undefined ? { mode: 'incremental' } : { mode: 'full', reason },
    sources: sourceVersions(refreshing),
    actions: positionActions(holder, id, step, sources, table.runtime.now(), made.actions ?? []),
    isRefresh: true,
    isEmpty: false,
  };
}

/** What a step came to. A job's outcome has only the commit. */
export interface Stepped extends Written {
  step?: Pick<Refreshed, 'mode' | 'reason' | 'hasMore'>;
}

/** Runs `attempt` again for as long as it asks to start over, telling it how. If it answers with a plan, a job runs that. */
export function persevering(
  table: Table,
  options: JobOptions,
  attempt: (
    how: StartOver['withdrawn'],
    planning: Planning,
  ) => Promise<Stepped | Withdrawn<StartOver['withdrawn'] | PlannedFill>>,
): Promise<OrHandedOver<Stepped>> {
  return runJob(FILL, { table }, options, async (planning) => {
    for (let how: StartOver['withdrawn'] = {}; ;) {
      const result = await attempt(how, planning);
      if (!('withdrawn' in result)) return { outcome: result };
      if ('tasks' in result.withdrawn) return result.withdrawn;
      how = { ...how, ...result.withdrawn };
    }
  });
}

export function mustBeDerived(table: Table, latest: Snapshot | undefined): Derived {
  const snapshot = mustExist(table, latest);
  const derivation = derivationOf(snapshot);
  if (derivation) return { table, latest: snapshot, derivation };
  throw new SiltError(
    'invalid_argument',
    `${table.name} is neither a streaming table nor a materialized view, so there is nothing to refresh.`,
  );
}

async function refreshOnce(
  asker: Resolver,
  table: Table,
  options: RefreshOptions,
): Promise<OrHandedOver<Refreshed>> {
  let step: RefreshStep = { mode: 'none' };
  let recomputedFor: string | undefined;
  const attempt = (
    { rebuildFor: cause, until, isWhole }: StartOver['withdrawn'],
    planning: Planning,
  ): Promise<Written | Withdrawn<StartOver['withdrawn'] | PlannedFill>> =>
    transactOrWithdraw<StartOver['withdrawn'] | PlannedFill>(table, options, (latest, commit) =>
      table.engine.withLockedSession(options.signal, async (session) => {
        const { latest: base, derivation } = mustBeDerived(table, latest);
        return asCreator(
          derivation.creator ? asker.forRequest({}) : asker,
          derivation.creator,
          table.name,
          async (resolver) => {
            const target = resolver.user && (await resolver.resolve(table.name, 'write'));
            if (target?.isHidden) mustExist(target, undefined);
            const sources = await sourcesOf(session, resolver, derivation);
            step = options.fullFor
              ? { mode: 'full', reason: options.fullFor }
              : await nextStep(base, sources, { ...options, until }).catch((error: unknown) => {
                  throw sources.barrier !== undefined && sources.streams.length === 0
                    ? maskedError(error, sources.barrier)
                    : error;
                });
            if (step.mode === 'none') return { version: base.version, rows: 0 };
            if (cause && step.mode === 'incremental') step = await rebuilding(base, sources, cause);
            const define = (schema: StructType): Definition => reshaped(table, base, schema);
            const { id } = base.metadata;
            const splits = splitsUnder(options);
            const refreshing = {
              session,
              resolver,
              table,
              base,
              id,
              derivation,
              sources,
              step,
              isWhole,
              splits,
              define,
            };
            const change = await stepChange(refreshing, base);
            if ('withdrawn' in change) return change;
            if (change.fill)
              return planFill(
                refreshing,
                base,
                change,
                planning,
                !(await mayKnowQuery(asker, { table, latest: base })),
              );
            const written = await commit(session, change);
            if (!written) return undefined;
            ({ recomputedFor } = change);
            await change.after?.().catch(() => undefined);
            return written;
          },
        );
      }),
    );
  const stepped = await persevering(table, options, async (how, planning) => {
    const result = await attempt(how, planning);
    if ('withdrawn' in result) return result;
    const mode = recomputedFor === undefined ? step.mode : 'full';
    const reason = 'reason' in step ? step.reason : recomputedFor;
    return { ...result, step: { mode, reason, hasMore: 'hasMore' in step && step.hasMore } };
  });
  if (stepped === HANDED_OVER) return stepped;
  const { version, counts } = stepped;
  const { inserted, updated, deleted } = rowCountsOf({ version, rows: 0, counts });
  const reason = async (): Promise<string | undefined> =>
    (await table.log.readCommit(version))?.commitInfo?.operationParameters?.reason as string | undefined;
  // Its sources may have moved on while a job ran.
  const taken = stepped.step ?? { mode: 'full', reason: await reason(), hasMore: true };
  return { version, ...taken, rows: inserted + updated + deleted };
}

/** Brings a table up to its sources, in as many commits as that takes. */
export async function refresh(
  resolver: Resolver,
  derived: Derived,
  options: Omit<RefreshOptions, 'driver'> = {},
): Promise<Refreshed> {
  return ranHere(await refreshOrHandOver(resolver, derived, { ...options, driver: undefined }));
}

/** The same for a caller whose driver may take over a large rebuild. */
export async function refreshOrHandOver(
  resolver: Resolver,
  derived: Derived,
  options: RefreshOptions,
): Promise<OrHandedOver<Refreshed>> {
  const { table } = derived;
  const { signal, userName, driver } = options;
  try {
    const first = await refreshOnce(resolver, table, options);
    if (first === HANDED_OVER) return first;
    let all = first;
    while (all.hasMore && table.runtime.now() < (options.untilMs ?? Number.POSITIVE_INFINITY)) {
      const next = await refreshOnce(resolver, table, { signal, userName, driver });
      if (next === HANDED_OVER) return next;
      all =
        next.mode === 'full'
          ? next
          : { ...next, mode: all.mode, reason: all.reason, rows: all.rows + next.rows };
    }
    await clearFailure(table);
    return (await mayReadSources(resolver, derived)) ? all : { ...all, reason: undefined };
  } catch (cause) {
    const error = explained(cause, table.name);
    // A hidden failure comes from a task, which has noted the real one.
    if (!hasCode(error, 'cancelled') && messageOf(error) !== HIDDEN_FAILURE)
      await noteFailure(table, derived.latest.metadata.id, error).catch(() => undefined);
    if (!(error instanceof SiltError) || (await mayKnowQuery(resolver, derived))) throw error;
    throw hiddenFailure(error);
  }
}
