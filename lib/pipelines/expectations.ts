// Counts, drops or refuses the rows of a derived table that break its expectations.
import { identifier, literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import type { Relation } from '../engine/types.ts';
import { checkExpression } from '../query/check.ts';
import { noRows } from '../table/scan/scan.ts';
import type { LiveTable } from '../table/table.ts';
import type { QueryRows } from '../table/write/insert.ts';
import { shownColumns } from '../table/write/origins.ts';
import { writeSide } from '../table/write/side-table.ts';
import { END, START } from './keyed/outcome.ts';
import { writeInStep } from './changes/side-writes.ts';
import type { Removal } from './changes/stream-rows.ts';
import { findByOrigin, findByValue, type Found, type TakeOutTarget } from './changes/take-out.ts';
import { DELETES, type Derivation } from './derivation.ts';
import { ExpectationFailed } from './failures.ts';
import type { Refreshing, StartOver } from './refreshing.ts';
import { sourceSteps } from './step.ts';

export const DROPPED = '_dropped';

const BROKEN = '"silt broken"';

export function breakingMetric(name: string): string {
  return `numRowsBreaking.${name}`;
}

export interface ExpectationResults {
  rows: QueryRows;
  /** For the history: how many rows broke each. */
  metrics: Record<string, number>;
}

/** The name of the first expectation that drops a row, or null. As with a constraint, a null condition is broken. */
function droppingRule({ expectations }: Derivation): string {
  const cases = expectations
    .filter(({ action }) => action === 'drop')
    .map(({ name, condition }) => `WHEN (${condition}) IS NOT TRUE THEN ${literal(name)}`);
  return cases.length > 0 ? `(CASE ${cases.join(' ')} END)` : 'NULL';
}

/** Those of a query's rows that no expectation drops. */
export function keptRows(derivation: Derivation, rows: string): string {
  return `FROM (${rows}) WHERE ${droppingRule(derivation)} IS NULL`;
}

function droppedColumns({ columns }: Relation): string {
  return columns
    .filter(({ name }) => name !== DELETES && !['_expectation', '_dropped_at'].includes(name))
    .map(({ name }) => identifier(name))
    .join(', ');
}

/** Makes the table of a derived table's dropped rows, unless it is there. */
export async function createDroppedTable(
  { table, latest }: LiveTable,
  { changes }: Derivation,
): Promise<void> {
  const side = await table.beside(DROPPED);
  await table.engine.withSession(undefined, async (session) => {
    const own = await session.relation(noRows(latest).sql);
    // Expectations judge a change before it has a period.
    const columns = own.columns.filter(({ name }) => !changes?.keepsHistory || ![START, END].includes(name));
    const rows = await session.relation(
      `SELECT '' AS _expectation, now() AS _dropped_at, ${droppedColumns({ ...own, columns })} FROM (${own.sql})`,
    );
    await writeSide(session, side, {
      ownerId: latest.metadata.id,
      rows,
      replaces: false,
      isAlwaysWritten: true,
      isDue: (held) => held === undefined,
    });
  });
}

/** Finds the dropped rows that came from source rows that went. `kept` are those that the table itself had. */
async function findDropped(
  { session, derivation }: Refreshing,
  target: TakeOutTarget,
  removal: Removal,
  kept: Found | undefined,
): Promise<Found> {
  if ('origins' in removal) return findByOrigin(target, removal.origins, kept);
  const rule = droppingRule(derivation);
  const rows = `SELECT ${rule} AS _expectation, ${droppedColumns(removal.rows)} FROM (${removal.rows.sql}) WHERE ${rule} IS NOT NULL`;
  return findByValue(target, await session.relation(rows));
}

interface Verdicts extends ExpectationResults {
  /** The rows for the table of dropped rows, if any expectation drops. */
  dropped?: Relation;
  hasDropped?: boolean;
}

/** Tries the rows of the table `tableName` by its expectations, and throws if one breaks a rule that fails. */
export async function verdictsOn(
  session: Session,
  tableName: string,
  { expectations, kind }: Derivation,
  query: QueryRows,
): Promise<Verdicts> {
  if (expectations.length === 0) return { rows: query, metrics: {} };
  for (const { name, condition } of expectations)
    await checkExpression(session, condition, `The expectation ${name}`);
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
  const metrics = Object.fromEntries(expectations.map(({ name }) => [breakingMetric(name), countOf(name)]));

  const isView = kind === 'materialized view';
  const failed = expectations.find(({ name, action }) => action === 'fail' && countOf(name) > 0);
  if (failed) {
    const [json] = await session.shownRows(
      `SELECT ${shownColumns(query)
        .map(({ name }) => identifier(name))
        .join(', ')} FROM ${held} WHERE list_contains(${BROKEN}, ${literal(failed.name)})`,
    );
    throw new ExpectationFailed(
      metrics,
      `${tableName} was not refreshed: the expectation ${failed.name} (${failed.condition}) does not hold for the row ${json}. Mend or delete ${isView ? 'what it came from' : 'that row in the source'}.`,
    );
  }
  const dropping = expectations.filter(({ action }) => action === 'drop').map(({ name }) => name);
  const rule = `list_filter(${BROKEN}, lambda name: list_contains(${literal(dropping)}::VARCHAR[], name))[1]`;
  const dropped = `SELECT ${rule} AS _expectation, now() AS _dropped_at, ${droppedColumns(query)} FROM ${held} WHERE ${rule} IS NOT NULL`;
  return {
    rows: { ...query, sql: `SELECT * EXCLUDE (${BROKEN}) FROM ${held} WHERE ${rule} IS NULL` },
    metrics,
    dropped: dropping.length > 0 ? await session.relation(dropped) : undefined,
    hasDropped: dropping.some((name) => countOf(name) > 0),
  };
}

/** Judges the rows that are new, or all the rows of a view. The dropped rows follow `removal` too. */
export async function judged(
  refreshing: Refreshing,
  query: QueryRows,
  removal?: Removal,
  kept?: Found,
): Promise<ExpectationResults | StartOver> {
  const { session, table, derivation, step } = refreshing;
  const { dropped, hasDropped, ...results } = await verdictsOn(session, table.name, derivation, query);
  const isView = derivation.kind === 'materialized view';
  if (!dropped || !(step.mode === 'full' || isView || removal !== undefined || hasDropped)) return results;
  const commits = sourceSteps(step).flatMap(({ newCommits }) => [
    ...newCommits.appends,
    ...newCommits.changes,
  ]);
  const restart = await writeInStep(refreshing, await table.beside(DROPPED), {
    rows: dropped,
    find: removal && ((target) => findDropped(refreshing, target, removal, kept)),
    // A row may have come and gone within this step. A slower refresh must find that it is too late to add it.
    isAlwaysWritten: isView || (removal !== undefined && commits.length > 1),
  });
  return restart ?? results;
}
