// Follows a query's names through views, down to tables. DuckDB plans through a view, so files are skipped as ever.
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import { limitExceeded } from '../base/limits.ts';
import { identifier } from '../base/quote.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { DEFAULT_SCHEMA, tableName } from '../catalog/names.ts';
import type { Session } from '../engine/session.ts';
import type { View } from '../table/table.ts';
import type { TableUse } from './bindings.ts';
import { checkQuery, folded } from './check.ts';
import { withPivotLists } from './pivot.ts';
import { extractFeeds } from './table-changes.ts';
import { extractTravels } from './time-travel.ts';
import { textOf, type Token, tokenize } from './tokens.ts';

const MAX_DEPTH = 32;

export interface BoundView {
  schema: string;
  table: string;
  sql: string;
}

export interface Expanded {
  /** Each version and feed has become a table of its own. */
  tokens: Token[];
  /** It reads these tables, itself or through views. */
  uses: TableUse[];
  /** Each view comes after those that it reads. */
  views: BoundView[];
  /** These are the query and those of its views, as they are written. */
  queries: (readonly Token[])[];
}

/** `within` is a view that the query is to define, and so must not reach. */
export async function expandViews(
  session: Session,
  resolver: Resolver,
  query: readonly Token[],
  ownSchemas: readonly string[],
  within?: string,
): Promise<Expanded> {
  const uses: TableUse[] = [];
  const cutOut = { feeds: 0, travels: 0 };
  const views: BoundView[] = [];
  const queries: Expanded['queries'] = [];
  const seen = new Set<string>();

  async function expand(written: readonly Token[], outer: string[]): Promise<Token[]> {
    queries.push(written);
    const { tokens: withoutFeeds, feeds } = extractFeeds(written, cutOut.feeds);
    const { tokens, travels } = extractTravels(withoutFeeds, cutOut.travels);
    const { tables } = await checkQuery(session, textOf(withPivotLists(tokens)));
    cutOut.feeds += feeds.length;
    cutOut.travels += travels.length;
    const paths = tables
      .map((path) => (path.length === 1 ? [DEFAULT_SCHEMA, ...path] : path))
      .filter(([first = '']) => !ownSchemas.includes(first));
    const named: TableUse[] = [];
    for (const path of new Map(paths.map((one) => [folded(one.join('.')), one])).values()) {
      const travel = travels.find(({ schema }) => schema === path[0]);
      const feed = feeds.find(({ schema }) => schema === path[0]);
      const name = (travel ?? feed)?.name;
      if (name) uses.push({ path, name, travel, feed });
      else named.push({ path, name: tableName(path) });
    }
    const found = await inParallel(named, ({ name }) => resolver.read(name));
    for (const [index, use] of named.entries()) {
      const { name, view } = present(found[index]).table;
      const key = folded(use.path.join('.'));
      if (outer.includes(name))
        throw new SiltError('invalid_sql', `A view cannot read itself: ${[...outer, name].join(' reads ')}.`);
      if (seen.has(key)) continue;
      if (view) await follow(use.path, view, [...outer, name]);
      else uses.push(use);
      seen.add(key);
    }
    return tokens;
  }

  async function follow(
    [schema = '', table = '']: string[],
    { sql, names: given }: View,
    chain: string[],
  ): Promise<void> {
    if (chain.length > MAX_DEPTH)
      throw limitExceeded('The depth of views in each other', MAX_DEPTH, 'Store one of them as a table.');
    const tokens = await expand(await tokenize(session, sql), chain);
    // DuckDB would look for a bare name in the view's own schema first, but here it means the default one.
    const body = `silt view ${views.length + 1}`;
    const columns = given ? `(${given.map(identifier).join(', ')})` : '';
    views.push(
      { schema: DEFAULT_SCHEMA, table: body, sql: textOf(tokens) },
      { schema, table, sql: `FROM ${identifier(DEFAULT_SCHEMA)}.${identifier(body)} AS named${columns}` },
    );
  }

  return { tokens: await expand(query, within === undefined ? [] : [within]), uses, views, queries };
}
