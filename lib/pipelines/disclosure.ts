// What describes one table can tell of others: a query names them, an error quotes their rows, and a commit records
// what it read. These take such things out for a user who may not read those tables.
import { SiltError } from '../base/errors.ts';
import { inParallel } from '../base/concurrency.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Listing } from '../formats/output/result.ts';
import type { Configuration } from '../protocol/actions.ts';
import { DERIVATION } from '../protocol/properties/properties.ts';
import { describeHistory, type HistoryEntry } from '../table/describe.ts';
import type { LiveTable, Resolved } from '../table/table.ts';
import { type Derivation, derivationOf } from './derivation.ts';
import { sourcesIfAny } from './graph.ts';
import { mayCallAll } from '../catalog/macros.ts';

export const HIDDEN_FAILURE = "The refresh failed. The lake's owner can see why.";

/** Any other parameter of a commit may hold its writer's SQL, or the name of another table. */
const PLAIN_PARAMETERS = new Set(['mode', 'partitionBy', 'zOrderBy', 'clusterBy', 'outputMode', 'version']);

/** Tells whether the user may see the query of this view or derived table, and why it failed. */
export async function mayKnowQuery(resolver: Resolver, found: Resolved): Promise<boolean> {
  if (!resolver.user) return true;
  const creator = (found.table.view ?? derivationOf(found.latest))?.creator;
  return resolver.owns(creator) || mayReadSources(resolver, found);
}

/** Tells whether the user has SELECT on all that this view or derived table reads, also through views. */
export async function mayReadSources(resolver: Resolver, { table, latest }: Resolved): Promise<boolean> {
  if (!resolver.user) return true;
  const derivation: Derivation | undefined = table.view
    ? { kind: 'materialized view', sql: table.view.sql, expectations: [] }
    : derivationOf(latest);
  if (!derivation) return true;
  const sources = await sourcesIfAny(resolver.asOwner(), { derivation });
  if (
    !sources ||
    !(await mayCallAll(
      resolver,
      sources.macros.flatMap(({ stored }) => stored ?? []),
    ))
  )
    return false;
  const read = [...[...sources.streams, ...sources.tables].map((source) => source.table), ...sources.views];
  return (await resolver.visible(read.map(({ name }) => name))).length === read.length;
}

export async function shownProperties(resolver: Resolver, found: LiveTable): Promise<Configuration> {
  const { [DERIVATION]: _, ...others } = found.latest.metadata.configuration;
  return (await mayKnowQuery(resolver, found)) ? found.latest.metadata.configuration : others;
}

export async function shownHistory(
  resolver: Resolver,
  { table, latest }: LiveTable,
  limit: number | undefined,
): Promise<Listing<HistoryEntry>> {
  const history = await describeHistory(table, latest, limit);
  if (!resolver.user) return history;
  // A file is named by its path, and a table as `schema.table@version`.
  const tableOf = (source: string): string | undefined => /^([^./]+\.[^./]+)@[\d.]+$/.exec(source)?.[1];
  const named = [
    ...new Set(history.rows.flatMap(({ sources }) => sources.flatMap((one) => tableOf(one) ?? []))),
  ];
  const verdicts = await inParallel(named, async (name) => !(await resolver.may(name, 'read')));
  const hidden = new Set<string | undefined>(named.filter((_, index) => verdicts[index]));
  // A refresh's reason names its sources, whoever asked for it.
  const rows = history.rows.map((row) => ({
    ...row,
    operationParameters: Object.fromEntries(
      Object.entries(row.operationParameters).filter(
        ([key]) => PLAIN_PARAMETERS.has(key) || (row.userName === resolver.userName && key !== 'reason'),
      ),
    ),
    sources: row.sources.filter((source) => !hidden.has(tableOf(source))),
  }));
  return { ...history, rows };
}

/** Stands in for a refresh's error, for someone who may not know its query. */
export function hiddenFailure({ kind, code }: SiltError): SiltError {
  return new SiltError(kind === 'transient' ? code : 'query_failed', HIDDEN_FAILURE);
}
