// A log may name a file by an absolute path, as a shallow clone does. Such a path is followed
// only into the lake or a registered location. One from before the lake was moved or copied leads into it as it is.
import { present } from '../../base/collections.ts';
import { SiltError, shown } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { decodedPath } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { ObjectStore } from '../../storage/object-store.ts';

const ABSOLUTE = '^(/|[A-Za-z][A-Za-z0-9+.-]*:/)';
const SPELLINGS = [
  ['^file:(//(localhost)?)?/', '/'],
  ['^s3[an]:', 's3:'],
  ['^(?:abfs|wasb)s?://([^/.]+)\\.(?:dfs|blob)\\.', 'abfss://\\1.dfs.'],
] as const;

export function rootOf(store: ObjectStore): string {
  return store.folder === undefined ? store.url('') : `${store.folder}/`;
}

export function isAbsolute(path: string): string {
  return `regexp_matches(${path}, ${literal(ABSOLUTE)})`;
}

/** SQL for the place that a log path names, spelled as the stores spell it: a local path, `s3://…`, `gs://…` or `abfss://…`. */
export function loggedUrl({ store }: Snapshot, path: string): string {
  const absolute = SPELLINGS.reduce(
    (url, [theirs, ours]) => `regexp_replace(${url}, ${literal(theirs)}, ${literal(ours)})`,
    decodedPath(path),
  );
  return `CASE WHEN ${isAbsolute(path)} THEN ${absolute} ELSE ${literal(rootOf(store))} || ${decodedPath(path)} END`;
}

/** Each way to read a folder as `<a lake's tables/><schema>/<table>/…`. */
function tableFoldersIn(folder: string): { root: string; schema: string; table: string }[] {
  return Array.from(folder.matchAll(/\/tables(?=\/([^/]+)\/([^/]+)\/)/g), (match) => ({
    root: `${folder.slice(0, match.index)}/tables/`,
    schema: present(match[1]),
    table: present(match[2]),
  }));
}

/** Of `folders`, those that are out of reach but end as a table of this lake does: where that table was, and is. */
async function movedTables(snapshot: Snapshot, folders: string[]): Promise<Map<string, string>> {
  const moved = new Map<string, string>();
  const stores = folders.length > 0 ? await snapshot.neighbours() : [];
  const [lake] = stores;
  if (!lake || (lake.folder === undefined) !== (snapshot.store.folder === undefined)) return moved;
  const strays = folders.filter((folder) => !stores.some((store) => folder.startsWith(rootOf(store))));
  const tablesBySchema = new Map<string, string[]>();
  for (const { root, schema, table } of strays.flatMap(tableFoldersIn)) {
    if (schema === '..') continue;
    const tables = tablesBySchema.get(schema) ?? (await lake.listFolders(`${schema}/`));
    tablesBySchema.set(schema, tables);
    if (tables.includes(table)) moved.set(`${root}${schema}/${table}/`, `${rootOf(lake)}${schema}/${table}/`);
  }
  return moved;
}

/** SQL for where the log path `path` leads today, in each row of the FROM item `rows`. */
export async function fileUrl(
  session: Session,
  snapshot: Snapshot,
  rows: string,
  path = 'path',
): Promise<string> {
  const url = loggedUrl(snapshot, path);
  // Without its partition folders, a table has few.
  const folders = await session.rows<{ folder: string }>(`
    SELECT DISTINCT regexp_replace(${url}, '(/[^/=]+=[^/]*)*/[^/]*$', '/') AS folder FROM ${rows}
    WHERE ${isAbsolute(path)} AND NOT starts_with(${url}, ${literal(rootOf(snapshot.store))})`);
  const moved = await movedTables(
    snapshot,
    folders.map(({ folder }) => folder),
  );
  const cases = [...moved].map(
    ([was, is]) =>
      `WHEN starts_with(${url}, ${literal(was)}) THEN ${literal(is)} || substr(${url}, length(${literal(was)}) + 1)`,
  );
  return cases.length > 0 ? `CASE ${cases.join(' ')} ELSE ${url} END` : url;
}

/** SQL for whether a URL climbs out of the folder that it starts in. */
export function climbs(url: string): string {
  return `regexp_matches(${url}, '[/\\\\]\\.\\.([/\\\\]|$)')`;
}

export function liesUnder(root: string, url: string): boolean {
  return url.startsWith(root) && !url.split(/[/\\]/).includes('..');
}

/** The stores that a table's files may lie in. They are all local, or none is. */
export async function reachOf({ store, neighbours }: Snapshot): Promise<ObjectStore[]> {
  return [
    store,
    ...(await neighbours()).filter((other) => (other.folder === undefined) === (store.folder === undefined)),
  ];
}

export function outOfReach({ name }: Snapshot, url: string): SiltError {
  return new SiltError(
    'unsupported_feature',
    `${name} names the file ${shown(url)}, which is neither in the lake nor in a registered location. Register the table that holds it with CREATE TABLE … LOCATION.`,
  );
}

export async function locate(snapshot: Snapshot, url: string): Promise<{ store: ObjectStore; key: string }> {
  const holds = (store: ObjectStore): boolean => liesUnder(rootOf(store), url);
  const store = holds(snapshot.store) ? snapshot.store : (await reachOf(snapshot)).find(holds);
  if (!store) throw outOfReach(snapshot, url);
  return { store, key: url.slice(rootOf(store).length) };
}
