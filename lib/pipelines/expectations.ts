// Counts, drops or refuses the rows of a streaming table that break its expectations.
import { SiltError } from '../base/errors.ts';
import { identifier, literal } from '../base/quote.ts';
import type { Relation } from '../engine/types.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { checkExpression } from '../query/check.ts';
import type { QueryRows } from '../table/write/insert.ts';
import { writeSide } from '../table/write/side-table.ts';
import { DELETES } from './derivation.ts';
import type { Refreshing, StartOver } from './refreshing.ts';
import { positionActions, refreshPositionIn, positionsAfter } from './step.ts';

const BROKEN = '"silt broken"';

export function breakingMetric(name: string): string {
  return `numRowsBreaking.${name}`;
}

export interface ExpectationResults {
  rows: QueryRows;
  /** For the history: how many rows broke each. */
  metrics: Record<string, number>;
}

/** The rows of one range of the source go there once, whichever refreshes race or die. */
async function setAside(
  { session, table, id, sources, step }: Refreshing,
  rows: Relation,
): Promise<StartOver | undefined> {
  const side = await table.beside('_dropped');
  // If the source has lost that version, starting over would never end.
  const isGone = async (sourceId: string, version: number): Promise<boolean> => {
    const source = sources.streams.find(({ latest }) => latest.metadata.id === sourceId);
    return source !== undefined && ((await source.table.log.latest())?.version ?? -1) < version;
  };
  let restart: StartOver | undefined;
  const isDue = async (held: Snapshot | undefined): Promise<boolean> => {
    for (const [sourceId, to] of positionsAfter(step, sources)) {
      const version = refreshPositionIn(held, id, sourceId) ?? -1;
      if (step.mode === 'full') {
        if (version > to && !(await isGone(sourceId, version))) restart = { withdrawn: {} };
      } else if (version >= to) return false;
      else if (version > step.from) restart = { withdrawn: { until: { sourceId, version } } };
      if (restart) return false;
    }
    return true;
  };
  const actions = positionActions(await side.log.latest(), id, step, sources, table.runtime.now());
  await writeSide(session, side, { ownerId: id, rows, replaces: step.mode === 'full', actions, isDue });
  return restart;
}

export async function judged(
  refreshing: Refreshing,
  query: QueryRows,
): Promise<ExpectationResults | StartOver> {
  const {
    session,
    table,
    derivation: { expectations },
    step,
  } = refreshing;
  if (expectations.length === 0) return { rows: query, metrics: {} };
  for (const { name, condition } of expectations)
    await checkExpression(session, condition, `The expectation ${name}`);
  // As with a constraint, a condition that is null counts as broken.
  const verdicts = expectations.map(
    ({ name, condition }) => `CASE WHEN (${condition}) IS NOT TRUE THEN ${literal(name)} END`,
  );
  // Binding the conditions in a WHERE clause makes DuckDB refuse aggregates and windows.
  await session.relation(`SELECT 1 FROM (${query.sql}) WHERE concat(${verdicts.join(', ')}) = ''`);
  const held = await session.temporary(
    `SELECT *, list_filter([${verdicts.join(', ')}], lambda name: name IS NOT NULL) AS ${BROKEN} FROM (${query.sql})`,
  );
  const found = await session.rows<{ name: string; count: number }>(
    `SELECT name, count(*)::DOUBLE AS count FROM (SELECT unnest(${BROKEN}) AS name FROM ${held}) GROUP BY name`,
  );
  const countOf = (name: string): number => found.find((broken) => broken.name === name)?.count ?? 0;

  const failed = expectations.find(({ name, action }) => action === 'fail' && countOf(name) > 0);
  if (failed) {
    const [json] = await session.shownRows(
      `SELECT * EXCLUDE (${BROKEN}) FROM ${held} WHERE list_contains(${BROKEN}, ${literal(failed.name)})`,
    );
    throw new SiltError(
      'constraint_violated',
      `${table.name} was not refreshed: the expectation ${failed.name} (${failed.condition}) does not hold for the row ${json}. Mend or delete that row in the source.`,
    );
  }
  const dropping = expectations.filter(({ action }) => action === 'drop').map(({ name }) => name);
  const rule = `list_filter(${BROKEN}, lambda name: list_contains(${literal(dropping)}::VARCHAR[], name))[1]`;
  if (dropping.some((name) => step.mode === 'full' || countOf(name) > 0)) {
    const own = query.columns
      .filter(({ name }) => name !== DELETES && !['_expectation', '_dropped_at'].includes(name))
      .map(({ name }) => identifier(name));
    const dropped = await session.relation(
      `SELECT ${rule} AS _expectation, now() AS _dropped_at, ${own.join(', ')} FROM ${held} WHERE ${rule} IS NOT NULL`,
    );
    const restart = await setAside(refreshing, dropped);
    if (restart) return restart;
  }
  return {
    rows: { ...query, sql: `SELECT * EXCLUDE (${BROKEN}) FROM ${held} WHERE ${rule} IS NULL` },
    metrics: Object.fromEntries(expectations.map(({ name }) => [breakingMetric(name), countOf(name)])),
  };
}
