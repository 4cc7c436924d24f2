// A view's partial aggregates are kept beside its table, under a name that says what they were worked out from.
// They are only a cache: without them, the view is computed whole.
import { toArray } from '../base/collections.ts';
import { ignoring } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import { plainName } from '../base/plain-name.ts';
import { identifier } from '../base/quote.ts';
import { DEFAULT_SCHEMA } from '../catalog/names.ts';
import { byPosition } from '../engine/types.ts';
import { textOf, tokenize } from '../query/tokens.ts';
import { namedAndTyped, savedRows, saveRows } from '../table/write/saved-rows.ts';
import { schemaFor } from '../table/write/side-table.ts';
import type { LiveTable, Table } from '../table/table.ts';
import { combined, PARTIALS, type Split, splitQuery } from './partials.ts';
import { type QueryNode, treeOf } from '../query/query-tree.ts';
import {
  bindSources,
  type RefreshChange,
  type Refreshing,
  rebuildFor,
  type StartOver,
  writtenRows,
} from './refreshing.ts';
import { obstacleIn } from './row-wise.ts';
import { refreshPositionIn, positionsAfter } from './step.ts';

const FOLDER = '_silt/partials/';

function partialsKey(
  { derivation, sources }: Refreshing,
  versionOf: (id: string) => number | undefined,
): string {
  return (
    FOLDER +
    sha256(
      JSON.stringify([
        derivation.builtAs ?? derivation.sql,
        ...sources.tables.map(({ latest: { metadata } }) => [metadata.id, versionOf(metadata.id)]),
      ]),
    )
  );
}

export async function forgetPartials({ log }: Table, but?: string): Promise<void> {
  const keys = (await toArray(log.store.list(FOLDER))).map(({ key }) => key);
  await log.store.delete(keys.filter((key) => key !== but));
}

/** Appends to a table add to the partials only if each of its rows counts by itself. */
async function isAdditive({ session }: Refreshing, query: QueryNode, { table }: LiveTable): Promise<boolean> {
  const rows = {
    ...query,
    select_list: [],
    group_expressions: [],
    group_sets: [],
    having: null,
    modifiers: [],
    aggregate_handling: 'STANDARD_HANDLING',
  };
  const isIt = (path: string[]): boolean =>
    path.length <= 2 && [DEFAULT_SCHEMA, ...path].slice(-2).map(plainName).join('.') === table.name;
  return !(await obstacleIn(session, rows, isIt));
}

async function fromPartials(
  refreshing: Refreshing,
  query: QueryNode,
  split: Split,
): Promise<RefreshChange | StartOver> {
  const { session, table, base, id, sources, step } = refreshing;
  const [earlier, path] = [session.newPath(), session.newPath()];
  if (step.mode === 'incremental') {
    if (!(await isAdditive(refreshing, query, step.source)))
      return rebuildFor(`its query does not take the rows of ${step.source.table.name} one by one`);
    if (step.newCommits.hasNewColumns) return rebuildFor(`${step.source.table.name} has new columns`);
    const earlierKey = partialsKey(refreshing, (source) => refreshPositionIn(base, id, source));
    if (!(await table.log.store.download(earlierKey, earlier)))
      return rebuildFor('its partial aggregates are not there');
  }
  const tokens = await tokenize(session, split.partials);
  const fresh = await bindSources(refreshing, tokens).catch(ignoring('query_failed'));
  // Some aggregates cannot be split after all: an average of times is not a sum divided by a count.
  if (!fresh) return { withdrawn: { isWhole: true } };
  const partials = combined(split, fresh.columns, [
    fresh.sql,
    ...(step.mode === 'incremental' ? [savedRows(fresh.columns, earlier)] : []),
  ]);
  await saveRows(session, partials, path);

  const { columns } = await session.relation(textOf(sources.tokens));
  const result = `WITH ${identifier(PARTIALS)} AS (${savedRows(partials.columns, path)}) ${split.result}`;
  const rows = {
    sql: `SELECT ${namedAndTyped(columns)} FROM ${byPosition({ sql: result, columns })}`,
    columns,
    inputBytes: 0,
  };
  const change = await writtenRows(refreshing, refreshing.define(schemaFor(rows)), rows, 'overwrite');
  const positions = positionsAfter(step, sources);
  const key = partialsKey(
    refreshing,
    (source) => positions.get(source) ?? refreshPositionIn(base, id, source),
  );
  await table.log.store.createFrom(key, path);
  return { ...change, after: () => forgetPartials(table, key) };
}

export async function viewChange(refreshing: Refreshing): Promise<RefreshChange | StartOver> {
  const { session, table, sources, step, isWhole } = refreshing;
  const query = sources.isPlain && !isWhole ? await treeOf(session, textOf(sources.tokens)) : undefined;
  const split = query && (await splitQuery(session, query));
  if (query && split) return fromPartials(refreshing, query, split);
  if (step.mode === 'incremental')
    return rebuildFor('its query is not just a grouped count, sum, avg, min or max');
  const rows = await bindSources(refreshing);
  return {
    ...(await writtenRows(refreshing, refreshing.define(schemaFor(rows)), rows, 'overwrite')),
    after: () => forgetPartials(table),
  };
}
