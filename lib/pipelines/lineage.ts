// What feeds a table and what it feeds, with how fresh each derived one is.
import { inParallel } from '../base/concurrency.ts';
import { hasCode } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Listing } from '../formats/output/result.ts';
import { history } from '../log/history.ts';
import { firstVersion } from '../protocol/properties/properties.ts';
import { arrayOf, mapOf } from '../protocol/schema/schema.ts';
import { dependentHints } from '../table/versions/dependents.ts';
import { describeDetail, describeView, type TableDetail } from '../table/describe.ts';
import { type Resolved, live, mustExist, type Table } from '../table/table.ts';
import { type Derivation, derivationOf, type Expectation } from './derivation.ts';
import { breakingMetric } from './expectations.ts';
import { type Freshness, standings } from './freshness.ts';
import { type Derived, findDerived, sourcesIfAny } from './graph.ts';
import { HIDDEN_FAILURE, mayKnowQuery, shownProperties } from './disclosure.ts';

export interface DerivedState {
  derivedAs: Derivation['kind'];
  /** This is null for a user who may not read all of its sources. */
  query: string | null;
  freshness: Freshness;
  /** The sources that have commits which it has not taken in. */
  behind: string[];
  /** The derived tables above it, near or far, that have failed or are behind. */
  heldUpBy: string[];
  lastRefreshAt: string | null;
  lastRefreshMode: string | null;
  /** How many rows broke each expectation in the last refresh, even one that an expectation failed. */
  expectations: Record<string, number>;
  /** The expectations themselves. A user who may not know the query gets no conditions. */
  rules: (Omit<Expectation, 'condition'> & { condition: string | null })[];
  refreshError: string | null;
}

export interface Edge {
  from: string;
  to: string;
  /** `stream`: read as it grows. `query`: read whole. */
  kind: 'stream' | 'query' | 'clone';
}

export interface LineageGraph {
  edges: Edge[];
  /** For each derived table among them. */
  states: Record<string, DerivedState>;
}

export interface Lineage extends LineageGraph {
  table: string;
  /** Every table, near or far, that it comes from, and that comes from it. */
  upstream: string[];
  downstream: string[];
}

const RECENT_COMMITS = 20;

async function stateOf(
  resolver: Resolver,
  derived: Derived,
  standingOf = standings(resolver),
): Promise<DerivedState> {
  const { table, latest, derivation } = derived;
  const { freshness, behind, heldUpBy, failure } = await standingOf(derived);
  const last = (await history(table.log, latest, RECENT_COMMITS)).find(({ commitInfo }) =>
    /^REFRESH|STREAMING|MATERIALIZED/.test(commitInfo?.operation ?? ''),
  );
  const { operationParameters, operationMetrics } = last?.commitInfo ?? {};
  const isOpen = await mayKnowQuery(resolver, derived);
  return {
    derivedAs: derivation.kind,
    query: isOpen ? derivation.sql : null,
    freshness,
    behind: await resolver.visible(behind),
    heldUpBy: await resolver.visible(heldUpBy),
    lastRefreshAt: last ? new Date(last.timestampMs).toISOString() : null,
    lastRefreshMode: (operationParameters?.mode as string | undefined) ?? null,
    expectations: Object.fromEntries(
      derivation.expectations.map(({ name }) => [
        name,
        Number((failure?.metrics ?? operationMetrics)?.[breakingMetric(name)] ?? 0),
      ]),
    ),
    rules: derivation.expectations.map((rule) => (isOpen ? rule : { ...rule, condition: null })),
    refreshError: failure ? (isOpen ? failure.message : HIDDEN_FAILURE) : null,
  };
}

/** Gives what DESCRIBE DETAIL shows of a view or a table, with the state of a derived table. */
export async function detailOf(
  resolver: Resolver,
  { table, latest }: Resolved,
): Promise<Listing<TableDetail & Partial<DerivedState>>> {
  if (table.view) {
    const { columns, rows } = describeView(table, table.view);
    const isOpen = await mayKnowQuery(resolver, { table, latest });
    return { columns, rows: isOpen ? rows : rows.map((row) => ({ ...row, viewText: undefined })) };
  }
  const source = { table, latest: mustExist(table, latest) };
  const detail = await describeDetail(table, source.latest);
  const derivation = derivationOf(source.latest);
  if (!derivation) return detail;
  const state = await stateOf(resolver, { ...source, derivation });
  const properties = await shownProperties(resolver, source);
  return {
    columns: {
      ...detail.columns,
      derivedAs: 'string',
      query: 'string',
      behind: arrayOf('string'),
      lastRefreshAt: 'timestamp',
      lastRefreshMode: 'string',
      expectations: mapOf('string', 'long'),
      refreshError: 'string',
      freshness: 'string',
      heldUpBy: arrayOf('string'),
    },
    rows: detail.rows.map((row) => ({ ...row, ...state, properties })),
  };
}

async function edgesInto(resolver: Resolver, to: string): Promise<Edge[]> {
  const edges = await storedEdgesInto(resolver, to);
  const visible = await resolver.visible(edges.map(({ from }) => from));
  return edges.filter(({ from }) => visible.includes(from));
}

async function storedEdgesInto(resolver: Resolver, to: string): Promise<Edge[]> {
  const derived = await findDerived(resolver, to);
  if (!derived) {
    const { log } = await resolver.resolve(to, 'read');
    const latest = live(await log.latest());
    const { operation, operationParameters } =
      (latest && (await log.readCommit(firstVersion(latest.metadata))))?.commitInfo ?? {};
    const from = operationParameters?.source;
    return operation === 'CLONE' && typeof from === 'string' && /^[^./]+\.[^./]+$/.test(from)
      ? [{ from, to, kind: 'clone' }]
      : [];
  }
  const { streams = [], tables = [] } = (await sourcesIfAny(resolver.asOwner(), derived)) ?? {};
  return [
    ...streams.map(({ table }): Edge => ({ from: table.name, to, kind: 'stream' })),
    ...tables.map(({ table }): Edge => ({ from: table.name, to, kind: 'query' })),
  ];
}

async function edgesOutOf(resolver: Resolver, from: string): Promise<Edge[]> {
  const hints = await dependentHints(await resolver.resolve(from, 'read'), [
    'derived',
    'clone',
    'deep clone',
  ]);
  const edges = await inParallel(
    new Set(hints.map(({ table }) => table)),
    (to) => edgesInto(resolver, to),
    1,
  );
  return edges.flat().filter((edge) => edge.from === from);
}

export async function lineageOf(resolver: Resolver, { name }: Table): Promise<Lineage> {
  const edges: Edge[] = [];
  const reach = async (next: typeof edgesInto, end: 'from' | 'to'): Promise<string[]> => {
    const names = new Set([name]);
    for (const current of names) {
      const found = await next(resolver, current);
      edges.push(...found);
      for (const edge of found) names.add(edge[end]);
    }
    return [...names].slice(1);
  };
  const [upstream, downstream] = [await reach(edgesInto, 'from'), await reach(edgesOutOf, 'to')];
  const states: Lineage['states'] = {};
  const standingOf = standings(resolver);
  for (const other of [...upstream, name, ...downstream]) {
    const derived = await findDerived(resolver, other);
    if (derived) states[other] = await stateOf(resolver, derived, standingOf);
  }
  return { table: name, upstream, downstream, edges, states };
}

/** A table that cannot be read is left out: `silt status` names it. */
export async function lakeLineage(resolver: Resolver): Promise<LineageGraph> {
  const graph: LineageGraph = { edges: [], states: {} };
  const standingOf = standings(resolver);
  for (const name of new Set((await resolver.all()).map((table) => table.name))) {
    try {
      graph.edges.push(...(await edgesInto(resolver, name)));
      const derived = await findDerived(resolver, name);
      if (derived) graph.states[name] = await stateOf(resolver, derived, standingOf);
    } catch (error) {
      if (!hasCode(error, 'damaged_table', 'location_unreachable', 'unsupported_feature', 'unsupported'))
        throw error;
    }
  }
  return graph;
}
