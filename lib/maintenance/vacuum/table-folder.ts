// Lists and deletes the files in a table's folder, leaving out those that are not the table's own data.
import { toArray } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { decodedPath } from '../../log/file-list.ts';
import { deleteHadoopChecksums, linkedPrefixes } from '../../storage/folder-or-bucket.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import { listedFiles } from '../../table/check/stored-files.ts';
import { PUBLISHERS } from '../../table/publish/publishers.ts';

/** As in Spark, a name that starts with `.` or `_` is someone else's, unless it is the change feed or a partition. */
function isHidden(key: string): boolean {
  return key
    .split('/')
    .some(
      (name, index, names) =>
        /^[._]/.test(name) && name !== '_change_data' && !(name.includes('=') && index < names.length - 1),
    );
}

/** A table of the files that are data or could be: `key`, `size`, `modifiedMs`. */
export async function storedFiles(session: Session, store: ObjectStore): Promise<string> {
  // A publisher's files, what lies behind a link, and a table of its own further down are not this table's data.
  const foreign = new Set([
    ...PUBLISHERS.map(({ folder }) => folder),
    ...(await toArray(linkedPrefixes(store))),
  ]);
  async function* visible(): AsyncGenerator<ObjectInfo> {
    for await (const object of store.list('')) {
      const nested = /^(.+?\/)_delta_log\//.exec(object.key)?.[1];
      if (nested) foreign.add(nested);
      if (!isHidden(object.key) && !object.key.endsWith('/')) yield object;
    }
  }
  const [table, listed] = [session.newName('stored'), await listedFiles(session, visible())];
  await session.run(`CREATE TEMP TABLE ${table} AS
    SELECT key, size::DOUBLE AS size, modifiedMs FROM ${listed}
    WHERE len(list_filter(${literal([...foreign])}::VARCHAR[], lambda prefix: starts_with(key, prefix))) = 0`);
  return table;
}

/**
 * A query for the keys of `stored` that the log paths in `paths` may lead to. It goes by how a path ends,
 * since a folder can be reached under several names. A path that fits no key stands for all files of its name.
 */
export function storedKeysOf(stored: string, paths: string): string {
  const nameOf = (path: string): string => `string_split(${path}, '/')[-1]`;
  return `
    WITH named AS MATERIALIZED (SELECT DISTINCT '/' || ${decodedPath('path')} AS path FROM (${paths})),
    fitting AS MATERIALIZED (
      SELECT path, key FROM (SELECT path, unnest(list_transform(range(1, len(parts) + 1), lambda start: array_to_string(parts[start:], '/'))) AS key
        FROM (SELECT path, string_split(path, '/') AS parts FROM named)) SEMI JOIN ${stored} USING (key))
    SELECT key FROM fitting
    UNION ALL SELECT key FROM ${stored} WHERE ${nameOf('key')} IN (SELECT ${nameOf('path')} FROM named ANTI JOIN fitting USING (path))`;
}

export async function deleteFiles(store: ObjectStore, keys: readonly string[]): Promise<void> {
  await deleteHadoopChecksums(store, keys);
  await store.delete(keys);
}
