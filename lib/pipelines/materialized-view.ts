// A view's partial aggregates are kept beside its table, under a name that says what they were worked out from.
// They are only a cache: without them, the view is computed whole.
import { toArray } from '../base/collections.ts';
import { hasCode } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import { plainName } from '../base/plain-name.ts';
import { identifier } from '../base/quote.ts';
import { DEFAULT_SCHEMA } from '../catalog/names.ts';
import { byPosition, typeSql } from '../engine/types.ts';
import { textOf, tokenize } from '../query/tokens.ts';
import { savedRows, saveRows } from '../table/write/saved-rows.ts';
import { schemaFor } from '../table/write/side-table.ts';
import type { Table } from '../table/table.ts';
import { combined, PARTIALS, type Split, splitQuery } from './partials.ts';
import { type QueryNode, treeOf } from '../query/query-tree.ts';
import { bindSources, type RefreshChange, type Refreshing, StartOver, writtenRows } from './refreshing.ts';
import { obstacleIn } from './row-wise.ts';
import type { SourceTable } from './sources.ts';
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
        derivation.sql,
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
async function assertAdditive(
  { session }: Refreshing,
  query: QueryNode,
  { table }: SourceTable,
): Promise<void> {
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
  if (await obstacleIn(session, rows, isIt))
    throw new StartOver({ rebuildFor: `its query does not take the rows of ${table.name} one by one` });
}

async function fromPartials(refreshing: Refreshing, query: QueryNode, split: Split): Promise<RefreshChange> {
  const { session, table, base, id, sources, step } = refreshing;
  const [earlier, path] = [session.newPath(), session.newPath()];
  if (step.mode === 'incremental') {
    await assertAdditive(refreshing, query, step.source);
    if (step.newCommits.hasNewColumns)
      throw new StartOver({ rebuildFor: `${step.source.table.name} has new columns` });
    if (
      !(await table.log.store.download(
        partialsKey(refreshing, (source) => refreshPositionIn(base, id, source)),
        earlier,
      ))
    )
      throw new StartOver({ rebuildFor: 'its partial aggregates are not there' });
  }
  const fresh = await bindSources(refreshing, await tokenize(session, split.partials)).catch(
    (error: unknown) => {
      // An average of times, for one, is no sum by a count.
      throw hasCode(error, 'query_failed') ? new StartOver({ isWhole: true }) : error;
    },
  );
  const partials = combined(split, fresh.columns, [
    fresh.sql,
    ...(step.mode === 'incremental' ? [savedRows(fresh.columns, earlier)] : []),
  ]);
  await saveRows(session, partials, path);

  const { columns } = await session.relation(textOf(sources.tokens));
  const values = columns.map(
    ({ name, type }, index) =>
      `c${index}${typeSql(type) === 'NULL' ? '' : `::${typeSql(type)}`} AS ${identifier(name)}`,
  );
  const result = `WITH ${identifier(PARTIALS)} AS (${savedRows(partials.columns, path)}) ${split.result}`;
  const rows = {
    sql: `SELECT ${values.join(', ')} FROM ${byPosition({ sql: result, columns })}`,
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

export async function viewChange(refreshing: Refreshing): Promise<RefreshChange> {
  const { session, table, sources, step, isWhole } = refreshing;
  const query = sources.isPlain && !isWhole ? await treeOf(session, textOf(sources.tokens)) : undefined;
  const split = query && (await splitQuery(session, query));
  if (query && split) return fromPartials(refreshing, query, split);
  if (step.mode === 'incremental')
    throw new StartOver({ rebuildFor: 'its query is not just a grouped count, sum, avg, min or max' });
  const rows = await bindSources(refreshing);
  return {
    ...(await writtenRows(refreshing, refreshing.define(schemaFor(rows)), rows, 'overwrite')),
    after: () => forgetPartials(table),
  };
}
