// A view's partial aggregates are kept beside its table, under a name that says what they were worked out from.
// They are only a cache: without them, the view is computed whole.
import { stat } from 'node:fs/promises';
import { present, toArray } from '../../base/collections.ts';
import { ignoring } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import { MIB } from '../../base/limits.ts';
import { identifier } from '../../base/quote.ts';
import { byPosition, type Column, type Relation } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import type { Query } from '../../query/query.ts';
import { treeOf } from '../../query/parse/query-tree.ts';
import { textOf } from '../../query/parse/tokens.ts';
import type { Change } from '../../table/commit/change.ts';
import type { Table } from '../../table/table.ts';
import type { QueryRows } from '../../table/write/insert.ts';
import { namedAndTyped, savedRows, saveRows } from '../../table/write/saved-rows.ts';
import { schemaFor } from '../../table/write/side-table.ts';
import { isRepeatable } from '../changes/repeatable.ts';
import { difference } from '../changes/row-values.ts';
import { patched } from '../changes/take-out.ts';
import { advancedPartials, routesOf, tablesAfter, wholePartials } from './view-partials.ts';
import { judged, keptRows } from '../expectations.ts';
import { PARTIALS, type Split, splitView } from '../../query/split/partials.ts';
import {
  bindSources,
  type Fill,
  leftToJob,
  INPUT_BYTES_PER_STORED,
  type RefreshChange,
  type Refreshing,
  rebuildFor,
  SPLIT_INPUT_BYTES,
  type StartOver,
  writtenRows,
} from '../refreshing.ts';
import { refreshPositionIn, positionsAfter, sourceSteps } from '../step.ts';

const FOLDER = '_silt/partials/';
const SMALL_VIEW_BYTES = MIB;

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
        ...sources.macros.flatMap(({ stored }) => (stored ? [[stored.id, stored.version]] : [])),
      ]),
    )
  );
}

export async function forgetPartials({ log }: Table, but?: string): Promise<void> {
  const keys = (await toArray(log.store.list(FOLDER))).map(({ key }) => key);
  await log.store.delete(keys.filter((key) => key !== but));
}

/** A change that writes all the rows of `after`, unless they are those of `before`, and counts those that differ. */
async function rewritten(
  refreshing: Refreshing,
  definition: Definition,
  before: string,
  after: QueryRows,
): Promise<Change> {
  const { session } = refreshing;
  const { removed, added } = await difference(session, before, after);
  const [numDeletedRows, inserted] = [
    await session.countRows(removed.sql),
    await session.countRows(added.sql),
  ];
  if (numDeletedRows + inserted === 0)
    return { operation: 'REFRESH', definition, metrics: { numOutputRows: 0, numDeletedRows } };
  const change = await writtenRows(refreshing, definition, after, 'overwrite');
  const numCopiedRows = present(change.metrics?.numOutputRows) - inserted;
  return { ...change, metrics: { ...change.metrics, numDeletedRows, numCopiedRows } };
}

/** Writes the view's rows. Given those that it had, it writes only the files in which some differ. */
async function viewRows(
  refreshing: Refreshing,
  rows: QueryRows,
  { before, keepsOrder }: { before?: string; keepsOrder?: boolean },
): Promise<RefreshChange | StartOver> {
  const { session, table, base, derivation, sources } = refreshing;
  const definition = refreshing.define(schemaFor(rows));
  const checked = await judged(refreshing, rows);
  if ('withdrawn' in checked) return checked;
  let change: Change | undefined;
  if (
    before !== undefined &&
    base?.schema === definition.schema &&
    (await isRepeatable(session, derivation, sources))
  ) {
    const kept = keptRows(derivation, before);
    change = isOneSmallFile(base, rows)
      ? await rewritten(refreshing, definition, kept, checked.rows)
      : await patched({ session, table, base, definition }, kept, checked.rows);
  }
  change ??= await writtenRows(refreshing, definition, checked.rows, 'overwrite', { keepsOrder });
  return { ...change, metrics: { ...change.metrics, ...checked.metrics } };
}

/** Such a view is written anew sooner than its changed groups are found in it. A change feed needs those all the same. */
function isOneSmallFile({ metadata }: Snapshot, { inputBytes }: Pick<QueryRows, 'inputBytes'>): boolean {
  return (
    inputBytes <= SMALL_VIEW_BYTES * INPUT_BYTES_PER_STORED &&
    metadata.partitionColumns.length === 0 &&
    !isEnabled(metadata.configuration, 'delta.enableChangeDataFeed')
  );
}

/** The view's rows, from the partials that are saved at `path` with `columns`. */
export function rowsFromPartials(
  view: Omit<NonNullable<Fill['partials']>, 'key'>,
  columns: Column[],
  path: string,
  inputBytes = 0,
): string {
  const result = `WITH ${identifier(PARTIALS)} AS (${savedRows(columns, path)}) ${view.result}`;
  // A view of several files is put in the order of its groups, so that neighbours which change together share one.
  const order =
    inputBytes > SPLIT_INPUT_BYTES && view.groups.length > 0 ? ` ORDER BY ${view.groups.join(', ')}` : '';
  return `SELECT ${namedAndTyped(view.columns)} FROM ${byPosition({ sql: result, columns: view.columns })}${order}`;
}

async function fromPartials(refreshing: Refreshing, split: Split): Promise<RefreshChange | StartOver> {
  const { session, table, base, id, sources, step } = refreshing;
  const [earlier, path] = [session.newPath(), session.newPath()];
  const steps = sourceSteps(step);
  const grown = steps.find(({ newCommits }) => newCommits.hasNewColumns);
  if (grown) return rebuildFor(`${grown.source.table.name} has new columns`);
  const earlierKey = partialsKey(refreshing, (source) => refreshPositionIn(base, id, source));
  if (steps.length > 0 && !(await table.log.store.download(earlierKey, earlier)))
    return rebuildFor('its partial aggregates are not there');
  const routes = await routesOf(refreshing, split, steps);
  const partials: (Relation & Pick<Query, 'large'>) | undefined = await (
    typeof routes === 'string' || steps.length === 0
      ? wholePartials(refreshing, split, await tablesAfter(refreshing, steps, steps.length))
      : advancedPartials(refreshing, split, routes, earlier)
  ).catch(ignoring('query_failed'));
  // Some aggregates cannot be split after all: an average of times is not a sum divided by a count.
  if (!partials) return { withdrawn: { isWhole: true } };
  const { columns } = await session.relation(textOf(sources.tokens));
  const groups = columns.flatMap((_, index) => (split.combiners[index] ? [] : [index + 1]));
  const view = { result: split.result, columns, groups };
  const positions = positionsAfter(step, sources);
  const key = partialsKey(
    refreshing,
    (source) => positions.get(source) ?? refreshPositionIn(base, id, source),
  );
  if (partials.large)
    return leftToJob(refreshing.define(schemaFor({ sql: '', columns })), {
      query: { ...partials, large: partials.large },
      partials: { ...view, key },
    });

  await saveRows(session, partials, path);
  const { size } = await stat(path);
  const inputBytes = size * INPUT_BYTES_PER_STORED;
  // After appends, a small view is not even compared with what it was.
  const isCompared = steps.some(
    ({ newCommits }) => newCommits.changes.length > 0 || !isOneSmallFile(present(base), { inputBytes }),
  );
  const before = isCompared ? rowsFromPartials(view, partials.columns, earlier) : undefined;
  const sql = rowsFromPartials(view, partials.columns, path, isCompared ? 0 : inputBytes);
  const change = await viewRows(refreshing, { sql, columns, inputBytes }, { before });
  if ('withdrawn' in change) return change;
  await table.log.store.createFrom(key, path);
  const recomputedFor = typeof routes === 'string' ? routes : undefined;
  return { ...change, recomputedFor, after: () => forgetPartials(table, key) };
}

export async function viewChange(refreshing: Refreshing): Promise<RefreshChange | StartOver> {
  const { session, table, sources, step, isWhole } = refreshing;
  const query = sources.isPlain && !isWhole ? await treeOf(session, textOf(sources.tokens)) : undefined;
  const split = query && (await splitView(session, query));
  if (split) return fromPartials(refreshing, split);
  if (step.mode === 'incremental')
    return rebuildFor('its query is not just a grouped count, sum, avg, min or max');
  const rows = await bindSources(refreshing);
  if (rows.large)
    return leftToJob(refreshing.define(schemaFor(rows)), { query: { ...rows, large: rows.large } });
  const change = await viewRows(refreshing, rows, { keepsOrder: true });
  return 'withdrawn' in change ? change : { ...change, after: () => forgetPartials(table) };
}
