// Keeps a renamed table's files coming. A route takes every path that would have gone to its old name by default.
import { parseTableName, qualified, shortName, type TableName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { FILE_RECEIPTS } from '../../receipts/receipts.ts';
import { live, type Table } from '../../table/table.ts';
import { tableForFolder } from '../landing/landing-path.ts';
import type { Route } from './route.ts';
import { readRouter, updateRoutes } from './routes.ts';

function leadsTo({ table }: Route, name: TableName): boolean {
  return !table.includes('{') && qualified(tableForFolder(table)) === qualified(name);
}

/** A table that has never had a file does not need its old folder, and gives it up to the next rename that does. */
async function isInUse(resolver: Resolver, { table }: Route): Promise<boolean> {
  const { log } = await resolver.resolve(parseTableName(table), 'read');
  for await (const _ of log.store.list(FILE_RECEIPTS)) return true;
  return false;
}

/** Points the table's routes at its new name, and adds one for its old name. Gives that one's pattern, if it got one. */
export async function routeToRenamed(
  resolver: Resolver,
  from: TableName,
  to: TableName,
): Promise<string | undefined> {
  const added = { pattern: `${shortName(from)}/`, table: shortName(to), formerName: qualified(from) };
  const follow = (route: Route): Route => (leadsTo(route, from) ? { ...route, table: added.table } : route);
  await updateRoutes(resolver, async (stored) => {
    const routes: Route[] = [];
    for (const route of stored.routes.map(follow)) {
      const isContested = route.formerName === qualified(from) || route.formerName === qualified(to);
      const isBack = route.formerName === qualified(to) && leadsTo(route, to);
      if (!isContested || (!isBack && (await isInUse(resolver, route)))) routes.push(route);
    }
    const isTaken = routes.some(({ pattern }) => pattern.toLowerCase() === added.pattern);
    return { routes: isTaken ? routes : [...routes, added], retired: stored.retired.map(follow) };
  });
  return (await readRouter(resolver)).routes.find(
    (route) => route.pattern.toLowerCase() === added.pattern && leadsTo(route, to),
  )?.pattern;
}

/** Tells a table that has just got this name if the files of its landing folder go to an earlier holder of the name. */
export async function divertedNote(
  resolver: Resolver,
  name: string,
  takesFiles = true,
): Promise<string | undefined> {
  const route = (await readRouter(resolver)).routes.find(({ formerName }) => formerName === name);
  if (!route) return undefined;
  const remedy = takesFiles ? ` To send them here, DROP ROUTE '${route.pattern}'.` : '';
  return `Files in landing/${route.pattern} go to ${route.table}, which had this name.${remedy}`;
}

/** Runs a write that creates its table if need be. If it did, the answer gains that table's note. */
export async function withDivertedNote<T extends object>(
  resolver: Resolver,
  { name, log }: Table,
  write: () => Promise<T>,
): Promise<T & { note?: string }> {
  const wasThere = live(log.held) !== undefined;
  const written = await write();
  // It has committed, so it must not seem to have failed.
  const note = wasThere ? undefined : await divertedNote(resolver, name).catch(() => undefined);
  return note === undefined ? written : { ...written, note };
}
