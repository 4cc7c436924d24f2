// Follows a query's names through views and macros, down to tables. DuckDB plans through a view, so files are skipped as ever.
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import { limitExceeded } from '../base/limits.ts';
import { identifier } from '../base/quote.ts';
import { type Macro, type MacroDefinition, macroName, storedMacros } from '../catalog/macros.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { DEFAULT_SCHEMA, tableName } from '../catalog/names.ts';
import type { Session } from '../engine/session.ts';
import type { View } from '../table/table.ts';
import type { TableUse } from './bindings.ts';
import { type FunctionCall, checkQuery, folded, forbiddenTableFunction } from './check.ts';
import { isBuiltIn } from './functions/built-in.ts';
import { needsNoMacro } from './functions/calls.ts';
import { macroFor, macroText } from './functions/macro-sql.ts';
import { INFORMATION_SCHEMA, withInformationSchema } from './information-schema.ts';
import { withPivotLists } from './parse/pivot.ts';
import { extractFeeds } from './parse/table-changes.ts';
import { extractTravels } from './parse/time-travel.ts';
import { bracketed, inserted, textOf, type Token, tokenize } from './parse/tokens.ts';
import { type Barrier, isOpenTo, type ViewNames } from './rights/view-rights.ts';

const MAX_DEPTH = 32;

export interface BoundView {
  schema: string;
  table: string;
  sql: string;
  /** It is a macro, and `sql` is what follows its name in CREATE MACRO. */
  isMacro?: boolean;
}

export interface CalledMacro {
  name: string;
  /** This query holds its body. It is empty for one of Spark's functions. */
  sql: string;
  /** This is absent for one of Spark's functions. */
  stored?: Macro;
  /** This is known for one of Spark's functions. */
  isAggregate?: boolean;
}

export interface Defining {
  /** The query is to define this view, and so must not read it. */
  within?: string;
  /** This macro is about to be stored. It is followed as if the query called it. */
  macro?: MacroDefinition;
  /** The session is to know the macros of these calls too, for SQL that it runs beside the query. */
  calls?: readonly FunctionCall[];
}

interface Following extends Defining {
  /** These views lead to the query, which is that of the last. */
  chain?: string[];
  /** Views are judged with this resolver, where the query's own holds tables at versions that its reader chose. */
  unversioned?: Resolver;
  /** No name is looked up, so views count as tables. */
  isShallow?: boolean;
}

export interface Expanded {
  /** Each version and feed has become a table of its own. */
  tokens: Token[];
  /** It reads these tables, itself or through views. */
  uses: TableUse[];
  /** These views are not followed, because the reader may not read all that they name. */
  barriers: Barrier[];
  /** It also reads these tables of `information_schema`. */
  information: Set<string>;
  /** Each view comes after those that it reads. */
  views: BoundView[];
  /** These are the views and the macros, each after those that it names. */
  definitions: BoundView[];
  /** Each macro comes after those that it calls. */
  macros: CalledMacro[];
  /** These are its own calls of macros, and not those of its views. */
  calls: FunctionCall[];
  /** These are the query and those of its views and macros, as they are written. */
  queries: (readonly Token[])[];
}

function sparkFunctions(): Promise<typeof import('./functions/spark/functions.ts')> {
  return import('./functions/spark/functions.ts');
}

export async function expandViews(
  session: Session,
  resolver: Resolver,
  query: readonly Token[],
  ownSchemas: readonly string[],
  { within, macro: newMacro, calls: besides = [], ...following }: Following = {},
): Promise<Expanded> {
  const {
    chain: start = within === undefined ? [] : [within],
    unversioned = resolver,
    isShallow,
  } = following;
  const uses: TableUse[] = [];
  const barriers: Barrier[] = [];
  const cutOut = { feeds: 0, travels: 0 };
  const definitions: BoundView[] = [];
  const macros: CalledMacro[] = [];
  const information = new Set<string>();
  const ownCalls: FunctionCall[] = [];
  const sparkCalls: FunctionCall[] = [];
  let stored: Macro[] | undefined;
  const queries: Expanded['queries'] = [];
  const seen = new Set<string>();

  async function expand(written: readonly Token[], outer: string[]): Promise<Token[]> {
    queries.push(written);
    const { tokens: withoutFeeds, feeds } = extractFeeds(withInformationSchema(written), cutOut.feeds);
    const { tokens, travels } = extractTravels(withoutFeeds, cutOut.travels);
    const { tables, calls } = await checkQuery(session, textOf(withPivotLists(tokens)));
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
      else if (path.length === 2 && path[0] === INFORMATION_SCHEMA) information.add(folded(present(path[1])));
      else (isShallow ? uses : named).push({ path, name: tableName(path) });
    }
    const found = await inParallel(named, ({ name }) => resolver.read(name));
    for (const [index, use] of named.entries()) {
      const { name, view } = present(found[index]).table;
      const key = folded(use.path.join('.'));
      if (outer.includes(name))
        throw new SiltError('invalid_sql', `A view cannot read itself: ${[...outer, name].join(' reads ')}.`);
      if (seen.has(key)) continue;
      if (view) await follow(use.path, name, view, [...outer, name]);
      else uses.push(use);
      seen.add(key);
    }
    const before = sparkCalls.length;
    for (const call of calls) await followCall(call, outer);
    if (sparkCalls.slice(before).some(({ name }) => name.startsWith('explode')))
      await (await sparkFunctions()).assertOneExplodeEach(session, textOf(withPivotLists(tokens)));
    return tokens;
  }

  async function followCall(call: FunctionCall, outer: string[]): Promise<void> {
    if (needsNoMacro(call)) return;
    // No macro of the lake has a built-in name. One that has the name of a function of Spark's is used in its place.
    const own = isBuiltIn(call.name) ? [] : (stored ??= await storedMacros(resolver));
    const macro = macroFor(newMacro ? [newMacro, ...own] : own, call);
    if (macro) await followMacro(macro, outer);
    else if ((await sparkFunctions()).isSparkCall(call)) sparkCalls.push(call);
    else if (call.isTable) throw forbiddenTableFunction(call.name);
    if (outer.length === 0) ownCalls.push(call);
  }

  async function followMacro(macro: MacroDefinition, outer: string[]): Promise<void> {
    const key = `${macroName(macro)}()`;
    const chain = [...outer, key];
    if (outer.includes(key))
      throw new SiltError('invalid_sql', `A macro cannot call itself: ${chain.join(' uses ')}.`);
    if (seen.has(key)) return;
    if (chain.length > MAX_DEPTH)
      throw limitExceeded('The depth of macros in each other', MAX_DEPTH, 'Write some of them out.');
    const expandValue = async (text: string): Promise<string> => {
      const value = bracketed(await tokenize(session, text));
      return textOf((await expand([inserted('SELECT', 'word'), ...value], chain)).slice(1));
    };
    const parameters = [];
    for (const one of macro.parameters)
      parameters.push({ ...one, default: one.default && (await expandValue(one.default)) });
    const sql = macro.isTable
      ? textOf(await expand(await tokenize(session, macro.sql), chain))
      : await expandValue(macro.sql);
    const { schema, name } = macro;
    definitions.push({ schema, table: name, sql: macroText({ ...macro, parameters, sql }), isMacro: true });
    macros.push({
      name,
      sql: macro.isTable ? sql : `SELECT ${sql}`,
      stored: stored?.find((one) => one === macro),
    });
    seen.add(key);
  }

  async function namedBy({ sql }: View, chain: string[]): Promise<ViewNames> {
    const tokens = await tokenize(session, sql);
    const found = await expandViews(session, resolver.asOwner(), tokens, [], { isShallow: true });
    return {
      names: found.uses.map(({ name }) => name),
      macros: found.macros.flatMap(({ stored: macro }) => macro ?? []),
      readsInformation: found.information.size > 0,
      meetsBarrier: async (creator) =>
        (await expandViews(session, creator, tokens, [], { chain })).barriers.length > 0,
    };
  }

  async function follow(path: string[], name: string, view: View, chain: string[]): Promise<void> {
    const [[schema = '', table = ''], { sql, names: given }] = [path, view];
    if (chain.length > MAX_DEPTH)
      throw limitExceeded('The depth of views in each other', MAX_DEPTH, 'Store one of them as a table.');
    if (!(await isOpenTo(unversioned, { name, view }, () => namedBy(view, chain)))) {
      barriers.push({
        path,
        name,
        view,
        chain,
        resolver: unversioned.through(name, view.creator),
        showsErrors: !resolver.user,
      });
      return;
    }
    const tokens = await expand(await tokenize(session, sql), chain);
    // DuckDB would look for a bare name in the view's own schema first, but here it means the default one.
    const body = `silt view ${definitions.length + 1}`;
    const columns = given ? `(${given.map(identifier).join(', ')})` : '';
    definitions.push(
      { schema: DEFAULT_SCHEMA, table: body, sql: textOf(tokens) },
      { schema, table, sql: `FROM ${identifier(DEFAULT_SCHEMA)}.${identifier(body)} AS named${columns}` },
    );
  }

  if (newMacro) await followMacro(newMacro, []);
  const tokens = await expand(query, start);
  for (const call of besides) await followCall(call, []);
  if (sparkCalls.length > 0) {
    const given = (await sparkFunctions()).sparkDefinitions(sparkCalls);
    definitions.unshift(
      ...given.map(({ name, sql }) => ({ schema: DEFAULT_SCHEMA, table: name, sql, isMacro: true })),
    );
    macros.unshift(...given.map(({ name, isAggregate }) => ({ name, sql: '', isAggregate })));
  }
  return {
    tokens,
    uses,
    barriers,
    information,
    calls: ownCalls,
    views: definitions.filter(({ isMacro }) => !isMacro),
    definitions,
    macros,
    queries,
  };
}
