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
import type { Names } from './bindings.ts';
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
  /** The tables that it reads, itself or through views. */
  names: Names;
  /** Each comes after those that it reads. */
  views: BoundView[];
  /** The query and those of its views, as they are written. */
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
  const names: Names = { paths: [], travels: [], feeds: [] };
  const views: BoundView[] = [];
  const queries: Expanded['queries'] = [];
  const seen = new Set<string>();

  async function expand(written: readonly Token[], outer: string[]): Promise<Token[]> {
    queries.push(written);
    const { tokens: withoutFeeds, feeds } = extractFeeds(written, names.feeds.length);
    const { tokens, travels } = extractTravels(withoutFeeds, names.travels.length);
    const { tables } = await checkQuery(session, textOf(withPivotLists(tokens)));
    names.feeds.push(...feeds);
    names.travels.push(...travels);
    const paths = tables
      .map((path) => (path.length === 1 ? [DEFAULT_SCHEMA, ...path] : path))
      .filter(([first = '']) => !ownSchemas.includes(first));
    const isCutOut = ([first]: string[]): boolean =>
      [...feeds, ...travels].some(({ schema }) => schema === first);
    names.paths.push(...paths.filter(isCutOut));
    const named = [
      ...new Map(paths.filter((path) => !isCutOut(path)).map((path) => [folded(path.join('.')), path])),
    ];
    const found = await inParallel(named, ([, path]) => resolver.read(tableName(path)));
    for (const [index, [key, path]] of named.entries()) {
      const { name, view } = present(found[index]).table;
      if (outer.includes(name))
        throw new SiltError('invalid_sql', `A view cannot read itself: ${[...outer, name].join(' reads ')}.`);
      if (seen.has(key)) continue;
      if (view) await follow(path, view, [...outer, name]);
      else names.paths.push(path);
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

  return { tokens: await expand(query, within === undefined ? [] : [within]), names, views, queries };
}
