// Finds the one SELECT of a query, or of its views, that can take the large table in pieces and give the same answer.
import { present } from '../../base/collections.ts';
import { ignoring } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import { DEFAULT_SCHEMA } from '../../catalog/names.ts';
import type { Session } from '../../engine/session.ts';
import { type Relation, typeSql, VOLATILE } from '../../engine/types.ts';
import { PLANNED_CLOCKS } from '../../table/scan/attached-reads.ts';
import { namedAndTyped } from '../../table/write/saved-rows.ts';
import { folded } from '../check.ts';
import { macroReach } from './macro-reach.ts';
import { type Node, nodesIn, type QueryNode, queryText, treeOf } from '../parse/query-tree.ts';
import type { BoundView, CalledMacro } from '../views.ts';
import { aggregateTest, isSplittable } from './partials.ts';
import { groupedParts, PARTS, type QueryParts, rowParts } from './parts.ts';
import { obstacleIn } from './row-wise.ts';
import { candidatesIn, hasOuterAggregate, OUTER_AGGREGATE, queriesIn } from './subqueries.ts';

const MERGED = `main.${identifier('silt merged')}`;
/** Tasks are told the time of the plan, but these would ask DuckDB's own clock. */
const OWN_CLOCK = 'age ago curdate current_time localtime current_localtime get_current_time'.split(' ');
/** These tell of the session, and each task has its own. */
const OWN_SESSION =
  'txid_current current_transaction_id current_connection_id current_query_id current_query'.split(' ');

export interface SplitQuery extends QueryParts {
  /** Where the parts are those of a subquery or view: the statements that put their rows in its place. */
  setUp?: string;
}

type Name = Pick<BoundView, 'schema' | 'table'>;

export interface Splitting {
  session: Session;
  /** The session has the query bound, with no rows in the large table. */
  query: Relation;
  large: Name & { rows: Relation };
  views: readonly BoundView[];
  macros: readonly CalledMacro[];
  /** No more than so many of its first rows are wanted. */
  limit?: number;
}

/** The query itself or one of its views. */
interface Tree {
  root: QueryNode;
  view?: Name;
}

const keyOf = (path: readonly string[]): string => folded([DEFAULT_SCHEMA, ...path].slice(-2).join('.'));
const nameSql = ({ schema, table }: Name): string => `${identifier(schema)}.${identifier(table)}`;
const isSorted = ({ modifiers }: QueryNode): boolean =>
  modifiers.some(({ type }) => type === 'ORDER_MODIFIER');
const typesOf = ({ columns }: Relation): string => columns.map(({ type }) => typeSql(type)).join();

function tablesIn(value: unknown): string[] {
  return nodesIn(value).flatMap(({ type, qualified_name: name }) =>
    type === 'BASE_TABLE' ? keyOf(name?.path ?? []) : [],
  );
}

class Splitter {
  readonly #splitting: Splitting;
  readonly #session: Session;
  /** The large table, and the views that pass its rows on one by one. */
  readonly #pieces = new Set<string>();
  /** The views that tasks cannot run, each with what stands in the way. */
  readonly #obstacles = new Map<string, string>();

  constructor(splitting: Splitting) {
    this.#splitting = splitting;
    this.#session = splitting.session;
    this.#pieces.add(keyOf([splitting.large.schema, splitting.large.table]));
  }

  async split(): Promise<SplitQuery | string> {
    const { query, views, macros, limit } = this.#splitting;
    if (!(await macroReach(this.#session, macros)).isRowWise) return 'a macro that looks beyond one row';
    const trees: Tree[] = [];
    for (const view of [...views, undefined]) {
      const root = await treeOf(this.#session, (view ?? query).sql);
      if (!root) return 'a PIVOT';
      if (!view && limit !== undefined && !root.modifiers.some(({ type }) => type === 'LIMIT_MODIFIER'))
        root.modifiers.push(
          ...present(await treeOf(this.#session, `SELECT 1 LIMIT ${literal(limit)}`)).modifiers,
        );
      trees.unshift({ root, view });
      if (view) await this.#classify(view, root);
    }
    const bodies: unknown[] = [];
    for (const { sql } of macros) if (sql) bodies.push(await treeOf(this.#session, sql));
    for (const node of nodesIn([trees.map(({ root }) => root), bodies])) {
      const word = folded(node.function_name ?? '') || folded(node.column_names?.join() ?? '');
      if (node.class === 'COLLATE') return 'a collation';
      if (OWN_CLOCK.includes(word) && (node.function_name ?? word.includes('time'))) return word;
      if (node.function_name && OWN_SESSION.includes(word)) return word;
      // A longer name can lead past the macros that tell the time of the plan.
      const path = node.qualified_name?.path ?? [];
      if (node.function_name && PLANNED_CLOCKS.includes(word) && path.length > 1) return path.join('.');
    }
    if (nodesIn(bodies).some((node) => VOLATILE.test(node.function_name ?? '')))
      return 'a macro with random values';

    let obstacle: string | undefined;
    for (const tree of trees)
      for (const { node, whole } of candidatesIn(tree.root, [])) {
        const tried = await this.#try(tree, node, whole).catch(ignoring('query_failed', 'invalid_sql'));
        if (typeof tried === 'object') return tried;
        obstacle ??= tried ?? 'an expression that cannot be worked out in parts';
      }
    return present(obstacle);
  }

  async #classify({ schema, table }: Name, root: QueryNode): Promise<void> {
    const key = keyOf([schema, table]);
    const isPieces = tablesIn(root).some((name) => this.#pieces.has(name));
    const own = isPieces
      ? isSorted(root)
        ? 'an ORDER BY in a view'
        : await this.#rowObstacle(root)
      : await this.#chance(root);
    const obstacle =
      tablesIn(root)
        .map((name) => this.#obstacles.get(name))
        .find(Boolean) ?? own;
    if (obstacle) this.#obstacles.set(key, obstacle);
    else if (isPieces) this.#pieces.add(key);
  }

  /** Each task runs what is joined to the large table, so that must give the same rows each time. */
  async #chance(query: Node): Promise<string | undefined> {
    const isAggregate = await aggregateTest(this.#session);
    const mayDiffer = (node: Node): boolean =>
      Boolean(node.sample) ||
      node.class === 'WINDOW' ||
      node.type === 'LIMIT_MODIFIER' ||
      (node.distinct_on_targets as Node[] | undefined)?.[0] !== undefined ||
      VOLATILE.test(node.function_name ?? '') ||
      (isAggregate(node) && !isSplittable({ ...node, distinct: false }));
    return nodesIn(query).some(mayDiffer)
      ? 'a subquery or view that may give other rows each time'
      : undefined;
  }

  async #rowObstacle(query: QueryNode): Promise<string | undefined> {
    const isPieces = (path: string[]): boolean => this.#pieces.has(keyOf(path));
    const obstacle = await obstacleIn(this.#session, query, isPieces, { noun: 'large table' });
    if (obstacle) return obstacle;
    for (const node of nodesIn(query)) {
      if (node.sample) return 'a sample';
      const found = node.type === 'TABLE_FUNCTION' && (await this.#chance(node));
      if (found) return found;
    }
    if (await hasOuterAggregate(this.#session, query)) return OUTER_AGGREGATE;
    for (const inner of queriesIn(query).slice(1)) {
      const readsPieces = tablesIn(inner).some((name) => this.#pieces.has(name));
      const found = isSorted(inner)
        ? 'an ORDER BY in a subquery'
        : !readsPieces && (await this.#chance(inner));
      if (found) return found;
    }
    return undefined;
  }

  async #partsOf(query: QueryNode, { columns }: Relation): Promise<QueryParts | string> {
    const blocked = tablesIn(query)
      .map((name) => this.#obstacles.get(name))
      .find(Boolean);
    if (blocked) return blocked;
    const isAggregate = await aggregateTest(this.#session);
    const own = nodesIn(
      [query.select_list, query.having, query.qualify, query.modifiers],
      (node) => !!node.cte_map,
    );
    const isGrouped =
      query.type === 'SELECT_NODE' &&
      (query.group_sets.length > 0 ||
        query.aggregate_handling !== 'STANDARD_HANDLING' ||
        own.some(isAggregate));
    if (!isGrouped) {
      if (queriesIn(query.modifiers).length > 0) return 'a subquery in ORDER BY or LIMIT';
      if (own.some((node) => node.class === 'WINDOW')) return 'a window';
      return (
        (await this.#rowObstacle({ ...query, modifiers: [] })) ?? rowParts(this.#session, query, columns)
      );
    }
    const ungrouped = { select_list: [], group_expressions: [], group_sets: [], having: null, qualify: null };
    const rows = { ...query, ...ungrouped, modifiers: [], aggregate_handling: 'STANDARD_HANDLING' };
    return (await this.#rowObstacle(rows)) ?? groupedParts(this.#session, query);
  }

  async #try({ root, view }: Tree, node: QueryNode, whole: QueryNode): Promise<SplitQuery | string> {
    const [session, { query, large, views }] = [this.#session, this.#splitting];
    const isOutermost = node === root && !view;
    const own = isOutermost ? query : await session.relation(await queryText(session, whole));
    const parts = await this.#partsOf(whole, own);
    if (typeof parts === 'string') return parts;
    if (parts.merge === undefined) return isOutermost ? parts : 'what it does with all the rows';

    const names = (relation: Relation): string => relation.columns.map((_, index) => `c${index}`).join(', ');
    let split: SplitQuery = parts;
    if (!isOutermost) {
      const standIn = present(await treeOf(session, `SELECT * FROM ${MERGED}`));
      const rest = await queryText(
        session,
        JSON.parse(JSON.stringify(root, (_, value) => (value === node ? standIn : value))),
      );
      const merged = `CREATE OR REPLACE VIEW ${MERGED} AS SELECT ${namedAndTyped(own.columns)} FROM (${parts.merge}) AS merged(${names(own)});`;
      const setUp = view ? `${merged} CREATE OR REPLACE VIEW ${nameSql(view)} AS ${rest};` : merged;
      split = { ...parts, onlySorts: false, setUp, merge: view ? query.sql : rest };
    }
    // With the large table taken away, the rest binds only if it does not read that again.
    const define = (name: Name, sql: string): string =>
      `CREATE OR REPLACE VIEW ${nameSql(name)} WITH (defer_binding) AS ${sql};`;
    try {
      await session.run(`CREATE OR REPLACE VIEW ${PARTS}(${names(parts.part)}) AS SELECT ${parts.part.columns.map(({ type }) => (typeSql(type) === 'NULL' ? 'NULL' : `NULL::${typeSql(type)}`)).join(', ')};
        ${split.setUp ?? ''} ${define(large, `FROM main.${identifier('silt nothing')}`)}`);
      const result = await session.relation(present(split.merge));
      return typesOf(result) === typesOf(query) ? split : 'the types of its aggregates';
    } finally {
      const changed = views.filter((one) => one === view);
      await session.run(
        [define(large, large.rows.sql), ...changed.map((one) => define(one, one.sql))].join(''),
      );
    }
  }
}

/** A string names what stands in the way, such as `the aggregate median`. */
export function splitQuery(splitting: Splitting): Promise<SplitQuery | string> {
  return new Splitter(splitting).split();
}
