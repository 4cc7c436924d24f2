// Where the engine finds the files of a scan: in place, or fetched to the scratch disk.
import { inParallel } from '../../base/concurrency.ts';
import { hasCode } from '../../base/errors.ts';
import { fileListLiteral } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { WantedRows } from '../../engine/sparse-parquet.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import type { Logged } from '../../storage/folder/file-identity.ts';
import type { Chosen } from './chosen-files.ts';
import { assertFetchFits } from './fetch-size.ts';
import { locate } from './file-urls.ts';

/** SQL for the files' local paths, as patterns. Remote files are fetched first, as far as `columns` need. */
export async function localPaths(
  session: Session,
  snapshot: Snapshot,
  { lists, urls }: Chosen,
  columns: string[],
  rows?: WantedRows,
): Promise<string> {
  if (isReadInPlace(snapshot.store))
    return urls
      ? fileListLiteral(urls)
      : `list_transform(${lists}.urls, lambda url: regexp_replace(url, '[*?[]', '[\\0]', 'g'))`;
  const files = await session.rows<{ url: string; size: number | null; checksum: string | null }>(
    `SELECT unnest(${lists}.urls) AS url, unnest(${lists}.sizes)::DOUBLE AS size, unnest(${lists}.checksums) AS checksum`,
  );
  // What a lookup fetches is known only from the files' filters. The cache still refuses more than it can hold.
  const hasFilters = 'silt.bloomFilterColumns' in snapshot.metadata.configuration;
  if (!hasFilters || !rows?.lookups.length)
    await assertFetchFits(
      snapshot,
      files.map(({ url, size }) => ({ url, size: size ?? 0 })),
      columns,
      session.limits,
    );
  return fileListLiteral(await fetched(session, snapshot, files, columns, rows));
}

/** The local path of each file. A remote one is fetched, as far as `columns` need. */
export function fetched(
  session: Session,
  snapshot: Snapshot,
  files: readonly (Logged & { url: string })[],
  columns: string[],
  rows?: WantedRows,
): Promise<string[]> {
  return inParallel(files, async ({ url, size, checksum }) => {
    const { store, key } = await locate(snapshot, url);
    // An old remove action has no size.
    return session.localPath(store, {
      key,
      size: size ?? (await store.head(key))?.size ?? 0,
      checksum,
      columns,
      rows,
    });
  }).catch((error: unknown) => {
    throw hasCode(error, 'not_found')
      ? damaged(snapshot.name, `the data file ${error.message}`, error)
      : error;
  });
}
