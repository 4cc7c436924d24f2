// A log may name a file by an absolute path, as a shallow clone does. Such a path is followed
// only into the lake or a registered location. One from before the lake was moved or copied leads into it as it is.
import { present } from '../../base/collections.ts';
import { SiltError, shown } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { decodedPath } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { canScanTogether, rootOf } from '../../storage/folder-or-bucket.ts';
import { isWebHdfsUrl } from '../../storage/hdfs/webhdfs-url.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { forwardedFolders, holderAmong } from './forwarding.ts';

const ABSOLUTE = '^(/|[A-Za-z][A-Za-z0-9+.-]*:/)';
const KEYS_AT_ONCE = 1000;
const SAMPLED_KEYS = 4;
const SPELLINGS = [
  ['^file:(//(localhost)?)?/', '/'],
  ['^s3[an]:', 's3:'],
  ['^(?:abfs|wasb)s?://([^/.]+)\\.(?:dfs|blob)\\.', 'abfss://\\1.dfs.'],
] as const;

export function isAbsolute(path: string): string {
  return `regexp_matches(${path}, ${literal(ABSOLUTE)})`;
}

/** SQL for the place that a log path names, spelled as the stores spell it: a local path, `s3://…`, `gs://…` or `abfss://…`. */
export function loggedUrl({ store }: Snapshot, path: string): string {
  const root = rootOf(store);
  // Hadoop's own writers name a cluster by its RPC address, where we know it by its HTTP one.
  const cluster = isWebHdfsUrl(root) ? [['^hdfs:(//[^/]*)?', root.split('/', 3).join('/')] as const] : [];
  const absolute = [...SPELLINGS, ...cluster].reduce(
    (url, [theirs, ours]) => `regexp_replace(${url}, ${literal(theirs)}, ${literal(ours)})`,
    decodedPath(path),
  );
  return `CASE WHEN ${isAbsolute(path)} THEN ${absolute} ELSE ${literal(root)} || ${decodedPath(path)} END`;
}

/** Each way to read a folder as `<a lake's tables/><schema>/<table>/…`. */
function tableFoldersIn(folder: string): { root: string; schema: string; table: string }[] {
  return Array.from(folder.matchAll(/\/tables(?=\/([^/]+)\/([^/]+)\/)/g), (match) => ({
    root: `${folder.slice(0, match.index)}/tables/`,
    schema: present(match[1]),
    table: present(match[2]),
  }));
}

/** Whether `store` has any of the keys that the query `keys` lists. As a rule the first one settles it. */
async function holdsAny(session: Session, store: ObjectStore, keys: string): Promise<boolean> {
  for (let after = ''; ;) {
    const page = await session.rows<{ key: string }>(
      `SELECT DISTINCT key FROM (${keys}) WHERE key > ${literal(after)} ORDER BY key LIMIT ${KEYS_AT_ONCE}`,
    );
    for (const { key } of page) if (await store.head(key)) return true;
    if (page.length < KEYS_AT_ONCE) return false;
    after = present(page.at(-1)).key;
  }
}

/** Gives the folder that a rename has taken the files of `folder` to, if one has. The query `keys` lists them. */
async function renamedFolder(
  session: Session,
  lake: ObjectStore,
  folder: string,
  keys: string,
): Promise<string | undefined> {
  const folders = await forwardedFolders(lake, folder);
  if (folders.length === 0) return undefined;
  const sample = await session.rows<{ key: string }>(`
    (FROM (${keys}) ORDER BY key LIMIT ${SAMPLED_KEYS}) UNION (FROM (${keys}) ORDER BY key DESC LIMIT ${SAMPLED_KEYS}) ORDER BY key`);
  return holderAmong(
    lake,
    [...folders, folder],
    sample.map(({ key }) => key),
  );
}

/**
 * For the query `urls`, which lists files outside the table: where each table that was renamed, or came with the lake, was and is.
 * Another lake may have a table of the same name, so this lake's must also hold one of the files.
 */
async function movedTables(session: Session, snapshot: Snapshot, urls: string): Promise<Map<string, string>> {
  // Without its partition folders, a table has few.
  const folders = await session.rows<{ folder: string }>(
    `SELECT DISTINCT regexp_replace(url, '(/[^/=]+=[^/]*)*/[^/]*$', '/') AS folder FROM (${urls})`,
  );
  const moved = new Map<string, string>();
  const stores = folders.length > 0 ? await snapshot.neighbours() : [];
  const [lake] = stores;
  if (!lake || !canScanTogether(lake, snapshot.store)) return moved;
  const candidates = folders
    .flatMap(({ folder }) => {
      const isOurs = folder.startsWith(rootOf(lake));
      if (!isOurs && stores.some((store) => folder.startsWith(rootOf(store)))) return [];
      return tableFoldersIn(folder).filter(({ root }) => !isOurs || root === rootOf(lake));
    })
    .map(({ root, schema, table }) => [`${root}${schema}/${table}/`, `${schema}/${table}/`] as const);
  for (const [was, prefix] of new Map(candidates)) {
    const keysUnder = (folder: string): string => `
      SELECT ${literal(folder)} || substr(url, length(${literal(was)}) + 1) AS key FROM (${urls})
      WHERE starts_with(url, ${literal(was)}) AND NOT ${climbs('url')}`;
    const renamed = await renamedFolder(session, lake, prefix, keysUnder(''));
    if (renamed !== undefined) moved.set(was, rootOf(lake) + renamed);
    else if (was !== rootOf(lake) + prefix && (await holdsAny(session, lake, keysUnder(prefix))))
      moved.set(was, rootOf(lake) + prefix);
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
  const borrowed = `
    SELECT ${url} AS url FROM ${rows}
    WHERE ${isAbsolute(path)} AND NOT starts_with(${url}, ${literal(rootOf(snapshot.store))})`;
  const moved = await movedTables(session, snapshot, borrowed);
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
  return [store, ...(await neighbours()).filter((other) => canScanTogether(other, store))];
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
