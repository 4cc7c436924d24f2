// Brings a view's partial aggregates up to date. Those of the rows that went are subtracted, and a group for which
// that would not be exact is computed again.
import { present } from '../../base/collections.ts';
import { plainName } from '../../base/plain-name.ts';
import { DEFAULT_SCHEMA } from '../../catalog/names.ts';
import { byPosition, type Column, type Relation } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Binding } from '../../query/bindings.ts';
import { type Node, nodesIn, type QueryNode, queryText } from '../../query/parse/query-tree.ts';
import type { Query } from '../../query/query.ts';
import { tokenize } from '../../query/parse/tokens.ts';
import { appendedRows } from '../../table/feed/new-commits.ts';
import { noRows } from '../../table/scan/scan.ts';
import type { LiveTable } from '../../table/table.ts';
import { savedRows, saveRows } from '../../table/write/saved-rows.ts';
import { combined, type Split } from '../../query/split/partials.ts';
import { IS_INEXACT, subtracted } from './subtract.ts';
import { bindSources, type QueryInputs, type Refreshing } from '../refreshing.ts';
import { obstacleIn } from '../../query/split/row-wise.ts';
import type { SourceStep } from '../step.ts';
import { isCheaperToRecompute } from '../changes/change-cost.ts';
import { isRepeatable } from '../changes/repeatable.ts';
import { rowsWithSign, SIGN } from '../changes/row-values.ts';
import { readingHistory, sourceChanges } from '../changes/source-changes.ts';
import { valueCondition } from '../changes/value-condition.ts';

/** The schema that stands in for the changed rows of a table. */
const CHANGED = 'silt changed';
/** The keys of this many groups are listed in a query, so that it can skip files. More are given as a range. */
const LISTED_KEYS = 64;

/** How one table's changes reach the partials. */
interface Route extends SourceStep {
  /** For the right side of a LEFT JOIN: the partials of only those left rows that match one of its changed rows. */
  matching?: string;
}

/** Whether each row of what `isIt` picks counts by itself in the query's aggregates. */
async function isAdditive(
  { session }: Refreshing,
  query: QueryNode,
  isIt: (path: string[]) => boolean,
): Promise<boolean> {
  const rows = {
    ...query,
    select_list: [],
    group_expressions: [],
    group_sets: [],
    having: null,
    modifiers: [],
    aggregate_handling: 'STANDARD_HANDLING',
  };
  return !(await obstacleIn(session, rows, isIt));
}

async function routeOf(refreshing: Refreshing, split: Split, step: SourceStep): Promise<Route | undefined> {
  const isIt = (path: string[]): boolean =>
    path.length <= 2 &&
    [DEFAULT_SCHEMA, ...path].slice(-2).map(plainName).join('.') === step.source.table.name;
  const isNamed = (node: Node | undefined): boolean =>
    node?.type === 'BASE_TABLE' && isIt(node.qualified_name?.path ?? []);
  const nodes = nodesIn(split.tree);
  const mentions = nodes.filter(isNamed);
  // A common table expression of the same name would pass for the table.
  const isShadowed = nodes.some(({ key, value }) => typeof key === 'string' && value && isIt([key]));
  if (await isAdditive(refreshing, split.tree, isIt)) return step;
  if (mentions.length !== 1 || isShadowed) return undefined;

  const tree = structuredClone(split.tree);
  const join = nodesIn(tree).find(
    (node) =>
      node.type === 'JOIN' && node.join_type === 'LEFT' && node.ref_type === 'REGULAR' && isNamed(node.right),
  );
  if (!join) return undefined;
  const whole = { ...join };
  const right = present(whole.right);
  // The rows of the join must count one by one. That is checked with an inner join in its place.
  join.join_type = 'INNER';
  if (!(await isAdditive(refreshing, tree, isIt))) return undefined;
  const changed = {
    ...right,
    alias: right.alias || right.qualified_name?.path.at(-1),
    schema_name: CHANGED,
    table_name: 'rows',
    qualified_name: { path: [CHANGED, 'rows'] },
  };
  Object.assign(join, whole, { left: { ...whole, join_type: 'SEMI', right: changed } });
  return { ...step, matching: await queryText(refreshing.session, tree) };
}

/** The routes of all the steps, or why there are none. */
export async function routesOf(
  refreshing: Refreshing,
  split: Split,
  steps: SourceStep[],
): Promise<Route[] | string> {
  const { session, derivation, sources } = refreshing;
  const routes: Route[] = [];
  for (const step of steps) {
    const route = await routeOf(refreshing, split, step);
    if (!route) return `its query does not take the rows of ${step.source.table.name} one by one`;
    routes.push(route);
  }
  const subtracts = routes.some(({ matching, newCommits }) => matching ?? newCommits.changes.length > 0);
  return !subtracts || (await isRepeatable(session, derivation, sources))
    ? routes
    : 'its query may give other values for the same rows';
}

function before({
  source: { table, latest },
  newCommits: { appends, changes, to },
}: SourceStep): Promise<Snapshot> {
  const versions = [...appends, ...changes].map(({ version }) => version - 1);
  return table.log.at(Math.min(to, ...versions), latest);
}

function after({ source: { table, latest }, newCommits }: SourceStep): Promise<Snapshot> {
  return table.log.at(newCommits.to, latest);
}

/** The view's tables, of which the first `count` of the steps have been taken. */
export async function tablesAfter(
  { sources }: Refreshing,
  steps: SourceStep[],
  count: number,
): Promise<LiveTable[]> {
  const moved = steps.map(async (step, index) => ({
    table: step.source.table,
    latest: await (index < count ? after : before)(step),
  }));
  return [...sources.tables, ...(await Promise.all(moved))];
}

async function bindText(refreshing: Refreshing, sql: string, reading: QueryInputs): Promise<Query> {
  return bindSources(refreshing, { ...reading, tokens: await tokenize(refreshing.session, sql) });
}

/** The partials of the rows that were appended to one table. */
async function bindAppends(
  refreshing: Refreshing,
  split: Split,
  step: SourceStep,
  tables?: LiveTable[],
): Promise<Query> {
  const snapshot = await after(step);
  const reader: Pick<Binding, 'fields' | 'scan'> = {
    fields: snapshot.schema.fields,
    scan: (wanted) => appendedRows(refreshing.session, snapshot, step.newCommits.appends, wanted),
  };
  return bindText(refreshing, split.partials, { tables, instead: { table: step.source.table, reader } });
}

/**
 * Saves the partials of what came and what went at `paths`, and returns their columns.
 * The steps before this one have been taken, and the later ones have not, so the steps add up to the whole change.
 */
async function saveDelta(
  refreshing: Refreshing,
  split: Split,
  routes: Route[],
  index: number,
  [came, went]: [string, string],
): Promise<Column[]> {
  const { session } = refreshing;
  const route = present(routes[index]);
  const { source, newCommits, matching } = route;
  const snapshot = await after(route);
  const { fields } = snapshot.schema;
  const tables = await tablesAfter(refreshing, routes, index + 1);
  // Each binding takes the session's catalog, which the end of a step gives back.
  const save = (bind: () => Promise<Query>, then: (rows: Query) => Promise<void>): Promise<Column[]> =>
    session.step(async () => {
      const rows = await bind();
      await then(rows);
      return rows.columns;
    });
  if (matching !== undefined) {
    const net = await sourceChanges(session, source, newCommits);
    const rows = { ...net, sql: `SELECT * EXCLUDE (${SIGN}) FROM ${net.sql}` };
    const extras = [{ schema: CHANGED, table: 'rows', fields, scan: async () => rows }];
    const saveAt = (at: LiveTable[], path: string): Promise<Column[]> =>
      save(
        () => bindText(refreshing, matching, { tables: at, extras }),
        (partials) => saveRows(session, partials, path),
      );
    await saveAt(await tablesAfter(refreshing, routes, index), went);
    return saveAt(tables, came);
  }
  if (newCommits.changes.length === 0)
    return save(
      () => bindAppends(refreshing, split, route, tables),
      async (rows) => {
        await saveRows(session, rows, came);
        await saveRows(session, { ...rows, sql: `FROM (${rows.sql}) LIMIT 0` }, went);
      },
    );
  const variable = session.newName('sign');
  const reader: Pick<Binding, 'fields' | 'scan'> = {
    fields,
    async scan({ columns }) {
      const net = await sourceChanges(session, source, newCommits, columns);
      return { ...noRows(snapshot), sql: rowsWithSign(net.sql, `getvariable('${variable}')`) };
    },
  };
  return save(
    () => bindText(refreshing, split.partials, { tables, instead: { table: source.table, reader } }),
    async (rows) => {
      for (const [sign, path] of [
        [1, came],
        [-1, went],
      ] as const) {
        await session.run(`SET VARIABLE ${variable} = ${sign}`);
        await saveRows(session, rows, path);
      }
    },
  );
}

/** A condition that each of these groups meets, so that files without them are skipped. */
async function keyCondition(
  { session }: Refreshing,
  keys: [string, Column][],
  query: string,
): Promise<string> {
  const conditions = ['true'];
  for (const [column, { type }] of keys)
    conditions.push(await valueCondition(session, column, { query, column, type, maxListed: LISTED_KEYS }));
  return conditions.join(' AND ');
}

/** The partials after the steps, from those that are saved at `earlier`. It leaves the view's query bound. */
export async function advancedPartials(
  refreshing: Refreshing,
  split: Split,
  routes: Route[],
  earlier: string,
): Promise<Relation> {
  const { session } = refreshing;
  const [first, ...others] = routes as [Route, ...Route[]];
  if (others.length === 0 && first.matching === undefined && first.newCommits.changes.length === 0) {
    const { sql, columns } = await bindAppends(refreshing, split, first);
    return combined(split, columns, [sql, savedRows(columns, earlier)]);
  }
  for (const route of routes)
    if (await isCheaperToRecompute(refreshing, route))
      return wholePartials(refreshing, split, await tablesAfter(refreshing, routes, routes.length));
  const paths = routes.map((): [string, string] => [session.newPath(), session.newPath()]);
  let columns: Column[] = [];
  for (const [index, { source }] of routes.entries())
    columns = await readingHistory(
      source.table.name,
      saveDelta(refreshing, split, routes, index, present(paths[index])),
    );
  const read = (path: string): string => savedRows(columns, path);
  const sums = subtracted(
    split,
    columns,
    [earlier, ...paths.map(([came]) => came)].map(read),
    paths.map(([, went]) => read(went)),
  );
  const held = await session.temporary(sums.sql);
  const inexact = `FROM ${held} WHERE ${IS_INEXACT}`;
  const keys = columns.flatMap((column, index): [string, Column][] =>
    split.combiners[index] ? [] : [[`c${index}`, column]],
  );
  const condition = (await session.hasRows(inexact))
    ? await keyCondition(refreshing, keys, inexact)
    : 'false';
  const fresh = await bindText(
    refreshing,
    `FROM ${byPosition({ sql: split.partials, columns })} WHERE ${condition}`,
    {
      tables: await tablesAfter(refreshing, routes, routes.length),
    },
  );
  const on = ['true', ...keys.map(([name]) => `fresh.${name} IS NOT DISTINCT FROM wanted.${name}`)];
  return {
    columns: sums.columns,
    sql: `SELECT * EXCLUDE (${IS_INEXACT}) FROM ${held} WHERE NOT ${IS_INEXACT}
      UNION ALL FROM (${fresh.sql}) AS fresh SEMI JOIN (${inexact}) AS wanted ON ${on.join(' AND ')}`,
  };
}

/** The partials of the whole query, which it leaves bound. */
export async function wholePartials(
  refreshing: Refreshing,
  split: Split,
  tables?: LiveTable[],
): Promise<Relation & Pick<Query, 'large'>> {
  const { sql, columns, large } = await bindText(refreshing, split.partials, { tables });
  return { ...combined(split, columns, [sql]), large };
}
