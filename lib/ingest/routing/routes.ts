// The lake's routes: one document, changed by compare-and-swap.
import { isDeepStrictEqual } from 'node:util';
import { hasCode, shown, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { qualified, type TableName } from '../../catalog/names.ts';
import { StoredDocument } from '../../storage/document.ts';
import { tableForFile } from '../landing/default-table.ts';
import { type Route, RouteMatcher } from './route.ts';
import { tableForFolder } from '../landing/landing-path.ts';

const KEY = '.silt/routes';

interface StoredRoutes {
  /** Oldest first. */
  routes: Route[];
  /** Dropped and replaced routes. The tables that they led to hold the receipts of older files. */
  retired: Route[];
  changedMs?: number;
  /** Differs after each change. */
  nonce?: string;
}

function nameOrEmpty(name: () => TableName): string {
  try {
    return qualified(name());
  } catch (error) {
    if (hasCode(error, 'invalid_name')) return '';
    throw error;
  }
}

/** The routes as they were at one moment. A table is given by name, which is empty where a path gives none. */
export class Router {
  /** In the order in which they are tried. */
  readonly routes: Route[];
  /** When they were last changed, or 0. */
  readonly changedMs: number;
  readonly nonce: string | undefined;
  readonly #current: RouteMatcher[];
  readonly #all: RouteMatcher[];
  /** These are the routes that renames made, the retired ones last. */
  readonly #renames: Route[];

  constructor({ routes, retired, changedMs = 0, nonce }: StoredRoutes = { routes: [], retired: [] }) {
    const isRename = ({ formerName }: Route): boolean => formerName !== undefined;
    const matchers = (some: Route[]): RouteMatcher[] =>
      some.filter((route) => !isRename(route)).map((route) => new RouteMatcher(route));
    this.changedMs = changedMs;
    this.nonce = nonce;
    this.#current = matchers(routes).toSorted((a, b) => b.precision - a.precision);
    this.routes = [...this.#current.map(({ route }) => route), ...routes.filter(isRename)];
    this.#all = [...this.#current, ...matchers(retired)];
    this.#renames = [...routes, ...retired].filter(isRename);
  }

  destinationOf(file: string): string {
    const matcher = this.#current.find((one) => one.matches(file));
    const name = nameOrEmpty(() => matcher?.tableFor(file) ?? tableForFile(file));
    // A route that names its table outright has been pointed at the new name, or was made for a new table.
    const isSpelledByPath = !matcher || matcher.route.table.includes('{');
    const renamed = isSpelledByPath && this.routes.find(({ formerName }) => formerName === name);
    return renamed ? qualified(tableForFolder(renamed.table)) : name;
  }

  /** The other tables that this path may have gone to, before the routes were as they are. */
  formerDestinationsOf(file: string): string[] {
    const routes = this.#all.filter((matcher) => matcher.matches(file));
    if (routes.length === 0 && this.#renames.length === 0) return [];
    const names = new Set(routes.map((route) => nameOrEmpty(() => route.tableFor(file))));
    names.add(nameOrEmpty(() => tableForFile(file)));
    const renames = this.#renames.filter(({ formerName = '' }) => names.has(formerName));
    // The receipts of an old name have gone along with its table.
    for (const route of renames) if (this.routes.includes(route)) names.delete(route.formerName ?? '');
    for (const { table } of renames) names.add(qualified(tableForFolder(table)));
    names.delete(this.destinationOf(file));
    return [...names];
  }
}

function routesDocument({ storage }: Resolver): StoredDocument<StoredRoutes> {
  const remedy = 'It holds the routes, so no file can be placed. Put back an earlier copy.';
  return new StoredDocument(storage.tables, KEY, remedy, ({ routes, retired }) => !!routes && !!retired);
}

export async function readRouter(resolver: Resolver): Promise<Router> {
  return new Router(await routesDocument(resolver).read());
}

type RouteLists = Pick<StoredRoutes, 'routes' | 'retired'>;

/** Applies `edit` to the newest routes. False if nothing changed. */
export async function updateRoutes(
  resolver: Resolver,
  edit: (lists: RouteLists) => RouteLists | Promise<RouteLists>,
): Promise<boolean> {
  const { runtime, limits } = resolver.services;
  const timedOut = (): SiltError =>
    new SiltError('commit_timeout', 'Others kept changing the routes. Run the statement again.');
  const written = await routesDocument(resolver).update({ runtime, limits, timedOut }, async (stored) => {
    const { routes = [], retired = [] } = stored ?? {};
    const next = await edit({ routes, retired });
    if (isDeepStrictEqual(next, { routes, retired })) return undefined;
    return { ...next, changedMs: runtime.now(), nonce: runtime.uuid() };
  });
  return written !== undefined;
}

/** Sets or removes the route of a pattern, if `allows` what is there. False if nothing changed. */
function change(
  resolver: Resolver,
  pattern: string,
  next: Route | undefined,
  allows: (old: Route | undefined) => boolean,
): Promise<boolean> {
  return updateRoutes(resolver, ({ routes, retired }) => {
    const old = routes.find((route) => route.pattern.toLowerCase() === pattern.toLowerCase());
    if (!allows(old) || old?.table === next?.table) return { routes, retired };
    const isKnown = retired.some((route) => isDeepStrictEqual(route, old));
    return {
      routes: [...routes, undefined].flatMap((route) => (route === old ? next : route) ?? []),
      retired: old && !isKnown ? [...retired, old] : retired,
    };
  });
}

export function createRoute(
  resolver: Resolver,
  route: Route,
  ifExists: 'fail' | 'keep' | 'replace',
): Promise<boolean> {
  return change(resolver, route.pattern, new RouteMatcher(route).route, (old) => {
    if (!old || ifExists !== 'fail' || old.table === route.table) return !old || ifExists === 'replace';
    throw new SiltError(
      'table_exists',
      `The route ${shown(old.pattern)} already leads to ${old.table}. Use CREATE OR REPLACE ROUTE to change it.`,
    );
  });
}

export function dropRoute(resolver: Resolver, pattern: string, ifExists: boolean): Promise<boolean> {
  return change(resolver, pattern, undefined, (old) => {
    if (old ?? ifExists) return true;
    throw new SiltError('not_found', `There is no route ${shown(pattern)}. SHOW ROUTES lists them.`);
  });
}
